"""ID3 (Quinlan 1986): information gain, one branch per value, and no pruning.

Departures, since ID3 accepts only complete categorical features:
- Numeric features are first discretized into equal-frequency bins.
- A missing value is a separate category.
"""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.cart.learner import DEPTH_OPTION
from rarefit.engine.learners.multiway.builder import add_class_counts, build_tree_arrays, grow_tree
from rarefit.engine.learners.multiway.ranked_columns import RankedColumns, build_weighted_rows
from rarefit.engine.learners.multiway.splitting import build_split_criteria
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.preprocessing.dataset import Dataset


def fit_id3(dataset: Dataset, seed: int, *, bins: int, depth: int | str) -> MultiwayTreePredictor:
    # Encode every feature as categorical. The code after the last bin or category means missing.
    raw, is_numeric = dataset.x.raw, dataset.x.cardinalities == 0
    feature_count = len(is_numeric)
    bin_edges = np.zeros((feature_count, bins + 1))
    bin_edges[is_numeric] = _compute_quantile_edges(raw[:, is_numeric], bins)
    missing_codes = np.where(is_numeric, bins, dataset.x.cardinalities)
    codes = np.empty(raw.shape[::-1], np.int32)
    for feature, values in enumerate(raw.T):
        encoded = bin_edges[feature, 1:-1].searchsorted(values) if is_numeric[feature] else values
        is_valid = (encoded >= 0) & ~np.isnan(values)
        codes[feature] = np.where(is_valid, encoded, missing_codes[feature])

    columns = RankedColumns(codes, np.empty((feature_count, 0)), missing_codes + 1)
    criteria = build_split_criteria(
        np.zeros(feature_count), use_gain_ratio=False, min_weight=0, max_depth=depth
    )
    nodes = grow_tree(build_weighted_rows(dataset), dataset.n_classes, columns, criteria)
    tree = build_tree_arrays(nodes, np.zeros(len(nodes)))

    # The bounds of each branch (every node but the root) are codes. Convert bin codes to bin edges,
    # and give the branches for missing values NaN bounds.
    branch_features = np.repeat(tree.split_features, tree.branch_counts)
    branch_codes = tree.upper_bounds[1:].astype(np.int64)
    is_missing_branch = branch_codes == missing_codes[branch_features]
    is_bin = is_numeric[branch_features] & ~is_missing_branch
    for edge_offset, bounds in enumerate((tree.lower_bounds[1:], tree.upper_bounds[1:])):
        bounds[is_bin] = bin_edges[branch_features[is_bin], branch_codes[is_bin] + edge_offset]
        bounds[is_missing_branch] = np.nan
    tree.branch_fractions[1:] = is_missing_branch
    tree = add_class_counts(tree, dataset)

    # A value without a branch is scored by its node's weights, which must exclude missing values.
    parents = np.repeat(np.arange(len(tree.branch_counts)), tree.branch_counts)[is_missing_branch]
    class_counts = tree.class_counts.copy()
    missing_weights = tree.class_counts[1:][is_missing_branch]
    class_counts[parents] = np.maximum(class_counts[parents] - missing_weights, 0)
    return replace(tree, class_counts=class_counts)


def _compute_quantile_edges(x: Floats, bin_count: int) -> Floats:
    """Return the columns x (bin_count + 1) edges of equal-frequency bins. Ties leave some empty."""
    sorted_values = np.sort(x, axis=0).T
    non_missing_counts = np.count_nonzero(~np.isnan(sorted_values), axis=1, keepdims=True)
    edge_ranks = (non_missing_counts * np.arange(bin_count + 1) - 1) // bin_count
    edges = np.take_along_axis(sorted_values, edge_ranks, axis=1)
    # An edge at the maximum moves down to the second-highest value. Otherwise a frequent maximum
    # would share its bin with a rarer, lower value.
    maximum = edges[:, -1:]
    below_maximum = np.where(sorted_values < maximum, sorted_values, -np.inf)
    edges = np.where(edges < maximum, edges, below_maximum.max(axis=1, keepdims=True))
    edges[:, 0], edges[:, -1] = -np.inf, np.inf
    return edges


ID3 = Learner(
    name="id3",
    summary="An unpruned tree with one branch per value, split by information gain. Numeric "
    "columns get equal-frequency bins, and a missing value is a separate category.",
    use_case="For teaching, and as the baseline that c45 improves on.",
    citation="Quinlan 1986",
    options=(
        Hyperparameter("bins", 10, "Number of bins per numeric column.", minimum=2, maximum=1000),
        DEPTH_OPTION,
    ),
    cost_model=lambda workload, **_: 1e-4 + 1e-7 * workload.row_count * workload.column_count,
    function=fit_id3,
)
