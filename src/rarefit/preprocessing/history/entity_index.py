"""The rows of each key of one entity, in time order, with insertion.

A hash table maps a key to its code, and the code to a segment of one array of row indices. A full
segment is copied to the end of that array, with twice the capacity.

Events are the columns of `matrix`, whose first row has the times. `key_index` is its row with the
entity's keys, or NO_KEY.
"""

import math

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.preprocessing.history.grouping import encode_keys, find_codes, find_slot, group_rows
from rarefit.runtime.jit import jit_kernel, jit_subroutine, no_alloc_kernel

NO_KEY = -1  # the `key_index` of ALL_ROWS
_START, _LENGTH, _CAPACITY = range(3)  # the columns of `segments`
_KEY_COUNT, _USED_LENGTH = range(2)  # the elements of `sizes`
# The hash table's slots, the key and the segment of each code, and the row indices.
type IndexArrays = tuple[Array, Floats, Ints, Array]


class EntityIndex:
    """Indexes `rows_by_time`, which have finite times, except those without a key."""

    def __init__(self, matrix: Floats, key_index: int, rows_by_time: Ints) -> None:
        self._key_index = key_index
        is_constant = key_index == NO_KEY
        keys = np.zeros(len(rows_by_time)) if is_constant else matrix[key_index, rows_by_time]
        codes, _, key_count = encode_keys(keys, keys)
        order, offsets = group_rows(codes, key_count)
        lengths = np.diff(offsets)
        self._sizes = np.array([key_count, len(order)])
        self.arrays: IndexArrays = (
            *_build_hash_table(keys[order[offsets[:-1]]], np.c_[offsets[:-1], lengths, lengths]),
            rows_by_time[order].astype(np.uint32),
        )

    def add_rows(self, matrix: Floats, start: int, stop: int) -> None:
        """Insert the rows from `start` to `stop` that have a time and a key."""
        while (
            start := _insert_rows(self.arrays, self._sizes, matrix, self._key_index, start, stop)
        ) < stop:
            slots, keys, segments, rows = self.arrays
            if self._sizes[_KEY_COUNT] == len(keys):
                self.arrays = *_build_hash_table(keys, segments), rows
            else:
                spare_rows = np.empty(len(rows) // 2 + 1, rows.dtype)
                self.arrays = slots, keys, segments, np.append(rows, spare_rows)

    def find_copies(self, matrix: Floats, vector: Floats, key_count: int) -> Ints:
        """Return the rows that agree with `vector` in the time and the `key_count` keys."""
        return _find_copies(self.arrays, matrix, self._key_index, vector, key_count)


@jit_subroutine
def get_key(vector: Floats, key_index: int) -> float:
    """Return the key of one event, or NaN if it lacks that or its time."""
    if not math.isfinite(vector[0]):
        return math.nan
    return 0.0 if key_index == NO_KEY else vector[key_index]


@jit_subroutine
def find_segment(arrays: IndexArrays, key: float) -> tuple[int, int]:
    """Return the range of the row indices of `key`, which is not NaN."""
    slots, keys, segments, _ = arrays
    code = slots[find_slot(key, slots, keys)]
    if code < 0:
        return 0, 0
    return segments[code, _START], segments[code, _START] + segments[code, _LENGTH]


@jit_subroutine
def search_rows(times: Floats, rows: Array, low: int, high: int, threshold: float) -> int:
    """Return the first index in `range(low, high)` whose row is not before `threshold`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if times[rows[middle]] < threshold else (low, middle)
    return low


def _build_hash_table(keys: Floats, segments: Ints) -> tuple[Array, Floats, Ints]:
    """Return the slots, keys and segments for the distinct `keys`, with spare capacity."""
    capacity = len(keys) + len(keys) // 2 + 1
    slots = np.full(1 << (capacity + capacity // 2).bit_length(), -1, np.int32)
    all_keys, all_segments = np.empty(capacity), np.zeros((capacity, 3), np.int64)
    find_codes(keys, True, slots, all_keys, np.empty(len(keys), np.int64))
    all_segments[: len(keys)] = segments
    return slots, all_keys, all_segments


@no_alloc_kernel
def _insert_rows(
    arrays: IndexArrays, sizes: Ints, matrix: Floats, key_index: int, start: int, stop: int
) -> int:
    """Return `stop`, or the first row for which the keys or the row indices lack capacity."""
    slots, keys, segments, rows = arrays
    for row in range(start, stop):
        key = get_key(matrix[:, row], key_index)
        if math.isnan(key):
            continue
        slot = find_slot(key, slots, keys)
        if slots[slot] < 0:
            if sizes[_KEY_COUNT] == len(keys):
                return row
            slots[slot], keys[sizes[_KEY_COUNT]] = sizes[_KEY_COUNT], key
            sizes[_KEY_COUNT] += 1
        segment = segments[slots[slot]]
        length = segment[_LENGTH]
        if length == segment[_CAPACITY]:
            new_start, capacity = sizes[_USED_LENGTH], 2 * length + 1
            if new_start + capacity > len(rows):
                return row
            for offset in range(length):
                rows[new_start + offset] = rows[segment[_START] + offset]
            segment[_START], segment[_CAPACITY] = new_start, capacity
            sizes[_USED_LENGTH] += capacity
        index = segment[_START] + length
        while index > segment[_START] and matrix[0, rows[index - 1]] > matrix[0, row]:
            rows[index] = rows[index - 1]
            index -= 1
        rows[index], segment[_LENGTH] = row, length + 1
    return stop


@jit_kernel
def _find_copies(
    arrays: IndexArrays, matrix: Floats, key_index: int, vector: Floats, key_count: int
) -> Ints:
    rows, (start, stop) = arrays[3], find_segment(arrays, get_key(vector, key_index))
    start = search_rows(matrix[0], rows, start, stop, vector[0])
    stop = search_rows(matrix[0], rows, start, stop, np.nextafter(vector[0], np.inf))
    copies, copy_count = np.empty(stop - start, np.int64), 0
    for row in rows[start:stop]:
        is_equal = True
        for index in range(1, 1 + key_count):
            key, own_key = matrix[index, row], vector[index]
            is_equal &= key == own_key or (math.isnan(key) and math.isnan(own_key))
        copies[copy_count] = row
        copy_count += is_equal
    return copies[:copy_count]
