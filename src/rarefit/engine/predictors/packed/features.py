"""The features of one or more folds as sparse rows, computed directly from the raw matrix.

Most of a one-hot encoded row is zero, so a member that reads only the other values does a fraction
of the work. The folds' columns are numbered consecutively, as if they were side by side.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.packed.feature_tables import (
    FeatureTables,
    can_tabulate_transformer,
    compute_starts,
    find_slot,
)
from rarefit.preprocessing.transformer import ColumnTransformer
from rarefit.runtime.asinh import scale_asinh_columns
from rarefit.runtime.jit import inline_subroutine, jit_subroutine, no_alloc_kernel

# Up to this many rows, each row descends all trees in turn. More rows pass through a tree together.
MAX_DESCENT_ROWS = 96

# A CSR matrix: segment starts, uint32 columns, and values. Segment `row * folds + fold` holds that
# fold's features of that row. A kernel receives a plain tuple much faster than a named one.
type SparseFeatures = tuple[Ints, Array, Floats]


class SparseTransformer:
    """Applies each fold's transformer. One with an unknown part is applied densely instead."""

    def __init__(self, transformers: Sequence[ColumnTransformer]) -> None:
        self.column_starts = compute_starts([transformer.width for transformer in transformers])
        self._transformers, self._tables = transformers, None
        if all(map(can_tabulate_transformer, transformers)):
            self._tables = FeatureTables.from_transformers(transformers, self.column_starts[:-1])

    def transform(self, raw: Floats) -> SparseFeatures:
        if not (tables := self._tables):
            return self._transform_densely(raw)
        if not raw.flags.carray:  # any other layout would compile the kernels again
            raw = raw.copy()
        numeric = scale_asinh_columns(raw, tables.numeric_inputs, tables.scaling)
        starts = np.empty(len(raw) * len(self._transformers) + 1, np.int64)
        capacity = len(raw) * (len(tables.numeric_inputs) + len(tables.table_inputs))
        features = starts, np.empty(capacity, np.uint32), np.empty(capacity)
        _write_entries(raw, numeric, tuple(tables), features)
        return features

    def _transform_densely(self, raw: Floats) -> SparseFeatures:
        dense = np.hstack([transformer.transform(raw) for transformer in self._transformers])
        cell_indices, width = np.flatnonzero(dense), dense.shape[1]
        first_cells = np.arange(len(raw))[:, None] * width + self.column_starts[:-1]
        starts = np.searchsorted(cell_indices, np.append(first_cells, dense.size))
        return starts, (cell_indices % width).astype(np.uint32), dense.ravel()[cell_indices]


@no_alloc_kernel
def _write_entries(
    raw: Floats, numeric: Floats, feature_tables: tuple[Any, ...], out: SparseFeatures
) -> None:
    """Fill `out` from the scaled inputs in `numeric`, and from the categories in `raw`."""
    tables, (starts, columns, values) = FeatureTables(*feature_tables), out
    fold_count, entry = len(tables.numeric_starts) - 1, np.uint64(0)
    starts[0] = 0
    for row in range(len(raw)):
        codes, scaled = raw[row], numeric[row]
        for fold in range(fold_count):
            for index in get_entry_range(tables.numeric_starts, fold, 1):
                columns[entry], values[entry] = tables.numeric_columns[index], scaled[index]
                entry += np.uint64(1)
            for table in get_entry_range(tables.table_starts, fold, 1):
                slot = find_slot(tables.slot_starts, table, codes[tables.table_inputs[table]])
                columns[entry], values[entry] = tables.slot_columns[slot], tables.slot_values[slot]
                entry += np.uint64(tables.slot_values[slot] != 0)  # a zero is overwritten
            starts[row * fold_count + fold + 1] = entry


@jit_subroutine
def scatter_row(features: SparseFeatures, row: int, fold_count: int, out: Floats) -> None:
    """Write all folds' features of `row` to the dense vector `out`."""
    starts, columns, values = features
    for column in range(len(out)):
        out[column] = 0
    for entry in get_entry_range(starts, row * fold_count, fold_count):
        out[columns[entry]] = values[entry]


@inline_subroutine
def get_entry_range(starts: Ints, segment: int, segment_count: int) -> range:
    """Return the entries of consecutive segments. Unsigned indices skip the check for negatives."""
    return range(np.uint64(starts[segment]), np.uint64(starts[segment + segment_count]))
