"""Encoding of single cells, with the results that the table path has for a row of them."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from rarefit.data.parsers.dates import TIME_OF_DAY
from rarefit.data.parsers.single_date import parse_date
from rarefit.data.parsers.unix_times import parse_unix_times
from rarefit.data.parsers.zones import UNIX, ZoneLabels
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.schema.timestamps import convert_instants
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.io.typed_columns import format_cell
from rarefit.models.fast_path import encode_cell
from rarefit.workflows.serve.rows import RequestRows

_MAX_CACHED_CELLS, _MAX_CACHED_LENGTH = 4096, 64
_MAX_MEMOIZED_CELLS = 1024  # of one column
# Cells whose meaning does not depend on the decimal mark or the date order of other columns.
_UNAMBIGUOUS_NUMBER = {
    ".": re.compile(r"[^,]*|[^.]*,\d{3}\.\d+\D*"),
    ",": re.compile(r"[^.,]*(?:,\d\d?[^\d.,]*)?"),
}
_UNAMBIGUOUS_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|[^/.,-]*")
_UNIX_TIME = re.compile(r"[1-9]\d{9}(?:\d{3})?(?:\.\d+)?", re.ASCII)  # in s or ms, from 2001


class CellEncoder:
    """Tries `fast_path.encode_cell`, and then the table path on one cell, with a cache."""

    def __init__(self, schema: Schema, dialect: Dialect) -> None:
        self._schema, self._dialect = schema, replace(dialect, header=True)
        self._fields = {field.name: field for field in schema.input_columns}
        self._encode_cached = lru_cache(_MAX_CACHED_CELLS, typed=True)(self._encode_as_table)
        self._kinds_with_options = {"numeric"} if dialect.decimal == "," else set()
        if dialect.timezone or dialect.date_order:
            self._kinds_with_options.add("date")
        # Date columns without a fixed order take it from one another.
        names = {
            field.name
            for field in schema.features
            if field.kind == "date" and field.date_order not in ("dmy", "mdy")
        }
        self._coupled_dates = names if len(names) > 1 and not dialect.date_order else set()
        self._missing_tokens = {*schema.missing_tokens, *dialect.missing_tokens}
        self._missing_numbers = set(map(_parse_float, self._missing_tokens)) - {None}

    def check_row(self, cells: Sequence[Any]) -> None:
        """Raise ValueError if a cell may be one of the user's tokens for a missing value."""
        if self._missing_tokens:
            for cell in cells:
                text = format_cell(cell).strip()
                if text in self._missing_tokens or _parse_float(text) in self._missing_numbers:
                    raise ValueError(cell)

    def bind_field(self, field: Field) -> Callable[[Any], float]:
        """Return a faster equivalent of `encode_cell` for one column."""
        encode = partial(self.encode_cell, field)
        if field.kind == "categorical" or field.has_ranges:
            return memoize_cells(encode)
        if field.kind != "numeric" or field.unit or field.kind in self._kinds_with_options:
            return encode
        return lambda cell: (
            cell if type(cell) in (float, int) and not math.isinf(cell) else encode(cell)
        )

    def encode_cell(self, field: Field, cell: Any) -> float:
        """Raise ValueError if `cell` is invalid, or if the other cells may affect its value."""
        if field.kind not in self._kinds_with_options:
            try:
                return encode_cell(field, cell)
            except ValueError:
                pass
        if field.kind == "date" and field.parse_format != TIME_OF_DAY:
            with suppress(ValueError):
                return self._encode_timestamp(field, cell)
        if type(cell) in (list, dict) or not self._is_unambiguous(field, cell):
            raise ValueError(cell)
        return self._encode_cached(field.name, cell)

    def _encode_timestamp(self, field: Field, cell: Any) -> float:
        """Encode a Unix time, or a date that needs a conversion between time zones."""
        if _UNIX_TIME.fullmatch(text := format_cell(cell)):
            days, label = parse_unix_times(np.array([float(text)])), UNIX
        else:
            order = field.date_order if self._dialect.date_order in (None, field.date_order) else ""
            day_count, label = parse_date(text, order, field.century)
            days = np.array([day_count])
        if days is None:
            raise ValueError(cell)
        zones = ZoneLabels((label,), np.zeros(1, np.int64))
        # Its DataError is a ValueError, after which the table path names the real cell.
        return float(convert_instants(self._placeholder_table, 0, field, days, zones)[0])

    @cached_property
    def _placeholder_table(self) -> Table:
        """One cell in this dialect, which is all that `convert_instants` needs of a table."""
        return RequestRows(("date",), [["2000-01-01"]], self._dialect).to_table(())

    def _is_unambiguous(self, field: Field, cell: Any) -> bool:
        if type(cell) is not str:
            return True
        if len(cell) > _MAX_CACHED_LENGTH:
            return False
        if field.kind == "numeric":
            return bool(self._dialect.decimal or _UNAMBIGUOUS_NUMBER[field.decimal].fullmatch(cell))
        if field.kind == "date":
            return field.name not in self._coupled_dates or bool(_UNAMBIGUOUS_DATE.fullmatch(cell))
        return True

    def _encode_as_table(self, name: str, cell: Any) -> float:
        field, schema = self._fields[name], self._schema
        table = RequestRows((name,), [[cell]], self._dialect).to_table(schema.missing_tokens)
        mapping = ColumnMapping(
            replace(schema, columns=(field,), entity_key_column=None, history=None), table
        )
        value = float(mapping.encode_column(table, field)[0])
        mapping.log_warnings()
        return value


def memoize_cells(encode: Callable[[Any], float]) -> Callable[[Any], float]:
    """Return `encode` with a cache of its first few short texts and integers."""
    values: dict[str | int, float] = {}

    def encode_memoized(cell: Any) -> float:
        if type(cell) not in (str, int):
            return encode(cell)
        if (value := values.get(cell)) is None:
            value = encode(cell)
            if len(values) < _MAX_MEMOIZED_CELLS and len(str(cell)) <= _MAX_CACHED_LENGTH:
                values[cell] = value
        return value

    return encode_memoized


def _parse_float(text: str) -> float | None:
    try:
        return float(text.strip("$€£%").replace(",", "."))
    except ValueError:
        return None
