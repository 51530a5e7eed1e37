"""Inference of the decimal mark. An ambiguous number is an error, never a guess."""

import re

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers import units
from rarefit.data.parsers.numbers import ParsedColumn
from rarefit.data.schema.column_errors import ColumnError
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.errors import OptionRef

# A number whose mark (#) cannot be a thousands separator: 0.123, 1.5, 1234.567.
_UNAMBIGUOUS_NUMBER = r"\s*[+-]?(?:(?:0?|\d{4,})#\d+|\d+#(?:\d\d?|\d{4,}))(?:[eE][+-]?\d+)?\s*"
_AMBIGUOUS_NUMBER = re.compile(r"\D*\d{1,3}[.,]\d{3}\D*")
_SAMPLE_SIZE = 200


def infer_decimal_mark(column: Column) -> str:
    """Return the mark with which more cells parse as numbers, or "" if there is no evidence."""
    marks = [mark for mark in ".," if arrow_arrays.contains_any(column.cells, mark)]
    if not marks:
        return ""
    pattern = _UNAMBIGUOUS_NUMBER.replace("#", f"[{marks[0]}]")
    if len(marks) == 1 and arrow_arrays.match_pattern(column.cells[:_SAMPLE_SIZE], pattern).any():
        return marks[0]
    point_count, comma_count = (column.get_patterns().count_units(mark).total() for mark in ".,")
    if point_count == comma_count:
        return ""
    return "." if point_count > comma_count else ","


def get_default_decimal_mark(table: Table, column_index: int, unit: str) -> str:
    """Return "." for a column without evidence, or "" if it has a mark that may be ambiguous.

    Both marks are ambiguous with a semicolon delimiter, commas with any delimiter but a comma,
    and points in an amount such as `1.234 €`.
    """
    default_marks = "" if unit in units.DECIMAL_POINT_CURRENCIES else ","
    ambiguous_marks = {",": "", ";": ".,"}.get(table.dialect.delimiter, default_marks)
    if units.is_currency(unit) and unit not in units.DECIMAL_POINT_CURRENCIES:
        ambiguous_marks += "."
    if ambiguous_marks and arrow_arrays.contains_any(
        table.get_cells(column_index), ambiguous_marks
    ):
        return ""
    return "."


def parse_with_either_mark(table: Table, column_index: int, unit: str) -> ParsedColumn:
    """Parse each cell with whichever mark is valid. Raise if the two give different values."""
    column = table.columns[column_index]
    with_point, with_comma = (column.parse_numbers(mark, unit) for mark in ".,")
    if len(conflicts := with_point.find_conflicts(with_comma)):
        raise _build_decimal_error(table, column_index, int(conflicts[0]))
    return with_point.fill_from(with_comma)


def check_ambiguous_thousands(table: Table, column_index: int, values: Floats) -> None:
    """Raise if a cell such as `1.251` parsed as 1251 in a column that trained below 1,000."""
    for row in np.flatnonzero(np.abs(values) >= 1000).tolist():
        if _AMBIGUOUS_NUMBER.fullmatch(table.columns[column_index].get_cell(row).strip()):
            raise _build_decimal_error(table, column_index, row)


def _build_decimal_error(table: Table, column_index: int, row: int) -> ColumnError:
    return ColumnError(
        f"{table.describe_cell(column_index, row)} could have a decimal mark "
        "or a thousands separator.",
        t"To set the decimal mark, pass {OptionRef('decimal', '.')} "
        t"or {OptionRef('decimal', ',')}.",
    )
