"""The random forest (Breiman 2001).

Each CART tree is fitted on a bootstrap sample, with a random subset of the columns at each split.
Departure: the trees' class probabilities are averaged, as in scikit-learn, where the paper votes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.cart.learner import (
    COLUMNS_OPTION,
    DEPTH_OPTION,
    LEAF_ROWS_OPTION,
    estimate_tree_seconds,
    fit_cart_trees,
)
from rarefit.engine.predictors.base import Predictor, merge_predictors
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices
from rarefit.runtime.seeds import derive_seed

_BOOTSTRAP_ROWS_PER_BATCH = 4_000_000  # bounds the memory of the bootstrap indices


def fit_forest(dataset: Dataset, seed: int, *, trees: int, **tree_options: Any) -> Predictor:
    rng, row_count, subforests = np.random.default_rng(seed), len(dataset), []
    for batch in make_slices(trees, _BOOTSTRAP_ROWS_PER_BATCH // row_count + 2):
        seeds = [derive_seed(seed, tree_index) for tree_index in range(trees)[batch]]
        bootstraps = rng.integers(row_count, size=(len(seeds), row_count))
        subforests.append(fit_cart_trees(dataset, bootstraps, seeds, None, **tree_options))
    return merge_predictors(subforests)


FOREST = Learner(
    name="forest",
    summary="A random forest: averages trees that are each fitted on a bootstrap sample, with a "
    "random subset of the columns at each split.",
    use_case="As a strong learner that needs no tuning.",
    citation="Breiman 2001",
    options=(
        Hyperparameter("trees", 100, "Number of trees.", 1, 100_000),
        DEPTH_OPTION,
        LEAF_ROWS_OPTION,
        replace(COLUMNS_OPTION, default="sqrt"),
    ),
    function=fit_forest,
    cost_model=lambda workload, trees, **_: trees * estimate_tree_seconds(workload),
)
