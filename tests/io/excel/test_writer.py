"""Excel output, read back by two independent libraries."""

import io
from datetime import datetime

import openpyxl
import pyarrow as pa
from python_calamine import CalamineWorkbook

from rarefit.data import arrow_arrays
from rarefit.io.output_columns import OutputColumn
from rarefit.io.sinks import open_sink


def write_workbook(columns, *blocks):
    stream = io.BytesIO()
    with open_sink(stream, "xlsx", columns) as write_block:
        for block in blocks:
            write_block(list(map(arrow_arrays.from_strings, block)))
    stream.seek(0)
    return stream


def test_text_round_trips():
    texts = ["a<b>&amp;", " padded ", "two\nlines\r", "\x01", "_x0041_", "é𝄞", "<r>x</r>", "=1"]
    stream = write_workbook([OutputColumn("<&>")], [texts])
    rows = (
        CalamineWorkbook.from_filelike(stream)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert [text for (text,) in rows] == ["<&>", *texts]


def test_typed_blocks_fill_consecutive_rows():
    types = pa.float64(), pa.bool_(), pa.date32()
    columns = [
        OutputColumn(name, arrow_type) for name, arrow_type in zip("xyz", types, strict=True)
    ]
    blocks = [["1.5", ""], ["true", "false"], ["2024-01-31", ""]], [["inf"], [""], ["1800-01-01"]]
    stream = write_workbook(columns, *blocks)
    assert stream.getvalue() == write_workbook(columns, *blocks).getvalue()
    sheet = openpyxl.load_workbook(stream, read_only=True).active  # relies on the stated size
    assert list(sheet.values) == [
        ("x", "y", "z"),
        (1.5, True, datetime(2024, 1, 31)),
        (None, False, None),
        ("inf", None, "1800-01-01"),
    ]
    assert sheet["A1"].font.bold


def test_no_rows_leave_the_header():
    sheet = openpyxl.load_workbook(write_workbook([OutputColumn("x")])).active
    assert list(sheet.values) == [("x",)]
