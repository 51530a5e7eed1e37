"""The self-paced ensemble (Liu et al. 2020).

For each member i of n:

1. Compute each majority row's hardness: the earlier members' mean score for the other classes.
2. Set the self-paced factor to tan(pi / 2 * i / (n - 1)).
3. Bin the rows by hardness, and sample each bin in proportion to 1 / (mean hardness + factor).
4. Fit the member to that sample and all minority rows.

With more than two classes, every larger class is undersampled in this way.
"""

import math

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.partitioners.hardness import draw_by_hardness
from rarefit.engine.predictors.base import Predictor, merge_predictors
from rarefit.engine.predictors.incremental import IncrementalScorer
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed


def fit_self_paced(
    dataset: Dataset, learner: Learner, seed: int, *, members: int, bins: int
) -> FitResult:
    strata, size = StratifiedPartitioner.from_minority_size(dataset).strata, dataset.minority_count
    minority_strata = [stratum for stratum in strata if len(stratum) == size]
    trackers = [_HardnessTracker(dataset, stratum) for stratum in strata if len(stratum) > size]
    predictors: list[Predictor] = []
    for index in range(members):
        report_progress("Fitting members", index, members)
        pace_factor = math.tan(math.pi / 2 * index / max(members - 1, 1))
        samples = minority_strata.copy()
        for tracker in trackers:
            hardness_sums = tracker.update_hardness(predictors)
            class_seed = derive_seed(seed, index, 0, tracker.label)
            selected = draw_by_hardness(hardness_sums, index, pace_factor, bins, size, class_seed)
            samples.append(tracker.row_indices[selected])
        subset = dataset.take(np.concatenate(samples))
        predictors.append(learner.fit(subset, derive_seed(seed, index, 1)))
    report_progress("Fitting members", members, members)
    return FitResult(merge_predictors(predictors), member_count=members)


class _HardnessTracker:
    """Accumulates the members' scores for the rows of one majority class."""

    def __init__(self, dataset: Dataset, row_indices: Ints) -> None:
        self.row_indices, self.label = row_indices, int(dataset.y[row_indices[0]])
        output_count = 1 if dataset.n_classes == 2 else dataset.n_classes
        self._score_sums = np.zeros((len(row_indices), output_count))
        self._scorer = IncrementalScorer(dataset.x, row_indices)

    def update_hardness(self, members: list[Predictor]) -> Floats:
        """Add the scores of `members[-1]`, and return each row's hardness summed over `members`."""
        if members:
            self._scorer.accumulate_proba(members[-1], self._score_sums)
        if self._score_sums.shape[1] > 1:
            return len(members) - self._score_sums[:, self.label]
        positive_sums = self._score_sums[:, 0]
        return len(members) - positive_sums if self.label else positive_sums


def _estimate_seconds(workload: Workload, *, members: int, **_: object) -> float:
    fit_seconds = workload.estimate_fit_seconds(2 * workload.minority_count)
    # Scoring a row costs about a twentieth of training on one.
    seconds_per_row = 1e-8 + fit_seconds / (40 * max(workload.minority_count, 1))
    return members * (2e-4 + fit_seconds + workload.row_count * seconds_per_row)


SELF_PACED = Method(
    name="self-paced",
    summary="Trains members sequentially on balanced subsets whose negatives shift from easy to "
    "hard, and averages their probabilities.",
    use_case="For precision at extreme imbalance, where rdpvr gives too many false positives.",
    citation="Liu et al. 2020",
    options=(
        Hyperparameter("members", 50, "Number of members.", 1, 100_000),
        Hyperparameter("bins", 5, "Number of hardness bins.", 1, 255),
    ),
    function=fit_self_paced,
    cost_model=_estimate_seconds,
    balances_classes=True,
)
