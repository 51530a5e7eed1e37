"""Remove personal values from the schema that a model stores."""

from dataclasses import replace

from rarefit.data import arrow_arrays
from rarefit.data.schema.hashed_categories import hash_categories
from rarefit.data.schema.personal_names import is_belonging_id_name
from rarefit.data.schema.personal_values import match_identifiers
from rarefit.data.schema.schema import Field, Schema


def hash_personal_categories(schema: Schema) -> Schema:
    """Hash every category of a personal feature or a device id, and identifiers elsewhere."""
    return replace(schema, columns=tuple(map(_hash_field, schema.columns)))


def _hash_field(field: Field) -> Field:
    if field.role != "feature" or not field.categories:
        return field
    is_sensitive = match_identifiers(arrow_arrays.from_strings(field.categories))
    is_sensitive |= field.is_personal or is_belonging_id_name(field.name)
    if not is_sensitive.any():
        return field
    return replace(
        field, categories=hash_categories(field.categories, is_sensitive.tolist(), field.name)
    )
