"""Migration of an old model file's manifest to the current format, one version at a time.

The tags, field names and constants here are those of old releases. They are data: never rename them
along with the code.
"""

from typing import Any

import numpy as np

from rarefit.models.persistence.format_1 import migrate_format_1
from rarefit.models.persistence.serialization import StoredObject

# The fields that format 3 added, by tag, each with the value that keeps a format 2 model's scores.
_ADDED_IN_3: dict[str, dict[str, Any]] = {
    "schema": {"label_type": "", "float32_as_decimal": False, "history": None},
    "column": {
        "is_personal": False,
        "null_is_missing": False,
        "zones": (),
        "timezone": "",
        "midnight_share": 0.0,
        "rows_per_timestamp": 1.0,
        "magnitudes": (),
        "has_ranges": False,
        "status_words": (),
        "aggregate": None,
        "lookup_column": "",
        "lookup_index": 0,
    },
    "record": {"label_delay": "0", "immature_row_count": 0, "time_proxies": ()},
    "estimate": {"label_delay": "0", "decay": None},
    "profile": {"scores": None},
    "crosses": {"unseen_codes": np.empty(0, np.int64)},
    "fingerprints": {"includes_label": True, "coverage": 1.0},
}


# The fields that format 3 renamed, by tag.
_RENAMED_IN_3: dict[str, dict[str, str]] = {
    "model": {"predictor": "pipeline", "profile": "drift_reference", "record": "metadata"},
    "schema": {
        "decimal_known": "is_decimal_known",
        "history": "entity_key_column",
        "missing": "missing_tokens",
    },
    "segment": {"rows": "row_count", "weak": "is_weak"},
    "column": {
        "blanks": "has_missing",
        "small": "is_below_thousand",
        "lenient": "coerces_invalid",
        "binary": "is_binary",
        "coded": "is_numeric_code",
        "copied": "is_passthrough",
    },
    "record": {
        "counts": "class_counts",
        "used": "training_class_counts",
        "aim": "objective",
        "members": "member_count",
        "importance": "feature_importances",
        "selected": "selection_rates",
        "time": "time_column",
        "entity": "entity_column",
        "weight": "weight_column",
    },
    "prices": {"usual": "default_costs"},
    "profile": {
        "levels": "cardinalities",
        "cuts": "bin_edges",
        "counts": "bin_counts",
        "typical": "typical_values",
        "fresh": "open_ended_indices",
        "novel": "unseen_rates",
        "prior": "smoothing",
    },
    "predictor": {"form": "predictor", "stage": "feature_transformer", "history": "entity_effects"},
    "decision": {"preference": "tie_order", "gains": "class_weights", "prices": "costs"},
    "history": {
        "column": "key_index",
        "expected": "expected_coverage",
        "effects": "quantized_offsets",
    },
    "encoder": {
        "levels": "cardinalities",
        "features": "transformer",
        "centre": "center",
        "limit": "clip_limit",
    },
    "features": {"steps": "transformers"},
    "filled": {"inputs": "input_indices", "columns": "output_indices", "fill": "fill_values"},
    "squashed": {
        "inputs": "input_indices",
        "columns": "output_indices",
        "shaping": "scaling_parameters",
        "limit": "clip_limit",
    },
    "calendar": {"inputs": "input_indices", "columns": "output_indices"},
    "gaps": {"inputs": "input_indices", "columns": "output_indices", "ends": "end_indices"},
    "fingerprints": {"limit": "max_key", "rows": "class_counts", "twinned": "duplicate_counts"},
    "indicators": {"inputs": "input_indices", "columns": "output_indices", "height": "on_value"},
    "lookups": {"inputs": "input_indices", "columns": "output_indices", "starts": "offsets"},
    "words": {
        "inputs": "input_indices",
        "bits": "hash_bits",
        "reach": "max_word_bytes",
        "run_reach": "max_ngram_bytes",
    },
    "crosses": {"inputs": "input_indices", "bits": "hash_bits"},
    "frequencies": {"table": "log_counts", "tokenizer": "hasher"},
    "pairs": {"first": "left_indices", "second": "right_indices", "ways": "operations"},
    "linear-members": {"columns": "column_indices"},
    "token-weights": {"units": "weight_scales", "tokenizer": "hasher"},
    "stacked": {"linear": "linear_models", "further": "transformers"},
    "ballot": {"preference": "tie_order"},
    "blend": {"committees": "fold_ensembles"},
    "boosted": {
        "edges": "bin_edges",
        "column": "split_features",
        "cut": "split_bins",
        "value": "leaf_values",
    },
    "categorical": {
        "preference": "tie_order",
        "inputs": "input_indices",
        "terms": "category_weights",
    },
    "committee": {"columns": "transformer"},
    "constant": {"shares": "class_probabilities"},
    "exemplars": {
        "numbers": "row_indices",
        "starts": "member_offsets",
        "holders": "member_indices",
        "members": "member_count",
        "classes": "class_count",
        "preference": "tie_order",
    },
    "kernel": {
        "preference": "tie_order",
        "vectors": "support_vectors",
        "vector": "vector_indices",
        "member": "member_indices",
        "coefficient": "coefficients",
    },
    "linear": {"preference": "tie_order"},
    "monotone": {"hidden": "masked_indices", "terms": "trees"},
    "monotone-terms": {
        "column": "split_features",
        "question": "split_kinds",
        "cut": "thresholds",
        "leaves": "leaf_values",
    },
    "multiway": {
        "feature": "split_features",
        "branches": "branch_counts",
        "low": "lower_bounds",
        "high": "upper_bounds",
        "share": "branch_fractions",
        "counts": "class_counts",
        "unseen_is_blank": "unseen_is_missing",
        "preference": "tie_order",
    },
    "network": {
        "inward": "input_weights",
        "middle": "hidden_weights",
        "outward": "output_weights",
        "limit": "clip_limit",
    },
    "oblique": {"terms": "split_features", "values": "leaf_values"},
    "perceptron": {
        "preference": "tie_order",
        "inner": "input_weights",
        "offsets": "hidden_bias",
        "outer": "output_weights",
    },
    "selection": {"features": "feature_indices"},
    "squashing": {"tails": "scaler"},
    "tails": {"inputs": "input_indices", "spread": "scale", "limit": "clip_limit"},
    "student": {
        "columns": "transformer",
        "shaping": "scaling_parameters",
        "cut": "teacher_threshold",
    },
    "symmetric-trees": {"column": "split_features", "limit": "thresholds", "value": "leaf_values"},
    "trees": {
        "column": "split_features",
        "threshold": "thresholds",
        "child": "children",
        "values": "leaf_values",
    },
    "vote-margin": {"lowest": "min_margin", "span": "margin_range"},
}


def _migrate_format_2(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_migrate_format_2, value))
    if not isinstance(value, StoredObject):
        return value
    fields = {name: _migrate_format_2(field) for name, field in value.fields.items()}
    new_names = _RENAMED_IN_3.get(value.tag, {})
    fields = {new_names.get(name, name): field for name, field in fields.items()}
    if value.tag == "record":  # `ThresholdConfig.from_objective` parses this text
        fields["objective"] = fields["objective"].replace("alarms for", "alerts for")
    return StoredObject(value.tag, fields | _ADDED_IN_3.get(value.tag, {}))


_MIGRATIONS = [migrate_format_1, _migrate_format_2]  # each converts to the next format
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_manifest(manifest: Any, version: int) -> Any:
    """Convert a parsed `manifest` from format `version` to FORMAT_VERSION."""
    for migrate in _MIGRATIONS[version - 1 :]:
        manifest = migrate(manifest)
    return manifest
