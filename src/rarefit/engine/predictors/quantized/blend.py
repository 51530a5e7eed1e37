"""A two-class blend that is scored in quantized form, with fewer folds for its low-risk rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.base import PredictorShape
from rarefit.engine.predictors.blend import BlendPredictor, FoldEnsemble
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.mlp import MLP
from rarefit.engine.predictors.oblique_forest import ObliqueForest
from rarefit.engine.predictors.packed.feature_tables import can_tabulate_transformer
from rarefit.engine.predictors.quantized.features import MAX_INT16
from rarefit.engine.predictors.quantized.folds import QuantizedFolds
from rarefit.engine.predictors.validation import require_binary, require_ndim, require_shape
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.parallel import get_thread_count, make_slices, thread_map

_MIN_TASK_ROWS = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantizedBlendPredictor(BlendPredictor):
    """A row exits with the mean of the first `exit_fold_counts[i]` folds, if that is low enough."""

    exit_fold_counts: Ints  # (stages,), ascending
    exit_margins: Floats  # (stages,): a row exits if its margin is below this

    def predict_margins(self, x: FeatureMatrix) -> Floats:
        margins, folds = np.full((len(x), 1), self.bias), self._quantized_folds
        if self.linear:
            margins += self.linear.predict_margins(x.raw)
        if len(x) <= _MIN_TASK_ROWS:
            folds.add_margins(x.raw, margins.ravel())
        else:
            tasks = make_slices(len(x), max(_MIN_TASK_ROWS, len(x) // get_thread_count() + 1))
            thread_map(lambda rows: folds.add_margins(x.raw[rows], margins[rows].ravel()), tasks)
        return margins

    @cached_property
    def _quantized_folds(self) -> QuantizedFolds:
        stages = self.exit_fold_counts, self.exit_margins
        return QuantizedFolds(self.fold_ensembles, self.weights, *stages)

    def validate(self, shape: PredictorShape) -> None:
        super().validate(shape)
        name, counts = "QuantizedBlendPredictor", self.exit_fold_counts
        require_binary(name, shape.class_count)
        require_ndim(f"{name}.exit_fold_counts", counts, 1)
        require_shape(f"{name}.exit_margins", self.exit_margins, counts.shape)
        check_stored_model(
            (np.diff(counts, prepend=0) > 0).all(),
            f"{name}.exit_fold_counts is not positive and ascending",
        )
        check_stored_model(
            can_quantize_folds(self.fold_ensembles), f"{name} has members that cannot be quantized"
        )


def can_quantize_folds(folds: Sequence[FoldEnsemble]) -> bool:
    """Check that `folds` have the layout that `auto` fits, and that each index fits in an int16."""
    member_types = [list(map(type, fold.members)) for fold in folds]
    return (
        all(types == member_types[0] for types in member_types)
        and max(member_types[0].count(ObliqueForest), member_types[0].count(MLP)) <= 1
        and all(can_tabulate_transformer(fold.transformer) for fold in folds)
        and all(fold.transformer.width <= MAX_INT16 for fold in folds)
        and all(_can_quantize_member(member) for fold in folds for member in fold.members)
    )


def _can_quantize_member(member: BoostedTreesPredictor | ObliqueForest | MLP) -> bool:
    if isinstance(member, MLP):
        return bool(member.hidden_weights.size)
    if isinstance(member, BoostedTreesPredictor):
        return True
    references: Array = np.append(member.roots, member.children)
    has_shared_nodes = np.bincount(references[references >= 0]).max(initial=0) > 1
    return len(member.children) < MAX_INT16 and not has_shared_nodes
