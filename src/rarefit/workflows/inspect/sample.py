"""Read a table for `inspect` in bounded memory, with exact row, class and missing-value counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.numbers import get_missing_tokens
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import SampleInfo, SchemaInference, infer_columns
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.schema.type_inference import parse_column
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.io.options import ReadOptions
from rarefit.io.reader import stream_table
from rarefit.io.sampling import read_within_budget
from rarefit.io.source import Source
from rarefit.runtime.parallel import thread_map
from rarefit.training.loading import count_input_classes, encode_labeled_table
from rarefit.training.training_set import LabeledTable


@dataclass(frozen=True, eq=False)
class InspectionSample:
    table: Table  # all rows or, if `sample_info` is set, a sample of the large classes
    inference: SchemaInference
    sample_info: SampleInfo | None
    row_count: int  # of the whole input
    missing_counts: list[int]  # of the whole input, per column

    @property
    def schema(self) -> Schema:
        """The inferred schema, which ignores the columns that cannot be parsed."""
        return self.inference.schema

    @cached_property
    def mapping(self) -> ColumnMapping:
        return ColumnMapping(self.schema, self.table, is_training_table=True)

    @cached_property
    def y(self) -> Ints:
        """Each row's class code; -1 if the label is missing or there is no target."""
        if self.schema.target is None:
            return np.full(len(self.table), -1)
        return self.mapping.encode_labels(self.table)

    @cached_property
    def rows_by_class(self) -> list[Ints]:
        """The row indices in `table` of each class."""
        order = np.argsort(self.y.astype(np.int16), kind="stable")
        sizes = np.bincount(self.y + 1, minlength=len(self.schema.classes) + 1)
        return np.split(order, np.cumsum(sizes)[:-1])[1:]

    @cached_property
    def class_counts(self) -> Ints:
        """The size of each class in the whole input."""
        if self.sample_info is not None:
            return count_input_classes(self.mapping, self.sample_info)
        return np.array([len(rows) for rows in self.rows_by_class], np.int64)

    @cached_property
    def feature_values(self) -> list[Floats]:
        """Each feature's column, encoded as for a model."""
        return thread_map(
            lambda field: self.mapping.encode_column(self.table, field), self.schema.features
        )

    @cached_property
    def feature_values_by_name(self) -> dict[str, Floats]:
        names = self.schema.get_names_by_role("feature")
        return dict(zip(names, self.feature_values, strict=True))

    @cached_property
    def labeled_table(self) -> LabeledTable | None:
        """The rows as `train` would load them; None without two classes and a feature."""
        if len(self.class_counts) < 2 or not self.schema.features:
            return None
        return encode_labeled_table(self.table, self.schema, self.y, self.sample_info)

    @property
    def sampling_note(self) -> str:
        """A phrase that qualifies a result from a sample; empty if all rows were read."""
        return f" in a sample of {len(self.table):,}" if self.sample_info else ""


class _MissingCounts(NamedTuple):
    """A column's missing values under either type: "NA" is a valid category but no number."""

    as_text: int
    as_number: int


class _StreamCounter:
    """Counts rows and missing values in a stream of blocks, before column types are known."""

    def __init__(self) -> None:
        self.row_count = 0
        self.missing_counts = np.zeros((1, 2), np.int64)  # a _MissingCounts row per column

    def observe_blocks(self, blocks: Iterator[Table]) -> Iterator[Table]:
        for block in blocks:
            counts = np.array([_count_missing_cells(column) for column in block.columns])
            self.row_count += len(block)
            self.missing_counts = self.missing_counts + counts
            yield block


def read_inspection_sample(
    source: Source,
    read_options: ReadOptions,
    column_options: ColumnOptions,
    seed: int,
    memory_bytes: int,
) -> InspectionSample:
    """Read `source` in one pass, sampling its large classes if it exceeds `memory_bytes`."""
    counter = _StreamCounter()
    blocks = stream_table(source, read_options, ignore=column_options.ignore)
    table, sample_info = read_within_budget(
        counter.observe_blocks(blocks), column_options, memory_bytes, seed, require_target=False
    )
    inference = infer_columns(table, column_options, sample_info=sample_info)
    if sample_info is None:
        missing_counts = [
            _count_missing_values(table, inference, index) for index in range(len(table.names))
        ]
        return InspectionSample(table, inference, None, len(table), missing_counts)
    is_numeric = [
        field.kind in ("numeric", "date") or field.is_numeric_code
        for field in inference.schema.columns
    ]
    as_text, as_number = counter.missing_counts.T
    missing_counts = np.where(is_numeric, as_number, as_text).tolist()
    return InspectionSample(table, inference, sample_info, counter.row_count, missing_counts)


def _count_missing_values(table: Table, inference: SchemaInference, index: int) -> int:
    """Count the missing values of column `index` under its inferred type."""
    field, column = inference.schema.columns[index], table.columns[index]
    if field.role == "target":
        y = ColumnMapping(inference.schema, table, is_training_table=True).encode_labels(table)
        return int(np.count_nonzero(y < 0))
    if field.is_numeric_code or index in inference.errors:
        return _count_missing_cells(column).as_number
    if field.kind in ("numeric", "date"):
        values = parse_column(table, index, field.kind, field.parse_format).values
        return int(np.isnan(values).sum())
    return int(column.get_missing_mask().sum())


def _count_missing_cells(column: Column) -> _MissingCounts:
    cells = arrow_arrays.combine_chunks(column.cells)
    data_buffer = cells.buffers()[2]
    if data_buffer and not column.missing_tokens:
        # No default missing-value token ends in a digit, so cells that do are skipped.
        offsets = arrow_arrays.get_offsets(cells)
        last_bytes = np.frombuffer(data_buffer, np.uint8).take(offsets[1:] - 1, mode="clip")
        may_be_missing = (last_bytes - np.uint8(ord("0")) > 9) | (offsets[1:] == offsets[:-1])
        if not may_be_missing.any():
            return _MissingCounts(0, 0)
        if not may_be_missing.all():
            cells = arrow_arrays.take_rows(cells, may_be_missing)
    value_counts = pc.value_counts(cells)
    texts, counts = value_counts.field(0), arrow_arrays.to_numpy(value_counts.field(1), np.int64)
    is_missing_text = Column(texts, column.missing_tokens, column.is_verbatim).get_missing_mask()
    is_missing_number = arrow_arrays.is_in(
        pc.utf8_trim_whitespace(texts), get_missing_tokens(column.missing_tokens)
    )
    return _MissingCounts(int(counts[is_missing_text].sum()), int(counts[is_missing_number].sum()))
