"""Checks of the target column: its labels, class sizes and class overlap."""

from collections.abc import Iterator

import numpy as np

from rarefit.data.schema import targets
from rarefit.data.schema.explicit_roles import resolve_explicit_roles
from rarefit.data.schema.label_typos import find_likely_typos
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.provenance import select_original_rows
from rarefit.messages import format_count, format_list, quote_value
from rarefit.workflows.inspect.findings import Finding, format_flag
from rarefit.workflows.inspect.hardness import Hardness
from rarefit.workflows.inspect.sample import InspectionSample

_MIN_CLASS_ROWS = 30


def check_target(sample: InspectionSample, options: ColumnOptions) -> Iterator[Finding]:
    """Report a missing or single-class target, suspicious labels and very small classes."""
    table, class_counts = sample.table, sample.class_counts
    target, target_index = sample.schema.target, sample.mapping.target_index
    if target is None or target_index is None:
        error = targets.build_target_error(table, resolve_explicit_roles(table, options))
        observation = error.message[0].upper() + error.message[1:]
        flags = ("--target", error.candidates[0]) if error.candidates else ()
        yield Finding("no_target", None, observation, error.hint, flags)
        return
    if len(class_counts) < 2:
        yield Finding(
            "one_class",
            target,
            f"The target has {'only one class' if len(class_counts) else 'no labels'}.",
            "If another column holds the classes, name it with --target.",
        )
        return
    yield from _check_labels(sample, options, target_index)
    yield from _check_class_sizes(sample)
    if unlabeled_count := sample.row_count - int(class_counts.sum()):
        yield Finding(
            "unlabelled",
            target,
            f"{format_count(unlabeled_count, 'row has', 'rows have')} no label.",
            "Training skips them; predict can score them.",
        )


def _check_labels(
    sample: InspectionSample, options: ColumnOptions, target_index: int
) -> Iterator[Finding]:
    schema, table, sample_info = sample.schema, sample.table, sample.sample_info
    label_counts = targets.count_labels(
        table, target_index, sample_info.label_counts if sample_info else None
    )

    def describe_label(label: str) -> str:
        return f"The label {quote_value(label)} ({format_count(label_counts[label], 'row')})"

    for typo, intended_label in find_likely_typos(label_counts):
        yield Finding(
            "label_typo",
            schema.target,
            f"{describe_label(typo)} looks like a typo of {quote_value(intended_label)}.",
            "Correct it in the file, or it will be treated as a separate class.",
        )
    for label in targets.find_ambiguous_missing_labels(label_counts):
        yield Finding(
            "blank_label",
            schema.target,
            f"{describe_label(label)} is read as a class.",
            f"If it means a missing label, pass {format_flag('--missing', label)}.",
        )
    # In a resampled table, the original rows identify the minority class.
    is_positive_known = options.positive is not None or not select_original_rows(table).all()
    if schema.positive and not is_positive_known and targets.are_classes_tied(label_counts):
        yield Finding(
            "tie",
            schema.target,
            "The two classes have the same number of rows.",
            "Name the positive class with --positive.",
            ("--positive", schema.positive),
        )


def _check_class_sizes(sample: InspectionSample) -> Iterator[Finding]:
    counts, classes = sample.class_counts, sample.schema.classes
    small_classes = [classes[code] for code in np.argsort(counts) if counts[code] < _MIN_CLASS_ROWS]
    if not small_classes:
        return
    minority_count = int(counts.min())
    if len(small_classes) > 1:
        size = f"have under {_MIN_CLASS_ROWS} rows each"
    else:
        size = f"has {format_count(minority_count, 'row')}"
    yield Finding(
        "small_minority",
        sample.schema.target,
        f"{format_list(small_classes)} {size}: too few to evaluate well, as one row can change "
        f"recall by {100 / minority_count:.0f} percentage points.",
        "Collect more. Until then, compare with --repeats 10 and trust only large differences.",
    )


def check_hardness(hardness: Hardness | None) -> Iterator[Finding]:
    """Report how much the minority class overlaps the other classes."""
    if hardness is None:
        return
    fractions = hardness.fractions
    isolated_fraction = fractions["rare"] + fractions["outlier"]
    if fractions["safe"] >= 0.5:
        advice = "Most methods should detect this class."
    elif isolated_fraction >= 0.5:
        advice = (
            "Expect low precision, and prefer auto or rdpvr to smote, which would amplify noise."
        )
    else:
        advice = "The classes overlap, so the threshold matters: see --min-recall and --cost."
    observation = (
        f"Of the rows of {quote_value(hardness.label)}, {fractions['safe']:.0%} lie among their "
        f"own class, {fractions['borderline']:.0%} on the class boundary and "
        f"{isolated_fraction:.0%} among other classes."
    )
    yield Finding("hardness", None, observation, advice)
