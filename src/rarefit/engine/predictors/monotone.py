"""A binary predictor whose probability is monotone in the constrained features.

The constrained features are masked from the wrapped member. They act only through trees that are
added to its log odds. Every tree is monotone in them, so the sum is too, for any member.
"""

from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.predictors.validation import (
    require_binary,
    require_finite,
    require_indices,
    require_ndim,
    require_shape,
)
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix

# Split kinds: value > threshold, value == threshold, and value is NaN.
ABOVE, EQUAL, IS_MISSING = 0, 1, 2
_MAX_DEPTH = 7  # a leaf index is a uint8
_MIN_PROBABILITY = 1e-12  # keeps the log odds finite


@dataclass(frozen=True, eq=False)
class MonotoneTrees:
    """Oblivious trees, in which all nodes of a level share one split.

    Their `inputs` are the raw features and the member's log odds, from `stack_tree_inputs`.
    """

    split_features: Ints  # (trees, depth): rows of `inputs`
    split_kinds: Ints  # (trees, depth): ABOVE, EQUAL or IS_MISSING
    thresholds: Floats  # (trees, depth)
    leaf_values: Floats  # (trees, 2**depth): bit i of a leaf index is the outcome of split i

    def predict_offsets(self, inputs: Floats) -> Floats:
        """Return the sum of the trees' leaf values, in log odds, with shape (rows,)."""
        offsets = np.zeros(inputs.shape[1])
        for features, kinds, thresholds, leaf_values in zip(
            self.split_features, self.split_kinds, self.thresholds, self.leaf_values, strict=True
        ):
            leaves = np.zeros(len(offsets), np.uint8)
            splits = zip(features, kinds, thresholds, strict=True)
            for level, (feature, kind, threshold) in enumerate(splits):
                leaves += evaluate_split(inputs[feature], kind, threshold) * np.uint8(1 << level)
            offsets += leaf_values.take(leaves)
        return offsets

    def predict_proba(self, inputs: Floats) -> Floats:
        """Add the offsets to the member's log odds, and return probabilities (rows, 2)."""
        return margins_to_proba((inputs[-1] + self.predict_offsets(inputs))[:, None])

    def validate(self, input_count: int) -> None:
        require_ndim("MonotoneTrees.split_features", self.split_features, 2)
        tree_count, depth = self.split_features.shape
        check_stored_model(
            depth <= _MAX_DEPTH, f"MonotoneTrees has depth {depth}; expected at most {_MAX_DEPTH}"
        )
        require_indices("MonotoneTrees.split_features", self.split_features, input_count)
        require_shape("MonotoneTrees.split_kinds", self.split_kinds, (tree_count, depth))
        require_shape("MonotoneTrees.thresholds", self.thresholds, (tree_count, depth))
        require_shape("MonotoneTrees.leaf_values", self.leaf_values, (tree_count, 1 << depth))
        require_finite("MonotoneTrees.leaf_values", self.leaf_values)


@dataclass(frozen=True, eq=False)
class MonotonePredictor(Predictor):
    """Adds `trees` to the log odds of `member`."""

    member: Predictor
    masked_indices: Ints  # raw features that are set to 0 in the member's input
    trees: MonotoneTrees

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        masked_x = x.with_values(mask_columns(x.raw, self.masked_indices))
        inputs = stack_tree_inputs(x.raw, self.member.predict_proba(masked_x))
        return self.trees.predict_proba(inputs)

    def get_approximation(self) -> Predictor:
        member = self.member.get_approximation()
        return self if member is self.member else replace(self, member=member)

    def validate(self, shape: PredictorShape) -> None:
        feature_count = len(shape.cardinalities)
        require_binary("MonotonePredictor", shape.class_count)
        require_indices("MonotonePredictor.masked_indices", self.masked_indices, feature_count)
        self.trees.validate(feature_count + 1)
        self.member.validate(shape)


def mask_columns(raw: Floats, column_indices: Ints) -> Floats:
    """Return a copy of `raw` with the columns at `column_indices` set to 0."""
    masked = raw.copy()
    masked[:, column_indices] = 0
    return masked


def stack_tree_inputs(raw: Floats, probabilities: Floats) -> Floats:
    """Return shape (features + 1, rows): `raw` transposed, then the log odds of `probabilities`."""
    log_odds = np.diff(np.log(np.maximum(probabilities, _MIN_PROBABILITY)))
    return np.ascontiguousarray(np.hstack([raw, log_odds]).T)


def evaluate_split(values: Floats, kind: int, threshold: float) -> Array:
    """Return a mask of the `values` that satisfy a split."""
    if kind == ABOVE:
        return values > threshold
    if kind == EQUAL:
        return values == threshold
    return np.isnan(values)
