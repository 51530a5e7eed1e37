"""C4.5 (Quinlan 1993), with the details of release 8 as in Weka's J48.

1. Grow a tree by gain ratio, dividing rows with a missing value among the branches.
2. Collapse each subtree that has no fewer training errors than a leaf.
3. Prune by pessimistic error estimates, with subtree raising.

Departures, each in a case that J48 handles badly:
- An unseen category is scored like a known category that has no rows at the node.
- A column whose values differ by less than J48's resolution can still be split.
- A categorical split is skipped if copying its missing-value rows to every branch would multiply
  the training set a hundredfold.
"""

import math
from statistics import NormalDist

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.cart.learner import DEPTH_OPTION
from rarefit.engine.learners.multiway.builder import LEAF_WEIGHT_OPTION, build_predictor, grow_tree
from rarefit.engine.learners.multiway.pruning import collapse_subtrees, prune_tree
from rarefit.engine.learners.multiway.ranked_columns import build_weighted_rows, rank_columns
from rarefit.engine.learners.multiway.splitting import build_split_criteria
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.preprocessing.dataset import Dataset

_RESOLUTION = 1e-5  # C4.5 treats values that differ by no more than this as equal


def fit_c45(
    dataset: Dataset,
    seed: int,
    *,
    leaf: int,
    depth: int | str,
    confidence: float,
    prune: bool,
    raising: bool,
) -> MultiwayTreePredictor:
    columns, sample = rank_columns(dataset.x), build_weighted_rows(dataset)
    criteria = build_split_criteria(
        _compute_resolutions(columns.values), use_gain_ratio=True, min_weight=leaf, max_depth=depth
    )
    nodes = grow_tree(sample, dataset.n_classes, columns, criteria)
    collapse_subtrees(nodes)
    if prune:
        z_score = NormalDist().inv_cdf(1 - confidence)
        nodes = prune_tree(
            nodes, sample, dataset.n_classes, columns.codes, (confidence, z_score), raising
        )
    thresholds = columns.values[nodes["feature"], nodes["split_rank"]]
    return build_predictor(nodes, thresholds, dataset)


def _compute_resolutions(distinct_values: Floats) -> Floats:
    """Return _RESOLUTION per feature, or 0 where it would merge 90% of the distinct values."""
    gaps = np.diff(distinct_values)
    is_coarse = 10 * (gaps > _RESOLUTION).sum(axis=1) > (gaps > 0).sum(axis=1)
    return np.where(is_coarse, _RESOLUTION, 0.0)


C45 = Learner(
    name="c45",
    summary="C4.5 as in Weka's J48: gain ratio, one branch per category, rows with missing values "
    "divided among the branches, and pessimistic pruning with subtree raising.",
    use_case="For a small tree that reads as rules, especially with categories and missing values.",
    citation="Quinlan 1993",
    options=(
        LEAF_WEIGHT_OPTION,
        DEPTH_OPTION,
        Hyperparameter(
            "confidence", 0.25, "Pruning confidence; lower prunes more.", minimum=1e-6, maximum=0.5
        ),
        Hyperparameter("prune", True, "Whether to prune."),
        Hyperparameter(
            "raising", True, "Whether pruning may replace a node by its largest branch."
        ),
    ),
    cost_model=lambda workload, **_: (
        1e-4 + 2e-8 * workload.row_count * workload.column_count * math.log2(workload.row_count + 1)
    ),
    function=fit_c45,
)
