"""A blend's fold ensembles in quantized form, scored by one kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from rarefit.arrays import Array, Floats, Ints, as_kernel_input
from rarefit.engine.predictors.blend import FoldEnsemble
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor
from rarefit.engine.predictors.mlp import MLP
from rarefit.engine.predictors.oblique_forest import ObliqueForest
from rarefit.engine.predictors.packed.feature_tables import FeatureTables
from rarefit.engine.predictors.quantized.features import (
    MAX_INT16,
    MIN_VECTORIZED_ROWS,
    compute_features,
    quantize_features,
)
from rarefit.engine.predictors.quantized.heap_trees import (
    HeapTrees,
    WeightedModels,
    descend_heap_trees,
)
from rarefit.engine.predictors.quantized.networks import Layers, add_network_margins, stack_networks
from rarefit.engine.predictors.quantized.traversal import sum_leaf_values
from rarefit.engine.predictors.quantized.tree_table import (
    BUFFER,
    NO_TREES,
    ROOT_BUFFER,
    TreeTable,
    convert_heap_trees,
    quantize_forest,
)
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.simd import LANES, allocate_aligned

_BLOCK_ROWS = 51 * LANES  # an odd multiple avoids cache conflicts between features
_QUEUE_SIZE = 2 * _BLOCK_ROWS


class _Model(NamedTuple):
    """The arrays of all folds. The blend's weights are included in them."""

    input_indices: Ints  # the columns of the raw matrix that any fold reads
    feature_tables: tuple[Any, ...]  # a FeatureTables, which reads only those
    heap_trees: tuple[Any, ...]  # a HeapTrees
    boosted_trees: tuple[Any, ...]  # a TreeTable of the same trees, for many rows
    forests: tuple[Any, ...]  # a TreeTable
    forest_weight: float
    forest_smoothing: float
    networks: Layers  # with a first axis of folds, which is empty without networks
    clip_limit: np.float32
    biases: Floats  # (folds,): of all members


class _Workspace(NamedTuple):
    """Scratch space for one block of rows."""

    inputs: Floats  # (inputs, rows)
    features: Array  # (features, rows), float32
    quantized: Array  # (features, rows), int16
    buffers: Array  # for `sum_leaf_values`, like the next two
    queue: Array
    leaf_sums: Array
    activations: Array  # for `add_network_margins`
    margin_sums: Floats  # (rows,): over the folds so far


class QuantizedFolds:
    """Built from fold ensembles that pass `can_quantize_folds`."""

    def __init__(
        self,
        folds: Sequence[FoldEnsemble],
        weights: Floats,
        exit_fold_counts: Ints,
        exit_margins: Floats,
    ) -> None:
        is_early = exit_fold_counts < len(folds)
        self._stages = (
            np.append(exit_fold_counts[is_early], len(folds)),
            np.append(exit_margins[is_early], np.inf),
        )
        self._width = max(fold.transformer.width for fold in folds)
        tables = FeatureTables.from_transformers(
            [fold.transformer for fold in folds], np.zeros(len(folds), np.int64)
        )
        input_indices = np.unique(np.append(tables.numeric_inputs, tables.table_inputs))
        tables = tables._replace(
            numeric_inputs=np.searchsorted(input_indices, tables.numeric_inputs),
            table_inputs=np.searchsorted(input_indices, tables.table_inputs).astype(np.uint32),
        )
        heaps = HeapTrees.from_folds([_select_boosted_members(fold, weights) for fold in folds])
        boosted_table = TreeTable.from_folds(
            [convert_heap_trees(heaps, fold) for fold in range(len(folds))]
        )
        forests, forest_weight = _select_members(folds, weights, ObliqueForest)
        forest_table = TreeTable.from_folds(
            list(map(quantize_forest, forests)) or [NO_TREES] * len(folds)
        )
        self._buffer_count = 1 + max(
            int(table.nodes[:, BUFFER].max(initial=ROOT_BUFFER))
            for table in (boosted_table, forest_table)
        )
        networks, network_weight = _select_members(folds, weights, MLP)
        biases = heaps.biases + ([forest_weight * forest.bias[0] for forest in forests] or 0)
        biases += [network_weight * network.bias[0] for network in networks] or 0
        layers = stack_networks(networks, network_weight, self._width)
        self._unit_count = layers[2].shape[2]
        self._model = _Model(
            input_indices,
            tuple(tables),
            tuple(heaps),
            tuple(boosted_table),
            tuple(forest_table),
            forest_weight,
            float(forests[0].smoothing) if forests else 0.0,
            layers,
            np.float32(networks[0].clip_limit if networks else 0),
            biases,
        )

    def add_margins(self, raw: Floats, out: Floats) -> None:
        """Add to `out` (rows,) each row's mean margin over the folds up to its exit."""
        block_rows = min(_BLOCK_ROWS, (len(raw) // LANES + 1) * LANES)
        features = allocate_aligned(self._width, block_rows)
        integers = allocate_aligned(self._width + self._buffer_count, block_rows // 2)
        integers = integers.view(np.int16)
        workspace = (
            np.empty((len(self._model.input_indices), block_rows)),
            features,
            integers[: self._width],
            integers[self._width :],
            np.empty((3, _QUEUE_SIZE), np.int32),
            np.empty(block_rows, np.int32),
            allocate_aligned(self._unit_count + 1, LANES).ravel(),
            np.empty(block_rows),
        )
        rows, row_sums = np.arange(len(raw)), np.zeros(len(raw))
        raw, model = as_kernel_input(raw), tuple(self._model)
        _run_stages(raw, model, *self._stages, workspace, rows, row_sums, out)


def _select_members[Member](
    folds: Sequence[FoldEnsemble], weights: Floats, member_type: type[Member]
) -> tuple[list[Member], float]:
    """Return each fold's only member of `member_type`, if any, and its weight in the blend."""
    for index, member in enumerate(folds[0].members):
        if isinstance(member, member_type):
            return [cast(Member, fold.members[index]) for fold in folds], float(weights[index])
    return [], 0.0


def _select_boosted_members(fold: FoldEnsemble, weights: Floats) -> WeightedModels:
    members = zip(fold.members, weights.tolist(), strict=True)
    return [(m, weight) for m, weight in members if isinstance(m, BoostedTreesPredictor)]


@no_alloc_kernel
def _run_stages(
    raw: Floats,
    model_fields: tuple[Any, ...],
    fold_counts: Ints,
    exit_margins: Floats,
    workspace_fields: tuple[Any, ...],
    rows: Ints,
    row_sums: Floats,
    out: Floats,
) -> None:
    """Score `rows` in stages. The front of `rows` and `row_sums` keeps those that continue."""
    model, workspace = _Model(*model_fields), _Workspace(*workspace_fields)
    block_rows, first_fold, active_count = len(workspace.margin_sums), 0, len(rows)
    for stage, fold_count in enumerate(fold_counts):
        stage_rows, active_count = rows[:active_count], 0
        for start in range(0, len(stage_rows), block_rows):
            block = stage_rows[start : start + block_rows]
            for position, row in enumerate(block):
                workspace.margin_sums[position] = row_sums[start + position]
                for index, input_index in enumerate(model.input_indices):
                    workspace.inputs[index, position] = raw[row, np.uint64(input_index)]
            for fold in range(first_fold, fold_count):
                _add_fold_margins(model, fold, workspace, workspace.margin_sums[: len(block)])
            for position, row in enumerate(block):
                margin = out[row] + workspace.margin_sums[position] / fold_count
                if stage == len(fold_counts) - 1 or margin < exit_margins[stage]:
                    out[row] = margin
                else:
                    rows[active_count] = row
                    row_sums[active_count] = workspace.margin_sums[position]
                    active_count += 1
        first_fold = fold_count


@jit_subroutine
def _add_fold_margins(model: _Model, fold: int, workspace: _Workspace, out: Floats) -> None:
    """Add one fold's weighted margins for the first rows of `workspace.inputs` to `out`."""
    features, quantized = workspace.features, workspace.quantized
    buffers, queue, sums = workspace.buffers, workspace.queue, workspace.leaf_sums[: len(out)]
    tables = FeatureTables(*model.feature_tables)
    compute_features(workspace.inputs, len(out), tables, fold, features)
    quantize_features(features, len(out), model.clip_limit, quantized)

    heaps = HeapTrees(*model.heap_trees)
    if len(out) >= MIN_VECTORIZED_ROWS:
        sum_leaf_values(quantized, TreeTable(*model.boosted_trees), fold, buffers, queue, sums)
    else:
        for row in range(len(out)):
            sums[row] = descend_heap_trees(quantized[:, row], heaps, fold, queue[0])
    for row in range(len(out)):
        out[row] += model.biases[fold] + heaps.leaf_step * sums[row]

    forests = TreeTable(*model.forests)
    max_sum = MAX_INT16 * (forests.fold_starts[fold + 1] - forests.fold_starts[fold])
    if max_sum:
        sum_leaf_values(quantized, forests, fold, buffers, queue, sums)
        smoothing = model.forest_smoothing * max_sum
        for row in range(len(out)):
            odds = (sums[row] + smoothing) / (max_sum - sums[row] + smoothing)
            out[row] += model.forest_weight * np.log(odds)

    input_weights, hidden_weights, output_weights = model.networks
    if len(input_weights):
        layers = input_weights[fold], hidden_weights[fold], output_weights[fold]
        add_network_margins(features, layers, workspace.activations, out)
