"""Train a model on a TrainingSet. `train`, each split of `compare` and `Classifier` all use it."""

import logging
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.spec import MethodSpec, parse_method
from rarefit.model_selection.duplicates import hash_rows
from rarefit.models.metadata import TrainingMetadata
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.preprocessing.dates import fit_date_features
from rarefit.preprocessing.locations import append_distances
from rarefit.preprocessing.transformer import ColumnTransformer, get_cardinalities
from rarefit.training.chance import warn_if_chance_level
from rarefit.training.config import TrainingConfig, resolve_config
from rarefit.training.cross_validation import cross_val_predict
from rarefit.training.entity_effects import attach_entity_keys
from rarefit.training.fitting import (
    FittedPipeline,
    fit_pipeline,
    prepare_for_splitting,
    warn_if_slow,
)
from rarefit.training.holdout import plan_holdout
from rarefit.training.monotone_constraints import (
    apply_monotone_constraints,
    resolve_monotone_columns,
)
from rarefit.training.result import TrainingResult
from rarefit.training.training_set import TrainingSet
from rarefit.training.warmup import postpone_validation
from rarefit.version import __version__

logger = logging.getLogger(__name__)

_MIN_DUPLICATE_SHARE = 0.9  # of the added rows, for an input to count as randomly oversampled
_MIN_SAMPLING_RATIO = 1e-4


def train_model(
    training_set: TrainingSet, config: TrainingConfig, *, warn: bool = True
) -> TrainingResult:
    """Fit, calibrate and validate a model.

    With `warn`, log a warning before a slow fit, and if the model is no better than chance.
    """
    if training_set.has_history_candidates:
        training_set, _ = training_set.select_history_features()
    training_set = postpone_validation(training_set)
    original_set = training_set.drop_synthetic_rows()
    input_counts = original_set.class_counts if training_set.is_sampled else None
    config = resolve_config(config, original_set.dataset, input_counts)
    if config.is_tuned and (added_count := len(training_set.dataset) - len(original_set.dataset)):
        logger.info(
            "Excluding %s duplicate and synthetic rows, which would distort the probabilities "
            "and the threshold.",
            f"{added_count:,}",
        )
    fit_set = original_set if config.is_tuned else training_set
    schema = training_set.schema
    raw = original_set.dataset.x.raw
    feature_transformer = fit_date_features(raw, schema.features, training_set.time_column)
    feature_transformer = append_distances(feature_transformer, raw, schema.features)
    directions = resolve_monotone_columns(config.monotone, schema, training_set.source)
    method_spec = apply_monotone_constraints(
        config.method_spec, directions, schema, feature_transformer
    )
    config = replace(config, method_spec=method_spec)

    fitted = _fit_and_validate(
        fit_set, original_set, config, feature_transformer, input_counts, warn=warn
    )
    if warn and fitted.predictions_by_population:
        warn_if_chance_level(fitted.validation_predictions)

    pipeline = replace(fitted.pipeline, feature_transformer=feature_transformer)
    if config.threshold_config.has_row_costs:
        decision = replace(pipeline.decision, costs=training_set.auxiliary.cost_spec)
        pipeline = replace(pipeline, decision=decision)
    metadata = TrainingMetadata(
        version=__version__,
        method=method_spec.text,
        settings=method_spec.settings,
        seed=config.seed,
        source=PurePath(training_set.source).name,
        class_counts=tuple(training_set.class_counts.tolist()),
        training_class_counts=tuple(fit_set.dataset.class_counts.tolist()),
        objective=fitted.threshold_config.objective,
        member_count=fitted.fit_result.member_count,
        selection_rates=_map_selection_rates(fitted, feature_transformer, len(schema.features)),
        time_column=training_set.time_column,
        entity_column=training_set.entity_column,
        weight_column=training_set.weight_column,
        monotone=directions,
        label_delay=training_set.label_delay,
        immature_row_count=training_set.immature_row_count,
        time_proxies=training_set.time_proxies,
        # `TrainingResult.model` computes these three.
        feature_importances=np.empty(0),
        estimate=None,
        fingerprints=None,
    )
    result = TrainingResult.from_fit(original_set, fitted, pipeline, metadata, input_counts)
    if fitted.predictions_by_population or len(fit_set.dataset) > len(original_set.dataset):
        return result
    dataset = prepare_for_splitting(transform_features(fit_set, feature_transformer))
    predict_holdout = plan_holdout(method_spec, fitted.pipeline, dataset, config.seed)
    return replace(result, predict_holdout=predict_holdout)


def _fit_and_validate(
    fit_set: TrainingSet,
    original_set: TrainingSet,
    config: TrainingConfig,
    feature_transformer: ColumnTransformer | None,
    input_counts: Ints | None,
    *,
    warn: bool,
) -> FittedPipeline:
    """Fit on `fit_set`, and validate on `original_set`, which is that without synthetic rows."""
    dataset = transform_features(fit_set, feature_transformer)
    if warn:
        warn_if_slow(config.method_spec, dataset)
    dataset, key_index = attach_entity_keys(dataset, fit_set)
    has_synthetic_rows = len(fit_set.dataset) > len(original_set.dataset)
    fitted = fit_pipeline(
        config.method_spec,
        dataset,
        config.seed,
        config.threshold_config,
        input_counts,
        compute_estimate=config.compute_estimate and not has_synthetic_rows,
        entity_key_index=key_index,
    )
    if not (config.compute_estimate and has_synthetic_rows):
        return fitted
    dataset = prepare_for_splitting(transform_features(original_set, feature_transformer))
    predictions = cross_val_predict(
        config.method_spec,
        fitted.fit_result,
        dataset,
        config.seed,
        weights=dataset.reweight_to_counts(input_counts).weights,
        oversampler=_infer_oversampler(fit_set, original_set),
    )
    return replace(fitted, predictions_by_population=predictions)


def transform_features(
    training_set: TrainingSet, feature_transformer: ColumnTransformer | None
) -> Dataset:
    """Return the method's input: with the derived features, and with `text_columns` set."""
    x, fields = training_set.dataset.x, list(training_set.schema.features)
    if feature_transformer is not None:
        fields = feature_transformer.get_output_fields(fields)
        raw = feature_transformer.transform(x.raw)
        x = FeatureMatrix(raw, get_cardinalities(fields), texts=x.texts)
    text_columns = tuple(index for index, field in enumerate(fields) if field.kind == "text")
    return replace(training_set.dataset, x=x, text_columns=text_columns)


def _infer_oversampler(oversampled_set: TrainingSet, original_set: TrainingSet) -> MethodSpec:
    """Return a sampler that reproduces, within each fold, the oversampling of the input.

    The input's own synthetic rows interpolate between original ones, so they would leak across
    any split.
    """
    added_rows = oversampled_set.dataset.take(~oversampled_set.is_original)
    is_duplicate = np.isin(hash_rows(added_rows.x.raw), hash_rows(original_set.dataset.x.raw))
    sampler = "random-over" if is_duplicate.mean() > _MIN_DUPLICATE_SHARE else "smote"
    counts = oversampled_set.dataset.class_counts
    ratio = max(counts[counts > 0].min() / counts.max(), _MIN_SAMPLING_RATIO)
    return parse_method(f"{sampler},ratio={ratio}")


def _map_selection_rates(
    fitted: FittedPipeline, feature_transformer: ColumnTransformer | None, feature_count: int
) -> Floats | None:
    """Return each input feature's selection rate: the maximum over its derived columns."""
    derived_rates = fitted.fit_result.selection_rates
    if derived_rates is None or not feature_transformer:
        return derived_rates
    rates = np.zeros(feature_count)
    np.maximum.at(rates, feature_transformer.source_indices, derived_rates)
    return rates
