"""Cut dates into calendar periods, such as weeks or months."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.time_units import MILLISECONDS_PER_DAY

_FIRST_MONDAY = 4  # 1970-01-05, in days since 1970


@dataclass(frozen=True)
class CalendarUnit:
    """A period of `length` NumPy `datetime64` units, of which one starts at `offset`."""

    numpy_unit: str
    length: int = 1
    offset: int = 0
    format_start: Callable[[np.datetime64], str] = str


def _format_week(start: np.datetime64) -> str:
    return f"{start} to {start + np.timedelta64(6, 'D')}"


def _format_quarter(start: np.datetime64) -> str:
    return f"{start.astype('datetime64[Y]')} Q{start.astype(np.int64) % 12 // 3 + 1}"


def _format_decade(start: np.datetime64) -> str:
    return f"{start} to {start + np.timedelta64(9, 'Y')}"


_UNITS = (  # shortest first
    CalendarUnit("h", format_start=lambda start: f"{str(start).replace('T', ' ')}:00"),
    CalendarUnit("D"),
    CalendarUnit("D", 7, _FIRST_MONDAY, _format_week),
    CalendarUnit("M"),
    CalendarUnit("M", 3, format_start=_format_quarter),
    CalendarUnit("Y"),
    CalendarUnit("Y", 10, format_start=_format_decade),
)


def assign_calendar_periods(days: Floats, max_period_count: int) -> tuple[Ints, tuple[str, ...]]:
    """Return each row's period, from 0, and the name of each period that has rows.

    `days` count from 1970. The unit is the shortest of hour, day, week (from Monday), month,
    quarter, year and decade that gives at most `max_period_count` periods.
    """
    instants = np.rint(days * MILLISECONDS_PER_DAY).astype(np.int64).astype("datetime64[ms]")
    for unit in _UNITS:
        if unit.numpy_unit == "h" and not (days % 1).any():
            continue
        dtype = f"datetime64[{unit.numpy_unit}]"
        counts = instants.astype(dtype).astype(np.int64)
        starts, periods = np.unique(
            counts - (counts - unit.offset) % unit.length, return_inverse=True
        )
        if len(starts) <= max_period_count:
            break
    return periods, tuple(map(unit.format_start, starts.astype(dtype)))
