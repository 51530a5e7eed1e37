"""The derived features of a served model, from its history and its related tables."""

from collections.abc import Iterable, Sequence

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.history_spec import OWN_TABLE
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.table import Table
from rarefit.models.history.coverage import FaultReporter
from rarefit.models.history.features import warn_untimed_rows
from rarefit.models.history.related import assign_related_tables
from rarefit.models.history.sources import HistoryInputs, get_aggregate_fields
from rarefit.preprocessing.history.encoding import append_columns, build_numeric_column
from rarefit.preprocessing.history.events import EventLog
from rarefit.workflows.serve.history.extent import TableExtent
from rarefit.workflows.serve.history.related import RelatedEvents, RelatedLookup
from rarefit.workflows.serve.history.store import HistoryStore
from rarefit.workflows.serve.rows import RequestRows


class LiveFeatures:
    """Fills the derived columns of a feature matrix, `raw`. `inputs` passed `check_inputs`."""

    def __init__(self, schema: Schema, inputs: HistoryInputs) -> None:
        assert schema.history is not None
        self._schema, self._source = schema, schema.history.own
        reporter = FaultReporter(inputs.exempt_columns)
        self.store: HistoryStore | None = None
        if own_fields := get_aggregate_fields(schema, OWN_TABLE):
            self.store = HistoryStore(schema, inputs.open_history(schema), reporter)
        self._has_aggregates = any(field.aggregate for field in schema.features)
        self._own_indices = self._get_indices(own_fields)
        row_sources = assign_related_tables(schema, inputs.open_related(schema))
        self._related: list[tuple[RelatedEvents | RelatedLookup, Ints]] = []
        for index, row_source in enumerate(row_sources):
            is_lookup = schema.history.related[index].is_lookup
            table_class = RelatedLookup if is_lookup else RelatedEvents
            table = table_class(schema, index, row_source, reporter)
            self._related.append((table, self._get_indices(table.fields)))
        self._related_indices = [int(index) for _, indices in self._related for index in indices]
        self._lookups = [table for table, _ in self._related if isinstance(table, RelatedLookup)]

    @property
    def extents(self) -> dict[str, TableExtent]:
        """The extent of each table, by its name."""
        tables = [*filter(None, [self.store]), *(table for table, _ in self._related)]
        return {table.extent.name: table.extent for table in tables}

    @property
    def supports_vectors(self) -> bool:
        """Whether `add_rows` is available."""
        return all(lookup.features is not None for lookup in self._lookups)

    def add_rows(
        self, rows: RequestRows, vectors: Sequence[list[float]], values: Iterable[list[float]]
    ) -> None:
        """Add rows with `vectors` of `HistoryStore`, and fill their related tables' features.

        `values` has each row of `raw` as a list.
        """
        if self._related:
            source, columns = self._source, iter(np.array(vectors).T.copy())
            queries = EventLog(
                next(columns),
                dict(zip(source.key_columns, columns, strict=False)),
                dict(zip(source.value_columns, columns, strict=False)),
            )
            features = np.hstack([table.compute_features(queries) for table, _ in self._related])
            for row_values, row_features in zip(values, features.tolist(), strict=True):
                for index, value in zip(self._related_indices, row_features, strict=True):
                    row_values[index] = value
        if self.store:
            self.store.add_rows(rows, vectors)

    def fill_own_aggregates(self, vectors: Sequence[list[float]], raw: Floats) -> None:
        """Fill the remaining features of the rows that `add_rows` has added since the last call."""
        if self.store:
            raw[:, self._own_indices] = self.store.compute_features(vectors)

    def add_table(self, rows: RequestRows, table: Table, events: EventLog, raw: Floats) -> None:
        """Add the rows to the history and fill their aggregates, or raise GateError."""
        if self._has_aggregates and (untimed_count := int(np.isnan(events.times).sum())):
            warn_untimed_rows(untimed_count, self._source.time_column)
        for related, indices in self._related:
            if isinstance(related, RelatedEvents):
                raw[:, indices] = related.compute_features(events)
        if self.store:
            raw[:, self._own_indices] = self.store.add_table(rows, table, events)

    def append_columns(self, table: Table, events: EventLog, raw: Floats | None) -> Table:
        """Append the lookups' cells, and the aggregates in `raw` or, without it, zeros."""
        columns = {
            field.name: column
            for lookup in self._lookups
            for field, column in zip(lookup.fields, lookup.take_columns(events), strict=True)
        }
        zeros = build_numeric_column(np.zeros(len(table)))
        for index, field in enumerate(self._schema.features):
            if field.aggregate:
                columns[field.name] = zeros if raw is None else build_numeric_column(raw[:, index])
        names = [field.name for field in self._schema.derived_features]
        return append_columns(table, names, [columns[name] for name in names])

    def warm_up(self) -> None:
        for table in self.store, *(table for table, _ in self._related):
            if isinstance(table, HistoryStore | RelatedEvents):
                table.warm_up()

    def _get_indices(self, fields: Sequence[Field]) -> Ints:
        return np.array(
            [self._schema.feature_names.index(field.name) for field in fields], np.int64
        )
