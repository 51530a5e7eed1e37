"""Computation of a model's derived features for the rows to be scored."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate

import numpy as np

from rarefit.arrays import Array
from rarefit.data.schema.history_spec import OWN_TABLE, Aggregate
from rarefit.data.schema.schema import EventSource, HistorySpec, Schema
from rarefit.data.table.table import Table
from rarefit.messages import format_count, quote_value
from rarefit.models.history.coverage import CoverageChecker, FaultReporter
from rarefit.models.history.deduplication import MergedEvents
from rarefit.models.history.related import (
    LookupTable,
    MatchCounter,
    assign_related_tables,
    build_match_counter,
)
from rarefit.models.history.scanning import EventScan, build_event_filter, scan_events
from rarefit.models.history.sources import (
    HistoryInputs,
    RowSource,
    check_inputs,
    get_aggregate_fields,
    get_aggregates,
)
from rarefit.models.history.volume import RowRateChecker, check_known_keys
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.encoding import (
    EventEncoder,
    append_columns,
    build_numeric_column,
    concat_events,
)
from rarefit.preprocessing.history.event_index import EventIndex
from rarefit.preprocessing.history.events import EventLog

logger = logging.getLogger(__name__)


def append_history_features(schema: Schema, table: Table, inputs: HistoryInputs) -> Table:
    """Return `table` with `schema.derived_features` appended, if there are any.

    Raise GateError if `inputs` lacks a table, or if one is stale, too short or unlabeled.
    """
    if schema.history is None:
        return table
    check_inputs(schema, inputs)
    features = HistoryFeatures(schema, inputs, table)
    (table,) = features.append_features([table], is_complete=True)
    features.log_summary()
    return table


def warn_untimed_rows(row_count: int, time_column: str) -> None:
    rows, name = format_count(row_count, "row"), quote_value(time_column)
    logger.warning("%s had no time in %s, and so no history features.", rows, name)


class HistoryFeatures:
    """Appends the derived features to the blocks of one input, whose first block is `table`.

    `inputs` must have passed `check_inputs`.
    """

    def __init__(self, schema: Schema, inputs: HistoryInputs, table: Table) -> None:
        assert schema.history is not None
        spec, reporter = schema.history, FaultReporter(inputs.exempt_columns)
        self._schema, self._time_column = schema, spec.own.time_column
        self._encoder = EventEncoder(spec.own, table)
        if inputs.target_index is not None:
            self._encoder.mapping.target_index = inputs.target_index
        self._untimed_count = 0
        self._aggregators: dict[int, _HistoryAggregator | _RelatedAggregator] = {}
        if get_aggregates(schema, OWN_TABLE):
            row_sources = inputs.open_history(schema)
            self._aggregators[OWN_TABLE] = _HistoryAggregator(schema, spec, row_sources, reporter)
        self._lookups: list[LookupTable] = []
        related = assign_related_tables(schema, inputs.open_related(schema))
        for index, (source, row_source) in enumerate(zip(spec.related, related, strict=True)):
            if source.is_lookup:
                self._lookups.append(LookupTable(schema, index, row_source, reporter))
            else:
                aggregates = get_aggregates(schema, index)
                self._aggregators[index] = _RelatedAggregator(
                    spec, source, aggregates, row_source, reporter
                )

    def append_features(self, tables: Sequence[Table], *, is_complete: bool) -> Iterator[Table]:
        """Check the coverage of the next blocks, and return them with the features appended.

        Each row sees the earlier rows of all `tables`, and of previous calls. `is_complete` means
        that this is the only call, so that events which no row needs are skipped.
        """
        queries = concat_events([self._encoder.encode(table) for table in tables])
        values_by_name: dict[str, Array] = {}
        for index, aggregator in self._aggregators.items():
            matrix = aggregator.compute_features(tables, queries, is_complete)
            names = [field.name for field in get_aggregate_fields(self._schema, index)]
            values_by_name.update(zip(names, matrix.T, strict=True))
        if self._aggregators:
            self._untimed_count += int(np.isnan(queries.times).sum())
        for lookup in self._lookups:
            lookup.match_counter.count_rows(queries.keys)

        def append_to_block(table: Table, stop: int) -> Table:
            rows = slice(stop - len(table), stop)
            columns = {
                name: build_numeric_column(values[rows]) for name, values in values_by_name.items()
            }
            for lookup in self._lookups:
                joined = lookup.take_columns(queries.keys[lookup.key_column][rows])
                columns.update(zip((field.name for field in lookup.fields), joined, strict=True))
            names = [field.name for field in self._schema.derived_features]
            return append_columns(table, names, [columns[name] for name in names])

        return map(append_to_block, tables, accumulate(map(len, tables)), strict=True)

    def check_coverage(self, table: Table) -> None:
        """Raise the GateError, if any, for the times of a later block. No state is changed."""
        queries = self._encoder.encode(table)
        for aggregator in self._aggregators.values():
            aggregator.check_coverage(queries)

    def log_summary(self) -> None:
        """Log the numbers of rows without a time, and without a match in each related table."""
        if self._untimed_count:
            warn_untimed_rows(self._untimed_count, self._time_column)
        for aggregator in self._aggregators.values():
            aggregator.log_summary()
        for lookup in self._lookups:
            lookup.match_counter.log_summary()


class _HistoryAggregator:
    """Aggregates the earlier rows of the history and of the input itself."""

    def __init__(
        self,
        schema: Schema,
        spec: HistorySpec,
        row_sources: Sequence[RowSource],
        reporter: FaultReporter,
    ) -> None:
        self._schema, self._spec, self._row_sources = schema.input_schema, spec, row_sources
        self._aggregates = get_aggregates(schema, OWN_TABLE)
        self._checker = CoverageChecker(spec, spec.own, self._aggregates, reporter)
        self._reporter = reporter
        self._stream_state: tuple[MergedEvents, EventIndex] | None = None
        self._latest_time, self._late_count = -np.inf, 0

    def compute_features(
        self, tables: Sequence[Table], queries: EventLog, is_complete: bool
    ) -> Array:
        row_source, label_delay = RowSource(tables[0].source, tables), self._spec.label_delay
        if not is_complete:
            return self._compute_incrementally(row_source, queries)
        scans = self._scan_history(queries, is_complete)
        scan = EventScan.from_events(row_source, queries)
        events = self._merge_events([*scans, scan]).events
        self._checker.check_labeled_share(events, queries)
        return compute_aggregates(self._aggregates, events, queries, label_delay)

    def check_coverage(self, queries: EventLog) -> None:
        copy(self._checker).check_history(queries)

    def log_summary(self) -> None:
        if self._late_count:
            logger.warning(
                "%s arrived after a later row had been scored without it. To make the scores "
                "independent of row order, sort the rows by time or pass a file.",
                format_count(self._late_count, "row"),
            )

    def _compute_incrementally(self, row_source: RowSource, queries: EventLog) -> Array:
        if self._stream_state is None:
            merged = self._merge_events(self._scan_history(queries, is_complete=False))
            self._checker.check_labeled_share(merged.events, queries)
            index = EventIndex(self._aggregates, merged.events, self._spec.label_delay)
            self._stream_state = merged, index
        else:
            self._checker.check_history(queries)
        merged, index = self._stream_state
        matches = merged.match_rows(row_source, queries)
        is_new = matches < 0
        if queries.labels is not None and merged.events.labels is not None and not is_new.all():
            rows = matches[~is_new]
            index.set_labels(rows, np.fmax(merged.events.labels[rows], queries.labels[~is_new]))
        index.add_events(queries.map_arrays(lambda array: array[is_new]))
        self._late_count += int(np.count_nonzero(queries.times[is_new] < self._latest_time))
        self._latest_time = np.fmax.reduce(queries.times, initial=self._latest_time)
        return index.compute_aggregates(queries)

    def _merge_events(self, scans: Sequence[EventScan]) -> MergedEvents:
        return MergedEvents(self._schema, scans, self._spec.own.coverage.identity_columns)

    def _scan_history(self, queries: EventLog, is_complete: bool) -> list[EventScan]:
        """Read the history, and check it against the first `queries`."""
        spec, checker, event_filter = self._spec, self._checker, None
        if is_complete:
            event_filter = build_event_filter(self._aggregates, queries, spec.label_delay)
        lookbacks = checker.lookbacks_by_entity
        rate_checker = RowRateChecker(spec, max(lookbacks.values()), queries)
        tolerances = checker.tolerance, checker.label_tolerance
        scans = [
            scan_events(item, spec.own, event_filter, *tolerances, rate_checker.edges)
            for item in self._row_sources
        ]
        checker.set_scans(scans)
        checker.check_history(queries)
        checker.check_empty_columns(queries)
        checker.check_duplicates()
        rate_checker.check_scans(scans, self._reporter)
        check_known_keys(spec, lookbacks, scans, queries, self._reporter)
        return scans


class _RelatedAggregator:
    """Aggregates the earlier events of a related table."""

    def __init__(
        self,
        spec: HistorySpec,
        source: EventSource,
        aggregates: Sequence[Aggregate],
        row_source: RowSource,
        reporter: FaultReporter,
    ) -> None:
        self._source, self._aggregates, self._row_source = source, aggregates, row_source
        self._checker = CoverageChecker(spec, source, aggregates, reporter)
        self._reporter = reporter
        self._counter: MatchCounter | None = None
        self._index: EventIndex | None = None

    def compute_features(
        self, tables: Sequence[Table], queries: EventLog, is_complete: bool
    ) -> Array:
        if self._index is not None:
            self._check_queries(queries)
            return self._index.compute_aggregates(queries)
        # Events outside the windows are kept, as they show that a key is known.
        event_filter = build_event_filter(self._aggregates, queries, None) if is_complete else None
        source, tolerance = self._source, self._checker.tolerance
        scan = scan_events(self._row_source, source, event_filter, tolerance, tolerance)
        self._checker.set_scans([scan])
        self._checker.check_empty_columns(queries)
        self._counter = build_match_counter(
            source, self._row_source.name, self._aggregates, scan.events, self._reporter
        )
        self._check_queries(queries)
        if is_complete:
            return compute_aggregates(self._aggregates, scan.events, queries, 0.0)
        self._index = EventIndex(self._aggregates, scan.events, 0.0)
        return self._index.compute_aggregates(queries)

    def check_coverage(self, queries: EventLog) -> None:
        self._checker.check_related(queries)

    def log_summary(self) -> None:
        if self._counter:
            self._counter.log_summary()

    def _check_queries(self, queries: EventLog) -> None:
        self._checker.check_related(queries)
        if self._counter:
            self._counter.count_rows(queries.keys)
