"""Turn a LabeledTable into a TrainingSet: check for target leakage and detect row structure."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarefit.data.schema.inference import infer_columns
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef
from rarefit.messages import format_count, format_list, quote_value
from rarefit.model_selection.splits import drop_times, make_validation_splits
from rarefit.training import row_structure
from rarefit.training.history import entities as history_entities
from rarefit.training.label_delay import (
    apply_label_delay,
    describe_immature_rows,
    describe_label_delay,
)
from rarefit.training.leakage import Leak, check_leaks, find_leaks
from rarefit.training.training_set import LabeledTable, TrainingSet

logger = logging.getLogger(__name__)

# Minority rows in the walk-forward test periods, without which a detected time column is not used.
_MIN_TESTED_MINORITY_COUNT = 10


def prepare_training_set(
    labeled: LabeledTable,
    columns: ColumnOptions,
    *,
    uses_validation: bool = True,
    allow_separation: bool = False,
    related: Sequence[Table] = (),
) -> TrainingSet:
    """Raise DataError on target leakage, then detect the row structure and log what it excludes.

    See `detect_row_structure` for `uses_validation`, and `check_leaks` for `allow_separation`.
    With `columns.entities`, the result also has candidate history features, from the table's own
    rows and from the `related` tables. They are added last, so that no detection sees them.
    """
    history_entities.check_history_options(columns, related)
    entities = history_entities.resolve_entities(labeled, columns, related)
    if entities:
        columns = history_entities.select_cutoff_column(labeled, columns) if related else columns
        labeled = history_entities.exclude_entity_columns(labeled, columns, entities)
    check_leaks(detect_leakage(labeled, columns), allow_separation=allow_separation)
    training_set = detect_row_structure(
        labeled, columns, uses_validation=uses_validation, entities=entities
    )
    if proxies := training_set.time_proxies:
        logger.info(
            "Not learning from %s, which will have new values in later rows; %s overrides this.",
            format_list(proxies),
            OptionRef("feature", proxies[0]),
        )
    if training_set.immature_row_count:
        logger.warning("%s %s", *describe_immature_rows(training_set))
    if training_set.redundant_row_count:
        logger.warning(
            "%s seems to have been exported twice, or oversampled with duplicates: "
            "%s an earlier one.",
            training_set.source,
            format_count(training_set.redundant_row_count, "row repeats", "rows repeat"),
        )
    if not entities:
        return training_set
    from rarefit.training.history.features import add_history_candidates

    return add_history_candidates(training_set, labeled, columns, entities, related)


def prepare_evaluation_set(labeled: LabeledTable, columns: ColumnOptions) -> TrainingSet:
    """Prepare rows that only evaluate existing predictions: apply an explicit --label-delay."""
    if columns.label_delay is None or labeled.table is None:
        return TrainingSet.from_labeled_table(labeled)
    # `labeled.schema` may be that of a saved model, whose columns are not this table's.
    table_schema = infer_columns(labeled.table, columns).schema
    time = row_structure.select_time_column(replace(labeled, schema=table_schema), columns)
    labeled = row_structure.add_times(labeled, time)
    labeled, delay = apply_label_delay(labeled, time, columns.label_delay)
    evaluation_set = TrainingSet.from_labeled_table(
        replace(labeled, dataset=replace(labeled.dataset, times=None)),
        time_column=time.name if time else None,
        label_delay=delay.text,
        immature_row_count=delay.immature_row_count,
    )
    if delay.immature_row_count:
        logger.warning("%s %s", *describe_immature_rows(evaluation_set))
    return evaluation_set


def detect_leakage(labeled: LabeledTable, columns: ColumnOptions) -> list[Leak]:
    """Find target leakage in the original rows, except in features that --feature names."""
    original = row_structure.add_text_features(labeled).drop_synthetic_rows()
    explicit_features = row_structure.resolve_explicit_features(labeled, columns)
    leaks = find_leaks(original.reweighted_dataset, original.schema, explicit_features)
    if any(field.status_words for field in original.schema.features):
        statuses = row_structure.replace_with_statuses(original)
        skipped = [*explicit_features, *(name for leak in leaks for name in leak.columns)]
        leaks += find_leaks(statuses.reweighted_dataset, statuses.schema, skipped)
    return leaks


def detect_row_structure(
    labeled: LabeledTable,
    columns: ColumnOptions,
    *,
    uses_validation: bool = True,
    entities: Sequence[str] = (),
) -> TrainingSet:
    """Detect the time column and the label delay, and encode the text columns.

    If validation rows will be held out (`uses_validation`), also detect duplicates and entities,
    and choose between walk-forward and shuffled splits. `entities` are the keys of history
    features, which distinguish otherwise equal rows and replace entity effects.
    """
    time = row_structure.select_time_column(labeled, columns)
    labeled = row_structure.add_times(labeled, time)
    labeled, proxies, turnover = row_structure.exclude_time_proxies(labeled, time, columns)
    labeled = row_structure.add_text_features(labeled)
    labeled, delay = apply_label_delay(labeled, time, columns.label_delay)
    time_column = time.name if time else None
    redundant_row_count, entity_column, entity_key_column = 0, None, None
    if uses_validation:
        labeled, redundant_row_count = row_structure.mark_duplicates(labeled, time_column, entities)
        labeled, entity_column, entity_key_column = row_structure.add_entities(labeled, columns)
        if entities:
            labeled = replace(labeled, dataset=replace(labeled.dataset, entity_keys=None))
            entity_key_column = None
    training_set = TrainingSet.from_labeled_table(
        labeled,
        time_column=time_column,
        time_unit_seconds=time.unit_seconds if time else None,
        time_epoch_day=time.epoch_day if time else None,
        time_proxies=proxies,
        turnover_columns=turnover,
        label_delay=delay.text,
        label_delay_inferred=delay.is_inferred,
        immature_row_count=delay.immature_row_count,
        redundant_row_count=redundant_row_count,
        entity_column=entity_column,
        entity_key_column=entity_key_column,
    )
    return _choose_split_strategy(training_set, columns) if uses_validation else training_set


def _choose_split_strategy(training_set: TrainingSet, columns: ColumnOptions) -> TrainingSet:
    """Keep the times only if walk-forward validation would test enough minority rows.

    An inferred label delay and a detected time column are dropped, in that order. If the user
    set them, one tested minority row is enough, and none is an error.
    """
    tested_count = _count_tested_minority_rows(training_set)
    if training_set.label_delay_inferred and tested_count < _MIN_TESTED_MINORITY_COUNT:
        dataset = replace(training_set.dataset, label_delay=0.0)
        training_set = replace(training_set, dataset=dataset, label_delay="0")
        tested_count = _count_tested_minority_rows(training_set)
    if tested_count >= _MIN_TESTED_MINORITY_COUNT:
        return training_set
    has_delay = bool(training_set.dataset.label_delay)
    if tested_count and (columns.time or has_delay):
        _warn_of_small_validation_set(training_set, tested_count)
        return training_set
    times = training_set.dataset.times
    if columns.entities and times is not None and np.ptp(times) == 0:  # a single cutoff date
        dataset = replace(drop_times(training_set.dataset), label_delay=0.0)
        return replace(training_set, dataset=dataset, is_snapshot=True)
    if columns.entities and not has_delay:  # the time column still orders the history
        return replace(training_set, dataset=drop_times(training_set.dataset))
    time_name = quote_value(training_set.time_column or "")
    problem = f"{training_set.source} cannot be split by {time_name}"
    time_option, group_option = OptionRef("time"), OptionRef("group")
    if has_delay:
        raise DataError(
            f"{problem} with a gap of {training_set.label_delay} and more than one class on "
            "each side.",
            t"Train on a longer period, or check {OptionRef('label-delay')}, {time_option} and "
            t"{group_option}.",
        )
    if training_set.time_column and columns.time:
        raise DataError(
            f"{problem} with more than one class on each side.",
            t"Earlier and later rows both need the rare class: check {time_option} and "
            t"{group_option}.",
        )
    return replace(training_set, dataset=drop_times(training_set.dataset))


def _count_tested_minority_rows(training_set: TrainingSet) -> int:
    dataset = training_set.drop_synthetic_rows().dataset
    is_minority = dataset.y != dataset.class_counts.argmax()
    return sum(int(split.test[is_minority].sum()) for split in make_validation_splits(dataset))


def _warn_of_small_validation_set(training_set: TrainingSet, minority_count: int) -> None:
    group = training_set.schema.group
    logger.warning(
        "The later half by %s has only %s%s, so the metrics are imprecise. %s",
        quote_value(training_set.time_column or ""),
        format_count(minority_count, "rare row"),
        f" of a new {quote_value(group)}" if group else "",
        "Omit --group to evaluate on all later rows, or --time to evaluate on all groups."
        if group
        else "With --time none, all rows are evaluated.",
    )


def describe_validation(training_set: TrainingSet) -> str:
    """Describe how rows are held out and why, as a phrase that follows "Held out"."""
    dataset, group = training_set.dataset, training_set.schema.group
    time_name = training_set.time_column and quote_value(training_set.time_column)
    delay_clause = describe_label_delay(training_set)
    if splits := make_validation_splits(dataset):
        assert dataset.times is not None
        test_share = np.mean(dataset.times >= dataset.times[splits[0].test].min())
        exclusion = f", except those of a known {quote_value(group)}" if group else ""
        return (
            f"the latest {test_share:.0%} of the rows by {time_name}{exclusion}, in walk-forward "
            f"validation, because new rows will come later, {delay_clause}"
        )
    grouping = ""
    if entity := training_set.entity_column:
        grouping = f", keeping each {quote_value(entity)} together, because its rows are correlated"
    elif dataset.has_entity_groups:
        grouping = f", keeping each {quote_value(group) if group else 'group'} together, as asked"
    elif dataset.duplicate_groups is not None:
        grouping = ", keeping the duplicates of each record together"
    ordering = ""
    if training_set.is_snapshot:
        return f"rows at random{grouping}, because they all have the same {time_name}"
    if time_name:
        new_group = f" of a new {quote_value(group)}" if group else ""
        ordering = f"; by {time_name}, too few of the later rows are rare ones{new_group}"
    elif not grouping:
        ordering = ", treating them as independent and unordered"
    return f"rows at random{grouping}{ordering}, {delay_clause}"
