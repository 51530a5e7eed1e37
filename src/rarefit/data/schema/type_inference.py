"""Inference of each column's type: numeric, date, categorical or text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers import units
from rarefit.data.parsers.dates import DATE_REGEX, MONTH_PATTERN, TIME_OF_DAY, TIME_PATTERN
from rarefit.data.parsers.numbers import MISSING_TOKENS, ParsedColumn, get_missing_tokens
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.parsers.text import are_booleans
from rarefit.data.schema import date_order, quantities
from rarefit.data.schema.column_errors import ColumnError
from rarefit.data.schema.column_names import is_version_name
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.composite_values import is_descriptor, is_tag_list
from rarefit.data.schema.decimal_marks import (
    get_default_decimal_mark,
    infer_decimal_mark,
    parse_with_either_mark,
)
from rarefit.data.schema.invalid_cells import (
    is_infinity,
    report_coerced_cells,
    resolve_invalid_cells,
)
from rarefit.data.schema.numeric_codes import are_postcodes
from rarefit.data.schema.range_detection import infer_range_type, parse_ranges
from rarefit.data.schema.status_words import MAX_STATUS_COUNT, is_word, list_words, tag_statuses
from rarefit.data.schema.text_detection import find_text_size_error, has_many_words, is_free_text
from rarefit.data.schema.timestamps import parse_instants
from rarefit.data.schema.unix_detection import is_unix_time
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.runtime.parallel import thread_map

_SAMPLE_SIZE = 100
_MAX_SAMPLE_CELL_LENGTH = 2000  # characters
_NO_ROWS: Ints = np.empty(0, np.int64)


def infer_column_types(
    table: Table, explicit_kinds: Mapping[int, str] | None = None
) -> list[ColumnType]:
    """Return the type of each column. `explicit_kinds`, by column index, overrides inference.

    Each column is first typed from a sample. One whose decimal mark or date order is ambiguous
    then takes the one on which the other columns agree, and all its cells are validated.
    """
    kinds = explicit_kinds or {}
    indices = range(len(table.names))

    def add_decimal_mark(index: int) -> ColumnType:
        column_type = column_types[index]
        if column_type.kind != "numeric" or column_type.parse_format.decimal:
            return column_type
        decimal = infer_decimal_mark(table.columns[index])
        return replace(column_type, parse_format=replace(column_type.parse_format, decimal=decimal))

    column_types = thread_map(
        lambda index: _infer_initial_type(table, index, kinds.get(index)), indices
    )
    # Plain numbers have decimal points, unless something in the file suggests decimal commas.
    has_commas = any(column_type.parse_format.decimal == "," for column_type in column_types)
    if has_commas or table.dialect.delimiter == ";":
        column_types = thread_map(add_decimal_mark, indices)
    reliable_formats = [
        column_type.parse_format
        for index, column_type in enumerate(column_types)
        if _has_reliable_format(table, index, column_type)
    ]
    consensus = ParseFormat(
        decimal=find_consensus(parse_format.decimal for parse_format in reliable_formats),
        order=find_consensus(parse_format.order for parse_format in reliable_formats),
    )
    return [
        _detect_ranges(
            table, index, _finalize_type(table, index, column_type, consensus), kinds.get(index)
        )
        for index, column_type in enumerate(column_types)
    ]


def find_consensus(values: Iterable[str]) -> str:
    """Return the value that all non-empty `values` share, or "" if there is none."""
    distinct = set(values) - {""}
    return distinct.pop() if len(distinct) == 1 else ""


def parse_column(
    table: Table, column_index: int, kind: str, parse_format: ParseFormat
) -> ParsedColumn:
    """Parse a column whose `kind` is numeric or date."""
    column = table.columns[column_index]
    if kind == "date":
        parsed = parse_instants(table, column_index, parse_format)
    elif parse_format.has_ranges:
        parsed = parse_ranges(column, parse_format.decimal, parse_format.unit)
    elif parse_format.decimal:
        parsed = column.parse_numbers(parse_format.decimal, parse_format.unit)
    else:
        parsed = parse_with_either_mark(table, column_index, parse_format.unit)
    parsed = tag_statuses(column, parsed, parse_format.status_words)
    return ParsedColumn(parsed.values, _NO_ROWS) if parse_format.coerces_invalid else parsed


def _infer_initial_type(table: Table, column_index: int, explicit_kind: str | None) -> ColumnType:
    """Infer a type from the column alone. Its decimal mark or date order may be left empty."""
    column, name = table.columns[column_index], table.names[column_index]
    attribute = table.dialect.get_attribute(column_index)
    declared_kind = attribute.kind
    if explicit_kind == "numeric":
        return _infer_numeric_type(table, column_index, sample_cells(column), coerces_invalid=True)
    if declared_kind != "numeric" and (error := find_text_size_error(name, column)):
        return ColumnType("text", error=error, is_unlikely_id=True)
    if explicit_kind or declared_kind in ("nominal", "date"):
        return ColumnType(explicit_kind or ("date" if declared_kind == "date" else "categorical"))
    may_be_numeric = declared_kind != "string"
    if may_be_numeric and is_unix_time(name, column):
        return ColumnType("date")
    if declared_kind == "numeric":
        column.parse_plain_numbers()  # fill the cache while on a worker thread
        return ColumnType("numeric", ParseFormat(table.dialect.decimal or "."))
    if attribute.arrow_type is not None and pa.types.is_duration(attribute.arrow_type):
        return _build_duration_type()
    if may_be_numeric and column.parse_plain_numbers() is not None:
        if are_postcodes(column) or _has_only_missing_tokens(column):
            return ColumnType("categorical")
        return ColumnType("numeric", ParseFormat(table.dialect.decimal or ""))

    sample = sample_cells(column)
    if column_type := _infer_date_type(table, column_index, sample):
        return column_type
    number_count = quantities.count_numbers(sample) + sum(map(is_infinity, sample))
    if may_be_numeric and (2 * number_count > len(sample) or quantities.are_durations(sample)):
        if is_version_name(name) or _has_only_booleans(column, sample):
            return ColumnType("categorical")
        return _infer_numeric_type(table, column_index, sample)
    if is_tag_list(column, sample):
        return ColumnType("text", is_unlikely_id=True)
    if is_free_text(name, column, sample) or is_descriptor(name, column, sample):
        return ColumnType("text", is_unlikely_id=True, allows_text_id=not has_many_words(sample))
    return ColumnType("categorical")


def _infer_date_type(table: Table, column_index: int, sample: list[str]) -> ColumnType | None:
    """Return the type of a column that resembles dates or times of day; otherwise None."""
    column, name = table.columns[column_index], table.names[column_index]
    status_words = _find_date_statuses(column, sample)
    if status_words:
        sample = sample_cells(_mask_words(column))
    has_dates = 2 * sum(map(_is_date, sample)) > len(sample)
    if has_dates and (is_version_name(name) or date_order.are_versions(name, sample)):
        return ColumnType("categorical", is_unlikely_id=True)
    if has_dates or date_order.are_months(sample):
        orders, order = date_order.find_possible_orders(column), table.dialect.date_order
        if not order or (order == "ymd" and not column.parse_date_parts().has_short_year.any()):
            order = orders[0] if len(orders) == 1 else ""
        parse_format = ParseFormat(order=order, status_words=status_words)
        return ColumnType("date", parse_format, allows_text_id=not has_dates)
    has_times = bool(sample) and all(TIME_PATTERN.fullmatch(cell) for cell in sample)
    if has_times and not status_words and not quantities.has_times_over_one_day(column, sample):
        return ColumnType("date", TIME_OF_DAY)
    return None


def _find_date_statuses(column: Column, sample: list[str]) -> tuple[str, ...]:
    """Return the words of a column that may hold dates, if it has few, and more other values."""
    other_cells = [cell for cell in sample if not is_word(cell)]
    has_dates = any(_is_date(cell) or MONTH_PATTERN.fullmatch(cell) for cell in other_cells)
    if not has_dates and (other_cells or len(set(sample)) > MAX_STATUS_COUNT):
        return ()
    words = list_words(column)
    has_few_words = len(words) <= MAX_STATUS_COUNT and 2 * len(words) < len(column.get_distinct())
    return tuple(words) if has_few_words else ()


def _mask_words(column: Column) -> Column:
    """Return a column with only the distinct values that are not words."""
    return Column(column.get_distinct().filter_mismatches(r"\D+"))


def _detect_ranges(
    table: Table, column_index: int, column_type: ColumnType, explicit_kind: str | None
) -> ColumnType:
    """Return the numeric type of a column that only ranges or mixed units kept from having one."""
    is_declared = table.dialect.get_attribute(column_index).kind in ("nominal", "numeric", "date")
    has_invalid_numbers = column_type.kind == "numeric" and (
        column_type.error or column_type.warning
    )
    if is_declared or explicit_kind not in (None, "numeric"):
        return column_type
    if column_type.kind != "categorical" and not has_invalid_numbers:
        return column_type
    range_type = infer_range_type(table, column_index, sample_cells(table.columns[column_index]))
    if range_type is None:
        return column_type
    coerces_invalid = explicit_kind == "numeric"
    return replace(
        range_type, parse_format=replace(range_type.parse_format, coerces_invalid=coerces_invalid)
    )


def _infer_numeric_type(
    table: Table, column_index: int, sample: list[str], coerces_invalid: bool = False
) -> ColumnType:
    column, dialect = table.columns[column_index], table.dialect
    if quantities.are_durations(sample):
        return _build_duration_type(coerces_invalid)
    is_typed = dialect.get_attribute(column_index).kind == "numeric"
    decimal = dialect.decimal or ("." if is_typed else infer_decimal_mark(column))
    unit = quantities.infer_unit(column, decimal, sample)
    parse_format = ParseFormat(decimal, unit, coerces_invalid)
    return ColumnType("numeric", parse_format, is_unlikely_id=bool(unit))


def _build_duration_type(coerces_invalid: bool = False) -> ColumnType:
    parse_format = ParseFormat(".", units.DURATION, coerces_invalid)
    return ColumnType("numeric", parse_format, is_unlikely_id=True, allows_text_id=True)


def _has_reliable_format(table: Table, column_index: int, column_type: ColumnType) -> bool:
    """Return whether the column's decimal mark or date order is evidence for other columns.

    At least 99% of its cells must parse, since lists such as "1,2" and "1,2,3" do not indicate
    decimal commas. Durations do not indicate decimal points either.
    """
    parse_format = column_type.parse_format
    if not (parse_format.decimal or parse_format.order) or parse_format == TIME_OF_DAY:
        return False
    strict_format = replace(parse_format, coerces_invalid=False)
    parsed = parse_column(table, column_index, column_type.kind, strict_format)
    return parse_format.unit != units.DURATION and len(parsed.invalid_indices) <= len(table) / 100


def _finalize_type(
    table: Table, column_index: int, column_type: ColumnType, consensus: ParseFormat
) -> ColumnType:
    """Complete the format of a numeric or date column from `consensus`, and parse all cells."""
    column, kind = table.columns[column_index], column_type.kind
    parse_format = column_type.parse_format
    if kind == "numeric":
        decimal = (
            parse_format.decimal
            or consensus.decimal
            or get_default_decimal_mark(table, column_index, parse_format.unit)
        )
        parse_format = replace(parse_format, decimal=decimal)
    elif kind != "date":
        return column_type
    elif parse_format != TIME_OF_DAY:
        date_pattern = table.dialect.get_attribute(column_index).pattern
        # An order is stored, and applied to later files, only if this column's cells depend on it.
        order = ""
        if not date_pattern and (orders := date_order.find_possible_orders(column)):
            order = parse_format.order or (consensus.order if consensus.order in orders else "")
        century = date_order.infer_century(column, order)
        parse_format = replace(parse_format, order=order, century=century)
    column_type = replace(column_type, parse_format=parse_format)
    try:
        strict_format = replace(parse_format, coerces_invalid=False)
        parsed = parse_column(table, column_index, kind, strict_format)
    except ColumnError as error:
        return replace(column_type, error=error)
    if not len(parsed.invalid_indices):
        return column_type
    if parse_format.coerces_invalid:
        return report_coerced_cells(table, column_index, column_type, parsed)
    return resolve_invalid_cells(table, column_index, column_type, parsed)


def sample_cells(column: Column) -> list[str]:
    """Return up to 100 evenly spaced, non-missing cells, trimmed and truncated."""

    def sample_rows(rows: Ints) -> list[str]:
        positions = np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE_SIZE)).astype(np.int64)
        scalars = arrow_arrays.take_rows(column.cells, rows[positions])
        cells = (scalar.as_py().strip()[:_MAX_SAMPLE_CELL_LENGTH] for scalar in scalars)
        return [
            cell
            for cell in cells
            if cell not in MISSING_TOKENS and cell not in column.missing_tokens
        ]

    sample = sample_rows(np.arange(len(column)))
    if 2 * len(sample) > min(len(column), _SAMPLE_SIZE):
        return sample
    # The column is mostly missing, so sample only the rows that have a value.
    distinct = column.get_distinct()
    is_present = ~arrow_arrays.is_in(distinct.values, get_missing_tokens(()))
    return sample_rows(np.flatnonzero(np.append(is_present, False)[distinct.codes]))


def _has_only_missing_tokens(column: Column) -> bool:
    """Return whether there are no numbers but several tokens, such as NA and None: categories."""
    values = column.parse_numbers().values
    is_all_nan = np.isnan(values[:1]).all() and np.isnan(values).all()
    return bool(is_all_nan) and len(column.get_distinct()) > 1


def _has_only_booleans(column: Column, sample: list[str]) -> bool:
    """Return whether all values are 0, 1 or words such as TRUE."""
    if not are_booleans(sample):
        return False
    return are_booleans(set(column.get_distinct().to_list()) - MISSING_TOKENS)


def _is_date(cell: str) -> bool:
    return len(cell) < quantities.MAX_VALUE_LENGTH and bool(re.fullmatch(DATE_REGEX, cell))


def is_number_or_date(cell: str) -> bool:
    """Return whether `cell` is a number, a currency amount or a date, and so not a column name."""
    unit = quantities.parse_unit(cell)
    return unit == "" or units.is_currency(unit or "") or _is_date(cell) or is_infinity(cell)


def is_quantity_or_time(cell: str) -> bool:
    """Return whether `cell` could be in a numeric or date column, as `30 days` or `6:25` could."""
    is_time = TIME_PATTERN.fullmatch(cell) or MONTH_PATTERN.fullmatch(cell)
    return is_number_or_date(cell) or quantities.is_quantity(cell) or bool(is_time)
