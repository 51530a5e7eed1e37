"""Detection of free text, such as messages, reviews and notes."""

import re

from rarefit.data.schema.column_errors import ColumnError, build_ignore_hint
from rarefit.data.schema.column_names import is_text_name
from rarefit.data.table.column import Column
from rarefit.messages import quote_value

# Scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_UNSPACED_CHARACTERS_PER_WORD = 3
_MIN_DISTINCT_COUNT = 8
_HIGH_CARDINALITY = 200  # from this many distinct values, long cells are text even if they repeat
_MAX_LABEL_WORDS = 3  # the mean length of an id or a category
_MAX_TEXT_BYTES = 1_500_000_000


def is_free_text(name: str, column: Column, sample: list[str]) -> bool:
    """Return whether cells have several words and are mostly unique, or are long and varied."""
    distinct = column.get_distinct_text()
    if len(distinct) < _MIN_DISTINCT_COUNT or not sample:
        return False
    unspaced_count = sum(len(UNSPACED_SCRIPT.findall(cell)) for cell in sample)
    unspaced_word_count = unspaced_count / len(sample) / _UNSPACED_CHARACTERS_PER_WORD
    mean_word_count = _compute_mean_word_count(sample) + unspaced_word_count
    has_text_name, counts = is_text_name(name), distinct.counts
    if len(distinct) >= _HIGH_CARDINALITY and mean_word_count >= (4 if has_text_name else 8):
        return True
    # If every row was exported twice, a unique value occurs twice.
    is_mostly_unique = 2 * (counts <= min(2, int(counts.min()))).sum() >= len(distinct)
    is_long = mean_word_count > (1.5 if has_text_name else _MAX_LABEL_WORDS)
    return bool(is_mostly_unique and 5 * len(distinct) >= counts.sum() and is_long)


def find_text_size_error(name: str, column: Column) -> ColumnError | None:
    """Return an error if the column's distinct values might not fit in one Arrow array."""
    if column.cells.nbytes <= _MAX_TEXT_BYTES or column.truncate_cells().nbytes <= _MAX_TEXT_BYTES:
        return None
    return ColumnError(
        f"{quote_value(name)} has over {_MAX_TEXT_BYTES / 1e9:g} GB of text, which is the limit.",
        "Use fewer rows.",
        build_ignore_hint(name),
    )


def has_many_words(sample: list[str]) -> bool:
    """Return whether the cells have too many words to be row identifiers."""
    return _compute_mean_word_count(sample) > _MAX_LABEL_WORDS


def _compute_mean_word_count(sample: list[str]) -> float:
    return sum(len(cell.split()) for cell in sample) / len(sample)
