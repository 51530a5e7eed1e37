"""BalanceCascade (Liu, Wu and Zhou 2009): AdaBoost on balanced subsets of a shrinking majority.

1. Fit AdaBoost to all minority rows and an equal-sized random sample of the majority.
2. Drop the majority rows that it scores as easiest, at a rate that leaves the classes equal in size
   at the last stage.
3. Repeat for `stages` stages, and average their margins.

Departure: the paper subtracts each stage's dropping threshold from its margin. That gives many more
false positives and the same ranking, so it is omitted.
"""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult
from rarefit.engine.methods.boosting import ROUNDS, BoostingMethod, fit_adaboost_member
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.vote_margin import average_margins
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import report_progress, run_serially
from rarefit.runtime.seeds import derive_seed


def fit_balance_cascade(
    dataset: Dataset, learner: Learner, seed: int, *, stages: int, rounds: int
) -> FitResult:
    minority_class = dataset.classes_by_rarity[0]
    minority = np.flatnonzero(dataset.y == minority_class)
    majority = np.flatnonzero(dataset.y != minority_class)
    retention_rate = (len(minority) / len(majority)) ** (1 / (stages - 1))
    models = []
    for stage in range(stages):
        report_progress("Fitting stages", stage, stages)
        sizes = len(minority), min(len(minority), len(majority))
        partitioner = StratifiedPartitioner((minority, majority), sizes)
        subset = dataset.take(partitioner.draw_subsets([derive_seed(seed, stage, 0)])[0])
        model = run_serially(
            fit_adaboost_member, subset, learner, derive_seed(seed, stage, 1), rounds
        )
        models.append(model)
        if stage + 1 < stages:
            if stage == 0:  # scoring every row is faster than copying nearly all of them
                margins = model.predict_margins(dataset.x)[majority]
            else:
                margins = model.predict_margins(dataset.x.take(majority))
            hardness = margins if minority_class == 1 else -margins
            retained_count = max(1, round(retention_rate * len(majority)))
            majority = majority[_select_hardest(hardness, retained_count)]
    report_progress("Fitting stages", stages, stages)
    return FitResult(average_margins(models), member_count=stages)


def _select_hardest(hardness: Floats, count: int) -> Bools:
    """Mark the `count` largest values. Ties are evenly spaced, since the rows may be sorted."""
    threshold = np.partition(hardness, -count)[-count]
    is_selected, tied_indices = hardness > threshold, np.flatnonzero(hardness == threshold)
    remaining_count = count - np.count_nonzero(is_selected)
    is_selected[tied_indices[np.arange(remaining_count) * len(tied_indices) // remaining_count]] = (
        True
    )
    return is_selected


def _estimate_seconds(workload: Workload, *, stages: int, rounds: int) -> float:
    scoring_seconds = (5e-9 * rounds + 2e-9 * workload.column_count) * workload.row_count
    round_seconds = 2e-4 + workload.estimate_fit_seconds(2 * workload.minority_count) / 2
    return stages * (scoring_seconds + rounds * round_seconds)


BALANCE_CASCADE = BoostingMethod(
    name="balance-cascade",
    summary="Runs AdaBoost on a balanced subset, drops the easiest negatives, and repeats on the "
    "remaining ones.",
    use_case="For fewer false positives than easy-ensemble, when the labels are clean.",
    citation="Liu, Wu and Zhou 2009",
    options=(
        Hyperparameter("stages", 4, "Number of stages in the cascade.", 2, 10_000),
        replace(ROUNDS, default=10, help="Maximum boosting rounds per stage."),
    ),
    function=fit_balance_cascade,
    cost_model=_estimate_seconds,
    balances_classes=True,
)
