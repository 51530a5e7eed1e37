"""Estimate a model's metrics on new data, with 95% confidence intervals."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.metrics.baselines import compute_base_rate
from rarefit.metrics.classification import (
    compute_confusion_matrix,
    compute_mean_ap,
    compute_metrics,
    select_evaluated_classes,
)
from rarefit.metrics.intervals import (
    Z_95,
    SamplingError,
    compute_ap_influence,
    compute_auc_influence,
    compute_effective_weight,
    compute_proportion_influence,
    compute_t_quantile,
    estimate_variance,
)
from rarefit.model_selection.folds import assign_stratified_folds, assign_time_folds
from rarefit.models.metadata import Estimate
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.thresholds import MIN_TIE_SIZE, tune_threshold

INTERVAL_METRICS = "ap", "precision", "recall", "f1"
_FOLD_COUNT = 5
# Out-of-fold scores come from other fits than the saved one, and those share training rows.
# Recall is the most sensitive to the threshold, which also differs from the saved one.
_VARIANCE_INFLATION = {"ap": 1.3, "precision": 1.3, "recall": 1.6, "f1": 1.3, "auc": 1.3}
# The relative effect of one false positive on each metric.
_FALSE_POSITIVE_SENSITIVITY = {"ap": 0.3, "precision": 1.2, "recall": 0.0, "f1": 0.6, "auc": 0.0}
_AUC_VARIANCE_SHARE = 1 / 3  # of that of a proportion with as many rows as there are positives
_HALF_SAMPLE_PAIR_COUNT = 4
_ALERT_COUNT_TOLERANCE = 30  # rows; smaller differences are the noise of a few positives


def cross_predict_classes(
    predictions: OutOfFoldPredictions, config: ThresholdConfig, tie_order: Ints, seed: int
) -> Ints:
    """Return each row's class, by a threshold that was tuned on other rows.

    A large group of tied rows gets the final threshold instead: the saved model flags all of it
    or none, and thresholds that differ by fold would estimate a mixture of both. All rows get
    it if the two alert counts differ by a factor of two, which a flat objective allows.
    """
    y, scores, times = predictions.y, predictions.scores, predictions.times
    fold_indices = None if times is None else assign_time_folds(times, y, _FOLD_COUNT)
    if fold_indices is None or not fold_indices.any():
        fold_indices = assign_stratified_folds(y, _FOLD_COUNT, seed, predictions.groups)
    predicted = np.empty_like(y)
    for fold in np.unique(fold_indices):
        in_fold = fold_indices == fold
        rule = tune_threshold(predictions.take(~in_fold), config, tie_order, strict=False)
        predicted[in_fold] = rule(scores[in_fold])
    if len(tie_order) > 2 or not config.objective:
        return predicted
    final_predicted = tune_threshold(predictions, config, tie_order, strict=False)(scores)
    _, tie_codes, tie_sizes = np.unique(scores[:, 1], return_inverse=True, return_counts=True)
    predicted = np.where(tie_sizes[tie_codes] >= MIN_TIE_SIZE, final_predicted, predicted)
    min_alerts, max_alerts = sorted([predicted.sum(), final_predicted.sum()])
    return final_predicted if max_alerts > 2 * min_alerts + _ALERT_COUNT_TOLERANCE else predicted


def compute_estimate(predictions: OutOfFoldPredictions, predicted: Ints) -> Estimate:
    """Compute metrics, their confidence intervals and the confusion matrix."""
    metrics, confusion = measure_predictions(predictions, predicted)
    errors = estimate_sampling_errors(predictions, predicted, metrics, confusion, INTERVAL_METRICS)
    intervals = {name: error.compute_interval() for name, error in errors.items()}
    intervals["f1"] = convert_jaccard_interval(intervals["f1"])
    return Estimate(metrics, intervals, confusion, "", {})


def measure_predictions(
    predictions: OutOfFoldPredictions, predicted: Ints
) -> tuple[dict[str, float], Floats]:
    """Return the metrics and the confusion matrix."""
    y, scores, weights = predictions.y, predictions.scores, predictions.weights
    metrics = compute_metrics(y, scores, predicted, weights)
    confusion = compute_confusion_matrix(y, predicted, scores.shape[1], weights)
    if bias := _estimate_sampling_bias(predictions):
        # With few rows, the correction could push the average precision below the base rate.
        lower_bound = min(metrics["ap"], compute_base_rate(confusion))
        metrics["ap"] = max(metrics["ap"] - bias, lower_bound)
    return metrics, confusion


def get_proportion(metrics: dict[str, float], name: str) -> float:
    """Return the metric `name`, or for F1 the Jaccard index, TP / (TP + FP + FN)."""
    return metrics[name] / (2 - metrics[name]) if name == "f1" else metrics[name]


def convert_jaccard_interval(bounds: Sequence[float]) -> tuple[float, ...]:
    """Return the interval of F1, given that of the Jaccard index."""
    return tuple(2 * jaccard / (1 + jaccard) for jaccard in bounds)


def _estimate_sampling_bias(predictions: OutOfFoldPredictions) -> float:
    """Return how much average precision is overestimated if the majority class is a sample.

    The sample lacks most of the top-scoring false positives. The bias is about what halving the
    sample again would add (Quenouille 1949).
    """
    y, weights = predictions.y, predictions.sample_weight
    is_majority = y == predictions.majority_class
    majority_weight = compute_effective_weight(weights[is_majority])
    minority_weight = compute_effective_weight(weights[~is_majority])
    if majority_weight < 2 * minority_weight:
        return 0.0
    half_masks = np.random.default_rng(0).random((_HALF_SAMPLE_PAIR_COUNT, len(y))) < 0.5
    half_sample_aps = [
        compute_mean_ap(y, predictions.scores, weights * np.where(is_majority, 2 * mask, 1))
        for mask in (*half_masks, *~half_masks)
    ]
    gains = np.array(half_sample_aps) - predictions.ap
    gains = gains[~np.isnan(gains)]  # half of a tiny sample may be empty
    return float(gains.mean()) * (1 - minority_weight / majority_weight) if len(gains) else 0.0


def estimate_sampling_errors(
    predictions: OutOfFoldPredictions,
    predicted: Ints,
    metrics: dict[str, float],
    confusion: Floats,
    names: Sequence[str],
) -> dict[str, SamplingError]:
    """Return the effective sample size of each metric in `names`, as `get_proportion` gives it.

    That size is capped at the actual one, since a few rows that are all correct show no variance.
    """
    weights, classes = predictions.sample_weight, select_evaluated_classes(confusion)
    proportions = {name: get_proportion(metrics, name) for name in names}
    influences: dict[str, Floats] = defaultdict(lambda: np.zeros(len(weights)))
    inverse_sizes: dict[str, float] = defaultdict(float)  # 1 / sample size, summed over classes
    for label in classes:
        is_actual, is_predicted = predictions.y == label, predicted == label
        class_weight = compute_effective_weight(weights[is_actual])
        # If the majority class is a sample, one row of it stands for many false positives.
        excess_weight = max(compute_effective_weight(weights[~is_actual]) - class_weight, 0)
        denominator_masks = {
            "ap": is_actual,
            "precision": is_predicted,
            "recall": is_actual,
            "f1": is_actual | is_predicted,
            "auc": is_actual,
        }
        for name in names:
            mask = denominator_masks[name]
            if name == "ap":
                influence = compute_ap_influence(is_actual, predictions.scores[:, label], weights)
            elif name == "auc":
                influence = compute_auc_influence(is_actual, predictions.scores[:, label], weights)
            else:
                influence = compute_proportion_influence(is_actual & is_predicted, mask, weights)
            influences[name] += influence / len(classes)
            sensitivity = np.nan_to_num(proportions[name]) * _FALSE_POSITIVE_SENSITIVITY[name]
            row_weight, total_weight = class_weight + sensitivity * excess_weight, weights @ mask
            inverse_sizes[name] += row_weight / total_weight if total_weight else 0.0
    inverse_sizes["auc"] *= _AUC_VARIANCE_SHARE
    errors, is_minority = {}, predictions.y != predictions.majority_class
    for name, influence in influences.items():
        proportion = proportions[name]
        estimate = estimate_variance(
            influence, predictions.groups, predictions.times, predictions.fold_indices
        )
        min_inverse_size = inverse_sizes[name] / len(classes) ** 2 * estimate.design_effect
        observed_inverse_size = (
            estimate.variance / (proportion * (1 - proportion)) if 0 < proportion < 1 else 0.0
        )
        inverse_size = _VARIANCE_INFLATION[name] * max(min_inverse_size, observed_inverse_size)
        errors[name] = SamplingError(
            proportion,
            inverse_size if min_inverse_size else math.inf,
            compute_t_quantile(Z_95, estimate.degrees_of_freedom),
            float(influence @ is_minority),
        )
    return errors
