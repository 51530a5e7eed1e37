"""`--require`: conditions that a model must meet before it replaces the previous one."""

import math
from collections.abc import Sequence

from rarefit.errors import GateError, OptionRef, UsageError
from rarefit.metrics.names import LOWER_IS_BETTER, resolve_metric_name
from rarefit.models.metadata import Estimate

type Requirement = tuple[str, float]  # a metric's name, and its worst acceptable value


def parse_requirement(text: str) -> Requirement:
    """Parse a text such as `ap=0.6`."""
    name, _, bound_text = text.partition("=")
    try:
        bound = float(bound_text)
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise UsageError(
            t'{OptionRef("require")} takes a metric and a number, such as ap=0.6, not "{text}".'
        )
    return resolve_metric_name(name.rstrip("<>")), bound


def check_quality(estimate: Estimate, requirements: Sequence[Requirement]) -> None:
    """Raise GateError unless `estimate` meets all `requirements`. A NaN metric fails."""
    failures = []
    for name, bound in requirements:
        value, is_upper_bound = estimate.metrics[name], name in LOWER_IS_BETTER
        if not (value <= bound if is_upper_bound else value >= bound):
            relation = "over" if is_upper_bound else "under"
            failures.append(f"{name} is {value:.4f}, {relation} {bound:g}")
    if failures:
        raise GateError(
            f"the model fails its requirements: {'; '.join(failures)}.", "No model was written."
        )
