"""Correlation-based feature selection (Hall 1999), as in Weka's CfsSubsetEval with BestFirst.

1. Discretize the features. The correlation of two columns is their symmetric uncertainty.
2. Search forward, best first, for the subset with the highest merit: the sum of its correlations
   with the class, over the square root of the sum of its correlation matrix.
3. Add the locally predictive features.

Departures:
- Rows count by their weights.
- A feature's categories beyond the 1,000 most frequent are merged into one.
- If no feature has any merit, all are selected.
"""

import numpy as np

from rarefit.arrays import Array, Bools, Ints
from rarefit.engine.learners.multiway.discretization import DiscretizedData, discretize_features
from rarefit.engine.learners.multiway.symmetric_uncertainty import compute_symmetric_uncertainty
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import jit_kernel, no_alloc_kernel

_MAX_QUEUE_SIZE = 5
_MAX_STALE_EXPANSIONS = 5  # consecutive ones without an improvement, after which the search stops
_MIN_IMPROVEMENT = 1e-5


def select_features(dataset: Dataset) -> tuple[Bools, float]:
    """Return the mask of selected features, and the merit of the subset from step 2."""
    discretized = discretize_features(dataset)
    feature_count = len(dataset.x.cardinalities)
    is_selected = np.zeros(feature_count, bool)
    relevance = _compute_correlations(discretized, feature_count)[:-1]  # with the class column
    merit = _search_best_first(discretized, relevance, is_selected)
    if not is_selected.any():
        return ~is_selected, 0.0
    feature_order = np.argsort(-relevance, kind="stable")
    _add_locally_predictive(discretized, relevance, feature_order, is_selected)
    return is_selected, merit


@jit_kernel
def _compute_correlations(discretized: DiscretizedData, column: int) -> Array:
    """Return the symmetric uncertainty of `column` with every column, as float32."""
    correlations = np.empty(len(discretized.bin_counts), np.float32)
    for other_column in range(len(correlations)):
        correlations[other_column] = compute_symmetric_uncertainty(
            discretized, column, other_column
        )
    return correlations


@jit_kernel
def _search_best_first(discretized: DiscretizedData, relevance: Array, best_subset: Bools) -> float:
    """Write the best subset into the all-false mask `best_subset`, and return its merit.

    `relevance` is each feature's correlation with the class.
    """
    feature_count = len(best_subset)
    # A feature's correlations are computed when it is first in a subset that is expanded.
    correlations = [relevance[:0] for _ in range(feature_count)]
    queue, best_merit, stale_count = [(0.0, best_subset.copy())], 0.0, 0  # by descending merit
    subset_correlations = np.empty(feature_count)  # per feature: the sum over the subset's members
    while len(queue) and stale_count < _MAX_STALE_EXPANSIONS:
        subset = queue.pop(0)[1]
        subset_relevance = redundancy = 0.0
        subset_correlations[:] = 0.0
        for member in range(feature_count):
            if subset[member]:
                if not len(correlations[member]):
                    correlations[member] = _compute_correlations(discretized, member)
                subset_relevance += relevance[member]
                redundancy += 1 + 2 * subset_correlations[member]
                subset_correlations += correlations[member]
        stale_count += 1
        for feature in range(feature_count):
            if subset[feature]:
                continue
            new_redundancy = redundancy + 1 + 2 * subset_correlations[feature]
            merit = (subset_relevance + relevance[feature]) / new_redundancy**0.5
            queue_index = len(queue)
            while queue_index and merit > queue[queue_index - 1][0]:
                queue_index -= 1
            if queue_index < _MAX_QUEUE_SIZE:
                new_subset = subset.copy()
                new_subset[feature] = True
                queue.insert(queue_index, (merit, new_subset))
                if len(queue) > _MAX_QUEUE_SIZE:
                    queue.pop()
            if merit > best_merit + _MIN_IMPROVEMENT:
                best_merit, stale_count = merit, 0
                for i in range(feature_count):
                    best_subset[i] = subset[i] or i == feature
    return best_merit


@no_alloc_kernel
def _add_locally_predictive(
    discretized: DiscretizedData, relevance: Array, feature_order: Ints, is_selected: Bools
) -> None:
    """Select each feature that correlates no more with any selected feature than with the class."""
    for feature in feature_order:
        is_predictive = not is_selected[feature]
        for member in feature_order:
            if not is_predictive:
                break
            if is_selected[member]:
                correlation = compute_symmetric_uncertainty(discretized, member, feature)
                is_predictive = np.float32(correlation) <= relevance[feature]
        is_selected[feature] |= is_predictive
