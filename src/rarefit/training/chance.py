"""Test whether out-of-fold scores rank the classes better than chance."""

import logging

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.metrics.curves import compute_curve
from rarefit.metrics.intervals import estimate_variance
from rarefit.training.cross_validation import OutOfFoldPredictions

logger = logging.getLogger(__name__)

_MIN_AUC_Z = 2.33  # one-sided p = 0.01
_MIN_TAIL_LOG_RATIO = 12.0  # a likelihood ratio that allows for trying every threshold


def warn_if_chance_level(predictions: OutOfFoldPredictions) -> None:
    """Log a warning unless some class is ranked significantly better than at random."""
    class_count = predictions.scores.shape[1]
    labels = [1] if class_count == 2 else range(class_count)
    labels = [label for label in labels if 0 < (predictions.y == label).sum() < len(predictions.y)]
    min_z = float(np.sqrt(_MIN_AUC_Z**2 + 2 * np.log(max(len(labels), 1))))  # one test per class
    aucs = []
    for label in labels:
        is_positive, scores = predictions.y == label, predictions.scores[:, label]
        auc, z_score, design_effect = _test_auc(is_positive, scores, predictions)
        if z_score >= min_z:
            return
        if _scan_top_scores(is_positive, scores) / design_effect >= _MIN_TAIL_LOG_RATIO:
            return
        aucs.append(auc)
    if aucs:
        logger.warning(
            "The model is no better than chance on held-out rows: its ROC AUC of %.2f is within "
            "sampling error of random ranking, or below it. Check the target, and add features "
            "or positive rows.",
            np.mean(aucs),
        )


def _test_auc(
    is_positive: Bools, scores: Floats, predictions: OutOfFoldPredictions
) -> tuple[float, float, float]:
    """Return the ROC AUC, its Mann-Whitney z-score, and the design effect of the groups."""
    _, tie_codes, tie_sizes = np.unique(scores, return_inverse=True, return_counts=True)
    centered_ranks = (tie_sizes.cumsum() - tie_sizes / 2)[tie_codes] / len(scores) - 0.5
    base_rate = is_positive.mean()
    terms = centered_ranks * (is_positive - base_rate)
    design_effect = 1.0
    if predictions.groups is not None:
        influence, fold_indices = terms - terms.mean(), predictions.fold_indices
        design_effect = estimate_variance(
            influence, predictions.groups, None, fold_indices
        ).design_effect
    null_variance = design_effect * base_rate * (1 - base_rate) * (centered_ranks @ centered_ranks)
    z_score = terms.sum() / np.sqrt(null_variance) if null_variance else 0.0
    return float(0.5 + terms.mean() / (base_rate * (1 - base_rate))), float(z_score), design_effect


def _scan_top_scores(is_positive: Bools, scores: Floats) -> float:
    """Return the largest binomial log likelihood ratio of precision against the base rate.

    It detects a model that finds a small part of the class, which hardly changes the AUC.
    """
    curve, base_rate = compute_curve(is_positive, scores), is_positive.mean()
    precision = np.clip(curve.precision, base_rate, 1 - 1e-12)
    positive_terms = curve.tp * np.log(precision / base_rate)
    negative_terms = curve.fp * np.log((1 - precision) / (1 - base_rate))
    return float((positive_terms + negative_terms).max())
