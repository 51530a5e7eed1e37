"""Random data partitioning with a voting rule (Hassanat et al. 2022).

1. Draw `subsets` subsets, each with every minority row and as many random majority rows.
2. Fit one member to each subset.
3. Predict by majority vote.

The paper does not specify the draws. Here they are independent, and without replacement within a
subset. With more than two classes, every class is undersampled to the size of the smallest.
`subsets=auto` is not in the paper.
"""

import logging

import numpy as np

from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.ensemble import VOTE, Ensemble
from rarefit.engine.methods.memory_budget import MemoryBudget
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.base import Predictor, merge_predictors
from rarefit.preprocessing.dataset import Dataset

logger = logging.getLogger(__name__)

_MIN_MINORITY_ROWS = 5  # fewer get a warning

# For subsets=auto.
_MEMBERS_PER_STEP = 25
_MAX_SUBSETS = 1000
_TYPICAL_SUBSETS = 200  # for the time estimate
_VALIDATION_ROWS = 2000
_TOLERANCE = 0.01
_STABLE_STEPS = 2


def fit_rdpvr(
    dataset: Dataset, learner: Learner, seed: int, *, subsets: int | str, vote: str
) -> FitResult:
    if dataset.minority_count < _MIN_MINORITY_ROWS:
        logger.warning(
            "The minority class has only %d rows, so expect a poor model.", dataset.minority_count
        )
    ensemble = Ensemble(
        dataset, learner, StratifiedPartitioner.from_minority_size(dataset), seed, vote
    )
    if not ensemble.partitioner.is_random:
        logger.info("The classes are equal in size, so one model is trained on all the rows.")
        subsets = 1
    if isinstance(subsets, str):
        return _fit_until_converged(ensemble)
    return FitResult(ensemble.fit(range(subsets)), member_count=subsets)


def _fit_until_converged(ensemble: Ensemble) -> FitResult:
    """Add members until the out-of-bag scores converge.

    Every member is trained on the whole minority class, so the validation rows come from the other
    classes. Convergence is a root mean square change below _TOLERANCE in _STABLE_STEPS
    consecutive steps.
    """
    dataset = ensemble.dataset
    majority_indices = np.flatnonzero(dataset.class_counts[dataset.y] > dataset.minority_count)
    rng = np.random.default_rng(ensemble.seed)
    validation_indices = rng.permutation(majority_indices)[:_VALIDATION_ROWS]
    x = dataset.x.take(validation_indices)
    score_sums, vote_counts = np.zeros((len(x), dataset.n_classes)), np.zeros((len(x), 1))
    budget = MemoryBudget(dataset, planned_count=(_STABLE_STEPS + 1) * _MEMBERS_PER_STEP)
    members: list[Predictor] = []
    previous_scores, stable_steps = None, 0
    while stable_steps < _STABLE_STEPS and len(members) < _MAX_SUBSETS:
        for index in range(len(members), len(members) + _MEMBERS_PER_STEP):
            member = ensemble.fit(range(index, index + 1))
            members.append(member)
            budget.add_members(range(index, index + 1), member)
            is_oob = ~np.isin(validation_indices, ensemble.draw_subset(index))[:, None]
            score_sums += member.predict_proba(x) * is_oob
            vote_counts += is_oob
        scores = score_sums / np.maximum(vote_counts, 1)
        if previous_scores is not None:
            change = np.sqrt(np.mean(np.max(abs(scores - previous_scores), axis=1) ** 2))
            stable_steps = stable_steps + 1 if change < _TOLERANCE else 0
        previous_scores = scores
    return FitResult(merge_predictors(members), member_count=len(members))


def _estimate_seconds(workload: Workload, *, subsets: int | str, **_: object) -> float:
    member_count = _TYPICAL_SUBSETS if isinstance(subsets, str) else subsets
    return member_count * workload.estimate_fit_seconds(2 * workload.minority_count)


RDPVR = Method(
    name="rdpvr",
    summary="Trains one member on each of many balanced subsets, which hold every positive and as "
    "many random negatives, and takes a vote. The score is the fraction of votes.",
    use_case="For high recall and fast training. Its scores overestimate the minority class, so "
    "pass "
    "--calibrate if you need probabilities.",
    citation="Hassanat et al. 2022",
    options=(
        Hyperparameter(
            "subsets",
            400,
            "Number of members; auto adds them until the scores converge.",
            1,
            100_000,
            ("auto",),
        ),
        VOTE,
    ),
    function=fit_rdpvr,
    cost_model=_estimate_seconds,
    member_count_option="subsets",
    samples_majority=True,
    balances_classes=True,
)
