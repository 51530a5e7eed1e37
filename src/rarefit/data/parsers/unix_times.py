"""Unix times in seconds, milliseconds, microseconds or nanoseconds."""

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.time_units import SECONDS_PER_DAY

TICKS_PER_SECOND = 1.0, 1e3, 1e6, 1e9
_MIN_TICKS = 1e8  # smaller numbers are spreadsheet serial dates or yyyymmdd
_MAX_MEDIAN_SECONDS = 4.2e9  # the year 2103
_MAX_SECONDS = 253_402_300_800  # the year 10000
_SAMPLE_SIZE = 1000


def parse_unix_times(numbers: Floats) -> Floats | None:
    """Return days since 1970, or None unless `numbers` are Unix times. The median sets the unit."""
    ticks = numbers[np.abs(numbers) > 1]  # 0 and -1 are common placeholders
    if not len(ticks):
        return None if (numbers > 0).any() else numbers / SECONDS_PER_DAY
    sample = ticks[:: len(ticks) // _SAMPLE_SIZE + 1]
    median = np.median(np.abs(sample))
    rate = next((rate for rate in TICKS_PER_SECOND if median <= _MAX_MEDIAN_SECONDS * rate), None)
    if rate is None or median < _MIN_TICKS or np.abs(ticks).max() > _MAX_SECONDS * rate:
        return None
    return None if _are_calendar_digits(sample) else numbers / (SECONDS_PER_DAY * rate)


def _are_calendar_digits(numbers: Floats) -> bool:
    """Return whether all are yyyymmddHH, yyyymmddHHMM or yyyymmddHHMMSS, from 1980 to 2099."""
    for scale in 1, 1e2, 1e4:
        year, month, day, hour = (numbers // (scale * 100**power) for power in (3, 2, 1, 0))
        is_valid = (year >= 1980) & (year < 2100) & (hour % 100 < 24)
        if (is_valid & ((month - 1) % 100 < 12) & ((day - 1) % 100 < 31)).all():
            return True
    return False
