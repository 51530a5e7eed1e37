"""Resolve --entity, and the time column at which history features are computed."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarefit.data.schema.column_names import split_words
from rarefit.data.schema.explicit_roles import resolve_column_indices, resolve_entity_indices
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Field
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, UsageError
from rarefit.messages import format_list, quote_value
from rarefit.model_selection.entity_discovery import find_join_keys, find_repeating_entities
from rarefit.model_selection.time_detection import is_signup_name
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.training import row_structure
from rarefit.training.training_set import LabeledTable

logger = logging.getLogger(__name__)

_MAX_DETECTED_COUNT, _MAX_SUGGESTED_COUNT = 4, 3
_MIN_REPEAT_SHARE = 0.1
_MIN_CATEGORY_COUNT = 20
_CUTOFF_NAME = re.compile(r"\b(cut ?off|snapshot|as ?of)\b")
_ENTITY_OPTION, _RELATED_OPTION = OptionRef("entity"), OptionRef("related")


def check_history_options(columns: ColumnOptions, related: Sequence[Table]) -> None:
    """Raise UsageError if an option for related tables lacks the option that it depends on."""
    if related and not columns.entities:
        raise UsageError(
            t"{_RELATED_OPTION} needs {_ENTITY_OPTION}, the column to join on.",
            t"Name it, or pass {OptionRef('entity', 'auto')}.",
        )
    if columns.related_time and not related:
        raise UsageError(t"{OptionRef('related-time')} needs {_RELATED_OPTION}.")


def resolve_entities(
    labeled: LabeledTable, columns: ColumnOptions, related: Sequence[Table] = ()
) -> tuple[str, ...]:
    """Return the columns that --entity names, and with "auto" also the detected ones."""
    table = labeled.table
    if not columns.entities:
        return ()
    if table is None:
        raise UsageError(t"{_ENTITY_OPTION} needs a table with column names, not a matrix.")
    names = [table.names[index] for index in resolve_entity_indices(table, columns)]
    time = row_structure.select_time_column(labeled, columns)
    for role, name in ("target", labeled.schema.target), ("time", time and time.name):
        if name in names:
            raise UsageError(
                t"{quote_value(name or '')} is the {role} column, so it cannot be {_ENTITY_OPTION}."
            )
    if "auto" in columns.entities and "auto" not in table.names:
        excluded = _get_excluded_names(table, columns, time.name if time else None)
        for other in related:
            names += find_join_keys(table, labeled.schema, other, excluded)[:1]
        repeating = find_repeating_entities(
            table, labeled.schema, excluded, min_category_count=_MIN_CATEGORY_COUNT
        )
        if time and not (related and time.name in _list_cutoff_columns(labeled)):
            repeating = [entity for entity in repeating if entity.repeat_share >= _MIN_REPEAT_SHARE]
            # A category is more useful as a feature, which gets its positive rates too.
            keys = [entity for entity in repeating if entity.is_id] or repeating
            names += [entity.name for entity in keys[:_MAX_DETECTED_COUNT]]
        if not names:
            raise DataError(
                t"{OptionRef('entity', 'auto')} found no "
                t"{'repeating key' if time else 'time column'} in {table.source}.",
                t"Name the columns with {_ENTITY_OPTION} and {OptionRef('time')}, or omit both.",
            )
        logger.info("Entities: %s.", format_list(dict.fromkeys(names)))
    return tuple(dict.fromkeys(names))


def suggest_entities(labeled: LabeledTable, columns: ColumnOptions, time_column: str) -> list[str]:
    """Return the repeating ids that are worth passing to --entity."""
    kinds = {field.name: field.kind for field in labeled.schema.columns}
    if labeled.table is None or kinds.get(time_column) not in ("date", "numeric"):
        return []
    excluded = _get_excluded_names(labeled.table, columns, time_column)
    repeating = find_repeating_entities(labeled.table, labeled.schema, excluded)
    names = [entity.name for entity in repeating if entity.is_id and not entity.determined_by]
    return names[:_MAX_SUGGESTED_COUNT]


def _get_excluded_names(table: Table, columns: ColumnOptions, time_column: str | None) -> set[str]:
    indices = resolve_column_indices(table, [*columns.ignore, columns.weight])
    return {table.names[index] for index in indices} | ({time_column} if time_column else set())


def select_cutoff_column(labeled: LabeledTable, columns: ColumnOptions) -> ColumnOptions:
    """Set `columns.time` to the cutoff date of a snapshot table, unless the user has set it."""
    if columns.time is None and len(names := _list_cutoff_columns(labeled)) == 1:
        name, option = quote_value(names[0]), OptionRef("time")
        logger.info("Using the events before %s; %s overrides this.", name, option)
        return replace(columns, time=names[0])
    return columns


def _list_cutoff_columns(labeled: LabeledTable) -> list[str]:
    """Return the dates that are named as a cutoff, or else the constant ones.

    A constant date beside the date of an event may be that of the export, and is not listed.
    """
    dates = {
        field.name: labeled.dataset.x.raw[:, index]
        for index, field in enumerate(labeled.schema.features)
        if field.kind == "date"
    }
    if named := [name for name in dates if _CUTOFF_NAME.search(" ".join(split_words(name)))]:
        return named
    time = row_structure.select_time_column(labeled, ColumnOptions())
    if time and not is_signup_name(time.name):
        return []
    return [name for name, days in dates.items() if np.ptp(days) == 0]


def exclude_entity_columns(
    labeled: LabeledTable, columns: ColumnOptions, entities: Sequence[str]
) -> LabeledTable:
    """Turn the `entities` into ids, whose values no model stores, unless --feature names them."""
    names = set(entities) - set(row_structure.resolve_explicit_features(labeled, columns))

    def convert_to_id(field: Field) -> Field:
        if field.name not in names or field.role not in ("feature", "text"):
            return field
        kind = "numeric" if field.kind == "numeric" or field.is_numeric_code else "text"
        role = "ignored" if field.is_personal else "id"
        return Field(field.name, kind, role, decimal=field.decimal, is_personal=field.is_personal)

    schema = replace(labeled.schema, columns=tuple(map(convert_to_id, labeled.schema.columns)))
    is_retained = np.array([name not in names for name in labeled.schema.feature_names], np.bool_)
    x = FeatureMatrix(labeled.dataset.x.raw[:, is_retained], schema.cardinalities)
    return replace(labeled, schema=schema, dataset=replace(labeled.dataset, x=x))
