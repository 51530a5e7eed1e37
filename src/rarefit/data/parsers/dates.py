"""Parsing and formatting of dates, which are represented as days since 1970-01-01.

A time of day without a date is a fraction of day 0.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.java_dates import convert_to_iso
from rarefit.data.parsers.numbers import ParsedColumn, get_missing_tokens
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.zones import DATE_ONLY, ZoneLabels, get_offset, normalize_zone
from rarefit.data.time_units import SECONDS_PER_DAY

TIME_OF_DAY = ParseFormat(order="clock")  # the format of a column of times without dates
DATE_ORDERS = ("dmy", "mdy", "ymd")
MONTH_ABBREVIATIONS = (
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)
_PROBE_SIZE = 64  # cells that are checked before a whole column is cast

# Regex fragments. The groups y, m, d, H, M and S are the fields that strftime names alike.
_MONTH_NAME = (
    "(?P<month_name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_ZONE = r"(?P<zone>(?:[a-z]{1,4})?[+-]\d\d?(?::?\d\d)?|[a-z]{1,4})"
_AFTER_HOUR = r"(?P<M>\d\d)(?:[:.](?P<S>\d\d(?:[.,]\d+)?))?(?: ?(?P<am_pm>[ap])\.?m\.?)?"
_TIME_SUFFIX = rf"(?:(?:t|:|,? +)(?P<H>\d\d?)[:.]{_AFTER_HOUR}(?: ?{_ZONE})?)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"

# Regexes of whole cells.
UNAMBIGUOUS_DATES = (
    rf"(?P<y>\d{{4}})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME_SUFFIX}",  # 2024-01-31
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH_NAME}[-/ ,]*{_YEAR}{_TIME_SUFFIX}",  # 31 Jan 2024
    rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY}[-/ ,]+{_YEAR}{_TIME_SUFFIX}",  # Jan 31, 2024
    r"(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)",  # 2024-01
    rf"{_MONTH_NAME}[- ](?P<y>\d{{4}})",  # Jan 2024
)
AMBIGUOUS_DATE = rf"(?P<d>\d\d?)[-/.] ?(?P<m>\d\d?)[-/.] ?{_YEAR}{_TIME_SUFFIX}"  # 01/02/24
_MONTH_AND_SHORT_YEAR = rf"{_MONTH_NAME}(?:-| ?')(?P<y>\d\d)"  # Jan-24
_CLOCK_TIME = rf"(?P<H>[01]?\d|2[0-4]):{_AFTER_HOUR}"  # 23:59
_ELAPSED_TIME = r"(?P<elapsed_hours>\d+):(?P<M>\d\d):(?P<S>\d\d(?:[.,]\d+)?)"  # 27:15:00

# Compiling it takes 5 ms, so that is left to the cache of `re`.
DATE_REGEX = "(?i)" + re.sub(r"\?P<\w+>", "?:", "|".join([*UNAMBIGUOUS_DATES, AMBIGUOUS_DATE]))
MONTH_PATTERN = re.compile(_MONTH_AND_SHORT_YEAR, re.IGNORECASE)
TIME_PATTERN = re.compile(_CLOCK_TIME, re.IGNORECASE)


def parse_iso_dates(cells: StringArray) -> Floats | None:
    """Fast path: return None unless each cell is empty, or like 2024-01-31[ 23:59[:59]]."""
    iso_or_empty = r"|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
    if not arrow_arrays.match_pattern(cells[:_PROBE_SIZE], iso_or_empty).all():
        return None
    is_present = arrow_arrays.get_lengths(cells) > 0
    texts = cells if is_present.all() else arrow_arrays.take_rows(cells, is_present)
    try:
        timestamps = pc.cast(texts, pa.timestamp("s"))
    except pa.ArrowInvalid:
        return None
    days = np.full(len(cells), np.nan)
    days[is_present] = arrow_arrays.to_numpy(timestamps, np.int64) / SECONDS_PER_DAY
    return days


@dataclass(frozen=True, eq=False)
class DateParts:
    """Each cell's date fields, before the date order and century are known. NaN if not a date."""

    day: Floats
    month: Floats
    year: Floats
    seconds: Floats  # since midnight in UTC, or as written if the UTC offset is unknown
    has_short_year: Bools  # whether the year has two digits
    is_order_dependent: Bools  # as in 01/02/03; the fields above then assume the order dmy
    is_missing: Bools
    zones: ZoneLabels

    def apply_order(self, order: str) -> tuple[Floats, Floats, Floats]:
        """Return the years, months and days under `order`. Two-digit years are not expanded."""
        year, month, day, is_ambiguous = self.year, self.month, self.day, self.is_order_dependent
        if order == "mdy":
            return year, np.where(is_ambiguous, day, month), np.where(is_ambiguous, month, day)
        if order == "ymd":
            return np.where(is_ambiguous, day, year), month, np.where(is_ambiguous, year, day)
        return year, month, day

    def to_days(self, order: str, century: int) -> ParsedColumn:
        """Return days since 1970. A date that does not exist, such as 30 February, is invalid.

        A two-digit year falls in the hundred years that start with `century`.
        """
        year, month, day = self.apply_order(order)
        year = np.where(self.has_short_year, century + (year - century) % 100, year)
        epoch_months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64)
        month_start, next_month_start = (
            (epoch_months + step).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            for step in (0, 1)
        )
        exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= next_month_start - month_start)
        epoch_seconds = (month_start + day - 1) * SECONDS_PER_DAY + self.seconds
        days = np.where(exists, epoch_seconds / SECONDS_PER_DAY, np.nan)
        return ParsedColumn(days, np.flatnonzero(np.isnan(days) & ~self.is_missing))


def parse_date_parts(texts: StringArray, date_format: str) -> DateParts:
    """Parse trimmed `texts`.

    `date_format` is "clock" for times of day, a Java pattern from an ARFF header, or "" for any
    common format.
    """
    if date_format == TIME_OF_DAY.order:
        regexes = [_CLOCK_TIME, _ELAPSED_TIME]
    elif date_format:
        texts, regexes = convert_to_iso(texts, date_format), list(UNAMBIGUOUS_DATES)
    else:
        regexes = [*UNAMBIGUOUS_DATES, AMBIGUOUS_DATE, _MONTH_AND_SHORT_YEAR]
    fields, is_ambiguous = np.full((5, len(texts)), np.nan), np.zeros(len(texts), np.bool_)
    is_missing = arrow_arrays.is_in(texts, get_missing_tokens(()))
    unmatched_rows = np.flatnonzero(~is_missing)
    zone_labels, zone_codes = [DATE_ONLY], np.full(len(texts), -1, np.int32)
    for regex in regexes:
        if not len(unmatched_rows):
            break
        matches = pc.extract_regex(arrow_arrays.take_rows(texts, unmatched_rows), f"(?i)^{regex}$")
        if (is_match := arrow_arrays.to_mask(matches.is_valid())).any():
            groups = arrow_arrays.combine_chunks(arrow_arrays.take_rows(matches, is_match))
            rows, unmatched_rows = unmatched_rows[is_match], unmatched_rows[~is_match]
            fields[:, rows] = _parse_fields(groups)
            zone_codes[rows] = _encode_zones(groups, zone_labels)
            is_ambiguous[rows] = regex == AMBIGUOUS_DATE
    day, month, year, seconds, year_digits = fields
    zones = ZoneLabels(tuple(zone_labels), zone_codes)
    return DateParts(day, month, year, seconds, year_digits == 2, is_ambiguous, is_missing, zones)


def _parse_fields(groups: StringArray) -> list[Floats]:
    """Return the day, month, year, seconds and year digit count from one regex's `groups`."""
    group_names = {field.name for field in groups.type}

    def parse_group(
        name: str, default: float, parse: Callable[[str], float] = _parse_float
    ) -> Floats:
        if name not in group_names:
            return np.full(len(groups), float(default))
        texts, codes = arrow_arrays.dictionary_encode(groups.field(name))
        values = [parse(text.lower()) if text else default for text in texts.to_pylist()]
        return np.array(values, np.float64)[codes]

    if "month_name" in group_names:
        month = parse_group(
            "month_name", 0, lambda name: MONTH_ABBREVIATIONS.index(name.casefold()[:3]) + 1
        )
    else:
        month = parse_group("m", 1)
    hour, minute, second = parse_group("H", 0), parse_group("M", 0), parse_group("S", 0)
    pm_hours = parse_group("am_pm", -1, lambda letter: 12.0 * (letter == "p"))  # -1 if neither
    hour = np.where(pm_hours < 0, hour, hour % 12 + pm_hours)
    is_valid = (hour <= 24) & (minute < 60) & (second < 62)
    utc_offset = parse_group("zone", 0, lambda suffix: get_offset(normalize_zone(suffix)) or 0.0)
    seconds = (hour + parse_group("elapsed_hours", 0) - utc_offset) * 3600 + minute * 60 + second
    return [
        parse_group("d", 1),
        month,
        parse_group("y", 1970),
        np.where(is_valid, seconds, np.nan),
        parse_group("y", 4, len),
    ]


def _parse_float(text: str) -> float:
    return float(text.replace(",", "."))


def _encode_zones(groups: StringArray, labels: list[str]) -> Array:
    """Return each match's index in `labels`, which starts with DATE_ONLY and is extended."""
    if groups.type.get_field_index("zone") < 0:
        return np.zeros(len(groups), np.int32)
    suffixes, codes = arrow_arrays.dictionary_encode(groups.field("zone"))
    start = len(labels)
    labels.extend(map(normalize_zone, suffixes.to_pylist()))
    return np.where(arrow_arrays.get_lengths(groups.field("H")) > 0, start + codes, 0)


def format_iso_dates(days: Floats, with_time: bool) -> StringArray:
    """Format days since 1970 as ISO dates, with the time of day if `with_time`. NaN becomes ""."""
    seconds = np.round(np.nan_to_num(days) * SECONDS_PER_DAY).astype(np.int64)
    timestamps = arrow_arrays.from_numpy(seconds).view(pa.timestamp("s"))
    values = timestamps if with_time else pc.cast(timestamps, pa.date32(), safe=False)
    return arrow_arrays.select_where(np.isnan(days), "", pc.cast(values, pa.string()))


def format_date(days: float, parse_format: ParseFormat, with_time: bool) -> str:
    """Format one value like `format_iso_dates`, or as HH:MM:SS if `parse_format` is TIME_OF_DAY."""
    is_time_of_day = parse_format == TIME_OF_DAY
    text: str = format_iso_dates(np.array([days]), with_time or is_time_of_day)[0].as_py()
    return text[-len("HH:MM:SS") :] if is_time_of_day else text
