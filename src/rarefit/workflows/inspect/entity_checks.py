"""Checks of repeating ids, and of the history features that they can key."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rarefit.data.schema.explicit_roles import resolve_column_indices
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import HistorySpec, Schema
from rarefit.data.table.table import Table
from rarefit.messages import format_count, format_list, quote_value
from rarefit.model_selection.entity_discovery import find_repeating_entities, is_named_id
from rarefit.training.history.entities import suggest_entities
from rarefit.training.preparation import detect_leakage, prepare_training_set
from rarefit.training.row_structure import select_time_column
from rarefit.training.training_set import LabeledTable, TrainingSet
from rarefit.workflows.inspect.findings import Finding, format_flag
from rarefit.workflows.inspect.sample import InspectionSample


def prepare_history_candidates(
    labeled: LabeledTable, options: ColumnOptions, related: Sequence[Table]
) -> TrainingSet:
    """Prepare the rows as `train` would, but pass target leakage, which has its own finding."""
    leaked_names = [name for leak in detect_leakage(labeled, options) for name in leak.columns]
    options = replace(options, feature=(*options.feature, *leaked_names))
    return prepare_training_set(labeled, options, related=related)


def check_entities(
    sample: InspectionSample, training_set: TrainingSet, options: ColumnOptions
) -> Iterator[Finding]:
    """Report every repeating id and, if the rows are dated, the options for history features."""
    table, has_times = sample.table, training_set.dataset.times is not None
    excluded_indices = resolve_column_indices(table, [*options.ignore, options.weight])
    excluded_names = [table.names[index] for index in excluded_indices]
    entities = find_repeating_entities(
        table,
        sample.schema,
        [*excluded_names, training_set.time_column or ""],
        max_row_count=len(table),
    )
    ids = [entity for entity in entities if entity.is_id]
    # Without times, a column whose values only resemble ids is an ordinary category.
    fields = {field.name: field for field in sample.schema.columns}
    names = [entity.name for entity in ids if has_times or is_named_id(fields[entity.name])]
    for name in dict.fromkeys([training_set.entity_column, *names]):
        if name and name != sample.schema.group:
            observation = _describe_repeats(sample, name)
            yield Finding("repeated_id", name, observation, _advise_on_split(training_set, name))
    if training_set.schema.history:
        yield from _describe_candidates(training_set.schema, training_set.schema.history)
    if has_times and not options.entities and sample.labeled_table is not None:
        time_column = training_set.time_column or ""
        if suggested_names := suggest_entities(sample.labeled_table, options, time_column):
            time = select_time_column(sample.labeled_table, options)
            yield _suggest_history(suggested_names, options, bool(time and time.unit_seconds))


def _describe_candidates(schema: Schema, history: HistorySpec) -> Iterator[Finding]:
    for source in history.related:
        if source.is_lookup:
            usage = "It has one row for each key, so its columns are copied."
        else:
            usage = (
                f"Its earlier rows by {quote_value(source.time_column)} are aggregated; "
                "--related-time overrides this."
            )
        observation = (
            f"{source.name} is joined on {format_list(source.join_columns)}, and matches "
            f"{source.coverage.match_rate:.1%} of the rows."
        )
        yield Finding("related", source.join_columns[0], observation, usage)
    count = format_count(len(schema.derived_features), "candidate feature")
    observation = f"{count} can be computed for {format_list(history.entities)}."
    advice = "train keeps those that improve validation."
    if history.own.schema.target is None and all(source.is_lookup for source in history.related):
        advice += " Earlier labels are used only with --label-delay, and two classes."
    yield Finding("history", None, observation, advice)


def _describe_repeats(sample: InspectionSample, name: str) -> str:
    counts = sample.table.columns[sample.table.names.index(name)].get_distinct().counts
    return (
        f"{quote_value(name)} is an id that repeats: {format_count(len(counts), 'value')} in "
        f"{format_count(int(counts.sum()), 'row')}{' sampled' if sample.sample_info else ''}."
    )


def _advise_on_split(training_set: TrainingSet, name: str) -> str:
    if training_set.dataset.times is not None:
        return "Later rows have the real mix of known and new ids, so both are evaluated."
    if name == training_set.entity_column:
        return (
            "Each id's rows stay on one side of any split. If new rows will have the same "
            "ids, pass --group none."
        )
    return f"If new rows will have only new ids, pass {format_flag('--group', name)}."


def _suggest_history(names: Sequence[str], options: ColumnOptions, has_time_unit: bool) -> Finding:
    flags = tuple(argument for name in names for argument in ("--entity", name))
    advice = f"Pass {shlex.join(flags)} to learn from them; predict then needs --history."
    if options.label_delay is None:
        example = "such as 7d" if has_time_unit else "in the time column's units"
        advice += f" Add --label-delay, {example}, to use earlier labels too."
    observation = (
        f"Earlier rows with the same {' or '.join(map(quote_value, names))} may predict the label."
    )
    return Finding("history", None, observation, advice, flags)
