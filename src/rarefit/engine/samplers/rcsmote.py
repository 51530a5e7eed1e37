"""Range-controlled SMOTE (Soltanzadeh and Hashemzadeh 2021).

1. Classify each minority row by its 3 nearest neighbors: noise if all are in other classes,
   borderline if more than half are, and otherwise safe. Noise rows are not used.
2. For each synthetic row, pick a seed and a random rank up to 5. Take the seed's minority neighbor
   and its majority neighbor of that rank.
3. Per feature, `low` is the smaller of those two values, and `high` is the minority's maximum.
   Draw `step` uniformly from 0.5 to 1 times `high - low`.
4. The value is `low + step`. If that exceeds the midpoint of `high` and the majority's minimum, it
   is `high - step` instead.

Departures:
- The authors round each seed's count, so their ratio is approximate. Here each borderline row seeds
  up to 5 rows, the safe rows share the remainder, and the total is exact.
- A synthetic row takes its categories and missing values from its seed.
"""

import logging

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.engine.neighbors.search import find_nearest, find_neighbors
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.oversampler_base import (
    Oversampler,
    apportion_counts,
    build_synthetic_rows,
)
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import build_smote_pairing, compute_majority_fraction
from rarefit.preprocessing.dataset import Dataset

logger = logging.getLogger(__name__)

_NOISE_NEIGHBORS = 3
_RANGE_NEIGHBORS = 5
_MAX_ROWS_PER_BORDERLINE_SEED = 5


def sample_rcsmote(dataset: Dataset, label: int, count: int, seed: int) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    positives, negatives = np.flatnonzero(dataset.y == label), np.flatnonzero(dataset.y != label)
    majority_fraction = compute_majority_fraction(dataset, positives, _NOISE_NEIGHBORS)
    is_clean = majority_fraction < 1
    seeds, is_borderline = positives[is_clean], majority_fraction[is_clean] > 0.5
    if len(seeds) < 2:
        logger.warning(
            "rcsmote classified nearly every row as noise, so it falls back to plain SMOTE."
        )
        return build_smote_pairing(dataset, label).draw_rows(dataset, count, seed)

    rng = np.random.default_rng(seed)
    seed_indices = apportion_counts(_compute_seed_weights(is_borderline, count), count, rng)
    sources = seeds[seed_indices]
    points, raw = dataset.x.scaled, dataset.x.raw
    near_minority = seeds[find_neighbors(points[seeds], _RANGE_NEIGHBORS).indices]
    near_majority = negatives[
        find_nearest(points[negatives], points[seeds], _RANGE_NEIGHBORS).indices
    ]
    ranks = rng.integers(min(near_minority.shape[1], near_majority.shape[1]), size=count)

    high = np.fmax.reduce(raw[seeds])
    low = np.fmin(raw[near_minority[seed_indices, ranks]], raw[near_majority[seed_indices, ranks]])
    low = np.fmin(np.where(np.isnan(low), raw[sources], low), high)
    step = rng.uniform(0.5, 1, (count, 1)) * (high - low)
    midpoint = high / 2 + np.fmin.reduce(raw[negatives]) / 2
    values = np.where(low + step > midpoint, high - step, low + step)
    return SamplingPlan.from_added(sources, build_synthetic_rows(dataset, sources, values))


def _compute_seed_weights(is_borderline: Bools, count: int) -> Floats:
    """Return each seed's expected number of synthetic rows, out of `count`."""
    borderline_count, safe_count = int(is_borderline.sum()), int((~is_borderline).sum())
    borderline_total = count
    if safe_count:
        borderline_total = min(count, _MAX_ROWS_PER_BORDERLINE_SEED * borderline_count)
    return np.where(
        is_borderline,
        borderline_total / (borderline_count or 1),
        (count - borderline_total) / (safe_count or 1),
    )


RCSMOTE = Oversampler(
    name="rcsmote",
    summary="Skips noisy minority rows, generates from borderline rows first, and keeps each "
    "synthetic value in a range set by both classes. Unlike the authors' code, it meets the ratio "
    "exactly.",
    use_case="As a published baseline for noisy numeric tables.",
    citation="Soltanzadeh and Hashemzadeh 2021",
    options=(RATIO,),
    function=sample_rcsmote,
)
