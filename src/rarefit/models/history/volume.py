"""Checks that a history has about as many rows, and known keys, as the training table had."""

from collections.abc import Mapping, Sequence

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.history_spec import KNOWN_KEY_SHARES
from rarefit.data.schema.schema import HistorySpec
from rarefit.errors import OptionRef
from rarefit.messages import quote_value
from rarefit.models.history.coverage import FaultReporter
from rarefit.models.history.scanning import EventScan
from rarefit.models.history.time_formatting import format_event_time
from rarefit.models.history.timeline import Timeline
from rarefit.preprocessing.history.encoding import find_lookup_rows
from rarefit.preprocessing.history.events import EventLog

_MIN_EXPECTED_ROWS = 100  # in a period, for its row count to be more than noise
# Shares of the expected rows. After the training period, the volume may really have fallen.
_MIN_ROW_SHARE, _MIN_LATER_ROW_SHARE = 0.7, 1 / 3
_RECENT_PERIOD_COUNT = 4  # the last periods of training, whose rate is expected to continue
_MAX_P_VALUE = 1e-3  # of finding no known key


class RowRateChecker:
    """Detects a history that is a sample of the rows, in the `lookback` before `queries`.

    Within the training period, the number of rows is known. After it, only a far lower rate is
    suspect. Either is a fault if the input is also denser than the history; otherwise both may
    be of a subset of the entities, and it is a warning.
    """

    def __init__(self, spec: HistorySpec, lookback: float, queries: EventLog) -> None:
        self._spec, self._lookback, coverage = spec, lookback, spec.own.coverage
        self._query_times = queries.times[np.isfinite(queries.times)]
        self._period_edges = coverage.period_edges
        self.edges = np.empty(0)  # the start and the end of the lookback, then of its known part
        if coverage.period_row_counts and len(self._query_times):
            end = self._query_times.min()
            known = self._period_edges[self._period_edges >= end - lookback]
            known = known[known <= end]
            self.edges = np.append([end - lookback, end], known[[0, -1]] if len(known) else [0, 0])

    def check_scans(self, scans: Sequence[EventScan], reporter: FaultReporter) -> None:
        """Check `scans`, which were made with `edges`."""
        if not (len(self.edges) and scans):
            return
        timeline = Timeline.from_union(
            (scan.timeline for scan in scans), scans[0].timeline.tolerance
        )
        counts = np.sum([scan.edge_counts for scan in scans], axis=0)
        min_shares = {2: _MIN_ROW_SHARE}  # by index into `edges`
        # A shorter lookback may be only a night or a weekend, whose rate is not the mean.
        if self._lookback >= _RECENT_PERIOD_COUNT * self._period_length:
            min_shares[0] = _MIN_LATER_ROW_SHARE
        for index, min_share in min_shares.items():
            start, end = self.edges[index : index + 2]
            starts, ends = timeline.starts.clip(start, end), timeline.ends.clip(start, end)
            expected_count = (self._count_before(ends) - self._count_before(starts)).sum()
            row_count = int(counts[index + 1] - counts[index])
            if expected_count < _MIN_EXPECTED_ROWS or row_count >= _MIN_ROW_SHARE * expected_count:
                continue
            is_low = row_count < min_share * expected_count
            is_input_denser = row_count / (ends - starts).sum() < _MIN_ROW_SHARE * self._input_rate
            first, last = (format_event_time(self._spec, time) for time in (starts[0], ends[-1]))
            message = (
                f"the history has {row_count:,} rows from {first} to {last}, where the training "
                f"table's rate gives {expected_count:,.0f}, so counts and sums are too low."
            )
            if is_low and is_input_denser:
                hint = t"Pass {OptionRef('history')} with all rows, not a sample or a subset."
                reporter.report_fault(self._spec.own.time_column, "row rate", message, hint)
            elif is_low or is_input_denser:
                reporter.warn_once("row rate", message)

    @property
    def _period_length(self) -> float:
        return float(self._period_edges[1] - self._period_edges[0])

    @property
    def _input_rate(self) -> float:
        """A low estimate of the input's rows per unit of time, even if they are of a peak hour."""
        padding = min(self._period_length, 1) if self._spec.is_in_days else self._period_length / 4
        return len(self._query_times) / (float(np.ptp(self._query_times)) + padding)

    def _count_before(self, times: Floats) -> Floats:
        """Return the number of training rows before each of `times`, extrapolated after them."""
        edges, counts = self._period_edges, self._spec.own.coverage.period_row_counts
        rate = np.mean(counts[-_RECENT_PERIOD_COUNT:]) / self._period_length
        later_counts = rate * np.maximum(times - edges[-1], 0)
        return np.interp(times, edges, np.cumsum([0, *counts])) + later_counts


def check_known_keys(
    spec: HistorySpec,
    lookbacks: Mapping[str, float],
    scans: Sequence[EventScan],
    queries: EventLog,
    reporter: FaultReporter,
) -> None:
    """Report each entity of `lookbacks` whose keys are all new, if training makes that unlikely."""
    first_time = np.fmin.reduce(queries.times, initial=np.inf)
    if not any((scan.timeline.starts < first_time).any() for scan in scans):
        return
    for entity, intervals in spec.own.coverage.known_key_intervals:
        pairs = zip(KNOWN_KEY_SHARES, intervals, strict=True)
        lookback = lookbacks.get(entity, -1)
        if not (shares := [share for share, interval in pairs if interval <= lookback]):
            continue
        keys = np.unique(queries.keys[entity][np.isfinite(queries.times)])
        keys = keys[~np.isnan(keys)]
        is_known_key_likely = (1 - max(shares)) ** len(keys) < _MAX_P_VALUE
        if is_known_key_likely and not _has_any_key(scans, entity, keys):
            reporter.report_fault(
                entity,
                f"keys {entity}",
                f"none of the {len(keys):,} values of {quote_value(entity)} has a recent row in "
                f"the history, but at least {max(shares):.0%} had one in training.",
                "Check that it is the right history, and that both write the keys alike.",
            )


def _has_any_key(scans: Sequence[EventScan], entity: str, sorted_keys: Floats) -> bool:
    return any(
        (find_lookup_rows(block.keys[entity], sorted_keys, is_sorted=True) >= 0).any()
        for scan in scans
        for block in reversed(scan.blocks)  # the latest events are the likeliest to match
    )
