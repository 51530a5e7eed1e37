"""Encoding of a table as an `EventLog`, and appending of derived columns to a table.

Training and scoring share these functions, so that both compute the same features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.schema.column_errors import MismatchError
from rarefit.data.schema.column_mapping import ColumnMapping, encode_entity_keys
from rarefit.data.schema.schema import EventSource, Field
from rarefit.data.table import arrow_types
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import Attribute
from rarefit.data.table.table import Table
from rarefit.preprocessing.history import typed_arrays
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.key_cache import KeyCache
from rarefit.runtime.parallel import thread_map

_VALIDATED_ROW_COUNT = 256
_MAX_DICTIONARY_RATIO = 4  # to the rows; a larger dictionary is mostly unused
_DAY_SCALES = {"yyyymm": 1, "yyyymmdd": 100}
_FLOAT_ATTRIBUTE = Attribute("numeric", arrow_type=pa.float64())


class EventEncoder:
    """An encoder for all blocks of one table, built from its first block, `table`."""

    def __init__(self, source: EventSource, table: Table, is_training_table: bool = False) -> None:
        self.source = source
        self.mapping = ColumnMapping(source.schema, table, is_training_table, source.key_columns)
        self.fields = {field.name: field for field in source.schema.columns}
        self._validated_types: set[Any] = set()  # Arrow types of the time column
        self._key_caches: dict[str, KeyCache] = {}
        self._dictionary_labels: tuple[Any, Floats] | None = None  # of the latest block

    def encode(
        self, table: Table, times: Floats | None = None, keys: Mapping[str, Floats] | None = None
    ) -> EventLog:
        """Return the events of `table`. They have labels if the source's schema has a target.

        `times` and `keys` are columns that the caller has already encoded.
        """
        source, keys = self.source, keys or {}
        return EventLog(
            self.encode_times(table) if times is None else times,
            {
                name: keys[name] if name in keys else self.encode_keys(table, name)
                for name in source.key_columns
            },
            {name: self.encode_values(table, name) for name in source.value_columns},
            self.encode_labels(table),
        )

    def encode_times(self, table: Table) -> Floats:
        """Return each row's event time, or NaN if it is missing or the source has no time."""
        source = self.source
        if not source.time_column:
            return np.full(len(table), np.nan)
        field = self.fields[source.time_column]
        if field.kind == "date":
            return self._encode_dates(table, field)
        values = self.mapping.encode_column(table, field)
        days = convert_times(values, field, source)
        if not source.time_format:
            return days
        if (is_invalid := np.isnan(days) & ~np.isnan(values)).any():
            reason = f"is not a date in the format {source.time_format.upper()}"
            index = self.mapping.get_index(field.name)
            raise MismatchError(table, index, is_invalid, reason, "")
        return days

    def encode_keys(self, table: Table, name: str) -> Floats:
        column = table.columns[self.mapping.get_index(name)]
        field, array = self.fields[name].to_entity_key(), column.stored
        has_tokens = bool(column.missing_tokens)
        if (integers := self.get_integer_keys(table, name)) is not None:
            return integers.astype(np.float64)
        if field.is_numeric_code or column.is_verbatim:
            return encode_event_keys(column, field)
        cache = self._key_caches.setdefault(name, KeyCache(field))
        if array is not None and not has_tokens and pa.types.is_dictionary(array.type):
            dictionary, codes = typed_arrays.split_dictionary(array)
            if len(dictionary) <= _MAX_DICTIONARY_RATIO * len(codes):
                keys = cache.encode_texts(arrow_types.format_array(dictionary))
                return np.append(keys, np.nan)[codes]
        distinct = column.get_distinct()
        return distinct.map_values(cache.encode_texts(distinct.values), np.nan)

    def get_integer_keys(self, table: Table, name: str) -> Array | None:
        """Return the stored integers of a key column, if they are equal to its keys."""
        column = table.columns[self.mapping.get_index(name)]
        if column.stored is None or column.missing_tokens:
            return None
        return typed_arrays.get_integer_keys(column.stored)

    def encode_values(self, table: Table, name: str) -> Floats:
        return self.mapping.encode_column(table, self.fields[name])

    def encode_labels(self, table: Table) -> Floats | None:
        """Return the labels, all NaN if `table` lacks the target; None if the source has none."""
        if self.source.schema.target is None:
            return None
        if (index := self.mapping.target_index) is None:
            return np.full(len(table), np.nan)
        if (column := table.columns[index]).stored is not None:
            dictionary, codes = typed_arrays.split_dictionary(column.stored)
            if (cached := self._dictionary_labels) and cached[0].equals(dictionary):
                return cached[1].take(codes)
            distinct = Column.from_stored(dictionary, column.missing_tokens).get_distinct(True)
            class_codes = [self.mapping.encode_label(text) for text in distinct.to_list()]
            if None not in class_codes:  # otherwise the mapping reports the row
                labels = encode_event_labels(distinct.map_values(np.array(class_codes), -1))
                cached = self._dictionary_labels = dictionary, np.append(labels, np.nan)
                return cached[1].take(codes)
        return encode_event_labels(self.mapping.encode_labels(table))

    def find_labeled_rows(self, table: Table) -> Bools:
        """Return the mask of the rows for which `encode_labels` has a label."""
        if self.source.schema.target is None or (index := self.mapping.target_index) is None:
            return np.zeros(len(table), np.bool_)
        column = table.columns[index]
        array = None if column.missing_tokens else column.stored
        if array is not None and (pa.types.is_integer(array.type) or array.type == pa.bool_()):
            if not array.null_count:
                return np.ones(len(table), np.bool_)
            return arrow_arrays.to_mask(array.is_valid())
        labels = self.encode_labels(table)
        assert labels is not None
        return ~np.isnan(labels)

    def _encode_dates(self, table: Table, field: Field) -> Floats:
        column = table.columns[self.mapping.get_index(field.name)]
        array = column.stored
        has_options = bool(table.dialect.timezone or column.missing_tokens)
        if array is not None and not has_options:
            days = typed_arrays.convert_timestamps(array, field)
            if days is not None:
                if array.type not in self._validated_types:  # check the zone and the precision
                    rows = np.linspace(0, len(table) - 1, min(len(table), _VALIDATED_ROW_COUNT))
                    self.mapping.encode_column(table.take(rows), field)
                    self._validated_types.add(array.type)
                return days
        return convert_times(self.mapping.encode_column(table, field), field, self.source)


def convert_times(values: Floats, field: Field, source: EventSource) -> Floats:
    """Return the event times for the encoded `values` of the time column, `field`."""
    if field.kind == "date":
        # Rounding removes a packed UTC offset, and makes all file formats agree exactly.
        ticks_per_day = typed_arrays.get_ticks_per_day(field)
        return np.rint(values * ticks_per_day) / ticks_per_day
    if source.time_format:
        return decode_compact_dates(values, source.time_format)
    return values / source.units_per_day


def encode_event_keys(column: Column, field: Field) -> Floats:
    """Encode as `encode_entity_keys` does, but compare fractions as text: 1.1 is not 1.10."""
    keys = encode_entity_keys(column, field)
    if not (is_fraction := keys > np.floor(keys)).any():
        return keys
    return np.where(
        is_fraction, encode_entity_keys(column, replace(field, is_numeric_code=False)), keys
    )


def encode_events(table: Table, source: EventSource, is_training_table: bool = False) -> EventLog:
    """Return the events of `table`. For the blocks of a stream, reuse an `EventEncoder`."""
    return EventEncoder(source, table, is_training_table).encode(table)


def concat_events(logs: Sequence[EventLog]) -> EventLog:
    """Concatenate `logs`, of which there is at least one, and which have the same columns."""
    first = logs[0]
    if len(logs) == 1:
        return first
    parts = [[log.times for log in logs]]
    parts += [[log.keys[name] for log in logs] for name in first.keys]
    parts += [[log.values[name] for log in logs] for name in first.values]
    if first.labels is not None:
        parts.append([log.labels for log in logs if log.labels is not None])
    arrays = iter(thread_map(np.concatenate, parts))
    return EventLog(
        next(arrays),
        {name: next(arrays) for name in first.keys},
        {name: next(arrays) for name in first.values},
        next(arrays, None),
    )


def encode_event_labels(class_codes: Ints) -> Floats:
    """Return `EventLog.labels` for `class_codes`, in which -1 is a missing label."""
    return np.where(class_codes < 0, np.nan, class_codes == 1)


def decode_compact_dates(values: Floats, time_format: str) -> Floats:
    """Return days since 1970 for numbers in the format yyyymm or yyyymmdd; NaN if invalid."""
    scale = _DAY_SCALES[time_format]
    is_valid = (values >= 100 * scale) & (values < 1_000_000 * scale) & (values == np.floor(values))
    numbers = np.where(is_valid, values, 0).astype(np.int64)
    years, months = numbers // (100 * scale), numbers // scale % 100
    days = numbers % scale if scale > 1 else np.ones_like(numbers)
    month_starts = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    dates = month_starts.astype("datetime64[D]") + (days - 1)
    is_valid &= (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == month_starts)
    return np.where(is_valid, dates.astype(np.int64), np.nan)


def find_lookup_rows(keys: Floats, lookup_keys: Floats, *, is_sorted: bool = False) -> Ints:
    """Return the first index in `lookup_keys` of each of `keys`; -1 if it is absent or NaN."""
    if not len(lookup_keys):
        return np.full(len(keys), -1)
    order = None if is_sorted else np.argsort(lookup_keys, kind="stable")
    sorted_keys = lookup_keys if order is None else lookup_keys[order]
    rows = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    rows = rows if order is None else order[rows]
    return np.where(lookup_keys[rows] == keys, rows, -1)


def take_lookup_column(table: Table, column_index: int, rows: Ints) -> tuple[Column, Attribute]:
    """Return the cells of a lookup table's column at `rows`, which are empty for the index -1."""
    column, is_matched = table.columns[column_index], rows >= 0
    matched_cells = arrow_arrays.take_rows(column.cells, rows[is_matched])
    chunks = [arrow_arrays.from_strings([""]), *arrow_arrays.get_chunks(matched_cells)]
    cells = arrow_arrays.take_rows(pa.concat_arrays(chunks), np.cumsum(is_matched) * is_matched)
    attribute = table.dialect.get_attribute(column_index)
    return Column(cells, column.missing_tokens, column.is_verbatim), attribute


def build_numeric_column(values: Array) -> tuple[Column, Attribute]:
    """Return a typed column of `values`, which is formatted as text only on demand."""
    values = values.astype(np.float64)
    return Column(partial(arrow_types.format_numbers, values), values=values), _FLOAT_ATTRIBUTE


def append_columns(
    table: Table, names: Sequence[str], typed_columns: Sequence[tuple[Column, Attribute]]
) -> Table:
    """Return `table` with the columns of `build_numeric_column` or `take_lookup_column` last."""
    attributes = (
        *map(table.dialect.get_attribute, range(len(table.names))),
        *(attribute for _, attribute in typed_columns),
    )
    return replace(
        table,
        names=(*table.names, *names),
        columns=(*table.columns, *(column for column, _ in typed_columns)),
        dialect=replace(table.dialect, attributes=attributes),
    )
