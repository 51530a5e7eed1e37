"""The Python type of a model's class labels, which a schema stores as text."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rarefit.arrays import Array
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import Attribute

# A comma before three digits may be a thousands separator, and a leading zero marks a code.
_DECIMAL_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?")


def infer_label_type(classes: Sequence[str], attribute: Attribute) -> str:
    """Return `Schema.label_type` for a file's target column, whose declared type is `attribute`."""
    if _is_declared_text(attribute):
        return ""
    if is_boolean_column(classes, attribute):
        return "boolean"
    arrow_type = attribute.arrow_type
    is_stored_as_float = arrow_type is not None and pa.types.is_floating(arrow_type)
    is_float = is_stored_as_float or _parse_integers(classes) is None
    return "float" if is_float and _parse_floats(classes) is not None else ""


def is_boolean_column(values: Sequence[str], attribute: Attribute) -> bool:
    """Return whether all distinct `values` of a column are true or false, in any letter case."""
    is_boolean = all(value.lower() in ("false", "true") for value in values)
    return bool(values) and is_boolean and not _is_declared_text(attribute)


def get_label_type(labels: Array) -> str:
    """Return `Schema.label_type` for the labels of a Python caller."""
    return {"b": "boolean", "f": "float", "i": "", "u": ""}.get(labels.dtype.kind, "text")


def parse_labels(classes: Sequence[str], label_type: str) -> Array:
    """Convert `classes` to `label_type`. They stay text unless that keeps all of them distinct."""
    parsers = {"": _parse_integers, "boolean": _parse_booleans, "float": _parse_floats}
    parse = parsers.get(label_type)
    labels = parse(classes) if parse else None
    return np.array(classes, object) if labels is None else labels


def _is_declared_text(attribute: Attribute) -> bool:
    return bool(attribute.values) or (
        attribute.arrow_type is not None and arrow_types.is_text(attribute.arrow_type)
    )


def _parse_integers(classes: Sequence[str]) -> Array | None:
    texts = np.array(classes, object)
    try:
        integers = texts.astype(np.int64)
    except ValueError, OverflowError:
        return None
    return integers if (integers.astype(str) == texts).all() else None


def _parse_booleans(classes: Sequence[str]) -> Array | None:
    words = [label.lower() for label in classes]
    return np.array(words) == "true" if sorted(words) == ["false", "true"] else None


def _parse_floats(classes: Sequence[str]) -> Array | None:
    if not all(map(_DECIMAL_PATTERN.fullmatch, classes)):
        return None
    floats = np.array([float(label.replace(",", ".")) for label in classes])
    return floats if len(np.unique(floats)) == len(classes) else None
