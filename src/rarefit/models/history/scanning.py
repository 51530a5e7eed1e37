"""Reading of the events that a batch of rows needs, without parsing the others."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, islice
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.history_spec import ALL_ROWS, Aggregate
from rarefit.data.schema.schema import EventSource
from rarefit.data.table import arrow_types
from rarefit.data.table.table import Table
from rarefit.io.read_request import RowGroupFilter
from rarefit.models.history.sources import RowSource
from rarefit.models.history.timeline import Timeline, sort_finite_times
from rarefit.preprocessing.history.encoding import EventEncoder, concat_events
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.grouping import build_key_filter, mark_rows
from rarefit.preprocessing.history.indexing import as_readonly
from rarefit.preprocessing.history.partition import find_earliest_time
from rarefit.preprocessing.history.typed_arrays import convert_timestamps
from rarefit.runtime.parallel import get_thread_count, thread_map

_NO_EDGES = np.empty(0)


@dataclass(frozen=True, eq=False)
class EntityFilter:
    """Selects a superset of the events of one entity column that affect some queries."""

    time_range: tuple[float, float]
    key_filter: Ints


type EventFilter = Mapping[str, EntityFilter]  # by entity; an event must pass one of them


@dataclass(frozen=True, eq=False)
class EventScan:
    """The selected events of one table, and the periods that all of its rows cover."""

    row_source: RowSource
    blocks: Sequence[EventLog]  # at least one
    block_rows: Sequence[Ints]  # the index of each event among the rows that were read
    timeline: Timeline
    label_timeline: Timeline  # of the labeled rows
    has_label_column: bool
    row_group_filter: RowGroupFilter | None = None
    row_count: int = 0  # of the rows that were read
    labeled_count: int = 0
    # The key and value columns without any value, and the target if no row is positive.
    empty_columns: Collection[str] = ()
    edge_counts: Sequence[int] = ()  # of the rows that were read, before each of some times

    @classmethod
    def from_events(cls, row_source: RowSource, events: EventLog) -> Self:
        """Wrap the `events` of all rows of the input, whose coverage is checked separately."""
        no_times = Timeline.from_union([], 0)
        return cls(row_source, [events], [np.arange(len(events))], no_times, no_times, True)

    @property
    def event_count(self) -> int:
        return sum(map(len, self.blocks))

    @cached_property
    def events(self) -> EventLog:
        return concat_events(self.blocks)

    @cached_property
    def row_indices(self) -> Ints:
        return np.concatenate(self.block_rows)


class _BlockScan(NamedTuple):
    """One block's part of an `EventScan`."""

    events: EventLog
    rows: Ints  # the index of each event in the block
    row_count: int
    labeled_count: int
    timeline: Timeline
    label_timeline: Timeline
    edge_counts: Ints


class _TimeRangeFilter:
    """A `RowGroupFilter` that skips the row groups outside the time ranges of `event_filter`."""

    def __init__(self, source: EventSource, event_filter: EventFilter) -> None:
        self._source = source
        self._field = next(
            field for field in source.schema.columns if field.name == source.time_column
        )
        self._time_ranges = [item.time_range for item in event_filter.values()]
        self.skipped_timelines: list[Timeline] = []

    def __call__(self, name: str, bounds: Any) -> bool:
        source, field, times = self._source, self._field, None
        if name != field.name:
            return True
        if field.kind == "date":
            times = convert_timestamps(bounds, field)
        elif arrow_types.is_number(bounds.type) and not (source.time_format or field.unit):
            times = arrow_types.to_floats(bounds) / source.units_per_day
        if times is None or not np.isfinite(times).all():
            return True
        if any(times[0] <= end and times[1] >= start for start, end in self._time_ranges):
            return True
        self.skipped_timelines.append(Timeline(np.inf, times[:1], times[1:]))
        return False


def build_event_filter(
    aggregates: Sequence[Aggregate], queries: EventLog, label_delay: float | None
) -> EventFilter:
    """Return the filter for `queries`. If `label_delay` is None, select by key alone."""
    times, filters = queries.times[np.isfinite(queries.times)], {}
    for entity in dict.fromkeys(aggregate.entity for aggregate in aggregates):
        entity_aggregates = [aggregate for aggregate in aggregates if aggregate.entity == entity]
        if label_delay is None:
            time_range = -np.inf, np.inf
        elif len(times):
            start = find_earliest_time(entity_aggregates, float(times.min()), label_delay)
            time_range = start, float(times.max())
        else:
            continue
        names = {aggregate.swapped_key or entity for aggregate in entity_aggregates} - {ALL_ROWS}
        keys = np.concatenate([np.empty(0), *(queries.keys[name] for name in names)])
        filters[entity] = EntityFilter(time_range, build_key_filter(keys))
    return filters


def scan_events(
    row_source: RowSource,
    source: EventSource,
    event_filter: EventFilter | None,
    tolerance: float,
    label_tolerance: float,
    edges: Floats = _NO_EDGES,
) -> EventScan:
    """Read the events that pass `event_filter`, or all if it is None.

    The tolerances are those of the two timelines. `edges` are the times for `edge_counts`.
    """
    target_names = [source.schema.target] if source.schema.target else []
    names = [*source.key_columns, *source.value_columns, *target_names]
    group_filter = _TimeRangeFilter(source, event_filter) if event_filter else None
    tables = row_source.iter_tables([source.time_column, *names], group_filter)
    first_table = next(tables)
    encoder, empty_columns = EventEncoder(source, first_table), set(names)
    no_events = encoder.encode(first_table.take(np.empty(0)))

    def scan_block(table: Table) -> _BlockScan:
        times, is_labeled = encoder.encode_times(table), encoder.find_labeled_rows(table)
        sorted_times, labeled_count = sort_finite_times(times), int(np.count_nonzero(is_labeled))
        timeline = label_timeline = Timeline.from_sorted(sorted_times, sorted_times, tolerance)
        if labeled_count < len(table):
            label_timeline = Timeline.from_times(times[is_labeled], label_tolerance)
        for name in tuple(empty_columns):  # usually none is left after the first block
            if _has_value(encoder, table, name):
                empty_columns.discard(name)
        if event_filter is None:
            rows, events = np.arange(len(table)), encoder.encode(table, times)
        else:
            rows, keys = _select_rows(encoder, table, times, timeline, event_filter)
            events = encoder.encode(table.take(rows), times[rows], keys) if len(rows) else no_events
        counts = sorted_times.searchsorted(edges)
        return _BlockScan(events, rows, len(table), labeled_count, timeline, label_timeline, counts)

    blocks = list(_map_blocks(scan_block, first_table, tables))
    *offsets, row_count = accumulate((block.row_count for block in blocks), initial=0)
    timelines = [block.timeline for block in blocks]
    timelines += group_filter.skipped_timelines if group_filter else []
    return EventScan(
        row_source,
        blocks=[block.events for block in blocks],
        block_rows=[block.rows + offset for block, offset in zip(blocks, offsets, strict=True)],
        timeline=Timeline.from_union(timelines, tolerance),
        label_timeline=Timeline.from_union((b.label_timeline for b in blocks), label_tolerance),
        has_label_column=encoder.mapping.target_index is not None,
        row_group_filter=group_filter,
        row_count=row_count,
        labeled_count=sum(block.labeled_count for block in blocks),
        empty_columns=empty_columns,
        edge_counts=np.sum([block.edge_counts for block in blocks], axis=0).tolist(),
    )


def _has_value(encoder: EventEncoder, table: Table, name: str) -> bool:
    """Return whether the column `name` has a value or, if it is the target, a positive label."""
    if name == encoder.source.schema.target:
        labels = encoder.encode_labels(table)
        return labels is not None and bool((labels == 1).any())
    encode = encoder.encode_keys if name in encoder.source.key_columns else encoder.encode_values
    return not np.isnan(encode(table, name)).all()


def _map_blocks[Result](
    function: Callable[[Table], Result], first_table: Table, tables: Iterator[Table]
) -> Iterator[Result]:
    """Yield the result for each block, reading the next blocks while these are processed."""
    group_size = get_thread_count()  # more blocks would not stay in the CPU cache
    group = [first_table]  # alone, as it determines the units of the others
    while group:
        tasks: list[Callable[[], Any]] = [lambda: list(islice(tables, group_size))]
        tasks += [partial(function, table) for table in group]
        next_group, *results = thread_map(call, tasks)
        yield from results
        group = next_group


def _select_rows(
    encoder: EventEncoder,
    table: Table,
    times: Floats,
    timeline: Timeline,
    event_filter: EventFilter,
) -> tuple[Ints, dict[str, Floats]]:
    """Return the rows that pass `event_filter`, and those of their keys that it had to encode."""
    is_selected, times = np.zeros(len(table), np.bool_), as_readonly(times)
    keys_by_entity: dict[str, Array] = {}
    for entity, entity_filter in event_filter.items():
        start, end = entity_filter.time_range
        if not len(timeline) or timeline.ends[-1] < start or timeline.starts[0] > end:
            continue
        if entity == ALL_ROWS:
            is_selected |= (times >= start) & (times <= end)
            continue
        if (keys := encoder.get_integer_keys(table, entity)) is None:
            keys = as_readonly(encoder.encode_keys(table, entity))
        mark_rows(keys, times, start, end, entity_filter.key_filter, is_selected)
        keys_by_entity[entity] = keys
    rows = np.flatnonzero(is_selected)
    return rows, {
        entity: keys.take(rows).astype(np.float64, copy=False)
        for entity, keys in keys_by_entity.items()
    }
