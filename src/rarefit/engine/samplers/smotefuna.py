"""SMOTEFUNA (Tarawneh, Hassanat, Almohammadi, Chetverikov and Bellinger 2020).

1. Pick a random minority row (the seed), and find its furthest neighbor in that class.
2. Draw a candidate uniformly from the axis-aligned box that the two rows span.
3. Accept the candidate unless a row of another class is nearer to it than every minority row.

Distances are Manhattan, between standardized rows.

Departures:
- A synthetic row takes its categories and missing values from its seed.
- Sampling stops after 50 candidates per requested row, even if too few were accepted.
"""

import logging

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Workload
from rarefit.engine.neighbors.search import NeighborIndex, estimate_search_seconds, find_furthest
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.oversampler_base import Oversampler, build_synthetic_rows
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset

logger = logging.getLogger(__name__)

_MAX_CANDIDATES_PER_ROW = 50
_MAX_BATCH_CELLS = 1 << 22
_EXTRA_CANDIDATES = 16  # per batch, beyond the number expected to be enough
_PREFILTER_STRIDE = 12


def sample_smotefuna(dataset: Dataset, label: int, count: int, seed: int) -> SamplingPlan:
    """Generate up to `count` synthetic rows of class `label`."""
    rng, raw, points = np.random.default_rng(seed), dataset.x.raw, dataset.x.scaled
    rows, negative_points = np.flatnonzero(dataset.y == label), points[dataset.y != label]
    positive_index = NeighborIndex(points[rows], manhattan=True)
    # Most rejected candidates are near many negatives, so a subsample is searched first.
    negative_indexes = [
        NeighborIndex(negative_points[::stride], manhattan=True)
        for stride in (_PREFILTER_STRIDE, 1)
    ]
    furthest = find_furthest(positive_index.points, positive_index.points, 1, manhattan=True)
    furthest_rows = rows[furthest.indices[:, 0]]

    max_candidates = _MAX_CANDIDATES_PER_ROW * count
    max_batch_size = _MAX_BATCH_CELLS // points.shape[1] + 1
    batches, accepted_count, candidate_count = [], 0, 0
    while accepted_count < count and candidate_count < max_candidates:
        # Size the batch by the acceptance rate so far.
        remaining = count - accepted_count
        required = remaining * (candidate_count + 1) // (accepted_count + 1) + _EXTRA_CANDIDATES
        batch_size = min(required, max_candidates - candidate_count, max_batch_size)
        seed_indices = rng.integers(len(rows), size=batch_size)
        sources = rows[seed_indices]
        start, end = raw[sources], raw[furthest_rows[seed_indices]]
        steps = rng.random(start.shape)
        values = build_synthetic_rows(
            dataset, sources, start + np.nan_to_num(steps * end - steps * start)
        )
        candidates = dataset.x.with_values(values).scaled
        accepted = _filter_candidates(candidates, positive_index, negative_indexes)[:remaining]
        batches.append(SamplingPlan.from_added(sources[accepted], values[accepted]))
        accepted_count += len(accepted)
        candidate_count += batch_size
    if accepted_count < count:
        logger.warning("smotefuna generated only %d of %d synthetic rows.", accepted_count, count)
    return SamplingPlan.from_parts(np.empty(0, np.int64), batches)


def _filter_candidates(
    candidates: Floats, positive_index: NeighborIndex, negative_indexes: list[NeighborIndex]
) -> Ints:
    """Return the indices of the `candidates` with no negative nearer than the nearest positive."""
    positive_distances = positive_index.find_nearest(candidates, 1).distances[:, 0]
    accepted = np.arange(len(candidates))
    for index in negative_indexes:
        nearer = index.find_nearest(candidates[accepted], 1, positive_distances[accepted])
        accepted = accepted[nearer.indices[:, 0] < 0]  # -1 if none is within that distance
    return accepted


def _estimate_seconds(workload: Workload, **_: object) -> float:
    candidate_count, column_count = 4 * workload.row_count, workload.column_count
    search_seconds = estimate_search_seconds(workload.row_count, candidate_count, column_count)
    return 5e-8 * candidate_count * column_count + search_seconds


SMOTEFUNA = Oversampler(
    name="smotefuna",
    summary="Draws synthetic rows from the box between a minority row and the furthest row of its "
    "class, and keeps those whose nearest original row is in that class. It can miss the ratio.",
    use_case="For more varied synthetic rows than SMOTE's, on small tables.",
    citation="Tarawneh, Hassanat, Almohammadi, Chetverikov and Bellinger 2020",
    options=(RATIO,),
    function=sample_smotefuna,
    cost_model=_estimate_seconds,
)
