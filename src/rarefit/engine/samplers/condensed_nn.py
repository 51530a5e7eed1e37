"""The condensed nearest neighbor rule (Hart 1968), applied to each larger class.

1. Start with the rarest class, and one random row of the larger class.
2. Visit the larger class's rows in order. Keep a row if the rows kept so far misclassify it.

Hart repeats step 2 until it adds no row. One pass is enough here: only rows of the larger class
are added, so a row that was classified correctly stays so.

It ignores sample weights. imbalanced-learn keeps the same rows if the larger class comes first in
the table. Otherwise it skips some misclassified rows, as it confuses two kinds of row index.
"""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.engine.components import Workload
from rarefit.engine.neighbors.search import (
    compute_distances,
    estimate_search_seconds,
    find_nearest,
)
from rarefit.engine.samplers.cleaner_base import Cleaner, iter_minority_splits
from rarefit.engine.samplers.cleaners import NEIGHBORS
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices

CONDENSING_NEIGHBORS = replace(NEIGHBORS, default=1)
_BLOCK_ROWS = 1024  # that are classified in one search


def find_redundant_rows(dataset: Dataset, original_counts: Ints, seed: int, *, k: int) -> Bools:
    """Return a mask of the rows of the larger classes that the kept rows classify correctly."""
    is_rarest, is_removed = next(iter_minority_splits(dataset, original_counts))
    minority_points, rng = dataset.x.scaled[is_rarest], np.random.RandomState(seed)
    for label in np.unique(dataset.y[is_removed]):
        rows = np.flatnonzero(dataset.y == label)
        points = dataset.x.scaled[rows]
        # A row is classified correctly if `vote_count` kept rows are within its radius, which
        # admits too few minority rows to outvote them. A tied vote goes to the lower label.
        vote_count = (k + 1) // 2 if label < dataset.y[is_rarest][0] else k // 2 + 1
        minority_rank = k - vote_count + 1
        radii = np.full(len(rows), np.inf)
        if minority_rank <= len(minority_points):
            radii = find_nearest(minority_points, points, minority_rank).distances[:, -1]
        is_kept = np.zeros(len(rows), np.bool_)
        is_kept[rng.randint(len(rows), size=max(1, k - len(minority_points)))] = True
        for block in make_slices(len(rows), _BLOCK_ROWS):
            _condense_block(points, radii, vote_count, block, is_kept)
        is_removed[rows[is_kept]] = False
    return is_removed


def _condense_block(
    points: Floats, radii: Floats, vote_count: int, block: slice, is_kept: Bools
) -> None:
    """Set `is_kept` for each row of `block` that has too few kept rows within its radius."""
    distances = find_nearest(points[is_kept], points[block], vote_count).distances
    votes = (distances < radii[block, None]).sum(axis=1)
    is_candidate = (votes < vote_count) & ~is_kept[block]
    rows, votes = block.start + np.flatnonzero(is_candidate), votes[is_candidate]
    gets_vote = compute_distances(points[rows], points[rows]) < radii[rows]  # voter x candidate
    for index, row in enumerate(rows):
        if votes[index] < vote_count:
            is_kept[row] = True
            votes += gets_vote[index]


def _estimate_seconds(workload: Workload, **_: object) -> float:
    """Estimate a search of the minority and of the kept rows, from every row."""
    point_count = min(workload.row_count, 4 * workload.minority_count)
    search_seconds = estimate_search_seconds(point_count, _BLOCK_ROWS, workload.column_count)
    return (0.002 + search_seconds) * workload.row_count / _BLOCK_ROWS


CONDENSED_NN = Cleaner(
    name="condensed-nn",
    summary="Passes once over the majority, and keeps a row only if the rows kept so far "
    "misclassify it.",
    use_case="To keep mainly the class boundary. It also keeps noise.",
    citation="Hart 1968",
    options=(CONDENSING_NEIGHBORS,),
    function=find_redundant_rows,
    cost_model=_estimate_seconds,
    is_condensing=True,
)
