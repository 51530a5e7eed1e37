"""EasyEnsemble (Liu, Wu and Zhou 2009): AdaBoost on each of several balanced subsets.

As in the paper, all weak learners vote together. Their sum is divided by the index of subsets,
which changes no prediction and keeps scores from saturating at 0 or 1.
"""

from dataclasses import replace
from functools import partial

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult
from rarefit.engine.methods.boosting import ROUNDS, BoostingMethod, fit_adaboost_member
from rarefit.engine.methods.ensemble import Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.vote_margin import VoteMarginPredictor, average_margins
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import map_distributed
from rarefit.runtime.seeds import derive_seed


def fit_easy_ensemble(
    dataset: Dataset, learner: Learner, seed: int, *, subsets: int, rounds: int
) -> FitResult:
    ensemble = Ensemble(dataset, learner, StratifiedPartitioner.from_minority_size(dataset), seed)
    members = map_distributed(
        partial(_fit_member, rounds), ensemble, range(subsets), "Fitting members"
    )
    return FitResult(average_margins(members), member_count=subsets)


def _fit_member(rounds: int, ensemble: Ensemble, index: int) -> VoteMarginPredictor:
    subset = ensemble.dataset.take(ensemble.draw_subset(index))
    return fit_adaboost_member(
        subset, ensemble.learner, derive_seed(ensemble.seed, index, 1), rounds
    )


EASY_ENSEMBLE = BoostingMethod(
    name="easy-ensemble",
    summary="Runs AdaBoost on each of several balanced subsets, and sums all the votes.",
    use_case="For high recall on a large table, with smoother scores than rdpvr gives.",
    citation="Liu, Wu and Zhou 2009",
    options=(
        Hyperparameter("subsets", 10, "Number of balanced subsets.", 1, 100_000),
        replace(ROUNDS, default=10, help="Maximum boosting rounds per subset."),
    ),
    function=fit_easy_ensemble,
    cost_model=lambda workload, subsets, rounds: (
        subsets * rounds * (2e-4 + workload.estimate_fit_seconds(2 * workload.minority_count) / 2)
    ),
    samples_majority=True,
    balances_classes=True,
)
