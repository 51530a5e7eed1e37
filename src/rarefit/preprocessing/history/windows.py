"""Kernels for sliding windows over events that are sorted by entity and time.

Query `i` has the events in `range(starts[i], stops[i])`. Neither bound ever decreases with `i`.
"""

import math

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

SUM, MEAN, STD, MAX = range(4)
_SEARCH_STRIDE, _SEARCH_BLOCK = 32, 4
# The number of values, their sum (for STD their mean, for MAX their maximum), and for STD the sum
# of their squared deviations.
type _Accumulator = tuple[float, float, float]


@no_alloc_kernel
def search_groups(
    times: Floats,
    offsets: Ints,
    query_times: Floats,
    query_offsets: Ints,
    shifts: Floats,
    indices: Ints,
) -> None:
    """Set `indices[j, i]` to the first event of query i's group from `query_times[i] - shifts[j]`.

    The searches for the shifts are interleaved, so that the CPU overlaps their latencies.
    """
    for group in range(len(offsets) - 1):
        first_query, stop = query_offsets[group], offsets[group + 1]
        for query in range(first_query, query_offsets[group + 1]):
            query_time = query_times[query]
            for shift in range(len(shifts)):
                start = offsets[group]
                if query > first_query:
                    start = indices[shift, np.uint64(query - 1)]
                index = _search_range(times, start, stop, query_time - shifts[shift])
                indices[shift, np.uint64(query)] = index


@no_alloc_kernel
def sort_ties(times: Floats, offsets: Ints, values: Floats) -> None:
    """Shell sort the `values` of each group's tied events, so that sums ignore the row order."""
    for group in range(len(offsets) - 1):
        start = offsets[group]
        while start < offsets[group + 1]:
            stop = start + 1
            while stop < offsets[group + 1] and times[stop] == times[start]:
                stop += 1
            gap = stop - start
            while gap > 1:
                gap = 1 if gap < 5 else (5 * gap - 1) // 11
                for source in range(start + gap, stop):
                    value, index = values[source], source
                    while index - gap >= start and _is_greater(values[index - gap], value):
                        values[index] = values[index - gap]
                        index -= gap
                    values[index] = value
            start = stop


@no_alloc_kernel
def reduce_windows(
    reduction: int,
    times: Floats,
    values: Floats,
    starts: Ints,
    pivot_times: Floats,
    stops: Ints,
    suffixes: Floats,
    results: Floats,
) -> None:
    """Reduce the finite `values` in each window, in amortized constant time (van Herk, 1992).

    Each window is accumulated outwards from its pivot time. Nothing is subtracted, so no value
    outside the window affects the rounding. `suffixes` is a work array of shape (len(values), 3).
    """
    pivot = suffix_start = prefix_stop = -1
    empty = suffix = prefix = (0.0, -math.inf if reduction == MAX else 0.0, 0.0)
    for query in range(len(starts)):
        start, stop = starts[query], stops[query]
        query_pivot = max(pivot, start)
        while query_pivot < stop and times[query_pivot] < pivot_times[query]:
            query_pivot += 1
        if query_pivot != pivot:
            pivot = suffix_start = prefix_stop = query_pivot
            suffix = prefix = empty
        while suffix_start > start:
            suffix_start -= 1
            suffix = _add_value(reduction, suffix, values[suffix_start])
            suffixes[suffix_start, 0] = suffix[0]
            suffixes[suffix_start, 1] = suffix[1]
            suffixes[suffix_start, 2] = suffix[2]
        while prefix_stop < stop:
            prefix = _add_value(reduction, prefix, values[prefix_stop])
            prefix_stop += 1
        left = empty
        if start < pivot:
            left = suffixes[start, 0], suffixes[start, 1], suffixes[start, 2]
        results[query] = _merge_accumulators(reduction, left, prefix)


@jit_subroutine
def reduce_window(
    reduction: int, times: Floats, values: Floats, start: int, pivot_time: float
) -> float:
    """Return what `reduce_windows` does for the one window `values[start:]`."""
    pivot = start
    while pivot < len(times) and times[pivot] < pivot_time:
        pivot += 1
    suffix = prefix = (0.0, -math.inf if reduction == MAX else 0.0, 0.0)
    for index in range(pivot - 1, start - 1, -1):
        suffix = _add_value(reduction, suffix, values[index])
    for index in range(pivot, len(values)):
        prefix = _add_value(reduction, prefix, values[index])
    return _merge_accumulators(reduction, suffix, prefix)


@no_alloc_kernel
def count_codes(
    codes: Ints,
    query_codes: Ints,
    starts: Ints,
    stops: Ints,
    counts: Ints,
    distinct_counts: Floats,
    match_counts: Floats,
) -> None:
    """Count each window's distinct codes, and its events with the query's code; -1 is missing.

    `counts` is a work array with a zero for each code.
    """
    start = stop = distinct_count = 0
    for query in range(len(starts)):
        for index in range(start, min(starts[query], stop)):
            if codes[index] >= 0:
                counts[codes[index]] -= 1
                distinct_count -= counts[codes[index]] == 0
        for index in range(max(starts[query], stop), stops[query]):
            if codes[index] >= 0:
                distinct_count += counts[codes[index]] == 0
                counts[codes[index]] += 1
        start, stop = starts[query], stops[query]
        distinct_counts[query] = distinct_count
        match_counts[query] = counts[query_codes[query]] if query_codes[query] >= 0 else 0


@jit_subroutine
def _search_range(times: Floats, index: int, stop: int, threshold: float) -> int:
    """Return the first index from `index` on whose time is at least `threshold`, or `stop`."""
    while index + _SEARCH_BLOCK <= stop:
        # Counting within a block avoids a mispredicted branch for most queries.
        step = 0
        for offset in range(_SEARCH_BLOCK):
            step += times[np.uint64(index + offset)] < threshold
        index += step
        if step < _SEARCH_BLOCK:
            return index
        while index + _SEARCH_STRIDE < stop and times[index + _SEARCH_STRIDE] < threshold:
            index += _SEARCH_STRIDE
    while index < stop and times[index] < threshold:
        index += 1
    return index


@jit_subroutine
def _is_greater(left: float, right: float) -> bool:
    """Compare in a total order in which NaN is last."""
    return left > right or (math.isnan(left) and not math.isnan(right))


@jit_subroutine
def _add_value(reduction: int, accumulator: _Accumulator, value: float) -> _Accumulator:
    if not math.isfinite(value):
        return accumulator
    count, total, squares = accumulator
    if reduction == MAX:
        return count + 1, max(total, value + 0.0), squares  # adding 0.0 turns -0.0 into 0.0
    if reduction == STD:  # Welford's update
        mean = total + (value - total) / (count + 1)
        return count + 1, mean, squares + (value - total) * (value - mean)
    return count + 1, total + value, squares


@jit_subroutine
def _merge_accumulators(reduction: int, left: _Accumulator, right: _Accumulator) -> float:
    count = left[0] + right[0]
    if reduction == MEAN:
        return (left[1] + right[1]) / count
    if reduction == SUM:
        return left[1] + right[1]
    if reduction == MAX:
        return max(left[1], right[1]) if count > 0 else math.nan
    difference = right[1] - left[1]
    squares = left[2] + right[2] + left[0] * right[0] / count * difference * difference
    return math.sqrt(squares / (count - 1)) if count > 1 else math.nan
