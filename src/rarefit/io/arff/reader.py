"""Parsing of ARFF rows. Arrow splits simple rows; any other row is rewritten as a simple one.

A *simple* row is a comma-separated list of values, with no escapes, comment, weight or braces.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Bools, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.arff_syntax import (
    ARFF_MISSING_TOKENS,
    split_fields,
    tokenize_line,
    unquote_token,
)
from rarefit.data.parsers.java_dates import format_epoch
from rarefit.data.table.dialect import Attribute, Dialect
from rarefit.data.table.sparse import build_sparse_columns
from rarefit.data.table.table import RowOrigin, Table
from rarefit.errors import DataError
from rarefit.io import layout
from rarefit.io.layout import Block, RecordSpan
from rarefit.io.source import check_utf8, count_lines
from rarefit.messages import format_count, quote_value

_SPARSE_ROW = re.compile(rb"(?<![^\r\n])[ \t]*\{")
_SPARSE_SNIFF_BYTES = 4096
_MIN_SPARSE_BLOCK_ROWS = 1000
_EMPTY_OR_COMMENT = r"[\x00-\x20,]*(?:%[^\n]*\n?)?"
_SPECIAL_BYTES = b"'\"%{}\t"
_FIELD_BOUNDARY_BYTES = b", \r\n"

type RowTokens = list[str] | dict[int, str]  # a sparse row's are keyed by column index


@dataclass(frozen=True, eq=False)
class ArffLayout:
    """The `Layout` of ARFF and KEEL files."""

    source: str
    names: tuple[str, ...]
    dialect: Dialect

    def get_block_size(self, data: bytes) -> int:
        size = layout.compute_block_size(len(self.names))
        if not _SPARSE_ROW.search(data[:_SPARSE_SNIFF_BYTES]):
            return size
        # A short sparse row expands to a cell in every column, so the block is sized by its rows.
        # Each column of a block also costs about a kilobyte, hence the minimum.
        row_count = max(size // 4 // len(self.names), _MIN_SPARSE_BLOCK_ROWS)
        return min(size, row_count * len(data) // max(count_lines(data), 1))

    def split_block(self, data: bytes, first_line: int, is_final: bool) -> RecordSpan:
        line_end = self.dialect.line_end
        data = layout.split_complete_lines(data, first_line, is_final, self.source, line_end)
        line_count = count_lines(data)
        parse = partial(self._parse_block, data, first_line, line_count)
        return RecordSpan(len(data), line_count, parse)

    def _parse_block(self, data: bytes, first_line: int, line_count: int) -> Block:
        check_utf8(data, self.source, first_line)
        quote = '"' if b'"' in data and data.count(b'"') > data.count(b"'") else "'"
        if (columns := self._parse_simple_rows(data, line_count, quote)) is None:
            return Block(self._parse_mixed_rows(data, first_line, quote))
        get_origin = partial(layout.build_origin, data, first_line)
        return Block(Table.from_cells(self.source, self.names, columns, self.dialect, get_origin))

    def _parse_simple_rows(
        self, data: bytes, line_count: int, quote: str
    ) -> list[StringArray] | None:
        """Return the columns, or None unless every line is a simple row."""
        if b"\\" in data or (unpadded := _strip_padding(data, quote)) is None:
            return None
        try:
            columns = self._split_cells(unpadded, quote)
        except pa.ArrowInvalid:
            return None
        if len(columns[0]) != layout.count_text_lines(data, line_count):
            return None
        has_trailing_comma = not arrow_arrays.get_lengths(columns[-1]).all() and re.search(
            rb",(?:[\r\n]|\Z)", unpadded
        )
        return None if has_trailing_comma else columns

    def _split_cells(self, data: bytes, quote: str) -> list[StringArray]:
        return layout.split_cells(data, len(self.names), ARFF_MISSING_TOKENS, quote_char=quote)

    def _parse_mixed_rows(self, data: bytes, first_line: int, quote: str) -> Table:
        bounds, line_numbers = layout.find_record_bounds(data, first_line)
        records = arrow_arrays.from_offsets(data, bounds)
        is_row = ~arrow_arrays.match_pattern(records, _EMPTY_OR_COMMENT)
        records, line_numbers = arrow_arrays.take_rows(records, is_row), line_numbers[is_row]
        texts = pc.ascii_trim_whitespace(records)
        value_pattern = rf"""(?:[^\x00-\x20'"%{{}},]+|{quote}[^\\{quote}]*{quote})"""
        is_simple = arrow_arrays.match_pattern(texts, f"{value_pattern}(?:,{value_pattern})*")
        comma_counts = arrow_arrays.to_numpy(pc.count_substring(texts, ","), np.int32)
        is_simple &= comma_counts == len(self.names) - 1
        try:
            return self._build_table(records, texts, line_numbers, is_simple, quote)
        except pa.ArrowInvalid:  # a quoted comma hid a short row, so tokenize every row
            return self._build_table(records, texts, line_numbers, np.zeros_like(is_simple), quote)

    def _build_table(
        self,
        records: StringArray,
        texts: StringArray,
        line_numbers: Ints,
        is_simple: Bools,
        quote: str,
    ) -> Table:
        """Tokenize the rows that are not simple in Python, and build the table of all rows."""
        weights, is_appendable = np.ones(len(is_simple)), is_simple.copy()
        row_indices, token_rows = np.flatnonzero(~is_simple), []
        row_texts = arrow_arrays.take_rows(texts, row_indices).to_pylist()
        for row, text in zip(row_indices, row_texts, strict=True):
            try:
                tokens, weights[row], is_appendable[row] = self._tokenize_row(text)
            except ValueError as error:
                raise DataError(f"{self.source} line {line_numbers[row]}: {error}.") from None
            token_rows.append(tokens)
        origin = RowOrigin(line_numbers, records, is_appendable)
        row_weights = weights if (weights != 1).any() else None
        sparse_rows = [tokens for tokens in token_rows if isinstance(tokens, dict)]
        if sparse_rows and len(sparse_rows) == len(is_simple):
            columns = build_sparse_columns(
                [{i: _decode_token(token) for i, token in row.items()} for row in sparse_rows],
                list(map(_decode_token, self._sparse_defaults)),
                self.dialect.missing_tokens,
            )
            return Table(
                self.source, self.names, columns, self.dialect, lambda: origin, row_weights
            )
        if token_rows:
            simple_rows = arrow_arrays.from_strings(
                self._format_simple_row(tokens, quote) for tokens in token_rows
            )
            texts = pc.replace_with_mask(texts, arrow_arrays.from_numpy(~is_simple), simple_rows)
        cells = self._split_cells(
            arrow_arrays.get_bytes(arrow_arrays.join_elementwise([texts, "\n"])), quote
        )
        return Table.from_cells(
            self.source, self.names, cells, self.dialect, lambda: origin, row_weights
        )

    def _format_simple_row(self, tokens: RowTokens, quote: str) -> str:
        if isinstance(tokens, dict):
            tokens = [tokens.get(i, default) for i, default in enumerate(self._sparse_defaults)]
        return ",".join(
            [token if token.isalnum() else _requote_token(token, quote) for token in tokens]
        )

    def _tokenize_row(self, text: str) -> tuple[RowTokens, float, bool]:
        """Return a row's value tokens, its weight, and whether values can be appended to `text`."""
        tokens, weight, width = tokenize_line(text), 1.0, len(self.names)
        has_expected_commas = tokens.count(",") == width - 1
        is_appendable = has_expected_commas and "%" not in text and "}" not in tokens
        if not has_expected_commas:
            while tokens and tokens[-1] == ",":
                tokens.pop()
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            weight = _parse_weight(tokens[-2])
            tokens = tokens[: -4 if tokens[-4] == "," else -3]
        values = [token for token in tokens if token != ","]
        if values[:1] == ["{"]:
            return self._parse_sparse_row(values), weight, False
        if "{" in values or "}" in values:
            raise ValueError("a brace that is neither quoted nor around a row's weight")
        # Split at commas first, for files with unquoted spaces or empty values, which Weka
        # rejects. Then split at spaces too, as Weka does.
        fields = split_fields(tokens)
        if len(fields) == width:
            return fields, weight, is_appendable
        if len(values) != width:
            value_count = format_count(len(fields) if len(fields) > 1 else len(values), "value")
            raise ValueError(f"{value_count}, but the header declares {width:,}")
        return values, weight, False

    def _parse_sparse_row(self, tokens: list[str]) -> dict[int, str]:
        if tokens[-1] != "}" or len(tokens) % 2 or "{" in tokens[1:] or "}" in tokens[:-1]:
            raise ValueError("a sparse row must be {index value, index value, ...}")
        values, width = {}, len(self.names)
        for index, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
            if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= width:
                raise ValueError(f"{quote_value(index)} is not an index from 0 to {width - 1}")
            values[int(index)] = value
        return values

    @cached_property
    def _sparse_defaults(self) -> list[str]:
        """The token of each attribute in a sparse row that omits it."""
        return list(map(_format_default_token, self.dialect.attributes))


def _format_default_token(attribute: Attribute) -> str:
    """Return the token whose internal value in Weka is 0: zero, the epoch or the first category."""
    if attribute.kind == "numeric":
        return "0"
    text = format_epoch(attribute.pattern) if attribute.kind == "date" else ""
    if attribute.values and not attribute.has_empty_default:
        text = attribute.values[0]
    escaped = text.replace("\\", "\\\\")
    return f"'{escaped}'"


def _strip_padding(data: bytes, quote: str) -> bytes | None:
    """Remove the spaces next to commas. Return None if `data` needs the tokenizer."""
    codes = np.frombuffer(data, np.uint8)

    def find_offsets(byte: int) -> Ints:
        return np.flatnonzero(codes == byte) if byte in data else np.empty(0, np.int64)

    def find_unquoted_offsets(byte: int) -> Ints:
        offsets = find_offsets(byte)
        return offsets[np.searchsorted(quotes, offsets) % 2 == 0] if len(quotes) else offsets

    def has_neighbor(offsets: Ints, step: int, allowed_bytes: bytes) -> Bools:
        """Test whether the byte at each offset plus `step` is allowed or outside `data`."""
        neighbors = offsets + step
        is_allowed = np.isin(np.arange(256), list(allowed_bytes))
        is_outside = (neighbors < 0) | (neighbors == len(codes))
        return is_allowed[codes.take(neighbors, mode="clip")] | is_outside

    quotes = find_offsets(ord(quote))
    special_bytes = (byte for byte in _SPECIAL_BYTES if byte != ord(quote))
    if len(quotes) % 2 or any(len(find_unquoted_offsets(byte)) for byte in special_bytes):
        return None
    if len(quotes):
        opens_field = has_neighbor(quotes[::2], -1, _FIELD_BOUNDARY_BYTES)
        closes_field = has_neighbor(quotes[1::2], 1, _FIELD_BOUNDARY_BYTES)
        if not (opens_field & closes_field).all():
            return None
    if not len(spaces := find_unquoted_offsets(ord(" "))):
        return data
    if not (has_neighbor(spaces, -1, b",") | has_neighbor(spaces, 1, b",")).all():
        return None
    return np.delete(codes, spaces).tobytes()


def _decode_token(token: str) -> str:
    return "" if token in ARFF_MISSING_TOKENS else unquote_token(token)


def _requote_token(token: str, quote: str) -> str:
    """Convert an ARFF token to a CSV field that is quoted with `quote`."""
    if token in ARFF_MISSING_TOKENS:
        return token
    return quote + unquote_token(token).replace(quote, quote * 2) + quote


def _parse_weight(token: str) -> float:
    try:
        weight = float(token)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ValueError(f"{quote_value(token)} is not a weight, which is a non-negative number")
    return weight
