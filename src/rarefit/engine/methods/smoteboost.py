"""SMOTEBoost (Chawla et al. 2003): AdaBoost, with new SMOTE rows in each round.

The synthetic rows are dropped before a member is evaluated.

Departure: the paper uses AdaBoost.M2, and this uses discrete AdaBoost.
"""

from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.boosting import (
    ROUNDS,
    BoostingLoop,
    BoostingMethod,
    estimate_round_seconds,
    extend_weights,
)
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.samplers.cost_models import estimate_minority_search_seconds
from rarefit.engine.samplers.smote import K, build_smote_pairing
from rarefit.preprocessing.dataset import Dataset


def fit_smoteboost(
    dataset: Dataset, learner: Learner, seed: int, *, rounds: int, synthetic: int, k: int
) -> Predictor:
    pairs = build_smote_pairing(dataset, dataset.classes_by_rarity[0], k)

    def oversample_round(weighted: Dataset, seed: int) -> Dataset:
        return extend_weights(pairs.append_rows(weighted, synthetic, seed), len(dataset))

    return BoostingLoop(resample=oversample_round).fit(dataset, learner, seed, rounds)


def _estimate_seconds(workload: Workload, *, rounds: int, synthetic: int, **_: object) -> float:
    round_seconds = estimate_round_seconds(workload, workload.row_count + synthetic)
    return estimate_minority_search_seconds(workload) + 2 * rounds * round_seconds


SMOTEBOOST = BoostingMethod(
    name="smoteboost",
    summary="AdaBoost in which each member is also trained on new synthetic positives from SMOTE.",
    use_case="On small tables, where AdaBoost has too few positives to learn their distribution.",
    citation="Chawla, Lazarevic, Hall and Bowyer 2003",
    options=(
        ROUNDS,
        Hyperparameter("synthetic", 100, "Synthetic rows per round.", 1, 10_000_000),
        K,
    ),
    function=fit_smoteboost,
    cost_model=_estimate_seconds,
    faster_alternative="rusboost",
)
