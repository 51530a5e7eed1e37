"""Detection of a replacement table that parses, but is truncated or still being written."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.schema import EventSource
from rarefit.errors import DataError

_SAMPLE_SIZE = 1000
_MIN_KEPT_SHARE = 0.9  # of the rows in the period that both versions cover
_RESTART_HINT = "If that is intended, restart the server."  # in the message, to be logged


@dataclass(frozen=True, eq=False)
class TableExtent:
    """How many rows a table has up to each time."""

    name: str
    time_scale: tuple[str, float]  # the time column, and its units per day
    times: Floats  # every `step`-th of the sorted times
    step: int
    max_time: float

    @classmethod
    def from_times(cls, name: str, source: EventSource, times: Floats) -> Self:
        times = np.sort(times[np.isfinite(times)])
        step, max_time = max(1, len(times) // _SAMPLE_SIZE), times.max(initial=-np.inf)
        scale = source.time_column, source.units_per_day
        return cls(name, scale, times[::step].copy(), step, float(max_time))

    @property
    def end_time(self) -> float:
        """The latest time except for the last 0.1% of the rows, which may be misdated."""
        return float(self.times[-2:].min()) if len(self.times) else -np.inf

    def check_replacement(self, other: TableExtent) -> None:
        """Raise DataError if `other` lacks rows of this table, other than the oldest."""
        if not len(self.times) or self.time_scale != other.time_scale:
            return
        if other.max_time < self.end_time:
            raise DataError(f"{other.name} ends earlier than the version in use. {_RESTART_HINT}")
        start = max(self.times[0], other.times[0])
        row_count, other_count = (item._count_rows(start, self.max_time) for item in (self, other))
        if other_count + other.step + self.step - 2 < _MIN_KEPT_SHARE * row_count:
            raise DataError(
                f"{other.name} has only {other_count / row_count:.0%} as many rows as the version "
                f"in use, over the same period. {_RESTART_HINT}"
            )

    def _count_rows(self, start: float, end: float) -> int:
        return self.step * int(np.count_nonzero((self.times >= start) & (self.times <= end)))
