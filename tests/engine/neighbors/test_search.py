import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefit.engine.neighbors.search import (
    NeighborIndex,
    find_furthest,
    find_nearest,
    find_neighbors,
)
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config


def compute_reference_distances(points, queries, power=2):
    distances = np.zeros((len(queries), len(points)))
    for column in range(points.shape[1]):
        distances += np.abs(queries[:, column, None] - points[:, column]) ** power
    return distances


def select_k_smallest(distances, k):
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


@pytest.fixture(params=["kdtree", "brute force"])
def forced_algorithm(request, monkeypatch):
    monkeypatch.setattr(NeighborIndex, "_is_tree_faster", lambda *_: request.param == "kdtree")


POINT_GENERATORS = {
    "normal": lambda rng: rng.normal(size=(700, 5)),
    "ties": lambda rng: rng.integers(0, 2, (700, 4)).astype(float),
    "identical": lambda rng: np.ones((300, 2)),
    "far from the origin": lambda rng: 1e9 + rng.normal(size=(300, 3)),
    "two distant clusters": lambda rng: (
        rng.normal(size=(300, 3)) + 1e7 * (rng.random((300, 1)) < 0.5)
    ),
    "float32 overflow": lambda rng: 1e39 * rng.normal(size=(100, 3)),
    "float32 underflow": lambda rng: 1e-25 * rng.normal(size=(100, 3)),
    "powers of two": lambda rng: 2.0 ** np.arange(400)[:, None],
}


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize("k", [1, 7, 90])
@pytest.mark.parametrize("distribution", POINT_GENERATORS)
def test_search_is_exact_with_ties_to_lower_index(forced_algorithm, distribution, k, manhattan):
    points = POINT_GENERATORS[distribution](np.random.default_rng(0))
    distances = compute_reference_distances(points, points, 1 if manhattan else 2)
    np.fill_diagonal(distances, np.inf)
    expected_indices = select_k_smallest(distances, k)
    neighbors = NeighborIndex(points, manhattan=manhattan).find_neighbors(k)
    assert np.array_equal(neighbors.indices, expected_indices)
    assert np.array_equal(neighbors.distances, np.take_along_axis(distances, expected_indices, 1))


@settings(max_examples=40)
@given(st.integers(1, 80), st.integers(1, 6), st.integers(1, 100), st.booleans())
def test_find_nearest_is_exact_for_any_size(point_count, column_count, k, manhattan):
    rng = np.random.default_rng(point_count)
    points = rng.integers(-2, 3, (point_count, column_count))
    queries = rng.integers(-2, 3, (9, column_count))
    distances = compute_reference_distances(points, queries, 1 if manhattan else 2)
    neighbors = NeighborIndex(points, manhattan=manhattan).find_nearest(queries, k)
    assert np.array_equal(neighbors.indices, select_k_smallest(distances, k))


def test_neighbors_include_duplicates_and_exclude_the_query_point():
    points = np.array([[0.0], [0.0], [0.0], [5.0]])
    assert find_neighbors(points, 9, np.array([1, 3])).indices.tolist() == [[0, 2, 3], [0, 1, 2]]
    assert find_neighbors(points[:1], 3).indices.shape == (1, 0)


def test_distance_bound_is_exclusive(forced_algorithm):
    index = NeighborIndex(np.array([[0.0], [2.0], [3.0]]))
    neighbors = index.find_nearest(np.zeros((1, 1)), 3, np.array([4.0]))
    assert neighbors.indices.tolist() == [[0, -1, -1]]


def test_find_furthest_is_exact():
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(600, 3)), rng.normal(size=(300, 3))
    expected = select_k_smallest(-compute_reference_distances(points, queries, 1), 2)
    assert np.array_equal(find_furthest(points, queries, 2, manhattan=True).indices, expected)


@pytest.mark.parametrize("column_count", [2, 30])
def test_result_is_independent_of_thread_count(column_count):
    points = np.random.default_rng(0).normal(size=(6000, column_count)).round(1)
    with use_parallel_config(ParallelConfig(1)):
        single_thread_indices = find_neighbors(points, 3).indices
    with use_parallel_config(ParallelConfig(3)):
        assert np.array_equal(find_neighbors(points, 3).indices, single_thread_indices)
    expected = select_k_smallest(compute_reference_distances(points, points[:50]), 4)
    assert np.array_equal(find_nearest(points, points[:50], 4).indices, expected)
