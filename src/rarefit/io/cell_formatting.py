"""Formatting of numbers, category codes and strings as Arrow string arrays."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray

_MAX_DECIMALS = 15
_MAX_SCALED_VALUE = 9e18  # just below the int64 limit


def format_cells(
    values: Array | Sequence[str],
    labels: Sequence[str] | None = None,
    decimal_places: int | None = None,
) -> StringArray:
    """Format strings, numbers, or codes that index `labels`, as Arrow strings.

    Floats get `decimal_places` decimal places, or by default the shortest text that round-trips.
    NaN and the code -1 become empty strings.
    """
    if not isinstance(values, np.ndarray) or values.dtype.kind in "OU":
        return arrow_arrays.from_strings(values)
    if labels is not None:
        return arrow_arrays.take_rows(
            arrow_arrays.from_strings(["", *labels]), values.astype(np.int64) + 1
        )
    if values.dtype.kind != "f":
        return _cast_to_string(values)
    is_missing = np.isnan(values)
    if (
        decimal_places is not None
        and decimal_places <= _MAX_DECIMALS
        and not (np.abs(values) >= _MAX_SCALED_VALUE / 10**decimal_places).any()
    ):
        scaled = np.rint(np.where(is_missing, 0, values) * 10.0**decimal_places).astype(np.int64)
        return arrow_arrays.select_where(
            is_missing, "", _format_fixed_point(scaled, decimal_places)
        )
    return arrow_arrays.select_where(is_missing, "", _cast_to_string(values))


def _cast_to_string(values: Array) -> StringArray:
    return pc.cast(arrow_arrays.from_numpy(values), pa.string())


def _format_fixed_point(scaled: Array, decimals: int) -> StringArray:
    """Format the integers `scaled` divided by 10**decimals: 1250 and 2 give 12.50."""
    if not decimals:
        return _cast_to_string(scaled)
    digits = pc.ascii_lpad(_cast_to_string(np.abs(scaled)), decimals + 1, "0")
    texts = pc.binary_replace_slice(digits, -decimals, -decimals, ".")
    is_negative = scaled < 0
    if not is_negative.any():
        return texts
    return arrow_arrays.select_where(
        is_negative, arrow_arrays.join_elementwise(["-", texts]), texts
    )
