"""Checks that a history or a related table covers the periods that the scored rows need."""

import logging
from collections.abc import Collection, Iterable, Sequence
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.history_spec import LABEL_STATISTICS, Aggregate
from rarefit.data.schema.schema import EventSource, HistorySpec
from rarefit.errors import GateError, OptionRef, Text, render_text
from rarefit.messages import quote_value
from rarefit.model_selection.duplicates import estimate_duplicate_share, group_duplicates
from rarefit.models.history.deduplication import hash_events
from rarefit.models.history.scanning import EventScan
from rarefit.models.history.time_formatting import format_event_duration, format_event_time
from rarefit.models.history.timeline import Timeline, sort_finite_times
from rarefit.models.monitoring import MIN_BATCH_ROWS, MIN_CHECKED_ROWS
from rarefit.preprocessing.history.encoding import concat_events
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.grouping import ALL_KEYS, mark_rows
from rarefit.preprocessing.history.indexing import as_readonly
from rarefit.preprocessing.history.partition import FINITE_RANGE
from rarefit.runtime.parallel import thread_map

logger = logging.getLogger(__name__)

# A gap is a fault if it exceeds both this multiple of the longest gap in training (so that one
# missing day of a daily log is), and this share of the shortest window.
_MAX_GAP_RATIO, _NEGLIGIBLE_SHARE = 1.5, 0.05
_MAX_MISSING_SHARE = 0.25  # of a window; a shorter gap amid the rows is only a warning
_MIN_LOOKBACK_SHARE = 0.9  # of the longest window, that the rows must cover
# An expanding window needs this share of the training period, as the median training row had.
_EXPANDING_SPAN_SHARE = 0.5
_MIN_RELATIVE_LABELED_SHARE, _MIN_CHECKED_EVENTS = 0.5, 100
_MIN_EXPECTED_POSITIVES = 20  # at the training rate, from which a history needs one
# Duplicates up to this share of a table's rows, or in this many keys, may be a real burst.
_MAX_DUPLICATE_SHARE, _MAX_BURST_KEYS = 0.1, 20
_MAX_HASHED_EVENTS, _FILTER_WORD_COUNT = 2**16, 2**12  # in the search for a table's duplicates


class FaultReporter:
    """Raises GateError for a fault or, if its column is exempt, warns once."""

    def __init__(self, exempt_columns: Collection[str]) -> None:
        self._exempt_columns = exempt_columns
        self._warned_kinds: set[str] = set()

    def report_fault(self, column: str, kind: str, message: Text, hint: Text) -> None:
        if column not in self._exempt_columns:
            option = OptionRef("allow-blank", column)
            raise GateError(message, hint, t"To score regardless, pass {option}.")
        self.warn_once(kind, message)

    def warn_once(self, kind: str, message: Text) -> None:
        if kind not in self._warned_kinds:
            self._warned_kinds.add(kind)
            text = render_text(message)
            logger.warning("%s", text[0].upper() + text[1:])


class CoverageChecker:
    """Compares the times of one source's rows with those of the scored rows, block by block."""

    def __init__(
        self,
        spec: HistorySpec,
        source: EventSource,
        aggregates: Sequence[Aggregate],
        reporter: FaultReporter,
    ) -> None:
        self._spec, self._source, self._reporter = spec, source, reporter
        self._format_time = partial(format_event_time, spec)
        self._format_duration = partial(format_event_duration, spec)
        coverage = source.coverage
        label_aggregates = [item for item in aggregates if item.statistic in LABEL_STATISTICS]
        self._lookbacks = sorted(set(map(self._compute_lookback, aggregates)))
        self.lookbacks_by_entity = {  # the longest of each
            item.entity: self._compute_lookback(item)
            for item in sorted(aggregates, key=self._compute_lookback)
        }
        self._label_window = max(map(self._compute_window, label_aggregates), default=None)
        self.tolerance = self._compute_tolerance(coverage.max_gap, aggregates)
        self.label_tolerance = max(
            self.tolerance, self._compute_tolerance(coverage.max_label_gap, label_aggregates)
        )
        self._positive_rate = max((item.prior_rate for item in label_aggregates), default=0)
        self.set_scans([])

    def set_scans(self, scans: Sequence[EventScan]) -> None:
        """Record the periods that the source's tables cover."""
        self._scans = scans
        self._timeline = self._source_timeline = Timeline.from_union(
            (scan.timeline for scan in scans), self.tolerance
        )
        self._label_timeline = Timeline.from_union(
            (scan.label_timeline for scan in scans), self.label_tolerance
        )
        self._input_timeline = Timeline.from_union([], self.tolerance)

    def add_rows(self, queries: EventLog) -> None:
        """Record the periods that `queries` cover, without a check."""
        self._timeline = _extend_timeline(self._timeline, queries.times)
        self._input_timeline = _extend_timeline(self._input_timeline, queries.times)
        if queries.labels is not None and self._label_window is not None:
            labeled_times = queries.times[~np.isnan(queries.labels)]
            self._label_timeline = _extend_timeline(self._label_timeline, labeled_times)

    def check_history(self, queries: EventLog) -> None:
        """Add `queries` to the history, and check that it is complete enough for them."""
        times = sort_finite_times(queries.times)
        if not len(times):
            return
        self.add_rows(queries)
        self._check_length(times[0], "the history")
        self._check_gaps(times)
        if queries.labels is not None and self._label_window is not None:
            self._check_labels(times, self._label_window)

    def check_related(self, queries: EventLog) -> None:
        """Check that the related table reaches back far enough, and up to each of `queries`."""
        times, timeline = sort_finite_times(queries.times), self._timeline
        if not len(times):
            return
        name = self._scans[0].row_source.name
        if not len(timeline):
            message = f"{name} has no row with a time in {quote_value(self._source.time_column)}."
            self._report_time_fault("stale", message, "Check the data source.")
            return
        self._check_length(times[0], name)
        indices = timeline.starts.searchsorted(times) - 1
        lags = np.where(indices < 0, 0, times - timeline.ends[indices])
        if len(rows := np.flatnonzero(lags > self.tolerance)):
            gap = self._describe_gap(timeline.ends[indices[rows[0]]], times[rows[0]])
            hint = t"Pass {OptionRef('related')} with the rows up to the scored ones."
            self._report_time_fault("stale", f"{name} is stale: it has {gap}.", hint)

    def check_empty_columns(self, queries: EventLog) -> None:
        """Check for a table with an empty key or value column, and for labels that are all 0."""
        source, scans = self._source, self._scans
        query_columns = {**queries.keys, **queries.values} if source is self._spec.own else {}
        for name in *source.key_columns, *source.value_columns:
            values = query_columns.get(name)
            is_dense = values is not None and 2 * np.isnan(values).sum() < len(values)
            self._check_empty_column(name, bool(is_dense))
        labeled_count = sum(scan.labeled_count for scan in scans)
        has_no_positive = all(self._target in scan.empty_columns for scan in scans)
        if has_no_positive and labeled_count * self._positive_rate >= _MIN_EXPECTED_POSITIVES:
            self._report_label_fault(
                f"none of the history's {labeled_count:,} labels in {quote_value(self._target)} is "
                f"positive, against {self._positive_rate:.2%} in training."
            )

    def check_duplicates(self) -> None:
        """Check for a table that repeats the time and key which identified a row in training."""
        identity_names = self._source.coverage.identity_columns
        for scan in self._scans:
            if not (names := [name for name in identity_names if name in scan.blocks[0].keys]):
                continue
            events = _sample_events(scan)
            hashes = hash_events(events)
            if (share := estimate_duplicate_share(hashes)) <= _MAX_DUPLICATE_SHARE:
                continue
            rows = group_duplicates(hashes)[1] > 0
            if max(len(np.unique(events.keys[name][rows])) for name in names) > _MAX_BURST_KEYS:
                self._report_time_fault(
                    "duplicates",
                    f"{share:.0%} of the rows read from {scan.row_source.name} repeat the time and "
                    "keys of another row, which training rows did not.",
                    t"Remove the duplicates, or pass each overlapping file as its own "
                    t"{OptionRef('history')}.",
                )

    def check_labeled_share(self, events: EventLog, queries: EventLog) -> None:
        """Check that labels are not much sparser than in training, as if only positives had one."""
        times = sort_finite_times(queries.times)
        if events.labels is None or self._label_window is None or not len(times):
            return
        start, end = times[[0, -1]] - self._spec.label_delay
        is_needed = (events.times >= start - self._label_window) & (events.times < end)
        if (event_count := np.count_nonzero(is_needed)) < _MIN_CHECKED_EVENTS:
            return
        share = 1 - np.count_nonzero(is_needed & np.isnan(events.labels)) / event_count
        training_share = self._source.coverage.labeled_share
        if share < _MIN_RELATIVE_LABELED_SHARE * training_share:
            self._report_label_fault(
                f"only {share:.0%} of the history's rows from "
                f"{self._format_time(start - self._label_window)} to {self._format_time(end)} have "
                f"a label in {quote_value(self._target)}, against {training_share:.0%} in training."
            )

    @property
    def _target(self) -> str:
        return self._source.schema.target or ""

    def _compute_window(self, aggregate: Aggregate) -> float:
        """Return the part of its window that `aggregate` needs, given what training had."""
        span = self._source.coverage.span
        if self._spec.is_expanding(aggregate):
            return _EXPANDING_SPAN_SHARE * span
        return min(aggregate.window, span)

    def _compute_lookback(self, aggregate: Aggregate) -> float:
        delay = self._spec.label_delay if aggregate.statistic in LABEL_STATISTICS else 0
        return self._compute_window(aggregate) + delay

    def _compute_tolerance(self, max_gap: float, aggregates: Iterable[Aggregate]) -> float:
        windows = [item.window for item in aggregates if not self._spec.is_expanding(item)]
        return max(_MAX_GAP_RATIO * max_gap, _NEGLIGIBLE_SHARE * min(windows, default=0))

    def _check_empty_column(self, name: str, is_dense: bool) -> None:
        """`is_dense` is whether most of the scored rows have a value in the column `name`."""
        empty_scans = [scan for scan in self._scans if name in scan.empty_columns]
        if not is_dense and len(empty_scans) < len(self._scans):
            return  # a sparse column may be empty in one table by chance
        for scan in empty_scans:
            if scan.row_count >= (MIN_CHECKED_ROWS if is_dense else MIN_BATCH_ROWS):
                message = (
                    f"{quote_value(name)} is missing in all {scan.row_count:,} rows read from "
                    f"{scan.row_source.name}, but the model's history features use it."
                )
                hint = "Check the data source."
                self._reporter.report_fault(name, f"empty {name}", message, hint)

    def _check_length(self, first_time: float, subject: str) -> None:
        """Check that the rows reach back over the longest window, or to the start of training."""
        lookback, training_start = self._lookbacks[-1], self._source.coverage.start_time
        start = self._timeline.starts[0]
        latest_start = max(first_time - _MIN_LOOKBACK_SHARE * lookback, training_start)
        if start > latest_start + self.tolerance:
            required_start = self._format_time(max(first_time - lookback, training_start))
            option = OptionRef("history" if self._source is self._spec.own else "related")
            self._report_time_fault(
                "short",
                f"{subject} is too short: it starts at {self._format_time(start)}, but the row at "
                f"{self._format_time(first_time)} needs the rows from {required_start} on.",
                t"Pass {option} with the earlier rows too.",
            )

    def _check_gaps(self, times: Floats) -> None:
        """Check each gap against the first of the sorted `times` after it."""
        starts, ends = self._timeline.ends[:-1], self._timeline.starts[1:]
        next_times = np.append(times, np.inf)[times.searchsorted(ends)]
        for index in np.flatnonzero(next_times - ends < self._lookbacks[-1]):
            start, end, time = starts[index], ends[index], next_times[index]
            hint = t"Pass {OptionRef('history')} with the rows of that period too."
            follows_input = self._input_timeline.contains_time(start)
            if not follows_input and not self._source_timeline.contains_time(end):
                message = f"the history is stale: it has {self._describe_gap(start, end)}."
                self._report_time_fault("stale", message, hint)
                continue
            subject = "the input and the history have" if follows_input else "the history has"
            message = f"{subject} {self._describe_gap(start, end)}."
            # A pause in the input, such as a holiday, is a fault only for the longest window.
            lookbacks = np.array(self._lookbacks[-1:] if follows_input else self._lookbacks)
            missing_lengths = end - np.maximum(start, time - lookbacks)
            if (missing_lengths > np.maximum(self.tolerance, _MAX_MISSING_SHARE * lookbacks)).any():
                self._report_time_fault("gap", message, hint)
            else:
                self._reporter.warn_once("gap", message)

    def _check_labels(self, times: Floats, window: float) -> None:
        """Check for periods with rows but no labels in the label windows of the sorted `times`."""
        timeline, labeled = self._timeline, self._label_timeline
        gap_starts = np.append(timeline.starts[0], labeled.ends)
        gap_ends = np.append(labeled.starts, timeline.ends[-1])
        # Measured in covered time, the gaps exclude the periods without any rows.
        gaps = Timeline(0, timeline.measure_until(gap_starts), timeline.measure_until(gap_ends))
        cutoffs = times - self._spec.label_delay
        gap_indices = np.maximum(gap_starts.searchsorted(cutoffs, "right") - 1, 0)

        def measure_unlabeled(start_times: Floats) -> Floats:
            totals = gaps.measure_until(timeline.measure_until(cutoffs))
            return totals - gaps.measure_until(timeline.measure_until(start_times))

        is_stale = measure_unlabeled(gap_starts[gap_indices]) > self.label_tolerance
        is_stale &= cutoffs <= gap_ends[gap_indices]
        max_length = max(self.label_tolerance, _MAX_MISSING_SHARE * window)
        rows = np.flatnonzero(is_stale | (measure_unlabeled(cutoffs - window) > max_length))
        if not len(rows):
            return
        row = rows[0]
        gap_index = gap_indices[row]
        if not is_stale[row]:  # the longest gap in the window
            lengths = np.minimum(gap_ends, cutoffs[row])
            gap_index = np.argmax(lengths - np.maximum(gap_starts, cutoffs[row] - window))
        is_last = gap_index == len(labeled)
        cause = self._describe_label_gap(gap_starts[gap_index], gap_ends[gap_index], is_last)
        self._report_label_fault(
            f"{cause}, but the row at {self._format_time(times[row])} needs the labels from "
            f"{self._format_time(max(cutoffs[row] - window, timeline.starts[0]))} to "
            f"{self._format_time(cutoffs[row])}."
        )

    def _describe_label_gap(self, start: float, end: float, is_last: bool) -> str:
        target = quote_value(self._target)
        if self._scans and not any(scan.has_label_column for scan in self._scans):
            names = " or ".join(scan.row_source.name for scan in self._scans)
            return f"there is no column {target} in {names}"
        if not len(self._label_timeline):
            return f"the history has no recent label in {target}"
        first, last = self._format_time(start), self._format_time(end)
        if is_last:
            return f"the labels in {target} stop at {first}"
        return f"the rows from {first} to {last} have no labels in {target}"

    def _report_time_fault(self, kind: str, message: str, hint: Text) -> None:
        column = self._spec.own.time_column
        self._reporter.report_fault(column, f"{kind} {self._source.name}", message, hint)

    def _report_label_fault(self, message: str) -> None:
        delay = self._format_duration(self._spec.label_delay)
        hint = (
            t"Add those labels to {OptionRef('history')} or to the input. If labels take longer "
            t"than {delay} to arrive, train with a longer {OptionRef('label-delay')}."
        )
        self._reporter.report_fault(self._target, "labels", message, hint)

    def _describe_gap(self, start: float, end: float) -> str:
        return (
            f"no rows for {self._format_duration(end - start)}, from {self._format_time(start)} to "
            f"{self._format_time(end)}; the longest gap in training was "
            f"{self._format_duration(self._source.coverage.max_gap)}"
        )


def _sample_events(scan: EventScan) -> EventLog:
    """Return the events that have a time or, of many, those of some keys, with their duplicates."""
    name, step = next(iter(scan.blocks[0].keys)), scan.event_count // _MAX_HASHED_EVENTS + 1
    key_filter = np.where(np.arange(_FILTER_WORD_COUNT) % step, 0, ALL_KEYS)

    def sample_block(block: EventLog) -> EventLog:
        is_selected = np.zeros(len(block), np.bool_)
        keys, times = as_readonly(block.keys[name]), as_readonly(block.times)
        mark_rows(keys, times, *FINITE_RANGE, key_filter, is_selected)
        return block.map_arrays(partial(np.take, indices=np.flatnonzero(is_selected)))

    return concat_events(thread_map(sample_block, scan.blocks))


def _extend_timeline(timeline: Timeline, times: Floats) -> Timeline:
    tolerance = timeline.tolerance
    return Timeline.from_union([timeline, Timeline.from_times(times, tolerance)], tolerance)
