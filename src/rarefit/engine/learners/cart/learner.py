"""CART (Breiman et al. 1984): exact binary splits by Gini impurity, without pruning.

The tree equals scikit-learn's wherever no two splits tie, except that values are compared as
float64. Ties between splits are broken at random, which diversifies the members of an ensemble.
"""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.cart.builder import (
    GrowthLimits,
    TrainingArrays,
    Workspace,
    allocate_workspace,
    grow_tree,
)
from rarefit.engine.learners.cart.presort import PresortedColumns, select_sorted_entries
from rarefit.engine.predictors.trees import LEAF, TreeEnsemblePredictor
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

# Boosting fits the same matrix in every round, with different weights.
_PRESORT_CACHE: WeakKeyDictionary[FeatureMatrix, PresortedColumns] = WeakKeyDictionary()
_MIN_CACHED_FRACTION = 0.6  # if the subsets cover less of the rows, only their rows are sorted
_CELLS_PER_TASK = 300_000
_MIN_RELATIVE_WEIGHT = 1e-100  # keeps the total weight of every leaf positive


def fit_cart_trees(
    dataset: Dataset,
    subsets: Ints,
    seeds: Sequence[int],
    tie_order: Ints | None,
    *,
    depth: int | str = "none",
    leaf: int = 1,
    columns: float | str = 1.0,
) -> TreeEnsemblePredictor:
    """Fit one tree per row of `subsets`. A row index that is listed twice counts twice."""
    x, column_count = dataset.x.imputed, dataset.x.encoder.width
    presorted, subsets = _presort_columns(dataset.x, subsets)
    labels, weights = dataset.y[presorted.row_indices], np.empty(0)
    if dataset.weights is not None:
        relative_weights = dataset.weights[presorted.row_indices] / dataset.weights.max()
        weights = np.maximum(relative_weights, _MIN_RELATIVE_WEIGHT)
    row_count, subset_size = len(labels), subsets.shape[1]
    output_count = 1 if dataset.n_classes == 2 else dataset.n_classes
    max_depth = subset_size if isinstance(depth, str) else min(depth, subset_size)
    max_features = (
        math.isqrt(column_count) if isinstance(columns, str) else int(columns * column_count)
    )
    limits = max_depth, min(leaf, subset_size), max(1, max_features)
    rng_states = np.array(seeds, np.uint64)
    features = x, presorted.row_indices, presorted.entries, presorted.positions
    training = presorted.indicators, presorted.column_slots, labels, weights

    def fit_batch(batch: slice) -> TreeEnsemblePredictor:
        tree_count = batch.stop - batch.start
        max_leaves = tree_count * subset_size
        roots = np.empty(tree_count + 1, np.int64)
        split_columns = np.empty(2 * max_leaves, np.int32)
        children = np.empty(2 * max_leaves, np.int32)
        thresholds, leaf_values = np.empty(2 * max_leaves), np.empty((max_leaves, output_count))
        subset_buffers = (
            np.zeros(row_count, np.int32),
            np.zeros(row_count // 64 + 1, np.uint64),
            np.empty((len(presorted.entries), subset_size), np.int64),
            np.empty((2 * subset_size, 2), np.int64),
        )
        workspace = allocate_workspace(
            row_count, subset_size, column_count, presorted.indicators.shape[1], dataset.n_classes
        )
        _grow_trees(
            features,
            training,
            subsets[batch],
            rng_states[batch],
            limits,
            subset_buffers,
            workspace,
            roots,
            (split_columns, thresholds, children, leaf_values),
        )
        node_count = roots[-1]
        leaf_count = (node_count + tree_count) // 2
        trees = TreeEnsemblePredictor(
            roots[:-1],
            split_columns[:node_count].copy(),
            thresholds[:node_count].copy(),
            children[:node_count].copy(),
            leaf_values[:leaf_count].copy(),
        )
        return trees if tie_order is None else trees.to_tree_votes(tie_order)

    batches = make_slices(len(subsets), _CELLS_PER_TASK // (subset_size * column_count) + 1)
    if len(batches) == 1:
        return fit_batch(batches[0])
    return TreeEnsemblePredictor.merge(thread_map(fit_batch, batches))


def _presort_columns(x: FeatureMatrix, subsets: Ints) -> tuple[PresortedColumns, Ints]:
    """Presort the rows that `subsets` uses. Also return `subsets` as indices into those rows."""
    if x not in _PRESORT_CACHE:
        is_used = np.zeros(len(x), bool)
        is_used[subsets] = True
        if np.count_nonzero(is_used) < _MIN_CACHED_FRACTION * len(x):
            presorted = PresortedColumns.from_matrix(x.imputed, np.flatnonzero(is_used))
            return presorted, (np.cumsum(is_used) - 1)[subsets]
        _PRESORT_CACHE[x] = PresortedColumns.from_matrix(x.imputed, np.arange(len(x)))
    return _PRESORT_CACHE[x], np.ascontiguousarray(subsets)


@no_alloc_kernel
def _grow_trees(
    features: tuple[Floats, Ints, Ints, Array],
    training: TrainingArrays,
    subsets: Ints,
    rng_states: Array,
    limits: GrowthLimits,
    subset_buffers: tuple[Array, Array, Ints, Ints],
    workspace: Workspace,
    roots: Ints,
    nodes: tuple[Array, Floats, Array, Floats],
) -> None:
    """Grow one tree per subset, and store the trees consecutively in the arrays of `nodes`.

    `features` is the feature matrix and three fields of its `PresortedColumns`. `subset_buffers` is
    scratch space for `select_sorted_entries` and `grow_tree`. `roots` receives each tree's root
    index, then the total node count.
    """
    x, row_indices, entries, positions = features
    _, _, labels, _ = training
    row_tags, bitmap, sorted_entries, boundary_rows = subset_buffers
    split_columns, thresholds, children, leaf_values = nodes
    roots[0] = leaf_count = 0
    for member in range(len(subsets)):
        subset, root = subsets[member], roots[member]
        for row in subset:
            row_tags[row] = row_tags[row] + 2 | labels[row] & 1
        select_sorted_entries(entries, positions, subset, row_tags, bitmap, sorted_entries)
        for row in subset:
            row_tags[row] = 0
        tree = split_columns[root:], boundary_rows, children[root:], leaf_values[leaf_count:]
        rng_state = rng_states[member:]
        node_count = grow_tree(sorted_entries, training, limits, rng_state, workspace, tree)
        # Convert boundary rows to thresholds, and indices within the tree to indices in `nodes`.
        for node in range(root, root + node_count):
            if split_columns[node] == LEAF:
                thresholds[node] = 0.0
                children[node] += leaf_count
                continue
            lower = x[row_indices[boundary_rows[node - root, 0]], split_columns[node]]
            upper = x[row_indices[boundary_rows[node - root, 1]], split_columns[node]]
            midpoint = lower / 2 + upper / 2
            thresholds[node] = midpoint if lower <= midpoint < upper else lower
            children[node] += root
        roots[member + 1] = root + node_count
        leaf_count += (node_count + 1) // 2


def estimate_tree_seconds(workload: Workload, **_: object) -> float:
    return 3e-9 * workload.row_count * workload.column_count * math.log2(workload.row_count + 1)


DEPTH_OPTION = Hyperparameter("depth", "none", "Maximum depth of a tree.", 1)
LEAF_ROWS_OPTION = Hyperparameter("leaf", 1, "Minimum number of rows in a leaf.", 1)
COLUMNS_OPTION = Hyperparameter(
    "columns", 1.0, "Fraction of the columns tried at each split.", 0.0, 1, ("sqrt",)
)

CART = Learner(
    name="cart",
    summary="Grows an unpruned binary decision tree, choosing each split by Gini impurity.",
    use_case="As the base learner of an ensemble, where it is the fastest and among the most "
    "accurate.",
    citation="Breiman et al. 1984",
    options=(DEPTH_OPTION, LEAF_ROWS_OPTION, COLUMNS_OPTION),
    function=fit_cart_trees,
    fits_batches=True,
    cost_model=estimate_tree_seconds,
)
