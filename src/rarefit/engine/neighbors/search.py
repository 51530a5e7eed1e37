"""Exact nearest-neighbor search in linear memory, with ties to the lower index.

Each search uses a k-d tree or brute force, whichever a few trial queries predict to be faster.
Their results are identical.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.neighbors.brute_force import BruteForceSearch
from rarefit.engine.neighbors.heap import compute_distance_matrix, push_candidates, sort_heaps
from rarefit.engine.neighbors.kdtree import KdTree
from rarefit.runtime.blas import limit_blas_threads
from rarefit.runtime.parallel import make_slices, thread_map

# Per trial: its query count, and the highest acceptable ratio of tree time to brute-force time.
_TREE_TRIALS = (4, 4.0), (48, 1.0)
_TILE_SIZE = 256
# From this k on, a subsample of one point in _SUBSAMPLE_STRIDE first bounds the search radius.
_MIN_SUBSAMPLED_K, _SUBSAMPLE_STRIDE = 64, 12
_MIN_PARALLEL_WORK = 1e7  # queries x points x columns
_MIN_QUERIES_PER_TASK, _MAX_QUERIES_PER_TASK = 96, 1536
_PROGRESS_LABEL = "Finding neighbors"


class Neighbors(NamedTuple):
    """Search results as queries x k, nearest first."""

    indices: Ints
    distances: Floats  # squared Euclidean, or Manhattan


def find_nearest(points: Floats, queries: Floats, k: int) -> Neighbors:
    """Return each query's k nearest points, or all the points if there are fewer."""
    return NeighborIndex(points).find_nearest(queries, k)


def find_neighbors(points: Floats, k: int, query_indices: Ints | None = None) -> Neighbors:
    """Return the k nearest other points of every point, or of those in `query_indices`."""
    return NeighborIndex(points).find_neighbors(k, query_indices)


def find_furthest(points: Floats, queries: Floats, k: int, *, manhattan: bool = False) -> Neighbors:
    """Return each query's k furthest points, furthest first."""

    def compute_negated_distances(query_tile: Floats, point_tile: Floats) -> Floats:
        return -compute_distances(query_tile, point_tile, manhattan)

    indices, distances = find_nearest_by_metric(compute_negated_distances, points, queries, k)
    return Neighbors(indices, -distances)


def compute_distances(queries: Floats, points: Floats, manhattan: bool = False) -> Floats:
    """Return the full queries x points matrix of squared Euclidean or Manhattan distances."""
    distances = np.empty((len(queries), len(points)))
    compute_distance_matrix(queries, np.ascontiguousarray(points.T), manhattan, distances)
    return distances


def find_nearest_by_metric(
    metric: Callable[[Floats, Floats], Floats],
    points: Floats,
    queries: Floats,
    k: int,
    query_indices: Ints | None = None,
) -> Neighbors:
    """Return the k nearest points by `metric(queries, points)`, which returns a distance matrix.

    If the queries are themselves points, `query_indices` excludes each from its own result.
    """
    k = min(k, len(points) - (query_indices is not None))
    indices = np.full((len(queries), k), len(points))
    distances = np.full(indices.shape, np.inf)
    excluded = np.full(len(queries), -1) if query_indices is None else query_indices

    def search_block(rows: slice) -> None:
        heaps = indices[rows], distances[rows]
        for tile in make_slices(len(points), _TILE_SIZE):
            push_candidates(*heaps, excluded[rows], tile.start, metric(queries[rows], points[tile]))
        sort_heaps(*heaps)

    blocks = make_slices(len(queries) if indices.size else 0, _TILE_SIZE)
    with limit_blas_threads():
        thread_map(search_block, blocks, _PROGRESS_LABEL)
    return Neighbors(indices, distances)


def estimate_search_seconds(point_count: int, query_count: int, column_count: int) -> float:
    """Estimate the time of a search on one core, assuming independent columns."""
    distances_per_query = 40 * 1.8 ** min(column_count, 50)
    build_seconds = _estimate_tree_build_seconds(point_count, column_count)
    query_seconds = _estimate_tree_query_seconds(query_count * distances_per_query, column_count)
    brute_force_seconds = _estimate_brute_force_seconds(point_count * query_count, column_count)
    return min(build_seconds + query_seconds, brute_force_seconds)


def _estimate_brute_force_seconds(pair_count: float, column_count: int) -> float:
    return 1e-9 * pair_count * (0.3 + 0.045 * column_count)


def _estimate_tree_query_seconds(distance_count: float, column_count: int) -> float:
    return 1e-9 * distance_count * (5 + column_count)


def _estimate_tree_build_seconds(point_count: int, column_count: int) -> float:
    return 1e-9 * point_count * math.log2(point_count + 1) * (15 + 3 * column_count)


class NeighborIndex:
    """A reusable search index on `points`, which must be finite and non-empty."""

    def __init__(self, points: Array, *, manhattan: bool = False) -> None:
        self.points: Floats = np.require(points, np.float64, ["C", "W"])
        self.manhattan = manhattan

    def find_nearest(
        self, queries: Array, k: int, max_distances: Floats | None = None
    ) -> Neighbors:
        """Return each query's k nearest points, or all the points if there are fewer.

        `max_distances` is an exclusive upper bound on each query's distances. A query with fewer
        than k points inside its bound is padded with index -1.
        """
        queries = np.require(queries, np.float64, ["C", "W"])
        excluded = np.full(len(queries), -1)
        return self._plan_search(queries, min(k, len(self.points)), excluded, max_distances)

    def find_neighbors(self, k: int, query_indices: Ints | None = None) -> Neighbors:
        """Return the k nearest other points of every point, or of those in `query_indices`."""
        if query_indices is None:
            queries, excluded = self.points, np.arange(len(self.points))
        else:
            queries, excluded = self.points[query_indices], np.array(query_indices, np.int64)
        return self._plan_search(queries, min(k, len(self.points) - 1), excluded, None)

    @cached_property
    def _tree(self) -> KdTree:
        return KdTree(self.points)

    @cached_property
    def _brute_force(self) -> BruteForceSearch:
        return BruteForceSearch(self.points, self.manhattan)

    @cached_property
    def _subsample(self) -> NeighborIndex:
        return NeighborIndex(self.points[::_SUBSAMPLE_STRIDE], manhattan=self.manhattan)

    def _plan_search(
        self, queries: Floats, k: int, excluded: Ints, max_distances: Floats | None
    ) -> Neighbors:
        """Call `_run_search`, with estimated `max_distances` if k is large."""
        if max_distances is not None or not _MIN_SUBSAMPLED_K <= k <= len(self.points) // 4:
            return self._run_search(queries, k, excluded, max_distances)
        # With a large k, most heap insertions are later evicted. A radius from a subsample prevents
        # them. The few queries that have fewer than k points inside it are repeated without it.
        expected_count = k / _SUBSAMPLE_STRIDE
        subsample_k = int(expected_count + 2.5 * expected_count**0.5 + 1)
        radii = self._subsample.find_nearest(queries, subsample_k).distances[:, -1]
        neighbors = self._run_search(queries, k, excluded, np.nextafter(radii, np.inf))
        is_incomplete = neighbors.indices[:, -1] < 0
        repeated = self._run_search(queries[is_incomplete], k, excluded[is_incomplete], None)
        neighbors.indices[is_incomplete], neighbors.distances[is_incomplete] = repeated
        return neighbors

    def _run_search(
        self, queries: Floats, k: int, excluded: Ints, max_distances: Floats | None
    ) -> Neighbors:
        """Search in parallel blocks of queries. Query q ignores the point `excluded[q]`."""
        indices = np.full((len(queries), k), len(self.points) if max_distances is None else -1)
        distances = np.full(indices.shape, np.inf)
        if max_distances is not None:
            distances[:] = max_distances[:, None]
        if not indices.size:
            return Neighbors(indices, distances)
        tree = self._tree if self._is_tree_faster(queries, excluded, indices, distances) else None
        brute_force = None if tree else self._brute_force
        # Queries in the tree's order visit nodes that are still in the CPU cache.
        query_order = tree.order if tree and queries is self.points else None

        def search_block(block: slice) -> None:
            rows = block if query_order is None else query_order[block]
            heaps = indices[rows], distances[rows]
            if brute_force:
                brute_force.find_neighbors(queries[rows], excluded[rows], *heaps)
            elif tree:
                tree.find_neighbors(queries[rows], excluded[rows], *heaps, self.manhattan)
            sort_heaps(*heaps)
            indices[rows], distances[rows] = heaps

        block_size = min(max(len(queries) // 8, _MIN_QUERIES_PER_TASK), _MAX_QUERIES_PER_TASK)
        if len(queries) * self.points.size < _MIN_PARALLEL_WORK:
            block_size = len(queries)
        with limit_blas_threads():
            thread_map(search_block, make_slices(len(queries), block_size), _PROGRESS_LABEL)
        return Neighbors(indices, distances)

    def _is_tree_faster(
        self, queries: Floats, excluded: Ints, indices: Ints, distances: Floats
    ) -> bool:
        """Extrapolate the tree's time from trial queries, which use copies of the heaps."""
        (point_count, column_count), query_count = self.points.shape, len(queries)
        brute_force_seconds = _estimate_brute_force_seconds(point_count * query_count, column_count)
        # With many columns the tree is rarely faster, so it is built only if that is cheap.
        build_seconds = _estimate_tree_build_seconds(point_count, column_count)
        min_seconds_for_trial = (1 + min(column_count, 20) / 2) * build_seconds
        if "_tree" not in vars(self) and brute_force_seconds < min_seconds_for_trial:
            return False
        for trial_size, max_ratio in _TREE_TRIALS:
            rows = np.arange(0, query_count, query_count // trial_size + 1)
            heaps = indices[rows], distances[rows]
            cost = self._tree.find_neighbors(queries[rows], excluded[rows], *heaps, self.manhattan)
            seconds = _estimate_tree_query_seconds(cost / len(rows) * query_count, column_count)
            if seconds > max_ratio * brute_force_seconds:
                return False
        return True
