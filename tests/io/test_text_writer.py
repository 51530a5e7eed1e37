import io
import shutil
import subprocess
from pathlib import Path

import arff
import numpy as np
import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError
from rarefit.io.cell_formatting import format_cells
from rarefit.io.csv.writer import escape_formula, format_csv_lines
from rarefit.io.text_writer import create_text_writer

WEKA_JAR = Path("/usr/share/java/weka.jar")
EUROPEAN_CSV = (
    "id;the price;when;odd's;class\r\n"
    "007;1.234,5;31.01.2024;{x};Yes\r\n"
    '008;NA;;"a;""b"" \\ 50%";no\r\n'
    '009;2;01.02.2024;"two\nlines";NO\r\n'
    "010;3;01.02.2024;?;no\r\n"
)
KEEL_TEXT = (
    "@relation k\n@attribute x real[0,1]\n@attribute class{a, b}\n@inputs x\n@outputs class\n"
    "@data\n0.5, a\n<null>, b\n0.25, b\n"
)
WEIGHTED_ARFF = (
    "% credit\n@relation w\n@attribute x real\n@attribute class {a,b}\n@data\n"
    "1,a % note\n2 b {2}\n{0 3,1 b}\n"
)


def write_table(table, output_format=None, extra_columns=None, extra_cells=(), rows=None):
    stream = io.BytesIO()
    writer = create_text_writer(stream, table, infer_schema(table), output_format, extra_columns)
    writer.write(rows or table, extra_cells)
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [EUROPEAN_CSV, "\ufeff" + EUROPEAN_CSV, KEEL_TEXT, WEIGHTED_ARFF, "1, a,\n2, b,\n3, b,\n"],
)
def test_output_equals_input_bytes(read_content, text):
    assert write_table(read_content(text)) == text.encode()


def test_space_delimited_output_keeps_alignment_and_quotes_empty_cells(read_content):
    text = ' 1.5  "a  b"  no\n22.5  c       no\n\n 3.5  c      yes\n'
    table = read_content(text, delimiter=" ")
    assert write_table(table) == text.replace("\n\n", "\n").encode()
    assert table.get_row(0) == ["1.5", "a  b", "no"]
    new_rows = table.with_cells([format_cells([cell]) for cell in ("", "a b", "yes")])
    assert write_table(table, rows=new_rows) == b'"" "a b" yes\n'


def test_encoding_is_preserved_and_last_line_is_terminated(read_content):
    table = read_content("x,class\n1,é\n2,b\n3,b".encode("cp1252"), encoding="cp1252")
    assert write_table(table, rows=table.take([2, 0])) == b"x,class\n3,b\n1,\xe9\n"


def test_new_rows_use_input_dialect(read_content):
    table = read_content(EUROPEAN_CSV)
    new_rows = table.with_cells([format_cells([cell]) for cell in ("", "1,5", "", "a;b", "Yes")])
    assert write_table(table, rows=new_rows).endswith(b'class\r\n;1,5;;"a;b";Yes\r\n')


@pytest.mark.parametrize(
    "text",
    [EUROPEAN_CSV, KEEL_TEXT, WEIGHTED_ARFF, "x,class,\n1,a,\n2,b\n3,b,,\n", "1,a\n2,b\n3,b\n"],
)
def test_extra_columns_are_added_and_then_replaced(read_content, get_rows, text):
    table = read_content(text)
    origins = ["original"] * len(table)
    extra_columns = {"_origin": ("original", "copy")}
    extended = read_content(write_table(table, None, extra_columns, [format_cells(origins)]))
    assert extended.names == (*table.names, "_origin")
    assert get_rows(extended) == [[*row, "original"] for row in get_rows(table)]
    np.testing.assert_array_equal(extended.weights, table.weights)
    replaced = read_content(
        write_table(extended, None, extra_columns, [format_cells(["copy"] * len(table))])
    )
    assert get_rows(replaced) == [[*row, "copy"] for row in get_rows(table)]


def test_liac_arff_reads_converted_table(read_content):
    dataset = arff.loads(write_table(read_content(EUROPEAN_CSV), "arff").decode())
    assert [name for name, _ in dataset["attributes"]][:3] == ["id", "the price", "when"]
    assert dataset["data"] == [
        ["007", 1234.5, "2024-01-31", "{x}", "Yes"],
        ["008", None, None, 'a;"b" \\ 50%', "no"],
        ["009", 2, "2024-02-01", "two\nlines", "no"],
        ["010", 3, "2024-02-01", None, "no"],
    ]
    keel = arff.loads(write_table(read_content(KEEL_TEXT), "arff").decode())
    assert keel["data"] == [[0.5, "a"], [None, "b"], [0.25, "b"]]


@pytest.mark.skipif(not (WEKA_JAR.exists() and shutil.which("java")), reason="needs Weka")
def test_weka_reads_converted_table(read_content, get_rows, tmp_path):
    converted = write_table(read_content(EUROPEAN_CSV), "arff")
    (path := tmp_path / "converted.arff").write_bytes(converted)
    command = ["java", "-cp", WEKA_JAR, "weka.filters.AllFilter", "-i", path]
    weka_table = read_content(subprocess.check_output(command))
    expected = read_content(converted)
    assert (weka_table.names, get_rows(weka_table)) == (expected.names, get_rows(expected))


def test_arff_converts_to_csv_unless_weighted(read_content):
    assert write_table(read_content(KEEL_TEXT), "csv") == b"x,class\n0.5,a\n,b\n0.25,b\n"
    with pytest.raises(DataError, match="weights"):
        write_table(read_content(WEIGHTED_ARFF), "csv")


def test_format_cells_handles_numbers_and_codes():
    numbers = np.array([0.05, -12.5, np.nan, 3, -0.001])
    assert format_cells(numbers, decimal_places=2).to_pylist() == [
        "0.05",
        "-12.50",
        "",
        "3.00",
        "0.00",
    ]
    assert format_cells(numbers).to_pylist() == ["0.05", "-12.5", "", "3", "-0.001"]
    assert format_cells(np.array([1, -1, 0]), ["a", "b"]).to_pylist() == ["b", "", "a"]


def test_csv_quoting_is_minimal():
    lines = format_csv_lines([["a", 'b"', "c\n"], ["1,2", "", "x y"]])
    assert lines == b'a,"1,2"\n"b""",\n"c\n",x y\n'


def test_formulas_are_escaped():
    escaped = [escape_formula(text) for text in ("=1+1", "@x", "-a", "-1", "+1.5", "a=b")]
    assert escaped == ["'=1+1", "'@x", "'-a", "-1", "+1.5", "a=b"]
