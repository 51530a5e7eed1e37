"""One fold's features for a block of rows, with shape (features, rows)."""

import numpy as np

from rarefit.arrays import Array, Floats
from rarefit.engine.predictors.packed.feature_tables import FeatureTables, find_slot
from rarefit.runtime.jit import inline_subroutine, jit_subroutine

# Trees read each feature as an int16 in units of 1 / STEPS_PER_UNIT. That covers 16 standard
# deviations on each side, after the asinh.
STEPS_PER_UNIT = 2048
MAX_INT16 = 32767
MIN_VECTORIZED_ROWS = 16  # fewer rows are scored one at a time, with the same results
_MAX_MAGNITUDE = 1e18  # whose square is a finite float32
_MANTISSA_BITS = 23
_SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))


def floor_thresholds(thresholds: Floats) -> Floats:
    """Return integers that the same quantized values exceed, and that a clipped maximum does."""
    return np.floor(thresholds).clip(-MAX_INT16, MAX_INT16 - 1)


@jit_subroutine
def compute_features(
    inputs: Floats, row_count: int, tables: FeatureTables, fold: int, out: Array
) -> None:
    """Transform the first rows of the raw `inputs` (inputs, rows) into the float32 `out`."""
    for column in range(len(out)):
        for row in range(row_count):
            out[column, row] = 0
    for index in range(tables.numeric_starts[fold], tables.numeric_starts[fold + 1]):
        values, features = inputs[tables.numeric_inputs[index]], out[tables.numeric_columns[index]]
        median, inverse_spread = tables.scaling[0, index], 1 / tables.scaling[1, index]
        shift, scale = np.float32(tables.scaling[2, index]), np.float32(tables.scaling[3, index])
        limit = min(tables.scaling[4, index], _MAX_MAGNITUDE)
        for row in range(row_count):
            z = (values[row] - median) * inverse_spread
            features[row] = min(max(z, -limit), limit) if z == z else 0.0
        for row in range(row_count):
            features[row] = _compute_asinh(features[row]) * scale - shift
    for table in range(tables.table_starts[fold], tables.table_starts[fold + 1]):
        codes = inputs[tables.table_inputs[table]]
        for row in range(row_count):
            slot = find_slot(tables.slot_starts, table, codes[row])
            out[tables.slot_columns[slot], row] += np.float32(tables.slot_values[slot])


@jit_subroutine
def quantize_features(features: Array, row_count: int, clip_limit: np.float32, out: Array) -> None:
    """Write the first rows of `features` to the int16 `out`, then clip them for the network."""
    max_steps = np.float32(MAX_INT16)
    for column in range(len(features)):
        values, quantized = features[column], out[column]
        for row in range(row_count):
            steps = np.rint(values[row] * np.float32(STEPS_PER_UNIT))
            quantized[row] = np.int32(min(max(steps, -max_steps), max_steps))
            values[row] = min(max(values[row], -clip_limit), clip_limit)


@inline_subroutine
def _compute_asinh(z: np.float32) -> np.float32:
    """Return asinh(z) within 1e-5. Unlike `np.arcsinh`, a loop over this is vectorized."""
    one = np.float32(1)
    bits = np.float32(abs(z) + np.sqrt(one + z * z)).view(np.int32)
    # Take the logarithm of 2 ** exponent * mantissa, with the mantissa in [0.71, 1.41).
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    s = (mantissa - one) / (mantissa + one)
    series = s * (np.float32(2) + s * s * (np.float32(2 / 3) + s * s * np.float32(2 / 5)))
    return np.copysign(np.float32(np.int32(exponent)) * np.float32(np.log(2)) + series, z)
