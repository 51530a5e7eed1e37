"""Apply `--label-delay`, or an inferred delay: exclude immature rows and set the validation gap.

A row is immature if it is too recent for its label to be complete.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from rarefit.data.time_units import SECONDS_PER_DAY
from rarefit.errors import DataError, OptionRef, UsageError
from rarefit.messages import format_count, quote_value
from rarefit.model_selection.maturity import find_missing_labels, find_unreported_labels
from rarefit.model_selection.time_detection import TimeColumn
from rarefit.training.training_set import LabeledTable, TrainingSet

_SECONDS_PER_UNIT = {"w": 7 * SECONDS_PER_DAY, "d": SECONDS_PER_DAY, "h": 3600, "m": 60, "s": 1}
_DELAY_OPTION, _TIME_OPTION = OptionRef("label-delay"), OptionRef("time")


@dataclass(frozen=True)
class LabelDelay:
    """The delay that was applied to a table."""

    text: str = "0"  # in the syntax of --label-delay
    is_inferred: bool = False
    immature_row_count: int = 0


def parse_label_delay(text: str) -> tuple[float, str]:
    """Split a duration such as 7d into its amount and its unit, which may be empty."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms]?)", str(text).strip())):
        raise UsageError(
            t"{_DELAY_OPTION} takes a duration such as 0, 1s, 30m, 1h, 7d or 2w, "
            t"not {quote_value(text)}."
        )
    return float(match[1]), match[2]


def format_label_delay(delay: float, time: TimeColumn) -> str:
    """Round `delay`, in the units of `time`, to a value for --label-delay."""
    if time.unit_seconds is None:
        return f"{max(delay, 1):.0f}"
    seconds = delay * time.unit_seconds
    unit = next((unit for unit in "dhm" if seconds >= 2 * _SECONDS_PER_UNIT[unit]), "s")
    return f"{max(seconds / _SECONDS_PER_UNIT[unit], 1):.0f}{unit}"


def apply_label_delay(
    labeled: LabeledTable, time: TimeColumn | None, text: str | None
) -> tuple[LabeledTable, LabelDelay]:
    """Drop the immature rows of `labeled`, and set `dataset.label_delay`.

    `text` is the value of --label-delay. If it is None the delay is inferred, and if it is 0 all
    labels count as complete.
    """
    if text is not None and not parse_label_delay(text)[0]:
        return labeled, LabelDelay()
    if time is None:
        if text is None:
            return labeled, LabelDelay()
        raise DataError(
            t"{OptionRef('label-delay', text)} needs a time column, and {labeled.source} has none "
            t"in use.",
            t"Name one with {_TIME_OPTION}, or omit {_DELAY_OPTION}.",
        )
    declared_delay = 0.0 if text is None else _convert_to_time_units(text, time)
    cutoff, inferred_delay = _find_maturity_cutoff(labeled, time, declared_delay)
    assert labeled.dataset.times is not None
    is_mature = labeled.dataset.times <= cutoff
    if immature_row_count := int((~is_mature).sum()):
        labeled = labeled.take(is_mature)
    elif text is None:
        return labeled, LabelDelay()
    is_inferred = text is None
    text = format_label_delay(inferred_delay, time) if text is None else str(text).strip()
    dataset = replace(labeled.dataset, label_delay=_convert_to_time_units(text, time))
    return replace(labeled, dataset=dataset), LabelDelay(text, is_inferred, immature_row_count)


def describe_immature_rows(training_set: TrainingSet) -> tuple[str, str]:
    """Return the observation and the advice for the rows that `apply_label_delay` excluded."""
    rows = format_count(training_set.immature_row_count, "labeled row")
    observation = (
        f"The labels of the latest {rows} by {quote_value(training_set.time_column or '')} "
        "look incomplete, so those rows are excluded."
    )
    if training_set.label_delay_inferred:
        return observation, (
            "Pass --label-delay if you know how late labels arrive, or --label-delay 0 if all "
            "are complete."
        )
    return observation, "If all labels are complete, pass --label-delay 0."


def describe_label_delay(training_set: TrainingSet) -> str:
    """Return the clause of a validation protocol that states the assumed label delay."""
    if not training_set.dataset.label_delay:
        return "assuming a label delay of 0"
    qualifier = "an inferred" if training_set.label_delay_inferred else "a"
    return f"assuming {qualifier} label delay of {training_set.label_delay}"


def convert_to_event_time(text: str | None, time: TimeColumn) -> float:
    """Return the delay `text` in days, or in the units of `time` if their length is unknown."""
    amount, unit = parse_label_delay(text or "0")
    if not amount or time.unit_seconds is None:
        return amount
    return amount * _SECONDS_PER_UNIT[unit] / _SECONDS_PER_UNIT["d"]


def _convert_to_time_units(text: str, time: TimeColumn) -> float:
    amount, unit = parse_label_delay(text)
    option = OptionRef("label-delay", text)
    if time.unit_seconds is not None:
        if not unit:
            raise UsageError(t"{option} needs a unit: s, m, h, d or w, as in {text}d.")
        return amount * _SECONDS_PER_UNIT[unit] / time.unit_seconds
    if unit:
        raise DataError(
            t"{option} cannot be applied to {quote_value(time.name)}, whose unit is unknown.",
            t"Pass the delay as a plain number in that column's units, or name a date with "
            t"{_TIME_OPTION}.",
        )
    return amount


def _find_maturity_cutoff(
    labeled: LabeledTable, time: TimeColumn, declared_delay: float
) -> tuple[float, float]:
    """Return the latest time whose labels are complete, and the median observed delay."""
    dataset, end_time = labeled.dataset, float(np.nanmax(time.values))
    times = dataset.times
    assert times is not None
    is_rare = dataset.y != labeled.class_counts.argmax()
    is_usable = labeled.is_original & ~np.isnan(time.values[labeled.row_indices])
    cutoff, delay = end_time, 0.0

    unlabeled_times = np.delete(time.values, labeled.row_indices)
    unlabeled_times = unlabeled_times[~np.isnan(unlabeled_times)]
    if len(unlabeled_times) and is_usable.any():
        ages = end_time - np.append(times[is_usable], unlabeled_times)
        is_labeled = np.arange(len(ages)) < is_usable.sum()
        has_rare_label = np.append(is_rare[is_usable], np.zeros(len(unlabeled_times), np.bool_))
        if missing := find_missing_labels(ages, is_labeled, has_rare_label):
            cutoff, delay = end_time - missing.age, missing.delay

    is_usable &= times <= cutoff
    if not is_usable.any():
        return end_time, 0.0
    latest_time = float(times[is_usable].max())
    exposures = (labeled.class_counts / np.maximum(dataset.class_counts, 1))[dataset.y[is_usable]]
    remaining_delay = max(declared_delay - (end_time - latest_time), 0.0)
    ages = latest_time - times[is_usable]
    if unreported := find_unreported_labels(ages, is_rare[is_usable], exposures, remaining_delay):
        return latest_time - unreported.age, end_time - latest_time + unreported.delay
    return cutoff, delay
