"""The declaration of a learner, sampler or method, which drives validation, help and docs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rarefit.errors import UsageError

Value = bool | int | float | str

# How a component handles more than two classes, as shown in the help.
NATIVE = "native"
ONE_VS_REST = "one-vs-rest"
PER_MINORITY_CLASS = "each minority class in turn"

_BOOLEAN_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def format_options(values: Mapping[str, Value]) -> str:
    """Format `values` as `key=value,...`."""
    return ",".join(f"{key}={value}".lower() for key, value in values.items())


@dataclass(frozen=True)
class Hyperparameter:
    """A `key=value` option in a method string.

    Its type is that of `default`. A number must be in [`minimum`, `maximum`], and `choices` lists
    the allowed keywords. If `default` is a keyword such as "auto" and `minimum` is finite, the
    option also accepts numbers of `minimum`'s type.
    """

    name: str
    default: Value
    help: str
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()

    @property
    def _domain(self) -> tuple[type, tuple[str, ...]]:
        """The value type and the allowed keywords."""
        if isinstance(self.default, str) and math.isfinite(self.minimum):
            return type(self.minimum), (self.default,)
        return type(self.default), self.choices

    @property
    def allowed_values(self) -> str:
        """A description such as "an integer from 1 to 100 or auto"."""
        value_type, keywords = self._domain
        if value_type is bool:
            return "true or false"
        number = "an integer" if value_type is int else "a number"
        if math.isfinite(self.minimum):
            has_maximum = math.isfinite(self.maximum)
            number += f" from {self.minimum:.10g}" + (
                f" to {self.maximum:.10g}" if has_maximum else ""
            )
        return " or ".join(keywords if value_type is str else (number, *keywords))

    def parse_value(self, text: str) -> Value:
        """Convert `text` to a value; raise UsageError if it is not allowed."""
        value_type, keywords = self._domain
        token = text.strip().lower()
        if token in keywords:
            return token
        if value_type is bool and token in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS[token]
        if value_type in (int, float):
            try:
                number = value_type(token)
                if math.isfinite(number) and self.minimum <= number <= self.maximum:
                    return number
            except ValueError, OverflowError:
                pass
        raise UsageError(f'{self.name} must be {self.allowed_values}, not "{text}".')


@dataclass(frozen=True)
class Workload:
    """The size of a training job, as the input of a cost model."""

    row_count: int
    minority_count: int
    column_count: int
    # Maps a row count to the seconds that the learner takes to fit one member.
    estimate_fit_seconds: Callable[[int], float] = lambda row_count: 0.0


def _estimate_linear_seconds(workload: Workload, **_: Any) -> float:
    return 1e-7 * workload.row_count * workload.column_count


@dataclass(frozen=True, kw_only=True)
class Component:
    """A learner, sampler or method that can appear in a method string."""

    name: str
    summary: str  # what it does, in a sentence or two
    use_case: str  # when to choose it
    citation: str  # author and year
    options: tuple[Hyperparameter, ...] = ()
    multiclass: str = NATIVE
    # `cost_model(workload, **settings)` estimates the seconds on one core.
    cost_model: Callable[..., float] = _estimate_linear_seconds
    # The method to suggest on large inputs, if the cost is superlinear.
    faster_alternative: str | None = None
    balances_classes: bool = False  # whether it gives every class equal total weight
    optimized_metric: str | None = None  # the metric that its predicted labels are tuned for
    uses_validation: bool = False  # whether it holds out rows, and so needs their groups
    # The default learner, and default options by learner name.
    learner: str | None = None
    learner_options: Mapping[str, Mapping[str, Value]] = field(default_factory=dict)
    # Option values that replace the defaults.
    overrides: Mapping[str, Value] = field(default_factory=dict)

    def with_options(self, **values: Value) -> Self:
        """Return a copy with `values` added to `overrides`."""
        return replace(self, overrides={**self.overrides, **values})

    @property
    def settings(self) -> dict[str, Any]:
        """Every option's value, keyed by its Python keyword."""
        values = {option.name: option.default for option in self.options} | dict(self.overrides)
        return {name.replace("-", "_"): value for name, value in values.items()}

    @property
    def formatted_options(self) -> str:
        return format_options(
            {key.replace("_", "-"): value for key, value in self.settings.items()}
        )

    def estimate_seconds(self, workload: Workload) -> float:
        return self.cost_model(workload, **self.settings)
