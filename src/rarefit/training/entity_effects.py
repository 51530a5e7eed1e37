"""Fit a log-odds offset per entity, such as a customer, to a model's out-of-fold residuals.

An entity's positive rate is shrunk toward the rate that the model predicts for its rows. The
prior variance minimizes the log loss of predicting each row from its entity's other rows or, if
the rows have times, from those of earlier periods.

Arrays named `statistics` have shape (3, n): weight, weighted label and weighted predicted score.
"""

from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data.schema.repeating_ids import MAX_LABEL_AGREEMENT
from rarefit.data.schema.schema import Schema
from rarefit.model_selection.splits import get_validation_periods, select_known_rows
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.entity_effects import (
    QUANTIZATION_SCALE,
    EntityEffects,
    hash_entity_keys,
    shift_log_odds,
)
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.training.training_set import TrainingSet

_PRIOR_VARIANCES = 2.0 ** np.arange(-3, 8)  # of the offsets, in log odds
# The total log loss must fall by this share, and by this many nats more to rule out chance.
_MIN_RELATIVE_GAIN, _MIN_ABSOLUTE_GAIN = 0.001, 8.0
_MAX_ENTITY_COUNT = 200_000
_MAX_OFFSET = 127 / QUANTIZATION_SCALE  # offsets are stored as int8


@dataclass(frozen=True, eq=False)
class EntityEffectsFit:
    entity_effects: EntityEffects
    oof_effects: Floats  # per training row, from the labels that are known when it is scored


def attach_entity_keys(dataset: Dataset, training_set: TrainingSet) -> tuple[Dataset, int]:
    """Return `dataset` with its `entity_keys`, and the keys' column index in rows to be scored.

    A feature is its own key. Any other key is already in `dataset`, and follows the features.
    """
    feature_names = training_set.schema.feature_names
    if training_set.entity_key_column not in feature_names:
        return dataset, len(feature_names)
    index = feature_names.index(training_set.entity_key_column)
    return replace(dataset, entity_keys=training_set.dataset.x.raw[:, index]), index


def add_entity_key_field(training_set: TrainingSet, pipeline: InferencePipeline) -> Schema:
    """Return the model's schema, with a key column if `pipeline` needs one that is no feature."""
    schema, name = training_set.schema, training_set.entity_key_column
    if pipeline.entity_effects and name not in schema.feature_names:
        return replace(schema, entity_key_column=name)
    return schema


def append_entity_keys(dataset: Dataset, schema: Schema) -> FeatureMatrix:
    """Return `dataset.x`, with the entity keys as a last column if `schema` expects them."""
    if not schema.entity_key_column:
        return dataset.x
    keys = np.full(len(dataset), np.nan) if dataset.entity_keys is None else dataset.entity_keys
    raw = np.column_stack([dataset.x.raw, keys])
    return FeatureMatrix(raw, schema.cardinalities, texts=dataset.x.texts)


def fit_entity_effects(
    dataset: Dataset, oof_scores: Floats, key_index: int
) -> EntityEffectsFit | None:
    """Return None unless `dataset` is binary, has entity keys, and log loss falls enough.

    Rows to be scored will have their entity key in column `key_index`.
    """
    keys = dataset.entity_keys
    if keys is None or dataset.n_classes != 2:
        return None
    weights = dataset.normalized_weights
    hashes, entity_codes = np.unique(hash_entity_keys(keys), return_inverse=True)
    row_statistics = np.stack([np.ones(len(dataset)), dataset.y, oof_scores[:, 1]]) * weights
    row_statistics *= ~np.isnan(keys)  # a row without a key contributes nothing
    oof_statistics = _sum_other_records(dataset, row_statistics, entity_codes)
    if dataset.entities is not None and _has_entity_level_labels(dataset, oof_statistics):
        return None
    if dataset.times is not None:
        oof_statistics = _sum_earlier_periods(dataset, row_statistics, entity_codes)

    def compute_log_loss(offsets: Floats) -> float:
        likelihoods = shift_log_odds(oof_scores, offsets)[np.arange(len(dataset)), dataset.y]
        return float(-weights @ np.log(np.maximum(likelihoods, 1e-15)))

    losses = [
        compute_log_loss(_compute_offsets(oof_statistics, variance))
        for variance in _PRIOR_VARIANCES
    ]
    baseline_loss = compute_log_loss(np.zeros(len(dataset)))
    if min(losses) > baseline_loss * (1 - _MIN_RELATIVE_GAIN) - _MIN_ABSOLUTE_GAIN:
        return None
    variance = _PRIOR_VARIANCES[np.argmin(losses)]
    entity_offsets = _compute_offsets(_sum_by_code(row_statistics, entity_codes), variance)
    quantized = np.rint(entity_offsets * QUANTIZATION_SCALE)
    stored_indices = np.sort(np.argsort(-np.abs(quantized), kind="stable")[:_MAX_ENTITY_COUNT])
    known_share = _compute_known_share(dataset, oof_statistics[0] > 0)
    effects = EntityEffects(
        key_index,
        hashes[stored_indices],
        quantized[stored_indices].astype(np.int8),
        known_share * len(stored_indices) / len(quantized),
    )
    return EntityEffectsFit(effects, _compute_offsets(oof_statistics, variance))


def _has_entity_level_labels(dataset: Dataset, other_statistics: Floats) -> bool:
    """Return whether the label describes the entity, as "ever defaulted" does, and not the row.

    The entity's other rows then leak the target, and are no help while its label is unknown.
    """
    weights, positives, _ = other_statistics
    is_minority = dataset.y == dataset.classes_by_rarity[0]
    agreeing_weights = np.where(dataset.y, positives, weights - positives)[is_minority]
    agreement = agreeing_weights / np.maximum(weights[is_minority], 1e-300)
    comparable_count = np.count_nonzero(weights[is_minority] > 1e-9)
    return bool(agreement.sum() > MAX_LABEL_AGREEMENT * comparable_count)


def _compute_known_share(dataset: Dataset, has_history: Bools) -> float:
    """Return the share of validation rows whose entity occurs in the training rows."""
    if dataset.times is not None:
        periods = get_validation_periods(dataset)
        return float(has_history[periods == periods.max()].mean())
    return float(has_history.mean()) if dataset.entities is None else 0.0


def _sum_by_code(statistics: Floats, codes: Ints, code_count: int = 0) -> Floats:
    return np.array([np.bincount(codes, values, code_count) for values in statistics])


def _sum_other_records(dataset: Dataset, statistics: Floats, entity_codes: Ints) -> Floats:
    """For each row, sum over its entity's rows, except itself and its duplicates."""
    records = dataset.duplicate_groups
    if records is None:
        records = np.arange(len(dataset))
    record_codes = np.unique(records * len(dataset) + entity_codes, return_inverse=True)[1]
    entity_sums = _sum_by_code(statistics, entity_codes)[:, entity_codes]
    return np.maximum(entity_sums - _sum_by_code(statistics, record_codes)[:, record_codes], 0)


def _sum_earlier_periods(dataset: Dataset, statistics: Floats, entity_codes: Ints) -> Floats:
    """For each row, sum over its entity's rows whose labels are known before its period."""
    periods, sums = get_validation_periods(dataset), np.zeros_like(statistics)
    entity_count = int(entity_codes.max()) + 1
    for in_period in periods == np.arange(periods.max() + 1)[:, None]:
        is_known = select_known_rows(dataset, in_period)
        entity_sums = _sum_by_code(statistics[:, is_known], entity_codes[is_known], entity_count)
        sums[:, in_period] = entity_sums[:, entity_codes[in_period]]
    return sums


def _compute_offsets(statistics: Floats, variance: float) -> Floats:
    """Return log-odds offsets under a beta prior whose mean is the predicted positive rate."""
    weights, positives, predicted_positives = statistics
    rate = np.clip(predicted_positives / np.maximum(weights, 1e-300), 1e-6, 1 - 1e-6)
    positive_term = np.log1p(variance * positives * (1 - rate))
    negative_term = np.log1p(variance * np.maximum(weights - positives, 0) * rate)
    return np.clip(positive_term - negative_term, -_MAX_OFFSET, _MAX_OFFSET)
