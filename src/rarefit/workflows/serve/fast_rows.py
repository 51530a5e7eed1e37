"""Encoding and formatting of a small request without a `Table`, which takes milliseconds.

As in `models.fast_path`, a cell that needs interpretation or an error message raises ValueError.
The request then takes the table path.
"""

import json
import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Field
from rarefit.data.table.arrow_types import format_numbers
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.text_store import NO_TEXTS, TextStore
from rarefit.io.output_columns import TEXT
from rarefit.io.typed_columns import EXACT_INTEGER_LIMIT, format_cell
from rarefit.models.fast_path import encode_texts
from rarefit.models.model import Model
from rarefit.models.postprocessing.rounding import SCORE_DECIMALS
from rarefit.models.row_batch import RowBatch
from rarefit.workflows.predict.output import PredictionFormatter
from rarefit.workflows.serve.cells import CellEncoder

_SCORE_SCALE, _SCORE_FORMAT = 10.0**SCORE_DECIMALS, f".{SCORE_DECIMALS}f"
_encode_string = json.encoder.encode_basestring


class EncodedRow(NamedTuple):
    """One row of a `RowBatch`, as Python values. Its derived features are initially NaN."""

    values: list[float]
    texts: list[StringArray]  # for each text feature
    costs: list[float] | None


def stack_rows(rows: Sequence[EncodedRow]) -> RowBatch:
    values, texts, costs = zip(*rows, strict=True)
    return RowBatch(
        np.array(values, np.float64),
        TextStore.from_cells(chain.from_iterable(texts)) if texts[0] else NO_TEXTS,
        np.array(costs, np.float64) if costs[0] else None,
    )


def format_table_cell(cell: Any) -> str:
    """Return the text that a table has for a JSON value or a CSV cell."""
    text = format_cell(cell)
    if type(cell) is float and "e" in text:  # Python and Arrow write exponents differently
        return str(format_numbers(np.array([cell]))[0].as_py())
    return text


class RowEncoder:
    """Encodes rows that have the columns of `mapping`."""

    def __init__(self, model: Model, mapping: ColumnMapping, dialect: Dialect) -> None:
        schema, cell_encoder = model.schema, CellEncoder(model.schema, dialect)
        self._encode_cell, self._check_row = cell_encoder.encode_cell, cell_encoder.check_row
        features = [
            (position, field, mapping.get_index(field.name))
            for position, field in enumerate(schema.features)
            if not field.is_derived and mapping.has_column(field.name)
        ]
        self._text_features = [item for item in features if item[1].kind == "text"]
        self._other_features = [
            (position, cell_encoder.bind_field(field), index)
            for position, field, index in features
            if field.kind != "text"
        ]
        self._missing_values = [math.nan] * len(schema.features)
        self._costs = costs = model.pipeline.decision.costs
        fields = {field.name: field for field in schema.columns}
        self._cost_columns = [
            (position, fields[name], mapping.get_index(name))
            for position, name in enumerate(costs.columns if costs else ())
            if name is not None
        ]

    def encode_row(self, cells: Sequence[Any]) -> EncodedRow:
        self._check_row(cells)
        values, texts, row_costs = self._missing_values.copy(), [], None
        for position, encode, index in self._other_features:
            values[position] = encode(cells[index])
        for position, field, index in self._text_features:
            (values[position],), distinct_texts = encode_texts(field, [cells[index]])
            texts.append(distinct_texts)
        if self._costs:
            row_costs = self._costs.default_costs.tolist()
            for position, field, index in self._cost_columns:
                row_costs[position] = self._encode_cell(field, cells[index])
            if any(map(math.isnan, row_costs)):
                raise ValueError("a cost is missing, which needs a warning")
        return EncodedRow(values, texts, row_costs)


class RowFormatter:
    """Writes the JSON object that `formatter` does for one row."""

    def __init__(
        self, model: Model, mapping: ColumnMapping, formatter: PredictionFormatter, dialect: Dialect
    ) -> None:
        columns, indices = formatter.output_columns, formatter.copied_indices
        keys = [_encode_string(column.name) + ":" for column in columns]
        self._encode_cell = CellEncoder(model.schema, dialect).encode_cell
        numeric_fields = {
            index: field
            for index, field in zip(mapping.feature_indices, model.schema.features, strict=True)
            if field.kind == "numeric" and not field.has_ranges
        }
        self._copied_columns = [
            (key, index, numeric_fields.get(index))
            for key, index in zip(keys, indices, strict=False)
        ]
        label_key, *self._result_keys = keys[len(indices) :]
        is_text = columns[len(indices)].type == TEXT
        self._label_members = [
            label_key + (_encode_string(label) if is_text else label)
            for label in model.schema.classes
        ]

    def format_copies(self, cells: Sequence[Any]) -> list[str]:
        """Return the members of the ids and the kept columns."""
        return [
            key + self._format_value(cells[index], numeric_field)
            for key, index, numeric_field in self._copied_columns
        ]

    def format_row(
        self, copies: list[str], class_index: int, scores: Sequence[float], reasons: Sequence[str]
    ) -> bytes:
        """Return the object, given the result of `format_copies` and the written scores."""
        members, keys = [*copies, self._label_members[class_index]], iter(self._result_keys)
        for score in scores:
            rounded = round(score * _SCORE_SCALE) / _SCORE_SCALE
            members.append(next(keys) + format(rounded, _SCORE_FORMAT))
        for reason in reasons:
            members.append(next(keys) + (_encode_string(reason) if reason else "null"))
        return f"{{{','.join(members)}}}".encode(errors="replace")

    def _format_value(self, cell: Any, numeric_field: Field | None) -> str:
        if type(cell) is str and numeric_field:
            cell = self._encode_cell(numeric_field, cell)
        if not (text := format_cell(cell)):
            return "null"
        if type(cell) is str:
            return _encode_string(cell)
        if type(cell) in (int, float) and abs(cell) < EXACT_INTEGER_LIMIT:
            return text
        raise ValueError(cell)
