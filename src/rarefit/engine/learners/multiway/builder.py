"""Growth of a multiway tree, and its conversion to a `MultiwayTreePredictor`."""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.multiway.entropy import EPSILON
from rarefit.engine.learners.multiway.ranked_columns import (
    CODE_SHIFT,
    ENTRY,
    MISSING_CODE,
    POSITION_MASK,
    RankedColumns,
    sort_keys,
    sum_class_weights,
)
from rarefit.engine.learners.multiway.splitting import (
    LEAF,
    SplitCriteria,
    Workspace,
    allocate_workspace,
    select_split_feature,
)
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import jit_kernel, jit_subroutine, no_alloc_kernel

LEAF_WEIGHT_OPTION = Hyperparameter(
    "leaf",
    2,
    "Minimum number of rows in at least two branches of a split.",
    minimum=1,
    maximum=10**9,
)

# A tree is an array of nodes, with the root first. The children of a node are contiguous.
NODE = np.dtype(
    [
        ("feature", np.int64),
        ("split_rank", np.int64),  # the highest rank in the lower branch; -1 if categorical
        ("midpoint", np.float64),  # between the two values that a numeric split separates
        ("first_child", np.int64),
        ("branch_count", np.int64),  # counts only branches that have rows; 0 for a leaf
        ("branch_key", np.int64),  # leads here from the parent: a category, or 0 below and 1 above
        ("weight", np.float64),
        ("errors", np.float64),  # the weight outside the node's majority class
    ],
    align=True,
)
_INITIAL_CAPACITY = 64


def grow_tree(
    sample: Array, class_count: int, columns: RankedColumns, criteria: SplitCriteria
) -> Array:
    """Return the NODE array of an unpruned tree on `sample`, an ENTRY array."""
    workspace = allocate_workspace(columns, len(sample), class_count)
    return _grow_nodes(sample, columns, criteria, workspace, np.empty(class_count))


@jit_kernel
def _grow_nodes(
    sample: Array,
    columns: RankedColumns,
    criteria: SplitCriteria,
    workspace: Workspace,
    class_totals: Floats,
) -> Array:
    """Grow the tree depth-first. `class_totals` is scratch space."""
    nodes, node_count = np.empty(_INITIAL_CAPACITY, NODE), 1
    nodes[0].branch_key = 0
    # Each item is a node index, the three arguments of `build_branch_sample`, and a depth.
    stack = [(0, sample, sample[:0], 0.0, 0)]
    while len(stack):
        index, entries, missing_entries, fraction, depth = stack.pop()
        sample, node = build_branch_sample(entries, missing_entries, fraction), nodes[index]
        node.weight, node.errors = compute_leaf_errors(sample, class_totals)
        node.feature, node.split_rank, node.midpoint = LEAF, -1, 0.0
        node.first_child, node.branch_count = 0, 0
        is_too_small = node.weight < 2 * criteria.min_weight - EPSILON
        if is_too_small or node.errors < EPSILON or depth == criteria.max_depth:
            continue
        feature = select_split_feature(
            sample, class_totals, node.weight, columns, criteria, workspace
        )
        if feature == LEAF:
            continue
        if not columns.cardinalities[feature]:
            values = columns.values[feature]
            lower, upper = workspace.split_ranks[feature, 0], workspace.split_ranks[feature, 1]
            node.midpoint = values[lower] / 2 + values[upper] / 2
            # C4.5's threshold is the highest value in the training set that is not above this.
            limit = node.midpoint + criteria.resolutions[feature] / 10
            values_between = values[lower + 1 : upper]
            node.split_rank = lower + np.searchsorted(values_between, limit, side="right")
        sample, branch_keys, offsets, fractions = partition_sample(
            sample, columns.codes[feature], node.split_rank, workspace.sort_buffer
        )
        node.feature, node.first_child, node.branch_count = feature, node_count, len(branch_keys)
        nodes = ensure_capacity(nodes, node_count + len(branch_keys))
        for branch in range(len(branch_keys)):
            nodes[node_count].branch_key = branch_keys[branch]
            entries = sample[offsets[branch] : offsets[branch + 1]]
            stack.append((node_count, entries, sample[offsets[-1] :], fractions[branch], depth + 1))
            node_count += 1
    return nodes[:node_count]


def build_predictor(nodes: Array, thresholds: Floats, dataset: Dataset) -> MultiwayTreePredictor:
    """Return `build_tree_arrays(nodes, thresholds)` with the weighted class counts of `dataset`."""
    return add_class_counts(build_tree_arrays(nodes, thresholds), dataset)


def build_tree_arrays(nodes: Array, thresholds: Floats) -> MultiwayTreePredictor:
    """Convert the reachable `nodes` to a predictor that has no weighted class counts yet.

    `thresholds` has one value per node, which is read only for numeric splits.
    """
    order = list_reachable_nodes(nodes)
    branch_counts = nodes["branch_count"][order]
    split_features = np.where(branch_counts, nodes["feature"][order], LEAF)
    # These have one item per branch, that is, per node other than the root.
    parents, keys = order.repeat(branch_counts), nodes["branch_key"][order[1:]]
    is_numeric, parent_thresholds = nodes["split_rank"][parents] >= 0, thresholds[parents]
    lower_bounds = np.where(is_numeric, np.where(keys, parent_thresholds, -np.inf), keys - 1)
    upper_bounds = np.where(is_numeric, np.where(keys, np.inf, parent_thresholds), keys)
    fractions = np.minimum(nodes["weight"][order[1:]] / nodes["weight"][parents], 1)
    return MultiwayTreePredictor(
        split_features,
        branch_counts,
        np.append(-np.inf, lower_bounds),
        np.append(np.inf, upper_bounds),
        np.append(1.0, fractions),
        np.empty((0, 0)),
    )


def add_class_counts(tree: MultiwayTreePredictor, dataset: Dataset) -> MultiwayTreePredictor:
    return replace(tree, class_counts=tree.count_node_classes(dataset))


@jit_subroutine
def compute_leaf_errors(sample: Array, class_totals: Floats) -> tuple[float, float]:
    """Fill `class_totals`. Return the weight of `sample`, and that outside its majority class."""
    weight, majority_weight = sum_class_weights(sample, class_totals), 0.0
    for label in range(len(class_totals)):
        majority_weight = max(majority_weight, class_totals[label])
    return weight, max(weight - majority_weight, 0.0)


@jit_kernel
def partition_sample(
    sample: Array, codes: Array, split_rank: int, sort_buffer: Ints
) -> tuple[Array, Ints, Ints, Floats]:
    """Group `sample` by branch, for a split on the feature whose `codes` are indexed by row.

    Return the reordered entries, with missing values last; each branch's key; the offsets of the
    branches, followed by that of the missing values; and each branch's fraction of the weight.
    """
    partitioned, missing_start, key_count = np.empty(len(sample), ENTRY), len(sample), 0
    for position in range(len(sample)):
        code = np.int64(codes[np.uint32(sample[position].row)])
        if code == MISSING_CODE:
            missing_start -= 1
            partitioned[missing_start] = sample[position]
        else:
            branch_key = code if split_rank < 0 else code > split_rank
            sort_buffer[np.uint64(key_count)] = branch_key << CODE_SHIFT | position
            key_count += 1
    keys = sort_buffer[sort_keys(sort_buffer, key_count) :]
    branch_count = min(key_count, 1)
    for i in range(1, key_count):
        branch_count += keys[i] >> CODE_SHIFT != keys[i - 1] >> CODE_SHIFT
    branch_keys, offsets = np.empty(branch_count, np.int64), np.empty(branch_count + 1, np.int64)
    fractions, total_weight, i = np.empty(branch_count), 0.0, 0
    offsets[0] = 0
    for branch in range(branch_count):
        branch_key, weight = keys[i] >> CODE_SHIFT, 0.0
        while i < key_count and keys[np.uint64(i)] >> CODE_SHIFT == branch_key:
            entry = sample[np.uint64(keys[np.uint64(i)] & POSITION_MASK)]
            partitioned[np.uint64(i)] = entry
            weight += entry.weight
            i += 1
        branch_keys[branch], offsets[branch + 1], fractions[branch] = branch_key, i, weight
        total_weight += weight
    for branch in range(branch_count):
        fractions[branch] = fractions[branch] / total_weight if total_weight else 1 / branch_count
    return partitioned, branch_keys, offsets, fractions


@jit_kernel
def build_branch_sample(entries: Array, missing_entries: Array, fraction: float) -> Array:
    """Return `entries`, then `missing_entries` with their weights multiplied by `fraction`."""
    if not len(missing_entries):
        return entries
    sample = np.empty(len(entries) + len(missing_entries), ENTRY)
    for position in range(len(entries)):
        sample[position] = entries[position]
    for position in range(len(missing_entries)):
        sample[len(entries) + position] = missing_entries[position]
        sample[len(entries) + position].weight *= fraction
    return sample


@jit_kernel
def ensure_capacity(nodes: Array, capacity: int) -> Array:
    """Return `nodes`, or a longer copy if it has fewer than `capacity` items."""
    if capacity <= len(nodes):
        return nodes
    resized = np.empty(2 * capacity, NODE)
    for index in range(len(nodes)):
        resized[index] = nodes[index]
    return resized


def list_reachable_nodes(nodes: Array) -> Ints:
    """Return the indices of the unpruned nodes in breadth-first order, which is the predictor's."""
    queue = np.zeros(len(nodes), np.int64)
    return queue[: _traverse_breadth_first(nodes, queue)]


@no_alloc_kernel
def _traverse_breadth_first(nodes: Array, queue: Ints) -> int:
    """Append the descendants of the root, `queue[0]`, to `queue`, and return its final length."""
    head, tail = 0, 1
    while head < tail:
        for branch in range(nodes[queue[head]].branch_count):
            queue[tail] = nodes[queue[head]].first_child + branch
            tail += 1
        head += 1
    return tail
