"""Heuristics that distinguish a row of column names or units from a row of data.

Here a *value* is a cell that parses as a number or a date (`is_value`), and a *word* is any other
cell that is not missing. A *numeric* column has mostly values.
"""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice

from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.ranges import parse_range
from rarefit.data.parsers.text import TextLookup, canonicalize_text, normalize_text
from rarefit.data.schema.schema import TARGET_NAMES, Schema
from rarefit.data.schema.type_inference import is_number_or_date, is_quantity_or_time

_BRACKETED_UNIT = re.compile(r"[(\[].*[)\]]")
_MAX_UNIT_LENGTH = 3  # without brackets, as in "kg" or "m/s"
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 20, 100
_MIN_NUMERIC_FRACTION = 0.7
_MIN_TIEBREAK_ROWS = 10


@dataclass(frozen=True)
class HeadRecord:
    """One of a file's first records, with its cells trimmed."""

    cells: list[str]
    start: int  # offset in the text, or row number in a worksheet
    end: int  # exclusive
    filled_count: int  # the number of non-empty cells
    used_width: int  # the number of cells up to the last non-empty one
    starts_with_quote: bool

    @classmethod
    def from_cells(
        cls, cells: list[str], start: int, end: int, starts_with_quote: bool = False
    ) -> HeadRecord:
        cells = list(map(str.strip if "".join(cells).isascii() else normalize_text, cells))
        used_width = next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)
        return cls(cells, start, end, len(cells) - cells.count(""), used_width, starts_with_quote)

    def truncate(self, width: int) -> HeadRecord:
        if len(self.cells) <= width:
            return self
        return self.from_cells(self.cells[:width], self.start, self.end, self.starts_with_quote)


def find_numeric_columns(rows: Sequence[HeadRecord], width: int) -> list[int]:
    """Return the indices of the columns in which most `rows` have a number or a date."""
    numeric_indices = []
    for index in _sample_column_indices(width):
        present_cells = (cell for cell in _iter_column(rows, index) if cell not in MISSING_TOKENS)
        cells = list(islice(present_cells, _SAMPLE_ROWS))
        # Parsing stops at the word that makes the column text.
        max_word_count = len(cells) - 1 - int(_MIN_NUMERIC_FRACTION * len(cells))
        words = filterfalse(is_number_or_date, cells)
        if cells and next(islice(words, max_word_count, None), None) is None:
            numeric_indices.append(index)
    return numeric_indices


def find_best_header(records: Sequence[HeadRecord], width: int, search_width: int) -> int | None:
    """Return the index of the most header-like record above the first row of data, if any.

    The other records up there are titles, names of column groups, and units. Only the first
    `search_width` columns are searched for numbers.
    """
    rows = records[max(1, min(len(records) // 2, _SAMPLE_ROWS)) :]
    numeric_indices = find_numeric_columns(rows, max(search_width, 1))
    text_values = collect_text_values(rows, max(search_width, 1), numeric_indices)
    scores: dict[int, tuple[int, bool, bool]] = {}
    for index, record in enumerate(records[:-1]):
        if len(cells := record.cells) < width or record.used_width > width:
            continue
        word_count = sum(_is_word(cells[column]) for column in numeric_indices)
        if not word_count and any(is_number_or_date(cells[column]) for column in numeric_indices):
            break
        if any(cells[column] in texts for column, texts in text_values.items()) and scores:
            break
        if 2 * word_count > len(numeric_indices):
            names = {c for c in cells if _is_word(c) and not _BRACKETED_UNIT.fullmatch(c)}
            has_unnamed_index = cells[0] == "" and record.filled_count == width - 1
            is_comment = cells[0].startswith("#")
            # A header is directly above the rows or their units.
            next_record = records[index + 1]
            is_detached = next_record.start > record.end or len(next_record.cells) < width
            scores[index] = (len(names) + has_unnamed_index, not is_comment, not is_detached)
    return max(scores, key=scores.__getitem__, default=None)


def is_header(
    record: HeadRecord, rows: Sequence[HeadRecord], width: int, schema: Schema | None
) -> bool:
    """Return True unless `record` resembles the `rows` below it, or the rows of `schema`."""
    cells = record.cells[:width]
    if schema and not schema.header and matches_schema(cells, schema, allow_invalid=True):
        return False
    if not rows:
        return not any(map(is_number_or_date, cells))
    if _are_positional_names(cells, rows):
        return True
    numeric_indices = find_numeric_columns(rows, width)
    word_count = sum(_is_word(cells[index]) for index in numeric_indices)
    value_count = sum(is_number_or_date(cells[index]) for index in numeric_indices)
    if word_count > value_count:
        return True
    # In a text column, a cell that recurs below is evidence of data. One that is unique although
    # the cells below repeat each other is evidence of a name.
    recurring_count = unique_count = 0
    for index in set(_sample_column_indices(width)) - set(numeric_indices):
        cells_below = [canonicalize_text(cell) for cell in _iter_column(rows, index) if cell]
        if cells[index] and canonicalize_text(cells[index]) in cells_below:
            recurring_count += 1
        elif cells[index] and 2 * len(set(cells_below)) <= len(cells_below) + 1:
            unique_count += 1
    if word_count:
        # Names such as 2023 and 2024 are numbers too, but a row with one invalid cell is data.
        return not (recurring_count > unique_count or _has_unordered_numbers(cells))
    if not numeric_indices:
        return (
            not recurring_count
            or unique_count > recurring_count
            or (unique_count == recurring_count and len(rows) >= _MIN_TIEBREAK_ROWS)
        )
    if recurring_count or _has_unordered_numbers(cells):
        return False
    if any(canonicalize_text(cell) in TARGET_NAMES - {"y"} for cell in cells):
        return True
    has_evidence = unique_count > 0 or len(numeric_indices) > 2
    return has_evidence and _are_consecutive_years([cells[index] for index in numeric_indices])


def is_units_row(
    record: HeadRecord, numeric_indices: Sequence[int], text_values: Mapping[int, Container[str]]
) -> bool:
    """Return whether `record`, just below a header, has only words in the numeric columns.

    `text_values` has the known values of each text column: a record with one of them is data.
    """
    cells = record.cells
    if "---" in (text := "".join(cells)) and not text.strip("-"):  # it underlines the header
        return True
    words = [cells[i] for i in numeric_indices if i < len(cells) and _is_word(cells[i])]
    if not words or any(map(is_quantity_or_time, cells)):
        return False
    if any(
        cell not in MISSING_TOKENS and cell in text_values.get(index, ())
        for index, cell in enumerate(cells)
    ):
        return False
    return (
        len(words) > 1
        or 2 * record.filled_count <= len(cells)
        or len(words[0]) <= _MAX_UNIT_LENGTH
        or bool(_BRACKETED_UNIT.fullmatch(words[0]))
    )


def collect_text_values(
    rows: Sequence[HeadRecord], width: int, numeric_indices: Sequence[int]
) -> dict[int, set[str]]:
    """Return the distinct cells of each non-numeric column, by column index."""
    return {
        index: set(_iter_column(rows, index)) - MISSING_TOKENS
        for index in _sample_column_indices(width)
        if index not in numeric_indices
    }


def may_be_data_row(record: HeadRecord, width: int, numeric_indices: Sequence[int]) -> bool:
    if len(record.cells) < width or any(_is_word(record.cells[i]) for i in numeric_indices):
        return False
    return record.used_width > 1 or is_number_or_date(record.cells[0])


def has_row_names(header: HeadRecord, rows: Sequence[HeadRecord]) -> bool:
    """Return whether `header` omits the name of a first column of row names, as R writes it."""
    if len(rows) < 3 or any(map(is_number_or_date, header.cells)):
        return False
    first_cells = list(_iter_column(rows, 0))
    # R quotes row names, even numeric ones.
    if header.starts_with_quote and all(row.starts_with_quote for row in rows):
        return len(set(first_cells)) == len(first_cells)
    return first_cells == [str(index + 1) for index in range(len(rows))]


def has_feature_names(cells: Sequence[str], schema: Schema) -> bool:
    """Return whether `cells` name most of the features of `schema`."""
    lookup = TextLookup(cells)
    match_count = sum(lookup.find(field.name) >= 0 for field in schema.features)
    return 2 * match_count > len(schema.features)


def is_schema_units_row(record: HeadRecord, names: Sequence[str], schema: Schema) -> bool:
    """Apply `is_units_row` with the column types of `schema`, for a header of `names`.

    A row with a text cell and one invalid number is data.
    """
    lookup = TextLookup(names)
    matches = [(index, f) for f in schema.columns if (index := lookup.find(f.name)) >= 0]
    numeric_indices = [index for index, f in matches if f.role == "feature" and not f.categories]
    if not is_units_row(record, numeric_indices, {index: f.categories for index, f in matches}):
        return False
    words = {index: cell for index, cell in enumerate(record.cells) if _is_word(cell)}
    units = [word for index, word in words.items() if index in numeric_indices]
    return len(units) != 1 or len(words) == 1 or any(map(_BRACKETED_UNIT.fullmatch, units))


def matches_schema(cells: Sequence[str], schema: Schema, allow_invalid: bool = False) -> bool:
    """Return whether `cells`, matched to `schema` by position, look like a training row.

    With `allow_invalid`, up to half of the cells may mismatch, including words in numeric columns.
    """
    if has_feature_names(cells, schema):
        return False
    match_count = mismatch_count = 0
    for cell, field in zip(cells, schema.match_by_position(len(cells)) or (), strict=False):
        if cell in MISSING_TOKENS or field.role not in ("feature", "target"):
            continue
        if field.kind == "categorical":
            is_match = TextLookup(field.categories).find(cell) >= 0
        else:
            is_range = field.has_ranges and parse_range(cell, field.decimal) is not None
            is_match = is_range or cell in field.status_words or is_quantity_or_time(cell)
            if not is_match and not allow_invalid:
                return False
        match_count += is_match
        mismatch_count += not is_match
    has_enough = match_count >= mismatch_count if allow_invalid else match_count > mismatch_count
    return has_enough and match_count > 0 and not _are_positional_names(cells, [])


def _iter_column(rows: Sequence[HeadRecord], index: int) -> Iterator[str]:
    return (row.cells[index] for row in rows if index < len(row.cells))


def _sample_column_indices(width: int) -> list[int]:
    """Return the indices of the first _SAMPLE_COLUMNS columns and of the last one."""
    return [*range(min(width - 1, _SAMPLE_COLUMNS)), width - 1]


def _is_word(cell: str) -> bool:
    return cell not in MISSING_TOKENS and not is_number_or_date(cell)


def _has_unordered_numbers(cells: Sequence[str]) -> bool:
    """Return whether the numbers in `cells` are not strictly monotonic, as numeric names are."""
    numbers = [float(cell) for cell in cells if re.fullmatch(r"-?\d+(\.\d+)?", cell)]
    ascending = sorted(set(numbers))
    return numbers not in (ascending, ascending[::-1])


def _are_positional_names(cells: Sequence[str], rows: Sequence[HeadRecord]) -> bool:
    """Return whether `cells` are the names 0, 1, 2 that pandas gives to an array's columns."""
    start = int(cells[0] == "")  # an unnamed index
    end = len(cells) - _is_word(cells[-1])  # a named target
    if end - start < 3 or list(cells[start:end]) != [str(index) for index in range(end - start)]:
        return False
    return cells[-1] not in _iter_column(rows, len(cells) - 1)


def _are_consecutive_years(cells: Sequence[str]) -> bool:
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)[0-9]{2}", cell)]
    return len(years) == len(cells) > 1 and years == list(range(years[0], years[0] + len(years)))
