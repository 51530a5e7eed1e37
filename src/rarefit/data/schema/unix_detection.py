"""Detection of numeric columns that hold Unix times."""

import re

import numpy as np

from rarefit.data.parsers.unix_times import TICKS_PER_SECOND
from rarefit.data.schema import column_names
from rarefit.data.table.column import Column
from rarefit.data.time_units import MILLISECONDS_PER_DAY, SECONDS_PER_DAY

_TIME_WORD = re.compile(r"\w*(date|time|timestamp|datum)|ts|dt|epoch|unix|utc|at|on|created|when")
_DURATION_WORD = re.compile(r"duration|elapsed|latency|response|(up|run|life|down)time|cpu|wait")
# A column is "named" if its name has a time word; otherwise the limits are stricter.
_NAMED_RANGE = 6e8, 2.6e9  # seconds: 1989 to 2052
_UNNAMED_RANGE = 1.1e9, 2.1e9  # 2004 to 2036
_UNNAMED_SPAN_DAYS = 2, 8 * 365
_MIN_UNNAMED_VALUES = 20
_MIN_MAGNITUDE = 8e7  # just under one day in milliseconds
_MIN_DATE_MS = 3e11  # about ten years; smaller multiples of a day are durations


def is_unix_time(name: str, column: Column) -> bool:
    """Return whether a column's name and values, or its values alone, show Unix times."""
    numbers = column.parse_plain_numbers()
    if numbers is None:
        return False
    # Values from -1 to 1 are placeholders for a missing time.
    head = np.abs(numbers[:20])
    if ((head > 1) & (head < _MIN_MAGNITUDE)).any():
        return False
    numbers, words = numbers[np.abs(numbers) > 1], column_names.split_words(name)
    if (
        not len(numbers)
        or column_names.score_id_name(name)
        or any(map(_DURATION_WORD.fullmatch, words))
    ):
        return False
    has_time_name = any(map(_TIME_WORD.fullmatch, words))
    if not has_time_name and (
        len(np.unique(numbers[:1000])) < _MIN_UNNAMED_VALUES
        or column_names.is_measurement_name(name)
        or column_names.is_code_name(name)
        or column_names.is_record_name(name)
    ):
        return False
    # pandas writes dates, including dates of birth before 1970, as whole days in milliseconds.
    is_plausible = (
        bool(np.abs(numbers).max() > _MIN_DATE_MS) and not (numbers % MILLISECONDS_PER_DAY).any()
    )
    low, high = _NAMED_RANGE if has_time_name else _UNNAMED_RANGE
    for ticks_per_second in TICKS_PER_SECOND:
        if low * ticks_per_second <= numbers.min() and numbers.max() <= high * ticks_per_second:
            span_days = np.ptp(numbers) / ticks_per_second / SECONDS_PER_DAY
            has_whole_seconds = ticks_per_second > 1 and not (numbers % ticks_per_second).any()
            is_plausible |= has_time_name or has_whole_seconds
            is_plausible |= bool(_UNNAMED_SPAN_DAYS[0] <= span_days <= _UNNAMED_SPAN_DAYS[1])
    return is_plausible and column.unix_days is not None
