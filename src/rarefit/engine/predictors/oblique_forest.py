"""A forest of oblique trees, which split on a weighted sum of a few features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats, Ints, are_in_range
from rarefit.engine.predictors.base import PredictorShape
from rarefit.engine.predictors.trees import transpose_padded
from rarefit.engine.predictors.validation import require_indices, require_ndim, require_shape
from rarefit.engine.voters.blend import count_outputs
from rarefit.errors import check_stored_model
from rarefit.runtime.jit import inline_subroutine, no_alloc_kernel
from rarefit.runtime.parallel import make_slices

FEATURES_PER_SPLIT = 4
_BLOCK_SIZE = 4096  # rows; an index within a block is a uint16


@dataclass(frozen=True, eq=False)
class ObliqueForest:
    """A member of a FoldEnsemble. A row goes left if its weighted sum is at most the threshold.

    In `roots` and `children`, n >= 0 refers to internal node n, and ~n to leaf n. `outputs` is 1
    for two classes (the positive class), and otherwise the number of classes.
    """

    roots: Ints  # (trees,)
    split_features: NDArray[np.uint32]  # (internal nodes, FEATURES_PER_SPLIT)
    weights: NDArray[np.float32]  # (internal nodes, FEATURES_PER_SPLIT + 1): the threshold is last
    children: NDArray[np.int32]  # (internal nodes, 2): left and right
    leaf_values: NDArray[np.float32]  # (leaves, outputs): class fractions
    bias: Floats  # (outputs,): corrects the log odds from the trees' subsets to the training set
    smoothing: float = 0.02  # added to a probability to keep its logarithm finite

    def predict_proba(self, features: Floats) -> Floats:
        """Return the mean leaf value over the trees, with shape (rows, outputs)."""
        totals = np.zeros((len(features), self.leaf_values.shape[1]))
        for block in make_slices(len(features), _BLOCK_SIZE):
            self.accumulate_leaf_values(totals[block], transpose_padded(features[block]))
        return totals / len(self.roots)

    def accumulate_leaf_values(self, totals: Floats, transposed: Floats) -> None:
        """Add each tree's leaf values to `totals` (rows, outputs), which has under 65,536 rows.

        `transposed` has shape (features, at least rows).
        """
        forest = self.roots, self.split_features, self.weights, self.children, self.leaf_values
        row_buffers = np.empty((2, len(totals)), np.uint16)
        stack = np.empty((len(totals) + 2, 4), np.int64)
        _traverse_trees(*forest, transposed, row_buffers, stack, totals)

    def predict_margins(self, features: Floats) -> Floats:
        """Return margins (log odds) of shape (rows, outputs)."""
        proba = self.predict_proba(features)
        margins = np.zeros_like(proba)
        add_forest_margins(proba[None], np.ones(1), float(self.smoothing), self.bias[None], margins)
        return margins

    def validate(self, shape: PredictorShape) -> None:
        node_count, leaf_count = len(self.split_features), len(self.leaf_values)
        output_count = count_outputs(shape.class_count)
        require_shape(
            "ObliqueForest.split_features", self.split_features, (node_count, FEATURES_PER_SPLIT)
        )
        require_indices("ObliqueForest.split_features", self.split_features, shape.width)
        require_shape("ObliqueForest.weights", self.weights, (node_count, FEATURES_PER_SPLIT + 1))
        require_shape("ObliqueForest.children", self.children, (node_count, 2))
        require_shape("ObliqueForest.leaf_values", self.leaf_values, (leaf_count, output_count))
        require_shape("ObliqueForest.bias", self.bias, (output_count,))
        check_stored_model(
            ((self.leaf_values >= 0) & (self.leaf_values <= 1)).all(),
            "ObliqueForest.leaf_values has a value outside [0, 1]",
        )
        require_ndim("ObliqueForest.roots", self.roots, 1)
        check_stored_model(self.roots.size, "ObliqueForest.roots is empty")
        references = np.append(self.roots, self.children)
        check_stored_model(
            are_in_range(references + leaf_count, node_count + leaf_count),
            f"ObliqueForest has a root or child outside [{-leaf_count}, {node_count})",
        )
        # This rules out cycles, so every traversal terminates.
        check_stored_model(
            ((self.children < 0) | (self.children > np.arange(node_count)[:, None])).all(),
            "ObliqueForest has a child that does not follow its parent",
        )


def merge_oblique_trees(trees: list[ObliqueForest], bias: Floats) -> ObliqueForest:
    """Concatenate `trees` into one forest, offsetting their node and leaf indices."""
    roots, children, node_offset, leaf_offset = [], [], 0, 0
    for tree in trees:
        roots.append(tree.roots + np.where(tree.roots < 0, -leaf_offset, node_offset))
        children.append(tree.children + np.where(tree.children < 0, -leaf_offset, node_offset))
        node_offset += len(tree.split_features)
        leaf_offset += len(tree.leaf_values)
    return ObliqueForest(
        np.concatenate(roots),
        np.concatenate([tree.split_features for tree in trees]),
        np.concatenate([tree.weights for tree in trees]),
        np.concatenate(children).astype(np.int32),
        np.concatenate([tree.leaf_values for tree in trees]),
        bias,
    )


@no_alloc_kernel
def add_forest_margins(
    totals: Floats, tree_counts: Floats, smoothing: float, biases: Floats, out: Floats
) -> None:
    """Add each forest's smoothed log odds to `out` (rows, outputs).

    `totals` (forests, rows, outputs) holds sums of leaf values, and `biases` is (forests, outputs).
    """
    output_count = out.shape[1]
    for forest in range(len(totals)):
        for row in range(len(out)):
            for output in range(output_count):
                proba = totals[forest, row, output] / tree_counts[forest]
                if output_count == 1:
                    odds = (proba + smoothing) / (1 - proba + smoothing)
                else:
                    odds = proba + 2 * smoothing / output_count
                out[row, output] += np.log(odds) + biases[forest, output]


@inline_subroutine
def project_row(row: Any, features: Any, weights: Any) -> float:
    """Return the weighted sum of the FEATURES_PER_SPLIT values of `row` at `features`."""
    first_pair = row[features[0]] * weights[0] + row[features[1]] * weights[1]
    return first_pair + (row[features[2]] * weights[2] + row[features[3]] * weights[3])


@no_alloc_kernel
def _traverse_trees(
    roots: Ints,
    split_features: Array,
    weights: Array,
    children: Array,
    leaf_values: Array,
    block: Floats,
    row_buffers: Array,
    stack: Ints,
    out: Floats,
) -> None:
    """Route `block` (features, rows) through each tree, and add the leaf values to `out`.

    A node partitions its row indices from one of the two `row_buffers` into the other. Each entry
    of `stack` is an unvisited node: (node, buffer, start, stop).
    """
    for root in roots:
        for row in range(len(out)):
            row_buffers[0, row] = row
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = root, 0, 0, len(out)
        top = 1
        while top:
            top -= 1
            node, buffer = stack[top, 0], stack[top, 1]
            start, stop = stack[top, 2], stack[top, 3]
            rows = row_buffers[buffer][start:stop]
            if node >= 0:
                destination = row_buffers[1 - buffer][start:stop]
                middle = start + _partition_rows(
                    block, split_features[node], weights[node], rows, destination
                )
                for side, (low, high) in enumerate(((start, middle), (middle, stop))):
                    stack[top, 0], stack[top, 1] = children[node, side], 1 - buffer
                    stack[top, 2], stack[top, 3] = low, high
                    top += low < high
            elif leaf_values.shape[1] == 1:
                value = leaf_values[~node, 0]
                if value:
                    for row in rows:
                        out[row, 0] += value
            else:
                for row in rows:
                    for output in range(leaf_values.shape[1]):
                        out[row, output] += leaf_values[~node, output]


@inline_subroutine
def _partition_rows(block: Floats, features: Array, weights: Array, rows: Array, out: Array) -> int:
    """Write the `rows` that go left to the front of `out`, and the rest to the back.

    Return the number that go left.
    """
    # As scalars and a tuple, these stay in registers.
    x0, x1, x2, x3 = block[features[0]], block[features[1]], block[features[2]], block[features[3]]
    weight_tuple = weights[0], weights[1], weights[2], weights[3]
    threshold = weights[FEATURES_PER_SPLIT]
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for row in rows:
        projection = project_row((x0[row], x1[row], x2[row], x3[row]), (0, 1, 2, 3), weight_tuple)
        goes_right = np.uint64(projection > threshold)
        out[front] = out[back] = row  # writing both ends avoids a branch
        front += np.uint64(1) - goes_right
        back -= goes_right
    return int(np.int64(front))
