"""The cells of synthetic rows, in the units and formats of the original table.

A number is formatted in its column's style. A date or a duration is copied from the *donor* row,
the real row with the nearest value. An id is missing. Every other cell, and every missing value,
is copied from the *source* row, from which the synthetic row was interpolated.
"""

from functools import cache

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.io.synthetic.constraints import enforce_constraints
from rarefit.io.synthetic.number_styles import NumberStyle, has_uniform_style, infer_style
from rarefit.io.synthetic.precision import find_nearest_rows
from rarefit.runtime.parallel import thread_map


class SyntheticRows:
    """Applies `enforce_constraints` to the synthetic features `values` in place, and formats them.

    `real_values` has the unscaled features of the rows `row_indices` of `table`. Synthetic row i
    derives from row `source_indices[i]` of `real_values`.
    """

    def __init__(
        self,
        table: Table,
        schema: Schema,
        row_indices: Ints,
        real_values: Floats,
        source_indices: Ints,
        values: Floats,
        seed: int,
    ) -> None:
        self.table, self.schema, self.values = table, schema, values
        self.source_indices = row_indices[source_indices]  # into `table`
        is_numeric = np.array([field.kind == "numeric" for field in schema.features])
        self.decimal_places = enforce_constraints(
            values, real_values, source_indices, is_numeric, seed
        )
        self.feature_indices = {field.name: index for index, field in enumerate(schema.features)}
        columns = dict(zip(table.names, table.columns, strict=True))
        # Each synthetic row's donor in `table`, for the columns that cannot be formatted.
        self.donor_indices = {
            field.name: np.where(
                np.isnan(values[:, index]),
                self.source_indices,
                row_indices[find_nearest_rows(real_values[:, index], values[:, index])],
            )
            for index, field in enumerate(schema.features)
            if field.kind == "date" or not has_uniform_style(columns[field.name], field)
        }
        self._get_style = cache(self._infer_column_style)
        self._get_real_cells = cache(
            lambda index: arrow_arrays.combine_chunks(table.get_cells(index))
        )

    def build_table(self, rows: slice | Ints) -> Table:
        """Return the selected synthetic `rows` as a table with the original's columns."""
        column_indices = range(len(self.table.names))
        cells = thread_map(lambda index: self.format_cells(index, rows), column_indices)
        weights = self.table.weights
        return self.table.with_cells(
            cells, None if weights is None else weights[self.source_indices[rows]]
        )

    def format_cells(self, column_index: int, rows: slice | Ints) -> StringArray:
        """Return the cells of one table column for the selected synthetic `rows`."""
        field, source_indices = self.schema.columns[column_index], self.source_indices[rows]
        if field.role == "id":
            return arrow_arrays.from_offsets(b"", np.zeros(len(source_indices) + 1))
        if field.role != "feature" or field.kind != "numeric" or field.name in self.donor_indices:
            row_indices = self.donor_indices.get(field.name, self.source_indices)[rows]
            return arrow_arrays.take_rows(self._get_real_cells(column_index), row_indices)
        values = np.ascontiguousarray(self.values[rows, self.feature_indices[field.name]])
        cells = self._get_style(column_index).format_values(values)
        if (is_missing := np.isnan(values)).any():
            source_cells = arrow_arrays.take_rows(
                self._get_real_cells(column_index), source_indices
            )
            return arrow_arrays.select_where(is_missing, source_cells, cells)
        return cells

    def _infer_column_style(self, column_index: int) -> NumberStyle:
        field = self.schema.columns[column_index]
        decimal_places = int(self.decimal_places[self.feature_indices[field.name]])
        return infer_style(self.table.columns[column_index], field, decimal_places)
