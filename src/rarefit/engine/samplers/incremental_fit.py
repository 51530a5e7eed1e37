"""A learner's validation predictions, updated as training rows are added and removed.

Any learner can be refitted after each change. knn, svm and lda have faster updates that give the
same predictions.
"""

from typing import Any

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.lda import SHRINKAGE, has_singular_covariance
from rarefit.engine.learners.svm import convert_svc, fit_svc
from rarefit.engine.neighbors.search import find_nearest
from rarefit.engine.voters.votes import argmax_with_tie_break
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.jit import no_alloc_kernel

_EXTRA_NEIGHBORS = 12  # expected number of kept rows in a neighbor list, beyond the k needed
_MAX_EXTRA_ENTRIES = 1 << 24  # over all neighbor lists, to allow for removed rows
_WORKING_SET_MARGIN = 1.3  # rows with a smaller signed margin are in an SVM's working set
_VIOLATION_MARGIN = 0.999  # 1, less the solver's tolerance

# The predicted labels of the validation rows, then any values that a subclass needs for updates.
type FitState = tuple[Any, ...]


class IncrementalFit:
    """Fits `learner` to the `training` rows in a `keep_mask`. This base class always refits."""

    def __init__(
        self, training: Dataset, validation: FeatureMatrix, learner: Learner, seed: int
    ) -> None:
        self.training, self.validation = training, validation
        self.learner, self.seed = learner, seed
        self.tie_order = training.classes_by_rarity

    def fit(self, keep_mask: Bools) -> FitState:
        """Fit from scratch. A subset that the learner rejects predicts the largest class."""
        subsets = np.flatnonzero(keep_mask)[None]
        try:
            predictor = self.learner.fit_subsets(self.training, subsets, [self.seed], None)
        except DataError:
            if keep_mask.all():
                raise
            return (np.full(len(self.validation), self.tie_order[-1]),)
        return (argmax_with_tie_break(predictor.predict_proba(self.validation), self.tie_order),)

    def update_fit(self, state: FitState, keep_mask: Bools, flipped_rows: Ints) -> FitState:
        """Return the state for `keep_mask`, which differs from that of `state` at `flipped_rows`.

        `state` is not modified, so the caller can reject the update.
        """
        return self.fit(keep_mask)


class IncrementalCart(IncrementalFit):
    """Refits, after one depth-1 fit to all rows has cached the presorted columns."""

    def __init__(
        self, training: Dataset, validation: FeatureMatrix, learner: Learner, seed: int
    ) -> None:
        super().__init__(training, validation, learner, seed)
        learner.with_options(depth=1).fit(training, seed)


class IncrementalKnn(IncrementalFit):
    """Searches all training rows once, then takes the first k kept rows of each neighbor list."""

    _neighbor_lists = np.empty((0, 0), np.int64)  # (validation rows, list length), nearest first

    def fit(self, keep_mask: Bools) -> FitState:
        min_length = self.learner.settings["neighbours"] + _EXTRA_NEIGHBORS
        max_length = min_length + _MAX_EXTRA_ENTRIES // len(self.validation)
        length = min(int(min_length / keep_mask.mean()), max_length)
        if min(length, len(keep_mask)) > self._neighbor_lists.shape[1]:
            points, queries = self.training.x.scaled, self.validation.scaled
            self._neighbor_lists = find_nearest(points, queries, length).indices
        return self.update_fit((), keep_mask, np.empty(0, np.int64))

    def update_fit(self, state: FitState, keep_mask: Bools, flipped_rows: Ints) -> FitState:
        training, query_count = self.training, len(self.validation)
        k = min(self.learner.settings["neighbours"], int(keep_mask.sum()))
        neighbors = np.full((query_count, k), -1)
        if _select_kept_neighbors(self._neighbor_lists, keep_mask, neighbors):
            is_incomplete, kept_rows = neighbors[:, -1] < 0, np.flatnonzero(keep_mask)
            points, queries = training.x.scaled[kept_rows], self.validation.scaled[is_incomplete]
            neighbors[is_incomplete] = kept_rows[find_nearest(points, queries, k).indices]
        if k == 1:
            return (training.y[neighbors[:, 0]],)
        # Indices into a flattened (queries, classes) array of votes.
        vote_indices = training.y[neighbors] + training.n_classes * np.arange(query_count)[:, None]
        weights = None if training.weights is None else training.weights[neighbors.ravel()]
        votes = np.bincount(vote_indices.ravel(), weights, query_count * training.n_classes)
        return (
            argmax_with_tie_break(votes.astype(float).reshape(query_count, -1), self.tie_order),
        )


@no_alloc_kernel
def _select_kept_neighbors(neighbor_lists: Ints, keep_mask: Bools, out: Ints) -> bool:
    """Copy each list's first kept rows to `out` (queries, k). Return whether any had under k."""
    any_incomplete = False
    for query in range(len(neighbor_lists)):
        count = 0
        for rank in range(neighbor_lists.shape[1]):
            if keep_mask[neighbor_lists[query, rank]]:
                out[query, count] = neighbor_lists[query, rank]
                count += 1
                if count == out.shape[1]:
                    break
        any_incomplete |= count < out.shape[1]
    return any_incomplete


class IncrementalSvm(IncrementalFit):
    """Refits only if a support vector is removed, or a row is added inside the margin.

    A refit uses a working set of the rows in and near the previous margin, and is repeated while
    any other row violates the new margin. The state is (predictions, signed margins, is_support).
    """

    def fit(self, keep_mask: Bools) -> FitState:
        return self._fit_working_set(keep_mask, keep_mask)

    def update_fit(self, state: FitState, keep_mask: Bools, flipped_rows: Ints) -> FitState:
        _, signed_margins, is_support = state
        is_added = keep_mask[flipped_rows]
        if np.where(is_added, signed_margins[flipped_rows] < 1, is_support[flipped_rows]).any():
            working_mask = keep_mask & (is_support | (signed_margins < _WORKING_SET_MARGIN))
            return self._fit_working_set(keep_mask, working_mask)
        return state

    def _fit_working_set(self, keep_mask: Bools, working_mask: Bools) -> FitState:
        training = self.training
        if np.ptp(training.y[working_mask]) == 0:  # only one class
            working_mask = keep_mask
        while True:
            rows = np.flatnonzero(working_mask)
            svc = fit_svc(training.take(rows), **self.learner.settings)
            predictor = convert_svc(svc)
            margins = predictor.predict_margins(training.x.scaled).ravel()
            signed_margins = margins * (2 * training.y - 1)
            if not (keep_mask & ~working_mask & (signed_margins < _VIOLATION_MARGIN)).any():
                break
            working_mask = working_mask | (keep_mask & (signed_margins < _WORKING_SET_MARGIN))
        is_support = np.zeros(len(training), np.bool_)
        is_support[rows[svc.support_]] = True
        predicted = argmax_with_tie_break(predictor.predict_proba(self.validation), self.tie_order)
        return predicted, signed_margins, is_support


class IncrementalLda(IncrementalFit):
    """Updates LDA's sufficient statistics by one term per flipped row.

    The state is (predictions, class counts, class sums, XᵀX), with the classes in `tie_order`.
    """

    def fit(self, keep_mask: Bools) -> FitState:
        rows = np.flatnonzero(keep_mask)
        self.shrinkage = SHRINKAGE if has_singular_covariance(self.training.take(rows)) else 0.0
        return self.update_fit((None, 0.0, 0.0, 0.0), keep_mask, rows)

    def update_fit(self, state: FitState, keep_mask: Bools, flipped_rows: Ints) -> FitState:
        _, counts, sums, gram = state
        x = self.training.x.scaled[flipped_rows]
        signs = np.where(keep_mask[flipped_rows], 1.0, -1.0)
        signed_one_hot = (self.training.y[flipped_rows] == self.tie_order[:, None]) * signs
        counts = counts + signed_one_hot.sum(axis=1)
        sums = sums + signed_one_hot @ x
        gram = gram + (x.T * signs) @ x

        means = sums / np.maximum(counts, 1)[:, None]
        covariance = (gram - means.T @ sums) / counts.sum()
        # A minimum ridge keeps the covariance invertible if a feature becomes constant.
        ridge = max(self.shrinkage, 1e-12) * np.trace(covariance) / len(covariance) + 1e-30
        covariance = (1 - self.shrinkage) * covariance + ridge * np.eye(len(covariance))
        weights = np.linalg.solve(covariance, means.T)
        log_priors = np.log(counts, np.full(len(counts), -np.inf), where=counts > 0)
        bias = log_priors - (means.T * weights).sum(axis=0) / 2
        margins = self.validation.scaled @ weights + bias
        return self.tie_order[margins.argmax(axis=1)], counts, sums, gram


def build_incremental_fit(
    training: Dataset, validation: FeatureMatrix, learner: Learner, seed: int
) -> IncrementalFit:
    """Return the fastest IncrementalFit that supports `learner`."""
    if learner.name == "svm" and training.n_classes == 2:
        return IncrementalSvm(training, validation, learner, seed)
    subclasses = {"cart": IncrementalCart, "knn": IncrementalKnn, "lda": IncrementalLda}
    return subclasses.get(learner.name, IncrementalFit)(training, validation, learner, seed)
