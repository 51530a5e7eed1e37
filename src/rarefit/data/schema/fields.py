"""Construction of a column's `Field` from its type and role."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.text import TextLookup, merge_spellings
from rarefit.data.parsers.units import PERCENT
from rarefit.data.schema import numeric_codes, targets
from rarefit.data.schema.column_errors import ColumnError, build_missing_hint, list_invalid_values
from rarefit.data.schema.column_names import is_version_name
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.schema import Field
from rarefit.data.schema.timestamps import add_timestamp_statistics
from rarefit.data.schema.type_inference import parse_column
from rarefit.data.schema.unit_matching import check_percent_scale, measure_magnitudes
from rarefit.data.table.table import Table
from rarefit.messages import quote_value


def build_field(
    table: Table,
    column_index: int,
    column_type: ColumnType,
    role: str | None,
    is_kind_explicit: bool,
) -> Field:
    """Return the schema entry of a column.

    If `role` is None, the column becomes a feature unless it is empty, and `column_type.error`
    is raised. `is_kind_explicit` is whether the user set the kind.
    """
    name, kind, parse_format = table.names[column_index], column_type.kind, column_type.parse_format
    field = Field(name, kind, role or "feature", status_words=parse_format.status_words)
    if kind == "numeric":
        field = replace(
            field,
            decimal=parse_format.decimal or ".",
            unit=parse_format.unit,
            coerces_invalid=parse_format.coerces_invalid,
            has_ranges=parse_format.has_ranges,
        )
    elif kind == "date":
        field = replace(field, date_order=parse_format.order, century=parse_format.century)
    if role is not None:
        is_text = column_type.error is not None or (role == "id" and kind == "categorical")
        return replace(field, kind="text") if is_text else field
    if column_type.error is not None:
        raise column_type.error
    if kind == "text":
        return replace(field, role="text")
    if column_type.is_numeric_code:
        return _build_code_field(table, column_index)
    if kind == "categorical":
        return _build_categorical_field(table, column_index, keep_spellings=is_kind_explicit)

    values = parse_column(table, column_index, kind, parse_format).values
    if len(values) and np.isnan(values[0]) and np.isnan(values).all():
        return replace(field, role="ignored")
    if kind == "date":
        is_time_of_day = parse_format == TIME_OF_DAY
        return field if is_time_of_day else add_timestamp_statistics(table, column_index, field)
    if parse_format.has_ranges:
        # Without magnitudes, numbers that have no unit are accepted, as they were in training.
        is_unitless = table.columns[column_index].get_patterns().find_unitless(field.decimal)
        has_unitless = (np.abs(values[is_unitless]) > 0).any()
        return field if has_unitless else replace(field, magnitudes=measure_magnitudes(values))
    may_be_categorical = not (is_kind_explicit or parse_format.unit)
    if may_be_categorical and is_version_name(name):  # version 1.1 is not version 1.10
        return _build_categorical_field(table, column_index, keep_spellings=True)
    if may_be_categorical and numeric_codes.are_codes(name, values):
        return _build_code_field(table, column_index)
    if field.unit == PERCENT:
        check_percent_scale(table, column_index, field, values)
    return replace(
        field,
        is_below_thousand=field.decimal == "," and not (np.abs(values) >= 1000).any(),
        is_binary=_is_binary(values[:99]) and _is_binary(values),  # the prefix is a fast rejection
        magnitudes=measure_magnitudes(values),
    )


def _is_binary(values: Floats) -> bool:
    return not ((values != 0) & (values != 1) & ~np.isnan(values)).any()


def _build_code_field(table: Table, column_index: int) -> Field:
    """Return a categorical feature of numbers, among which tokens such as NA are missing."""
    column = table.columns[column_index]
    categories = tuple(numeric_codes.list_code_categories(column))
    field = Field(table.names[column_index], "categorical", "feature", categories)
    has_tokens = not MISSING_TOKENS.isdisjoint(column.get_distinct().to_list())
    has_missing = has_tokens or bool(column.get_missing_mask().any())
    return replace(field, has_missing=has_missing, is_numeric_code=True)


def _build_categorical_field(table: Table, column_index: int, keep_spellings: bool) -> Field:
    """Return a categorical feature. Spelling variants are merged unless `keep_spellings`."""
    check_declared_values(table, column_index)
    column, name = table.columns[column_index], table.names[column_index]
    categories: Sequence[str] = table.dialect.get_attribute(column_index).values
    if not categories:
        counts = column.get_distinct().count_values()
        spellings = counts if keep_spellings else merge_spellings(counts)
        categories = targets.sort_labels(list(spellings))
    if not categories:
        return Field(name, "categorical", "ignored")
    has_missing = bool(column.get_missing_mask().any())
    return Field(name, "categorical", "feature", tuple(categories), has_missing=has_missing)


def check_declared_values(table: Table, column_index: int) -> None:
    """Raise ColumnError if a nominal attribute has a value that it does not declare."""
    attribute = table.dialect.get_attribute(column_index)
    if attribute.kind != "nominal":
        return
    distinct, lookup = table.columns[column_index].get_distinct(), TextLookup(attribute.values)
    texts = distinct.to_list()
    rows = np.flatnonzero(distinct.map_values([lookup.find(text) < 0 for text in texts], False))
    if len(rows):
        values = list_invalid_values(table, column_index, rows)
        raise ColumnError(
            f"{table.describe_row(rows[0])}: {quote_value(texts[distinct.codes[rows[0]]])} is not "
            f"among the values declared for {quote_value(table.names[column_index])}.",
            "Declare it.",
            build_missing_hint(values, len(values)) if values else "",
        )
