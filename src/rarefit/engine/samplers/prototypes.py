"""Undersamplers that reduce each majority class to a fixed number of prototypes.

NearMiss (Mani and Zhang 2003) ranks the majority rows by mean distance to k minority rows:
- Version 1 keeps those closest to their k nearest minority rows.
- Version 2 keeps those closest to their k furthest minority rows.
- Version 3 considers only the k nearest majority rows of each minority row, and keeps those
  furthest from their k nearest minority rows.

k-means undersampling (Lin, Tsai, Hu and Jhang 2017) replaces a class by its cluster centers.
Departures: a very large class is clustered on a sample, and the centers are then computed from all
its rows. With categorical features, the row nearest each center is kept instead of the center.
"""

import logging

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.neighbors.search import find_furthest, find_nearest
from rarefit.engine.samplers.base import RATIO, Sampler, count_rows_to_keep
from rarefit.engine.samplers.cost_models import estimate_full_search_seconds
from rarefit.engine.samplers.oversampler_base import build_synthetic_rows
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.blas import get_thread_pools
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

_MAX_ROWS_PER_CLUSTER = 256  # in the sample to which k-means is fitted
# Lower bounds on sample weights, so that a cluster of zero-weight rows still has a center.
_MIN_KMEANS_WEIGHT = 1e-9
_MIN_MEAN_WEIGHT = 1e-100


def sample_near_miss(
    dataset: Dataset, learner: Learner, seed: int, *, ratio: float, version: int, k: int
) -> SamplingPlan:
    """Undersample each majority class by its distances to the rarest class."""
    points, counts = dataset.x.scaled, dataset.class_counts
    minority_points = points[counts[dataset.y] == dataset.minority_count]
    find_references = find_furthest if version == 2 else find_nearest
    keep_mask = np.ones(len(dataset), np.bool_)
    for label, target_count in enumerate(count_rows_to_keep(counts, ratio)):
        if target_count == counts[label]:
            continue
        rows = np.flatnonzero(dataset.y == label)
        keep_mask[rows] = False
        if version == 3:
            rows = rows[np.unique(find_nearest(points[rows], minority_points, k).indices)]
            if len(rows) < target_count:
                logger.warning(
                    "near-miss found only %d of %d rows; increase k.", len(rows), target_count
                )
        squared_distances = find_references(minority_points, points[rows], k).distances
        sort_keys = np.sqrt(squared_distances).sum(axis=1) * (-1 if version == 3 else 1)
        keep_mask[rows[np.argsort(sort_keys, kind="stable")[:target_count]]] = True
    return SamplingPlan.from_kept(np.flatnonzero(keep_mask))


def sample_kmeans_centers(
    dataset: Dataset, learner: Learner, seed: int, *, ratio: float
) -> SamplingPlan:
    """Replace each majority class by its k-means centers, or by the rows nearest to them."""
    counts, keep_mask, additions = dataset.class_counts, np.ones(len(dataset), np.bool_), []
    for label, target_count in enumerate(count_rows_to_keep(counts, ratio).tolist()):
        if target_count == counts[label]:
            continue
        rows = np.flatnonzero(dataset.y == label)
        keep_mask[rows] = False
        points = dataset.x.scaled[rows]
        weights = None if dataset.weights is None else dataset.weights[rows]
        clusters = _assign_clusters(points, weights, target_count, derive_seed(seed, label))
        central_rows = rows[_find_central_points(points, weights, clusters)]
        if len(central_rows) < target_count:
            logger.warning("kmeans-under found only %d distinct centers.", len(central_rows))
        if dataset.x.cardinalities.any():
            keep_mask[central_rows] = True
        else:
            centers = _compute_cluster_means(dataset.x.raw[rows], weights, clusters)
            values = build_synthetic_rows(dataset, central_rows, centers)
            additions.append(SamplingPlan.from_added(central_rows, values))
    return SamplingPlan.from_parts(np.flatnonzero(keep_mask), additions)


def _assign_clusters(points: Floats, weights: Floats | None, cluster_count: int, seed: int) -> Ints:
    """Return consecutive cluster indices. Duplicate points can leave fewer than `cluster_count`."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    sample_size = _MAX_ROWS_PER_CLUSTER * cluster_count
    rows = np.random.default_rng(seed).permutation(len(points))[:sample_size]
    sample = points[rows]
    sample_weight = None if weights is None else np.maximum(weights[rows], _MIN_KMEANS_WEIGHT)
    _, initial_indices = kmeans_plusplus(
        sample, cluster_count, sample_weight=sample_weight, random_state=seed, n_local_trials=1
    )
    # Initial centers repeat if there are too few distinct points, and scikit-learn would warn.
    initial_centers = sample[initial_indices]
    _, first_indices = np.unique(initial_centers.astype(np.float32), return_index=True, axis=0)
    initial_centers = initial_centers[np.sort(first_indices)]
    kmeans = KMeans(len(initial_centers), init=initial_centers, n_init=1)
    # With several threads, the order of summation would vary between runs.
    with get_thread_pools("openmp").limit(limits=1):
        kmeans.fit(sample.astype(np.float32), sample_weight=sample_weight)
    nearest_centers = find_nearest(kmeans.cluster_centers_, points, 1).indices[:, 0]
    return np.unique(nearest_centers, return_inverse=True)[1]


def _find_central_points(points: Floats, weights: Floats | None, clusters: Ints) -> Ints:
    """Return, for each cluster, the index of its point that is nearest to its mean."""
    centers = _compute_cluster_means(points, weights, clusters)
    squared_distances = ((points - centers[clusters]) ** 2).sum(axis=1)
    order = np.lexsort((squared_distances, clusters))
    return order[np.diff(clusters[order], prepend=-1) > 0]


def _compute_cluster_means(values: Floats, weights: Floats | None, clusters: Ints) -> Floats:
    """Return weighted means of shape (clusters, features), ignoring missing values."""
    row_weights = 1.0 if weights is None else np.maximum(weights, _MIN_MEAN_WEIGHT)
    means = []
    for column in values.T:
        cell_weights = ~np.isnan(column) * row_weights
        cluster_weights = np.bincount(clusters, cell_weights)[clusters].clip(_MIN_MEAN_WEIGHT)
        terms = np.nan_to_num(column) * (cell_weights / cluster_weights)
        means.append(np.bincount(clusters, terms))
    return np.column_stack(means)


def _estimate_kmeans_seconds(workload: Workload, *, ratio: float) -> float:
    cluster_count = min(workload.row_count, workload.minority_count / ratio)
    sample_size = min(workload.row_count, _MAX_ROWS_PER_CLUSTER * cluster_count)
    return 1 + 1e-9 * sample_size * cluster_count * (20 + workload.column_count)


NEAR_MISS = Sampler(
    name="near-miss",
    summary="Keeps the majority rows that are nearest to the rarest class.",
    use_case="To keep only the class boundary. It is sensitive to noise, so compare it with "
    "random-under.",
    citation="Mani and Zhang 2003",
    options=(
        RATIO,
        Hyperparameter(
            "version",
            1,
            "1 measures distance to the nearest positives and 2 to the furthest; 3 keeps the most "
            "distant of each positive's nearest negatives.",
            1,
            3,
        ),
        Hyperparameter("k", 3, "Number of neighbors over which distance is averaged.", 1, 1000),
    ),
    function=sample_near_miss,
    cost_model=estimate_full_search_seconds,
    faster_alternative="random-under",
)

KMEANS_UNDER = Sampler(
    name="kmeans-under",
    summary="Replaces the majority by its k-means centers. With categorical features, it keeps "
    "the original row nearest each center instead.",
    use_case="For a small sample that still covers the whole majority.",
    citation="Lin, Tsai, Hu and Jhang 2017",
    options=(RATIO,),
    function=sample_kmeans_centers,
    cost_model=_estimate_kmeans_seconds,
    faster_alternative="random-under",
)
