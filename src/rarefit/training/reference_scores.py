"""Scores that the report compares with the validation scores: in-sample, and of a baseline."""

from dataclasses import replace

import numpy as np

from rarefit.engine.methods.spec import parse_method
from rarefit.model_selection.splits import Split, make_validation_splits
from rarefit.training.cross_validation import OutOfFoldPredictions, predict_with_refits
from rarefit.training.entity_effects import append_entity_keys
from rarefit.training.fitting import prepare_for_splitting
from rarefit.training.result import TrainingResult
from rarefit.training.trainer import transform_features
from rarefit.training.training_set import TrainingSet
from rarefit.training.warmup import postpone_validation

BASELINE_METHOD = "none:logistic"


def predict_training_rows(
    result: TrainingResult, training_set: TrainingSet
) -> OutOfFoldPredictions:
    """Score the original rows of `training_set` with the final model, which has seen them."""
    dataset = training_set.drop_synthetic_rows().reweighted_dataset
    x = append_entity_keys(dataset, result.schema)
    scores = result.pipeline.predict_proba(x.raw, x.texts)
    return OutOfFoldPredictions(scores, dataset.y, dataset.weights)


def predict_baseline(result: TrainingResult, training_set: TrainingSet) -> OutOfFoldPredictions:
    """Score the validation rows of `result` by logistic regression, on the same splits."""
    predictions = result.fitted.validation_predictions
    original_set = postpone_validation(training_set).drop_synthetic_rows()
    original_set = replace(original_set, dataset=original_set.reweighted_dataset)
    dataset = prepare_for_splitting(
        transform_features(original_set, result.pipeline.feature_transformer)
    )
    if predictions.times is not None:
        splits = make_validation_splits(dataset)
    else:
        assert predictions.fold_indices is not None
        fold_indices = np.full(len(dataset), -1)
        fold_indices[predictions.row_indices] = predictions.fold_indices
        test_masks = fold_indices == np.unique(predictions.fold_indices)[:, None]
        splits = [Split(~test, test) for test in test_masks]
    scores = predict_with_refits(
        parse_method(BASELINE_METHOD), dataset, splits, result.metadata.seed
    )
    return replace(predictions, scores=scores)
