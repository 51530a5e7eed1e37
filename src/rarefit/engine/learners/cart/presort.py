"""Columns that are sorted once, so that no subset of the rows needs another sort.

An entry of a sorted column is one int64:

    bits 32-63  the dense rank of the value, from 1
    bits 1-31   the row index
    bit 0       the lowest bit of the row's label, which is the label in a binary problem

Ranks replace the float64 values, so any two different values stay distinct.

A column with at most two values, such as a one-hot column, has one possible split and needs no
order. It is stored as an indicator byte per row, and a node counts all its indicators in one pass.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rarefit.arrays import Array, Floats, Ints
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

RANK_SHIFT = 32  # an entry's rank is `entry >> RANK_SHIFT`
# An entry's row is `entry >> 1 & ROW_MASK`. Kernels also mask other indices with it, which proves
# to the compiler that they are non-negative and removes numba's wraparound check.
ROW_MASK = 0x7FFFFFFF
_INDICATOR_ALIGNMENT = 16  # indicator columns are padded to a multiple of this, for SIMD sums
_CELLS_PER_TASK = 30_000


@dataclass(frozen=True, eq=False)
class PresortedColumns:
    """Some rows of a matrix, as sorted columns and indicator columns."""

    row_indices: Ints  # the rows of the matrix; the other fields number them from 0
    entries: Ints  # sorted columns x rows: the entries in ascending order, with bit 0 clear
    positions: Array  # sorted columns x rows: the index of each row's entry in `entries`
    indicators: Array  # rows x indicator columns: 1 where the row has the higher value
    column_slots: Ints  # per matrix column: its index in `entries`, or ~index in `indicators`

    @classmethod
    def from_matrix(cls, x: Floats, row_indices: Ints) -> Self:
        row_count, column_count = len(row_indices), x.shape[1]
        entries = np.empty((column_count, row_count), np.int64)
        positions = np.empty((column_count, row_count), np.uint32)
        index_mask = (1 << row_count.bit_length()) - 1

        def sort_columns(block: slice) -> None:
            # `sort` is three times as fast as `argsort`, so the row index replaces the lowest bits
            # of each value. A column whose values differ only in those bits falls back to argsort.
            values, keys = np.empty((block.stop - block.start, row_count)), entries[block]
            _gather_columns(x, row_indices, block.start, values)
            np.bitwise_and(values.view(np.int64), ~index_mask, out=keys)
            keys |= np.arange(row_count)
            keys.view(np.float64).sort()
            while (unsorted := _encode_entries(values, index_mask, keys, positions[block])) >= 0:
                keys[unsorted] = values[unsorted].argsort(kind="stable")
                values, keys = values[unsorted:], keys[unsorted:]
                block = slice(block.start + unsorted, block.stop)

        thread_map(sort_columns, make_slices(column_count, max(4, _CELLS_PER_TASK // row_count)))
        is_indicator = entries[:, -1] >> RANK_SHIFT <= 2
        is_indicator[0] = False  # one sorted column must list each node's rows
        column_slots = np.where(
            is_indicator, -is_indicator.cumsum(dtype=np.int64), np.cumsum(~is_indicator) - 1
        )
        indicator_count = int(is_indicator.sum())
        padded_count = -(-indicator_count // _INDICATOR_ALIGNMENT) * _INDICATOR_ALIGNMENT
        indicators = np.zeros((row_count, padded_count), np.uint8)
        if indicator_count:
            lower_counts = (entries[is_indicator] >> RANK_SHIFT == 1).sum(axis=1, keepdims=True)
            indicators[:, :indicator_count] = (positions[is_indicator] >= lower_counts).T
            entries, positions = entries[~is_indicator], positions[~is_indicator]
        return cls(row_indices, entries, positions, indicators, column_slots)


@no_alloc_kernel
def _gather_columns(x: Floats, row_indices: Ints, first_column: int, values: Floats) -> None:
    """Fill `values` (columns x rows) from `x[row_indices, first_column:]`."""
    for i in range(len(row_indices)):
        row_values = x[row_indices[i], first_column:]
        for column in range(len(values)):
            values[column, i] = row_values[column] + 0.0  # converts -0.0 to 0.0


@no_alloc_kernel
def _encode_entries(values: Floats, index_mask: int, keys: Ints, positions: Array) -> int:
    """Replace the sorted `keys` by entries, and fill `positions`. All arrays are columns x rows.

    A key's row index is `key & index_mask`. Stop at the first column whose keys do not sort its
    `values` and return its index, or return -1.
    """
    for column in range(len(values)):
        rank, previous_value = 0, -np.inf
        for position in range(values.shape[1]):
            row = keys[column, position] & index_mask & ROW_MASK
            value = values[column, row]
            if value < previous_value:
                return column
            rank += value > previous_value
            previous_value = value
            keys[column, position] = rank << RANK_SHIFT | row << 1
            positions[column, row] = position
    return -1


@no_alloc_kernel
def select_sorted_entries(
    entries: Ints, positions: Array, subset: Ints, row_tags: Array, bitmap: Array, output: Ints
) -> None:
    """Fill `output` (sorted columns x subset size) with the entries of the rows in `subset`.

    `subset` may repeat rows. A row's tag is twice its count in `subset`, plus its label bit.
    `bitmap` has one bit per position and is clear before and after. Scanning its set bits yields
    the subset in sorted order.
    """
    one = np.uint64(1)
    for column in range(len(entries)):
        source, row_positions, destination = entries[column], positions[column], output[column]
        for i in range(len(subset)):
            position = row_positions[subset[i] & ROW_MASK]
            bitmap[position >> 6] |= one << np.uint64(position & 63)
        output_size = 0
        for word in range(len(bitmap)):
            bits, bitmap[word] = bitmap[word], 0
            while bits:
                entry = source[(word * 64 + np.int64(trailing_zeros(bits))) & ROW_MASK]
                bits &= bits - one
                tag = row_tags[entry >> 1 & ROW_MASK]
                while True:  # once per occurrence of the row
                    destination[output_size] = entry | tag & 1
                    output_size += 1
                    if tag < 4:
                        break
                    tag -= 2
