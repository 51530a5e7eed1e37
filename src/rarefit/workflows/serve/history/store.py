"""The events of the history files and of the rows scored since, in memory."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data.schema.history_spec import OWN_TABLE
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.models.history.coverage import CoverageChecker, FaultReporter
from rarefit.models.history.deduplication import MergedEvents
from rarefit.models.history.scanning import EventScan, scan_events
from rarefit.models.history.sources import RowSource, get_aggregates
from rarefit.preprocessing.history.encoding import EventEncoder
from rarefit.preprocessing.history.event_index import EventIndex
from rarefit.preprocessing.history.events import EventLog
from rarefit.runtime.parallel import make_slices
from rarefit.workflows.serve.history.coverage import (
    KnownKeyCheck,
    RunningCoverage,
    check_row_rate,
    drop_events,
)
from rarefit.workflows.serve.history.extent import TableExtent
from rarefit.workflows.serve.history.identity import FINGERPRINT_NAMES, RowIdentifier
from rarefit.workflows.serve.history.journal import (
    JournalChunk,
    JournalEntry,
    RowJournal,
    read_entries,
    split_by_time_format,
)
from rarefit.workflows.serve.rows import RequestRows

# The rows added between two evictions: at least this many, and this share of the events.
_MIN_EVICTION_ROWS, _EVICTION_SHARE = 4096, 0.125
_ENTRY_ROWS = 4096  # so that eviction can remove part of a large request from the journal
_LABEL_CHECK_SHARE = 0.01  # of the events, added between two counts of the labels
_LATEST_ROWS = 10  # of a replay; fewer rows at its end may be misdated
_FINGERPRINT, _LABEL = slice(-3, -1), -1  # in a vector


class HistoryStore:
    """Adds each row once, and computes its aggregates. It is not thread-safe.

    A *vector* is one row as numbers: its time, its keys, its values, the two numbers of its
    fingerprint, and its label. An *event* is a row in the index. A *copy* of an event is a row that
    `RowIdentifier` matches with it, such as a retry, and can only add its label.
    """

    def __init__(
        self, schema: Schema, row_sources: Sequence[RowSource], reporter: FaultReporter
    ) -> None:
        assert schema.history is not None
        spec, aggregates = schema.history, get_aggregates(schema, OWN_TABLE)
        self._schema, self._source, self._reporter = schema, spec.own, reporter
        self.identifier, self.journal = RowIdentifier(schema, spec.own), RowJournal()
        # Requests replace the checker of `_coverage`, but only after the last replay.
        self._checker = CoverageChecker(spec, spec.own, aggregates, reporter)
        self._coverage = RunningCoverage(self._checker)
        scans = [self._scan_file(item) for item in row_sources]
        self._checker.set_scans(scans)
        events = MergedEvents(schema.input_schema, scans, spec.own.coverage.identity_columns).events
        self._checker.check_duplicates()
        self._checker.check_empty_columns(events)
        self.extent = TableExtent.from_times("the history", spec.own, events.times)
        lookbacks = self._checker.lookbacks_by_entity
        check_row_rate(spec, max(lookbacks.values()), scans, self.extent.end_time, reporter)
        scans = list(map(drop_events, scans))
        self._checker.set_scans(scans)
        self._key_check = KnownKeyCheck(spec, lookbacks, scans, events, reporter)
        self._index = EventIndex(aggregates, events, spec.label_delay)
        self._end_time = self.extent.max_time  # no event is later
        # It includes the label delay, so that a row can be sent again with its label.
        self._max_lateness = max(lookbacks.values())
        self._min_time = -math.inf  # of a row whose windows are still in memory
        self._pending_vectors: list[list[float]] = []  # added, but not yet in the index
        self._added_count = 0  # since the last eviction
        self._label_check_countdown = 0
        self._replayed_times = np.empty(0)  # the latest, in ascending order
        # For each event of the files, whether a replayed row has been matched with it.
        self._is_replayed_copy = np.zeros(len(events), np.bool_)

    def add_rows(self, rows: RequestRows, vectors: Sequence[list[float]]) -> None:
        """Like `add_table`, for rows that are already encoded, with finite times.

        Their aggregates are left to `compute_features`, which must precede any other method.
        """
        if len(vectors) > 1:
            self._add_events(rows, self._index.unstack_vectors(np.array(vectors).T.copy()))
            return
        (vector,) = vectors
        time, has_label = vector[0], not math.isnan(vector[_LABEL])
        if self._key_check.is_pending or not self._coverage.skip_row(time, has_label):
            events = self._index.unstack_vectors(np.array(vector)[:, None])
            self._coverage.check_rows(events, self._check_rows)
        if time > self._end_time or not len(copies := self._find_copies(np.array(vector))):
            self._pending_vectors.append(vector)
            self.journal.append_rows(rows, time, False)
            self._count_rows(1, time)
        elif self._update_event(int(copies[0]), np.array(vector)):
            self.journal.append_rows(rows, time, True)

    def compute_features(self, vectors: Sequence[list[float]]) -> Array:
        """Return the aggregates of the rows that `add_rows` has added since the last call."""
        self._index_pending_vectors()
        features = self._index.compute_features(np.array(vectors))
        self._evict_if_due()
        return features

    def add_table(self, rows: RequestRows, table: Table, events: EventLog) -> Array:
        """Add the rows that are new, and return the aggregates of all.

        `table` and `events` are those of `rows`. If a coverage check raises GateError, nothing is
        added. As in a file, repeats among `rows` count.
        """
        events = _append_fingerprints(events, self.identifier.compute_fingerprints(table))
        self._add_events(rows, events)
        features = self._index.compute_aggregates(events)
        self._evict_if_due()
        return features

    def evict_file_events(self) -> None:
        """Evict the old events that a growing file accumulates. Call it before adding any row."""
        self._evict_events(self.extent.end_time)
        self._is_replayed_copy = np.zeros(len(self._index), np.bool_)

    def replay_journal(self, chunks: Sequence[JournalChunk]) -> None:
        """Add the rows of another store's journal that the files lack."""
        for rows, events in self._read_journal(chunks, is_label_update=False):
            matches = self._match_events(events, self.extent.max_time, self._is_replayed_copy)
            self._update_matched_events(rows, events, matches)
            self._add_unmatched_rows(rows, events, matches)
        for rows, events in self._read_journal(chunks, is_label_update=True):
            self._update_matched_events(rows, events, self._match_events(events, self._end_time))

    def check_complete(self) -> None:
        """Raise GateError unless a row at the end of the history could be scored."""
        has_replayed_rows = len(self._replayed_times) == _LATEST_ROWS
        replayed_time = float(self._replayed_times[0]) if has_replayed_rows else -math.inf
        if math.isfinite(time := max(self.extent.end_time, replayed_time)):
            checker = copy(self._checker)
            queries = EventLog(np.array([time]), {}, {}, np.array([np.nan]))
            checker.check_history(queries)
            checker.check_labeled_share(self._index.events, queries)

    def warm_up(self) -> None:
        """Load the compiled kernels."""
        self._index.warm_up()
        self.identifier.compute_row_fingerprint(math.nan, [0.0], [0])

    def _scan_file(self, row_source: RowSource) -> EventScan:
        checker = self._checker
        scan = scan_events(
            row_source, self._source, None, checker.tolerance, checker.label_tolerance
        )
        fingerprints = self.identifier.read_fingerprints(row_source)
        if fingerprints.shape[1] != scan.event_count:
            raise DataError(f"{row_source.name} changed while it was being read.")
        parts = np.split(fingerprints, np.cumsum([*map(len, scan.blocks[:-1])], dtype=int), axis=1)
        return replace(scan, blocks=[*map(_append_fingerprints, scan.blocks, parts, strict=True)])

    def _read_journal(
        self, chunks: Sequence[JournalChunk], *, is_label_update: bool
    ) -> Iterator[tuple[RequestRows, EventLog]]:
        """Yield the rows of one kind with their events, and record them for the coverage checks."""
        for entry in read_entries(chunks, is_label_update):
            for rows, events in self._encode_entry(entry):
                self._checker.add_rows(events)
                self._key_check.stop_checking()
                times = np.sort(np.append(self._replayed_times, events.times))
                self._replayed_times = times[np.isfinite(times)][-_LATEST_ROWS:].copy()
                yield rows, events

    def _encode_entry(self, entry: JournalEntry) -> list[tuple[RequestRows, EventLog]]:
        """Return no rows if the model cannot read them, but the files cover their period."""
        try:
            parts = split_by_time_format(entry.rows, self._source)
            return [block for rows in parts for block in self._encode_rows(rows)]
        except DataError as error:
            if entry.end_time <= self.extent.max_time:
                return []
            raise DataError(
                "the history lacks some of the rows scored so far, and the model cannot read "
                f"them as they were sent: {error.message}"
            ) from None

    def _encode_rows(self, rows: RequestRows) -> list[tuple[RequestRows, EventLog]]:
        """Bisect `rows` until each part is valid, as requests may differ in their formats."""
        table, row_count = rows.to_table(self._schema.missing_tokens), len(rows.cells)
        try:
            events = EventEncoder(self._source, table).encode(table)
        except DataError:
            if row_count == 1:
                raise
            halves = range(row_count // 2), range(row_count // 2, row_count)
            return [block for half in halves for block in self._encode_rows(rows.take_rows(half))]
        return [(rows, _append_fingerprints(events, self.identifier.compute_fingerprints(table)))]

    def _index_pending_vectors(self) -> None:
        if self._pending_vectors:
            self._index.add_vectors(self._pending_vectors)
            self._pending_vectors = []

    def _add_events(self, rows: RequestRows, events: EventLog) -> None:
        self._index_pending_vectors()
        self._coverage.check_rows(events, self._check_rows)
        matches = self._match_events(events, self._end_time, np.zeros(len(self._index), np.bool_))
        self._update_matched_events(rows, events, matches)
        self._add_unmatched_rows(rows, events, matches)

    def _check_rows(self, checker: CoverageChecker, events: EventLog) -> None:
        if (events.times < self._min_time).any():
            self._reporter.report_fault(
                self._source.time_column,
                "evicted",
                "a row is so much older than the latest rows that its history is no longer in "
                "memory.",
                "Score old rows with rarefit predict.",
            )
        checker.check_history(events)
        has_labels = events.labels is not None and not np.isnan(events.labels).all()
        # This check reads every event, and would not count the labels that are just arriving.
        if self._label_check_countdown <= 0 and not has_labels:
            checker.check_labeled_share(self._index.events, events)
            self._label_check_countdown = 1 + int(_LABEL_CHECK_SHARE * len(self._index))
        self._key_check.check_rows(events)

    def _match_events(
        self, events: EventLog, end_time: float, is_taken: Bools | None = None
    ) -> Ints:
        """Return, for each of `events` up to `end_time`, the stored event that it copies, or -1.

        With `is_taken`, only the first `len(is_taken)` stored events match, each at most once, and
        are then marked in it.
        """
        vectors, matches = self._index.stack_events(events), np.full(len(events), -1)
        for row in np.flatnonzero(events.times <= end_time).tolist():
            copies = self._find_copies(vectors[:, row].copy())
            if is_taken is not None:
                copies = copies[copies < len(is_taken)]
                copies = copies[~is_taken[copies]][:1]
                is_taken[copies] = True
            if len(copies):
                matches[row] = copies[0]
        return matches

    def _update_matched_events(self, rows: RequestRows, events: EventLog, matches: Ints) -> None:
        vectors = self._index.stack_events(events)
        updated_rows = [
            row
            for row in np.flatnonzero(matches >= 0).tolist()
            if self._update_event(int(matches[row]), vectors[:, row])
        ]
        self._write_journal(rows, events.times, updated_rows, is_label_update=True)

    def _add_unmatched_rows(self, rows: RequestRows, events: EventLog, matches: Ints) -> None:
        new_rows = np.flatnonzero((matches < 0) & np.isfinite(events.times))
        self._index.add_events(events.map_arrays(lambda array: array[new_rows]))
        self._count_rows(len(new_rows), float(events.times[new_rows].max(initial=-np.inf)))
        self._write_journal(rows, events.times, new_rows.tolist(), is_label_update=False)

    def _write_journal(
        self, rows: RequestRows, times: Floats, row_indices: list[int], *, is_label_update: bool
    ) -> None:
        for block in make_slices(len(row_indices), _ENTRY_ROWS):
            indices = row_indices[block]
            end_time = float(times[indices].max())
            self.journal.append_rows(rows.take_rows(indices), end_time, is_label_update)

    def _find_copies(self, vector: Floats) -> Array:
        if float(vector[0]) in [pending[0] for pending in self._pending_vectors]:
            self._index_pending_vectors()
        rows = self._index.find_copies(vector)
        if not len(rows):
            return rows
        stored = self._index.vectors[_FINGERPRINT, rows]
        return rows[self.identifier.find_matches(stored, vector[_FINGERPRINT])]

    def _update_event(self, row: int, vector: Floats) -> bool:
        """Merge a copy's fingerprint and label into an event. Return whether its label changed."""
        stored = self._index.vectors[:, row]
        fingerprint = stored[_FINGERPRINT]
        np.copyto(fingerprint, vector[_FINGERPRINT], where=np.isnan(fingerprint))
        if math.isnan(vector[_LABEL]) or stored[_LABEL] >= vector[_LABEL]:  # a positive label wins
            return False
        stored[_LABEL] = vector[_LABEL]
        return True

    def _count_rows(self, row_count: int, end_time: float) -> None:
        self._added_count += row_count
        self._label_check_countdown -= row_count
        self._end_time = max(self._end_time, end_time)

    def _evict_if_due(self) -> None:
        if self._added_count >= max(_MIN_EVICTION_ROWS, _EVICTION_SHARE * len(self._index)):
            # The median is robust to misdated rows.
            self._evict_events(float(np.median(self._index.vectors[0, -self._added_count :])))

    def _evict_events(self, current_time: float) -> None:
        """Keep the windows of the rows up to `_max_lateness` before `current_time`."""
        self._added_count, min_row_time = 0, current_time - self._max_lateness
        min_time = self._index.find_earliest_time(min_row_time)
        if self._index.remove_events(min_time):
            self._min_time = max(self._min_time, min_row_time)
        self.journal.remove_rows(min_time)


def _append_fingerprints(events: EventLog, fingerprints: Floats) -> EventLog:
    columns = dict(zip(FINGERPRINT_NAMES, fingerprints, strict=True))
    return replace(events, values={**events.values, **columns})
