"""Discard candidates that are constant, redundant or grow with the calendar. No label is used."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Array, Floats
from rarefit.data.schema.history_spec import Aggregate

_SAMPLE_ROW_COUNT = 20_000
# These grow with the age of the log and with its volume, unless new entities replace old ones.
_CUMULATIVE_STATISTICS = frozenset({"count", "age", "sum", "distinct_count", "category_count"})
_MAX_GROWTH = 0.65  # the probability that a value of the last third exceeds one of the middle third


def screen_candidates(aggregates: Sequence[Aggregate], values: Array, times: Floats) -> list[int]:
    """Return the indices of the `aggregates` to keep. `values` has a column for each."""
    order = np.argsort(times, kind="stable")[:: len(times) // _SAMPLE_ROW_COUNT + 1]
    _, middle_rows, last_rows = np.array_split(order, 3)
    has_periods = len(last_rows) and np.median(times[last_rows]) > np.median(times[middle_rows])
    indices, seen_hashes = [], set()
    for index, aggregate in enumerate(aggregates):
        column = np.nan_to_num(values[:, index], nan=-np.inf)
        column_hash = hash(column.tobytes())
        if column.min() == column.max() or column_hash in seen_hashes:
            continue
        is_cumulative = aggregate.statistic in _CUMULATIVE_STATISTICS
        if is_cumulative and has_periods:
            growth = _measure_growth(column[middle_rows], column[last_rows])
            if growth > _MAX_GROWTH:
                continue
        seen_hashes.add(column_hash)
        indices.append(index)
    return indices


def _measure_growth(earlier: Array, later: Array) -> float:
    """Return the probability that a `later` value exceeds an `earlier` one; a tie counts half."""
    earlier = np.sort(earlier)
    ranks = np.searchsorted(earlier, later, "left") + np.searchsorted(earlier, later, "right")
    return float(ranks.mean() / (2 * len(earlier)))
