"""JSON Lines output: one object per row, with null for a missing value."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types
from rarefit.io.output_columns import NUMBER_PATTERN, OutputColumn, Sink

_ESCAPED_CHARACTER = r'["\\\x00-\x1f\x{85}\x{2028}\x{2029}]'
_END_OF_STRING = 1 << 30  # a slice's stop that exceeds any record's length


@contextmanager
def open_json_sink(stream: IO[bytes], output_columns: Sequence[OutputColumn]) -> Iterator[Sink]:
    def write_block(columns: Sequence[StringArray]) -> None:
        if len(columns[0]):
            lines = arrow_arrays.join_elementwise(
                ["{", _format_members(output_columns, columns), "}\n"]
            )
            stream.write(arrow_arrays.get_bytes(lines))

    yield write_block


def extend_records(
    records: StringArray, extra_columns: Sequence[OutputColumn], extra_cells: Sequence[StringArray]
) -> bytes:
    """Return the input's `records` verbatim, with any extra members appended to each object."""
    lines = pc.ascii_rtrim_whitespace(records)
    if extra_columns:
        unclosed = pc.binary_replace_slice(lines, -1, _END_OF_STRING, ",")
        lines = arrow_arrays.join_elementwise(
            [unclosed, _format_members(extra_columns, extra_cells), "}"]
        )
    return arrow_arrays.get_bytes(arrow_arrays.join_elementwise([lines, "\n"]))


def _format_members(
    output_columns: Sequence[OutputColumn], columns: Sequence[StringArray]
) -> StringArray:
    """Return each row's comma-separated `"key":value` members, without braces."""
    parts: list[StringArray | str] = []
    for output_column, cells in zip(output_columns, columns, strict=True):
        key = json.dumps(output_column.name, ensure_ascii=False)
        parts.append(f",{key}:" if parts else f"{key}:")
        parts.append(_format_values(arrow_arrays.combine_chunks(cells), output_column.type))
    return arrow_arrays.join_elementwise(parts)


def _format_values(cells: StringArray, arrow_type: arrow_types.DataType) -> StringArray:
    """Format `cells` as JSON values. A cell that does not match `arrow_type` is a string."""
    is_missing = arrow_arrays.get_lengths(cells) == 0
    is_literal = is_missing
    if arrow_types.is_number(arrow_type):
        is_literal = is_missing | arrow_arrays.match_pattern(cells, NUMBER_PATTERN)
    elif arrow_type == pa.bool_():
        is_literal = is_missing | arrow_arrays.is_in(
            cells, arrow_arrays.from_strings(["true", "false"])
        )
    if not is_literal.all():
        strings = arrow_arrays.join_elementwise(['"', cells, '"'])
        needs_escape = arrow_arrays.to_mask(pc.match_substring_regex(cells, _ESCAPED_CHARACTER))
        if needs_escape.any():
            texts = arrow_arrays.take_rows(cells, needs_escape).to_pylist()
            escaped = arrow_arrays.from_strings(map(json.dumps, texts))
            strings = pc.replace_with_mask(strings, arrow_arrays.from_numpy(needs_escape), escaped)
        cells = arrow_arrays.select_where(is_literal, cells, strings)
    return arrow_arrays.select_where(is_missing, "null", cells)
