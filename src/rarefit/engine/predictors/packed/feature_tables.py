"""The folds' feature transformers, as arrays that a kernel can read.

A numeric input has scaling parameters. A categorical input has a table with an output column and a
value for each slot: a missing value, an unseen category, then each category.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.preprocessing.categorical import LookupEncoder, OneHotEncoder, to_slot_indices
from rarefit.preprocessing.numeric import AsinhScaler
from rarefit.preprocessing.transformer import ColumnTransformer, ColumnwiseTransformer
from rarefit.runtime.jit import inline_subroutine

_MISSING_SLOT, _UNSEEN_SLOT, _FIRST_CATEGORY_SLOT = to_slot_indices(np.array([np.nan, -1, 0]))


class FeatureTables(NamedTuple):
    """Kernels take this as a plain tuple, which they receive much faster than a named one."""

    numeric_starts: Ints  # (folds + 1,): each fold's range of the next three arrays
    numeric_inputs: Ints  # columns of the raw matrix
    numeric_columns: Array  # uint32: the output columns
    scaling: Floats  # (5, numeric inputs), as `scale_asinh_columns` takes it
    table_starts: Ints  # (folds + 1,): each fold's range of tables
    table_inputs: Array  # (tables,), uint32: columns of the raw matrix
    slot_starts: Ints  # (tables + 1,): each table's range of the next two arrays
    slot_columns: Array  # uint32: the output columns
    slot_values: Floats  # 0 if the slot sets no column

    @classmethod
    def from_transformers(
        cls, transformers: Sequence[ColumnTransformer], first_columns: Ints
    ) -> Self:
        """Number each fold's output columns from its entry in `first_columns`.

        Each transformer must pass `can_tabulate_transformer`.
        """
        scalers, numeric_columns, tables, table_counts = [], [], [], []
        for transformer, first_column in zip(transformers, first_columns, strict=True):
            scaler, *encoders = transformer.transformers
            assert isinstance(scaler, AsinhScaler)
            scalers.append(scaler)
            numeric_columns.append(scaler.output_indices + first_column)
            fold_tables = [table for encoder in encoders for table in _build_slot_tables(encoder)]
            tables += [t._replace(columns=t.columns + first_column) for t in fold_tables]
            table_counts.append(len(fold_tables))
        scaling = [
            np.vstack([s.scaling_parameters, np.full(len(s.input_indices), s.clip_limit)])
            for s in scalers
        ]
        return cls(
            numeric_starts=compute_starts([len(columns) for columns in numeric_columns]),
            numeric_inputs=np.concatenate([scaler.input_indices for scaler in scalers]),
            numeric_columns=np.concatenate(numeric_columns).astype(np.uint32),
            scaling=np.hstack(scaling),
            table_starts=compute_starts(table_counts),
            table_inputs=np.array([table.input_index for table in tables], np.uint32),
            slot_starts=compute_starts([len(table.values) for table in tables]),
            slot_columns=np.concatenate([[], *(t.columns for t in tables)]).astype(np.uint32),
            slot_values=np.concatenate([[], *(table.values for table in tables)]),
        )


class _SlotTable(NamedTuple):
    """The output column and value for each slot of one input. The last is for all higher codes."""

    input_index: int
    columns: Ints
    values: Floats


def compute_starts(lengths: Sequence[int]) -> Ints:
    """Return the start of each part in their concatenation, then the total length."""
    return np.cumsum([0, *lengths])


def can_tabulate_transformer(transformer: ColumnTransformer) -> bool:
    """Check for a scaler followed by encoders, and that no two inputs write the same column."""
    parts = transformer.transformers
    if type(parts[0]) is not AsinhScaler:
        return False
    if not all(type(part) in (OneHotEncoder, LookupEncoder) for part in parts[1:]):
        return False
    writers = {
        (part_index, input_index, column)
        for part_index, part in enumerate(parts)
        for input_index, column in zip(
            part.input_indices.tolist(), part.output_indices.tolist(), strict=True
        )
    }
    return len(writers) == len({column for *_, column in writers})


@inline_subroutine
def find_slot(slot_starts: Ints, table: int, code: float) -> np.uint64:
    """Return the index of a raw value's entry in `slot_columns` and `slot_values`."""
    first_slot = slot_starts[np.uint64(table)]
    last_slot = float(slot_starts[np.uint64(table) + np.uint64(1)] - first_slot - 1)
    slot = min(max(code + _FIRST_CATEGORY_SLOT, _UNSEEN_SLOT), last_slot)
    return np.uint64(first_slot + int(slot if code == code else _MISSING_SLOT))


def _build_slot_tables(encoder: ColumnwiseTransformer) -> list[_SlotTable]:
    tables = []
    if isinstance(encoder, LookupEncoder):
        for index, values in enumerate(np.split(encoder.values, encoder.offsets)[1:-1]):
            columns = np.full(len(values) + 1, encoder.output_indices[index])
            values = np.append(values, values[_UNSEEN_SLOT])
            tables.append(_SlotTable(encoder.input_indices[index], columns, values))
        return [table for table in tables if table.values.any()]
    assert isinstance(encoder, OneHotEncoder)
    slots = to_slot_indices(encoder.categories)
    for input_index in np.unique(encoder.input_indices).tolist():
        is_entry = encoder.input_indices == input_index
        entry_slots = slots[is_entry]
        size = max(entry_slots.max(), _UNSEEN_SLOT) + 2
        columns, values = np.zeros(size, np.int64), np.zeros(size)
        columns[entry_slots], values[entry_slots] = (
            encoder.output_indices[is_entry],
            encoder.on_value,
        )
        tables.append(_SlotTable(input_index, columns, values))
    return tables
