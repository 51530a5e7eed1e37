"""NKSMOTE (Wang and Chen 2018, as used by Zhou et al. 2023), reconstructed from summaries.

1. Find each minority row's k nearest neighbors of any class, in the kernel's feature space.
2. Weight the row by 1 + its number of neighbors in other classes. If all k are, the row is noise,
   and has weight 0.
3. Interpolate toward a random neighbor, and at most halfway if it is in another class.

An RBF kernel ranks neighbors as Euclidean distance does, so that distance is used for it.
"""

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.components import Hyperparameter
from rarefit.engine.neighbors.search import find_nearest_by_metric, find_neighbors
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.interpolation import InterpolationPairs
from rarefit.engine.samplers.oversampler_base import Oversampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import K, build_smote_pairing, reweight_seeds
from rarefit.preprocessing.dataset import Dataset

KERNEL = Hyperparameter("kernel", "rbf", "Kernel for the neighbor search.", choices=("rbf", "poly"))


def build_nksmote_pairing(
    dataset: Dataset, label: int, k: int = 5, kernel: str = "rbf"
) -> InterpolationPairs:
    """Pair and weight the rows of class `label`. Fall back to plain SMOTE if all are noise."""
    rows, points = np.flatnonzero(dataset.y == label), dataset.x.scaled
    if kernel == "rbf":
        neighbors = find_neighbors(points, k, rows)
    else:
        neighbors = find_nearest_by_metric(_compute_poly_distances, points, points[rows], k, rows)
    is_negative = dataset.y[neighbors.indices] != label
    weights = np.where(is_negative.all(axis=1), 0.0, is_negative.sum(axis=1) + 1.0)
    if not weights.any():
        pairs = build_smote_pairing(dataset, label, k)
        return reweight_seeds(pairs, weights, "nksmote classified every row as noise")
    return InterpolationPairs(rows, weights, neighbors.indices, np.where(is_negative, 0.5, 1.0))


def _compute_poly_distances(x: Floats, y: Floats) -> Floats:
    """Return K(x,x) - 2 K(x,y) + K(y,y) for all row pairs, with K(x,y) = (x·y / features + 1)²."""
    dot_products = (x * x).sum(axis=1)[:, None], x @ y.T, (y * y).sum(axis=1)
    k_xx, k_xy, k_yy = ((product / x.shape[1] + 1) ** 2 for product in dot_products)
    return k_xx - 2 * k_xy + k_yy


def sample_nksmote(
    dataset: Dataset, label: int, count: int, seed: int, *, k: int, kernel: str
) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    return build_nksmote_pairing(dataset, label, k, kernel).draw_rows(dataset, count, seed)


NKSMOTE = Oversampler(
    name="nksmote",
    summary="SMOTE with neighbors of any class, found in a kernel space. Rows with more neighbors "
    "in other classes generate more rows, unless all are. Reconstructed from summaries.",
    use_case="To add minority rows along the class boundary while skipping outliers.",
    citation="Wang and Chen 2018; Zhou et al. 2023",
    options=(RATIO, K, KERNEL),
    function=sample_nksmote,
)
