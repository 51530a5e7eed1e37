"""Parsing of ranges, bounds and durations in mixed units, each into one number.

A range, such as `31 to 35` or `[70-80)`, is its midpoint. A bound, such as `<25` or `5+`, lies
slightly beyond its limit, so that `10 years`, `10+ years` and `over 10 years` are in that order. A
cell's value never depends on other cells, so one that is first seen in scoring keeps its rank.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from rarefit.data.parsers import units
from rarefit.data.parsers.amounts import parse_pattern
from rarefit.data.parsers.dates import MONTH_ABBREVIATIONS

MAX_CELL_LENGTH = 60  # characters
# `None` is absent: it is Python's missing value, which pandas also reads as NaN.
ZERO_WORDS = frozenset(
    {"none", "NONE"}
    | {
        spelling
        for word in ("never", "new", "newborn", "zero")
        for spelling in (word, word.title(), word.upper())
    }
)
# The distance of a bound's value from its limit, as a share of the limit.
_INCLUSIVE_MARGIN, _EXCLUSIVE_MARGIN = 0.05, 0.1
_DASH = "[-\u2013\u2014]"
_NUMBER = r"\d+(?:[.,]\d+)?"
_UPWARD, _DOWNWARD = (
    "more|over|above|up|older|higher|greater|longer",
    "less|under|below|fewer|younger|lower",
)
# By pattern, the signed margin. In `55<=`, as OULAD writes it, the limit is the lower operand.
_BOUND_MARGINS = {
    re.compile(pattern, re.IGNORECASE): margin
    for pattern, margin in (
        (r"(?:<=|=<|≤|up ?to|at most) ?(?P<limit>.+)", -_INCLUSIVE_MARGIN),
        (r"(?:>=|=>|≥|at least) ?(?P<limit>.+)", _INCLUSIVE_MARGIN),
        (rf"(?:<|under|below|(?:{_DOWNWARD}) than) ?(?P<limit>.+)", -_EXCLUSIVE_MARGIN),
        (rf"(?:>|over|above|(?:{_UPWARD}) than) ?(?P<limit>.+)", _EXCLUSIVE_MARGIN),
        (r"(?P<limit>.+?) ?(?:<=|≤)", _INCLUSIVE_MARGIN),
        (r"(?P<limit>.+?) ?<", _EXCLUSIVE_MARGIN),
        (rf"(?P<limit>.+?) (?:or|and|&) (?:{_DOWNWARD})(?P<unit> \D+)?", -_INCLUSIVE_MARGIN),
        (
            rf"(?P<limit>.+?)(?: ?\+| plus| (?:or|and|&) (?:{_UPWARD}))(?P<unit> ?[^\d+]+)?",
            _INCLUSIVE_MARGIN,
        ),
        # The outer bins of Weka and pandas.cut.
        (rf"\(-inf(?:, ?|{_DASH})(?P<limit>.+)[)\]]", -_INCLUSIVE_MARGIN),
        (rf"[(\[](?P<limit>.+?)(?:, ?|{_DASH})inf[)\]]", _EXCLUSIVE_MARGIN),
    )
}
_WORDED_RANGES = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:from )?(?P<low>.+?) to (?:under |less than |<)?(?P<high>.+)",
        r"between (?P<low>.+?) and (?P<high>.+)",
        r"(?P<low>.+?) ?(?:<=?|≤) ?(?:[a-z]|\.\.\.) ?(?:<=?|≤) ?(?P<high>.+)",  # 1<=X<4
    )
)
_SYMBOLIC_RANGES = tuple(
    re.compile(pattern)
    for pattern in (
        rf"[(\[](?P<low>.+?)(?:, |; ?| ?{_DASH} ?)(?P<high>.+)[)\]]",
        r"[(\[](?P<low>[^,]+),(?P<high>[^,]+)[)\]]",  # as R's cut writes them
        rf"(?P<low>.+?) ?{_DASH} ?<?(?P<high>.+)",
    )
)
# A range that a spreadsheet took for a date: `10-20` becomes `Oct-20`, and `5-9` `09-May`.
_MONTH = "|".join(MONTH_ABBREVIATIONS)
_SPREADSHEET_DATE = re.compile(
    rf"(?P<month>{_MONTH})-(?P<year>\d\d)|(?P<day>\d\d?)-(?P<later_month>{_MONTH})"
)
_DURATION_TERM = re.compile(rf"({_NUMBER}) ?([^\W\d_]+)\.?(?:,? and |,? ?)")


@dataclass(frozen=True)
class Range:
    """A parsed cell. `low` equals `high` for a single quantity, and for a bound's limit."""

    low: float
    high: float
    unit: str = ""
    margin: float = 0.0  # of a bound: negative if the value is below the limit
    is_ambiguous: bool = False  # whether it has the form of a code or a list too: 10-20, [1, 2]

    def convert_to(self, unit: str) -> Range | None:
        """Return the range in `unit`, or None if its own unit is of another dimension."""
        if (factor := units.get_approximate_factor(self.unit, unit)) is None:
            return None
        return Range(self.low * factor, self.high * factor, unit, self.margin, self.is_ambiguous)

    @property
    def value(self) -> float:
        midpoint = self.low / 2 + self.high / 2
        return midpoint + self.margin * (abs(midpoint) or 1)


def parse_range_value(text: str, decimal_mark: str, unit: str) -> float:
    """Return the number that represents the trimmed cell `text` in `unit`, or NaN."""
    parsed = parse_range(text, decimal_mark)
    converted = parsed and parsed.convert_to(unit)
    return converted.value if converted else math.nan


@lru_cache(maxsize=4096)
def parse_range(text: str, decimal_mark: str) -> Range | None:
    """Parse a quantity, a bound, a range or one of `ZERO_WORDS`. Return None for other text."""
    if text in ZERO_WORDS:
        return Range(0, 0)
    if len(text) > MAX_CELL_LENGTH:
        return None
    text = " ".join(text.split())
    for pattern, margin in _BOUND_MARGINS.items():
        if match := pattern.fullmatch(text):
            suffix = match.groupdict().get("unit") or ""
            if limit := _parse_quantity(match["limit"] + suffix, decimal_mark):
                return Range(limit.low, limit.high, limit.unit, margin)
    for pattern in (*_WORDED_RANGES, *_SYMBOLIC_RANGES):
        if (match := pattern.fullmatch(text)) and (
            parsed := _parse_limits(match, decimal_mark, is_worded=pattern in _WORDED_RANGES)
        ):
            return parsed
    if match := _SPREADSHEET_DATE.fullmatch(text.lower()):
        month, number = match["month"] or match["later_month"], match["day"] or match["year"]
        low, high = sorted((MONTH_ABBREVIATIONS.index(month) + 1, int(number)))
        return Range(low, high, is_ambiguous=True) if low < high else None
    return _parse_quantity(text, decimal_mark)


def _parse_limits(match: re.Match[str], decimal_mark: str, is_worded: bool) -> Range | None:
    """Return the range from the group `low` to the group `high`, unless they descend."""
    low, high = (_parse_quantity(match[group], decimal_mark) for group in ("low", "high"))
    if not (low and high):
        return None
    unit = high.unit or low.unit
    if units.SCALED in (low.unit, high.unit):  # `$10-20k` has the unit of its other limit
        unit = max(low.unit, high.unit, key=lambda name: (name not in ("", units.SCALED), name))
    low, high = low.convert_to(unit), high.convert_to(unit)
    if not (low and high):
        return None
    # In `10-20k`, the suffix scales both limits; in `500-1k`, only its own.
    high_pattern = parse_pattern(match["high"], decimal_mark)
    scale = abs(high_pattern.scale) if high_pattern else 1
    minimum = low.low * scale if 0 < low.low * scale < high.high else low.low
    if minimum >= high.high:
        return None
    return Range(minimum, high.high, unit, is_ambiguous=not (is_worded or unit))


def _parse_quantity(text: str, decimal_mark: str) -> Range | None:
    """Parse a number with an optional unit, or a duration of several terms: `1 yr 6 mo`."""
    text = re.sub(r"(?i) old$", "", text.strip())
    if pattern := parse_pattern(text, decimal_mark):
        digits = re.sub(rf"[^\deE+\-{decimal_mark}]", "", pattern.number).replace(",", ".")
        value = float(digits or 0) * pattern.scale
        return Range(value, value, pattern.unit) if math.isfinite(value) else None
    terms = _DURATION_TERM.findall(text)
    if not terms or _DURATION_TERM.sub("", text):
        return None
    total, first_unit, previous_seconds = 0.0, "", math.inf
    for number, word in terms:
        unit = units.normalize_time_unit(word, follows_year=first_unit == "year")
        seconds = unit and units.get_approximate_factor(unit, "second")
        if not seconds or seconds >= previous_seconds:
            return None
        first_unit, previous_seconds = first_unit or unit, seconds
        factor = units.get_approximate_factor(unit, first_unit) or math.nan
        total += float(number.replace(",", ".")) * factor
    return Range(total, total, first_unit)
