"""The related tables of a server. Requests add no rows to them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rarefit.arrays import Array, Floats
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import RowOrigin
from rarefit.errors import DataError
from rarefit.io.typed_columns import TypedColumn, build_typed_table
from rarefit.models.history.coverage import CoverageChecker, FaultReporter
from rarefit.models.history.related import LookupTable, MatchCounter, build_match_counter
from rarefit.models.history.scanning import scan_events
from rarefit.models.history.sources import RowSource, get_aggregate_fields, get_aggregates
from rarefit.preprocessing.history.encoding import find_lookup_rows
from rarefit.preprocessing.history.event_index import EventIndex
from rarefit.preprocessing.history.events import EventLog
from rarefit.workflows.serve.history.coverage import RunningCoverage, drop_events
from rarefit.workflows.serve.history.extent import TableExtent


class _JoinCheck:
    """Applies a `MatchCounter` until the first match, after which it reports no fault."""

    def __init__(self, counter: MatchCounter | None) -> None:
        self._counter = counter

    def check_rows(self, queries: EventLog) -> None:
        if self._counter:
            self._counter.count_rows(queries.keys)
            if self._counter.has_match:
                self._counter = None


class RelatedEvents:
    """A related table whose earlier events are aggregated."""

    def __init__(
        self, schema: Schema, source_index: int, row_source: RowSource, reporter: FaultReporter
    ) -> None:
        assert schema.history is not None
        source = schema.history.related[source_index]
        aggregates = get_aggregates(schema, source_index)
        self.fields: Sequence[Field] = get_aggregate_fields(schema, source_index)
        checker = CoverageChecker(schema.history, source, aggregates, reporter)
        scan = scan_events(row_source, source, None, checker.tolerance, checker.tolerance)
        checker.set_scans([scan])
        checker.check_empty_columns(scan.events)
        checker.set_scans([drop_events(scan)])
        self._coverage = RunningCoverage(checker)
        counter = build_match_counter(source, row_source.name, aggregates, scan.events, reporter)
        self._join_check = _JoinCheck(counter)
        self._index = EventIndex(aggregates, scan.events, 0.0)
        self.extent = TableExtent.from_times(row_source.name, source, scan.events.times)

    def compute_features(self, queries: EventLog) -> Array:
        """Return a column for each of `fields`, or raise GateError if the table is stale."""
        if len(queries) != 1 or not self._coverage.skip_row(float(queries.times[0]), False):
            self._coverage.check_rows(queries, CoverageChecker.check_related)
        self._join_check.check_rows(queries)
        return self._index.compute_aggregates(queries)

    def warm_up(self) -> None:
        self._index.warm_up()


class RelatedLookup:
    """A related table with one row for each key."""

    def __init__(
        self, schema: Schema, source_index: int, row_source: RowSource, reporter: FaultReporter
    ) -> None:
        assert schema.history is not None
        source = schema.history.related[source_index]
        self._table = table = LookupTable(schema, source_index, row_source, reporter)
        self.fields: Sequence[Field] = table.fields
        self._join_check = _JoinCheck(table.match_counter)
        times = np.zeros(np.isfinite(table.sorted_keys).sum())  # so that only row counts compare
        self.extent = TableExtent.from_times(row_source.name, source, times)
        # A row for each of `sorted_keys`, and one for an unmatched key; None if that needs cells.
        self.features: Floats | None = None
        if all(field.kind != "text" for field in self.fields):
            with suppress(DataError):  # reported for the requests that join an invalid cell
                self.features = self._encode_table(schema)

    def take_columns(self, queries: EventLog) -> list[TypedColumn]:
        """Return the cells of each of `fields`."""
        self._join_check.check_rows(queries)
        return self._table.take_columns(queries.keys[self._table.key_column])

    def compute_features(self, queries: EventLog) -> Floats:
        """Return the encoding of `take_columns`, which requires `features`."""
        assert self.features is not None
        self._join_check.check_rows(queries)
        keys = queries.keys[self._table.key_column]
        return self.features[find_lookup_rows(keys, self._table.sorted_keys, is_sorted=True)]

    def _encode_table(self, schema: Schema) -> Floats:
        columns = self._table.take_columns(np.append(self._table.sorted_keys, np.nan))
        names = [field.name for field in self.fields]
        origin = RowOrigin(np.zeros(len(self._table.sorted_keys) + 1, np.int64))
        table = build_typed_table("", names, columns, Dialect(), lambda: origin)
        fields = tuple(replace(field, lookup_column="") for field in self.fields)
        schema = replace(schema, columns=fields, history=None, entity_key_column=None, header=True)
        return ColumnMapping(schema, table).encode_features(table)
