"""Weight, cost and segment columns, which are read from the table before it is released."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema import column_errors
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.explicit_roles import resolve_column_indices
from rarefit.data.schema.schema import Schema
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, UsageError
from rarefit.messages import quote_value
from rarefit.models.model import Model
from rarefit.models.postprocessing.costs import MisclassificationCosts
from rarefit.training.segments import Segmentation, build_segmentation
from rarefit.training.threshold_config import ThresholdConfig

_COST_OPTION = OptionRef("cost")


@dataclass(frozen=True, eq=False)
class AuxiliaryColumns:
    """Per-row misclassification costs and segments."""

    cost_spec: MisclassificationCosts | None = None
    costs: Floats | None = None  # shape (rows, 2): of a false negative and of a false positive
    segmentations: tuple[Segmentation, ...] = ()

    @classmethod
    def from_table(
        cls,
        table: Table | None,
        schema: Schema,
        threshold_config: ThresholdConfig,
        segment_columns: Sequence[str] = (),
    ) -> Self:
        """Read the columns from the `table` that `schema` was inferred from."""
        if table is None:
            return cls()
        segment_indices = list(dict.fromkeys(resolve_column_indices(table, segment_columns)))
        segmentations = _build_segmentations(table, schema, segment_indices)
        if not (cost_options := threshold_config.costs):
            return cls(segmentations=segmentations)
        mapping = ColumnMapping(schema, table, is_training_table=True)
        names = tuple(_resolve_cost_column(table, schema, cost) for cost in cost_options)
        constants = np.array([np.nan if isinstance(cost, str) else cost for cost in cost_options])
        costs = MisclassificationCosts(names, constants).read_costs(mapping, table)
        for name, column in zip(names, costs.T, strict=True):
            if not (column > 0).any():
                raise DataError(
                    t"{quote_value(name or '')} has no amount above 0 for {_COST_OPTION}."
                )
        median_costs = np.nanmedian(costs, axis=0)  # they replace missing values in new rows
        return cls(MisclassificationCosts(names, median_costs), costs, segmentations)

    def read_from_table(self, table: Table, mapping: ColumnMapping) -> Self:
        """Read the same columns from another table."""
        indices = [
            mapping.resolve_index(segmentation.column) for segmentation in self.segmentations
        ]
        return replace(
            self,
            segmentations=_build_segmentations(table, mapping.schema, indices),
            costs=self.cost_spec.read_costs(mapping, table) if self.cost_spec else None,
        )

    def take(self, row_indices: Ints) -> Self:
        segmentations = tuple(
            replace(segmentation, codes=segmentation.codes[row_indices])
            for segmentation in self.segmentations
        )
        costs = None if self.costs is None else self.costs[row_indices]
        return replace(self, costs=costs, segmentations=segmentations)

    def compute_costs(self, y: Ints, predicted: Ints, weights: Floats | None) -> dict[str, float]:
        """Return `MisclassificationCosts.compute_total_costs`, or {} if there are no costs."""
        if self.cost_spec is None or self.costs is None:
            return {}
        return self.cost_spec.compute_total_costs(self.costs, y, predicted, weights)


def _build_segmentations(
    table: Table, schema: Schema, column_indices: Sequence[int]
) -> tuple[Segmentation, ...]:
    return tuple(build_segmentation(table.select_column(index), schema) for index in column_indices)


def _resolve_cost_column(table: Table, schema: Schema, cost: float | str) -> str | None:
    """Return the name of the numeric column that `cost` refers to, or None for a constant."""
    if not isinstance(cost, str):
        return None
    field = schema.columns[table.resolve_index(cost)]
    name = quote_value(field.name)
    if field.role == "target":
        raise UsageError(t"{name} is the target, so it cannot be used in {_COST_OPTION}.")
    if field.kind != "numeric":
        raise DataError(
            t"{_COST_OPTION} needs a column of numbers, and {name} is not read as one.",
            t"If it is one, pass {OptionRef('numeric', field.name)}.",
        )
    return field.name


def apply_weight_column(table: Table, column: str | None, row_indices: Ints) -> Table:
    """Multiply the weights of `row_indices` by `column`, if any. They must not all become 0."""
    if column is None:
        return table
    index = table.resolve_index(column)
    weighted = multiply_weights(table, index, row_indices)
    if weighted.weights is not None and not weighted.weights[row_indices].any():
        raise DataError(f"every weight in {quote_value(table.names[index])} is 0.")
    return weighted


def find_weight_column(model: Model, mapping: ColumnMapping, table: Table) -> int | None:
    """Return the index in `table` of the model's weight column; None if absent or all missing."""
    name = model.metadata.weight_column
    if name is None or not mapping.has_column(name):
        return None
    index = mapping.resolve_index(name)
    return index if len(table.columns[index].get_distinct()) else None


def multiply_weights(table: Table, column_index: int, row_indices: Ints) -> Table:
    """Multiply the weights of `row_indices` by a column. All may be 0, as in one block of many."""
    weight_table = table.select_column(column_index).take(row_indices)
    parse_format = replace(infer_column_types(weight_table)[0].parse_format, coerces_invalid=False)
    factors = parse_column(weight_table, 0, "numeric", parse_format).values
    if len(invalid_indices := np.flatnonzero(~(factors >= 0))):
        raise DataError(
            column_errors.describe_invalid_cells(weight_table, 0, invalid_indices, "a weight"),
            t"{OptionRef('weight')} needs a non-negative number in each labeled row.",
        )
    weights = np.ones(len(table)) if table.weights is None else table.weights.copy()
    weights[row_indices] *= factors
    return replace(table, weights=weights)
