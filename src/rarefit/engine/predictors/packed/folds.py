"""One or more fold ensembles in shared arrays, scored with one call per kind of member.

A large batch is fastest one fold at a time, which keeps that fold in the CPU cache. For a few rows,
the calls would dominate, so all folds are packed together. The arithmetic and its order are the
same either way, so a row's margins do not depend on its batch, bit for bit.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.mlp import MLP
from rarefit.engine.predictors.oblique_forest import ObliqueForest
from rarefit.engine.predictors.packed.additive import PackedAdditiveModels, is_additive
from rarefit.engine.predictors.packed.boosted_trees import PackedBoostedTrees
from rarefit.engine.predictors.packed.features import SparseFeatures, SparseTransformer
from rarefit.engine.predictors.packed.forests import PackedForests
from rarefit.engine.predictors.packed.networks import PackedNetworks
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.parallel import make_slices

_BLOCK_CELLS = 300_000  # target size of a block of features, if it were dense
_MIN_BLOCK_ROWS = 256
_MAX_BLOCK_ROWS = 2048

type Member = BoostedTreesPredictor | ObliqueForest | MLP


class _PackedMembers(Protocol):
    """The same member of each fold."""

    def add_margins(self, features: SparseFeatures, out: Floats) -> None:
        """Add each fold's margins to `out` (rows, outputs), in the order of the folds."""


class PackedFolds:
    """Built from each fold's transformer and members. The latter must pass `can_pack_folds`."""

    def __init__(
        self, transformers: Sequence[ColumnTransformer], members: Sequence[Sequence[Member]]
    ) -> None:
        self._transformer = SparseTransformer(transformers)
        column_starts = self._transformer.column_starts
        self._members: list[_PackedMembers] = [
            _get_packed_class(models[0])(models, column_starts)
            for models in zip(*members, strict=True)
        ]
        self._output_count = len(members[0][0].bias)
        block_rows = _BLOCK_CELLS // int(column_starts[-1]) + _MIN_BLOCK_ROWS
        self._block_rows = min(_MAX_BLOCK_ROWS, block_rows)

    def predict_margins(self, raw: Floats) -> Floats:
        """Return the sums of the folds' margins, with shape (members, rows, outputs)."""
        margins = np.zeros((len(self._members), len(raw), self._output_count))
        # Blocks are of equal size, since a short last one would need the trees' compact form too.
        block_count = len(raw) // self._block_rows + 1
        for block in make_slices(len(raw), len(raw) // block_count + 1):
            features = self._transformer.transform(raw[block])
            for index, member in enumerate(self._members):
                member.add_margins(features, margins[index, block])
        return margins


def can_pack_folds(members: Sequence[Sequence[Member]]) -> bool:
    """Check that the folds' members differ only in their arrays' values and lengths."""
    return len({tuple(map(_describe_layout, fold_members)) for fold_members in members}) == 1


def _get_packed_class(member: Member) -> Callable[[Any, Ints], _PackedMembers]:
    match member:
        case BoostedTreesPredictor():
            return PackedAdditiveModels if is_additive(member) else PackedBoostedTrees
        case ObliqueForest():
            return PackedForests
        case MLP():
            return PackedNetworks


def _describe_layout(member: Member) -> tuple[Any, ...]:
    """Return whatever must be equal in all folds for `member` to be packed with the others."""
    match member:
        case BoostedTreesPredictor():
            return _get_packed_class(member), member.leaf_values.shape[1:]
        case ObliqueForest():
            return (member.smoothing,)
        case MLP():
            return member.clip_limit, member.hidden_weights.shape, member.output_weights.shape
