"""Precision-recall, ROC and reliability curves."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """Weighted true and false positive counts at each threshold, where score >= threshold."""

    thresholds: Floats  # the distinct scores, in descending order
    tp: Floats
    fp: Floats

    @property
    def positives(self) -> float:
        """The total weight of the actual positives."""
        return float(self.tp[-1]) if len(self.tp) else 0.0

    @property
    def negatives(self) -> float:
        """The total weight of the actual negatives."""
        return float(self.fp[-1]) if len(self.fp) else 0.0

    @property
    def precision(self) -> Floats:
        return self.tp / (self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return self.tp / (self.positives or np.nan)

    @property
    def false_positive_rate(self) -> Floats:
        return self.fp / (self.negatives or np.nan)

    @property
    def ap(self) -> float:
        """Average precision, without interpolation; NaN unless both classes are present."""
        if not (self.positives and self.negatives):
            return np.nan
        return float((np.diff(self.tp, prepend=0.0) * self.precision).sum() / self.positives)

    @property
    def auc(self) -> float:
        """The area under the ROC curve; NaN unless both classes are present."""
        if not (self.positives and self.negatives):
            return np.nan
        trapezoid_heights = self.tp - np.diff(self.tp, prepend=0.0) / 2
        area = (np.diff(self.fp, prepend=0.0) * trapezoid_heights).sum()
        return float(area / self.positives / self.negatives)

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the score distributions of the two classes."""
        return float(np.abs(self.recall - self.false_positive_rate).max())


def compute_curve(
    is_positive: Array, scores: Floats, weights: Floats | None = None
) -> ThresholdCurve:
    """Compute the curve of 1-D `scores`. `is_positive` is boolean or 0/1.

    Rows of weight 0 are ignored.
    """
    is_positive = np.asarray(is_positive, bool)
    if weights is not None and (weights != 1).any():
        has_weight = weights > 0
        is_positive, weights = is_positive[has_weight], weights[has_weight]
        thresholds, threshold_indices = np.unique(scores[has_weight], return_inverse=True)
        tp, fp = (
            np.bincount(threshold_indices, weights * class_mask, len(thresholds))[::-1].cumsum()
            for class_mask in (is_positive, ~is_positive)
        )
        return ThresholdCurve(thresholds[::-1], tp, fp)
    # This avoids return_inverse, because sort is several times faster than argsort.
    thresholds, row_counts = np.unique(scores, return_counts=True)
    threshold_indices = np.searchsorted(thresholds, np.sort(scores[is_positive]))
    tp = np.bincount(threshold_indices, minlength=len(thresholds))[::-1].cumsum(dtype=float)
    return ThresholdCurve(thresholds[::-1], tp, row_counts[::-1].cumsum() - tp)


def compute_reliability_curve(
    is_positive: Array, scores: Floats, weights: Floats | None = None, bin_count: int = 10
) -> tuple[Floats, Floats, Floats]:
    """Return the mean score, positive rate and total weight of each non-empty bin.

    The bins divide [0, 1] into equal widths.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    bins = np.clip((scores * bin_count).astype(np.int64), 0, bin_count - 1)
    bin_weights, score_sums, positive_sums = (
        np.bincount(bins, weights * values, bin_count) for values in (1.0, scores, is_positive)
    )
    is_used = bin_weights > 0
    totals = bin_weights[is_used].astype(float)
    return score_sums[is_used] / totals, positive_sums[is_used] / totals, totals
