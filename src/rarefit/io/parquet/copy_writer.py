"""Parquet output of rows from a Parquet input, preserving its schema and stored values."""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Bools, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import ORIGIN
from rarefit.data.table.table import Table
from rarefit.io.output_columns import OutputColumn
from rarefit.io.parquet.writer import open_batch_writer, parse_cells
from rarefit.messages import quote_value

logger = logging.getLogger(__name__)

_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"


@contextmanager
def open_parquet_copy(
    stream: IO[bytes],
    rows: ParquetRows,
    extra_columns: Sequence[OutputColumn],
    id_indices: Collection[int],
) -> Iterator[ParquetCopyWriter]:
    """Open a writer. `id_indices` lists the table columns that are null in synthetic rows."""
    schema = _build_schema(
        rows.schema, extra_columns, {rows.leaf_order[index] for index in id_indices}
    )
    with open_batch_writer(stream, schema) as write_batch:
        yield ParquetCopyWriter(write_batch, schema, rows, extra_columns)


class ParquetCopyWriter:
    """Copies each row's source row from the input, converting only the cells that differ."""

    def __init__(
        self,
        write_batch: Callable[[Sequence[Any]], None],
        schema: Any,
        rows: ParquetRows,
        extra_columns: Sequence[OutputColumn],
    ) -> None:
        self._write_batch, self._schema = write_batch, schema
        self._rows, self._extra_columns = rows, extra_columns

    def write(
        self, table: Table, source_indices: Ints, extra_cells: Sequence[StringArray], origin: str
    ) -> None:
        """Write `table`, whose rows derive from the input rows at the indices `source_indices`.

        `origin` is "original", "copy" or "synthetic".
        """
        arrays, leaf_order = self._rows.take(source_indices), self._rows.leaf_order
        cells_by_leaf = {
            leaf: (name, table.get_cells(index))
            for index, (name, leaf) in enumerate(zip(table.names, leaf_order, strict=True))
            if origin == "synthetic" or (origin == "copy" and name == ORIGIN)
        }
        leaf_counter = count()

        def build_array(field: Any, array: Any, is_parent_null: Bools) -> Any:
            if pa.types.is_struct(field.type):
                mask, fields = array.is_null(), list(field.type)
                is_parent_null = is_parent_null | arrow_arrays.to_mask(mask)
                children = [
                    build_array(f, array.field(i), is_parent_null) for i, f in enumerate(fields)
                ]
                return pa.StructArray.from_arrays(children, fields=fields, mask=mask)
            if (name_and_cells := cells_by_leaf.get(next(leaf_counter))) is not None:
                array = _replace_cells(array, *name_and_cells, is_parent_null)
            return array if array.type == field.type else array.cast(field.type)

        no_null_parents = np.zeros(len(source_indices), np.bool_)
        arrays = [
            build_array(self._schema[i], array, no_null_parents) for i, array in enumerate(arrays)
        ]
        self._write_batch(
            [*arrays, *map(parse_cells, self._extra_columns, extra_cells, strict=True)]
        )


def _replace_cells(array: Any, name: str, cells: StringArray, is_parent_null: Bools) -> Any:
    """Return `array` with the values of `cells` where they differ from its own text.

    A category, a list or bytes cannot be interpolated: it keeps its value, or becomes null.
    `is_parent_null` marks the rows in which an enclosing struct is null.
    """
    data_type, cells = array.type, arrow_arrays.combine_chunks(cells)
    is_different = arrow_arrays.to_mask(pc.not_equal(arrow_types.format_array(array), cells))
    is_changed = is_different & ~is_parent_null
    if not is_changed.any():
        return array
    is_missing = is_changed & (arrow_arrays.get_lengths(cells) == 0)
    indices = np.arange(len(array))
    predicates = (
        arrow_types.is_number,
        arrow_types.is_date,
        arrow_types.is_duration,
        arrow_types.is_text,
    )
    if name == ORIGIN or any(predicate(data_type) for predicate in predicates):
        values = _parse_values(
            arrow_arrays.take_rows(cells, is_changed), OutputColumn(name, data_type)
        )
        indices[is_changed] = len(array) + np.arange(len(values))
        array = pa.concat_arrays([array, values])
    mask, null_indices = arrow_arrays.from_numpy(is_missing), pa.nulls(len(indices), pa.int64())
    return array.take(pc.if_else(mask, null_indices, arrow_arrays.from_numpy(indices)))


def _parse_values(cells: StringArray, column: OutputColumn) -> Any:
    """Convert synthetic cells, whose numbers may have an exponent, to the type of `column`."""
    data_type = column.type
    is_exact = pa.types.is_integer(data_type) or pa.types.is_decimal(data_type)
    if is_exact and arrow_arrays.contains_any(cells, "e"):
        numbers = arrow_types.parse_array(cells, pa.float64())
        if pa.types.is_integer(data_type):  # float64 rounds the largest integers out of range
            limit = np.nextafter(float(np.iinfo(str(data_type)).max) + 1, 0)
            numbers = pc.min_element_wise(
                numbers, arrow_arrays.from_numpy(np.array([limit]))[0], skip_nulls=False
            )
        return pc.cast(numbers, data_type, safe=False)
    return parse_cells(column, cells)


def _build_schema(
    schema: Any, extra_columns: Sequence[OutputColumn], nullable_leaves: Collection[int]
) -> Any:
    """Return `schema` with the extra columns, and with `nullable_leaves` made nullable."""
    leaf_counter, nullable_names = count(), set()

    def make_nullable(field: Any, prefix: str = "") -> Any:
        name = prefix + field.name
        if pa.types.is_struct(field.type):
            return field.with_type(
                pa.struct([make_nullable(child, f"{name}.") for child in field.type])
            )
        if next(leaf_counter) not in nullable_leaves:
            return field
        nullable_names.add(name)
        if not field.nullable:
            logger.warning("%s is now nullable, as synthetic rows have no id.", quote_value(name))
        return field.with_nullable(True)

    fields = [
        *map(make_nullable, schema),
        *(pa.field(column.name, column.type) for column in extra_columns),
    ]
    metadata = dict(schema.metadata or {})
    if fields != list(schema):  # Spark would read the input's schema from this key
        metadata.pop(_SPARK_SCHEMA_KEY, None)
    with suppress(ValueError, KeyError, TypeError):
        metadata[b"pandas"] = _use_nullable_integers(metadata[b"pandas"], nullable_names)
    return pa.schema(fields, metadata or None)


def _use_nullable_integers(pandas_metadata: bytes, names: Collection[str]) -> bytes:
    """Declare these integer columns nullable, or pandas would round them to float64."""
    metadata = json.loads(pandas_metadata)
    columns = [
        column
        for column in metadata["columns"]
        if column["field_name"] in names and re.fullmatch(r"u?int\d+", column["numpy_type"])
        if column["pandas_type"] != "categorical"
    ]
    for column in columns:
        column["numpy_type"] = column["numpy_type"].replace("int", "Int").replace("uInt", "UInt")
    return json.dumps(metadata).encode() if columns else pandas_metadata
