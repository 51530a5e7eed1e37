"""Parquet output, one row group at a time."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types
from rarefit.errors import DataError, OptionRef
from rarefit.io.output_columns import OutputColumn, Sink
from rarefit.messages import quote_value

_ROW_GROUP_BYTES = 16 << 20
_MAX_PENDING_BATCHES = 1000  # per row group, since a slow pipe sends one row at a time


@contextmanager
def open_parquet_sink(stream: IO[bytes], output_columns: Sequence[OutputColumn]) -> Iterator[Sink]:
    schema = pa.schema([(column.name, column.type) for column in output_columns])
    with open_batch_writer(stream, schema) as write_batch:

        def write_block(columns: Sequence[StringArray]) -> None:
            if len(columns[0]):
                write_batch(list(map(parse_cells, output_columns, columns, strict=True)))

        yield write_block


@contextmanager
def open_batch_writer(stream: IO[bytes], schema: Any) -> Iterator[Callable[[Sequence[Any]], None]]:
    """Yield a function that writes a block of rows, given one array per field of `schema`."""
    # Arrow writes a footer even after a failure. Buffering keeps that footer out of `stream`.
    buffer = io.BytesIO()
    pending_batches: list[Any] = []

    def flush_buffer() -> None:
        stream.write(buffer.getvalue())
        buffer.seek(0)
        buffer.truncate()

    def write_row_group() -> None:
        if pending_batches:
            # A row group records the order of its categories only if it has one dictionary.
            writer.write_table(pa.Table.from_batches(pending_batches, schema).unify_dictionaries())
            pending_batches.clear()

    def write_batch(arrays: Sequence[Any]) -> None:
        pending_batches.append(pa.RecordBatch.from_arrays(arrays, schema=schema))
        if (
            len(pending_batches) >= _MAX_PENDING_BATCHES
            or sum(batch.nbytes for batch in pending_batches) >= _ROW_GROUP_BYTES
        ):
            write_row_group()
            flush_buffer()

    with pq.ParquetWriter(buffer, schema, write_page_checksum=True) as writer:
        yield write_batch
        write_row_group()
    flush_buffer()


def parse_cells(column: OutputColumn, cells: StringArray) -> Any:
    """Convert `cells` to an Arrow array of `column.type`, or raise DataError."""
    try:
        return arrow_types.parse_array(cells, column.type)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"column {quote_value(column.name)} began as {column.type}, and a Parquet column "
            f"cannot change its type. {error}.",
            t"Write another format, as with {OptionRef('to')} csv or {OptionRef('to')} jsonl.",
        ) from None
