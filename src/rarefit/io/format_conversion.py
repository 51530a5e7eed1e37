"""Conversion of a table's columns for an output whose format differs from the input's."""

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.dates import TIME_OF_DAY, format_iso_dates
from rarefit.data.parsers.zones import DATE_ONLY, NAIVE
from rarefit.data.schema.column_errors import build_invalid_cell_error, describe_expected_type
from rarefit.data.schema.schema import Field
from rarefit.data.schema.type_inference import parse_column
from rarefit.data.table.table import Table
from rarefit.data.time_units import MILLISECONDS_PER_DAY
from rarefit.errors import DataError, OptionRef
from rarefit.io.formats import FORMATS


def check_weights_supported(table: Table, output_format: str) -> None:
    if table.weights is not None and not FORMATS[output_format].supports_weights:
        raise DataError(
            f"{table.source} has row weights, which {output_format.upper()} cannot hold.",
            t"Write ARFF instead, with {OptionRef('to')} arff.",
        )


def parse_checked_values(table: Table, index: int, field: Field) -> Floats:
    """Parse column `index` as numbers or dates, and raise DataError on an invalid cell.

    `field` may have been inferred from a sample that lacked the invalid cell.
    """
    parsed = parse_column(table, index, field.kind, field.parse_format)
    if len(parsed.invalid_indices):
        expected_type = describe_expected_type(field.kind, field.parse_format)
        raise build_invalid_cell_error(
            table, index, parsed.invalid_indices, field.kind, expected_type
        )
    return parsed.values


def get_output_field(table: Table, index: int, field: Field) -> Field:
    """Return the field with which column `index` is written.

    Unix times stay numeric. Ranges and status words stay text, which a typed column would lose.
    """
    if field.has_ranges or field.status_words:
        return Field(field.name, "text", field.role)
    if field.kind == "date" and table.columns[index].unix_days is not None:
        return Field(field.name, "numeric", field.role, decimal=".")
    return field


def is_calendar_date(field: Field) -> bool:
    """Return whether `field` holds dates or timestamps, as opposed to times of day."""
    return field.kind == "date" and field.parse_format != TIME_OF_DAY


def find_zoned_cells(table: Table, index: int) -> Bools:
    """Return the mask of a date column's cells that name a time zone or an offset."""
    zones = table.columns[index].get_zones(table.dialect.get_attribute(index).pattern)
    return zones.select_cells(set(zones.labels) - {DATE_ONLY, NAIVE})


def convert_to_datetime64(days: Floats) -> Array:
    """Convert `days` since 1970 to milliseconds or, if some are finer, to microseconds."""
    milliseconds = days * MILLISECONDS_PER_DAY
    rounded = np.round(milliseconds)
    is_finer = np.abs(milliseconds - rounded) > 2 * np.spacing(np.abs(days)) * MILLISECONDS_PER_DAY
    if not is_finer.any():
        return rounded.astype("datetime64[ms]")
    microseconds = np.where(is_finer, np.round(1000 * (milliseconds - rounded)), 0)
    return rounded.astype("datetime64[ms]") + microseconds.astype("timedelta64[us]")


def convert_to_iso_dates(table: Table, index: int, field: Field) -> StringArray:
    """Format a date column in ISO 8601. ISO timestamps and cells with a zone keep their text."""
    days = parse_checked_values(table, index, field)
    iso_cells = arrow_arrays.select_where(
        days % 1 > 0,
        format_iso_dates(days, with_time=True),
        format_iso_dates(days, with_time=False),
    )
    cells = pc.ascii_trim_whitespace(table.get_cells(index))
    is_iso = arrow_arrays.match_pattern(cells, r"\d{4}-\d\d-\d\d[T ]\d\d:.*")
    return arrow_arrays.select_where(is_iso | find_zoned_cells(table, index), cells, iso_cells)
