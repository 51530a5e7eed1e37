"""The distribution of a model's scores in training, for measuring the drift of new scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.errors import check_stored_model
from rarefit.metrics.intervals import compute_effective_weight
from rarefit.metrics.stability import compute_psi

# The share of the rows above each bin edge. The bins are finer where alerts are raised.
_EDGE_RATES = np.array([0.75, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01])
_THRESHOLD_RATES = np.geomspace(1, 1e-5, 400)  # each is 3% below the previous one
_MIXTURE_WEIGHTS = np.linspace(0, 1, 11)[:, None]
_SMOOTHING_ROWS = 3


@dataclass(frozen=True, eq=False)
class ScoreReference:
    """Summaries of `select_positive_score` on held-out rows, at the input's class rates."""

    row_count: float  # the effective number of held-out rows
    positive_rate: float  # the share of them that the model's decision rule predicts positive
    in_sample_positive_rate: float  # the same for the final model on its training rows
    bin_edges: Floats
    held_out_rates: Floats  # the share of the held-out rows in each bin
    in_sample_rates: Floats  # the same for the final model's scores of its training rows
    thresholds: Floats  # ascending held-out scores
    threshold_rates: Floats  # the share of the held-out rows at or above each of `thresholds`

    @classmethod
    def from_scores(
        cls,
        held_out_scores: Floats,
        is_positive: Bools,
        weights: Floats,
        in_sample_scores: Floats,
        in_sample_positive_rate: float,
    ) -> Self:
        """Summarize the scores. `is_positive` and `weights` belong to the held-out rows."""
        shares = weights / weights.sum()
        distinct_scores, codes = np.unique(held_out_scores, return_inverse=True)
        upper_rates = np.bincount(codes, shares)[::-1].cumsum()[::-1]

        def find_quantiles(rates: Floats) -> Ints:
            """Return the distinct indices of the highest scores that each of `rates` reaches."""
            return np.unique(np.maximum(np.searchsorted(-upper_rates, -rates, "right") - 1, 0))

        # Edges lie between scores, on both sides of a quantile if it is a large group of ties.
        indices = find_quantiles(_EDGE_RATES)
        is_tied = -np.diff(upper_rates, append=0)[indices] > upper_rates[indices] / 4
        indices = np.union1d(indices, indices[is_tied] + 1)
        indices = indices[(indices > 0) & (indices < len(distinct_scores))]
        bin_edges = (distinct_scores[indices - 1] + distinct_scores[indices]) / 2
        threshold_indices = find_quantiles(_THRESHOLD_RATES)
        return cls(
            row_count=float(weights.sum() / compute_effective_weight(weights)),
            positive_rate=min(float(shares[is_positive].sum()), 1.0),
            in_sample_positive_rate=in_sample_positive_rate,
            bin_edges=bin_edges,
            held_out_rates=_count_bins(bin_edges, held_out_scores, shares),
            in_sample_rates=_count_bins(bin_edges, in_sample_scores) / len(in_sample_scores),
            thresholds=distinct_scores[threshold_indices],
            threshold_rates=np.minimum(upper_rates[threshold_indices], 1),
        )

    def count_bins(self, scores: Floats) -> Floats:
        """Return the histogram of `scores`. Histograms add across batches."""
        return _count_bins(self.bin_edges, scores)

    def compute_drift(self, batch_counts: Floats) -> float:
        """Return the population stability index of a histogram, less its sampling noise.

        Held-out scores come from the models of the folds, whose scale can differ from the final
        model's. In-sample scores have that scale, but are overfitted. New scores lie between the
        two, so the batch is compared with the nearest mixture of them.
        """
        if not batch_counts.any():
            return 0.0
        rates = _MIXTURE_WEIGHTS * self.held_out_rates
        rates += (1 - _MIXTURE_WEIGHTS) * self.in_sample_rates
        return float(compute_psi(rates * self.row_count, batch_counts[None], _SMOOTHING_ROWS).min())

    def get_positive_rate(self, threshold: float | None = None) -> float:
        """Return the share of held-out rows at or above `threshold`, by default the model's own."""
        if threshold is None:
            return self.positive_rate
        index = np.searchsorted(self.thresholds, threshold)
        return float(np.append(self.threshold_rates, 0)[index])

    def validate(self) -> None:
        rates = self.held_out_rates, self.in_sample_rates
        check_stored_model(
            1 <= self.row_count + 1e-9 < np.inf
            and 0 <= self.positive_rate <= 1
            and 0 <= self.in_sample_positive_rate <= 1
            and self.bin_edges.ndim == self.thresholds.ndim == 1
            and self.thresholds.shape == self.threshold_rates.shape
            and all(array.shape == (len(self.bin_edges) + 1,) for array in rates)
            and all(array.min() >= 0 and np.isclose(array.sum(), 1) for array in rates),
            "ScoreReference has invalid rates, or arrays of inconsistent shapes",
        )


def select_positive_score(scores: Floats, class_counts: Sequence[int]) -> Floats:
    """Return the positive class's score or, if multiclass, 1 minus the majority class's."""
    return scores[:, 1] if len(class_counts) == 2 else 1 - scores[:, np.argmax(class_counts)]


def get_negative_class(class_counts: Sequence[int]) -> int:
    """Return the index of the class that raises no alert: if multiclass, the majority class."""
    return 0 if len(class_counts) == 2 else int(np.argmax(class_counts))


def _count_bins(bin_edges: Floats, scores: Floats, weights: Floats | None = None) -> Floats:
    bins = np.searchsorted(bin_edges, scores)
    return np.bincount(bins, weights, len(bin_edges) + 1).astype(np.float64)
