"""Event times and durations as text, for the messages of the history checks."""

import numpy as np

from rarefit.data.schema.schema import HistorySpec
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.messages import format_count

_UNIT_SECONDS = {"day": SECONDS_PER_DAY, "hour": 3600, "minute": 60, "second": 1}


def format_event_time(spec: HistorySpec, time: float) -> str:
    own = spec.own
    kind = next(field.kind for field in own.schema.columns if field.name == own.time_column)
    if kind != "date" and not own.time_format:
        return f"{time * own.units_per_day:.15g}"
    text = str(np.datetime64(round(time * SECONDS_PER_DAY), "s"))
    return text.removesuffix("T00:00:00").replace("T", " ")


def format_event_duration(spec: HistorySpec, duration: float) -> str:
    if not spec.is_in_days:
        return f"{duration:.6g} time unit{'s' * (duration != 1)}"
    seconds = round(duration * SECONDS_PER_DAY, 3)
    unit = next((unit for unit, size in _UNIT_SECONDS.items() if seconds >= size), "second")
    count = round(seconds / _UNIT_SECONDS[unit], 1)
    return format_count(int(count), unit) if count.is_integer() else f"{count:,} {unit}s"
