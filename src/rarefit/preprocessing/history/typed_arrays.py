"""Encoding of Parquet's typed arrays, which is far faster than formatting and parsing them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers.zones import NAIVE, UTC
from rarefit.data.schema.schema import Field
from rarefit.data.schema.timestamps import has_packed_offsets, needs_no_zone_conversion
from rarefit.data.time_units import SECONDS_PER_DAY

_MAX_INTEGER_KEY = 2**49  # below 10**15, from which a text key is hashed
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def get_ticks_per_day(field: Field) -> int:
    """Return the resolution of a date field's event times: milliseconds or microseconds."""
    return SECONDS_PER_DAY * _TICKS_PER_SECOND["ms" if has_packed_offsets(field) else "us"]


def convert_timestamps(array: Any, field: Field) -> Floats | None:
    """Return the event times of `array`, or None if they need a conversion between time zones."""
    if array.type == pa.date32():
        is_direct, ticks_per_day = needs_no_zone_conversion(field, NAIVE), 1
    elif pa.types.is_timestamp(array.type):
        if array.type.tz is None:
            is_direct = needs_no_zone_conversion(field, NAIVE)
        else:
            is_utc = array.type.tz == "UTC" and needs_no_zone_conversion(field, UTC)
            is_direct = is_utc or has_packed_offsets(field)
        ticks_per_day = SECONDS_PER_DAY * _TICKS_PER_SECOND[array.type.unit]
    else:
        return None
    if not is_direct:
        return None
    ticks = arrow_arrays.to_numpy(array, f"int{array.type.bit_width}")
    if field.zones and field.midnight_share == 1:
        days = (ticks // ticks_per_day).astype(np.float64)
    elif (divisor := ticks_per_day // get_ticks_per_day(field)) > 1:
        rounded = ticks // divisor
        if (rounded * divisor != ticks).any():  # rounding must be that of the text parser
            return None
        days = rounded / get_ticks_per_day(field)
    else:
        days = ticks / ticks_per_day
    if array.null_count:
        days[~arrow_arrays.to_mask(array.is_valid())] = np.nan
    return days


def split_dictionary(array: Any) -> tuple[Any, Array]:
    """Return the distinct values of `array`, and each row's index into them or -1 if it is null."""
    array = arrow_arrays.combine_chunks(array)
    if pa.types.is_signed_integer(array.type) and len(array) and not array.null_count:
        values = arrow_arrays.to_numpy(array, str(array.type))
        if (values.min(), values.max()) == (0, 1):  # the usual labels, which need no hashing
            return arrow_arrays.from_numpy(np.arange(2, dtype=values.dtype)), values
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    codes = arrow_arrays.to_numpy(pc.cast(array.indices, pa.int32()), np.int32)
    if array.null_count:
        codes = np.where(arrow_arrays.to_mask(array.is_valid()), codes, -1)
    return array.dictionary, codes


def get_integer_keys(array: Any) -> Array | None:
    """Return a view of `array` if it has only integers that `encode_entity_keys` would keep."""
    if array.type not in (pa.int32(), pa.int64()) or array.null_count or not len(array):
        return None
    values = arrow_arrays.to_numpy(array, str(array.type))
    # Negative values have the highest bit set.
    return values if 0 <= np.bitwise_or.reduce(values) < _MAX_INTEGER_KEY else None
