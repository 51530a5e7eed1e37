"""The bin edges at which a model's trees split. They are a small part of all its edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.runtime.jit import inline_subroutine
from rarefit.runtime.simd import LANES, count_smaller

_MAX_BIN = np.iinfo(np.uint8).max


@dataclass(frozen=True, eq=False)
class SplitEdges:
    """A value's bin is the number of its feature's `edges` that it exceeds."""

    starts: Ints  # (features + 1,): each feature's range of `edges`
    edges: Floats  # finite, and ascending within a feature
    edge_indices: Ints  # (trees, nodes): the edge of each split, or len(edges) without a split
    split_bins: Array  # (trees, nodes), uint8: the highest bin that goes left

    @classmethod
    def from_trees(cls, trees: BoostedTreesPredictor) -> Self:
        feature_count, edge_count = trees.bin_edges.shape
        features = trees.split_features.astype(np.int64)
        # Each node's flat index into `trees.bin_edges`.
        cells = features * edge_count + np.minimum(trees.split_bins, edge_count - 1)
        is_used = np.zeros((feature_count, edge_count), np.bool_)
        is_used.ravel()[cells[:, 1:]] = True  # node 0 is unused
        is_used &= trees.bin_edges < np.inf
        is_used[:, -1] = False  # `assign_bins` never reads the last edge
        used_cells = np.flatnonzero(is_used)
        starts = np.searchsorted(used_cells, np.arange(feature_count + 1) * edge_count)
        indices_by_cell = np.full(is_used.size, len(used_cells))
        indices_by_cell[used_cells] = np.arange(len(used_cells))
        edge_indices = indices_by_cell[cells]
        split_bins = np.where(is_used.ravel()[cells], edge_indices - starts[features], _MAX_BIN)
        edges = trees.bin_edges.ravel()[used_cells]
        return cls(starts, edges, edge_indices, split_bins.astype(np.uint8))

    @property
    def edge_features(self) -> Ints:
        """The feature of each of `edges`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def zero_bins(self) -> Ints:
        """Each feature's bin for a value of 0, which sparse features omit."""
        return np.bincount(self.edge_features[self.edges < 0], minlength=len(self.starts) - 1)


def concatenate_edges(splits: Sequence[SplitEdges]) -> Floats:
    """Return the edges of all `splits`, with the padding that `find_bin` needs."""
    return np.concatenate([*(split.edges for split in splits), np.zeros(LANES)])


@inline_subroutine
def find_bin(edges: Floats, start: int, stop: int, value: float) -> int:
    """Count the `edges[start:stop]` that `value` exceeds. LANES more values must follow them.

    It finds a group of LANES edges, then compares them all. A binary search would be compiled to
    branches, which the CPU cannot predict.
    """
    first, index = start, start + LANES - 1
    while index < stop:
        first += LANES * (value > edges[np.uint64(index)])
        index += LANES
    return first - start + count_smaller(edges, first, min(stop - first, LANES), value)
