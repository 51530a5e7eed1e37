"""Repeated scoring of the same rows, as an ensemble gains one member after another."""

from functools import cached_property

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.trees import TreeEnsemblePredictor, transpose_padded
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.parallel import get_thread_count, make_slices, thread_map

_BLOCK_SIZE = 8192  # rows
_MIN_BLOCKS_PER_THREAD = 3


class IncrementalScorer:
    """Scores the rows of `x` at `row_indices`, or all rows, with one member at a time.

    Transposing the rows takes most of the time of scoring a single tree, so the result is cached.
    """

    def __init__(self, x: FeatureMatrix, row_indices: Ints | None = None) -> None:
        self._x, self._row_indices = x, row_indices
        self._blocks = make_slices(len(x if row_indices is None else row_indices), _BLOCK_SIZE)
        blocks_per_thread = -(-len(self._blocks) // get_thread_count())  # rounded up
        # Each task is a slice of `_blocks`.
        self._tasks = make_slices(len(self._blocks), max(blocks_per_thread, _MIN_BLOCKS_PER_THREAD))

    def accumulate_proba(self, member: Predictor, out: Floats) -> None:
        """Add the probabilities of `member` to `out`.

        `out` has one column per class or, with two classes, one column for the positive class.
        """
        if not isinstance(member, TreeEnsemblePredictor) or len(member.roots) > 1:
            out += member.predict_proba(self._selected_x)[:, -out.shape[1] :]
            return
        transposed_blocks = self._transposed_blocks

        def score_blocks(task: slice) -> None:
            for block, transposed in zip(self._blocks[task], transposed_blocks[task], strict=True):
                member.accumulate_leaf_values(transposed, out[block])

        thread_map(score_blocks, self._tasks)

    @cached_property
    def _selected_x(self) -> FeatureMatrix:
        return self._x if self._row_indices is None else self._x.take(self._row_indices)

    @cached_property
    def _transposed_blocks(self) -> list[Floats]:
        features, row_indices = self._x.imputed, self._row_indices

        def transpose_block(block: slice) -> Floats:
            if row_indices is None:
                return transpose_padded(features[block])
            return transpose_padded(np.take(features, row_indices[block], 0))

        if len(self._tasks) > 1:
            return thread_map(transpose_block, self._blocks)
        return list(map(transpose_block, self._blocks))
