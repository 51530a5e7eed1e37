"""Checks of single columns: parse errors, target leakage, ids and uninformative values."""

import shlex
from collections.abc import Iterator

import numpy as np

from rarefit.data.schema.diagnostics import describe_spelling_variants
from rarefit.data.schema.explicit_roles import resolve_column_indices, resolve_explicit_roles
from rarefit.data.schema.options import ColumnOptions
from rarefit.messages import quote_value
from rarefit.training.leakage import describe_separation
from rarefit.training.preparation import detect_leakage
from rarefit.training.separation import NEAR_PERFECT_ACCURACY, measure_separation
from rarefit.workflows.inspect.findings import Finding, format_flag
from rarefit.workflows.inspect.sample import InspectionSample

_HIGH_CARDINALITY = 1000
_HIGH_MISSING_RATE = 0.5


def check_parse_errors(sample: InspectionSample) -> Iterator[Finding]:
    """Report the columns that cannot be parsed, which would stop `train`."""
    for index, error in sample.inference.errors.items():
        name = sample.table.names[index]
        message = error.message.removeprefix(f"{sample.table.source} ")
        observation = message[0].upper() + message[1:]
        flags = error.flags or ("--ignore", name)
        yield Finding("unreadable", name, observation, error.hint, flags)


def check_leakage(sample: InspectionSample, options: ColumnOptions) -> Iterator[Finding]:
    """Report the leaks that stop `train`, then other features that separate the classes."""
    table, labeled_table = sample.table, sample.labeled_table
    if labeled_table is None:
        return
    skipped_names = {table.names[index] for index in resolve_column_indices(table, options.feature)}
    for leak in detect_leakage(labeled_table, options):
        skipped_names.update(leak.columns)
        flags = tuple(argument for name in leak.columns for argument in ("--ignore", name))
        advice = (
            f"If that is known only after the outcome, it is target leakage: pass "
            f"{shlex.join(flags)}. If new rows will have it, pass --feature. Otherwise train stops."
        )
        yield Finding("leak", leak.columns[0], leak.observation, advice, flags)
    accuracies = measure_separation(labeled_table.drop_synthetic_rows().dataset)
    for name, accuracy in zip(labeled_table.schema.feature_names, accuracies, strict=True):
        if accuracy >= NEAR_PERFECT_ACCURACY and name not in skipped_names:
            advice = (
                "The task may be easy, or the table small. If the column is known only after the "
                f"outcome, pass {format_flag('--ignore', name)}."
            )
            yield Finding("strong_predictor", name, describe_separation(name, accuracy), advice)


def check_id_columns(sample: InspectionSample, options: ColumnOptions) -> Iterator[Finding]:
    """Report the columns that were detected as ids or as personal data."""
    explicit_roles = resolve_explicit_roles(sample.table, options)
    for index, field in enumerate(sample.schema.columns):
        if index in explicit_roles:
            continue
        quoted_name, flag = quote_value(field.name), format_flag("--feature", field.name)
        if field.is_personal and field.role in ("id", "ignored"):
            yield Finding(
                "personal",
                field.name,
                f"{quoted_name} identifies a person, so it is not stored or used as a feature.",
                f"{flag} overrides this, and stores hashes.",
            )
        elif field.role == "id":
            yield Finding(
                "id",
                field.name,
                f"{quoted_name} looks like an id.",
                f"It is copied into predictions and is not a feature; {flag} overrides this.",
            )


def check_feature_values(sample: InspectionSample, options: ColumnOptions) -> Iterator[Finding]:
    """Check the values of each feature, text or empty column that has no explicit role."""
    explicit_roles = resolve_explicit_roles(sample.table, options)
    for index, field in enumerate(sample.schema.columns):
        if index in explicit_roles or index in sample.inference.errors:
            continue
        is_empty = field.role == "ignored" and not field.is_personal
        if is_empty or field.role in ("feature", "text"):
            yield from _check_information(sample, index)
            yield from _check_consistency(sample, index)


def _check_information(sample: InspectionSample, index: int) -> Iterator[Finding]:
    """Report a column that is free text, mostly missing or constant."""
    field = sample.schema.columns[index]
    name, quoted_name = field.name, quote_value(field.name)
    missing_rate = sample.missing_counts[index] / sample.row_count
    exclusion = f"exclude it with {format_flag('--ignore', name)}."
    if field.kind == "text":
        advice = f"Models learn from its words. If it is written after the outcome, {exclusion}"
        yield Finding("free_text", name, f"{quoted_name} is free text.", advice)
    elif field.role == "ignored":
        advice = "It is excluded; check that it was saved correctly."
        yield Finding("mostly_blank", name, f"{quoted_name} has only missing values.", advice)
    elif missing_rate > _HIGH_MISSING_RATE:
        advice = f"Missing values are supported, but if these are accidental, {exclusion}"
        yield Finding("mostly_blank", name, f"{quoted_name} is {missing_rate:.0%} missing.", advice)
    else:
        values = sample.feature_values_by_name[name]
        if np.nanmin(values) == np.nanmax(values) and sample.row_count > 1:
            observation = f"{quoted_name} is constant{sample.sampling_note}."
            advice = f"It carries no information; you can {exclusion}"
            yield Finding("constant", name, observation, advice)


def _check_consistency(sample: InspectionSample, index: int) -> Iterator[Finding]:
    """Report a column with mixed types, spelling variants or a high cardinality."""
    field = sample.schema.columns[index]
    if warning := sample.inference.column_types[index].warning:
        yield Finding("mixed", field.name, *warning)
    elif observations := describe_spelling_variants(sample.table, index, field):
        advice = "Use one spelling for each category in the file."
        yield Finding("spelling", field.name, " ".join(observations), advice)
    elif len(field.categories) > _HIGH_CARDINALITY:
        observation = f"{quote_value(field.name)} has {len(field.categories):,} categories."
        advice = f"If they identify people or accounts, pass {format_flag('--group', field.name)}."
        yield Finding("many_categories", field.name, observation, advice)
