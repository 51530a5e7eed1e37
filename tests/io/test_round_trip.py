"""Property tests of writing and reading CSV and ARFF."""

import csv
import io

import arff
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError
from rarefit.io.cell_formatting import format_cells
from rarefit.io.text_writer import create_text_writer

pytestmark = pytest.mark.slow

CELL = st.text("ab1 ,;\t|\"'\\%{}?@\n\ré€", max_size=5)
ROWS = st.lists(st.tuples(CELL, CELL), min_size=1, max_size=8)
ARFF_HEADER = "@relation r\n@attribute n real\n@attribute a string\n@attribute b string\n@data\n"


def write_rows(template, rows):
    stream = io.BytesIO()
    schema = infer_schema(template, ColumnOptions(), require_target=False)
    cells = [format_cells(list(column)) for column in zip(*rows, strict=True)]
    create_text_writer(stream, template, schema).write(template.with_cells(cells))
    return stream.getvalue()


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"]))
def test_csv_round_trip(read_content, get_rows, text_rows, delimiter, line_end):
    expected = [[str(index), *cells] for index, cells in enumerate(text_rows)]
    data = write_rows(read_content(delimiter.join("nxz") + line_end), expected)
    assert get_rows(read_content(data)) == expected
    reference_rows = csv.reader(io.StringIO(data.decode(), newline=""), delimiter=delimiter)
    assert list(reference_rows)[1:] == expected


@given(ROWS)
def test_arff_round_trip(read_content, get_rows, text_rows):
    expected = [[str(index), *cells] for index, cells in enumerate(text_rows)]
    data = write_rows(read_content(ARFF_HEADER), expected)
    assert get_rows(read_content(data)) == expected
    reference_rows = arff.loads(data.decode())["data"]
    assert [row[1:] for row in reference_rows] == [
        [cell or None for cell in row] for row in text_rows
    ]


def build_body_strategy(values, delimiters):
    """Return a strategy for lists of lines, most of which are rows of three values."""
    value, delimiter = st.sampled_from(values), st.sampled_from(delimiters)
    row = st.tuples(value, delimiter, value, delimiter, value).map("".join)
    irregular_line = st.sampled_from(
        ["", " ", ",,", "% c", "Total,,", "n,a,b", "{1 x}", "1,2", '"']
    )
    line = st.one_of(row, row, row.map(lambda text: text + ","), row, irregular_line)
    return st.lists(st.tuples(line, st.sampled_from(["\n", "\n", "\r\n"])).map("".join), max_size=8)


CSV_BODY = build_body_strategy(
    ["1", "", "é", '"a,b"', '"x\r\ny"', '""""', '5"', ' "p"', '"q" '], [","]
)
ARFF_BODY = build_body_strategy(
    ["1", "?", "'?'", "é", "'a, b'", '"%"', r"'\''", "", "a b"], [",", ",", ", ", " "]
)


@settings(max_examples=150)
@given(
    st.tuples(st.just("n,a,b\n" + "1,2,3\n" * 200), CSV_BODY)
    | st.tuples(st.just(ARFF_HEADER), ARFF_BODY),
    st.integers(1, 30),
)
def test_result_is_independent_of_block_size(read_content, set_block_size, parts, block_size):
    header, lines = parts

    def read_summary():
        try:
            table = read_content(header + "".join(lines))
        except DataError:
            return "error"
        cells = [table.get_cells(index).to_pylist() for index in range(3)]
        return cells, table.lines.tolist(), table.get_origin().records.to_pylist()

    expected = read_summary()
    with set_block_size(block_size, len(header) + 1):
        assert read_summary() == expected
