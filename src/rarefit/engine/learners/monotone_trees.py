"""Gradient boosting of oblivious trees under monotone constraints, from a base model's log odds.

An oblivious tree uses one split for a whole level, so bit i of a leaf's index is the outcome of the
split at level i. A tree is monotone in a constrained column because every two leaves that differ
only in a split on that column have their values ordered in the constraint's direction.

`inputs` is always columns x rows, and its last column is the base model's log odds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.engine.predictors.monotone import (
    ABOVE,
    EQUAL,
    IS_MISSING,
    MonotoneTrees,
    evaluate_split,
)

_BIN_COUNT = 32
_OTHER_BIN = _BIN_COUNT - 2  # infrequent categories, or values above every threshold
_MISSING_BIN = _BIN_COUNT - 1
_DEPTH = 3
_LEARNING_RATE = 0.12
_L2_PENALTY = 10.0  # added to each leaf's Hessian sum
_POOLING_PASSES = 3


@dataclass(frozen=True, eq=False)
class SplitCandidates:
    """The splits that the trees may use: one per bin of each candidate column."""

    column_indices: Ints
    is_categorical: Bools
    thresholds: Floats  # columns x non-missing bins: upper edges or categories, padded with inf
    signs: Floats  # per column: 1 for an increasing constraint, -1 for a decreasing one, else 0

    @classmethod
    def from_inputs(
        cls, inputs: Floats, cardinalities: Ints, column_indices: Ints, signs: Mapping[int, int]
    ) -> Self:
        """Choose quantiles, or the most frequent categories. `signs` is keyed by column index."""
        thresholds = np.full((len(column_indices), _BIN_COUNT - 1), np.inf)
        for candidate, column in enumerate(column_indices):
            values = inputs[column][~np.isnan(inputs[column])]
            if cardinalities[column]:
                codes, counts = np.unique(values, return_counts=True)
                split_values = np.sort(codes[np.argsort(-counts, kind="stable")[:_OTHER_BIN]])
            else:
                ranks = len(values) * np.arange(1, _BIN_COUNT - 1) // (_BIN_COUNT - 1)
                split_values = np.unique(np.sort(values)[ranks] if len(values) else values)
            thresholds[candidate, : len(split_values)] = split_values
        column_signs = np.array([signs.get(column, 0.0) for column in column_indices])
        return cls(column_indices, cardinalities[column_indices] > 0, thresholds, column_signs)

    def assign_bins(self, inputs: Floats) -> Ints:
        """Return the bin indices, as candidate columns x rows."""
        bins = np.empty((len(self.column_indices), inputs.shape[1]), np.int64)
        for candidate, values in enumerate(inputs[self.column_indices]):
            thresholds = self.thresholds[candidate]
            column_bins = np.minimum(np.searchsorted(thresholds, values), _OTHER_BIN)
            if self.is_categorical[candidate]:
                column_bins[thresholds[column_bins] != values] = _OTHER_BIN
            bins[candidate] = np.where(np.isnan(values), _MISSING_BIN, column_bins)
        return bins

    def sum_true_side(self, histograms: Array) -> Floats:
        """Return the sums over the rows for which each bin's split is true.

        Both `histograms` and the result are candidate columns x leaves x bins.
        """
        sums_above = histograms[:, :, _OTHER_BIN:0:-1].cumsum(axis=2)[:, :, ::-1]
        sums = histograms.copy()
        sums[~self.is_categorical, :, :_OTHER_BIN] = sums_above[~self.is_categorical]
        sums[:, :, _OTHER_BIN] = 0
        return sums


def boost_monotone_trees(
    candidates: SplitCandidates, inputs: Floats, y: Ints, weights: Floats
) -> Iterator[MonotoneTrees]:
    """Yield an endless sequence of single trees, each a Newton step on the log loss."""
    margins, bins = inputs[-1].copy(), candidates.assign_bins(inputs)
    while True:
        probabilities = _compute_sigmoid(margins)
        gradients = weights * (y - probabilities)
        hessians = weights * probabilities * (1 - probabilities)
        leaf_indices, splits, signs = np.zeros(len(y), np.int64), [], []
        for level in range(_DEPTH):
            candidate, bin_index = _find_best_split(
                candidates, bins, leaf_indices, 1 << level, gradients, hessians
            )
            column = candidates.column_indices[candidate]
            if bin_index == _MISSING_BIN:
                kind, threshold, sign = IS_MISSING, 0.0, 0.0
            else:
                kind = EQUAL if candidates.is_categorical[candidate] else ABOVE
                threshold = candidates.thresholds[candidate, bin_index]
                sign = candidates.signs[candidate]
            splits.append((column, kind, threshold))
            signs.append(sign)
            outcomes = evaluate_split(inputs[column], kind, threshold)
            leaf_indices += outcomes.astype(np.int64) << level
        gradient_sums = np.bincount(leaf_indices, gradients, 1 << _DEPTH)
        hessian_sums = np.bincount(leaf_indices, hessians, 1 << _DEPTH)
        newton_steps = gradient_sums / (hessian_sums + _L2_PENALTY)
        leaf_values = _LEARNING_RATE * enforce_leaf_order(newton_steps, hessian_sums + 1e-6, signs)
        margins += leaf_values[leaf_indices]
        columns, kinds, thresholds = (np.array([field]) for field in zip(*splits, strict=True))
        yield MonotoneTrees(columns, kinds, thresholds, leaf_values[None])


def _find_best_split(
    candidates: SplitCandidates,
    bins: Ints,
    leaf_indices: Ints,
    leaf_count: int,
    gradients: Floats,
    hessians: Floats,
) -> tuple[int, int]:
    """Return the candidate column and the bin with the highest gain, summed over the leaves.

    A split has zero gain in a leaf where it would violate its column's constraint.
    """
    flat_bins = bins + leaf_indices * _BIN_COUNT

    def build_histograms(values: Floats) -> Array:
        sums = [np.bincount(indices, values, leaf_count * _BIN_COUNT) for indices in flat_bins]
        return np.array(sums).reshape(-1, leaf_count, _BIN_COUNT)

    gradient_histograms = build_histograms(gradients)
    hessian_histograms = build_histograms(hessians)
    leaf_gradients = gradient_histograms.sum(axis=2, keepdims=True)
    leaf_hessians = hessian_histograms.sum(axis=2, keepdims=True)
    true_gradients = candidates.sum_true_side(gradient_histograms)
    true_hessians = candidates.sum_true_side(hessian_histograms)
    false_gradients = leaf_gradients - true_gradients
    true_steps = true_gradients / (true_hessians + _L2_PENALTY)
    false_steps = false_gradients / (leaf_hessians - true_hessians + _L2_PENALTY)
    unsplit_scores = leaf_gradients**2 / (leaf_hessians + _L2_PENALTY)
    gains = true_steps * true_gradients + false_steps * false_gradients - unsplit_scores
    is_violation = candidates.signs[:, None, None] * (true_steps - false_steps) < 0
    gains[:, :, :_MISSING_BIN][is_violation[:, :, :_MISSING_BIN]] = 0
    return divmod(int(np.maximum(gains, 0).sum(axis=1).argmax()), _BIN_COUNT)


def enforce_leaf_order(values: Floats, weights: Array, signs: list[float]) -> Floats:
    """Make the leaf `values` obey each level's constraint in `signs`, in place, and return them.

    A pair of leaves that violates a constraint is pooled to its weighted mean. Pooling can break
    another level's order, so a last pass raises any leaf that is still too low.
    """
    leaves = np.arange(len(values))
    # For each constrained level: the leaves that must be the lower of their pair, and its bit.
    constraints = [
        (leaves[(leaves >> level & 1) == (sign < 0)], 1 << level)
        for level, sign in enumerate(signs)
        if sign
    ]
    for lower, level_bit in constraints * _POOLING_PASSES:
        upper = lower ^ level_bit
        weighted_sums = values[lower] * weights[lower] + values[upper] * weights[upper]
        means = weighted_sums / (weights[lower] + weights[upper])
        is_violation = values[lower] > values[upper]
        values[lower[is_violation]] = values[upper[is_violation]] = means[is_violation]
    for lower, level_bit in constraints:
        upper = lower ^ level_bit
        values[upper] = np.maximum(values[upper], values[lower])
    return values


def _compute_sigmoid(margins: Floats) -> Floats:
    return (1 + np.tanh(margins / 2)) / 2
