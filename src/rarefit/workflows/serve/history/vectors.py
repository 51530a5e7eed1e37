"""Encoding of single rows as the vectors of `HistoryStore`, on the fast path."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rarefit.data.schema.schema import Field
from rarefit.data.table.dialect import Dialect
from rarefit.io.typed_columns import format_cell
from rarefit.models.fast_path import encode_key
from rarefit.models.model import Model
from rarefit.preprocessing.history.encoding import EventEncoder, convert_times, encode_event_keys
from rarefit.preprocessing.history.typed_arrays import get_ticks_per_day
from rarefit.workflows.serve.cells import CellEncoder, memoize_cells
from rarefit.workflows.serve.history.identity import RowIdentifier

# Maps a row's cells and its encoded features to one element of its vector.
type _ValueEncoder = Callable[[Sequence[Any], list[float]], float]


class VectorEncoder:
    """Encodes rows with the columns of `encoder` as the vectors of `HistoryStore`."""

    def __init__(
        self,
        model: Model,
        encoder: EventEncoder,
        identifier: RowIdentifier | None,
        dialect: Dialect,
    ) -> None:
        self._source, self._mapping = source, mapping = encoder.source, encoder.mapping
        self._identifier = identifier
        encode_cell = CellEncoder(source.schema, dialect).encode_cell

        def find_field(name: str) -> tuple[Field, int]:
            return encoder.fields[name], mapping.get_index(name)

        def bind_value(name: str) -> _ValueEncoder:
            field, index = find_field(name)
            if field in model.schema.features:  # which is already encoded
                position = model.schema.features.index(field)
                return lambda _, features: features[position]
            return lambda cells, _: encode_cell(field, cells[index])

        self._time_field = encoder.fields[source.time_column] if source.time_column else None
        self._encode_time = bind_value(source.time_column) if source.time_column else None
        self._ticks_per_day = 0
        if self._time_field and self._time_field.kind == "date":
            self._ticks_per_day = get_ticks_per_day(self._time_field)
        self._keys = [
            (_bind_key_field(field), index) for field, index in map(find_field, source.key_columns)
        ]
        self._value_encoders = list(map(bind_value, source.value_columns))
        self._id: tuple[Field, int] | None = None
        if identifier and identifier.id_field and mapping.has_column(identifier.id_field.name):
            self._id = identifier.id_field, mapping.get_index(identifier.id_field.name)
        self._feature_positions = [
            model.schema.feature_names.index(field.name)
            for field in (identifier.feature_fields if identifier else ())
        ]

    def encode_vector(self, cells: Sequence[Any], features: list[float]) -> list[float]:
        """Return the vector of a row whose `EncodedRow.values` are `features`."""
        vector = [math.nan]
        if self._encode_time:
            vector[0] = self._convert_time(self._encode_time(cells, features))
        for encode_key_cell, index in self._keys:
            vector.append(encode_key_cell(cells[index]))
        for encode_value in self._value_encoders:
            vector.append(encode_value(cells, features))
        if identifier := self._identifier:
            id_key = encode_key(self._id[0], cells[self._id[1]]) if self._id else math.nan
            vector += identifier.compute_row_fingerprint(id_key, features, self._feature_positions)
        vector.append(self._encode_label(cells))
        return vector

    def _convert_time(self, value: float) -> float:
        assert self._time_field is not None
        if ticks_per_day := self._ticks_per_day:  # as in `convert_times`, without NumPy's overhead
            return round(value * ticks_per_day) / ticks_per_day  # NaN raises ValueError
        time = float(convert_times(np.float64(value), self._time_field, self._source))  # type: ignore[arg-type]
        if not math.isfinite(time):
            raise ValueError("the time is missing or invalid")
        return time

    def _encode_label(self, cells: Sequence[Any]) -> float:
        index = self._mapping.target_index
        if index is None or not (text := format_cell(cells[index])):
            return math.nan
        if text != text.strip() or (code := self._mapping.encode_label(text)) is None or code < 0:
            raise ValueError("the label is not a class")
        return float(code == 1)


def _bind_key_field(field: Field) -> Callable[[Any], float]:
    encode = partial(encode_key, field.to_entity_key(), encode_column=encode_event_keys)
    return memoize_cells(encode)
