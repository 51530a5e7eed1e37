from types import SimpleNamespace

import numpy as np
import pytest

from rarefit.data.parsers import java_dates
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError

HEADER = """% a comment
@RELATION 'two words'
@attribute\tcount integer [0,9]
@attribute 'the town' { north , 'new town', '?', "it's" } % a comment
@attribute note string
@attribute class{no,yes}
@data
"""


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ("2.7,north,a,no", ["2.7", "north", "a", "no"]),
        ("1 , north,  a ,no ", ["1", "north", "a", "no"]),
        ("1, 'new town', ' a ', no", ["1", "new town", " a ", "no"]),
        ("1\tnorth a\tno", ["1", "north", "a", "no"]),
        ("1,north,a,no,", ["1", "north", "a", "no"]),
        ("1,north,a,no % why, 'not", ["1", "north", "a", "no"]),
        ("?,'?',<null>,?", ["", "?", "", ""]),
        ("1,,a,", ["1", "", "a", ""]),
        ("1,\"it's\",'50%, {x}',no", ["1", "it's", "50%, {x}", "no"]),
        (r"1,'it\'s','a\tb\\\101\"',no", ["1", "it's", 'a\tb\\A"', "no"]),
        ("{0 4, 2 'x y', 3 yes}", ["4", "north", "x y", "yes"]),
        ("{1 ?}", ["0", "", "", "no"]),
        ("{}", ["0", "north", "", "no"]),
    ],
)
def test_row_parsing_matches_weka(read_content, get_rows, line, cells):
    assert get_rows(read_content(f"{HEADER}{line}\n")) == [cells]
    commented_table = read_content(f"{HEADER}% first\n\n{line}\n")
    assert (get_rows(commented_table), commented_table.lines.tolist()) == ([cells], [10])


def test_declarations_keep_their_order_and_unused_values(read_content):
    schema = infer_schema(read_content(HEADER + "1,'?',a,yes\n2,north,a,no\n3,?,b,no\n"))
    assert schema.features[1].categories == ("north", "new town", "?", "it's")
    assert schema.features[1].name == "the town"


@pytest.mark.parametrize(
    ("line", "inline_row_count"),
    [
        ("@data 4,north,a,yes\n", 1),
        ("@DATA\t{0 4, 2 a, 3 yes} % the first\r\n", 1),
        ("@data,4,north,a,yes\n", 1),
        ("@data % 4,north,a,yes\n", 0),
        ("@data,,,\n", 0),
    ],
)
def test_row_on_data_line_is_read(cli, read_content, get_rows, line, inline_row_count):
    text = HEADER.replace("@data\n", line) + "1,north,b,no\n2,north,c,yes\n3,north,d,no\n"
    table = read_content(text)
    assert get_rows(table)[:-3] == [["4", "north", "a", "yes"]] * inline_row_count
    assert table.lines.tolist() == [7] * inline_row_count + [8, 9, 10]
    output = cli("resample", "-m", "random-over", stdin=text.encode()).out
    assert get_rows(read_content(output))[: len(table)] == get_rows(table)


def test_sparse_default_is_empty_if_declared_first(read_content, get_rows):
    header = "@relation r\n@attribute k {'',x}\n@attribute j {x,''}\n@attribute s string\n@data\n"
    rows = get_rows(read_content(header + "{}\n{0 x, 1 '', 2 ''}\n{0 '', 2 a}\n"))
    assert rows == [["", "x", ""], ["x", "", ""], ["", "x", "a"]]


@pytest.mark.parametrize("dense_row", ["", "7,north,d,no\n"], ids=["sparse", "mixed"])
def test_sparse_blocks_support_concat_and_take(read_content, get_rows, dense_row):
    parts = "{0 1, 2 'a b'}\n{}\n", "{}\n", "{1 'new town', 0 ?, 3 yes}\n" + dense_row
    table = Table.concat([read_content(HEADER + part) for part in parts])
    default_row = ["0", "north", "", "no"]
    expected = [["1", "north", "a b", "no"], default_row, default_row, ["", "new town", "", "yes"]]
    assert get_rows(table)[:4] == expected
    assert get_rows(table.take(np.array([3, 0, 3])).drop_source_text()) == [
        expected[index] for index in (3, 0, 3)
    ]
    assert table.columns[0].parse_plain_numbers()[:3].tolist() == [1, 0, 0]


def test_row_weights_are_parsed(read_content):
    table = read_content(HEADER + "1,north,a,no\n1,north,a,no,{2.5}\n{0 1} {0}\n")
    assert table.weights.tolist() == [1, 2.5, 0]
    assert read_content(HEADER + "1,north,a,no\n").weights is None


def test_keel_inputs_and_outputs_set_roles(read_content):
    table = read_content(
        "@relation k\n@attribute kind {a, b}\n@attribute x real[0,1]\n@attribute spare real\n"
        "@inputs x\n@outputs kind\n@data\na, 0.5, 1\nb, 0.25, 2\nb, <null>, 3\n"
    )
    assert [field.role for field in infer_schema(table).columns] == ["target", "feature", "ignored"]


@pytest.mark.parametrize(
    ("pattern", "cell", "days"),
    [
        ("", "1970-01-02T12:00:00", 1.5),
        ("yyyy", "1971", 365),
        ("yyyyMMdd", "19700201", 31),
        ("'MM/dd/yy'", "02/01/70", 31),
        ("'dd MMM yyyy h:mm a'", "'03 Jan 1970 6:00 PM'", 2.75),
        ("'yyyy-MM-dd HH:mm Z'", "'1970-01-02 06:00 +0600'", 1),
    ],
)
def test_dates_follow_their_pattern(read_content, pattern, cell, days):
    header = f"@relation d\n@attribute day date {pattern}\n@attribute class {{a,b}}\n@data\n"
    table = read_content(f"{header}{cell},a\n{{1 b}}\n?,a\n")
    matrix = ColumnMapping(infer_schema(table), table).encode_features(table)
    instants = np.rint(matrix[:, 0] * 86_400_000) / 86_400_000  # without the packed UTC offset
    np.testing.assert_array_equal(instants, [days, 0, np.nan])


@pytest.mark.parametrize(
    ("pattern", "cell", "day"),
    [  # as Weka 3.6.14 read them on 5 January 2027
        ("MM/dd/yy", "01/02/47", "2047-01-02"),
        ("MM/dd/yy", "01/08/47", "1947-01-08"),
        ("MM/dd/yy", "06/02/68", "1968-06-02"),
        ("MM/dd/yy", "06/02/1930", "1930-06-02"),
        ("yyyy-ww", "2024-05", "2024-01-28"),
        ("YYYY-ww", "2022-01", "2021-12-26"),
        ("yy-ww", "55-10", "1955-02-27"),
        ("YYYY-'W'ww-u", "2024-W05-7", "2024-01-28"),
        ("yyyy-'W'ww-EEE", "2024-W05-Wed", "2024-01-31"),
        ("yyyy-MM-W", "2024-03-2", "2024-03-03"),
        ("yyyy-MM-F-EEE", "2024-03-2-Tue", "2024-03-12"),
        ("yyyy-DDD", "2024-060", "2024-02-29"),
    ],
)
def test_two_digit_years_and_weeks_match_weka(read_content, monkeypatch, pattern, cell, day):
    monkeypatch.setattr(java_dates, "time", SimpleNamespace(time=lambda: 1_799_150_400))
    header = f'@relation d\n@attribute day date "{pattern}"\n@attribute class {{a,b}}\n@data\n'
    table = read_content(f"{header}{cell},a\n?,b\n{{1 a}}\n")
    matrix = ColumnMapping(infer_schema(table), table).encode_features(table)
    assert matrix[0, 0] == np.datetime64(day).astype(int)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,north,a\n", "line 8: 3 values, but the header declares 4"),
        (HEADER + "1,'north,a',no\n", "line 8: 3 values"),
        (HEADER + "1,north,a,no,yes\n", "line 8: 5 values"),
        (HEADER + "1,'north,a,no\n2,north',a,no\n", "line 8: a quote opens"),
        (HEADER + "{4 1}\n", '"4" is not an index'),
        (HEADER + "1,north,a,no,{-1}\n", "not a weight"),
        (HEADER + "1,north,a,no\n1,south,a,yes\n", 'line 9: "south" is not among the values'),
        (HEADER + "1,north,a,no\nx,north,a,yes\n", 'line 9: "x" in column "count" is not a number'),
        (HEADER.replace("string", "relational"), 'line 5: "note" is a relational attribute'),
        (HEADER.replace("string", "text"), "line 5: .* unknown type"),
        (HEADER.replace("@data\n", ""), "no @data line"),
    ],
)
def test_errors_name_line_number(read_content, text, message):
    with pytest.raises(DataError, match=message):
        infer_schema(read_content(text))
