"""An index of events by entity, which answers a few queries at a time while events arrive."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.history_spec import ALL_ROWS, Aggregate
from rarefit.preprocessing.history.aggregates import (
    check_aggregates,
    compute_aggregates,
    group_by_entity,
)
from rarefit.preprocessing.history.entity_index import NO_KEY, EntityIndex
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.partition import compute_lookback, find_earliest_time
from rarefit.preprocessing.history.row_kernel import compute_query_features, pack_aggregates

_EVENTS_PER_LOOKUP = 1000  # one lookup costs as much as scanning this many events
_MIN_BATCH_QUERIES = 64
# Sorting all events again is cheaper than inserting over this many, and over 1 / _REBUILD_RATIO.
_MIN_REBUILD_ROWS, _REBUILD_RATIO = 4096, 16
_NO_ROWS: Ints = np.empty(0, np.int64)


class _AggregateGroup(NamedTuple):
    """Aggregates that read the same events."""

    entity: str
    key_index: int  # of the key to look up, in a query's vector
    lookback: float  # the longest window
    parameters: Floats


class EventIndex:
    """The incremental form of `compute_aggregates`, with identical results.

    A query's cost is proportional to the number of its entities' events in the longest window.
    A `vector` is one event as an array: its time, its keys and values in the order of the
    constructor's `events`, and its label. Queries may run on several threads, but not during a
    modification.
    """

    def __init__(
        self, aggregates: Sequence[Aggregate], events: EventLog, label_delay: float
    ) -> None:
        check_aggregates(aggregates, events, label_delay)
        self._aggregates, self._label_delay = aggregates, float(label_delay)
        self._has_labels = events.labels is not None
        self._key_indices = {name: index for index, name in enumerate(events.keys, 1)}
        self._value_indices = {
            name: index for index, name in enumerate(events.values, 1 + len(events.keys))
        }
        self._groups = [
            self._build_group(group, columns) for group, columns in group_by_entity(aggregates)
        ]
        self._matrix, self._count = self.stack_events(events), len(events)  # with spare capacity
        self._build_indexes()

    def __len__(self) -> int:
        return self._count

    @property
    def vectors(self) -> Floats:
        """A writable view with a column for each event. Times and keys must not be changed."""
        return self._matrix[:, : self._count]

    @property
    def events(self) -> EventLog:
        return self.unstack_vectors(self.vectors)

    def unstack_vectors(self, vectors: Floats) -> EventLog:
        """The inverse of `stack_events`."""
        return EventLog(
            vectors[0],
            {name: vectors[index] for name, index in self._key_indices.items()},
            {name: vectors[index] for name, index in self._value_indices.items()},
            vectors[-1] if self._has_labels else None,
        )

    def stack_events(self, events: EventLog) -> Floats:
        """Return a matrix whose columns are the vectors of `events`."""
        arrays = [
            events.times,
            *(events.keys[name] for name in self._key_indices),
            *(events.values[name] for name in self._value_indices),
            np.full(len(events), np.nan) if events.labels is None else events.labels,
        ]
        return np.array(arrays, np.float64)

    def add_events(self, events: EventLog) -> None:
        """Append `events`, whose times may be in any order. Without `labels` they are unlabeled."""
        start, stop = self._extend_matrix(len(events))
        self._matrix[:, start:stop] = self.stack_events(events)
        if len(events) > max(start // _REBUILD_RATIO, _MIN_REBUILD_ROWS):
            self._build_indexes()
        else:
            self._index_rows(start, stop)

    def add_vectors(self, vectors: Sequence[Sequence[float]]) -> None:
        """Append a few events."""
        start, stop = self._extend_matrix(len(vectors))
        self._matrix.T[start:stop] = vectors
        self._index_rows(start, stop)

    def set_labels(self, rows: Ints, labels: Floats) -> None:
        """Replace the labels of `rows`."""
        if not self._has_labels:
            raise ValueError("events.labels is None, so the index cannot store labels")
        self.vectors[-1, rows] = labels

    def remove_events(self, min_time: float) -> bool:
        """Remove the events before `min_time`, renumbering the rest. Return whether any were."""
        is_kept = ~(self.vectors[0] < min_time)
        if is_kept.all():
            return False
        self._matrix = np.ascontiguousarray(self.vectors[:, is_kept])
        self._count = self._matrix.shape[1]
        self._build_indexes()
        return True

    def find_earliest_time(self, time: float) -> float:
        """Return a lower bound on the times of the events that affect queries from `time` on."""
        return find_earliest_time(self._aggregates, time, self._label_delay)

    def find_copies(self, vector: Floats) -> Ints:
        """Return the rows with the time and the keys of `vector`, if an aggregate counts them.

        `vector` must be contiguous.
        """
        for entity, index in self._indexes.items():
            if entity == ALL_ROWS or not math.isnan(vector[self._key_indices[entity]]):
                return index.find_copies(self._matrix, vector, len(self._key_indices))
        return _NO_ROWS

    def compute_aggregates(self, queries: EventLog) -> Array:
        """Return float32 features of shape (len(queries), len(aggregates))."""
        if len(queries) > max(len(self) // _EVENTS_PER_LOOKUP, _MIN_BATCH_QUERIES):
            return compute_aggregates(self._aggregates, self.events, queries, self._label_delay)
        return self.compute_features(self._stack_queries(queries))

    def compute_features(self, queries: Floats) -> Array:
        """Like `compute_aggregates`, for a few `queries`: a contiguous matrix of row vectors."""
        features = np.empty((len(queries), len(self._aggregates)), np.float32)
        features.fill(np.nan)
        matrix, delay = self._matrix, self._label_delay
        for entity, key_index, lookback, parameters in self._groups:
            arrays = self._indexes[entity].arrays
            compute_query_features(
                matrix, arrays, queries, key_index, lookback, parameters, delay, features
            )
        return features

    def warm_up(self) -> None:
        """Load the kernels for few and for many queries, so that the first query is not slow."""
        events = self.unstack_vectors(np.zeros((len(self._matrix), _MIN_REBUILD_ROWS)))
        compute_aggregates(self._aggregates, events, replace(events), self._label_delay)
        queries = np.zeros((1, len(self._matrix)))
        self.compute_features(queries)
        self.find_copies(queries[0])
        self._index_rows(0, 0)

    def _stack_queries(self, queries: EventLog) -> Floats:
        """Return a row for each vector. The queries of a related table lack some of its columns."""
        no_cells = np.full(len(queries), np.nan)
        keys = {name: queries.keys.get(name, no_cells) for name in self._key_indices}
        values = {name: queries.values.get(name, no_cells) for name in self._value_indices}
        return np.ascontiguousarray(self.stack_events(EventLog(queries.times, keys, values)).T)

    def _build_group(self, aggregates: Sequence[Aggregate], columns: Ints) -> _AggregateGroup:
        first = aggregates[0]
        parameters = pack_aggregates(
            aggregates, columns, self._key_indices.__getitem__, self._value_indices.__getitem__
        )
        key_index = self._get_key_index(first.swapped_key or first.entity)
        lookback = float(compute_lookback(aggregates, self._label_delay))
        return _AggregateGroup(first.entity, key_index, lookback, parameters)

    def _get_key_index(self, entity: str) -> int:
        return NO_KEY if entity == ALL_ROWS else self._key_indices[entity]

    def _extend_matrix(self, count: int) -> tuple[int, int]:
        """Append `count` uninitialized events, and return their range."""
        start, stop = self._count, self._count + count
        if stop > self._matrix.shape[1]:
            extended = np.empty((len(self._matrix), stop + max(stop // 4, _MIN_REBUILD_ROWS)))
            extended[:, :start] = self.vectors
            self._matrix = extended
        self._count = stop
        return start, stop

    def _index_rows(self, start: int, stop: int) -> None:
        for index in self._indexes.values():
            index.add_rows(self._matrix, start, stop)

    def _build_indexes(self) -> None:
        times = self.vectors[0]
        rows = np.flatnonzero(np.isfinite(times))
        rows = rows[np.argsort(times[rows], kind="stable")]
        # ALL_ROWS is last, as `find_copies` searches the first entity.
        entities = sorted({group.entity for group in self._groups}, reverse=True)
        self._indexes = {
            entity: EntityIndex(self._matrix, self._get_key_index(entity), rows)
            for entity in entities
        }
