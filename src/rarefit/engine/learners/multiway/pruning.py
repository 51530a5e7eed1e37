"""C4.5's pruning: pessimistic error estimates, subtree replacement and subtree raising.

`nodes` is a `builder.NODE` array, `sample` is a `ranked_columns.ENTRY` array, and `codes` is
`RankedColumns.codes`. Errors are sums of weights.
"""

import math

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.multiway.builder import (
    build_branch_sample,
    compute_leaf_errors,
    ensure_capacity,
    partition_sample,
)
from rarefit.engine.learners.multiway.entropy import EPSILON
from rarefit.engine.learners.multiway.ranked_columns import allocate_sort_buffer
from rarefit.runtime.jit import jit_kernel, jit_subroutine, no_alloc_kernel

_COLLAPSE_TOLERANCE = 0.001
# The simpler tree is chosen unless its estimated errors are higher by more than this.
_PRUNING_TOLERANCE = 0.1 + EPSILON

# The confidence factor, and the z-score whose upper tail has that probability.
Confidence = tuple[float, float]


@jit_kernel
def collapse_subtrees(nodes: Array) -> None:
    """Replace by a leaf, in place, each subtree that has no fewer training errors than the leaf."""
    subtree_errors = np.empty(len(nodes))
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        subtree_errors[index] = 0.0 if node.branch_count else node.errors
        for child in range(node.first_child, node.first_child + node.branch_count):
            subtree_errors[index] += subtree_errors[child]
        if subtree_errors[index] >= node.errors - _COLLAPSE_TOLERANCE:
            node.branch_count = 0


@no_alloc_kernel
def estimate_pessimistic_errors(weight: float, errors: float, confidence: Confidence) -> float:
    """Return the upper confidence limit on the errors of a leaf with `errors` out of `weight`.

    From one error up, this is Wilson's bound with a continuity correction. Below that, it is
    interpolated from the exact binomial bound for zero errors.
    """
    confidence_factor, z = confidence
    if weight < EPSILON:
        return 0.0
    clamped_errors = max(errors, 1.0)
    added_errors = max(weight - clamped_errors, 0.0)
    if clamped_errors + 0.5 < weight:
        rate = (clamped_errors + 0.5) / weight
        half_width = z * math.sqrt((rate - rate * rate + z * z / (4 * weight)) / weight)
        upper_limit = weight * (rate + z * z / (2 * weight) + half_width) / (1 + z * z / weight)
        added_errors = upper_limit - clamped_errors
    if errors < 1:
        zero_error_limit = weight * (1 - confidence_factor ** (1 / weight))
        added_errors = zero_error_limit + errors * (added_errors - zero_error_limit)
    return errors + added_errors


def prune_tree(
    nodes: Array,
    sample: Array,
    class_count: int,
    codes: Array,
    confidence: Confidence,
    allow_raising: bool,
) -> Array:
    """Return the pruned nodes, whose `errors` are now the estimates for their subtrees."""
    class_totals, sort_buffer = np.empty(class_count), allocate_sort_buffer(len(sample))
    return _prune_nodes(nodes, sample, codes, confidence, allow_raising, class_totals, sort_buffer)


@jit_kernel
def _prune_nodes(
    nodes: Array,
    sample: Array,
    codes: Array,
    confidence: Confidence,
    allow_raising: bool,
    class_totals: Floats,
    sort_buffer: Ints,
) -> Array:
    """Visit each node in pre-order to estimate its errors as a leaf, and in post-order to prune.

    `class_totals` and `sort_buffer` are scratch space.
    """
    # Each item is a node index, the three arguments of `build_branch_sample`, and `is_postorder`.
    stack, node_count = [(0, sample, sample[:0], 0.0, False)], len(nodes)
    while len(stack):
        index, entries, missing_entries, fraction, is_postorder = stack.pop()
        sample, node = build_branch_sample(entries, missing_entries, fraction), nodes[index]
        if not is_postorder:
            node.weight, errors = compute_leaf_errors(sample, class_totals)
            node.errors = estimate_pessimistic_errors(node.weight, errors, confidence)
            if not node.branch_count:
                continue
            sample, branch_keys, offsets, fractions = partition_sample(
                sample, codes[node.feature], node.split_rank, sort_buffer
            )
            if len(branch_keys) != node.branch_count:
                nodes = ensure_capacity(nodes, node_count + len(branch_keys))
                _rebuild_children(nodes, index, branch_keys, node_count)
                node_count += len(branch_keys)
            stack.append((index, sample, sample[:0], 0.0, True))
            for branch in range(len(branch_keys)):
                entries = sample[offsets[branch] : offsets[branch + 1]]
                child = nodes[index].first_child + branch
                stack.append((child, entries, sample[offsets[-1] :], fractions[branch], False))
            continue

        # Choose among a leaf, the largest child's subtree, and the subtree as it is.
        subtree_errors, largest_child = 0.0, node.first_child
        for child in range(node.first_child, node.first_child + node.branch_count):
            subtree_errors += nodes[child].errors
            if nodes[child].weight > nodes[largest_child].weight - EPSILON:
                largest_child = child
        raised_errors = np.inf
        if allow_raising and nodes[largest_child].branch_count:
            raised_errors = _estimate_subtree_errors(
                nodes, largest_child, sample, codes, confidence, class_totals, sort_buffer
            )
        if node.errors <= min(subtree_errors, raised_errors) + _PRUNING_TOLERANCE:
            node.branch_count = 0
        elif raised_errors <= subtree_errors + _PRUNING_TOLERANCE:
            nodes[largest_child].branch_key = node.branch_key
            nodes[index] = nodes[largest_child]
            stack.append((index, sample, sample[:0], 0.0, False))
        else:
            node.errors = subtree_errors
    return nodes[:node_count]


@jit_subroutine
def _rebuild_children(nodes: Array, parent: int, branch_keys: Ints, free_index: int) -> None:
    """Give `parent` one child per key, stored from `free_index` on.

    A raised subtree receives rows with categories that it has no branch for. Each gets a new leaf.
    """
    for branch in range(len(branch_keys)):
        old_child, new_child = _find_child(nodes, parent, branch_keys[branch]), free_index + branch
        nodes[new_child] = nodes[parent if old_child < 0 else old_child]
        if old_child < 0:
            nodes[new_child].branch_key, nodes[new_child].branch_count = branch_keys[branch], 0
    nodes[parent].first_child, nodes[parent].branch_count = free_index, len(branch_keys)


@jit_subroutine
def _find_child(nodes: Array, parent: int, branch_key: int) -> int:
    """Return the index of the child of `parent` that has `branch_key`, or -1, by binary search."""
    lower = nodes[parent].first_child
    upper = lower + nodes[parent].branch_count
    while upper - lower > 1:
        middle = (lower + upper) // 2
        if nodes[middle].branch_key <= branch_key:
            lower = middle
        else:
            upper = middle
    return lower if nodes[lower].branch_key == branch_key else -1


@jit_kernel
def _estimate_subtree_errors(
    nodes: Array,
    root: int,
    sample: Array,
    codes: Array,
    confidence: Confidence,
    class_totals: Floats,
    sort_buffer: Ints,
) -> float:
    """Return the pessimistic errors of the subtree at `root` if it received all of `sample`."""
    total_errors = 0.0
    stack = [(root, sample, sample[:0], 0.0)]
    while len(stack):
        index, entries, missing_entries, fraction = stack.pop()
        sample = build_branch_sample(entries, missing_entries, fraction)
        if index < 0 or not nodes[index].branch_count:
            weight, errors = compute_leaf_errors(sample, class_totals)
            total_errors += estimate_pessimistic_errors(weight, errors, confidence)
            continue
        sample, branch_keys, offsets, fractions = partition_sample(
            sample, codes[nodes[index].feature], nodes[index].split_rank, sort_buffer
        )
        for branch in range(len(branch_keys)):
            entries = sample[offsets[branch] : offsets[branch + 1]]
            child = _find_child(nodes, index, branch_keys[branch])
            stack.append((child, entries, sample[offsets[-1] :], fractions[branch]))
    return total_errors
