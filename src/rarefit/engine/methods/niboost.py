"""NIBoost (Wang, Chen and Wang 2019), reconstructed from the summary in Zhou et al. 2023.

Each round balances the classes with new NKSMOTE rows, fits a member, and evaluates it on the
original and synthetic rows together.

The summary gives no formulas for its two weight updates. Here synthetic rows get the mean weight,
and the update by predicted and actual class is RareBoost's.
"""

from rarefit.engine.components import Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.boosting import (
    ROUNDS,
    Alphas,
    BoostingLoop,
    BoostingMethod,
    WeightedConfusion,
    estimate_round_seconds,
    extend_weights,
)
from rarefit.engine.methods.rareboost import compute_precision_alphas
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.samplers.cost_models import estimate_full_search_seconds
from rarefit.engine.samplers.nksmote import KERNEL, build_nksmote_pairing
from rarefit.engine.samplers.smote import K
from rarefit.preprocessing.dataset import Dataset


def fit_niboost(
    dataset: Dataset, learner: Learner, seed: int, *, rounds: int, k: int, kernel: str
) -> Predictor:
    pairs = build_nksmote_pairing(dataset, dataset.classes_by_rarity[0], k, kernel)
    synthetic_count = int(dataset.class_counts.max()) - dataset.minority_count

    def oversample_round(weighted: Dataset, seed: int) -> Dataset:
        return extend_weights(pairs.append_rows(weighted, synthetic_count, seed), len(dataset))

    loop = BoostingLoop(_compute_alphas, oversample_round, evaluates_resampled=True)
    return loop.fit(dataset, learner, seed, rounds)


def _compute_alphas(confusion: WeightedConfusion) -> Alphas:
    """Discard a member unless its two error rates sum to less than 1.

    That implies the paper's condition, a geometric mean of at most 0.5.
    """
    if confusion.fn_rate + confusion.fp_rate < 1:
        return compute_precision_alphas(confusion)
    return Alphas()


def _estimate_seconds(workload: Workload, *, rounds: int, **_: object) -> float:
    balanced_count = 2 * (workload.row_count - workload.minority_count)
    round_seconds = estimate_round_seconds(workload, balanced_count)
    return estimate_full_search_seconds(workload) + 2 * rounds * round_seconds


NIBOOST = BoostingMethod(
    name="niboost",
    summary="Boosting that balances the classes with new NKSMOTE rows in every round, and weights "
    "positive and negative predictions separately. Reconstructed from published summaries.",
    use_case="On small tables, for higher recall than rareboost.",
    citation="Wang, Chen and Wang 2019; Zhou et al. 2023",
    options=(ROUNDS, K, KERNEL),
    function=fit_niboost,
    cost_model=_estimate_seconds,
    faster_alternative="rusboost",
)
