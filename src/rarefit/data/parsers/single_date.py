"""Parsing of one date with the grammar of `dates`, whose Arrow regexes take 7 ms to compile."""

import re
from datetime import date
from functools import cache

from rarefit.data.parsers.dates import AMBIGUOUS_DATE, MONTH_ABBREVIATIONS, UNAMBIGUOUS_DATES
from rarefit.data.parsers.zones import DATE_ONLY, get_offset, normalize_zone
from rarefit.data.time_units import SECONDS_PER_DAY

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def parse_date(text: str, order: str, century: int) -> tuple[float, str]:
    """Return the days since 1970 and the zone label that `parse_date_parts` gives `text`.

    Raise ValueError if it is not a date, or if it needs an `order` other than dmy or mdy.
    """
    *unambiguous_patterns, ambiguous_pattern = _compile_patterns()
    match = next(filter(None, (pattern.fullmatch(text) for pattern in unambiguous_patterns)), None)
    if not match and not (order in ("dmy", "mdy") and (match := ambiguous_pattern.fullmatch(text))):
        raise ValueError(text)
    groups = {name: value.lower() for name, value in match.groupdict().items() if value}
    year, month, day = int(groups["y"]), int(groups.get("m", 1)), int(groups.get("d", 1))
    if month_name := groups.get("month_name"):
        month = MONTH_ABBREVIATIONS.index(month_name[:3]) + 1
    if match.re is ambiguous_pattern and order == "mdy":
        month, day = day, month
    if len(groups["y"]) == 2:
        year = century + (year - century) % 100
    if "H" not in groups:
        return float(count_days(date(year, month, day))), DATE_ONLY
    hour, minute = int(groups["H"]), int(groups["M"])
    second = float(groups.get("S", "0").replace(",", "."))
    if am_pm := groups.get("am_pm"):
        hour = hour % 12 + 12 * (am_pm == "p")
    if hour > 23 or minute > 59 or second >= 60:
        raise ValueError(text)
    label = normalize_zone(groups.get("zone", ""))
    seconds = (hour - (get_offset(label) or 0.0)) * 3600 + minute * 60 + second
    return (count_days(date(year, month, day)) * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY, label


def count_days(day: date) -> int:
    """Return the whole days from 1970-01-01 to `day`."""
    return day.toordinal() - _EPOCH_ORDINAL


@cache
def _compile_patterns() -> list[re.Pattern[str]]:
    regexes = *UNAMBIGUOUS_DATES, AMBIGUOUS_DATE
    return [re.compile(regex, re.ASCII | re.IGNORECASE) for regex in regexes]
