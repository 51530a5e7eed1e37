"""The rows of a request as Python values, independent of any model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any, NamedTuple, Self

import numpy as np

from rarefit.data.parsers.text import normalize_text
from rarefit.data.table.dialect import Dialect, validate_names
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError
from rarefit.io.column_selection import get_name_key
from rarefit.io.typed_columns import build_typed_table, convert_values
from rarefit.messages import quote_value

SOURCE_NAME = "request"  # in messages


class RequestRows(NamedTuple):
    """JSON values or CSV cells, with one sequence for each row."""

    names: tuple[str, ...]
    cells: Sequence[Sequence[Any]]
    dialect: Dialect

    @classmethod
    def from_table(cls, table: Table) -> Self:
        columns = [column.cells.to_pylist() for column in table.columns]
        return cls(table.names, list(zip(*columns, strict=True)), table.dialect)

    def take_rows(self, rows: Sequence[int]) -> Self:
        return self._replace(cells=[self.cells[row] for row in rows])

    def has_mixed_types(self) -> bool:
        """Return whether a column has values of several types, which a table would unify."""
        column_types = ({*map(type, cells)} - {NoneType} for cells in zip(*self.cells, strict=True))
        return any(len(types) > 1 and types != {int, float} for types in column_types)

    def check_scalars(self, name_keys: Collection[str]) -> None:
        """Raise DataError for a list or an object in a column whose name key is in `name_keys`."""
        for index, name in enumerate(self.names):
            parent_name, separator, _ = name.partition(".")  # objects are already flattened
            if get_name_key(name) in name_keys:
                kind, rows = "a list", (type(cells[index]) is list for cells in self.cells)
            elif separator and get_name_key(name := parent_name) in name_keys:
                # A row with a value for the parent has a separate key that contains a dot.
                parent_index = self.names.index(name) if name in self.names else None
                kind = "an object"
                rows = (
                    cells[index] is not None
                    and (parent_index is None or cells[parent_index] is None)
                    for cells in self.cells
                )
            else:
                continue
            for row_number, is_invalid in enumerate(rows, 1):
                if is_invalid:
                    raise DataError(
                        f"{SOURCE_NAME} row {row_number}: column {quote_value(name)} has {kind}, "
                        "not a single value."
                    )

    def to_table(self, missing_tokens: Sequence[str]) -> Table:
        """Convert as the JSON Lines reader does. `missing_tokens` are those of the model."""
        tokens = tuple(dict.fromkeys((*self.dialect.missing_tokens, *missing_tokens)))
        names = validate_names([*map(normalize_text, self.names)], SOURCE_NAME, "Rename one.")
        columns = [convert_values(cells, tokens) for cells in zip(*self.cells, strict=True)]
        origin = RowOrigin(np.arange(1, len(self.cells) + 1))
        dialect = replace(self.dialect, missing_tokens=tokens)
        return build_typed_table(SOURCE_NAME, names, columns, dialect, lambda: origin)
