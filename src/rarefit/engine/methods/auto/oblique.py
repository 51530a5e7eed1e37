"""Fit an oblique decision tree: each split is a ridge discriminant of a few random features.

The splits follow Menze et al. (2011). With more than two classes, each node separates a random
subset of the classes from the rest.
"""

from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.predictors.oblique_forest import FEATURES_PER_SPLIT, ObliqueForest, project_row
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.seeds import draw_integer, draw_uniform

_THRESHOLD = FEATURES_PER_SPLIT  # index of the threshold, after a split's weights
_TARGET = FEATURES_PER_SPLIT + 1  # column of the regression target, after intercept and features
_MIN_PROJECTION_RANGE = 1e-3


class _Workspace(NamedTuple):
    candidate_features: Ints  # drawn uniformly; important features are repeated
    trial_features: Array  # of the split being evaluated
    trial_weights: Array
    design: Floats  # a bootstrap sample of the node's rows: 1, the trial features, the target
    normal_equations: Floats  # the augmented matrix of the regression
    projections: Floats  # of the rows on which the threshold is chosen
    histogram: Ints  # (bins + 1, 2): rows, and rows whose target is 1
    class_targets: Ints  # (classes,): the binary target of each class at this node
    stack: Ints  # per pending node: start and stop in the row indices, and 2 * parent + branch
    class_counts: Ints  # at this node


class _TreeBuffers(NamedTuple):
    split_features: Array  # (nodes, FEATURES_PER_SPLIT)
    weights: Array  # (nodes, FEATURES_PER_SPLIT + 1); the last is the threshold
    children: Array  # (nodes, 2): a node index, or ~index for a leaf
    leaf_values: Array  # (leaves, outputs): class fractions


def fit_oblique_tree(
    x: Floats,
    y: Ints,
    class_count: int,
    seed: int,
    *,
    candidate_features: Ints,
    trial_count: int,
    min_leaf_size: int,
) -> ObliqueForest:
    """Fit one tree to all rows of `x`.

    Each node evaluates `trial_count` directions. Their features are drawn uniformly from
    `candidate_features`, so repeating a feature there makes it more likely.
    """
    max_leaves = len(y) // min_leaf_size + 1
    output_count = 1 if class_count == 2 else class_count
    workspace = _Workspace(
        candidate_features,
        trial_features=np.empty(FEATURES_PER_SPLIT, np.uint32),
        trial_weights=np.empty(FEATURES_PER_SPLIT + 1, np.float32),
        design=np.empty((hp.FOREST_DIRECTION_ROWS, FEATURES_PER_SPLIT + 2)),
        normal_equations=np.empty((FEATURES_PER_SPLIT + 1, FEATURES_PER_SPLIT + 2)),
        projections=np.empty(hp.FOREST_THRESHOLD_ROWS),
        histogram=np.empty((hp.FOREST_BINS + 1, 2), np.int64),
        class_targets=np.arange(class_count),
        stack=np.empty((2 * max_leaves, 3), np.int64),
        class_counts=np.empty(class_count, np.int64),
    )
    tree = _TreeBuffers(
        split_features=np.empty((max_leaves, FEATURES_PER_SPLIT), np.uint32),
        weights=np.empty((max_leaves, FEATURES_PER_SPLIT + 1), np.float32),
        children=np.empty((max_leaves, 2), np.int32),
        leaf_values=np.empty((max_leaves, output_count), np.float32),
    )
    row_indices, rng_state = np.arange(len(y), dtype=np.uint32), np.array([seed], np.uint64)
    node_count = _grow_tree(
        x, y, row_indices, trial_count, min_leaf_size, rng_state, workspace, tree
    )
    return ObliqueForest(
        np.array([0 if node_count else ~0]),
        tree.split_features[:node_count].copy(),
        tree.weights[:node_count].copy(),
        tree.children[:node_count].copy(),
        tree.leaf_values[: node_count + 1].copy(),
        np.zeros(output_count),
    )


@no_alloc_kernel
def _grow_tree(
    x: Floats,
    y: Ints,
    row_indices: Array,
    trial_count: int,
    min_leaf_size: int,
    rng_state: Array,
    workspace: _Workspace,
    tree: _TreeBuffers,
) -> int:
    """Fill `tree` depth-first, partitioning `row_indices` in place. Return the split count."""
    stack, class_counts, class_targets = (
        workspace.stack,
        workspace.class_counts,
        workspace.class_targets,
    )
    class_count = len(class_targets)
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(row_indices), -1
    stack_size, node_count, leaf_count = 1, 0, 0
    while stack_size:
        stack_size -= 1
        start, stop, parent_link = stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2]
        rows = row_indices[start:stop]
        # Assign random binary targets, and force two classes that are present to differ.
        other_class = first_class = y[rows[draw_integer(rng_state, len(rows))]]
        for label in range(class_count):
            class_counts[label], class_targets[label] = 0, draw_integer(rng_state, 2)
        for row in rows:
            class_counts[y[row]] += 1
            other_class = y[row] if y[row] != first_class else other_class
        class_targets[first_class], class_targets[other_class] = 0, 1

        left_count = 0
        if other_class != first_class and len(rows) >= 2 * min_leaf_size:
            features, weights = tree.split_features[node_count], tree.weights[node_count]
            if _find_best_split(
                x, y, rows, trial_count, min_leaf_size, rng_state, workspace, features, weights
            ):
                for i in range(len(rows)):
                    row = rows[i]
                    rows[i], rows[left_count] = rows[left_count], row
                    left_count += project_row(x[row], features, weights) <= weights[_THRESHOLD]
        if min_leaf_size <= left_count <= len(rows) - min_leaf_size:
            # The right child reuses the popped entry, whose stop is already correct.
            stack[stack_size, 0], stack[stack_size, 2] = start + left_count, 2 * node_count + 1
            stack_size += 1
            stack[stack_size, 0], stack[stack_size, 1] = start, start + left_count
            stack[stack_size, 2] = 2 * node_count
            stack_size += 1
            node, node_count = node_count, node_count + 1
        else:
            for k in range(tree.leaf_values.shape[1]):
                tree.leaf_values[leaf_count, k] = class_counts[k + (class_count == 2)] / len(rows)
            node, leaf_count = ~leaf_count, leaf_count + 1
        if parent_link >= 0:
            tree.children[parent_link // 2, parent_link % 2] = node
    return node_count


@jit_subroutine
def _find_best_split(
    x: Floats,
    y: Ints,
    rows: Array,
    trial_count: int,
    min_leaf_size: int,
    rng_state: Array,
    workspace: _Workspace,
    features: Array,
    weights: Array,
) -> bool:
    """Write the best split by Gini impurity to `features` and `weights`; False if none."""
    stride = (len(rows) - 1) // hp.FOREST_THRESHOLD_ROWS + 1
    sample_size = len(rows) // stride
    histogram, projections = workspace.histogram, workspace.projections
    trial_features, trial_weights = workspace.trial_features, workspace.trial_weights
    bin_count, best_purity = min(hp.FOREST_BINS, 2 * sample_size), -1.0
    for attempt in range(hp.FOREST_MAX_ATTEMPT_FACTOR * trial_count):
        if attempt >= trial_count and best_purity >= 0:
            break
        _fit_random_discriminant(x, y, rows, rng_state, workspace)
        low, high, shifted_rows = np.inf, -np.inf, rows[draw_integer(rng_state, stride) :]
        for i in range(sample_size):
            value = project_row(x[shifted_rows[i * stride]], trial_features, trial_weights)
            projections[i] = value
            low, high = min(low, value), max(high, value)
        if not _MIN_PROJECTION_RANGE < high - low < np.inf:
            continue

        # Shift the bin edges by a random fraction of a bin.
        scale, offset = bin_count / (high - low), 0.01 + 0.98 * draw_uniform(rng_state)
        for j in range(bin_count + 1):
            histogram[j, 0] = histogram[j, 1] = 0
        positives = 0
        for i in range(sample_size):
            target = workspace.class_targets[y[shifted_rows[i * stride]]]
            j = int((projections[i] - low) * scale + offset)
            histogram[j, 0] += 1
            histogram[j, 1] += target
            positives += target

        left_count = left_positives = previous_bin = 0
        for j in range(bin_count + 1):
            if not histogram[j, 0]:
                continue
            if min_leaf_size <= left_count <= sample_size - min_leaf_size:
                right_positives = positives - left_positives
                purity = left_positives * left_positives / left_count
                purity += right_positives * right_positives / (sample_size - left_count)
                if purity > best_purity:
                    best_purity = purity
                    for k in range(FEATURES_PER_SPLIT):
                        features[k], weights[k] = trial_features[k], trial_weights[k]
                    weights[_THRESHOLD] = low + ((previous_bin + j + 1) / 2 - offset) / scale
            left_count += histogram[j, 0]
            left_positives += histogram[j, 1]
            previous_bin = j
    return best_purity >= 0


@jit_subroutine
def _fit_random_discriminant(
    x: Floats, y: Ints, rows: Array, rng_state: Array, workspace: _Workspace
) -> None:
    """Draw `trial_features`, and fit `trial_weights` by ridge regression on a bootstrap sample."""
    features, weights = workspace.trial_features, workspace.trial_weights
    candidates, equations = workspace.candidate_features, workspace.normal_equations
    for k in range(FEATURES_PER_SPLIT):
        features[k] = candidates[draw_integer(rng_state, len(candidates))]
    design = workspace.design[: len(rows)]
    for point in design:
        row = rows[draw_integer(rng_state, len(rows))]
        point[0], point[_TARGET] = 1.0, workspace.class_targets[y[row]]
        for k in range(FEATURES_PER_SPLIT):
            point[k + 1] = x[row, features[k]]
    for i in range(FEATURES_PER_SPLIT + 1):
        # Unrolled for FEATURES_PER_SPLIT == 4, so that the sums stay in registers.
        s0 = s1 = s2 = s3 = s4 = s5 = 0.0
        for point in design:
            value = point[i]
            s0, s1, s2 = s0 + value, s1 + value * point[1], s2 + value * point[2]
            s3, s4, s5 = s3 + value * point[3], s4 + value * point[4], s5 + value * point[5]
        for j, total in enumerate((s0, s1, s2, s3, s4, s5)):
            equations[i, j] = total
    has_constant_target = equations[0, _TARGET] == 0 or equations[0, _TARGET] == len(design)

    # Gauss-Jordan elimination. The first pivot centers the features; the ridge is added after it.
    for pivot in range(FEATURES_PER_SPLIT + 1):
        for i in range(1, FEATURES_PER_SPLIT + 1):
            if i != pivot:
                factor = equations[i, pivot] / equations[pivot, pivot]
                for j in range(FEATURES_PER_SPLIT + 2):
                    equations[i, j] -= factor * equations[pivot, j]
        if pivot == 0:
            ridge = 1e-6
            for i in range(1, FEATURES_PER_SPLIT + 1):
                ridge += hp.FOREST_RIDGE * equations[i, i] / FEATURES_PER_SPLIT
            for i in range(1, FEATURES_PER_SPLIT + 1):
                equations[i, i] += ridge
    max_magnitude = 1e-30
    for k in range(FEATURES_PER_SPLIT):
        coefficient = equations[k + 1, _TARGET] / equations[k + 1, k + 1]
        weights[k] = draw_uniform(rng_state) - 0.5 if has_constant_target else coefficient
        max_magnitude = max(max_magnitude, abs(weights[k]))
    # Small integer weights are as accurate, and compress much better in the model file.
    for k in range(FEATURES_PER_SPLIT):
        weights[k] = np.rint(weights[k] / max_magnitude * hp.FOREST_MAX_SPLIT_WEIGHT)
