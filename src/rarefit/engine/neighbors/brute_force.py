"""Exact brute-force search, for points of high intrinsic dimension.

1. For a tile of query-point pairs, compute the distances in float32 and subtract the maximum
   rounding error. This gives lower bounds, which exclude nearly every pair.
2. Compute the exact distance of each pair whose bound is not above the query's k-th distance.

Euclidean bounds are a matrix product, since |q - p|² = |q|² + |p|² - 2 q·p.
"""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.neighbors.heap import compute_distance, is_closer, push_candidate
from rarefit.runtime.jit import no_alloc_kernel

_QUERIES_PER_TILE, _POINTS_PER_TILE = 192, 512
_POINTS_PER_GROUP = 64  # whose bounds `_refine_candidates` tests in one vectorized loop
_UNROLLED_COLUMNS = 4  # per iteration of `_compute_manhattan_bounds`
_CENTER_SAMPLE_SIZE = 31
_ERROR_PER_COLUMN = 2.0**-22  # relative; twice the machine epsilon of float32
_UNDERFLOW_ERROR = 1e-30
_MAX_FLOAT32_NORM = 1e36


class BruteForceSearch:
    """`points` as float32 tiles, centered on their approximate median to reduce rounding error."""

    def __init__(self, points: Floats, manhattan: bool) -> None:
        self.points, self.manhattan = points, manhattan
        sample = np.sort(points[:: len(points) // _CENTER_SAMPLE_SIZE + 1], axis=0)
        self.center = sample[len(sample) // 2]
        padded_count = -(-len(points) // _POINTS_PER_GROUP) * _POINTS_PER_GROUP
        terms = self._build_terms(points, padded_count)
        terms[len(points) :, -1] = np.inf
        tiles = [
            terms[start : start + _POINTS_PER_TILE].T
            for start in range(0, len(terms), _POINTS_PER_TILE)
        ]
        self.tiles = [tile.copy() for tile in tiles] if manhattan else tiles

    def find_neighbors(
        self, queries: Floats, excluded: Ints, indices: Ints, distances: Floats
    ) -> None:
        """Fill the heaps `indices` and `distances`. Query q ignores the point `excluded[q]`."""
        terms = self._build_terms(queries, len(queries))
        norm_terms = terms[:, -1].astype(np.float64)
        buffer = np.empty(min(_QUERIES_PER_TILE, len(queries)) * _POINTS_PER_TILE, np.float32)
        compute_bounds = _compute_manhattan_bounds if self.manhattan else np.matmul
        with np.errstate(all="ignore"):
            if not self.manhattan:
                terms *= -2.0
                terms[:, -1] = 1.0
            for start in range(0, len(queries), _QUERIES_PER_TILE):
                rows = slice(start, start + _QUERIES_PER_TILE)
                query_terms = terms[rows]
                query_count = len(query_terms)
                query_arrays = queries[rows], norm_terms[rows], excluded[rows]
                heaps = indices[rows], distances[rows]
                for tile_index, tile in enumerate(self.tiles):
                    bounds = buffer[: query_count * tile.shape[1]].reshape(query_count, -1)
                    compute_bounds(query_terms, tile, bounds)
                    _refine_candidates(
                        bounds.reshape(query_count, -1, _POINTS_PER_GROUP),
                        self.points,
                        tile_index * _POINTS_PER_TILE,
                        self.manhattan,
                        *query_arrays,
                        *heaps,
                    )

    def _build_terms(self, points: Floats, row_count: int) -> Array:
        """Return the array that `_fill_terms` describes, padded with zeros to `row_count` rows."""
        column_count = width = points.shape[1]
        if self.manhattan:
            width = -(-column_count // _UNROLLED_COLUMNS) * _UNROLLED_COLUMNS
        terms = np.zeros((row_count, width + 1), np.float32)
        relative_error = (column_count + 8) * _ERROR_PER_COLUMN
        _fill_terms(points, self.center, relative_error, self.manhattan, terms)
        return terms


@no_alloc_kernel
def _fill_terms(
    points: Floats, center: Floats, relative_error: float, manhattan: bool, terms: Array
) -> None:
    """Write each centered point into a row of `terms`, with its norm term in the last column.

    The norm term is the point's own contribution to the lower bound of any distance: its squared
    norm (0 for Manhattan distances) minus the maximum rounding error.
    """
    factor = -relative_error if manhattan else 1.0 - relative_error
    for point in range(len(points)):
        norm = 0.0
        for column in range(len(center)):
            value = points[point, column] - center[column]
            terms[point, column] = value
            norm += abs(value) if manhattan else value * value
        # A norm that would overflow float32 gives a NaN bound, which excludes no pair.
        terms[point, -1] = norm * factor - _UNDERFLOW_ERROR if norm < _MAX_FLOAT32_NORM else np.nan


@no_alloc_kernel
def _compute_manhattan_bounds(queries: Array, tile: Array, bounds: Array) -> None:
    """Fill `bounds` (queries x points) with the Manhattan distance plus the point's norm term.

    `tile` is columns x points, and its last row holds the norm terms.
    """
    for query in range(len(queries)):
        for point in range(tile.shape[1]):
            bounds[query, point] = tile[-1, point]
        for j in range(0, len(tile) - 1, _UNROLLED_COLUMNS):
            q0, q1 = queries[query, j], queries[query, j + 1]
            q2, q3 = queries[query, j + 2], queries[query, j + 3]
            for point in range(tile.shape[1]):
                first_pair = abs(q0 - tile[j, point]) + abs(q1 - tile[j + 1, point])
                second_pair = abs(q2 - tile[j + 2, point]) + abs(q3 - tile[j + 3, point])
                bounds[query, point] += first_pair + second_pair


@no_alloc_kernel
def _refine_candidates(
    bounds: Array,
    points: Floats,
    tile_start: int,
    manhattan: bool,
    queries: Floats,
    norm_terms: Floats,
    excluded: Ints,
    indices: Ints,
    distances: Floats,
) -> None:
    """Compute the exact distance of each pair that `bounds` does not exclude, and update the heaps.

    `bounds` is queries x groups x _POINTS_PER_GROUP, for the points from `tile_start` on. It omits
    the queries' `norm_terms`.
    """
    for query in range(len(bounds)):
        limit = np.float32(distances[query, 0] - norm_terms[query])
        for group in range(bounds.shape[1]):
            all_exceed_limit = True
            for i in range(_POINTS_PER_GROUP):
                all_exceed_limit &= bounds[query, group, i] > limit
            # Points come in index order, so a later one cannot replace a candidate at distance 0.
            if all_exceed_limit or distances[query, 0] == 0:
                continue
            group_start = tile_start + group * _POINTS_PER_GROUP
            for i in range(min(_POINTS_PER_GROUP, len(points) - group_start)):
                point = group_start + i
                if bounds[query, group, i] > limit or point == excluded[query]:
                    continue
                distance = compute_distance(queries, query, points, point, manhattan)
                if is_closer(distance, point, distances[query, 0], indices[query, 0]):
                    push_candidate(indices, distances, query, indices.shape[1], point, distance)
                    limit = np.float32(distances[query, 0] - norm_terms[query])
