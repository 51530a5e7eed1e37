"""The rows that requests have added to a history, kept so that a reload can add them again."""

import pickle
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rarefit.data.schema.column_matching import match_columns
from rarefit.data.schema.schema import EventSource
from rarefit.io.typed_columns import format_cell
from rarefit.workflows.serve.rows import RequestRows

_CHUNK_ROWS = 256  # few enough that compressing them delays a request by under a millisecond
_REPLAY_ROWS = 2048  # in a block, whose cells are Python objects
_NUMBER = re.compile(r"\s*(-?\d+)(?:\.\d*)?\s*")


class JournalEntry(NamedTuple):
    rows: RequestRows
    end_time: float  # of the latest row
    is_label_update: bool  # whether the rows were already in the history, without these labels


@dataclass(frozen=True, eq=False)
class JournalChunk:
    data: bytes  # compressed entries, which never leave this process
    end_time: float


class RowJournal:
    """Holds cells instead of events, as the next model may encode other columns."""

    def __init__(self) -> None:
        self._chunks: list[JournalChunk] = []
        self._entries: list[JournalEntry] = []  # not yet compressed
        self._row_count = 0  # in `_entries`

    def append_rows(self, rows: RequestRows, end_time: float, is_label_update: bool) -> None:
        """The arguments are the fields of a `JournalEntry`."""
        self._entries.append(JournalEntry(rows, end_time, is_label_update))
        self._row_count += len(rows.cells)
        if self._row_count >= _CHUNK_ROWS:
            self._compress_entries()

    def get_chunks(self) -> list[JournalChunk]:
        """Return all rows so far. Later calls return the same objects, followed by new ones."""
        self._compress_entries()
        return list(self._chunks)

    def remove_rows(self, min_time: float) -> None:
        """Remove the chunks that end before `min_time`."""
        self._chunks = [chunk for chunk in self._chunks if chunk.end_time >= min_time]

    def _compress_entries(self) -> None:
        if self._entries:
            entries = list(_merge_entries(self._entries))
            end_time = max(entry.end_time for entry in entries)
            self._chunks.append(JournalChunk(zlib.compress(pickle.dumps(entries), 1), end_time))
            self._entries, self._row_count = [], 0


def read_entries(chunks: Iterable[JournalChunk], is_label_update: bool) -> Iterator[JournalEntry]:
    """Yield the entries of one kind, merged into large blocks."""
    return _merge_entries(
        entry
        for chunk in chunks
        for entry in pickle.loads(zlib.decompress(chunk.data))
        if entry.is_label_update == is_label_update
    )


def split_by_time_format(rows: RequestRows, source: EventSource) -> list[RequestRows]:
    """Separate the rows whose times are text from those with numbers of each length.

    A column has one format, such as Unix seconds or milliseconds, but each request had its own.
    """
    table = rows.take_rows([0]).to_table(())
    time_index = match_columns(source.schema, table, source.key_columns)[source.time_column]
    rows_by_digit_count: dict[int, list[int]] = {}
    for row, cells in enumerate(rows.cells):
        match = _NUMBER.fullmatch(format_cell(cells[time_index]))
        rows_by_digit_count.setdefault(len(match[1]) if match else 0, []).append(row)
    return list(map(rows.take_rows, rows_by_digit_count.values()))


def _merge_entries(entries: Iterable[JournalEntry]) -> Iterator[JournalEntry]:
    """Concatenate the entries that have the same columns, dialect and kind."""
    groups: dict[tuple[Any, ...], tuple[list[Any], list[float]]] = {}

    def pop_group(key: tuple[Any, ...]) -> JournalEntry:
        (names, dialect, is_label_update), (cells, end_times) = key, groups.pop(key)
        return JournalEntry(RequestRows(names, cells, dialect), max(end_times), is_label_update)

    for rows, end_time, is_label_update in entries:
        key = rows.names, rows.dialect, is_label_update
        cells, end_times = groups.setdefault(key, ([], []))
        cells += rows.cells
        end_times.append(end_time)
        if len(cells) >= _REPLAY_ROWS:
            yield pop_group(key)
    yield from map(pop_group, list(groups))
