"""Sentences that state the value of a history feature, such as `card: 9 rows in the last hour`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.history_names import format_window
from rarefit.data.schema.history_spec import ALL_ROWS, LABEL_STATISTICS, OWN_TABLE, Aggregate
from rarefit.data.schema.schema import Field, HistorySpec
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.messages import format_count

# Each unit is used from the second number of seconds on.
_DURATION_UNITS = (
    ("day", SECONDS_PER_DAY, 2 * SECONDS_PER_DAY),
    ("hour", 3600, 7200),
    ("minute", 60, 120),
    ("second", 1, 0),
)
_SIGNIFICANT_DIGITS = 4
_MAX_DIRECT_VALUES = 8  # formatting this many is faster than np.unique
_COUNTED_NOUNS = {"count": "row", "positive_count": "known positive"}
_ELAPSED_EVENTS = {
    "recency": "the previous row",
    "age": "the first row",
    "positive_recency": "the last known positive",
}
_RECENT_SUMMARIES = {"recent_mean_ratio": "mean", "recent_max_ratio": "maximum"}
_SHARE_STATISTICS = frozenset({"familiarity", "positive_rate"})


def describe_history_values(field: Field, history: HistorySpec, values: Floats) -> list[str]:
    """Return a sentence for each of `values` of `field`, which must have an aggregate."""
    values = np.where(np.isfinite(values), values, np.nan)  # a float32 sum can overflow
    # Rounding first bounds the number of sentences that Python formats.
    exponents = np.floor(np.log10(np.where(np.abs(values) > 0, np.abs(values), 1)))
    scales = 10.0 ** np.maximum(_SIGNIFICANT_DIGITS - 1 - exponents, 0)
    return format_distinct_values(
        np.rint(values * scales) / scales, partial(_describe_value, field, history)
    )


def format_distinct_values(values: Floats, format_value: Callable[[float], str]) -> list[str]:
    """Return `format_value` of each of `values`, with one call for each distinct one."""
    if len(values) <= _MAX_DIRECT_VALUES:
        return list(map(format_value, values.tolist()))
    distinct_values, indices = np.unique(values, return_inverse=True)
    texts = np.array(list(map(format_value, distinct_values.tolist())), object)
    return list(texts[indices])


def format_history_value(aggregate: Aggregate, history: HistorySpec, value: float) -> str:
    """Format a non-missing `value` in the unit of its statistic: `4 minutes`, `12%` or `6.2x`."""
    if aggregate.statistic in _ELAPSED_EVENTS:
        return format_elapsed_time(value * aggregate.time_unit, history.is_in_days)
    if aggregate.statistic in _SHARE_STATISTICS:
        return f"{value:.1%}" if 0 < value < 0.1 else f"{value:.0%}"
    if aggregate.statistic.endswith("_ratio"):
        return f"{_format_number(value, 2)}x"
    return _format_number(value, _SIGNIFICANT_DIGITS)


def format_elapsed_time(duration: float, is_in_days: bool) -> str:
    """Format a `duration`, in days if `is_in_days`, in the largest unit that suits it."""
    if not is_in_days:
        return f"{_format_number(duration, _SIGNIFICANT_DIGITS)} time units"
    seconds = max(duration * SECONDS_PER_DAY, 0)
    unit, unit_seconds = next((unit, size) for unit, size, low in _DURATION_UNITS if seconds >= low)
    return format_count(round(seconds / unit_seconds), unit)


def _describe_value(field: Field, history: HistorySpec, value: float) -> str:
    aggregate = field.aggregate
    assert aggregate is not None
    statistic, column = aggregate.statistic, aggregate.column
    subject = "all rows" if aggregate.entity == ALL_ROWS else aggregate.entity
    if aggregate.swapped_key:
        subject = f"{aggregate.swapped_key} as {aggregate.entity}"
        if column == aggregate.swapped_key:
            column = f"{aggregate.entity} as {column}"
    is_own = aggregate.source_index == OWN_TABLE
    if not is_own:
        subject = f"{history.get_source(aggregate.source_index).name} per {subject}"
    window = ""
    if math.isfinite(aggregate.window):
        window = format_window(aggregate.window, history.is_in_days)
    period = f"in the last {window}" if window else "so far"
    if window and statistic in LABEL_STATISTICS and history.label_delay:
        period += " of labels"  # the window ends one label delay before the row

    if math.isnan(value):
        if statistic not in _ELAPSED_EVENTS:
            return f"{field.name} is missing"
        noun = "known positive" if statistic == "positive_recency" else "earlier row"
        return f"{subject}: no {noun}{f' {period}' if window else ''}"
    text = format_history_value(aggregate, history, value)
    if statistic in _COUNTED_NOUNS:
        return f"{subject}: {format_count(round(value), _COUNTED_NOUNS[statistic])} {period}"
    if statistic in _ELAPSED_EVENTS:
        suffix = f" {period}" if window and statistic == "age" else ""
        return f"{subject}: {text} since {_ELAPSED_EVENTS[statistic]}{suffix}"
    if statistic == "mean_ratio" and is_own and not aggregate.swapped_key:
        owner = "the overall" if aggregate.entity == ALL_ROWS else f"this {subject}'s"
        return f"{column} is {text} {owner} {_format_window_adjective(window)}mean"
    if statistic in _RECENT_SUMMARIES:
        summary = f"{_RECENT_SUMMARIES[statistic]} {column}"
        recent = format_window(aggregate.recent_window, history.is_in_days)
        return f"{subject}: {summary} in the last {recent} is {text} its mean {period}"
    if statistic == "distinct_count":
        return f"{subject}: {format_count(round(value), 'distinct value')} of {column} {period}"
    if statistic == "familiarity":
        return f"{subject}: {text} of rows {period} had this {column}"
    if statistic == "positive_rate" and not column:
        return f"{subject}: known positive rate of {text} {period}"
    return f"{field.name} = {text}"


def _format_window_adjective(window: str) -> str:
    """Convert `30 days` to `30-day `, and `hour` to `1-hour `. An empty `window` stays empty."""
    if not window:
        return ""
    words = window.removesuffix("s").split()
    return "-".join(words if len(words) > 1 else ["1", *words]) + " "


def _format_number(value: float, digit_count: int) -> str:
    """Format without an exponent, keeping `digit_count` significant digits or all whole ones."""
    if abs(value) >= 10 ** (digit_count - 1):
        return f"{value:.0f}"
    return np.format_float_positional(value, digit_count, fractional=False, trim="-")
