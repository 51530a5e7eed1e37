"""The folds' additive models, as one lookup table of each feature's effect in each of its bins."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.packed.feature_tables import compute_starts
from rarefit.engine.predictors.packed.features import (
    SparseFeatures,
    get_entry_range,
)
from rarefit.engine.predictors.packed.split_edges import SplitEdges, concatenate_edges, find_bin
from rarefit.runtime.jit import no_alloc_kernel


def is_additive(trees: BoostedTreesPredictor) -> bool:
    """Check that `trees` has one output, and that each tree splits on a single feature."""
    features = trees.split_features
    return len(trees.bias) == 1 and bool((features == features[:, :1]).all())


class PackedAdditiveModels:
    """Effects are relative to a value of 0, so only the nonzero features are looked up."""

    def __init__(self, models: Sequence[BoostedTreesPredictor], column_starts: Ints) -> None:
        splits = [SplitEdges.from_trees(model) for model in models]
        effects, biases = zip(*map(_tabulate_effects, models, splits, strict=True), strict=True)
        edge_counts = np.concatenate([np.diff(split.starts) for split in splits])
        self._tables = (
            compute_starts(edge_counts.tolist()),
            concatenate_edges(splits),
            np.concatenate(effects),
            np.array(biases),
        )

    def add_margins(self, features: SparseFeatures, out: Floats) -> None:
        _add_effects(features, *self._tables, out)


def _tabulate_effects(trees: BoostedTreesPredictor, splits: SplitEdges) -> tuple[Floats, float]:
    """Return the effects of each feature's bins in turn, and the margin of a row of zeros."""
    edge_counts, leaf_count = np.diff(splits.starts), trees.split_bins.shape[1]
    bins, tree_indices = np.arange(edge_counts.max() + 1), np.arange(len(trees.split_bins))[:, None]
    # The leaf that each bin of a tree's feature reaches, by heap index.
    nodes = np.ones((len(tree_indices), len(bins)), np.int64)
    for _ in range(leaf_count.bit_length() - 1):
        nodes = 2 * nodes + (bins > splits.split_bins[tree_indices, nodes])
    effects = np.zeros((len(edge_counts), len(bins)))
    leaf_values = trees.leaf_values[tree_indices, nodes - leaf_count, 0].astype(np.float64)
    np.add.at(effects, trees.split_features[:, 0], leaf_values)
    zero_effects = np.take_along_axis(effects, splits.zero_bins[:, None], axis=1)
    is_bin = bins <= edge_counts[:, None]
    return (effects - zero_effects)[is_bin], float(trees.bias[0] + zero_effects.sum())


@no_alloc_kernel
def _add_effects(
    features: SparseFeatures,
    edge_starts: Ints,  # (columns + 1,)
    edges: Floats,
    effects: Floats,  # a column has one more effect than edges
    biases: Floats,  # (folds,)
    out: Floats,
) -> None:
    starts, columns, values = features
    for fold in range(len(biases)):
        for row in range(len(out)):
            margin = biases[fold]
            for entry in get_entry_range(starts, row * len(biases) + fold, 1):
                column = np.uint64(columns[entry])
                start, stop = edge_starts[column], edge_starts[column + np.uint64(1)]
                bin_index = find_bin(edges, start, stop, values[entry])
                margin += effects[column + np.uint64(start + bin_index)]
            out[row, 0] += margin
