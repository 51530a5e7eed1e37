"""Formatting of blocks of cells as the `row` elements of a worksheet (ECMA-376, section 18.3.1).

Whole columns are formatted with Arrow kernels, which is many times faster than a call per cell.
Text is always an inline string, so it is never read as a formula or a hyperlink.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter.utility import xl_col_to_name

from rarefit.arrays import Bools
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.io.cell_formatting import format_cells
from rarefit.io.output_columns import NUMBER_PATTERN, OutputColumn

_MAX_EXACT_DIGITS = 15  # a spreadsheet would round a longer integer
_LONG_INTEGER_PATTERN = rf"-?\d{{{_MAX_EXACT_DIGITS + 1},}}"
_EXCEL_EPOCH = datetime(1899, 12, 30)
_MIN_DATE_SERIAL = 61  # 1 March 1900; Excel treats 1900 as a leap year
_MICROSECONDS_PER_DAY = 1e6 * SECONDS_PER_DAY
_XML_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Written as _xHHHH_: characters that XML forbids or normalizes, and the start of such an escape.
_CONTROL_CHARACTER = "[\x00-\x08\x0b-\x1f\ufffe\uffff]"
_ESCAPED_CHARACTER = re.compile(f"{_CONTROL_CHARACTER}|_(?=x[0-9a-fA-F]{{4}})")
_NEEDS_ESCAPE_PATTERN = f"{_CONTROL_CHARACTER}|_x[0-9a-fA-F]{{4}}"

type _Parts = list[str | StringArray]  # which join to one string per row


def format_rows(
    output_columns: Sequence[OutputColumn],
    columns: Sequence[StringArray],
    style_indices: Sequence[int],
    first_row_number: int,
) -> bytes:
    """Return the XML of the rows of `columns`. `style_indices` has each column's number style."""
    row_numbers = format_cells(first_row_number + np.arange(len(columns[0])))
    parts: _Parts = ['<row r="', row_numbers, '">']
    for index, (column, cells, style_index) in enumerate(
        zip(output_columns, columns, style_indices, strict=True)
    ):
        parts += _format_column(column, cells, style_index, [xl_col_to_name(index), row_numbers])
    return arrow_arrays.get_bytes(_join_parts([*parts, "</row>"]))


def format_header(names: StringArray, style_index: int) -> bytes:
    """Return the XML of the first row."""
    letters = arrow_arrays.from_strings(map(xl_col_to_name, range(len(names))))
    cells = _join_parts(_format_text_cells(names, [letters, "1"], style_index))
    return b'<row r="1">' + arrow_arrays.get_bytes(cells) + b"</row>"


def _join_parts(parts: _Parts) -> StringArray:
    """Join `parts` row by row. The time grows with their count, so constants are merged first."""
    merged: _Parts = []
    for part in parts:
        if merged and isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return arrow_arrays.join_elementwise(merged)


def _format_text_cells(cells: StringArray, reference: _Parts, style_index: int = 0) -> _Parts:
    """Return a `c` element for each text. The parts of `reference` join to an address, as A1."""
    style = f' s="{style_index}"' if style_index else ""
    has_padding = not pc.ascii_trim_whitespace(cells).equals(cells)
    space = ' xml:space="preserve"' if has_padding else ""
    opening = f'"{style} t="inlineStr"><is><t{space}>'
    return ['<c r="', *reference, opening, _escape_text(cells), "</t></is></c>"]


def _format_column(
    column: OutputColumn,
    cells: StringArray,
    style_index: int,
    reference: _Parts,
) -> _Parts:
    """Return each cell's `c` element, or "" if it is empty."""
    values, has_value = _convert_cells(column, cells)
    if has_value.any():
        attribute = 't="b"' if column.type == pa.bool_() else f's="{style_index}"'
        parts = ['<c r="', *reference, f'" {attribute}><v>', values, "</v></c>"]
        if has_value.all():
            return parts
        values = _join_parts(parts)
    is_text = ~has_value & (arrow_arrays.get_lengths(cells) > 0)
    if is_text.all():
        return _format_text_cells(cells, reference)
    if is_text.any():
        texts = _join_parts(_format_text_cells(cells, reference))
        values = arrow_arrays.select_where(is_text, texts, values)
    return [arrow_arrays.select_where(~(has_value | is_text), "", values)]


def _convert_cells(column: OutputColumn, cells: StringArray) -> tuple[StringArray, Bools]:
    """Return the text of each cell's number, and the mask of those that Excel can represent."""
    if column.type == pa.bool_():
        is_true = arrow_arrays.match_pattern(cells, "true")
        is_boolean = is_true | arrow_arrays.match_pattern(cells, "false")
        return format_cells(is_true.astype(np.int64)), is_boolean
    if arrow_types.is_date(column.type):
        texts, codes = arrow_arrays.dictionary_encode(cells)
        serials = np.array(list(map(_convert_to_date_serial, texts.to_pylist())))[codes]
        return format_cells(serials), serials >= _MIN_DATE_SERIAL
    if arrow_types.is_duration(column.type):
        days = arrow_types.parse_duration_ticks(cells, "us") / _MICROSECONDS_PER_DAY
        return format_cells(days), (days > 0) | arrow_arrays.match_pattern(cells, "00:00:00")
    if not arrow_types.is_number(column.type):
        return cells, np.zeros(len(cells), np.bool_)
    is_number = arrow_arrays.match_pattern(cells, NUMBER_PATTERN)
    if arrow_arrays.get_lengths(cells).max() > _MAX_EXACT_DIGITS:
        is_number = is_number & ~arrow_arrays.match_pattern(cells, _LONG_INTEGER_PATTERN)
    numbers = arrow_types.parse_array(
        arrow_arrays.select_where(~is_number, "", cells), pa.float64()
    )
    return cells, is_number & np.isfinite(arrow_types.to_floats(numbers))


def _convert_to_date_serial(text: str) -> float:
    """Return the days from Excel's epoch to the ISO date `text`, or NaN if it is not one."""
    try:
        return (datetime.fromisoformat(text.removesuffix("Z")) - _EXCEL_EPOCH) / timedelta(days=1)
    except ValueError, TypeError:
        return np.nan


def _escape_text(cells: StringArray) -> StringArray:
    for character, entity in _XML_ENTITIES.items():
        if arrow_arrays.contains_any(cells, character):
            cells = pc.replace_substring(cells, character, entity)
    all_text = arrow_arrays.from_strings([arrow_arrays.get_bytes(cells).decode()])  # one search
    if not pc.match_substring_regex(all_text, _NEEDS_ESCAPE_PATTERN)[0].as_py():
        return cells
    return arrow_arrays.from_strings(
        _ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
        for text in cells.to_pylist()
    )
