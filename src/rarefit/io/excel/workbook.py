"""Opening of an Excel workbook: integrity and size checks, sheet selection and cell formats."""

import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from rarefit.data.parsers.text import TextLookup
from rarefit.data.table.dialect import MAX_UNCOMPRESSED_BYTES
from rarefit.errors import DataError, OptionRef, suggest_name
from rarefit.io.excel.formulas import find_uncalculated_cells
from rarefit.io.excel.merged_cells import MergedRange
from rarefit.io.source import SAVE_AS_HINT, BinaryFile
from rarefit.messages import format_list, quote_value

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 4 << 20
_MIN_CELL_XML_BYTES = 16
_MAX_LISTED_SHEETS = 20
_WORKBOOK_MEMBER = "xl/workbook.xml"
_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"
_STYLES_MEMBER = "xl/styles.xml"
_SHARED_STRINGS_MEMBER = "xl/sharedStrings.xml"
# Zip archives that are not .xlsx workbooks, by the member that identifies them.
_UNSUPPORTED_ARCHIVES = {
    "content.xml": f"an OpenDocument spreadsheet. {SAVE_AS_HINT}",
    "xl/workbook.bin": f"a spreadsheet in the binary .xlsb format. {SAVE_AS_HINT}",
}
_CORRUPTION_ERRORS = (
    calamine.CalamineError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ElementTree.ParseError,
    OSError,
)
_SHARED_STRING_INDEX = re.compile(rb'\bt="s"[^<]*<(?:\w+:)?v>(\d+)')
_BUILTIN_PERCENT_FORMAT_IDS = {"9", "10"}
_NUMBER_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].')

type CellSet = dict[int, set[int]]  # row numbers, from 1, by column index in `Sheet.cells`


@dataclass(frozen=True, eq=False)
class Sheet:
    cells: Any  # a CalamineSheet
    percentage_cells: CellSet  # displayed as percentages
    uncalculated_cells: CellSet  # formulas with no saved result
    total_rows: set[int]  # the rows whose uncalculated formulas aggregate the rows above
    merged_ranges: list[MergedRange]


def open_sheet(workbook: BinaryFile, sheet_name: str | None) -> Sheet:
    """Load the sheet with this name or 1-based position or, if None, the only one with a table."""
    source = workbook.name
    try:
        with zipfile.ZipFile(workbook.file) as archive:
            _check_archive(archive, source)
            workbook.file.seek(0)
            with calamine.CalamineWorkbook.from_filelike(workbook.file) as book:
                if sheet_name is None:
                    cells = _load_default_sheet(book, source)
                else:
                    cells = _load_named_sheet(book, str(sheet_name), source)
            member = _find_sheet_member(archive, cells.name)
            uncalculated_cells, total_rows = find_uncalculated_cells(
                archive.read(_WORKBOOK_MEMBER), _iter_xml_chunks(archive, member)
            )
            return Sheet(
                cells,
                _convert_column_letters(_find_percentage_cells(archive, member), cells),
                _convert_column_letters(uncalculated_cells, cells),
                total_rows,
                _get_merged_ranges(cells),
            )
    except _CORRUPTION_ERRORS as error:
        if "limit" in str(error):
            raise DataError(
                f"{source} has a sheet that spans more cells than the limit of 100 million.",
                "Clear any cell far outside the table, or save the table as CSV.",
            ) from None
        raise DataError(
            f"{source} is a spreadsheet or an archive that is corrupt or truncated.",
            "Copy or export it again.",
        ) from None


def _check_archive(archive: zipfile.ZipFile, source: str) -> None:
    """Check the type, checksums and uncompressed size, before calamine loads a whole sheet."""
    members = archive.namelist()
    if _WORKBOOK_MEMBER not in members:
        description = next(
            (text for member, text in _UNSUPPORTED_ARCHIVES.items() if member in members),
            "a zip archive, not a workbook. Extract it.",
        )
        raise DataError(f"{source} is {description}")
    entries = [entry for entry in archive.infolist() if entry.filename.endswith((".xml", ".rels"))]
    if any(entry.flag_bits & 1 for entry in entries):  # bit 0 marks encryption
        raise DataError(f"{source} is a workbook with a password. Save it without one.")
    size = sum(entry.file_size for entry in entries)
    if size <= MAX_UNCOMPRESSED_BYTES:
        # A shared string is stored once, and copied into every cell that refers to it.
        lengths = _measure_shared_strings(archive) if _SHARED_STRINGS_MEMBER in members else []
        max_size = size + size // _MIN_CELL_XML_BYTES * max(lengths, default=0)
        for entry in entries:
            for chunk in _iter_xml_chunks(archive, entry.filename):  # this verifies the checksum
                if max_size > MAX_UNCOMPRESSED_BYTES:
                    indices = map(int, _SHARED_STRING_INDEX.findall(chunk))
                    size += sum(lengths[index] for index in indices if index < len(lengths))
    if size > MAX_UNCOMPRESSED_BYTES:
        raise DataError(
            f"{source} decompresses to {size / 2**30:,.1f} GB, "
            f"and the limit for a workbook is {MAX_UNCOMPRESSED_BYTES >> 30} GB.",
            "Save the table as CSV or Parquet, which are read in blocks.",
        )


def _iter_xml_chunks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield the XML of `member` in chunks that end between cell elements."""
    with archive.open(member) as stream:
        pending = b""
        while chunk := stream.read(_CHUNK_BYTES):
            pending += chunk
            end = pending.rfind(b"c>") + 2 if b"c>" in pending else len(pending)
            yield pending[:end]
            pending = pending[end:]
        yield pending


def _measure_shared_strings(archive: zipfile.ZipFile) -> list[int]:
    """Return the size of each shared string's XML, in bytes."""
    return list(map(len, re.split(rb"<(?:\w+:)?si\b", archive.read(_SHARED_STRINGS_MEMBER))[1:]))


def _load_named_sheet(book: Any, sheet_name: str, source: str) -> Any:
    names = book.sheet_names
    index = TextLookup(names).find(sheet_name)
    if index < 0 and sheet_name.isdecimal() and int(sheet_name) <= len(names):
        index = int(sheet_name) - 1
    if index < 0:
        raise DataError(
            f"no sheet named {quote_value(sheet_name)} in {source}."
            f"{suggest_name(sheet_name, names)}",
            f"Its sheets are {format_list(names, _MAX_LISTED_SHEETS)}.",
        )
    sheet = book.get_sheet_by_index(index, load_merged_cells=True)
    if not sheet.height:
        raise DataError(f"the sheet {quote_value(sheet.name)} of {source} is empty.")
    return sheet


def _load_default_sheet(book: Any, source: str) -> Any:
    """Load the only sheet with data, preferring one with several rows and columns, then visible."""
    best_sheet, best_rank, tied_names, nonempty_count = None, (False, False), [], 0
    for metadata in book.sheets_metadata:
        if metadata.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=True)
        if not sheet.height:
            continue
        nonempty_count += 1
        is_visible = metadata.visible == calamine.SheetVisibleEnum.Visible
        rank = min(sheet.height, sheet.width) > 1, is_visible
        if best_sheet is None or rank > best_rank:
            best_sheet, best_rank, tied_names = sheet, rank, [metadata.name]
        elif rank == best_rank:
            tied_names.append(metadata.name)
    if best_sheet is None:
        raise DataError(f"{source} is empty.")
    if len(tied_names) > 1:
        raise DataError(
            f"{source} has data in {len(tied_names)} sheets: "
            f"{format_list(tied_names, _MAX_LISTED_SHEETS)}.",
            t"Choose one, as with {OptionRef('sheet', tied_names[0])}.",
        )
    if nonempty_count > 1:
        name = quote_value(best_sheet.name)
        logger.info("%s: reading the sheet %s; --sheet names another.", source, name)
    return best_sheet


def _find_percentage_cells(archive: zipfile.ZipFile, sheet_member: str) -> dict[bytes, set[int]]:
    """Return the row numbers of the cells with a percent format, by column letters.

    Calamine returns 0.125 for a cell that displays 12.5%, and does not expose cell formats.
    """
    if _STYLES_MEMBER not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(_STYLES_MEMBER))
    format_ids = _BUILTIN_PERCENT_FORMAT_IDS | {
        element.get("numFmtId", "")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in _NUMBER_FORMAT_LITERAL.sub("", element.get("formatCode", ""))
    }
    style_ids = [
        b"%d" % index
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if style.get("numFmtId") in format_ids
    ]
    if not style_ids:
        return {}
    cell_pattern = re.compile(
        rb'<(?:\w+:)?c(?=[^>]*? s="(?:%b)")[^>]*? r="([A-Z]+)(\d+)"' % b"|".join(style_ids)
    )
    rows_by_letters: dict[bytes, set[int]] = {}
    for chunk in _iter_xml_chunks(archive, sheet_member):
        for letters, row_number in cell_pattern.findall(chunk):
            rows_by_letters.setdefault(letters, set()).add(int(row_number))
    return rows_by_letters


def _convert_column_letters(rows_by_letters: dict[bytes, set[int]], cells: Any) -> CellSet:
    """Replace column letters with indices in `cells`, dropping the columns outside its range."""
    rows_by_index = {}
    for letters, row_numbers in rows_by_letters.items():
        digits = (letter - ord("A") + 1 for letter in reversed(letters))
        column_number = sum(digit * 26**power for power, digit in enumerate(digits))
        if 0 <= (index := column_number - 1 - cells.start[1]) < cells.width:
            rows_by_index[index] = row_numbers
    return rows_by_index


def _get_merged_ranges(cells: Any) -> list[MergedRange]:
    left, right = cells.start[1], cells.end[1]
    return [
        MergedRange(top + 1, bottom + 1, first_column - left, min(last_column, right) - left)
        for (top, first_column), (bottom, last_column) in cells.merged_cell_ranges
        if left <= first_column <= right
    ]


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the path of a sheet's XML in `archive`."""
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_MEMBER))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    workbook = ElementTree.fromstring(archive.read(_WORKBOOK_MEMBER))
    members = {
        sheet.get("name"): targets[value]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return "xl/" + members[sheet_name].removeprefix("/").removeprefix("xl/")
