"""The training data of a multiway tree: features as integer codes, and rows as weighted entries.

The kernels of this package cast indices to unsigned types, which removes numba's check for
negative indices.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

MISSING_CODE = -1
# A sample is an array of entries: the rows at one node. A row with a missing value can be in the
# samples of several nodes, with a fraction of its weight in each.
ENTRY = np.dtype([("row", np.int32), ("label", np.int32), ("weight", np.float64)], align=True)
# A sort key is `code << CODE_SHIFT | position`, where `position` is an index into a sample.
CODE_SHIFT = 32
POSITION_MASK = 2**CODE_SHIFT - 1

_CELLS_PER_TASK = 200_000
_MAX_QUADRATIC_SORT_SIZE = 40  # more keys are radix-sorted
_MAX_RADIX_BITS = 11


class RankedColumns(NamedTuple):
    """A feature matrix as integer codes that sort in the same order as its values."""

    codes: Array  # features x rows: a category, the dense rank of a number, or MISSING_CODE
    values: Floats  # features x rows: a numeric feature's sorted distinct values, padded with NaN
    cardinalities: Ints  # per feature: its number of categories, or 0 if it is numeric


def rank_columns(x: FeatureMatrix) -> RankedColumns:
    shape = x.raw.shape[::-1]
    columns = RankedColumns(np.empty(shape, np.int32), np.empty(shape), x.cardinalities)
    blocks = make_slices(len(x.cardinalities), max(8, _CELLS_PER_TASK // len(x)))
    thread_map(partial(_rank_block, x.raw, columns), blocks)
    return columns


def build_weighted_rows(dataset: Dataset) -> Array:
    """Return an ENTRY array of the rows that have a positive weight.

    The minimum leaf size is a weight, so weights that are all below 1 are scaled to a maximum of 1.
    """
    sample = np.empty(len(dataset), ENTRY)
    sample["row"], sample["label"], sample["weight"] = np.arange(len(dataset)), dataset.y, 1.0
    if dataset.weights is None or not dataset.weights.any():
        return sample
    sample["weight"] = dataset.weights / min(1.0, dataset.weights.max())
    return sample[dataset.weights > 0]


def allocate_sort_buffer(key_count: int) -> Ints:
    """Allocate a buffer for `sort_keys`: the keys, as much scratch space, and radix counters."""
    return np.empty(2 * key_count + 2**_MAX_RADIX_BITS, np.int64)


def _rank_block(raw: Floats, columns: RankedColumns, block: slice) -> None:
    """Fill `columns` for the features in `block`."""
    raw_values = np.ascontiguousarray(raw[:, block].T)
    cardinalities = columns.cardinalities[block]
    # NumPy sorts several times faster without NaN, and `fmin` replaces NaN by infinity.
    sort_orders = np.argsort(np.fmin(raw_values[cardinalities == 0], np.inf), axis=1)
    _assign_codes(
        raw_values, sort_orders, cardinalities, columns.codes[block], columns.values[block]
    )


@no_alloc_kernel
def _assign_codes(
    raw_values: Floats, sort_orders: Ints, cardinalities: Ints, codes: Array, values: Floats
) -> None:
    """Fill `codes` and `values` from `raw_values`. All three are features x rows.

    `sort_orders` is numeric features x rows: the argsort of each numeric feature.
    """
    numeric_index = 0
    for feature in range(len(raw_values)):
        distinct_count = 0
        if cardinalities[feature]:
            for row in range(raw_values.shape[1]):
                value = raw_values[feature, row]
                is_category = 0 <= value < cardinalities[feature]
                codes[feature, row] = int(value) if is_category else MISSING_CODE
        else:
            for position in range(raw_values.shape[1]):
                row = sort_orders[numeric_index, position]
                value = raw_values[feature, row]
                is_known = value == value  # false for NaN
                if is_known and (not distinct_count or value > values[feature, distinct_count - 1]):
                    values[feature, distinct_count] = value
                    distinct_count += 1
                codes[feature, row] = distinct_count - 1 if is_known else MISSING_CODE
            numeric_index += 1
        values[feature, distinct_count:] = np.nan


@jit_subroutine
def sum_class_weights(sample: Array, class_totals: Floats) -> float:
    """Fill `class_totals`, and return the total weight of `sample`."""
    class_totals[:] = 0.0
    total_weight = 0.0
    for position in range(len(sample)):
        class_totals[sample[position].label] += sample[position].weight
        total_weight += sample[position].weight
    return total_weight


@jit_subroutine
def sort_non_missing(
    sample: Array, codes: Array, class_totals: Floats, known_totals: Floats, sort_buffer: Ints
) -> tuple[int, int]:
    """Sort the non-missing entries by one feature's `codes`. Return their range in `sort_buffer`.

    `class_totals` holds the class weights of `sample`, and `known_totals` receives those of its
    non-missing entries.
    """
    for label in range(len(known_totals)):
        known_totals[label] = class_totals[label]
    missing_count = 0
    for position in range(len(sample)):
        code = np.int64(codes[np.uint32(sample[position].row)])
        if code == MISSING_CODE:
            known_totals[sample[position].label] -= sample[position].weight
            missing_count += 1
        else:
            sort_buffer[np.uint64(position - missing_count)] = code << CODE_SHIFT | position
    start = sort_keys(sort_buffer, len(sample) - missing_count)
    return start, start + len(sample) - missing_count


@no_alloc_kernel
def sort_keys(sort_buffer: Ints, key_count: int) -> int:
    """Sort the first `key_count` keys of `sort_buffer`, and return the offset of the result.

    The keys' positions must be ascending, since the radix sort reads only their codes.
    """
    keys, scratch = sort_buffer[:key_count], sort_buffer[key_count : 2 * key_count]
    bucket_offsets = sort_buffer[2 * key_count :]
    if key_count <= _MAX_QUADRATIC_SORT_SIZE:
        for i in range(key_count):
            rank = 0
            for j in range(key_count):
                rank += keys[j] < keys[i]
            scratch[rank] = keys[i]
        return key_count

    # Least-significant-digit radix sort of `code - min_code`, with digits of equal width.
    min_code = max_code = keys[0] >> CODE_SHIFT
    for i in range(key_count):
        code = keys[i] >> CODE_SHIFT
        min_code, max_code = min(min_code, code), max(max_code, code)
    code_bits = max_digit_bits = 1
    while (max_code - min_code) >> code_bits:
        code_bits += 1
    while key_count >> max_digit_bits and max_digit_bits < _MAX_RADIX_BITS:
        max_digit_bits += 1
    pass_count = (code_bits + max_digit_bits - 1) // max_digit_bits
    digit_bits = (code_bits + pass_count - 1) // pass_count
    digit_mask, min_key = (1 << digit_bits) - 1, min_code << CODE_SHIFT
    for shift in range(CODE_SHIFT, CODE_SHIFT + code_bits, digit_bits):
        bucket_offsets[: digit_mask + 1] = 0
        for i in range(key_count):
            bucket_offsets[np.uint64((keys[i] - min_key) >> shift & digit_mask)] += 1
        offset = 0
        for digit in range(digit_mask + 1):
            offset, bucket_offsets[digit] = offset + bucket_offsets[digit], offset
        for i in range(key_count):
            bucket = np.uint64((keys[i] - min_key) >> shift & digit_mask)
            scratch[np.uint64(bucket_offsets[bucket])] = keys[i]
            bucket_offsets[bucket] += 1
        keys, scratch = scratch, keys
    return pass_count % 2 * key_count
