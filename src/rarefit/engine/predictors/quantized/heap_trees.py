"""The folds' boosted trees and additive models in int16, as complete binary heaps.

The root is node 1, and node n has children 2n and 2n + 1. This form is the fastest for a few rows.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.packed.feature_tables import compute_starts
from rarefit.engine.predictors.quantized.features import MAX_INT16, STEPS_PER_UNIT, floor_thresholds
from rarefit.runtime.jit import jit_subroutine

NO_SPLIT = MAX_INT16  # a threshold that no feature exceeds

type WeightedModels = Sequence[tuple[BoostedTreesPredictor, float]]


class HeapTrees(NamedTuple):
    """A fold's margin is its bias plus `leaf_step` times the sum of its trees' leaf values."""

    fold_starts: Ints  # (folds + 1,): each fold's range of trees
    splits: Array  # (trees, leaves, 2), int16: each node's threshold and feature; node 0 is unused
    leaf_values: Array  # (trees, leaves), int16, at least 0
    leaf_step: float
    biases: Floats  # (folds,)

    @classmethod
    def from_folds(cls, folds: Sequence[WeightedModels]) -> Self:
        leaf_count = max((m.split_bins.shape[1] for fold in folds for m, _ in fold), default=2)
        splits, values = zip(*(_merge_models(fold, leaf_count) for fold in folds), strict=True)
        biases = [
            sum(weight * model.bias[0] for model, weight in fold) + fold_values.min(axis=1).sum()
            for fold, fold_values in zip(folds, values, strict=True)
        ]
        offsets = np.concatenate(values)
        offsets -= offsets.min(axis=1, keepdims=True)
        leaf_step = float(offsets.max(initial=1e-9)) / MAX_INT16
        return cls(
            compute_starts(list(map(len, splits))),
            np.concatenate(splits),
            np.rint(offsets / leaf_step).astype(np.int16),
            leaf_step,
            np.array(biases),
        )


def _merge_models(models: WeightedModels, leaf_count: int) -> tuple[Array, Floats]:
    """Return the splits and weighted leaf values of all trees, deepened to `leaf_count` leaves.

    A model with the same splits as the one before it, like the second additive one, is added to it.
    """
    all_splits, all_values = [np.empty((0, leaf_count, 2), np.int16)], [np.empty((0, leaf_count))]
    for model, weight in models:
        bins, last_bin = model.split_bins, model.bin_edges.shape[1] - 1
        edges = model.bin_edges[model.split_features, np.minimum(bins, last_bin)]
        has_split = (edges < np.inf) & (bins < last_bin)
        splits = np.full((len(bins), leaf_count, 2), (NO_SPLIT, 0), np.int16)
        thresholds = np.where(has_split, floor_thresholds(edges * STEPS_PER_UNIT), NO_SPLIT)
        splits[:, : bins.shape[1]] = np.stack([thresholds, model.split_features], axis=-1)
        values = weight * model.leaf_values[..., 0].astype(np.float64)
        values = values.repeat(leaf_count // bins.shape[1], axis=1)
        if np.array_equal(splits, all_splits[-1]):
            all_values[-1] += values
        else:
            all_splits.append(splits)
            all_values.append(values)
    return np.concatenate(all_splits), np.concatenate(all_values)


@jit_subroutine
def descend_heap_trees(features: Array, trees: HeapTrees, fold: int, nodes: Array) -> int:
    """Return the sum of a fold's leaf values for one row's int16 `features`.

    `nodes` is scratch space, for the trees that descend together so that their loads overlap.
    """
    total, leaf_count = 0, np.uint64(trees.splits.shape[1])
    for start in range(trees.fold_starts[fold], trees.fold_starts[fold + 1], len(nodes)):
        tree_count = min(len(nodes), trees.fold_starts[fold + 1] - start)
        splits, leaf_values = trees.splits[start:], trees.leaf_values[start:]
        for tree in range(tree_count):
            nodes[tree] = 1
        while nodes[0] < leaf_count:
            for tree in range(tree_count):
                node = np.uint32(nodes[tree])
                is_right = features[np.uint16(splits[tree, node, 1])] > splits[tree, node, 0]
                nodes[tree] = node + node + np.uint32(is_right)
        for tree in range(tree_count):
            total += leaf_values[tree, np.uint32(nodes[tree]) - leaf_count]
    return total
