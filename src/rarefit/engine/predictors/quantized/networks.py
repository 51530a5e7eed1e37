"""The folds' MLPs in float32, without the third or so of their units that weight decay removed."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.mlp import MLP
from rarefit.engine.predictors.quantized.features import MIN_VECTORIZED_ROWS
from rarefit.runtime.jit import inline_subroutine, jit_subroutine
from rarefit.runtime.simd import (
    LANES,
    apply_relu,
    broadcast_scalar,
    load_vector,
    multiply_add,
    store_vector,
)

_GROUP_SIZE = 4  # units whose sums stay in registers together
_MIN_INFLUENCE = 1e-4  # of a unit on the margin, for inputs of norm 1

# Each layer's weights (inputs + 1, units), with the biases last. The units of the first two layers
# are all inputs of the last, which has one unit and is stored transposed.
type Layers = tuple[Array, Array, Array]


def stack_networks(networks: Sequence[MLP], weight: float, width: int) -> Layers:
    """Return the layers of each network times `weight`, padded with zeros to the same shapes."""
    units = [_select_units(network, weight) for network in networks]
    first_count, second_count = (
        -(-max((len(pair[layer]) for pair in units), default=0) // _GROUP_SIZE) * _GROUP_SIZE
        for layer in (0, 1)
    )
    first = np.zeros((len(networks), width + 1, first_count), np.float32)
    second = np.zeros((len(networks), first_count + 1, second_count), np.float32)
    output = np.zeros((len(networks), 1, first_count + second_count), np.float32)
    for fold, (network, (first_units, second_units)) in enumerate(
        zip(networks, units, strict=True)
    ):
        input_weights = network.input_weights[:, first_units]
        first[fold, : len(input_weights) - 1, : len(first_units)] = input_weights[:-1]
        first[fold, -1, : len(first_units)] = input_weights[-1]
        hidden_weights = network.hidden_weights[np.ix_(first_units, second_units)]
        second[fold, : len(first_units), : len(second_units)] = hidden_weights
        output_weights = network.output_weights[0] * weight
        output[fold, 0, : len(first_units)] = output_weights[first_units]
        output[fold, 0, first_count:][: len(second_units)] = output_weights[second_units]
    return first, second, output


def _select_units(network: MLP, weight: float) -> tuple[Ints, Ints]:
    """Return the units of each hidden layer that influence the margin."""
    output_gains = abs(weight * network.output_weights[0])
    first_gains = np.linalg.norm(network.input_weights, axis=0)
    hidden_gains = abs(network.hidden_weights)
    first_influences = first_gains * (output_gains + hidden_gains @ output_gains)
    second_influences = first_gains @ hidden_gains * output_gains
    return (
        np.flatnonzero(first_influences > _MIN_INFLUENCE),
        np.flatnonzero(second_influences > _MIN_INFLUENCE),
    )


@jit_subroutine
def add_network_margins(features: Array, layers: Layers, activations: Array, out: Floats) -> None:
    """Add the margins for `features` (features, padded rows) to `out` (rows,), without the bias.

    `activations` (units * LANES,) is scratch space.
    """
    first, second, output = layers
    if len(out) < MIN_VECTORIZED_ROWS:
        for row in range(len(out)):
            out[row] += _predict_row(features[:, row], layers, activations)
        return
    for start in range(0, len(out), LANES):
        _apply_layer(features[0, start:], features.shape[1], first, activations)
        _apply_layer(activations, LANES, second, activations[first.shape[1] * LANES :])
        margins = broadcast_scalar(0)
        for unit in range(output.shape[1]):
            values = load_vector(activations, unit * LANES)
            margins = multiply_add(margins, broadcast_scalar(output[0, unit]), values)
        store_vector(activations, 0, margins)
        for lane in range(min(LANES, len(out) - start)):
            out[start + lane] += activations[lane]


@inline_subroutine
def _predict_row(features: Array, layers: Layers, activations: Array) -> np.float32:
    """Return one row's margin, adding the same terms in the same order as for many rows."""
    first, second, output = layers
    _apply_layer_to_row(features, first, activations)
    _apply_layer_to_row(activations, second, activations[first.shape[1] :])
    margin = np.float32(0)
    for unit in range(output.shape[1]):
        margin += output[0, unit] * activations[unit]
    return margin


@inline_subroutine
def _apply_layer_to_row(inputs: Array, weights: Array, out: Array) -> None:
    """Write to `out` the ReLU of each unit."""
    for unit in range(weights.shape[1]):
        out[unit] = weights[len(weights) - 1, unit]
    for index in range(len(weights) - 1):
        value = inputs[index]
        if value:
            for unit in range(weights.shape[1]):
                out[unit] += weights[index, unit] * value
    for unit in range(weights.shape[1]):
        out[unit] = max(out[unit], np.float32(0))


@inline_subroutine
def _apply_layer(inputs: Array, stride: int, weights: Array, out: Array) -> None:
    """Write to `out` (units, LANES) the ReLU of each unit. Input i starts at `i * stride`."""
    for unit in range(0, weights.shape[1], _GROUP_SIZE):
        biases = weights[len(weights) - 1, unit:]
        a, b = broadcast_scalar(biases[0]), broadcast_scalar(biases[1])
        c, d = broadcast_scalar(biases[2]), broadcast_scalar(biases[3])
        for index in range(len(weights) - 1):
            values, factors = load_vector(inputs, index * stride), weights[index, unit:]
            a = multiply_add(a, broadcast_scalar(factors[0]), values)
            b = multiply_add(b, broadcast_scalar(factors[1]), values)
            c = multiply_add(c, broadcast_scalar(factors[2]), values)
            d = multiply_add(d, broadcast_scalar(factors[3]), values)
        for offset, sums in enumerate((a, b, c, d)):
            store_vector(out, (unit + offset) * LANES, apply_relu(sums))
