"""Describe the training table as an `EventSource`, and measure the coverage of its events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.fields import build_field
from rarefit.data.schema.history_spec import KNOWN_KEY_SHARES, Aggregate, Coverage
from rarefit.data.schema.schema import EventSource, Field, Schema
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.table import Table
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.errors import DataError, OptionRef
from rarefit.messages import quote_value
from rarefit.model_selection.duplicates import estimate_duplicate_share, hash_rows
from rarefit.model_selection.time_detection import TimeColumn
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.encoding import decode_compact_dates, encode_event_keys
from rarefit.preprocessing.history.events import EventLog
from rarefit.training.history_selection.projection import restrict_source

_MAX_SOURCE_NAME_LENGTH = 40
_MIN_TRIMMED_TIME_COUNT = 20
_IDENTITY_SAMPLE_SIZE = 100_000  # the last rows, which are contiguous in time if the log is sorted
_MAX_TIED_SHARE = 0.001  # of the rows, in a column that identifies them


@dataclass(frozen=True, eq=False)
class SourceEvents:
    """A table's description, with all of its events."""

    source: EventSource
    events: EventLog


def build_event_source(
    table: Table,
    schema: Schema,
    time: TimeColumn | None,
    key_columns: Sequence[str],
    value_columns: Sequence[str],
    *,
    has_labels: bool = False,
) -> EventSource:
    """Describe `table`, from which `schema` was inferred."""
    time_format, units_per_day = "", 1.0
    if time is not None:
        time_field, time_format = _describe_time_column(table, time)
        units_per_day = SECONDS_PER_DAY / (time.unit_seconds or SECONDS_PER_DAY)
        fields = (time_field if field.name == time.name else field for field in schema.columns)
        schema = replace(schema, columns=tuple(fields))
    source = EventSource(
        _get_source_name(table),
        schema,
        time.name if time else "",
        (),
        time_format=time_format,
        units_per_day=units_per_day,
    )
    return restrict_source(source, key_columns, value_columns, has_labels=has_labels)


def _get_source_name(table: Table) -> str:
    return PurePath(table.source).name.split(".")[0][:_MAX_SOURCE_NAME_LENGTH] or "related"


def _describe_time_column(table: Table, time: TimeColumn) -> tuple[Field, str]:
    """Return the field and the `time_format` with which new rows give the values of `time`."""
    index = table.names.index(time.name)
    column_type = infer_column_types(table.select_column(index))[0]
    if column_type.kind in ("date", "numeric"):
        field = replace(build_field(table, index, column_type, None, True), magnitudes=())
        values = parse_column(table, index, field.kind, field.parse_format).values
        if field.kind == "date" or np.array_equal(values, time.values, equal_nan=True):
            return field, ""
        for time_format in "yyyymm", "yyyymmdd":
            days = decode_compact_dates(values, time_format)
            if np.allclose(days, time.values, rtol=0, atol=1, equal_nan=True):
                return field, time_format
    raise DataError(
        f"history features need one column of dates or numbers as the time, and "
        f"{quote_value(time.name)} in {table.source} is not one.",
        t"Name another with {OptionRef('time')}.",
    )


def measure_own_coverage(events: EventLog, entities: Sequence[str], label_delay: float) -> Coverage:
    times = sort_typical_times(events.times)
    if not len(times):
        return Coverage()
    coverage = Coverage(float(times[0]), float(times[-1]), float(np.diff(times).max(initial=0)))
    if len(times) > 1:
        edges = coverage.period_edges
        coverage = replace(
            coverage,
            period_row_counts=tuple(np.diff(np.sort(events.times).searchsorted(edges)).tolist()),
            known_key_intervals=tuple(
                (name, _measure_key_intervals(events.times, events.keys[name], edges[-2]))
                for name in entities
            ),
        )
    if events.labels is None:
        return coverage
    is_labeled = ~np.isnan(events.labels)
    is_mature = events.times <= times[-1] - label_delay
    return replace(
        coverage,
        max_label_gap=float(np.diff(sort_typical_times(events.times[is_labeled])).max(initial=0)),
        labeled_share=float(is_labeled[is_mature].mean()) if is_mature.any() else 1.0,
    )


def _measure_key_intervals(times: Floats, keys: Floats, cutoff: float) -> tuple[float, ...]:
    """Return how long before `cutoff` KNOWN_KEY_SHARES of the keys from then on had a row."""
    later_keys = np.unique(keys[(times >= cutoff) & ~np.isnan(keys)])
    if not len(later_keys):
        return (math.inf,) * len(KNOWN_KEY_SHARES)
    queries = EventLog(np.full(len(later_keys), cutoff), {"key": later_keys}, {})
    recency = Aggregate("recency", "key")
    intervals = compute_aggregates([recency], EventLog(times, {"key": keys}, {}), queries, 0.0)
    intervals = np.sort(np.where(np.isnan(intervals), np.inf, intervals)[:, 0])
    return tuple(float(intervals[int(share * len(intervals))]) for share in KNOWN_KEY_SHARES)


def find_identity_columns(events: EventLog, table: Table, schema: Schema) -> tuple[str, ...]:
    """Return the keys that are unique at each time of `events`, and the unique ids of `table`."""
    rows = slice(-_IDENTITY_SAMPLE_SIZE, None)
    hashes_by_name = {
        name: hash_rows(events.times[rows, None], keys[rows]) for name, keys in events.keys.items()
    }
    sample = table.take(np.arange(len(table))[rows])
    for field, column in zip(schema.columns, sample.columns, strict=False):
        if field.role == "id" and field.name not in hashes_by_name:
            hashes_by_name[field.name] = hash_rows(encode_event_keys(column, field)[:, None])
    return tuple(
        name
        for name, hashes in hashes_by_name.items()
        if estimate_duplicate_share(hashes) <= _MAX_TIED_SHARE
    )


def measure_related_coverage(event_times: Floats, row_times: Floats) -> Coverage:
    times, row_times = sort_typical_times(event_times), sort_typical_times(row_times)
    previous_indices = np.searchsorted(times, row_times) - 1
    gaps = (row_times - times[previous_indices])[previous_indices >= 0]
    max_gap = float(np.append(gaps, np.diff(times)).max(initial=0))
    return Coverage(float(times[0]), float(times[-1]), max_gap)


def sort_typical_times(times: Floats) -> Floats:
    """Return the distinct times, without placeholders such as 1970 that are far from the rest."""
    times = np.unique(times[~np.isnan(times)])
    if len(times) < _MIN_TRIMMED_TIME_COUNT:
        return times
    margin = max(1, len(times) // 100)
    low, high = times[margin], times[-1 - margin]
    return times[(times >= 2 * low - high) & (times <= 2 * high - low)]
