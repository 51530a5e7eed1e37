"""Write resampled rows in any format, with optional provenance columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW
from rarefit.data.table.table import Table
from rarefit.io.cell_formatting import format_cells
from rarefit.io.formats import is_typed_format
from rarefit.io.output_columns import INTEGER, TEXT, OutputColumn
from rarefit.io.text_writer import TextWriter, create_text_writer
from rarefit.io.typed_writer import TypedWriter, infer_output_columns
from rarefit.runtime.parallel import make_slices

# The provenance columns, with their categories; None is an integer column.
_PROVENANCE_COLUMNS = {ORIGIN: ("original", "copy", "synthetic"), SOURCE_ROW: None}
_CELLS_PER_BLOCK = 1 << 21
_MIN_ROWS_PER_BLOCK = 4096

# Arguments: the rows, each row's source index in the input, the added columns, and the origin.
type WriteRows = Callable[[Table, Ints, Sequence[arrow_arrays.StringArray], str], None]


def split_row_blocks(row_count: int, table: Table) -> list[slice]:
    """Split `row_count` rows as wide as `table` into blocks that bound the writer's memory."""
    return make_slices(row_count, max(_MIN_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // len(table.names)))


@contextmanager
def open_writer(
    stream: IO[bytes],
    table: Table,
    schema: Schema,
    output_format: str | None,
    *,
    add_provenance: bool,
    output_columns: Sequence[OutputColumn] | None,
    parquet_rows: ParquetRows | None,
    has_synthetic: bool,
) -> Iterator[ResampleWriter]:
    """Open a writer for rows with the columns of `table`.

    A typed format takes its column types from `parquet_rows`, else from `output_columns`, else
    from the cells of `table`.
    """
    added_columns = {
        name: categories
        for name, categories in _PROVENANCE_COLUMNS.items()
        if add_provenance and name not in table.names
    }
    added_names = list(added_columns)
    if output_format is None or not is_typed_format(output_format):
        text_writer = create_text_writer(stream, table, schema, output_format, added_columns)
        yield ResampleWriter(_adapt_writer(text_writer), added_names)
        return
    typed_columns = [
        OutputColumn(name, TEXT if categories else INTEGER)
        for name, categories in added_columns.items()
    ]
    if parquet_rows is not None:
        from rarefit.io.parquet.copy_writer import open_parquet_copy

        id_indices = [index for index, field in enumerate(schema.columns) if field.role == "id"]
        nullable_indices = id_indices if has_synthetic else ()  # synthetic rows have no id
        with open_parquet_copy(stream, parquet_rows, typed_columns, nullable_indices) as copier:
            yield ResampleWriter(copier.write, added_names)
        return
    columns = [*(output_columns or infer_output_columns([table], schema)), *typed_columns]
    with TypedWriter.open(stream, schema, output_format, columns) as typed_writer:
        yield ResampleWriter(_adapt_writer(typed_writer), added_names)


def _adapt_writer(writer: TextWriter | TypedWriter) -> WriteRows:
    return lambda table, source_indices, added_cells, origin: writer.write(table, added_cells)


class ResampleWriter:
    """Writes rows with the provenance columns in `added_names`.

    An origin column that the input already has is updated even without --provenance, so that an
    added row is never marked as original.
    """

    def __init__(self, write_rows: WriteRows, added_names: Sequence[str]) -> None:
        self._write_rows, self._added_names = write_rows, added_names

    def write_input_rows(self, table: Table, rows: Ints, origin: str, offset: int = 0) -> None:
        """Write `rows` of `table`, whose first row has the index `offset` in the input."""
        for block in split_row_blocks(len(rows), table):
            self.write_block(table.take(rows[block]), rows[block] + offset, origin)

    def write_block(self, table: Table, source_indices: Ints, origin: str) -> None:
        """Write all of `table`. `source_indices` holds each row's source row in the input."""
        added_cells = [
            _repeat_cell(origin, len(table)) if name == ORIGIN else format_cells(source_indices + 1)
            for name in self._added_names
        ]
        if origin != "original" and ORIGIN in table.names:
            table = _update_origin_column(table, origin)
        self._write_rows(table, source_indices, added_cells, origin)


def _repeat_cell(text: str, count: int) -> arrow_arrays.StringArray:
    return format_cells(np.zeros(count, np.int64), [text])


def _update_origin_column(table: Table, origin: str) -> Table:
    """Set the origin column to `origin`, except that a synthetic row's duplicate is synthetic."""
    index = table.names.index(ORIGIN)
    distinct = table.columns[index].get_distinct()
    is_synthetic = distinct.map_values([text == "synthetic" for text in distinct.to_list()], False)
    cells = [column.cells for column in table.columns]
    cells[index] = arrow_arrays.select_where(
        is_synthetic, "synthetic", _repeat_cell(origin, len(table))
    )
    return table.with_cells(cells, table.weights)
