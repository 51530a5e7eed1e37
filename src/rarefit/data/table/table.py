"""A table of unparsed cells, with the source line of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.text import resolve_column_index
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW, Attribute, Dialect, get_default_name
from rarefit.messages import quote_value
from rarefit.runtime.parallel import thread_map


class FileLabel(NamedTuple):
    """How messages refer to one of a table's files and to a position in it."""

    name: str
    unit: str  # line or row


@dataclass(frozen=True, eq=False)
class RowOrigin:
    """The line number and verbatim record of each row, and its file if there are several."""

    lines: Ints
    records: StringArray | None = None  # each with its line end, if it had one
    is_appendable: Bools | None = None  # whether a record ends at its last cell
    file_indices: Array | None = None  # for each row, an index into `files`
    files: Sequence[FileLabel] = ()

    def take(self, rows: Array) -> RowOrigin:
        file_indices = None if self.file_indices is None else self.file_indices[rows]
        origin = RowOrigin(self.lines[rows], file_indices=file_indices, files=self.files)
        if self.records is None or self.is_appendable is None:
            return origin
        records = arrow_arrays.take_rows(self.records, rows)
        return replace(origin, records=records, is_appendable=self.is_appendable[rows])

    @staticmethod
    def concat(origins: Sequence[RowOrigin]) -> RowOrigin:
        """Concatenate `origins`. Records are kept only if all of them have records."""
        result = RowOrigin(np.concatenate([origin.lines for origin in origins]))
        indices = [origin.file_indices for origin in origins if origin.file_indices is not None]
        # The blocks of one source share their `files`.
        if len(indices) == len(origins) and len({id(origin.files) for origin in origins}) == 1:
            result = replace(result, file_indices=np.concatenate(indices), files=origins[0].files)
        masks = [origin.is_appendable for origin in origins if origin.is_appendable is not None]
        if len(masks) < len(origins):
            return result
        chunks = [chunk for origin in origins for chunk in arrow_arrays.get_chunks(origin.records)]
        records = pa.chunked_array(chunks, pa.string())
        return replace(result, records=records, is_appendable=np.concatenate(masks))


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of text cells, which are never null.

    ARFF cells are stored without their quotes, and are empty if missing.
    """

    source: str  # the name of the file, or of all files, for messages
    names: tuple[str, ...]
    columns: tuple[Column, ...]
    dialect: Dialect
    get_origin: Callable[[], RowOrigin]  # lazy, because most runs never need it
    weights: Floats | None = None  # ARFF instance weights, if any row has one

    @classmethod
    def from_cells(
        cls,
        source: str,
        names: Sequence[str],
        cells: Sequence[StringArray],
        dialect: Dialect,
        origin: Callable[[], RowOrigin] | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """Build a table from one string array per column. By default, lines count from 1."""
        is_exact = dialect.traits.has_exact_cells
        columns = tuple(Column(array, dialect.missing_tokens, is_exact) for array in cells)
        row_count = len(cells[0])
        origin = origin or (lambda: RowOrigin(np.arange(1, row_count + 1)))
        return cls(source, tuple(names), columns, dialect, cache(origin), weights)

    @staticmethod
    def concat(blocks: Sequence[Table]) -> Table:
        """Concatenate the `blocks` of one source, without copying their cells."""
        if len(blocks) == 1:
            return blocks[0]
        origin_getters = [block.get_origin for block in blocks]

        def concat_origins() -> RowOrigin:
            return RowOrigin.concat(thread_map(lambda get_origin: get_origin(), origin_getters))

        weights = None
        if any(block.weights is not None for block in blocks):
            weights = np.concatenate([block._get_weights_or_ones() for block in blocks])
        distinct_attributes = dict.fromkeys(block.dialect.attributes for block in blocks)
        attributes = tuple(
            reduce(Attribute.merge, column_attributes)
            for column_attributes in zip(*distinct_attributes, strict=True)
        )
        column_blocks = zip(*(block.columns for block in blocks), strict=True)
        return replace(
            blocks[0],
            dialect=replace(blocks[0].dialect, attributes=attributes),
            columns=tuple(first.concat(others) for first, *others in column_blocks),
            get_origin=cache(concat_origins),
            weights=weights,
        )

    def _get_weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def __len__(self) -> int:
        return len(self.columns[0])

    def get_cells(self, column_index: int) -> StringArray:
        return self.columns[column_index].cells

    def get_row(self, row: int) -> list[str]:
        return [column.get_cell(row) for column in self.columns]

    @property
    def lines(self) -> Ints:
        """The 1-based line number on which each row starts."""
        return self.get_origin().lines

    def describe_row(self, row: int) -> str:
        """Return a location for messages, such as `train.csv line 7`."""
        origin = self.get_origin()
        if origin.file_indices is None:
            name, unit = self.source, "line" if self.dialect.traits.is_line_based else "row"
        else:
            name, unit = origin.files[origin.file_indices[row]]
        return f"{name} {unit} {origin.lines[row]}"

    def describe_cell(self, column_index: int, row: int) -> str:
        """Return the start of a message, such as `train.csv line 7: "abc" in column "age"`."""
        cell, name = self.columns[column_index].get_cell(row).strip(), self.names[column_index]
        return f"{self.describe_row(row)}: {quote_value(cell)} in column {quote_value(name)}"

    def is_unnamed(self, column_index: int) -> bool:
        """Return whether the header names other columns but not this one.

        A table that had no header keeps `column_1` and so on when it is written with one.
        """
        data_names = (name for name in self.names if name not in (ORIGIN, SOURCE_ROW))
        return self.names[column_index] == get_default_name(column_index) and any(
            name != get_default_name(index) for index, name in enumerate(data_names)
        )

    def resolve_index(self, reference: str | int) -> int:
        """Return the index of a column, given its name or 1-based position."""
        return resolve_column_index(reference, self.names, self.source)

    def take(self, rows: Array) -> Self:
        """Select `rows`, an array of indices or a boolean mask. Cells are copied on first use."""
        rows, get_origin = np.asarray(rows), self.get_origin
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64)
        return replace(
            self,
            columns=tuple(column.take(rows) for column in self.columns),
            get_origin=cache(lambda: get_origin().take(rows)),
            weights=None if self.weights is None else self.weights[rows],
        )

    def select_column(self, column_index: int) -> Self:
        """Return a table with only this column."""
        dialect = replace(self.dialect, attributes=(self.dialect.get_attribute(column_index),))
        names, columns = (self.names[column_index],), (self.columns[column_index],)
        return replace(self, names=names, columns=columns, dialect=dialect)

    def select_columns(self, column_indices: Sequence[int]) -> Self:
        """Return a table with these columns, in this order."""
        dialect = self.dialect
        if dialect.attributes:
            dialect = replace(dialect, attributes=tuple(map(dialect.get_attribute, column_indices)))
        names = tuple(self.names[index] for index in column_indices)
        columns = tuple(self.columns[index] for index in column_indices)
        return replace(self, names=names, columns=columns, dialect=dialect)

    def with_cells(self, cells: Sequence[StringArray], weights: Floats | None = None) -> Self:
        """Return a table of new `cells`, one array per column, with the same names and dialect."""
        return self.from_cells(self.source, self.names, cells, self.dialect, None, weights)

    def drop_source_text(self) -> Self:
        """Return the same cells and line numbers, releasing the verbatim records and caches."""
        origin = replace(self.get_origin(), records=None, is_appendable=None)
        columns = tuple(column.copy_cells() for column in self.columns)
        return replace(self, columns=columns, get_origin=lambda: origin)
