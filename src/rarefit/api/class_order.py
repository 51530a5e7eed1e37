"""The order of a `Classifier`'s classes in its model, which is not that of `classes_`."""

from dataclasses import replace
from typing import Any

import numpy as np

from rarefit.arrays import Array, Ints
from rarefit.data.parsers.text import CategoryLookup
from rarefit.data.schema.label_types import get_label_type
from rarefit.data.schema.schema import Field
from rarefit.data.schema.targets import order_classes, sort_labels
from rarefit.errors import UsageError
from rarefit.training.training_set import LabeledTable


def choose_class_order(labeled: LabeledTable, y: Any, classes: Array, positive: Any) -> Ints:
    """Return the indices of `classes` in the order that `rarefit train` would use."""
    labels, names = classes.tolist(), list(labeled.schema.classes)
    if positive is not None:
        if positive in labels:
            positive_index = labels.index(positive)
        else:
            positive_index = CategoryLookup(names).find(str(positive))
        if len(labels) != 2 or positive_index < 0:
            raise UsageError(f"positive={positive!r} must be one of two classes, not of {labels}.")
        return np.array([1 - positive_index, positive_index])
    categories = getattr(getattr(y, "dtype", None), "categories", None)
    ordered_names = sort_labels(names) if categories is None else map(str, categories)
    counts = np.bincount(labeled.dataset.y[labeled.is_original], minlength=len(names)).tolist()
    counts_by_name = {name: counts[names.index(name)] for name in ordered_names if name in names}
    class_names = order_classes(counts_by_name, None, "y", True)
    return np.array([names.index(name) for name in class_names])


def apply_class_order(
    labeled: LabeledTable, order: Ints, classes: Array, target_name: Any
) -> LabeledTable:
    """Reorder the classes by `order`, and add the target to the schema, as for a file."""
    schema = labeled.schema
    names = tuple(schema.classes[i] for i in order) if len(order) > 1 else schema.classes
    columns = schema.columns
    has_target_name = isinstance(target_name, str) and schema.header
    if has_target_name and all(field.name != target_name for field in columns):
        columns += (Field(target_name, "categorical", "target", schema.classes),)
    schema = replace(
        schema,
        columns=columns,
        classes=names,
        positive=names[1] if len(names) == 2 else None,
        label_type=get_label_type(classes),
    )
    dataset = replace(labeled.dataset, y=np.argsort(order)[labeled.dataset.y])
    return replace(labeled, schema=schema, dataset=dataset, class_counts=dataset.class_counts)
