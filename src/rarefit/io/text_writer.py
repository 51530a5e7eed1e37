"""Writing of a table's rows in an untyped text format, preserving the input's text."""

import codecs
from collections.abc import Mapping, Sequence
from typing import IO, ClassVar

import pyarrow.compute as pc

from rarefit.arrays import Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.table import Table
from rarefit.io.format_conversion import (
    check_weights_supported,
    convert_to_iso_dates,
    get_output_field,
    is_calendar_date,
)
from rarefit.io.formats import DEFAULT_FORMAT, FORMATS
from rarefit.runtime.parallel import make_slices, thread_map

# Rows are formatted on threads, in chunks of this many cells but at least this many rows.
_CHUNK_CELLS = 1 << 20
_MIN_CHUNK_ROWS = 1024

# The name of each added column, with its categories or None if it is numeric.
type ExtraColumns = Mapping[str, Sequence[str] | None]


def create_text_writer(
    stream: IO[bytes],
    table: Table,
    schema: Schema,
    output_format: str | None = None,
    extra_columns: ExtraColumns | None = None,
) -> TextWriter:
    """Write the header for `table`, and return the writer of its rows.

    `output_format` defaults to the table's format if that has a text writer, and else to CSV.
    An extra column replaces a column of `table` that has the same name.
    """
    spec = FORMATS.get(output_format or table.dialect.format)
    writer_class = (spec and spec.text_writer) or FORMATS[DEFAULT_FORMAT].text_writer
    assert writer_class is not None
    return writer_class(stream, table, schema, extra_columns or {}, output_format is not None)


class TextWriter:
    """Base class of the writers that `create_text_writer` returns.

    If the input has the same format, its records, delimiter, line end and encoding are preserved.
    """

    format: ClassVar[str]

    def __init__(
        self,
        stream: IO[bytes],
        table: Table,
        schema: Schema,
        extra_columns: ExtraColumns,
        is_format_requested: bool,
    ) -> None:
        dialect = table.dialect
        self._stream, self._schema, self._input_dialect = stream, schema, dialect
        self._extra_columns = dict(extra_columns)
        self._column_indices = [
            index for index, name in enumerate(table.names) if name not in extra_columns
        ]
        self._is_format_requested = is_format_requested
        self._is_same_format = dialect.format == self.format
        # Whether the input's header and records can be copied without formatting their cells.
        self._is_verbatim = self._is_same_format and len(self._column_indices) == len(table.names)
        self._delimiter = dialect.delimiter if self._is_same_format else ","
        self._line_end = dialect.line_end if self._is_same_format else "\n"
        encoding = dialect.encoding if self._is_same_format else "utf-8"
        self._encoder = None if encoding == "utf-8" else codecs.getincrementalencoder(encoding)()
        self._write_encoded(self._format_header(table).encode())

    def write(self, table: Table, extra_cells: Sequence[StringArray] = ()) -> None:
        """Write the rows of `table`. `extra_cells` has one string array per extra column."""
        check_weights_supported(table, self.format)
        if len(table):
            for chunk in self._build_chunks(table, extra_cells):
                self._write_encoded(chunk)

    def _format_header(self, table: Table) -> str:
        raise NotImplementedError

    def _join_cells(self, columns: Sequence[StringArray]) -> StringArray:
        """Quote and join the cells of each row."""
        raise NotImplementedError

    def _format_rows(self, columns: Sequence[StringArray], weights: Floats | None) -> StringArray:
        """Return each row without its line end. Override this if the format supports weights."""
        return self._join_cells(columns)

    def _convert_column(self, table: Table, index: int, field: Field) -> StringArray:
        """Convert a column of an input in another format. Date columns are not passed here."""
        return table.get_cells(index)

    def _find_incompatible_records(self, records: StringArray) -> Bools | None:
        """Return the mask of the input's records that cannot be copied verbatim, if any."""
        return None

    def _write_encoded(self, data: bytes) -> None:
        self._stream.write(self._encoder.encode(data.decode()) if self._encoder else data)

    def _build_chunks(self, table: Table, extra_cells: Sequence[StringArray]) -> list[bytes]:
        """Return the rows in UTF-8, copying the input's records where possible."""
        origin = table.get_origin() if self._is_verbatim else None
        if origin is None or origin.records is None or origin.is_appendable is None:
            return self._format_chunks(table, extra_cells)
        # Cells can be appended only to a record that has nothing after its last cell.
        is_copyable = origin.is_appendable | (not extra_cells)
        if (is_incompatible := self._find_incompatible_records(origin.records)) is not None:
            is_copyable &= ~is_incompatible
        if extra_cells:
            stripped = pc.ascii_rtrim(origin.records, "\r\n")
            parts = [stripped, self._delimiter, self._join_cells(extra_cells), self._line_end]
            records = arrow_arrays.join_elementwise(parts)
        else:
            records = self._terminate_records(origin.records)
        if not is_copyable.all():
            columns = [*self._get_output_cells(table), *extra_cells]
            formatted = self._format_records(columns, table.weights)
            records = arrow_arrays.select_where(~is_copyable, formatted, records)
        return [arrow_arrays.get_bytes(chunk) for chunk in arrow_arrays.get_chunks(records)]

    def _terminate_records(self, records: StringArray) -> StringArray:
        """Append a line end to each record that lacks one."""
        is_terminated = arrow_arrays.to_mask(pc.ends_with(records, self._line_end[-1]))
        if is_terminated.all():
            return records
        is_terminated |= arrow_arrays.match_pattern(records, r"(?s).*[\r\n]")
        terminated = arrow_arrays.join_elementwise([records, self._line_end])
        return arrow_arrays.select_where(~is_terminated, terminated, records)

    def _format_chunks(self, table: Table, extra_cells: Sequence[StringArray]) -> list[bytes]:
        columns, weights = [*self._get_output_cells(table), *extra_cells], table.weights

        def format_chunk(rows: slice) -> bytes:
            chunk_columns = [column[rows] for column in columns]
            chunk_weights = None if weights is None else weights[rows]
            return arrow_arrays.get_bytes(self._format_records(chunk_columns, chunk_weights))

        chunk_rows = max(_MIN_CHUNK_ROWS, _CHUNK_CELLS // len(columns))
        return thread_map(format_chunk, make_slices(len(table), chunk_rows))

    def _format_records(
        self, columns: Sequence[StringArray], weights: Floats | None
    ) -> StringArray:
        return arrow_arrays.join_elementwise([self._format_rows(columns, weights), self._line_end])

    def _get_output_cells(self, table: Table) -> list[StringArray]:
        def get_column_cells(index: int) -> StringArray:
            if self._is_same_format:
                return table.get_cells(index)
            field = get_output_field(table, index, self._schema.columns[index])
            if is_calendar_date(field):
                return convert_to_iso_dates(table, index, field)
            return self._convert_column(table, index, field)

        return thread_map(get_column_cells, self._column_indices)
