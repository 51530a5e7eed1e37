"""Undersampling by simulated annealing (Desuky and Hussain 2021).

1. Split the rows 2:1 into a training and a validation set, keeping groups together.
2. Start from a random subset of the training negatives. The objective is the validation F1 of the
   learner, fitted to that subset and the training positives.
3. At each step, flip random negatives in or out, and accept the move by the Metropolis criterion.
4. Return the best subset. As in the paper, the result excludes the validation set.

Departures (`flips=1,temperature=0.1,judge=validation` disables the first three):
- A move flips 1% of the negatives. The paper flips one row, which on thousands of rows improves
  held-out F1 little, or lowers it.
- The paper gives only the final temperature. The initial one scales with the change in F1 that one
  validation positive can cause.
- A linear learner overfits so few validation positives but cannot memorize its training rows, so
  its F1 is measured on both sets.
- Cooling is geometric, over `steps` or `seconds`, whichever runs out first.
- With more than two classes, all but the rarest are undersampled, and the objective is macro F1.
"""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.samplers.base import Sampler
from rarefit.engine.samplers.incremental_fit import FitState, build_incremental_fit
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.errors import DataError
from rarefit.metrics.classification import compute_confusion_matrix
from rarefit.model_selection.folds import select_holdout
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

_VALIDATION_FRACTION = 1 / 3
_MIN_VALIDATION_ROWS = 5  # per class; fewer cause a warning
_NEGATIVES_PER_FLIP = 100
_TEMPERATURE_SCALE = 0.3  # the initial temperature times the number of validation positives
_FINAL_TEMPERATURE = 1e-4
_PROGRESS_LABEL = "Searching for the rows to keep"


def sample_by_annealing(
    dataset: Dataset,
    learner: Learner,
    seed: int,
    *,
    steps: int,
    seconds: float | str,
    temperature: float | str,
    keep: float,
    flips: int | str,
    judge: str,
) -> SamplingPlan:
    """Run the search. The string values are "none" for `seconds`, and otherwise "auto"."""
    start_time = time.monotonic()
    is_validation = select_validation_rows(dataset, derive_seed(seed, 0))
    evaluates_all_rows = judge == "all" or (judge == "auto" and _is_linear(learner))
    validation = dataset if evaluates_all_rows else dataset.take(is_validation)
    search = AnnealingSearch(
        dataset.take(~is_validation), validation, learner, derive_seed(seed, 1)
    )
    rng = np.random.default_rng(seed)
    current = best = search.draw_initial_solution(keep, rng)

    removable = search.removable_indices
    if isinstance(flips, str):
        flips = math.ceil(len(removable) / _NEGATIVES_PER_FLIP)
    flip_count = min(flips, len(removable))
    if isinstance(temperature, str):
        temperature = max(_TEMPERATURE_SCALE / validation.minority_count, _FINAL_TEMPERATURE)
    timeout = math.inf if isinstance(seconds, str) else seconds

    schedule = _iter_temperatures(temperature, steps, timeout, start_time)
    for step, step_temperature in enumerate(schedule):
        report_progress(_PROGRESS_LABEL, step, steps)
        flipped = removable[rng.integers(len(removable), size=flip_count)]
        proposal = search.flip_rows(current, flipped)
        if rng.random() < math.exp(min(0.0, proposal.f1 - current.f1) / step_temperature):
            current = proposal
        if current.f1 > best.f1:
            best = current
    report_progress(_PROGRESS_LABEL, steps, steps)
    return SamplingPlan.from_kept(np.flatnonzero(~is_validation)[best.keep_mask])


def _is_linear(learner: Learner) -> bool:
    return learner.name in ("lda", "logistic") or learner.settings.get("kernel") == "linear"


def _iter_temperatures(
    initial_temperature: float, steps: int, timeout: float, start_time: float
) -> Iterator[float]:
    """Yield a geometric cooling schedule that ends after `steps` steps or `timeout` seconds."""
    for step in range(steps):
        progress = max(step / steps, (time.monotonic() - start_time) / timeout)
        if progress >= 1:
            logger.info("anneal stopped early at its time limit of %g seconds.", timeout)
            return
        yield initial_temperature * (_FINAL_TEMPERATURE / initial_temperature) ** progress


def select_validation_rows(dataset: Dataset, seed: int) -> Bools:
    """Return a mask of a stratified third of the rows, keeping each group on one side."""
    y, groups = dataset.y, dataset.groups
    is_validation = select_holdout(y, _VALIDATION_FRACTION, seed, groups)
    validation_counts = np.bincount(y[is_validation], minlength=dataset.n_classes)
    # A class without training rows moves to the training set, along with its groups.
    must_train = (validation_counts == dataset.class_counts)[y]
    is_validation &= ~(must_train if groups is None else np.isin(groups, groups[must_train]))
    validation_counts = np.bincount(y[is_validation], minlength=dataset.n_classes)
    if np.count_nonzero(validation_counts) < 2:
        unit = "rows" if groups is None else "groups"
        raise DataError(
            f"anneal needs two {unit} of each class: one for training and one for validation.",
            "Use random-under instead.",
        )
    if validation_counts[dataset.class_counts > 0].min() < _MIN_VALIDATION_ROWS:
        logger.warning(
            "anneal has fewer than %d validation rows in a class, so it may overfit.",
            _MIN_VALIDATION_ROWS,
        )
    return is_validation


@dataclass(frozen=True, eq=False)
class Solution:
    """A subset of the training rows, with the learner's fit to it and the resulting F1."""

    keep_mask: Bools  # (training rows,)
    fit_state: FitState
    f1: float


class AnnealingSearch:
    """Generates and evaluates the solutions of one annealing run."""

    def __init__(self, training: Dataset, validation: Dataset, learner: Learner, seed: int) -> None:
        self.training, self.validation = training, validation
        self.incremental_fit = build_incremental_fit(training, validation.x, learner, seed)
        counts = training.class_counts
        self.labels = [label for label in training.classes_by_rarity if counts[label]]
        self.removable_indices = np.flatnonzero(training.y != self.labels[0])

    def draw_initial_solution(self, keep_fraction: float, rng: np.random.Generator) -> Solution:
        """Draw a random subset, halving `keep_fraction` while its F1 is 0.

        Small moves seldom leave that plateau. No class is sampled below the rarest class's size in
        expectation, and each keeps at least one row.
        """
        y, counts = self.training.y, self.training.class_counts
        min_fractions = self.training.minority_count / counts[y]
        while True:
            draws = rng.random(len(y))
            keep_mask = draws < np.maximum(keep_fraction, min_fractions)
            for label in self.labels:
                keep_mask[np.where(y == label, draws, 1).argmin()] = True
            solution = self._evaluate_fit(keep_mask, self.incremental_fit.fit(keep_mask))
            if solution.f1 > 0 or keep_fraction <= min_fractions.min():
                return solution
            keep_fraction /= 2

    def flip_rows(self, current: Solution, row_indices: Ints) -> Solution:
        """Toggle the rows at `row_indices`. Return `current` if that would empty a class."""
        row_indices, y = np.unique(row_indices), self.training.y
        keep_mask = current.keep_mask.copy()
        keep_mask[row_indices] ^= True
        if not all((keep_mask & (y == label)).any() for label in set(y[row_indices].tolist())):
            return current
        fit_state = self.incremental_fit.update_fit(current.fit_state, keep_mask, row_indices)
        if fit_state is current.fit_state:
            return Solution(keep_mask, fit_state, current.f1)
        return self._evaluate_fit(keep_mask, fit_state)

    def _evaluate_fit(self, keep_mask: Bools, fit_state: FitState) -> Solution:
        validation, predicted = self.validation, fit_state[0]
        matrix = compute_confusion_matrix(
            validation.y, predicted, validation.n_classes, validation.weights
        )
        f1 = 2 * matrix.diagonal() / np.maximum(matrix.sum(axis=0) + matrix.sum(axis=1), 1e-300)
        return Solution(keep_mask, fit_state, float(f1[1] if len(f1) == 2 else f1.mean()))


def _estimate_seconds(
    workload: Workload, *, steps: int, seconds: float | str, **_: object
) -> float:
    estimate = steps * (1e-4 + workload.estimate_fit_seconds(workload.row_count // 3))
    return estimate if isinstance(seconds, str) else min(estimate, seconds)


ANNEAL = Sampler(
    name="anneal",
    summary="Searches by simulated annealing for the negatives that give the learner the best F1 "
    "on a validation third of the rows. That third, including its positives, is not in the result.",
    use_case="On up to a few thousand rows, with cart, knn, lda or svm. Its validation F1 is an "
    "overestimate, so evaluate it with compare.",
    citation="Desuky and Hussain 2021",
    options=(
        Hyperparameter(
            "steps", 1000, "Number of moves; 0 returns the random initial subset.", 0, 10**9
        ),
        Hyperparameter(
            "seconds", "none", "Time limit. The result then depends on the machine.", 0.001
        ),
        Hyperparameter(
            "temperature",
            "auto",
            "Initial temperature; auto is 0.3 divided by the number of validation positives.",
            _FINAL_TEMPERATURE,
            1000,
        ),
        Hyperparameter("keep", 0.5, "Fraction of the negatives in the initial subset.", 0, 1),
        Hyperparameter(
            "flips", "auto", "Rows flipped per move; auto is 1% of the negatives.", 1, 10**9
        ),
        Hyperparameter(
            "judge",
            "auto",
            "The rows on which F1 is measured; auto is all for a linear learner.",
            choices=("auto", "validation", "all"),
        ),
    ),
    multiclass="all but the rarest class, for macro F1",
    # The search does not rescale heavy-tailed features, so the final fit must not either.
    learner_options={
        "svm": {"kernel": "linear"},
        "logistic": {"squash": False},
        "nb": {"squash": False},
    },
    function=sample_by_annealing,
    cost_model=_estimate_seconds,
    faster_alternative="rdpvr",
    uses_validation=True,
)
