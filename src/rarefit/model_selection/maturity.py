"""Detect recent rows whose labels have not all arrived.

A row's age is the time from it to the latest row. An immature label is either missing, or is the
common class because the rare outcome has not been reported yet.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rarefit.arrays import Bools, Floats

_BIN_COUNT = 300
_MATURE_SHARE = 0.95  # the share of labels that have arrived at the maturity age
_MAX_IMMATURE_SHARE = 0.6  # of the rows; the rest must show the complete rate
_MIN_RARE_COUNT = 20
_DEFAULT_LOG_DEVIATION = 0.5  # of the rate between periods, if there are too few to measure it
_MIN_RELATIVE_RATE = 0.005  # keeps log likelihoods finite
_CANDIDATE_COUNT = 50  # maturity ages to try
# Thresholds for the deviance of the shortfall and for its z-score among earlier periods.
_INFERRED_LIMITS, _SHORTER_LIMITS, _DECLARED_LIMITS = (13.0, 3.0), (10.0, 1.5), (5.0, 1.5)
# The share of labels that are known at age 0. A fall to a higher share is a real change of rate.
_INFERRED_FLOORS, _DECLARED_FLOORS = (0.0, 0.1), (0.0, 0.1, 0.3, 0.5, 0.7)
_RATE_CHANGE_FLOORS = 0.2, 0.3, 0.45, 0.6, 0.8  # relative rates after a real change
# Excluding more than this share of the rows is costly, so the rate must then fall to 0, and a
# real change may end at a lower relative rate.
_LARGE_EXCLUDED_SHARE = 0.25
_LOW_RATE_CHANGE_FLOORS = 0.05, 0.1


def _tabulate_arrival_curves() -> tuple[Floats, Floats]:
    """Return ages relative to the maturity age, and the share of labels known at each.

    The delays are gamma distributions of shape 1, 2 and 5, a uniform one, and a constant.
    """
    ages, curves = np.linspace(0, 3, 601), []
    for shape in 1, 2, 5:
        grid = np.linspace(0, 30, 3001)
        cumulative = np.cumsum(grid ** (shape - 1) * np.exp(-grid))
        cumulative /= cumulative[-1]
        curves.append(
            np.interp(ages * np.interp(_MATURE_SHARE, cumulative, grid), grid, cumulative)
        )
    return ages, np.array([*curves, np.minimum(ages, 1), ages >= 1])


@dataclass(frozen=True)
class Immaturity:
    """Rows younger than `age` have incomplete labels, which arrive after a median `delay`."""

    age: float
    delay: float


@dataclass(frozen=True, eq=False)
class _AgeBins:
    """Rows in bins of about equal size, by age."""

    ages: Floats  # the mean of each bin, ascending
    rare_counts: Floats
    exposures: Floats  # row counts, weighted to the input's class rates

    def compute_log_likelihood(self, curves: Floats) -> Floats:
        """Poisson log likelihood of rates proportional to each curve, with the scale profiled."""
        curves = np.maximum(curves, _MIN_RELATIVE_RATE)
        scale = np.log(curves @ self.exposures)
        return np.log(curves) @ self.rare_counts - self.rare_counts.sum() * scale


def find_missing_labels(ages: Floats, is_labeled: Bools, is_rare: Bools) -> Immaturity | None:
    """Find a recent window in which labels are missing, and those present are a biased sample."""
    order = np.argsort(ages, kind="stable")
    ages, is_labeled, is_rare = ages[order], is_labeled[order], is_rare[order]
    baseline_missing_rate = 1 - is_labeled[-(len(ages) // 3 + 1) :].mean()
    deviation = np.sqrt(baseline_missing_rate * (1 - baseline_missing_rate))
    # A CUSUM finds the age at which the excess of missing labels becomes negligible.
    slack = 0.05 * is_rare.mean() + 0.05 * deviation
    window_size = int(np.argmax(np.cumsum(~is_labeled - baseline_missing_rate - slack))) + 1
    window_size = int(np.searchsorted(ages, ages[window_size - 1], "right"))
    excess = np.count_nonzero(~is_labeled[:window_size]) - baseline_missing_rate * window_size
    mature_labels = is_rare[window_size:][is_labeled[window_size:]]
    if (
        excess < max(5, 4 * deviation * np.sqrt(window_size))
        or len(mature_labels) < is_labeled.sum() / 4
    ):
        return None
    recent_labels, rate = is_rare[:window_size][is_labeled[:window_size]], mature_labels.mean()
    for window in (recent_labels[: len(recent_labels) // divisor] for divisor in (1, 4, 16)):
        error = np.sqrt(rate * (1 - rate) * (1 / max(len(window), 1) + 1 / len(mature_labels)))
        if len(window) and abs(window.mean() - rate) > 2.5 * error > 0:
            # The width of a window that has the same excess at the rate of the youngest rows.
            peak_excess_rate = max(
                np.mean(~is_labeled[: window_size // 8 + 1]) - baseline_missing_rate,
                excess / window_size,
            )
            return Immaturity(float(ages[window_size]), float(ages[int(excess / peak_excess_rate)]))
    return None


def find_unreported_labels(
    ages: Floats, is_rare: Bools, exposures: Floats, declared_delay: float = 0.0
) -> Immaturity | None:
    """Find a recent shortfall of the rare class that has the shape of a reporting delay.

    Without a `declared_delay`, the rate must fall to about 0 at age 0, and that must fit better
    than a trend or a step to a lower rate. Within a declared delay, weaker evidence is enough.
    `exposures` are the rows' weights.
    """
    if np.count_nonzero(is_rare) < _MIN_RARE_COUNT or not ages.any():
        return None
    bins = _bin_by_age(ages, is_rare, exposures)
    shares = np.cumsum(bins.exposures) / bins.exposures.sum()
    last_index = int(np.searchsorted(shares, _MAX_IMMATURE_SHARE))
    indices = np.unique(
        np.geomspace(1, max(last_index, 1), _CANDIDATE_COUNT).round().astype(np.int64)
    )
    candidate_ages = bins.ages[indices[indices < len(bins.ages)]]
    if not len(candidate_ages):
        return None
    inferred = _infer_immaturity(bins, candidate_ages)
    if not declared_delay or (inferred and inferred.age > 1.5 * declared_delay):
        return inferred
    limit = min(declared_delay, float(candidate_ages[-1]))
    candidate_ages = np.append(candidate_ages[candidate_ages < limit], limit)
    # Weak evidence is enough only near the declared delay, or a few quiet hours would suffice.
    fit_declared = partial(_fit_arrival_curve, bins, floors=_DECLARED_FLOORS)
    declared = (
        fit_declared(candidate_ages, limits=_SHORTER_LIMITS)
        or fit_declared(candidate_ages[candidate_ages >= limit / 2], limits=_DECLARED_LIMITS)
        or inferred
    )
    # The fitted age is uncertain, so it replaces the declared delay only if it is clearly shorter.
    if declared and declared.age > limit / 1.25:
        return Immaturity(limit, declared.delay)
    return declared


def _bin_by_age(ages: Floats, is_rare: Bools, exposures: Floats) -> _AgeBins:
    edges = np.unique(np.sort(ages)[:: len(ages) // _BIN_COUNT + 1])
    bin_indices = np.searchsorted(edges, ages, "right") - 1
    mean_ages = np.bincount(bin_indices, ages) / np.bincount(bin_indices)
    rare_counts = np.bincount(bin_indices, is_rare)
    return _AgeBins(mean_ages, rare_counts, np.bincount(bin_indices, exposures))


def _infer_immaturity(bins: _AgeBins, candidate_ages: Floats) -> Immaturity | None:
    """Fit an arrival curve that explains the rates better than a real change does."""
    fit_curve = partial(_fit_arrival_curve, bins, candidate_ages, limits=_INFERRED_LIMITS)
    alternative = _fit_rate_change(bins, candidate_ages, _RATE_CHANGE_FLOORS)
    inferred = fit_curve(_INFERRED_FLOORS, alternative=alternative)
    if (
        inferred
        and np.average(bins.ages < inferred.age, weights=bins.exposures) > _LARGE_EXCLUDED_SHARE
    ):
        low_alternative = _fit_rate_change(bins, candidate_ages, _LOW_RATE_CHANGE_FLOORS)
        return fit_curve((0.0,), alternative=max(alternative, low_alternative))
    return inferred


def _fit_rate_change(
    bins: _AgeBins, candidate_ages: Floats, relative_rates: tuple[float, ...]
) -> float:
    """Return the best log likelihood of a trend, or of a step, to one of `relative_rates`."""
    floors = np.array(relative_rates)[:, None, None]
    relative_ages = bins.ages / bins.ages[-1]
    steps = np.where(bins.ages < candidate_ages[:, None], floors, 1.0)
    trends = floors + (1 - floors) * relative_ages, floors ** (1 - relative_ages)
    return max(float(bins.compute_log_likelihood(curves).max()) for curves in (steps, *trends))


def _fit_arrival_curve(
    bins: _AgeBins,
    candidate_ages: Floats,
    floors: tuple[float, ...],
    limits: tuple[float, float],
    alternative: float = -np.inf,
) -> Immaturity | None:
    """Fit an arrival curve with a maturity age in `candidate_ages`, and test its significance.

    `floors` are the shares of labels that may be known at age 0. `limits` are the minimum
    deviance and z-score, and `alternative` is a log likelihood that the curve must exceed.
    """
    min_deviance, min_z_score = limits
    grid, shapes = _tabulate_arrival_curves()
    relative_ages = bins.ages / candidate_ages[:, None]
    grid_indices = np.searchsorted(grid, relative_ages + 1e-9, "right") - 1
    curves = shapes[:, grid_indices]  # shapes x candidates x bins
    likelihoods = np.array(
        [bins.compute_log_likelihood(floor + (1 - floor) * curves) for floor in floors]
    )
    _, shape, candidate = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    deviance = 2 * (likelihoods.max() - bins.compute_log_likelihood(np.ones(len(bins.ages))))
    if deviance < min_deviance or likelihoods.max() < alternative:
        return None
    is_pending, is_mature = curves[shape, candidate] < 0.5, bins.ages >= candidate_ages[candidate]
    if _compute_shortfall_z_score(bins, is_pending, is_mature) < min_z_score:
        return None
    # The best curve alone tends to miss a long tail, so all are averaged by their likelihood.
    prior = np.diff(candidate_ages, prepend=0)  # uniform over the maturity age
    posterior = np.exp(likelihoods - likelihoods.max()).sum(axis=0) * prior
    arrived_shares = np.tensordot(posterior / posterior.sum(), curves)
    age, delay = (
        bins.ages[np.argmax(arrived_shares >= min(share, arrived_shares[-1]))]
        for share in (_MATURE_SHARE, 0.5)
    )
    return Immaturity(float(min(age, candidate_ages[-1])), float(delay))


def _compute_shortfall_z_score(bins: _AgeBins, is_pending: Bools, is_mature: Bools) -> float:
    """Compare the log rate of the pending bins with that of mature periods of similar size.

    This keeps a quiet period in a table whose rate fluctuates from counting as a delay.
    """
    exposure, exposures = bins.exposures[is_pending].sum(), bins.exposures[is_mature]
    if not (exposure and len(exposures)):
        return 0.0
    period_count = int(np.clip(exposures.sum() / exposure, 6, 30))
    periods = ((np.cumsum(exposures) - exposures) * period_count / exposures.sum()).astype(np.int64)
    sizes = np.bincount(periods, exposures)
    counts = np.bincount(periods, bins.rare_counts[is_mature])
    log_rates = np.log((counts[sizes > 0] + 0.5) / sizes[sizes > 0])
    shortfall = log_rates.mean() - np.log((bins.rare_counts[is_pending].sum() + 0.5) / exposure)
    deviation = log_rates.std(ddof=1) if len(log_rates) > 2 else _DEFAULT_LOG_DEVIATION
    return float(shortfall / max(deviation, 1e-9))
