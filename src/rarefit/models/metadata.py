"""How a model was trained, and its validation estimate."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from rarefit.arrays import Floats
from rarefit.errors import check_stored_model
from rarefit.messages import quote_value
from rarefit.model_selection.fingerprints import Fingerprints


@dataclass(frozen=True, eq=False)
class SegmentMetrics:
    """The metrics of the rows that have one value, or range of values, in `column`."""

    column: str
    value: str
    row_count: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, ...]]
    confusion: Floats
    is_weak: bool  # whether the interval of its recall lies below the recall of all rows

    def get_display_metric(self, name: str) -> float:
        """Return the metric `name`. Precision is NaN if no row is predicted positive."""
        has_no_alerts = len(self.confusion) == 2 and not self.confusion[:, 1].any()
        return math.nan if name == "precision" and has_no_alerts else self.metrics[name]

    def to_json(self) -> dict[str, Any]:
        """Return a copy for JSON output. Its keys are a public interface."""
        return {
            "column": self.column,
            "value": self.value,
            "rows": self.row_count,
            "metrics": dict(self.metrics),
            "intervals": dict(self.intervals),
            "confusion": self.confusion.tolist(),
            "weak": self.is_weak,
        }


@dataclass(frozen=True)
class Decay:
    """A significant fall in average precision with a model's age.

    Durations have the syntax of --label-delay: 7d, or a plain number in the time column's units.
    """

    age: str  # by which the older of two models exceeded the newer
    ap_loss: float  # the share of average precision that the older model had lost
    retraining_interval: str

    def format_advice(self, time_column: str) -> str:
        interval, age = self.retraining_interval, self.age
        if age.isdigit():
            interval, age = f"{interval} units of {quote_value(time_column)}", f"{age} units"
        return (
            f"Retrain about every {interval}: in validation, a model lost {self.ap_loss:.0%} of "
            f"its average precision within {age}."
        )

    def to_json(self) -> dict[str, Any]:
        """Return a copy for JSON output. Its keys are a public interface."""
        return {"age": self.age, "ap_loss": self.ap_loss, "retrain_every": self.retraining_interval}


@dataclass(frozen=True, eq=False)
class Estimate:
    """The expected performance on new data, measured on held-out rows."""

    metrics: dict[str, float]
    intervals: dict[str, tuple[float, ...]]  # the bounds of a 95% interval, for some metrics
    confusion: Floats  # indexed by [actual, predicted]
    protocol: str  # how rows were held out, and why
    entities: dict[str, dict[str, float]]  # metrics of "new" and "known" entities, if they differ
    cost: dict[str, float] = field(default_factory=dict)  # from `compute_total_costs`
    segments: tuple[SegmentMetrics, ...] = ()
    label_delay: str = "0"  # the gap between training and validation rows, such as 7d
    decay: Decay | None = None

    def to_json(self) -> dict[str, Any]:
        """Return a copy for JSON output. Its keys are a public interface."""
        return {
            "metrics": dict(self.metrics),
            "intervals": dict(self.intervals),
            "confusion": self.confusion.tolist(),
            "protocol": self.protocol,
            "entities": deepcopy(self.entities),
            "cost": dict(self.cost),
            "segments": [segment.to_json() for segment in self.segments],
            "label_delay": self.label_delay,
            "decay": self.decay.to_json() if self.decay else None,
        }

    def is_valid(self, class_count: int) -> bool:
        has_valid_intervals = all(
            len(bounds) == 2 and name in self.metrics for name, bounds in self.intervals.items()
        )
        return has_valid_intervals and self.confusion.shape == (class_count, class_count)


@dataclass(frozen=True, eq=False)
class TrainingMetadata:
    version: str  # of the rarefit that trained the model
    method: str  # as the user typed it
    settings: dict[str, str]  # every option of the method and its learner
    seed: int
    source: str  # the name of the training data
    class_counts: tuple[int, ...]  # the rows of each class in the input
    training_class_counts: tuple[int, ...]  # the rows of each class that were trained on
    objective: str  # what the decision rule was tuned for; empty for the method's default rule
    member_count: int | None  # the size of the ensemble
    feature_importances: Floats  # permutation importances, normalized to sum to 1
    selection_rates: Floats | None  # for each feature, the fraction of members that selected it
    estimate: Estimate | None
    time_column: str | None
    entity_column: str | None  # a column that was detected to identify customers, devices, etc.
    fingerprints: Fingerprints | None  # hashes that recognize the training rows in other data
    weight_column: str | None = None  # the source of the sample weights
    monotone: dict[str, str] = field(default_factory=dict)  # "up" or "down", by column
    label_delay: str = "0"  # passed or inferred, in the syntax of --label-delay
    immature_row_count: int = 0  # recent rows, excluded because their labels may not be final
    time_proxies: tuple[str, ...] = ()  # columns that were excluded because they track the time

    def describe_settings(self) -> list[str]:
        """Return a text such as `cart depth=3` for each component that has options."""
        return [f"{name} {options}" for name, options in self.settings.items() if options]

    def validate(self, feature_count: int, class_count: int) -> None:
        check_stored_model(
            len(self.class_counts) == len(self.training_class_counts) == class_count,
            f"TrainingMetadata does not have class counts for {class_count} classes",
        )
        check_stored_model(
            self.feature_importances.shape == (feature_count,),
            f"TrainingMetadata.feature_importances has shape {self.feature_importances.shape}; "
            f"expected ({feature_count},)",
        )
        check_stored_model(
            self.selection_rates is None or self.selection_rates.shape == (feature_count,),
            f"TrainingMetadata.selection_rates does not have shape ({feature_count},)",
        )
        check_stored_model(
            not self.estimate or self.estimate.is_valid(class_count),
            f"Estimate has invalid intervals, or no confusion matrix of {class_count} classes",
        )
        check_stored_model(
            not self.fingerprints or self.fingerprints.is_valid(class_count),
            f"Fingerprints has arrays that are inconsistent with {class_count} classes",
        )
