"""Parsing of CSV records. Arrow splits a regular block; any other block is normalized first."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError, OptionRef, Text
from rarefit.io import layout
from rarefit.io.csv.quotes import LITERAL_QUOTES_HINT, QuotePositions, QuoteScanner
from rarefit.io.error_recovery import get_error_cause
from rarefit.io.layout import Block, RecordSpan, RejectedRecord
from rarefit.io.source import check_utf8, count_lines
from rarefit.messages import format_count

# Leading, trailing and repeated spaces. Group 1 is a quoted field, which must be kept.
_PADDING_OUTSIDE_QUOTES = re.compile(
    rb'((?<![^\r\n ])"(?:[^"]++|"")*+")|(?<![^\r\n ]) ++| ++(?![^\r\n])'
)
_PADDING = re.compile(rb"()(?:(?<![^\r\n ]) ++| ++(?![^\r\n]))")
# The lines that psql, sqlcmd and SQL*Plus print around the rows of a query.
_DATABASE_MESSAGE = (
    r"\(\d+ rows?(?: affected)?\)|\d+ rows? selected\.|-+(?:\+-+)+|Completion time: [\w:.+-]+"
)
_DELIMITER_NAMES = {",": "a comma", ";": "a semicolon", "\t": "a tab"}
_MAX_TITLE_LINE = 10  # an error up to this line may mean that the table was mislocated


@dataclass(frozen=True, eq=False)
class CsvLayout:
    """The `Layout` of delimited text."""

    source: str
    names: tuple[str, ...]
    dialect: Dialect
    quote_scanner: QuoteScanner
    repeated_header: bytes = b""  # records equal to this are skipped; empty if they may be data
    keep_empty_rows: bool = False  # whether a record with only delimiters is a row
    rejects_invalid_rows: bool = False  # whether a row of the wrong width is a reject, not an error

    def get_block_size(self, data: bytes) -> int:
        return layout.compute_block_size(len(self.names))

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        quotes = self.quote_scanner.find_quotes(data, first_line, is_final)
        layout.check_record_sizes(data, first_line, self.source, quotes.offsets)
        line_end = self.dialect.line_end
        end = len(data) if is_final else layout.find_last_line_end(data, line_end)
        # Move `end` back while it is inside a quoted field.
        while (quote_count := int(np.searchsorted(quotes.offsets, end))) % 2:
            end = layout.find_last_line_end(data, line_end, int(quotes.offsets[quote_count - 1]))
        data = data[:end]
        line_count = count_lines(data)
        parse = partial(self._parse_block, data, first_line, line_count, quotes.truncate(end))
        return RecordSpan(end, line_count, parse)

    def _parse_block(
        self, data: bytes, first_line: int, line_count: int, quotes: QuotePositions
    ) -> Block:
        check_utf8(data, self.source, first_line)
        if quotes.edits or self.dialect.delimiter == " ":
            return self._parse_normalized(data, first_line, quotes)
        columns = self._parse_regular(data, line_count, quotes.offsets)
        if columns is None or len(columns[0]) < layout.count_text_lines(data, line_count):
            self.quote_scanner.check_multiline_fields(data, first_line, quotes.offsets)
        if columns is None:
            return self._parse_irregular(data, first_line, quotes.offsets)
        get_origin = partial(layout.build_origin, data, first_line, quotes.offsets)
        return Block(Table.from_cells(self.source, self.names, columns, self.dialect, get_origin))

    def _parse_normalized(self, data: bytes, first_line: int, quotes: QuotePositions) -> Block:
        """Parse a block with nonstandard quotes or padding. Its origin keeps the original text."""
        scanner = self.quote_scanner
        scanner.check_multiline_fields(data, first_line, quotes.offsets)
        normalized = quotes.normalize_records(data)
        if self.dialect.delimiter == " ":  # consecutive spaces are one delimiter
            padding = _PADDING_OUTSIDE_QUOTES if self.dialect.quoting else _PADDING
            normalized = padding.sub(rb"\1", normalized)
        strict_scanner = replace(scanner, quote_mode=scanner.quote_mode or "double")
        quote_offsets = strict_scanner.find_quotes(normalized, first_line, True).offsets
        block = self._parse_irregular(normalized, first_line, quote_offsets)
        original = layout.build_origin(data, first_line, quotes.offsets)
        original = original.take(np.searchsorted(original.lines, block.table.lines))
        origin = replace(original, is_appendable=block.table.get_origin().is_appendable)
        return replace(block, table=replace(block.table, get_origin=lambda: origin))

    def _split_cells(self, data: bytes) -> list[StringArray]:
        quote_char = self.dialect.quoting and '"'
        return layout.split_cells(
            data, len(self.names), delimiter=self.dialect.delimiter, quote_char=quote_char
        )

    def _parse_regular(
        self, data: bytes, line_count: int, quote_offsets: Ints
    ) -> list[StringArray] | None:
        """Return the columns, or None unless every record is a non-empty row of the right width."""
        try:
            columns = self._split_cells(data)
        except pa.ArrowInvalid:
            return None
        row_count = len(columns[0])
        if row_count != layout.count_text_lines(data, line_count):  # a field may span lines
            _, record_lines = layout.find_record_bounds(data, 1, quote_offsets)
            if row_count != len(record_lines):
                return None
        if self._may_repeat_header(data, columns[0]):
            return None
        empty_rows = np.arange(row_count)  # narrowed column by column
        for column in columns:
            is_narrowed = len(empty_rows) < row_count
            cells = arrow_arrays.take_rows(column, empty_rows) if is_narrowed else column
            empty_rows = empty_rows[arrow_arrays.get_lengths(pc.ascii_trim_whitespace(cells)) == 0]
            if not len(empty_rows):
                return columns
        return None

    def _may_repeat_header(self, data: bytes, first_column: StringArray) -> bool:
        if not self.repeated_header:
            return False
        # Searching the first column is cheaper than searching all of `data`.
        first_name = self.repeated_header.split(self.dialect.delimiter.encode())[0].strip(b'" ')
        return first_name in arrow_arrays.get_bytes(first_column) and self.repeated_header in data

    def _parse_irregular(self, data: bytes, first_line: int, quote_offsets: Ints) -> Block:
        """Parse a block that may have records to skip, side notes, or rows of the wrong width."""
        width, delimiter = len(self.names), self.dialect.delimiter
        bounds, line_numbers = layout.find_record_bounds(data, first_line, quote_offsets)
        records = arrow_arrays.from_offsets(data, bounds)
        texts = pc.ascii_rtrim(records, "\r\n")

        delimiter_pattern = rf"\x{ord(delimiter):02x}"
        spaces = " *" if delimiter == "\t" else r"[ \t]*"
        empty_field = f'{spaces}(?:""{spaces})?' if self.dialect.quoting else spaces
        empty_fields = rf"{empty_field}(?:{delimiter_pattern}{empty_field})*[\r\n]*"
        is_empty = arrow_arrays.match_pattern(texts, empty_fields)
        header = self.repeated_header.decode()
        header_variants = [header, "\ufeff" + header] if header else []
        is_header = arrow_arrays.is_in(texts, arrow_arrays.from_strings(header_variants))
        is_message = arrow_arrays.match_pattern(texts, _DATABASE_MESSAGE) & (width > 1) & ~is_empty
        is_empty_kept = np.zeros_like(is_empty)
        if self.keep_empty_rows:
            is_empty_kept = is_empty & ~arrow_arrays.match_pattern(texts, spaces)
            is_empty = is_empty & ~is_empty_kept
        is_row = ~is_empty & ~is_header & ~is_message

        field_counts, parts = self._split_off_tails(data, bounds, texts, quote_offsets)
        tails = arrow_arrays.take_rows(parts, np.arange(1, len(parts), 2))
        has_side_note = ~arrow_arrays.match_pattern(tails, empty_fields)
        # Cells past the header's padding are side notes only if an empty cell precedes them.
        is_too_wide = has_side_note & (field_counts > self.quote_scanner.row_widths[-1])
        if is_too_wide.any():
            leading_gap = rf"(?s){delimiter_pattern}{empty_field}{delimiter_pattern}.*"
            is_too_wide &= ~arrow_arrays.match_pattern(tails, leading_gap)
        is_invalid = is_row & ~is_empty_kept & ((field_counts < width) | is_too_wide)
        rejects = [
            self._reject_row(int(line_numbers[row]), int(field_counts[row]), texts[row].as_py())
            for row in np.flatnonzero(is_invalid).tolist()
        ]
        is_row &= ~is_invalid

        rows = arrow_arrays.take_rows(parts, 2 * np.flatnonzero(is_row))
        rows = arrow_arrays.select_where(
            is_empty_kept[is_row], delimiter * (width - 1) or '""', rows
        )
        columns = self._split_cells(
            arrow_arrays.get_bytes(arrow_arrays.join_elementwise([rows, "\n"]))
        )
        get_origin = partial(RowOrigin(line_numbers, records, field_counts == width).take, is_row)
        table = Table.from_cells(self.source, self.names, columns, self.dialect, get_origin)
        masks = {
            "empty row": is_empty,
            "repeated header": is_header,
            "database message": is_message,
        }
        skipped_counts = Counter({row_type: int(mask.sum()) for row_type, mask in masks.items()})
        return Block(table, skipped_counts, np.flatnonzero(has_side_note[is_row]).tolist(), rejects)

    def _split_off_tails(
        self, data: bytes, bounds: Ints, texts: StringArray, quote_offsets: Ints
    ) -> tuple[Ints, StringArray]:
        """Return the field count of each of the n records, and 2n parts.

        Part 2i has the table's fields of record i. Part 2i + 1 is its tail: any further fields,
        and the line end.
        """
        width = len(self.names)
        delimiters = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(self.dialect.delimiter))
        delimiters = delimiters[np.searchsorted(quote_offsets, delimiters) % 2 == 0]
        first_delimiter_indices = np.searchsorted(delimiters, bounds)
        field_counts = np.diff(first_delimiter_indices) + 1
        is_wide = field_counts > width
        offsets = np.repeat(bounds, 2)[:-1]
        offsets[1::2] += arrow_arrays.get_lengths(texts)
        offsets[1::2][is_wide] = delimiters[first_delimiter_indices[:-1][is_wide] + width - 1]
        return field_counts, arrow_arrays.from_offsets(data, offsets)

    def _reject_row(self, line_number: int, field_count: int, text: str) -> RejectedRecord:
        """Reject a row of the wrong width, or raise DataError unless `rejects_invalid_rows`."""
        hints: list[Text] = []
        if field_count > len(self.names):
            delimiter_name = _DELIMITER_NAMES.get(self.dialect.delimiter, "the delimiter")
            hints.append(
                f"Put a value that contains {delimiter_name} in double quotes, "
                'and write a quote inside it twice ("").'
            )
        else:
            hints.append("Complete the row or, if it is a note or a total, remove it.")
        if '"' in text and self.dialect.quoting:
            hints.append(LITERAL_QUOTES_HINT)
        if line_number <= _MAX_TITLE_LINE:
            hints.append(
                t"If the table starts lower down, pass {OptionRef('skip-rows')}; "
                t"see also {OptionRef('delimiter')}."
            )
        reference = "the header has" if self.dialect.header else "the other rows have"
        error = DataError(
            f"{self.source} line {line_number}: {format_count(field_count, 'field')}, "
            f"but {reference} {len(self.names):,}.",
            *hints,
        )
        if not self.rejects_invalid_rows:
            raise error
        return RejectedRecord(line_number, get_error_cause(error), text)
