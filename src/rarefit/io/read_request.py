"""The arguments that every format's reader receives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rarefit.data.parsers.parquet_rows import ParquetRows
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import Dialect
from rarefit.io.formats import FORMATS
from rarefit.io.options import ReadOptions
from rarefit.io.pipe_monitor import PipeMonitor

# Receives a column's name, and an Arrow array of its minimum and maximum in one row group.
type RowGroupFilter = Callable[[str, Any], bool]


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadRequest:
    """One call of `stream_table`, which documents these fields."""

    dialect: Dialect  # the format and the user's options; the reader adds what it detects
    options: ReadOptions
    schema: Schema | None
    keep_all_rows: bool
    rejects_invalid_rows: bool  # whether an invalid record is rejected instead of raising
    ignore: Sequence[str]
    parquet_rows: ParquetRows | None
    columns: Collection[str] | None = None
    row_group_filter: RowGroupFilter | None = None
    pipe_monitor: PipeMonitor | None = None
    by_line: bool = False
    expected_keys: Sequence[str] = ()

    def with_format(self, name: str, encoding: str = "utf-8") -> ReadRequest:
        """Return this request for an input in the format `name`."""
        traits = FORMATS[name].traits
        dialect = replace(self.dialect, format=str(name), traits=traits, encoding=encoding)
        return replace(self, dialect=dialect)
