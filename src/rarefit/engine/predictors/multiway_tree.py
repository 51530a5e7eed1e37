"""Decision trees with multiway splits on raw features, including categories and missing values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape, VotingPredictor
from rarefit.engine.predictors.multiway_traversal import (
    NODE_DTYPE,
    accumulate_class_counts,
    accumulate_tree_proba,
)
from rarefit.engine.predictors.validation import require_indices, require_shape, require_tie_order
from rarefit.engine.probabilities import normalize_scores
from rarefit.engine.voters.votes import to_hard_votes
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.parallel import make_slices, thread_map

_BLOCK_SIZE = 4096  # rows


@dataclass(frozen=True, eq=False)
class MultiwayTreePredictor(Predictor):
    """One tree, with its nodes in breadth-first order, so that siblings are contiguous.

    A row moves to the child with `lower_bound < value <= upper_bound`, and stops at the parent if
    no child matches. A row with a missing value is split among the children by `branch_fractions`,
    as in C4.5. A child that takes only missing values has NaN bounds.
    """

    merge_priority = MergePriority.MULTIWAY_TREE

    split_features: Ints  # (nodes,): the raw feature that the node tests
    branch_counts: Ints  # (nodes,): the number of children; 0 for a leaf
    lower_bounds: Floats  # (nodes,): exclusive bound on the parent's split feature
    upper_bounds: Floats  # (nodes,): inclusive bound on the parent's split feature
    branch_fractions: Floats  # (nodes,): the node's fraction of a missing value at its parent
    class_counts: Floats  # (nodes, classes): total weight of the training rows at the node
    # Whether an unseen category counts as a missing value. True only in model formats 1 and 2.
    unseen_is_missing: bool = False
    tie_order: Ints | None = None  # (classes,): if set, the tree casts a hard vote

    @cached_property
    def first_child(self) -> Ints:
        """The index of each node's first child."""
        return np.cumsum(self.branch_counts) - self.branch_counts + 1

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return MultiwayForestPredictor((self,), np.ones(1)).predict_proba(x)

    def accumulate_proba(
        self, raw: Floats, cardinalities: Ints, weight: float, out: Floats
    ) -> None:
        """Add `weight` times the probabilities for `raw` to `out` (rows, classes)."""
        accumulate_tree_proba(
            self._nodes,
            self._node_proba,
            self._node_outputs,
            np.empty(0, np.int64) if self.tie_order is None else self.tie_order,
            raw,
            self._get_negative_is_missing(cardinalities),
            weight,
            out,
        )

    def count_node_classes(self, dataset: Dataset) -> Floats:
        """Return the total weight of the rows that reach each node, with shape (nodes, classes)."""
        class_counts = np.zeros((len(self.split_features), dataset.n_classes))
        accumulate_class_counts(
            self._nodes,
            dataset.x.raw,
            self._get_negative_is_missing(dataset.x.cardinalities),
            dataset.y,
            dataset.sample_weight.astype(float),
            class_counts,
        )
        return class_counts

    def validate(self, shape: PredictorShape) -> None:
        node_count = self.split_features.size
        node_shape = (node_count,)
        check_stored_model(node_count, "MultiwayTreePredictor has no nodes")
        require_shape("MultiwayTreePredictor.split_features", self.split_features, node_shape)
        require_shape("MultiwayTreePredictor.branch_counts", self.branch_counts, node_shape)
        require_shape("MultiwayTreePredictor.lower_bounds", self.lower_bounds, node_shape)
        require_shape("MultiwayTreePredictor.upper_bounds", self.upper_bounds, node_shape)
        require_shape("MultiwayTreePredictor.branch_fractions", self.branch_fractions, node_shape)
        require_indices("MultiwayTreePredictor.branch_counts", self.branch_counts, node_count)
        check_stored_model(
            self.branch_counts.sum() == node_count - 1,
            "MultiwayTreePredictor.branch_counts does not sum to the number of non-root nodes",
        )
        check_stored_model(
            (self.first_child > np.arange(node_count)).all(),
            "MultiwayTreePredictor has a child that does not follow its parent",
        )
        require_indices(
            "MultiwayTreePredictor.split_features",
            self.split_features[self.branch_counts > 0],
            len(shape.cardinalities),
        )
        weights = self.class_counts
        require_shape(
            "MultiwayTreePredictor.class_counts", weights, (node_count, shape.class_count)
        )
        check_stored_model(
            ((weights >= 0) & (weights < np.inf)).all(),
            "MultiwayTreePredictor.class_counts has a negative or non-finite value",
        )
        check_stored_model(
            ((self.branch_fractions >= 0) & (self.branch_fractions <= 1)).all(),
            "MultiwayTreePredictor.branch_fractions has a value outside [0, 1]",
        )
        require_tie_order("MultiwayTreePredictor.tie_order", self.tie_order, shape.class_count)

    def to_hard_voter(self, tie_order: Ints) -> Self:
        return replace(self, tie_order=tie_order)

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Predictor:
        return MultiwayForestPredictor(tuple(predictors), np.ones(len(predictors)))

    def _get_negative_is_missing(self, cardinalities: Ints) -> Bools:
        """Return, per feature, whether a negative value (an unseen category) counts as missing."""
        return cardinalities > 0 if self.unseen_is_missing else np.zeros(len(cardinalities), bool)

    @cached_property
    def _node_proba(self) -> Floats:
        return np.ascontiguousarray(normalize_scores(self.class_counts))

    @cached_property
    def _node_outputs(self) -> Floats:
        """`_node_proba`, converted to hard votes if `tie_order` is set."""
        if self.tie_order is None:
            return self._node_proba
        return to_hard_votes(self._node_proba, self.tie_order)

    @cached_property
    def _nodes(self) -> Array:
        """The node arrays, packed into one record per node for the traversal kernels."""
        nodes = np.zeros(len(self.split_features), NODE_DTYPE)
        nodes["lower_bound"], nodes["upper_bound"] = self.lower_bounds, self.upper_bounds
        nodes["fraction"], nodes["feature"] = self.branch_fractions, self.split_features
        nodes["first_child"], nodes["child_count"] = self.first_child, self.branch_counts
        return nodes


@dataclass(frozen=True, eq=False)
class MultiwayForestPredictor(VotingPredictor):
    """A weighted vote of multiway trees, which scores one block of rows at a time."""

    members: tuple[MultiwayTreePredictor, ...]

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        totals = np.zeros((len(x), self.members[0].class_counts.shape[1]))

        def score_block(block: slice) -> None:
            raw, out = x.raw[block], totals[block]
            for weight, member in zip(self.weights.tolist(), self.members, strict=True):
                member.accumulate_proba(raw, x.cardinalities, weight, out)

        thread_map(score_block, make_slices(len(x), _BLOCK_SIZE))
        return normalize_scores(totals)


def build_weighted_vote(members: Sequence[Predictor], weights: Floats) -> VotingPredictor:
    """Return a VotingPredictor, or the faster MultiwayForestPredictor if all members are trees."""
    trees = tuple(member for member in members if isinstance(member, MultiwayTreePredictor))
    if len(trees) == len(members):
        return MultiwayForestPredictor(trees, weights)
    return VotingPredictor(tuple(members), weights)
