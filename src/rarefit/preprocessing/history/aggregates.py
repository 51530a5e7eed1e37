"""Compute point-in-time aggregates for a batch of rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from operator import call

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.history_spec import LABEL_STATISTICS, STATISTICS, Aggregate
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.grouping import ALL_KEYS, build_key_filter, partition_rows
from rarefit.preprocessing.history.indexing import as_readonly
from rarefit.preprocessing.history.partition import (
    FINITE_RANGE,
    compute_partition,
    find_time_range,
    get_entity_keys,
)
from rarefit.runtime.parallel import make_slices, thread_map

_PARTITION_ROWS = 2**15  # few enough that a partition's arrays stay in the CPU cache
_EVENTS_PER_QUERY = 4  # that take as much of the cache, as a query has an array for each window
_FILL_ROWS = 2**18
_MAX_PARTITIONS = 2**14
_MAX_PLANNED_GROUPS = 4
_SAMPLE_STRIDE = 101  # for estimating how many events pass the filters
_SPLIT_FACTOR = 4  # a partition this many times the usual size is split by time


def compute_aggregates(
    aggregates: Sequence[Aggregate], events: EventLog, queries: EventLog, label_delay: float
) -> Array:
    """Return float32 features of shape (len(queries), len(aggregates)).

    A query sees only strictly earlier events, and `queries` may be `events`. Each feature depends,
    to the last bit, only on its query and on the set of events in its window.
    """
    check_aggregates(aggregates, events, label_delay)
    features = np.empty((len(queries), len(aggregates)), np.float32)
    # The first write to each page is slow, so spread it over threads.
    thread_map(lambda rows: features[rows].fill(np.nan), make_slices(len(queries), _FILL_ROWS))
    groups = group_by_entity(aggregates)
    plan_tasks = partial(_plan_tasks, events, queries, label_delay, features)
    # For as many queries as events, only one entity's row indices are held at a time.
    for batch in batched(groups, 1 if events is queries else _MAX_PLANNED_GROUPS, strict=False):
        thread_map(call, chain.from_iterable(thread_map(plan_tasks, batch)))
    return features


def check_aggregates(aggregates: Sequence[Aggregate], events: EventLog, label_delay: float) -> None:
    """Raise ValueError for arguments that the kernels, which do not check bounds, cannot take."""
    if not 0 <= label_delay < np.inf:
        raise ValueError(f"label_delay is {label_delay}; expected a finite, non-negative number")
    for aggregate in aggregates:
        if aggregate.statistic not in STATISTICS:
            raise ValueError(f"statistic is {aggregate.statistic!r}; expected one of {STATISTICS}")
        if not aggregate.window >= 0:
            raise ValueError(f"window is {aggregate.window}; expected a non-negative number")
        if aggregate.statistic in LABEL_STATISTICS and events.labels is None:
            raise ValueError(f"events.labels is None, but {aggregate.statistic} requires labels")


def group_by_entity(aggregates: Sequence[Aggregate]) -> list[tuple[list[Aggregate], Ints]]:
    """Group `aggregates` by `entity` and `swapped_key`. Return each group with its indices."""
    groups: dict[tuple[str, str], list[int]] = {}
    for index, aggregate in enumerate(aggregates):
        groups.setdefault((aggregate.entity, aggregate.swapped_key), []).append(index)
    return [([aggregates[i] for i in indices], np.array(indices)) for indices in groups.values()]


def swap_keys(queries: EventLog, aggregate: Aggregate) -> EventLog:
    """Exchange the keys of `aggregate.entity` and `aggregate.swapped_key`, if that is set."""
    if not aggregate.swapped_key:
        return queries
    entity, other, keys = aggregate.entity, aggregate.swapped_key, queries.keys
    return replace(queries, keys={**keys, entity: keys[other], other: keys[entity]})


def _plan_tasks(
    events: EventLog,
    queries: EventLog,
    label_delay: float,
    features: Array,
    group: tuple[Sequence[Aggregate], Ints],
) -> list[Callable[[], None]]:
    """Return a function for each partition of a group's entity, which fills its `features`."""
    aggregates, columns = group
    queries = swap_keys(queries, aggregates[0])

    def fill_partition(event_rows: Array, query_rows: Array) -> None:
        compute_partition(
            aggregates, columns, events, event_rows, queries, query_rows, label_delay, features
        )

    return [
        partial(fill_partition, *rows)
        for event_rows, query_rows in _partition_by_key(aggregates, events, queries, label_delay)
        for rows in _split_by_time(
            aggregates, events.times, event_rows, queries.times, query_rows, label_delay
        )
    ]


def _partition_by_key(
    aggregates: Sequence[Aggregate], events: EventLog, queries: EventLog, label_delay: float
) -> list[tuple[Array, Array]]:
    """Return the event rows and query rows of each hash partition that has a query."""
    entity = aggregates[0].entity
    query_keys, query_times = _get_keys_and_times(queries, entity)
    partition_queries = partial(partition_rows, query_keys, query_times, FINITE_RANGE, ALL_KEYS)
    if events is queries:
        partitions = partition_queries(_count_partitions(len(events)))
        return [(rows, rows) for rows in partitions if len(rows)]
    finite_times = query_times[np.isfinite(query_times)]
    if not len(finite_times):
        return []
    keys, times = _get_keys_and_times(events, entity)
    filters = find_time_range(aggregates, finite_times, label_delay), build_key_filter(query_keys)
    sample = as_readonly(keys[::_SAMPLE_STRIDE]), as_readonly(times[::_SAMPLE_STRIDE])
    event_count = _SAMPLE_STRIDE * len(partition_rows(*sample, *filters, 1)[0])
    partition_count = _count_partitions(max(event_count // _EVENTS_PER_QUERY, len(queries)))
    event_partitions = partition_rows(keys, times, *filters, partition_count)
    pairs = zip(event_partitions, partition_queries(partition_count), strict=True)
    return [pair for pair in pairs if len(pair[1])]


def _count_partitions(row_count: int) -> int:
    return min(1 << (row_count // _PARTITION_ROWS).bit_length(), _MAX_PARTITIONS)


def _split_by_time(
    aggregates: Sequence[Aggregate],
    event_times: Floats,
    event_rows: Array,
    query_times: Floats,
    query_rows: Array,
    label_delay: float,
) -> list[tuple[Array, Array]]:
    """Split a large partition, such as that of ALL_ROWS, to bound memory and use all threads.

    The parts share events, so they are enlarged until they hold at most twice the total.
    """
    is_large = len(query_rows) > _SPLIT_FACTOR * _PARTITION_ROWS
    if not is_large or any(aggregate.window == np.inf for aggregate in aggregates):
        return [(event_rows, query_rows)]
    event_rows = event_rows[np.argsort(event_times[event_rows], kind="stable")]
    query_rows = query_rows[np.argsort(query_times[query_rows], kind="stable")]
    event_times, query_times = event_times[event_rows], query_times[query_rows]
    query_count = _PARTITION_ROWS
    while True:
        parts = []
        for rows in make_slices(len(query_rows), query_count):
            min_time, max_time = find_time_range(aggregates, query_times[rows], label_delay)
            start = event_times.searchsorted(min_time)
            stop = event_times.searchsorted(max_time, "right")
            parts.append((event_rows[start:stop], query_rows[rows]))
        if sum(len(part[0]) for part in parts) <= 2 * len(event_rows):
            return parts
        query_count *= 2


def _get_keys_and_times(log: EventLog, entity: str) -> tuple[Floats, Floats]:
    """Return the arrays to partition, after checking the lengths of those that kernels index."""
    for name, array in (*log.keys.items(), *log.values.items(), ("labels", log.labels)):
        if array is not None and len(array) != len(log):
            raise ValueError(f"EventLog column {name!r} has {len(array)} rows; expected {len(log)}")
    keys = get_entity_keys(log, entity)
    return as_readonly(keys), as_readonly(log.times)
