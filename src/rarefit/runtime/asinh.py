"""An inverse hyperbolic sine that compiles to SIMD instructions, several times as fast as numpy's.

It is within three units in the last place of the exact value, and equal on every CPU.
"""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.runtime.jit import no_alloc_kernel

_MAX_MAGNITUDE = 1e150  # whose square is finite
_MANTISSA_BITS = 52
_ONE_BITS = int(np.float64(1).view(np.int64))
_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_LOG_2 = float(np.log(2))


def scale_asinh_columns(raw: Floats, input_indices: Ints, parameters: Floats) -> Floats:
    """Return `asinh((raw[:, input_indices] - median) / spread) * scale - shift`.

    `parameters` has shape (5, inputs): the median, spread, shift, scale, and the limit to which the
    argument of asinh is clipped. A missing value is treated as the median.
    """
    out = np.empty((len(raw), len(input_indices)))
    _scale_columns(raw, input_indices, parameters, out, out.reshape(-1))
    return out


@no_alloc_kernel
def _scale_columns(
    raw: Floats, input_indices: Ints, parameters: Floats, out: Floats, flat_out: Floats
) -> None:
    median, spread, shift, scale = parameters[0], parameters[1], parameters[2], parameters[3]
    for row in range(len(out)):
        values, scaled = raw[row], out[row]
        for i in range(len(scaled)):
            z = (values[np.uint64(input_indices[i])] - median[i]) / spread[i]
            scaled[i] = min(max(z, -parameters[4, i]), parameters[4, i]) if z == z else 0.0
    # asinh(z) is log(1 + u). Two short loops overlap more iterations than a long one would.
    for i in range(len(flat_out)):
        magnitude = min(abs(flat_out[i]), _MAX_MAGNITUDE)
        square = magnitude * magnitude
        flat_out[i] = np.copysign(magnitude + square / (1 + np.sqrt(1 + square)), flat_out[i])
    for i in range(len(flat_out)):
        u = abs(flat_out[i])
        # Split 1 + u into 2 ** exponent * (1 + fraction), with the latter in [0.71, 1.41).
        exponent = (np.float64(1 + u).view(np.int64) - _SQRT_HALF_BITS) >> _MANTISSA_BITS
        power = np.int64(_ONE_BITS - (exponent << _MANTISSA_BITS)).view(np.float64)
        fraction = u * power + (power - 1)
        # log(1 + fraction) = 2 * (s + s**3 / 3 + s**5 / 5 + ...), by Estrin's scheme.
        s = fraction / (2 + fraction)
        s2 = s * s
        s4 = s2 * s2
        s8 = s4 * s4
        low = (1 / 3 + s2 * (1 / 5)) + s4 * (1 / 7 + s2 * (1 / 9))
        high = (1 / 11 + s2 * (1 / 13)) + s4 * (1 / 15 + s2 * (1 / 17))
        series = low + s8 * (high + s8 * (1 / 19 + s2 * (1 / 21)))
        logarithm = np.int32(exponent) * _LOG_2 + 2 * (s + s * s2 * series)
        flat_out[i] = np.copysign(logarithm, flat_out[i])
    for row in range(len(out)):
        scaled = out[row]
        for i in range(len(scaled)):
            scaled[i] = scaled[i] * scale[i] - shift[i]
