import io
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError
from rarefit.io.parquet import reader
from rarefit.io.reader import stream_table


def build_parquet(columns, **options):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("value", "arrow_type", "cell"),
    [
        (2**63 + 1, pa.uint64(), "9223372036854775809"),
        (123456789012.0, pa.float64(), "123456789012"),
        (float("nan"), pa.float64(), ""),
        (0.1, pa.float32(), "0.1"),
        (Decimal("12.50"), pa.decimal128(6, 2), "12.50"),
        (True, pa.bool_(), "true"),
        ("é", pa.large_string(), "é"),
        (b"\xff\x00", pa.binary(), "ff00"),
        (uuid.UUID(int=255).bytes, pa.uuid(), "00000000-0000-0000-0000-0000000000ff"),
        (date(2024, 1, 31), pa.date32(), "2024-01-31"),
        (datetime(1960, 1, 31), pa.timestamp("ns"), "1960-01-31"),
        (datetime(2024, 1, 31, 6, 5), pa.timestamp("us"), "2024-01-31 06:05:00"),
        (
            datetime(2024, 1, 31, tzinfo=UTC),
            pa.timestamp("ms", "Asia/Tokyo"),
            "2024-01-31 09:00:00+09:00",
        ),
        (time(6, 5, 0, 250000), pa.time64("us"), "06:05:00.25"),
        (timedelta(hours=-27, minutes=-15), pa.duration("s"), "-27:15:00"),
        (["a", "b"], pa.list_(pa.string()), '["a", "b"]'),
        (None, pa.null(), ""),
    ],
)
def test_typed_value_equals_csv_export_text(read_content, get_rows, value, arrow_type, cell):
    assert get_rows(read_content(build_parquet({"x": pa.array([value, None], arrow_type)}))) == [
        [cell],
        [""],
    ]


def test_float32_is_read_as_shortest_decimal(read_content):
    rng = np.random.default_rng(0)
    float32_values = (rng.normal(size=5000) * 10.0 ** rng.integers(-9, 6, 5000)).astype(np.float32)
    parsed = read_content(build_parquet({"x": float32_values})).columns[0].parse_plain_numbers()
    np.testing.assert_array_equal(parsed, float32_values.astype(str).astype(float))


def test_strings_are_parsed_as_in_csv_except_zero_padded_codes(read_content):
    columns = {"code": ["007", "12", "7"], "sum": ["1.5", "NA", "2"], "class": ["a", "b", "b"]}
    code, total, _ = infer_schema(read_content(build_parquet(columns))).columns
    assert (set(code.categories), total.kind) == ({"007", "12", "7"}, "numeric")


def test_missing_token_applies_to_numbers(read_content):
    table = read_content(build_parquet({"x": [1, -999]}), missing=("-999",))
    np.testing.assert_array_equal(table.columns[0].parse_plain_numbers(), [1, np.nan])


def test_struct_is_flattened(read_content, get_rows):
    table = read_content(build_parquet({"address": [{"city": "a", "geo": {"x": 1}}, None]}))
    assert (table.names, get_rows(table)) == (
        ("address.city", "address.geo.x"),
        [["a", "1"], ["", ""]],
    )


@pytest.mark.parametrize(("name", "expected_name"), [(None, "column_1"), ("key", "key")])
def test_pandas_index_is_first_column(read_content, name, expected_name):
    frame = pd.DataFrame({"x": [1, 2, 3], "fraud": [0, 1, 0]}, pd.Index([7, 3, 4], name=name))
    assert read_content(frame.to_parquet()).names == (expected_name, "x", "fraud")


def test_row_numbers_continue_across_blocks(write_file, set_block_size):
    path = write_file(
        build_parquet({"x": np.arange(1000), "note": ["n" * 500] * 1000}, row_group_size=300)
    )
    with set_block_size(4000):
        blocks = list(stream_table(path))
    assert max(map(len, blocks)) <= 16
    assert [line for block in blocks for line in block.lines] == list(range(1, 1001))
    assert blocks[-1].describe_row(len(blocks[-1]) - 1).endswith("row 1000")


def test_corrupt_page_raises(read_content):
    data = bytearray(build_parquet({"x": np.arange(1000.0)}, write_page_checksum=True))
    data[1000] ^= 1
    with pytest.raises(DataError, match="corrupt or truncated"):
        read_content(bytes(data))


def build_repeated_array(text, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def test_uncompressed_size_limits_are_enforced(read_content, monkeypatch):
    with pytest.raises(DataError, match="decompresses to more than 1 GB"):
        read_content(
            build_parquet({"x": build_repeated_array("a" * 100_000, 100_000)}, store_schema=False)
        )
    with pytest.raises(DataError, match="row 1: a record of more than 16 MB"):
        read_content(build_parquet({"x": build_repeated_array("a" * (17 << 20), 2)}))
    monkeypatch.setattr(reader, "MAX_UNCOMPRESSED_BYTES", 1 << 20)
    with pytest.raises(DataError, match="1,000 times its size"):
        read_content(
            build_parquet(
                {"x": pa.nulls(1_000_000, pa.int8())}, compression="zstd", data_page_size=1 << 30
            )
        )
