"""The threshold and constraints that a model must meet to replace the incumbent in --save-best."""

import logging
from dataclasses import replace

import numpy as np

from rarefit.models.model import Model
from rarefit.training.capacity import CAPACITY_TOLERANCE
from rarefit.training.monotone_constraints import MonotoneConstraints
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.workflows.compare.results import MethodResult

logger = logging.getLogger(__name__)

# `auto` records this objective even if none was requested, so it is not a requirement.
_DEFAULT_OBJECTIVE = ThresholdConfig(optimize="f1").objective


def inherit_threshold_config(
    config: ThresholdConfig, incumbent: Model, incumbent_path: str
) -> ThresholdConfig:
    """Return `config` if it has an objective, else the incumbent's objective and calibration."""
    if config.objective:
        return config
    is_calibrated = config.calibrate or incumbent.pipeline.calibration is not None
    config = ThresholdConfig.from_objective(incumbent.metadata.objective)
    if config.objective:
        logger.info("Thresholds are tuned for %s, as in %s.", config.objective, incumbent_path)
    return replace(config, calibrate=is_calibrated)


def find_missing_option(
    model: Model, config: ThresholdConfig, monotone: MonotoneConstraints
) -> str:
    """Describe a required option that the saved `model` was trained without, if any."""
    if config.objective not in ("", _DEFAULT_OBJECTIVE, model.metadata.objective):
        return f"its threshold is not tuned for {config.objective}"
    if not model.metadata.monotone.items() >= set(monotone):
        return "it lacks the --monotone constraints"
    return ""


def find_violation(result: MethodResult, incumbent: MethodResult, config: ThresholdConfig) -> str:
    """Describe a constraint that `result` misses by more than `incumbent` does, if any."""
    if capacity := config.capacity_fraction:
        alert_rate, incumbent_rate = _compute_alert_rate(result), _compute_alert_rate(incumbent)
        tolerance = max(CAPACITY_TOLERANCE * capacity, abs(incumbent_rate - capacity))
        if abs(alert_rate - capacity) > tolerance:
            return f"its alert rate is {alert_rate:.1%}, and the capacity is {capacity:.1%}"
    for metric, minimum in ("recall", config.min_recall), ("precision", config.min_precision):
        value = result.metrics.mean[metric]
        if minimum and value < min(minimum, incumbent.metrics.mean[metric]):
            return f"its {metric} is {value:.3f}, and the minimum is {minimum:g}"
    return ""


def _compute_alert_rate(result: MethodResult) -> float:
    """Return the fraction of test rows that are predicted positive."""
    confusion = result.pooled_estimate.confusion
    return float(confusion[:, 1].sum() / np.sum(confusion))
