"""A worksheet's merged ranges: filling their cells, and joining a header of several rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rarefit.data.schema.type_inference import is_number_or_date
from rarefit.io import header_detection
from rarefit.io.header_detection import HeadRecord


@dataclass(frozen=True)
class MergedRange:
    """Inclusive bounds: row numbers from 1, and indices into a row's values."""

    first_row: int
    last_row: int
    first_column: int
    last_column: int

    @property
    def columns(self) -> range:
        return range(self.first_column, self.last_column + 1)


@dataclass(frozen=True, eq=False)
class SheetRow:
    number: int  # from 1
    values: list[Any]
    ranges: Sequence[MergedRange]  # the merged ranges that intersect this row


def are_empty(values: Sequence[Any]) -> bool:
    """Return whether every value is None or whitespace."""
    return all(value is None or (type(value) is str and not value.strip()) for value in values)


def fill_down(rows: Iterator[list[Any]], ranges: Sequence[MergedRange]) -> Iterator[SheetRow]:
    """Repeat each range's value down its first column. `rows` start at the sheet's first row.

    A row with no value of its own stays empty: it is the lower half of a tall row, not a record.
    """
    pending_ranges = sorted(ranges, key=lambda merged: -merged.first_row)
    active_ranges: dict[MergedRange, Any] = {}
    for number, values in enumerate(rows, 1):
        if active_ranges:
            active_ranges = {
                merged: value
                for merged, value in active_ranges.items()
                if merged.last_row >= number
            }
        if active_ranges and not are_empty(values):
            for merged, value in active_ranges.items():
                if values[merged.first_column] is None:
                    values[merged.first_column] = value
        while pending_ranges and pending_ranges[-1].first_row <= number:
            merged = pending_ranges.pop()
            active_ranges[merged] = values[merged.first_column]
        yield SheetRow(number, values, tuple(active_ranges))


def fill_across(row: SheetRow, is_named: Sequence[bool]) -> None:
    """Repeat each range's value in the other table columns that it covers, in place.

    A single value is a note or a section title, and a column with no name only widens its neighbor.
    """
    values = row.values
    wide_ranges = [merged for merged in row.ranges if len(merged.columns) > 1]
    if wide_ranges and sum(value is not None for value in values) > 1:
        for merged in wide_ranges:
            for index in range(merged.first_column, min(merged.last_column + 1, len(is_named))):
                if is_named[index] and values[index] is None:
                    values[index] = values[merged.first_column]


def find_stacked_headers(
    records: Sequence[HeadRecord], rows: Sequence[SheetRow]
) -> Iterator[tuple[slice, HeadRecord]]:
    """Yield each run of `records` that merged ranges join into one header, and that header.

    If the run's last record names every column distinctly, the rest are group names and are not
    needed, as in a CSV file.
    """
    ranges = {row.number: row.ranges for row in rows}
    for start, top in enumerate(records):
        stop = start + 1
        while stop < len(records) and _continues_header(records, stop, ranges):
            stop += 1
        if stop == start + 1 or top.filled_count < 2:  # a single value is a title
            continue
        levels, bottom = records[start:stop], records[stop - 1]
        names = _join_names(levels, ranges)
        bottom_names = [cell for cell, name in zip(bottom.cells, names, strict=True) if name]
        if all(bottom_names) and len(set(bottom_names)) == len(bottom_names):
            if not any(merged.first_row < bottom.start for merged in ranges[bottom.start]):
                continue
            names = bottom.cells
        yield slice(start, stop), HeadRecord.from_cells(names, top.start, bottom.end)


def _continues_header(
    records: Sequence[HeadRecord], index: int, ranges: Mapping[int, Sequence[MergedRange]]
) -> bool:
    """Whether the record at `index` subdivides the names in the record above it."""
    upper, lower = records[index - 1], records[index]
    grouped_columns = {
        column
        for merged in ranges[upper.start]
        if merged.last_row < lower.start and upper.cells[merged.first_column]
        if sum(bool(lower.cells[column]) for column in merged.columns) > 1
        for column in merged.columns
    }
    spanning_columns = {
        merged.first_column for merged in ranges[lower.start] if merged.first_row < lower.start
    }
    if upper.end != lower.start or not (grouped_columns or spanning_columns):
        return False
    # Names such as 2024 look like data, but a row of data would have values outside the groups.
    other_columns = set(range(max(upper.used_width, lower.used_width))) - grouped_columns
    if (
        grouped_columns
        and other_columns
        and all(column in spanning_columns or not lower.cells[column] for column in other_columns)
    ):
        return True
    rows_below = records[index + 1 :]
    has_values = any(map(is_number_or_date, lower.cells))
    return not has_values and header_detection.is_header(lower, rows_below, len(lower.cells), None)


def _join_names(
    levels: Sequence[HeadRecord], ranges: Mapping[int, Sequence[MergedRange]]
) -> list[str]:
    """Join each column's cells from top to bottom. A column of empty cells gets no name."""
    filled_levels = []
    for level in levels:
        cells = list(level.cells)
        for merged in ranges[level.start]:
            for column in merged.columns:
                cells[column] = cells[merged.first_column]
        filled_levels.append(cells)
    return [
        " ".join(dict.fromkeys(filter(None, parts)))
        if any(level.cells[column] for level in levels)
        else ""
        for column, parts in enumerate(zip(*filled_levels, strict=True))
    ]
