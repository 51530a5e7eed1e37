"""Detection of a text format from its first usable line. Each line before that is rejected."""

import codecs
import csv
from collections.abc import Callable, Sequence
from dataclasses import replace

from rarefit.data.parsers.text import strip_separators
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import MAX_RECORD_BYTES
from rarefit.errors import DataError
from rarefit.io.arff.header import sniff_arff
from rarefit.io.error_recovery import get_error_cause
from rarefit.io.formats import FORMATS, Format
from rarefit.io.header_detection import has_feature_names, matches_schema
from rarefit.io.jsonl.reader import JsonLayout, iter_objects, split_nonempty_lines
from rarefit.io.layout import LINE, Layout, RejectedRecord, check_record_sizes
from rarefit.io.line_recovery import (
    EMPTY_LINE_CAUSE,
    LineRecoveringLayout,
    LineStream,
    build_line_reject,
)
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import TextStream, count_lines, decode_text

_READ_BYTES = 256 << 10
_MIN_EVIDENCE_LINES = 20  # from which the first rows may change the decimal mark
_DELIMITERS = ",;\t|"


type _RejectHandler = Callable[[Sequence[RejectedRecord], int], None]


def open_lines(
    stream: TextStream, request: ReadRequest, on_reject: _RejectHandler
) -> tuple[TextStream, Layout, bytes, int]:
    """Return a stream of lines, its layout, the bytes read past the header, and their line."""
    lines = LineStream(stream)
    layout, data, first_line = _detect_layout(lines, request, on_reject)
    if stream.is_pipe and count_lines(data) < _MIN_EVIDENCE_LINES and request.schema:
        layout = _assume_decimal_point(layout, request.schema)
    return lines, LineRecoveringLayout(layout, stream.name), data, first_line


def _detect_layout(
    stream: LineStream, request: ReadRequest, on_reject: _RejectHandler
) -> tuple[Layout, bytes, int]:
    schema, skip_rows = request.schema, request.options.skip_rows or 0
    assert schema is not None
    request = replace(request, options=replace(request.options, skip_rows=0))
    data, offset, line_number = b"", 0, 1
    while offset < len(data) or not stream.is_exhausted:
        if offset == len(data):
            data, offset = _read_lines(stream).removeprefix(codecs.BOM_UTF8), 0
            if line_number == 1 and sniff_arff(data, False, request.options):
                return _build_layout(Format.ARFF, data, 0, line_number, stream, request)
            continue
        end = match.end() if (match := LINE.match(data, offset)) else len(data)
        if line_number > skip_rows:
            try:
                name = _detect_format(data[offset:end], line_number, stream.name, request)
            except DataError as error:
                cause = get_error_cause(error)
                on_reject([build_line_reject(line_number, cause, data[offset:end])], 0)
            else:
                return _build_layout(
                    name, data[offset:], end - offset, line_number, stream, request
                )
        offset, line_number = end, line_number + 1
    if line_number == 1:
        raise DataError(f"{stream.name} is empty.")
    # Every line was rejected, so the table has no rows.
    names = tuple(field.name for field in schema.columns)
    dialect = request.with_format(Format.JSONL).dialect
    return JsonLayout(stream.name, names, dialect, names), b"", line_number


def _assume_decimal_point(layout: Layout, schema: Schema) -> Layout:
    """Keep the decimal point of training, so that one odd cell cannot set the mark of a stream."""
    dialect = layout.dialect
    has_training_syntax = not dialect.traits.is_delimited or dialect.delimiter == schema.delimiter
    has_points = schema.is_decimal_known and all(field.decimal == "." for field in schema.features)
    if dialect.decimal or not (has_training_syntax and has_points):
        return layout
    return replace(layout, dialect=replace(dialect, decimal="."))  # type: ignore[type-var]


def _read_lines(stream: LineStream, size: int = _READ_BYTES) -> bytes:
    stream.wait_until_ready()
    return stream.read(size)


def _build_layout(
    name: str,
    data: bytes,
    first_line_size: int,
    first_line: int,
    stream: LineStream,
    request: ReadRequest,
) -> tuple[Layout, bytes, int]:
    """Read the header of the format `name`. That of CSV is detected from the first line alone."""
    request = request.with_format(name, stream.encoding.removesuffix("-sig"))
    while True:
        head = data[:first_line_size] if name == Format.CSV else data
        if result := FORMATS[name].reader(head, stream, request):
            layout, offset = result
            return layout, data[offset:], first_line + count_lines(data[:offset])
        data += _read_lines(stream, max(_READ_BYTES, len(data)))
        if name == Format.ARFF and len(data) > MAX_RECORD_BYTES:
            raise DataError(f"{stream.name} has no @data line in its first {len(data) >> 20} MB.")


def _detect_format(line: bytes, line_number: int, source: str, request: ReadRequest) -> str:
    """Return the format of a table that starts with `line`. Raise DataError if none can."""
    check_record_sizes(line, line_number, source)
    text = decode_text(line, source, line_number).strip("\r\n")
    if not text.strip():
        raise DataError(EMPTY_LINE_CAUSE)
    if text.lstrip().lower().startswith("@relation"):
        return Format.ARFF
    if text.lstrip().startswith("{"):
        next(iter_objects(split_nonempty_lines(line, line_number, source), source))
        return Format.JSONL
    assert request.schema is not None
    delimiters = request.options.delimiter or request.schema.delimiter + _DELIMITERS
    for delimiter in delimiters if len(text) < csv.field_size_limit() else ():
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter))]
        if _can_start_csv(cells, request.schema, request.options.header):
            return Format.CSV
    raise DataError("this is not a JSON object, or a CSV header or row with the model's columns")


def _can_start_csv(cells: list[str], schema: Schema, has_header: bool | None) -> bool:
    """Return whether `cells` are a header or a row. A header may lack some of the features."""
    if len(cells) in schema.positional_widths and (
        has_header is False or not schema.header or matches_schema(cells, schema)
    ):
        return True
    fields = tuple(replace(field, name=strip_separators(field.name)) for field in schema.columns)
    return has_feature_names(list(map(strip_separators, cells)), replace(schema, columns=fields))
