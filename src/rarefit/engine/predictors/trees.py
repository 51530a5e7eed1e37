"""An ensemble of binary decision trees, stored in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats, Ints, are_in_range
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.engine.predictors.validation import (
    require_finite,
    require_indices,
    require_ndim,
    require_shape,
)
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.engine.voters.votes import argmax_with_tie_break
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import get_thread_count, make_slices, thread_map

LEAF = -1  # the split feature of a leaf
_MAX_BLOCK_SIZE = 16384  # rows
_MAX_SERIAL_TRAVERSALS = 50_000  # rows times trees; more are divided among threads
_PADDING = 8  # float64 values: one cache line


@dataclass(frozen=True, eq=False)
class TreeEnsemblePredictor(Predictor):
    """The mean of trees over FeatureMatrix.imputed. A row goes left if value <= threshold.

    `outputs` is 1 for two classes (the positive class), and otherwise the number of classes.
    """

    merge_priority = MergePriority.TREE_ENSEMBLE

    roots: Ints  # (trees,): node indices
    split_features: NDArray[np.int32]  # (nodes,): LEAF for a leaf
    thresholds: Floats  # (nodes,)
    # (nodes,): the left child, which the right child follows; for a leaf, a row of `leaf_values`.
    children: NDArray[np.int32]
    leaf_values: Floats  # (distinct leaves, outputs): class probabilities

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return _expand_to_all_classes(self.sum_leaf_values(x.imputed) / len(self.roots))

    def sum_leaf_values(self, features: Floats) -> Floats:
        """Return the sum of the leaf values over the trees, with shape (rows, outputs)."""
        row_count = len(features)
        totals = np.zeros((row_count, self.leaf_values.shape[1]))
        is_parallel = row_count * len(self.roots) > _MAX_SERIAL_TRAVERSALS
        thread_count = get_thread_count() if is_parallel else 1

        def sum_block(block: slice) -> None:
            self.accumulate_leaf_values(transpose_padded(features[block]), totals[block])

        block_size = min(_MAX_BLOCK_SIZE, row_count // thread_count + 1)
        thread_map(sum_block, make_slices(row_count, block_size))
        return totals

    def accumulate_leaf_values(self, block: Floats, out: Floats) -> None:
        """Add the leaf values of all trees to `out`. `block` is from `transpose_padded`."""
        row_buffer, stack = np.empty(2 * len(out), np.uint32), np.empty((len(out) + 1, 4), np.int64)
        trees = self.roots, self.split_features, self.thresholds, self.children, self.leaf_values
        _traverse_trees(*trees, block, row_buffer, stack, out)

    def to_hard_voter(self, tie_order: Ints) -> Predictor:
        if len(self.roots) == 1:
            return self.to_tree_votes(tie_order)
        return super().to_hard_voter(tie_order)

    def to_tree_votes(self, tie_order: Ints) -> Self:
        """Return an ensemble in which each tree casts a hard vote."""
        leaf_proba = _expand_to_all_classes(self.leaf_values)
        leaf_labels = argmax_with_tie_break(leaf_proba, tie_order).astype(np.int32)
        is_leaf, children = self.split_features == LEAF, self.children.copy()
        children[is_leaf] = leaf_labels[children[is_leaf]]
        one_hot = np.eye(len(tie_order))[:, -self.leaf_values.shape[1] :]
        return replace(self, children=children, leaf_values=one_hot.copy())

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Self:
        roots, children = [], []
        node_offset = leaf_offset = 0
        for predictor in predictors:
            roots.append(predictor.roots + node_offset)
            is_leaf = predictor.split_features == LEAF
            offsets = np.where(is_leaf, np.int32(leaf_offset), np.int32(node_offset))
            children.append(predictor.children + offsets)
            node_offset += len(predictor.split_features)
            leaf_offset += len(predictor.leaf_values)
        return cls(
            np.concatenate(roots),
            np.concatenate([predictor.split_features for predictor in predictors]),
            np.concatenate([predictor.thresholds for predictor in predictors]),
            np.concatenate(children),
            np.concatenate([predictor.leaf_values for predictor in predictors]),
        )

    def validate(self, shape: PredictorShape) -> None:
        node_count, leaf_count = len(self.split_features), len(self.leaf_values)
        leaf_shape = leaf_count, 1 if shape.class_count == 2 else shape.class_count
        require_shape("TreeEnsemblePredictor.split_features", self.split_features, (node_count,))
        require_shape("TreeEnsemblePredictor.thresholds", self.thresholds, (node_count,))
        require_shape("TreeEnsemblePredictor.children", self.children, (node_count,))
        require_shape("TreeEnsemblePredictor.leaf_values", self.leaf_values, leaf_shape)
        require_finite("TreeEnsemblePredictor.leaf_values", self.leaf_values)
        require_ndim("TreeEnsemblePredictor.roots", self.roots, 1)
        check_stored_model(self.roots.size, "TreeEnsemblePredictor.roots is empty")
        require_indices("TreeEnsemblePredictor.roots", self.roots, node_count)
        check_stored_model(
            are_in_range(self.split_features + 1, shape.width + 1),
            f"TreeEnsemblePredictor.split_features has a value outside [{LEAF}, {shape.width})",
        )
        # Children that follow their parents rule out cycles, so every traversal terminates.
        children = self.children
        parents = np.arange(node_count, dtype=np.int32)
        is_valid_node = (children > parents) & (children < node_count - 1)
        is_valid_leaf = (children >= 0) & (children < leaf_count)
        check_stored_model(
            np.where(self.split_features == LEAF, is_valid_leaf, is_valid_node).all(),
            "TreeEnsemblePredictor.children has an index out of range or not after its parent",
        )


def transpose_padded(features: Floats) -> Floats:
    """Transpose to (features, rows + padding). Padding avoids cache conflicts between features."""
    block = np.empty((features.shape[1], len(features) + _PADDING))
    _transpose_into(features, block)
    return block


def _expand_to_all_classes(proba: Floats) -> Floats:
    """Add the negative class's column if `proba` has only the positive class's."""
    return to_two_class_scores(proba[:, 0]) if proba.shape[1] == 1 else proba


@no_alloc_kernel
def _transpose_into(matrix: Floats, out: Floats) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            out[column, row] = matrix[row, column]


@no_alloc_kernel
def _traverse_trees(
    roots: Ints,
    split_features: Array,
    thresholds: Floats,
    children: Array,
    leaf_values: Floats,
    block: Floats,
    row_buffer: Array,
    stack: Ints,
    out: Floats,
) -> None:
    """Route `block` (features, rows) through each tree, and add the leaf values to `out`.

    A node partitions its row indices, without branching, from one half of `row_buffer` into the
    other. Each entry of `stack` is an unvisited right child: (node, start, size, half's offset).
    """
    row_count = len(out)
    for root in roots:
        for i in range(row_count):
            row_buffer[i] = i
        node, start, size, offset, top = root, 0, row_count, 0, 0
        while True:
            rows = row_buffer[offset + start : offset + start + size]
            if split_features[node] != LEAF:
                offset = row_count - offset
                values, threshold = block[split_features[node]], thresholds[node]
                destination = row_buffer[offset + start :]
                front, back = np.uint64(0), np.uint64(size - 1)
                for i in range(size):
                    row = rows[i]
                    destination[front] = destination[back] = row
                    goes_left = np.uint64(values[row] <= threshold)
                    front += goes_left
                    back += goes_left - np.uint64(1)
                node, left_size = children[node], int(np.int64(front))
                if left_size == 0:
                    node += 1
                    continue
                stack[top, 0], stack[top, 1] = node + 1, start + left_size
                stack[top, 2], stack[top, 3] = size - left_size, offset
                top += left_size < size
                size = left_size
                continue
            for output in range(leaf_values.shape[1]):
                leaf_value = leaf_values[children[node], output]
                if leaf_value != 0:
                    for i in range(size):
                        out[rows[i], output] += leaf_value
            if top == 0:
                break
            top -= 1
            node, start = stack[top, 0], stack[top, 1]
            size, offset = stack[top, 2], stack[top, 3]
