"""Conversion of typed values to table columns. Strings are then interpreted as in CSV."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache, partial
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import Attribute, Dialect
from rarefit.data.table.table import RowOrigin, Table
from rarefit.io.output_columns import PRECHECK_ROWS

type TypedColumn = tuple[Column, Attribute]

EXACT_INTEGER_LIMIT = 2**53  # float64 represents every integer below this
_ARROW_TYPES = {
    frozenset([bool]): pa.bool_(),
    frozenset([str]): pa.string(),
    frozenset([date]): pa.date32(),
    frozenset([datetime]): pa.timestamp("us"),
    frozenset([date, datetime]): pa.timestamp("us"),
    frozenset([time]): pa.time64("us"),
    frozenset([timedelta]): pa.duration("us"),
}


def build_typed_table(
    source: str,
    names: Sequence[str],
    typed_columns: Sequence[TypedColumn],
    dialect: Dialect,
    get_origin: Callable[[], RowOrigin],
) -> Table:
    columns, attributes = zip(*typed_columns, strict=True)
    dialect = replace(dialect, attributes=attributes)
    return Table(source, tuple(names), columns, dialect, cache(get_origin))


def flatten_arrays(names: Sequence[str], arrays: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each name and array. A struct yields one per field, named like `address.city`."""
    for name, array in zip(names, map(arrow_arrays.combine_chunks, arrays), strict=True):
        if pa.types.is_struct(array.type):
            field_names = [f"{name}.{field.name}" for field in array.type]
            yield from flatten_arrays(field_names, array.flatten())
        else:
            yield name, array


def convert_array(array: Any, missing_tokens: tuple[str, ...]) -> TypedColumn:
    """Convert an Arrow array to a column. Numbers are formatted as text lazily."""
    arrow_type = array.type
    if (pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)) and not missing_tokens:
        values = arrow_types.to_floats(array)
        if not np.isinf(values).any():
            column = Column(partial(arrow_types.format_array, array), values=values)
            return column, Attribute("numeric", arrow_type=arrow_type)
    cells = arrow_types.format_array(array)
    if arrow_types.is_number(arrow_type) or pa.types.is_null(arrow_type):
        return Column(cells, missing_tokens), Attribute("numeric", arrow_type=arrow_type)
    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    is_supported = (
        arrow_types.is_text(value_type)
        or arrow_types.is_date(arrow_type)
        or arrow_types.is_duration(arrow_type)
        or arrow_type == pa.bool_()
    )
    return _convert_cells(cells, arrow_type if is_supported else pa.string(), missing_tokens)


def get_declared_attribute(arrow_type: arrow_types.DataType) -> Attribute:
    """Return the attribute of a column of `arrow_type`, regardless of its values."""
    is_extension = isinstance(arrow_type, pa.BaseExtensionType)  # read as text; may be unhashable
    return _compute_attribute(pa.string() if is_extension else arrow_type)


@lru_cache
def _compute_attribute(arrow_type: arrow_types.DataType) -> Attribute:
    return convert_array(pa.nulls(0, arrow_type), ())[1]


def convert_array_lazily(array: Any, missing_tokens: tuple[str, ...]) -> TypedColumn:
    """Convert as `convert_array` does, but keep `array` as `Column.stored` and format on demand."""
    arrow_type = array.type
    if arrow_types.is_date(arrow_type) or pa.types.is_integer(arrow_type) or not len(array):
        return Column.from_stored(array, missing_tokens), get_declared_attribute(arrow_type)
    if pa.types.is_dictionary(arrow_type):
        _, attribute = convert_array(array.dictionary, missing_tokens)
        return Column.from_stored(array, missing_tokens), attribute
    column, attribute = convert_array(array, missing_tokens)
    if pa.types.is_primitive(arrow_type) or arrow_type in (pa.string(), pa.large_string()):
        column.stored = array
    return column, attribute


def convert_values(values: Sequence[Any], missing_tokens: tuple[str, ...]) -> TypedColumn:
    """Convert Python values to a column. None is a missing value."""
    types = set(map(type, values)) - {NoneType}
    if not types:
        return convert_array(pa.nulls(len(values)), missing_tokens)
    integers = (value for value in values if type(value) is int)
    if types <= {int, float} and all(abs(value) < EXACT_INTEGER_LIMIT for value in integers):
        numbers = np.array(values, np.float64)
        column, attribute = convert_array(arrow_arrays.from_numpy(numbers), missing_tokens)
        needs_float = (numbers != np.trunc(numbers)) | (np.abs(numbers) >= EXACT_INTEGER_LIMIT)
        if needs_float[~np.isnan(numbers)].any():
            return column, attribute
        return column, replace(attribute, arrow_type=pa.int64())
    cells = arrow_arrays.from_strings(map(format_cell, values))
    return _convert_cells(cells, _ARROW_TYPES.get(frozenset(types)), missing_tokens)


def format_cell(value: Any) -> str:
    """Format a Python value as `arrow_types.format_array` formats the same Arrow value."""
    if type(value) is str:
        return value
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e18:
            return str(int(value))
        return "" if value != value else repr(value)  # NaN is a missing value
    if isinstance(value, timedelta):
        microseconds = arrow_arrays.from_numpy(np.array([value // timedelta(microseconds=1)]))
        return arrow_types.format_array(microseconds.view(pa.duration("us")))[0].as_py()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def _convert_cells(
    cells: StringArray, stored_type: arrow_types.DataType, missing_tokens: tuple[str, ...]
) -> TypedColumn:
    """Wrap text cells. Digits stored as text to keep a leading zero are declared as strings."""
    is_zero_padded_code = (
        arrow_arrays.to_mask(pc.starts_with(cells, "0")).any()
        and arrow_arrays.match_pattern(cells[:PRECHECK_ROWS], r"\d*").all()
        and arrow_arrays.match_pattern(cells, r"\d*").all()
        and arrow_arrays.match_pattern(cells, r"0\d+").any()
    )
    kind = "string" if is_zero_padded_code else "unknown"
    return Column(cells, missing_tokens), Attribute(kind, arrow_type=stored_type)
