"""Checks of how rows relate to each other: time, entities, sort order and duplicates."""

from collections.abc import Iterator, Sequence

import numpy as np

from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.provenance import select_original_rows
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.messages import format_count, quote_value
from rarefit.model_selection.duplicates import group_duplicates, hash_rows
from rarefit.model_selection.entity_detection import encode_keys
from rarefit.training.label_delay import describe_immature_rows
from rarefit.training.preparation import detect_row_structure
from rarefit.workflows.inspect.entity_checks import check_entities, prepare_history_candidates
from rarefit.workflows.inspect.findings import Finding, format_flag
from rarefit.workflows.inspect.sample import InspectionSample

# Rows count as sorted if a random order would change class this many times more often,
_SORTED_CHANGE_RATIO = 20
# and at least this many more times than a sorted order does.
_MIN_EXCESS_CHANGES = 4


def check_row_structure(
    sample: InspectionSample, options: ColumnOptions, related: Sequence[Table]
) -> Iterator[Finding]:
    """Report the time column, time proxies, immature labels and entities, as `train` finds them."""
    if sample.labeled_table is None:
        return
    training_set = None
    if options.entities:
        try:
            training_set = prepare_history_candidates(sample.labeled_table, options, related)
        except DataError as error:
            observation = error.message[0].upper() + error.message[1:]
            yield Finding("no_history", None, observation, error.hint)
    training_set = training_set or detect_row_structure(sample.labeled_table, options)
    time_column, has_times = training_set.time_column, training_set.dataset.times is not None
    if time_column and options.time is None:
        if has_times:
            advice = "Models are evaluated by walk-forward validation; --time none overrides this."
        else:
            advice = "Too few periods have both classes, so models are evaluated on shuffled rows."
        observation = f"{quote_value(time_column)} is the time column."
        yield Finding("time", time_column, observation, advice)
    for name in training_set.time_proxies:
        yield Finding(
            "time_proxy",
            name,
            f"{quote_value(name)} is a proxy for time, so new rows will have unseen values.",
            f"It is not used as a feature; {format_flag('--feature', name)} overrides this.",
        )
    if training_set.immature_row_count:
        yield Finding("immature_labels", time_column, *describe_immature_rows(training_set))
    yield from check_entities(sample, training_set, options)


def check_row_order(sample: InspectionSample) -> Iterator[Finding]:
    """Report rows that are sorted by class, by counting class changes between adjacent rows."""
    y = sample.y[(sample.y >= 0) & select_original_rows(sample.table)]
    class_fractions = np.bincount(y) / max(len(y), 1)
    change_count = np.count_nonzero(np.diff(y))
    changes_if_random = len(y) * (1 - (class_fractions**2).sum())
    changes_if_sorted = np.count_nonzero(class_fractions) - 1
    if changes_if_random < changes_if_sorted + _MIN_EXCESS_CHANGES:
        return
    if change_count <= max(changes_if_sorted, changes_if_random / _SORTED_CHANGE_RATIO):
        order = "sorted" if change_count == changes_if_sorted else "almost sorted"
        yield Finding(
            "sorted",
            sample.schema.target,
            f"The rows are {order} by class.",
            "rarefit shuffles its own folds, but never split this file by position, and "
            "--ignore any column that follows the order of the rows.",
        )


def check_duplicates(sample: InspectionSample, entities: Sequence[str]) -> Iterator[Finding]:
    """Report rows with equal features, text and `entities`: conflicts if their labels differ."""
    if not sample.feature_values:
        return
    table = sample.table
    rows = np.flatnonzero(select_original_rows(table))
    names = [*entities, *(field.name for field in sample.schema.text_fields)]
    keys = [encode_keys(table, table.names.index(name), np.arange(len(table))) for name in names]
    row_hashes = hash_rows(np.empty((len(table), 0)), *sample.feature_values, *keys)
    groups = group_duplicates(row_hashes[rows])[0]
    group_sizes = np.bincount(groups)
    is_repeated = group_sizes[groups] > 1
    rows, groups = rows[is_repeated], groups[is_repeated]
    y = sample.y[rows]
    group_and_label = groups * (len(sample.class_counts) + 1) + y + 1
    _, first_indices = np.unique(group_and_label, return_index=True)
    if duplicate_count := len(rows) - len(first_indices):
        first_duplicate = np.setdiff1d(rows, rows[first_indices])[0]
        yield Finding(
            "duplicates",
            None,
            f"{format_count(duplicate_count, 'row is a duplicate', 'rows are duplicates')}"
            f"{sample.sampling_note}, with the features and label of an earlier one "
            f"(first {_locate_row(table, first_duplicate)}).",
            "Duplicates stay on one side of any split. If they are accidental, remove them.",
        )
    labels_per_group = np.bincount(
        groups[first_indices][y[first_indices] >= 0], minlength=len(group_sizes)
    )
    conflicting_rows = rows[(labels_per_group[groups] > 1) & (y >= 0)]
    if len(conflicting_rows):
        yield Finding(
            "conflicting_labels",
            sample.schema.target,
            f"{format_count(len(conflicting_rows), 'row')}{sample.sampling_note} are identical to "
            f"a row with a different label (first {_locate_row(table, conflicting_rows[0])}).",
            "No model can predict them all correctly: check the labels, or add a column that "
            "distinguishes them.",
        )


def _locate_row(table: Table, row: int) -> str:
    if table.get_origin().file_indices is None:
        return f"on line {table.lines[row]}"
    return f"in {table.describe_row(row)}"
