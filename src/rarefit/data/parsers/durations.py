"""Parsing of durations, such as `27:15:00`, `2 days 03:15:00` or `1h 30m`, into seconds."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.time_units import SECONDS_PER_DAY

_SECONDS = r"(?P<S>[0-5]\d(?:[.,]\d+)?)"
_REGEXES = (
    # pandas and datetime.timedelta. In `-1 days +23:00:00`, only the days are negative.
    rf"(?P<d>-?\d+) days?,? \+?(?P<H>\d\d?):(?P<M>[0-5]\d):{_SECONDS}",
    # 27:15:00 or 45:10
    rf"(?P<minus>-?)(?:(?P<H>\d+):(?P<M>[0-5]\d)|(?P<minutes>\d+)):{_SECONDS}",
    # 1h 30m
    r"(?P<minus>-?)(?:(?P<d>\d+) ?d(?:ays?)?,? ?)?(?:(?P<H>\d+) ?h(?:(?:ou)?rs?)?,? ?)?"
    r"(?:(?P<M>\d+) ?m(?:in(?:ute)?s?)?,? ?)?(?:(?P<S>\d+(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?",
    # ISO 8601: PT1H30M
    r"(?P<minus>-?)P(?:(?P<d>\d+)D)?T(?:(?P<H>\d+)H)?(?:(?P<M>\d+)M)?(?:(?P<S>\d+(?:\.\d+)?)S)?",
)
# By regex group name.
_SECONDS_PER_UNIT = {"d": SECONDS_PER_DAY, "H": 3600, "M": 60, "minutes": 60, "S": 1}
_ANY_DURATION = re.sub(r"\?P<\w+>", "?:", "|".join(_REGEXES))
DURATION_PATTERN = re.compile(rf"(?=.*\d)(?:{_ANY_DURATION})")


def parse_seconds(texts: StringArray) -> Floats:
    """Return the seconds of trimmed `texts`, or NaN for non-durations. 45:10 is 45 min 10 s."""
    seconds = np.full(len(texts), np.nan)
    unmatched_rows = np.flatnonzero(arrow_arrays.match_pattern(texts, r".*\d.*"))
    for regex in _REGEXES:
        if len(unmatched_rows):
            unmatched_texts = arrow_arrays.take_rows(texts, unmatched_rows)
            seconds[unmatched_rows] = _extract_seconds(unmatched_texts, regex)
            unmatched_rows = unmatched_rows[np.isnan(seconds[unmatched_rows])]
    return seconds


def _extract_seconds(texts: StringArray, regex: str) -> Floats:
    """Return the seconds of the `texts` that match `regex`, and NaN for the others."""
    groups = arrow_arrays.combine_chunks(pc.extract_regex(texts, f"^{regex}$"))
    seconds = np.where(arrow_arrays.to_mask(groups.is_valid()), 0.0, np.nan)
    for name, unit_seconds in _SECONDS_PER_UNIT.items():
        if f"<{name}>" in regex:
            counts = pc.replace_substring(groups.field(name), ",", ".")
            counts = arrow_arrays.select_where(arrow_arrays.get_lengths(counts) == 0, "0", counts)
            seconds += unit_seconds * arrow_arrays.to_numpy(
                pc.cast(counts, pa.float64()), np.float64
            )
    if "<minus>" in regex:
        seconds[arrow_arrays.get_lengths(groups.field("minus")) > 0] *= -1
    return seconds
