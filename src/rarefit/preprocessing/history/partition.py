"""The history statistics of one partition, which holds all events of some entities."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.history_spec import ALL_ROWS, LABEL_STATISTICS, Aggregate
from rarefit.preprocessing.history import windows
from rarefit.preprocessing.history.events import EventLog
from rarefit.preprocessing.history.grouping import encode_keys, group_rows
from rarefit.preprocessing.history.indexing import gather_rows, scatter_features

# Days are not exact in binary, so times and durations are compared with a tolerance of 2 to 4 ulps.
# For dates that is about a microsecond. The maximum keeps large integer counters exact.
RELATIVE_TOLERANCE, MAX_TOLERANCE = 2.0**-51, 0.25
_RANGE_MARGIN = 4 * RELATIVE_TOLERANCE
FINITE_RANGE = -sys.float_info.max, sys.float_info.max
_NO_SHIFT = np.zeros(1)
_REDUCTIONS = {"sum": windows.SUM, "mean": windows.MEAN, "std": windows.STD, "max": windows.MAX}


def compute_partition(
    aggregates: Sequence[Aggregate],
    columns: Ints,
    events: EventLog,
    event_rows: Array,
    queries: EventLog,
    query_rows: Array,
    label_delay: float,
    features: Array,
) -> None:
    """Fill `features[query_rows, columns]` with `aggregates`, which must share one entity column.

    No selected row may have a missing key or time. `event_rows` may include unneeded events.
    """
    if not len(query_rows):
        return
    partition = _Partition(aggregates[0].entity, events, event_rows, queries, query_rows)
    lookbacks = {item.window + _get_delay(item, label_delay) for item in aggregates}
    partition.search_starts(lookbacks | {item.recent_window for item in aggregates})
    block = np.empty((len(aggregates), len(query_rows)), np.float32)
    with np.errstate(all="ignore"):
        for index, aggregate in enumerate(aggregates):
            if aggregate.statistic in LABEL_STATISTICS:
                values = partition.compute_label_statistic(aggregate, label_delay)
            else:
                values = partition.compute_statistic(aggregate)
            block[index] = values if aggregate.time_unit == 1 else values / aggregate.time_unit
    scatter_features(block, partition.query_rows, columns, features)


def get_entity_keys(log: EventLog, entity: str) -> Floats:
    return np.zeros(len(log)) if entity == ALL_ROWS else log.keys[entity]


def compute_lookback(aggregates: Sequence[Aggregate], label_delay: float) -> float:
    """Return the longest window, including the `label_delay` of label statistics."""
    return max(item.window + _get_delay(item, label_delay) for item in aggregates)


def find_earliest_time(aggregates: Sequence[Aggregate], time: float, label_delay: float) -> float:
    """Return a lower bound on the times of the events that affect queries from `time` on."""
    lookback = compute_lookback(aggregates, label_delay)
    return time - lookback - _RANGE_MARGIN * (abs(time) + lookback)


def find_time_range(
    aggregates: Sequence[Aggregate], query_times: Floats, label_delay: float
) -> tuple[float, float]:
    """Return finite, inclusive bounds on the times of the events that can affect the queries."""
    min_time = find_earliest_time(aggregates, float(query_times.min()), label_delay)
    max_time = float(query_times.max())
    delay = min(_get_delay(aggregate, label_delay) for aggregate in aggregates)
    max_time -= delay - _RANGE_MARGIN * (abs(max_time) + delay)
    return max(min_time, FINITE_RANGE[0]), min(max_time, FINITE_RANGE[1])


def _get_delay(aggregate: Aggregate, label_delay: float) -> float:
    return label_delay if aggregate.statistic in LABEL_STATISTICS else 0.0


def _compute_tolerance(times: Floats | float) -> Floats:
    return np.minimum(np.abs(times) * RELATIVE_TOLERANCE, MAX_TOLERANCE)


def _cache_results[Method: Callable[..., Any]](method: Method) -> Method:
    """Cache a method's results in its instance's `cache`, so that they are freed with it."""

    @wraps(method)
    def call_method(self: Any, *arguments: Any) -> Any:
        key = method, arguments
        if key not in self.cache:
            self.cache[key] = method(self, *arguments)
        return self.cache[key]

    return call_method  # type: ignore[return-value]


def _sort_rows(
    rows: Array, codes: Ints, code_count: int, times: Floats
) -> tuple[Ints, Floats, Ints]:
    """Sort by code and time. Return the rows, their times, and the offset of each code."""
    times = gather_rows(times, rows)
    if (times[1:] < times[:-1]).any():
        time_order = np.argsort(times)
        order, offsets = group_rows(codes.take(time_order), code_count)
        order = time_order.take(order)
    else:
        order, offsets = group_rows(codes, code_count)
    return rows.take(order).astype(np.int64, copy=False), times.take(order), offsets


def _sum_prefixes(flags: Array) -> Ints:
    """Return the number of true `flags` before each index, up to and including `len(flags)`."""
    counts = np.zeros(len(flags) + 1, np.int64)
    np.cumsum(flags, out=counts[1:])
    return counts


class _Partition:
    """Events and queries, sorted by entity and time, and the arrays that their statistics share."""

    def __init__(
        self, entity: str, events: EventLog, event_rows: Array, queries: EventLog, query_rows: Array
    ) -> None:
        self.events, self.queries = events, queries
        self.cache: dict[Any, Any] = {}
        self.is_self_join = events is queries and event_rows is query_rows
        if entity == ALL_ROWS:
            query_codes, codes = np.zeros(len(query_rows), int), np.zeros(len(event_rows), int)
            code_count = 1
        else:
            query_keys = gather_rows(queries.keys[entity], query_rows)
            keys = query_keys if self.is_self_join else gather_rows(events.keys[entity], event_rows)
            query_codes, codes, code_count = encode_keys(query_keys, keys)
        sorted_queries = _sort_rows(query_rows, query_codes, code_count, queries.times)
        self.query_rows, self.query_times, self.query_offsets = sorted_queries
        self.event_rows, self.times, self.offsets = (
            sorted_queries
            if self.is_self_join
            else _sort_rows(event_rows, codes, code_count, events.times)
        )
        self.lower_times = self.query_times - _compute_tolerance(self.query_times)
        self.starts_by_lookback = {
            math.inf: np.repeat(self.offsets[:-1], np.diff(self.query_offsets))
        }

    @property
    def stops(self) -> Ints:
        return self.starts_by_lookback[0.0]

    def search_starts(self, lookbacks: set[float]) -> None:
        """Find each query's first event within each lookback. Call it before any statistic."""
        finite = np.array(list((lookbacks | {0.0}) - {math.inf}))
        starts = self._search_times(self.lower_times, finite + _compute_tolerance(finite))
        self.starts_by_lookback.update(zip(finite.tolist(), starts, strict=True))

    def compute_statistic(self, aggregate: Aggregate) -> Array:
        column, window = aggregate.column, aggregate.window
        starts, stops = self.starts_by_lookback[window], self.stops
        match aggregate.statistic:
            case "count":
                return stops - starts
            case "recency":
                return self._compute_elapsed(self.times, stops - 1, stops > starts)
            case "age":
                return self._compute_elapsed(self.times, starts, stops > starts)
            case "last":
                return np.where(stops > starts, self._average_latest(column), np.nan)
            case "mean_ratio":
                means = self._reduce_window(windows.MEAN, column, window)
                return np.where(means == 0, np.nan, self._get_query_values(column) / means)
            case "recent_mean_ratio" | "recent_max_ratio":
                reduction = windows.MAX if "max" in aggregate.statistic else windows.MEAN
                recent_window = min(aggregate.recent_window, window)
                means = self._reduce_window(windows.MEAN, column, window)
                recent_values = self._reduce_window(reduction, column, recent_window)
                return np.where(means == 0, np.nan, recent_values / means)
            case "distinct_count":
                return self._count_codes(column, window, False)[0]
            case "familiarity":
                shares = self._count_codes(column, window, True)[1] / (stops - starts)
                return np.where(np.isnan(self._get_query_keys(column)), np.nan, shares)
            case "category_count":
                counts = _sum_prefixes(self._get_keys(column) == aggregate.category_key)
                return counts.take(stops) - counts.take(starts)
            case statistic:
                return self._reduce_window(_REDUCTIONS[statistic], column, window)

    def compute_label_statistic(self, aggregate: Aggregate, label_delay: float) -> Array:
        if aggregate.column:
            return self._compute_for_pairs(aggregate, label_delay)
        stops = self._find_label_stops(label_delay)
        starts = np.minimum(self.starts_by_lookback[aggregate.window + label_delay], stops)
        positive_prefixes, labeled_prefixes, positive_times = self._count_labels()
        positive_stops = positive_prefixes.take(stops)
        positive_counts = positive_stops - positive_prefixes.take(starts)
        if aggregate.statistic == "positive_count":
            return positive_counts
        if aggregate.statistic == "positive_recency":
            return self._compute_elapsed(positive_times, positive_stops - 1, positive_counts > 0)
        labeled_counts = labeled_prefixes.take(stops) - labeled_prefixes.take(starts)
        weight = aggregate.prior_weight
        return (positive_counts + weight * aggregate.prior_rate) / (labeled_counts + weight)

    def _compute_for_pairs(self, aggregate: Aggregate, label_delay: float) -> Array:
        """Compute a label statistic whose entity is the pair of `entity` and `column`."""
        assert self.events.labels is not None
        codes, query_codes, code_count = self._encode_column(aggregate.column, True)

        def combine_codes(column_codes: Ints, offsets: Ints) -> dict[str, Floats]:
            entity_codes = np.repeat(np.arange(len(offsets) - 1.0), np.diff(offsets))
            return {"pair": entity_codes * (code_count + 1) + column_codes}

        labels = gather_rows(self.events.labels, self.event_rows)
        events = EventLog(self.times, combine_codes(codes, self.offsets), {}, labels)
        queries = EventLog(self.query_times, combine_codes(query_codes, self.query_offsets), {})
        event_rows = np.flatnonzero(codes >= 0)
        query_rows = np.flatnonzero(~np.isnan(self._get_query_keys(aggregate.column)))
        features = np.full((len(queries), 1), np.nan, np.float32)
        aggregates, columns = [replace(aggregate, entity="pair", column="")], np.zeros(1, np.int64)
        compute_partition(
            aggregates, columns, events, event_rows, queries, query_rows, label_delay, features
        )
        return features[:, 0]

    def _search_times(self, times: Floats, shifts: Floats = _NO_SHIFT) -> Ints:
        indices = np.empty((len(shifts), len(times)), np.int64)
        windows.search_groups(self.times, self.offsets, times, self.query_offsets, shifts, indices)
        return indices

    @_cache_results
    def _find_label_stops(self, label_delay: float) -> Ints:
        upper_times = self.query_times + _compute_tolerance(self.query_times)
        upper_times -= label_delay - _compute_tolerance(label_delay)
        return np.minimum(self._search_times(np.nextafter(upper_times, np.inf))[0], self.stops)

    @_cache_results
    def _count_labels(self) -> tuple[Ints, Ints, Floats]:
        """Return the prefix counts of positive and of labeled events, and the positives' times."""
        assert self.events.labels is not None
        labels = gather_rows(self.events.labels, self.event_rows)
        is_positive = labels == 1
        return _sum_prefixes(is_positive), _sum_prefixes(~np.isnan(labels)), self.times[is_positive]

    @_cache_results
    def _get_values(self, column: str) -> Floats:
        values = gather_rows(self.events.values[column], self.event_rows)
        windows.sort_ties(self.times, self.offsets, values)
        return values

    @_cache_results
    def _get_query_values(self, column: str) -> Floats:
        values = gather_rows(self.queries.values[column], self.query_rows)
        values[np.isinf(values)] = np.nan
        return values

    @_cache_results
    def _get_keys(self, column: str) -> Floats:
        return gather_rows(self.events.keys[column], self.event_rows)

    @_cache_results
    def _get_query_keys(self, column: str) -> Floats:
        if self.is_self_join:
            return self._get_keys(column)
        return gather_rows(self.queries.keys[column], self.query_rows)

    @_cache_results
    def _encode_column(self, column: str, uses_query_keys: bool) -> tuple[Ints, Ints, int]:
        if uses_query_keys:
            return encode_keys(self._get_keys(column), self._get_query_keys(column))
        codes, _, code_count = encode_keys(self._get_keys(column), np.empty(0))
        return codes, np.full(len(self.query_rows), -1), code_count

    def _count_codes(
        self, column: str, window: float, uses_query_keys: bool
    ) -> tuple[Floats, Floats]:
        codes, query_codes, code_count = self._encode_column(column, uses_query_keys)
        starts, counts = self.starts_by_lookback[window], np.zeros(code_count, np.int64)
        results = np.empty(len(starts)), np.empty(len(starts))
        windows.count_codes(codes, query_codes, starts, self.stops, counts, *results)
        return results

    def _compute_elapsed(self, times: Floats, indices: Ints, has_event: Array) -> Floats:
        if not len(times):
            return np.full(len(indices), np.nan)
        return np.where(has_event, self.query_times - times.take(indices, mode="clip"), np.nan)

    def _average_latest(self, column: str) -> Floats:
        """Average `column` over the events that are tied for the latest before each query."""
        if not len(self.times):
            return np.full(len(self.stops), np.nan)
        has_event = self.stops > self.starts_by_lookback[math.inf]
        latest_times = np.where(has_event, self.times.take(self.stops - 1, mode="clip"), -np.inf)
        return self._reduce_windows(
            windows.MEAN, column, self._search_times(latest_times)[0], latest_times
        )

    def _reduce_window(self, reduction: int, column: str, window: float) -> Floats:
        """Pivot each window at a multiple of its length, which depends only on the query's time."""
        if 0 < window < math.inf:
            pivot_times = np.floor(self.lower_times / window) * window
        else:
            pivot_times = np.full(len(self.stops), -np.inf)
        return self._reduce_windows(reduction, column, self.starts_by_lookback[window], pivot_times)

    def _reduce_windows(
        self, reduction: int, column: str, starts: Ints, pivot_times: Floats
    ) -> Floats:
        values, results = self._get_values(column), np.empty(len(starts))
        suffixes = np.empty((len(values), 3))
        windows.reduce_windows(
            reduction, self.times, values, starts, pivot_times, self.stops, suffixes, results
        )
        return results
