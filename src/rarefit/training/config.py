"""The training configuration, and the options that its method and its data imply."""

from dataclasses import dataclass, replace

from rarefit.arrays import Ints
from rarefit.engine.methods.spec import MethodSpec
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.monotone_constraints import MonotoneConstraints, check_method
from rarefit.training.threshold_config import DEFAULT_THRESHOLD_CONFIG, ThresholdConfig


@dataclass(frozen=True)
class TrainingConfig:
    """Everything that determines a model, besides its training rows."""

    method_spec: MethodSpec
    seed: int = 0
    threshold_config: ThresholdConfig = DEFAULT_THRESHOLD_CONFIG
    compute_estimate: bool = False  # whether to cross-validate even if that takes additional fits
    monotone: MonotoneConstraints = ()

    def __post_init__(self) -> None:
        check_method(self.method_spec, self.monotone)

    @property
    def is_tuned(self) -> bool:
        """Whether the model depends on out-of-fold scores, which synthetic rows would inflate."""
        return bool(
            self.method_spec.method.is_tuned
            or self.threshold_config.objective
            or self.threshold_config.calibrate
        )

    @property
    def uses_validation(self) -> bool:
        """Whether any step of training holds rows out."""
        return (
            self.is_tuned
            or self.compute_estimate
            or any(sampler.uses_validation for sampler in self.method_spec.samplers)
        )


def resolve_config(
    config: TrainingConfig, dataset: Dataset, input_counts: Ints | None
) -> TrainingConfig:
    """Add the calibration and threshold options that the user's options and the rows imply.

    `dataset` has no synthetic rows. `input_counts` are the class counts of the whole input, if
    `dataset` is a sample.
    """
    threshold_config, method_spec = config.threshold_config, config.method_spec
    if threshold_config.has_row_costs:  # per-row thresholds apply to probabilities
        threshold_config = replace(threshold_config, calibrate=True)
    if input_counts is not None:
        threshold_config = _correct_for_sampling(
            threshold_config, method_spec, dataset, input_counts
        )
    return replace(config, threshold_config=apply_method_defaults(threshold_config, method_spec))


def apply_method_defaults(
    threshold_config: ThresholdConfig, method_spec: MethodSpec
) -> ThresholdConfig:
    """Calibrate a tuned method such as `auto`, and optimize its F1 if there is no objective."""
    if not method_spec.method.is_tuned:
        return threshold_config
    optimize = threshold_config.optimize if threshold_config.objective else "f1"
    return replace(threshold_config, calibrate=True, optimize=optimize)


def _correct_for_sampling(
    threshold_config: ThresholdConfig, method_spec: MethodSpec, sample: Dataset, input_counts: Ints
) -> ThresholdConfig:
    """Return options under which a model of the sample decides like a model of all rows."""
    is_rebalanced = method_spec.ratio * sample.class_counts.max() >= sample.minority_count
    if method_spec.method.is_tuned or is_rebalanced:
        return threshold_config
    if threshold_config.objective or threshold_config.calibrate:
        return replace(threshold_config, calibrate=True)
    for component in method_spec.components:
        if component.optimized_metric:
            return replace(threshold_config, optimize=component.optimized_metric)
    if len(input_counts) == 2:
        prior_ratio = method_spec.ratio * input_counts[0] / input_counts[1]
        if prior_ratio > 1:
            # Three significant digits, which is what the stored objective records.
            rounded_ratio = float(f"{prior_ratio:.3g}")
            return replace(threshold_config, calibrate=True, prior_ratio=rounded_ratio)
    return replace(threshold_config, calibrate=True)
