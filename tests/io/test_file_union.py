"""Several files, a directory or a partitioned data set, read as one table."""

import gzip
import json
import os
import threading
import weakref
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rarefit
from rarefit.errors import DataError, UsageError
from rarefit.io import file_union
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table, stream_table
from rarefit.io.source_files import is_parquet_dataset, list_files
from rarefit.runtime.files import check_outputs
from rarefit.workflows.resample import streaming

ARFF = "@relation r\n@attribute x numeric\n@attribute class {%s}\n@data\n%s\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(contents_by_path):
    """Write text, bytes or a dict of Parquet columns to each path below `data`."""
    for name, contents in contents_by_path.items():
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, dict):
            pq.write_table(pa.table(contents), path)
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return "data"


def get_columns(table):
    return {name: table.get_cells(index).to_pylist() for index, name in enumerate(table.names)}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": random.uniform(1, 3000, 240).round(3),
            "day": pd.date_range("2026-01-01", periods=240).strftime("%Y-%m-%d"),
            "region": np.repeat(["east", "north, far", "west"], 80),
            "class": np.where(np.arange(240) % 6, "no", "yes"),
        }
    )


@pytest.fixture(params=["csv", "mixed", "partitioned-csv", "partitioned-parquet"])
def split_frame(request, frame):
    """The directory `data`, with the rows of `frame` in three files."""
    Path("data").mkdir()
    first, second, third = (part for _, part in frame.groupby("region"))
    if request.param == "csv":
        first.to_csv("data/1.csv", index=False)
        second.iloc[:, ::-1].to_csv("data/2.csv.gz", index=False)
        third.to_csv("data/10.csv", index=False, sep=";", decimal=",", lineterminator="\r\n")
    elif request.param == "mixed":
        first.to_csv("data/1.csv", index=False, sep=";", decimal=",")
        second.to_parquet("data/2.parquet", index=False)
        third.to_json("data/3.jsonl", orient="records", lines=True)
    elif request.param == "partitioned-csv":
        for region, part in frame.groupby("region"):
            write_files({f"region={region}/0": part.drop(columns="region").to_csv(index=False)})
    else:
        frame.to_parquet("data", partition_cols=["region"], index=False)
    return "data"


def test_read_equals_single_file(split_frame, frame):
    frame.to_csv("all.csv", index=False)
    pd.testing.assert_frame_equal(rarefit.read(split_frame), rarefit.read("all.csv"))


@pytest.mark.parametrize("method", ["random-over", "smote"])
def test_resample_keeps_original_rows(cli, split_frame, frame, method, monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 40_000)
    result = cli("resample", split_frame, "-m", method, "-o", "balanced")
    assert result.status == 0, result.err
    frame.to_csv("all.csv", index=False)
    output = rarefit.read("balanced")
    assert len(output) == 400
    pd.testing.assert_frame_equal(output[:240], rarefit.read("all.csv"))


def test_resample_copies_records_of_files_and_pipe(cli):
    header, rows = "x,class\n", [f'"{row}.50",{"ab"[row % 4 == 0]}\n' for row in range(40)]
    write_files({"a.csv": header + "".join(rows[:20]).rstrip()})
    stdin = (header + "".join(rows[20:])).encode()
    result = cli("resample", "data/a.csv", "-", "-m", "random-over", stdin=stdin)
    assert result.status == 0, result.err
    assert list(map(float, rarefit.read(write_files({"a.csv": result.out}))["x"][:40])) == [
        row + 0.5 for row in range(40)
    ]
    write_files({"a.csv": header + "".join(rows[:20]).rstrip(), "b.csv": stdin})
    assert cli("resample", "data", "-m", "random-over").out.startswith(header + "".join(rows))


def test_train_and_predict_equal_single_file(cli, frame):
    frame.to_csv("all.csv", index=False)
    frame[:100].to_csv("a.csv", index=False)
    frame[100:].iloc[:, ::-1].to_csv("b.csv", index=False, sep=";", decimal=",")
    outputs = []
    for paths in ["all.csv"], ["a.csv", "b.csv"]:
        result = cli("train", *paths, "-m", "nb", "-o", "model.joblib")
        assert result.status == 0, result.err
        outputs.append(cli("predict", "model.joblib", *paths).out)
    assert outputs[0] == outputs[1] != ""
    assert json.loads(cli("inspect", "a.csv", "b.csv", "--json").out)["rows"] == 240


def test_rejects_name_their_file_and_keep_row_numbers(cli, frame):
    frame[["amount", "class"]].to_csv("all.csv", index=False)
    assert cli("train", "all.csv", "-m", "nb", "-o", "model.joblib").status == 0
    header = "amount,class\n"
    write_files({"a.csv": header + "1,no\n2,no\nabc,no\n", "b.csv": header + "1,no,3\n5,no\n"})
    result = cli("predict", "model.joblib", "data", "--rejects", "rejects.csv", "-o", "out.csv")
    assert result.status == 0, result.err
    rejects = pd.read_csv("rejects.csv")
    assert rejects["line"].tolist() == [4, 2]
    assert [cause.split(":")[0] for cause in rejects["cause"]] == ["data/a.csv", "data/b.csv"]
    assert pd.read_csv("out.csv")["row"].tolist() == [1, 2, 5]


def test_directory_order_and_skipped_files(caplog):
    table_paths = ["2.csv", "10.csv", "b/1.tsv.gz", "b/part-0.json", "c/000000_0"]
    hidden_paths = ["_SUCCESS", ".2.csv.crc", "_temporary/0.csv", "~$a.xlsx", "b_$folder$"]
    write_files(dict.fromkeys([*hidden_paths, "README.txt", "2.csv.bak", *table_paths], "x"))
    Path("data/b/loop").symlink_to("..")
    paths = [file.path for file in list_files("data", warn=True)]
    assert paths == [f"data/{path}" for path in table_paths]
    assert "Skipped 1 file without a table's extension (the first: data/2.csv.bak)" in caplog.text


def test_paths_keep_their_order():
    write_files({"a.csv": "x,y\n1,2\n", "b/c.csv": "Y,X\n4,3\n"})
    table = read_table([Path("data/b"), "data/a.csv"])
    assert get_columns(table) == {"Y": ["4", "2"], "X": ["3", "1"]}
    assert table.source == "data/b and 1 more"


def test_files_without_rows_are_skipped():
    empty_files = {"0.csv": "", "1.csv": "\ufeff\n", "2.csv.gz": gzip.compress(b"")}
    write_files(empty_files)
    with pytest.raises(DataError, match="data has only empty files"):
        read_table("data")
    write_files({"3.csv": "x,y\n", "4.parquet": {"y": pa.nulls(0), "x": pa.nulls(0)}})
    assert get_columns(read_table("data")) == {"x": [], "y": []}
    write_files({"5.csv": "x,y\n1,2\n", "6.csv": "y;x\n"})
    assert get_columns(read_table("data")) == {"x": ["1"], "y": ["2"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.csv": "x,y,z\n1,2,3\n", "b.csv": "x,w,y\n1,2,3\n"},
            'data/a.csv and data/b.csv have different columns: only data/a.csv has "z"; '
            'only data/b.csv has "w"',
        ),
        ({"a.pq": {"x": [1]}, "b.pq": {"x": [1], "y": [2]}}, 'only data/b.pq has "y"'),
        ({"a.pq": {"x": [1]}, "k=1/b.pq": {"x": [1]}}, 'only data/k=1/b.pq has "k"'),
        ({"a.csv": "x,y\n1,2\n", "b.csv": "3,4\n5,6\n"}, "header was detected in only one"),
        ({"a.csv": "x,y\n1,2\n", "b.csv": "x,y\n1,2\n3,4\n5\n"}, "data/b.csv line 4: 1 field"),
        ({"a.csv": "x,y\n1.5,2\n", "b.csv": "x;y\n1.250;2\n"}, "data/b.csv line 2: .* decimal"),
        ({"a.csv": "x;y\n1.250;2\n", "b.csv": "x,y\n1.5,2\n"}, "data/a.csv line 2: .* decimal"),
        ({"a.arff": ARFF % ("a", "1,a"), "b.arff": ARFF % ("b", "1,b")}, 'declarations .*"class"'),
        ({"a.pq": {"x": [1]}, "b.pq": b"PAR1\0"}, "data/b.pq is a Parquet file that is corrupt"),
        ({"a.pq": {"x": [1]}, "_delta_log/0.json": "{}"}, "Delta Lake"),
        ({"a.png": ""}, "data is a directory with no table files"),
    ],
)
def test_errors_name_the_files(files, message):
    with pytest.raises(DataError, match=message):
        read_table(write_files(files))


def test_invalid_sources():
    write_files({"a.csv": "x,y\n1,2\n"})
    with pytest.raises(UsageError, match=r"data/a\.csv is in the input twice"):
        read_table(["data", "data/a.csv"])
    with pytest.raises(DataError, match=r"no file named b\.csv"):
        read_table(["data", "b.csv"])
    with pytest.raises(UsageError, match="no data"):
        read_table([])


def test_rows_are_located_in_their_file():
    table = read_table(write_files({"a.csv": "x,y\n\n1,2\n", "b.pq": {"x": [3, 5], "y": [4, 6]}}))
    subset = table.take(np.array([2, 0])).drop_source_text()
    assert list(map(subset.describe_row, range(2))) == ["data/b.pq row 2", "data/a.csv line 3"]


def test_partition_values_are_columns():
    directories = ["n=1/_k=a%2Fb%20c", "n=2/_k=__HIVE_DEFAULT_PARTITION__", "n=10/_k=01"]
    write_files({f"{name}/part-0.snappy.parquet": {"x": [1], "y": [2]} for name in directories})
    table = read_table("data")
    assert table.names == ("x", "n", "_k", "y")
    assert get_columns(table)["n"] == ["1", "2", "10"]
    assert get_columns(table)["_k"] == ["a/b c", "", "01"]
    assert get_columns(read_table(["data/n=10", "data/n=1"]))["n"] == ["10", "1"]
    assert is_parquet_dataset("data")


def test_stored_column_overrides_partition_value():
    assert read_table(write_files({"k=1/a.pq": {"k": [1.5], "y": [2]}})).get_row(0) == ["1.5", "2"]


def test_flat_parquet_directory_is_a_dataset_only_if_marked():
    assert not is_parquet_dataset(write_files({"a.parquet": {"x": [1]}, "b.parquet": {"y": [1]}}))
    assert is_parquet_dataset(write_files({"_SUCCESS": ""}))


@pytest.mark.parametrize(
    ("first", "second", "expected_type", "expected_cells"),
    [
        (pa.array([1], pa.int8()), [2**60 + 1], pa.int64(), ["1", str(2**60 + 1)]),
        ([1], pa.array([0.1], pa.float32()), pa.float64(), ["1", "0.1"]),
        ([Decimal("1.25")], [3], pa.float64(), ["1.25", "3"]),
        ([-1], pa.array([2**63], pa.uint64()), pa.decimal128(20), ["-1", str(2**63)]),
        ([None], ["a"], pa.string(), ["", "a"]),
        ([1], ["a"], pa.string(), ["1", "a"]),
        (pa.array(["a"]).dictionary_encode(), ["b"], pa.string(), ["a", "b"]),
        (
            [date(2026, 1, 1)],
            [datetime(2026, 1, 2, 3)],
            pa.timestamp("us"),
            ["2026-01-01", "2026-01-02 03:00:00"],
        ),
        (
            pa.array([0], pa.timestamp("ms", "UTC")),
            [datetime(2026, 1, 2, tzinfo=UTC)],
            pa.timestamp("us", "UTC"),
            ["1970-01-01 00:00:00Z", "2026-01-02 00:00:00Z"],
        ),
    ],
)
def test_parquet_types_are_unified(first, second, expected_type, expected_cells, monkeypatch):
    monkeypatch.setattr(file_union, "_MIN_BLOCK_CELLS", 0)
    write_files({"a.pq": {"x": first}, "b.pq": {"x": second}})
    types = [block.dialect.get_attribute(0).arrow_type for block in stream_table("data")]
    assert types == [expected_type] * 2
    assert get_columns(read_table("data")) == {"x": expected_cells}


def test_pandas_extension_types_are_read():
    Path("data").mkdir()
    for name in "ab":
        months = pd.period_range("2026-01", periods=2, freq="M")
        pd.DataFrame({"month": months, "nested": [[1], [2]]}).to_parquet(f"data/{name}.parquet")
    assert len(read_table("data")) == len(read_table("data", columns=["month"])) == 4


def test_decimal_marks_follow_the_first_file():
    first = "x;n;day;note\n1.362,95 €;3;01.02.2026;a, b.\n"
    second = 'x,n,day,note\n"2,000.5 €",1.250,03.02.2026,"c, d."\n'
    table = read_table(write_files({"a.csv": first, "b.csv": second}))
    assert table.get_row(1) == ["2.000,5 €", "1,250", "03.02.2026", "c, d."]


def test_files_with_one_delimiter_share_evidence_of_the_decimal_mark():
    files = {"a.csv": 'x,y\n"1,250",1\n', "b.csv": 'x,y\n"1,5",1\n', "c.csv": 'x,y\n"2,250",1\n'}
    assert get_columns(read_table(write_files(files)))["x"] == ["1,250", "1,5", "2,250"]


def test_explicit_decimal_mark_does_not_apply_to_stored_numbers():
    write_files({"a.pq": {"x": [1.125], "y": [1]}, "b.csv": "x;y\n1.250;2\n"})
    column = read_table("data", ReadOptions(decimal=",")).columns[0]
    assert column.parse_numbers(",").values.tolist() == [1.125, 1250]


def test_arff_files_keep_declarations():
    table = read_table(write_files({"a.arff": ARFF % ("b,a", "1,a"), "b": ARFF % ("a,b", "2,b")}))
    assert (len(table), table.dialect.get_attribute(1).values) == (2, ("b", "a"))


def test_totals_are_dropped_from_each_file():
    rows = "x,y,class\n" + "".join(f"{row},{2 * row},a\n" for row in range(1, 7))
    files = {"a.csv": rows + "21,42,\n", "b.csv": rows + "Total,42,\n", "c.csv": rows}
    assert len(read_table(write_files(files))) == 18


def test_streaming_releases_earlier_files(monkeypatch):
    monkeypatch.setattr(file_union, "_MIN_BLOCK_CELLS", 0)
    write_files({f"{index}.csv": "x,y\n1,2\n" for index in range(12)})
    references = []
    for block in stream_table("data"):
        references.append(weakref.ref(block.columns[0]))
        assert sum(reference() is not None for reference in references) <= 3
    assert len(references) == 12


def test_selected_columns_are_read_with_stored_types():
    times = pa.array([0, 1000], pa.timestamp("ms"))
    columns = {"x": [1, 2], "Card ID": ["a", "b"], "s": [{"u": 1, "v": 2}] * 2, "time": times}
    write_files({"k=1/a.pq": columns})
    (block,) = stream_table("data", columns=["time", "card_id", "s.v", "k", "absent"])
    assert block.names == ("Card ID", "s.v", "k", "time")
    assert block.columns[3].stored == times
    assert block.take(np.array([1])).get_row(0) == ["b", "2", "1", "1970-01-01 00:00:01"]
    Path("a.csv").write_text("x,y,z\n1,2,3\n")
    assert get_columns(read_table("a.csv", columns=["Z", "x"])) == {"x": ["1"], "z": ["3"]}


def test_only_partition_columns_are_selected():
    write_files({"k=1/a.pq": {"x": [1], "y": [2]}, "k=2/a.pq": {"y": [3], "x": [4]}})
    assert get_columns(read_table("data", columns=["k"]))["k"] == ["1", "2"]


def test_idle_pipe_is_marked_with_an_empty_block():
    os.mkfifo("pipe")
    has_marker = threading.Event()

    def write_rows():
        with open("pipe", "w") as pipe:
            pipe.write("x,y\n" + "1,2\n" * 300)
            pipe.flush()
            has_marker.wait(30)
            pipe.write("3,4\n")

    writer = threading.Thread(target=write_rows)
    writer.start()
    row_counts = []
    for block in stream_table("pipe", mark_idle=True):
        row_counts.append(len(block))
        if not len(block):
            has_marker.set()
    writer.join()
    assert row_counts[:3] == [300, 0, 1]


def test_output_inside_input_directory_is_refused(cli):
    write_files({"a.csv": "x,class\n1,a\n2,b\n"})
    Path("outside.csv").write_text("x,class\n1,a\n")
    Path("data/link.csv").symlink_to("../outside.csv")
    with pytest.raises(UsageError, match="inside the input directory data"):
        check_outputs(["data/scores.csv"], [None, ["other.csv", "data"]])
    with pytest.raises(UsageError, match="is an input"):
        check_outputs(["outside.csv"], ["data"])
    check_outputs(["data/_scores.csv", "data.csv"], ["data"])
    assert "inside the input" in cli("resample", "data", "-m", "rdpvr", "-o", "data/subsets").err
    assert not Path("data/subsets").exists()


@pytest.mark.parametrize(
    "contents",
    [("x,y\n1,2\n", "x,z\n1,2\n"), ({"x": [1], "y": [2]}, {"x": [1], "z": [2]})],
    ids=["csv", "parquet"],
)
def test_files_must_agree_in_columns_that_are_not_selected(contents):
    write_files(dict(zip("ab", contents, strict=True)))
    with pytest.raises(DataError, match='only data/a has "y"; only data/b has "z"'):
        read_table("data", columns=["x"])


def test_merged_small_parquet_files_keep_their_partitions_and_row_numbers():
    values_by_partition = {"1": [10, 11], "2": [], "3": [12], "4": [13, 14]}
    write_files(
        {
            f"k={key}/a.pq": {"x": pa.array(values, pa.int64())}
            for key, values in values_by_partition.items()
        }
    )
    (table,) = stream_table("data", columns=["k", "x"])
    assert get_columns(table) == {"k": list("11344"), "x": ["10", "11", "12", "13", "14"]}
    assert table.describe_row(2) == "data/k=3/a.pq row 1"
    assert table.describe_row(4) == "data/k=4/a.pq row 2"
