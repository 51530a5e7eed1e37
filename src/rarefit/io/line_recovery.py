"""Reading in which every line after the header becomes a row or a reject, as soon as it arrives.

No line can stop the reader, stall it, or affect another line.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.table.dialect import MAX_RECORD_BYTES
from rarefit.errors import DataError
from rarefit.io.error_recovery import (
    RecoveringLayout,
    get_error_cause,
    get_error_line,
    merge_blocks,
)
from rarefit.io.layout import Block, RecordSpan, RejectedRecord, find_record_bounds
from rarefit.io.source import TextStream, count_lines

EMPTY_LINE_CAUSE = "the line is empty"
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")
_POLL_SECONDS = 0.1
_OPEN_QUOTE_TIMEOUT_SECONDS = 0.5  # that a pipe has to complete a quoted field of several lines
_MAX_REJECT_BYTES = 1 << 20  # of a line's text


class LineStream(TextStream):
    """Reads whole lines of `stream`. Only a line feed ends one, unless a file has none.

    A line that exceeds MAX_RECORD_BYTES is truncated, to a size that still exceeds it.
    """

    def __init__(self, stream: TextStream) -> None:
        super().__init__(stream.name, stream, None, None)
        self.encoding = stream.encoding
        self._partial_line = b""
        self._line_end = b""  # set by the first read

    @property
    def is_pipe(self) -> bool:
        return bool(self._stream.is_pipe)

    def is_ready(self, timeout: float | None = 0) -> bool:
        # The first bytes are already buffered, where polling does not see them.
        return not self._line_end or bool(self._stream.is_ready(timeout))

    def wait_until_ready(self) -> None:
        """Return after a short time even without data, so that an open quote can time out."""
        self.is_ready(_POLL_SECONDS)

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size) if self.is_ready() else b""
        self.is_exhausted = self._stream.is_exhausted
        if chunk and not self._line_end:
            has_only_returns = b"\r" in chunk and b"\n" not in chunk
            is_whole = self.is_exhausted or not self.is_pipe
            self._line_end = b"\r" if has_only_returns and is_whole else b"\n"
        data = self._partial_line + chunk
        end = len(data) if self.is_exhausted else data.rfind(self._line_end or b"\n") + 1
        data, self._partial_line = data[:end], data[end : end + MAX_RECORD_BYTES + 1]
        has_returns = self._line_end == b"\n" and b"\r" in data
        return _LONE_CARRIAGE_RETURN.sub(b" ", data) if has_returns else data


@dataclass(frozen=True, eq=False)
class LineRecoveringLayout(RecoveringLayout):
    """Also rejects the lines that `inner` skips, and invalid bytes, quotes and sizes."""

    # By line number, when the pipe was first seen to have only an incomplete record there.
    _stall_times: dict[int, float] = field(default_factory=dict)

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        """Split `data`, which is from a `LineStream`."""
        try:
            size = self.inner.split_block(data, first_line, is_final).size
        except DataError:
            size = len(data)
        if size or not data:
            self._stall_times.clear()
        else:
            stall_time = self._stall_times.setdefault(first_line, time.monotonic())
            size = len(data) * (time.monotonic() - stall_time > _OPEN_QUOTE_TIMEOUT_SECONDS)
        data = data[:size]
        return RecordSpan(size, count_lines(data), partial(self._parse_block, data, first_line))

    def _parse_block(self, data: bytes, first_line: int) -> Block:
        return merge_blocks(list(self._parse_by_bisection(data, first_line)))

    def _parse_by_bisection(self, data: bytes, first_line: int) -> Iterator[Block]:
        empty_block = self.inner.split_block(b"", first_line, True).parse()
        stack = [(data, first_line)]
        while stack:
            data, first_line = stack.pop()
            try:
                block = self.inner.split_block(data, first_line, True).parse()
                # Stray quotes may have joined valid lines into one rejected record.
                if not any("\n" in reject.record for reject in block.rejects):
                    yield _reject_skipped_lines(block, data, first_line)
                    continue
                cause = ""
            except DataError as error:
                cause = get_error_cause(error)
            if size := self._find_split_offset(data, first_line):
                head = data[:size]
                stack += (data[size:], first_line + count_lines(head)), (head, first_line)
            else:
                yield replace(empty_block, rejects=[build_line_reject(first_line, cause, data)])

    def _find_split_offset(self, data: bytes, first_line: int) -> int:
        """Return an offset between two records or else two lines of `data`, or 0 if it has one."""
        bounds, _ = find_record_bounds(data, first_line)
        if len(bounds) <= 2:
            return 0
        try:
            half = self._split_first_half(data, first_line)
        except DataError as error:  # an invalid quote or size: split before or after its line
            return int(bounds[np.clip(get_error_line(error) - first_line, 1, len(bounds) - 2)])
        return half.size if half else int(bounds[1])


def build_line_reject(line_number: int, cause: str, line: bytes) -> RejectedRecord:
    text = line[:_MAX_REJECT_BYTES].decode(errors="replace").rstrip("\r\n")
    return RejectedRecord(line_number, cause, text)


def _reject_skipped_lines(block: Block, data: bytes, first_line: int) -> Block:
    """Add a reject for each line of `data` that is neither part of a row nor a reject."""
    bounds, line_numbers = find_record_bounds(data, first_line)
    if len(block.table) + len(block.rejects) == len(line_numbers):
        return block
    origin = block.table.get_origin()
    is_skipped = ~np.isin(line_numbers, [*origin.lines, *(item.line for item in block.rejects)])
    if origin.records is not None:
        breaks = pc.count_substring_regex(pc.ascii_rtrim(origin.records, "\r\n"), r"\r\n|\r|\n")
        break_counts = arrow_arrays.to_numpy(breaks, np.int32)
        for row in np.flatnonzero(break_counts):
            start = origin.lines[row] - first_line
            is_skipped[start : start + break_counts[row] + 1] = False
    rejects = list(block.rejects)
    for index in np.flatnonzero(is_skipped).tolist():
        line = data[bounds[index] : bounds[index + 1]]
        cause = "the line is a header or a comment, not a row" if line.strip() else EMPTY_LINE_CAUSE
        rejects.append(build_line_reject(first_line + index, cause, line))
    return Block(block.table, side_note_rows=block.side_note_rows, rejects=rejects)
