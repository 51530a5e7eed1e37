"""CSV output."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import IO

import pyarrow.compute as pc

from rarefit.arrays import Bools
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.numbers import BARE_NUMBER_PATTERN
from rarefit.data.table.table import Table
from rarefit.io.formats import Format
from rarefit.io.output_columns import OutputColumn, Sink
from rarefit.io.sinks import open_text_sink
from rarefit.io.text_writer import TextWriter


class CsvWriter(TextWriter):
    format = Format.CSV

    def _format_header(self, table: Table) -> str:
        header = table.dialect.header_text
        if self._is_verbatim and not self._extra_columns:
            is_terminated = not header or header.endswith(("\n", "\r"))
            return header + ("" if is_terminated else self._line_end)
        # Extra columns are recognized by name, so the output has a header even if the input lacks
        # one.
        header = header.rstrip("\r\n")
        if self._is_verbatim and header and not header.rstrip().endswith(self._delimiter):
            return self._delimiter.join([header, *self._extra_columns]) + self._line_end
        names = [*(table.names[index] for index in self._column_indices), *self._extra_columns]
        return format_csv_header(names, self._delimiter, self._line_end).decode()

    def _join_cells(self, columns: Sequence[StringArray]) -> StringArray:
        if self._is_same_format and not self._input_dialect.quoting:
            return arrow_arrays.join_elementwise(columns, self._delimiter)
        return _join_quoted_cells(columns, self._delimiter)


def open_csv_sink(
    stream: IO[bytes], output_columns: Sequence[OutputColumn]
) -> AbstractContextManager[Sink]:
    def format_block(columns: Sequence[StringArray]) -> bytes:
        return format_csv_lines(list(map(_escape_generated, output_columns, columns, strict=True)))

    header = format_csv_header([column.name for column in output_columns])
    return open_text_sink(stream, header, format_block)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not BARE_NUMBER_PATTERN.fullmatch(text) else text


def format_csv_lines(
    columns: Sequence[StringArray], delimiter: str = ",", line_end: str = "\n"
) -> bytes:
    """Format CSV rows with minimal quoting. A column is an Arrow array or a list of strings."""
    arrays = [
        arrow_arrays.from_strings(column) if isinstance(column, list | tuple) else column
        for column in columns
    ]
    rows = _join_quoted_cells(arrays, delimiter)
    return arrow_arrays.get_bytes(arrow_arrays.join_elementwise([rows, line_end]))


def format_csv_header(names: Sequence[str], delimiter: str = ",", line_end: str = "\n") -> bytes:
    quoted_names = _quote_cells(arrow_arrays.from_strings(names), delimiter).to_pylist()
    return (delimiter.join(quoted_names) + line_end).encode()


def _escape_generated(output_column: OutputColumn, cells: StringArray) -> StringArray:
    """Escape formulas in a column whose text rarefit generated. Input text stays unchanged."""
    if not output_column.is_generated:
        return cells
    encoded = arrow_arrays.combine_chunks(cells).dictionary_encode()
    escaped = arrow_arrays.from_strings(map(escape_formula, encoded.dictionary.to_pylist()))
    return escaped.take(encoded.indices)


def _join_quoted_cells(columns: Sequence[StringArray], delimiter: str) -> StringArray:
    rows = arrow_arrays.join_elementwise(
        (_quote_cells(cells, delimiter) for cells in columns), delimiter
    )
    if len(columns) > 1:
        return rows
    # A row of one empty cell would be an empty line, which readers skip.
    return arrow_arrays.select_where(arrow_arrays.get_lengths(rows) == 0, '""', rows)


def _quote_cells(cells: StringArray, delimiter: str) -> StringArray:
    if delimiter != " " and not arrow_arrays.contains_any(cells, f'"\r\n{delimiter}'):
        return cells
    needs_quotes: Bools = arrow_arrays.match_pattern(
        cells, rf'(?s).*["\r\n\x{ord(delimiter):02x}].*'
    )
    if delimiter == " ":  # consecutive spaces are one delimiter, so an empty cell would be lost
        needs_quotes = needs_quotes | (arrow_arrays.get_lengths(cells) == 0)
    quoted = arrow_arrays.join_elementwise(['"', pc.replace_substring(cells, '"', '""'), '"'])
    return arrow_arrays.select_where(needs_quotes, quoted, cells)
