"""Variances and confidence intervals for metrics that are measured on held-out rows.

A metric's variance is the sum of the squares of the rows' influence values (the delta method).
Rows in one group or time period are correlated, so their influences are summed before squaring,
which gives a cluster-robust variance.
"""

import math
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Bools, Floats, Ints

Z_95 = 1.96  # the normal quantile of a two-sided 95% interval
_PERIOD_COUNT = 12  # time quantiles that are treated as clusters


@dataclass(frozen=True)
class VarianceEstimate:
    """A metric's sampling variance, allowing for correlated rows."""

    variance: float
    design_effect: float  # `variance` divided by the variance if the rows were independent
    degrees_of_freedom: float  # clusters - 1, or infinity for independent rows


@dataclass(frozen=True)
class SamplingError:
    """A metric that is a proportion, with its uncertainty as that of a binomial sample."""

    proportion: float
    inverse_size: float  # 1 / the effective sample size, which is infinite if there is no sample
    quantile: float  # of Student's t, for a 95% interval
    rate_derivative: float  # of `proportion`, with respect to the logit of the minority rate

    @property
    def smoothed_proportion(self) -> float:
        """`proportion` after half a success and half a failure, so that its logit is finite."""
        return 0.5 + (self.proportion - 0.5) / (1 + self.inverse_size)

    @property
    def logit_variance(self) -> float:
        return self.inverse_size / (self.smoothed_proportion * (1 - self.smoothed_proportion))

    @property
    def rate_slope(self) -> float:
        """The derivative of the logit of `proportion` with respect to that of the minority rate."""
        return self.rate_derivative / (self.smoothed_proportion * (1 - self.smoothed_proportion))

    def compute_interval(self) -> tuple[float, ...]:
        return compute_wilson_interval(self.proportion, 1 / self.inverse_size, self.quantile)


def estimate_variance(
    influence: Floats, groups: Ints | None, times: Floats | None, fold_indices: Ints | None = None
) -> VarianceEstimate:
    """Return the largest of the variances for independent rows, by group and by time period.

    A group that recurs in several of `fold_indices`, as a store does in walk-forward validation,
    will recur in the new rows too. So only its variation between those folds counts.
    """
    independent_variance = float(influence @ influence)
    estimates = [(independent_variance, math.inf)]  # (variance, degrees of freedom)
    if groups is not None:
        estimates.append(_compute_group_variance(influence, groups, fold_indices))
    if times is not None and len(times):
        edges = np.quantile(times, np.arange(1, _PERIOD_COUNT) / _PERIOD_COUNT, method="lower")
        period_variance, dof = _compute_cluster_variance(influence, np.searchsorted(edges, times))
        # Future periods vary as much as the evaluated ones, so the excess counts twice.
        estimates.append((2 * period_variance - independent_variance, dof))
    variance, degrees_of_freedom = max(estimates)
    design_effect = variance / independent_variance if independent_variance else 1.0
    return VarianceEstimate(variance, design_effect, degrees_of_freedom)


def _compute_group_variance(
    influence: Floats, groups: Ints, fold_indices: Ints | None
) -> tuple[float, float]:
    """Return the variance by group and its degrees of freedom; see `estimate_variance`."""
    variance, degrees_of_freedom = _compute_cluster_variance(influence, groups)
    if fold_indices is None:
        return variance, degrees_of_freedom
    folds, fold_sizes = np.unique(fold_indices, return_counts=True)
    fold_totals = np.array([np.bincount(groups, influence * (fold_indices == f)) for f in folds])
    if np.count_nonzero(fold_totals, axis=0).max() < 2:
        return variance, degrees_of_freedom
    fold_shares = fold_sizes / len(fold_indices)
    residuals = fold_totals - np.outer(fold_shares, fold_totals.sum(axis=0))
    return float(np.square(residuals).sum() / (1 - fold_shares @ fold_shares)), degrees_of_freedom


def _compute_cluster_variance(influence: Floats, clusters: Ints) -> tuple[float, float]:
    """Return the cluster-robust variance and its degrees of freedom."""
    totals = np.bincount(clusters, influence)
    cluster_count = max(int(np.count_nonzero(totals)), 2)
    return float(totals @ totals) * cluster_count / (cluster_count - 1), cluster_count - 1


def compute_proportion_influence(
    is_correct: Bools, in_denominator: Bools, weights: Floats
) -> Floats:
    """Return each row's influence on the fraction of `in_denominator` rows that are correct.

    The denominator is the predicted positives for precision, and the actual positives for recall.
    """
    masked_weights = weights * in_denominator
    total = masked_weights.sum() or 1.0
    return masked_weights * (is_correct - masked_weights @ is_correct / total) / total


def compute_ap_influence(is_positive: Bools, scores: Floats, weights: Floats) -> Floats:
    """Return each row's influence on average precision."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    # These arrays have one entry per distinct score, in descending order.
    positives = np.bincount(ranks, weights * is_positive)
    predicted_positives = np.maximum(np.bincount(ranks, weights).cumsum(), 1e-300)
    precision = positives.cumsum() / predicted_positives
    total_positives = positives.sum() or 1.0
    # A row changes the precision at every positive that scores no higher: a positive row raises
    # it, and a negative row lowers it.
    gain, loss = (
        (positives * change / predicted_positives)[::-1].cumsum()[::-1]
        for change in (1 - precision, precision)
    )
    positive_influence = precision - positives @ precision / total_positives + gain
    influence = np.where(is_positive, positive_influence[ranks], -loss[ranks])
    return weights * influence / total_positives


def compute_auc_influence(is_positive: Bools, scores: Floats, weights: Floats) -> Floats:
    """Return each row's influence on the ROC AUC (DeLong et al. 1988)."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positive_shares, negative_shares = (
        weights * mask / (weights @ mask or 1.0) for mask in (is_positive, ~is_positive)
    )
    positives, negatives = np.bincount(ranks, positive_shares), np.bincount(ranks, negative_shares)
    # The share of the other class against which a row is ranked correctly; a tie counts half.
    negatives_below = negatives.cumsum() - negatives / 2
    positives_above = 1 - positives.cumsum() + positives / 2
    placements = np.where(is_positive, negatives_below[ranks], positives_above[ranks])
    return (positive_shares + negative_shares) * (placements - positives @ negatives_below)


def compute_effective_weight(weights: Floats) -> float:
    """Return the total weight divided by the effective sample size (Kish 1965)."""
    return float(weights @ weights / weights.sum()) if weights.any() else 1.0


def compute_wilson_interval(proportion: float, sample_size: float, z: float) -> tuple[float, ...]:
    """Return the (lower, upper) score interval at the normal quantile `z` (Wilson 1927)."""
    if not sample_size or math.isnan(proportion):
        return 0.0, 1.0
    shrinkage = z**2 / sample_size
    radius = math.sqrt(max(shrinkage * proportion * (1 - proportion), 0) + shrinkage**2 / 4)
    center = proportion + shrinkage / 2
    return tuple(min(max((center + delta) / (1 + shrinkage), 0), 1) for delta in (-radius, radius))


def compute_t_quantile(z: float, degrees_of_freedom: float) -> float:
    """Convert the normal quantile `z` to Student's t, by Fisher's (1925) expansion."""
    first_order = (z**3 + z) / (4 * degrees_of_freedom)
    second_order = (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees_of_freedom**2)
    return z + first_order + second_order
