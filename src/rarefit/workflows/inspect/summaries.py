"""Summary statistics of each column, over all rows and by class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.parsers.dates import format_date
from rarefit.data.schema.schema import Field
from rarefit.runtime.parallel import thread_map
from rarefit.workflows.inspect.sample import InspectionSample

_MAX_SUMMARIZED_CLASSES = 30

# Keyed as in the JSON output: "min", "median", "mean" and "max" for numbers and dates;
# "commonest" (the mode) and "share" (its relative frequency) for categories.
type Statistics = dict[str, float | str]


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    kind: str
    role: str
    missing_count: int
    category_count: int | None  # of a categorical feature or the target
    overall: Statistics  # empty unless the column is a non-personal feature with values
    by_class: dict[str, Statistics]  # for the _MAX_SUMMARIZED_CLASSES rarest classes

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "role": self.role,
            "missing": self.missing_count,
            "categories": self.category_count,
            "overall": self.overall,
            "by_class": self.by_class,
        }


def summarize_columns(sample: InspectionSample) -> list[ColumnSummary]:
    schema, values_by_name = sample.schema, sample.feature_values_by_name
    class_codes = np.sort(np.argsort(sample.class_counts, kind="stable")[:_MAX_SUMMARIZED_CLASSES])

    def summarize_column(index: int) -> ColumnSummary:
        field = schema.columns[index]
        overall, by_class = {}, {}
        if field.name in values_by_name and not field.is_personal:
            values = values_by_name[field.name]
            overall = _compute_statistics(field, values)
            for code in class_codes:
                class_values = values[sample.rows_by_class[code]]
                by_class[schema.classes[code]] = _compute_statistics(field, class_values)
        missing_count, category_count = sample.missing_counts[index], len(field.categories) or None
        return ColumnSummary(
            field.name, field.kind, field.role, missing_count, category_count, overall, by_class
        )

    return thread_map(summarize_column, range(len(schema.columns)))


def _compute_statistics(field: Field, values: Floats) -> Statistics:
    values = values[~np.isnan(values)]
    if not len(values):
        return {}
    if field.kind == "categorical":
        counts = np.bincount(values.astype(np.int64))
        return {
            "commonest": field.categories[counts.argmax()],
            "share": float(counts.max() / len(values)),
        }
    values.sort()
    # Dividing before adding avoids overflow.
    median = values[(len(values) - 1) // 2] / 2 + values[len(values) // 2] / 2
    mean = (values / len(values)).sum()
    statistics = np.array([values[0], median, mean, values[-1]]).tolist()
    if field.kind == "date":
        statistics = [format_date(days, field.parse_format, with_time=False) for days in statistics]
    return dict(zip(("min", "median", "mean", "max"), statistics, strict=True))
