"""Conversions from margins and counts to class probabilities."""

import numpy as np

from rarefit.arrays import Floats

_MAX_EXPONENT = 700.0  # exp() overflows float64 above 709


def sigmoid(margin: Floats) -> Floats:
    return 1 / (1 + np.exp(np.minimum(-margin, _MAX_EXPONENT)))


def softmax(margins: Floats) -> Floats:
    """Apply softmax along the last axis."""
    exponentials = np.exp(margins - margins.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def to_two_class_scores(positive_scores: Floats) -> Floats:
    """Stack (1 - p, p) along a new last axis."""
    scores = np.empty((*np.shape(positive_scores), 2))
    scores[..., 0], scores[..., 1] = 1.0 - positive_scores, positive_scores
    return scores


def normalize_scores(scores: Floats) -> Floats:
    """Scale each row to sum to 1. A row of zeros becomes uniform."""
    scores = scores + (scores.sum(axis=-1, keepdims=True) == 0)
    return scores / scores.sum(axis=-1, keepdims=True)
