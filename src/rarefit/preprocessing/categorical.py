"""Encoders for categorical columns.

Each uses a lookup table per input, indexed by slot: slot 0 is for a missing value, slot 1 for an
unseen category (code -1), and slot `code + 2` for a known category.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarefit.arrays import Floats, Ints, are_in_range
from rarefit.preprocessing.transformer import ColumnwiseTransformer
from rarefit.runtime.jit import no_alloc_kernel

UNSEEN_CODE = -1  # of a category that training did not have
_MISSING_SLOT, _UNSEEN_SLOT = 0, 1
_RESERVED_SLOTS = 2


@dataclass(frozen=True, eq=False)
class OneHotEncoder(ColumnwiseTransformer):
    """Sets output `i` to `on_value` where input `i` equals `categories[i]`.

    Several entries may share an output column.
    """

    categories: Floats  # a category code, or NaN to match a missing value
    on_value: float

    def transform_into(self, raw: Floats, out: Floats) -> None:
        _write_indicators(raw, *self._lookup_tables, float(self.on_value), out)

    def is_valid(self, cardinalities: Ints) -> bool:
        if self.categories.shape != self.input_indices.shape:
            return False
        limits = cardinalities[self.input_indices]
        return not ((self.categories < -1) | (self.categories >= limits)).any()

    @cached_property
    def _lookup_tables(self) -> tuple[Ints, Ints, Ints]:
        """The distinct inputs, their tables' offsets, and each slot's output column or -1."""
        input_indices, table_indices = np.unique(self.input_indices, return_inverse=True)
        slots = to_slot_indices(self.categories)
        table_sizes = np.full(len(input_indices), _RESERVED_SLOTS)
        np.maximum.at(table_sizes, table_indices, slots + 1)
        offsets = np.append(0, table_sizes.cumsum())
        slot_columns = np.full(table_sizes.sum(), -1)
        slot_columns[offsets[table_indices] + slots] = self.output_indices
        return input_indices, offsets, slot_columns


@dataclass(frozen=True, eq=False)
class LookupEncoder(ColumnwiseTransformer):
    """Maps each category to a number, such as its frequency or its target rate."""

    offsets: Ints  # the table of output `i` is `values[offsets[i]:offsets[i + 1]]`
    values: Floats

    def transform_into(self, raw: Floats, out: Floats) -> None:
        _look_up_values(
            raw, self.input_indices, self.output_indices, self.offsets, self.values, out
        )

    def is_valid(self, cardinalities: Ints) -> bool:
        return bool(
            self.values.ndim == 1
            and self.offsets.shape == (len(self.input_indices) + 1,)
            and are_in_range(self.offsets, len(self.values) + 1)
            and (np.diff(self.offsets) >= _RESERVED_SLOTS).all()
            and np.isfinite(self.values).all()
        )


def build_lookup_encoder(
    input_indices: Ints, output_indices: Ints, tables: list[Floats]
) -> LookupEncoder:
    """Build an encoder from one table per output column, each with a value for every slot."""
    offsets = np.cumsum([0, *map(len, tables)])
    return LookupEncoder(input_indices, output_indices, offsets, np.concatenate([[], *tables]))


def build_indicators(entries: Sequence[tuple[int, float, int]], on_value: float) -> OneHotEncoder:
    """Build an encoder from `entries` of (input index, category code or NaN, output index)."""
    inputs, categories, outputs = np.array(entries, float).reshape(-1, 3).T.copy()
    return OneHotEncoder(inputs.astype(np.int64), outputs.astype(np.int64), categories, on_value)


def count_categories(codes: Floats, cardinality: int) -> Ints:
    """Count the rows of each category, ignoring missing values and unseen categories."""
    return np.bincount(codes[codes >= 0].astype(np.int64), minlength=cardinality)


def find_imputed_category(counts: Ints, one_hot_codes: Ints) -> int | None:
    """Return the category whose indicator a missing value sets, besides its own indicator.

    An unseen category sets none of the indicators of `one_hot_codes`. If that pattern came mostly
    from missing values, a model would assign their risk to unseen categories. So they take the
    pattern of the largest group of known rows: the mode, or None for the categories that have no
    indicator.
    """
    mode = int(counts.argmax())
    has_most_rows = counts[mode] >= counts.sum() - counts[one_hot_codes].sum()
    return mode if has_most_rows and mode in one_hot_codes else None


def to_slot_indices(codes: Floats) -> Ints:
    return np.where(np.isnan(codes), _MISSING_SLOT, codes + _RESERVED_SLOTS).astype(np.int64)


def compute_slot_offsets(cardinalities: Ints) -> Ints:
    """Return the start of each input's table in their concatenation, then the total length."""
    return np.append(0, np.cumsum(cardinalities + _RESERVED_SLOTS))


def compute_slots(raw: Floats, cardinalities: Ints, input_indices: Ints) -> Ints:
    """Return each cell's index into the concatenated tables, with shape (rows, input_indices)."""
    offsets = compute_slot_offsets(cardinalities[input_indices])
    return to_slot_indices(raw[:, input_indices]) + offsets[:-1]


@no_alloc_kernel
def _write_indicators(
    raw: Floats,
    input_indices: Ints,
    offsets: Ints,
    slot_columns: Ints,
    on_value: float,
    out: Floats,
) -> None:
    for row in range(len(raw)):
        for i in range(len(input_indices)):
            code = raw[row, input_indices[i]]
            slot = code + _RESERVED_SLOTS if code == code else float(_MISSING_SLOT)
            if not (code < -1 or slot >= offsets[i + 1] - offsets[i]):
                column = slot_columns[offsets[i] + int(slot)]
                if column >= 0:
                    out[row, column] = on_value


@no_alloc_kernel
def _look_up_values(
    raw: Floats,
    input_indices: Ints,
    output_indices: Ints,
    offsets: Ints,
    values: Floats,
    out: Floats,
) -> None:
    for row in range(len(raw)):
        for i in range(len(input_indices)):
            code, slot = raw[row, input_indices[i]], _UNSEEN_SLOT
            if code != code:
                slot = _MISSING_SLOT
            elif 0 <= code < offsets[i + 1] - offsets[i] - _RESERVED_SLOTS:
                slot = int(code) + _RESERVED_SLOTS
            out[row, output_indices[i]] = values[offsets[i] + slot]
