"""The periods that a set of event times covers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Floats

_NO_TIMES = np.empty(0)


def sort_finite_times(times: Floats) -> Floats:
    """Return the finite `times` in ascending order; a view, if they are sorted."""
    if not (times[1:] >= times[:-1]).all():
        times = np.sort(times)
    return times[times.searchsorted(-np.inf, "right") : times.searchsorted(np.inf)]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sorted, disjoint intervals. Times at most `tolerance` apart are in the same interval."""

    tolerance: float
    starts: Floats
    ends: Floats

    @classmethod
    def from_times(cls, times: Floats, tolerance: float) -> Self:
        times = sort_finite_times(times)
        return cls.from_sorted(times, times, tolerance)

    @classmethod
    def from_union(cls, timelines: Iterable[Timeline], tolerance: float) -> Self:
        timelines = list(timelines)
        starts = np.concatenate([_NO_TIMES, *(timeline.starts for timeline in timelines)])
        ends = np.concatenate([_NO_TIMES, *(timeline.ends for timeline in timelines)])
        order = np.argsort(starts)
        return cls.from_sorted(starts[order], np.maximum.accumulate(ends[order]), tolerance)

    @classmethod
    def from_sorted(cls, starts: Floats, ends: Floats, tolerance: float) -> Self:
        if not len(starts):
            return cls(tolerance, _NO_TIMES, _NO_TIMES)
        gaps = np.flatnonzero(starts[1:] - ends[:-1] > tolerance)
        return cls(tolerance, starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)])

    def __len__(self) -> int:
        return len(self.starts)

    def contains_time(self, time: float) -> bool:
        index = int(self.starts.searchsorted(time, "right")) - 1
        return index >= 0 and bool(time <= self.ends[index])

    def measure_until(self, times: Floats) -> Floats:
        """Return the total length of the intervals' parts before each of `times`."""
        if not len(self):
            return np.zeros(len(times))
        lengths = self.ends - self.starts
        indices = np.maximum(self.starts.searchsorted(times, "right") - 1, 0)
        partial_lengths = np.clip(times - self.starts[indices], 0, lengths[indices])
        return (np.cumsum(lengths) - lengths)[indices] + partial_lengths
