"""Inference of the order of a date's parts, and of the century of a two-digit year.

Both depend only on the column, never on the current date. A century is given as the first year
of a 100-year window.
"""

import re
from functools import reduce

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers.dates import DATE_ORDERS, MONTH_PATTERN, DateParts
from rarefit.data.parsers.numbers import ParsedColumn
from rarefit.data.parsers.parse_format import DEFAULT_CENTURY
from rarefit.data.schema.column_errors import ColumnError
from rarefit.data.schema.column_names import is_date_name
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.errors import OptionRef

_LIKELY_YEARS = 1935, 2035  # breaks ties between centuries that give the same span of years
_YEARS_BEFORE_CENTER = 49  # of the 100-year window
_MIN_SPAN_RATIO = 3  # an order is chosen if its span of dates is this many times shorter
_MIN_MISREAD_SPAN_DAYS = 8 * 365  # days of the month that are misread as years soon span this
_VERSION_PATTERN = re.compile(r"([1-9]?\d)\.([1-9]?\d)\.\d\d")
_FIRST_PART_BY_ORDER = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}


def find_possible_orders(column: Column) -> tuple[str, ...]:
    """Return the orders that are consistent with the cells, or () if no cell depends on one."""
    if column.iso_days is not None:
        return ()
    parts = column.parse_date_parts()
    if not parts.is_order_dependent.any():
        return ()
    invalid_counts = {
        order: len(parts.to_days(order, DEFAULT_CENTURY).invalid_indices) for order in DATE_ORDERS
    }
    year_last_invalid_count = min(invalid_counts["dmy"], invalid_counts["mdy"])
    year_last_orders = tuple(
        order for order in ("dmy", "mdy") if invalid_counts[order] == year_last_invalid_count
    )
    # A few typos must not decide the position of the year.
    value_count = int(parts.is_order_dependent.sum())
    max_typo_count = min(value_count // 2, max(1, value_count // 20))
    year_first_excess = invalid_counts["ymd"] - year_last_invalid_count
    if abs(year_first_excess) > max_typo_count:
        return ("ymd",) if year_first_excess < 0 else year_last_orders
    year_first_span = _compute_span_days(parts, "ymd")
    year_last_span = _compute_span_days(parts, year_last_orders[0])
    if _MIN_SPAN_RATIO * year_first_span < year_last_span:
        return ("ymd",) if year_last_span >= _MIN_MISREAD_SPAN_DAYS else (*year_last_orders, "ymd")
    # With slashes or dots, the year is last by convention.
    has_dashes = arrow_arrays.match_pattern(
        column.get_distinct().values[:50], r"\d\d-\d\d-.*"
    ).any()
    is_year_last_shorter = _MIN_SPAN_RATIO * year_last_span < year_first_span
    if is_year_last_shorter or not has_dashes or year_first_excess > 0:
        return year_last_orders
    return (*year_last_orders, "ymd")


def _compute_span_days(parts: DateParts, order: str) -> float:
    """Return the range, in days, of the order-dependent dates when parsed in `order`."""
    days = parts.to_days(order, _choose_century(parts, order)).values
    days = days[parts.is_order_dependent & ~np.isnan(days)]
    return float(np.ptp(days)) if len(days) else np.inf


def infer_century(column: Column, order: str) -> int:
    """Return the first year of the 100-year window that is centered on the column's dates."""
    if column.iso_days is None:
        return _choose_century(column.parse_date_parts(), order)
    days = column.iso_days[:: len(column) // 1000 + 1]
    return _center_century(1970 + days[~np.isnan(days)] // 365.25)


def _choose_century(parts: DateParts, order: str) -> int:
    """Return the century that minimizes the span of years, with a penalty for unlikely ones."""
    years = parts.apply_order(order)[0]
    full_years = years[~parts.has_short_year & ~np.isnan(years)]
    if not parts.has_short_year.any():
        return _center_century(full_years)
    # Row i has the two-digit years as expanded in candidate century i.
    centuries = np.arange(1900, 2001)[:, None]
    expanded_years = centuries + (np.unique(years[parts.has_short_year]) - centuries) % 100
    low, high = expanded_years.min(axis=1), expanded_years.max(axis=1)
    reference_year = np.median(full_years) if len(full_years) else low
    span = np.maximum(high, reference_year) - np.minimum(low, reference_year)
    years_too_early = np.maximum(_LIKELY_YEARS[0] - low, 0)
    years_too_late = np.maximum(high - _LIKELY_YEARS[1], 0)
    best = np.argmin(span + years_too_early / 2 + years_too_late / 4)
    return int(low[best] + high[best]) // 2 - _YEARS_BEFORE_CENTER


def _center_century(years: Floats) -> int:
    return int(np.median(years)) - _YEARS_BEFORE_CENTER if len(years) else DEFAULT_CENTURY


def parse_in_any_order(table: Table, column_index: int, century: int) -> ParsedColumn:
    """Parse each cell in whichever order is valid. Raise if two orders give different dates."""
    column = table.columns[column_index]
    orders = DATE_ORDERS if "ymd" in find_possible_orders(column) else DATE_ORDERS[:2]
    parsed_by_order = {order: column.parse_dates(order, century) for order in orders}
    merged = reduce(ParsedColumn.fill_from, parsed_by_order.values())
    conflicts = np.concatenate(list(map(merged.find_conflicts, parsed_by_order.values())))
    if not len(conflicts):
        return merged
    row = int(conflicts.min())
    valid_orders = [order for order in orders if not np.isnan(parsed_by_order[order].values[row])]
    first_parts = " or ".join(_FIRST_PART_BY_ORDER[order] for order in valid_orders)
    options = t"{OptionRef('date-order', valid_orders[0])}"
    for order in valid_orders[1:]:
        options += t" or {OptionRef('date-order', order)}"
    raise ColumnError(
        f"{table.describe_cell(column_index, row)} could have {first_parts} first.",
        t"Pass {options}.",
    )


def are_versions(name: str, sample: list[str]) -> bool:
    """Return whether cells such as 1.2.10 are version numbers rather than dates.

    They are if none is zero-padded and their first parts do not vary as days of a month do.
    """
    matches = [match for cell in sample if (match := _VERSION_PATTERN.fullmatch(cell))]
    is_padded = any(re.match(r"0\d\.|\d+\.0\d\.|\d+\.\d+\.\d{4}", cell) for cell in sample)
    if not matches or is_padded or is_date_name(name):
        return False
    days, months = ({int(match[group]) for match in matches} for group in (1, 2))
    if min(days | months) < 1 or max(days) > 31 or max(months) > 12:
        return True
    return max(days) - min(days) <= 12 and not (min(days | months) >= 10 and max(days) > 12)


def are_months(sample: list[str]) -> bool:
    """Return whether cells such as Jun-24 are a month and a year, not a month and a day."""
    numbers = [int(match["y"]) for cell in sample if (match := MONTH_PATTERN.fullmatch(cell))]
    if 2 * len(numbers) <= len(sample):
        return False
    return not (1 <= min(numbers) <= 7 and 28 <= max(numbers) <= 31)
