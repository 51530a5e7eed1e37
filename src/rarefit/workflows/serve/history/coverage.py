"""The coverage checks of `predict`, applied to a series of requests."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from rarefit.data.schema.schema import HistorySpec
from rarefit.models.history.coverage import CoverageChecker, FaultReporter
from rarefit.models.history.scanning import EventScan
from rarefit.models.history.volume import RowRateChecker, check_known_keys
from rarefit.preprocessing.history.encoding import concat_events, find_lookup_rows
from rarefit.preprocessing.history.events import EventLog

_MAX_UNKNOWN_ROWS = 1000


class RunningCoverage:
    """Checks requests. One that raises GateError leaves no trace in the timelines.

    A check takes longer than scoring a row, so it is skipped for a row that is too close in time to
    the last checked one to open a gap.
    """

    def __init__(self, checker: CoverageChecker) -> None:
        self._checker = checker
        self._checked_time, self._slack = math.nan, checker.tolerance / 2
        # The earliest and latest of the skipped rows, by whether they have a label.
        self._skipped_ranges: dict[bool, tuple[float, float]] = {}

    def skip_row(self, time: float, has_label: bool) -> bool:
        """Record a row and return True, or return False if it needs `check_rows`."""
        if not abs(time - self._checked_time) <= self._slack:
            return False
        start, end = self._skipped_ranges.get(has_label, (time, time))
        self._skipped_ranges[has_label] = min(start, time), max(end, time)
        return True

    def check_rows(
        self, events: EventLog, check: Callable[[CoverageChecker, EventLog], None]
    ) -> None:
        """Apply `check` to `events`, and record them if they pass."""
        for has_label, times in self._skipped_ranges.items():
            labels = np.full(2, 0.0 if has_label else np.nan)
            self._checker.add_rows(EventLog(np.array(times), {}, {}, labels))
        self._skipped_ranges.clear()
        checker = copy(self._checker)
        check(checker, events)
        self._checker, self._checked_time = checker, np.fmax.reduce(events.times, initial=np.nan)


class KnownKeyCheck:
    """Applies `check_known_keys` to all rows, until each entity has had a key of `events`."""

    def __init__(
        self,
        spec: HistorySpec,
        lookbacks: Mapping[str, float],
        scans: Sequence[EventScan],
        events: EventLog,
        reporter: FaultReporter,
    ) -> None:
        self._spec, self._lookbacks, self._scans, self._reporter = spec, lookbacks, scans, reporter
        self._sorted_keys = {
            entity: np.unique(events.keys[entity])
            for entity, _ in spec.own.coverage.known_key_intervals
            if entity in lookbacks
        }
        self._unknown_rows: list[EventLog] = []

    @property
    def is_pending(self) -> bool:
        return bool(self._sorted_keys)

    def check_rows(self, events: EventLog) -> None:
        self._sorted_keys = {
            entity: keys
            for entity, keys in self._sorted_keys.items()
            if (find_lookup_rows(events.keys[entity], keys, is_sorted=True) < 0).all()
        }
        if not self.is_pending:
            return
        queries = concat_events([*self._unknown_rows, events])
        self._unknown_rows = [queries.map_arrays(lambda array: array[-_MAX_UNKNOWN_ROWS:].copy())]
        lookbacks = {entity: self._lookbacks[entity] for entity in self._sorted_keys}
        check_known_keys(self._spec, lookbacks, self._scans, queries, self._reporter)
        if len(queries) > _MAX_UNKNOWN_ROWS:  # new keys are evidently usual
            self.stop_checking()

    def stop_checking(self) -> None:
        self._sorted_keys, self._unknown_rows = {}, []


def check_row_rate(
    spec: HistorySpec,
    lookback: float,
    scans: Sequence[EventScan],
    time: float,
    reporter: FaultReporter,
) -> None:
    """Apply `RowRateChecker` for a row at `time`, to `scans` that were made without its edges."""
    checker = RowRateChecker(spec, lookback, EventLog(np.array([time]), {}, {}))

    def count_rows(scan: EventScan) -> list[int]:
        return [
            sum(int(np.count_nonzero(block.times < edge)) for block in scan.blocks)
            for edge in checker.edges
        ]

    checker.check_scans([replace(scan, edge_counts=count_rows(scan)) for scan in scans], reporter)


def drop_events(scan: EventScan) -> EventScan:
    """Return `scan` with only its timelines and counts, since an index has the events."""
    return replace(scan, blocks=[], block_rows=[])
