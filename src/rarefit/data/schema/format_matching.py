"""Detection of the number and date formats in a file to be scored, from its first rows.

Throughout, `indices` maps a field name to its column index in the table.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rarefit.data.parsers import units
from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.parse_format import ParseFormat
from rarefit.data.schema import quantities
from rarefit.data.schema.date_order import find_possible_orders
from rarefit.data.schema.decimal_marks import infer_decimal_mark
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.schema.type_inference import find_consensus, sample_cells
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.messages import format_list

logger = logging.getLogger(__name__)

_HEAD_ROW_COUNT = 200
# Another date order replaces the training order only if this many dates are invalid in the latter.
_MIN_INVALID_COUNT, _MIN_INVALID_SHARE = 5, 0.25


def match_number_formats(
    schema: Schema, table: Table, indices: Mapping[str, int]
) -> tuple[dict[str, ParseFormat], set[str]]:
    """Return each numeric feature's format, and the names with no evidence of a decimal mark.

    The precedence is: the user's option, the column's cells, the other columns, the training file.
    """
    dialect = table.dialect
    fields = [
        field for field in schema.features if field.kind == "numeric" and not field.has_ranges
    ]
    untyped_names = {
        field.name
        for field in fields
        if dialect.get_attribute(indices[field.name]).kind != "numeric"
    }
    detected_marks = {
        field.name: dialect.decimal or infer_decimal_mark(_take_head(table, indices[field.name]))
        for field in fields
        if field.name in untyped_names
        and (dialect.decimal or _may_have_other_mark(table, indices[field.name], field))
    }
    consensus_mark = find_consensus(detected_marks.values())
    has_mixed_training_marks = len({field.decimal for field in fields}) > 1
    has_same_delimiter = not dialect.traits.is_delimited or dialect.delimiter == schema.delimiter
    uses_training_marks = has_same_delimiter and schema.is_decimal_known
    delimiter_mark = "." if dialect.delimiter == "," else ""
    formats = {}
    for field in fields:
        default_mark = field.decimal if uses_training_marks else delimiter_mark
        if not (has_mixed_training_marks and uses_training_marks):
            default_mark = consensus_mark or default_mark
        decimal = detected_marks.get(field.name) or default_mark
        formats[field.name] = replace(
            field.parse_format, decimal=decimal if field.name in untyped_names else "."
        )
    legacy_names = {field.name for field in fields if not field.magnitudes}
    _update_units(table, indices, formats, legacy_names)
    for field in schema.features:
        if field.has_ranges:
            is_typed = dialect.get_attribute(indices[field.name]).kind == "numeric"
            decimal = "." if is_typed else dialect.decimal or field.decimal
            formats[field.name] = replace(field.parse_format, decimal=decimal)
    assumed_names = {
        name for name in untyped_names if not (consensus_mark or detected_marks.get(name))
    }
    return formats, assumed_names


def _may_have_other_mark(table: Table, column_index: int, field: Field) -> bool:
    """Return False in the common case, which skips detection: plain numbers, as in training."""
    if field.decimal != "." or table.dialect.delimiter != ",":
        return True
    return table.columns[column_index].parse_plain_numbers() is None


def _update_units(
    table: Table,
    indices: Mapping[str, int],
    formats: dict[str, ParseFormat],
    legacy_names: set[str],
) -> None:
    """Set, in `formats`, the unit of each column that had none in training but has one now.

    `UnitMatcher` checks the scale. It cannot for `legacy_names`, the fields of bundle formats 1
    and 2, which store no magnitudes; those get a warning.
    """
    new_unit_names, fraction_names = [], []
    for name, parse_format in formats.items():
        if (values := table.columns[indices[name]].parse_plain_numbers()) is not None:
            head = np.abs(values[:_HEAD_ROW_COUNT])
            if parse_format.unit == units.PERCENT and (head % 1 > 0).any() and not (head > 1).any():
                fraction_names.append(name)
        elif not parse_format.unit:
            column = _take_head(table, indices[name])
            sample = sample_cells(column)
            if quantities.are_durations(sample):
                unit = units.DURATION
            else:
                unit = quantities.infer_unit(column, parse_format.decimal, sample)
            formats[name] = replace(parse_format, unit=unit)
            if unit:
                new_unit_names.append(name)
    if names := [name for name in new_unit_names if name in legacy_names]:
        logger.warning(
            "Training had no unit in %s, so the numbers are not rescaled: 12%% is 12.",
            format_list(names),
        )
    if names := [name for name in fraction_names if name in legacy_names]:
        logger.warning(
            "Training had percent signs in %s, so 0.25 there is 0.25%%. If these are fractions, "
            "multiply them by 100.",
            format_list(names),
        )


def match_date_formats(
    schema: Schema, table: Table, indices: Mapping[str, int]
) -> dict[str, ParseFormat]:
    """Return each date feature's format.

    The century is always the model's. So is the order, unless the user set one or the cells
    clearly have another.
    """
    fields = [
        field
        for field in schema.features
        if field.kind == "date" and field.parse_format != TIME_OF_DAY
        if not table.dialect.get_attribute(indices[field.name]).pattern
    ]
    columns = {
        field.name: _take_head(table, indices[field.name], field.status_words) for field in fields
    }
    possible_orders = {name: find_possible_orders(column) for name, column in columns.items()}
    detected_orders = {
        field.name: _detect_other_order(
            columns[field.name], possible_orders[field.name], field.date_order
        )
        for field in fields
    }
    explicit_order = table.dialect.date_order
    changed_fields = [
        field
        for field in fields
        if field.date_order and detected_orders[field.name] and not explicit_order
    ]
    if changed_fields:
        logger.warning(
            "The dates in %s are read as %s, though training had %s; --date-order overrides this.",
            format_list(field.name for field in changed_fields),
            detected_orders[changed_fields[0].name],
            changed_fields[0].date_order,
        )
    replaced_orders = {field.date_order for field in changed_fields}
    consensus_order = find_consensus(detected_orders.values())
    formats = {}
    for field in fields:
        order = detected_orders[field.name]
        follows_consensus = not field.date_order or field.date_order in replaced_orders
        if not order and follows_consensus and consensus_order in possible_orders[field.name]:
            order = consensus_order
        if explicit_order and (
            explicit_order != "ymd" or columns[field.name].parse_date_parts().has_short_year.any()
        ):
            order = explicit_order
        formats[field.name] = replace(field.parse_format, order=order or field.date_order)
    return formats


def _detect_other_order(
    column: Column, possible_orders: tuple[str, ...], training_order: str
) -> str:
    """Return the order that the cells require instead of `training_order`, or "" if none."""
    if not training_order:
        return possible_orders[0] if len(possible_orders) == 1 else ""
    parts = column.parse_date_parts()
    valid_orders = [
        order for order in possible_orders if not len(column.parse_dates(order).invalid_indices)
    ]
    if len(valid_orders) != 1:
        return ""
    if training_order == "ymd" and not parts.has_short_year.any():
        return valid_orders[0]
    invalid_count = len(parts.to_days(training_order, 1900).invalid_indices)
    min_count = max(_MIN_INVALID_COUNT, _MIN_INVALID_SHARE * parts.is_order_dependent.sum())
    return valid_orders[0] if invalid_count >= min_count else ""


def _take_head(table: Table, column_index: int, status_words: tuple[str, ...] = ()) -> Column:
    column = table.columns[column_index]
    head = column.take(np.arange(min(len(column), _HEAD_ROW_COUNT)))  # the rest stays unformatted
    return Column(head.cells, column.missing_tokens + status_words)
