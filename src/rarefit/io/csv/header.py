"""Detection of a CSV file's delimiter and header from its first records."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rarefit.data.schema.schema import Schema
from rarefit.data.schema.type_inference import is_number_or_date
from rarefit.data.table.dialect import MAX_COLUMNS, validate_names
from rarefit.errors import DataError
from rarefit.io.csv.quotes import QuoteScanner
from rarefit.io.csv.reader import CsvLayout
from rarefit.io.header_detection import HeadRecord, find_numeric_columns
from rarefit.io.layout import LINE, skip_lines
from rarefit.io.options import ReadOptions
from rarefit.io.read_request import ReadRequest
from rarefit.io.source import TextStream, count_lines, decode_text
from rarefit.io.table_location import (
    MAX_HEAD_RECORDS,
    MIN_HEAD_RECORDS,
    TableLocation,
    build_skip_rows_error,
    find_modal_width,
    locate_by_content,
    locate_by_schema,
)
from rarefit.messages import format_count, quote_value

logger = logging.getLogger(__name__)

_HEAD_BYTES = 64 << 10
_DELIMITERS = ",;\t|"
_SEP_DIRECTIVE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\n|\r|\Z)', re.IGNORECASE)  # Excel's
_UNQUOTED_RECORD = re.compile(r'([^"\r\n]*+)(?:\r\n|\n|\r|\Z)')
_SCORED_ROWS, _SCORED_COLUMNS = 20, 50
_MIN_SPACE_DELIMITER_SCORE = 0.9


@dataclass(frozen=True)
class _Head:
    """The first lines of a file, split with the detected delimiter."""

    delimiter: str
    records: list[HeadRecord]
    location: TableLocation


def detect_csv_layout(
    data: bytes, stream: TextStream, request: ReadRequest
) -> tuple[CsvLayout, int] | None:
    """Return the layout and the offset of the first row, or None if more `data` is needed.

    One row suffices if the file matches `request.schema`, so that a slow pipe is scored at once.
    """
    source, options = stream.name, request.options
    start = skip_lines(data, options.skip_rows or 0)
    if start is None:
        if stream.is_exhausted:
            raise build_skip_rows_error(source, options.skip_rows or 0)
        return None
    end, is_complete = _find_head_end(data, start, stream.is_exhausted or request.by_line)
    first_line = 1 + count_lines(data[:start])
    text = decode_text(data[start:end], source, first_line)
    head = _parse_head(text, source, options, request.schema, is_complete)
    if head is None:
        return None
    layout, header_size = _build_layout(head, text, source, first_line, request)
    return layout, start + header_size


def _find_head_end(data: bytes, start: int, is_final: bool) -> tuple[int, bool]:
    """Return the end offset of the lines to examine, and whether all of them have arrived."""
    end, count = start, 0
    while (line := LINE.match(data, end)) and (line.end() < len(data) or line[2] != b"\r"):
        end, count = line.end(), count + bool(line[1].strip(b" \t,;|"))
        if count >= MAX_HEAD_RECORDS or (count >= MIN_HEAD_RECORDS and end - start >= _HEAD_BYTES):
            return end, True
    return (len(data), True) if is_final else (end, False)


def _parse_head(
    text: str, source: str, options: ReadOptions, schema: Schema | None, is_complete: bool
) -> _Head | None:
    """Detect the delimiter and locate the table, or return None if more `text` is needed."""
    directive = _SEP_DIRECTIVE.match(text)
    offset = directive.end() if directive else 0
    explicit_delimiter = options.delimiter
    if not explicit_delimiter and directive and directive[1].isascii():
        explicit_delimiter = directive[1]

    if schema is not None and (is_complete or options.quote == "none" or text.count('"') % 2 == 0):
        for delimiter in explicit_delimiter or dict.fromkeys(schema.delimiter + _DELIMITERS):
            records = _split_records(text, offset, delimiter, options.quote)
            if location := locate_by_schema(records, options, schema, is_complete):
                return _Head(delimiter, records, location)
    if not is_complete:
        return None
    if explicit_delimiter:
        delimiter = explicit_delimiter
        records = _split_records(text, offset, delimiter, options.quote)
    else:
        delimiter, records = _detect_delimiter(text, offset, options.quote)
    if not records:
        raise DataError(f"{source} is empty.")
    return _Head(delimiter, records, locate_by_content(records, options, schema))


def _detect_delimiter(
    text: str, offset: int, quote_mode: str | None
) -> tuple[str, list[HeadRecord]]:
    """Return the delimiter with the best score, and the records that it gives."""
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in text] or [","]
    splits = {
        delimiter: _split_records(text, offset, delimiter, quote_mode) for delimiter in candidates
    }
    delimiter = candidates[0]
    if len(candidates) > 1:
        delimiter = max(candidates, key=lambda candidate: _score_split(splits[candidate]))
    records = splits[delimiter]
    if records and find_modal_width(records) == 1:
        space_records = _split_records(text, offset, " ", quote_mode)
        if (
            find_modal_width(space_records) > 2
            and _score_split(space_records) > _MIN_SPACE_DELIMITER_SCORE
            and _has_numbers(space_records[-1])
        ):
            return " ", space_records
    return delimiter, records


def _build_layout(
    head: _Head, text: str, source: str, first_line: int, request: ReadRequest
) -> tuple[CsvLayout, int]:
    """Return the layout, and the number of bytes of `text` before the first row."""
    delimiter, records, location = head.delimiter, head.records, head.location
    width, quote_mode = location.width, request.options.quote
    first = location.header or records[location.first_row_index]
    table_start = first.start
    if location.header is None:
        table_start = _include_leading_empty_rows(text, table_start, delimiter)
    title_line_count = count_lines(text[:table_start].encode())
    _log_skipped_text(head, text, source, first_line, title_line_count)

    first_text = text[first.start : first.end]
    if location.header and len(first.cells) < width:  # add the name that R omits
        first_text = '""' * first.starts_with_quote + delimiter + first_text
    header_text = first_text if location.header else ""
    dialect = replace(
        request.dialect,
        delimiter=delimiter,
        quoting=quote_mode != "none",
        header=location.header is not None,
        line_end=first_text[len(first_text.rstrip("\r\n")) :][-2:] or "\n",
        header_text=header_text,
    )
    rows = records[location.first_row_index :]
    # Without a numeric column, a record that equals the header may be data.
    has_numbers = request.schema is not None or find_numeric_columns(rows, width)
    repeated_header = header_text.rstrip("\r\n").encode() if has_numbers and width > 1 else b""
    names = validate_names(location.names, f"{source} line {first_line + title_line_count}")
    # A spreadsheet pads every line, including the header, to its rightmost side note.
    padded_width = max(width, min(len(first.cells), find_modal_width(rows or [first])))
    scanner = QuoteScanner(source, delimiter.encode(), range(width, padded_width + 1), quote_mode)
    rows_start = records[location.first_row_index - 1].end if location.header else table_start
    preamble = text[:rows_start].encode()
    if count_lines(preamble) > 1 and width > 1:
        quote_offsets = scanner.find_quotes(preamble + b"\n", first_line, False).offsets
        scanner.check_multiline_fields(preamble, first_line, quote_offsets)
    layout = CsvLayout(
        source,
        names,
        dialect,
        scanner,
        repeated_header,
        keep_empty_rows=request.keep_all_rows,
        rejects_invalid_rows=request.rejects_invalid_rows,
    )
    return layout, len(preamble)


def _log_skipped_text(
    head: _Head, text: str, source: str, first_line: int, title_line_count: int
) -> None:
    location = head.location
    first = location.header or head.records[location.first_row_index]
    if title_line_count:
        skipped = format_count(title_line_count, "line")
        logger.info("%s: skipped %s above the table.", source, skipped)
    if units := location.units:
        line_number = first_line + count_lines(text[: units.start].encode())
        skipped = quote_value(text[units.start : units.end].strip())
        logger.warning(
            "%s line %d: skipped %s, a row of units or names.", source, line_number, skipped
        )
    if len(first.cells) > location.width:
        logger.info("%s: skipped the delimiter that ends each line.", source)


def _include_leading_empty_rows(text: str, start: int, delimiter: str) -> int:
    """Move the offset `start` back over any rows that have only delimiters."""
    if delimiter == " ":
        return start
    escaped = re.escape(delimiter)
    empty_rows = rf"(?:^[ \"]*{escaped}[ \"{escaped}]*[\r\n]+)+\Z"
    match = re.search(empty_rows, text[:start], re.MULTILINE)
    return match.start() if match else start


def _split_records(
    text: str, offset: int, delimiter: str, quote_mode: str | None
) -> list[HeadRecord]:
    """Split `text[offset:]` into non-empty records. `CsvLayout` reports an unclosed quote later."""
    field_pattern = _compile_field_pattern(delimiter, quote_mode)
    records = []
    while offset < len(text):
        if line := _UNQUOTED_RECORD.match(text, offset):
            cells, end = line[1].split(delimiter), line.end()
            cells = list(filter(None, cells)) if delimiter == " " else cells
        else:
            cells, end = [], offset
            for match in field_pattern.finditer(text, offset):
                quoted_part, unquoted_part, terminator = match.groups()
                if delimiter != " " or unquoted_part or quoted_part is not None:
                    cells.append((quoted_part or "").replace('""', '"') + unquoted_part)
                end = match.end()
                if terminator != delimiter:
                    break
        record = HeadRecord.from_cells(cells, offset, end, starts_with_quote=text[offset] == '"')
        if record.filled_count:
            records.append(record)
            if len(cells) > MAX_COLUMNS:
                break
        offset = end
    return records


def _compile_field_pattern(delimiter: str, quote_mode: str | None) -> re.Pattern[str]:
    """Compile a pattern whose groups are a field's quoted part, unquoted part and terminator."""
    escaped, spaces = re.escape(delimiter), " \t".replace(delimiter, "")
    if quote_mode == "none":
        quoted = "(?!)()"  # never matches
    elif delimiter == "\t" and quote_mode is None:  # lenient: see QuoteScanner
        quoted = r' *+"((?:[^"\t]++|"")*+|(?:[^"\r\n]++|"")*+)"(?= *(?:[\t\r\n]|\Z))'
    else:
        quoted = rf'[{spaces}]*+"((?:[^"]++|"")*+)"'
    return re.compile(rf"(?:{quoted})?([^{escaped}\r\n]*)({escaped}|\r\n|\n|\r|\Z)")


def _score_split(records: Sequence[HeadRecord]) -> float:
    """Score a delimiter by the fraction of its `records` that have the modal width.

    Cells that contain another delimiter lower the score, and more columns break a tie.
    """
    if not records or (width := find_modal_width(records)) == 1:
        return -1
    regular = [record for record in records if record.used_width <= width <= len(record.cells)]
    cells = [cell for record in regular[:_SCORED_ROWS] for cell in record.cells[:_SCORED_COLUMNS]]
    unsplit_count = sum(
        any(delimiter in cell for delimiter in _DELIMITERS) and not is_number_or_date(cell)
        for cell in cells
    )
    width_bonus = min(width, _SCORED_COLUMNS) / 1000
    return len(regular) / len(records) - 0.5 * unsplit_count / len(cells) + width_bonus


def _has_numbers(record: HeadRecord) -> bool:
    """Return whether at least a third of the cells are numbers or dates."""
    return 3 * sum(map(is_number_or_date, record.cells)) >= len(record.cells)
