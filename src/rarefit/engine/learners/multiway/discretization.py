"""Supervised discretization by minimum description length, MDL (Fayyad and Irani 1993).

Each numeric feature is split recursively at the threshold with the highest information gain, for as
long as a split saves more bits than it takes to encode.
"""

import math
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.multiway.entropy import (
    EPSILON,
    compute_information,
    find_best_threshold,
)
from rarefit.engine.learners.multiway.ranked_columns import (
    MISSING_CODE,
    POSITION_MASK,
    RankedColumns,
    allocate_sort_buffer,
    build_weighted_rows,
    rank_columns,
    sort_non_missing,
    sum_class_weights,
)
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

_MAX_CATEGORIES = 1000  # the less frequent categories share one more bin
_MAX_UNCOMPACTED_CARDINALITY = 32
_CELLS_PER_TASK = 200_000


class DiscretizedData(NamedTuple):
    """A discretized sample. Its columns are the features, followed by the class."""

    bins: Array  # columns x entries; a missing value has the index `bin_counts[column]`
    bin_counts: Ints  # per column
    weights: Floats  # per entry
    table_buffer: Floats  # scratch space for the contingency table of any two columns


def discretize_features(dataset: Dataset) -> DiscretizedData:
    columns, sample = rank_columns(dataset.x), build_weighted_rows(dataset)
    cardinalities = dataset.x.cardinalities
    bin_counts = np.append(cardinalities, dataset.n_classes)
    for feature in np.flatnonzero(cardinalities > _MAX_UNCOMPACTED_CARDINALITY):
        bin_counts[feature] = _compact_categories(columns.codes[feature])
    bins = np.empty((len(bin_counts), len(sample)), np.int32)
    bins[-1] = sample["label"]

    def discretize_block(block: slice) -> None:
        _assign_bins(
            RankedColumns(columns.codes[block], columns.values[block], cardinalities[block]),
            sample,
            allocate_sort_buffer(len(sample)),
            np.empty(len(sample), np.int64),
            np.empty((4, dataset.n_classes)),
            bins[block],
            bin_counts[block],
        )

    features_per_task = _CELLS_PER_TASK // len(sample) + 1
    thread_map(discretize_block, make_slices(len(cardinalities), features_per_task))
    table_buffer = np.empty((np.sort(bin_counts)[-2:] + 2).prod())
    return DiscretizedData(bins, bin_counts, np.ascontiguousarray(sample["weight"]), table_buffer)


def _compact_categories(codes: Array) -> int:
    """Renumber `codes` in place by descending frequency, and return the new cardinality."""
    is_present = codes != MISSING_CODE
    _, inverse, counts = np.unique(codes[is_present], return_inverse=True, return_counts=True)
    frequency_ranks = np.argsort(np.argsort(-counts, kind="stable"))
    codes[is_present] = np.minimum(frequency_ranks, _MAX_CATEGORIES)[inverse]
    return min(len(counts), _MAX_CATEGORIES + 1)


@no_alloc_kernel
def _assign_bins(
    columns: RankedColumns,
    sample: Array,
    sort_buffer: Ints,
    stack: Ints,
    class_sums: Floats,
    bins: Array,
    bin_counts: Ints,
) -> None:
    """Fill `bins` (features x entries), and the `bin_counts` of the numeric features.

    `sort_buffer`, `stack` (one item per entry) and `class_sums` (4 x classes) are scratch space.
    """
    class_totals, known_totals, side_totals = class_sums[0], class_sums[1], class_sums[2:]
    sum_class_weights(sample, class_totals)
    for feature in range(len(bins)):
        codes, feature_bins = columns.codes[feature], bins[feature]
        if not columns.cardinalities[feature]:
            start, end = sort_non_missing(sample, codes, class_totals, known_totals, sort_buffer)
            keys, values = sort_buffer[start:end], columns.values[feature]
            bin_counts[feature] = _discretize_feature(
                keys, sample, values, known_totals, side_totals, stack, feature_bins
            )
        for position in range(len(sample)):
            code = codes[sample[position].row]
            if code == MISSING_CODE:
                feature_bins[position] = bin_counts[feature]
            elif columns.cardinalities[feature]:
                feature_bins[position] = code


@jit_subroutine
def _discretize_feature(
    keys: Ints,
    sample: Array,
    values: Floats,
    class_totals: Floats,
    side_totals: Floats,
    stack: Ints,
    bins: Array,
) -> int:
    """Split the sorted `keys` recursively, fill their entries' `bins`, and return the bin count.

    `stack` holds the end offsets of the pending intervals, with the lowest interval on top.
    `class_totals` and `side_totals` are scratch space for `find_best_threshold`.
    """
    stack[0], stack_size, start, bin_count = len(keys), 1, 0, 0
    while stack_size:
        interval, weight = keys[start : stack[stack_size - 1]], 0.0
        class_totals[:] = 0.0
        for i in range(len(interval)):
            entry = sample[np.uint64(interval[i] & POSITION_MASK)]
            class_totals[entry.label] += entry.weight
            weight += entry.weight
        min_improvement = weight * EPSILON**2
        left_count, candidate_count = find_best_threshold(
            interval, sample, values, class_totals, 0.0, 0.0, min_improvement, side_totals
        )
        if left_count and _passes_mdl_criterion(class_totals, side_totals, candidate_count):
            stack[stack_size] = start + left_count
            stack_size += 1
            continue
        for i in range(len(interval)):
            bins[np.uint64(interval[i] & POSITION_MASK)] = bin_count
        start, stack_size, bin_count = start + len(interval), stack_size - 1, bin_count + 1
    return bin_count


@jit_subroutine
def _passes_mdl_criterion(class_totals: Floats, side_totals: Floats, candidate_count: int) -> bool:
    """Return whether the best of `candidate_count` splits saves more bits than it costs.

    The cost is log2(candidate_count) + log2(3^k - 2) - (k E - k1 E1 - k2 E2), where k is the number
    of classes present and E the entropy, in the whole interval and on its two sides.
    """
    gain_bits, cost_bits = 0.0, math.log2(candidate_count)
    for part in range(3):  # the whole interval, the left side, the right side
        totals, weight, k = side_totals[part - 1] if part else class_totals, 0.0, 0
        for label in range(len(totals)):
            weight += totals[label]
            k += totals[label] > EPSILON
        signed_bits = compute_information(totals) * (-1 if part else 1)
        gain_bits += signed_bits
        cost_bits -= k * signed_bits / weight
        if not part:
            cost_bits += math.log2(3.0**k - 2) if k < 100 else k * math.log2(3)
    return gain_bits > cost_bits
