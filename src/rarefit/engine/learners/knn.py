"""k-nearest neighbors (Cover and Hart 1967), by Euclidean distance between standardized rows."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.predictors.knn import KNeighborsPredictor, build_member_index
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset

_MIN_RELATIVE_WEIGHT = 1e-100  # keeps the total weight of any k neighbors positive


def fit_knn_ensemble(
    dataset: Dataset,
    subsets: Ints,
    seeds: Sequence[int],
    tie_order: Ints | None,
    *,
    neighbours: int,
) -> KNeighborsPredictor:
    """Fit one member per row of `subsets`. A training row that members share is stored once."""
    is_used = np.zeros(len(dataset), np.bool_)
    is_used[subsets] = True
    row_indices = np.flatnonzero(is_used)
    weights = np.ones(len(row_indices))
    if dataset.weights is not None:
        if neighbours == 1 and np.ptp(dataset.weights) > 0:
            raise DataError(
                "knn with neighbours=1 cannot use row weights, but the data or the method "
                "supplies them.",
                "Use several neighbors, as in knn,neighbours=5.",
            )
        relative_weights = dataset.weights[row_indices] / dataset.weights.max()
        weights = np.maximum(relative_weights, _MIN_RELATIVE_WEIGHT)
    member_count, subset_size = subsets.shape
    point_indices = (np.cumsum(is_used) - 1)[subsets].ravel()
    member_offsets, member_indices = build_member_index(
        point_indices, np.arange(member_count).repeat(subset_size)
    )
    return KNeighborsPredictor(
        dataset.x.take(row_indices).scaled,
        row_indices,
        dataset.y[row_indices],
        weights,
        member_offsets,
        member_indices,
        member_count,
        dataset.n_classes,
        neighbours,
        tie_order,
    )


KNN = Learner(
    name="knn",
    summary="Scores a row by the classes of its nearest training rows. The model file contains "
    "those rows, so share it only with people who may see them.",
    use_case="For a few numeric columns. The papers use one neighbor; more give finer scores.",
    citation="Cover and Hart 1967",
    options=(Hyperparameter("neighbours", 1, "Number of nearest neighbors that vote.", 1, 10_000),),
    function=fit_knn_ensemble,
    fits_batches=True,
    cost_model=lambda workload, **_: 1e-8 * workload.row_count * (10 + workload.column_count),
)
