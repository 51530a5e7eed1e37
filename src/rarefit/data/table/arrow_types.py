"""Conversion between typed Arrow arrays and the text cells that a CSV export would contain."""

import json
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.zones import get_offsets_at_utc, is_timezone
from rarefit.data.time_units import SECONDS_PER_DAY

type DataType = Any  # an Arrow type

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DURATION_PATTERN = (
    r"^(?P<sign>-?)(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d)\.?(?P<fraction>\d*)$"
)
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(60)])
_FLOAT32_DIGIT_COUNTS = range(6, 10)  # nine significant digits identify any float32
_MAX_INTEGER = 1e18  # fits in int64


def is_number(arrow_type: DataType) -> bool:
    return bool(
        pa.types.is_integer(arrow_type)
        or pa.types.is_floating(arrow_type)
        or pa.types.is_decimal(arrow_type)
    )


def is_date(arrow_type: DataType) -> bool:
    """Return whether `arrow_type` is a date or a timestamp."""
    return bool(pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type))


def is_timestamp(arrow_type: DataType) -> bool:
    return arrow_type is not None and bool(pa.types.is_timestamp(arrow_type))


def is_duration(arrow_type: DataType) -> bool:
    """Return whether `arrow_type` is a duration or a time of day."""
    return bool(pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type))


def is_text(arrow_type: DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def find_common_type(first: DataType, second: DataType) -> DataType:
    """Return a type that can represent both, or None if only text can."""
    if first is None or second is None:
        return None
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    if is_number(first) and is_number(second):
        return pa.float64()
    return pa.timestamp("us") if is_date(first) and is_date(second) else None


def to_floats(array: Any) -> Floats:
    """Convert an integer or floating-point array to float64, with NaN for null."""
    values = arrow_arrays.to_numpy(pc.cast(array, pa.float64(), safe=False), np.float64)
    if array.null_count:
        values = np.where(arrow_arrays.to_mask(array.is_valid()), values, np.nan)
    return _round_to_shortest_decimal(values) if array.type == pa.float32() else values


def format_numbers(values: Floats) -> StringArray:
    """Format with the fewest digits that round-trip. Integers have no exponent; NaN is empty."""
    is_integer = (values == np.floor(values)) & (np.abs(values) < _MAX_INTEGER)
    integers = np.where(is_integer, values, 0).astype(np.int64)
    integer_cells = pc.cast(arrow_arrays.from_numpy(integers), pa.string())
    if is_integer.all():
        return integer_cells
    cells = pc.cast(arrow_arrays.from_numpy(values), pa.string())
    cells = arrow_arrays.select_where(is_integer, integer_cells, cells)
    return arrow_arrays.select_where(np.isnan(values), "", cells)


def format_array(array: Any) -> StringArray:
    """Format a contiguous array of any type as text, with an empty cell for null."""
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):
        cells = format_array(array.dictionary).take(array.indices)
    elif pa.types.is_floating(arrow_type):
        cells = format_numbers(to_floats(array))
    elif pa.types.is_timestamp(arrow_type):
        cells = _format_timestamps(array)
    elif is_duration(arrow_type):
        cells = _format_durations(array)
    else:
        try:
            cells = pc.cast(array, pa.string())
        except pa.ArrowException:  # lists, maps, and bytes that are not UTF-8
            cells = arrow_arrays.from_strings(map(_format_object, array.to_pylist()))
    return cells.fill_null(arrow_arrays.to_scalar("")) if cells.null_count else cells


def parse_array(cells: StringArray, arrow_type: DataType) -> Any:
    """Invert `format_array`. Raise ArrowInvalid for a cell that is not of `arrow_type`."""
    cells = arrow_arrays.combine_chunks(cells)
    if (is_empty := arrow_arrays.get_lengths(cells) == 0).any():
        cells = pc.if_else(arrow_arrays.from_numpy(is_empty), pa.nulls(1, pa.string())[0], cells)
    if is_duration(arrow_type):
        ticks = parse_duration_ticks(cells, arrow_type.unit).astype(f"int{arrow_type.bit_width}")
        durations = arrow_arrays.from_numpy(ticks).view(arrow_type)
        return pc.if_else(cells.is_valid(), durations, pa.nulls(1, arrow_type)[0])
    if pa.types.is_dictionary(arrow_type):
        cells = parse_array(cells, arrow_type.value_type).dictionary_encode()
    elif pa.types.is_decimal(arrow_type) and _exceeds_scale(cells, arrow_type.scale):
        cells = pc.cast(cells, pa.float64())  # Arrow rounds floats to a decimal type, but not text
    return pc.cast(cells, arrow_type)


def parse_duration_ticks(cells: StringArray, unit: str) -> Ints:
    """Parse cells such as 27:15:00.5 as a count of `unit` (s, ms, us or ns). Others give 0."""
    matches = arrow_arrays.combine_chunks(pc.extract_regex(cells, _DURATION_PATTERN))
    sign, *groups = (group.fill_null(arrow_arrays.to_scalar("")) for group in matches.flatten())
    groups[-1] = pc.ascii_rpad(groups[-1], 9, "0")
    hours, minutes, seconds, nanoseconds = (
        arrow_arrays.to_numpy(pc.cast(pc.ascii_lpad(group, 1, "0"), pa.int64()), np.int64)
        for group in groups
    )
    ticks = ((hours * 60 + minutes) * 60 + seconds) * _TICKS_PER_SECOND[unit]
    ticks += nanoseconds // (_TICKS_PER_SECOND["ns"] // _TICKS_PER_SECOND[unit])
    return np.where(arrow_arrays.get_lengths(sign) > 0, -ticks, ticks)


def _exceeds_scale(cells: StringArray, scale: int) -> bool:
    """Return whether any cell has more than `scale` digits after the decimal point."""
    return bool(arrow_arrays.match_pattern(cells.drop_null(), rf".*\.\d{{{scale + 1},}}").any())


def _round_to_shortest_decimal(values: Floats) -> Floats:
    """Round widened float32 `values` to their shortest decimals: 0.1, not 0.10000000149."""
    result = values.copy()
    pending_indices = np.flatnonzero(np.isfinite(values) & (values != np.floor(values)))
    pending_values = values[pending_indices]
    exponents = np.floor(np.log10(np.abs(pending_values))).astype(np.int64)
    for digit_count in _FLOAT32_DIGIT_COUNTS:
        scale = _POWERS_OF_TEN[np.maximum(digit_count - 1 - exponents, 0)]
        result[pending_indices] = rounded = np.rint(pending_values * scale) / scale
        inexact = np.flatnonzero(rounded.astype(np.float32) != pending_values)
        pending_indices, pending_values = pending_indices[inexact], pending_values[inexact]
        exponents = exponents[inexact]
    return result


def _get_ticks(array: Any) -> Array:
    """Return the int64 storage values of a temporal array, with 0 for null."""
    integers = pc.cast(array.view(pa.type_for_alias(f"int{array.type.bit_width}")), pa.int64())
    return np.where(
        arrow_arrays.to_mask(array.is_valid()), arrow_arrays.to_numpy(integers, np.int64), 0
    )


def _format_timestamps(array: Any) -> StringArray:
    """Format as ISO 8601 at the coarsest lossless precision, with the UTC offset if zoned."""
    unit, timezone = array.type.unit, array.type.tz
    ticks_per_second = _TICKS_PER_SECOND[unit]
    ticks, timestamps = _get_ticks(array), array.view(pa.timestamp(unit))
    suffixes: StringArray | str = "Z"
    if timezone not in (None, "UTC") and is_timezone(timezone):
        offset_hours = get_offsets_at_utc(ticks // ticks_per_second / SECONDS_PER_DAY, timezone)
        offset_minutes = np.rint(offset_hours * 60).astype(np.int64)
        offsets = arrow_arrays.from_numpy(offset_minutes * 60 * ticks_per_second)
        timestamps = pc.add(timestamps, offsets.view(pa.duration(unit)))
        distinct_minutes, codes = np.unique(offset_minutes, return_inverse=True)
        labels = arrow_arrays.from_strings(map(_format_utc_offset, distinct_minutes))
        suffixes = arrow_arrays.take_rows(labels, codes)
    if timezone is None and not (ticks % (SECONDS_PER_DAY * ticks_per_second)).any():
        return pc.cast(pc.cast(timestamps, pa.date32()), pa.string())
    coarsest_unit = next(
        candidate
        for candidate, rate in _TICKS_PER_SECOND.items()
        if not (ticks % (ticks_per_second // rate)).any()
    )
    cells = pc.cast(pc.cast(timestamps, pa.timestamp(coarsest_unit)), pa.string())
    return cells if timezone is None else arrow_arrays.join_elementwise([cells, suffixes])


def _format_utc_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _format_durations(array: Any) -> StringArray:
    """Format as hours, minutes and seconds, as a spreadsheet does: 27:15:00."""

    def pad_with_zeros(numbers: Array, width: int) -> StringArray:
        return pc.ascii_lpad(pc.cast(arrow_arrays.from_numpy(numbers), pa.string()), width, "0")

    ticks, ticks_per_second = _get_ticks(array), _TICKS_PER_SECOND[array.type.unit]
    seconds, fraction = np.divmod(np.abs(ticks), ticks_per_second)
    components = seconds // 3600, seconds // 60 % 60, seconds % 60
    cells = arrow_arrays.join_elementwise(
        [pad_with_zeros(component, 2) for component in components], ":"
    )
    if fraction.any():
        decimals = pc.ascii_rtrim(pad_with_zeros(fraction, len(str(ticks_per_second)) - 1), "0")
        with_decimals = arrow_arrays.join_elementwise([cells, decimals], ".")
        cells = arrow_arrays.select_where(fraction > 0, with_decimals, cells)
    cells = arrow_arrays.select_where(ticks < 0, arrow_arrays.join_elementwise(["-", cells]), cells)
    return arrow_arrays.select_where(arrow_arrays.to_mask(array.is_null()), "", cells)


def _format_object(value: Any) -> str:
    if value is None or isinstance(value, UUID):
        return str(value or "")
    if isinstance(value, bytes):
        return value.hex()
    return json.dumps(value, ensure_ascii=False, default=str)
