import io

import openpyxl
import pytest
import xlsxwriter

from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError
from rarefit.io.reader import read_table, stream_table

HEADER = ["town", "size", "age", "class"]
BODY = [["abc"[i // 4], 7 * i % 23 + 0.5, i % 5, "no" if i % 4 else "yes"] for i in range(12)]
CELLS = [list(map(str, row)) for row in BODY]


def build_workbook(rows, merged_ranges=""):
    """Save with openpyxl, which clears the cells that a range covers and calculates nothing."""
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    for reference in merged_ranges.split():
        workbook.active.merge_cells(reference)
    workbook.save(stream)
    return stream.getvalue()


def build_formula_workbook(writer, results=(0,) * 12):
    """The `age` column holds formulas; XlsxWriter saves `results` for them."""
    rows = [HEADER, *([*row[:2], f"=B{i + 2}*2", row[3]] for i, row in enumerate(BODY))]
    if writer == "openpyxl":
        return build_workbook(rows)
    with xlsxwriter.Workbook(stream := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        for index, result in enumerate(results, 1):
            sheet.write_formula(index, 2, rows[index][2], None, result)
    return stream.getvalue()


def pad_row(row):
    return [row[0], row[1], None, *row[2:]]


TABLE = [HEADER, *BODY]
LAYOUTS = {
    "vertical": (TABLE, "A2:A5 A6:A9 A10:A13"),
    "offset": ([[], *([None, *row] for row in TABLE)], "B3:B6 B7:B10 B11:B14"),
    "title": ([["Claims"], *TABLE], "A1:D1 A3:A6"),
    "two titles": ([["Claims", None, "Draft"], *TABLE], "A1:B1 C1:D1"),
    "note": ([*TABLE, ["Source: CRM"]], "A14:D14"),
    "total": ([*TABLE, ["Total", None, 21]], "A14:B14"),
    "tall header": ([HEADER, [], *BODY], "A1:A2 B1:B2 C1:C2 D1:D2"),
    "tall row": ([*TABLE[:2], [], *TABLE[2:]], "A2:A3 B2:B3 C2:C3 D2:D3"),
    "group": ([["town", "Facts", None, "class"], HEADER, *BODY], "A1:A2 B1:C1 D1:D2"),
    "uncalculated total": ([*TABLE, ["Total", "=SUM(B2:B13)", "=B14/12"]], ""),
    "uncalculated title": ([["Claims", "=TODAY()"], *TABLE], ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_equals_clean_table(read_content, get_rows, set_block_size, layout):
    with set_block_size(200):
        table = read_content(build_workbook(*LAYOUTS[layout]))
    assert (list(table.names), get_rows(table)) == (HEADER, CELLS)


def test_range_fills_named_columns_only(read_content):
    assert read_content(build_workbook(TABLE, "B3:C4")).get_row(2) == ["a", "7.5", "7.5", "no"]
    ranges = " ".join(f"B{number}:C{number}" for number in range(1, 14))
    table = read_content(build_workbook(map(pad_row, TABLE), ranges))
    assert table.get_row(0) == ["a", "0.5", "", "0", "yes"]


def test_range_in_text_table_is_not_a_header(read_content, get_rows):
    body = [[town, "xy"[i % 2], label] for i, (town, _, _, label) in enumerate(BODY)]
    table = read_content(build_workbook([["town", "kind", "class"], *body], "A2:A5 A6:A9 A10:A13"))
    assert get_rows(table) == body


@pytest.mark.parametrize("vertical_ranges", ["A2:A3 F2:F3", ""])
@pytest.mark.parametrize("labels", [("Orders", "Spend"), (2023, 2024)])
def test_stacked_header_is_named_from_both_rows(read_content, labels, vertical_ranges):
    header = [["Report"], ["Id", "Web", None, "Shop", None, "Churn"], [None, *labels, *labels]]
    body = [[f"K{i}", *row[1:3], *row[1:]] for i, row in enumerate(BODY)]
    table = read_content(build_workbook([*header, *body], f"A1:F1 B2:C2 D2:E2 {vertical_ranges}"))
    names = [f"{group} {label}" for group in ("Web", "Shop") for label in labels]
    assert (list(table.names), len(table)) == (["Id", *names, "Churn"], 12)


def test_three_row_header(read_content):
    header = [["Id", "Sales"], [None, "Web", None, "Shop"], [None, "Q1", "Q2", "Q1", "Q2"]]
    body = [[row[0], *row[1:3], *row[1:3]] for row in BODY]
    table = read_content(build_workbook([*header, *body], "A1:A3 B1:E1 B2:C2 D2:E2"))
    assert (table.names[:2], table.names[4], len(table)) == (
        ("Id", "Sales Web Q1"),
        "Sales Shop Q2",
        12,
    )


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_uncalculated_formulas_raise_unless_column_is_unused(
    read_content, write_file, info_log, writer
):
    data = build_formula_workbook(writer)
    full_schema = infer_schema(read_content(build_workbook(TABLE)))
    narrow_schema = infer_schema(
        read_content(build_workbook([[*row[:2], row[3]] for row in TABLE]))
    )
    for schema in None, full_schema:
        with pytest.raises(DataError, match='row 2: the formulas in column "age"'):
            list(stream_table(write_file(data), schema=schema))
    assert read_table(write_file(data), ignore=["age"]).get_row(0)[2] == ""
    assert len(next(stream_table(write_file(data), schema=narrow_schema))) == 12
    assert info_log.text.count('"age" were never calculated') == 2


def test_saved_formula_results_are_read(read_content, get_rows):
    assert (
        get_rows(read_content(build_formula_workbook("xlsxwriter", [row[2] for row in BODY])))
        == CELLS
    )
