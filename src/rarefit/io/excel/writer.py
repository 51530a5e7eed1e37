"""Excel output, as one sheet. XlsxWriter writes the workbook, and `row_xml` the sheet's rows."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import batched
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from isal import isal_zlib
from xlsxwriter.utility import xl_col_to_name

from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table import arrow_types
from rarefit.errors import DataError
from rarefit.io.excel.row_xml import format_header, format_rows
from rarefit.io.formats import Format
from rarefit.io.output_columns import OutputColumn, Sink
from rarefit.io.row_limit import OTHER_FORMAT_HINT, check_row_count
from rarefit.messages import quote_value
from rarefit.runtime.parallel import get_thread_count, make_slices, thread_map

MAX_COLUMNS, MAX_CELL_CHARACTERS = 16_384, 32_767  # Excel's limits
_MIN_COLUMN_WIDTH, _MAX_COLUMN_WIDTH = 11, 40  # in characters
_WIDTH_SAMPLE_ROWS = 1000
_CHUNK_CELLS = 40_000
_SHEET_PATH = "xl/worksheets/sheet1.xml"
_COMPRESSION_LEVEL = 1


@dataclass(frozen=True)
class _Template:
    """A workbook with styles and column widths, whose rows are to be replaced."""

    archive: bytes
    header_style_index: int
    style_indices: list[int]  # of each column's numbers


@contextmanager
def open_workbook_sink(stream: IO[bytes], output_columns: Sequence[OutputColumn]) -> Iterator[Sink]:
    if len(output_columns) > MAX_COLUMNS:
        raise DataError(
            f"a sheet holds {MAX_COLUMNS:,} columns, not {len(output_columns):,}.",
            OTHER_FORMAT_HINT,
        )
    # The sheet's size precedes its rows, and `stream` may not be seekable.
    with (
        TemporaryFile(prefix="rarefit-") as rows_file,
        TemporaryFile(prefix="rarefit-") as workbook_file,
    ):
        writer = _SheetWriter(rows_file, output_columns)
        yield writer.write_block
        writer.write_workbook(workbook_file)
        workbook_file.seek(0)
        shutil.copyfileobj(workbook_file, stream)


class _SheetWriter:
    def __init__(self, rows_file: IO[bytes], output_columns: Sequence[OutputColumn]) -> None:
        self._rows_file, self._output_columns = rows_file, output_columns
        self._row_count = 0  # below the header
        self._template: _Template | None = None  # built from the first block

    def write_block(self, columns: Sequence[StringArray]) -> None:
        if not (row_count := len(columns[0])):
            return
        check_row_count(Format.XLSX, self._row_count + row_count)
        for column, cells in zip(self._output_columns, columns, strict=True):
            _check_cell_lengths(column.name, cells)
        template = self._template = self._template or _build_template(self._output_columns, columns)

        def format_chunk(rows: slice) -> bytes:
            chunk = [arrow_arrays.combine_chunks(cells[rows]) for cells in columns]
            row_number = self._row_count + rows.start + 2  # 1-based, below the header
            return format_rows(self._output_columns, chunk, template.style_indices, row_number)

        chunks = make_slices(row_count, max(1, _CHUNK_CELLS // len(columns)))
        for group in batched(chunks, get_thread_count(), strict=False):
            self._rows_file.writelines(thread_map(format_chunk, group))
        self._row_count += row_count

    def write_workbook(self, file: IO[bytes]) -> None:
        """Copy the template to `file`, with the header and the rows in its sheet."""
        no_cells = [arrow_arrays.from_strings([])] * len(self._output_columns)
        template = self._template or _build_template(self._output_columns, no_cells)
        with (
            zipfile.ZipFile(io.BytesIO(template.archive)) as source,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for entry in source.infolist():
                if entry.filename != _SHEET_PATH:
                    archive.writestr(entry, source.read(entry))
                    continue
                prefix, suffix = re.split(rb"<sheetData>.*</sheetData>", source.read(entry))
                prefix = self._set_dimension(prefix) + b"<sheetData>"
                prefix += self._format_header(template.header_style_index)
                entry.file_size = len(prefix) + self._rows_file.tell()  # selects ZIP64 if needed
                self._rows_file.seek(0)
                compressor = isal_zlib.compressobj(_COMPRESSION_LEVEL, wbits=-isal_zlib.MAX_WBITS)
                with archive.open(entry, "w") as sheet:
                    # zipfile has no option for this. Its own zlib takes four times as long.
                    sheet._compressor = compressor  # type: ignore[attr-defined]
                    sheet.write(prefix)
                    shutil.copyfileobj(self._rows_file, sheet)
                    sheet.write(b"</sheetData>" + suffix)

    def _set_dimension(self, sheet_xml: bytes) -> bytes:
        last_cell = f"{xl_col_to_name(len(self._output_columns) - 1)}{self._row_count + 1}"
        return re.sub(rb'(?<=<dimension ref=")[^"]*', f"A1:{last_cell}".encode(), sheet_xml)

    def _format_header(self, style_index: int) -> bytes:
        names = arrow_arrays.from_strings(column.name for column in self._output_columns)
        _check_cell_lengths("header", names)
        return format_header(names, style_index)


def _build_template(
    output_columns: Sequence[OutputColumn], columns: Sequence[StringArray]
) -> _Template:
    """Fit each column to its cells, or Excel would display a wide date or number as ####."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": datetime(1980, 1, 1)})  # for reproducible bytes
        worksheet = workbook.add_worksheet()
        worksheet.freeze_panes(1, 0)
        # Of equal formats, only the first gets an index.
        get_style = cache(lambda number_format: workbook.add_format({"num_format": number_format}))
        styles = []
        for index, (column, cells) in enumerate(zip(output_columns, columns, strict=True)):
            number_format = _get_number_format(column.type)
            max_length = int(arrow_arrays.get_lengths(cells[:_WIDTH_SAMPLE_ROWS]).max(initial=0))
            width = max(
                max(len(column.name), max_length) + 2, len(number_format) + 1, _MIN_COLUMN_WIDTH
            )
            style = get_style(number_format) if number_format else None
            worksheet.set_column(index, index, min(width, _MAX_COLUMN_WIDTH))
            worksheet.write_blank(1, index, None, style)  # only a format in use gets an index
            styles.append(style)
        bold = workbook.add_format({"bold": True})
        worksheet.write_blank(0, 0, None, bold)
    style_indices = [style.xf_index if style else 0 for style in styles]
    return _Template(buffer.getvalue(), bold.xf_index, style_indices)


def _check_cell_lengths(column_name: str, cells: StringArray) -> None:
    if arrow_arrays.get_lengths(cells).max(initial=0) <= MAX_CELL_CHARACTERS:  # in bytes
        return
    if (length := pc.max(pc.utf8_length(cells)).as_py()) > MAX_CELL_CHARACTERS:
        raise DataError(
            f"a cell of a sheet holds {MAX_CELL_CHARACTERS:,} characters, and one in column "
            f"{quote_value(column_name)} has {length:,}.",
            OTHER_FORMAT_HINT,
        )


def _get_number_format(arrow_type: arrow_types.DataType) -> str:
    """Return Excel's number format for a column of `arrow_type`, or "" for the default."""
    if arrow_types.is_date(arrow_type):
        return "yyyy-mm-dd" if pa.types.is_date(arrow_type) else "yyyy-mm-dd hh:mm:ss"
    if arrow_types.is_duration(arrow_type):
        return "hh:mm:ss" if pa.types.is_time(arrow_type) else "[h]:mm:ss"
    return "0" if pa.types.is_integer(arrow_type) else ""  # or an id would display as 1.2E+11
