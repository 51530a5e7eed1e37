"""Select the methods to compare: those requested, or the defaults that are fast enough."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from rarefit.engine.methods.spec import MethodSpec, parse_method
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.fitting import warn_if_slow
from rarefit.workflows.compare.results import SKIPPED, Problem, TrialFailure
from rarefit.workflows.compare.summary import format_duration

logger = logging.getLogger(__name__)

# The first is never skipped.
DEFAULT_METHODS = (
    *("auto", "rdpvr", "anneal", "subset-cfs", "hybrid-svm", "niboost", "max-f1"),
    *("smote", "boosting"),
)
# Without --time-limit, a default method is skipped if one fit is estimated to take longer.
MAX_DEFAULT_FIT_SECONDS = 20.0


@dataclass(frozen=True)
class MethodSelection:
    """The methods to compare. `skipped` is keyed by table index and method index."""

    method_specs: tuple[MethodSpec, ...]
    skipped: dict[tuple[int, int], TrialFailure] = field(default_factory=dict)


def select_methods(
    requested_specs: Sequence[MethodSpec] | None,
    problems: Sequence[Problem],
    time_limit: float | None,
) -> MethodSelection:
    """Select `requested_specs`, warning about slow ones; if it is None, select the defaults."""
    if requested_specs is None:
        return _select_default_methods(problems, time_limit or MAX_DEFAULT_FIT_SECONDS)
    if requested_specs and not time_limit:
        for problem in problems:
            dataset = _take_training_rows(problem)
            for spec in requested_specs:
                warn_if_slow(spec, dataset)
    return MethodSelection(tuple(requested_specs))


def _select_default_methods(problems: Sequence[Problem], max_seconds: float) -> MethodSelection:
    specs = tuple(map(parse_method, DEFAULT_METHODS))
    skipped = {}
    for table_index, problem in enumerate(problems):
        dataset = _take_training_rows(problem)
        for method_index, spec in enumerate(specs[1:], start=1):
            seconds = spec.estimate_seconds(dataset)
            if seconds > max_seconds:
                alternative = spec.faster_alternative
                reason = (
                    f"about {format_duration(seconds)} per fit. Name it with -m to run it"
                    f"{f', or try {alternative}' if alternative else ''}."
                )
                skipped[table_index, method_index] = TrialFailure(SKIPPED, reason)
                logger.info("Skipping %s on %s: %s", spec.text, problem.name, reason)
    return MethodSelection(specs, skipped)


def _take_training_rows(problem: Problem) -> Dataset:
    """Return the training rows of the last split, the largest in walk-forward validation."""
    return problem.dataset.take_unfitted(problem.splits[-1].train)
