"""Detect and read the time column, which orders the rows for walk-forward validation."""

import re
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.parsers.dates import MONTH_ABBREVIATIONS, TIME_OF_DAY
from rarefit.data.schema.column_names import (
    is_date_name,
    is_entity_name,
    is_measurement_name,
    split_words,
)
from rarefit.data.schema.schema import Schema
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.table import Table
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.errors import DataError
from rarefit.messages import quote_value
from rarefit.model_selection.counters import (
    find_counter,
    has_uniform_tails,
    is_event_name,
    is_in_row_order,
    read_prefixed_integers,
)
from rarefit.model_selection.entity_detection import encode_keys
from rarefit.preprocessing.dates import MAX_EVENT_SPAN_DAYS

_MIN_PRESENT_SHARE = 0.8  # of the labeled rows, that have a value
_MIN_SERIAL_DAY, _MAX_SERIAL_DAY = 29_000, 55_000  # spreadsheet day numbers, for 1980 to 2050
_SERIAL_EPOCH_DAY = -25_569  # 1899-12-30, from which they count
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 6e8, 2.6e9  # 1989 to 2052
_MIN_STEP_COUNT = 12  # a numeric time has more distinct values than this
_MIN_YEAR_COUNT = 4  # distinct values of a time column that holds only the year

# Words for dates that are attributes of a person or an object, not the time of the row's event.
_ATTRIBUTE_DATE_WORD = re.compile(
    r"\w*(birth|geburt|naissance|nacimiento|nascimento|nascita|geboorte)\w*|dob|born|b(day|date)"
    r"|expir\w*|exp|valid|until|maturity|renewal|next|last|latest|previous|prev"
    r"|earliest|built|manufactured?|founded|death|died"
)
# Words for dates on which an entity's rows begin.
_SIGNUP_WORD = re.compile(
    r"sign(ed)?|signup|join(ed)?|open(ed)?|regist\w*|enrol\w*|hired?|since|first|member|account"
    r"|customer|user|install\w*"
)
# Words for dates before or after the event, which are used only if there is no other.
_SECONDARY_DATE_WORD = re.compile(
    rf"{_SIGNUP_WORD.pattern}|end(ed)?|closed?|resolved|updated?|modified|deliver\w*|cancel\w*"
    r"|due|deadline"
)
_EVENT_PREFIX = (
    "(?:event|transaction|trans|txn|order|purchase|sale|payment|claim|visit|incident|report)?"
)
_GENERIC_TIME_NAME = re.compile(f"{_EVENT_PREFIX}(date|time|datetime|timestamp|dt|ts|day)")
_GENERIC_YEAR_NAME = re.compile(f"{_EVENT_PREFIX}(fiscal|calendar|survey)?year")
_TIME_WORD = re.compile(
    r"date|datetime|time|timestamp|ts|dt|epoch|unix|at|on|day|month|period|created|yyyymm(dd)?"
)
_COUNTER_NAMES = {
    "step",
    "timestep",
    "timestamp",
    "transactiondt",
    "period",
    "dayindex",
    "timeindex",
}
# The maximum of each unit when it is cyclic, as the day of the month is.
_CYCLE_LENGTHS = {"day": 31, "week": 53, "month": 12}
_UNIT_SECONDS = {
    "second": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
    "day": SECONDS_PER_DAY,
    "week": 7 * SECONDS_PER_DAY,
    "month": 30.4375 * SECONDS_PER_DAY,
    "year": 365.25 * SECONDS_PER_DAY,
}
_MIN_ENTITY_COUNT = 10
_CONSTANT_SHARE = 0.95  # of the repeating entities, for a date to be their attribute


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """A column that orders the rows in time."""

    name: str
    values: Floats  # for every row of the table, labeled or not; NaN where missing
    unit_seconds: float | None = None  # the length of one unit; None for a counter
    epoch_day: float | None = None  # the date of value 0, in days since 1970, if values are dates

    def get_times(self, rows: Ints) -> Floats:
        """Return the values of `rows`, in which a missing value counts as the earliest."""
        times = self.values[rows]
        return np.where(np.isnan(times), np.nanmin(times), times)


def read_time_column(table: Table, index: int, rows: Ints) -> TimeColumn:
    """Read the column that --time names. It must have a value in each of `rows`."""
    inferred, name = infer_column_types(table)[index], table.names[index]
    if inferred.error is not None:
        raise inferred.error
    if inferred.kind in ("numeric", "date"):
        values = parse_column(table, index, inferred.kind, inferred.parse_format).values
    elif (integers := read_prefixed_integers(table, index, rows)) is not None:
        values = integers
    else:
        raise DataError(f"the time column {quote_value(name)} holds neither dates nor numbers.")
    if len(missing_rows := rows[np.isnan(values[rows])]):
        location = table.describe_row(missing_rows[0])
        raise DataError(f"{location}: the time column {quote_value(name)} has a missing value.")
    if inferred.kind == "date":
        return TimeColumn(name, values, SECONDS_PER_DAY, 0)
    numeric_time = _decode_numeric_time(name, values) if inferred.kind == "numeric" else None
    return numeric_time or TimeColumn(name, values, _get_named_unit(name))


def find_time_column(table: Table, schema: Schema, rows: Ints, y: Ints) -> TimeColumn | None:
    """Detect the column that orders the labeled `rows`: a date or, without one, a counter.

    Of several dates, that of the event has the narrowest span: a booking lies at any distance
    before its appointment.
    """
    if not len(rows):
        return None
    candidates = []
    for index, field in enumerate(schema.columns):
        words = split_words(field.name)
        is_attribute = any(map(_ATTRIBUTE_DATE_WORD.fullmatch, words))
        if is_attribute or field.role not in ("feature", "ignored"):
            continue
        is_date = field.kind == "date" and field.parse_format != TIME_OF_DAY
        if not (is_date or (field.kind == "numeric" and not field.is_binary)):
            continue
        values = parse_column(table, index, field.kind, field.parse_format).values
        sampled_values = values[rows[:: len(rows) // 8 + 1]]
        may_be_serial = (
            (sampled_values > _MIN_SERIAL_DAY) & (sampled_values < _MAX_SERIAL_DAY)
        ).any()
        if not (is_date or may_be_serial or _has_time_name(words)):
            continue
        present_values = values[rows][~np.isnan(values[rows])]
        if len(present_values) < max(_MIN_PRESENT_SHARE * len(rows), 2):
            continue
        span = np.ptp(np.quantile(present_values, [0.05, 0.95]))
        has_generic_name = _GENERIC_TIME_NAME.fullmatch("".join(words))
        if not is_date:
            time = _detect_numeric_time(field.name, values, present_values)
        elif has_generic_name or span < MAX_EVENT_SPAN_DAYS:
            time = TimeColumn(field.name, values, SECONDS_PER_DAY, 0)
        else:
            continue
        if span and time:
            is_secondary = any(map(_SECONDARY_DATE_WORD.fullmatch, words))
            rank = is_secondary, not is_date, not has_generic_name, span, index
            candidates.append((rank, time))
    for _, time in sorted(candidates, key=lambda candidate: candidate[0]):
        if not _is_entity_attribute(time, table, schema, rows):
            return time
    time = _combine_year_and_month(table, schema, rows) or _find_sorted_year(table, schema, rows)
    if time and not _is_entity_attribute(time, table, schema, rows):
        return time
    if counter := find_counter(table, schema, rows, y):
        index, values = counter
        return TimeColumn(schema.columns[index].name, values)
    return None


def is_signup_name(name: str) -> bool:
    """Return whether `name` is that of a date on which an entity's rows begin."""
    return any(map(_SIGNUP_WORD.fullmatch, split_words(name)))


def _is_entity_attribute(time: TimeColumn, table: Table, schema: Schema, rows: Ints) -> bool:
    """Return whether `time` is constant over the rows of each customer, as a signup date is.

    The lines of one order share a date too, but that is the date of the event.
    """
    words = split_words(time.name)
    is_signup = is_signup_name(time.name)
    if not is_signup and (is_event_name(time.name) or "timestamp" in words):
        return False
    for index, field in enumerate(schema.columns):
        is_customer = field.is_personal or is_entity_name(field.name)
        if is_customer and {"session", "case"}.isdisjoint(split_words(field.name)):
            is_key = field.role != "target" and field.name != time.name
        else:
            is_key = is_signup and field.role in ("id", "group") and not is_event_name(field.name)
        if not is_key:
            continue
        codes = encode_keys(table, index, rows)
        order = np.argsort(codes, kind="stable")
        is_repeat = np.diff(codes[order]) == 0
        if is_repeat.mean() >= 0.25 and np.count_nonzero(~is_repeat) >= _MIN_ENTITY_COUNT:
            steps = np.diff(time.get_times(rows)[order])[is_repeat]
            repeated_codes = codes[order][1:][is_repeat]
            varying_count = len(np.unique(repeated_codes[steps != 0]))
            if varying_count <= (1 - _CONSTANT_SHARE) * len(np.unique(repeated_codes)):
                return True
    return False


def _combine_year_and_month(table: Table, schema: Schema, rows: Ints) -> TimeColumn | None:
    """Build a date from columns such as `sale_year`, `sale_month` and `sale_day`."""
    indices = {
        tuple(split_words(field.name)): index
        for index, field in enumerate(schema.columns)
        if field.role in ("feature", "ignored")
    }

    def read_component(words: tuple[str, ...], unit: str) -> Floats:
        index = indices.get(tuple(unit if word == "year" else word for word in words))
        if index is None:
            return np.zeros(len(table))
        if schema.columns[index].kind == "numeric":
            return parse_column(table, index, "numeric", schema.columns[index].parse_format).values
        distinct = table.columns[index].get_distinct()
        months = dict(zip(MONTH_ABBREVIATIONS, range(1, 13), strict=True))
        numbers = [months.get(text[:3].lower(), 0.0) for text in distinct.to_list()]
        return distinct.map_values(numbers, 0.0)

    for words, index in indices.items():
        if "year" in words and not any(map(_ATTRIBUTE_DATE_WORD.fullmatch, words)):
            year, month, day = (read_component(words, unit) for unit in ("year", "month", "day"))
            days = _convert_to_days(year, month, np.nan_to_num(day))
            if not np.isnan(days[rows]).any() and np.ptp(days[rows]):
                return TimeColumn(schema.columns[index].name, days, SECONDS_PER_DAY, 0)
    return None


def _find_sorted_year(table: Table, schema: Schema, rows: Ints) -> TimeColumn | None:
    """Find a column such as `year` or `claim_year` by which the rows are sorted.

    An unsorted one is as often an attribute, such as a car's model year.
    """
    for index, field in enumerate(schema.columns):
        is_named = _GENERIC_YEAR_NAME.fullmatch("".join(split_words(field.name)))
        if is_named and field.kind == "numeric" and field.role in ("feature", "ignored"):
            years = parse_column(table, index, "numeric", field.parse_format).values
            steps = np.diff(years[rows])
            is_sorted = (steps >= 0).all() or (steps <= 0).all()
            if is_sorted and np.count_nonzero(steps) + 1 >= _MIN_YEAR_COUNT:
                return TimeColumn(field.name, years, _UNIT_SECONDS["year"])
    return None


def _convert_to_days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Return days since 1970, or NaN where the year or the month is out of range."""
    is_valid = (year >= 1950) & (year < 2100) & (month >= 1) & (month <= 12)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    first_days = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return np.where(is_valid, first_days + day - 1, np.nan)


def _has_time_name(words: list[str]) -> bool:
    return (
        any(map(_TIME_WORD.fullmatch, words))
        or words[-1:] == ["week"]
        or "".join(words) in _COUNTER_NAMES
    )


def _get_named_unit(name: str) -> float | None:
    """Return the seconds in the unit that a name such as `elapsed_days` states."""
    units = (_UNIT_SECONDS.get(word.removesuffix("s")) for word in reversed(split_words(name)))
    return next(filter(None, units), None)


def _decode_numeric_time(name: str, values: Floats) -> TimeColumn | None:
    """Decode Unix time, dates without dashes, or a spreadsheet's day numbers."""
    present_values = values[~np.isnan(values)]
    low, high = present_values.min(), present_values.max()
    for units_per_second in 1, 1e3, 1e6, 1e9:
        if (
            _MIN_UNIX_SECONDS * units_per_second <= low
            and high <= _MAX_UNIX_SECONDS * units_per_second
        ):
            return TimeColumn(name, values, 1 / units_per_second, 0)
    for scale in 1, 100:  # YYYYMM and YYYYMMDD
        if 195000 * scale < low and high < 210000 * scale and not (present_values % 1).any():
            days = _convert_to_days(values // (100 * scale), values // scale % 100, values % scale)
            if np.count_nonzero(~np.isnan(days)) == len(present_values):
                return TimeColumn(name, days, SECONDS_PER_DAY, 0)
    if (
        low > _MIN_SERIAL_DAY
        and high < _MAX_SERIAL_DAY
        and _get_named_unit(name) in (None, SECONDS_PER_DAY)
    ):
        return TimeColumn(name, values, SECONDS_PER_DAY, _SERIAL_EPOCH_DAY)
    return None


def _detect_numeric_time(name: str, values: Floats, present_values: Floats) -> TimeColumn | None:
    """Return a numeric column as a time, or None. `present_values` are those of labeled rows."""
    words = split_words(name)
    compact_name, decoded = "".join(words), _decode_numeric_time(name, values)
    if decoded and _MIN_SERIAL_DAY < present_values[0] < _MAX_SERIAL_DAY:
        # Amounts lie in the range of day numbers too, so the name or the row order must agree.
        if is_measurement_name(" ".join(word for word in words if word != "day")):
            return None
        is_named = _has_time_name(words) or is_date_name(name) or compact_name.endswith("ed")
        is_ordered = is_in_row_order(present_values) and has_uniform_tails(present_values)
        return decoded if is_named or is_ordered else None
    if not _has_time_name(words):
        return None
    if decoded:
        return decoded
    cycle_length = _CYCLE_LENGTHS.get(re.sub(f"^{_EVENT_PREFIX}", "", compact_name), np.inf)
    if compact_name in _COUNTER_NAMES or present_values.max() > cycle_length:
        is_time = len(np.unique(present_values)) > _MIN_STEP_COUNT
    else:  # A column called "time" is as often a duration, which is unlikely to be sorted.
        has_generic_name = bool(_GENERIC_TIME_NAME.fullmatch(compact_name))
        is_time = has_generic_name and bool((np.diff(present_values) >= 0).all())
    return TimeColumn(name, values, _get_named_unit(name)) if is_time else None
