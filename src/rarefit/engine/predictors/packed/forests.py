"""The folds' oblique forests.

Many rows are partitioned by one node at a time. For a few rows, the time goes into cache misses, so
each descends all trees together, in a compact form in which a node is half a cache line.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.oblique_forest import (
    FEATURES_PER_SPLIT,
    ObliqueForest,
    add_forest_margins,
    merge_oblique_trees,
    project_row,
)
from rarefit.engine.predictors.packed.feature_tables import compute_starts
from rarefit.engine.predictors.packed.features import (
    MAX_DESCENT_ROWS,
    SparseFeatures,
    get_entry_range,
    scatter_row,
)
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.simd import allocate_aligned, prefetch_element

# A node has eight float32 slots. The first five are its weights and threshold. The rest, read as
# uint16, are its columns, and then each child's distance from it, which is 0 for a leaf.
_NODE_SLOTS = 8
_FIRST_COLUMN = 2 * (FEATURES_PER_SPLIT + 1)
_FIRST_CHILD = _FIRST_COLUMN + FEATURES_PER_SPLIT
_ROW_PADDING = 8  # values per feature, which avoid cache conflicts between features


class PackedForests:
    def __init__(self, forests: Sequence[ObliqueForest], column_starts: Ints) -> None:
        self._forests, self._column_starts = forests, column_starts
        self._tree_starts = compute_starts([len(forest.roots) for forest in forests])
        self._width, self._tree_count = int(column_starts[-1]), int(self._tree_starts[-1])
        self._tree_counts = np.diff(self._tree_starts).astype(np.float64)
        self._biases = np.stack([forest.bias for forest in forests])
        self._smoothing = float(forests[0].smoothing)

    def add_margins(self, features: SparseFeatures, out: Floats) -> None:
        totals, width = np.zeros((len(self._forests), *out.shape)), self._width
        if len(out) <= MAX_DESCENT_ROWS and self._compact_trees:
            cursors = np.empty((3, self._tree_count), np.uint32)
            _descend_trees(features, *self._compact_trees, np.empty(width), cursors, totals)
        else:
            transposed = np.zeros((width, len(out) + _ROW_PADDING))
            _scatter_transposed(features, len(self._forests), len(out), transposed)
            for forest, fold_totals, start in zip(
                self._forests, totals, self._column_starts, strict=False
            ):
                forest.accumulate_leaf_values(fold_totals, transposed[start:])
        add_forest_margins(totals, self._tree_counts, self._smoothing, self._biases, out)

    @cached_property
    def _compact_trees(self) -> tuple[Ints, Ints, Array, Array, Ints, Array] | None:
        """The tree arrays of `_descend_trees`, or None if an index does not fit in a uint16."""
        forest = merge_oblique_trees(
            [
                replace(forest, split_features=forest.split_features + np.uint32(start))
                for forest, start in zip(self._forests, self._column_starts, strict=False)
            ],
            self._forests[0].bias,
        )
        # A tree that is a single leaf gets a node of zeros, with that leaf on both sides.
        roots, split_count = forest.roots.copy(), len(forest.children)
        children = np.vstack([forest.children, roots[roots < 0, None].repeat(2, axis=1)])
        roots[roots < 0] = np.arange(split_count, len(children))
        distances = np.where(children < 0, 0, children - np.arange(len(children))[:, None])
        if max(distances.max(), self._width) > np.iinfo(np.uint16).max:
            return None
        nodes = allocate_aligned(len(children), _NODE_SLOTS)
        indices = nodes.view(np.uint16)
        nodes[:split_count, : FEATURES_PER_SPLIT + 1] = forest.weights
        indices[:split_count, _FIRST_COLUMN:_FIRST_CHILD] = forest.split_features
        indices[:, _FIRST_CHILD:] = distances
        return self._tree_starts, roots, nodes, indices, ~children.ravel(), forest.leaf_values


@no_alloc_kernel
def _scatter_transposed(
    features: SparseFeatures, fold_count: int, row_count: int, out: Floats
) -> None:
    """Write the nonzero features to `out` (columns, at least rows)."""
    starts, columns, values = features
    for row in range(row_count):
        for entry in get_entry_range(starts, row * fold_count, fold_count):
            out[columns[entry], row] = values[entry]


@no_alloc_kernel
def _descend_trees(
    features: SparseFeatures,
    tree_starts: Ints,  # (folds + 1,)
    roots: Ints,
    nodes: Array,  # (nodes, _NODE_SLOTS)
    indices: Array,  # `nodes` as uint16
    leaf_indices: Ints,  # (2 * nodes,): of each node's left and right child, if it is a leaf
    leaf_values: Array,  # (leaves, outputs)
    values: Floats,  # (columns,): scratch space
    cursors: Array,  # (3, trees): scratch space
    out: Floats,
) -> None:
    """Add each fold's leaf values to `out` (folds, rows, outputs)."""
    # `last_sides` has each tree's latest step, as an index into `leaf_indices`.
    active_trees, active_nodes, last_sides = cursors[0], cursors[1], cursors[2]
    for row in range(out.shape[1]):
        scatter_row(features, row, len(out), values)
        for tree in range(len(roots)):
            active_trees[tree], active_nodes[tree] = tree, roots[tree]
            prefetch_element(nodes, roots[tree] * _NODE_SLOTS)
        active_count = np.uint64(len(roots))
        while active_count:  # one level of all trees
            previous_count, active_count = active_count, np.uint64(0)
            for cursor in range(previous_count):
                tree, node = active_trees[cursor], np.uint64(active_nodes[cursor])
                projection = project_row(values, indices[node, _FIRST_COLUMN:], nodes[node])
                side = np.uint64(projection > nodes[node, FEATURES_PER_SPLIT])
                distance = np.uint64(indices[node, np.uint64(_FIRST_CHILD) + side])
                prefetch_element(nodes, np.int64(node + distance) * _NODE_SLOTS)
                last_sides[tree] = node + node + side
                active_trees[active_count], active_nodes[active_count] = tree, node + distance
                active_count += np.uint64(distance > 0)
        for fold in range(len(out)):
            for output in range(out.shape[2]):
                total = 0.0
                for tree in range(tree_starts[fold], tree_starts[fold + 1]):
                    total += leaf_values[np.uint64(leaf_indices[last_sides[tree]]), output]
                out[fold, row, output] = total
