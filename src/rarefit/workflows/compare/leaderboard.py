"""Rank methods, and test whether the best is significantly better than each of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rarefit.arrays import Floats
from rarefit.metrics import significance
from rarefit.metrics.classification import compute_metrics
from rarefit.metrics.names import LOWER_IS_BETTER
from rarefit.model_selection.folds import assign_stratified_folds
from rarefit.runtime.parallel import thread_map
from rarefit.workflows.compare.results import MethodResult

CORRECTED_T = "corrected_t"
JACKKNIFE_T = "jackknife_t"
WILCOXON = "wilcoxon"

_JACKKNIFE_BLOCKS = 20


@dataclass(frozen=True)
class PairwiseTest:
    """A significance test of `best_method` against `method`.

    `wins`, `ties` and `losses` count splits or tables. They and `mean_difference` are from the
    point of view of `best_method`.
    """

    name: str  # CORRECTED_T, JACKKNIFE_T or WILCOXON
    best_method: str
    method: str
    mean_difference: float
    statistic: float
    p_value: float
    adjusted_p_value: float  # with Holm's correction
    wins: int
    ties: int
    losses: int

    @property
    def is_significant(self) -> bool:
        return self.adjusted_p_value < significance.ALPHA


@dataclass(frozen=True)
class FriedmanTest:
    statistic: float
    p_value: float
    critical_difference: float  # between mean ranks, by Nemenyi's test


@dataclass(frozen=True)
class Leaderboard:
    ranking: list[str]  # the methods that finished, best first
    unranked: list[str]
    means: dict[str, float]  # of the ranking metric, in the order of `ranking`
    pairwise_tests: dict[str, PairwiseTest] = field(default_factory=dict)  # for `ranking[1:]`
    # The remaining fields are set only by `rank_across_tables`.
    table_count: int = 1
    mean_ranks: dict[str, float] = field(default_factory=dict)
    friedman: FriedmanTest | None = None

    @property
    def best_method(self) -> str | None:
        return self.ranking[0] if self.ranking else None

    @property
    def methods(self) -> list[str]:
        """The ranked methods, followed by the unranked ones."""
        return [*self.ranking, *self.unranked]


def rank_on_table(results: Sequence[MethodResult], metric: str) -> Leaderboard:
    """Rank the `results` of one table by the mean of `metric` over its splits.

    Several splits are tested with the corrected resampled t-test, and one with a jackknife.
    """
    sign = _get_metric_sign(metric)
    finished = [result for result in results if not result.failure]
    finished.sort(key=lambda result: -sign * result.metrics.mean[metric])
    ranking = [result.method for result in finished]
    unranked = [result.method for result in results if result.failure]
    means = {result.method: result.metrics.mean[metric] for result in finished}
    if len(finished) < 2:
        return Leaderboard(ranking, unranked, means)
    values = sign * np.array([result.metrics.get_values(metric) for result in finished])
    differences = values[0] - values[1:]  # (other methods, splits)
    splits = finished[0].problem.splits
    if len(splits) > 1:
        test_count = sum(split.test.sum() for split in splits)
        size_ratio = test_count / sum(split.train.sum() for split in splits)
        test_name = CORRECTED_T
        test_results = [significance.run_corrected_t_test(row, size_ratio) for row in differences]
    else:
        best_replicates, *other_replicates = (
            sign * _compute_jackknife_replicates(result, metric) for result in finished
        )
        test_name = JACKKNIFE_T
        test_results = [
            significance.run_jackknife_t_test(difference, best_replicates - replicates)
            for difference, replicates in zip(differences[:, 0], other_replicates, strict=True)
        ]
    tests = _build_pairwise_tests(test_name, ranking, differences, test_results)
    return Leaderboard(ranking, unranked, means, tests)


def rank_across_tables(
    results_by_table: Sequence[Sequence[MethodResult]], metric: str
) -> Leaderboard:
    """Rank the methods that finished on every table by mean rank, then by mean `metric`.

    A table on which no method finished is skipped.
    """
    sign = _get_metric_sign(metric)
    methods = [result.method for result in results_by_table[0]]
    tables = [table for table in results_by_table if not all(result.failure for result in table)]
    finished_indices = [
        index for index in range(len(methods)) if not any(table[index].failure for table in tables)
    ]
    if not tables or not finished_indices:
        return Leaderboard([], methods, {}, table_count=len(tables))
    means = np.array(
        [[table[index].metrics.mean[metric] for index in finished_indices] for table in tables]
    )
    ranks = significance.rank_descending(sign * means)  # (tables, methods)
    order = np.lexsort((-sign * means.mean(axis=0), ranks.mean(axis=0)))
    means, ranks = means[:, order], ranks[:, order]
    ranking = [methods[finished_indices[index]] for index in order]
    differences = sign * (means[:, :1] - means[:, 1:]).T  # (other methods, tables)
    test_results = [significance.run_wilcoxon_test(row) for row in differences]
    friedman = None
    if len(ranking) > 2:
        critical_difference = significance.compute_critical_difference(len(ranking), len(tables))
        friedman = FriedmanTest(*significance.run_friedman_test(ranks), critical_difference)
    return Leaderboard(
        ranking=ranking,
        unranked=[method for method in methods if method not in ranking],
        means=dict(zip(ranking, means.mean(axis=0).tolist(), strict=True)),
        pairwise_tests=_build_pairwise_tests(WILCOXON, ranking, differences, test_results),
        table_count=len(tables),
        mean_ranks=dict(zip(ranking, ranks.mean(axis=0).tolist(), strict=True)),
        friedman=friedman,
    )


def _get_metric_sign(metric: str) -> int:
    """Return the factor that makes higher values of `metric` better."""
    return -1 if metric in LOWER_IS_BETTER else 1


def _build_pairwise_tests(
    test_name: str, ranking: list[str], differences: Floats, test_results: list[tuple[float, float]]
) -> dict[str, PairwiseTest]:
    """Adjust `test_results`, a statistic and a p-value for each method after the best."""
    # An undefined p-value counts as no evidence of a difference.
    p_values = np.nan_to_num([p_value for _, p_value in test_results], nan=1.0)
    # The best method was selected post hoc, so the correction covers every pair of methods.
    pair_count = len(ranking) * (len(ranking) - 1) // 2
    adjusted_p_values = significance.apply_holm_correction(p_values, pair_count)
    return {
        method: PairwiseTest(
            test_name,
            ranking[0],
            method,
            float(differences[index].mean()),
            test_results[index][0],
            float(p_values[index]),
            float(adjusted_p_values[index]),
            *significance.count_wins_ties_losses(differences[index]),
        )
        for index, method in enumerate(ranking[1:])
    }


def _compute_jackknife_replicates(result: MethodResult, metric: str) -> Floats:
    """Return `metric` on the only test set, with each block of its rows deleted in turn."""
    predictions, groups = next(result.get_predictions()), result.problem.dataset.groups
    groups = None if groups is None else groups[predictions.split.test]
    blocks = assign_stratified_folds(predictions.y, _JACKKNIFE_BLOCKS, 0, groups)
    arrays = predictions.y, predictions.scores, predictions.predicted, predictions.weights

    def compute_replicate(deleted_block: int) -> float:
        mask = blocks != deleted_block
        y, scores, predicted, weights = (array[mask] for array in arrays)
        return compute_metrics(y, scores, predicted, weights)[metric]

    return np.array(thread_map(compute_replicate, range(max(2, int(blocks.max()) + 1))))
