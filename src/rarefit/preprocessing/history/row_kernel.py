"""The history statistics of a few queries in one compiled call, for pipes and the server.

`compute_partition` makes several NumPy calls for each statistic, which takes a millisecond however
few the queries are. The results here equal its results to the last bit.

Events are the columns of `matrix`, whose rows are the arrays of an `EventLog`: times first and
labels last. A query has the same elements as such a column.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.history_spec import Aggregate
from rarefit.preprocessing.history.entity_index import (
    IndexArrays,
    find_segment,
    get_key,
    search_rows,
)
from rarefit.preprocessing.history.grouping import find_codes
from rarefit.preprocessing.history.partition import MAX_TOLERANCE, RELATIVE_TOLERANCE
from rarefit.preprocessing.history.windows import MAX, MEAN, STD, SUM, reduce_window, sort_ties
from rarefit.runtime.jit import jit_kernel, jit_subroutine

# Codes that follow those of the four reductions, grouped by the column that they read.
_LAST, _MEAN_RATIO, _RECENT_MEAN_RATIO, _RECENT_MAX_RATIO = range(4, 8)  # a value column
_DISTINCT_COUNT, _FAMILIARITY, _CATEGORY_COUNT = range(8, 11)  # a key column
_COUNT, _RECENCY, _AGE = range(11, 14)  # none
_POSITIVE_COUNT, _POSITIVE_RATE, _POSITIVE_RECENCY = range(14, 17)  # the labels
_STATISTIC_CODES = {
    "sum": SUM,
    "mean": MEAN,
    "std": STD,
    "max": MAX,
    "last": _LAST,
    "mean_ratio": _MEAN_RATIO,
    "recent_mean_ratio": _RECENT_MEAN_RATIO,
    "recent_max_ratio": _RECENT_MAX_RATIO,
    "distinct_count": _DISTINCT_COUNT,
    "familiarity": _FAMILIARITY,
    "category_count": _CATEGORY_COUNT,
    "count": _COUNT,
    "recency": _RECENCY,
    "age": _AGE,
    "positive_count": _POSITIVE_COUNT,
    "positive_rate": _POSITIVE_RATE,
    "positive_recency": _POSITIVE_RECENCY,
}
# The columns of the result of `pack_aggregates`.
_STATISTIC, _FEATURE, _COLUMN, _QUERY_COLUMN = range(4)
_WINDOW, _RECENT_WINDOW, _CATEGORY_KEY, _PRIOR_RATE, _PRIOR_WEIGHT, _TIME_UNIT = range(4, 10)
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


def pack_aggregates(
    aggregates: Sequence[Aggregate],
    feature_indices: Ints,
    get_key_index: Callable[[str], int],
    get_value_index: Callable[[str], int],
) -> Floats:
    """Return a row of parameters for each aggregate, sorted by its column and then its window."""
    rows = []
    for aggregate, feature_index in zip(aggregates, feature_indices.tolist(), strict=True):
        code, name = _STATISTIC_CODES[aggregate.statistic], aggregate.column
        column = query_column = -1
        if code < _DISTINCT_COUNT:
            column = query_column = get_value_index(name)
        elif name and code not in (_COUNT, _RECENCY, _AGE):
            entity, other = aggregate.entity, aggregate.swapped_key
            query_name = {entity: other, other: entity}.get(name, name) if other else name
            column, query_column = get_key_index(name), get_key_index(query_name)
        windows = aggregate.window, min(aggregate.recent_window, aggregate.window)
        constants = aggregate.category_key, aggregate.prior_rate, aggregate.prior_weight
        indices = feature_index, column, query_column
        rows.append((code, *indices, *windows, *constants, aggregate.time_unit))
    return np.array(sorted(rows, key=lambda row: (row[_COLUMN], row[_WINDOW])), np.float64)


@jit_kernel
def compute_query_features(
    matrix: Floats,
    arrays: IndexArrays,
    queries: Floats,
    key_index: int,
    lookback: float,
    parameters: Floats,
    label_delay: float,
    features: Array,
) -> None:
    """Fill the float32 `features` of `parameters`, whose aggregates share one `EntityIndex`.

    `queries` and `features` have a row for each query. `key_index` is the column of `queries` with
    the key to look up, and `lookback` is the longest window.
    """
    rows = arrays[3]
    for index in range(len(queries)):
        query, time = queries[index], queries[index, 0]
        key = get_key(query, key_index)
        if math.isnan(key):
            continue
        start, stop = find_segment(arrays, key)
        start = search_rows(matrix[0], rows, start, stop, _find_min_time(time, lookback))
        stop = search_rows(matrix[0], rows, start, stop, time - _compute_tolerance(time))
        _compute_features(matrix, rows[start:stop], query, parameters, label_delay, features[index])


@jit_kernel
def _compute_features(
    matrix: Floats,
    rows: Array,
    query: Floats,
    parameters: Floats,
    label_delay: float,
    features: Array,
) -> None:
    """Fill the `features` of one query, given its entity's earlier `rows` in time order."""
    time, times, cells = query[0], np.empty(len(rows)), np.empty(len(rows))
    _gather_cells(matrix[0], rows, times)
    cutoff = time + _compute_tolerance(time) - (label_delay - _compute_tolerance(label_delay))
    label_stop = _search_time(times, np.nextafter(cutoff, np.inf))
    gathered_column, mean_window, mean = -1, np.nan, np.nan  # shared by consecutive aggregates
    for index in range(len(parameters)):
        item = parameters[index]
        code, column, window = int(item[_STATISTIC]), int(item[_COLUMN]), item[_WINDOW]
        own_cell = query[int(item[_QUERY_COLUMN])]
        if column != gathered_column:
            gathered_column, mean_window = column, np.nan
            _gather_cells(matrix[column], rows, cells)
            if code < _DISTINCT_COUNT:
                sort_ties(times, np.array((0, len(rows))), cells)
        start = _find_start(times, time, window + (label_delay if code >= _POSITIVE_COUNT else 0))
        if code >= _POSITIVE_COUNT:
            matured = slice(start, label_stop)
            value = _compute_label_statistic(
                item, matrix[-1], rows[matured], times[matured], cells[matured], time, own_cell
            )
        elif code == _COUNT:
            value = len(rows) - start
        elif code > _COUNT:
            value = time - times[start if code == _AGE else -1] if start < len(rows) else np.nan
        elif code == _DISTINCT_COUNT:
            value = _count_distinct(cells[start:])
        elif code == _CATEGORY_COUNT:
            value = _count_matches(cells[start:], item[_CATEGORY_KEY])
        elif code == _FAMILIARITY:
            value = _count_matches(cells[start:], own_cell) / (len(rows) - start)
            value = np.nan if math.isnan(own_cell) else value
        elif code == _LAST:
            value = np.nan
            if start < len(rows):
                value = reduce_window(MEAN, times, cells, _search_time(times, times[-1]), times[-1])
        elif code < _LAST and code != MEAN:
            value = reduce_window(code, times, cells, start, _find_pivot(time, window))
        else:
            if window != mean_window:
                mean_window = window
                mean = reduce_window(MEAN, times, cells, start, _find_pivot(time, window))
            value = (
                mean if code == MEAN else _compute_ratio(item, times, cells, time, own_cell, mean)
            )
        value /= item[_TIME_UNIT]
        value = np.nan if math.isnan(value) else max(-_MAX_FLOAT32, min(value, _MAX_FLOAT32))
        features[int(item[_FEATURE])] = value


@jit_subroutine
def _gather_cells(column: Floats, rows: Array, cells: Floats) -> None:
    for index in range(len(rows)):
        cells[index] = column[rows[index]]


@jit_subroutine
def _compute_label_statistic(
    item: Floats,
    labels: Floats,
    rows: Array,
    times: Floats,
    cells: Floats,
    time: float,
    own_cell: float,
) -> float:
    """Summarize `labels[rows]`. If `item` has a column, only the rows with `own_cell` count."""
    has_column = item[_COLUMN] >= 0
    if has_column and math.isnan(own_cell):
        return np.nan
    positive_count, labeled_count, positive_time = 0, 0, np.nan
    for index in range(len(rows)):
        if not has_column or cells[index] == own_cell:
            label = labels[rows[index]]
            labeled_count += not math.isnan(label)
            if label == 1:
                positive_count, positive_time = positive_count + 1, times[index]
    if item[_STATISTIC] == _POSITIVE_RATE:
        weight = item[_PRIOR_WEIGHT]
        return (positive_count + weight * item[_PRIOR_RATE]) / (labeled_count + weight)
    return positive_count if item[_STATISTIC] == _POSITIVE_COUNT else time - positive_time


@jit_subroutine
def _compute_ratio(
    item: Floats, times: Floats, values: Floats, time: float, own_value: float, mean: float
) -> float:
    """Divide the query's own value, or a summary of the recent `values`, by their `mean`."""
    if mean == 0:
        return np.nan
    if item[_STATISTIC] == _MEAN_RATIO:
        return np.nan if math.isinf(own_value) else own_value / mean
    reduction, window = MAX if item[_STATISTIC] == _RECENT_MAX_RATIO else MEAN, item[_RECENT_WINDOW]
    start = _find_start(times, time, window)
    return reduce_window(reduction, times, values, start, _find_pivot(time, window)) / mean


@jit_subroutine
def _count_matches(keys: Floats, key: float) -> int:
    count = 0
    for index in range(len(keys)):
        count += keys[index] == key
    return count


@jit_kernel
def _count_distinct(keys: Floats) -> int:
    slot_count = 1
    while slot_count <= 2 * len(keys):
        slot_count *= 2
    slots = np.empty(slot_count, np.int32)
    slots.fill(-1)
    return find_codes(keys, True, slots, np.empty(len(keys)), np.empty(len(keys), np.int64))


@jit_subroutine
def _compute_tolerance(time: float) -> float:
    return min(abs(time) * RELATIVE_TOLERANCE, MAX_TOLERANCE)


@jit_subroutine
def _find_start(times: Floats, time: float, lookback: float) -> int:
    """Return the index of the first of `times` within `lookback` of a query at `time`."""
    return _search_time(times, _find_min_time(time, lookback))


@jit_subroutine
def _find_min_time(time: float, lookback: float) -> float:
    return time - _compute_tolerance(time) - (lookback + _compute_tolerance(lookback))


@jit_subroutine
def _find_pivot(time: float, window: float) -> float:
    if 0 < window < np.inf:
        return np.floor((time - _compute_tolerance(time)) / window) * window
    return -np.inf


@jit_subroutine
def _search_time(times: Floats, threshold: float) -> int:
    """Return the number of sorted `times` below `threshold`."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[middle] < threshold else (low, middle)
    return low
