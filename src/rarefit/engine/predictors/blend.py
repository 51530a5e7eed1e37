"""The predictor of the `auto` method: a weighted sum of several model types' margins (log odds).

`outputs` in a shape is 1 for two classes, and otherwise the number of classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.optimization import blend_margins, margins_to_proba
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.mlp import MLP
from rarefit.engine.predictors.oblique_forest import ObliqueForest
from rarefit.engine.predictors.packed.features import MAX_DESCENT_ROWS
from rarefit.engine.predictors.packed.folds import PackedFolds, can_pack_folds
from rarefit.engine.predictors.validation import require_finite, require_indices, require_shape
from rarefit.engine.voters.blend import count_outputs
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.parallel import get_thread_count, make_slices, thread_map

_MIN_BLOCK_ROWS = 256
_MAX_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class FoldEnsemble:
    """The members fitted on one cross-validation fold, and their shared feature transformer."""

    compress_on_save: ClassVar[bool] = True  # the model file deflates this object's arrays

    transformer: ColumnTransformer
    members: tuple[BoostedTreesPredictor | ObliqueForest | MLP, ...]

    def predict_margins(self, raw: Floats) -> Floats:
        """Return margins of shape (members, rows, outputs)."""
        return self._packed.predict_margins(raw)

    @cached_property
    def _packed(self) -> PackedFolds:
        return PackedFolds([self.transformer], [self.members])

    def select_members(self, member_indices: Ints) -> Self:
        return replace(self, members=tuple(self.members[index] for index in member_indices))

    def validate(self, shape: PredictorShape) -> None:
        self.transformer.validate(shape.cardinalities)
        check_stored_model(self.members, "FoldEnsemble.members is empty")
        for member in self.members:
            member.validate(replace(shape, width=self.transformer.width))


@dataclass(frozen=True, eq=False)
class LinearMembers:
    """Linear models shared by all folds, whose margins a StackedPredictor appends to the input."""

    column_indices: Ints  # (members, outputs): the input columns that hold each member's margins
    weights: Floats  # (members,)

    def predict_margins(self, raw: Floats) -> Floats:
        """Return the weighted sum of the members' margins, of shape (rows, outputs)."""
        members = zip(self.column_indices, self.weights, strict=True)
        return reduce(np.add, (raw[:, columns] * weight for columns, weight in members))

    def validate(self, shape: PredictorShape) -> None:
        columns = self.column_indices
        check_stored_model(columns.size, "LinearMembers.column_indices is empty")
        output_count = count_outputs(shape.class_count)
        require_shape("LinearMembers.column_indices", columns, (len(columns), output_count))
        require_indices("LinearMembers.column_indices", columns, len(shape.cardinalities))
        require_shape("LinearMembers.weights", self.weights, (len(columns),))


@dataclass(frozen=True, eq=False)
class BlendPredictor(Predictor):
    """Averages each member's margins over the folds, then takes a weighted sum over members."""

    fold_ensembles: tuple[FoldEnsemble, ...]  # all have the same member types in the same order
    weights: Floats  # (members per fold,)
    bias: Floats  # (outputs,)
    linear: LinearMembers | None = None

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        return margins_to_proba(self.predict_margins(x))

    def predict_margins(self, x: FeatureMatrix) -> Floats:
        """Return margins of shape (rows, outputs)."""

        def predict_block(block: slice) -> Floats:
            raw = x.raw[block]
            if len(raw) <= MAX_DESCENT_ROWS and self._packed_folds:
                fold_sums = self._packed_folds.predict_margins(raw)
            else:
                raw = np.ascontiguousarray(raw)  # once for all folds
                fold_margins = (fold.predict_margins(raw) for fold in self.fold_ensembles)
                fold_sums = reduce(np.add, fold_margins)
            margins = blend_margins(fold_sums, self.weights / len(self.fold_ensembles), self.bias)
            if self.linear:
                margins += self.linear.predict_margins(raw)
            return margins

        if len(x) <= _MIN_BLOCK_ROWS:
            return predict_block(slice(None))
        block_size = min(_MAX_BLOCK_ROWS, len(x) // get_thread_count() + _MIN_BLOCK_ROWS)
        return np.concatenate(thread_map(predict_block, make_slices(len(x), block_size)))

    @cached_property
    def _packed_folds(self) -> PackedFolds | None:
        transformers = [fold.transformer for fold in self.fold_ensembles]
        members = [fold.members for fold in self.fold_ensembles]
        return PackedFolds(transformers, members) if can_pack_folds(members) else None

    @property
    def uses_encoder(self) -> bool:
        return False

    def get_approximation(self) -> Predictor:
        return replace(self, fold_ensembles=self.fold_ensembles[:1])

    def validate(self, shape: PredictorShape) -> None:
        check_stored_model(self.fold_ensembles, "BlendPredictor.fold_ensembles is empty")
        require_finite("BlendPredictor.weights", self.weights)
        require_finite("BlendPredictor.bias", self.bias)
        require_shape("BlendPredictor.bias", self.bias, (count_outputs(shape.class_count),))
        if self.linear:
            self.linear.validate(shape)
        for fold in self.fold_ensembles:
            require_shape("BlendPredictor.weights", self.weights, (len(fold.members),))
            fold.validate(shape)
