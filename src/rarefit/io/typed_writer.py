"""Writing of a table's rows in a format that stores cells with types."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table import arrow_types
from rarefit.data.table.arrow_types import DataType
from rarefit.data.table.table import Table
from rarefit.io.format_conversion import (
    check_weights_supported,
    convert_to_datetime64,
    find_zoned_cells,
    get_output_field,
    is_calendar_date,
    parse_checked_values,
)
from rarefit.io.formats import Format
from rarefit.io.jsonl.writer import extend_records
from rarefit.io.output_columns import FLOAT, INTEGER, TEXT, OutputColumn, Sink, are_integers
from rarefit.io.sinks import open_sink
from rarefit.io.typed_columns import EXACT_INTEGER_LIMIT
from rarefit.runtime.parallel import thread_map


def infer_output_columns(blocks: Iterable[Table], schema: Schema) -> list[OutputColumn]:
    """Give each column its stored type, or else the type that its cells in all `blocks` need."""

    def merge_types(left: list[DataType], right: list[DataType]) -> list[DataType]:
        return list(map(arrow_types.find_common_type, left, right, strict=True))

    block_types = (
        [_infer_column_type(block, index, field) for index, field in enumerate(schema.columns)]
        for block in blocks
    )
    return [
        OutputColumn(field.name, TEXT if arrow_type in (None, pa.null()) else arrow_type)
        for field, arrow_type in zip(schema.columns, reduce(merge_types, block_types), strict=True)
    ]


class TypedWriter:
    """The typed counterpart of `TextWriter`. JSON Lines records are copied verbatim."""

    def __init__(
        self,
        stream: IO[bytes],
        sink: Sink,
        schema: Schema,
        output_format: str,
        output_columns: Sequence[OutputColumn],
    ) -> None:
        self._stream, self._sink, self._schema = stream, sink, schema
        self._format, self._output_columns = output_format, output_columns

    @classmethod
    @contextmanager
    def open(
        cls,
        stream: IO[bytes],
        schema: Schema,
        output_format: str,
        output_columns: Sequence[OutputColumn],
    ) -> Iterator[TypedWriter]:
        """Open a writer. `output_columns` lists the columns of `schema`, then any extra ones."""
        with open_sink(stream, output_format, output_columns) as sink:
            yield cls(stream, sink, schema, output_format, output_columns)

    def write(self, table: Table, extra_cells: Sequence[StringArray] = ()) -> None:
        """Write the rows of `table`. `extra_cells` has one string array per extra column."""
        check_weights_supported(table, self._format)
        fields, output_columns = self._schema.columns, self._output_columns
        is_verbatim = self._format == table.dialect.format == Format.JSONL
        if is_verbatim and (records := table.get_origin().records) is not None:
            self._stream.write(extend_records(records, output_columns[len(fields) :], extra_cells))
            return
        columns = thread_map(
            lambda index: _convert_cells(table, index, fields[index], output_columns[index].type),
            range(len(fields)),
        )
        self._sink([*columns, *extra_cells])


def _infer_column_type(table: Table, index: int, field: Field) -> DataType:
    if (stored_type := table.dialect.get_attribute(index).arrow_type) is not None:
        return stored_type
    if not arrow_arrays.get_lengths(table.get_cells(index)).any():
        return pa.null()
    field = get_output_field(table, index, field)
    if is_calendar_date(field):
        if find_zoned_cells(table, index).any():  # a timestamp type has no per-row offset
            return TEXT
        days = parse_checked_values(table, index, field)
        return _convert_to_timestamps(days).type if (days % 1 > 0).any() else pa.date32()
    if are_integers(table.get_cells(index)):
        return INTEGER
    if field.kind != "numeric" or field.role == "id":
        return TEXT
    values = parse_checked_values(table, index, field)
    return FLOAT if ((values % 1 > 0) | (np.abs(values) >= EXACT_INTEGER_LIMIT)).any() else INTEGER


def _convert_cells(table: Table, index: int, field: Field, output_type: DataType) -> StringArray:
    """Return the canonical text for `output_type`: "1234.5" for "$1,234.50", and "" for "NA"."""
    cells, stored_type = table.get_cells(index), table.dialect.get_attribute(index).arrow_type
    if (
        stored_type is not None
        and arrow_types.find_common_type(stored_type, output_type) is not None
    ):
        return cells
    if arrow_types.is_number(output_type):
        field = get_output_field(table, index, field)
        if field.kind == "numeric" and not are_integers(cells):
            return arrow_types.format_numbers(parse_checked_values(table, index, field))
    if arrow_types.is_date(output_type):
        days = parse_checked_values(table, index, field)
        cells = arrow_types.format_array(_convert_to_timestamps(days))
        return arrow_arrays.select_where(np.isnan(days), "", cells)
    return cells


def _convert_to_timestamps(days: Floats) -> Any:
    """Return an Arrow array, with the start of 1970 for a missing value."""
    times = convert_to_datetime64(np.nan_to_num(days))
    unit, _ = np.datetime_data(times.dtype)
    return arrow_arrays.from_numpy(times.view(np.int64)).view(pa.timestamp(unit))
