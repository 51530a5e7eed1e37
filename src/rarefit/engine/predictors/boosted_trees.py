"""Gradient-boosted trees on binned features, whose leaf values sum to margins (log odds).

A tree is stored as a complete binary heap: the root is node 1, and node n has children 2n and
2n + 1. A node without a split sends every row left, so that all leaves have the same depth.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.engine.predictors.validation import (
    require_finite,
    require_indices,
    require_ndim,
    require_shape,
)
from rarefit.engine.voters.blend import count_outputs
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

MAX_DEPTH = 7  # so that a node index fits in a uint8
BLOCK_SIZE = 2048  # rows that traverse a tree together
_BIN_BITS = 8  # a bin index is a uint8
_BLOCKS_PER_TASK = 4
_SEARCH_BLOCK_SIZE = 128  # rows that are binned together


@dataclass(frozen=True, eq=False)
class BoostedTreesPredictor(Predictor):
    """A sum of trees of equal depth. There is 1 output for two classes, else one per class."""

    merge_priority = MergePriority.BOOSTED_TREES

    bin_edges: Floats  # (features, a power of two): ascending, padded with infinity
    split_features: NDArray[np.uint32]  # (trees, 2**depth), by node; node 0 is unused
    split_bins: NDArray[np.uint8]  # (trees, 2**depth), by node: the highest bin that goes left
    leaf_values: NDArray[np.float32]  # (trees, 2**depth, outputs)
    bias: Floats  # (outputs,)

    def predict_margins(self, features: Floats) -> Floats:
        """Return margins of shape (rows, outputs)."""
        margins = np.tile(self.bias, (len(features), 1))
        self.accumulate_margins(margins, assign_bins(features, self.bin_edges))
        return margins

    def accumulate_margins(self, margins: Floats, bins: Array) -> None:
        """Add the leaf values, without the bias, to `margins`. `bins` is from `assign_bins`."""
        leaf_buffer = np.empty(BLOCK_SIZE, np.uint8)
        _accumulate_trees(
            bins, self.split_features, self.split_bins, self.leaf_values, leaf_buffer, margins
        )

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        features = x.imputed
        blocks = make_slices(max(len(x), 1), _BLOCKS_PER_TASK * BLOCK_SIZE)
        margins = thread_map(lambda block: self.predict_margins(features[block]), blocks)
        return margins_to_proba(np.concatenate(margins))

    def truncate(self, tree_count: int) -> Self:
        """Return a predictor with only the first `tree_count` trees."""
        return replace(
            self,
            split_features=self.split_features[:tree_count],
            split_bins=self.split_bins[:tree_count],
            leaf_values=self.leaf_values[:tree_count],
        )

    def validate(self, shape: PredictorShape) -> None:
        require_shape("BoostedTreesPredictor.bias", self.bias, (count_outputs(shape.class_count),))
        require_finite("BoostedTreesPredictor.bias", self.bias)
        edge_shapes = [(shape.width, 2**bits) for bits in range(_BIN_BITS + 1)]
        require_shape("BoostedTreesPredictor.bin_edges", self.bin_edges, *edge_shapes)
        require_ndim("BoostedTreesPredictor.split_bins", self.split_bins, 2)
        heap_shapes = [(len(self.split_bins), 2**depth) for depth in range(1, MAX_DEPTH + 1)]
        require_shape("BoostedTreesPredictor.split_bins", self.split_bins, *heap_shapes)
        heap_shape = self.split_bins.shape
        require_shape("BoostedTreesPredictor.split_features", self.split_features, heap_shape)
        require_indices("BoostedTreesPredictor.split_features", self.split_features, shape.width)
        leaf_shape = heap_shape + self.bias.shape
        require_shape("BoostedTreesPredictor.leaf_values", self.leaf_values, leaf_shape)
        require_finite("BoostedTreesPredictor.leaf_values", self.leaf_values)


def assign_bins(features: Floats, bin_edges: Floats) -> NDArray[np.uint8]:
    """Return the number of edges that each value exceeds, transposed to (features, rows)."""
    bins = np.zeros(features.shape[::-1], np.uint8)
    _search_bins(features, bin_edges, bins)
    return bins


@no_alloc_kernel
def _search_bins(features: Floats, bin_edges: Floats, out: Array) -> None:
    """Run a branchless binary search that appends one bit per pass to each bin index in `out`."""
    for start in range(0, len(features), _SEARCH_BLOCK_SIZE):
        block = features[start : start + _SEARCH_BLOCK_SIZE]
        for feature in range(len(bin_edges)):
            edges, bins = bin_edges[feature], out[feature][start:]
            step = len(edges) // 2
            while step:
                # A feature with few bins skips the high bits, whose edges are padding.
                if edges[step - 1] < np.inf:
                    pivots = edges[step - 1 :: 2 * step]
                    for row in range(len(block)):
                        bins[row] += bins[row] + (block[row, feature] > pivots[bins[row]])
                step //= 2


@no_alloc_kernel
def _accumulate_trees(
    bins: Array,
    split_features: Array,
    split_bins: Array,
    leaf_values: Array,
    leaves: Array,
    margins: Floats,
) -> None:
    """Add each tree's leaf values to `margins`. `leaves` is a buffer for one block of rows."""
    for start in range(0, len(margins), len(leaves)):
        block = margins[start : start + len(leaves)]
        for tree in range(len(split_features)):
            find_leaves(bins, start, split_features[tree], split_bins[tree], leaves[: len(block)])
            values = leaf_values[tree]
            if values.shape[1] == 1:
                for row in range(len(block)):
                    block[row, 0] += values[leaves[row], 0]
                continue
            for row in range(len(block)):
                for output in range(values.shape[1]):
                    block[row, output] += values[leaves[row], output]


@jit_subroutine
def find_leaves(
    bins: Array, start: int, split_features: Array, split_bins: Array, out: Array
) -> None:
    """Write to `out` one tree's leaf index for each of the `len(out)` rows from `start`.

    The outer loop is over nodes, and the inner loop advances the rows that are at that node. It
    compiles to SIMD instructions, which is much faster than traversing the tree row by row.
    """
    for row in range(len(out)):
        out[row] = 1
    for node in range(1, len(split_features)):
        feature_bins, split_bin = bins[split_features[node]][start:], split_bins[node]
        parent, left, right = np.uint8(node), np.uint8(2 * node), np.uint8(2 * node + 1)
        for row in range(len(out)):
            child = right if feature_bins[row] > split_bin else left
            out[row] = child if out[row] == parent else out[row]
    for row in range(len(out)):
        out[row] &= np.uint8(len(split_features) - 1)  # heap index to leaf index
