"""A max-heap of each query's k nearest candidates so far, with the furthest at index 0.

`indices` and `distances` are queries x k, and row q of both is the heap of query q. Every search
algorithm measures with `compute_distance` and orders with `is_closer`, so their results are
bit-identical.
"""

from rarefit.arrays import Floats, Ints
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel


@jit_subroutine
def compute_distance(
    queries: Floats, query: int, points: Floats, point: int, manhattan: bool
) -> float:
    """Return the Manhattan or squared Euclidean distance of `queries[query]` to `points[point]`."""
    distance = 0.0
    for column in range(points.shape[1]):
        difference = abs(queries[query, column] - points[point, column])
        distance += difference if manhattan else difference * difference
    return distance


@jit_subroutine
def is_closer(distance: float, point: int, other_distance: float, other_point: int) -> bool:
    """Compare two candidates by distance, with ties to the lower index."""
    return (distance < other_distance) | ((distance == other_distance) & (point < other_point))


@jit_subroutine
def push_candidate(
    indices: Ints, distances: Floats, query: int, heap_size: int, point: int, distance: float
) -> None:
    """Replace the root of the heap of `query` by `point`, and sift it down."""
    parent, child = 0, 1
    while child < heap_size:
        if child + 1 < heap_size:
            child += is_closer(
                distances[query, child],
                indices[query, child],
                distances[query, child + 1],
                indices[query, child + 1],
            )
        if not is_closer(distance, point, distances[query, child], indices[query, child]):
            break
        indices[query, parent] = indices[query, child]
        distances[query, parent] = distances[query, child]
        parent, child = child, 2 * child + 1
    indices[query, parent], distances[query, parent] = point, distance


@no_alloc_kernel
def sort_heaps(indices: Ints, distances: Floats) -> None:
    """Sort each heap in place, nearest first."""
    for query in range(len(indices)):
        for last in range(indices.shape[1] - 1, 0, -1):
            point, distance = indices[query, last], distances[query, last]
            indices[query, last], distances[query, last] = indices[query, 0], distances[query, 0]
            push_candidate(indices, distances, query, last, point, distance)


@no_alloc_kernel
def push_candidates(
    indices: Ints, distances: Floats, excluded: Ints, first_point: int, tile_distances: Floats
) -> None:
    """Offer each heap the points from `first_point` on, except the point `excluded[query]`.

    `tile_distances` is queries x those points.
    """
    k = indices.shape[1]
    for query in range(len(indices)):
        for i in range(tile_distances.shape[1]):
            point, distance = first_point + i, tile_distances[query, i]
            is_candidate = is_closer(distance, point, distances[query, 0], indices[query, 0])
            if is_candidate and point != excluded[query]:
                push_candidate(indices, distances, query, k, point, distance)


@no_alloc_kernel
def compute_distance_matrix(
    queries: Floats, point_columns: Floats, manhattan: bool, distances: Floats
) -> None:
    """Fill `distances` (queries x points) as `compute_distance` would.

    `point_columns` is columns x points, so that the inner loop vectorizes.
    """
    for query in range(len(queries)):
        for point in range(distances.shape[1]):
            distances[query, point] = 0.0
        for column in range(len(point_columns)):
            value = queries[query, column]
            for point in range(distances.shape[1]):
                difference = abs(value - point_columns[column, point])
                distances[query, point] += difference if manhattan else difference * difference
