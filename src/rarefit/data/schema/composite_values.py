"""Detection of short cells whose parts recur, although the whole values seldom do.

As categories or ids, such cells would teach a model nothing, so they are read as free text.
"""

import re
from collections import Counter

import numpy as np

from rarefit.arrays import get_strided_indices
from rarefit.data import arrow_arrays
from rarefit.data.schema.column_names import score_id_name
from rarefit.data.table.column import Column

_SAMPLE_SIZE = 2000  # distinct values
_MIN_DISTINCT_COUNT = 50  # fewer values are learned as well as categories

_TAG_SEPARATOR = re.compile(r"[|;,]")
_TAG_PADDING = " \"'[]{}"  # as in a JSON or PostgreSQL array
_MAX_EQUAL_LENGTH_SHARE = 0.9
_MIN_INTERCHANGEABLE_SHARE = 1 / 3

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])")  # not part of a hash or a random id
_MIN_SINGLETON_SHARE = 0.2  # of the rows; it estimates the share of new rows with an unseen value
_MIN_WORD_REPEATS = 5
_MIN_RECURRING_WORD_COUNT = 8


def is_tag_list(column: Column, sample: list[str]) -> bool:
    """Return whether cells list a varying number of interchangeable items, as `E11;I10` does.

    The parts of an address or a product description are not interchangeable: those that end a cell
    do not begin another.
    """
    if not (any(map(_TAG_SEPARATOR.search, sample)) and (values := _sample_distinct(column))):
        return False
    tag_lists = [
        [tag.strip(_TAG_PADDING) for tag in _TAG_SEPARATOR.split(value)] for value in values
    ]
    equal_length_count = max(Counter(map(len, tag_lists)).values())
    first_tags = {tags[0] for tags in tag_lists} - {""}
    interchangeable_count = sum(len(tags) > 1 and tags[-1] in first_tags for tags in tag_lists)
    return (
        equal_length_count / len(values) < _MAX_EQUAL_LENGTH_SHARE
        and interchangeable_count / len(values) > _MIN_INTERCHANGEABLE_SHARE
    )


def is_descriptor(name: str, column: Column, sample: list[str]) -> bool:
    """Return whether cells join recurring words to varying numbers, as `ACME*40213` or a URL does.

    A prefix that most cells share, such as `INV-` in an invoice number, is not such a word.
    """
    if score_id_name(name) or 2 * sum(bool(_DIGIT.search(cell)) for cell in sample) <= len(sample):
        return False
    counts = column.get_distinct_text().counts
    if np.count_nonzero(counts == 1) < _MIN_SINGLETON_SHARE * counts.sum():
        return False
    word_sets = [set(_WORD.findall(value)) for value in _sample_distinct(column)]
    word_counts = Counter(word for words in word_sets for word in words)
    recurring_words = {
        word
        for word, count in word_counts.items()
        if _MIN_WORD_REPEATS <= count < len(word_sets) / 2
    }
    matching_count = sum(not recurring_words.isdisjoint(words) for words in word_sets)
    return len(recurring_words) >= _MIN_RECURRING_WORD_COUNT and 3 * matching_count > len(word_sets)


def _sample_distinct(column: Column) -> list[str]:
    """Return evenly spaced distinct values, or [] if the column has few."""
    values = column.get_distinct_text().values
    if len(values) < _MIN_DISTINCT_COUNT:
        return []
    indices = get_strided_indices(len(values), _SAMPLE_SIZE)
    return list(arrow_arrays.take_rows(values, indices).to_pylist())
