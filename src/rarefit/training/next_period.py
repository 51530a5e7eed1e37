"""The model's estimate: metrics on held-out rows, with 95% intervals for the rows to come.

For dated rows, the intervals allow for the variation between periods, for a base rate that moves,
for the model's aging, and for the rows that the walk-forward models lacked. Other rows have only
sampling error.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.metrics.baselines import compute_base_rate
from rarefit.metrics.classification import compute_mean_ap
from rarefit.metrics.forecast import (
    Forecast,
    compute_logit_gain,
    compute_period_deviations,
    estimate_rate_variance,
    forecast_next_period,
)
from rarefit.metrics.intervals import Z_95, SamplingError, compute_effective_weight
from rarefit.model_selection.folds import assign_quantile_periods
from rarefit.model_selection.splits import select_known_rows
from rarefit.models.metadata import Estimate
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.aging import Aging, measure_aging
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.estimate import (
    INTERVAL_METRICS,
    convert_jaccard_interval,
    estimate_sampling_errors,
    get_proportion,
    measure_predictions,
)

# The typical standard deviation of each metric's logit between periods, at a constant base rate.
# Recall varies most, since scores drift past a fixed threshold.
_PRIOR_DEVIATIONS = {"ap": 0.11, "precision": 0.18, "recall": 0.35, "f1": 0.18, "auc": 0.13}
_RATE_PERIOD_COUNT = 6


@dataclass(frozen=True, eq=False)
class Timeline:
    """All training rows of a model that was validated walk-forward."""

    dataset: Dataset  # needs no features; `OutOfFoldPredictions.row_indices` refer to its rows
    warmup_end: float = -math.inf  # earlier rows teach nothing about history features
    oof_scores: Floats | None = None  # cross-validated, by models that had nearly all rows
    unit_seconds: float | None = None  # as in TimeColumn

    @cached_property
    def rate_variance(self) -> float:
        """The variance of the step, from period to period, in the logit of the minority rate."""
        times, weights = self.dataset.times, self.dataset.sample_weight
        assert times is not None
        periods = assign_quantile_periods(times, times, _RATE_PERIOD_COUNT)
        is_minority = self.dataset.y != np.bincount(self.dataset.y, weights).argmax()
        positive_counts, negative_counts = (
            np.bincount(periods, weights * mask) / compute_effective_weight(weights[mask])
            for mask in (is_minority, ~is_minority)
        )
        return estimate_rate_variance(positive_counts, negative_counts)

    def estimate_max_gain(self, last_period: OutOfFoldPredictions, error: SamplingError) -> float:
        """Return how much the rows that the last split's model lacked may add to the AP's logit.

        The cross-validated scores have those rows, but also the benefit of having no gap. So
        their gain counts in proportion to the share of rows that were lacking.
        """
        if self.oof_scores is None:
            return 0.0
        assert self.dataset.times is not None and last_period.row_indices is not None
        is_tested = np.zeros(len(self.dataset), np.bool_)
        is_tested[last_period.row_indices] = True
        is_usable = self.dataset.times >= self.warmup_end
        lacking_share = 1 - select_known_rows(self.dataset, is_tested)[is_usable].mean()
        oof_ap = compute_mean_ap(last_period.y, self.oof_scores[is_tested], last_period.weights)
        return float(lacking_share * compute_logit_gain(error, last_period.ap, oof_ap))


def estimate_next_period(
    predictions: OutOfFoldPredictions, predicted: Ints, protocol: str, timeline: Timeline | None
) -> Estimate:
    """Return the metrics and intervals, including ROC AUC and lift, which is AP / base rate."""
    metrics, confusion = measure_predictions(predictions, predicted)
    errors = estimate_sampling_errors(
        replace(predictions, times=None), predicted, metrics, confusion, (*INTERVAL_METRICS, "auc")
    )
    forecasts, fixed_rate_forecast = dict.fromkeys(errors, Forecast()), Forecast()
    decay = None
    if timeline is not None:
        aging = measure_aging(predictions)
        decay = aging.build_decay(timeline.unit_seconds) if aging else None
        forecasts, fixed_rate_forecast = _forecast_metrics(
            predictions, predicted, errors, timeline, aging
        )
    intervals: dict[str, tuple[float, ...]] = {
        name: forecasts[name].compute_interval(error) for name, error in errors.items()
    }
    intervals["f1"] = convert_jaccard_interval(intervals["f1"])

    lift = metrics["ap"] / compute_base_rate(confusion)
    # The validation rows' base rate is about two steps away from that of the next period.
    rate_variance = 2 * timeline.rate_variance if timeline else 0.0
    ratios = _compute_lift_ratios(errors["ap"], fixed_rate_forecast, predictions, rate_variance)
    intervals["lift"] = tuple((lift * ratios).tolist())
    return Estimate(metrics | {"lift": lift}, intervals, confusion, protocol, {}, decay=decay)


def _forecast_metrics(
    predictions: OutOfFoldPredictions,
    predicted: Ints,
    errors: dict[str, SamplingError],
    timeline: Timeline,
    aging: Aging | None,
) -> tuple[dict[str, Forecast], Forecast]:
    """Return the forecast of each metric, and that of AP if the base rate did not move."""
    fold_indices, weights = predictions.fold_indices, predictions.sample_weight
    assert fold_indices is not None
    masks = [fold_indices == fold for fold in np.unique(fold_indices)]
    periods = [predictions.take(mask) for mask in masks]
    period_metrics = [
        measure_predictions(period, predicted[mask])[0]
        for period, mask in zip(periods, masks, strict=True)
    ]

    def compute_shares(is_counted: Bools) -> Floats:
        totals = np.array([weights @ (mask & is_counted) for mask in masks])
        return totals / (totals.sum() or 1.0)

    majority_class = predictions.majority_class
    positive_shares = compute_shares(predictions.y != majority_class)
    alert_shares = compute_shares(predicted != majority_class)
    max_gain = timeline.estimate_max_gain(periods[-1], errors["ap"])
    max_loss = compute_logit_gain(errors["ap"], aging.stale_ap, aging.reference_ap) if aging else 0

    def compute_deviations(name: str) -> Floats:
        proportions = np.array([get_proportion(metrics, name) for metrics in period_metrics])
        shares = alert_shares if name == "precision" else positive_shares
        return compute_period_deviations(errors[name], proportions, shares)

    def forecast_metric(name: str, deviations: Floats, rate_variance: float) -> Forecast:
        error = errors[name]
        prior_variance = _PRIOR_DEVIATIONS[name] ** 2 + error.rate_slope**2 * rate_variance
        forecast = forecast_next_period(error, deviations, prior_variance)
        return replace(forecast, max_loss=max_loss, max_gain=max_gain)

    forecasts = {
        name: forecast_metric(name, compute_deviations(name), timeline.rate_variance)
        for name in errors
    }
    negative_shares = compute_shares(predictions.y == majority_class)
    rate_deviations = np.log((positive_shares + 1e-3) / (negative_shares + 1e-3))
    fixed_rate_deviations = compute_deviations("ap") - errors["ap"].rate_slope * rate_deviations
    return forecasts, forecast_metric("ap", fixed_rate_deviations, 0.0)


def _compute_lift_ratios(
    error: SamplingError,
    fixed_rate_forecast: Forecast,
    predictions: OutOfFoldPredictions,
    rate_variance: float,
) -> Floats:
    """Return the bounds of the lift, divided by the lift.

    Lift varies as AP does at a fixed base rate, and with the part of a change in that rate which
    AP does not follow. `rate_variance` is that of the change in the rate's logit.
    """
    ap, weights = error.proportion, predictions.sample_weight
    log_ratios = np.log(np.array(fixed_rate_forecast.compute_interval(error)) / ap)
    if predictions.scores.shape[1] > 2:  # the mean base rate is constant
        return np.exp(log_ratios)
    positive_weights = weights[predictions.y == 1]
    base_rate = positive_weights.sum() / weights.sum()
    sampling_variance = compute_effective_weight(positive_weights) / positive_weights.sum()
    lift_slope = error.rate_slope * (1 - ap) - (1 - base_rate)
    rate_margin = Z_95 * lift_slope * math.sqrt(rate_variance + sampling_variance)
    return np.exp(np.hypot(log_ratios, rate_margin) * [-1, 1])
