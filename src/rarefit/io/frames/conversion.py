"""Conversion between tables and pandas data frames."""

import json
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.text import normalize_text
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.id_detection import is_id
from rarefit.data.schema.label_types import is_boolean_column
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.arrow_types import to_floats
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import Attribute, Dialect
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError
from rarefit.io.formats import FRAME_FORMAT, FRAME_TRAITS
from rarefit.io.frames.dates import localize_dates, to_pandas_dates
from rarefit.io.typed_columns import (
    EXACT_INTEGER_LIMIT,
    TypedColumn,
    convert_array,
    convert_values,
)

# What Arrow raises for objects of mixed or unsupported types.
_ARROW_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
_MISSING_TEXTS = frozenset({"", "?", *MISSING_TOKENS})


def frame_to_table(
    rows: Any,
    missing: tuple[str, ...] = (),
    known_names: Collection[str] = (),
    *,
    float32_as_decimal: bool = False,
) -> Table:
    """Read a frame as its Parquet file would be read. An array is a frame without names.

    `missing` lists the user's missing-value tokens, and `known_names` a model's columns.
    With `float32_as_decimal`, float32 columns go through `widen_float32`.
    """
    from rarefit.io.frames.containers import FRAME_SOURCE

    frame = normalize_frame(rows, known_names)
    names = _validate_frame_names(frame)
    typed_columns = (_convert_series(series, float32_as_decimal) for _, series in frame.items())
    columns, attributes = zip(*typed_columns, strict=True)
    if missing:
        columns = tuple(column.with_missing_tokens(missing) for column in columns)
    dialect = Dialect(
        FRAME_FORMAT,
        traits=FRAME_TRAITS,
        header=not has_default_names(frame),
        missing_tokens=missing,
        attributes=attributes,
    )
    return Table(
        FRAME_SOURCE, names, columns, dialect, lambda: RowOrigin(np.arange(1, len(frame) + 1))
    )


def table_to_frame(table: Table) -> Any:
    """Build a frame with typed numbers, booleans and dates, and ids and categories as text."""
    import pandas as pd

    column_types = enumerate(infer_column_types(table))
    columns = [_convert_column(table, index, column_type) for index, column_type in column_types]
    return pd.DataFrame(dict(zip(table.names, columns, strict=True)))


def normalize_frame(rows: Any, known_names: Collection[str] = ()) -> Any:
    """Return `rows` as a pandas frame without structs, whose names are unique text or default."""
    import pandas as pd

    from rarefit.io.frames.containers import FRAME_SOURCE, unwrap_container
    from rarefit.io.frames.structs import flatten_structs

    rows = unwrap_container(rows)
    try:
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"expected a data frame or a 2-D array, but got {type(rows).__name__}: {error}"
        ) from error
    if not frame.shape[1]:
        raise DataError(f"{FRAME_SOURCE} has no columns.")
    frame = flatten_structs(frame, known_names)
    _validate_frame_names(frame)
    if has_default_names(frame) or all(type(name) is str for name in frame.columns):
        return frame
    return frame.set_axis(list(map(str, frame.columns)), axis=1)


def has_integer_names(frame: Any) -> bool:
    return all(isinstance(name, int | np.integer) for name in frame.columns)


def has_default_names(frame: Any) -> bool:
    """Return whether the columns are named 0 to n - 1, as pandas names unnamed columns."""
    return has_integer_names(frame) and list(frame.columns) == list(range(frame.shape[1]))


def is_float32(dtype: Any) -> bool:
    """Return whether `dtype` is NumPy's, pandas' nullable or Arrow's float32."""
    return bool(dtype.kind == "f" and getattr(dtype, "itemsize", 0) == 4)


def widen_float32(values: Array) -> Floats:
    """Return float32 `values` as their shortest decimals: 0.1 instead of 0.10000000149."""
    flat = arrow_arrays.from_numpy(np.ascontiguousarray(values, np.float32).ravel())
    return to_floats(flat).reshape(values.shape)


def _validate_frame_names(frame: Any) -> tuple[str, ...]:
    """Return the table's column names, or raise DataError for a duplicate."""
    from rarefit.io.frames.containers import check_column_names

    has_header = not has_default_names(frame)
    return check_column_names(
        [normalize_text(str(name)) if has_header else "" for name in frame.columns]
    )


def _convert_series(series: Any, float32_as_decimal: bool) -> TypedColumn:
    series = _normalize_dtype(series)
    dtype_kind = getattr(series.dtype, "kind", "O")
    if series.dtype.name == "category":
        categories = _format_series(series.cat.categories.to_series())
        texts = pa.concat_arrays([arrow_arrays.from_strings([""]), categories])  # code -1 is ""
        cells = arrow_arrays.take_rows(texts, series.cat.codes.to_numpy(np.int64) + 1)
        declared_values = tuple(Column(categories).get_distinct().to_list())
        return Column(cells), Attribute("nominal", declared_values)
    if dtype_kind in "iuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if float32_as_decimal and is_float32(series.dtype):
            numbers = widen_float32(numbers)
        if np.isinf(numbers).any():  # parsing the text reports the infinite cell
            return Column(_format_series(series)), Attribute("numeric")
        return Column(partial(_format_series, series), values=numbers), Attribute("numeric")
    if series.dtype == object:
        return _convert_objects(series)
    if dtype_kind in "mM" or (hasattr(series.array, "__arrow_array__") and dtype_kind != "b"):
        return convert_array(arrow_arrays.combine_chunks(pa.array(series, from_pandas=True)), ())
    return Column(_format_series(series)), Attribute("unknown")


def _convert_objects(series: Any) -> TypedColumn:
    import pandas as pd

    inferred_type = pd.api.types.infer_dtype(series.dropna())
    if inferred_type in ("datetime", "date", "time"):  # Arrow would convert all to one UTC offset
        return convert_values(series.where(series.notna(), None).tolist(), ())
    if inferred_type in ("string", "bytes", "decimal", "mixed"):
        with suppress(*_ARROW_CONVERSION_ERRORS):
            array = arrow_arrays.combine_chunks(pa.array(series, from_pandas=True))
            if not pa.types.is_struct(array.type):
                return convert_array(array, ())
    if inferred_type == "mixed":  # such as a Parquet map, which pandas holds as a list of tuples
        series = series.map(lambda cell: _format_list(cell) if isinstance(cell, list) else cell)
    return Column(_format_series(series)), Attribute("unknown")


def _format_list(values: list[Any]) -> str:
    return json.dumps(values, ensure_ascii=False, default=str)


def _normalize_dtype(series: Any) -> Any:
    """Convert periods to timestamps, and give numbers or durations in an object column a dtype.

    As text, such numbers would be subject to the detection of decimal separators.
    """
    import pandas as pd

    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if series.dtype == object and pd.api.types.infer_dtype(series) != "string":
        is_missing = series.map(lambda x: isinstance(x, str) and x.strip() in _MISSING_TEXTS)
        masked = series.mask(is_missing.astype(bool) | series.isna())
        inferred_type = pd.api.types.infer_dtype(masked.dropna())
        if inferred_type == "decimal":
            return masked
        if inferred_type in ("floating", "mixed-integer-float"):
            return masked.astype(float)
        if inferred_type == "timedelta":
            return pd.to_timedelta(masked)
    return series


def _format_series(series: Any) -> StringArray:
    """Return the text of each value, with "" for a missing one."""
    with suppress(*_ARROW_CONVERSION_ERRORS):
        array = pa.array(series, from_pandas=True)
        if not pa.types.is_boolean(array.type):
            return arrow_arrays.combine_chunks(pc.cast(array, pa.string()).fill_null(""))
    pairs = zip(series, series.isna(), strict=True)
    return arrow_arrays.from_strings(
        "" if is_missing else str(value) for value, is_missing in pairs
    )


def _convert_column(table: Table, index: int, column_type: ColumnType) -> Any:
    """Convert column `index` to a NumPy array or a pandas column."""
    if (
        column_type.kind not in ("numeric", "date")
        or column_type.parse_format == TIME_OF_DAY
        or column_type.parse_format.has_ranges
        or column_type.parse_format.status_words
        or is_id(table, index, column_type)
    ):
        return _convert_text_column(table, index)
    if column_type.error is not None:
        raise column_type.error
    values = parse_column(table, index, column_type.kind, column_type.parse_format).values
    if column_type.kind == "date":
        has_timezone = table.dialect.timezone and table.columns[index].unix_days is None
        dates = (localize_dates if has_timezone else to_pandas_dates)(table, index, values)
        return _convert_text_column(table, index) if dates is None else dates
    is_integer = (
        (values == np.floor(values)).all()
        and (np.abs(values) < EXACT_INTEGER_LIMIT).all()
        and not arrow_arrays.contains_any(table.get_cells(index), ".,")
    )
    return values.astype(np.int64) if is_integer else values


def _convert_text_column(table: Table, index: int) -> Any:
    """Convert column `index` to its declared categories, to booleans, or else to strings."""
    import pandas as pd

    distinct = table.columns[index].get_distinct()
    texts = np.array([*distinct.to_list(), None], dtype=object)[distinct.codes]
    attribute = table.dialect.get_attribute(index)
    if attribute.values:
        return pd.Categorical(texts, list(dict.fromkeys([*attribute.values, *distinct.to_list()])))
    if is_boolean_column(distinct.to_list(), attribute):
        booleans = distinct.map_values(
            [text.lower() == "true" for text in distinct.to_list()], False
        )
        is_missing = distinct.codes < 0
        return pd.arrays.BooleanArray(booleans, is_missing) if is_missing.any() else booleans
    return pd.Series(texts.tolist(), dtype=None if len(distinct) else object)
