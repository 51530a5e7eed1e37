import io
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rarefit.workflows.resample import streaming

GRADES = ["low", "unused", "high", "medium"]


def build_table(row_count):
    def build_array(make_value, data_type):
        return pa.array([make_value(index) for index in range(row_count)], data_type)

    def build_categories(values, codes):
        indices = build_array(lambda i: codes[i % len(codes)], pa.int8())
        return pa.DictionaryArray.from_arrays(indices, pa.array(values), ordered=True)

    address = pa.struct([("city", pa.string()), pa.field("floor", pa.int16(), nullable=False)])
    columns = {
        "small": build_array(lambda i: i * 7 % 23 or None, pa.uint8()),
        "single": build_array(lambda i: [np.nan, None, i * 7 % 31 / 10][min(i % 9, 2)], "float32"),
        "half": pa.array((np.arange(row_count) * 5 % 29 / 8).astype(np.float16)),
        "huge": build_array(lambda i: 2**64 - 1 - i * 11 % 17 * 10**15, pa.uint64()),
        "price": build_array(lambda i: Decimal(i * 37 % 23) / 4, pa.decimal128(38, 18)),
        "tiny": build_array(lambda i: Decimal(i * 5 % 19) / 10**18, pa.decimal128(38, 18)),
        "seen": build_array(lambda i: 10**18 + i % 7 * 10**13, pa.timestamp("ns", "Asia/Tokyo")),
        "day": build_array(lambda i: date(2024, 1, 1 + i % 4), pa.date32()),
        "tags": build_array(lambda i: [[1, 2], [], None][i % 3], pa.list_(pa.int32())),
        "words": build_array(lambda i: [["a"], ["b", "c"]][i % 2], pa.large_list(pa.string())),
        "pair": build_array(lambda i: [i % 2, 0.5], pa.list_(pa.float32(), 2)),
        "extra": build_array(lambda i: [("k", i % 2)], pa.map_(pa.string(), pa.int8())),
        "address": build_array(
            lambda i: {"city": "ab"[i % 2], "floor": i * 3 % 19} if i % 5 else None, address
        ),
        "blob": build_array(lambda i: [b"\xff\x00", b"12", b""][i % 3], pa.binary()),
        "token": build_array(lambda i: bytes([200 + i % 2]) * 16, pa.binary(16)).cast(pa.uuid()),
        " padded ": build_array(lambda i: ["", None, " x "][i % 3], pa.large_string()),
        "view": build_array(lambda i: "uv"[i % 2], pa.string_view()),
        "grade": build_categories(GRADES, [3, 2, 0, None]),
        "level": build_categories([str(n * n) for n in range(20, 0, -1)], range(19, -1, -1)),
        "nothing": pa.nulls(row_count),
        "class": build_array(lambda i: i % 7 == 0, pa.bool_()),
    }
    fields = [
        pa.field(name, array.type, name not in ("day", "class"), {"about": name})
        for name, array in columns.items()
    ]
    return pa.table(list(columns.values()), pa.schema(fields, {"owner": "risk"}))


def resample_table(cli, table, *flags):
    """Resample `table` as Parquet. Return the input, read back from Parquet, and the output."""
    pq.write_table(table, stream := io.BytesIO(), row_group_size=len(table) // 3)
    outcome = cli("resample", "-t", "class", *flags, stdin=stream.getvalue())
    assert outcome.status == 0, outcome.err
    return pq.read_table(stream), pq.read_table(io.BytesIO(outcome.data))


def assert_source_preserved(source, result):
    assert result.drop_columns(["_origin", "_source_row"]).schema.equals(source.schema, True)
    for name in "grade", "level":
        expected = source[name].chunk(0).dictionary
        assert all(chunk.dictionary.equals(expected) for chunk in result[name].chunks)
    source_rows = source.to_pylist()
    for row in result.to_pylist():
        origin, expected = row.pop("_origin"), source_rows[row.pop("_source_row") - 1]
        names = ["tags", "words", "extra", "blob", "token", " padded ", "grade", "level"]
        for name in names if origin == "synthetic" else row:
            assert repr(row[name]) == repr(expected[name])


@pytest.mark.parametrize("method", ["smote", "random-over", "random-under", "smote+enn"])
def test_resample_keeps_schema_and_values(cli, method):
    source, result = resample_table(cli, build_table(84), "-m", method, "--provenance")
    assert_source_preserved(source, result)
    if method == "smote":
        floors = [row["floor"] for row in result["address"].to_pylist() if row]
        assert len(result) == 144 and len(set(floors)) > 10


def test_streamed_resample_keeps_schema_and_values(cli, monkeypatch, set_block_size):
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 1000)
    with set_block_size(50_000):
        assert_source_preserved(
            *resample_table(cli, build_table(1200), "-m", "random-over", "--provenance")
        )


def test_subsets_keep_schema(cli, tmp_path):
    pq.write_table(build_table(84), path := tmp_path / "in.parquet")
    assert cli("resample", path, "-m", "rdpvr,subsets=2", "-o", tmp_path / "out").status == 0
    assert pq.read_schema(tmp_path / "out" / "subset-002.parquet").equals(pq.read_schema(path))


def test_pandas_dtypes_and_index_survive(cli):
    frame = pd.DataFrame(
        {
            "count": pd.array([i * 7 % 23 or None for i in range(60)], "Int16"),
            "grade": pd.Categorical(["medium", "high", "low"] * 20, GRADES, ordered=True),
            "order_id": 2**60 + np.arange(60),
            "class": [i % 5 == 0 for i in range(60)],
        },
        index=pd.Index(["x", "y"] * 30, name="site"),
    )
    result = resample_table(cli, pa.Table.from_pandas(frame), "--id", "order_id")[1].to_pandas()
    assert result[:60].equals(frame.astype({"order_id": "Int64"}))
    assert list(result.grade.cat.categories) == GRADES
    assert result.index.name == "site" and result.order_id[60:].isna().all()


def test_required_id_becomes_nullable_only_for_synthetic_rows(cli):
    table = build_table(84).select(["small", "class"])
    table = table.append_column(pa.field("key", pa.int32(), False), [np.arange(84, dtype="i4")])
    for method, nullable in ("smote", True), ("random-over", False):
        result = resample_table(cli, table, "-m", method, "--id", "key")[1]
        assert result.schema.field("key").nullable == nullable


def test_existing_origin_column_is_updated(cli):
    table = build_table(84).select(["small", "class"])
    with_provenance = resample_table(cli, table, "--provenance", "--ratio", 0.5)[1]
    origins = resample_table(cli, with_provenance, "-m", "random-over")[1]["_origin"].to_pylist()
    assert set(origins[len(with_provenance) :]) == {"copy", "synthetic"}
