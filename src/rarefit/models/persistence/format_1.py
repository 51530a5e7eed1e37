"""Migration from format 1 to format 2.

The strings and numbers here belong to those formats. They are data: never rename them along with
the code. `tags.TAGS` and `migrations._RENAMED_IN_3` map them to today's names.
"""

import json
import re
from typing import Any

import numpy as np

from rarefit.arrays import Array
from rarefit.models.persistence.serialization import StoredObject

_MAX_ONE_HOT_COLUMNS = 48
_COLUMN_DEFAULTS: dict[str, object] = {"unit": "", "century": 1969}
_COLUMN_DEFAULTS |= dict.fromkeys(("small", "lenient", "binary", "coded", "copied"), False)
# The fields that format 2 added, by tag, each with the value that keeps a format 1 model's scores.
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    "blend": {"linear": None},
    "network": {"limit": 6.0, "middle": np.empty((0, 0), np.float32)},
    "oblique": {"smoothing": 0.02},
    "profile": {"prior": 3, "fresh": np.empty(0, np.int64), "novel": None},
    "predictor": {"stage": None, "history": None},
    "record": {"time": None, "entity": None, "fingerprints": None, "weight": None, "monotone": {}},
    "estimate": {"protocol": "rows at random", "entities": {}, "cost": {}, "segments": ()},
    "decision": {"prices": None},
}


def migrate_format_1(manifest: Any) -> StoredObject:
    """Convert `manifest`, which names classes by module path and has its schema as JSON text."""
    schema_json, *objects = manifest
    schema = json.loads(schema_json, object_hook=_convert_lists_to_tuples)
    schema["columns"] = tuple(
        StoredObject("column", _COLUMN_DEFAULTS | column) for column in schema["columns"]
    )
    pipeline, drift_reference, metadata = _migrate_value(tuple(objects))
    fields = {
        "schema": StoredObject("schema", schema | {"history": None}),
        "predictor": pipeline,
        "profile": drift_reference,
        "record": metadata,
    }
    return StoredObject("model", fields)


def _convert_lists_to_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }


def _migrate_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_migrate_value, value))
    if not isinstance(value, StoredObject):
        return value
    class_name = value.tag.rpartition(".")[2]
    tag = re.sub(r"\B([A-Z])", r"-\1", class_name).lower()  # CamelCase to kebab-case
    fields = {name: _migrate_value(field) for name, field in value.fields.items()}
    if tag == "encoder":
        return _migrate_encoder(fields)
    if tag == "columns":
        return _migrate_column_transformer(fields)
    return StoredObject(tag, fields | _ADDED_IN_2.get(tag, {}))


def _migrate_encoder(fields: dict[str, Any]) -> StoredObject:
    """Convert the flat arrays of a format 1 encoder to column-wise transformers.

    A missing category was imputed with its feature's fill value. A feature with more than 48
    categories had a 49th column for the category's frequency.
    """
    cardinalities, fill_values = fields["levels"], fields.pop("fill")
    # These two have an entry for each category of each feature. Column -1 means no indicator.
    category_columns, category_frequencies = fields.pop("slot"), fields.pop("share")
    widths = np.clip(cardinalities, 1, _MAX_ONE_HOT_COLUMNS + 1)
    column_offsets = np.cumsum(widths) - widths
    category_offsets = np.cumsum(cardinalities) - cardinalities
    category_features = np.arange(len(cardinalities)).repeat(cardinalities)
    imputed_categories = category_offsets + (fill_values * (cardinalities > 0)).astype(int)

    numeric, categorical = np.flatnonzero(cardinalities == 0), np.flatnonzero(cardinalities > 0)
    imputer = _build_transformer(
        "filled", numeric, column_offsets[numeric], fill=fill_values[numeric]
    )

    # One indicator entry for each category, then one for each categorical feature's missing value.
    codes = np.arange(len(category_columns)) - category_offsets[category_features]
    codes = np.append(codes, np.full(len(categorical), np.nan))
    inputs = np.append(category_features, categorical)
    outputs = np.append(category_columns, category_columns[imputed_categories[categorical]])
    has_column = outputs >= 0
    one_hot_encoder = _build_transformer(
        "indicators",
        inputs[has_column],
        outputs[has_column],
        categories=codes[has_column],
        height=1.0,
    )

    high_cardinality = np.flatnonzero(cardinalities > _MAX_ONE_HOT_COLUMNS)
    frequency_tables = [
        np.append(
            [category_frequencies[imputed_categories[feature]], 0],
            category_frequencies[category_features == feature],
        )
        for feature in high_cardinality
    ]
    frequency_encoder = _build_lookup_encoder(
        high_cardinality, column_offsets[high_cardinality] + _MAX_ONE_HOT_COLUMNS, frequency_tables
    )

    transformers = imputer, one_hot_encoder, frequency_encoder
    transformer = StoredObject("features", {"steps": transformers, "width": int(widths.sum())})
    return StoredObject("encoder", {"features": transformer, "limit": 1e12} | fields)


def _migrate_column_transformer(fields: dict[str, Any]) -> StoredObject:
    """Convert `auto`'s features: scaled numbers, then indicators, then target encodings."""
    numeric, with_missing_indicator = fields["numeric"], fields["gappy"]
    one_hot_inputs, one_hot_codes = fields["flagged"]
    indicator_inputs = np.append(with_missing_indicator, one_hot_inputs)
    indicator_codes = np.append(np.full(len(with_missing_indicator), np.nan), one_hot_codes)

    # The first row of a feature's table served for both a missing value and an unseen category.
    encodings = fields["rates"]
    tables = [
        np.append(table[0], table)
        for feature_encodings in np.split(encodings, fields["starts"])[1:-1]
        for table in feature_encodings.T
    ]
    lookup_inputs = fields["rated"].repeat(encodings.shape[1])

    width = len(numeric) + len(indicator_inputs) + len(tables)
    numeric_outputs, indicator_outputs, lookup_outputs = np.split(
        np.arange(width), [len(numeric), width - len(tables)]
    )
    transformers = (
        _build_transformer(
            "squashed", numeric, numeric_outputs, shaping=fields["shaping"], limit=1e100
        ),
        _build_transformer(
            "indicators",
            indicator_inputs,
            indicator_outputs,
            categories=indicator_codes,
            height=1.5,
        ),
        _build_lookup_encoder(lookup_inputs, lookup_outputs, tables),
    )
    return StoredObject("features", {"steps": transformers, "width": width})


def _build_lookup_encoder(inputs: Array, outputs: Array, tables: list[Array]) -> StoredObject:
    offsets, values = np.cumsum([0, *map(len, tables)]), np.concatenate([[], *tables])
    return _build_transformer("lookups", inputs, outputs, starts=offsets, values=values)


def _build_transformer(tag: str, inputs: Array, outputs: Array, **fields: Any) -> StoredObject:
    return StoredObject(tag, {"inputs": inputs, "columns": outputs, **fields})
