"""The result of training: a pipeline that can score at once, and its Model, built on demand."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.schema import ENTITY_KEY, Schema
from rarefit.data.table.text_store import TextStore
from rarefit.metrics.classification import compute_metrics
from rarefit.model_selection.duplicates import hash_rows
from rarefit.model_selection.fingerprints import Fingerprints
from rarefit.models.drift import DriftReference, estimate_unseen_rates, sample_reference_rows
from rarefit.models.explain.importance import compute_permutation_importance, sample_balanced_rows
from rarefit.models.metadata import Estimate, TrainingMetadata
from rarefit.models.model import Model
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.score_reference import ScoreReference, get_negative_class, select_positive_score
from rarefit.runtime.seeds import derive_seed
from rarefit.training.auxiliary_columns import AuxiliaryColumns
from rarefit.training.cross_validation import KNOWN_ENTITIES, OutOfFoldPredictions
from rarefit.training.entity_effects import add_entity_key_field, append_entity_keys
from rarefit.training.estimate import cross_predict_classes
from rarefit.training.fitting import FittedPipeline
from rarefit.training.holdout import HoldoutFunction
from rarefit.training.next_period import Timeline, estimate_next_period
from rarefit.training.preparation import describe_validation
from rarefit.training.privacy import hash_personal_categories
from rarefit.training.segments import evaluate_segments
from rarefit.training.training_set import TrainingSet
from rarefit.training.warmup import get_warmup_end

_NO_COLUMNS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingResult:
    """A fitted pipeline, with the samples from which `model` computes its diagnostics.

    The diagnostics are lazy because `compare` and scikit-learn's searches only need scores.
    """

    schema: Schema
    pipeline: InferencePipeline
    fitted: FittedPipeline
    metadata: TrainingMetadata  # without the feature importances, estimate and fingerprints
    protocol: str  # how the validation rows were held out
    importance_sample: Floats  # class-balanced rows for permutation importance
    reference_sample: Floats  # rows at the input's class rates, for drift detection
    texts: TextStore  # the texts that both samples refer to
    unseen_rates: Floats  # per feature, the expected share of rows with a new category
    turnover_columns: tuple[str, ...]  # features in which new values are expected
    row_hashes: Array  # of the features of each distinct training row
    hashed_labels: Ints  # the class of each row in `row_hashes`
    sampling_rates: Floats  # per class, the share of the input's rows that were loaded
    row_indices: Ints  # maps `OutOfFoldPredictions.row_indices` to table indices
    auxiliary: AuxiliaryColumns  # of the rows in `row_indices`
    timeline: Timeline  # of the rows in `row_indices`
    predict_holdout: HoldoutFunction | None = None  # if `fitted` has no validation predictions

    @classmethod
    def from_fit(
        cls,
        training_set: TrainingSet,
        fitted: FittedPipeline,
        pipeline: InferencePipeline,
        metadata: TrainingMetadata,
        input_counts: Ints | None,
    ) -> Self:
        """Keep what the diagnostics need of `training_set`, which has no synthetic rows.

        `input_counts` are the class counts of the whole input, if the rows are a sample.
        """
        schema = add_entity_key_field(training_set, pipeline)
        dataset, is_distinct = training_set.dataset, training_set.is_first_occurrence
        x = append_entity_keys(dataset, schema)
        input_width = len(training_set.schema.input_schema.features)
        reference_rows = replace(dataset, x=x)
        if schema.history and dataset.times is not None:  # the first rows have a short history
            reference_rows = reference_rows.take_unfitted(dataset.times >= np.median(dataset.times))
        row_indices = training_set.row_indices
        if dataset.weights is not None:
            row_indices = row_indices[dataset.weights > 0]
        return cls(
            schema=hash_personal_categories(schema),
            pipeline=pipeline,
            fitted=fitted,
            metadata=metadata,
            protocol=describe_validation(training_set) if fitted.predictions_by_population else "",
            importance_sample=sample_balanced_rows(x.raw, dataset.y, metadata.seed),
            reference_sample=sample_reference_rows(reference_rows, input_counts, metadata.seed),
            texts=x.texts,
            unseen_rates=estimate_unseen_rates(x.raw, x.cardinalities),
            turnover_columns=training_set.turnover_columns,
            row_hashes=hash_rows(dataset.x.raw[:, :input_width])[is_distinct],
            hashed_labels=dataset.y[is_distinct],
            sampling_rates=dataset.class_counts / np.maximum(training_set.class_counts, 1),
            row_indices=row_indices,
            auxiliary=training_set.auxiliary.take(row_indices),
            timeline=Timeline(
                training_set.reweighted_dataset.select_columns(_NO_COLUMNS).drop_zero_weights(),
                get_warmup_end(training_set),
                fitted.fit_result.oof_scores,
                training_set.time_unit_seconds,
            ),
        )

    @cached_property
    def model(self) -> Model:
        """The model to save, with feature importances, estimate and drift reference."""
        seed = self.metadata.seed
        predict_proba = partial(self.pipeline.predict_proba, texts=self.texts)
        metadata = replace(
            self.metadata,
            feature_importances=compute_permutation_importance(
                predict_proba, self.importance_sample, seed
            ),
            estimate=self._build_estimate() if self.fitted.predictions_by_population else None,
            fingerprints=Fingerprints.from_features(
                self.row_hashes, self.hashed_labels, self.sampling_rates, seed
            ),
        )
        return Model(self.schema, self.pipeline, self._build_drift_reference(), metadata)

    @cached_property
    def predicted(self) -> Ints:
        """The predicted class of each validation row, by a threshold not tuned on that row."""
        predictions, decision = self.fitted.validation_predictions, self.pipeline.decision
        if decision.costs:
            return self._predict_classes(predictions)
        seed = derive_seed(self.metadata.seed, 0)
        return cross_predict_classes(
            predictions, self.fitted.threshold_config, decision.tie_order, seed
        )

    def _predict_classes(self, predictions: OutOfFoldPredictions) -> Ints:
        """Apply the final decision rule to `predictions`."""
        assert predictions.row_indices is not None
        costs = self.auxiliary.take(predictions.row_indices).costs
        return self.pipeline.predict_classes(predictions.scores, costs)

    def _build_estimate(self) -> Estimate:
        predictions, predicted = self.fitted.validation_predictions, self.predicted
        assert predictions.row_indices is not None
        auxiliary = self.auxiliary.take(predictions.row_indices)
        timeline = None if predictions.times is None else self.timeline
        estimate = replace(
            estimate_next_period(predictions, predicted, self.protocol, timeline),
            cost=auxiliary.compute_costs(predictions.y, predicted, predictions.weights),
            segments=evaluate_segments(auxiliary.segmentations, predictions, predicted),
            label_delay=self.metadata.label_delay,
        )
        if KNOWN_ENTITIES not in self.fitted.predictions_by_population:
            return estimate
        metrics_by_population = {
            population: estimate.metrics
            if other is predictions
            else compute_metrics(other.y, other.scores, self._predict_classes(other), other.weights)
            for population, other in self.fitted.predictions_by_population.items()
        }
        return replace(estimate, entities=metrics_by_population)

    def _build_drift_reference(self) -> DriftReference:
        kinds = np.array([field.kind for field in self.schema.features])
        open_ended_columns = self.metadata.entity_column, *self.turnover_columns
        history = self.schema.history
        is_open_ended = np.array(
            [
                field.name in open_ended_columns
                or bool(history and field.aggregate and history.is_nonstationary(field.aggregate))
                for field in self.schema.features
            ]
        )
        # New values are expected in these features, so only their missing rate can drift.
        open_ended_indices = np.flatnonzero(
            np.isin(kinds, ["date", "text", ENTITY_KEY]) | is_open_ended
        )
        reference = DriftReference.from_rows(
            self.reference_sample,
            np.array(self.schema.cardinalities),
            open_ended_indices,
            self.unseen_rates,
        )
        # Explanations compare a text or an entity key with a missing value.
        reference.typical_values[np.isin(kinds, ["text", ENTITY_KEY])] = np.nan
        reference.bin_edges[kinds == ENTITY_KEY] = 0
        return replace(reference, scores=self._build_score_reference())

    def _build_score_reference(self) -> ScoreReference | None:
        if self.fitted.predictions_by_population:
            predictions = self.fitted.validation_predictions
            predicted = self._predict_classes(predictions)
        elif self.predict_holdout and (holdout := self.predict_holdout()):
            predictions, predicted = holdout, self.pipeline.decision(holdout.scores)
        else:
            return None
        class_counts, decision = self.metadata.class_counts, self.pipeline.decision
        negative_class = get_negative_class(class_counts)
        in_sample_scores = self.pipeline.predict_proba(self.reference_sample, self.texts)
        weights = 1 / self.sampling_rates[predictions.y]  # batches have no sample weights
        if decision.costs:  # which `reference_sample` lacks
            in_sample_rate = np.average(predicted != negative_class, weights=weights)
        else:
            in_sample_rate = np.mean(decision(in_sample_scores) != negative_class)
        return ScoreReference.from_scores(
            select_positive_score(predictions.scores, class_counts),
            predicted != negative_class,
            weights,
            select_positive_score(in_sample_scores, class_counts),
            float(in_sample_rate),
        )
