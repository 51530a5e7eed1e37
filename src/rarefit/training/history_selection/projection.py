"""Remove the derived features that were not selected, and the sources that only they used."""

from collections.abc import Collection
from dataclasses import replace

from rarefit.arrays import Ints
from rarefit.data.schema.history_spec import LABEL_STATISTICS, OWN_TABLE
from rarefit.data.schema.schema import EventSource, Field, Schema
from rarefit.training.history_selection.horizon import cap_window


def project_schema(schema: Schema, feature_indices: Ints) -> Schema:
    """Keep the derived features in `feature_indices`, with their own-table windows capped.

    Without any, the schema has no history.
    """
    features = [schema.features[index] for index in feature_indices]
    derived, spec = [field for field in features if field.is_derived], schema.history
    if spec is None or not derived:
        return schema.input_schema
    related_indices = sorted(set(map(_get_source_index, derived)) - {OWN_TABLE})
    related = tuple(
        _restrict_to_used_columns(spec.related[index], index, derived) for index in related_indices
    )
    join_columns = tuple(name for source in related for name in source.join_columns)
    own = _restrict_to_used_columns(
        replace(spec.own, join_columns=join_columns), OWN_TABLE, derived
    )
    return replace(
        schema,
        columns=(
            *schema.input_columns,
            *(_renumber_source(cap_window(field, spec), related_indices) for field in derived),
        ),
        history=replace(spec, own=replace(own, join_columns=()), related=related),
    )


def _get_source_index(field: Field) -> int:
    return field.aggregate.source_index if field.aggregate else field.lookup_index


def _renumber_source(field: Field, related_indices: list[int]) -> Field:
    """Return `field` with the position of its related table in `related_indices`."""
    if (source_index := _get_source_index(field)) == OWN_TABLE:
        return field
    index = related_indices.index(source_index)
    if field.aggregate is None:
        return replace(field, lookup_index=index)
    return replace(field, aggregate=replace(field.aggregate, source_index=index))


def _restrict_to_used_columns(
    source: EventSource, source_index: int, derived: list[Field]
) -> EventSource:
    aggregates = [
        field.aggregate
        for field in derived
        if field.aggregate and field.aggregate.source_index == source_index
    ]
    names = {name for item in aggregates for name in (item.entity, item.column, item.swapped_key)}
    names.update(source.join_columns)
    return restrict_source(
        source,
        [name for name in source.key_columns if name in names],
        [name for name in source.value_columns if name in names],
        has_labels=any(aggregate.statistic in LABEL_STATISTICS for aggregate in aggregates),
    )


def restrict_source(
    source: EventSource,
    key_columns: Collection[str],
    value_columns: Collection[str],
    *,
    has_labels: bool,
) -> EventSource:
    """Return `source` with only these columns in use, and nothing about the cells of the others."""

    def assign_role(field: Field) -> Field:
        if field.name == source.time_column or field.name in value_columns:
            return replace(field, role="feature")
        if field.role == "target" and has_labels:
            return field
        kind = "text" if field.kind == "categorical" else field.kind
        kind = "numeric" if field.is_numeric_code else kind
        role = "id" if field.name in key_columns else "ignored"
        return Field(field.name, kind, role, is_personal=field.is_personal)

    return replace(
        source,
        schema=replace(source.schema, columns=tuple(map(assign_role, source.schema.columns))),
        key_columns=tuple(key_columns),
        value_columns=tuple(value_columns),
    )
