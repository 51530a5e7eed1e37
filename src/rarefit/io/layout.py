"""The `Layout` protocol of text formats, and the splitting of bytes into records and cells."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table.dialect import MAX_RECORD_BYTES, Dialect
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError, OptionRef

BLOCK_BYTES = 4 << 20
LINE = re.compile(rb"([^\r\n]*)(\r\n|\n|\r)")
LINE_FEED, CARRIAGE_RETURN = b"\n\r"
NO_QUOTES: Ints = np.empty(0, np.int64)
_BLOCK_BYTES_PER_COLUMN = 8 << 10


class RejectedRecord(NamedTuple):
    """A record that cannot be parsed: its line number, the reason, and its text."""

    line: int
    cause: str
    record: str
    file_index: int = 0  # as in `RowOrigin.file_indices`
    file_name: str = ""  # empty unless the source has several files

    @property
    def description(self) -> str:
        """The cause, after the file's name if there are several."""
        return f"{self.file_name}: {self.cause}" if self.file_name else self.cause


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of a file, and what the reader skipped among them."""

    table: Table
    skipped_counts: Counter[str] = field(default_factory=Counter)  # by type, such as "empty row"
    side_note_rows: Sequence[int] = ()  # indices of rows with cells to the right of the table
    rejects: Sequence[RejectedRecord] = ()


@dataclass(frozen=True, eq=False)
class RecordSpan:
    """The complete records at the start of a buffer. `parse` may run on another thread."""

    size: int  # in bytes
    line_count: int
    parse: Callable[[], Block]


class Layout(Protocol):
    """The detected structure of a text file, which splits and parses its records."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def dialect(self) -> Dialect: ...

    def get_block_size(self, data: bytes) -> int:
        """Return the number of bytes to read at a time, given the first rows in `data`."""

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        """Return the complete records in `data`, which starts a record on line `first_line`.

        `is_final` means that `data` reaches the end of the input.
        """


def compute_block_size(column_count: int) -> int:
    """Return a block size in bytes. It grows with `column_count` to amortize per-column calls."""
    return min(max(BLOCK_BYTES, column_count * _BLOCK_BYTES_PER_COLUMN), 2 * BLOCK_BYTES)


def skip_lines(data: bytes, count: int) -> int | None:
    """Return the offset after `count` lines, or None if no data follows them."""
    offsets = [0, *(match.end() for match in islice(LINE.finditer(data), count))]
    is_at_end = count and offsets[-1] == len(data)
    return offsets[-1] if len(offsets) > count and not is_at_end else None


def count_text_lines(data: bytes, line_end_count: int) -> int:
    """Count the lines of `data`, including a last one that has no line end."""
    return line_end_count + (not data.endswith((b"\n", b"\r")))


def find_last_line_end(data: bytes, line_end: str, before: int | None = None) -> int:
    """Return the offset just past the last line end in `data[:before]`, or 0 if there is none.

    A CR at the end of `data` is ignored unless `line_end` is CR, since it may be half of a CRLF.
    """
    stop = len(data) if before is None else before
    if stop == len(data) and line_end != "\r" and data.endswith(b"\r"):
        stop -= 1
    last_line_feed = data.rfind(b"\n", 0, stop)
    return max(last_line_feed, data.rfind(b"\r", last_line_feed + 1, stop)) + 1


def split_complete_lines(
    data: bytes, first_line: int, is_final: bool, source: str, line_end: str
) -> bytes:
    """Return the complete records in `data`, for a format that has one record per line."""
    check_record_sizes(data, first_line, source)
    return data if is_final else data[: find_last_line_end(data, line_end)]


def find_record_bounds(
    data: bytes, first_line: int, quote_offsets: Ints = NO_QUOTES
) -> tuple[Ints, Ints]:
    """Return the n + 1 offsets that bound the n records in `data`, and their n line numbers.

    `quote_offsets` alternates opening and closing quotes. A line end between them ends no record.
    """
    codes = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(codes == LINE_FEED)
    if b"\r" in data:
        returns = np.flatnonzero(codes == CARRIAGE_RETURN)
        lone_returns = returns[codes[np.minimum(returns + 1, len(codes) - 1)] != LINE_FEED]
        line_ends = np.sort(np.concatenate([line_ends, lone_returns]))
    unquoted_indices = np.flatnonzero(np.searchsorted(quote_offsets, line_ends) % 2 == 0)
    bounds = np.concatenate([[0], line_ends[unquoted_indices] + 1])
    if bounds[-1] < len(data):
        bounds = np.append(bounds, len(data))
    line_numbers = np.concatenate([[first_line], first_line + unquoted_indices + 1])
    return bounds, line_numbers[: len(bounds) - 1]


def build_origin(data: bytes, first_line: int, quote_offsets: Ints = NO_QUOTES) -> RowOrigin:
    """Build the origin of a block whose records are all rows with nothing after the last cell."""
    bounds, line_numbers = find_record_bounds(data, first_line, quote_offsets)
    records = arrow_arrays.from_offsets(data, bounds)
    return RowOrigin(line_numbers, records, np.ones(len(line_numbers), np.bool_))


def check_record_sizes(
    data: bytes, first_line: int, source: str, quote_offsets: Ints = NO_QUOTES
) -> None:
    """Raise DataError if a record in `data` exceeds MAX_RECORD_BYTES."""
    if len(data) <= MAX_RECORD_BYTES:
        return
    bounds, line_numbers = find_record_bounds(data, first_line, quote_offsets)
    oversized_lines = line_numbers[np.diff(bounds) > MAX_RECORD_BYTES]
    if len(oversized_lines):
        raise DataError(
            f"{source} line {oversized_lines[0]}: "
            f"a record of more than {MAX_RECORD_BYTES >> 20} MB.",
            t"An unclosed quote on that line would cause this; see {OptionRef('quote', 'none')}.",
        )


def split_cells(
    data: bytes, column_count: int, null_tokens: tuple[str, ...] = (), **parse_options: Any
) -> list[StringArray]:
    """Split delimited records into one string array per column, with Arrow's CSV reader.

    Unquoted `null_tokens` become empty strings. Raise ArrowInvalid unless every record has
    `column_count` fields.
    """
    if not data.lstrip(b"\r\n"):
        return [arrow_arrays.from_strings([])] * column_count
    names = [str(index) for index in range(column_count)]
    if data.startswith(codecs.BOM_UTF8):  # Arrow would drop it from the first cell
        data = b"\n" + data
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(newlines_in_values=True, **parse_options),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=list(null_tokens),
            strings_can_be_null=bool(null_tokens),
            quoted_strings_can_be_null=False,
        ),
    )
    return [
        cells.fill_null(arrow_arrays.to_scalar("")) if cells.null_count else cells
        for cells in map(arrow_arrays.combine_chunks, table.columns)
    ]
