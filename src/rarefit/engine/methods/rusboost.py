"""RUSBoost (Seiffert et al. 2010): AdaBoost, with each member trained on a balanced subset.

Each member is evaluated on all rows. One that is no better than chance is discarded, and boosting
continues with a new subset.
"""

from dataclasses import replace

from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.boosting import (
    BoostingLoop,
    BoostingMethod,
    estimate_round_seconds,
    normalize_weights,
)
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.base import Predictor
from rarefit.preprocessing.dataset import Dataset


def fit_rusboost(dataset: Dataset, learner: Learner, seed: int, *, rounds: int) -> Predictor:
    partitioner = StratifiedPartitioner.from_minority_size(dataset)

    def undersample_round(weighted: Dataset, seed: int) -> Dataset:
        subset = weighted.take(partitioner.draw_subsets([seed])[0])
        return replace(subset, weights=normalize_weights(subset))

    loop = BoostingLoop(resample=undersample_round, continues_after_discard=True)
    return loop.fit(dataset, learner, seed, rounds)


RUSBOOST = BoostingMethod(
    name="rusboost",
    summary="AdaBoost in which each member is trained on every positive and as many random "
    "negatives, then evaluated on all rows.",
    use_case="For boosting on a large table, where it is by far the fastest boosting method.",
    citation="Seiffert et al. 2010",
    function=fit_rusboost,
    cost_model=lambda workload, rounds: (
        rounds * estimate_round_seconds(workload, 2 * workload.minority_count)
    ),
    balances_classes=True,
)
