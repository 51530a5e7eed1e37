"""Prediction intervals for a metric in the next period, from its values in earlier periods.

This is a random-effects prediction interval (Higgins, Thompson and Spiegelhalter 2009) on the logit
scale. A few periods say little about how periods vary, so their variance is shrunk towards a prior.
"""

import math
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats
from rarefit.metrics.intervals import (
    Z_95,
    SamplingError,
    compute_t_quantile,
    compute_wilson_interval,
)

_PRIOR_DEGREES_OF_FREEDOM = 16  # the weight of the prior variance, in periods
# The weight of a period over that of the one before. A later period is closer to the next, and
# its model was trained on more rows.
_RECENCY_FACTOR = 4.0
_MAX_RATE_VARIANCE = 0.08


@dataclass(frozen=True)
class Forecast:
    """How a metric's logit in the next period differs from that of the pooled validation rows."""

    shift: float = 0.0
    variance: float = 0.0  # between periods, in addition to the sampling variance
    # Further shifts that are possible. Each moves only one bound.
    max_loss: float = 0.0
    max_gain: float = 0.0

    def compute_interval(self, error: SamplingError) -> tuple[float, float]:
        """Return the 95% interval, which always contains `error.proportion`."""
        if math.isinf(error.inverse_size) or math.isnan(error.proportion):
            return 0.0, 1.0

        def compute_bounds(shift: float) -> tuple[float, ...]:
            smoothed = shift_logit(error.smoothed_proportion, shift)
            inverse_size = error.inverse_size + self.variance * smoothed * (1 - smoothed)
            center = shift_logit(error.proportion, shift)
            return compute_wilson_interval(center, 1 / inverse_size, error.quantile)

        lower, _ = compute_bounds(self.shift - self.max_loss)
        _, upper = compute_bounds(self.shift + self.max_gain)
        return min(lower, error.proportion), max(upper, error.proportion)


def compute_period_deviations(error: SamplingError, proportions: Floats, shares: Floats) -> Floats:
    """Return each period's logit minus the pooled one. `shares` divide up the sample size.

    One pooled observation is added to each period, which keeps the logit of 0 or 1 finite.
    """
    pooled, sizes = error.smoothed_proportion, shares / error.inverse_size
    smoothed = (np.nan_to_num(proportions, nan=pooled) * sizes + pooled) / (sizes + 1)
    return compute_logit(smoothed) - compute_logit(np.array(pooled))


def compute_logit_gain(error: SamplingError, before: float, after: float) -> float:
    """Return how far the logit of `after` exceeds that of `before`, or 0."""
    deviations = compute_period_deviations(error, np.array([before, after]), np.ones(2))
    return max(float(deviations[1] - deviations[0]), 0.0)


def forecast_next_period(
    error: SamplingError, deviations: Floats, prior_variance: float
) -> Forecast:
    """Combine the chronological `deviations` with `prior_variance`, that between periods."""
    period_count = len(deviations)
    sampling_variance = error.logit_variance * period_count  # of one period
    squared_deviations = float(((deviations - deviations.mean()) ** 2).sum())
    excess = max(squared_deviations - (period_count - 1) * sampling_variance, 0.0)
    degrees_of_freedom = _PRIOR_DEGREES_OF_FREEDOM + period_count - 1
    variance = (_PRIOR_DEGREES_OF_FREEDOM * prior_variance + excess) / degrees_of_freedom
    weights = _RECENCY_FACTOR ** np.arange(period_count)
    weights /= weights.sum()
    reliability = variance / (variance + sampling_variance)
    # The next period has its own effect, and the weighted mean retains some of the others'.
    prediction_variance = variance * (1 + weights @ weights)
    # `variance` is itself an estimate, so that effect follows Student's t.
    tail_factor = (compute_t_quantile(Z_95, degrees_of_freedom) / Z_95) ** 2
    return Forecast(
        float(reliability * weights @ deviations), float(tail_factor * prediction_variance)
    )


def estimate_rate_variance(positive_counts: Floats, negative_counts: Floats) -> float:
    """Return the mean squared step of the base rate's logit, less what sampling explains.

    It saturates at _MAX_RATE_VARIANCE, because a very large jump seldom recurs.
    """
    if len(positive_counts) < 2:
        return 0.0
    positives, negatives = positive_counts + 0.5, negative_counts + 0.5
    sampling_variances = 1 / positives + 1 / negatives
    excess = np.diff(np.log(positives / negatives)) ** 2
    excess -= sampling_variances[1:] + sampling_variances[:-1]
    variance = max(float(excess.mean()), 0.0)
    return variance / (1 + variance / _MAX_RATE_VARIANCE)


def compute_logit(proportions: Floats) -> Floats:
    return np.log(proportions / (1 - proportions))


def shift_logit(proportion: float, shift: float) -> float:
    """Add `shift` to the logit of `proportion`, which may be 0 or 1."""
    scaled = proportion * math.exp(shift)
    return scaled / (scaled + 1 - proportion)
