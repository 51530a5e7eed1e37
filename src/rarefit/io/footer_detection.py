"""Detection of totals and footnotes at the end of a table, which must not become training rows."""

import logging
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.parsers.numbers import MISSING_TOKENS
from rarefit.data.parsers.text import TextLookup, strip_separators
from rarefit.data.schema.schema import Schema
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.messages import quote_value

logger = logging.getLogger(__name__)

_TOTAL_LABEL = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|sum|summe|gesamt\w*|totaa?le?|somme|(?P<average>average|mean))"
    r"(?: ?\(.*\)| general| général| result)? ?:?",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(r"[^:]+: |\*|(?:\S+\s+){3}")  # "Source: ...", "* ...", or 4 or more words
_NUMBER = re.compile(r"[-+]?[0-9][0-9., ]*")
_MAX_FOOTER_ROWS = 8
_MAX_LABEL_LENGTH = 60
_LABEL_COLUMNS = 4  # a footer's label is in one of this many first columns
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 200, 30  # the part of the table that a footer is compared with
_MIN_ROWS_WITH_SUM = 6
_SUM_PRECHECK_ROWS = 50
_SUM_RELATIVE_TOLERANCE = 1e-4


def drop_labeled_totals(
    blocks: Iterator[Table], schema: Schema | None, keep_all_rows: bool = False
) -> Iterator[Table]:
    """Yield `blocks` without trailing footnotes, or rows of numbers with a label such as Total.

    A row is kept if its label also occurs in the first rows or among the categories of `schema`.
    A footnote is kept if the first rows have similar prose in that column. With `keep_all_rows`,
    a row is dropped only if its label is in a numeric or date feature of `schema`.
    """
    categories = {text for field in (schema.columns if schema else ()) for text in field.categories}
    footer: Table | None = None  # withheld until the next block shows whether it ends the table
    column_samples: list[list[str]] = [[] for _ in range(_SAMPLE_COLUMNS)]
    kept_footer_location = ""
    for block in blocks:
        if footer is not None:
            block, footer = Table.concat([footer, block]), None
        footer_start, min_start = len(block), max(0, len(block) - _MAX_FOOTER_ROWS)
        while footer_start > min_start and _find_footer_label(block, footer_start - 1):
            footer_start -= 1
        for sample, column in zip(column_samples, block.columns, strict=False):
            sample += column.cells[: min(footer_start, _SAMPLE_ROWS - len(sample))].to_pylist()
        is_data_row = partial(_is_data_row, block, samples=column_samples, categories=categories)
        while footer_start < len(block) and is_data_row(footer_start):
            footer_start += 1
        if len(block):
            kept_footer_location = ""
        if keep_all_rows:
            while footer_start < len(block) and _can_score(block, footer_start, schema):
                kept_footer_location = kept_footer_location or block.describe_row(footer_start)
                footer_start += 1
        if footer_start < len(block):
            footer = block.take(np.arange(footer_start, len(block)))
            block = block.take(np.arange(footer_start))
        yield block
    if kept_footer_location:
        logger.warning(
            "%s may be a total or a note, but is scored like any other row.", kept_footer_location
        )
    if footer is not None:
        for row in range(len(footer)):
            _, label = _find_footer_label(footer, row) or (0, "")
            logger.warning("%s: skipped the %s row.", footer.describe_row(row), quote_value(label))


def drop_totals_row(table: Table) -> Table:
    """Drop a last row that has no label such as Total, but holds the sums of the rows above."""
    if len(table) < _MIN_ROWS_WITH_SUM or not table.dialect.traits.is_free_form:
        return table
    last_row, columns = len(table) - 1, table.columns[:_SAMPLE_COLUMNS]
    cells = [column.get_cell(last_row).strip() for column in columns]
    numeric_indices = [index for index, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
    has_empty_cell = "" in cells or table.columns[-1].get_cell(last_row).strip() == ""
    sum_count = sum(_ends_with_sum(columns[index], cells[index]) for index in numeric_indices)
    # Require sums in 3 numeric columns or in most of them. One alone may be a coincidence.
    if sum_count < min(3, len(numeric_indices) // 2 + 1) or (sum_count == 1 and not has_empty_cell):
        return table
    logger.warning("%s: skipped a row of totals.", table.describe_row(last_row))
    return table.take(np.arange(last_row))


def _ends_with_sum(column: Column, last_cell: str) -> bool:
    """Return whether `last_cell` is the sum of at least 3 smaller, nonzero values above it."""
    for decimal in ".," if "," in last_cell else ".":
        first_cells = column.cells[: min(_SUM_PRECHECK_ROWS, len(column) - 1)].to_pylist()
        magnitudes = _parse_magnitudes([last_cell, *first_cells], decimal)
        last_magnitude = magnitudes[0]
        if np.isnan(last_magnitude) or (magnitudes[1:] >= last_magnitude).any():
            continue
        values = column.parse_numbers(decimal).values
        terms = np.nan_to_num(values[:-1])
        with np.errstate(over="ignore", invalid="ignore"):
            is_sum = abs(terms.sum() - values[-1]) <= _SUM_RELATIVE_TOLERANCE * last_magnitude
        if is_sum and np.count_nonzero(terms) >= 3 and np.abs(terms).max() < last_magnitude:
            return True
    return False


def _find_footer_label(block: Table, row: int) -> tuple[int, str] | None:
    """Return the index and text of the first non-empty cell, if `row` looks like a footer."""
    first_cells = (column.get_cell(row).strip() for column in block.columns[:_LABEL_COLUMNS])
    index, label = next(((index, cell) for index, cell in enumerate(first_cells) if cell), (0, ""))
    total_match = _TOTAL_LABEL.fullmatch(label) if len(label) <= _MAX_LABEL_LENGTH else None
    if not total_match and not (len(block.names) > 2 and _FOOTNOTE.match(label)):
        return None
    other_cells = [cell.strip() for cell in block.get_row(row)[index + 1 :]]
    if not total_match:
        return None if any(other_cells) else (index, label)
    words = {
        cell.lower()
        for cell in other_cells
        if cell not in MISSING_TOKENS and not re.search(r"\d", cell)
    }
    # "Average" is a common category, so it labels a footer only if the row has an empty cell.
    if words - {"all", label.lower()} or (total_match["average"] and all(other_cells)):
        return None
    return index, label


def _is_data_row(block: Table, row: int, samples: list[list[str]], categories: set[str]) -> bool:
    """Return whether `row`, which looks like a footer, resembles the rows in `samples`."""
    index, label = _find_footer_label(block, row) or (0, "")
    sample = samples[index]
    is_prose_column = _FOOTNOTE.match(label) and any(_FOOTNOTE.match(c.strip()) for c in sample)
    if is_prose_column or label in categories or label in map(str.strip, sample):
        return True
    # A customer may be named Total. Its row has no empty cell, and its numbers are within range.
    cells = [cell.strip() for cell in block.get_row(row)[: len(samples)]]
    if not all(cells) or not np.isnan(_parse_magnitudes(sample)).all():
        return False
    columns = [
        _parse_magnitudes([cell, *cells_above])
        for cell, cells_above in zip(cells, samples, strict=False)
    ]
    is_in_range = [(values[1:] >= values[0]).any() for values in columns if not np.isnan(values[0])]
    return 2 * sum(is_in_range) > len(is_in_range)


def _parse_magnitudes(cells: list[str], decimal: str = ".") -> Floats:
    """Return the absolute value of each cell, or NaN if it is not a number."""
    return np.abs(Column(arrow_arrays.from_strings(cells)).parse_numbers(decimal).values)


def _can_score(block: Table, row: int, schema: Schema | None) -> bool:
    """Return whether the footer label of `row` is outside every numeric or date feature."""
    if schema is None:
        return True
    index, _ = _find_footer_label(block, row) or (0, "")
    if schema.header and block.dialect.header:
        lookup = TextLookup([strip_separators(block.names[index])])
        fields = [f for f in schema.columns if lookup.find(strip_separators(f.name)) == 0]
    else:
        fields = list((schema.match_by_position(len(block.names)) or ())[index : index + 1])
    return not any(f.role == "feature" and f.kind in ("numeric", "date") for f in fields)
