"""Conversion of the parameters of a `Classifier` to the options of training."""

from collections.abc import Mapping
from typing import Any

from rarefit.api import inputs
from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.spec import parse_method
from rarefit.models.batches import parse_column_names
from rarefit.training.config import TrainingConfig
from rarefit.training.monotone_constraints import parse_monotone_constraints
from rarefit.training.threshold_config import ThresholdConfig


def build_training_config(classifier: Any) -> TrainingConfig:
    threshold_config = ThresholdConfig(
        classifier.optimize,
        classifier.min_recall,
        classifier.min_precision,
        classifier.cost,
        classifier.calibrate,
        classifier.capacity,
    )
    seed = inputs.resolve_seed(classifier.random_state)
    monotone = classifier.monotone
    constraints = parse_monotone_constraints(
        monotone if isinstance(monotone, Mapping) else parse_column_names(monotone)
    )
    needs_estimate = classifier.estimate or bool(parse_column_names(classifier.by))
    method_spec = parse_method(classifier.method, classifier.estimator)
    return TrainingConfig(method_spec, seed, threshold_config, needs_estimate, constraints)


def build_column_options(classifier: Any) -> ColumnOptions:
    options: dict[str, Any] = {"label_delay": inputs.format_label_delay(classifier.label_delay)}
    for name in "ids", "ignore", "feature", "categorical", "numeric", "text":
        options[name] = parse_column_names(getattr(classifier, name))
    for name in "time", "related_time", "group", "weight":
        options[name] = None if (column := getattr(classifier, name)) is None else str(column)
    return ColumnOptions(entities=parse_column_names(classifier.entity), **options)
