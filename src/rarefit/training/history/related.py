"""Join a related table on the entities: as a lookup, or as a source of earlier events."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.history_spec import Coverage
from rarefit.data.schema.inference import infer_columns
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import EventSource, Field, Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef
from rarefit.messages import format_count, format_list, quote_value
from rarefit.model_selection.time_detection import TimeColumn, find_time_column, read_time_column
from rarefit.preprocessing.history.encoding import (
    encode_event_keys,
    encode_events,
    find_lookup_rows,
)
from rarefit.preprocessing.history.events import EventLog
from rarefit.training.history.sources import (
    SourceEvents,
    build_event_source,
    measure_related_coverage,
)

logger = logging.getLogger(__name__)

_MAX_VALUE_COLUMNS, _MAX_KEY_COLUMNS = 8, 6
_MAX_LATE_SHARE = 0.05  # of a lookup's dates that may follow their row's time without a warning
_TIME_OPTION = OptionRef("related-time")


@dataclass(frozen=True, eq=False)
class RelatedTable(SourceEvents):
    """A related table that has been matched with the training rows."""

    table: Table
    fields: tuple[Field, ...]  # its usable columns, with their categories


def join_related_table(
    table: Table,
    own: SourceEvents,
    entities: Sequence[str],
    *,
    time_name: str | None,
    target: str | None,
    is_in_days: bool,
) -> RelatedTable:
    """Describe `table` and count the keys of `own` that it lacks. Raise DataError if it has none.

    `time_name` is the value of --related-time. A column that is named `target` is never used.
    """
    join_columns = [name for name in entities if name in table.names]
    if not join_columns:
        raise DataError(
            f"{table.source} has none of the entity columns: {format_list(entities)}.",
            f"Its columns are {format_list(table.names)}. The key must have the same name in both "
            "tables.",
        )
    options = ColumnOptions(
        ids=tuple(join_columns), ignore=(target,) if target and target in table.names else ()
    )
    schema = infer_columns(table, options, classes=()).schema
    fields_by_name = {field.name: field for field in schema.columns}
    keys = {
        name: encode_event_keys(
            table.columns[table.names.index(name)], fields_by_name[name].to_entity_key()
        )
        for name in join_columns
    }
    unique_keys = [name for name in join_columns if _is_unique(keys[name])]
    if unique_keys and time_name is None:
        join_columns, fields = unique_keys[:1], schema.features
        source = build_event_source(table, schema, None, join_columns, ())
        events, coverage = encode_events(table, source, is_training_table=True), Coverage()
    else:
        time = _select_time_column(table, schema, time_name, own.source, is_in_days)
        fields = tuple(field for field in schema.features if field.name != time.name)
        categories = [field.name for field in fields if field.categories][:_MAX_KEY_COLUMNS]
        numbers = [field.name for field in fields if field.kind == "numeric"][:_MAX_VALUE_COLUMNS]
        source = build_event_source(table, schema, time, join_columns + categories, numbers)
        events = encode_events(table, source, is_training_table=True)
        _check_time_overlap(table, time.name, events, own)
        coverage = measure_related_coverage(events.times, own.events.times)
    match_rates = [_measure_match_rate(table, name, keys[name], own) for name in join_columns]
    coverage = replace(coverage, match_rate=match_rates[0])
    source = replace(source, join_columns=tuple(join_columns), coverage=coverage)
    return RelatedTable(source, events, table, fields)


def _is_unique(keys: Floats) -> bool:
    keys = keys[~np.isnan(keys)]
    return len(np.unique(keys)) == len(keys)


def _select_time_column(
    table: Table, schema: Schema, time_name: str | None, own: EventSource, is_in_days: bool
) -> TimeColumn:
    if not own.time_column:
        raise DataError(
            f"{table.source} has several rows for a key, and {own.name} has no time column that "
            "tells which of them are earlier.",
            t"Name the time or the cutoff date of each row with {OptionRef('time')}.",
        )
    rows, no_rows = np.arange(len(table)), np.arange(0)
    time: TimeColumn | None
    if time_name is not None or own.time_column in table.names:
        time = read_time_column(table, table.resolve_index(time_name or own.time_column), no_rows)
    elif (time := find_time_column(table, schema, rows, np.zeros_like(rows))) is None:
        raise DataError(
            f"{table.source} has several rows for a key, but no time column was detected in it.",
            t"Name one with {_TIME_OPTION}, or reduce it to one row for each key.",
        )
    if (time.unit_seconds is not None) != is_in_days:
        raise DataError(
            f"{quote_value(time.name)} in {table.source} cannot be compared with "
            f"{quote_value(own.time_column)}: only one of them has a known unit of time.",
            t"Check {OptionRef('time')} and {_TIME_OPTION}.",
        )
    logger.info("Aggregating the earlier rows of %s, by %s.", table.source, quote_value(time.name))
    return time


def _check_time_overlap(table: Table, time_name: str, events: EventLog, own: SourceEvents) -> None:
    if not (events.times < np.nanmax(own.events.times)).any():
        raise DataError(
            f"no {quote_value(time_name)} in {table.source} is earlier than any "
            f"{quote_value(own.source.time_column)}.",
            t"Check {OptionRef('time')} and {_TIME_OPTION}.",
        )


def _measure_match_rate(table: Table, name: str, keys: Floats, own: SourceEvents) -> float:
    own_keys = own.events.keys[name]
    is_matched = np.isin(own_keys, keys)
    if not is_matched.any():
        raise DataError(
            f"no {quote_value(name)} of the training rows is in {table.source}.",
            "Check that both tables spell their keys in the same way.",
        )
    if unmatched_count := int((~is_matched).sum()):
        logger.log(
            logging.WARNING if is_matched.mean() < 0.5 else logging.INFO,
            "%s of %s (%.3g%%) had no %s in %s.",
            f"{unmatched_count:,}",
            format_count(len(own_keys), "row"),
            100 * unmatched_count / len(own_keys),
            quote_value(name),
            table.source,
        )
    return float(is_matched.mean())


def encode_lookup_columns(
    related: RelatedTable, lookup_index: int, queries: EventLog
) -> Iterator[tuple[Field, Floats]]:
    """Yield each derived field of a lookup table, with its values for `queries`."""
    table, source = related.table, related.source
    key = source.join_columns[0]
    rows = find_lookup_rows(queries.keys[key], related.events.keys[key])
    columns = {field.name: field for field in source.schema.columns}
    columns |= {field.name: field for field in related.fields}
    schema = replace(source.schema, columns=tuple(columns.values()))
    mapping = ColumnMapping(schema, table, is_training_table=True)
    for field in related.fields:
        column = np.where(rows >= 0, mapping.encode_column(table, field)[rows], np.nan)
        if field.kind == "date" and np.mean(column > queries.times + 1) > _MAX_LATE_SHARE:
            logger.warning(
                "%s in %s is often later than the row's time. If it dates an event, pass %s, so "
                "that later events are excluded.",
                quote_value(field.name),
                table.source,
                OptionRef("related-time", field.name),
            )
        derived = replace(
            field,
            name=f"{source.name}: {field.name}",
            has_missing=bool(field.categories),
            is_passthrough=False,
            lookup_column=field.name,
            lookup_index=lookup_index,
        )
        yield derived, column
