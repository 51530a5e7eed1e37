"""Conversions between Arrow arrays and numpy or Python objects, through their buffers.

Arrow's own converters import pandas, which takes longer than reading most files.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools

type StringArray = Any  # an Arrow string array, contiguous or chunked

_UNSORTED_TAKE_BATCH_SIZE = 1 << 16  # rows


def from_strings(texts: Iterable[str]) -> StringArray:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    return from_offsets(b"".join(encoded), offsets)


def from_offsets(data: bytes, offsets: Array) -> StringArray:
    """Split UTF-8 `data` at byte `offsets`, without copying it."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def to_scalar(text: str) -> Any:
    return from_strings([text])[0]


def from_numpy(values: Array) -> Any:
    """Convert a numeric or boolean numpy vector to an Arrow array."""
    if values.dtype == np.bool_:
        arrow_type, data = pa.bool_(), np.packbits(values, bitorder="little")
    else:
        arrow_type, data = pa.from_numpy_dtype(values.dtype), np.ascontiguousarray(values)
    return pa.Array.from_buffers(arrow_type, len(values), [None, pa.py_buffer(data)])


def get_chunks(array: Any) -> list[Any]:
    """Return the non-empty chunks of `array`. A contiguous array is its only chunk."""
    return [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)]


def combine_chunks(array: Any) -> Any:
    """Return `array` as one contiguous array."""
    chunks = get_chunks(array) or [pa.nulls(0, array.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def to_numpy(array: Any, dtype: Any) -> Array:
    """View an Arrow array of `dtype` as a read-only vector. Values at nulls are undefined."""
    array = combine_chunks(array)
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(array: Any) -> Bools:
    """Convert a boolean Arrow array without nulls to a numpy mask."""
    return to_numpy(pc.cast(array, pa.uint8()), np.bool_)


def get_offsets(chunk: StringArray) -> Array:
    """Return the len(chunk) + 1 byte offsets that delimit the strings of a contiguous array."""
    offsets = np.frombuffer(chunk.buffers()[1], np.int32, chunk.offset + len(chunk) + 1)
    return offsets[chunk.offset :]


def get_lengths(cells: StringArray) -> Array:
    """Return the length of each string in bytes."""
    return to_numpy(pc.binary_length(cells), np.int32)


def get_bytes(cells: StringArray) -> bytes:
    """Return the concatenated UTF-8 bytes of all strings."""
    spans = [(chunk.buffers()[2], get_offsets(chunk)) for chunk in get_chunks(cells)]
    return b"".join(memoryview(data)[offsets[0] : offsets[-1]] for data, offsets in spans if data)


def contains_any(cells: StringArray, characters: str) -> bool:
    """Return whether any cell has one of the ASCII `characters`. Much faster than a regex."""
    data = get_bytes(cells)
    return any(character in data for character in characters.encode())


def match_pattern(cells: StringArray, pattern: str) -> Bools:
    """Return the mask of cells that fully match the RE2 `pattern`."""
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_in(cells: StringArray, values: StringArray) -> Bools:
    return to_mask(pc.is_in(cells, value_set=values))


def dictionary_encode(cells: StringArray) -> tuple[StringArray, Array]:
    """Return the distinct values in order of first appearance, and each cell's index into them."""
    chunks = get_chunks(pc.dictionary_encode(cells))
    if not chunks:
        return from_strings([]), np.empty(0, np.int32)
    codes = np.concatenate([to_numpy(chunk.indices, np.int32) for chunk in chunks])
    return chunks[-1].dictionary, codes


def take_rows(cells: Any, rows: Array) -> Any:
    """Select items by `rows`, which is an array of indices or a boolean mask."""
    if rows.dtype == np.bool_:
        return cells.filter(from_numpy(rows))
    chunks = get_chunks(cells)
    if len(chunks) < 2:
        return cells.take(from_numpy(rows))
    # Arrow would concatenate the chunks first, which is slow for a few rows and fails beyond 2 GB.
    if (rows[1:] < rows[:-1]).any():
        output_chunks = []
        for start in range(0, len(rows), _UNSORTED_TAKE_BATCH_SIZE):
            batch = rows[start : start + _UNSORTED_TAKE_BATCH_SIZE]
            sorted_rows, inverse = np.unique(batch, return_inverse=True)
            sorted_cells = combine_chunks(take_rows(cells, sorted_rows))
            output_chunks.append(sorted_cells.take(from_numpy(inverse)))
        return pa.chunked_array(output_chunks, cells.type)
    starts = np.cumsum([0, *map(len, chunks)])
    if len(rows) and not 0 <= rows[0] <= rows[-1] < starts[-1]:
        raise IndexError(f"row indices {rows[0]} to {rows[-1]} are not all in [0, {starts[-1]})")
    rows_by_chunk = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    output_chunks = [
        chunk.take(from_numpy(chunk_rows - start))
        for chunk, chunk_rows, start in zip(chunks, rows_by_chunk, starts, strict=False)
        if len(chunk_rows)
    ]
    return pa.chunked_array(output_chunks, cells.type)


def select_where(mask: Bools, if_true: StringArray | str, if_false: StringArray) -> StringArray:
    """Return the equivalent of `np.where(mask, if_true, if_false)` for string arrays."""
    if not mask.any():
        return if_false
    replacement = to_scalar(if_true) if isinstance(if_true, str) else if_true
    return pc.if_else(from_numpy(mask), replacement, if_false)


def join_elementwise(columns: Iterable[StringArray | str], separator: str = "") -> StringArray:
    """Join `columns` row by row with `separator`. A `str` is broadcast to every row."""
    operands = [to_scalar(column) if isinstance(column, str) else column for column in columns]
    return pc.binary_join_element_wise(*operands, to_scalar(separator))
