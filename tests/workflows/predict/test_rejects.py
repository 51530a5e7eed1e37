"""Unreadable rows are written with their line and cause, and the other scores are unchanged."""

import io
import json

import pandas as pd
import pytest
from synthetic_datasets import format_csv, make_blobs

from rarefit.io import layout, reader

CSV_LINES = format_csv(make_blobs((300, 60), seed=1)).splitlines()
_RECORDS = pd.read_csv(io.BytesIO(b"\n".join(CSV_LINES))).to_dict("records")
_ARFF_HEADER = [b"@relation r", b"@attribute id string"]
_ARFF_HEADER += [
    *(b"@attribute x%d numeric" % index for index in range(1, 5)),
    b"@attribute class {no,yes}",
]
LINES_BY_FORMAT = {
    "csv": CSV_LINES,
    "jsonl": [json.dumps(row).encode() for row in _RECORDS],
    "arff": [*_ARFF_HEADER, b"@data", *CSV_LINES[1:]],
}
INVALID_RECORDS = {
    "csv": {
        b"a,1,2": "3 fields, but the header has 6",
        b"b,1,2,3,4,no,more,cells": "8 fields, but the header has 6",
        b'"=c\nd",1,twelve,3,4,no': '"twelve" in column "x2" is not a number',
    },
    "jsonl": {b'{"id": "a", "x1": ': "not a row of JSON Lines", b'{"x1": "many"}': '"many" in'},
    "arff": {b"a,1,2": "3 values", b"b,1,two,3,4,no": '"two" in column "x2"'},
}


@pytest.fixture
def model(cli, tmp_path):
    cli(
        "train", "-m", "logistic", "-o", tmp_path / "model", stdin=format_csv(make_blobs((300, 60)))
    )
    return tmp_path / "model"


@pytest.mark.parametrize("block_bytes", [1 << 20, 2000])
@pytest.mark.parametrize("input_format", LINES_BY_FORMAT)
def test_invalid_rows_are_written_in_line_order(
    cli, model, tmp_path, monkeypatch, input_format, block_bytes
):
    monkeypatch.setattr(layout, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(reader, "_FIRST_READ_BYTES", block_bytes)
    lines, invalid_records = (
        list(LINES_BY_FORMAT[input_format]),
        list(INVALID_RECORDS[input_format].items()) * 2,
    )
    expected = cli("predict", model, stdin=b"\n".join(lines)).out
    line_indices = [
        *range(10, 10 + 37 * (len(invalid_records) - 1), 37),
        len(lines) + len(invalid_records) - 1,
    ]
    for line_index, (record, _) in zip(line_indices, invalid_records, strict=True):
        lines.insert(line_index, record)
    table = b"\n".join(lines)
    assert cli("predict", model, stdin=table).status == 1
    outcome = cli("predict", model, "--rejects", tmp_path / "rejects.csv", stdin=table)
    assert (outcome.status, outcome.out) == (0, expected), outcome.err
    assert f"Wrote {len(invalid_records)} unreadable rows" in outcome.err
    rejects = pd.read_csv(tmp_path / "rejects.csv").itertuples()
    for row, line_index, (record, cause) in zip(
        rejects, line_indices, invalid_records, strict=True
    ):
        assert row.line == b"\n".join(lines[: line_index + 1]).count(b"\n") + 1 - record.count(
            b"\n"
        )
        assert cause in row.cause
        assert row.record == record.decode()


def test_row_numbers_count_rejected_rows(cli, model, tmp_path):
    table = b"x1,x2,x3,x4\n1,2,3,4\n=1+1,2,3,4\n1,2,3,4\n1,2\n1,2,3,4\n"
    outcome = cli("predict", model, "--rejects", tmp_path / "rejects.csv", stdin=table)
    assert [line.split(",")[0] for line in outcome.out.split()] == ["row", "1", "3", "5"]
    assert pd.read_csv(tmp_path / "rejects.csv")["record"].tolist() == ["'=1+1,2,3,4", "1,2"]


def test_all_rejected_fails_and_none_rejected_writes_a_header(cli, model, tmp_path):
    options = "--rejects", tmp_path / "rejects.csv", "-o", tmp_path / "out.csv"
    outcome = cli("predict", model, *options, stdin=b"x1,x2,x3,x4\n1,a,3,4\n1,b,3,4\n")
    assert (outcome.status, (tmp_path / "out.csv").exists()) == (1, False)
    assert pd.read_csv(tmp_path / "rejects.csv")["line"].tolist() == [2, 3]
    assert cli("predict", model, *options, stdin=b"\n".join(CSV_LINES)).status == 0
    assert (tmp_path / "rejects.csv").read_text() == "line,cause,record\n"
