"""Recognition of a row that the history already has: a retry, or a row of the history file.

Copies agree in the time and the keys. They also agree in the id, if that identified a row in
training, and otherwise in every feature. A row of the file needs to agree only in the time and the
keys if those identified a row in training, as in `predict`.
"""

import math
from contextlib import suppress

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.schema.column_mapping import ColumnMapping, encode_entity_keys
from rarefit.data.schema.column_matching import match_columns
from rarefit.data.schema.schema import ENTITY_KEY, EventSource, Field, Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.model_selection.duplicates import hash_rows
from rarefit.models.history.deduplication import INDEX_NAMES, round_fractions
from rarefit.models.history.sources import RowSource

# The names of a fingerprint's two numbers among the values of an EventLog. NaN is unknown.
FINGERPRINT_NAMES = "\0id", "\0features"


class RowIdentifier:
    """Computes and compares fingerprints: a row's encoded id, and a hash of its features."""

    def __init__(self, schema: Schema, source: EventSource) -> None:
        self._schema, self._source = schema.input_schema, source
        unique_names = set(source.coverage.identity_columns)
        fields = [
            field
            for field in schema.input_columns
            if field.name not in (source.time_column, *source.key_columns, *INDEX_NAMES)
        ]
        unique_ids = [field for field in fields if field.name in unique_names]
        ids = unique_ids or [field for field in fields if field.role in ("id", "group")]
        self.id_field = Field(ids[0].name, ENTITY_KEY, "id") if ids else None
        self.feature_fields = [
            field for field in fields if field.role == "feature" and field.kind != "text"
        ]
        self._is_id_unique = bool(unique_ids)
        self._are_keys_unique = not unique_names.isdisjoint(source.key_columns)

    def compute_row_fingerprint(
        self, id_key: float, features: list[float], indices: list[int]
    ) -> list[float]:
        """Return one row's fingerprint. `features` has its `feature_fields` at `indices`."""
        if self._is_id_unique and not math.isnan(id_key):
            return [id_key, math.nan]
        return [id_key, _hash_features(np.array([features], np.float64)[:, indices])[0]]

    def compute_fingerprints(self, table: Table, uses_features: bool = True) -> Floats:
        """Return an array of shape (2, rows)."""
        fingerprints = np.full((2, len(table)), np.nan)
        indices = match_columns(self._source.schema, table, self._source.key_columns)
        if self.id_field and self.id_field.name in indices:
            column = table.columns[indices[self.id_field.name]]
            fingerprints[0] = encode_entity_keys(column, self.id_field)
        if uses_features and (not self._is_id_unique or np.isnan(fingerprints[0]).any()):
            with suppress(DataError):  # a history needs only the columns that are aggregated
                mapping = ColumnMapping(self._schema, table)
                columns = [mapping.encode_column(table, field) for field in self.feature_fields]
                fingerprints[1] = _hash_features(np.reshape(columns, (len(columns), len(table))).T)
        return fingerprints

    def read_fingerprints(self, row_source: RowSource) -> Floats:
        """Return the fingerprints of a history file."""
        source, uses_features = self._source, not self._are_keys_unique
        names = [source.time_column, *source.key_columns, *source.value_columns]
        names += [self.id_field.name] if self.id_field else []
        tables = row_source.iter_tables(None if uses_features else names)
        return np.hstack([self.compute_fingerprints(table, uses_features) for table in tables])

    def find_matches(self, stored: Floats, fingerprint: Floats) -> Bools:
        """Return the mask of the columns of `stored` that are copies, given equal time and keys."""
        is_equal = stored == fingerprint[:, None]
        is_unknown = np.isnan(stored + fingerprint[:, None])
        is_compatible = (is_equal | is_unknown).all(axis=0)
        return is_compatible | is_equal[0] if self._is_id_unique else is_compatible


def _hash_features(features: Floats) -> Floats:
    """Hash each row to an exact float, ignoring the digits that a float32 file lacks."""
    return (hash_rows(round_fractions(features)) >> np.uint64(12)).astype(np.float64)
