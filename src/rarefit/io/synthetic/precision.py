"""Rounding of synthetic numbers to the precision of the real ones in their columns."""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.seeds import draw_uniform

FULL_PRECISION = -1  # the decimal places of a column that uses all of a float's digits
# A column that needs more decimal places, or more significant digits, has full precision.
_MAX_DECIMAL_PLACES = 15
_MAX_SCALED_VALUE = 1e13
_MAX_ROUNDED_VALUE = 1e15  # a scaled value beyond this has no digits to round off


def count_decimal_places(values: Floats) -> Ints:
    """Return the fewest decimal places that represent each column exactly, or FULL_PRECISION."""
    decimal_places = np.zeros(values.shape[1], np.int64)
    _fill_decimal_places(values, decimal_places, np.ones(len(decimal_places)))
    return decimal_places


def round_values(values: Floats, decimal_places: Ints, seed: int) -> None:
    """Round each column in place. Integer columns are rounded stochastically, which is unbiased."""
    if (decimal_places != FULL_PRECISION).any():
        scales = 10 ** decimal_places.astype(np.float64)
        _round_columns(values, decimal_places, scales, np.array([seed], np.uint64))


def find_nearest_rows(real_values: Floats, queries: Floats) -> Ints:
    """Return the index of the nearest non-NaN element of `real_values` for each query."""
    valid_indices = np.flatnonzero(~np.isnan(real_values))
    distinct, first_indices = np.unique(real_values[valid_indices], return_index=True)
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    return valid_indices[first_indices[np.searchsorted(midpoints, queries)]]


@no_alloc_kernel
def _fill_decimal_places(values: Floats, decimal_places: Ints, scales: Floats) -> None:
    """Raise `decimal_places` from 0, and `scales` from 1, until each column's values round-trip."""
    remaining_columns = len(decimal_places)
    for row in range(len(values)):
        for column in range(len(decimal_places)):
            value = values[row, column]
            while decimal_places[column] != FULL_PRECISION and value == value:  # skip NaN
                scaled = np.rint(value * scales[column])
                if scaled / scales[column] == value:
                    break
                decimal_places[column] += 1
                scales[column] *= 10
                if abs(scaled) > _MAX_SCALED_VALUE or decimal_places[column] > _MAX_DECIMAL_PLACES:
                    decimal_places[column] = FULL_PRECISION
                    remaining_columns -= 1
        if not remaining_columns:
            break


@no_alloc_kernel
def _round_columns(values: Floats, decimal_places: Ints, scales: Floats, rng_state: Array) -> None:
    """Round `values` in place. `scales` is 10 ** `decimal_places`."""
    for row in range(len(values)):
        for column in range(len(decimal_places)):
            value = values[row, column]
            if decimal_places[column] == 0:
                floor = np.floor(value)
                values[row, column] = floor + (draw_uniform(rng_state) < value - floor)
            elif (
                decimal_places[column] != FULL_PRECISION
                and abs(value) * scales[column] < _MAX_ROUNDED_VALUE
            ):
                values[row, column] = np.rint(value * scales[column]) / scales[column]
