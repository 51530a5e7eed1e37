"""Borderline-SMOTE (Han, Wang and Mao 2005).

1. A minority row is in the paper's DANGER set if at least half, but not all, of its m nearest
   neighbors are in other classes.
2. Run SMOTE with only those rows as seeds.
3. In variant 2, a seed may also interpolate up to halfway to its nearest row in another class.

Departure: if the DANGER set is empty, every minority row is a seed.
"""

from dataclasses import replace

import numpy as np

from rarefit.engine.components import Hyperparameter
from rarefit.engine.neighbors.search import find_nearest
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.oversampler_base import Oversampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import (
    K,
    build_smote_pairing,
    compute_majority_fraction,
    reweight_seeds,
)
from rarefit.preprocessing.dataset import Dataset

M = Hyperparameter("m", 10, "Number of neighbors that decide whether a row is borderline.", 1, 1000)


def sample_borderline_smote(
    dataset: Dataset, label: int, count: int, seed: int, *, k: int, m: int, variant: int
) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    pairs = build_smote_pairing(dataset, label, k)
    majority_fraction = compute_majority_fraction(dataset, pairs.seeds, m)
    is_borderline = (majority_fraction >= 0.5) & (majority_fraction < 1)
    pairs = reweight_seeds(
        pairs, is_borderline.astype(np.float64), "borderline-smote found no borderline row"
    )
    if variant == 2 and is_borderline.any():
        points, negatives = dataset.x.scaled, np.flatnonzero(dataset.y != label)
        nearest = negatives[find_nearest(points[negatives], points[pairs.seeds], 1).indices]
        pairs = replace(
            pairs,
            partners=np.hstack([pairs.partners, nearest]),
            max_steps=np.hstack([pairs.max_steps, np.full(nearest.shape, 0.5)]),
        )
    return pairs.draw_rows(dataset, count, seed)


BORDERLINE_SMOTE = Oversampler(
    name="borderline-smote",
    summary="SMOTE from only the rows that have at least half, but not all, of their neighbors in "
    "other classes. Falls back to plain SMOTE if there are none.",
    use_case="When the classes overlap and errors occur along the class boundary.",
    citation="Han, Wang and Mao 2005",
    options=(
        RATIO,
        K,
        M,
        Hyperparameter("variant", 1, "2 also interpolates up to halfway to another class.", 1, 2),
    ),
    function=sample_borderline_smote,
)
