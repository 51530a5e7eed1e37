"""Rankings and verdicts, on one table and across tables."""

import numpy as np
from synthetic_datasets import make_training_set

from rarefit.metrics.names import METRICS
from rarefit.preprocessing.dataset import Dataset
from rarefit.workflows.compare.leaderboard import rank_across_tables, rank_on_table
from rarefit.workflows.compare.results import (
    FAILED,
    MethodResult,
    Problem,
    TrialFailure,
    TrialResult,
)
from rarefit.workflows.compare.splits import SplitConfig, make_random_splits
from rarefit.workflows.compare.summary import describe_winner

DATASET = Dataset.from_arrays(np.zeros((20, 1)), np.arange(20) % 2)
PROBLEM = Problem(
    "t", make_training_set(DATASET), DATASET, *make_random_splits("t", DATASET, SplitConfig(), 0)
)


def make_results(**values_by_method):
    """Return one table's results. Values are cycled over five folds, and None is a failure."""
    results = []
    for method, values in values_by_method.items():
        if values is None:
            results.append(MethodResult(PROBLEM, method, failure=TrialFailure(FAILED, "")))
            continue
        trials = [
            TrialResult(dict.fromkeys(METRICS, value), 0, None, None)
            for value in np.resize(values, 5)
        ]
        results.append(MethodResult(PROBLEM, method, trials))
    return results


def test_verdict_lists_methods_that_are_not_significantly_worse():
    results = make_results(cart=[0.3, 0.31], smote=[0.6, 0.8], auto=0.7, rdpvr=[0.65, 0.75])
    assert describe_winner(rank_on_table(results, "ap")) == (
        "auto is best; rdpvr and smote are not significantly worse on this data."
    )


def test_method_that_failed_on_one_table_is_unranked():
    results_by_table = [
        make_results(a=0.9, b=0.5, c=0.4),
        make_results(a=None, b=0.3, c=0.1),
        make_results(a=None, b=None, c=None),
    ]
    leaderboard = rank_across_tables(results_by_table, "ap")
    assert leaderboard.mean_ranks == {"b": 1, "c": 2}
    assert (leaderboard.unranked, leaderboard.table_count) == (["a"], 2)
    assert "So few tables" in describe_winner(leaderboard)
    assert describe_winner(leaderboard).endswith("every table: a.")


def test_mean_rank_is_robust_to_one_large_win():
    values = [(0.9, 0.1), (0.5, 0.51), (0.5, 0.51), (0.2, 0.2)]
    leaderboard = rank_across_tables([make_results(a=a, b=b) for a, b in values], "ap")
    test = leaderboard.pairwise_tests["a"]
    assert (test.best_method, test.wins, test.ties, test.losses) == ("b", 2, 1, 1)
