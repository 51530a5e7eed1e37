"""Related tables at scoring time: matching them to a model's sources, and joining them."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.schema.column_matching import match_columns
from rarefit.data.schema.history_spec import Aggregate
from rarefit.data.schema.schema import EventSource, Schema
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import Attribute
from rarefit.data.table.table import Table
from rarefit.errors import DataError, GateError, OptionRef, UsageError
from rarefit.messages import format_count, format_list, quote_value
from rarefit.models.history.coverage import FaultReporter
from rarefit.models.history.sources import RowSource, get_lookup_fields
from rarefit.preprocessing.history.encoding import (
    EventEncoder,
    find_lookup_rows,
    take_lookup_column,
)
from rarefit.preprocessing.history.events import EventLog

logger = logging.getLogger(__name__)

# A join that matches nothing is a fault if that is less likely than _MAX_P_VALUE. New keys may
# come together, so the match rate counts as at most _MAX_MATCH_RATE, and 4 keys never suffice.
_MAX_P_VALUE, _MAX_MATCH_RATE = 1e-3, 0.75


def assign_related_tables(schema: Schema, row_sources: Sequence[RowSource]) -> list[RowSource]:
    """Return the table for each of `schema.history.related`.

    Tables are matched by their columns; if several fit, by file name, and then by order.
    """
    if not (sources := schema.history.related if schema.history else ()):
        return []
    unassigned = {item: next(item.iter_tables()) for item in row_sources}
    ranks = [
        {
            item: rank
            for item, table in unassigned.items()
            if (rank := _rank_table(source, _get_required_names(schema, index), item, table))
        }
        for index, source in enumerate(sources)
    ]
    assigned: dict[int, RowSource] = {}
    for index in sorted(range(len(sources)), key=lambda i: -max(ranks[i].values(), default=0)):
        source = sources[index]
        candidates = {item: rank for item, rank in ranks[index].items() if item in unassigned}
        if not candidates:
            raise _build_absent_table_error(source, _get_required_names(schema, index), unassigned)
        best_rank = max(candidates.values())
        best, *ties = (item for item, rank in candidates.items() if rank == best_rank)
        if ties and len(row_sources) > len(sources):
            raise UsageError(
                f"{best.name} and {ties[0].name} both have the columns of the related table "
                f"{quote_value(source.name)}.",
                "Pass only one, or put the files of one table in a directory and pass that.",
            )
        assigned[index] = best
        del unassigned[best]
    for item in row_sources:
        if item not in assigned.values():
            logger.warning("The model has no feature from %s, so it is not used.", item.name)
    return [assigned[index] for index in range(len(sources))]


class MatchCounter:
    """Counts the scored rows whose key is absent from a related table."""

    def __init__(
        self, source: EventSource, name: str, keys: Mapping[str, Floats], reporter: FaultReporter
    ) -> None:
        self._source, self._name, self._reporter = source, name, reporter
        self._sorted_keys = {column: np.unique(values) for column, values in keys.items()}
        self._row_count = self._unmatched_count = 0
        self._unmatched_keys: set[float] = set()  # collected only until the first match

    @property
    def has_match(self) -> bool:
        return self._unmatched_count < self._row_count

    def count_rows(self, keys: Mapping[str, Floats]) -> None:
        """Count a block's rows, and report a fault if none so far has matched."""
        is_matched: Bools = np.any(
            [
                find_lookup_rows(keys[column], sorted_keys, is_sorted=True) >= 0
                for column, sorted_keys in self._sorted_keys.items()
            ],
            axis=0,
        )
        self._row_count += len(is_matched)
        self._unmatched_count += int(np.count_nonzero(~is_matched))
        if self.has_match:
            return
        column, match_rate = next(iter(self._sorted_keys)), self._source.coverage.match_rate
        self._unmatched_keys.update(keys[column][~np.isnan(keys[column])].tolist())
        key_count = len(self._unmatched_keys)
        if (1 - min(match_rate, _MAX_MATCH_RATE)) ** key_count < _MAX_P_VALUE:
            self._reporter.report_fault(
                column,
                f"join {self._name}",
                f"none of the {key_count:,} values of {quote_value(column)} is in {self._name}, "
                f"but {match_rate:.0%} of the training rows had a match.",
                "Check that it is the right table, and that both write the keys alike.",
            )

    def log_summary(self) -> None:
        if self._unmatched_count:
            logger.warning(
                "%s of %s had no %s in %s, against %s in training.",
                f"{self._unmatched_count:,}",
                format_count(self._row_count, "row"),
                format_list(self._sorted_keys),
                self._name,
                f"{1 - self._source.coverage.match_rate:.0%}",
            )


def build_match_counter(
    source: EventSource,
    name: str,
    aggregates: Sequence[Aggregate],
    events: EventLog,
    reporter: FaultReporter,
) -> MatchCounter | None:
    """Return a counter for the join columns that `aggregates` use, if they use any."""
    entities = {aggregate.entity for aggregate in aggregates}
    keys = {column: events.keys[column] for column in source.join_columns if column in entities}
    return MatchCounter(source, name, keys, reporter) if keys else None


class LookupTable:
    """A related table with one row for each key. `fields` are the features that it provides."""

    def __init__(
        self, schema: Schema, source_index: int, row_source: RowSource, reporter: FaultReporter
    ) -> None:
        assert schema.history is not None
        source = schema.history.related[source_index]
        self.fields = get_lookup_fields(schema, source_index)
        self.key_column = source.join_columns[0]
        names = [field.lookup_column for field in self.fields]
        self._table = table = Table.concat(list(row_source.iter_tables()))
        encoder = EventEncoder(source, table)
        self._column_indices = [encoder.mapping.get_index(name) for name in names]
        keys = encoder.encode_keys(table, self.key_column)
        self._order = np.argsort(keys, kind="stable")
        self.sorted_keys = keys[self._order]
        self._check_repeated_keys(encoder.mapping.get_index(self.key_column))
        self.match_counter = MatchCounter(
            source, row_source.name, {self.key_column: self.sorted_keys}, reporter
        )

    def take_columns(self, keys: Floats) -> list[tuple[Column, Attribute]]:
        """Return the column of each of `fields` for rows with `keys`."""
        rows = find_lookup_rows(keys, self.sorted_keys, is_sorted=True)
        rows[rows >= 0] = self._order[rows[rows >= 0]]
        return [take_lookup_column(self._table, index, rows) for index in self._column_indices]

    def _check_repeated_keys(self, key_index: int) -> None:
        """Raise DataError if two rows have the same key, but differ in one of `fields`."""
        table = self._table
        repeats = np.flatnonzero(self.sorted_keys[1:] == self.sorted_keys[:-1])
        if not len(repeats):
            return
        for index in self._column_indices:
            codes = table.columns[index].get_distinct().codes[self._order]
            if len(conflicts := repeats[codes[repeats] != codes[repeats + 1]]):
                row = int(self._order[conflicts[0] + 1])
                cell = table.describe_cell(key_index, row)
                raise DataError(
                    f"{cell} is repeated with another {quote_value(table.names[index])}.",
                    "The model joins this table as a lookup, so it needs one row for each key.",
                )


def _get_required_names(schema: Schema, source_index: int) -> list[str]:
    """Return the columns that the model reads from a related table."""
    assert schema.history is not None
    source = schema.history.related[source_index]
    lookup_names = [field.lookup_column for field in get_lookup_fields(schema, source_index)]
    names = [*source.key_columns, source.time_column, *source.value_columns, *lookup_names]
    return list(dict.fromkeys(filter(None, names)))


def _rank_table(source: EventSource, names: Sequence[str], item: RowSource, table: Table) -> float:
    """Return how well `table` matches `source`: 0 if it lacks one of the columns in `names`."""
    try:
        shared_count = len(match_columns(source.schema, table, names))
    except DataError:
        return 0
    has_same_name = PurePath(item.name).name.partition(".")[0] == source.name.partition(".")[0]
    column_count = len(source.schema.columns) + len(table.names) - shared_count
    return has_same_name + shared_count / column_count


def _build_absent_table_error(
    source: EventSource, names: Sequence[str], tables: Mapping[RowSource, Table]
) -> GateError:
    message = (
        f"the model needs the related table {quote_value(source.name)}, with the columns "
        f"{format_list(names)}."
    )
    for table in tables.values():
        absent_names = [name for name in names if name not in table.names]
        message += f" {table.source} lacks {format_list(absent_names)}."
    return GateError(message, t"Pass {OptionRef('related')} with that table.")
