"""Detection of formula cells with no saved result, which openpyxl and XlsxWriter produce."""

import re
from collections import defaultdict
from collections.abc import Iterable

_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c\b(?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>(?P<formula>[^<]*)<[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v\b[^>]*>(?P<value>[^<]*))?"
)
_FORMULA_TAG = re.compile(rb"[<:]f[ >/]")
_REFERENCE = re.compile(rb'\br="([A-Z]+)(\d+)"')
_TEXT_RESULT = re.compile(rb'\bt="(?:str|inlineStr)"')
_RECALCULATION_FLAG = re.compile(rb'fullCalcOnLoad="(?:1|true)"|calcOnSave="(?:0|false)"')
_COLUMN_RANGE = re.compile(rb"(?<![!\w$])\$?([A-Z]+)\$?\d+:\$?\1\$?\d+|SUBTOTAL\(\d+,\w*\[")


def find_uncalculated_cells(
    workbook_xml: bytes, sheet_chunks: Iterable[bytes]
) -> tuple[dict[bytes, set[int]], set[int]]:
    """Return the uncalculated cells' row numbers by column letters, and the rows that are totals.

    openpyxl saves no result. XlsxWriter saves 0 and asks for a recalculation, so under that flag
    a column whose formulas all give 0 is uncalculated too.
    """
    uncalculated_rows: dict[bytes, set[int]] = defaultdict(set)
    zero_rows: dict[bytes, set[int]] = defaultdict(set)
    calculated_columns, total_rows = set(), set()
    zero_is_placeholder = _RECALCULATION_FLAG.search(workbook_xml) is not None
    for chunk in sheet_chunks:
        has_formulas = (b"<f" in chunk or b":f" in chunk) and _FORMULA_TAG.search(chunk)
        for attributes, formula, value in _FORMULA_CELL.findall(chunk) if has_formulas else ():
            if (reference := _REFERENCE.search(attributes)) is None:
                continue
            column, row = reference[1], int(reference[2])
            if value == b"0" and zero_is_placeholder:
                zero_rows[column].add(row)
            elif value or _TEXT_RESULT.search(attributes):
                calculated_columns.add(column)
                continue
            else:
                uncalculated_rows[column].add(row)
            # A total aggregates a range of its own column, or a column of an Excel table.
            if any(letters in (column, b"") for letters in _COLUMN_RANGE.findall(formula)):
                total_rows.add(row)
    for column in zero_rows.keys() - calculated_columns:
        uncalculated_rows[column] |= zero_rows[column]
    return uncalculated_rows, total_rows
