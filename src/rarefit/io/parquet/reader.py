"""Reading of a Parquet file in blocks, a few pages of each column at a time."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import normalize_text
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import MAX_RECORD_BYTES, MAX_UNCOMPRESSED_BYTES, validate_names
from rarefit.data.table.table import RowOrigin
from rarefit.errors import DataError
from rarefit.io import layout
from rarefit.io.column_selection import select_nonempty_indices
from rarefit.io.layout import Block
from rarefit.io.read_request import ReadRequest, RowGroupFilter
from rarefit.io.source import BinaryFile
from rarefit.io.typed_columns import (
    build_typed_table,
    convert_array,
    convert_array_lazily,
    flatten_arrays,
    get_declared_attribute,
)
from rarefit.runtime.parallel import get_thread_count

MAX_COMPRESSION_RATIO = 1000  # applies to files that exceed MAX_UNCOMPRESSED_BYTES
_MIN_CELL_BYTES = 8
_COLUMN_BUFFER_BYTES = 64 << 10
_MAX_DICTIONARY_CHUNK_BYTES = 32 << 20
_SELECTION_BLOCK_SCALE = 2  # selected columns stay typed, so a block of them needs less memory
_MAX_ERROR_LENGTH = 200
_DTYPES = {"INT32": np.int32, "INT64": np.int64, "DOUBLE": np.float64}  # by physical type
_STRING_TYPES = pa.string(), pa.large_string(), pa.binary(), pa.large_binary()
_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet_blocks(source: BinaryFile, request: ReadRequest) -> Iterator[Block]:
    """Yield an empty block and then the rows, which are also added to `request.parquet_rows`."""
    try:
        yield from _iter_blocks(source, request)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(
            f"{source.name} is a Parquet file that is corrupt or truncated.",
            "Copy or export it again.",
            f"Arrow reported: {str(error).splitlines()[0][:_MAX_ERROR_LENGTH]}",
        ) from None


@dataclass(frozen=True)
class _Selection:
    """The columns to read. A *leaf* is a column of the file, with structs flattened."""

    names: tuple[str, ...]
    leaves: list[tuple[str, Any]]  # the name and an empty array of each leaf that is read
    leaf_order: list[int]  # the index in `leaves` of each of `names`
    field_names: list[str] | None  # the top-level fields that are read; None for all


def _iter_blocks(source: BinaryFile, request: ReadRequest) -> Iterator[Block]:
    dialect, parquet_rows = request.dialect, request.parquet_rows
    file_size = source.file.seek(0, os.SEEK_END)
    size_limit = max(MAX_UNCOMPRESSED_BYTES, MAX_COMPRESSION_RATIO * file_size)
    file, uncompressed_size = _open_file(source, size_limit)
    metadata = file.metadata
    schema = metadata.schema.to_arrow_schema()
    selection = _select_columns(schema, request.columns, source.name)
    leaves, field_names = selection.leaves, selection.field_names
    convert = convert_array if request.columns is None else convert_array_lazily
    declared_types = [get_declared_attribute(array.type).arrow_type for _, array in leaves]

    def build_block(arrays: list[Any], row_offset: int) -> Block:
        columns = []
        for leaf in selection.leaf_order:
            column, attribute = convert(arrays[leaf], dialect.missing_tokens)
            columns.append((column, replace(attribute, arrow_type=declared_types[leaf])))
        get_origin = partial(_build_origin, row_offset, len(arrays[0]))
        return Block(build_typed_table(source.name, selection.names, columns, dialect, get_origin))

    if parquet_rows is not None:
        parquet_rows.reset_schema(schema, selection.leaf_order)
    yield build_block([array for _, array in leaves], 0)
    block_size = layout.compute_block_size(len(selection.names))
    batch_rows = max(1, block_size * metadata.num_rows // max(uncompressed_size, 1))
    if field_names is not None:
        batch_rows = _SELECTION_BLOCK_SCALE * batch_rows * metadata.num_columns // len(leaves)
    group_indices = [
        index
        for index in range(metadata.num_row_groups)
        if _passes_filter(metadata.row_group(index), schema, request.row_group_filter)
    ]
    for row_offset, batch in _iter_batches(file, group_indices, batch_rows, field_names):
        arrays = [array for _, array in flatten_arrays(batch.schema.names, batch.columns)]
        text_arrays = [array for array in arrays if _may_have_text(array.type)]
        if not text_arrays and parquet_rows is None:
            yield build_block(arrays, row_offset)
            continue
        row_sizes: Ints = sum(map(_measure_texts, text_arrays), np.zeros(len(batch), np.int64))
        _check_row_sizes(source.name, row_sizes, row_offset)
        uncompressed_size += int(row_sizes.sum())
        _check_size(source.name, uncompressed_size, size_limit)
        # Split the batch further if its decoded text exceeds twice the block size.
        split_rows = np.flatnonzero(np.diff(row_sizes.cumsum() // (2 * block_size))) + 1
        for start, end in pairwise([0, *split_rows.tolist(), len(batch)]):
            if parquet_rows is not None:
                parquet_rows.append(batch[start:end], row_offset + start)
            yield build_block([array[start:end] for array in arrays], row_offset + start)


def _open_file(source: BinaryFile, size_limit: int) -> tuple[Any, int]:
    """Return the `ParquetFile`, and its uncompressed size without decoding any dictionary."""
    metadata = pq.read_metadata(source.file)
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    column_chunks = [
        [group.column(index) for group in row_groups] for index in range(metadata.num_columns)
    ]
    uncompressed_size = sum(
        max(chunk.total_uncompressed_size, _MIN_CELL_BYTES * chunk.num_values)
        for chunks in column_chunks
        for chunk in chunks
    )
    _check_size(source.name, uncompressed_size, size_limit)
    leaves = _list_leaves(metadata.schema.to_arrow_schema())
    file = pq.ParquetFile(
        source.file,
        metadata=metadata,
        read_dictionary=_find_dictionary_columns(leaves, column_chunks),
        buffer_size=_COLUMN_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    return file, uncompressed_size


def _select_columns(schema: Any, columns: Collection[str] | None, source_name: str) -> _Selection:
    if not (leaves := _list_leaves(schema)):
        raise DataError(f"{source_name} has no columns.")
    # pandas stores its index last, where a target is expected, so move it first.
    index_names = _get_pandas_index_names(schema)
    leaf_order = sorted(range(len(leaves)), key=lambda leaf: leaves[leaf][0] not in index_names)
    leaf_names = [_normalize_name(leaves[leaf][0]) for leaf in leaf_order]
    names = validate_names(leaf_names, source_name, "Rename one of them.")
    if columns is None:
        return _Selection(names, leaves, leaf_order, None)
    indices = select_nonempty_indices(names, columns)
    selected_leaves = [leaves[leaf_order[index]][0] for index in indices]
    field_names, leaves = _find_fields(schema, selected_leaves)
    leaf_indices = {name: leaf for leaf, (name, _) in enumerate(leaves)}
    leaf_order = [leaf_indices[name] for name in selected_leaves]
    return _Selection(tuple(names[index] for index in indices), leaves, leaf_order, field_names)


def _list_leaves(fields: Any) -> list[tuple[str, Any]]:
    names, arrays = [field.name for field in fields], [pa.nulls(0, field.type) for field in fields]
    return list(flatten_arrays(names, arrays))


def _iter_batches(
    file: Any, group_indices: list[int], batch_rows: int, field_names: list[str] | None
) -> Iterator[tuple[int, Any]]:
    """Yield the batches of the row groups at `group_indices`, each with its first row's index."""
    metadata = file.metadata
    group_sizes = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    offsets, absent_count = [0, *accumulate(group_sizes)], 0
    use_threads = field_names is not None and get_thread_count() > 1  # else conversion dominates
    # Consecutive row groups are read together, so that small ones share a batch.
    for _, run in groupby(enumerate(group_indices), lambda pair: pair[1] - pair[0]):
        indices = [index for _, index in run]
        row_offset = offsets[indices[0]]
        for batch in file.iter_batches(batch_rows, indices, field_names, use_threads):
            yield row_offset, batch
            row_offset += len(batch)
        absent_count += offsets[indices[-1] + 1] - row_offset
    if (row_count := offsets[-1] - absent_count) != metadata.num_rows:
        raise pa.ArrowInvalid(f"it holds {row_count:,} of its {metadata.num_rows:,} rows.")


def _passes_filter(group: Any, schema: Any, row_group_filter: RowGroupFilter | None) -> bool:
    """Return False if `row_group_filter` rejects the range of one of the group's columns."""
    if row_group_filter is None:
        return True
    for chunk in map(group.column, range(group.num_columns)):
        dtype = _DTYPES.get(chunk.physical_type)
        index = schema.get_field_index(chunk.path_in_schema)
        if dtype is None or index < 0 or not (chunk.is_stats_set and chunk.statistics.has_min_max):
            continue
        arrow_type = schema.field(index).type
        is_supported = arrow_types.is_date(arrow_type) or arrow_type in (pa.int64(), pa.float64())
        if is_supported and arrow_type.bit_width == 8 * np.dtype(dtype).itemsize:
            bounds = np.array([chunk.statistics.min_raw, chunk.statistics.max_raw], dtype)
            typed_bounds = arrow_arrays.from_numpy(bounds).view(arrow_type)
            if not row_group_filter(chunk.path_in_schema, typed_bounds):
                return False
    return True


def _may_have_text(arrow_type: Any) -> bool:
    return not (arrow_types.is_number(arrow_type) or arrow_types.is_date(arrow_type))


def _find_fields(schema: Any, leaf_names: list[str]) -> tuple[list[str], list[tuple[str, Any]]]:
    """Return the top-level fields that hold `leaf_names`, and all the leaves of those fields."""
    field_names, leaves = [], []
    for field in schema:
        field_leaves = _list_leaves([field])
        if any(name in leaf_names for name, _ in field_leaves):
            field_names.append(field.name)
            leaves += field_leaves
    return field_names, leaves


def _find_dictionary_columns(
    leaves: list[tuple[str, Any]], column_chunks: list[list[Any]]
) -> list[str]:
    """Return the string columns to read dictionary-encoded, to measure them before decoding."""
    string_names = {name for name, array in leaves if array.type in _STRING_TYPES}
    return [
        chunks[0].path_in_schema
        for chunks in column_chunks
        if chunks and chunks[0].path_in_schema in string_names
        if all(
            chunk.has_dictionary_page
            and chunk.total_uncompressed_size < _MAX_DICTIONARY_CHUNK_BYTES
            for chunk in chunks
        )
    ]


def _normalize_name(name: str) -> str:
    return "" if _UNNAMED_PANDAS_INDEX.fullmatch(name) else normalize_text(name)


def _build_origin(row_offset: int, row_count: int) -> RowOrigin:
    return RowOrigin(np.arange(row_offset + 1, row_offset + row_count + 1))


def _check_size(source_name: str, uncompressed_size: int, size_limit: int) -> None:
    if uncompressed_size > size_limit:
        raise DataError(
            f"{source_name} decompresses to more than {MAX_UNCOMPRESSED_BYTES >> 30} GB and more "
            f"than {MAX_COMPRESSION_RATIO:,} times its size, the limit for a Parquet file.",
            "If it really holds so much, export it as CSV or in several parts.",
        )


def _check_row_sizes(source_name: str, row_sizes: Ints, row_offset: int) -> None:
    if len(oversized_rows := np.flatnonzero(row_sizes > MAX_RECORD_BYTES)):
        raise DataError(
            f"{source_name} row {row_offset + oversized_rows[0] + 1}: "
            f"a record of more than {MAX_RECORD_BYTES >> 20} MB."
        )


def _measure_texts(array: Any) -> Ints:
    """Return the decoded size of each string in bytes, or zeros for an array of another type."""
    if pa.types.is_dictionary(array.type):
        sizes = np.append(_measure_texts(array.dictionary), 0)  # the code -1 is null
        codes = arrow_arrays.to_numpy(pc.cast(array.indices, pa.int32()), np.int32)
        if array.null_count:
            codes = np.where(arrow_arrays.to_mask(array.is_valid()), codes, -1)
        return sizes[codes]
    if array.type in _STRING_TYPES:
        return arrow_arrays.to_numpy(pc.cast(pc.binary_length(array), pa.int64()), np.int64)
    return np.zeros(len(array), np.int64)


def _get_pandas_index_names(schema: Any) -> list[str]:
    with suppress(ValueError, KeyError, TypeError):
        pandas_metadata = json.loads((schema.metadata or {})[b"pandas"])
        return [name for name in pandas_metadata["index_columns"] if isinstance(name, str)]
    return []
