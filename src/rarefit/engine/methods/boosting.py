"""The boosting loop that AdaBoost and its variants share. Each round does the following:

1. Build a training set from the weighted rows (`resample`), and fit a member to it.
2. Compute the member's vote weights from its weighted confusion matrix (`compute_alphas`).
3. Multiply each row's weight by exp(alpha) if it is misclassified, else by exp(-alpha).
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats
from rarefit.engine.components import ONE_VS_REST, Hyperparameter, Value, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import Method
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.incremental import IncrementalScorer
from rarefit.engine.predictors.vote_margin import VoteMarginPredictor
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

ROUNDS = Hyperparameter("rounds", 50, "Maximum boosting rounds.", 1, 100_000)
_SHALLOW_TREE_OPTIONS = {"cart": {"depth": 3}}

_TIE_ORDER = np.array([0, 1])  # a score of 0.5 is a negative vote
_MIN_ALPHA = 1e-9


class WeightedConfusion(NamedTuple):
    """A member's confusion matrix, as fractions of the total row weight."""

    tn: float
    fp: float
    fn: float
    tp: float
    row_count: int

    @property
    def fn_rate(self) -> float:
        return self.fn / (self.fn + self.tp) if self.fn else 0.0

    @property
    def fp_rate(self) -> float:
        return self.fp / (self.fp + self.tn) if self.fp else 0.0


class Alphas(NamedTuple):
    """The weights of a member's negative and positive votes."""

    negative: float = 0.0
    positive: float = 0.0

    @classmethod
    def from_error(cls, error: float) -> Alphas:
        """Return AdaBoost's weight for both votes, which is 0 if `error` is 0.5 or more."""
        alpha = 0.5 * math.log((1 - error) / error) if error < 0.5 else 0.0
        return cls(alpha, alpha)


def compute_adaboost_alphas(confusion: WeightedConfusion) -> Alphas:
    """Weight a member by its error. An error of 0 counts as half a row, to keep alpha finite."""
    return Alphas.from_error(confusion.fp + confusion.fn or 0.5 / confusion.row_count)


@dataclass(frozen=True)
class BoostingLoop:
    """A variant of the loop. The defaults give discrete AdaBoost."""

    # A member whose alphas are both 0 is discarded.
    compute_alphas: Callable[[WeightedConfusion], Alphas] = compute_adaboost_alphas
    # Builds a round's training set from the rows with their current weights, and a seed.
    resample: Callable[[Dataset, int], Dataset] = lambda dataset, seed: dataset
    # Whether a member is evaluated on that training set, which must start with the original rows.
    evaluates_resampled: bool = False
    # Whether to continue after a discarded member, because the next round draws other rows.
    continues_after_discard: bool = False

    def fit(self, dataset: Dataset, learner: Learner, seed: int, rounds: int) -> Predictor:
        """Return the boosted model, or one class-weighted member if every round is discarded."""
        if model := self.run_rounds(dataset, learner, seed, rounds):
            return model
        logger.warning("No round of boosting beat chance, so one class-weighted model is used.")
        return _fit_member(dataset.balance_weights(), learner, seed)

    def run_rounds(
        self, dataset: Dataset, learner: Learner, seed: int, round_count: int
    ) -> VoteMarginPredictor | None:
        """Return the boosted model, or None if every round is discarded."""
        weights = normalize_weights(dataset)  # updated in place
        weighted = replace(dataset, weights=weights)
        voters, voter_alphas, scorer = [], [], IncrementalScorer(dataset.x)
        for round_index in range(round_count):
            report_progress("Fitting boosting rounds", round_index, round_count)
            resampled = self.resample(weighted, derive_seed(seed, round_index, 0))
            member = _fit_member(resampled, learner, derive_seed(seed, round_index, 1))
            voter = member.to_hard_voter(_TIE_ORDER)
            if self.evaluates_resampled:
                confusion, outcomes = _evaluate_voter(
                    voter, resampled, IncrementalScorer(resampled.x)
                )
            else:
                confusion, outcomes = _evaluate_voter(voter, weighted, scorer)
            alphas = self.compute_alphas(confusion)
            if sum(alphas) < _MIN_ALPHA:
                if self.continues_after_discard:
                    continue
                break
            voters.append(voter)
            voter_alphas.append(alphas)
            if not confusion.fp + confusion.fn:
                break
            factors = np.exp([-alphas.negative, alphas.positive, alphas.negative, -alphas.positive])
            weights *= factors[outcomes[: len(weights)]]
            weights *= len(weights) / weights.cumsum()[-1]  # cumsum fixes the summation order
        report_progress("Fitting boosting rounds", round_count, round_count)
        if not voters:
            return None
        min_margin = -sum(alphas.negative for alphas in voter_alphas)
        return VoteMarginPredictor.from_voters(voters, np.sum(voter_alphas, axis=1), min_margin)


def fit_adaboost_member(
    dataset: Dataset, learner: Learner, seed: int, round_count: int
) -> VoteMarginPredictor:
    """Fit AdaBoost as a member of a larger ensemble. If boosting fails, its margin is near 0."""
    if model := BoostingLoop().run_rounds(dataset, learner, seed, round_count):
        return model
    return VoteMarginPredictor(_fit_member(dataset, learner, seed), -_MIN_ALPHA, 2 * _MIN_ALPHA)


def normalize_weights(dataset: Dataset) -> Floats:
    """Return row weights with mean 1, since minimum leaf sizes count weight as rows."""
    if dataset.weights is None or not dataset.weights.any():
        return np.ones(len(dataset))
    return dataset.weights / dataset.weights.mean()


def extend_weights(oversampled: Dataset, original_count: int) -> Dataset:
    """Assign the mean weight, 1, to the synthetic rows after the first `original_count`."""
    weights = np.ones(len(oversampled))
    weights[:original_count] = oversampled.sample_weight[:original_count]
    return replace(oversampled, weights=weights)


def estimate_round_seconds(workload: Workload, train_row_count: int) -> float:
    """Estimate one round: a fit to `train_row_count` rows, then a prediction for all rows."""
    scoring_seconds = (1e-8 + 1e-9 * workload.column_count) * workload.row_count
    return 2e-4 + workload.estimate_fit_seconds(train_row_count) / 2 + scoring_seconds


def _estimate_seconds(workload: Workload, *, rounds: int, **_: object) -> float:
    return rounds * estimate_round_seconds(workload, workload.row_count)


@dataclass(frozen=True, kw_only=True)
class BoostingMethod(Method):
    """A method that uses BoostingLoop: one-vs-rest, with shallow trees by default."""

    options: tuple[Hyperparameter, ...] = (ROUNDS,)
    multiclass: str = ONE_VS_REST
    learner_options: Mapping[str, Mapping[str, Value]] = field(
        default_factory=lambda: _SHALLOW_TREE_OPTIONS
    )
    cost_model: Callable[..., float] = _estimate_seconds


def _fit_member(dataset: Dataset, learner: Learner, seed: int) -> Predictor:
    """Fit `learner`, to a weighted bootstrap sample if it does not support sample weights."""
    if dataset.weights is not None and not learner.supports_weights:
        probabilities = dataset.weights / dataset.weights.sum()
        row_indices = np.random.default_rng(seed).choice(
            len(dataset), len(dataset), p=probabilities
        )
        dataset = replace(dataset.take(row_indices), weights=None)
    return learner.fit(dataset, seed)


def _evaluate_voter(
    voter: Predictor, dataset: Dataset, scorer: IncrementalScorer
) -> tuple[WeightedConfusion, Array]:
    """Return the confusion matrix and each row's outcome: 0 = tn, 1 = fp, 2 = fn, 3 = tp."""
    votes = np.zeros((len(dataset), 1))
    scorer.accumulate_proba(voter, votes)
    outcomes = 2 * dataset.y + (votes[:, 0] > 0.5)
    totals = np.bincount(outcomes, dataset.weights, 4)
    tn, fp, fn, tp = (totals / totals.sum()).tolist()
    return WeightedConfusion(tn, fp, fn, tp, len(dataset)), outcomes
