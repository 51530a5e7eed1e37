"""Tune a decision rule on out-of-fold scores, for the objective in a ThresholdConfig."""

import math

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.errors import GateError, OptionRef, UsageError
from rarefit.metrics.classification import compute_confusion_matrix, compute_confusion_metrics
from rarefit.metrics.curves import ThresholdCurve, compute_curve
from rarefit.metrics.intervals import (
    compute_effective_weight,
    compute_proportion_influence,
    estimate_variance,
)
from rarefit.models.postprocessing.decision import DecisionRule
from rarefit.models.postprocessing.rounding import round_midpoint
from rarefit.training.capacity import find_capacity_index
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.threshold_config import ThresholdConfig

MIN_TIE_SIZE = 20  # rows with one score, from which they count as a block that shares a decision
# A precision that rests on fewer true positives than this, or than half of all, is unreliable.
_MIN_TRUE_POSITIVES = 10
# The number of positives at which observed and expected true positives have equal weight.
_SHRINKAGE_COUNT = 300
# The standard errors by which a minimum is exceeded where possible, and by which it must be.
_TARGET_Z_SCORE, _MIN_Z_SCORE = 1.5, 1.0
_CLASS_WEIGHT_EXPONENTS = np.linspace(-1, 1, 17)


def check_threshold_config(config: ThresholdConfig, class_count: int) -> None:
    """Raise UsageError if `config` has a binary-only objective and there are more classes."""
    if class_count > 2 and (
        config.cost or config.capacity_fraction or config.min_recall or config.min_precision
    ):
        raise UsageError(
            t"{OptionRef('capacity')}, {OptionRef('cost')}, {OptionRef('min-recall')} and "
            t"{OptionRef('min-precision')} need two classes, and there are {class_count}.",
            t"Set one class against the rest with {OptionRef('positive')}.",
        )


def tune_threshold(
    predictions: OutOfFoldPredictions,
    config: ThresholdConfig,
    tie_order: Ints,
    *,
    strict: bool = True,
) -> DecisionRule:
    """Return the decision rule that best meets `config` on `predictions`.

    An unattainable precision or capacity raises GateError if `strict`, and otherwise gets the
    nearest threshold. `tie_order` lists the classes in the order in which they win ties.
    """
    if not config.objective or config.has_row_costs:
        return DecisionRule(tie_order)
    if len(tie_order) > 2:
        return _tune_class_weights(predictions, config.optimize or "f1", tie_order)
    curve = compute_curve(predictions.y, predictions.scores[:, 1], predictions.weights)
    if not (curve.positives and curve.negatives):
        return DecisionRule(tie_order)
    if config.capacity_fraction:
        weights = predictions.sample_weight
        row_share = float(weights.max() / weights.sum())
        index = find_capacity_index(curve, config.capacity_fraction, row_share, strict=strict)
        return _build_decision_rule(curve, index, tie_order)

    is_feasible = _select_feasible_thresholds(predictions, curve, config, strict=strict)
    is_constrained = config.min_recall or config.min_precision
    if config.calibrate and not is_constrained:
        curve = _smooth_curve(curve, int(predictions.y.sum()))
    best_index = int(np.where(is_feasible, _compute_objective(curve, config), -np.inf).argmax())
    if config.fixed_costs and not is_constrained:
        fn_cost, fp_cost = config.fixed_costs
        if curve.tp[best_index] * fn_cost < curve.fp[best_index] * fp_cost:
            # Raising no alert is cheapest, so the threshold is just above the highest score.
            return DecisionRule(tie_order, float(np.nextafter(curve.thresholds[0], 2)))
    return _build_decision_rule(curve, best_index, tie_order)


def _build_decision_rule(curve: ThresholdCurve, index: int, tie_order: Ints) -> DecisionRule:
    """Put the threshold about halfway from the score at `index` to the next lower one, or to 0."""
    upper, lower = np.append(curve.thresholds[index : index + 2], 0.0)[:2].tolist()
    return DecisionRule(tie_order, round_midpoint(lower, upper))


def _select_feasible_thresholds(
    predictions: OutOfFoldPredictions,
    curve: ThresholdCurve,
    config: ThresholdConfig,
    *,
    strict: bool,
) -> Bools:
    """Mask the thresholds that meet `min_recall` and `min_precision` with a margin for noise."""
    is_feasible = np.ones(len(curve.tp), np.bool_)
    if config.min_recall:
        z_scores = _compute_z_scores(predictions, curve, config.min_recall, for_recall=True)
        is_feasible &= (z_scores >= _TARGET_Z_SCORE) | (curve.recall >= 1 - 1e-12)
    if config.min_precision:
        positive_count = int(predictions.y.sum())
        min_true_positives = min(_MIN_TRUE_POSITIVES, math.ceil(positive_count / 2))
        is_feasible &= curve.recall >= min_true_positives / positive_count - 1e-12
        z_scores = _compute_z_scores(predictions, curve, config.min_precision)
        z_scores = np.where(is_feasible, z_scores, -np.inf)
        if strict and z_scores.max() < _MIN_Z_SCORE:
            nearest = int(np.where(is_feasible, curve.precision, 0).argmax())
            raise GateError(
                f"no threshold gives {config.objective} on held-out rows, with a margin for noise.",
                f"The nearest is a precision of {curve.precision[nearest]:.3f}, at a recall of "
                f"{curve.recall[nearest]:.3f}.",
            )
        is_feasible &= z_scores >= min(_TARGET_Z_SCORE, z_scores.max())
    return is_feasible


def _compute_z_scores(
    predictions: OutOfFoldPredictions,
    curve: ThresholdCurve,
    minimum: float,
    *,
    for_recall: bool = False,
) -> Floats:
    """Return the z-score of each threshold's precision, or recall, against `minimum`."""
    weights, is_positive = predictions.sample_weight, predictions.y == 1
    row_weight = compute_effective_weight(weights[is_positive])
    if for_recall:
        proportions, denominators = curve.recall, np.array(curve.positives)
    else:
        proportions, denominators = curve.precision, curve.tp + curve.fp
        row_weight += minimum * (compute_effective_weight(weights[~is_positive]) - row_weight)
    if minimum == 1:  # no sample can exceed it by a margin, so reaching it is enough
        return np.where(proportions >= 1 - 1e-12, _TARGET_Z_SCORE, proportions - 1)
    variances = minimum * (1 - minimum) * row_weight / denominators
    groups, times = predictions.groups, predictions.times
    if groups is not None or times is not None:
        # Correlated rows inflate the variance. Measure that where `minimum` is just met.
        passing_indices = np.flatnonzero(proportions >= minimum)
        index = len(proportions) // 2
        if len(passing_indices):
            index = passing_indices[0 if for_recall else -1]
        is_alert = predictions.scores[:, 1] >= curve.thresholds[index]
        influence = compute_proportion_influence(
            is_positive & is_alert, is_positive if for_recall else is_alert, weights
        )
        variances = variances * estimate_variance(influence, groups, times).design_effect
    return (proportions - minimum) / np.sqrt(variances)


def _smooth_curve(curve: ThresholdCurve, positive_count: int) -> ThresholdCurve:
    """Shrink the true positive counts toward those that the calibrated scores predict.

    With few positives the best threshold is noisy, whereas the expected counts are smooth.
    """
    alert_counts = curve.tp + curve.fp
    expected = (np.diff(alert_counts, prepend=0.0) * curve.thresholds).cumsum()
    tp = expected + (curve.tp - expected) * positive_count / (positive_count + _SHRINKAGE_COUNT)
    return ThresholdCurve(curve.thresholds, tp, alert_counts - tp)


def _compute_objective(curve: ThresholdCurve, config: ThresholdConfig) -> Floats:
    """Return, for each threshold, an increasing function of the objective to maximize."""
    tp, fp = curve.tp, curve.fp
    if config.fixed_costs:
        fn_cost, fp_cost = config.fixed_costs
        return tp * fn_cost - fp * fp_cost
    if config.optimize is None and not (config.min_recall and config.min_precision):
        return curve.precision if config.min_recall else curve.recall
    if config.optimize == "gmean":
        return curve.recall * (1 - curve.false_positive_rate)
    if config.optimize == "balanced_accuracy":
        return curve.recall - curve.false_positive_rate
    if config.optimize == "mcc":
        predicted_negatives = curve.positives + curve.negatives - tp - fp
        scale = np.sqrt(np.maximum((tp + fp) * predicted_negatives, 1e-9))
        return (curve.recall - curve.false_positive_rate) / scale
    return tp / (tp + fp + curve.positives)  # half of F1


def _tune_class_weights(
    predictions: OutOfFoldPredictions, metric: str, tie_order: Ints
) -> DecisionRule:
    """Weight each class by a power of its rarity. A single exponent cannot overfit."""
    y, weights, class_count = predictions.y, predictions.weights, len(tie_order)
    class_sizes = np.maximum(np.bincount(y, weights, class_count), 1)
    candidates = [
        DecisionRule(tie_order, class_weights=(class_sizes.max() / class_sizes) ** exponent)
        for exponent in sorted(_CLASS_WEIGHT_EXPONENTS, key=abs)
    ]

    def evaluate_rule(rule: DecisionRule) -> float:
        confusion = compute_confusion_matrix(y, rule(predictions.scores), class_count, weights)
        return compute_confusion_metrics(confusion)[metric]

    return max(candidates, key=evaluate_rule)
