"""The predictor of AdaBoost and its variants: a weighted binary vote, converted to a margin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.predictors.multiway_tree import build_weighted_vote
from rarefit.engine.predictors.trees import TreeEnsemblePredictor
from rarefit.engine.predictors.validation import require_binary
from rarefit.engine.probabilities import sigmoid, to_two_class_scores
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix


@dataclass(frozen=True, eq=False)
class VoteMarginPredictor(Predictor):
    """Maps the weighted fraction of positive votes linearly to a margin of half the log odds."""

    vote: Predictor  # its positive-class probability is that fraction
    min_margin: float  # the margin if no member votes positive
    margin_range: float  # what is added if all members do

    @classmethod
    def from_voters(cls, voters: Sequence[Predictor], weights: Floats, min_margin: float) -> Self:
        """Build a predictor whose margin is `min_margin` plus the `weights` of positive voters."""
        return cls(_combine_voters(voters, weights), float(min_margin), float(weights.sum()))

    def predict_margins(self, x: FeatureMatrix) -> Floats:
        """Return margins of shape (rows,)."""
        return self.min_margin + self.margin_range * self.vote.predict_proba(x)[:, 1]

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return to_two_class_scores(sigmoid(2 * self.predict_margins(x)))

    def validate(self, shape: PredictorShape) -> None:
        require_binary("VoteMarginPredictor", shape.class_count)
        check_stored_model(
            math.isfinite(self.min_margin + self.margin_range),
            "VoteMarginPredictor.min_margin + margin_range is not finite",
        )
        self.vote.validate(shape)


def average_margins(predictors: Sequence[VoteMarginPredictor]) -> VoteMarginPredictor:
    """Return one predictor whose margin is the mean of the margins of `predictors`."""
    weights = np.array([predictor.margin_range for predictor in predictors]) / len(predictors)
    min_margin = sum(predictor.min_margin for predictor in predictors) / len(predictors)
    voters = [predictor.vote for predictor in predictors]
    return VoteMarginPredictor.from_voters(voters, weights, min_margin)


def _combine_voters(voters: Sequence[Predictor], weights: Floats) -> Predictor:
    """Return the weighted mean of `voters`. For binary trees, the weights scale the leaf values."""
    ensembles = [voter for voter in voters if isinstance(voter, TreeEnsemblePredictor)]
    if len(ensembles) < len(voters):
        return build_weighted_vote(voters, weights)
    merged = TreeEnsemblePredictor.merge(ensembles)
    tree_counts = [len(ensemble.roots) for ensemble in ensembles]
    leaf_counts = [len(ensemble.leaf_values) for ensemble in ensembles]
    factors = weights / weights.sum() * len(merged.roots) / tree_counts
    leaf_values = merged.leaf_values * np.repeat(factors, leaf_counts)[:, None]
    return replace(merged, leaf_values=leaf_values)
