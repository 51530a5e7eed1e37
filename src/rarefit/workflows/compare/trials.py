"""Run one trial: one method on one split. Training receives only the split's training rows."""

import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.methods.spec import MethodSpec
from rarefit.engine.predictors.base import Predictor, VotingPredictor
from rarefit.engine.predictors.heavy_tails import HeavyTailPredictor
from rarefit.errors import RarefitError
from rarefit.metrics.classification import compute_metrics
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.decision import DecisionRule
from rarefit.models.row_batch import RowBatch
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.config import TrainingConfig
from rarefit.training.entity_effects import append_entity_keys
from rarefit.training.monotone_constraints import MonotoneConstraints
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.trainer import train_model
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.compare.results import (
    FAILED,
    TIMED_OUT,
    Problem,
    SplitMetrics,
    TrialFailure,
    TrialOutcome,
    TrialResult,
)
from rarefit.workflows.compare.warning_capture import capture_warnings

# Rao et al. never combine this method's members: they report the mean of the members' metrics.
_METHOD_WITH_MEMBER_METRICS = "subset-cfs"


@dataclass(frozen=True)
class TrialConfig:
    """The settings that all trials share."""

    seed: int = 0
    threshold_config: ThresholdConfig = field(default_factory=ThresholdConfig)
    time_limit: float | None = None  # in seconds, for one fit and its predictions
    monotone: MonotoneConstraints = ()

    def build_training_config(self, spec: MethodSpec) -> TrainingConfig:
        return TrainingConfig(spec, self.seed, self.threshold_config, monotone=self.monotone)


class Trial(NamedTuple):
    """A task for `run_trial`, as indices into a `TrialContext`."""

    table_index: int
    method_index: int
    split_index: int
    keep_scores: bool


@dataclass(frozen=True, eq=False)
class TrialContext:
    """The data and the state that all trials share."""

    problems: tuple[Problem, ...]
    method_specs: tuple[MethodSpec, ...]
    config: TrialConfig
    # Keyed by table index and method index, then by split index.
    failures: dict[tuple[int, int], dict[int, TrialFailure]] = field(default_factory=dict)


def run_trial(context: TrialContext, trial: Trial) -> TrialOutcome:
    """Run `trial`, or return the method's failure on an earlier split of the same table."""
    failures = context.failures.setdefault((trial.table_index, trial.method_index), {})
    # Copy, because other threads may add failures meanwhile.
    first_failed_split = min(failures.copy(), default=trial.split_index)
    if first_failed_split < trial.split_index:
        return failures[first_failed_split]
    problem = context.problems[trial.table_index]
    split = problem.splits[trial.split_index]
    config = context.config.build_training_config(context.method_specs[trial.method_index])
    test_costs = problem.get_auxiliary_columns(np.flatnonzero(split.test)).costs
    arguments = (config, *problem.split_data(trial.split_index), test_costs)
    if time_limit := context.config.time_limit:
        from rarefit.runtime.timeout import run_with_timeout

        try:
            outcome = run_with_timeout(time_limit, _try_fit_and_evaluate, *arguments)
        except TimeoutError:
            outcome = TrialFailure(TIMED_OUT, f"a fit took more than {time_limit:g} s.")
        except RarefitError as error:
            outcome = TrialFailure(FAILED, error.message)
    else:
        outcome = _try_fit_and_evaluate(*arguments)
    if isinstance(outcome, TrialFailure):
        failures[trial.split_index] = outcome
    elif not trial.keep_scores:
        outcome = replace(outcome, scores=None, predicted=None)
    return outcome


def _try_fit_and_evaluate(
    config: TrainingConfig, training_set: TrainingSet, test_set: Dataset, test_costs: Floats | None
) -> TrialOutcome:
    """Convert any exception to a TrialFailure, so that the other methods still get results."""
    try:
        with capture_warnings() as warnings:
            result = _fit_and_evaluate(config, training_set, test_set, test_costs)
    except RarefitError as error:
        return TrialFailure(FAILED, f"{error.message} {error.hint}".strip())
    except MemoryError:
        return TrialFailure(FAILED, "it ran out of memory.")
    except Exception as error:
        return TrialFailure(FAILED, f"{type(error).__name__}: {error}")
    return replace(result, warnings=tuple(dict.fromkeys(warnings)))


def _fit_and_evaluate(
    config: TrainingConfig, training_set: TrainingSet, test_set: Dataset, test_costs: Floats | None
) -> TrialResult:
    start_time = time.perf_counter()
    result = train_model(training_set, config, warn=False)
    fit_seconds = time.perf_counter() - start_time
    features = append_entity_keys(test_set, result.schema).raw
    batch = RowBatch(features, test_set.x.texts, test_costs)
    scores, predicted = result.pipeline.predict_batch(batch)
    if not np.isfinite(scores).all():
        raise RarefitError("some of its scores are NaN or infinite.")
    member_metrics = None
    if config.method_spec.method.name == _METHOD_WITH_MEMBER_METRICS:
        member_metrics = _average_member_metrics(result.pipeline, test_set)
    metrics = compute_metrics(test_set.y, scores, predicted, test_set.weights)
    return TrialResult(metrics, fit_seconds, scores, predicted, member_metrics)


def _average_member_metrics(pipeline: InferencePipeline, test_set: Dataset) -> dict[str, float]:
    """Evaluate each ensemble member alone, without calibration or a tuned threshold."""
    predict_classes = DecisionRule(pipeline.decision.tie_order)
    metrics_by_member = []
    for member in _list_members(pipeline.predictor):
        member_pipeline = replace(pipeline, predictor=member, calibration=None)
        scores = member_pipeline.predict_proba(test_set.x.raw, test_set.x.texts)
        metrics = compute_metrics(test_set.y, scores, predict_classes(scores), test_set.weights)
        metrics_by_member.append(metrics)
    return SplitMetrics(metrics_by_member).mean


def _list_members(predictor: Predictor) -> list[Predictor]:
    if isinstance(predictor, HeavyTailPredictor):
        return [replace(predictor, member=member) for member in _list_members(predictor.member)]
    return list(predictor.members) if isinstance(predictor, VotingPredictor) else [predictor]
