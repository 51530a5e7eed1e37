"""Gradient boosting of symmetric (oblivious) trees on the weighted squared error.

A symmetric tree uses one split for a whole level. The splits are chosen on an importance sample
that favors rows with large residuals, and the leaf values are fitted on all the rows. A complex
number holds a weighted residual in its real part and the weight in its imaginary part.
"""

from copy import copy
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.gradient_boosting.binning import compute_bin_edges
from rarefit.engine.predictors.boosted_trees import assign_bins
from rarefit.engine.predictors.student import DEPTH, SymmetricTrees, find_leaves
from rarefit.runtime.jit import no_alloc_kernel

_SAMPLE_SIZE = 4000
_REFRESH_INTERVAL = 10  # trees between updates of the rows' sampling weights
_UNIFORM_WEIGHT = 0.3  # the sampling weight of a zero residual, relative to the mean residual
_COLUMNS_PER_TREE = 16
_MAX_BINS = 255
_MAX_CANDIDATES = 48  # splits to try per column, evenly spaced among its bins
_LEARNING_RATE = 0.3
_L2_PENALTY = 4.0  # in rows of mean weight
_ACCUMULATORS = 4  # per leaf, so that consecutive rows of one leaf do not wait for each other


class SymmetricBooster:
    """A regression ensemble that grows incrementally.

    `inputs` is columns x rows. `strata` labels each row, and small strata get finer bins.
    """

    def __init__(self, inputs: Array, strata: Array, rng: np.random.Generator) -> None:
        self._inputs, self._rng = inputs, rng
        x = inputs.T.astype(np.float64, order="C")
        self._bin_edges = compute_bin_edges(x, strata, _MAX_BINS).astype(np.float32)
        self._bins = assign_bins(x, self._bin_edges.astype(np.float64)).T.copy()
        self._edge_counts = np.isfinite(self._bin_edges).sum(axis=1)
        self._recent_gains = np.zeros(len(inputs))

    def spawn_boosters(self, count: int) -> list[Self]:
        """Return `count` boosters that share the binned inputs, and may run in parallel."""
        boosters = [copy(self) for _ in range(count)]
        for booster, rng in zip(boosters, self._rng.spawn(count), strict=True):
            booster._rng = rng
        return boosters

    def add_trees(self, tree_count: int, residuals: Array, weights: Floats) -> SymmetricTrees:
        """Grow and return `tree_count` trees, and subtract their predictions from `residuals`.

        `residuals` is float32.
        """
        rng, (column_count, row_count) = self._rng, self._inputs.shape
        weights = (weights / weights.mean()).astype(np.float32)
        split_features = np.zeros((tree_count, DEPTH), np.uint32)
        thresholds = np.empty((tree_count, DEPTH), np.float32)
        leaf_values = np.empty((tree_count, 2**DEPTH), np.float32)
        row_leaves = np.empty(row_count, np.uint32)
        sample_rows = np.empty((_REFRESH_INTERVAL, _SAMPLE_SIZE), np.int64)
        sample_leaves = np.empty(_SAMPLE_SIZE, np.uint32)
        sample_bins = np.empty((min(column_count, _COLUMNS_PER_TREE), _SAMPLE_SIZE), np.uint8)
        histogram = np.empty((2 ** (DEPTH - 1), _MAX_CANDIDATES + 1), np.complex64)
        scores = np.empty(_MAX_CANDIDATES, np.float32)
        leaf_sums = np.empty((_ACCUMULATORS, 2**DEPTH), np.complex64)
        gains = np.zeros(column_count)
        # Columns with high gains in recent trees are sampled more often, without replacement.
        smoothed_gains = self._recent_gains + 0.02 * self._recent_gains.mean() + 1e-12
        column_weights = np.sqrt(smoothed_gains) * (self._edge_counts > 0)
        column_keys = -column_weights / rng.standard_exponential((tree_count, column_count))
        tree_columns = np.argsort(column_keys, kind="stable")[:, :_COLUMNS_PER_TREE].copy()
        for tree, columns in enumerate(tree_columns):
            if tree % _REFRESH_INTERVAL == 0:
                sampling_weights = weights * np.abs(residuals)
                sampling_weights += _UNIFORM_WEIGHT * sampling_weights.mean() * weights + 1e-20
                total_weight = float(sampling_weights.sum(dtype=np.float64))
                _sample_systematically(sampling_weights, total_weight, rng.random(), sample_rows)
            rows = sample_rows[tree % _REFRESH_INTERVAL]
            importance = weights[rows] / sampling_weights[rows] * (total_weight / _SAMPLE_SIZE)
            gradients = importance * (residuals[rows] + 1j)

            # Merge every `stride` adjacent bins into one coarse bin, from a random offset.
            max_bins, splits = self._edge_counts[columns], np.zeros((DEPTH, 3))
            strides = max_bins[:, None] // _MAX_CANDIDATES + 1
            offsets = rng.integers(strides)
            bin_map = ((np.arange(_MAX_BINS + 1) + offsets) // strides).astype(np.uint8)
            _gather_bins(self._bins, rows, columns, bin_map, sample_bins)
            bin_counts = (max_bins + offsets[:, 0]) // strides[:, 0] + 1
            _find_splits(
                sample_bins, bin_counts, gradients, sample_leaves, histogram, scores, splits
            )
            positions, coarse_bins = splits[:, :2].T.astype(np.int64)
            split_bins = (coarse_bins + 1) * strides[positions, 0] - offsets[positions, 0] - 1
            split_columns = columns[positions]
            split_features[tree] = split_columns
            thresholds[tree] = self._bin_edges[split_columns, np.minimum(split_bins, _MAX_BINS)]
            np.add.at(gains, split_columns, splits[:, 2])

            find_leaves(self._inputs, split_features[tree], thresholds[tree], row_leaves)
            _fit_leaves(row_leaves, weights, residuals, leaf_sums, leaf_values[tree])
        self._recent_gains = gains + self._recent_gains / 2
        return SymmetricTrees(split_features, thresholds, leaf_values)


@no_alloc_kernel
def _sample_systematically(weights: Array, total_weight: float, offset: float, out: Ints) -> None:
    """Fill `out` (samples, rows per sample) with interleaved systematic samples of row indices."""
    step, row, cumulative_weight = total_weight / out.size, 0, np.float64(weights[0])
    position = offset * step
    for i in range(out.shape[1]):
        for sample in range(len(out)):
            while cumulative_weight < position and row < len(weights) - 1:
                row += 1
                cumulative_weight += weights[row]
            out[sample, i] = row
            position += step


@no_alloc_kernel
def _gather_bins(bins: Array, rows: Ints, columns: Ints, bin_map: Array, out: Array) -> None:
    """Write the coarse bins of `bins[rows][:, columns]` to `out` (columns x rows)."""
    for i in range(len(rows)):
        row_bins = bins[rows[i]]
        for j in range(len(columns)):
            out[j, i] = bin_map[j, row_bins[np.uint64(columns[j])]]


@no_alloc_kernel
def _find_splits(
    bins: Array,
    bin_counts: Ints,
    gradients: Array,
    leaf_indices: Array,
    histogram: Array,
    scores: Array,
    splits: Floats,
) -> None:
    """Fill `splits` (levels x 3) with each level's column, last lower bin, and gain.

    `bins` is sampled columns x sampled rows. `leaf_indices` (per row), `histogram` (leaves x bins)
    and `scores` (per candidate split) are scratch space.
    """
    row_count, penalty, previous_score = len(gradients), np.float32(_L2_PENALTY), 0.0
    for row in range(row_count):
        leaf_indices[row] = 0
    for level in range(DEPTH):
        best_score = -1.0
        for column in range(len(bins)):
            column_bins, bin_count = bins[column], bin_counts[column]
            for leaf in range(1 << level):
                for i in range(bin_count):
                    histogram[leaf, i] = 0
            for row in range(row_count):
                histogram[leaf_indices[row], column_bins[row]] += gradients[row]
            for i in range(bin_count - 1):
                scores[i] = 0
            for leaf in range(1 << level):
                sums, total = histogram[leaf], np.complex64(0)
                for i in range(bin_count):
                    total += sums[i]
                    sums[i] = total
                for i in range(bin_count - 1):
                    left, right = sums[i], total - sums[i]
                    left_weight, right_weight = left.imag + penalty, right.imag + penalty
                    # The sum of residual² / weight over both sides, with one division.
                    left_term = left.real * left.real * right_weight
                    right_term = right.real * right.real * left_weight
                    scores[i] += (left_term + right_term) / (left_weight * right_weight)
            for i in range(bin_count - 1):
                if scores[i] > best_score:
                    best_score, splits[level, 0], splits[level, 1] = scores[i], column, i
        splits[level, 2], previous_score = max(best_score - previous_score, 0.0), best_score
        column_bins, split_bin = bins[int(splits[level, 0])], int(splits[level, 1])
        for row in range(row_count):
            leaf_indices[row] |= (column_bins[row] > split_bin) << level


@no_alloc_kernel
def _fit_leaves(
    leaf_indices: Array, weights: Array, residuals: Array, leaf_sums: Array, leaf_values: Array
) -> None:
    """Fill `leaf_values`, and subtract them from `residuals`. `leaf_sums` is scratch space."""
    for accumulator in range(_ACCUMULATORS):
        for leaf in range(len(leaf_values)):
            leaf_sums[accumulator, leaf] = 0
    for row in range(len(leaf_indices)):
        gradient = complex(weights[row] * residuals[row], weights[row])
        leaf_sums[np.uint64(row) % np.uint64(_ACCUMULATORS), leaf_indices[row]] += gradient
    for leaf in range(len(leaf_values)):
        total = 0j
        for accumulator in range(_ACCUMULATORS):
            total += leaf_sums[accumulator, leaf]
        leaf_values[leaf] = _LEARNING_RATE * total.real / (total.imag + _L2_PENALTY)
    for row in range(len(leaf_indices)):
        residuals[row] -= leaf_values[leaf_indices[row]]
