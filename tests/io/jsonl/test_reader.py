import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefit.data.schema.inference import infer_schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.io.jsonl import header as jsonl_header
from rarefit.io.options import ReadOptions
from rarefit.io.reader import stream_table


def format_json_lines(*objects):
    return "".join(json.dumps(row) + "\n" for row in objects)


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([1, 2.5, None, float("nan")], ["1", "2.5", "", ""]),
        ([1, "n/a", True], ["1", "n/a", "true"]),
        ([2**64 + 1, 1], ["18446744073709551617", "1"]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        (["2024-01-31T06:00:00+01:00", "2024-02-01"], ["2024-01-31T06:00:00+01:00", "2024-02-01"]),
        ([*[None] * 300, "2024-01-31T06:00"], [*[""] * 300, "2024-01-31T06:00"]),
        ([[1, 2.5], ["2024-01-31"], []], ["[1, 2.5]", '["2024-01-31"]', "[]"]),
        (["é\u2028\n", "\ud800"], ["é\u2028\n", "?"]),
    ],
)
def test_value_text_is_preserved(read_content, values, cells):
    table = read_content(format_json_lines(*({"x": value} for value in values)))
    assert table.get_cells(0).to_pylist() == cells


def test_keys_may_be_absent_reordered_or_nested(read_content, get_rows):
    table = read_content(
        "\ufeff\r\n"
        + format_json_lines({"a": 1, "address": None, "y": 0}, {}, {"y": 1, "a": 2})
        + "  \n"
        + format_json_lines({"a": 3, "b": "x", "address": {"town": "t"}, "y": 0}).rstrip()
    )
    assert table.names == ("a", "b", "address.town", "y")
    assert get_rows(table) == [
        ["1", "", "", "0"],
        [""] * 4,
        ["2", "", "", "1"],
        ["3", "x", "t", "0"],
    ]
    assert table.lines.tolist() == [2, 3, 4, 6]


@pytest.mark.parametrize("transport", ["file", "gzip", "pipe"])
@pytest.mark.parametrize("has_schema", [False, True])
def test_late_key_is_a_column(read_content, tmp_path, monkeypatch, transport, has_schema):
    schema = infer_schema(read_content("late,class\n1.5,a\n2.5,b\n0.5,b\n")) if has_schema else None
    monkeypatch.setattr(jsonl_header, "_HEAD_BYTES", 100)
    monkeypatch.setattr("rarefit.io.reader._FIRST_READ_BYTES", 200)
    monkeypatch.setattr("rarefit.io.layout.BLOCK_BYTES", 1000)
    data = format_json_lines(*[{"a": 1}] * 500, {"late": 3, "a": 2}).rstrip().encode()
    path = tmp_path / "input"
    if transport == "pipe":
        os.mkfifo(path)
    with ThreadPoolExecutor(1) as pool:
        write_future = pool.submit(
            path.write_bytes, gzip.compress(data) if transport == "gzip" else data
        )
        if transport != "pipe":
            write_future.result()
        table = Table.concat(list(stream_table(path, ReadOptions(), schema)))
    assert table.names == ("late", "a")
    assert table.get_cells(0).to_pylist() == [""] * 500 + ["3"]


VALUE = st.sampled_from([None, 1, 2.5, -0.125, 10**12, "x", "", "2024-01-31", True, [1], {"k": 1}])


@given(st.lists(st.dictionaries(st.sampled_from("ab"), VALUE), max_size=8), st.integers(1, 60))
def test_result_is_independent_of_block_size(
    read_content, get_rows, set_block_size, objects, block_size
):
    first_line = format_json_lines({"a": 0, "b": 0, "a.k": 0, "b.k": 0})
    expected = get_rows(read_content(first_line + format_json_lines(*objects)))
    with set_block_size(block_size), pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl_header, "_HEAD_BYTES", 0)
        assert get_rows(read_content(first_line + format_json_lines(*objects))) == expected
    assert len(expected) == 1 + len(objects)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": 2}{"a": 3}\n', "line 2: this is not a row of JSON Lines"),
        ('{"a": 1}\n[1]\n', "line 2: .*not an object"),
        ('{"a": 1}\n{"a": 2, "a": 3}\n', 'line 2: .*"a" twice'),
        ('{"a": 1}\n{"a": "cut', "(?s)line 2: .*truncated"),
        ('{\n  "a": 1\n}\n', "(?s)line 1: .*jq -c"),
        ('[{"a": 1}]', "one array"),
        ('// export\n{"a": 1}\n', "line 1: this is not a row of JSON Lines"),
    ],
)
def test_invalid_line_raises_with_line_number(read_content, text, message):
    with pytest.raises(DataError, match=message):
        read_content(text)


def test_slow_pipe_yields_rows_as_they_arrive(read_content, get_rows, tmp_path):
    schema = infer_schema(read_content("size,class\n1.5,a\n2.5,b\n0.5,b\n"))
    os.mkfifo(pipe := tmp_path / "pipe")
    blocks = stream_table(pipe, ReadOptions(), schema)
    with ThreadPoolExecutor(1) as pool:
        first_block = pool.submit(next, blocks)
        with pipe.open("w", buffering=1) as writer:
            writer.write('{"size": 1}\n')
            assert get_rows(first_block.result(timeout=10)) == [["1"]]
            writer.write('{"size": 2.5}\n')
            assert get_rows(pool.submit(next, blocks).result(timeout=10)) == [["2.5"]]
    assert not list(blocks)
