"""Inference of a numeric column's unit, and classification of cells that have units."""

import re
from collections import Counter
from collections.abc import Iterable

from rarefit.data.parsers import units
from rarefit.data.parsers.amounts import parse_pattern
from rarefit.data.parsers.dates import TIME_PATTERN
from rarefit.data.parsers.durations import DURATION_PATTERN
from rarefit.data.schema.column_errors import ColumnError, build_ignore_hint
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.errors import OptionRef
from rarefit.messages import format_list, quote_value

MAX_VALUE_LENGTH = 60  # characters; a date, duration or range is shorter
_MIN_UNIT_SHARE = 0.1  # of the numbers, for a suffix to be the column's unit
_MAX_PRICE_CATEGORIES = 20  # a column with this few amounts in mixed currencies is categorical
_SAMPLE_SIZE = 1000
# A bound or an interval: <5, 10+, 3 to 4, 18-25, over 65, 5 or more.
_RANGE_PATTERN = re.compile(
    r"(?:[<>≤≥~]=?|under|over|up to|(?:less|more) than) ?\W?\d.*"
    r"|\W?\d[\d.,]*\D{0,8}?(?:\+| or (?:more|less)|(?: to | ?[-\u2013] ?)\W?\d[\d.,]*)\D{0,12}",
    re.IGNORECASE,
)


def parse_unit(cell: str) -> str | None:
    """Return the unit of `cell`: "" for a number without one, None if it is not a number."""
    pattern = parse_pattern(cell, ".") or parse_pattern(cell, ",")
    return pattern.unit if pattern else None


def is_quantity(cell: str) -> bool:
    """Return whether `cell` is a number, with or without a unit, or a duration."""
    return parse_unit(cell) is not None or is_duration(cell)


def is_duration(cell: str) -> bool:
    return len(cell) < MAX_VALUE_LENGTH and bool(DURATION_PATTERN.fullmatch(cell))


def is_range(cell: str) -> bool:
    return len(cell) < MAX_VALUE_LENGTH and bool(_RANGE_PATTERN.fullmatch(cell))


def are_durations(sample: list[str]) -> bool:
    """Return whether most cells are durations, and some are not a number with a single unit."""
    durations = [cell for cell in sample if is_duration(cell)]
    return 2 * len(durations) > len(sample) and any(parse_unit(cell) is None for cell in durations)


def has_times_over_one_day(column: Column, sample: list[str]) -> bool:
    """Return whether apparent times of day are durations, as a value such as 27:15:00 shows."""
    non_times = column.get_distinct().filter_mismatches(rf"(?i){TIME_PATTERN.pattern}")
    has_long_duration = any(map(is_duration, non_times[:_SAMPLE_SIZE].to_pylist()))
    return has_long_duration and all(map(is_duration, sample))


def count_numbers(sample: Iterable[str]) -> int:
    """Count the cells that are numbers of one kind: convertible to one unit, or any currency."""
    unit_counts = Counter(unit for unit in map(parse_unit, sample) if unit is not None)
    currency_count = sum(count for unit, count in unit_counts.items() if units.is_currency(unit))
    convertible_count = _count_convertible(unit_counts, _choose_unit(unit_counts))
    return max(convertible_count, currency_count + unit_counts[""])


def infer_unit(column: Column, decimal: str, sample: list[str]) -> str:
    """Return the unit of a numeric column, or "" if it has none."""
    if column.parse_plain_numbers() is not None:
        return ""
    decimal = decimal or "."
    if not any(map(parse_unit, sample)) and not len(column.parse_numbers(decimal).invalid_indices):
        return ""
    return _choose_unit(column.get_patterns().count_units(decimal))


def _choose_unit(unit_counts: Counter[str]) -> str:
    """Return the unit to which the most numbers are convertible, or "" if too few have one."""
    candidates = [unit for unit, _ in unit_counts.most_common(10) if unit]
    unit = max(candidates, key=lambda unit: _count_convertible(unit_counts, unit), default="")
    is_symbol = unit == units.PERCENT or units.is_currency(unit)
    share = (_count_convertible(unit_counts, unit) - unit_counts[""]) / max(unit_counts.total(), 1)
    return unit if is_symbol or share >= _MIN_UNIT_SHARE else ""


def _count_convertible(unit_counts: Counter[str], target_unit: str) -> int:
    return sum(
        count
        for unit, count in unit_counts.items()
        if units.get_conversion_factor(unit, target_unit)
    )


def find_currency_error(
    table: Table, column_index: int, decimal: str, unit: str
) -> ColumnError | None:
    """Return an error if the column has many amounts in several currencies."""
    column, name = table.columns[column_index], table.names[column_index]
    unit_counts = column.get_patterns().count_units(decimal or ".")
    currencies = [symbol for symbol, _ in unit_counts.most_common() if units.is_currency(symbol)]
    if len(currencies) < 2 or len(column.get_distinct()) <= _MAX_PRICE_CATEGORIES:
        return None
    rows = column.parse_numbers(decimal or ".", unit).invalid_indices[:_SAMPLE_SIZE]
    row = next((row for row in rows if parse_unit(column.get_cell(row)) in currencies), rows[0])
    return ColumnError(
        f"{table.describe_cell(column_index, row)} is one of amounts in several currencies: "
        f"{format_list(currencies)}.",
        "Convert them to one currency.",
        t"To keep only those in {quote_value(unit)}, pass {OptionRef('numeric', name)}.",
        build_ignore_hint(name),
    )
