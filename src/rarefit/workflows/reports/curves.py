"""Curves and confusion matrices of a compared method, from the splits of the first repeat.

Multiclass precision-recall and ROC curves are one-vs-rest curves, averaged over the classes.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from rarefit.arrays import Floats
from rarefit.metrics.classification import compute_confusion_matrix
from rarefit.metrics.curves import ThresholdCurve, compute_curve, compute_reliability_curve
from rarefit.workflows.compare.results import MethodResult, SplitPredictions

type Line = tuple[Floats, Floats]  # x and y coordinates

_GRID = np.linspace(0, 1, 201)
_EPSILON = 1e-12
_MIN_BIN_ROWS = 5  # a smaller score bin gives no usable estimate of the positive rate


def compute_curves(result: MethodResult) -> tuple[Line, Line]:
    """Return the precision-recall curve and the ROC curve, each averaged over the splits."""
    precisions, true_positive_rates = [], []
    for curve in _iter_threshold_curves(result):
        indices = np.searchsorted(curve.recall, np.maximum(_GRID - _EPSILON, _EPSILON))
        precisions.append(curve.precision[indices])
        true_positive_rates.append(
            np.interp(_GRID, np.r_[0, curve.false_positive_rate], np.r_[0, curve.recall])
        )
    roc_curve = np.r_[0, _GRID], np.r_[0, np.mean(true_positive_rates, axis=0)]
    return (_GRID, np.mean(precisions, axis=0)), roc_curve


def compute_calibration_curve(result: MethodResult) -> Line:
    """Return each score bin's mean score and positive rate.

    A multiclass curve compares the top score with the accuracy of the top-scoring class.
    """
    matches, scores, weights = [], [], []
    for predictions in _iter_first_repeat(result):
        if predictions.class_count == 2:
            classes = np.ones_like(predictions.y)
        else:
            classes = predictions.scores.argmax(axis=1)
        matches.append(predictions.y == classes)
        scores.append(predictions.scores[np.arange(len(classes)), classes])
        weights.append(predictions.weights)
    sample_weight = np.concatenate(weights)
    mean_scores, positive_rates, bin_weights = compute_reliability_curve(
        np.concatenate(matches), np.concatenate(scores), sample_weight
    )
    has_enough_rows = bin_weights >= _MIN_BIN_ROWS * sample_weight.mean()
    return mean_scores[has_enough_rows], positive_rates[has_enough_rows]


def sum_confusion_matrices(result: MethodResult) -> Floats:
    matrices = [
        compute_confusion_matrix(
            predictions.y, predictions.predicted, predictions.class_count, predictions.weights
        )
        for predictions in _iter_first_repeat(result)
    ]
    return np.sum(matrices, axis=0)


def _iter_first_repeat(result: MethodResult) -> Iterator[SplitPredictions]:
    return takewhile(lambda predictions: predictions.split.repeat == 1, result.get_predictions())


def _iter_threshold_curves(result: MethodResult) -> Iterator[ThresholdCurve]:
    """Yield a curve for each split and positive class, unless the split has only one class."""
    for predictions in _iter_first_repeat(result):
        y, scores = predictions.y, predictions.scores
        for class_code in [1] if predictions.class_count == 2 else np.unique(y):
            curve = compute_curve(y == class_code, scores[:, class_code], predictions.weights)
            if curve.positives and curve.negatives:
                yield curve
