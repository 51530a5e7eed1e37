"""Kernels that gather and scatter rows of arrays much larger than the CPU cache."""

import math

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.simd import prefetch_element

_GATHER_DISTANCE, _SCATTER_DISTANCE = 64, 16  # how many rows ahead to prefetch
_MIN_PREFETCH_ROWS = 1024
_MAX_FLOAT32 = np.finfo(np.float32).max


def gather_rows(values: Array, rows: Array) -> Floats:
    """Return `values[rows]` as float64. `rows` must be in range."""
    if (
        len(rows) < _MIN_PREFETCH_ROWS
        or values.dtype != np.float64
        or not values.flags.c_contiguous
    ):
        return values[rows].astype(np.float64, copy=False)
    results = np.empty(len(rows))
    _gather_values(as_readonly(values), rows.astype(np.int64, copy=False), results)
    return results


def as_readonly(values: Array) -> Floats:
    """Return a contiguous read-only view, so that each kernel compiles for one array type."""
    view = np.ascontiguousarray(values, np.float64).view()
    view.flags.writeable = False
    return view


@no_alloc_kernel
def scatter_features(block: Array, rows: Array, columns: Ints, features: Array) -> None:
    """Copy `block[j, i]` to `features[rows[i], columns[j]]`, clipping infinities."""
    for query in range(len(rows)):
        row = np.uint64(rows[query])
        offset = rows[min(query + _SCATTER_DISTANCE, len(rows) - 1)] * features.shape[1]
        prefetch_element(features, offset + columns[0])
        prefetch_element(features, offset + columns[-1])
        for index in range(len(columns)):
            value = block[index, query]
            if not abs(value) <= _MAX_FLOAT32:
                # The sign bit of NaN depends on the operation that produced it, so clear it.
                value = np.float32(np.nan) if math.isnan(value) else np.sign(value) * _MAX_FLOAT32
            features[row, np.uint64(columns[index])] = value


@no_alloc_kernel
def _gather_values(values: Floats, rows: Ints, results: Floats) -> None:
    for index in range(len(rows)):
        prefetch_element(values, rows[min(index + _GATHER_DISTANCE, len(rows) - 1)])
        results[index] = values[rows[index]]
