"""Parquet, Excel and JSON Lines as the input and output of each command."""

import gzip
import io
import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import arff
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from synthetic_orders import FORMATS, make_orders, read_frame, save_frame

from rarefit.cli.main import run_command
from rarefit.errors import DataError
from rarefit.io import formats
from rarefit.io.excel import writer
from rarefit.io.row_limit import check_input_row_count
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.resample import streaming

pytestmark = pytest.mark.slow

TYPED_FORMATS = FORMATS[1:]
METHOD = "rdpvr,subsets=5"


@pytest.fixture(scope="module")
def order_paths(tmp_path_factory):
    """The paths of the same table in each format, by format name."""
    directory = tmp_path_factory.mktemp("orders")
    return {
        file_format: save_frame(make_orders(), directory / f"orders.{file_format}")
        for file_format in FORMATS
    }


@pytest.fixture(scope="module")
def model_path(order_paths):
    path = order_paths["csv"].with_name("model.joblib")
    assert run_command(["train", str(order_paths["csv"]), "-m", METHOD, "-o", str(path), "-q"]) == 0
    return path


def assert_success(result):
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize("file_format", TYPED_FORMATS)
def test_model_and_scores_do_not_depend_on_format(
    cli, order_paths, model_path, tmp_path, file_format
):
    expected = assert_success(cli("predict", model_path, order_paths["csv"])).out
    assert_success(cli("train", order_paths[file_format], "-m", METHOD, "-o", tmp_path / "model"))
    assert assert_success(cli("predict", tmp_path / "model", order_paths["csv"])).out == expected
    assert assert_success(cli("predict", model_path, order_paths[file_format])).out == expected


@pytest.mark.parametrize("file_format", TYPED_FORMATS)
def test_input_format_is_detected_from_content(cli, order_paths, tmp_path, file_format):
    content = order_paths[file_format].read_bytes()
    (tmp_path / "misnamed.csv").write_bytes(gzip.compress(content))
    for result in (
        cli("inspect", "--json", stdin=content),
        cli("inspect", "--json", tmp_path / "misnamed.csv"),
    ):
        report = json.loads(assert_success(result).out)
        assert (report["format"], report["rows"], report["target"]) == (file_format, 150, "late")


@pytest.mark.parametrize("file_format", TYPED_FORMATS)
def test_prediction_values_do_not_depend_on_output_format(
    cli, order_paths, model_path, tmp_path, file_format
):
    arguments = "predict", model_path, order_paths["csv"], "--keep", "amount", "--keep", "postcode"
    expected = pd.read_csv(
        io.BytesIO(assert_success(cli(*arguments)).data), dtype={"postcode": str}
    )
    assert_success(cli(*arguments, "-o", path := tmp_path / f"scores.{file_format}"))
    assert read_frame(path).to_dict("list") == expected.to_dict("list")
    assert assert_success(cli(*arguments, "--to", file_format)).data == path.read_bytes()


def test_predictions_are_written_as_arff(cli, order_paths, model_path):
    document = arff.loads(
        assert_success(cli("predict", model_path, order_paths["parquet"], "--to", "arff")).out
    )
    assert document["attributes"][1:] == [("prediction", ["no", "yes"]), ("score", "NUMERIC")]
    assert [row[0] for row in document["data"]] == make_orders().order_id.tolist()


@pytest.mark.parametrize("file_format", ["parquet", "xlsx"])
def test_empty_input_gives_header_only(cli, model_path, tmp_path, file_format):
    empty_path = save_frame(make_orders()[:0], tmp_path / f"empty.{file_format}")
    assert_success(
        cli("predict", model_path, empty_path, "-o", path := tmp_path / f"scores.{file_format}")
    )
    assert read_frame(path).to_dict("list") == {"order_id": [], "prediction": [], "score": []}


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("input_format", FORMATS)
def test_resampled_rows_do_not_depend_on_input_or_output_format(
    cli, order_paths, tmp_path, input_format, output_format
):
    assert_success(
        cli("resample", order_paths["csv"], "--provenance", "-o", tmp_path / "expected.csv")
    )
    actual_path = tmp_path / f"actual.{output_format}"
    assert_success(cli("resample", order_paths[input_format], "--provenance", "-o", actual_path))
    expected = load_labeled_table(tmp_path / "expected.csv")
    actual = load_labeled_table(actual_path)
    assert actual.table.names == expected.table.names
    assert actual.dataset.x.raw.tobytes() == expected.dataset.x.raw.tobytes()
    assert actual.is_original.tolist() == expected.is_original.tolist()


def test_resample_preserves_parquet_types(cli, tmp_path):
    row_count = 12
    table = pa.table(
        {
            "key": pa.array([2**62 + index for index in range(row_count)], pa.uint64()),
            "small": pa.array([index % 5 or None for index in range(row_count)], pa.int8()),
            "single": pa.array([index * 7 % 11 / 10 for index in range(row_count)], pa.float32()),
            "price": pa.array(
                [Decimal(index * 37 % 23) / 4 for index in range(row_count)], pa.decimal128(9, 2)
            ),
            "seen": pa.array(
                [10**18 + index % 5 for index in range(row_count)], pa.timestamp("ns", "Asia/Tokyo")
            ),
            "day": [date(2024, 1, 1 + index % 4) for index in range(row_count)],
            "clock": [time(index % 5, 30) for index in range(row_count)],
            "took": [
                timedelta(hours=9 * (index % 4) - 3, milliseconds=5) for index in range(row_count)
            ],
            "town": pa.array(["a", "b"] * 6).dictionary_encode(),
            "class": [index % 4 == 0 for index in range(row_count)],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    resampled = pq.read_table(
        io.BytesIO(assert_success(cli("resample", tmp_path / "in.parquet", "--id", "key")).data)
    )
    assert resampled[:row_count].equals(table)
    assert resampled["class"][row_count:].to_pylist() == [True] * 6


def test_resample_preserves_json_lines_verbatim(cli):
    lines = [
        f'{{ "x": {index * 7 % 9}.50, "in": {{"k": [1]}}, "y": {index % 3 // 2} }}'
        for index in range(9)
    ]
    text = "\n".join(lines).encode()
    assert (
        assert_success(cli("resample", "-m", "random-over", stdin=text)).out.splitlines()[:9]
        == lines
    )
    provenance_lines = assert_success(cli("resample", "--provenance", stdin=text)).out.splitlines()
    assert provenance_lines[0] == lines[0][:-1] + ',"_origin":"original","_source_row":1}'
    assert json.loads(provenance_lines[-1])["_origin"] == "synthetic"


def test_streamed_column_type_covers_all_blocks(cli, set_block_size, monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_MEMORY_BYTES", 1000)
    rows = [
        f"{index % 7},{index % 3},{'yes' if index % 9 == 0 else 'no'}\n" for index in range(3000)
    ]
    text = "".join(["x,z,class\n", *rows, "0.5,1,yes\n"]).encode()
    with set_block_size(4000):
        result = cli("resample", "-m", "random-under", "--to", "parquet", stdin=text)
    resampled = pq.read_table(io.BytesIO(assert_success(result).data))
    assert (resampled.schema.types[:2], resampled["x"][-1].as_py()) == (
        [pa.float64(), pa.int64()],
        0.5,
    )


def test_subsets_use_input_format(cli, order_paths, tmp_path):
    assert_success(
        cli("resample", order_paths["xlsx"], "-m", "rdpvr,subsets=2", "-o", tmp_path / "v1.2")
    )
    assert set(read_frame(tmp_path / "v1.2" / "subset-002.xlsx").late.value_counts()) == {
        (make_orders().late == "yes").sum()
    }


@pytest.mark.parametrize("file_format", TYPED_FORMATS)
def test_compare_reads_directory_and_writes_each_format(cli, order_paths, tmp_path, file_format):
    folds_path, scores_path = tmp_path / f"folds.{file_format}", tmp_path / f"scores.{file_format}"
    directory = order_paths["csv"].parent
    flags = "-m", "cart", "--folds", 2, "--time", "none"
    assert_success(
        cli("compare", directory, *flags, "-o", folds_path, "--predictions", scores_path)
    )
    fold_results = read_frame(folds_path)
    assert sorted(set(fold_results.dataset)) == sorted(f"orders.{suffix}" for suffix in FORMATS)
    assert fold_results.groupby("fold").ap.nunique().tolist() == [1, 1]
    assert set(read_frame(scores_path).order_id) == set(make_orders().order_id)


def test_xlsx_strings_never_become_formulas_or_links(cli, tmp_path):
    texts = ["=1+1", "{=A1}", "+A1", "@SUM(A1)", "https://example.org", "mailto:a@example.org"]
    texts += ["007", "<r><t>x</t></r>", "1e5", "#N/A", "12345678901234567890"]
    frame = pd.DataFrame({"=name": texts, "x": range(11), "class": ["=a"] * 3 + ["-b"] * 8})
    input_path, output_path = save_frame(frame, tmp_path / "in.csv"), tmp_path / "out.xlsx"
    assert_success(
        cli("resample", input_path, "-m", "random-over", "--id", "=name", "-o", output_path)
    )
    sheet = openpyxl.load_workbook(output_path).active
    assert [cell.value for cell in sheet["A"][:12]] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"] + sheet["C"]} == {("s", None)}


def test_xlsx_has_native_dates_and_numbers(cli, tmp_path):
    rows = [
        f"{day};1.234,{index};{9007199254740993 + index};{'ab'[index % 3 == 0]}"
        for index, day in enumerate(["31.01.2024", "13.02.1899"] * 3)
    ]
    text = "\n".join(["day;sum;key;class", *rows]).encode()
    assert_success(cli("resample", "--id", "key", "-o", tmp_path / "out.xlsx", stdin=text))
    sheet_rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)
    assert sheet_rows[1] == (datetime(2024, 1, 31), 1234, "9007199254740993", "b")
    assert sheet_rows[2][:2] == ("1899-02-13", 1234.1)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_COLUMNS", "columns"),
        ("MAX_CELL_CHARACTERS", "characters"),
    ],
)
def test_output_over_xlsx_limit_is_rejected(
    cli, order_paths, tmp_path, monkeypatch, limit, message
):
    monkeypatch.setattr(writer, limit, 7)
    result = cli("resample", order_paths["csv"], "-o", tmp_path / "out.xlsx")
    assert (result.status, os.listdir(tmp_path)) == (1, [])
    assert message in result.err


def limit_xlsx_rows(monkeypatch):
    monkeypatch.setitem(formats.FORMATS, "xlsx", replace(formats.FORMATS["xlsx"], max_rows=7))


@pytest.mark.parametrize("command", ["resample", "predict"])
def test_too_many_rows_for_xlsx_are_rejected(
    cli, order_paths, model_path, tmp_path, monkeypatch, command
):
    limit_xlsx_rows(monkeypatch)
    arguments = [command, model_path] if command == "predict" else [command]
    result = cli(*arguments, order_paths["csv"], "-o", tmp_path / "out.xlsx")
    assert (result.status, os.listdir(tmp_path)) == (1, [])
    assert "holds 7 rows below its header" in result.err


def test_parquet_footer_gives_the_row_count(order_paths, monkeypatch):
    limit_xlsx_rows(monkeypatch)
    check_input_row_count("xlsx", order_paths["csv"])
    with pytest.raises(DataError, match="holds 7 rows"):
        check_input_row_count("xlsx", order_paths["parquet"])


@pytest.mark.parametrize("name", ["a.xls", "a.ODS", "a.feather", "a.json", "a.csv.zip", "a.orc.gz"])
def test_unsupported_output_extension_is_rejected(cli, order_paths, model_path, tmp_path, name):
    input_path = order_paths["csv"]
    for arguments in (
        ("resample", input_path, "-o"),
        ("predict", model_path, input_path, "-o"),
        ("compare", input_path, "--predictions"),
    ):
        result = cli(*arguments, tmp_path / name)
        assert (result.status, os.listdir(tmp_path)) == (2, [])
        assert "does not write" in result.err


@pytest.mark.parametrize(("name", "prefix"), [("a.txt", b"order_id,"), ("a", b"PAR1")])
def test_txt_extension_selects_csv_and_no_extension_selects_input_format(
    cli, order_paths, tmp_path, name, prefix
):
    assert_success(cli("resample", order_paths["parquet"], "-o", tmp_path / name))
    assert (tmp_path / name).read_bytes().startswith(prefix)


def test_binary_format_is_never_written_to_terminal(cli, order_paths, monkeypatch):
    monkeypatch.setattr(formats, "_is_terminal", lambda path: True)
    assert assert_success(cli("resample", order_paths["parquet"])).out.startswith("order_id,")
    assert cli("resample", order_paths["csv"], "--to", "xlsx").status == 2


@pytest.mark.parametrize("file_format", TYPED_FORMATS)
def test_truncated_input_preserves_existing_output(
    cli, order_paths, model_path, tmp_path, file_format
):
    content, output_path = order_paths[file_format].read_bytes(), tmp_path / f"scores.{file_format}"
    output_path.write_text("old")
    for size in len(content) // 2, len(content) - 3:
        result = cli("predict", model_path, "-o", output_path, stdin=content[:size])
        assert (result.status, output_path.read_text()) == (1, "old")
        assert "truncated" in result.err


def test_failure_writes_no_parquet_to_pipe(cli, order_paths, model_path, set_block_size):
    text = order_paths["csv"].read_bytes()
    text += text.split(b"\n", 1)[1] * 2 + b"A1,2024-01-01,much,1,1,NA,01234,no\n"
    with set_block_size(2000):
        result = cli("predict", model_path, "--to", "parquet", stdin=text)
    assert (result.status, result.data) == (1, b"")


def test_predict_does_not_import_pandas_for_any_format(order_paths, model_path, tmp_path):
    argument_lists = [
        [
            "predict",
            str(model_path),
            str(order_paths[file_format]),
            "--keep",
            "placed",
            "-o",
            f"{tmp_path}/a.{file_format}",
        ]
        for file_format in TYPED_FORMATS
    ]
    script = (
        "import sys; from rarefit.cli.main import run_command\n"
        f"print([run_command(argv) for argv in {argument_lists!r}], 'pandas' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[0, 0, 0] False\n", result.stderr
