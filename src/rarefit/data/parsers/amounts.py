"""Parsing of formatted numbers: thousands separators, signs, currencies and units.

A cell's pattern is its text with every digit replaced by 1, such as `$1,111.11`. A million amounts
have only a few dozen patterns, so each pattern is parsed once, and the cells' digits are converted
separately as plain integers.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers import units
from rarefit.data.parsers.numbers import GROUP_SEPARATORS, build_digits_pattern

_DIGITS_TO_ONES = bytes.maketrans(b"0123456789", b"1111111111")
_NON_DIGIT_BYTES = bytes(set(range(256)) - set(b"0123456789"))
_MAX_EXACT_DIGITS = 15  # decimal digits that float64 always represents exactly
_MAX_TEXT_LENGTH = 400
_MINUS, _DASH = "[-\u2212]", "[-\u2013\u2014]"
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_SIGNS = {"": 1, "+": 1, "-": -1, "\u2212": -1, "()": -1}
_UNIT_WORD = r"(?:[^\W\d_]|[%‰°℃/²³])(?:[^\W\d_]|[%°/.²³]){0,15}"
# Accounting formats write zero as a dash beside the currency: `$ -`.
_ZERO_AMOUNT = re.compile(
    rf"({units.CURRENCY_PATTERN})\s*{_DASH}|{_DASH}\s*({units.CURRENCY_PATTERN})"
)


@dataclass(frozen=True)
class NumberPattern:
    """A formatted number: the text ahead of its digits, the digits, and the text behind them."""

    prefix: str
    number: str
    suffix: str
    unit: str = ""
    scale: int = 1  # the multiplier of `number`: negative for a minus sign, 1000 for a k suffix
    decimal_places: int = 0


@lru_cache(maxsize=4096)
def parse_pattern(text: str, decimal_mark: str) -> NumberPattern | None:
    """Split a cell, or a cell's pattern, into its parts. Return None if it is not a number."""
    if len(text) > _MAX_TEXT_LENGTH:
        return None
    if match := _ZERO_AMOUNT.fullmatch(text.strip()):
        return NumberPattern("", "", text, units.normalize_currency(match[1] or match[2]), 0)
    if not (match := _compile_amount_regex(decimal_mark).fullmatch(text)):
        return None
    sign_marks = match.group("outer_open", "inner_open", "inner_close", "outer_close")
    sign = _SIGNS.get("".join(filter(None, sign_marks)))
    unit, scale = _parse_unit(match)
    if sign is None or unit is None:
        return None
    number, (start, end) = match["number"], match.span("number")
    decimal_places = len(number.partition(decimal_mark)[2])
    return NumberPattern(text[:start], number, text[end:], unit, sign * scale, decimal_places)


@cache
def _compile_amount_regex(decimal_mark: str) -> re.Pattern[str]:
    """The `open` and `close` groups are signs or parentheses, inside or outside the currency."""
    return re.compile(
        rf"\s*(?:(?P<outer_open>[+(]|{_MINUS})?\s*(?P<currency_prefix>{units.CURRENCY_PATTERN})\s*)?"
        rf"(?P<inner_open>[+(]|{_MINUS})?"
        rf"(?P<number>(?:{build_digits_pattern(decimal_mark)}){_EXPONENT})"
        # A dash after the decimal mark, as in `5,-`, means zero cents.
        rf"(?:(?<=[.,]){_DASH}|(?P<inner_close>\)|-(?![^\W\d])))?"
        rf"(?:\s?(?P<scale>{'|'.join(units.CURRENCY_SCALE_SUFFIXES)})(?![^\W\d]))??"
        rf"(?:\s*(?P<currency_suffix>{units.CURRENCY_PATTERN}))?"
        rf"(?:(?P<space>\s*)(?P<words>{_UNIT_WORD}(?: {_UNIT_WORD}){{0,2}}(?:\(s\))?))??"
        r"(?P<outer_close>[)-])?\s*"
    )


def _parse_unit(match: re.Match[str]) -> tuple[str | None, int]:
    """Return an amount's unit and scale. The unit is None if its trailing words are not a unit."""
    currency = match["currency_suffix"] or match["currency_prefix"]
    words, scale_suffix = match["words"], match["scale"]
    if currency:
        if words in units.CURRENCY_SCALE_SUFFIXES and not scale_suffix:
            words, scale_suffix = None, words
        rate = re.fullmatch(r"(?:/ ?|per )(.+)", words or "")  # as in `$5 per hour`
        denominator = f"/{units.normalize_unit(rate[1], is_attached=False)}" if rate else ""
        unit = None if words and not rate else units.normalize_currency(currency) + denominator
        return unit, units.CURRENCY_SCALE_SUFFIXES.get(scale_suffix, 1)
    if scale_suffix:
        return None, 1
    if words in units.SCALE_SUFFIXES:
        return units.SCALED, units.SCALE_SUFFIXES[words]
    return units.normalize_unit(words, is_attached=not match["space"]) if words else "", 1


class ColumnPatterns:
    """A column as its distinct patterns, each row's pattern code, and each row's digits."""

    def __init__(self, cells: StringArray) -> None:
        self._cells = cells
        chunks = [
            (arrow_arrays.get_bytes(chunk), arrow_arrays.get_offsets(chunk))
            for chunk in arrow_arrays.get_chunks(cells)
        ]
        masked_chunks = [
            arrow_arrays.from_offsets(content.translate(_DIGITS_TO_ONES), offsets - offsets[0])
            for content, offsets in chunks
        ]
        dictionary, codes = arrow_arrays.dictionary_encode(
            pa.chunked_array(masked_chunks, pa.string())
        )
        texts = dictionary.to_pylist()
        digit_counts = np.array([text.count("1") for text in texts], np.int32)
        self._digits, start = np.zeros(len(codes)), 0
        for content, offsets in chunks:
            stop = start + len(offsets) - 1
            self._digits[start:stop] = _parse_digits(content, digit_counts.take(codes[start:stop]))
            start = stop
        # Each pattern has a second code for a leading zero: the comma in 0,123 cannot be a
        # thousands separator. Digits below `min_values` have a leading zero.
        exponents = np.minimum(digit_counts, _MAX_EXACT_DIGITS) - 1
        min_values = np.where(digit_counts > 3, 10.0**exponents, 0)
        min_values[digit_counts > _MAX_EXACT_DIGITS] = 0
        self._codes = 2 * codes.astype(np.intp)
        self._codes += self._digits < min_values.take(codes)
        self._texts = [variant for text in texts for variant in (text, text.replace("1", "0", 1))]
        self._row_counts = np.bincount(self._codes, minlength=len(self._texts))

    def iter_patterns(self, decimal_mark: str) -> Iterator[tuple[int, NumberPattern, int]]:
        """Yield the code, the parts and the row count of each pattern that is a number."""
        for code in np.flatnonzero(self._row_counts).tolist():
            if pattern := parse_pattern(self._texts[code], decimal_mark):
                yield code, pattern, int(self._row_counts[code])

    def count_units(self, decimal_mark: str) -> Counter[str]:
        """Count the cells that are numbers, by unit. The key "" counts those without a unit."""
        counts = Counter[str]()
        for _, pattern, row_count in self.iter_patterns(decimal_mark):
            counts[pattern.unit] += row_count
        return counts

    def find_unitless(self, decimal_mark: str) -> Bools:
        """Return the mask of cells that are numbers without a unit."""
        is_unitless = np.zeros(len(self._texts), np.bool_)
        for code, pattern, _ in self.iter_patterns(decimal_mark):
            is_unitless[code] = not pattern.unit
        return is_unitless[self._codes]

    def parse_values(self, decimal_mark: str, unit: str) -> Floats:
        """Return the values in `unit`; NaN for a non-number, or a unit that does not convert."""
        numerators, denominators = np.full(len(self._texts), np.nan), np.ones(len(self._texts))
        needs_float_parser = np.zeros(len(self._texts), np.bool_)
        for code, pattern, _ in self.iter_patterns(decimal_mark):
            if (factor := units.get_conversion_factor(pattern.unit, unit)) is not None:
                is_long = self._texts[code].count("1") > _MAX_EXACT_DIGITS
                needs_float_parser[code] = is_long or "e" in pattern.number.lower()
                # Integers and one division give the correctly rounded float, as float(text) does.
                divisor = 1 if needs_float_parser[code] else 10**pattern.decimal_places
                factor *= Fraction(pattern.scale, divisor)
                numerators[code], denominators[code] = factor.numerator, factor.denominator
        magnitudes = self._digits
        if needs_float_parser.any():
            magnitudes, row_mask = magnitudes.copy(), needs_float_parser[self._codes]
            cells = arrow_arrays.take_rows(self._cells, row_mask)
            magnitudes[row_mask] = _parse_magnitudes(cells, decimal_mark)
        values = magnitudes * numerators.take(self._codes)
        values /= denominators.take(self._codes)
        return values


def _parse_digits(content: bytes, digit_counts: Array) -> Array:
    """Return each cell's digits as one integer, or 0 if it has none or over _MAX_EXACT_DIGITS."""
    offsets: Ints = np.zeros(len(digit_counts) + 1, np.int32)
    np.cumsum(digit_counts, out=offsets[1:])
    digits = arrow_arrays.from_offsets(content.translate(None, _NON_DIGIT_BYTES), offsets)
    is_exact = (digit_counts > 0) & (digit_counts <= _MAX_EXACT_DIGITS)
    integers = pc.cast(arrow_arrays.select_where(~is_exact, "0", digits), pa.uint64())
    return arrow_arrays.to_numpy(integers, np.int64)


def _parse_magnitudes(cells: StringArray, decimal_mark: str) -> Floats:
    """Return the unsigned values of numbers with an exponent or over _MAX_EXACT_DIGITS digits."""
    regex = f"^[^0-9]*?(?P<number>(?:{build_digits_pattern(decimal_mark)}){_EXPONENT})[^0-9]*$"
    texts = arrow_arrays.combine_chunks(pc.extract_regex(cells, regex)).field(0)
    separators = f"[{',' if decimal_mark == '.' else '.'}{GROUP_SEPARATORS}]"
    texts = pc.replace_substring(pc.replace_substring_regex(texts, separators, ""), ",", ".")
    texts = arrow_arrays.select_where(arrow_arrays.get_lengths(texts) == 0, "nan", texts)
    values = arrow_arrays.to_numpy(pc.cast(texts, pa.float64()), np.float64)
    return np.where(np.isinf(values), np.nan, values)
