"""Location of a table in a CSV file or a worksheet: below any titles, left of any side notes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from statistics import median_high

from rarefit.data.schema.schema import Schema
from rarefit.errors import DataError, OptionRef
from rarefit.io import header_detection
from rarefit.io.header_detection import HeadRecord
from rarefit.io.options import ReadOptions

# The number of records examined: the maximum, or fewer if they are long. It never depends on how
# much a pipe has delivered, so detection is deterministic.
MAX_HEAD_RECORDS, MIN_HEAD_RECORDS = 200, 24
_SINGLE_FIELD_WEIGHT = 0.2  # titles and notes have one field, and must not outvote the rows


@dataclass(frozen=True)
class TableLocation:
    """The roles of a file's first records."""

    width: int  # the number of columns
    header: HeadRecord | None
    first_row_index: int  # among the records
    units: HeadRecord | None = None  # a row of units below the header

    @property
    def names(self) -> list[str]:
        """The header's cells, with "" for each unnamed column."""
        names = self.header.cells[: self.width] if self.header else []
        return [""] * (self.width - len(names)) + names  # R omits the name of its row names


def build_skip_rows_error(source: str, skip_rows: int) -> DataError:
    return DataError(t"{source} has nothing left after {OptionRef('skip-rows', skip_rows)}.")


def find_modal_width(records: Sequence[HeadRecord]) -> int:
    """Return the most common number of fields in `records`."""
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: counts[width] * (1 if width > 1 else _SINGLE_FIELD_WEIGHT))


def locate_by_schema(
    records: Sequence[HeadRecord], options: ReadOptions, schema: Schema, is_complete: bool
) -> TableLocation | None:
    """Locate a table whose first row matches `schema`, or whose header has its feature names.

    Return None if there is none, or if it is ambiguous. `is_complete` is False while a pipe has
    delivered only some of the records to examine.
    """
    if records and not options.header:
        first = records[0]
        for width in schema.positional_widths:
            if not first.used_width <= width <= len(first.cells) <= width + 1:
                continue
            cells = first.cells[:width]
            if options.header is False or header_detection.matches_schema(cells, schema):
                return TableLocation(width, None, 0)
    if options.header is False:
        return None
    for index, record in enumerate(records[:MIN_HEAD_RECORDS]):
        if not header_detection.has_feature_names(record.cells, schema):
            continue
        rows = records[index + 1 :]
        if not rows:
            return TableLocation(record.used_width, record, index + 1) if is_complete else None
        if rows[0].used_width > len(record.cells):
            return None
        if not is_complete and any(row.used_width > record.used_width for row in rows):
            return None
        width = _find_table_width(record, rows)
        if header_detection.is_schema_units_row(rows[0], record.cells, schema):
            return TableLocation(width, record, index + 2, rows[0])
        return TableLocation(width, record, index + 1)
    return None


def locate_by_content(
    records: Sequence[HeadRecord], options: ReadOptions, schema: Schema | None
) -> TableLocation:
    """Locate the table from the cells of `records`."""
    modal_width = find_modal_width(records)
    width = max(record.used_width for record in records if len(record.cells) == modal_width)
    title_count = 0
    if options.skip_rows is None:
        title_count = _count_title_records(records, modal_width, width, options)
    first, rows = records[title_count], records[title_count + 1 :]

    has_row_names = len(first.cells) == width - 1 and header_detection.has_row_names(first, rows)
    has_header = options.header
    if has_header is None:
        header_width = min(width, _find_table_width(first, rows))
        has_header = has_row_names or header_detection.is_header(first, rows, header_width, schema)
    if not has_header:
        # With no header to mark the start, a mostly empty record may be data instead of a title.
        numeric_indices = header_detection.find_numeric_columns(rows, width)
        for record in reversed(records[:title_count]):
            if not header_detection.may_be_data_row(record, width, numeric_indices):
                break
            title_count -= 1
        return TableLocation(width, None, title_count)
    if not has_row_names:
        width = _find_table_width(first, rows)
    numeric_indices = header_detection.find_numeric_columns(rows[1:], width)
    text_values = header_detection.collect_text_values(rows[1:], width, numeric_indices)
    if len(rows) > 2 and header_detection.is_units_row(rows[0], numeric_indices, text_values):
        return TableLocation(width, first, title_count + 2, rows[0])
    return TableLocation(width, first, title_count + 1)


def _count_title_records(
    records: Sequence[HeadRecord], modal_width: int, width: int, options: ReadOptions
) -> int:
    """Count the records before the header or the first row.

    Cells beyond an empty column, or beyond the end of most rows, may be side notes and are ignored.
    """
    empty_columns = (index for index in range(2, width) if not _count_filled(records, index))
    table_width = next(empty_columns, width)
    regular_records = [r.truncate(table_width) for r in records if len(r.cells) == modal_width]
    if table_width < width:
        records = [record.truncate(table_width) for record in records]
    if options.header is not False:
        median_width = median_high(record.used_width for record in regular_records)
        header_index = header_detection.find_best_header(records, table_width, median_width)
        if header_index is not None:
            return header_index
    filled_count = median_high(record.filled_count for record in regular_records)
    may_be_title = partial(_may_be_title, width=table_width, median_filled_count=filled_count)
    return len(list(takewhile(may_be_title, records[:-1])))


def _may_be_title(record: HeadRecord, width: int, median_filled_count: int) -> bool:
    if width == 1:
        return False
    if len(record.cells) == 1 or (record.cells[0].startswith("#") and len(record.cells) != width):
        return True
    is_sparse = record.used_width == 1 or (
        width > 2 and (2 * record.filled_count <= width or record.filled_count == 1)
    )
    return is_sparse and record.filled_count < median_filled_count


def _find_table_width(header: HeadRecord, rows: Sequence[HeadRecord]) -> int:
    """Count the columns that `header` names, plus adjacent ones that half of the `rows` fill."""
    width = header.used_width
    for index in range(header.used_width, len(header.cells)):
        if not (filled_count := _count_filled(rows, index)):
            break
        if 2 * filled_count >= len(rows):
            width = index + 1
    return width


def _count_filled(records: Sequence[HeadRecord], index: int) -> int:
    """Count the `records` whose cell in column `index` is not empty."""
    return sum(index < record.used_width and record.cells[index] != "" for record in records)
