"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer 2002).

1. Find each minority row's k nearest neighbors in its own class.
2. For each synthetic row, take a minority row (the seed) and one of its neighbors at random.
3. Draw a uniformly random point on the line segment between them.

Departures:
- Distances are between standardized rows, with categories one-hot encoded.
- A synthetic row takes its categories and missing values from its seed. The paper's SMOTE-NC takes
  a vote among the neighbors, which can give combinations that never occur.
"""

import logging
from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.neighbors.search import find_neighbors
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.cost_models import estimate_minority_search_seconds
from rarefit.engine.samplers.interpolation import InterpolationPairs
from rarefit.engine.samplers.oversampler_base import Oversampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset

logger = logging.getLogger(__name__)

K = Hyperparameter("k", 5, "Number of neighbors to interpolate toward.", 1, 1000)


def build_smote_pairing(dataset: Dataset, label: int, k: int = 5) -> InterpolationPairs:
    """Pair each row of class `label` with its k nearest in that class, or itself if alone."""
    rows = np.flatnonzero(dataset.y == label)
    if len(rows) == 1:
        return InterpolationPairs(rows, np.ones(1), rows[:, None], np.ones((1, 1)))
    if k >= len(rows):
        logger.warning(
            "k is reduced from %d to %d, because a class has %d rows.", k, len(rows) - 1, len(rows)
        )
    partners = rows[find_neighbors(dataset.x.take(rows).scaled, k).indices]
    return InterpolationPairs(rows, np.ones(len(rows)), partners, np.ones(partners.shape))


def compute_majority_fraction(dataset: Dataset, row_indices: Ints, k: int) -> Floats:
    """Return, for each row, the fraction of its k nearest neighbors that are in other classes."""
    neighbors = find_neighbors(dataset.x.scaled, k, row_indices).indices
    return (dataset.y[neighbors] != dataset.y[row_indices, None]).mean(axis=1)


def reweight_seeds(
    pairs: InterpolationPairs, weights: Floats, fallback_reason: str
) -> InterpolationPairs:
    """Replace the seeds' weights. If all `weights` are 0, log `fallback_reason` and do not."""
    if weights.any():
        return replace(pairs, weights=weights)
    logger.warning("%s, so it falls back to plain SMOTE.", fallback_reason)
    return pairs


def sample_smote(dataset: Dataset, label: int, count: int, seed: int, *, k: int) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    return build_smote_pairing(dataset, label, k).draw_rows(dataset, count, seed)


SMOTE = Oversampler(
    name="smote",
    summary="Adds synthetic rows on the line between a minority row and one of its nearest "
    "neighbors in that class. Categories and missing values come from the first row.",
    use_case="As the standard oversampler, when a learner does not support class weights.",
    citation="Chawla, Bowyer, Hall and Kegelmeyer 2002",
    options=(RATIO, K),
    function=sample_smote,
    cost_model=estimate_minority_search_seconds,
)
