"""Distinguishing quotes that enclose a CSV field from literal ones that would merge rows."""

import logging
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.schema.type_inference import is_number_or_date
from rarefit.errors import DataError, OptionRef, render_text
from rarefit.io.layout import CARRIAGE_RETURN, LINE_FEED, NO_QUOTES
from rarefit.io.source import count_lines

logger = logging.getLogger(__name__)

LITERAL_QUOTES_HINT = (
    t"If quotes are ordinary characters in this file, pass {OptionRef('quote', 'none')}."
)
_QUOTE = ord('"')
_LINE_END = re.compile(rb"[\r\n]+")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_QUOTED_TEXT = re.compile(rb'"[^"]*"')
_MIN_ROW_FRACTION = 0.8  # of a field's lines, for it to count as merged rows
_MAX_ESCAPE_EVIDENCE_LINES = 3  # in a longer field, an escaped quote is no evidence
_MAX_OPEN_QUOTE_BYTES = 1 << 20  # how far to look for a closing quote in lenient mode


@dataclass(frozen=True, eq=False)
class QuotePositions:
    """The quotes that enclose fields in a buffer."""

    offsets: Ints  # alternately opening and closing; the last may not be closed yet
    # The start, end and replacement of each span that Arrow would misparse.
    edits: list[tuple[int, int, bytes]] = field(default_factory=list)

    def truncate(self, end: int) -> QuotePositions:
        edits = [edit for edit in self.edits if edit[1] <= end]
        return QuotePositions(self.offsets[: np.searchsorted(self.offsets, end)], edits)

    def normalize_records(self, data: bytes) -> bytes:
        """Apply `edits`, so that `data` has quotes only where RFC 4180 allows them."""
        parts: list[bytes] = []
        offset = 0
        for start, end, replacement in self.edits:
            parts += data[offset:start], replacement
            offset = end
        return b"".join([*parts, data[offset:]])


@dataclass(frozen=True, eq=False)
class QuoteScanner:
    """Finds the quotes that enclose fields. One inside a field is literal, as in `5" disk`.

    Many programs write tab-separated files without quoting. These are scanned in lenient mode,
    where an opening quote is also literal if it is not closed properly or would merge rows.
    """

    source: str
    delimiter: bytes
    row_widths: range  # the valid numbers of fields in a row
    quote_mode: str | None  # ReadOptions.quote
    _warned_lines: set[int] = field(default_factory=set)  # only the first ambiguity is logged

    def find_quotes(self, data: bytes, first_line: int, is_final: bool) -> QuotePositions:
        """Find the enclosing quotes in `data`. The arguments are those of `Layout.split_block`."""
        if self.quote_mode == "none" or b'"' not in data:
            return QuotePositions(NO_QUOTES)
        codes = np.frombuffer(data, np.uint8)
        offsets = np.flatnonzero(codes == _QUOTE)
        # Fast path: every quote is next to a field boundary or another quote, as in RFC 4180.
        is_boundary = np.zeros(256, np.bool_)
        is_boundary[[*self.delimiter, LINE_FEED, CARRIAGE_RETURN, _QUOTE]] = True
        before_opening = codes[np.maximum(offsets[::2] - 1, 0)]
        after_closing = codes[np.minimum(offsets[1::2] + 1, len(codes) - 1)]
        is_standard = (
            is_boundary[before_opening].all()
            and is_boundary[after_closing].all()
            and not (is_final and len(offsets) % 2)
        )
        if is_standard and not (self._is_lenient and self._find_multiline_fields(data, offsets)):
            return QuotePositions(offsets)
        return self._scan_fields(data, first_line, is_final)

    def check_multiline_fields(self, data: bytes, first_line: int, quote_offsets: Ints) -> None:
        """Raise DataError if a quoted field spans lines that look like rows; warn if ambiguous."""
        if self.quote_mode is not None:
            return
        for start, end in self._find_multiline_fields(data, quote_offsets):
            merges_rows = self._merges_rows(data, start, end)
            if merges_rows is False or (merges_rows is None and self._warned_lines):
                continue
            start_line = first_line + count_lines(data[:start])
            end_line = start_line + count_lines(data[start:end])
            if merges_rows:
                raise DataError(
                    f"{self.source} line {start_line}: a quote opens here and closes on line "
                    f"{end_line}, but these lines look like separate rows.",
                    LITERAL_QUOTES_HINT,
                    t"If the lines are one value, pass {OptionRef('quote', 'double')}.",
                )
            self._warned_lines.add(start_line)
            logger.warning(
                "%s lines %d to %d are read as one row, since quotes join them. %s",
                *(self.source, start_line, end_line, render_text(LITERAL_QUOTES_HINT)),
            )

    @property
    def _is_lenient(self) -> bool:
        return self.delimiter == b"\t" and self.quote_mode is None

    @cached_property
    def _quoted_field_pattern(self) -> re.Pattern[bytes]:
        """Groups: the opening quote with its text; the closing quote; the rest of the field."""
        escaped, spaces = re.escape(self.delimiter), b" \t".replace(self.delimiter, b"")
        return re.compile(
            rb'(?<![^%b\r\n])[%b]*+("(?:[^"]++|"")*+)("?)([^%b\r\n]*)' % (escaped, spaces, escaped)
        )

    def _scan_fields(self, data: bytes, first_line: int, is_final: bool) -> QuotePositions:
        """Find the enclosing quotes field by field: the slow path of `find_quotes`."""
        quote_offsets: list[int] = []
        edits, offset = [], 0
        while match := self._quoted_field_pattern.search(data, offset):
            text, closing_quote, suffix = match.groups()
            start, end, offset = match.start(1), match.start(2), match.end()
            is_multiline = b"\n" in text or b"\r" in text
            # The field's last line is evidence too, so wait until all of it has arrived.
            is_complete = is_final or (closing_quote and _LINE_END.search(data, offset))
            if not is_complete and not (self._is_lenient and self._exceeds_lookahead(data, start)):
                quote_offsets.append(start)
                break
            if self._is_lenient and (
                not closing_quote
                or suffix.strip()
                or (is_multiline and self._merges_rows(data, start, end))
            ):
                cell = _get_rest_of_line(data, start).split(self.delimiter, 1)[0]
                offset = start + len(cell)
                edits.append((match.start(), offset, b'"%b"' % cell.replace(b'"', b'""')))
                continue
            if not closing_quote or (is_multiline and suffix.strip()):
                raise DataError(
                    f"{self.source} line {first_line + count_lines(data[:start])}: "
                    "a quote opens here and is not closed.",
                    'Close it, and write a quote inside a quoted value twice ("").',
                    LITERAL_QUOTES_HINT,
                )
            quote_offsets += start, end
            if start > match.start():  # drop the spaces before the opening quote
                edits.append((match.start(), start, b""))
        return QuotePositions(np.array(quote_offsets, np.int64), edits)

    def _exceeds_lookahead(self, data: bytes, start: int) -> bool:
        """Return whether the open quote at `start` already spans _MAX_OPEN_QUOTE_BYTES of rows."""
        end = start + _MAX_OPEN_QUOTE_BYTES
        return len(data) > end and bool(self._merges_rows(data, start, end))

    def _find_multiline_fields(self, data: bytes, quote_offsets: Ints) -> list[list[int]]:
        """Return the quote offsets of each field with a line end and a row's delimiter count."""
        pairs = quote_offsets[: len(quote_offsets) // 2 * 2].reshape(-1, 2)
        if not len(pairs):
            return []
        # Adjacent pairs are one field with an escaped quote.
        is_separate = pairs[1:, 0] > pairs[:-1, 1] + 1
        fields = np.column_stack(
            [pairs[np.append(True, is_separate), 0], pairs[np.append(is_separate, True), 1]]
        )
        codes = np.frombuffer(data, np.uint8)
        line_ends = np.flatnonzero((codes == LINE_FEED) | (codes == CARRIAGE_RETURN))
        fields = fields[_count_within(fields, line_ends) >= 1]
        if len(fields):
            delimiters = np.flatnonzero(codes == ord(self.delimiter))
            fields = fields[_count_within(fields, delimiters) >= self.row_widths[0] - 1]
        return fields.tolist()

    def _has_row_width(self, cells: list[bytes]) -> bool:
        """Return whether `cells` fill the table's columns, followed by side notes at most."""
        width = self.row_widths[0]
        has_side_note = len(cells) > width + 1 and not cells[width].strip()
        return len(cells) in self.row_widths or has_side_note

    def _merges_rows(self, data: bytes, start: int, end: int) -> bool | None:
        """Return whether the lines between the quotes at `start` and `end` are separate rows.

        Lines of the right width are rows, unless there is counterevidence. One piece of
        counterevidence gives None, which means ambiguous, and two give False.
        """
        last_line_feed = data.rfind(b"\n", 0, start)
        line_start = max(last_line_feed, data.rfind(b"\r", last_line_feed + 1, start)) + 1
        prefix = _QUOTED_TEXT.sub(b"?", data[line_start:start])
        suffix = _QUOTED_TEXT.sub(b"?", _get_rest_of_line(data, end + 1))
        content = data[start + 1 : end]
        lines = _LINE_END.split(prefix + b" " + content + b" " + suffix)
        rows = [line.split(self.delimiter) for line in lines]
        if sum(map(self._has_row_width, rows)) < _MIN_ROW_FRACTION * len(rows):
            return False
        # Only a program that quotes its fields escapes the quotes inside them.
        inner_cells = (cell for part in content.split(self.delimiter) for cell in part.splitlines())
        has_escaped_quote = any(b'""' in cell and cell != b'""' for cell in inner_cells)
        counterevidence = int(has_escaped_quote and len(rows) <= _MAX_ESCAPE_EVIDENCE_LINES)
        # Parsed as one record, the cells before the field come from the first line and those after
        # it from the last. A column that is numeric only on that line supports one record.
        field_index = prefix.count(self.delimiter)
        for index in range(self.row_widths[0]):
            cells = [
                b"".join(row[index : index + 1]).decode(errors="replace").strip() for row in rows
            ]
            record_cell = cells.pop(0 if index < field_index else -1)
            counterevidence += (
                index != field_index
                and is_number_or_date(record_cell)
                and not any(map(_is_value_or_missing, cells))
            )
            if counterevidence > 1:
                return False
        return None if counterevidence or self.row_widths[0] == 1 else True


def _count_within(spans: Ints, offsets: Ints) -> Ints:
    """Count the sorted `offsets` inside each of the `spans`, which has shape (n, 2)."""
    return np.diff(np.searchsorted(offsets, spans))[:, 0]


def _is_value_or_missing(cell: str) -> bool:
    return cell in MISSING_TOKENS or is_number_or_date(cell)


def _get_rest_of_line(data: bytes, start: int) -> bytes:
    match = _REST_OF_LINE.match(data, start)
    assert match is not None
    return match[0]
