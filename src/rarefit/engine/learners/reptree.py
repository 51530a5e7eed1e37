"""REPTree, as in Weka: a tree with reduced-error pruning (Quinlan 1987).

1. Hold out one stratified fold of the rows.
2. Grow a tree by information gain on the other rows.
3. Bottom-up, replace each subtree by a leaf unless it is more accurate on the held-out rows.
4. Compute the nodes' weighted class counts from all the rows.
"""

import math

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.cart.learner import DEPTH_OPTION
from rarefit.engine.learners.multiway.builder import (
    LEAF_WEIGHT_OPTION,
    build_predictor,
    build_tree_arrays,
    grow_tree,
    list_reachable_nodes,
)
from rarefit.engine.learners.multiway.entropy import EPSILON
from rarefit.engine.learners.multiway.ranked_columns import build_weighted_rows, rank_columns
from rarefit.engine.learners.multiway.splitting import build_split_criteria
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import jit_kernel


def fit_reptree(
    dataset: Dataset, seed: int, *, leaf: int, depth: int | str, folds: int, prune: bool
) -> MultiwayTreePredictor:
    is_held_out = _draw_holdout(dataset, folds, seed) if prune else np.zeros(len(dataset), bool)
    train = dataset.take(~is_held_out)
    resolutions = np.zeros(len(dataset.x.cardinalities))
    criteria = build_split_criteria(
        resolutions, use_gain_ratio=False, min_weight=leaf, max_depth=depth
    )
    nodes = grow_tree(
        build_weighted_rows(train), dataset.n_classes, rank_columns(train.x), criteria
    )
    # A value equal to the midpoint takes the upper branch.
    thresholds = np.nextafter(nodes["midpoint"], -np.inf)
    if is_held_out.any():
        tree = build_tree_arrays(nodes, thresholds)
        node_labels = tree.count_node_classes(train).argmax(axis=1)
        holdout_weights = tree.count_node_classes(dataset.take(is_held_out))
        is_prunable = _find_prunable_nodes(
            tree.first_child, tree.branch_counts, node_labels, holdout_weights
        )
        nodes["branch_count"][list_reachable_nodes(nodes)[is_prunable]] = 0
    return build_predictor(nodes, thresholds, dataset)


def _draw_holdout(dataset: Dataset, fold_count: int, seed: int) -> Bools:
    """Return the mask of a random stratified sample of one row in `fold_count`."""
    shuffled = np.random.default_rng(seed).permutation(len(dataset))
    sorted_by_class = shuffled[np.argsort(dataset.y[shuffled], kind="stable")]
    is_held_out = np.zeros(len(dataset), bool)
    is_held_out[sorted_by_class[fold_count - 1 :: fold_count]] = True
    return is_held_out


@jit_kernel
def _find_prunable_nodes(
    first_child: Ints, branch_counts: Ints, node_labels: Ints, holdout_weights: Floats
) -> Bools:
    """Return the mask of nodes that are as accurate as a leaf as with their pruned subtree.

    `node_labels` is each node's predicted class, and `holdout_weights` is nodes x classes.
    """
    node_count = len(first_child)
    correct_weights, is_prunable = np.empty(node_count), np.empty(node_count, np.bool_)
    for node in range(node_count - 1, -1, -1):
        error_reduction, label = 0.0, node_labels[node]
        for child in range(first_child[node], first_child[node] + branch_counts[node]):
            error_reduction += correct_weights[child] - holdout_weights[child, label]
        is_prunable[node] = error_reduction < EPSILON
        correct_weights[node] = holdout_weights[node, label] + (
            0.0 if is_prunable[node] else error_reduction
        )
    return is_prunable


REPTREE = Learner(
    name="reptree",
    summary="Grows a tree by information gain on two thirds of the rows, and prunes the subtrees "
    "that do not reduce the error on the held-out third.",
    use_case="For a fast, small tree on a large table. With few minority rows, pruning often "
    "removes "
    "the leaves that predict them.",
    citation="Quinlan 1987, as in Weka",
    options=(
        LEAF_WEIGHT_OPTION,
        DEPTH_OPTION,
        Hyperparameter(
            "folds", 3, "Number of folds; one is held out for pruning.", minimum=2, maximum=1000
        ),
        Hyperparameter("prune", True, "Whether to prune; if not, the tree is grown on every row."),
    ),
    cost_model=lambda workload, **_: (
        2e-4
        + 1.5e-8 * workload.row_count * workload.column_count * math.log2(workload.row_count + 1)
    ),
    function=fit_reptree,
)
