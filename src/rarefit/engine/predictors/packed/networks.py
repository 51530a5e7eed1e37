"""The folds' MLPs, whose first layer reads only the nonzero features."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.mlp import (
    HIDDEN_UNITS,
    MLP,
    add_weighted_input,
    apply_hidden_layers,
    compute_dot,
    load_units,
    store_units,
)
from rarefit.engine.predictors.packed.features import SparseFeatures, get_entry_range
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.simd import copy_aligned


class PackedNetworks:
    def __init__(self, networks: Sequence[MLP], column_starts: Ints) -> None:
        self._unit_count = networks[0].input_weights.shape[1]
        self._parameters = (
            float(networks[0].clip_limit),
            copy_aligned(np.vstack([network.input_weights[:-1] for network in networks])),
            np.stack([network.input_weights[-1] for network in networks]),
            copy_aligned(np.stack([network.hidden_weights for network in networks])),
            np.stack([network.output_weights for network in networks]),
            np.stack([network.bias for network in networks]),
        )

    def add_margins(self, features: SparseFeatures, out: Floats) -> None:
        workspace = np.empty((2, self._unit_count), np.float32)
        _add_network_margins(features, *self._parameters, workspace, out)


@no_alloc_kernel
def _add_network_margins(
    features: SparseFeatures,
    clip_limit: float,
    input_weights: Array,  # (columns, units)
    unit_biases: Array,  # (folds, units)
    hidden_weights: Array,  # (folds, units, units), or empty
    output_weights: Array,  # (folds, outputs, units)
    biases: Floats,  # (folds, outputs)
    workspace: Array,  # (2, units)
    out: Floats,
) -> None:
    starts, columns, values = features
    (fold_count, unit_count), activations = unit_biases.shape, workspace[0]
    for fold in range(fold_count):
        for row in range(len(out)):
            for unit in range(0, unit_count, HIDDEN_UNITS):
                sums = load_units(unit_biases[fold], unit)
                for entry in get_entry_range(starts, row * fold_count + fold, 1):
                    value = np.float32(min(max(values[entry], -clip_limit), clip_limit))
                    offset = np.int64(columns[entry]) * unit_count + unit
                    sums = add_weighted_input(sums, value, input_weights, offset)
                store_units(activations, unit, sums)
            apply_hidden_layers(activations, hidden_weights[fold], workspace[1])
            for output in range(out.shape[1]):
                margin = compute_dot(activations, output_weights[fold, output])
                out[row, output] += margin + biases[fold, output]
