"""A column of unparsed cells, which caches each way of parsing them."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers import durations
from rarefit.data.parsers.amounts import ColumnPatterns
from rarefit.data.parsers.dates import DATE_ORDERS, DateParts, parse_date_parts, parse_iso_dates
from rarefit.data.parsers.numbers import (
    NULL_TOKENS,
    ParsedColumn,
    get_missing_tokens,
    parse_plain_numbers,
)
from rarefit.data.parsers.parse_format import DEFAULT_CENTURY
from rarefit.data.parsers.units import DURATION
from rarefit.data.parsers.unix_times import parse_unix_times
from rarefit.data.parsers.zones import DATE_ONLY, NAIVE, UNIX, ZoneLabels
from rarefit.data.table import arrow_types

_MAX_TEXT_LENGTH = 32_768  # characters of a cell that a model reads
_UNIX_TIME_SAMPLE_SIZE = 64  # rows
_ISO_DATE_PATTERN = "yyyy-MM-dd"  # in Java's syntax
_NO_ROWS: Ints = np.empty(0, np.int64)
_NULL_TOKENS = arrow_arrays.from_strings(NULL_TOKENS)


@dataclass(frozen=True, eq=False)
class DistinctValues:
    """A dictionary-encoded column: its non-missing values, in order of first appearance."""

    values: StringArray
    codes: Array  # for each row, an index into `values`, or -1 if the cell is missing

    def __len__(self) -> int:
        return len(self.values)

    @property
    def counts(self) -> Ints:
        """The number of rows with each value."""
        return np.bincount(self.codes + 1, minlength=len(self) + 1)[1:]

    def to_list(self) -> list[str]:
        return self.values.to_pylist()

    def count_values(self) -> dict[str, int]:
        """Return the row count by value."""
        return dict(zip(self.to_list(), self.counts.tolist(), strict=True))

    def decode(self) -> StringArray:
        """Return each row's value, or an empty string if it is missing."""
        dictionary = pa.concat_arrays([arrow_arrays.from_strings([""]), self.values])
        return arrow_arrays.take_rows(dictionary, self.codes + 1)

    def filter_mismatches(self, pattern: str) -> StringArray:
        """Return the values that do not match the RE2 `pattern`."""
        return arrow_arrays.take_rows(
            self.values, ~arrow_arrays.match_pattern(self.values, pattern)
        )

    def drop_values(self, texts: StringArray) -> DistinctValues:
        """Return a copy in which the values in `texts` are missing."""
        keep_mask = ~arrow_arrays.is_in(self.values, texts)
        if keep_mask.all():
            return self
        new_codes = np.append(_renumber_codes(keep_mask), np.int32(-1))
        return DistinctValues(arrow_arrays.take_rows(self.values, keep_mask), new_codes[self.codes])

    def map_values(self, replacements: Sequence[float] | Array, fill_value: float) -> Array:
        """Map each row to the replacement for its value, or to `fill_value` if it is missing.

        The type of `fill_value` sets the dtype of the result.
        """
        return np.append(np.asarray(replacements, type(fill_value)), fill_value)[self.codes]


class Column:
    """The text cells of one column. `cells` may be a function, which is called on first use.

    `missing_tokens` has the user's tokens for a missing value. `is_verbatim` cells, as in ARFF, are
    never trimmed, and `?` and NULL are ordinary values among them. A typed numeric column also
    passes its `values`, so that it is formatted as text only on demand.
    """

    def __init__(
        self,
        cells: StringArray | Callable[[], StringArray],
        missing_tokens: tuple[str, ...] = (),
        is_verbatim: bool = False,
        values: Floats | None = None,
    ) -> None:
        self.missing_tokens, self.is_verbatim = missing_tokens, is_verbatim
        self._cells, self._typed_values = cells, values
        self.stored: Any = None  # the Arrow array with the file's type; see `from_stored`
        if values is not None:
            self._length = len(values)
        else:
            self._length = -1 if callable(cells) else len(cells)
        # Caches. None is a valid result for plain numbers and ISO days, so those have a flag.
        self._plain_numbers, self._is_plain_numbers_cached = values, values is not None
        self._iso_days: Floats | None = None
        self._is_iso_days_cached = False
        self._distinct: DistinctValues | None = None
        self._distinct_with_nulls: DistinctValues | None = None
        self._parsed_by_format: dict[tuple[str, str | int], ParsedColumn] = {}
        self._date_parts_by_pattern: dict[str, DateParts] = {}
        self._patterns: ColumnPatterns | None = None
        self._truncated: Column | None = None

    @classmethod
    def from_stored(cls, array: Any, missing_tokens: tuple[str, ...] = ()) -> Self:
        """Wrap a typed Arrow array. Only the rows that remain after `take` are formatted."""
        column = cls(lambda: arrow_types.format_array(array), missing_tokens)
        column.stored, column._length = array, len(array)
        return column

    def concat(self, others: Sequence[Column]) -> Column:
        """Return this column followed by the rows of `others`."""
        columns = [self, *others]

        def concat_cells() -> StringArray:
            chunks = [
                chunk for column in columns for chunk in arrow_arrays.get_chunks(column.cells)
            ]
            return pa.chunked_array(chunks, pa.string())

        arrays = [column._typed_values for column in columns if column._typed_values is not None]
        if len(arrays) == len(columns):
            return Column(concat_cells, values=np.concatenate(arrays))
        return Column(concat_cells(), self.missing_tokens, self.is_verbatim)

    def with_missing_tokens(self, missing_tokens: tuple[str, ...]) -> Column:
        """Return a copy in which `missing_tokens`, and numbers equal to them, are missing."""
        column = Column(self._cells, missing_tokens, self.is_verbatim, self._typed_values)
        if self._typed_values is not None:
            values = column._mask_missing_numbers(self._typed_values.copy())
            column._typed_values = column._plain_numbers = values
        return column

    def copy_cells(self) -> Column:
        """Return a column with the same cells, but no caches or references to other columns."""
        return Column(self.cells, self.missing_tokens, self.is_verbatim)

    def __len__(self) -> int:
        return self._length

    @property
    def cells(self) -> StringArray:
        if callable(self._cells):
            self._cells = self._cells()
        return self._cells

    def get_cell(self, row: int) -> str:
        return self.cells[int(row)].as_py()

    def take(self, rows: Array) -> Self:
        """Select the row indices `rows`. The cells are copied on first use."""
        values = None if self._typed_values is None else self._typed_values[rows]
        stored = None if self.stored is None else arrow_arrays.take_rows(self.stored, rows)

        def take_cells() -> StringArray:
            if stored is None:
                return arrow_arrays.take_rows(self.cells, rows)
            return arrow_types.format_array(stored)

        subset = type(self)(take_cells, self.missing_tokens, self.is_verbatim, values)
        subset.stored, subset._length = stored, len(rows)
        return subset

    def parse_plain_numbers(self) -> Floats | None:
        """Return the values if every cell is missing or has the form -1234.5; otherwise None."""
        if not self._is_plain_numbers_cached:
            is_integer = self.stored is not None and pa.types.is_integer(self.stored.type)
            if is_integer and not self.missing_tokens:
                values: Floats | None = arrow_types.to_floats(self.stored)
            else:
                values = parse_plain_numbers(self.cells, self.missing_tokens)
            self._plain_numbers = None if values is None else self._mask_missing_numbers(values)
            self._is_plain_numbers_cached = True
        return self._plain_numbers

    def get_patterns(self) -> ColumnPatterns:
        if self._patterns is None:
            self._patterns = ColumnPatterns(self.cells)
        return self._patterns

    def parse_numbers(self, decimal: str = ".", unit: str = "") -> ParsedColumn:
        """Parse with the `decimal` mark. A cell whose unit is not convertible is invalid."""
        if (key := (decimal, unit)) not in self._parsed_by_format:
            if decimal == ".":
                values = self.parse_plain_numbers()
            else:
                values = None if unit else self._parse_comma_numbers()
            if values is not None:
                self._parsed_by_format[key] = ParsedColumn(values, _NO_ROWS)
            else:
                self._parsed_by_format[key] = self._parse_formatted_numbers(decimal, unit)
        return self._parsed_by_format[key]

    def parse_dates(self, order: str, century: int = DEFAULT_CENTURY) -> ParsedColumn:
        """Parse as days since 1970. `order` is dmy, mdy, ymd, clock or a Java date pattern."""
        if (key := (order, century)) not in self._parsed_by_format:
            accepts_iso = order in DATE_ORDERS or order.startswith(_ISO_DATE_PATTERN)
            if accepts_iso and self.iso_days is not None:
                is_unix = self.unix_days is not None
                invalid_indices = self.parse_numbers().invalid_indices if is_unix else _NO_ROWS
                self._parsed_by_format[key] = ParsedColumn(self.iso_days, invalid_indices)
            else:
                parts = self.parse_date_parts("" if order in DATE_ORDERS else order)
                parsed = parts.to_days(order, century)
                self._parsed_by_format[key] = parsed.expand_to_rows(self.get_distinct().codes)
        return self._parsed_by_format[key]

    @property
    def iso_days(self) -> Floats | None:
        """Days since 1970 if the cells are Unix times, or are all missing or ISO dates."""
        if not self._is_iso_days_cached:
            days = self.unix_days
            if days is None and not self.missing_tokens:
                days = parse_iso_dates(self.cells)
            self._iso_days, self._is_iso_days_cached = days, True
        return self._iso_days

    @cached_property
    def unix_days(self) -> Floats | None:
        """Days since 1970 if the cells are Unix times."""
        if (
            self.parse_plain_numbers() is None
            and not arrow_arrays.match_pattern(
                self.cells[:_UNIX_TIME_SAMPLE_SIZE], r"\d{9,19}"
            ).any()
        ):
            return None
        if 2 * len(self.parse_numbers().invalid_indices) > len(self):
            return None
        return parse_unix_times(self.parse_numbers().values)

    def get_zones(self, pattern: str = "") -> ZoneLabels:
        """Return each date's zone label. `pattern` is the Java date pattern of an ARFF column."""
        if (pattern and not pattern.startswith(_ISO_DATE_PATTERN)) or self.iso_days is None:
            zones = self.parse_date_parts(pattern).zones
            return ZoneLabels(zones.labels, np.append(zones.codes, -1)[self.get_distinct().codes])
        labels = DATE_ONLY, NAIVE, UNIX
        codes: int | Array
        if self.unix_days is not None:
            codes = labels.index(UNIX)
        else:  # NAIVE if a time follows the date
            codes = arrow_arrays.get_lengths(self.cells) > len(_ISO_DATE_PATTERN)
        return ZoneLabels(labels, np.where(np.isnan(self.iso_days), -1, codes))

    def parse_date_parts(self, pattern: str = "") -> DateParts:
        """Parse the distinct values. `pattern` is clock, a Java pattern, or empty to detect it."""
        if pattern not in self._date_parts_by_pattern:
            parts = parse_date_parts(self._get_trimmed_values(), pattern)
            self._date_parts_by_pattern[pattern] = parts
        return self._date_parts_by_pattern[pattern]

    def get_distinct(self, keep_nulls: bool = False) -> DistinctValues:
        """Dictionary-encode the cells, after trimming whitespace and normalizing to NFC.

        `NULL_TOKENS`, such as NULL and \\N, are missing values unless `keep_nulls`.
        """
        if keep_nulls or self.is_verbatim:
            return self._encode_cells()
        if self._distinct is None:
            self._distinct = self._encode_cells().drop_values(_NULL_TOKENS)
        return self._distinct

    def _encode_cells(self) -> DistinctValues:
        if self._distinct_with_nulls is None:
            values, raw_codes = arrow_arrays.dictionary_encode(self.cells)
            normalized = values if self.is_verbatim else _normalize_cells(values)
            normalized_codes = np.arange(len(values), dtype=np.int32)
            if not normalized.equals(values):
                values, normalized_codes = arrow_arrays.dictionary_encode(normalized)
            missing_tokens = (
                ["", *self.missing_tokens] if self.is_verbatim else ["", "?", *self.missing_tokens]
            )
            is_present = ~arrow_arrays.is_in(values, arrow_arrays.from_strings(missing_tokens))
            codes = _renumber_codes(is_present)[normalized_codes][raw_codes]
            self._distinct_with_nulls = DistinctValues(
                arrow_arrays.take_rows(values, is_present), codes
            )
        return self._distinct_with_nulls

    def truncate_cells(self) -> StringArray:
        """Return the cells, truncated to the length that a model reads."""
        if arrow_arrays.get_lengths(self.cells).max(initial=0) <= _MAX_TEXT_LENGTH:
            return self.cells
        return pc.utf8_slice_codeunits(self.cells, 0, _MAX_TEXT_LENGTH)

    def get_distinct_text(self, keep_nulls: bool = False) -> DistinctValues:
        """Return `get_distinct` of the truncated cells."""
        if self._truncated is None and (cells := self.truncate_cells()) is not self.cells:
            self._truncated = Column(cells, self.missing_tokens, self.is_verbatim)
        return (self if self._truncated is None else self._truncated).get_distinct(keep_nulls)

    def get_missing_mask(self) -> Bools:
        """Return the mask of cells that are missing when the column is read as text."""
        return self.get_distinct().codes < 0

    def _parse_formatted_numbers(self, decimal: str, unit: str) -> ParsedColumn:
        """Parse numbers that may have units or thousands separators, or be durations."""
        if unit == DURATION:
            seconds = durations.parse_seconds(self._get_trimmed_values())
            values = self.get_distinct().map_values(seconds, np.nan)
            if (unparsed_rows := np.flatnonzero(np.isnan(values))).size:
                patterns = ColumnPatterns(arrow_arrays.take_rows(self.cells, unparsed_rows))
                values[unparsed_rows] = patterns.parse_values(decimal, "second")
        else:
            values = self.get_patterns().parse_values(decimal, unit)
        # A user's token may parse as a number, so all rows are checked if there is one.
        rows = np.arange(len(self)) if self.missing_tokens else np.flatnonzero(np.isnan(values))
        cells = self.cells if self.missing_tokens else arrow_arrays.take_rows(self.cells, rows)
        is_missing = arrow_arrays.is_in(
            _normalize_cells(cells), get_missing_tokens(self.missing_tokens)
        )
        values[rows[is_missing]] = np.nan
        invalid_indices = rows[~is_missing & np.isnan(values[rows])]
        return ParsedColumn(self._mask_missing_numbers(values), invalid_indices)

    def _parse_comma_numbers(self) -> Floats | None:
        """Return the values if every cell is missing or has the form -1234,5; otherwise None."""
        if arrow_arrays.contains_any(self.cells, "."):
            return None
        chunks = []
        for chunk in arrow_arrays.get_chunks(self.cells):
            data, offsets = arrow_arrays.get_bytes(chunk), arrow_arrays.get_offsets(chunk)
            chunks.append(arrow_arrays.from_offsets(data.replace(b",", b"."), offsets - offsets[0]))
        missing_tokens = tuple(token.replace(",", ".") for token in self.missing_tokens)
        return Column(pa.chunked_array(chunks, pa.string()), missing_tokens).parse_plain_numbers()

    def _get_trimmed_values(self) -> StringArray:
        values = self.get_distinct().values
        return pc.utf8_trim_whitespace(values) if self.is_verbatim else values

    def _mask_missing_numbers(self, values: Floats) -> Floats:
        """Set `values` to NaN, in place, where they equal a token: "-999" also matches -999.0."""
        for token in self.missing_tokens:
            with suppress(ValueError):
                values[values == float(token)] = np.nan
        return values


def _renumber_codes(keep_mask: Bools) -> Array:
    """Return consecutive int32 codes where `keep_mask` is true, and -1 elsewhere."""
    return np.where(keep_mask, np.cumsum(keep_mask, dtype=np.int32) - 1, -1)


def _normalize_cells(cells: StringArray) -> StringArray:
    """Trim whitespace and normalize to Unicode NFC."""
    cells = pc.utf8_trim_whitespace(cells)
    data = arrow_arrays.get_bytes(cells)
    if data.isascii() or unicodedata.is_normalized("NFC", data.decode()):
        return cells
    return arrow_arrays.from_strings(
        unicodedata.normalize("NFC", text) for text in cells.to_pylist()
    )
