"""The options that choose a model's threshold and calibration."""

import math
import re
from dataclasses import dataclass
from typing import Self

from rarefit.errors import BundleError, OptionRef, Text, UsageError

OBJECTIVES = ("f1", "gmean", "mcc", "balanced_accuracy")
# Model files store this text, so its wording is part of the file format.
_OBJECTIVE_PATTERN = r"""(?xs)
    (?: best\ (?P<optimize>\w+) (?:,\ )? )?
    (?: alerts\ for\ (?P<capacity>\S+%)\ of\ rows )?
    (?: least\ cost\ at\ (?P<cost>.+?) (?:,\ )? )?
    (?: recall\ of\ at\ least\ (?P<min_recall>[^,]+) (?:,\ )? )?
    (?: precision\ of\ at\ least\ (?P<min_precision>[^,]+) )?"""


@dataclass(frozen=True)
class ThresholdConfig:
    """What the threshold is tuned for, and whether scores are calibrated."""

    optimize: str | None = None  # one of OBJECTIVES
    min_recall: float | None = None
    min_precision: float | None = None
    cost: str | None = None  # "FN:FP", the misclassification costs; each a number or a column
    calibrate: bool = False
    capacity: str | float | None = None  # the target alert rate: "2%" or 0.02
    # The positive odds that the method trains at, over those of the input. `resolve_config` sets
    # it for a sampled input, and it acts as the cost of a false negative per false positive.
    prior_ratio: float | None = None

    def __post_init__(self) -> None:
        if self.optimize not in (None, *OBJECTIVES):
            raise UsageError(
                t"{OptionRef('optimize')} must be one of {', '.join(OBJECTIVES)}, "
                t'not "{self.optimize}".'
            )
        if self.optimize and self.costs:
            raise _build_conflict_error(t"{OptionRef('optimize')}", "cost")
        minimums = {"min-recall": self.min_recall, "min-precision": self.min_precision}
        for name, minimum in minimums.items():
            if minimum is not None and not 0 < minimum <= 1:
                raise UsageError(
                    t"{OptionRef(name)} must be above 0 and at most 1, not {minimum:g}."
                )
        gate_hint = t"To enforce a metric as well, train with {OptionRef('require', 'recall=0.5')}."
        if self.capacity_fraction:
            for name, value in {"optimize": self.optimize, "cost": self.costs, **minimums}.items():
                if value:
                    raise _build_conflict_error(t"{OptionRef('capacity')}", name, gate_hint)
        if self.has_row_costs:
            for name, minimum in minimums.items():
                if minimum:
                    subject = t"{OptionRef('cost')} with a column"
                    raise _build_conflict_error(subject, name, gate_hint)

    @classmethod
    def from_objective(cls, objective: str) -> Self:
        """Parse the text of the `objective` property, which model files of every format store."""
        if not (match := re.fullmatch(_OBJECTIVE_PATTERN, objective)):
            raise BundleError(f'the model has an unknown threshold objective, "{objective}".')
        minimums = (match[name] for name in ("min_recall", "min_precision"))
        recall, precision = (float(text) if text else None for text in minimums)
        return cls(match["optimize"], recall, precision, match["cost"], capacity=match["capacity"])

    @property
    def costs(self) -> tuple[float | str, float | str] | None:
        """The costs of a false negative and a false positive: each a number or a column name."""
        if self.cost is None:
            return None
        # A column name may contain a colon, so split at the colon that is next to the number.
        left, _, right = self.cost.partition(":")
        if isinstance(_parse_number_or_name(left), str):
            left, _, right = self.cost.rpartition(":")
        fn_cost, fp_cost = _parse_number_or_name(left), _parse_number_or_name(right)
        if _is_valid_cost(fn_cost) and _is_valid_cost(fp_cost):
            return fn_cost, fp_cost
        raise UsageError(
            t"{OptionRef('cost')} must be two positive numbers or columns, FN:FP, "
            t'not "{self.cost}".',
            t"With {OptionRef('cost', '10:1')}, a false negative costs as much as ten false "
            t"positives.",
            t"With {OptionRef('cost', 'amount:5')}, it costs the row's amount, and a false "
            t"positive costs 5.",
        )

    @property
    def fixed_costs(self) -> tuple[float, float] | None:
        """The false negative and false positive costs, if they are the same for every row."""
        match self.costs:
            case float(fn_cost), float(fp_cost):
                return fn_cost, fp_cost
            case None if self.prior_ratio:
                return self.prior_ratio, 1.0
        return None

    @property
    def has_row_costs(self) -> bool:
        return self.costs is not None and self.fixed_costs is None

    @property
    def capacity_fraction(self) -> float | None:
        """`capacity` as a number between 0 and 1."""
        if self.capacity is None:
            return None
        text = str(self.capacity).strip()
        number = _parse_number_or_name(text.removesuffix("%").replace(",", "."))
        if isinstance(number, float) and 0 < (share := number / (100 if "%" in text else 1)) < 1:
            return share
        raise UsageError(
            t'{OptionRef("capacity")} is a share of the rows, such as 2% or 0.02, not "{text}".',
            t"To review a fixed number of rows per batch, run predict {OptionRef('top')}.",
        )

    @property
    def objective(self) -> str:
        """What the threshold is tuned for, as text; empty if it is not tuned."""
        cost = self.cost or (self.prior_ratio and f"{self.prior_ratio:.3g}:1")
        clauses = [
            self.optimize and f"best {self.optimize}",
            self.capacity_fraction and f"alerts for {100 * self.capacity_fraction:.3g}% of rows",
            cost and f"least cost at {cost}",
            self.min_recall and f"recall of at least {self.min_recall:g}",
            self.min_precision and f"precision of at least {self.min_precision:g}",
        ]
        return ", ".join(clause for clause in clauses if clause)


def _build_conflict_error(subject: Text, option_name: str, *hints: Text) -> UsageError:
    return UsageError(
        t"{subject} and {OptionRef(option_name)} each choose the threshold. Pass only one of them.",
        *hints,
    )


def _parse_number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _is_valid_cost(cost: float | str) -> bool:
    if isinstance(cost, str):  # a column name, unless it is empty or a malformed number
        return not re.fullmatch(r"[\d.,: ]*", cost)
    return 0 < cost < math.inf


DEFAULT_THRESHOLD_CONFIG = ThresholdConfig()
