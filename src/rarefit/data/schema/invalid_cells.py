"""Handling of the cells that fail to parse in a mostly numeric or date column."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.parsers import units
from rarefit.data.parsers.numbers import INFINITY_PATTERN, ParsedColumn
from rarefit.data.schema import quantities
from rarefit.data.schema.column_errors import (
    ColumnError,
    build_invalid_cell_error,
    describe_expected_type,
    list_invalid_values,
)
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.table.table import Table
from rarefit.errors import OptionRef, Text
from rarefit.messages import format_count, quote_value

_SAMPLE_SIZE = 100
_MAX_BIN_COUNT = 30  # a column with at most this many ranges is categorical without a warning
_MIN_ROWS_FOR_TYPO = 20  # from this many values, a single invalid cell is taken for a typo


def is_infinity(cell: str) -> bool:
    return bool(re.fullmatch(INFINITY_PATTERN, cell))


def report_coerced_cells(
    table: Table, column_index: int, column_type: ColumnType, parsed: ParsedColumn
) -> ColumnType:
    """Add a warning to a column that the user declared numeric, or an error if no cell is."""
    name, row = table.names[column_index], parsed.invalid_indices[0]
    if np.isnan(parsed.values).all():
        error = ColumnError(
            f"{table.describe_cell(column_index, row)} is not a number, "
            "and nor is any other cell there.",
            t"Remove {OptionRef('numeric', name)}.",
        )
        return replace(column_type, error=error)
    cell = table.columns[column_index].get_cell(row).strip()
    message = (
        f"{quote_value(name)} has {format_count(len(parsed.invalid_indices), 'cell')} read as "
        f"missing for not being {describe_expected_type('numeric', column_type.parse_format)}, "
        f"such as {quote_value(cell)} ({table.describe_row(row)})."
    )
    return replace(column_type, warning=(message, "Correct any that should be numbers."))


def resolve_invalid_cells(
    table: Table, column_index: int, column_type: ColumnType, parsed: ParsedColumn
) -> ColumnType:
    """Add an error for a few invalid cells. For many, or for ranges, return a categorical type."""
    column, name = table.columns[column_index], table.names[column_index]
    kind, rows = column_type.kind, parsed.invalid_indices
    decimal, unit = column_type.parse_format.decimal, column_type.parse_format.unit
    if units.is_currency(unit) and (
        error := quantities.find_currency_error(table, column_index, decimal, unit)
    ):
        return replace(column_type, error=error)

    present_count = len(rows) + np.count_nonzero(~np.isnan(parsed.values))
    invalid_cells = pc.utf8_trim_whitespace(arrow_arrays.take_rows(column.cells, rows))
    is_infinite = arrow_arrays.match_pattern(invalid_cells, INFINITY_PATTERN)
    sample = invalid_cells[:_SAMPLE_SIZE].to_pylist()
    max_typo_count = max(float(present_count) / 100, float(present_count >= _MIN_ROWS_FOR_TYPO))
    are_typos = len(rows) - int(is_infinite.sum()) <= max_typo_count
    has_mixed_marks = has_ranges = False
    if kind == "numeric":
        # Cells that are numbers with the other decimal mark are not categories.
        has_mixed_marks = all(
            is_infinity(cell) or quantities.parse_unit(cell) in ("", unit) for cell in sample
        )
        has_ranges = not has_mixed_marks and any(
            quantities.is_range(cell) or (unit and quantities.is_quantity(cell)) for cell in sample
        )

    expected = describe_expected_type(kind, column_type.parse_format)
    is_declared = table.dialect.get_attribute(column_index).kind == kind
    if is_declared or has_mixed_marks or (are_typos and not has_ranges):
        decimal_hint: Text = ""
        if is_infinite[0]:
            expected = "a finite number"
        elif has_mixed_marks:
            expected = f'a number with the decimal mark "{decimal or "."}"'
            decimal_hint = t"To set the decimal mark, pass {OptionRef('decimal')}."
        error = build_invalid_cell_error(table, column_index, rows, kind, expected, decimal_hint)
        return replace(column_type, error=error)
    if unit and has_ranges and len(column.get_distinct()) <= _MAX_BIN_COUNT:
        return ColumnType("categorical", is_unlikely_id=True)

    message = (
        f"{quote_value(name)} is read as categories, since {len(rows):,} of its {present_count:,} "
        f"values {'is' if len(rows) == 1 else 'are'} not {expected}, "
        f"such as {quote_value(sample[0])} ({table.describe_row(rows[0])})."
    )
    if (values := list_invalid_values(table, column_index, rows)) and not has_ranges:
        hint = f"If that means a missing value, pass {OptionRef('missing', *values)}."
    elif kind == "numeric":
        hint = f"To treat those as missing, pass {OptionRef('numeric', name)}."
    else:
        hint = "To read the column as dates, correct those."
    is_unlikely_id = has_ranges or bool(unit)
    return ColumnType("categorical", warning=(message, hint), is_unlikely_id=is_unlikely_id)
