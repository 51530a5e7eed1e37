"""The folds' boosted trees.

Many rows are binned, and pass through one tree at a time. For a few rows, the time goes into cache
misses, so each descends a compact form of the trees, in which a node is the index of its edge.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.packed.feature_tables import compute_starts
from rarefit.engine.predictors.packed.features import (
    MAX_DESCENT_ROWS,
    SparseFeatures,
    get_entry_range,
    scatter_row,
)
from rarefit.engine.predictors.packed.split_edges import SplitEdges, concatenate_edges, find_bin
from rarefit.runtime.jit import no_alloc_kernel

_TREE_GROUP_SIZE = 128  # trees that descend together, so that their memory accesses overlap
_BINS_PADDING = 64  # bytes per feature, which avoid cache conflicts between features


class PackedBoostedTrees:
    def __init__(self, models: Sequence[BoostedTreesPredictor], column_starts: Ints) -> None:
        self._models, self._column_starts = models, column_starts
        self._splits = [SplitEdges.from_trees(model) for model in models]

    def add_margins(self, features: SparseFeatures, out: Floats) -> None:
        if len(out) <= MAX_DESCENT_ROWS and self._compact_trees:
            values, nodes = np.empty(self._column_starts[-1]), np.empty(_TREE_GROUP_SIZE, np.uint64)
            margins = np.empty(out.shape[1])
            _descend_trees(features, *self._compact_trees, values, nodes, margins, out)
            return
        for fold, (model, splits) in enumerate(zip(self._models, self._splits, strict=True)):
            bins = splits.zero_bins.astype(np.uint8)[:, None].repeat(len(out) + _BINS_PADDING, 1)
            first_column, edges = self._column_starts[fold], concatenate_edges([splits])
            _assign_nonzero_bins(
                features,
                fold,
                len(self._models),
                first_column,
                len(out),
                splits.starts,
                edges,
                bins,
            )
            margins = np.tile(model.bias, (len(out), 1))
            replace(model, split_bins=splits.split_bins).accumulate_margins(margins, bins)
            out += margins

    @cached_property
    def _compact_trees(self) -> tuple[Ints, Array, Array, Floats, Ints, Array, Floats] | None:
        """The tree arrays of `_descend_trees`, or None if a fold has too many edges for them."""
        splits = self._splits
        if max(len(split.edges) for split in splits) > np.iinfo(np.uint16).max:
            return None
        # Each fold's last edge is infinite, for the nodes without a split.
        edge_columns = [
            np.append(split.edge_features + start, 0)
            for split, start in zip(splits, self._column_starts, strict=False)
        ]
        return (
            compute_starts([len(model.leaf_values) for model in self._models]),
            np.concatenate([split.edge_indices for split in splits]).astype(np.uint16),
            np.concatenate([model.leaf_values for model in self._models]),
            np.stack([model.bias for model in self._models]),
            compute_starts([len(columns) for columns in edge_columns]),
            np.concatenate(edge_columns).astype(np.uint32),
            np.concatenate([np.append(split.edges, np.inf) for split in splits]),
        )


@no_alloc_kernel
def _assign_nonzero_bins(
    features: SparseFeatures,
    fold: int,
    fold_count: int,
    first_column: int,
    row_count: int,
    edge_starts: Ints,
    edges: Floats,
    bins: Array,
) -> None:
    """Write the bins of one fold's nonzero features to `bins` (features, at least rows)."""
    starts, columns, values = features
    for row in range(row_count):
        for entry in get_entry_range(starts, row * fold_count + fold, 1):
            feature = np.uint64(columns[entry] - first_column)
            start, stop = edge_starts[feature], edge_starts[feature + np.uint64(1)]
            bins[feature, row] = find_bin(edges, start, stop, values[entry])


@no_alloc_kernel
def _descend_trees(
    features: SparseFeatures,
    tree_starts: Ints,  # (folds + 1,)
    edge_indices: Array,  # (trees, nodes), relative to the fold's edges
    leaf_values: Array,  # (trees, leaves, outputs)
    biases: Floats,  # (folds, outputs)
    edge_starts: Ints,  # (folds + 1,)
    edge_columns: Array,
    edges: Floats,
    values: Floats,  # (columns,): scratch space, like the next two
    nodes: Array,  # (trees per group,)
    margins: Floats,  # (outputs,)
    out: Floats,
) -> None:
    leaf_count = np.uint64(edge_indices.shape[1])
    for row in range(len(out)):
        scatter_row(features, row, len(biases), values)
        for fold in range(len(biases)):
            fold_columns, fold_edges = edge_columns[edge_starts[fold] :], edges[edge_starts[fold] :]
            for output in range(len(margins)):
                margins[output] = biases[fold, output]
            for start in range(tree_starts[fold], tree_starts[fold + 1], len(nodes)):
                tree_count = min(len(nodes), tree_starts[fold + 1] - start)
                group_edges, group_values = edge_indices[start:], leaf_values[start:]
                for tree in range(tree_count):
                    nodes[tree] = 1
                while nodes[0] < leaf_count:
                    for tree in range(tree_count):
                        node = nodes[tree]
                        edge = group_edges[tree, node]
                        is_right = values[fold_columns[edge]] > fold_edges[edge]
                        nodes[tree] = node + node + np.uint64(is_right)
                for output in range(len(margins)):
                    margin = margins[output]
                    for tree in range(tree_count):
                        margin += group_values[tree, nodes[tree] - leaf_count, output]
                    margins[output] = margin
            for output in range(len(margins)):
                out[row, output] += margins[output]
