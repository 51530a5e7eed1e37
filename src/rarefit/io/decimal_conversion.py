"""Conversion of the numbers in several files to one decimal mark for each column."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools
from rarefit.data import arrow_arrays
from rarefit.data.schema.decimal_marks import infer_decimal_mark, parse_with_either_mark
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.errors import DataError

_SAMPLE_ROWS = 200
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
# A number with an optional sign or unit. # is the decimal mark, and _ the thousands separator.
_GROUP = r"[_'\x{2019} \x{a0}\x{202f}]"
_NUMBER = (
    rf"[^\d.,]{{0,8}}(?:(?:\d+|\d{{1,3}}(?:{_GROUP}\d{{2,3}})*{_GROUP}\d{{3}})(?:#\d*)?|#\d+)"
    r"(?:[eE][+-]?\d+)?[^\d.,]{0,12}"
)
_UNKNOWN = ""
_DEFAULT_MARKS = {",": "."}  # by delimiter, for a file with no evidence


class DecimalConverter:
    """Rewrites numbers with the mark that their column has in the first file that shows one."""

    def __init__(self, explicit_mark: str | None) -> None:
        self._explicit_mark = explicit_mark
        self._marks: dict[int, str] = {}  # by column index
        self._ambiguity_errors: dict[int, DataError] = {}  # by column index
        self._delimiter = ""  # of the first file with rows

    def find_conversions(self, block: Table) -> dict[int, str]:
        """Return, by column index, the marks in a file's first `block` that need conversion.

        An empty mark is unknown, so that each number has to be unambiguous.
        """
        if not len(block):
            return {}
        delimiter = block.dialect.delimiter
        self._delimiter = self._delimiter or delimiter
        conversions = {}
        for index, mark in self._detect_marks(block).items():
            if delimiter != self._delimiter:
                mark = mark or _DEFAULT_MARKS.get(delimiter, _UNKNOWN)
                self._assume_first_mark(index)
            elif mark == _UNKNOWN:  # files with one delimiter are evidence for each other
                self._record_ambiguity(block, index)
                continue
            if mark:
                self._marks.setdefault(index, self._explicit_mark or mark)
            if mark != self._marks.get(index, mark):
                conversions[index] = mark
        return conversions

    def _record_ambiguity(self, block: Table, column_index: int) -> None:
        if self._delimiter in _DEFAULT_MARKS or column_index in self._marks:
            return
        if arrow_arrays.contains_any(block.get_cells(column_index), ".,"):
            try:
                parse_with_either_mark(block, column_index, "")
            except DataError as error:
                self._ambiguity_errors.setdefault(column_index, error)

    def _assume_first_mark(self, column_index: int) -> None:
        """Fix the mark of earlier files, so that a file with another delimiter does not set it."""
        if column_index in self._marks:
            return
        if error := self._ambiguity_errors.get(column_index):
            raise error
        if mark := _DEFAULT_MARKS.get(self._delimiter):
            self._marks[column_index] = mark

    def convert_block(self, block: Table, conversions: Mapping[int, str]) -> Table:
        if not conversions:
            return block
        columns = list(block.columns)
        for index, mark in conversions.items():
            column = columns[index]
            if not arrow_arrays.contains_any(column.cells, ".,"):
                continue
            if mark == _UNKNOWN:
                parse_with_either_mark(block, index, "")  # raises for a number such as 1.250
            needs_swap = _find_numbers(column, "." if self._marks[index] == "," else ",")
            cells = arrow_arrays.combine_chunks(column.cells)
            offsets = arrow_arrays.get_offsets(cells)
            data = arrow_arrays.get_bytes(cells).translate(_SWAP_MARKS)
            swapped = arrow_arrays.from_offsets(data, offsets - offsets[0])
            columns[index] = Column(
                arrow_arrays.select_where(needs_swap, swapped, cells), column.missing_tokens
            )
        return replace(block, columns=tuple(columns))

    def _detect_marks(self, block: Table) -> dict[int, str]:
        """Return the mark of each column that may be numeric: its own, or else the file's."""
        marks, typed_marks = {}, {}
        for index, column in enumerate(block.columns):
            if block.dialect.get_attribute(index).kind == "numeric":
                typed_marks[index] = "."
            elif self._explicit_mark:
                marks[index] = self._explicit_mark
            else:
                sample = Column(column.cells[:_SAMPLE_ROWS], column.missing_tokens)
                if not arrow_arrays.contains_any(sample.cells, ".,"):
                    sample = column
                if not arrow_arrays.contains_any(sample.cells, ".,"):
                    marks[index] = _UNKNOWN
                elif _is_numeric(sample):
                    marks[index] = infer_decimal_mark(sample)
        detected_marks = set(marks.values()) - {_UNKNOWN}
        file_mark = detected_marks.pop() if len(detected_marks) == 1 else _UNKNOWN
        return {index: mark or file_mark for index, mark in marks.items()} | typed_marks


def _is_numeric(column: Column) -> bool:
    """Return whether most of the first cells with a mark are numbers, as opposed to dates."""
    has_mark = arrow_arrays.match_pattern(column.cells, r"(?s).*[.,].*")
    sample = column.take(np.flatnonzero(has_mark)[:_SAMPLE_ROWS])
    return any(_find_numbers(sample, mark).mean() > 0.5 for mark in ".,")


def _find_numbers(column: Column, mark: str) -> Bools:
    """Return the mask of the cells that are numbers with the decimal `mark`, in any unit."""
    pattern = _NUMBER.replace("#", f"[{mark}]").replace("_", "," if mark == "." else ".")
    return arrow_arrays.match_pattern(column.cells, pattern)
