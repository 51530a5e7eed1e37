import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

import rarefit
from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError
from rarefit.io.excel import workbook as workbook_module

HEADER = ["size", "town", "class"]
BODY = [[7 * i % 23 + 0.5, "abc"[i % 3], "no" if i % 4 else "yes"] for i in range(12)]
CELLS = [list(map(str, row)) for row in BODY]
TABLE = [HEADER, *BODY]


def build_workbook(modify=lambda workbook: None, **sheets):
    """Return .xlsx bytes. `sheets` maps names to rows, and `modify` edits it before saving."""
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    modify(workbook)
    workbook.save(stream)
    return stream.getvalue()


LAYOUTS = {
    "plain": TABLE,
    "titles": [["Claims"], ["Exported:", date(2024, 1, 5)], [], *TABLE],
    "offset": [[], *([None, None, *row] for row in TABLE)],
    "units": [HEADER, ["(kg)"], *BODY],
    "empty rows": [*TABLE[:5], [], [" "], *TABLE[5:]],
    "repeated header": [*TABLE[:5], HEADER, *TABLE[5:]],
    "totals and a note": [*TABLE, [], ["Total", None, 12], ["Source: CRM"]],
    "sums": [*TABLE, [sum(row[0] for row in BODY)]],
    "side notes": [*TABLE[:3], [*TABLE[3], None, "checked", 17], *TABLE[4:]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_equals_clean_table(read_content, get_rows, set_block_size, layout):
    with set_block_size(200):
        table = read_content(build_workbook(Claims=LAYOUTS[layout]))
    assert (list(table.names), get_rows(table)) == (HEADER, CELLS)


def test_row_numbers_match_sheet(read_content):
    table = read_content(
        build_workbook(Claims=[[], ["Claims"], HEADER, [1, "two\nlines", "a"], [], [2, "x", "b"]])
    )
    assert table.describe_row(1).endswith(" row 6")


def test_header_options_apply(read_content, get_rows):
    assert get_rows(read_content(build_workbook(Claims=BODY))) == CELLS
    assert get_rows(read_content(build_workbook(Claims=TABLE), header=False))[0] == HEADER
    assert (
        get_rows(read_content(build_workbook(Claims=[[], ["a", "b", "c"], *TABLE]), skip_rows=2))
        == CELLS
    )


def test_typed_value_equals_csv_export_text(read_content):
    values = [3, 0.1, True, "007", date(2024, 1, 31), datetime(2024, 1, 31, 6), time(6, 5)]
    values += [timedelta(hours=27), "#DIV/0!"]
    cells = ["3", "0.1", "true", "007", "2024-01-31", "2024-01-31 06:00:00", "06:05:00"]
    cells += ["27:00:00", ""]
    assert read_content(build_workbook(One=[list("abcdefghi"), values])).get_row(0) == cells


@pytest.mark.parametrize(
    ("number_format", "cell"), [("0%", "7%"), ("0.0 %", "7%"), ('0"%"', "0.07")]
)
def test_percentage_is_read_as_displayed(read_content, number_format, cell):
    def set_number_format(workbook):
        workbook["Rates"]["AB2"].number_format = number_format

    rows = [[None] * 26 + row for row in (["x", "rate"], [0.5, 0.07])]
    assert read_content(build_workbook(set_number_format, Notes=[], Rates=rows)).get_row(0) == [
        "0.5",
        cell,
    ]


def test_column_with_text_in_later_block_is_not_numeric(read_content, set_block_size):
    rows = [[i if i < 40 else f"w{i % 3}", "ab"[i % 3 == 0]] for i in range(60)]
    with set_block_size(320):
        table = read_content(build_workbook(One=[["x", "class"], *rows]))
    assert table.dialect.get_attribute(0).kind == "unknown"
    assert infer_schema(table, require_target=False).columns[0].kind != "numeric"


def test_several_tables_require_sheet_option(read_content, write_file):
    data = build_workbook(North=TABLE, South=TABLE[:4])
    with pytest.raises(DataError, match=r'(?s)2 sheets: "North", "South".*--sheet "North"'):
        read_content(data)
    assert [len(read_content(data, sheet=name)) for name in ("North", "south", "2")] == [12, 3, 3]
    assert len(rarefit.read(write_file(data), sheet="South")) == 3
    with pytest.raises(DataError, match='Did you mean "South"'):
        read_content(data, sheet="Suoth")


def test_empty_hidden_and_single_column_sheets_are_skipped(read_content, info_log):
    def hide_sheet(workbook):
        workbook["Lists"].sheet_state = "hidden"

    data = build_workbook(
        hide_sheet, Empty=[], About=[["Made today"], ["By us"]], Lists=TABLE[:3], Claims=TABLE
    )
    assert len(read_content(data)) == 12
    assert 'reading the sheet "Claims"' in info_log.text
    with pytest.raises(DataError, match="is empty"):
        read_content(build_workbook(Empty=[]))


def test_size_limits_are_enforced(read_content, monkeypatch):
    def add_distant_cell(workbook):
        workbook["One"].cell(1_000_000, 16_000, "x")

    with pytest.raises(DataError, match="limit of 100 million"):
        read_content(build_workbook(add_distant_cell, One=TABLE))
    with xlsxwriter.Workbook(shared_strings_file := io.BytesIO()) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["a" * 30_000] * 100)
    assert len(read_content(shared_strings_file.getvalue(), header=False)) == 100
    monkeypatch.setattr(workbook_module, "MAX_UNCOMPRESSED_BYTES", 1 << 20)
    for data in (
        shared_strings_file.getvalue(),
        build_workbook(One=[[i, "a" * 3000 + str(i)] for i in range(400)]),
    ):
        with pytest.raises(DataError, match="the limit for a workbook"):
            read_content(data)


def test_truncated_sheet_in_valid_archive_raises(read_content):
    original, stream = zipfile.ZipFile(io.BytesIO(build_workbook(One=TABLE))), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in original.namelist():
            data = original.read(name)
            archive.writestr(name, data[: data.index(b'<row r="9"')] if "sheet1" in name else data)
    with pytest.raises(DataError, match="corrupt or truncated"):
        read_content(stream.getvalue())
