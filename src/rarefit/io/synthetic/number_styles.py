"""Formatting of numbers in a column's style: its separators, decimals, currency, unit and signs."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Bools, Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.parsers.amounts import NumberPattern, parse_pattern
from rarefit.data.parsers.units import DURATION
from rarefit.data.schema.schema import Field
from rarefit.data.table.column import Column
from rarefit.io.cell_formatting import format_cells
from rarefit.io.synthetic.precision import FULL_PRECISION

_SAMPLE_ROWS = 200
_MAX_GROUPED_DIGITS = 24
# Group 1 is the thousands separator. Group 2 matches in Indian grouping.
_DIGIT_GROUPS = re.compile(r"[0-9]([^0-9eE])([0-9]{2}\1)?[0-9]{3}(?![0-9])")

type Affixes = tuple[str, str]  # the text before and after the digits


@dataclass(frozen=True)
class NumberStyle:
    decimal_places: int | None  # None for the shortest text that round-trips
    decimal_separator: str = "."
    thousands_separator: str = ""
    has_indian_grouping: bool = False  # as in 1,23,456
    positive_affixes: Affixes = ("", "")
    negative_affixes: Affixes = ("-", "")
    special_cells: tuple[tuple[int, str], ...] = ()  # by value, such as `$ -` for 0, or `1 month`

    def format_values(self, values: Floats) -> StringArray:
        if self == NumberStyle(self.decimal_places):
            return format_cells(values, decimal_places=self.decimal_places)
        digits = format_cells(np.abs(values), decimal_places=self.decimal_places)
        digits = pc.replace_substring(digits, ".", self.decimal_separator)
        if self.thousands_separator:
            max_value = np.abs(values).max(initial=1, where=~np.isnan(values))
            digits = self._group_digits(digits, int(np.log10(max_value)) + 1)
        positive_cells, negative_cells = (
            arrow_arrays.join_elementwise([prefix, digits, suffix])
            for prefix, suffix in (self.positive_affixes, self.negative_affixes)
        )
        cells = arrow_arrays.select_where(values < 0, negative_cells, positive_cells)
        for value, cell in self.special_cells:
            cells = arrow_arrays.select_where(values == value, cell, cells)
        return cells

    def _group_digits(self, cells: StringArray, max_digit_count: int) -> StringArray:
        """Insert the thousands separators, one per pass from right to left."""
        replacement = rf"\1{self.thousands_separator}\2"
        later_size = 2 if self.has_indian_grouping else 3
        for size in [3, *[later_size] * (min(max_digit_count, _MAX_GROUPED_DIGITS) // 2)]:
            cells = pc.replace_substring_regex(cells, rf"^(\d+)(\d{{{size}}})", replacement)
        return cells


def has_uniform_style(column: Column, field: Field) -> bool:
    """Return False if digits are not the value: in ranges, durations, `1.2M` or mixed units."""
    if field.has_ranges:
        return False
    if not field.unit or column.parse_plain_numbers() is not None:
        return True
    return field.unit != DURATION and all(
        abs(pattern.scale) <= 1 and pattern.unit in ("", field.unit)
        for _, pattern, _ in column.get_patterns().iter_patterns(field.decimal)
    )


def infer_style(column: Column, field: Field, required_places: int) -> NumberStyle:
    """Infer the style of `column`. `required_places` comes from `count_decimal_places`."""
    values = column.parse_numbers(field.decimal, field.unit).values

    def sample_patterns(mask: Bools) -> list[NumberPattern]:
        cells = arrow_arrays.take_rows(
            column.cells, np.flatnonzero(mask)[:_SAMPLE_ROWS]
        ).to_pylist()
        patterns = (parse_pattern(cell, field.decimal) for cell in cells)
        return [pattern for pattern in patterns if pattern and pattern.scale]

    # Trailing zeros are kept if every number has them, as in 28.80.
    written_places = (
        0 if "e" in pattern.number.lower() else pattern.decimal_places
        for pattern in sample_patterns(~np.isnan(values))
    )
    decimal_places = None
    if required_places != FULL_PRECISION:
        decimal_places = max(required_places, min(written_places, default=0))
    if field.decimal == "." and column.parse_plain_numbers() is not None:
        return NumberStyle(decimal_places)

    # Indian grouping differs only from 100,000, so those numbers come first.
    large_patterns = sample_patterns(np.abs(values) >= 100_000)
    large_patterns += sample_patterns(np.abs(values) >= 1000)
    integer_parts = (pattern.number.split(field.decimal)[0] for pattern in large_patterns)
    grouping = next(filter(None, map(_DIGIT_GROUPS.search, integer_parts)), None)
    # 0 and 1 may have special text, so they are used only if there is no other positive number.
    positive_patterns = sample_patterns((values > 0) & (values != 1))
    positive_patterns = positive_patterns or sample_patterns(values >= 0)
    prefix, suffix = _find_modal_affixes(positive_patterns, ("", ""))
    default_negative_affixes = f"-{prefix.lstrip(' +')}", suffix
    return NumberStyle(
        decimal_places,
        field.decimal,
        thousands_separator=grouping[1] if grouping else "",
        has_indian_grouping=bool(grouping and grouping[2]),
        positive_affixes=(prefix, suffix),
        negative_affixes=_find_modal_affixes(sample_patterns(values < 0), default_negative_affixes),
        special_cells=tuple(
            (value, column.get_cell(int((values == value).argmax())))
            for value in (0, 1)
            if field.unit and (values == value).any()
        ),
    )


def _find_modal_affixes(patterns: list[NumberPattern], default: Affixes) -> Affixes:
    """Return the most common affixes, ignoring numbers with a dash for no cents, as in `5,-`."""
    counts = Counter(
        (pattern.prefix, pattern.suffix) for pattern in patterns if pattern.number[-1].isdigit()
    )
    return counts.most_common(1)[0][0] if counts else default
