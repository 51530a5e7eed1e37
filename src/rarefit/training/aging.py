"""Measure how average precision decays with a model's age, and derive a retraining interval.

The first walk-forward model also scores the last period. It has aged only if it is worse there
both than the retrained model and than it was in its own period. More training rows alone explain
the first, and a harder period alone the second.
"""

import math
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats
from rarefit.metrics.curves import compute_curve
from rarefit.metrics.intervals import compute_ap_influence, estimate_variance
from rarefit.model_selection.time_detection import TimeColumn
from rarefit.models.metadata import Decay
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.label_delay import format_label_delay

_TOLERATED_LOSS = 0.1  # the share of AP that a model may lose before it is retrained
_MIN_RETRAINING_Z, _MIN_DECLINE_Z = 2.33, 1.64  # one-sided p = 0.01 and p = 0.05
_MIN_POSITIVE_COUNT = 20  # in each period, for the normal approximation
_MIN_AGE_SHARE = 0.25  # of the measured age; a shorter interval would be an extrapolation


@dataclass(frozen=True)
class Aging:
    """The average precision of the first walk-forward model in the last period."""

    age: float  # from the start of the first period to that of the last
    stale_ap: float
    reference_ap: float  # the lower of its own first AP and the retrained model's
    is_significant: bool  # whether `stale_ap` is significantly below both

    def build_decay(self, unit_seconds: float | None) -> Decay | None:
        """Return None unless the loss is significant and large. `age` is in `unit_seconds`."""
        loss = 1 - self.stale_ap / self.reference_ap
        if loss < _TOLERATED_LOSS or not self.is_significant:
            return None
        interval = self.age * max(_TOLERATED_LOSS / loss, _MIN_AGE_SHARE)
        time = TimeColumn("", np.empty(0), unit_seconds)
        return Decay(format_label_delay(self.age, time), loss, format_label_delay(interval, time))


def measure_aging(predictions: OutOfFoldPredictions) -> Aging | None:
    """Return None unless `predictions` are binary and from several walk-forward splits."""
    folds = predictions.fold_indices
    if predictions.stale_scores is None or predictions.scores.shape[1] > 2:
        return None
    assert folds is not None
    first, last = (predictions.take(folds == fold) for fold in (0, folds.max()))
    if not folds.any() or min(first.y.sum(), last.y.sum()) < _MIN_POSITIVE_COUNT:
        return None
    assert first.stale_scores is not None and last.stale_scores is not None
    assert first.times is not None and last.times is not None

    # AP follows the base rate, so the first period is weighted to that of the last.
    first_totals, last_totals = (np.bincount(rows.y, rows.weights) for rows in (first, last))
    first_weights = first.sample_weight * (last_totals / first_totals)[first.y]
    initial_ap, initial_influence = _measure_ap(first, first.stale_scores, first_weights)
    stale_ap, stale_influence = _measure_ap(last, last.stale_scores, last.sample_weight)
    fresh_ap, fresh_influence = _measure_ap(last, last.scores, last.sample_weight)

    def compute_variance(rows: OutOfFoldPredictions, influence: Floats) -> float:
        return estimate_variance(influence, rows.groups, None).variance

    retraining_error = math.sqrt(compute_variance(last, fresh_influence - stale_influence))
    decline_error = math.sqrt(
        compute_variance(first, initial_influence) + compute_variance(last, stale_influence)
    )
    is_significant = (
        fresh_ap - stale_ap > _MIN_RETRAINING_Z * retraining_error
        and initial_ap - stale_ap > _MIN_DECLINE_Z * decline_error
    )
    age = float(last.times.min() - first.times.min())
    return Aging(age, stale_ap, min(fresh_ap, initial_ap), is_significant)


def _measure_ap(
    rows: OutOfFoldPredictions, scores: Floats, weights: Floats
) -> tuple[float, Floats]:
    """Return the average precision of `scores`, and each row's influence on it."""
    ap = compute_curve(rows.y, scores[:, 1], weights).ap
    return ap, compute_ap_influence(rows.y == 1, scores[:, 1], weights)
