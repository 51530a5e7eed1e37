"""Classification metrics from actual labels, scores and predicted labels.

With two classes, class 1 is positive. With more, a metric is the one-vs-rest macro average over the
classes that occur in `y`, and G-mean is the geometric mean of their recalls.
"""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.metrics.curves import compute_curve
from rarefit.metrics.names import METRICS


def compute_metrics(
    y: Ints, scores: Floats, predicted: Ints, weights: Floats | None = None
) -> dict[str, float]:
    """Return every metric in METRICS. `scores` has shape (rows, classes).

    Precision, F1 and MCC are 0 if undefined. A metric that needs a class absent from `y` is NaN.
    """
    matrix = compute_confusion_matrix(y, predicted, scores.shape[1], weights)
    if not matrix.any():
        return dict.fromkeys(METRICS, np.nan)
    metrics = compute_confusion_metrics(matrix) | compute_score_metrics(y, scores, weights)
    return {name: float(metrics[name]) for name in METRICS}


def compute_score_metrics(
    y: Ints, scores: Floats, weights: Floats | None = None
) -> dict[str, float]:
    """Return the metrics that need no threshold: ap, auc, gini, ks and brier."""
    labels = [1] if scores.shape[1] == 2 else np.flatnonzero(np.bincount(y, weights))
    curves = [compute_curve(y == label, scores[:, label], weights) for label in labels]
    auc = sum(curve.auc for curve in curves) / len(curves)
    return {
        "ap": sum(curve.ap for curve in curves) / len(curves),
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": sum(curve.ks for curve in curves) / len(curves),
        "brier": compute_brier_score(y, scores, weights),
    }


def compute_confusion_matrix(
    y: Ints, predicted: Ints, class_count: int, weights: Floats | None = None
) -> Floats:
    """Return the total sample weight in each cell, indexed [actual, predicted]."""
    cell_indices = np.asarray(y, np.int64) * class_count + predicted
    totals = np.bincount(cell_indices, weights, class_count * class_count)
    return totals.reshape(class_count, class_count).astype(float)


def compute_confusion_metrics(matrix: Floats) -> dict[str, float]:
    """Return the metrics that depend only on a confusion matrix."""
    total, correct = matrix.sum(), matrix.diagonal()
    actual, predicted = matrix.sum(axis=1), matrix.sum(axis=0)
    labels = select_evaluated_classes(matrix)
    macro_labels = np.arange(2) if len(matrix) == 2 else labels  # includes the negative class
    recall = _divide_or_default(correct, actual, np.nan)
    precision = _divide_or_default(correct, predicted, 0.0)
    f1 = _divide_or_default(2 * correct, actual + predicted, 0.0)
    specificity = 1 - _divide_or_default(predicted - correct, total - actual, np.nan)
    covariance = correct.sum() * total - (actual * predicted).sum()
    variance_product = (total**2 - (predicted**2).sum()) * (total**2 - (actual**2).sum())
    return {
        "f1": f1[labels].mean(),
        "macro_f1": f1[macro_labels].mean(),
        "gmean": (recall[macro_labels] ** (1 / len(macro_labels))).prod(),
        "precision": precision[labels].mean(),
        "recall": recall[labels].mean(),
        "specificity": specificity[labels].mean(),
        "accuracy": correct.sum() / total,
        "balanced_accuracy": recall[macro_labels].mean(),
        "mcc": covariance / np.sqrt(variance_product) if variance_product > 0 else 0.0,
    }


def compute_mean_ap(y: Ints, scores: Floats, weights: Floats | None = None) -> float:
    """Return the positive class's average precision, or its macro average if multiclass."""
    labels = [1] if scores.shape[1] == 2 else np.unique(y)
    class_aps = [compute_curve(y == label, scores[:, label], weights).ap for label in labels]
    return float(np.mean(class_aps))


def compute_brier_score(y: Ints, scores: Floats, weights: Floats | None = None) -> float:
    """Return the positive class's mean squared error, or the sum over classes if multiclass."""
    if scores.shape[1] == 2:
        squared_errors = (scores[:, 1] - y) ** 2
    else:
        one_hot = y[:, None] == np.arange(scores.shape[1])
        squared_errors = ((scores - one_hot) ** 2).sum(axis=1)
    return float(np.average(squared_errors, weights=weights))


def select_evaluated_classes(matrix: Floats) -> Ints:
    """Return the labels to average over: the positive class, or all actual ones if multiclass."""
    return np.array([1]) if len(matrix) == 2 else np.flatnonzero(matrix.sum(axis=1))


def _divide_or_default(numerator: Floats, denominator: Floats, default: float) -> Floats:
    out = np.full(len(numerator), default)
    return np.divide(numerator, denominator, out=out, where=denominator > 0)
