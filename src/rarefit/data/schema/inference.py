"""Inference of a schema from a table and the user's column options."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import CategoryLookup
from rarefit.data.schema import targets
from rarefit.data.schema.column_errors import ColumnError, combine_errors
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.diagnostics import log_schema
from rarefit.data.schema.explicit_roles import (
    build_conflict_error,
    resolve_column_indices,
    resolve_entity_indices,
    resolve_explicit_kinds,
    resolve_explicit_roles,
    resolve_target_index,
)
from rarefit.data.schema.fields import build_field, check_declared_values
from rarefit.data.schema.id_detection import find_id_columns
from rarefit.data.schema.label_types import infer_label_type
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.personal import find_personal_columns
from rarefit.data.schema.provenance import find_synthetic_rows_by_id, select_original_rows
from rarefit.data.schema.repeating_ids import select_code_ids
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.schema.type_inference import infer_column_types
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, Text
from rarefit.messages import format_count, format_list, quote_value

_DEFAULT_OPTIONS = ColumnOptions()


@dataclass(frozen=True, eq=False)
class SampleInfo:
    """Facts about the whole input, for a table that is a sample of it."""

    row_indices: Ints  # the index in the input of each sampled row
    target_index: int | None
    label_counts: Mapping[str, int]  # the input's row count by spelling of a label


@dataclass(frozen=True, eq=False)
class SchemaInference:
    """A schema with the intermediate results of its inference. Integer keys are column indices."""

    schema: Schema
    column_types: list[ColumnType]
    errors: dict[int, ColumnError]  # of unreadable features, which the schema ignores
    roles: dict[int, str]  # of the columns that are excluded from the features
    label_counts: dict[str, int]  # the row count by label


def infer_schema(
    table: Table,
    options: ColumnOptions = _DEFAULT_OPTIONS,
    *,
    require_target: bool = True,
    allow_tie: bool = False,
    classes: Sequence[str] | None = None,
    sample_info: SampleInfo | None = None,
    quiet: bool = False,
) -> Schema:
    """Infer each column's kind and role, and the classes. Log the decisions unless `quiet`.

    Unless `require_target`, an ambiguous target, a single class or no features is not an error.
    With `allow_tie`, neither are two classes of equal size. Pass `classes` if the labels are not
    in `table`, and a `SampleInfo` if `table` is a sample.
    """
    inference = infer_columns(table, options, require_target, allow_tie, classes, sample_info)
    schema = inference.schema
    if inference.errors:
        raise combine_errors(list(inference.errors.values()), table.source)
    if not quiet:
        log_schema(
            table,
            schema,
            inference.label_counts,
            inference.column_types,
            inference.roles,
            resolve_column_indices(table, [options.weight]),
        )
    if require_target and not (schema.features or schema.text_fields or options.entities):
        raise _build_no_features_error(schema, table.source)
    return schema


def infer_columns(
    table: Table,
    options: ColumnOptions,
    require_target: bool = False,
    allow_tie: bool = False,
    classes: Sequence[str] | None = None,
    sample_info: SampleInfo | None = None,
) -> SchemaInference:
    """Do the work of `infer_schema`, without logging. Column errors are returned, not raised."""
    if require_target and not len(table):
        raise DataError(f"{table.source} has no rows.")
    explicit_roles = resolve_explicit_roles(table, options)
    roles = {index: role for index, role in explicit_roles.items() if role != "time"}
    target_index = None
    if classes is None:
        target_index = (
            sample_info.target_index
            if sample_info
            else resolve_target_index(table, options, require_target)
        )
    label_counts: dict[str, int] = {}
    if target_index is not None:
        roles[target_index] = "target"
        label_counts = _count_target_labels(
            table, options, target_index, sample_info, require_target
        )

    kinds = resolve_explicit_kinds(table, options, target_index)
    forced_features = set(resolve_column_indices(table, options.feature))
    if target_index in forced_features:
        raise build_conflict_error(table.names[target_index], "the target", "feature")
    column_types = infer_column_types(table, kinds)

    unassigned = [index for index in range(len(column_types)) if index not in roles]
    id_indices, passthrough_indices = find_id_columns(
        table,
        column_types,
        [index for index in unassigned if index not in kinds],
        forced_features,
        has_other_features=any(index in kinds for index in unassigned),
        row_indices=sample_info.row_indices if sample_info else None,
    )
    numeric_indices = [index for index, kind in kinds.items() if kind == "numeric"]
    personal_indices = find_personal_columns(table, column_types, {target_index, *numeric_indices})
    entity_indices = resolve_entity_indices(table, options)
    code_indices = [
        index
        for index in select_code_ids(
            table, column_types, id_indices, personal_indices, target_index
        )
        if index not in entity_indices
    ]
    passthrough_indices += code_indices
    roles |= {index: "id" for index in id_indices if index not in code_indices}
    for index in code_indices:
        column_types[index] = ColumnType(
            "categorical", is_numeric_code=column_types[index].kind == "numeric"
        )

    for index in personal_indices - roles.keys():
        if index not in forced_features and index not in kinds:
            roles[index] = "ignored"
        elif column_types[index].kind == "numeric":  # split thresholds would reveal its values
            column_types[index], kinds[index] = ColumnType("categorical"), "categorical"

    for index in set(entity_indices) - forced_features:
        roles.setdefault(index, "ignored" if index in personal_indices else "id")

    fields, errors = _build_fields(table, column_types, roles, kinds)
    for index in {*passthrough_indices, *personal_indices}:
        fields[index] = replace(
            fields[index],
            is_passthrough=index in passthrough_indices,
            is_personal=index in personal_indices,
        )
    if target_index is not None:
        check_declared_values(table, target_index)
        fields[target_index] = replace(fields[target_index], categories=tuple(label_counts))
        classes = targets.order_classes(
            _count_original_labels(table, fields, target_index, label_counts),
            options.positive if len(label_counts) > 1 else None,
            table.names[target_index],
            allow_tie or not require_target,
        )
    schema = _build_schema(table, fields, tuple(classes or ()), target_index)
    return SchemaInference(schema, column_types, errors, roles, label_counts)


def _count_target_labels(
    table: Table,
    options: ColumnOptions,
    target_index: int,
    sample_info: SampleInfo | None,
    require_two_classes: bool,
) -> dict[str, int]:
    """Validate the target, and return the row count by label in the whole input."""
    is_categorical = target_index in resolve_column_indices(table, options.categorical)
    targets.check_target(table, target_index, is_categorical)
    spelling_counts = sample_info.label_counts if sample_info else None
    counts = targets.count_labels(table, target_index, spelling_counts)
    if len(counts) < 2 and require_two_classes:
        description = f"only the label {format_list(counts)}" if counts else "no labels"
        raise DataError(
            f"the target {quote_value(table.names[target_index])} has {description}, "
            "and there must be two classes or more.",
            targets.TARGET_HINT,
        )
    return counts


def _build_fields(
    table: Table,
    column_types: Sequence[ColumnType],
    roles: Mapping[int, str],
    explicit_kind_indices: Collection[int],
) -> tuple[list[Field], dict[int, ColumnError]]:
    """Return a field for each column, and the errors of those that are ignored as unreadable."""
    fields, errors = [], {}
    for index, column_type in enumerate(column_types):
        is_kind_explicit = index in explicit_kind_indices
        try:
            field = build_field(table, index, column_type, roles.get(index), is_kind_explicit)
        except ColumnError as error:
            errors[index], field = error, Field(table.names[index], "text", "ignored")
        fields.append(field)
    return fields, errors


def _count_original_labels(
    table: Table, fields: Sequence[Field], target_index: int, label_counts: dict[str, int]
) -> dict[str, int]:
    """Return `label_counts` without the rows from `resample`, which can swap the minority class."""
    is_original = select_original_rows(table)
    codes = table.columns[target_index].get_distinct().codes
    labeled_rows = np.flatnonzero(codes >= 0)
    id_indices = [index for index, field in enumerate(fields) if field.role == "id"]
    is_original[labeled_rows] &= ~find_synthetic_rows_by_id(
        table, id_indices, labeled_rows, codes[labeled_rows].astype(np.int64)
    )
    if is_original.all():
        return label_counts
    subset_counts = targets.count_labels(table.take(is_original), target_index)
    # An absent label has the index -1, and so the appended count of 0.
    lookup, counts = CategoryLookup(list(subset_counts)), [*subset_counts.values(), 0]
    original_counts = {label: counts[lookup.find(label)] for label in label_counts}
    return label_counts if targets.are_classes_tied(original_counts) else original_counts


def _build_schema(
    table: Table, fields: Sequence[Field], classes: tuple[str, ...], target_index: int | None
) -> Schema:
    dialect = table.dialect
    is_decimal_known = bool(dialect.decimal or dialect.delimiter == ",") or any(
        field.kind == "numeric" and arrow_arrays.contains_any(table.get_cells(index), ".,")
        for index, field in enumerate(fields)
    )
    label_type = ""
    if target_index is not None:
        label_type = infer_label_type(classes, dialect.get_attribute(target_index))
    return Schema(
        columns=tuple(fields),
        classes=classes,
        positive=classes[1] if len(classes) == 2 else None,
        delimiter=dialect.delimiter,
        header=dialect.header,
        missing_tokens=dialect.missing_tokens,
        is_decimal_known=is_decimal_known,
        label_type=label_type,
    )


def _build_no_features_error(schema: Schema, source: str) -> DataError:
    hint: Text = ""
    if names := schema.personal_names:
        hint = t"To learn from a personal identifier, pass {OptionRef('feature', names[0])}."
    elif len(schema.columns) == 1:
        hint = t"If it has more, pass {OptionRef('delimiter')}."
    return DataError(
        f"{source} has no column to learn from.",
        f"It has {format_count(len(schema.columns), 'column')}: the target, and ids, "
        "empty columns or ignored columns.",
        hint,
    )
