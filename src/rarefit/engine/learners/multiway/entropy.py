"""Entropy of weighted counts, and the threshold of a numeric feature that reduces it most."""

import math

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.multiway.ranked_columns import CODE_SHIFT, POSITION_MASK
from rarefit.runtime.jit import jit_subroutine

# Weights and gains that differ by less than this are equal, as in Weka.
EPSILON = 1e-6
_BITS_PER_NAT = 1 / math.log(2)
_TABLE_SIZE = 2048
_XLOGX_TABLE = np.arange(_TABLE_SIZE) * np.log2(np.maximum(np.arange(_TABLE_SIZE), 1.0))


@jit_subroutine
def compute_xlogx(x: float) -> float:
    """Return x log2(x), or 0 if x <= 0. Small integers use a lookup table."""
    if x < _TABLE_SIZE:
        if x <= 0:
            return 0.0
        if int(x) == x:
            return _XLOGX_TABLE[np.uint64(int(x))]
    return x * math.log(x) * _BITS_PER_NAT


@jit_subroutine
def compute_information(counts: Floats) -> float:
    """Return the entropy of `counts` in bits, multiplied by their total."""
    total = xlogx_sum = 0.0
    for i in range(len(counts)):
        total += counts[i]
        xlogx_sum += compute_xlogx(counts[i])
    return compute_xlogx(total) - xlogx_sum


@jit_subroutine
def find_best_threshold(
    keys: Ints,
    sample: Array,
    values: Floats,
    class_totals: Floats,
    resolution: float,
    min_weight: float,
    min_improvement: float,
    side_totals: Floats,
) -> tuple[int, int]:
    """Return the number of `keys` left of the best threshold (0 if none), and the candidate count.

    `keys` are the ascending sort keys of entries in `sample`, whose class weights are
    `class_totals`. `values` maps a rank to its value. A candidate separates values that are more
    than `resolution` apart and leaves `min_weight` on each side. It replaces an earlier one only if
    it gains `min_improvement` more bits. `side_totals` (2 x classes) receives the class weights
    left and right of the threshold.
    """
    left_totals, inverse_totals = side_totals[0], side_totals[1]
    total_weight = 0.0
    for label in range(len(class_totals)):
        total_weight += class_totals[label]
        left_totals[label] = 0.0
        inverse_totals[label] = 1 / class_totals[label] if class_totals[label] > 0 else 0.0
    parent_bits, required_gain = compute_information(class_totals), min_improvement
    left_weight, best_left_count, candidate_count = 0.0, 0, 0
    for i in range(len(keys) - 1):
        entry = sample[np.uint64(keys[i] & POSITION_MASK)]
        left_totals[np.uint32(entry.label)] += entry.weight
        left_weight += entry.weight
        right_weight = total_weight - left_weight
        rank, next_rank = np.uint64(keys[i] >> CODE_SHIFT), np.uint64(keys[i + 1] >> CODE_SHIFT)
        is_boundary = values[rank] + resolution < values[next_rank]
        if not is_boundary or min(left_weight, right_weight) < min_weight - EPSILON:
            continue
        candidate_count += 1
        # The gain in nats is at most the chi-squared statistic, which needs no logarithms.
        chi_squared_numerator = 0.0
        for label in range(len(class_totals)):
            deviation = left_totals[label] * total_weight - class_totals[label] * left_weight
            chi_squared_numerator += deviation**2 * inverse_totals[label]
        if chi_squared_numerator * _BITS_PER_NAT <= required_gain * left_weight * right_weight:
            continue
        gain = parent_bits - compute_xlogx(left_weight) - compute_xlogx(right_weight)
        for label in range(len(class_totals)):
            right_total = class_totals[label] - left_totals[label]
            gain += compute_xlogx(left_totals[label]) + compute_xlogx(right_total)
        if gain > required_gain:
            required_gain, best_left_count = gain + min_improvement, i + 1

    left_totals[:] = 0.0
    for i in range(best_left_count):
        entry = sample[np.uint64(keys[i] & POSITION_MASK)]
        left_totals[np.uint32(entry.label)] += entry.weight
    for label in range(len(class_totals)):
        side_totals[1, label] = class_totals[label] - left_totals[label]
    return best_left_count, candidate_count
