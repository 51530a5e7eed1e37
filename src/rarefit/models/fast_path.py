"""Direct encoding of Python rows whose cells are unambiguous, bypassing the table reader.

The table reader takes milliseconds per data frame, far longer than scoring one row. Any input that
needs interpretation or an error message falls back to it: a cell encoder here raises ValueError,
and `encode_fast_path` returns None.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.single_date import count_days, parse_date
from rarefit.data.parsers.zones import DATE_ONLY, NAIVE, UTC
from rarefit.data.schema.column_mapping import (
    encode_category,
    encode_entity_keys,
    warn_unseen_categories,
)
from rarefit.data.schema.range_detection import encode_range
from rarefit.data.schema.schema import ENTITY_KEY, Field, Schema
from rarefit.data.schema.timestamps import MAX_MIDNIGHT_SHARE, needs_no_zone_conversion
from rarefit.data.schema.unit_matching import MIN_MEDIAN_COUNT, is_scale_certain, is_scale_fixed
from rarefit.data.table.column import Column
from rarefit.data.table.text_store import NO_TEXTS, TextStore, hash_text, hash_texts
from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.io.typed_columns import convert_values, format_cell
from rarefit.models.row_batch import RowBatch

_MAX_CELLS = 4000  # for encoding cell by cell in Python
_MAX_EXACT_INTEGER = 2**53  # in a float64
_MAX_FLOAT_CATEGORY = 1e9  # a smaller whole float is looked up as the same integer
_MISSING_CATEGORY_TOKENS = "", "?"
# A subset of the table reader's date grammar. datetime.fromisoformat alone accepts more than that.
_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|\+00:00)?)?",
    re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?", re.ASCII)
_CURRENCY_SYMBOLS = "$", "€", "£"
_SHORT_INTEGER = re.compile(r"\d{1,15}", re.ASCII)
_TEXT_KEY = re.compile(r"(?![\d.,]*$)[ -~]+", re.ASCII)  # only lowercasing normalizes it


def encode_fast_path(schema: Schema, rows: Any) -> RowBatch | None:
    """Encode a float array, a numeric pandas frame or a small one; otherwise return None."""
    if schema.missing_tokens:
        return None
    if type(rows) is np.ndarray:
        return _encode_array(schema, rows)
    import pandas as pd

    if type(rows) is not pd.DataFrame or not (cell_count := math.prod(rows.shape)):
        return None
    column_indices = {name: index for index, name in enumerate(rows.columns.tolist())}
    if len(column_indices) < rows.shape[1]:  # duplicate names
        return None
    if cell_count > _MAX_CELLS:
        return _encode_numeric_frame(schema, rows, column_indices)
    return _encode_small_frame(schema, rows, column_indices)


def encode_cell(field: Field, cell: Any) -> float:
    """Encode a JSON value or a CSV cell of a feature that is not text, or raise ValueError."""
    if cell is None or cell == "":
        return math.nan
    if field.kind == ENTITY_KEY:
        return encode_key(field, cell)
    if type(cell) is bool and field.kind == "categorical":
        cell = format_cell(cell)
    elif type(cell) is str and field.kind == "numeric" and not field.has_ranges:
        return _parse_number(field, cell)
    return _CELL_ENCODERS[field.kind](field, cell)


def encode_key(
    field: Field, cell: Any, encode_column: Callable[[Column, Field], Floats] = encode_entity_keys
) -> float:
    """Return what `encode_column` does for one JSON value or CSV cell."""
    text = format_cell(cell).strip(" ")
    if text in MISSING_TOKENS:
        return math.nan
    if _SHORT_INTEGER.fullmatch(text):
        return float(text)
    if not field.is_numeric_code and _TEXT_KEY.fullmatch(text):
        return hash_text(text.lower())
    return float(encode_column(convert_values([cell], ())[0], field)[0])


def encode_texts(field: Field, cells: list[Any]) -> tuple[list[float], StringArray]:
    """Return the keys of a text feature's `cells`, and the texts for its `TextStore`."""
    distinct = _build_text_column(cells).get_distinct_text(not field.null_is_missing)
    return distinct.map_values(hash_texts(distinct.values), np.nan).tolist(), distinct.values


def _encode_small_frame(
    schema: Schema, frame: Any, column_indices: dict[Any, int]
) -> RowBatch | None:
    encoded_columns, texts = [], []
    try:
        columns = _list_columns(schema, frame)
        for field in schema.features:
            cells = columns[column_indices[field.name]]
            if field.kind == "text":
                values, distinct_texts = encode_texts(field, cells)
                texts.append(distinct_texts)
            elif field.kind == ENTITY_KEY and not field.is_numeric_code:
                values = encode_entity_keys(_build_text_column(cells), field).tolist()
            elif len(cells) >= MIN_MEDIAN_COUNT and not is_scale_fixed(field):
                return None  # the table reader checks the unit against the median
            else:
                encode = _CELL_ENCODERS[field.kind]
                values = [encode(field, cell) for cell in cells]
            encoded_columns.append(values)
    except KeyError, ValueError, OverflowError:
        return None
    unseen_counts = {
        field.name: codes.count(-1)
        for field, codes in zip(schema.features, encoded_columns, strict=True)
        if field.categories and -1 in codes
    }
    warn_unseen_categories(Counter(unseen_counts))
    raw = np.array(encoded_columns, np.float64).T.copy()
    return RowBatch(raw, TextStore.from_cells(texts) if texts else NO_TEXTS)


def _list_columns(schema: Schema, frame: Any) -> list[Any]:
    """Return the cells of each column of `frame`, as lists of Python objects."""
    import pandas as pd

    if all(field.kind == "numeric" for field in schema.features):
        if (array := frame.to_numpy()).dtype.kind not in "iufO":
            raise ValueError(array.dtype)
        return list(array.T.tolist())
    # Every public accessor builds a Series or casts, which takes 15 to 50 µs per string column.
    return [
        array.__arrow_array__().to_pylist()
        if isinstance(array, pd.arrays.ArrowStringArray)
        else array.tolist()
        for array in frame._iter_column_arrays()
    ]


def _encode_numeric_frame(
    schema: Schema, frame: Any, column_indices: dict[Any, int]
) -> RowBatch | None:
    """Encode without copying if possible, so the matrix may be a column-major view of `frame`."""
    has_features = all(name in column_indices for name in schema.feature_names)
    if not (has_features and _is_all_numeric(schema)):
        return None
    features = frame[list(schema.feature_names)]
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in features.dtypes):
        return None
    raw = features.to_numpy(np.float64)
    return None if np.isinf(raw).any() else RowBatch(raw)


def _encode_array(schema: Schema, array: Any) -> RowBatch | None:
    if array.ndim != 2 or array.dtype.kind != "f" or not array.size:
        return None
    fields = schema.match_by_position(array.shape[1])
    if not (fields and _is_all_numeric(schema)):
        return None
    if len(fields) > len(schema.features):
        array = array[:, [field.role == "feature" for field in fields]]
    if array.shape[1] != len(schema.features) or np.isinf(array).any():
        return None
    return RowBatch(np.asarray(array, np.float64))


def _is_all_numeric(schema: Schema) -> bool:
    return all(field.kind == "numeric" and is_scale_fixed(field) for field in schema.features)


def _encode_number(field: Field, cell: Any) -> float:
    if field.has_ranges and type(cell) is str:
        return encode_range(field, cell)
    if type(cell) not in (float, int) or math.isinf(cell):
        raise ValueError(cell)
    if field.unit and not is_scale_certain(field, cell):
        raise ValueError(cell)
    return cell


def _parse_number(field: Field, text: str) -> float:
    """Parse a number with a decimal point, and with either no unit or that of `field`."""
    digits = text.removesuffix("%") if field.unit == "%" else text
    if field.unit in _CURRENCY_SYMBOLS:
        digits = text.removeprefix(field.unit)
    if field.decimal != "." or not _PLAIN_NUMBER.fullmatch(digits):
        raise ValueError(text)
    return _encode_number(field, float(text)) if digits == text else float(digits)


def _encode_numeric_key(field: Field, cell: Any) -> float:
    if abs(_encode_number(field, cell)) >= _MAX_EXACT_INTEGER:
        raise ValueError(cell)
    return cell


def _encode_category(field: Field, cell: Any) -> float:
    missing_tokens = MISSING_TOKENS if field.is_numeric_code else _MISSING_CATEGORY_TOKENS
    if type(cell) is str and cell.strip() not in missing_tokens:
        return encode_category(field, cell.strip())
    if field.has_missing and _is_missing(cell):
        return math.nan
    is_whole_float = type(cell) is float and cell.is_integer() and abs(cell) < _MAX_FLOAT_CATEGORY
    if type(cell) is int or is_whole_float:
        return field.lookup.find(str(int(cell)))
    raise ValueError(cell)


def _encode_date(field: Field, cell: Any) -> float:
    """Return the days since 1970 of a naive or UTC timestamp."""
    if type(cell) is not str:
        days, zone = _convert_datetime(cell)
    elif _ISO_DATE.fullmatch(cell):
        days, zone = _convert_datetime(datetime.fromisoformat(cell))
    else:
        days, zone = parse_date(cell, field.date_order, field.century)
        zone = NAIVE if zone == DATE_ONLY else zone
    if field.date_order == TIME_OF_DAY.order or zone not in (NAIVE, UTC):
        raise ValueError(cell)
    if not needs_no_zone_conversion(field, zone):
        raise ValueError(cell)
    if field.midnight_share == 1:  # the training values had no time of day
        return days // 1
    if not days % 1 and field.zones and field.midnight_share < MAX_MIDNIGHT_SHARE:
        raise ValueError(cell)  # it may have been truncated to a date
    return days


def _convert_datetime(cell: Any) -> tuple[float, str]:
    """Return the days since 1970 and the zone label of a naive or UTC datetime."""
    nanoseconds = getattr(cell, "nanosecond", 0)  # of a pandas Timestamp
    if not isinstance(cell, datetime) or cell.utcoffset() or nanoseconds:
        raise ValueError(cell)
    seconds = cell.hour * 3600 + cell.minute * 60 + (cell.second * 10**6 + cell.microsecond) / 1e6
    days = (count_days(cell) * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY
    return days, UTC if cell.tzinfo else NAIVE


def _build_text_column(cells: list[Any]) -> Column:
    return Column(arrow_arrays.from_strings(map(_convert_to_text, cells)))


def _convert_to_text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if _is_missing(cell):
        return ""
    raise ValueError(cell)


def _is_missing(cell: Any) -> bool:
    return cell is None or (type(cell) is float and math.isnan(cell))


_CELL_ENCODERS = {
    "numeric": _encode_number,
    "categorical": _encode_category,
    "date": _encode_date,
    ENTITY_KEY: _encode_numeric_key,
}
