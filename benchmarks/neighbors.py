"""rarefit's k-d tree beside scipy.spatial.KDTree: build, then find every point's nearest others.

Times are process CPU seconds on one thread. "Same indices" is the fraction of queries for which
SciPy's result equals the exact one with ties to the lower index. rarefit's result is checked
against an exhaustive search. Import times come from new processes, with a warm kernel cache.

Usage: python benchmarks/neighbors.py
"""

import os
import subprocess
import sys
import time

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from rarefit.engine.neighbors.heap import sort_heaps
from rarefit.engine.neighbors.kdtree import KdTree

K = 5
CHECKED_QUERY_COUNT = 100
# Distribution, rows, columns. "integers" and "binary" have many tied distances.
CASES = [
    ("normal", 2_000, 4),
    ("normal", 50_000, 3),
    ("normal", 10_000, 8),
    ("normal", 3_000, 16),
    ("lognormal", 20_000, 6),
    ("integers", 30_000, 4),
    ("binary", 10_000, 16),
]
# Each runs after numpy and numba are imported, since brute-force search needs them in any case.
FIRST_SEARCHES = {
    "rarefit": "from rarefit.engine.neighbors.kdtree import KdTree; "
    "KdTree(x).find_neighbors(x, np.arange(99), np.full((99, 1), 99), "
    "np.full((99, 1), np.inf), False)",
    "SciPy": "from scipy.spatial import KDTree; KDTree(x).query(x, 2)",
}


def generate_points(distribution, row_count, column_count):
    rng, shape = np.random.default_rng(0), (row_count, column_count)
    match distribution:
        case "normal":
            return rng.normal(size=shape)
        case "lognormal":
            return rng.lognormal(sigma=1.5, size=shape)
        case "integers":
            return rng.integers(8, size=shape).astype(float)
        case _:
            return (rng.random(shape) < 0.15).astype(float)


def search_rarefit(points, manhattan):
    tree = KdTree(points)
    indices, distances = np.full((len(points), K), len(points)), np.full((len(points), K), np.inf)
    tree.find_neighbors(tree.points, tree.order, indices, distances, manhattan)
    sort_heaps(indices, distances)
    return indices[np.argsort(tree.order)]


def search_scipy(points, manhattan):
    """Return K + 1 neighbors, since SciPy cannot exclude the query point."""
    tree = KDTree(points)
    # Both searches take the queries in their tree's order, which is faster.
    indices = tree.query(points[tree.indices], K + 1, p=1 if manhattan else 2)[1]
    return indices[np.argsort(tree.indices)]


def search_exhaustively(points, query_indices, manhattan):
    distances = cdist(points[query_indices], points, "cityblock" if manhattan else "sqeuclidean")
    distances[np.arange(len(query_indices)), query_indices] = np.inf
    return np.argsort(distances, axis=1, kind="stable")[:, :K]


def measure_cpu_seconds(search, *arguments):
    """Return the lowest CPU time of three calls, and the result."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = search(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def measure_first_search_seconds(statement):
    """Return the lowest CPU time of `statement` in three new processes."""
    program = (
        "import time, numpy as np; from rarefit.engine.neighbors.heap import sort_heaps; "
        "x = np.random.default_rng(0).random((99, 2)); "
        "sort_heaps(np.zeros((1, 1), int), np.zeros((1, 1))); "
        f"start = time.process_time(); {statement}; print(time.process_time() - start)"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-c", program]
    return min(float(subprocess.check_output(command, env=environment)) for _ in range(3))


def main():
    print("| Data | Rows | Columns | Metric | rarefit | SciPy | Ratio | Same indices |")
    print("|---" * 8 + "|")
    ratios = []
    for distribution, row_count, column_count in CASES:
        points = generate_points(distribution, row_count, column_count)
        query_indices = np.arange(0, row_count, row_count // CHECKED_QUERY_COUNT)
        for metric, manhattan in ("Euclidean", False), ("Manhattan", True):
            seconds, indices = measure_cpu_seconds(search_rarefit, points, manhattan)
            scipy_seconds, scipy_indices = measure_cpu_seconds(search_scipy, points, manhattan)
            expected = search_exhaustively(points, query_indices, manhattan)
            np.testing.assert_array_equal(indices[query_indices], expected)
            scipy_others = [row[row != query][:K] for query, row in enumerate(scipy_indices)]
            agreement = (scipy_others == indices).all(axis=1).mean()
            ratios.append(scipy_seconds / seconds)
            print(
                f"| {distribution} | {row_count:,} | {column_count} | {metric} | {seconds:.3f} s "
                f"| {scipy_seconds:.3f} s | {ratios[-1]:.1f} | {agreement:.1%} |",
                flush=True,
            )
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.2f}")
    for name, statement in FIRST_SEARCHES.items():
        print(f"Import and first search, {name}: {measure_first_search_seconds(statement):.3f} s")


if __name__ == "__main__":
    main()
