"""Cumulative gains, and calibration bins suited to a rare positive class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats
from rarefit.metrics.curves import ThresholdCurve

_RELATIVE_TOLERANCE = 1e-12  # keeps a rounding error from selecting the next threshold


@dataclass(frozen=True, eq=False)
class GainsTable:
    """The result of selecting the highest-scoring rows, with one entry per fraction of the rows.

    Counts are weighted. Where scores tie, they are expectations under random tie-breaking.
    """

    fractions: Floats  # the fraction of all rows that is selected
    row_counts: Floats  # the number of selected rows
    true_positives: Floats  # the number of actual positives among them
    recall: Floats
    thresholds: Floats  # the lowest selected score

    @classmethod
    def from_curve(cls, curve: ThresholdCurve, fractions: Floats) -> Self:
        """Interpolate `curve` at each of `fractions`."""
        predicted_positives = curve.tp + curve.fp
        row_counts = fractions * predicted_positives[-1]
        tp = np.interp(row_counts, np.append(0, predicted_positives), np.append(0, curve.tp))
        indices = np.searchsorted(predicted_positives, row_counts * (1 - _RELATIVE_TOLERANCE))
        return cls(fractions, row_counts, tp, tp / curve.positives, curve.thresholds[indices])


def compute_calibration_bins(
    is_positive: Array, scores: Floats, weights: Floats, bin_count: int
) -> tuple[Floats, Floats]:
    """Return the mean score and positive rate of each non-empty bin.

    The bins have equal expected numbers of positives. With a rare positive class, bins of equal
    width would put nearly every row in the first.
    """
    distinct_scores, inverse = np.unique(scores, return_inverse=True)
    expected_positives = (np.bincount(inverse, weights) * distinct_scores).cumsum()
    quantiles = expected_positives / (expected_positives[-1] or 1)
    bins = np.minimum(quantiles * bin_count, bin_count - 1).astype(np.int64)[inverse]
    bin_weights, score_sums, positive_sums = (
        np.bincount(bins, weights * values) for values in (1.0, scores, is_positive)
    )
    is_used = bin_weights > 0
    return score_sums[is_used] / bin_weights[is_used], positive_sums[is_used] / bin_weights[is_used]
