"""Kernels that partition, encode and sort rows by a float64 key, in linear time."""

import math

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
_MAX_FILTER_BITS = 18  # of the index of a word
ALL_KEYS = np.full(1, -1)  # the filter that every key passes


def build_key_filter(keys: Floats) -> Ints:
    """Return a Bloom filter of `keys`, in which each sets two bits of one 64-bit word."""
    key_filter = np.zeros(1 << min((len(keys) // 2).bit_length(), _MAX_FILTER_BITS), np.int64)
    _fill_filter(keys, key_filter)
    return key_filter


@no_alloc_kernel
def mark_rows(
    keys: Array, times: Floats, min_time: float, max_time: float, key_filter: Ints, mask: Bools
) -> None:
    """Set `mask` for the rows in the time range whose key, of any number type, may pass."""
    for row in range(len(keys)):
        is_in_range = (times[row] >= min_time) & (times[row] <= max_time)
        mask[row] |= is_in_range & _passes_filter(_hash_key(np.float64(keys[row])), key_filter)


def partition_rows(
    keys: Floats,
    times: Floats,
    time_range: tuple[float, float],
    key_filter: Ints,
    partition_count: int,
) -> list[Array]:
    """Return the ascending row indices of each partition. Equal keys share a partition.

    Omit rows whose key is missing or not in `key_filter`, or whose time is outside `time_range`.
    `partition_count` must be a power of two below 2**15.
    """
    partitions = np.empty(len(keys), np.int16)
    _assign_partitions(keys, times, *time_range, key_filter, partition_count, partitions)
    order, offsets = group_rows(partitions, partition_count)
    return np.split(order, offsets[1:-1])


def group_rows(codes: Array, code_count: int) -> tuple[Array, Ints]:
    """Sort row indices stably by code, omitting negative codes. Also return each code's offset."""
    offsets = np.zeros(code_count + 2, np.int64)
    order = np.empty(len(codes), np.int32 if len(codes) < 2**31 else np.int64)
    _sort_by_counting(codes, offsets, order)
    return order[: offsets[-1]], offsets[:-1]


def encode_keys(keys: Floats, other_keys: Floats) -> tuple[Ints, Ints, int]:
    """Number the distinct `keys`. Return the codes of both arrays, and the number of codes.

    The code is -1 for a missing key, and for an element of `other_keys` that is not in `keys`.
    """
    slots = np.full(1 << (2 * len(keys)).bit_length(), -1, np.int32)
    distinct_keys, codes = np.empty(len(keys)), np.empty(len(keys), np.int64)
    code_count = find_codes(keys, True, slots, distinct_keys, codes)
    if other_keys is keys:
        return codes, codes, code_count
    other_codes = np.empty(len(other_keys), np.int64)
    find_codes(other_keys, False, slots, distinct_keys, other_codes)
    return codes, other_codes, code_count


@jit_subroutine
def _hash_key(key: float) -> int:
    """Return a non-negative 63-bit hash, which is the same for 0.0 and -0.0."""
    bits = np.float64(key + 0.0).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
    return np.int64((bits ^ (bits >> np.uint64(32))) >> np.uint64(1))  # type: ignore[return-value]


@jit_subroutine
def _get_filter_bits(key_hash: int) -> int:
    return (1 << ((key_hash >> 20) & 63)) | (1 << ((key_hash >> 26) & 63))


@jit_subroutine
def _passes_filter(key_hash: int, key_filter: Ints) -> bool:
    bits = _get_filter_bits(key_hash)
    return key_filter[np.uint64(key_hash & (len(key_filter) - 1))] & bits == bits


@no_alloc_kernel
def _fill_filter(keys: Floats, key_filter: Ints) -> None:
    for row in range(len(keys)):
        key_hash = _hash_key(keys[row])
        key_filter[key_hash & (len(key_filter) - 1)] |= _get_filter_bits(key_hash)


@no_alloc_kernel
def _assign_partitions(
    keys: Floats,
    times: Floats,
    min_time: float,
    max_time: float,
    key_filter: Ints,
    partition_count: int,
    partitions: Array,
) -> None:
    for row in range(len(keys)):
        key_hash = _hash_key(keys[row])
        is_selected = (
            _passes_filter(key_hash, key_filter)
            & (not math.isnan(keys[row]))
            & (times[row] >= min_time)
            & (times[row] <= max_time)
        )
        # The high bits are independent of those that index the filter and the hash table.
        partitions[row] = (key_hash >> 40) & (partition_count - 1) if is_selected else -1


@no_alloc_kernel
def _sort_by_counting(codes: Array, offsets: Ints, order: Array) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            offsets[codes[row] + 2] += 1
    for index in range(1, len(offsets)):
        offsets[index] += offsets[index - 1]
    for row in range(len(codes)):
        if codes[row] >= 0:
            order[offsets[codes[row] + 1]] = row
            offsets[codes[row] + 1] += 1


@no_alloc_kernel
def find_codes(
    keys: Floats, should_insert: bool, slots: Array, distinct_keys: Floats, codes: Ints
) -> int:
    """Look up `keys` in a hash table with linear probing. Return the number of keys inserted."""
    code_count = 0
    for row in range(len(keys)):
        key = keys[row]
        if math.isnan(key):
            codes[row] = -1
            continue
        slot = find_slot(key, slots, distinct_keys)
        if should_insert and slots[slot] < 0:
            slots[slot], distinct_keys[code_count] = code_count, key
            code_count += 1
        codes[row] = slots[slot]
    return code_count


@jit_subroutine
def find_slot(key: float, slots: Array, distinct_keys: Floats) -> int:
    """Return the slot that has the code of `key`, or else the empty one to insert it in."""
    mask = len(slots) - 1
    slot = _hash_key(key) & mask
    while slots[slot] >= 0 and distinct_keys[slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot
