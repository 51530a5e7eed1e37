"""Histogram gradient boosting of trees on the log loss (Friedman 2001), with Newton steps.

Departures:
- Each tree uses a sample of the columns, and an importance-weighted sample of the rows that favors
  those with large errors (Ibragimov and Gusev 2019).
- The candidate splits have a random offset and their gains have noise, which smooths the ensemble.
- With more than two classes, a tree's splits separate a random subset of the classes from the rest,
  and its leaves hold a value for every class (after Iosipoi and Vakhrushev 2022).
"""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.gradient_boosting.binning import compute_bin_edges
from rarefit.engine.learners.gradient_boosting.histograms import (
    UNSPLIT,
    BoostingParameters,
    NodeBuffers,
    RowBuffers,
    grow_trees,
)
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.boosted_trees import (
    BLOCK_SIZE,
    MAX_DEPTH,
    BoostedTreesPredictor,
    assign_bins,
)
from rarefit.engine.voters.blend import compute_prior_margins
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices

_COLUMN_FRACTION = 0.6
_MAX_COLUMNS_PER_TREE = 128
_L2_PENALTY = 3.0
_NOISE_STRENGTH = 2.5
# The number of candidate splits per column grows with the rows outside the largest class.
_MINORITY_ROWS_PER_CANDIDATE = 25
_MIN_CANDIDATES, _MAX_CANDIDATES = 6, 64
_BINS_PER_CANDIDATE = 8
_MAX_BINS = 255
_TREES_PER_STAGE = 25


class HistogramBooster:
    """An ensemble that grows incrementally, so that the caller can stop early.

    `x` is rows x columns without missing values, and `rate` is the learning rate.
    """

    def __init__(
        self,
        x: Floats,
        y: Ints,
        class_count: int,
        weights: Floats,
        seed: int,
        *,
        depth: int,
        rate: float,
    ) -> None:
        row_count, column_count = x.shape
        minority_count = row_count - np.bincount(y).max()
        candidate_count = int(minority_count // _MINORITY_ROWS_PER_CANDIDATE)
        candidate_count = min(max(candidate_count, _MIN_CANDIDATES), _MAX_CANDIDATES)
        max_bins = min(_MAX_BINS, _BINS_PER_CANDIDATE * candidate_count)
        self.bin_edges = compute_bin_edges(x, y, max_bins)
        bins, bin_counts = assign_bins(x, self.bin_edges), np.isfinite(self.bin_edges).sum(1) + 1
        self.bias = compute_prior_margins(np.bincount(y, weights, class_count))
        output_count = len(self.bias)
        prior_probabilities = margins_to_proba(self.bias[None])[0, -output_count:]
        self._rows = RowBuffers(
            bins_by_row=bins.T.copy(),
            bins_by_column=bins,
            y=y,
            weights=weights,
            probabilities=np.tile(prior_probabilities, (row_count, 1)),
            sample_indices=np.empty(2 * row_count, np.uint32),
            gradients=np.empty(row_count, complex),
            importance_weights=np.empty(row_count),
        )
        columns_per_tree = max(round(column_count * _COLUMN_FRACTION), min(column_count, 2))
        columns_per_tree = min(columns_per_tree, _MAX_COLUMNS_PER_TREE)
        self._leaf_count = leaf_count = 2**depth
        self._nodes = NodeBuffers(
            bin_counts=bin_counts,
            column_order=np.arange(column_count, dtype=np.uint32),
            row_ranges=np.empty((2 * leaf_count, 2), np.int64),
            totals=np.empty(2 * leaf_count, complex),
            # An odd length keeps the columns' histograms from mapping to the same cache sets.
            histograms=np.empty((leaf_count, columns_per_tree, bin_counts.max() | 1), complex),
            class_targets=np.ones(output_count),
            feature_gains=np.zeros(column_count),
            leaf_indices=np.empty(BLOCK_SIZE, np.uint8),
            leaf_odds=np.empty((leaf_count, output_count)),
            leaf_sums=np.empty((2, output_count)),
        )
        self._parameters = BoostingParameters(
            float(rate), _L2_PENALTY, _NOISE_STRENGTH, candidate_count
        )
        self._rng_state = np.array([seed], np.uint64)
        self._stages: list[BoostedTreesPredictor] = []

    def add_trees(self, tree_count: int) -> BoostedTreesPredictor:
        """Grow `tree_count` more trees, and return a predictor of only those trees."""
        shape = tree_count, self._leaf_count
        split_features, split_bins = np.zeros(shape, np.uint32), np.full(shape, UNSPLIT, np.uint8)
        trees = split_features, split_bins, np.empty((*shape, len(self.bias)), np.float32)
        grow_trees(self._rows, self._nodes, self._parameters, self._rng_state, *trees)
        self._stages.append(BoostedTreesPredictor(self.bin_edges, *trees, self.bias))
        return self._stages[-1]

    @property
    def feature_gains(self) -> Floats:
        """Each column's total split gain in excess of the noise."""
        return self._nodes.feature_gains

    @property
    def predictor(self) -> BoostedTreesPredictor:
        """All the trees grown so far."""
        return BoostedTreesPredictor(
            self.bin_edges,
            np.concatenate([stage.split_features for stage in self._stages]),
            np.concatenate([stage.split_bins for stage in self._stages]),
            np.concatenate([stage.leaf_values for stage in self._stages]),
            self.bias,
        )


def fit_gradient_boosting(
    dataset: Dataset, seed: int, *, trees: int, rate: float, depth: int
) -> Predictor:
    weights = dataset.sample_weight / dataset.sample_weight.mean()
    booster = HistogramBooster(
        dataset.x.imputed, dataset.y, dataset.n_classes, weights, seed, depth=depth, rate=rate
    )
    for stage in make_slices(trees, _TREES_PER_STAGE):
        booster.add_trees(stage.stop - stage.start)
    return booster.predictor


BOOSTING = Learner(
    name="boosting",
    summary="Gradient boosting: sums shallow trees, each fitted to the errors of the earlier ones.",
    use_case="As the strongest single learner on large tables.",
    citation="Friedman 2001",
    options=(
        Hyperparameter("trees", 150, "Number of trees.", 1, 100_000),
        Hyperparameter("rate", 0.07, "Learning rate.", 0.001, 1),
        Hyperparameter("depth", 5, "Depth of each tree.", 1, MAX_DEPTH),
    ),
    function=fit_gradient_boosting,
    cost_model=lambda workload, trees, **_: (
        trees * (5e-5 + workload.row_count * (2e-8 + 1e-9 * workload.column_count))
    ),
)
