"""Two-sided significance tests for comparing methods."""

import numpy as np

from rarefit.arrays import Floats

ALPHA = 0.05  # the significance level
_TIE_DECIMALS = 10  # values that agree to this many decimals differ only by rounding error


def run_corrected_t_test(differences: Floats, test_train_ratio: float) -> tuple[float, float]:
    """Return (t, p) of the corrected resampled t-test (Nadeau and Bengio 2003).

    `differences` has one entry per split, and `test_train_ratio` is test rows per training row.
    Splits share training rows, so an ordinary paired t-test would underestimate the variance.
    """
    variance = differences.var(ddof=1) * (1 / len(differences) + test_train_ratio)
    return _run_t_test(differences.mean(), variance, len(differences) - 1)


def run_jackknife_t_test(difference: float, replicates: Floats) -> tuple[float, float]:
    """Return (t, p) for a `difference` on one test set.

    `replicates` has the difference with each block of rows left out in turn.
    """
    degrees_of_freedom = len(replicates) - 1
    return _run_t_test(difference, replicates.var() * degrees_of_freedom, degrees_of_freedom)


def run_wilcoxon_test(differences: Floats) -> tuple[float, float]:
    """Return (statistic, p) of the signed-rank test on per-table `differences`, dropping zeros."""
    from scipy import stats

    differences = differences.round(_TIE_DECIMALS)
    if not differences.any():
        return 0.0, 1.0
    result = stats.wilcoxon(differences[differences != 0])
    return float(result.statistic), float(result.pvalue)


def apply_holm_correction(p_values: Floats, test_count: int = 0) -> Floats:
    """Adjust `p_values` for multiple comparisons (Holm 1979).

    If they are a subset of a larger family of tests, `test_count` is the size of that family.
    """
    order = np.argsort(p_values, kind="stable")
    multipliers = max(test_count, len(p_values)) - np.arange(len(p_values))
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * multipliers)
    return np.minimum(adjusted, 1.0)


def rank_descending(values: Floats) -> Floats:
    """Rank each row of a 2-D array, with 1 for the highest value. Ties get their mean rank."""
    values = values.round(_TIE_DECIMALS)
    value, other = values[:, :, None], values[:, None, :]
    return (other > value).sum(axis=2) + ((other == value).sum(axis=2) + 1) / 2


def run_friedman_test(ranks: Floats) -> tuple[float, float]:
    """Return (chi-square, p) of the tie-corrected Friedman test on `ranks` (tables, methods)."""
    from scipy.special import chdtrc

    method_count = ranks.shape[1]
    centered = ranks - (method_count + 1) / 2
    if not centered.any():
        return 0.0, 1.0
    statistic = (method_count - 1) * (centered.sum(axis=0) ** 2).sum() / (centered**2).sum()
    return float(statistic), float(chdtrc(method_count - 1, statistic))


def compute_critical_difference(method_count: int, table_count: int) -> float:
    """Return the smallest significant difference in mean rank by Nemenyi's test (Demsar 2006)."""
    from scipy.stats import studentized_range

    quantile = studentized_range.ppf(1 - ALPHA, method_count, np.inf) / np.sqrt(2)
    return float(quantile * np.sqrt(method_count * (method_count + 1) / (6 * table_count)))


def count_wins_ties_losses(differences: Floats) -> tuple[int, int, int]:
    """Count the positive, zero and negative `differences`."""
    signs = np.sign(differences.round(_TIE_DECIMALS))
    return int((signs > 0).sum()), int((signs == 0).sum()), int((signs < 0).sum())


def _run_t_test(mean: float, variance: float, degrees_of_freedom: int) -> tuple[float, float]:
    """Return (t, p) for a `mean` whose sampling variance is `variance`."""
    from scipy.special import stdtr

    if not round(mean, _TIE_DECIMALS) or np.isnan(variance):
        return 0.0, 1.0
    t = mean / np.sqrt(variance) if variance > 0 else np.copysign(np.inf, mean)
    return float(t), float(2 * stdtr(degrees_of_freedom, -abs(t)))
