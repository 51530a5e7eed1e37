"""A column in which most cells have a default value, as in sparse ARFF."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.numbers import ParsedColumn
from rarefit.data.table.column import Column


class SparseColumn(Column):
    """A column that builds its dense cells on each access, and never caches them.

    `texts[text_indices[0]]` is the default value, and `texts[text_indices[i + 1]]` is the value
    of row `row_indices[i]`.
    """

    def __init__(
        self,
        length: int,
        row_indices: Ints,
        text_indices: Ints,
        texts: StringArray,
        missing: tuple[str, ...],
    ) -> None:
        super().__init__(texts, missing, is_verbatim=True)
        self._length, self._row_indices = length, row_indices
        self._text_indices, self._texts = text_indices, texts

    @property
    def cells(self) -> StringArray:
        return arrow_arrays.take_rows(
            self._texts, self._text_indices[self._compute_entry_indices()]
        )

    @property
    def entry_rows(self) -> Ints:
        """The indices of the rows that have a value in the file."""
        return self._row_indices

    def parse_plain_numbers(self) -> Floats | None:
        """Return a new dense array, which is not cached: a table may have thousands of columns."""
        if (entry_values := self._entry_values) is None:
            return None
        values = np.full(self._length, entry_values[0])
        values[self._row_indices] = entry_values[1:]
        return values

    def parse_numbers(self, decimal: str = ".", unit: str = "") -> ParsedColumn:
        if decimal == "." and (values := self.parse_plain_numbers()) is not None:
            return ParsedColumn(values, np.empty(0, np.int64))
        return super().parse_numbers(decimal, unit)

    @cached_property
    def _entry_values(self) -> Floats | None:
        """The default value and then that of each entry, if all are plain numbers."""
        texts = arrow_arrays.take_rows(self._texts, self._text_indices)
        return Column(texts, self.missing_tokens, is_verbatim=True).parse_plain_numbers()

    def get_cell(self, row: int) -> str:
        return self._texts[int(self._text_indices[self._compute_entry_indices()[row]])].as_py()

    def take(self, rows: Array) -> Self:
        entries = self._compute_entry_indices()[rows]
        explicit_rows = np.flatnonzero(entries)
        text_indices = np.append(self._text_indices[0], self._text_indices[entries[explicit_rows]])
        return type(self)(
            len(entries), explicit_rows, text_indices, self._texts, self.missing_tokens
        )

    def copy_cells(self) -> Column:
        return self

    def concat(self, others: Sequence[Column]) -> Column:
        columns = [column for column in (self, *others) if isinstance(column, SparseColumn)]
        if len(columns) <= len(others):  # one of them is dense
            return super().concat(others)
        *starts, length = np.cumsum([0, *map(len, columns)]).tolist()
        row_indices = np.concatenate(
            [column._row_indices + start for column, start in zip(columns, starts, strict=True)]
        )
        chunks = [arrow_arrays.take_rows(self._texts, self._text_indices[:1])]
        chunks += [
            arrow_arrays.take_rows(column._texts, column._text_indices[1:])
            for column in columns
            if len(column._row_indices)
        ]
        text_indices, texts = np.arange(len(row_indices) + 1), pa.concat_arrays(chunks)
        return SparseColumn(length, row_indices, text_indices, texts, self.missing_tokens)

    def _compute_entry_indices(self) -> Ints:
        """Return each row's index into `text_indices`, which is 0 for the default value."""
        entries = np.zeros(self._length, np.int64)
        entries[self._row_indices] = np.arange(1, len(self._row_indices) + 1)
        return entries


def build_sparse_columns(
    rows: Sequence[dict[int, str]], defaults: Sequence[str], missing: tuple[str, ...]
) -> tuple[Column, ...]:
    """Build columns from `rows`, which map column indices to cells; omitted ones are `defaults`."""
    column_count, row_sizes = len(defaults), [len(row) for row in rows]
    # Three parallel arrays: an entry for each default value, then one for each explicit cell.
    texts = arrow_arrays.from_strings([*defaults, *(text for row in rows for text in row.values())])
    column_indices = np.array([*range(column_count), *(index for row in rows for index in row)])
    row_indices = np.append(
        np.zeros(column_count, np.int64), np.arange(len(rows)).repeat(row_sizes)
    )
    order = np.argsort(column_indices, kind="stable")
    return tuple(
        SparseColumn(len(rows), row_indices[text_indices[1:]], text_indices, texts, missing)
        for text_indices in np.split(order, np.bincount(column_indices).cumsum()[:-1])
    )
