"""Kernels that grow a CART tree on presorted columns. `presort` defines the entry format.

A node owns the same range of every sorted column, so finding a split takes one pass per column,
and applying it takes one stable partition per column.
"""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.cart.presort import RANK_SHIFT, ROW_MASK
from rarefit.engine.learners.cart.splitting import (
    compute_indicator_gain,
    count_indicators,
    find_best_binary_split,
    find_best_split,
    sum_class_weights,
)
from rarefit.engine.predictors.trees import LEAF
from rarefit.runtime.jit import jit_subroutine
from rarefit.runtime.seeds import draw_integer

# The indicators and column slots of `PresortedColumns`, then each row's label and weight. The
# weights are empty if the rows are unweighted.
TrainingArrays = tuple[Array, Ints, Ints, Floats]
# The maximum depth, the minimum rows in a leaf, and the number of columns to try at each node.
GrowthLimits = tuple[int, int, int]
# The scratch arrays that `allocate_workspace` describes.
Workspace = tuple[Ints, Ints, Array, Ints, Floats, Array, Floats]

# Fields of a pending node on the stack. The first _CONSTANT_COUNT columns of `column_order` are
# known to be constant in the node.
_NODE, _START, _END, _DEPTH, _CONSTANT_COUNT = range(5)


def allocate_workspace(
    row_count: int, subset_size: int, column_count: int, indicator_count: int, class_count: int
) -> Workspace:
    """Allocate the scratch arrays of `grow_tree`, which successive trees can share."""
    column_order = np.empty(column_count, np.int64)
    partition_buffer = np.empty(subset_size, np.int64)
    goes_left = np.empty(row_count, np.uint8)
    stack = np.empty((subset_size + 1, 5), np.int64)
    class_sums = np.empty((2, class_count))  # in the node, and left of a candidate split
    # The last two are as in `count_indicators`.
    byte_counters = np.zeros((class_count, indicator_count // 8), np.uint64)
    indicator_sums = np.empty((class_count + 1, indicator_count))
    return (
        column_order,
        partition_buffer,
        goes_left,
        stack,
        class_sums,
        byte_counters,
        indicator_sums,
    )


@jit_subroutine
def grow_tree(
    sorted_entries: Ints,
    training: TrainingArrays,
    limits: GrowthLimits,
    rng_state: Array,
    workspace: Workspace,
    tree: tuple[Array, Ints, Array, Floats],
) -> int:
    """Grow one tree depth-first into the arrays of `tree`, and return its node count.

    `sorted_entries` is sorted columns x subset size, and is reordered. `tree` receives, per node,
    the split column, the two rows on either side of the threshold, and the index of the left child
    or of the leaf; and per leaf, the class probabilities.
    """
    indicators, column_slots, labels, weights = training
    max_depth, min_leaf_rows, max_features = limits
    column_order, buffer, goes_left, stack, class_sums, byte_counters, indicator_sums = workspace
    split_columns, boundary_rows, children, leaf_values = tree
    class_totals, output_count = class_sums[0], leaf_values.shape[1]
    class_count = len(class_totals)
    is_unweighted_binary = class_count == 2 and not len(weights)
    for i in range(len(column_order)):
        column_order[i] = i
    stack[0, _NODE], stack[0, _START], stack[0, _END] = 0, 0, sorted_entries.shape[1]
    stack[0, _DEPTH], stack[0, _CONSTANT_COUNT] = 0, 0
    stack_size, node_count, leaf_count = 1, 1, 0
    while stack_size:
        stack_size -= 1
        node, depth = stack[stack_size, _NODE], stack[stack_size, _DEPTH]
        start, end = stack[stack_size, _START], stack[stack_size, _END]
        constant_count = stack[stack_size, _CONSTANT_COUNT]
        node_entries = sorted_entries[0, start:end]
        row_count = len(node_entries)
        is_impure = sum_class_weights(node_entries, labels, weights, class_totals)

        # Find the best split, trying the non-constant columns in random order.
        best_gain, best_column, best_left_count = -1.0, -1, 0
        tried_count, has_indicator_sums = 0, False
        if is_impure and depth < max_depth and end - start >= 2 * min_leaf_rows:
            positive_count = int(class_totals[1])
            perfect_gain = np.inf  # the gain of a split into two pure children
            if is_unweighted_binary:
                perfect_gain = positive_count * (row_count - positive_count) * (1 - 1e-12)
            for i in range(constant_count, len(column_order)):
                j = i + draw_integer(rng_state, len(column_order) - i)
                column_order[i], column_order[j] = column_order[j], column_order[i]
                slot = column_slots[column_order[i]]
                entries = sorted_entries[max(slot, 0), start:end]
                if slot < 0 and not has_indicator_sums:
                    count_indicators(
                        node_entries, indicators, labels, weights, byte_counters, indicator_sums
                    )
                    has_indicator_sums = True
                if slot < 0:
                    left_count = row_count - int(indicator_sums[class_count, ~slot])
                    is_varying = 0 < left_count < row_count
                else:
                    is_varying = entries[0] >> RANK_SHIFT != entries[-1] >> RANK_SHIFT
                if not is_varying:
                    j = constant_count
                    column_order[i], column_order[j] = column_order[j], column_order[i]
                    constant_count += 1
                    continue
                # From here on, a `left_count` of 0 means that the column has no better split.
                if slot < 0:
                    gain = compute_indicator_gain(
                        indicator_sums, ~slot, class_totals, is_unweighted_binary
                    )
                    is_allowed = min_leaf_rows <= left_count <= row_count - min_leaf_rows
                    left_count *= gain > best_gain and is_allowed
                elif is_unweighted_binary:
                    gain, left_count = find_best_binary_split(
                        entries, positive_count, min_leaf_rows, best_gain
                    )
                else:
                    gain, left_count = find_best_split(
                        entries, labels, weights, min_leaf_rows, best_gain, class_sums
                    )
                if left_count:
                    best_gain, best_column, best_left_count = gain, column_order[i], left_count
                tried_count += 1
                if best_gain >= perfect_gain or (tried_count >= max_features and best_left_count):
                    break

        if not best_left_count:
            split_columns[node], children[node] = LEAF, leaf_count
            total_weight = class_totals.sum()
            for output in range(output_count):
                label = class_count - output_count + output  # a binary tree stores only class 1
                leaf_values[leaf_count, output] = class_totals[label] / total_weight
            leaf_count += 1
            continue

        # Apply the split, and push the right child, then the left.
        slot = column_slots[best_column]
        entries = sorted_entries[max(slot, 0), start:end]
        for i in range(len(entries)):
            row = entries[i] >> 1 & ROW_MASK
            goes_left[row] = indicators[row, ~slot] == 0 if slot < 0 else i < best_left_count
        # Children that will be leaves read only the first sorted column.
        may_split_again = depth + 1 < max_depth and best_gain < perfect_gain
        needed_entries = sorted_entries[: len(sorted_entries) if may_split_again else 1]
        _partition_entries(needed_entries, start, end, slot, best_left_count, goes_left, buffer)
        split_columns[node], children[node] = best_column, node_count
        boundary_rows[node, 0] = entries[best_left_count - 1] >> 1 & ROW_MASK
        boundary_rows[node, 1] = entries[best_left_count] >> 1 & ROW_MASK
        for is_left in range(2):
            stack[stack_size, _NODE] = node_count + 1 - is_left
            stack[stack_size, _START] = start if is_left else start + best_left_count
            stack[stack_size, _END] = start + best_left_count if is_left else end
            stack[stack_size, _DEPTH] = depth + 1
            stack[stack_size, _CONSTANT_COUNT] = constant_count
            stack_size += 1
        node_count += 2
    return node_count


@jit_subroutine
def _partition_entries(
    sorted_entries: Ints,
    start: int,
    end: int,
    split_slot: int,
    left_count: int,
    goes_left: Array,
    buffer: Ints,
) -> None:
    """Stably partition the range `start:end` of each sorted column by the row mask `goes_left`.

    A column that is constant in the node is skipped, since no descendant can split on it. The first
    column is always partitioned, because it lists each node's rows.
    """
    for slot in range(len(sorted_entries)):
        entries = sorted_entries[slot, start:end]
        if slot == split_slot or (slot and entries[0] >> RANK_SHIFT == entries[-1] >> RANK_SHIFT):
            continue
        left_size = np.uint64(0)
        for i in range(len(entries)):
            entry = entries[i]
            entries[left_size] = buffer[np.uint64(i) - left_size] = entry  # branchless: write both
            left_size += np.uint64(goes_left[entry >> 1 & ROW_MASK])
        right_entries = entries[left_count:]
        for i in range(len(right_entries)):
            right_entries[i] = buffer[i]
