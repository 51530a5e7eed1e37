"""The JSON output of `compare`."""

from typing import Any

from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.leaderboard import Leaderboard
from rarefit.workflows.compare.results import MethodResult, Problem
from rarefit.workflows.compare.summary import describe_winner


def build_comparison_json(comparison: Comparison) -> dict[str, Any]:
    """Return results in command-line order, and tests on each table before those across tables."""
    overall, metric = comparison.overall_leaderboard, comparison.metric
    datasets, tests = [], []
    for problem, leaderboard in zip(comparison.problems, comparison.leaderboards, strict=True):
        datasets.append(_build_dataset_json(problem, leaderboard))
        tests += _build_tests_json(leaderboard, problem.name, metric)
    if len(datasets) > 1:
        tests += _build_tests_json(overall, None, metric)
    return {
        "metric": metric,
        "seed": comparison.config.seed,
        "best": overall.best_method,
        "ranking": overall.ranking,
        "mean_ranks": overall.mean_ranks,
        "verdict": describe_winner(overall),
        "datasets": datasets,
        "results": [_build_result_json(result) for result in comparison.results],
        "tests": tests,
    }


def _build_dataset_json(problem: Problem, leaderboard: Leaderboard) -> dict[str, Any]:
    return {
        "dataset": problem.name,
        "rows": sum(problem.class_counts),
        "target": problem.target,
        "positive": problem.labels[1] if len(problem.labels) == 2 else None,
        "classes": dict(zip(problem.labels, problem.class_counts, strict=True)),
        "splits": len(problem.splits),
        "protocol": problem.protocol,
        "ranking": leaderboard.ranking,
        "verdict": describe_winner(leaderboard),
    }


def _build_result_json(result: MethodResult) -> dict[str, Any]:
    output: dict[str, Any] = {
        "dataset": result.problem.name,
        "method": result.method,
        "kind": result.kind,
        **result.row_counts,
    }
    if failure := result.failure:
        return output | {"status": failure.status, "reason": failure.reason, "metrics": {}}
    output |= {"status": "ok", "metrics": result.metrics.mean, "spread": result.metrics.std}
    if result.member_metrics:
        output["mean_over_members"] = result.member_metrics.mean
    if result.has_details:
        estimate = result.pooled_estimate.to_json()
        output |= {key: estimate[key] for key in ("intervals", "confusion", "cost", "segments")}
    return output | {"fit_seconds": result.fit_seconds, "warnings": result.warnings}


def _build_tests_json(
    leaderboard: Leaderboard, dataset_name: str | None, metric: str
) -> list[dict[str, Any]]:
    tests: list[dict[str, Any]] = [
        {
            "test": test.name,
            "best": test.best_method,
            "method": test.method,
            "difference": test.mean_difference,
            "statistic": test.statistic,
            "p": test.p_value,
            "p_holm": test.adjusted_p_value,
            "wins": test.wins,
            "ties": test.ties,
            "losses": test.losses,
            "significant": test.is_significant,
        }
        for test in leaderboard.pairwise_tests.values()
    ]
    if friedman := leaderboard.friedman:
        tests.append(
            {
                "test": "friedman",
                "statistic": friedman.statistic,
                "p": friedman.p_value,
                "critical_difference": friedman.critical_difference,
                "mean_ranks": leaderboard.mean_ranks,
            }
        )
    return [{"dataset": dataset_name, "metric": metric} | test for test in tests]
