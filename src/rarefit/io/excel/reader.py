"""Reading of a worksheet in blocks. Its header is detected as in a CSV file."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from rarefit.data.parsers.text import TextLookup, canonicalize_text, strip_separators
from rarefit.data.schema.explicit_roles import resolve_column_indices
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import validate_names
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError
from rarefit.io import layout
from rarefit.io.excel.merged_cells import (
    SheetRow,
    are_empty,
    fill_across,
    fill_down,
    find_stacked_headers,
)
from rarefit.io.excel.workbook import Sheet, open_sheet
from rarefit.io.header_detection import HeadRecord, find_numeric_columns
from rarefit.io.layout import Block
from rarefit.io.options import ReadOptions
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import BinaryFile
from rarefit.io.table_location import (
    MAX_HEAD_RECORDS,
    MIN_HEAD_RECORDS,
    TableLocation,
    build_skip_rows_error,
    locate_by_content,
    locate_by_schema,
)
from rarefit.io.typed_columns import build_typed_table, convert_values, format_cell
from rarefit.messages import format_count, format_list, quote_value

logger = logging.getLogger(__name__)

_ESTIMATED_CELL_BYTES = 16


def read_sheet_blocks(workbook: BinaryFile, request: ReadRequest) -> Iterator[Block]:
    """Yield the selected sheet's rows in at least one block."""
    source, options, schema = workbook.name, request.options, request.schema
    skip_rows = options.skip_rows or 0
    sheet = open_sheet(workbook, options.sheet)
    rows = islice(fill_down(_iter_row_values(sheet), sheet.merged_ranges), skip_rows, None)
    head_rows, records = _read_head(rows)
    if not records:
        raise build_skip_rows_error(source, skip_rows)
    location, records = _locate_table(records, head_rows, options, schema)
    first, width = location.header or records[location.first_row_index], location.width
    if title_count := first.start - 1 - skip_rows:
        logger.info("%s: skipped %s above the table.", source, format_count(title_count, "row"))
    if units := location.units:
        text = quote_value(", ".join(filter(None, units.cells)))
        logger.warning("%s row %d: skipped %s, a row of units or names.", source, units.start, text)
    names = validate_names(location.names, f"{source} row {first.start}")
    dialect = replace(request.dialect, header=location.header is not None)
    # Without a numeric column, a row that equals the header may be data.
    data_records = records[location.first_row_index :]
    has_numbers = schema is not None or find_numeric_columns(data_records, width)
    header_rows = [
        row.values[:width]
        for row in (head_rows if location.header and has_numbers and width > 1 else ())
        if first.start <= row.number < first.end
    ]
    is_named = [bool(name) or not location.header for name in location.names]

    def build_block(block_rows: list[SheetRow]) -> Block:
        skip_types = [
            _get_skip_type(row.values[:width], header_rows, request.keep_all_rows)
            for row in block_rows
        ]
        data_rows = [row for row, skip in zip(block_rows, skip_types, strict=True) if not skip]
        for row in data_rows:
            if row.ranges:
                fill_across(row, is_named)
        transposed = list(zip(*(row.values[:width] for row in data_rows), strict=True))
        columns = [
            convert_values(values, dialect.missing_tokens) for values in transposed or [()] * width
        ]
        origin = RowOrigin(np.array([row.number for row in data_rows], np.int64))
        side_note_rows = [i for i, row in enumerate(data_rows) if not are_empty(row.values[width:])]
        table = build_typed_table(source, names, columns, dialect, lambda: origin)
        return Block(table, Counter(filter(None, skip_types)), side_note_rows)

    if sheet.uncalculated_cells:
        _check_formulas(sheet, build_block([]).table, first.start, schema, request.ignore)
    first_row = records[location.first_row_index - 1].end if location.header else first.start
    body_rows = chain((row for row in head_rows if row.number >= first_row), rows)
    row_bytes = _ESTIMATED_CELL_BYTES * len(first.cells)
    rows_per_block = max(1, layout.compute_block_size(width) // row_bytes)
    yield build_block(list(islice(body_rows, rows_per_block)))
    while block_rows := list(islice(body_rows, rows_per_block)):
        yield build_block(block_rows)


def _iter_row_values(sheet: Sheet) -> Iterator[list[Any]]:
    """Yield every row from row 1. A percentage becomes its displayed text, as in a CSV export."""
    for row_number, values in enumerate(sheet.cells.iter_rows(empty_as_none=True), 1):
        for index, row_numbers in sheet.uncalculated_cells.items():
            if row_number in row_numbers:
                values[index] = None
        for index, row_numbers in sheet.percentage_cells.items():
            if row_number in row_numbers and type(values[index]) in (float, int):
                values[index] = f"{values[index] * 100:.15g}%"
        yield values


def _read_head(rows: Iterator[SheetRow]) -> tuple[list[SheetRow], list[HeadRecord]]:
    """Consume the first rows. Return them all, and the non-empty ones as records."""
    head_rows, records = [], []
    for row in rows:
        head_rows.append(row)
        if not are_empty(row.values):
            cells = list(map(format_cell, row.values))
            records.append(HeadRecord.from_cells(cells, row.number, row.number + 1))
            if len(records) == MAX_HEAD_RECORDS:
                break
    return head_rows, records


def _locate_table(
    records: list[HeadRecord],
    head_rows: list[SheetRow],
    options: ReadOptions,
    schema: Schema | None,
) -> tuple[TableLocation, list[HeadRecord]]:
    """Return the location and the records that it indexes, where a stacked header is one record."""

    def locate_in(candidates: list[HeadRecord]) -> TableLocation:
        location = schema and locate_by_schema(candidates, options, schema, is_complete=True)
        return location or locate_by_content(candidates, options, schema)

    default_location = locate_in(records)
    for levels, joined_header in find_stacked_headers(records[:MIN_HEAD_RECORDS], head_rows):
        candidates = [*records[: levels.start], joined_header, *records[levels.stop :]]
        location = locate_in(candidates)
        if location.header is joined_header and (
            _count_named_features(location, schema)
            >= _count_named_features(default_location, schema)
        ):
            return location, candidates
    return default_location, records


def _count_named_features(location: TableLocation, schema: Schema | None) -> int:
    """Count the features of `schema` that the header names."""
    lookup = TextLookup(location.names)
    return sum(lookup.find(field.name) >= 0 for field in schema.features) if schema else 0


def _check_formulas(
    sheet: Sheet, table: Table, first_row: int, schema: Schema | None, ignore: Sequence[str]
) -> None:
    """Raise DataError for uncalculated formulas in a column of `table`, or warn if it is unused."""
    unused_indices = set(resolve_column_indices(table, ignore))
    if schema is not None and schema.header and table.dialect.header:
        used_names = {
            canonicalize_text(strip_separators(field.name))
            for field in schema.columns
            if field.role != "ignored"
        }
        unused_indices = {
            index
            for index, name in enumerate(table.names)
            if canonicalize_text(strip_separators(name)) not in used_names
        }
    invalid_names, first_invalid_row = [], 0
    for index, name in enumerate(table.names):
        row_numbers = sheet.uncalculated_cells.get(index, set()) - sheet.total_rows
        row_number = min((number for number in row_numbers if number >= first_row), default=None)
        if row_number is None:
            continue
        if index in unused_indices:
            logger.warning(
                "%s: the formulas in column %s were never calculated, and are read as missing.",
                *(table.source, quote_value(name)),
            )
        else:
            invalid_names.append(name)
            first_invalid_row = first_invalid_row or row_number
    if invalid_names:
        raise DataError(
            f"{table.source} row {first_invalid_row}: the formulas in "
            f"{'column' if len(invalid_names) == 1 else 'columns'} {format_list(invalid_names)} "
            "were never calculated, so the file does not hold their values.",
            "Open it in Excel or LibreOffice, recalculate and save it, "
            "or write values instead of formulas.",
        )


def _get_skip_type(values: list[Any], header_rows: list[list[Any]], keep_empty_rows: bool) -> str:
    """Return the row's key in `Block.skipped_counts`, or "" if it is data."""
    if values in header_rows:
        return "repeated header"
    return "empty row" if not keep_empty_rows and are_empty(values) else ""
