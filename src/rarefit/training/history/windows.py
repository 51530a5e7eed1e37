"""Choose the windows of an entity's aggregates from the intervals between its events."""

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.history_names import choose_time_unit
from rarefit.data.time_units import SECONDS_PER_DAY

_SHORT_WINDOW_SECONDS = np.array([1, 10, 60, 600, 3600, 6 * 3600])
_DAY_WINDOWS = np.append(_SHORT_WINDOW_SECONDS / SECONDS_PER_DAY, [1, 3, 7, 30, 90, 365, 1095])
_UNITLESS_WINDOWS = np.array([float(f"{m}e{power}") for power in range(-6, 19) for m in (1, 3)])
_MAX_WINDOW_COUNT = 4


def choose_elapsed_unit(intervals: Floats, is_in_days: bool) -> float:
    """Return the `Aggregate.time_unit` for an entity with these `intervals`, which may be NaN."""
    intervals = intervals[~np.isnan(intervals)]
    return choose_time_unit(float(np.median(intervals))) if is_in_days and len(intervals) else 1.0


def choose_windows(
    intervals: Floats, max_window: float, is_in_days: bool, min_occupied_share: float = 0.03
) -> tuple[float, ...]:
    """Return round windows up to `max_window`, in ascending order and spread on a log scale.

    `intervals` has the time since each row's previous event, or NaN without one. The shortest
    window is the first that holds an event for `min_occupied_share` of the rows that have one.
    """
    intervals = intervals[~np.isnan(intervals)]
    if not len(intervals):
        return ()
    windows = _DAY_WINDOWS if is_in_days else _UNITLESS_WINDOWS
    windows = windows[windows <= max_window]
    shortest = np.quantile(intervals, min_occupied_share) * (1 - 1e-4)  # for float32 rounding
    windows = windows[min(np.searchsorted(windows, shortest), len(windows) - 1) :]
    indices = np.linspace(0, len(windows) - 1, min(len(windows), _MAX_WINDOW_COUNT))
    return tuple(windows[np.rint(indices).astype(np.int64)].tolist())
