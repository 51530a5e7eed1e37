"""A layout that rejects the records that cannot be parsed, and parses the rest."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.errors import DataError, RarefitError
from rarefit.io.layout import LINE, Block, Layout, RecordSpan, RejectedRecord
from rarefit.io.source import check_utf8


@dataclass(frozen=True, eq=False)
class RecoveringLayout:
    """Wraps `inner`, and bisects a block that fails to parse until the invalid records remain."""

    inner: Layout
    source: str

    @property
    def names(self) -> tuple[str, ...]:
        return self.inner.names

    @property
    def dialect(self) -> Dialect:
        return self.inner.dialect

    def get_block_size(self, data: bytes) -> int:
        return self.inner.get_block_size(data)

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        span = self.inner.split_block(data, first_line, is_final)
        return replace(span, parse=partial(self._parse_block, data[: span.size], first_line))

    def _parse_block(self, data: bytes, first_line: int) -> Block:
        # A wrong encoding is an error in the whole file, not in one record.
        check_utf8(data, self.source, first_line)
        return merge_blocks(list(self._parse_by_bisection(data, first_line)))

    def _parse_by_bisection(self, data: bytes, first_line: int) -> Iterator[Block]:
        try:
            yield self.inner.split_block(data, first_line, True).parse()
        except DataError as error:
            if half := self._split_first_half(data, first_line):
                yield from self._parse_by_bisection(data[: half.size], first_line)
                yield from self._parse_by_bisection(data[half.size :], first_line + half.line_count)
            else:
                record = data.decode().rstrip("\r\n")
                reject = RejectedRecord(first_line, get_error_cause(error), record)
                empty_block = self.inner.split_block(b"", first_line, True).parse()
                yield replace(empty_block, rejects=[reject])

    def _split_first_half(self, data: bytes, first_line: int) -> RecordSpan | None:
        """Return about half of the records in `data`, or None if there is only one."""
        middle_line = LINE.search(data, len(data) // 2)
        for end in middle_line.end() if middle_line else 0, len(data.rstrip(b"\r\n")):
            span = self.inner.split_block(data[:end], first_line, False)
            if 0 < span.size < len(data):
                return span
        return None


def merge_blocks(blocks: Sequence[Block]) -> Block:
    """Concatenate consecutive `blocks`, of which there must be at least one."""
    tables = [block.table for block in blocks if len(block.table)] or [blocks[0].table]
    side_note_rows, row_count = [], 0
    for block in blocks:
        side_note_rows += [row_count + row for row in block.side_note_rows]
        row_count += len(block.table)
    skipped_counts = sum((block.skipped_counts for block in blocks), Counter[str]())
    rejects = [reject for block in blocks for reject in block.rejects]
    return Block(Table.concat(tables), skipped_counts, side_note_rows, rejects)


def get_error_line(error: DataError) -> int:
    """Return the line number in the message of `error`, or 0 if it has none."""
    return int(match[1]) if (match := re.search(r" line (\d+):", error.message)) else 0


def get_error_cause(error: RarefitError) -> str:
    """Return the message of `error` without its file name and line number."""
    return re.sub(r"^.*? line \d+:? ", "", error.message).removesuffix(".")
