"""Out-of-fold scores, from models that were trained on neither a row's group nor its future."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.base import FitResult
from rarefit.engine.methods.spec import MethodSpec
from rarefit.engine.samplers.base import resample_dataset
from rarefit.errors import DataError
from rarefit.metrics.classification import compute_mean_ap
from rarefit.model_selection.folds import count_class_groups
from rarefit.model_selection.splits import (
    FoldTask,
    Split,
    drop_entity_groups,
    make_cv_splits,
    make_validation_splits,
    map_splits,
)
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.decision import DecisionRule
from rarefit.models.postprocessing.entity_effects import shift_log_odds
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed

# The populations of scored rows: those whose entity is absent from the training rows, or present.
NEW_ENTITIES, KNOWN_ENTITIES = "new", "known"

_FOLD_COUNT = 5
_SUFFICIENT_MINORITY_COUNT = 600  # validation rows, after which further folds change little
_MIN_ERROR_CORRELATION = 0.03  # within entities; a model cannot exploit a weaker one
_MIN_AP_DIFFERENCE = 0.03  # between the populations, for both to be reported


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Scores of held-out rows, of shape (rows, classes), with those rows' labels and metadata."""

    scores: Floats
    y: Ints
    weights: Floats | None = None  # they restore the input's class rates
    groups: Ints | None = None
    times: Floats | None = None
    row_indices: Ints | None = None  # into the training dataset
    fold_indices: Ints | None = None  # the split that held each row out; chronological if dated
    # In walk-forward validation, the scores of the first split's model, as if never retrained.
    stale_scores: Floats | None = None

    def take(self, rows: Array) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if array is None else array[rows] for array in arrays))  # type: ignore[arg-type]

    @property
    def sample_weight(self) -> Floats:
        """`weights`, or ones if the rows are unweighted."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def majority_class(self) -> int:
        """The class with the largest total weight."""
        return int(np.bincount(self.y, self.weights).argmax())

    @property
    def ap(self) -> float:
        """The average precision."""
        return compute_mean_ap(self.y, self.scores, self.weights)


type PredictionsByPopulation = dict[str, OutOfFoldPredictions]


def select_worst_population(populations: PredictionsByPopulation) -> OutOfFoldPredictions:
    """Return the predictions with the lowest average precision."""
    if KNOWN_ENTITIES not in populations:
        return populations[NEW_ENTITIES]
    return min(populations.values(), key=lambda predictions: predictions.ap)


def can_hold_out(dataset: Dataset) -> bool:
    """Return whether at least two classes have two or more rows or groups."""
    return int((count_class_groups(dataset.y, dataset.groups) > 1).sum()) > 1


def cross_val_predict(
    method_spec: MethodSpec,
    fit_result: FitResult,
    dataset: Dataset,
    seed: int,
    *,
    weights: Floats | None = None,
    oversampler: MethodSpec | None = None,
    oof_effects: Floats | None = None,
) -> PredictionsByPopulation:
    """Return the predictions for NEW_ENTITIES and, if their AP differs, for KNOWN_ENTITIES.

    `weights` are the evaluation weights. `oversampler` runs within each fold, to reproduce the
    synthetic rows that the final model was fitted on. `oof_effects` has each row's entity effect
    in log odds, which is not applied where the split treats the entity as new.
    """
    if not can_hold_out(dataset):
        raise DataError(
            "a class has only one row or group, so none can be held out to evaluate the model.",
            "Train without a threshold, calibration or estimate, or collect more rows.",
        )
    surrogate = None if oversampler else fit_result.surrogate
    score_fold: Callable[[Dataset, FoldTask], Floats] = surrogate or partial(
        _refit_and_score, method_spec, oversampler
    )
    # Confidence intervals cluster by entity, even where time rather than entity decides the split.
    clusters = dataset.groups
    if dataset.entities is not None and dataset.times is not None:
        clusters = dataset.entities
    unscored = OutOfFoldPredictions(
        dataset.x.raw[:, :0], dataset.y, weights, clusters, dataset.times, np.arange(len(dataset))
    )

    def score_splits(rows: Dataset, splits: Sequence[Split]) -> list[Floats]:
        return map_splits(score_fold, rows, splits, (seed, _FOLD_COUNT), sequential=not surrogate)

    def predict_splits(rows: Dataset, splits: Sequence[Split]) -> OutOfFoldPredictions:
        return _collect_predictions(unscored, splits, score_splits(rows, splits))

    def predict_walk_forward() -> OutOfFoldPredictions:
        first, *later = splits = make_validation_splits(dataset)
        is_tested = np.any([split.test for split in splits], axis=0)
        stale_scores, *scores = score_splits(dataset, [replace(first, test=is_tested), *later])
        scores.insert(0, stale_scores[first.test[is_tested]])
        return replace(_collect_predictions(unscored, splits, scores), stale_scores=stale_scores)

    def add_entity_effects(predictions: OutOfFoldPredictions) -> OutOfFoldPredictions:
        if oof_effects is None:
            return predictions
        effects, stale_scores = oof_effects[predictions.row_indices], predictions.stale_scores
        return replace(
            predictions,
            scores=shift_log_odds(predictions.scores, effects),
            stale_scores=None if stale_scores is None else shift_log_odds(stale_scores, effects),
        )

    if dataset.times is not None:
        return {NEW_ENTITIES: add_entity_effects(predict_walk_forward())}
    split_seed = derive_seed(seed, _FOLD_COUNT)
    if fit_result.oof_scores is None or oversampler:
        new = predict_splits(dataset, make_cv_splits(dataset, _FOLD_COUNT, split_seed))
    else:
        new = replace(
            unscored, scores=fit_result.oof_scores, fold_indices=fit_result.oof_fold_indices
        )
    if dataset.entities is None:
        return {NEW_ENTITIES: add_entity_effects(new)}
    if (
        oof_effects is None
        and abs(_compute_error_correlation(new, dataset.entities)) < _MIN_ERROR_CORRELATION
    ):
        return {NEW_ENTITIES: new}

    ungrouped = drop_entity_groups(dataset)
    splits = make_cv_splits(ungrouped, _FOLD_COUNT, split_seed)
    minority_count = len(dataset) - int(dataset.class_counts.max())
    split_count = max(2, _FOLD_COUNT * _SUFFICIENT_MINORITY_COUNT // minority_count)
    known = add_entity_effects(predict_splits(ungrouped, splits[:split_count]))
    assert known.row_indices is not None
    if abs(known.ap - new.take(known.row_indices).ap) < _MIN_AP_DIFFERENCE:
        return {NEW_ENTITIES: new}
    return {NEW_ENTITIES: new, KNOWN_ENTITIES: known}


def predict_with_refits(
    method_spec: MethodSpec, dataset: Dataset, splits: Sequence[Split], seed: int
) -> Floats:
    """Fit `method_spec` to each split, and return the scores of the test rows in row order."""
    score_fold = partial(_refit_and_score, method_spec, None)
    scores = map_splits(score_fold, dataset, splits, (seed, _FOLD_COUNT), sequential=True)
    unscored = OutOfFoldPredictions(dataset.x.raw[:, :0], dataset.y)
    return _collect_predictions(unscored, splits, scores).scores


def _collect_predictions(
    unscored: OutOfFoldPredictions, splits: Sequence[Split], scores: Sequence[Floats]
) -> OutOfFoldPredictions:
    """Return the test rows of `splits` in row order. `scores` has an array for each split."""
    test_indices = np.concatenate([np.flatnonzero(split.test) for split in splits])
    fold_indices = np.arange(len(splits)).repeat([len(part) for part in scores])
    order = np.argsort(test_indices)
    return replace(
        unscored.take(test_indices[order]),
        scores=np.concatenate(scores)[order],
        fold_indices=fold_indices[order],
    )


def _refit_and_score(
    method_spec: MethodSpec, oversampler: MethodSpec | None, dataset: Dataset, task: FoldTask
) -> Floats:
    train_indices, test_indices, seed = task
    train = dataset.take_unfitted(train_indices)
    if oversampler:
        train = resample_dataset(oversampler.samplers, train, oversampler.learner, seed)
    predictor = method_spec.fit(train, seed).predictor
    pipeline = InferencePipeline(train.x.encoder, predictor, DecisionRule(train.classes_by_rarity))
    return pipeline.predict_proba(dataset.x.raw[test_indices], dataset.x.texts)


def _compute_error_correlation(predictions: OutOfFoldPredictions, entities: Ints) -> float:
    """Correlate each row's residual with the sum of the other residuals of its entity."""
    majority_class = np.bincount(predictions.y).argmax()
    residuals = predictions.scores[:, majority_class] - (predictions.y == majority_class)
    residuals -= residuals.mean()
    other_residuals = np.bincount(entities, residuals)[entities] - residuals
    scale = np.linalg.norm(residuals) * np.linalg.norm(other_residuals)
    return float(residuals @ other_residuals / scale) if scale else 0.0
