"""Linear and kernel predictors, which compute the margins of many members at once.

A margin is a decision function value. `outputs` in a shape is 1 for two classes, and otherwise the
number of classes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.engine.predictors.validation import (
    require_binary,
    require_indices,
    require_ndim,
    require_shape,
    require_tie_order,
)
from rarefit.engine.probabilities import sigmoid, softmax, to_two_class_scores
from rarefit.engine.voters.votes import to_hard_votes
from rarefit.errors import check_stored_model
from rarefit.preprocessing.categorical import compute_slot_offsets, compute_slots
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

_ROWS_PER_BLOCK = 1024
_VECTORS_PER_BLOCK = 256


@dataclass(frozen=True, eq=False)
class MarginPredictor(Predictor):
    """The mean over members of the softmax of their margins, or the sigmoid of a single margin."""

    bias: Floats  # (members, outputs)
    # (classes,): if set, each member casts a hard vote, and a tie goes to the class listed first.
    tie_order: Ints | None = field(default=None, kw_only=True)

    @abstractmethod
    def predict_margins(self, scaled: Floats) -> Floats:
        """Return margins of shape (rows, members, outputs) for standardized features."""

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        scaled = x.scaled

        def predict_block(block: slice) -> Floats:
            margins = self.predict_margins(scaled[block])
            self._add_category_margins(margins, x, block)
            return self._average_members(margins)

        blocks = make_slices(max(len(x), 1), _ROWS_PER_BLOCK)
        return np.concatenate(thread_map(predict_block, blocks))

    def _add_category_margins(self, margins: Floats, x: FeatureMatrix, block: slice) -> None:
        """Add, in place, any terms that depend on raw category codes. By default there are none."""

    def _average_members(self, margins: Floats) -> Floats:
        """Convert margins (rows, members, outputs) to probabilities (rows, classes)."""
        tie_order = self.tie_order
        if margins.shape[2] > 1:
            votes = softmax(margins) if tie_order is None else to_hard_votes(margins, tie_order)
            return votes.mean(1)
        if tie_order is None:
            return to_two_class_scores(sigmoid(margins[..., 0]).mean(1))
        is_positive = margins >= 0 if tie_order[0] == 1 else margins > 0
        return to_two_class_scores(is_positive[..., 0].mean(1))

    def to_hard_voter(self, tie_order: Ints) -> Predictor:
        if len(self.bias) > 1:
            return super().to_hard_voter(tie_order)
        return replace(self, tie_order=tie_order)

    def validate(self, shape: PredictorShape) -> None:
        output_count = 1 if shape.class_count == 2 else shape.class_count
        require_ndim("MarginPredictor.bias", self.bias, 2)
        require_shape("MarginPredictor.bias", self.bias, (len(self.bias), output_count))
        require_tie_order("MarginPredictor.tie_order", self.tie_order, shape.class_count)


@dataclass(frozen=True, eq=False)
class LinearPredictor(MarginPredictor):
    """Margins linear in the standardized features and, for Gaussian models, in their squares."""

    merge_priority = MergePriority.LINEAR

    weights: Floats  # (members, outputs, features), or 2 * features with the squares last

    def predict_margins(self, scaled: Floats) -> Floats:
        term_count = self.weights.shape[2]
        terms = np.hstack([scaled, scaled * scaled]) if term_count > scaled.shape[1] else scaled
        products = terms @ self.weights.reshape(-1, term_count).T
        return products.reshape(len(terms), *self.bias.shape) + self.bias

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Self:
        return replace(
            predictors[0],
            bias=np.concatenate([predictor.bias for predictor in predictors]),
            weights=np.concatenate([predictor.weights for predictor in predictors]),
        )

    def validate(self, shape: PredictorShape) -> None:
        super().validate(shape)
        shapes = [(*self.bias.shape, term_count) for term_count in (shape.width, 2 * shape.width)]
        require_shape("LinearPredictor.weights", self.weights, *shapes)


@dataclass(frozen=True, eq=False)
class CategoricalLinearPredictor(LinearPredictor):
    """Linear margins, plus a weight looked up by category for some categorical features."""

    merge_priority = MergePriority.CATEGORICAL_LINEAR

    input_indices: Ints  # the categorical features, as columns of the raw matrix
    category_weights: Floats  # (slots, members, outputs), indexed by `compute_slots`

    def _add_category_margins(self, margins: Floats, x: FeatureMatrix, block: slice) -> None:
        for slots in compute_slots(x.raw[block], x.cardinalities, self.input_indices).T:
            margins += self.category_weights[slots]

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Self:
        weights = np.concatenate([predictor.category_weights for predictor in predictors], axis=1)
        return replace(super().merge(predictors), category_weights=weights)

    def validate(self, shape: PredictorShape) -> None:
        super().validate(shape)
        name = "CategoricalLinearPredictor.input_indices"
        require_ndim(name, self.input_indices, 1)
        require_indices(name, self.input_indices, len(shape.cardinalities))
        cardinalities = shape.cardinalities[self.input_indices]
        check_stored_model(cardinalities.all(), f"{name} refers to a numeric feature")
        slot_count = int(compute_slot_offsets(cardinalities)[-1])
        require_shape(
            "CategoricalLinearPredictor.category_weights",
            self.category_weights,
            (slot_count, *self.bias.shape),
        )


@dataclass(frozen=True, eq=False)
class KernelPredictor(MarginPredictor):
    """Binary SVMs with an RBF kernel. A support vector that members share is stored once."""

    merge_priority = MergePriority.KERNEL

    gamma: float  # the kernel is exp(-gamma * squared distance)
    support_vectors: Floats  # (vectors, features), standardized
    # The dual coefficients: a sparse (vectors, members) matrix in COO format, sorted by vector.
    vector_indices: Ints
    member_indices: Ints
    coefficients: Floats

    def predict_margins(self, scaled: Floats) -> Floats:
        # [2v, -|v|², -1] · gamma [x, 1, |x|²] = -gamma |x - v|², so one matrix product is enough.
        ones = np.ones((max(len(scaled), _VECTORS_PER_BLOCK), 1))
        queries = np.hstack([scaled, ones[: len(scaled)], _sum_squares(scaled)]) * self.gamma
        margins = np.zeros((len(self.bias), len(scaled)))
        for block in make_slices(len(self.support_vectors), _VECTORS_PER_BLOCK):
            vectors = self.support_vectors[block]
            augmented = np.hstack([2 * vectors, -_sum_squares(vectors), -ones[: len(vectors)]])
            gram = augmented @ queries.T
            np.exp(np.minimum(gram, 0, out=gram), out=gram)
            terms = slice(*np.searchsorted(self.vector_indices, [block.start, block.stop]))
            gram_rows = self.vector_indices[terms] - block.start
            _accumulate_terms(
                gram, gram_rows, self.member_indices[terms], self.coefficients[terms], margins
            )
        return margins.T[..., None] + self.bias

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Self:
        all_vectors = np.concatenate([predictor.support_vectors for predictor in predictors])
        keys = all_vectors.view(f"V{all_vectors.strides[0]}")[:, 0]  # each vector's bytes
        _, unique_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        vector_parts, member_parts = [], []
        vector_offset = member_offset = 0
        for predictor in predictors:
            vector_parts.append(inverse[predictor.vector_indices + vector_offset])
            member_parts.append(predictor.member_indices + member_offset)
            vector_offset += len(predictor.support_vectors)
            member_offset += len(predictor.bias)
        vector_indices = np.concatenate(vector_parts)
        coefficients = np.concatenate([predictor.coefficients for predictor in predictors])
        order = np.argsort(vector_indices, kind="stable")
        return replace(
            predictors[0],
            bias=np.concatenate([predictor.bias for predictor in predictors]),
            support_vectors=all_vectors[unique_indices],
            vector_indices=vector_indices[order],
            member_indices=np.concatenate(member_parts)[order],
            coefficients=coefficients[order],
        )

    def validate(self, shape: PredictorShape) -> None:
        super().validate(shape)
        require_binary("KernelPredictor", shape.class_count)
        vectors, term_shape = self.support_vectors, (self.vector_indices.size,)
        require_ndim("KernelPredictor.support_vectors", vectors, 2)
        require_shape("KernelPredictor.support_vectors", vectors, (len(vectors), shape.width))
        require_shape("KernelPredictor.vector_indices", self.vector_indices, term_shape)
        require_shape("KernelPredictor.member_indices", self.member_indices, term_shape)
        require_shape("KernelPredictor.coefficients", self.coefficients, term_shape)
        require_indices("KernelPredictor.vector_indices", self.vector_indices, len(vectors))
        require_indices("KernelPredictor.member_indices", self.member_indices, len(self.bias))
        check_stored_model(
            (np.diff(self.vector_indices) >= 0).all(),
            "KernelPredictor.vector_indices is not sorted",
        )


def _sum_squares(matrix: Floats) -> Floats:
    """Return each row's squared norm, with shape (rows, 1)."""
    return np.einsum("ij,ij->i", matrix, matrix)[:, None]


@no_alloc_kernel
def _accumulate_terms(
    gram: Floats, vector_indices: Ints, member_indices: Ints, coefficients: Floats, out: Floats
) -> None:
    """Add `coefficient * gram[vector]` to `out[member]` for each term.

    `gram` has shape (vectors, rows), and `out` has shape (members, rows).
    """
    for term in range(len(vector_indices)):
        kernel_values, margins = gram[vector_indices[term]], out[member_indices[term]]
        coefficient = coefficients[term]
        for row in range(len(kernel_values)):
            margins[row] += coefficient * kernel_values[row]
