"""The `Predictor` interface, and predictors that combine other predictors.

A predictor is a fitted model stored as plain arrays: a frozen dataclass with a tag in
`models.persistence.tags`. Its fields are arrays annotated with their dtype, numbers, strings, None,
other tagged dataclasses, or tuples of these. Every constant that affects its probabilities is a
field, so that retuning a default never changes a saved model.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import ClassVar, Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.validation import require_shape, require_tie_order
from rarefit.engine.probabilities import normalize_scores
from rarefit.engine.voters.votes import to_hard_votes
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix

type WeightedMember = tuple[Predictor, float]


@dataclass(frozen=True)
class PredictorShape:
    """The input and output dimensions against which a predictor is validated."""

    cardinalities: Ints  # per raw feature: its number of categories, or 0 if it is numeric
    width: int  # columns of FeatureMatrix.imputed and FeatureMatrix.scaled
    class_count: int


class MergePriority(IntEnum):
    """The order in which `merge_predictors` sums members of different types.

    The order is arbitrary. It is fixed because floating-point addition is not associative.
    """

    BOOSTED_TREES = auto()
    CATEGORICAL_LINEAR = auto()
    CONSTANT = auto()
    K_NEIGHBORS = auto()
    HARD_VOTER = auto()
    KERNEL = auto()
    LINEAR = auto()
    MULTIWAY_TREE = auto()
    ONE_VS_REST = auto()
    PERCEPTRON = auto()
    FEATURE_SUBSET = auto()
    HEAVY_TAIL = auto()
    TREE_ENSEMBLE = auto()
    OTHER = auto()  # in order of first occurrence


class Predictor(ABC):
    """A fitted classifier that maps a FeatureMatrix to class probabilities."""

    merge_priority: ClassVar[MergePriority] = MergePriority.OTHER

    @abstractmethod
    def predict_proba(self, x: FeatureMatrix) -> Floats:
        """Return class probabilities of shape (rows, classes). Each row sums to 1."""

    @abstractmethod
    def validate(self, shape: PredictorShape) -> None:
        """Raise BundleError unless the fields are consistent with each other and with `shape`.

        Compiled kernels do no bounds checking, so this must cover array shapes, index ranges and
        loop termination.
        """

    @property
    def uses_encoder(self) -> bool:
        """Whether `predict_proba` may encode its input, which can make it much wider."""
        return True

    def warm_up(self, cardinalities: Ints) -> None:  # noqa: B027
        """Prepare any part that only some rows reach, so that the first of them is not slow."""

    def get_approximation(self) -> Predictor:
        """Return a faster, less accurate predictor for computing explanations, or `self`."""
        return self

    def to_hard_voter(self, tie_order: Ints) -> Predictor:
        """Return a predictor that outputs 1 for the most probable class and 0 for the others.

        A tie goes to the class that comes first in `tie_order`.
        """
        return HardVoter(self, tie_order)

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Predictor:
        """Return the mean of `predictors`. Subclasses override this to score them in one pass."""
        return VotingPredictor(tuple(predictors), np.ones(len(predictors)))


def merge_predictors(
    predictors: Sequence[Predictor], member_counts: Sequence[int] | None = None
) -> Predictor:
    """Return one predictor whose probabilities are the mean over all members.

    Each of `predictors` may itself be a merged ensemble, of `member_counts` members. The result
    does not depend on that grouping, even if the members' types differ, as when a subset with a
    single class gives a ConstantPredictor.
    """
    if len(predictors) == 1:
        return predictors[0]
    groups = _group_members_by_type(predictors, member_counts or [1] * len(predictors))
    weighted_members: list[WeightedMember] = []
    for member_type in sorted(groups, key=lambda member_type: member_type.merge_priority):
        group = groups[member_type]
        merged = member_type.merge([member for member, _ in group])
        if type(merged) is VotingPredictor:  # this type has no specialized merge
            weighted_members += group
        else:
            weighted_members.append((merged, sum(weight for _, weight in group)))
    members, weights = zip(*weighted_members, strict=True)
    return members[0] if len(members) == 1 else VotingPredictor(members, np.array(weights, float))


def _group_members_by_type(
    predictors: Sequence[Predictor], weights: Sequence[float]
) -> dict[type[Predictor], list[WeightedMember]]:
    groups: dict[type[Predictor], list[WeightedMember]] = {}
    for member, weight in _flatten_votes(predictors, weights):
        groups.setdefault(type(member), []).append((member, weight))
    return groups


def _flatten_votes(
    predictors: Sequence[Predictor], weights: Sequence[float]
) -> list[WeightedMember]:
    """Pair predictors with weights, replacing each VotingPredictor by its weighted members."""
    weighted_members: list[WeightedMember] = []
    for predictor, weight in zip(predictors, weights, strict=True):
        if isinstance(predictor, VotingPredictor):
            weighted_members += predictor.weighted_members
        else:
            weighted_members.append((predictor, weight))
    return weighted_members


@dataclass(frozen=True, eq=False)
class ConstantPredictor(Predictor):
    """Predicts the same probabilities for every row, as when the training set has one class."""

    merge_priority = MergePriority.CONSTANT

    class_probabilities: Floats  # (classes,)

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return np.tile(self.class_probabilities, (len(x), 1))

    def validate(self, shape: PredictorShape) -> None:
        require_shape(
            "ConstantPredictor.class_probabilities", self.class_probabilities, (shape.class_count,)
        )


@dataclass(frozen=True, eq=False)
class HardVoter(Predictor):
    """One-hot encodes the class that `member` finds most probable."""

    merge_priority = MergePriority.HARD_VOTER

    member: Predictor
    tie_order: Ints  # (classes,): a tie goes to the class listed first

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return to_hard_votes(self.member.predict_proba(x), self.tie_order)

    def validate(self, shape: PredictorShape) -> None:
        require_tie_order("HardVoter.tie_order", self.tie_order, shape.class_count)
        self.member.validate(shape)


@dataclass(frozen=True, eq=False)
class VotingPredictor(Predictor):
    """The weighted mean of its members' probabilities."""

    members: tuple[Predictor, ...]
    weights: Floats  # (members,): need not sum to 1

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        total = self.weights[0] * self.members[0].predict_proba(x)
        for weight, member in zip(self.weights[1:], self.members[1:], strict=True):
            total += weight * member.predict_proba(x)
        return total / self.weights.sum()

    def validate(self, shape: PredictorShape) -> None:
        check_stored_model(self.members, "VotingPredictor.members is empty")
        require_shape("VotingPredictor.weights", self.weights, (len(self.members),))
        for member in self.members:
            member.validate(shape)

    @property
    def weighted_members(self) -> list[WeightedMember]:
        """(member, weight) pairs, with nested VotingPredictors flattened."""
        return _flatten_votes(self.members, self.weights.tolist())


@dataclass(frozen=True, eq=False)
class OneVsRestPredictor(Predictor):
    """One binary predictor per class, with positive-class probabilities normalized to sum to 1."""

    merge_priority = MergePriority.ONE_VS_REST

    members: tuple[Predictor, ...]  # indexed by class label

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        scores = np.column_stack([member.predict_proba(x)[:, 1] for member in self.members])
        return normalize_scores(scores)

    def validate(self, shape: PredictorShape) -> None:
        check_stored_model(
            len(self.members) == shape.class_count,
            f"OneVsRestPredictor has {len(self.members)} members; expected {shape.class_count}",
        )
        for member in self.members:
            member.validate(replace(shape, class_count=2))
