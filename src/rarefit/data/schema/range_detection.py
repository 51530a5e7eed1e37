"""Detection of ordinal columns: ranges, bounds and durations in mixed units."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers import units
from rarefit.data.parsers.amounts import parse_pattern
from rarefit.data.parsers.numbers import ParsedColumn
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.ranges import ZERO_WORDS, Range, parse_range, parse_range_value
from rarefit.data.schema import column_names
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.schema import Field
from rarefit.data.schema.status_words import (
    MAX_STATUS_COUNT,
    exclude_word_rows,
    is_word,
    list_words,
)
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table

_MIN_VALUE_COUNT = 3  # two values are no better as numbers than as categories
_MAX_RANGE_COUNT = 5000  # distinct cells that are not simple numbers; each is parsed in Python
_MAX_BIN_GAP = 1  # from `0-4` to `5-9`


def infer_range_type(table: Table, column_index: int, sample: Sequence[str]) -> ColumnType | None:
    """Return the type of a column whose cells are all quantities, ranges or a few words.

    `sample` has some of its cells. Return None unless a cell needs more than `parse_numbers`.
    """
    column, dialect = table.columns[column_index], table.dialect
    numeric_cells = [cell for cell in sample if not is_word(cell)]
    if not numeric_cells or column_names.is_version_name(table.names[column_index]):
        return None
    for decimal in dialect.decimal or (",." if dialect.delimiter == ";" else ".,"):
        if all(parse_range(cell, decimal) for cell in numeric_cells) and (
            parse_format := _infer_format(table.names[column_index], column, decimal)
        ):
            return ColumnType("numeric", parse_format, is_unlikely_id=True)
    return None


def parse_ranges(column: Column, decimal: str, unit: str) -> ParsedColumn:
    """Parse as numbers in `unit`, with `parse_range_value` for the cells that are not simple."""
    parsed = column.parse_numbers(decimal, unit)
    if not np.isnan(parsed.values).any():
        return parsed
    distinct = column.get_distinct()
    # `parse_numbers` reads `none` as a missing value, so it is not among the invalid cells.
    is_unparsed = arrow_arrays.is_in(distinct.values, arrow_arrays.from_strings(ZERO_WORDS))
    is_unparsed[distinct.codes[parsed.invalid_indices]] = True
    range_values = np.full(len(distinct), np.nan)
    range_values[is_unparsed] = [
        parse_range_value(text.strip(), decimal, unit)
        for text in arrow_arrays.take_rows(distinct.values, is_unparsed).to_pylist()
    ]
    values = np.where(
        np.isnan(parsed.values), distinct.map_values(range_values, np.nan), parsed.values
    )
    return ParsedColumn(values, parsed.invalid_indices[np.isnan(values[parsed.invalid_indices])])


def encode_range(field: Field, cell: str) -> float:
    """Return what `parse_ranges` does for one cell. Raise ValueError if it needs validation."""
    value = parse_range_value(cell.strip(), field.decimal, field.unit)
    if math.isnan(value):
        raise ValueError(cell)
    pattern = parse_pattern(cell, field.decimal)
    if pattern and field.magnitudes and field.unit and not pattern.unit:
        raise ValueError(cell)  # `UnitMatcher` checks its scale
    return value


def _infer_format(name: str, column: Column, decimal: str) -> ParseFormat | None:
    distinct = column.get_distinct()
    words = [word for word in list_words(column) if word not in ZERO_WORDS]
    # Numbers without a unit may be many, and need no examination.
    is_candidate = np.zeros(len(distinct), np.bool_)
    is_candidate[distinct.codes[column.parse_numbers(decimal).invalid_indices]] = True
    if len(words) > MAX_STATUS_COUNT or is_candidate.sum() > _MAX_RANGE_COUNT:
        return None
    texts = arrow_arrays.take_rows(distinct.values, is_candidate).to_pylist()
    ranges, unit_counts = [], Counter[str]()
    for text, row_count in zip(texts, distinct.counts[is_candidate].tolist(), strict=True):
        if parsed := parse_range(text.strip(), decimal):
            ranges.append(parsed)
            unit_counts[parsed.unit] += row_count
        elif not is_word(text):
            return None
    if (unit := _choose_unit(unit_counts)) is None:
        return None
    simple_numbers = column.parse_numbers(decimal, unit)
    if not len(exclude_word_rows(column, simple_numbers.invalid_indices)):
        return None
    values = parse_ranges(column, decimal, unit).values
    if len(np.unique(values[~np.isnan(values)])) < max(_MIN_VALUE_COUNT, len(words) + 1):
        return None
    if _resemble_codes(name, ranges, simple_numbers.values):
        return None
    return ParseFormat(decimal, unit, has_ranges=True, status_words=tuple(words))


def _choose_unit(unit_counts: Counter[str]) -> str | None:
    """Return the most frequent unit to which all others convert, or None if there is none."""
    names = [unit for unit, _ in unit_counts.most_common() if unit not in ("", units.SCALED)]
    if "m" in names and not set(names) <= {"m", "month", "year"}:  # metres, minutes or months
        names_in_metres = [name for name in names if units.get_conversion_factor(name, "m")]
        if names_in_metres != names:
            return None
    convertible = (
        unit
        for unit in names or [""]
        if all(units.get_approximate_factor(other, unit) for other in names)
    )
    return next(convertible, None)


def _resemble_codes(name: str, ranges: Sequence[Range], numbers: Floats) -> bool:
    """Return whether cells such as `10-20` are part numbers, scores or lists, and not bins.

    Bins do not overlap each other or the column's plain `numbers`, and most of them adjoin.
    """
    intervals = [parsed for parsed in ranges if parsed.low < parsed.high]
    if 2 * sum(parsed.is_ambiguous for parsed in intervals) <= len(intervals):
        return False
    has_code_name = column_names.score_id_name(name) or column_names.is_code_name(name)
    has_bounds = any(parsed.margin for parsed in ranges)
    if has_code_name and not (has_bounds or column_names.is_measurement_name(name)):
        return True
    if all(parsed.high - parsed.low == 1 and 1900 < parsed.low < 2100 for parsed in intervals):
        return True  # seasons or fiscal years: 2019-2020
    points = np.unique(numbers[~np.isnan(numbers)]).tolist()
    bins = sorted({(parsed.low, parsed.high) for parsed in intervals} | {(x, x) for x in points})
    gaps = np.array([later[0] - earlier[1] for earlier, later in pairwise(bins)])
    return bool((gaps < 0).any() or 2 * (gaps <= _MAX_BIN_GAP).sum() < len(gaps))
