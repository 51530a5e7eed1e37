"""Calibration of any model's scores to probabilities at the real class rates.

This is Platt scaling (Platt 1999) for any number of classes:
`softmax(slope * log(scores + offset) + bias)`. It preserves the ranking of binary scores. The
offset lets it fit both probabilities (a tiny offset) and vote fractions (a large one).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints, as_kernel_input
from rarefit.engine.optimization import fit_logistic
from rarefit.engine.probabilities import softmax
from rarefit.engine.voters.blend import compute_prior_margins
from rarefit.errors import check_stored_model
from rarefit.runtime.jit import no_alloc_kernel

_CANDIDATE_OFFSETS = (1e-9, 1e-3, 1e-2, 1e-1, 1.0)
_MIN_SLOPE = 1e-3
_L2_PENALTY = 1e-6
_MAX_ROWS_PER_CLASS = 20_000  # with two classes; more classes share the same total


@dataclass(frozen=True, eq=False)
class Calibrator:
    offset: float
    slope: float
    bias: Floats  # (classes,)

    def __call__(self, scores: Floats) -> Floats:
        """Return the calibrated probabilities for `scores` of shape (rows, classes)."""
        if len(self.bias) == 2:
            calibrated = np.empty(scores.shape)
            _calibrate_binary(
                as_kernel_input(scores), self.offset, self.slope, self.bias, calibrated
            )
            return calibrated
        return softmax(self.slope * np.log(scores + self.offset) + self.bias)

    @classmethod
    def fit(cls, scores: Floats, y: Ints, weights: Floats | None = None) -> Self:
        """Fit to held-out `scores`. `weights` is the number of real rows that each represents."""
        rows, weights = _subsample_classes(y, np.ones(len(y)) if weights is None else weights)
        scores, y, class_count = scores[rows], y[rows], scores.shape[1]
        # Platt's label smoothing moves one row's weight from each class to the others, which keeps
        # the fit finite when the classes are perfectly separable.
        smoothing = 1 / (np.bincount(y, weights, class_count) / weights.min() + 2)[y, None]
        is_actual = y[:, None] == np.arange(class_count)
        targets = np.where(is_actual, 1 - smoothing, smoothing / (class_count - 1))
        weights = weights / weights.mean()
        initial = np.append(_MIN_SLOPE, compute_prior_margins(weights @ targets))
        penalty = _L2_PENALTY * np.eye(len(initial))

        def fit_with_offset(offset: float) -> tuple[float, Floats]:
            log_scores = np.log(scores + offset)
            if class_count == 2:
                margins = np.diff(log_scores)
            else:
                margins = log_scores - log_scores.mean(axis=1, keepdims=True)
            return fit_logistic(margins[None], targets, weights, initial, penalty, _MIN_SLOPE)

        losses, coefficients = zip(*map(fit_with_offset, _CANDIDATE_OFFSETS), strict=True)
        best = min(range(len(losses)), key=losses.__getitem__)
        slope, *bias = coefficients[best]
        return cls(_CANDIDATE_OFFSETS[best], float(slope), np.array([0.0, *bias][-class_count:]))

    def validate(self, class_count: int) -> None:
        check_stored_model(
            self.bias.shape == (class_count,),
            f"Calibrator.bias has shape {self.bias.shape}; expected ({class_count},)",
        )


@no_alloc_kernel
def _calibrate_binary(
    scores: Floats, offset: float, slope: float, bias: Floats, out: Floats
) -> None:
    """The softmax of two classes. It replaces 15 NumPy calls, which would dominate for one row."""
    for row in range(len(scores)):
        odds = (scores[row, 1] + offset) / (scores[row, 0] + offset)
        margin = slope * math.log(odds) + (bias[1] - bias[0])
        out[row, 1] = 1 / (1 + math.exp(-margin))
        out[row, 0] = 1 - out[row, 1]


def _subsample_classes(y: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """Return evenly spaced row indices from each class, and weights scaled up by the stride."""
    counts = np.bincount(y)
    strides = counts * len(counts) // (2 * _MAX_ROWS_PER_CLASS) + 1
    rows = np.concatenate(
        [np.flatnonzero(y == label)[::stride] for label, stride in enumerate(strides)]
    )
    rows = rows[weights[rows] > 0]
    return rows, weights[rows] * strides[y[rows]]
