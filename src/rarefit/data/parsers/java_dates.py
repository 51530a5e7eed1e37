"""Parsing of ARFF dates, whose patterns are those of Java's SimpleDateFormat.

Fields are named by their pattern letters, such as y (year), M (month), d (day of month), D (day of
year), w (week of year), W (week of month), F (weekday's occurrence in the month), E and u (weekday)
and a (AM/PM). Weeks follow Java's English locale: they start on Sunday, and week 1 contains
1 January.
"""

import re
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Bools, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.time_units import MILLISECONDS_PER_DAY

ISO_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
# A token of a pattern: a quoted literal (group 1), a run of one letter (group 2), or a character.
_TOKEN = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.", re.DOTALL)
_NUMERIC_LETTERS = "yYMLdDwWFuHkhKmsS"
_LETTER_ALIASES = str.maketrans("YLkhKZX", "yMHHHzz")
_MONTHS, _WEEKDAYS = "janfebmaraprmayjunjulaugsepoctnovdec", "sunmontuewedthufrisat"
_TEXT_REGEXES = {"a": "[ap]m", "z": r"[a-z]*[+-][\d:]+|[a-z]{1,4}", "G": "[a-z]{2,}"}
_NAME_REGEX = "[a-z]{3,}"  # of a month or a weekday
_EPOCH_WEEKDAY = 4  # 1970-01-01 was a Thursday, and Sunday is 0
_SHORT_YEAR_LOOKBACK = 80  # a two-digit year is in the century that began this many years ago


def convert_to_iso(texts: StringArray, pattern: str) -> StringArray:
    """Convert the `texts` that are valid dates under `pattern` to ISO. Leave the rest unchanged."""
    try:
        groups = arrow_arrays.combine_chunks(
            pc.extract_regex(texts, f"(?i)^{_build_regex(pattern)}$")
        )
    except pa.ArrowInvalid:  # the regex is too long to compile
        return texts
    is_match = arrow_arrays.to_mask(groups.is_valid())
    if not groups.type.num_fields or not is_match.any():
        return texts
    fields = _DateFields(groups)
    year = fields.parse_field("y", 1970)
    if "y" in fields and not re.search("yyy|YYY", pattern):
        year = _expand_short_years(fields, year, arrow_arrays.get_lengths(groups.field("y")) == 2)
    timestamps, is_valid = _compute_timestamps(fields, year)
    iso_texts = pc.cast(arrow_arrays.from_numpy(timestamps).view(pa.timestamp("ms")), pa.string())
    if "z" in fields:
        iso_texts = arrow_arrays.join_elementwise([iso_texts, groups.field("z")], " ")
    return arrow_arrays.select_where(is_match & is_valid, iso_texts, texts)


def format_epoch(pattern: str) -> str:
    """Format 1970-01-01 00:00 in `pattern`. It is the value of a date that a sparse row omits."""

    def format_token(token: re.Match[str]) -> str:
        letter, width = token[2], len(token[0])
        if letter is None:
            return _unquote_literal(token)
        if letter in "ML" and width > 2:
            return "Jan"
        texts = dict.fromkeys("yY", "70" if width == 2 else "1970") | dict.fromkeys("zZ", "+0000")
        texts |= {"E": "Thu", "u": "4", "a": "AM", "G": "AD", "X": "Z", "h": "12", "k": "24"}
        return texts.get(letter, ("1" if letter in "MLdDwWF" else "0").zfill(width))

    return _TOKEN.sub(format_token, pattern)


class _DateFields:
    """The regex groups of a column of dates, by pattern letter."""

    def __init__(self, groups: pa.StructArray) -> None:
        self._groups = groups

    def __contains__(self, letter: str) -> bool:
        return self._groups.type.get_field_index(letter) >= 0

    def parse_field(self, letter: str, default: int, parse: Callable[[str], int] = int) -> Ints:
        """Return each row's value of a field, or `default` where the field is absent."""
        if letter not in self:
            return np.full(len(self._groups), default)
        encoded = pc.dictionary_encode(
            self._groups.field(letter).fill_null(arrow_arrays.to_scalar(""))
        )
        texts = encoded.dictionary.to_pylist()
        values = [parse(text.lower()) if text else default for text in texts]
        return np.array(values, np.int64)[arrow_arrays.to_numpy(encoded.indices, np.int32)]


def _expand_short_years(fields: _DateFields, year: Ints, is_short: Bools) -> Ints:
    """Move each two-digit year into the century that began _SHORT_YEAR_LOOKBACK years ago."""
    now = np.datetime64(int(time.time()), "s").astype("datetime64[ms]")
    month_start = now.astype("datetime64[M]")
    earliest = month_start - np.timedelta64(12 * _SHORT_YEAR_LOOKBACK, "M") + (now - month_start)
    earliest_year = int(earliest.astype("datetime64[Y]").astype(np.int64)) + 1970
    year = np.where(is_short, earliest_year + (year - earliest_year) % 100, year)
    timestamps, _ = _compute_timestamps(fields, year)
    return year + 100 * (is_short & (timestamps < earliest.astype(np.int64)))


def _compute_timestamps(fields: _DateFields, year: Ints) -> tuple[Ints, Bools]:
    """Return milliseconds since 1970, and the mask of valid dates and times."""
    days, is_valid = _compute_days(fields, year)
    hour, minute, second = (fields.parse_field(letter, 0) for letter in "Hms")
    is_valid &= (hour <= 24) & (minute < 60) & (second < 62)
    if "a" in fields or "h" in fields:
        hour = hour % 12 + fields.parse_field("a", 0, lambda am_pm: 12 * (am_pm == "pm"))
    elif "k" in fields:
        hour = hour % 24
    seconds = (hour * 60 + minute) * 60 + second
    return days * MILLISECONDS_PER_DAY + seconds * 1000 + fields.parse_field("S", 0), is_valid


def _compute_days(fields: _DateFields, year: Ints) -> tuple[Ints, Bools]:
    """Return days since 1970, and the mask of valid dates."""
    month = fields.parse_field(
        "M", 1, lambda text: int(text) if text.isdigit() else _find_name(_MONTHS, text)
    )
    # The day or week is counted within a period, which is the year or the month.
    is_yearly = "M" not in fields or ("d" not in fields and ("D" in fields or "w" in fields))
    epoch_months = (year - 1970) * 12 + (0 if is_yearly else month - 1)
    period_start, period_end = (
        (epoch_months + step).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for step in (0, 12 if is_yearly else 1)
    )
    is_valid = (month >= 1) & (month <= 12)
    weekday = fields.parse_field("E", 1, lambda name: _find_name(_WEEKDAYS, name)) - 1
    weekday = fields.parse_field("u", 0) % 7 if "u" in fields else weekday
    start_weekday = (period_start + _EPOCH_WEEKDAY) % 7
    if "d" in fields or "D" in fields:
        days = period_start + fields.parse_field("d" if "d" in fields else "D", 1) - 1
    elif "w" in fields or "W" in fields:
        week_number = fields.parse_field("w" if "w" in fields else "W", 1)
        week_start = period_start - start_weekday + 7 * (week_number - 1)
        overlaps_period = (week_start + 6 >= period_start) & (week_start < period_end)
        return week_start + weekday, is_valid & overlaps_period & (weekday >= 0)
    elif "F" in fields or "E" in fields or "u" in fields:
        days = period_start + (weekday - start_weekday) % 7 + 7 * (fields.parse_field("F", 1) - 1)
    else:
        days = period_start
    return days, is_valid & (days >= period_start) & (days < period_end)


def _find_name(abbreviations: str, name: str) -> int:
    """Return the 1-based index of `name` in concatenated three-letter `abbreviations`, or 0."""
    offset = abbreviations.find(name[:3])
    return offset // 3 + 1 if offset % 3 == 0 else 0


def _unquote_literal(token: re.Match[str]) -> str:
    return (token[1] or token[0]).replace("''", "'")


def _build_regex(pattern: str) -> str:
    """Translate `pattern` to an RE2 regex with one named group per field.

    Every hour field is named H. An empty group named h (1-12) or k (1-24) marks its range.
    """
    tokens = list(_TOKEN.finditer(pattern))
    regex, group_names = "", set()
    for token, next_token in zip(tokens, [*tokens[1:], None], strict=False):
        letter, width = token[2], len(token[0])
        if letter is None:
            regex += "".join(f"\\x{{{ord(character):x}}}" for character in _unquote_literal(token))
            continue
        name = letter.translate(_LETTER_ALIASES)
        if _is_numeric_token(token):
            # The width matters only when another number follows without a separator.
            is_fixed_width = next_token is not None and _is_numeric_token(next_token)
            field = rf"\d{{{min(width, 9)}}}" if is_fixed_width else r"\d{1,4}"
        else:
            field = _TEXT_REGEXES.get(name, _NAME_REGEX)
        marker = f"(?P<{letter}>)" if letter in "hk" else ""
        regex += f" *(?:{field})" if name in group_names else f" *(?P<{name}>{field}){marker}"
        group_names.add(name)
    return regex


def _is_numeric_token(token: re.Match[str]) -> bool:
    letter, width = token[2], len(token[0])
    return letter is not None and letter in _NUMERIC_LETTERS and (letter not in "ML" or width < 3)
