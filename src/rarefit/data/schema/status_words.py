"""Status words, such as `Pending` or `unknown`, in a column of dates or ranges.

In the feature matrix a status is a tagged missing value, as in Stata: a NaN whose payload is the
word's number. All code treats it as missing, except `StatusEncoder`, which reads the tag.
"""

import re
from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.numbers import INFINITY_PATTERN, MISSING_TOKENS, ParsedColumn
from rarefit.data.parsers.text import TextLookup, merge_spellings
from rarefit.data.table.column import Column

MAX_STATUS_COUNT = 8  # a column with more distinct words is categorical
_WORD_PATTERN = r"[^0-9@]{0,20}[A-Za-z\u00c0-\u1fff\u3040-\ud7ff][^0-9@]{0,59}"
_WORD_REGEX = re.compile(_WORD_PATTERN)
_QUIET_NAN_BITS = 0x7FF8 << 48
TAG_SHIFT, TAG_MASK = 40, 0xFF


def is_word(cell: str) -> bool:
    """Return whether `cell` is short, has a letter and no digit, and is not an infinity."""
    return bool(_WORD_REGEX.fullmatch(cell)) and not re.fullmatch(INFINITY_PATTERN, cell)


def list_words(column: Column) -> list[str]:
    """Return the sorted words of a column, without missing-value tokens and variant spellings."""
    distinct = column.get_distinct()
    lacks_digits = arrow_arrays.match_pattern(distinct.values, r"\D+")
    texts = arrow_arrays.take_rows(distinct.values, lacks_digits).to_pylist()
    counts = zip(texts, distinct.counts[lacks_digits].tolist(), strict=True)
    return sorted(
        merge_spellings(
            {text: count for text, count in counts if is_word(text) and text not in MISSING_TOKENS}
        )
    )


def tag_statuses(column: Column, parsed: ParsedColumn, words: Sequence[str]) -> ParsedColumn:
    """Return `parsed` with a tagged missing value for each invalid cell that is in `words`."""
    rows = parsed.invalid_indices
    if not (words and len(rows)):
        return parsed
    texts, codes = _encode_rows(column, rows)
    lookup = TextLookup(words)
    tags = np.array([lookup.find(text) + 1 for text in texts], np.int64)[codes]
    values = parsed.values.copy()
    values[rows] = (_QUIET_NAN_BITS | tags << TAG_SHIFT).view(np.float64)
    return ParsedColumn(values, rows[tags == 0])


def exclude_word_rows(column: Column, rows: Ints) -> Ints:
    """Return those of `rows` whose cell is not a word."""
    texts, codes = _encode_rows(column, rows)
    return rows[~np.array(list(map(is_word, texts)), np.bool_)[codes]]


def _encode_rows(column: Column, rows: Ints) -> tuple[list[str], Ints]:
    """Return the distinct trimmed cells of `rows`, and each row's index among them."""
    texts, codes = arrow_arrays.dictionary_encode(arrow_arrays.take_rows(column.cells, rows))
    return [text.strip() for text in texts.to_pylist()], codes
