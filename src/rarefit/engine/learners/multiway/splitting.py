"""Selection of a node's split feature, by C4.5's gain ratio or by information gain."""

import math
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.multiway.entropy import (
    EPSILON,
    compute_information,
    compute_xlogx,
    find_best_threshold,
)
from rarefit.engine.learners.multiway.ranked_columns import (
    CODE_SHIFT,
    MISSING_CODE,
    RankedColumns,
    allocate_sort_buffer,
    sort_non_missing,
)
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

LEAF = -1
_UNLIMITED_DEPTH = 2**62
# An entry with a missing value is copied to every branch. A split may make this many copies per
# training row, and a training set counts as having at least _MIN_ROWS_FOR_COPY_LIMIT rows.
_MAX_COPIES_PER_ROW = 100
_MIN_ROWS_FOR_COPY_LIMIT = 10_000
# C4.5 leaves a feature with more categories per training row than this out of the average gain.
_MAX_CATEGORIES_PER_ROW = 0.3
_AVERAGE_GAIN_TOLERANCE = 0.001


class SplitCriteria(NamedTuple):
    """The rule for choosing a split, and the limits on growth."""

    use_gain_ratio: bool  # C4.5's rules if true, else plain information gain
    min_weight: float  # that at least two branches of a split must have
    max_depth: int
    resolutions: Floats  # per feature: values that differ by no more than this are never separated


def build_split_criteria(
    resolutions: Floats, *, use_gain_ratio: bool, min_weight: int, max_depth: int | str
) -> SplitCriteria:
    """Convert option values to the types that the kernels take. `max_depth` may be "none"."""
    depth = _UNLIMITED_DEPTH if isinstance(max_depth, str) else min(max_depth, _UNLIMITED_DEPTH)
    return SplitCriteria(use_gain_ratio, float(min_weight), depth, resolutions)


class Workspace(NamedTuple):
    """Scratch arrays, and each feature's best split at the current node."""

    sort_buffer: Ints
    category_branches: Ints  # per category: its row in `branch_totals`; -1 between uses
    branch_categories: Ints  # per row of `branch_totals`: its category
    branch_totals: Floats  # branches x classes: the weight of the non-missing entries
    known_totals: Floats  # per class: the weight of the non-missing entries
    gains: Floats  # per feature: the information gain, or -1 if it has no valid split
    scores: Floats  # per feature: the gain ratio; without it, the branches that have `min_weight`
    split_ranks: Ints  # features x 2: the ranks on either side of a numeric threshold


def allocate_workspace(columns: RankedColumns, entry_count: int, class_count: int) -> Workspace:
    feature_count = len(columns.cardinalities)
    max_branches = int(columns.cardinalities.max(initial=2))
    return Workspace(
        sort_buffer=allocate_sort_buffer(entry_count),
        category_branches=np.full(max_branches, -1),
        branch_categories=np.empty(max_branches, np.int64),
        branch_totals=np.empty((min(max_branches, entry_count + 1), class_count)),
        known_totals=np.empty(class_count),
        gains=np.empty(feature_count),
        scores=np.empty(feature_count),
        split_ranks=np.empty((feature_count, 2), np.int64),
    )


@no_alloc_kernel
def select_split_feature(
    sample: Array,
    class_totals: Floats,
    total_weight: float,
    columns: RankedColumns,
    criteria: SplitCriteria,
    workspace: Workspace,
) -> int:
    """Return the feature on which to split `sample`, or LEAF, and fill `workspace.split_ranks`.

    `class_totals` and `total_weight` are those of `sample`.
    """
    sort_buffer, branch_totals = workspace.sort_buffer, workspace.branch_totals
    known_totals, gains, scores = workspace.known_totals, workspace.gains, workspace.scores
    row_count = columns.codes.shape[1]
    max_copies = _MAX_COPIES_PER_ROW * max(row_count, _MIN_ROWS_FOR_COPY_LIMIT)
    for feature in range(len(gains)):
        gains[feature], codes, mdl_penalty = -1.0, columns.codes[feature], 0.0
        if columns.cardinalities[feature]:
            branch_count, missing_count = _tabulate_categories(
                sample,
                codes,
                workspace.category_branches,
                workspace.branch_categories,
                branch_totals,
            )
            if branch_count < 2 or branch_count * missing_count > max_copies:
                continue
        else:
            start, end = sort_non_missing(sample, codes, class_totals, known_totals, sort_buffer)
            keys = sort_buffer[start:end]
            min_side_weight, min_improvement = 0.0, total_weight * EPSILON**2
            if criteria.use_gain_ratio:
                min_side_weight = _compute_min_side_weight(known_totals, criteria.min_weight)
                min_improvement = total_weight * EPSILON
            if len(keys) < max(2.0, 2 * min_side_weight - EPSILON):
                continue
            left_count, candidate_count = find_best_threshold(
                keys,
                sample,
                columns.values[feature],
                known_totals,
                criteria.resolutions[feature],
                min_side_weight,
                min_improvement,
                branch_totals,
            )
            if not left_count:
                continue
            workspace.split_ranks[feature, 0] = keys[left_count - 1] >> CODE_SHIFT
            workspace.split_ranks[feature, 1] = keys[left_count] >> CODE_SHIFT
            # Release 8 of C4.5 subtracts the bits that identify the threshold from the gain.
            branch_count, mdl_penalty = 2, math.log2(candidate_count) / total_weight
        gain, split_entropy, large_branch_count = _evaluate_split(
            branch_totals[:branch_count], class_totals, total_weight, criteria, known_totals
        )
        if not criteria.use_gain_ratio:
            if gain > EPSILON:
                gains[feature], scores[feature] = gain, large_branch_count
        elif large_branch_count >= 2 and (
            columns.cardinalities[feature] or gain - mdl_penalty >= EPSILON
        ):
            gains[feature] = max(gain - mdl_penalty, 0.0)
            has_entropy = split_entropy * total_weight > EPSILON
            scores[feature] = gains[feature] / split_entropy if has_entropy else 0.0
    if criteria.use_gain_ratio:
        return _select_by_gain_ratio(gains, scores, columns.cardinalities, row_count)
    return _select_by_gain(gains, scores)


@jit_subroutine
def _compute_min_side_weight(known_totals: Floats, min_weight: float) -> float:
    """Return the weight that C4.5 requires on each side of a threshold.

    It is a tenth of the mean class weight, capped at 25, if that tenth exceeds `min_weight`.
    """
    tenth = known_totals.sum() * (0.1 / len(known_totals))
    return min_weight if tenth <= min_weight + EPSILON else min(tenth, 25.0)


@jit_subroutine
def _tabulate_categories(
    sample: Array,
    codes: Array,
    category_branches: Ints,
    branch_categories: Ints,
    branch_totals: Floats,
) -> tuple[int, int]:
    """Fill one row of `branch_totals` per category in `sample`. See `Workspace` for the arrays.

    Return the number of those categories, and the number of entries with a missing value.
    """
    branch_count = missing_count = 0
    for position in range(len(sample)):
        entry = sample[position]
        code = codes[np.uint32(entry.row)]
        if code == MISSING_CODE:
            missing_count += 1
            continue
        branch = category_branches[np.uint32(code)]
        if branch < 0:
            branch = category_branches[code] = branch_count
            branch_categories[branch] = code
            branch_count += 1
            branch_totals[branch] = 0.0
        branch_totals[np.uint64(branch), np.uint32(entry.label)] += entry.weight
    for branch in range(branch_count):
        category_branches[branch_categories[branch]] = -1
    return branch_count, missing_count


@jit_subroutine
def _evaluate_split(
    branch_totals: Floats,
    class_totals: Floats,
    total_weight: float,
    criteria: SplitCriteria,
    known_totals: Floats,
) -> tuple[float, float, int]:
    """Return the gain, the entropy of the branch sizes, and the branches that have `min_weight`.

    C4.5 computes the gain without the missing values, and scales it by the non-missing fraction.
    Plain information gain first distributes them over the branches. `known_totals` is overwritten.
    """
    for label in range(len(known_totals)):
        known_totals[label] = branch_totals[:, label].sum()
    known_weight = known_totals.sum()
    missing_weight = total_weight - known_weight
    gain_bits = compute_information(known_totals if criteria.use_gain_ratio else class_totals)
    split_bits, large_branch_count = compute_xlogx(total_weight) - compute_xlogx(missing_weight), 0
    for branch in range(len(branch_totals)):
        branch_weight = branch_totals[branch].sum()
        fraction = 0.0 if criteria.use_gain_ratio else branch_weight / known_weight
        for label in range(len(known_totals)):
            missing_total = class_totals[label] - known_totals[label]
            gain_bits += compute_xlogx(branch_totals[branch, label] + fraction * missing_total)
        branch_weight += fraction * missing_weight
        gain_bits -= compute_xlogx(branch_weight)
        split_bits -= compute_xlogx(branch_weight)
        large_branch_count += branch_weight > criteria.min_weight - EPSILON
    return gain_bits / total_weight, split_bits / total_weight, large_branch_count


@jit_subroutine
def _select_by_gain(gains: Floats, large_branch_counts: Floats) -> int:
    """Return the first feature with the highest gain, or LEAF.

    If fewer than two of its branches are large enough, the node is a leaf: the second-best feature
    is not tried.
    """
    best_feature, required_gain = LEAF, 0.0
    for feature in range(len(gains)):
        if gains[feature] > required_gain:
            best_feature, required_gain = feature, gains[feature] + EPSILON**2
    return best_feature if best_feature != LEAF and large_branch_counts[best_feature] >= 2 else LEAF


@jit_subroutine
def _select_by_gain_ratio(
    gains: Floats, gain_ratios: Floats, cardinalities: Ints, row_count: int
) -> int:
    """Return the first feature with the highest gain ratio and at least average gain, or LEAF."""
    max_cardinality = _MAX_CATEGORIES_PER_ROW * row_count - EPSILON
    all_exceed_limit = True
    for feature in range(len(gains)):
        all_exceed_limit &= cardinalities[feature] > max_cardinality
    gain_sum, gain_count = 0.0, 0
    for feature in range(len(gains)):
        if gains[feature] >= 0 and (all_exceed_limit or cardinalities[feature] <= max_cardinality):
            gain_sum += gains[feature]
            gain_count += 1
    best_feature, required_ratio = LEAF, EPSILON
    for feature in range(len(gains) if gain_count else 0):
        has_average_gain = gains[feature] >= gain_sum / gain_count - _AVERAGE_GAIN_TOLERANCE
        if has_average_gain and gain_ratios[feature] > required_ratio:
            best_feature, required_ratio = feature, gain_ratios[feature] + EPSILON
    return best_feature
