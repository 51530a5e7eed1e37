"""Monotone constraints for `auto`.

`auto` is fitted with the constrained features masked. Monotone trees that do see those features are
then boosted from its out-of-fold log odds, with their own cross-validation. One tree count is
chosen for all folds, and the model averages the folds' trees.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.monotone_trees import SplitCandidates, boost_monotone_trees
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.spec import MethodSpec
from rarefit.engine.predictors.monotone import (
    MonotonePredictor,
    MonotoneTrees,
    mask_columns,
    stack_tree_inputs,
)
from rarefit.engine.voters.blend import compute_log_loss
from rarefit.model_selection.splits import FoldTask, make_cv_splits
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.seeds import derive_seed

_FOLD_COUNT = 4
_MAX_TREES = 200
_EARLY_STOPPING_TREES = 15  # trees without improvement, after which boosting stops
_MAX_CLASS_ROWS = 8000
_MAX_UNCONSTRAINED_FEATURES = 40
_CORRELATION_ROWS = 2000


@dataclass(frozen=True, eq=False)
class MonotoneConstraint:
    signs: dict[int, int]  # by feature index: 1 for non-decreasing scores, -1 for non-increasing
    masked_indices: Ints  # the constrained features, and any derived from them

    def mask_features(self, dataset: Dataset) -> Dataset:
        x = dataset.x
        raw = mask_columns(x.raw, self.masked_indices)
        return replace(dataset, x=FeatureMatrix(raw, x.cardinalities, x.encoder, x.texts))


def constrain_method(spec: MethodSpec, constraint: MonotoneConstraint) -> MethodSpec:
    """Wrap `spec.method`, which must return `oof_scores` and a `surrogate`."""
    method = replace(spec.method, function=partial(_fit_constrained, spec.method, constraint))
    return replace(spec, method=method)


def _fit_constrained(
    method: Method,
    constraint: MonotoneConstraint,
    dataset: Dataset,
    learner: Learner,
    seed: int,
    **_: Any,
) -> FitResult:
    base = method.fit(constraint.mask_features(dataset), learner, seed)
    assert base.oof_scores is not None and base.surrogate is not None
    inputs = stack_tree_inputs(dataset.x.raw, base.oof_scores)
    trees, oof_scores, tree_count = _cross_fit_trees(
        constraint, dataset, inputs, derive_seed(seed, _FOLD_COUNT)
    )
    surrogate = partial(
        _predict_with_surrogate, base.surrogate, constraint, base.oof_scores, tree_count
    )
    predictor = MonotonePredictor(base.predictor, constraint.masked_indices, trees)
    return replace(base, predictor=predictor, oof_scores=oof_scores, surrogate=surrogate)


def _cross_fit_trees(
    constraint: MonotoneConstraint, dataset: Dataset, inputs: Floats, seed: int
) -> tuple[MonotoneTrees, Floats, int]:
    """Return the averaged trees, the out-of-fold scores, and the tree count per fold.

    `inputs` has shape (features + 1, rows), and its last row holds the base model's log odds.
    """
    splits = make_cv_splits(dataset, _FOLD_COUNT, seed)
    boosters = [
        _iter_trees(constraint, dataset, inputs, np.flatnonzero(split.train), seed)
        for split in splits
    ]
    test_samples = [_sample_rows(dataset, np.flatnonzero(split.test), seed) for split in splits]
    test_inputs = [inputs.take(row_indices, axis=1) for row_indices, _ in test_samples]
    test_indices, weights = map(np.concatenate, zip(*test_samples, strict=True))
    margins, losses = inputs[-1, test_indices], [np.inf]
    rounds: list[list[MonotoneTrees]] = []  # each has one tree per fold
    while len(rounds) < min(_MAX_TREES, _EARLY_STOPPING_TREES + int(np.argmin(losses))):
        rounds.append([next(booster) for booster in boosters])
        offsets = map(MonotoneTrees.predict_offsets, rounds[-1], test_inputs, strict=True)
        margins += np.concatenate(list(offsets))
        losses.append(compute_log_loss(margins[:, None], dataset.y[test_indices], weights))
    tree_count, oof_scores = int(np.argmin(losses)), np.empty((len(dataset), 2))
    fold_models = [_concat_trees(trees) for trees in zip(*rounds[:tree_count], strict=True)]
    for model, split in zip(fold_models, splits, strict=True):
        oof_scores[split.test] = model.predict_proba(inputs.compress(split.test, axis=1))
    return _concat_trees(fold_models, 1 / len(fold_models)), oof_scores, tree_count


def _predict_with_surrogate(
    base_surrogate: Callable[[Dataset, FoldTask], Floats],
    constraint: MonotoneConstraint,
    base_oof_scores: Floats,
    tree_count: int,
    dataset: Dataset,
    task: FoldTask,
) -> Floats:
    """Score the test rows of `task` with `base_surrogate` and trees fitted to its training rows."""
    train_indices, test_indices, seed = task
    train_inputs = stack_tree_inputs(dataset.x.raw, base_oof_scores)
    trees = _iter_trees(constraint, dataset, train_inputs, train_indices, seed)
    base_scores = base_surrogate(constraint.mask_features(dataset), task)
    test_inputs = stack_tree_inputs(dataset.x.raw[test_indices], base_scores)
    return _concat_trees(list(islice(trees, tree_count))).predict_proba(test_inputs)


def _iter_trees(
    constraint: MonotoneConstraint, dataset: Dataset, inputs: Floats, row_indices: Ints, seed: int
) -> Iterator[MonotoneTrees]:
    """Boost on a sample of `row_indices`, yielding one tree at a time without end."""
    row_indices, weights = _sample_rows(dataset, row_indices, seed)
    inputs, cardinalities = inputs.take(row_indices, axis=1), np.append(dataset.x.cardinalities, 0)
    features = _select_split_features(constraint, dataset, inputs)
    candidates = SplitCandidates.from_inputs(inputs, cardinalities, features, constraint.signs)
    return boost_monotone_trees(candidates, inputs, dataset.y[row_indices], weights)


def _select_split_features(
    constraint: MonotoneConstraint, dataset: Dataset, inputs: Floats
) -> Ints:
    """Return the constrained features, the log odds, and the features most correlated with them."""
    log_odds_index = len(inputs) - 1
    required = np.append(list(constraint.signs), log_odds_index)
    excluded = [*constraint.masked_indices, *dataset.text_columns]
    unconstrained = np.setdiff1d(np.arange(log_odds_index), excluded)
    if len(unconstrained) > _MAX_UNCONSTRAINED_FEATURES:
        ranks = np.argsort(np.argsort(inputs[:, :_CORRELATION_ROWS], axis=1), axis=1).astype(float)
        spearman = np.abs(np.corrcoef(ranks)[np.ix_(unconstrained, required)]).max(axis=1)
        order = np.argsort(-spearman, kind="stable")
        unconstrained = unconstrained[order[:_MAX_UNCONSTRAINED_FEATURES]]
    return np.append(required, unconstrained)


def _sample_rows(dataset: Dataset, row_indices: Ints, seed: int) -> tuple[Ints, Floats]:
    """Sample up to about _MAX_CLASS_ROWS per class, and return the indices and their weights.

    The weights undo the sampling, in units of the mean sample weight of the minority class.
    """
    y, sample_weight = dataset.y[row_indices], dataset.sample_weight
    class_counts = np.maximum(np.bincount(y, minlength=2), 1)
    probabilities = np.minimum(_MAX_CLASS_ROWS / class_counts, 1)[y]
    is_sampled = np.random.default_rng(seed).random(len(row_indices)) < probabilities
    row_indices = row_indices[is_sampled]
    minority_weight = sample_weight[dataset.y == dataset.class_counts.argmin()].mean()
    return row_indices, sample_weight[row_indices] / probabilities[is_sampled] / minority_weight


def _concat_trees(models: Sequence[MonotoneTrees], leaf_scale: float = 1) -> MonotoneTrees:
    arrays = (
        np.concatenate([getattr(model, field.name) for model in models])
        for field in fields(MonotoneTrees)
    )
    trees = MonotoneTrees(*arrays)
    return replace(trees, leaf_values=leaf_scale * trees.leaf_values)
