"""A Parquet file's rows as Arrow batches, for writing again with their original types."""

from typing import Any

import pyarrow as pa

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays


class ParquetRows:
    """A store that the Parquet reader fills. With `streaming`, it keeps only the latest batch."""

    def __init__(self, streaming: bool = False) -> None:
        self._streaming = streaming
        self._batches: list[Any] = []
        self._first_index = 0
        self._storage_schema: Any = None
        self.schema: Any = None
        self.leaf_order: list[int] = []  # each table column's index among the flattened fields

    def reset_schema(self, schema: Any, leaf_order: list[int]) -> None:
        """Discard all rows, and start a file with the Arrow `schema`."""
        self.schema, self.leaf_order = schema, leaf_order
        self._storage_schema = pa.schema(map(_replace_view_types, schema))
        self._batches, self._first_index = [], 0

    def append(self, batch: Any, first_index: int) -> None:
        """Add the rows that start at `first_index` of the file."""
        if self._streaming:
            self._batches, self._first_index = [], first_index
        self._batches.append(batch.cast(self._storage_schema))

    def take(self, indices: Ints) -> list[Any]:
        """Return one array for each top-level field, with the file's rows at `indices`.

        View types are returned as their large equivalents, since Arrow cannot take rows from them.
        """
        columns = pa.Table.from_batches(self._batches, self._storage_schema).columns
        return [
            arrow_arrays.combine_chunks(arrow_arrays.take_rows(column, indices - self._first_index))
            for column in columns
        ]


def _replace_view_types(field: Any) -> Any:
    """Return `field` with string and binary views, at any depth, replaced by large types."""
    data_type = field.type
    if pa.types.is_struct(data_type):
        return field.with_type(pa.struct(list(map(_replace_view_types, data_type))))
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        list_type = pa.list_ if pa.types.is_list(data_type) else pa.large_list
        return field.with_type(list_type(_replace_view_types(data_type.value_field)))
    if pa.types.is_string_view(data_type):
        return field.with_type(pa.large_string())
    return field.with_type(pa.large_binary()) if pa.types.is_binary_view(data_type) else field
