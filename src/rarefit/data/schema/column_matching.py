"""Matching of a schema's columns to those of a table, by name or by position."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

from rarefit.data.parsers.text import TextLookup, canonicalize_text, strip_separators
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import get_default_name
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, suggest_name
from rarefit.messages import format_count, format_list, quote_value

logger = logging.getLogger(__name__)

_MAX_LISTED_COLUMNS = 20


def match_columns(
    schema: Schema, table: Table, required_names: Collection[str] = ()
) -> dict[str, int]:
    """Return the index in `table` of each schema column that it has, by field name.

    Columns match by name or, if that fails and either file has no header, by position. Raise
    DataError if a required feature, or a column in `required_names`, is absent.
    """
    if schema.derived_features:
        return _match_with_derived_columns(schema, table, required_names)
    indices = _match_by_name(schema, table) if table.dialect.header else {}
    names = dict.fromkeys([*(field.name for field in schema.required_features), *required_names])
    absent_names = [name for name in names if name not in indices]
    if not absent_names:
        return indices
    if not (table.dialect.header and schema.header):
        return _match_by_position(schema, table)
    raise _build_absent_columns_error(table, absent_names, indices)


def _match_with_derived_columns(
    schema: Schema, table: Table, required_names: Collection[str]
) -> dict[str, int]:
    """Match a table whose last columns are the derived features, by their exact names."""
    last_indices = {name: index for index, name in enumerate(table.names)}
    names = [field.name for field in schema.derived_features]
    if absent_names := [name for name in names if name not in last_indices]:
        raise DataError(
            f"{table.source} lacks the model's history features, such as "
            f"{quote_value(absent_names[0])}, and this operation does not compute them."
        )
    indices = {name: last_indices[name] for name in names}
    input_table = replace(table, names=table.names[: min(indices.values())])
    return match_columns(schema.input_schema, input_table, required_names) | indices


def _match_by_name(schema: Schema, table: Table) -> dict[str, int]:
    """Match names, ignoring case and then separators. Ambiguous matches are omitted."""
    lookup, field_names = TextLookup(table.names), {field.name for field in schema.columns}
    get_normalized_indices = cache(lambda: _index_normalized_names(table.names))
    indices = {}
    for position, field in enumerate(schema.columns):
        index = lookup.find(field.name)
        if index < 0:
            index = get_normalized_indices().get(_normalize_name(field.name), -1)
        if index < 0 and field.name == get_default_name(position):
            index = lookup.find(f"Unnamed: {position}")  # the default name in pandas
        # If the schema has both "a" and "A", neither may match the other.
        if index >= 0 and (
            table.names[index] == field.name or table.names[index] not in field_names
        ):
            indices[field.name] = index
    match_counts = Counter(indices.values())
    return {name: index for name, index in indices.items() if match_counts[index] == 1}


def _normalize_name(name: str) -> str:
    return canonicalize_text(strip_separators(name))


def _index_normalized_names(names: Sequence[str]) -> dict[str, int]:
    """Return the column index by normalized name, omitting names that collide."""
    keys = [_normalize_name(name) for name in names]
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _match_by_position(schema: Schema, table: Table) -> dict[str, int]:
    column_count = len(table.names)
    fields = schema.match_by_position(column_count)
    if fields is None:
        subject = "the training file had" if table.dialect.header else "it has"
        widths = " or ".join(f"{width:,}" for width in schema.positional_widths[:2])
        raise DataError(
            f"{table.source} has {format_count(column_count, 'column')}, and {subject} no header.",
            f"To be matched by position it needs {widths}, in the training file's order.",
        )
    if table.dialect.header:
        logger.info("%s is matched by position: the training file had no header.", table.source)
    return {field.name: index for index, field in enumerate(fields)}


def _build_absent_columns_error(
    table: Table, absent_names: Sequence[str], indices: Mapping[str, int]
) -> DataError:
    unmatched = [name for index, name in enumerate(table.names) if index not in indices.values()]
    suggestion = suggest_name(absent_names[0], unmatched) if len(absent_names) == 1 else ""
    message = (
        f"{table.source} lacks {format_count(len(absent_names), 'column')} that the model needs: "
        f"{format_list(absent_names, _MAX_LISTED_COLUMNS)}.{suggestion}"
    )
    if indices:
        return DataError(message)
    return DataError(
        message,
        t"If its first line is data, pass {OptionRef('header', False)}.",
        t"If it has another delimiter, pass {OptionRef('delimiter')}.",
    )
