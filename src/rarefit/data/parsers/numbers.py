"""Missing-value tokens, the grammar of a number's digits, and the fast path for plain numbers."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray

_MISSING_WORDS = "NA N/A N.A. NaN -NaN null <null> <NA> NaT None nil \\N . - -- \u2013 \u2014"
_FORMULA_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #NV #WERT! #ZAHL! #BEZUG!"
)
# Missing values as software writes them. None of these is a plausible class label.
NULL_TOKENS = frozenset(f"NULL null \\N NaN nan NaT <NA> <null> {_FORMULA_ERRORS}".split())
# Missing values in a column of numbers or dates.
MISSING_TOKENS = frozenset(
    token
    for word in f"? {_MISSING_WORDS} {_FORMULA_ERRORS}".split()
    for token in ("", word, word.lower(), word.upper(), word.title())
) | {"0000-00-00", "0000-00-00 00:00:00"}
# A number without thousands separators.
BARE_NUMBER_PATTERN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
INFINITY_PATTERN = r"(?i)[+-]?(?:inf|infinity|∞)"
GROUP_SEPARATORS = " '\u2019\u00a0\u202f\u2009"  # thousands separators besides "," and "."
_PROBE_SIZE = 64
_MAX_UNPROBED_CHUNK_SIZE = 2048


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """The result of parsing a column as numbers or dates."""

    values: Floats  # NaN for a missing or invalid cell
    invalid_indices: Ints  # the rows that are not missing and could not be parsed

    def expand_to_rows(self, codes: Array) -> ParsedColumn:
        """Map the result for a dictionary to rows with dictionary `codes`. Code -1 is missing."""
        is_invalid = np.zeros(len(self.values) + 1, np.bool_)
        is_invalid[self.invalid_indices] = True
        values = np.append(self.values, np.nan)[codes]
        return ParsedColumn(values, np.flatnonzero(is_invalid[codes]))

    def find_conflicts(self, other: ParsedColumn) -> Ints:
        """Return the indices of rows that both results parsed, to different values."""
        return np.flatnonzero(np.abs(self.values - other.values) > 0)

    def fill_from(self, other: ParsedColumn) -> ParsedColumn:
        """Return this result with its NaN values replaced by the values of `other`."""
        values = np.where(np.isnan(self.values), other.values, self.values)
        return ParsedColumn(values, np.intersect1d(self.invalid_indices, other.invalid_indices))


def build_digits_pattern(decimal_mark: str) -> str:
    """Return a regex, for RE2 or `re`, of an unsigned number with optional thousands separators."""
    separator = "," if decimal_mark == "." else "."
    thousands = f"[1-9][0-9]{{0,2}}(?:[{separator}{GROUP_SEPARATORS}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{separator}][0-9]{{2}})+[{separator}][0-9]{{3}}"  # 1,23,456
    return f"(?:[0-9]+|{thousands}|{lakhs})(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+"


@lru_cache(maxsize=8)
def get_missing_tokens(extra_tokens: tuple[str, ...]) -> StringArray:
    """Return MISSING_TOKENS and `extra_tokens` as an Arrow array."""
    return arrow_arrays.from_strings(MISSING_TOKENS.union(extra_tokens))


def parse_plain_numbers(cells: StringArray, extra_missing_tokens: tuple[str, ...]) -> Floats | None:
    """Fast path: return None unless every cell is missing or a finite number like -1234.5."""
    numbers = np.empty(len(cells))
    start, can_cast_directly = 0, not extra_missing_tokens
    for chunk in arrow_arrays.get_chunks(cells):
        # Arrow is slow to fail on a long array, so the first few cells are tried alone.
        needs_probe = start == 0 and len(chunk) > _MAX_UNPROBED_CHUNK_SIZE
        for texts in [chunk[:_PROBE_SIZE], chunk] if needs_probe else [chunk]:
            values = _cast_to_floats(texts) if can_cast_directly else None
            if values is None:
                can_cast_directly, values = False, _cast_non_missing(texts, extra_missing_tokens)
            if values is None:
                return None
            numbers[start : start + len(texts)] = values
        start += len(chunk)
    return None if np.isinf(numbers).any() else numbers


def _cast_to_floats(texts: StringArray) -> Floats | None:
    try:
        return arrow_arrays.to_numpy(pc.cast(texts, pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return None


def _cast_non_missing(texts: StringArray, extra_missing_tokens: tuple[str, ...]) -> Floats | None:
    """Trim and cast `texts`, with NaN for missing tokens. Return None if the cast fails."""
    texts = pc.ascii_trim_whitespace(texts)
    is_present = ~arrow_arrays.is_in(texts, get_missing_tokens(extra_missing_tokens))
    present_values = _cast_to_floats(arrow_arrays.take_rows(texts, is_present))
    if present_values is None:
        return None
    values = np.full(len(texts), np.nan)
    values[is_present] = present_values
    return values
