"""Readable names for history features."""

import math

from rarefit.data.schema.history_spec import ALL_ROWS, LABEL_STATISTICS, Aggregate
from rarefit.data.time_units import SECONDS_PER_DAY

_UNIT_SECONDS = {
    "year": 365 * SECONDS_PER_DAY,
    "day": SECONDS_PER_DAY,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}
_MIN_UNIT_SHARE = 0.1
_NAME_FORMATS = {
    "count": "{subject}: rows {period}",
    "recency": "{subject}: {unit} since the previous row{limit}",
    "age": "{subject}: {unit} since the first row{limit}",
    "sum": "{subject}: sum of {column} {period}",
    "mean": "{subject}: mean {column} {period}",
    "std": "{subject}: standard deviation of {column} {period}",
    "max": "{subject}: maximum {column} {period}",
    "last": "{subject}: previous {column}{limit}",
    "mean_ratio": "{subject}: {column} over its mean {period}",
    "recent_mean_ratio": "{subject}: mean {column} in the last {recent} over its mean {period}",
    "recent_max_ratio": "{subject}: maximum {column} in the last {recent} over its mean {period}",
    "distinct_count": "{subject}: distinct {column} {period}",
    "familiarity": "{subject}: share of rows with this {column} {period}",
    "category_count": "{subject}: rows with {column} {category} {period}",
    "positive_count": "{subject}: known positives {period}",
    "positive_rate": "{subject}: known positive rate {period}",
    "positive_recency": "{subject}: {unit} since the last known positive{limit}",
}


def choose_time_unit(typical_days: float) -> float:
    """Return a day, an hour, a minute or a second, in days, for durations like `typical_days`."""
    units = [_UNIT_SECONDS[name] / SECONDS_PER_DAY for name in ("day", "hour", "minute", "second")]
    return next((unit for unit in units if typical_days >= _MIN_UNIT_SHARE * unit), units[-1])


def format_window(window: float, is_in_days: bool) -> str:
    """Return the words that follow "the last" for a finite `window`: "hour" or "30 days"."""
    if not is_in_days:
        return f"{window:g} time units"
    seconds = round(window * SECONDS_PER_DAY)
    unit, length = next(item for item in _UNIT_SECONDS.items() if seconds % item[1] == 0)
    return unit if seconds == length else f"{seconds // length} {unit}s"


def format_aggregate_name(
    aggregate: Aggregate, is_in_days: bool, related_name: str = "", category: str = ""
) -> str:
    """Return a column name such as `card: rows in the last hour`.

    `related_name` is the name of the related table, if `aggregate` has one. `category` is the
    text of its `category_key`.
    """
    subject = "all rows" if aggregate.entity == ALL_ROWS else aggregate.entity
    column = aggregate.column
    if aggregate.swapped_key:
        subject = f"{aggregate.swapped_key} as {aggregate.entity}"
        if column == aggregate.swapped_key:
            column = f"{aggregate.entity} as {column}"
    period = "so far"
    if math.isfinite(aggregate.window):
        period = f"in the last {format_window(aggregate.window, is_in_days)}"
    if column and aggregate.statistic in LABEL_STATISTICS:
        period = f"with this {column} {period}"
    return _NAME_FORMATS[aggregate.statistic].format(
        subject=f"{related_name} per {subject}" if related_name else subject,
        column=column,
        category=category,
        period=period,
        recent=format_window(aggregate.recent_window, is_in_days),
        unit=f"{format_window(aggregate.time_unit, True)}s" if is_in_days else "time",
        limit=f" {period}" if math.isfinite(aggregate.window) else "",
    )
