"""Overlap-based undersampling, or OBU (Vuttipittayamongkol, Elyan, Petrovski and Jayne 2018).

1. Cluster all rows into two fuzzy c-means clusters.
2. Remove each negative whose membership in the negative cluster is at most `cut`.

Departure: the authors try each cluster as the positive one and choose by sensitivity on the test
set, which leaks test labels. Here the positive cluster is the one in which the positives have a
higher mean membership than the negatives.
"""

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.samplers.cleaner_base import Cleaner, iter_minority_splits
from rarefit.preprocessing.dataset import Dataset

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-5  # on the largest change in a membership
_MIN_SQUARED_DISTANCE = 1e-12


def find_overlapping_rows(
    dataset: Dataset, original_counts: Ints, seed: int, *, cut: float
) -> Bools:
    """Return a mask of the negatives to remove."""
    membership = compute_fuzzy_memberships(dataset.x.scaled, seed)
    is_removed = np.zeros(len(dataset), np.bool_)
    for is_positive, is_negative in iter_minority_splits(dataset, original_counts):
        is_positive_cluster = membership[is_positive].mean() > membership[is_negative].mean()
        negative_membership = 1 - membership if is_positive_cluster else membership
        is_removed |= is_negative & (negative_membership <= cut)
    return is_removed


def compute_fuzzy_memberships(points: Floats, seed: int) -> Floats:
    """Return each row's membership in the first of two fuzzy c-means clusters (Bezdek 1981)."""
    membership = np.random.default_rng(seed).random(len(points))
    squared_norms = np.einsum("ij,ij->i", points, points)
    for _ in range(_MAX_ITERATIONS):
        weights = np.square([membership, 1 - membership])
        centers = weights @ points / weights.sum(axis=1, keepdims=True)
        center_norms = (centers**2).sum(axis=1, keepdims=True)
        squared_distances = squared_norms - 2 * centers @ points.T + center_norms
        to_first, to_second = np.maximum(squared_distances, _MIN_SQUARED_DISTANCE)
        membership, previous = to_second / (to_first + to_second), membership
        if np.abs(membership - previous).max() < _TOLERANCE:
            break
    return membership


OBU = Cleaner(
    name="obu",
    summary="Splits the rows into two fuzzy clusters, and removes the negatives with a low "
    "membership in the negative one. Clusters are matched to classes on the training rows.",
    use_case="When the positives lie in one region of the feature space. It runs in linear time.",
    citation="Vuttipittayamongkol, Elyan, Petrovski and Jayne 2018",
    options=(
        Hyperparameter("cut", 0.45, "Membership that a negative must exceed to be kept.", 0, 1),
    ),
    function=find_overlapping_rows,
    cost_model=lambda workload, **_: 2e-7 * workload.row_count * workload.column_count,
    faster_alternative=None,
)
