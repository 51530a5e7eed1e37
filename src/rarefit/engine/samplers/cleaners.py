"""Tomek links (Tomek 1976) and edited nearest neighbors, or ENN (Wilson 1972).

- A Tomek link is a pair of mutual nearest neighbors with different labels. Its rows are removed.
- ENN removes each row whose k nearest neighbors disagree with its label.

Neither removes rows of the rarest class, unless an earlier sampler oversampled it. Then they clean
every class, as in Batista, Prati and Monard (2004). They remove the same rows as imbalanced-learn
does on standardized features, except that a row with duplicates is never its own neighbor.
"""

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.neighbors.search import NeighborIndex, find_neighbors
from rarefit.engine.samplers.cleaner_base import Cleaner, select_removable_rows
from rarefit.engine.samplers.cost_models import estimate_full_search_seconds
from rarefit.preprocessing.dataset import Dataset

NEIGHBORS = Hyperparameter("k", 3, "Number of neighbors that vote on a row's class.", 1, 1000)
AGREE = Hyperparameter(
    "agree",
    "all",
    "How many neighbors must share a row's class for it to be kept.",
    choices=("all", "most"),
)


def find_tomek_links(dataset: Dataset, original_counts: Ints, seed: int) -> Bools:
    """Return a mask of the removable rows that are in a Tomek link."""
    index, y = NeighborIndex(dataset.x.scaled), dataset.y
    # Every link has a row outside the largest class, so only those rows need to be queried.
    rows = np.flatnonzero(y != dataset.class_counts.argmax())
    neighbors = index.find_neighbors(1, rows).indices[:, 0]
    labels_differ = y[rows] != y[neighbors]
    rows, neighbors = rows[labels_differ], neighbors[labels_differ]
    is_mutual = index.find_neighbors(1, neighbors).indices[:, 0] == rows
    is_linked = np.zeros(len(dataset), np.bool_)
    is_linked[rows[is_mutual]] = is_linked[neighbors[is_mutual]] = True
    return is_linked & select_removable_rows(dataset, original_counts)


def find_enn_rows(
    dataset: Dataset, original_counts: Ints, seed: int, *, k: int, agree: str
) -> Bools:
    """Return a mask of the removable rows whose neighbors disagree with their label."""
    neighbor_labels = dataset.y[find_neighbors(dataset.x.scaled, k).indices]
    agreeing_counts = (neighbor_labels == dataset.y[:, None]).sum(axis=1)
    required_counts = neighbor_labels.shape[1]
    if agree == "most":  # as many as have the most frequent label
        required_counts = np.max(
            [(neighbor_labels == labels[:, None]).sum(axis=1) for labels in neighbor_labels.T],
            axis=0,
        )
    return (agreeing_counts < required_counts) & select_removable_rows(dataset, original_counts)


TOMEK = Cleaner(
    name="tomek",
    summary="Removes the majority row of each pair of mutual nearest neighbors in different "
    "classes. After an oversampler, it removes both rows.",
    use_case="To clean the class boundary lightly, often as smote+tomek. It does not balance.",
    citation="Tomek 1976",
    function=find_tomek_links,
    cost_model=estimate_full_search_seconds,
)

ENN = Cleaner(
    name="enn",
    summary="Removes each majority row whose nearest neighbors disagree with its class. After an "
    "oversampler, it cleans every class.",
    use_case="To remove overlap and mislabeled rows, often as smote+enn. It does not balance.",
    citation="Wilson 1972",
    options=(NEIGHBORS, AGREE),
    function=find_enn_rows,
)
