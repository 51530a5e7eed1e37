"""The costs of a false negative and a false positive. Each is a constant or a column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.messages import quote_value


@dataclass(frozen=True, eq=False)
class MisclassificationCosts:
    """Each field, and each row of a `row_costs` array, is (false negative, false positive)."""

    columns: tuple[str | None, ...]  # None for a constant cost
    default_costs: Floats  # the constant, or the column's median, which replaces missing values

    @property
    def column_names(self) -> list[str]:
        return [name for name in self.columns if name is not None]

    def read_costs(self, mapping: ColumnMapping, table: Table) -> Floats:
        """Return `row_costs` of shape (rows, 2), with NaN for a missing value."""
        row_costs = np.tile(self.default_costs, (len(table), 1))
        for index, name in enumerate(self.columns):
            if name is None:
                continue
            if not mapping.has_column(name):
                raise DataError(
                    f"{table.source} lacks the column {quote_value(name)}, "
                    "which holds each row's cost."
                )
            field = next(field for field in mapping.schema.columns if field.name == name)
            row_costs[:, index] = mapping.encode_column(table, field)
        return row_costs

    def compute_thresholds(self, row_costs: Floats) -> Floats:
        """Return the probability from which an alert has the lower expected cost (Elkan 2001)."""
        fn_costs, fp_costs = self._impute_costs(row_costs)
        ones = np.ones(len(fn_costs))
        return np.divide(fp_costs, fn_costs + fp_costs, out=ones, where=fn_costs > 0)

    def compute_total_costs(
        self, row_costs: Floats, y: Ints, predicted: Ints, weights: Floats | None = None
    ) -> dict[str, float]:
        """Return the total cost of `predicted`, of no alerts, and of an alert for every row."""
        fn_costs, fp_costs = self._impute_costs(row_costs) * (1 if weights is None else weights)
        cost_without_alert, cost_with_alert = fn_costs * (y == 1), fp_costs * (y == 0)
        return {
            "model": float(np.where(predicted == 1, cost_with_alert, cost_without_alert).sum()),
            "no_alarms": float(cost_without_alert.sum()),
            "all_alarms": float(cost_with_alert.sum()),
        }

    def is_valid(self, schema: Schema) -> bool:
        numeric_names = {field.name for field in schema.columns if field.kind == "numeric"}
        is_pair = self.default_costs.shape == (len(self.columns),) == (2,)
        return is_pair and numeric_names.issuperset(self.column_names)

    def _impute_costs(self, row_costs: Floats) -> Floats:
        """Return shape (2, rows), without NaN. A negative amount, such as a refund, costs 0."""
        return np.maximum(np.where(np.isnan(row_costs), self.default_costs, row_costs), 0).T


def describe_costs(total_costs: Mapping[str, float]) -> str:
    """Format the result of `compute_total_costs` as a sentence."""
    decimals = 0 if total_costs["no_alarms"] >= 100 else 2
    model, no_alerts, all_alerts = (f"{cost:,.{decimals}f}" for cost in total_costs.values())
    return (
        f"Errors on these rows cost {model}, against {no_alerts} with no alerts "
        f"and {all_alerts} with an alert for every row."
    )
