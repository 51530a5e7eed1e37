"""Sentences and number formats that the terminal output and the HTML report share."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Floats
from rarefit.messages import format_weight
from rarefit.metrics.significance import ALPHA
from rarefit.workflows.compare.candidates import METHOD_KIND
from rarefit.workflows.compare.leaderboard import CORRECTED_T, JACKKNIFE_T, WILCOXON, Leaderboard
from rarefit.workflows.compare.results import MethodResult, Problem, SplitMetrics

MEMBER_MEAN_LABEL = "members' mean"
MEMBER_MEAN_NOTE = "The members' mean averages each member's individual metrics, as Rao et al. do."

_THRESHOLD_FREE_METRICS = ("ap", "auc", "brier")
# Predicting nearly all rows as one class can maximize these.
_ONE_SIDED_METRICS = ("accuracy", "precision", "recall", "specificity")
_MIN_RELATIVE_F1 = 0.9  # a winner below this fraction of the highest F1 gets a caveat
_TEST_DESCRIPTIONS = {
    CORRECTED_T: "the corrected resampled t-test",
    JACKKNIFE_T: "a paired jackknife over the test rows",
    WILCOXON: "Wilcoxon's signed-rank test over the tables",
}


def describe_winner(leaderboard: Leaderboard) -> str:
    """Return the verdict: which method is best, and whether the differences are significant."""
    table_count = leaderboard.table_count
    if not leaderboard.ranking:
        return "No method finished on every table." if table_count > 1 else "No method finished."
    best, *others = leaderboard.ranking
    scope = f"on these {table_count} tables" if table_count > 1 else "on this data"
    tied = [method for method in others if not leaderboard.pairwise_tests[method].is_significant]
    verb = "is" if len(tied) == 1 else "are"
    if not others:
        outcome = "finished" if leaderboard.unranked else "was evaluated"
        text = f"Only {best} {outcome}, so there is nothing to compare it with."
    elif not tied:
        text = f"{best} is best, and significantly better than {_format_others(others, 2)} {scope}."
    elif tied == others:
        text = (
            f"{best} is best, but {_format_others(tied, 3)} {verb} not significantly worse {scope}."
        )
    else:
        text = f"{best} is best; {_join_names(tied)} {verb} not significantly worse {scope}."
    if table_count > 1:
        min_p_value = 2.0 ** (1 - table_count)  # of the signed-rank test
        if others and len(others) * min_p_value >= ALPHA:
            text += " So few tables cannot show a significant difference, however large."
        if leaderboard.unranked:
            names = _join_names(leaderboard.unranked)
            text += f" Not ranked, for lack of a result on every table: {names}."
    return text


def describe_against_best(leaderboard: Leaderboard, method: str) -> str:
    """Return "best", or "worse" or "unclear" with a p-value; "" if there is only one method."""
    test = leaderboard.pairwise_tests.get(method)
    if test is None:
        return "best" if leaderboard.pairwise_tests else ""
    label = "worse" if test.is_significant else "unclear"
    return f"{label:7} {format_p_value(test.adjusted_p_value)}"


def describe_threshold_caveat(results: Sequence[MethodResult], metric: str) -> str:
    """Return a caveat if the best of the ranked `results` by `metric` has a poor F1."""
    if not results or metric not in _THRESHOLD_FREE_METRICS + _ONE_SIDED_METRICS:
        return ""
    f1_scores = [result.metrics.mean["f1"] for result in results]
    max_f1 = max(f1_scores)
    if f1_scores[0] >= _MIN_RELATIVE_F1 * max_f1:
        return ""
    best_by_f1, best = results[f1_scores.index(max_f1)].method, results[0].method
    contrast = f"{best_by_f1} has an F1 of {max_f1:.2f} and {best} {f1_scores[0]:.2f}."
    if metric in _ONE_SIDED_METRICS:
        return f"Predicting too few positives, or too many, can win on {metric} alone: {contrast}"
    text = f"This ranking evaluates scores, not thresholds: {contrast}"
    if all(result.kind == METHOD_KIND for result in results):
        text += " With --optimize f1, every method's threshold is tuned."
    return text


def describe_significance_test(leaderboard: Leaderboard) -> str:
    """Return a sentence that names the test behind the p-values, or "" if there are none."""
    tests = list(leaderboard.pairwise_tests.values())
    if not tests:
        return ""
    description = _TEST_DESCRIPTIONS[tests[0].name]
    correction = ", with Holm's correction" if len(tests) > 1 else ""
    return f"Each method is compared with the best by {description}{correction}."


def describe_problem(problem: Problem) -> str:
    """Describe a table's size, and its positive class or its number of classes."""
    counts, target = problem.class_counts, problem.target
    row_count = sum(counts)
    if len(counts) > 2:
        return f'{row_count:,} rows in {len(counts)} classes of "{target}"'
    base_rate = format_percent(counts[1] / row_count)
    return f'{row_count:,} rows, {counts[1]:,} ({base_rate}) with {target} "{problem.labels[1]}"'


def describe_confusion(matrix: Floats, labels: Sequence[str], method: str) -> str:
    """Summarize `matrix[actual, predicted]` in a sentence."""
    if len(matrix) > 2:
        correct, total = map(format_weight, (matrix.trace(), matrix.sum()))
        return f"{method} classified {correct} of {total} correctly."
    false_positives, true_positives = map(format_weight, matrix[:, 1])
    negatives, positives = map(format_weight, matrix.sum(axis=1))
    return (
        f'{method} found {true_positives} of the {positives} actual "{labels[1]}" rows,'
        f" with false positives on {false_positives} of the other {negatives}."
    )


def format_mean_and_std(metrics: SplitMetrics, metric: str) -> tuple[str, str]:
    """Format the mean and standard deviation of `metric`; the latter is "" for one split."""
    std = f"±{metrics.std[metric]:.3f}" if metrics.std else ""
    return f"{metrics.mean[metric]:.3f}", std


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with two significant digits."""
    return np.format_float_positional(100 * fraction, 2, fractional=False, trim="-") + "%"


def format_p_value(p_value: float) -> str:
    if p_value < 0.001:
        return "p<0.001"
    return f"p={p_value:.3f}" if p_value < 0.1 else f"p={p_value:.2f}"


def format_duration(seconds: float) -> str:
    if np.isnan(seconds):  # nothing was fitted
        return ""
    if seconds < 0.9995:  # rounds to less than 1000 ms
        return f"{max(1, round(seconds * 1000))} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _join_names(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _format_others(methods: Sequence[str], max_listed: int) -> str:
    if len(methods) > max_listed:
        return f"the other {len(methods)} methods"
    return _join_names(methods)
