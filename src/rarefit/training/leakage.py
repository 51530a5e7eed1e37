"""Target leakage: features that are recorded after the outcome, in all positive rows or in some.

`inspect`, `train`, `compare` and `Classifier.fit` all use `find_leaks`, so they agree.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rarefit.data.schema.schema import Schema
from rarefit.errors import DataError, OptionRef
from rarefit.messages import format_list, quote_value
from rarefit.models.model import Model
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.outcome_markers import Marker, find_markers
from rarefit.training.separation import MAX_CATEGORIES, NEAR_PERFECT_ACCURACY, measure_separation

logger = logging.getLogger(__name__)

_MIN_ROW_COUNT, _MIN_POSITIVE_COUNT = 120, 10
_MIN_RENAMED_RECALL = 0.995
# The recalls at which a marker is a leak even if it has too few rows to be significant.
_FULL_RECALL, _FULL_FILLED_RECALL = 0.9, 0.6
_MAX_PARTIAL_MARKERS = 12  # more than this are indicators of an easy task, such as word counts
_MAX_RUNNER_UP_ACCURACY = 0.96  # likewise, if another feature separates the classes this well
_MAX_TIED_RUNNER_UP_ACCURACY = 0.85  # where half of the features separate them
_PERFECT_AP, _MIN_AP_LOWER_BOUND, _MIN_IMPORTANCE = 0.99, 0.5, 0.6


@dataclass(frozen=True)
class Leak:
    """Columns that leak the target, and a sentence that states the evidence."""

    columns: tuple[str, ...]
    observation: str
    is_separation: bool = False  # whether its accuracy is the only evidence


def check_leaks(leaks: list[Leak], *, allow_separation: bool = False) -> None:
    """Raise DataError if there are `leaks`.

    With `allow_separation`, a feature that merely separates the classes is a warning. That is for
    Python, where the input is often synthetic or the output of a supervised transformer.
    """
    if allow_separation and all(leak.is_separation for leak in leaks):
        for leak in leaks:
            logger.warning("%s Check it for target leakage.", leak.observation)
        return
    if not leaks:
        return
    names = [name for leak in leaks for name in leak.columns]
    pronoun = "them" if names[1:] else "it"
    raise DataError(
        f"target leakage in {format_list(names, len(names))}. "
        + " ".join(leak.observation for leak in leaks),
        t"If new rows will not have {pronoun} yet, pass {OptionRef('ignore', *names)}.",
        t"If new rows will have {pronoun}, pass {OptionRef('feature', *names)}.",
    )


def describe_suspicious_accuracy(model: Model, trusted: Collection[str]) -> str:
    """Return a warning if a near-perfect model relies on one or two columns; otherwise "".

    Columns in `trusted` are not reported.
    """
    estimate, importances = model.metadata.estimate, model.metadata.feature_importances
    names = model.schema.feature_names
    # An aggregate uses only earlier rows, so it cannot leak.
    trusted = {*trusted, *(field.name for field in model.schema.features if field.aggregate)}
    top_indices = np.argsort(-importances, kind="stable")[:2]
    if importances[top_indices[0]] >= _MIN_IMPORTANCE:
        top_indices = top_indices[:1]
    suspects = [names[index] for index in top_indices if names[index] not in trusted]
    is_near_perfect = (
        estimate
        and estimate.metrics["ap"] >= _PERFECT_AP
        and estimate.intervals["ap"][0] >= _MIN_AP_LOWER_BOUND
    )
    is_concentrated = importances[top_indices].sum() >= _MIN_IMPORTANCE and len(names) > 2 * len(
        top_indices
    )
    if not (suspects and is_near_perfect and is_concentrated):
        return ""
    return (
        f"The model is almost perfect, and relies mostly on {format_list(suspects)}. Check for "
        "target leakage: exclude a column that is known only after the outcome with --ignore."
    )


def find_leaks(dataset: Dataset, schema: Schema, trusted: Collection[str] = ()) -> list[Leak]:
    """Find leaks outside the `trusted` columns. `dataset` has the input's class rates."""
    if (
        len(dataset) < _MIN_ROW_COUNT
        or len(dataset) - dataset.class_counts.max() < _MIN_POSITIVE_COUNT
    ):
        return []
    leaks: list[Leak] = []
    for detector in _find_renamed_targets, _find_marker_leaks, _find_separating_features:
        skipped = {*trusted, *(name for leak in leaks for name in leak.columns)}
        leaks += detector(dataset, schema, skipped)
    return leaks


def describe_separation(name: str, accuracy: float) -> str:
    """State that the column `name` has this balanced `accuracy` as the only predictor."""
    return (
        f"{quote_value(name)} alone predicts the target almost perfectly "
        f"({accuracy:.1%} balanced accuracy)."
    )


def _find_renamed_targets(dataset: Dataset, schema: Schema, skipped: set[str]) -> list[Leak]:
    return [
        Leak((name,), f"{quote_value(name)} is the target under other names.")
        for index, name in enumerate(schema.feature_names)
        if name not in skipped and _renames_target(dataset, index)
    ]


def _renames_target(dataset: Dataset, index: int) -> bool:
    """Return whether each of a few categories, and the missing value, belongs to one class."""
    cardinality, class_count = dataset.x.cardinalities[index], dataset.n_classes
    if not 0 < cardinality <= min(max(MAX_CATEGORIES, 2 * class_count), len(dataset) / 10):
        return False
    codes = np.nan_to_num(dataset.x.raw[:, index] + 1).astype(np.int64)
    counts = np.bincount(codes * class_count + dataset.y, None, (cardinality + 1) * class_count)
    contingency = counts.reshape(-1, class_count)
    correct_counts = np.bincount(contingency.argmax(axis=1), contingency.max(axis=1), class_count)
    return bool((correct_counts >= _MIN_RENAMED_RECALL * dataset.class_counts).all())


def _find_marker_leaks(dataset: Dataset, schema: Schema, skipped: set[str]) -> list[Leak]:
    """Find markers that cover most positive rows, alone or together, or that are significant."""
    if dataset.n_classes == 2:
        is_positive = dataset.y == 1
        positive_rows = f"rows with the label {quote_value(schema.classes[1])}"
    else:
        is_positive = dataset.y != dataset.class_counts.argmax()
        positive_rows = "rows outside the largest class"
        if np.average(is_positive, weights=dataset.weights) > 0.5:
            return []  # no class represents the rows without an outcome
    full_markers, partial_markers = [], []
    for marker in find_markers(dataset, schema, is_positive):
        if marker.field.name in skipped:
            continue
        if marker.recall >= (_FULL_FILLED_RECALL if marker.is_filled else _FULL_RECALL):
            full_markers.append(marker)
        elif marker.has_default or marker.is_significant:
            partial_markers.append(marker)

    def build_leak(marker: Marker) -> Leak:
        observation = (
            f"{quote_value(marker.field.name)} is {marker.description} for {marker.recall:.0%} of "
            f"the {positive_rows}, and for hardly any other."
        )
        return Leak((marker.field.name,), observation)

    leaks = [build_leak(marker) for marker in full_markers]
    if not partial_markers:
        return leaks
    top_markers = sorted(partial_markers, key=lambda marker: -marker.recall)[:_MAX_PARTIAL_MARKERS]
    joint_recall = np.any([marker.is_covered for marker in top_markers], axis=0).mean()
    if joint_recall >= _FULL_RECALL:
        names = tuple(marker.field.name for marker in partial_markers if marker in top_markers)
        observation = (
            f"Between them, {format_list(names, len(names))} mark {joint_recall:.0%} of the "
            f"{positive_rows}, and hardly any other."
        )
        return [*leaks, Leak(names, observation)]
    if len(partial_markers) > _MAX_PARTIAL_MARKERS:
        return leaks
    return leaks + [build_leak(marker) for marker in partial_markers if marker.is_significant]


def _find_separating_features(dataset: Dataset, schema: Schema, skipped: set[str]) -> list[Leak]:
    """Find features that separate the classes where the others are far from doing so."""
    accuracies = dict(zip(schema.feature_names, measure_separation(dataset).tolist(), strict=True))
    names = [name for name, accuracy in accuracies.items() if accuracy >= NEAR_PERFECT_ACCURACY]
    other_accuracies = [
        accuracy for accuracy in accuracies.values() if accuracy < NEAR_PERFECT_ACCURACY
    ]
    is_tied = len(names) == len(other_accuracies) > 1
    limit = _MAX_TIED_RUNNER_UP_ACCURACY if is_tied else _MAX_RUNNER_UP_ACCURACY
    if len(names) > len(other_accuracies) or max(other_accuracies, default=1) >= limit:
        return []
    return [
        Leak((name,), describe_separation(name, accuracies[name]), is_separation=True)
        for name in names
        if name not in skipped
    ]
