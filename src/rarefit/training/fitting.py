"""Fit a method, then calibrate it and tune its threshold on out-of-fold scores."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.base import FitResult
from rarefit.engine.methods.spec import MethodSpec
from rarefit.errors import DataError
from rarefit.model_selection.splits import drop_times, make_validation_splits
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.calibration import Calibrator
from rarefit.models.postprocessing.decision import DecisionRule
from rarefit.models.postprocessing.entity_effects import shift_log_odds
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.config import apply_method_defaults
from rarefit.training.cross_validation import (
    OutOfFoldPredictions,
    PredictionsByPopulation,
    can_hold_out,
    cross_val_predict,
    select_worst_population,
)
from rarefit.training.entity_effects import fit_entity_effects
from rarefit.training.prior_correction import correct_priors
from rarefit.training.score_alignment import align_scores
from rarefit.training.threshold_config import DEFAULT_THRESHOLD_CONFIG, ThresholdConfig
from rarefit.training.thresholds import check_threshold_config, tune_threshold

logger = logging.getLogger(__name__)

_SLOW_FIT_SECONDS = 30


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """A pipeline, and the out-of-fold scores that validated it."""

    pipeline: InferencePipeline
    fit_result: FitResult
    threshold_config: ThresholdConfig  # the one that was applied
    # Calibrated if `pipeline` is, and empty if no rows were held out.
    predictions_by_population: PredictionsByPopulation

    @property
    def validation_predictions(self) -> OutOfFoldPredictions:
        """The scores that the threshold and the quality gates are based on."""
        return select_worst_population(self.predictions_by_population)


def fit_pipeline(
    method_spec: MethodSpec,
    dataset: Dataset,
    seed: int,
    threshold_config: ThresholdConfig | None = None,
    input_counts: Ints | None = None,
    *,
    compute_estimate: bool = False,
    entity_key_index: int = 0,
) -> FittedPipeline:
    """Fit the predictor, entity effects, calibration and threshold, in that order.

    `threshold_config` is a resolved one; None means the method's defaults. `input_counts` are the
    class counts of the whole input, if `dataset` is a sample. If `dataset` has entity keys, rows
    to be scored will have theirs in column `entity_key_index`.
    """
    config = threshold_config or apply_method_defaults(DEFAULT_THRESHOLD_CONFIG, method_spec)
    dataset = prepare_for_splitting(dataset)
    if np.count_nonzero(dataset.class_counts) < 2:
        raise DataError("the training rows have only one class, and a model needs two.")
    check_threshold_config(config, dataset.n_classes)

    # A tuned method learns the input's class rates. Others rebalance, or are calibrated later.
    is_tuned, reweighted = method_spec.method.is_tuned, dataset.reweight_to_counts(input_counts)
    learns_rates = is_tuned and not method_spec.samplers
    fit_result = method_spec.fit(reweighted if learns_rates else dataset, seed)
    tie_order = dataset.classes_by_rarity
    pipeline = InferencePipeline(dataset.x.encoder, fit_result.predictor, DecisionRule(tie_order))
    if not (config.objective or config.calibrate or compute_estimate):
        return FittedPipeline(pipeline, fit_result, config, {})
    if is_tuned and not (compute_estimate or can_hold_out(dataset)):
        logger.warning("A class has one row or group, so scores are not calibrated or tuned.")
        return FittedPipeline(pipeline, fit_result, DEFAULT_THRESHOLD_CONFIG, {})

    oof_scores, oof_effects = fit_result.oof_scores, None
    if oof_scores is not None and (
        effects_fit := fit_entity_effects(reweighted, oof_scores, entity_key_index)
    ):
        pipeline = replace(pipeline, entity_effects=effects_fit.entity_effects)
        oof_effects = effects_fit.oof_effects
        oof_scores = shift_log_odds(oof_scores, oof_effects)
    predictions = cross_val_predict(
        method_spec,
        fit_result,
        reweighted if fit_result.surrogate else dataset,
        seed,
        weights=reweighted.weights,
        oof_effects=oof_effects,
    )
    if config.calibrate:
        calibrator, predictions = _calibrate_predictions(predictions, reweighted, oof_scores)
        pipeline = replace(pipeline, calibration=calibrator)
    predictions = align_scores(predictions, pipeline, dataset.x, config)
    decision = tune_threshold(select_worst_population(predictions), config, tie_order)
    return FittedPipeline(replace(pipeline, decision=decision), fit_result, config, predictions)


def _calibrate_predictions(
    predictions_by_population: PredictionsByPopulation, dataset: Dataset, oof_scores: Floats | None
) -> tuple[Calibrator, PredictionsByPopulation]:
    """Return the final model's calibrator, and the calibrated validation predictions."""
    worst = select_worst_population(predictions_by_population)
    calibrator = final_calibrator = Calibrator.fit(worst.scores, worst.y, worst.weights)
    if dataset.times is not None and oof_scores is not None:
        final_calibrator, calibrator = correct_priors(calibrator, worst, dataset, oof_scores)
    return final_calibrator, {
        population: replace(predictions, scores=calibrator(predictions.scores))
        for population, predictions in predictions_by_population.items()
    }


def prepare_for_splitting(dataset: Dataset) -> Dataset:
    """Drop the rows of weight 0, and the times if they allow no walk-forward split."""
    dataset = dataset.drop_zero_weights()
    if dataset.times is None or make_validation_splits(dataset):
        return dataset
    return drop_times(dataset)


def warn_if_slow(method_spec: MethodSpec, dataset: Dataset) -> None:
    """Suggest a faster method before a long fit of one whose run time is superlinear."""
    if not method_spec.faster_alternative:
        return
    if (seconds := method_spec.estimate_seconds(dataset)) > _SLOW_FIT_SECONDS:
        hours, minutes = seconds / 3600, seconds / 60
        logger.warning(
            "%s slows down sharply on large tables: expect roughly %s. -m %s is faster.",
            method_spec.text,
            f"{hours:.0f} hours" if hours > 2 else f"{minutes + 0.5:.0f} min",
            method_spec.faster_alternative,
        )
