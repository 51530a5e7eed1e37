"""A multilayer perceptron with one ReLU layer and an optional residual second layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats
from rarefit.engine.predictors.base import PredictorShape
from rarefit.engine.predictors.validation import require_ndim, require_shape
from rarefit.engine.voters.blend import count_outputs
from rarefit.errors import check_stored_model
from rarefit.runtime.jit import inline_subroutine, jit_subroutine, no_alloc_kernel
from rarefit.runtime.simd import (
    LANES,
    apply_relu,
    broadcast_scalar,
    copy_aligned,
    find_lowest_bit,
    find_positive_bits,
    load_vector,
    multiply_add,
    reduce_sum,
    store_vector,
)

HIDDEN_UNITS = 4 * LANES  # a layer's size is a multiple of this: four SIMD vectors
# A literal 1 in a tuple has its own numba type, which would compile `multiply_matrices` again.
INT64_ONE: Any = np.int64(1)
_BLOCK_SIZE = 32  # rows

type _Units = tuple[Any, Any, Any, Any]  # HIDDEN_UNITS values in SIMD vectors


@dataclass(frozen=True, eq=False)
class MLP:
    """A member of a FoldEnsemble or a student. `outputs` is 1 for two classes, else the classes."""

    input_weights: NDArray[np.float32]  # (features + 1, units): the last row is the units' biases
    hidden_weights: NDArray[np.float32]  # (units, units), or empty without a second layer
    output_weights: NDArray[np.float32]  # (outputs, units)
    bias: Floats  # (outputs,)
    clip_limit: float  # inputs are clipped to [-clip_limit, clip_limit]

    def predict_margins(self, features: Floats) -> Floats:
        """Return margins (log odds) of shape (rows, outputs)."""
        margins = np.empty((len(features), len(self.bias)))
        inputs, strides = clip_inputs(features, self.clip_limit).ravel(), (features.shape[1], 1)
        run_forward_pass(inputs, strides, *self.layers, self.allocate_workspace(), margins)
        return margins + self.bias

    @cached_property
    def layers(self) -> tuple[Array, Array, Array]:
        """The input, hidden and output weights, with the first two aligned for SIMD loads."""
        input_weights, hidden_weights = map(copy_aligned, (self.input_weights, self.hidden_weights))
        return input_weights, hidden_weights, self.output_weights

    def allocate_workspace(self) -> Array:
        """Return the buffer for `run_forward_pass`: a block's activations, and one more row."""
        return np.empty((_BLOCK_SIZE + 1, self.input_weights.shape[1]), np.float32)

    def validate(self, shape: PredictorShape) -> None:
        require_shape("MLP.bias", self.bias, (count_outputs(shape.class_count),))
        require_ndim("MLP.input_weights", self.input_weights, 2)
        unit_count = self.input_weights.shape[1]
        check_stored_model(
            unit_count % HIDDEN_UNITS == 0,
            f"MLP has {unit_count} hidden units; expected a multiple of {HIDDEN_UNITS}",
        )
        require_shape("MLP.input_weights", self.input_weights, (shape.width + 1, unit_count))
        require_shape("MLP.output_weights", self.output_weights, (len(self.bias), unit_count))
        require_ndim("MLP.hidden_weights", self.hidden_weights, 2)
        if self.hidden_weights.size:
            require_shape("MLP.hidden_weights", self.hidden_weights, (unit_count, unit_count))


def clip_inputs(features: Floats, limit: float) -> NDArray[np.float32]:
    """Clip to [-limit, limit] as float32, so that an outlier cannot dominate the other features."""
    return np.clip(features, -limit, limit).astype(np.float32)


@jit_subroutine
def multiply_matrices(
    left: Array, layout: tuple[int, int, int, int], right: Array, bias: Array, out: Array
) -> None:
    """Compute `out = left @ right + bias`.

    `left` is flat, and `layout` is its (rows, columns, row stride, column stride), in elements.
    `right` and `out` are C-contiguous with `len(bias)` columns, and are passed as their first rows.
    """
    (row_count, column_count, row_stride, column_stride), unit_count = layout, len(bias)
    for row in range(row_count):
        for unit in range(0, unit_count, HIDDEN_UNITS):
            sums = load_units(bias, unit)
            for column in range(column_count):
                value = left[np.uint64(row * row_stride + column * column_stride)]
                sums = add_weighted_input(sums, value, right, column * unit_count + unit)
            store_units(out, row * unit_count + unit, sums)


@inline_subroutine
def compute_dot(left: Array, right: Array) -> float:
    """Return `left[: len(right)] @ right`. `len(right)` must be a multiple of LANES."""
    total = broadcast_scalar(0)
    for start in range(0, len(right), LANES):
        total = multiply_add(total, load_vector(left, start), load_vector(right, start))
    return float(reduce_sum(total))


@inline_subroutine
def load_units(array: Array, offset: int) -> _Units:
    """Return HIDDEN_UNITS consecutive values as four vectors, which stay in registers."""
    a, b = load_vector(array, offset), load_vector(array, offset + LANES)
    return a, b, load_vector(array, offset + 2 * LANES), load_vector(array, offset + 3 * LANES)


@inline_subroutine
def add_weighted_input(sums: _Units, value: np.float32, weights: Array, offset: int) -> _Units:
    """Return `sums + value * weights.flat[offset : offset + HIDDEN_UNITS]`."""
    (a, b, c, d), factor = load_units(weights, offset), broadcast_scalar(value)
    a, b = multiply_add(sums[0], factor, a), multiply_add(sums[1], factor, b)
    return a, b, multiply_add(sums[2], factor, c), multiply_add(sums[3], factor, d)


@inline_subroutine
def store_units(array: Array, offset: int, sums: _Units) -> None:
    for index, vector in enumerate(sums):
        store_vector(array, offset + index * LANES, vector)


@inline_subroutine
def apply_hidden_layers(activations: Array, hidden_weights: Array, residuals: Array) -> None:
    """Turn one row's first-layer sums into the input of the output layer, in place.

    The second layer skips the units that the ReLU sets to 0, which are most of them.
    `residuals` (units,) is scratch space.
    """
    unit_count, zeros = len(residuals), broadcast_scalar(0)
    for unit in range(0, unit_count, LANES):
        store_vector(activations, unit, apply_relu(load_vector(activations, unit)))
    if not hidden_weights.size:
        return
    for unit in range(0, unit_count, HIDDEN_UNITS):
        sums = zeros, zeros, zeros, zeros
        for start in range(0, unit_count, HIDDEN_UNITS):
            bits = find_positive_bits(activations, start)
            while bits:
                source = start + find_lowest_bit(bits)
                value = activations[np.uint64(source)]
                sums = add_weighted_input(sums, value, hidden_weights, source * unit_count + unit)
                bits &= bits - np.uint64(1)
        store_units(residuals, unit, sums)
    for unit in range(0, unit_count, LANES):
        residual = apply_relu(load_vector(residuals, unit))
        total = multiply_add(load_vector(activations, unit), broadcast_scalar(1), residual)
        store_vector(activations, unit, total)


@no_alloc_kernel
def run_forward_pass(
    inputs: Array,
    strides: tuple[int, int],
    input_weights: Array,
    hidden_weights: Array,
    output_weights: Array,
    workspace: Array,
    out: Floats,
) -> None:
    """Write the margins, without the output bias, to `out` (rows, outputs).

    `inputs` is a flat matrix with (row, column) `strides` in elements. `workspace` is from
    `MLP.allocate_workspace`.
    """
    feature_count = len(input_weights) - 1
    for start in range(0, len(out), _BLOCK_SIZE):
        row_count = min(_BLOCK_SIZE, len(out) - start)
        multiply_matrices(
            inputs[start * strides[0] :],
            (row_count, feature_count, strides[0], strides[1]),
            input_weights[0],
            input_weights[feature_count],
            workspace[0],
        )
        for row in range(row_count):
            apply_hidden_layers(workspace[row], hidden_weights, workspace[_BLOCK_SIZE])
            for output in range(len(output_weights)):
                out[start + row, output] = compute_dot(workspace[row], output_weights[output])
