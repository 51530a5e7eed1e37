"""Reading of several files as one table, with their columns matched by name."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import normalize_text
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import Attribute, Dialect
from rarefit.data.table.table import FileLabel, RowOrigin, Table
from rarefit.errors import DataError, OptionRef
from rarefit.io.column_selection import get_name_key, select_indices
from rarefit.io.csv.writer import format_csv_header
from rarefit.io.decimal_conversion import DecimalConverter
from rarefit.io.footer_detection import drop_totals_row
from rarefit.io.formats import FORMATS, Format
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import BinaryFile, open_source
from rarefit.io.source_files import SourceFile
from rarefit.io.typed_columns import convert_array, convert_array_lazily
from rarefit.messages import format_list

_MIN_BLOCK_CELLS = 200_000  # smaller blocks are concatenated, to amortize the cost of each
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})?")
_MAX_LISTED_COLUMNS = 10
_ONE_FILE = 0, 0  # row offsets, of which the last is not used


@dataclass(frozen=True)
class InputFile:
    """A file that is not empty, with its format, which is None for a pipe."""

    file: SourceFile
    format: str | None


type ReadFile = Callable[[int], Iterator[Table]]  # takes an index into the files


def stream_union(
    source_name: str, inputs: Sequence[InputFile], read_file: ReadFile, request: ReadRequest
) -> Iterator[Table]:
    """Yield the rows of all `inputs`, in blocks with the names and dialect of the first.

    Only Parquet files can have `request.columns`, and must agree in the other columns too.
    """
    union = _FileUnion(source_name, inputs, request)
    has_pipe = any(entry.format is None for entry in inputs)

    def iter_blocks(file_indices: range) -> Iterator[Table]:
        for file_index in file_indices:
            blocks, format_name = read_file(file_index), inputs[file_index].format
            if format_name and FORMATS[format_name].traits.is_free_form:
                blocks = blocks if request.keep_all_rows else _drop_file_totals(blocks)
            yield from union.convert_file(file_index, blocks)

    if union.format != Format.PARQUET:
        blocks = iter_blocks(range(len(inputs)))
        return blocks if has_pipe else _concat_small_blocks(blocks)

    from rarefit.io.parquet.file_runs import find_file_runs, merge_files

    files = [entry.file for entry in inputs]
    runs = find_file_runs(files)
    starts = [run.start for run in runs]
    if request.columns is not None:
        _FileUnion(source_name, inputs, replace(request, columns=None)).unify_types(starts)
    union.unify_types(starts)

    def iter_run_blocks() -> Iterator[Table]:
        for run in runs:
            if run.file_count > 1 and (merged := merge_files(files, run)):
                blocks = _read_parquet_tables(merged, request)
                yield from union.convert_file(run.start, blocks, run.row_offsets)
            else:
                yield from iter_blocks(range(run.start, run.start + run.file_count))

    keeps_stored_arrays = request.columns is not None
    return iter_run_blocks() if keeps_stored_arrays else _concat_small_blocks(iter_run_blocks())


class _FileUnion:
    """Converts each file's blocks to the columns and the dialect of the whole table."""

    def __init__(self, source_name: str, inputs: Sequence[InputFile], request: ReadRequest) -> None:
        self._source_name, self._request = source_name, request
        self._files = [entry.file for entry in inputs]
        self._labels = [FileLabel(file.name, "line") for file in self._files]
        self._partition_types = _infer_partition_types(self._files)
        formats = {entry.format for entry in inputs}
        # The format of all files, or None if the table has to be represented as plain CSV.
        self.format = formats.pop() if len(formats) == 1 else None
        if self.format == Format.ARFF and self._partition_types:
            self.format = None  # the header would not declare the partition columns
        self._first_name = ""
        self._names: tuple[str, ...] = ()
        self._dialect = request.dialect
        self._fixed_attributes: tuple[Attribute, ...] = ()
        self._decimals = DecimalConverter(request.options.decimal)

    def unify_types(self, file_indices: Sequence[int]) -> None:
        """Check the columns of these Parquet files, and find a common type for each."""
        attribute_rows: dict[tuple[Attribute, ...], None] = {}
        for file_index in file_indices:
            with open_source(self._files[file_index].path, None) as stream:
                assert isinstance(stream, BinaryFile)
                head = next(_read_parquet_tables(stream, self._request))  # needs only the footer
            head = self._add_partition_columns(head, file_index, _ONE_FILE)
            order = self._match_names(head, file_index)
            attribute_rows[tuple(map(head.dialect.get_attribute, order))] = None
        self._fixed_attributes = tuple(
            reduce(_unify_attributes, column) for column in zip(*attribute_rows, strict=True)
        )

    def convert_file(
        self, file_index: int, blocks: Iterator[Table], row_offsets: Sequence[int] = _ONE_FILE
    ) -> Iterator[Table]:
        """Convert one file or, with the `row_offsets` of a `FileRun`, several merged ones."""
        order, conversions = None, {}
        for file_block in blocks:
            block = self._add_partition_columns(file_block, file_index, row_offsets)
            is_first_block = order is None
            if order is None:
                order = self._match_names(block, file_index)
                if not block.dialect.traits.is_line_based:
                    for index in range(file_index, file_index + len(row_offsets) - 1):
                        self._labels[index] = self._labels[index]._replace(unit="row")
            is_same_order = order == list(range(len(file_block.names)))
            block = block.select_columns(order)
            if is_first_block and self.format == Format.ARFF:
                self._check_declarations(block)
            if is_first_block and self.format not in (Format.PARQUET, Format.ARFF):
                conversions = self._decimals.find_conversions(block)
            if self.format is None:
                block = replace(block, columns=tuple(map(_disable_verbatim, block.columns)))
            block = self._decimals.convert_block(block, conversions)
            has_same_records = (
                is_same_order and not conversions and self._has_same_syntax(block.dialect)
            )
            get_origin = partial(
                self._build_origin, block.get_origin, file_index, row_offsets, has_same_records
            )
            yield replace(
                block,
                source=self._source_name,
                names=self._names,
                dialect=self._get_block_dialect(block.dialect),
                get_origin=cache(get_origin),
            )

    def _add_partition_columns(
        self, block: Table, file_index: int, row_offsets: Sequence[int]
    ) -> Table:
        """Insert the partition values before the last column, which may be the target."""
        if not (partition := self._files[file_index].partition):
            return block
        names, columns = list(block.names), list(block.columns)
        attributes = list(map(block.dialect.get_attribute, range(len(names))))
        convert = convert_array if self._request.columns is None else convert_array_lazily
        stored_keys = set(map(get_name_key, names))
        selected_indices = select_indices([name for name, _ in partition], self._request.columns)
        files = self._files[file_index : file_index + len(row_offsets) - 1]
        positions = np.zeros(len(block), np.int64)
        if len(files) > 1:
            positions = _locate_rows(block.get_origin().lines, row_offsets)
        for index in selected_indices:
            if get_name_key(name := partition[index][0]) in stored_keys:
                continue
            texts = arrow_arrays.from_strings([file.partition[index][1] for file in files])
            is_empty = arrow_arrays.from_numpy(arrow_arrays.get_lengths(texts) == 0)
            values = pc.if_else(is_empty, pa.nulls(len(files), pa.string()), texts)
            array = arrow_arrays.take_rows(values.cast(self._partition_types[name]), positions)
            column, attribute = convert(array, block.dialect.missing_tokens)
            names.insert(-1, normalize_text(name))
            columns.insert(-1, column)
            attributes.insert(-1, attribute)
        dialect = block.dialect
        if dialect.attributes:
            dialect = replace(dialect, attributes=tuple(attributes))
        return replace(block, names=tuple(names), columns=tuple(columns), dialect=dialect)

    def _match_names(self, block: Table, file_index: int) -> list[int]:
        """Return the index in `block` of each column of the table, which the first file defines."""
        if not self._names:
            self._first_name, self._names = self._files[file_index].name, block.names
            self._dialect = self._build_dialect(block)
        indices = {name: index for index, name in enumerate(block.names)}
        absent_names = [name for name in self._names if name not in indices]
        extra_names = sorted(indices.keys() - self._names, key=indices.__getitem__)
        for name in tuple(absent_names):
            matches = [extra for extra in extra_names if get_name_key(extra) == get_name_key(name)]
            if len(matches) == 1:
                indices[name] = indices[matches[0]]
                absent_names.remove(name)
                extra_names.remove(matches[0])
        if absent_names or extra_names:
            raise self._build_mismatch_error(block, absent_names, extra_names)
        return [indices[name] for name in self._names]

    def _build_dialect(self, block: Table) -> Dialect:
        dialect = block.dialect
        if self.format is None:
            # The delimiter is kept because it is evidence of the decimal mark.
            dialect = replace(
                self._request.dialect, delimiter=dialect.delimiter, header=dialect.header
            )
        elif not (self.format == Format.CSV and self._partition_types):
            return dialect
        header = format_csv_header(block.names, dialect.delimiter, dialect.line_end).decode()
        return replace(dialect, header_text=header if dialect.header else "")

    def _get_block_dialect(self, dialect: Dialect) -> Dialect:
        if self.format is None or not dialect.attributes:
            return self._dialect
        attributes = dialect.attributes
        if self._fixed_attributes:
            attributes = tuple(
                replace(attribute, kind="string") if own.kind == "string" else attribute
                for attribute, own in zip(self._fixed_attributes, attributes, strict=True)
            )
        return replace(self._dialect, attributes=attributes)

    def _has_same_syntax(self, dialect: Dialect) -> bool:
        """Return whether records in `dialect` can be copied to an output in the table's dialect."""
        return self.format is not None and all(
            getattr(dialect, name) == getattr(self._dialect, name)
            for name in ("delimiter", "quoting", "line_end")
        )

    def _build_origin(
        self,
        get_origin: Callable[[], RowOrigin],
        file_index: int,
        row_offsets: Sequence[int],
        keeps_records: bool,
    ) -> RowOrigin:
        origin = get_origin() if keeps_records else RowOrigin(get_origin().lines)
        positions = _locate_rows(origin.lines, row_offsets)
        lines = origin.lines - np.take(row_offsets, positions)
        file_indices = (file_index + positions).astype(np.int32)
        return replace(origin, lines=lines, file_indices=file_indices, files=self._labels)

    def _check_declarations(self, block: Table) -> None:
        pairs = zip(self._names, self._dialect.attributes, block.dialect.attributes, strict=True)
        differing_names = [
            name
            for name, first, own in pairs
            if (first.kind, first.pattern) != (own.kind, own.pattern)
            or not set(own.values) <= set(first.values)
        ]
        if differing_names:
            raise DataError(
                f"{self._first_name} and {block.source} have different @attribute declarations "
                f"for {format_list(differing_names, _MAX_LISTED_COLUMNS)}.",
                "Give the files the same header.",
            )

    def _build_mismatch_error(
        self, block: Table, absent_names: Sequence[str], extra_names: Sequence[str]
    ) -> DataError:
        differences = [
            f"only {file_name} has {format_list(names, _MAX_LISTED_COLUMNS)}"
            for file_name, names in ((self._first_name, absent_names), (block.source, extra_names))
            if names
        ]
        message = (
            f"{self._first_name} and {block.source} have different columns: "
            f"{'; '.join(differences)}."
        )
        if block.dialect.header == self._dialect.header:
            return DataError(message, "Give the files the same columns, or pass only some of them.")
        return DataError(
            message,
            t"A header was detected in only one of them. If both or neither have one, pass "
            t"{OptionRef('header', True)} or {OptionRef('header', False)}.",
        )


def is_regular_file(file: SourceFile) -> bool:
    """Return whether `file` can be read more than once."""
    return file.path != "-" and os.path.isfile(file.path) and not file.path.startswith("/dev/")


def _read_parquet_tables(file: BinaryFile, request: ReadRequest) -> Iterator[Table]:
    """Yield an empty block, and then those with rows."""
    blocks = FORMATS[Format.PARQUET].reader(file, request.with_format(Format.PARQUET))
    return (block.table for block in blocks)


def _locate_rows(row_numbers: Ints, row_offsets: Sequence[int]) -> Ints:
    """Return the position, among merged files, of the file of each of the 1-based `row_numbers`."""
    return np.searchsorted(row_offsets[1:-1], row_numbers)


def _unify_attributes(first: Attribute, second: Attribute) -> Attribute:
    """Combine the types of a Parquet column in two files. If only text fits both, it is text."""
    types = [attribute.arrow_type for attribute in (first, second)]
    if types[0] == types[1] or pa.types.is_null(types[1]):
        return first
    if pa.types.is_null(types[0]):
        return second
    types = [entry.value_type if pa.types.is_dictionary(entry) else entry for entry in types]
    merged = first.merge(second)
    if merged.kind == "numeric" and not all(map(pa.types.is_integer, types)):
        return replace(merged, arrow_type=pa.float64())
    if pa.uint64() in types:  # no integer type holds both it and negative numbers
        return replace(merged, arrow_type=pa.decimal128(20) if merged.arrow_type else pa.string())
    try:
        schemas = [pa.schema([("column", entry)]) for entry in types]
        common_type = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        has_timezone = any(getattr(entry, "tz", None) for entry in types)
        common_type = None if has_timezone else merged.arrow_type
    return replace(merged, arrow_type=common_type or pa.string())


def _infer_partition_types(files: Sequence[SourceFile]) -> dict[str, pa.DataType]:
    """Return int64 for each partition column whose values are all integers, and else string."""
    types: dict[str, pa.DataType] = {}
    for name, value in chain.from_iterable(file.partition for file in files):
        is_integer = _INTEGER.fullmatch(value) and types.get(name) != pa.string()
        types[name] = pa.int64() if is_integer else pa.string()
    return types


def _disable_verbatim(column: Column) -> Column:
    return Column(column.cells, column.missing_tokens) if column.is_verbatim else column


def _drop_file_totals(blocks: Iterator[Table]) -> Iterator[Table]:
    """Drop an unlabeled row of totals from a file that fits in one block."""
    first, second = next(blocks), next(blocks, None)
    return iter([drop_totals_row(first)]) if second is None else chain([first, second], blocks)


def _concat_small_blocks(blocks: Iterator[Table]) -> Iterator[Table]:
    pending: list[Table] = []
    cell_count, empty_block = 0, None
    for block in blocks:
        if not len(block):
            empty_block = block
            continue
        block_cells = len(block) * len(block.names)
        if pending and cell_count + block_cells > _MIN_BLOCK_CELLS:
            yield Table.concat(pending)
            pending, cell_count = [], 0
        pending.append(block)
        cell_count += block_cells
    if pending:
        yield Table.concat(pending)
    elif empty_block is not None:
        yield empty_block
