"""Array type aliases, and helpers for arrays of indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]


def are_in_range(indices: Array, limit: int) -> bool:
    return bool(((indices >= 0) & (indices < limit)).all())


def is_permutation(indices: Ints, size: int) -> bool:
    return np.array_equal(np.sort(indices), np.arange(size))


def get_strided_indices(count: int, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced indices below `count`."""
    return np.arange(0, count, count // max_count + 1)


def as_kernel_input(values: Array) -> Floats:
    """Like `np.require(values, np.float64, ["C", "W"])`, which takes ten times as long."""
    if type(values) is np.ndarray and values.flags.carray and values.dtype == np.float64:
        return values
    return np.require(values, np.float64, ["C", "W"])
