"""Kernels that find the best Gini split of one column in one node.

`entries` is the node's range of a sorted column, in the format of `presort`. `labels` and `weights`
are indexed by row, and `weights` is empty if the rows are unweighted. A gain is an increasing
function of the decrease in Gini impurity, and is comparable only within one node.
"""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.cart.presort import RANK_SHIFT, ROW_MASK
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

_BLOCK_SIZE = 16  # entries that `find_best_binary_split` can skip with one bound
_MIN_WEIGHT_FRACTION = 1e-7  # a smaller part of a node's weight may be rounding error
_MAX_BYTE_COUNT = 255


@no_alloc_kernel
def sum_class_weights(entries: Ints, labels: Ints, weights: Floats, class_totals: Floats) -> bool:
    """Fill `class_totals`, and return whether `entries` has more than one class."""
    if len(class_totals) == 2 and not len(weights):
        positive_count = 0
        for i in range(len(entries)):
            positive_count += entries[i] & 1
        class_totals[0], class_totals[1] = len(entries) - positive_count, positive_count
        return 0 < positive_count < len(entries)
    class_totals[:] = 0.0
    is_impure, first_label = False, labels[entries[0] >> 1 & ROW_MASK]
    for i in range(len(entries)):
        row = entries[i] >> 1 & ROW_MASK
        class_totals[labels[row]] += weights[row] if len(weights) else 1.0
        is_impure |= labels[row] != first_label
    return is_impure


@jit_subroutine
def find_best_binary_split(
    entries: Ints, positive_count: int, min_leaf_rows: int, best_gain: float
) -> tuple[float, int]:
    """Return the gain and left row count of the best split, for two unweighted classes.

    The count is 0 unless a split exceeds `best_gain`. With P of the n rows positive, and p of the
    first i, the gain is excess² / (i (n - i)), where excess = p n - P i. A block of entries is
    skipped if no order of its labels could exceed the best gain so far.
    """
    n, best_left_count, excess = len(entries), 0, 0
    for start in range(0, n - 1, _BLOCK_SIZE):
        stop = min(start + _BLOCK_SIZE, n - 1)
        if start and stop - start == _BLOCK_SIZE:
            block, block_positives = entries[start:], 0
            for i in range(_BLOCK_SIZE):
                block_positives += block[i] & 1
            increase = block_positives * (n - positive_count)
            decrease = (_BLOCK_SIZE - block_positives) * positive_count
            max_excess = float(max(excess + increase, decrease - excess))
            min_denominator = min((start + 1) * (n - start - 1), stop * (n - stop))
            if (
                max_excess * max_excess <= best_gain * min_denominator
                or block[0] >> RANK_SHIFT == block[_BLOCK_SIZE] >> RANK_SHIFT
            ):
                excess += increase - decrease
                continue
        block = entries[start:]
        for i in range(stop - start):
            left_count = start + i + 1
            excess += (block[i] & 1) * n - positive_count
            numerator = float(excess) * float(excess)
            denominator = float(left_count * (n - left_count))
            is_boundary = (block[i] ^ block[i + 1]) >> RANK_SHIFT != 0
            # Test by multiplication first, so that the division is rare.
            is_candidate = (numerator > best_gain * denominator) & is_boundary
            if (
                is_candidate
                and min_leaf_rows <= left_count <= n - min_leaf_rows
                and numerator / denominator > best_gain
            ):
                best_gain, best_left_count = numerator / denominator, left_count
    return best_gain, best_left_count


@jit_subroutine
def find_best_split(
    entries: Ints,
    labels: Ints,
    weights: Floats,
    min_leaf_rows: int,
    best_gain: float,
    class_sums: Floats,
) -> tuple[float, int]:
    """Return the same as `find_best_binary_split`, for any classes and weights.

    `class_sums[0]` holds the node's class weights, and `class_sums[1]` is scratch space. The gain
    is the sum over both sides of (sum of squared class weights) / (weight of the side).
    """
    class_totals, left_totals = class_sums[0], class_sums[1]
    left_weight = right_weight = left_squares = right_squares = 0.0
    for label in range(len(class_totals)):
        left_totals[label] = 0.0
        right_weight += class_totals[label]
        right_squares += class_totals[label] * class_totals[label]
    best_left_count, min_weight = 0, right_weight * _MIN_WEIGHT_FRACTION
    for i in range(len(entries) - min_leaf_rows):
        row = entries[i] >> 1 & ROW_MASK
        label, weight = labels[row] & ROW_MASK, weights[row] if len(weights) else 1.0
        left_squares += weight * (2 * left_totals[label] + weight)
        right_squares -= weight * (2 * (class_totals[label] - left_totals[label]) - weight)
        left_totals[label] += weight
        left_weight, right_weight = left_weight + weight, right_weight - weight
        numerator = left_squares * right_weight + right_squares * left_weight
        is_boundary = (entries[i] ^ entries[i + 1]) >> RANK_SHIFT != 0
        is_candidate = (numerator > best_gain * left_weight * right_weight) & is_boundary
        if is_candidate and i + 1 >= min_leaf_rows and right_weight > min_weight:
            gain = numerator / (left_weight * right_weight)
            if gain > best_gain:
                best_gain, best_left_count = gain, i + 1
    return best_gain, best_left_count


@jit_subroutine
def count_indicators(
    entries: Ints,
    indicators: Array,
    labels: Ints,
    weights: Floats,
    byte_counters: Array,
    indicator_sums: Floats,
) -> None:
    """Fill `indicator_sums`, (classes + 1) x indicators, from the rows where an indicator is 1.

    It receives those rows' weight per class, then their count. Indicators are bytes, so one uint64
    addition counts eight of them, for up to 255 rows at a time. `byte_counters` holds such words
    for each class, and is zero before and after.
    """
    row_counts, indicator_count = indicator_sums[-1], indicator_sums.shape[1]
    indicator_words = indicators.view(np.uint64)
    indicator_sums[:] = 0.0
    for start in range(0, len(entries), _MAX_BYTE_COUNT):
        for entry in entries[start : start + _MAX_BYTE_COUNT]:
            row = entry >> 1 & ROW_MASK
            counters, row_words = byte_counters[labels[row] & ROW_MASK], indicator_words[row]
            for word in range(0, len(counters), 2):
                counters[word] += row_words[word]
                counters[word + 1] += row_words[word + 1]
        for label in range(len(byte_counters)):
            block_counts, sums = byte_counters[label].view(np.uint8), indicator_sums[label]
            for j in range(indicator_count):
                row_counts[j] += block_counts[j]
            if not len(weights):
                for j in range(indicator_count):
                    sums[j] += block_counts[j]
            byte_counters[label] = 0
    for i in range(len(entries) if len(weights) else 0):
        row = entries[i] >> 1 & ROW_MASK
        sums = indicator_sums[labels[row] & ROW_MASK]
        row_indicators, weight = indicators[row], weights[row]
        for j in range(indicator_count):
            sums[j] += weight * row_indicators[j]


@jit_subroutine
def compute_indicator_gain(
    indicator_sums: Floats, indicator: int, class_totals: Floats, is_unweighted_binary: bool
) -> float:
    """Return the gain of an indicator column's only split, or -1 if one side has no weight.

    The scale is that of `find_best_binary_split` if `is_unweighted_binary`, else `find_best_split`.
    """
    left_weight = right_weight = left_squares = right_squares = 0.0
    for label in range(len(class_totals)):
        right = indicator_sums[label, indicator]
        left = class_totals[label] - right
        left_weight, left_squares = left_weight + left, left_squares + left * left
        right_weight, right_squares = right_weight + right, right_squares + right * right
    total_weight, denominator = left_weight + right_weight, left_weight * right_weight
    if is_unweighted_binary:
        excess = indicator_sums[1, indicator] * total_weight - class_totals[1] * right_weight
        return excess**2 / denominator
    if min(left_weight, right_weight) <= total_weight * _MIN_WEIGHT_FRACTION:
        return -1.0
    return (left_squares * right_weight + right_squares * left_weight) / denominator
