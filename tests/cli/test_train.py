"""`rarefit train`, and `rarefit inspect` on its model."""

import json
import subprocess

import pytest
from synthetic_datasets import format_csv, make_blobs

FAST_METHOD = "-m", "rdpvr,subsets=20"


def test_summary_is_written_to_stderr(cli, samples, tmp_path):
    result = cli("train", samples / "credit.csv", "-o", tmp_path / "m", "--ignore", "age")
    assert (result.status, result.out) == (0, "")
    for fragment in (
        'positive class "bad"',
        '"application"',
        'Ignored: "age"',
        "Trained auto",
        "average precision",
        "actual bad",
    ):
        assert fragment in result.err


def test_quiet_json_has_metadata_and_empty_stderr(cli, tmp_path):
    result = cli("train", "-o", tmp_path / "m", "-q", "--json", stdin=format_csv(make_blobs()))
    metadata = json.loads(result.out)
    assert result.err == ""
    assert (metadata["method"], metadata["positive"], metadata["classes"]) == (
        "auto",
        "yes",
        {"no": 200, "yes": 40},
    )
    assert next(iter(metadata["importance"])) == "x2"
    low, high = metadata["estimate"]["intervals"]["ap"]
    assert low < metadata["estimate"]["metrics"]["ap"] < high
    assert [sum(row) for row in metadata["estimate"]["confusion"]] == [200, 40]
    assert json.loads(cli("inspect", tmp_path / "m", "--json").out) == metadata


def test_failed_requirement_preserves_existing_model(cli, tmp_path):
    (model_path := tmp_path / "m").write_text("old")
    base_arguments = "train", "-o", model_path, *FAST_METHOD
    result = cli(
        *base_arguments,
        "--require",
        "recall=0.1",
        "--require",
        "ap=0.99",
        stdin=format_csv(make_blobs()),
    )
    assert (result.status, model_path.read_text()) == (3, "old")
    assert "fails its requirements: ap is 0." in result.err
    assert (
        cli(*base_arguments, "--require", "brier=0.001", stdin=format_csv(make_blobs())).status == 3
    )
    assert cli(*base_arguments, "--require", "ap=0.3", stdin=format_csv(make_blobs())).status == 0
    assert model_path.read_bytes() != b"old"


def test_marked_oversampled_rows_do_not_inflate_estimate(cli, tmp_path):
    noise = format_csv(make_blobs((300, 40), gap=0))
    balanced = cli("resample", "-m", "random-over", "--provenance", stdin=noise).data
    for method in "auto", "forest":
        result = cli(
            "train", "-o", tmp_path / "m", "-m", method, "--estimate", "--json", stdin=balanced
        )
        metadata = json.loads(result.out)
        assert (metadata["positive"], sum(map(sum, metadata["estimate"]["confusion"]))) == (
            "yes",
            340,
        )
        assert metadata["estimate"]["metrics"]["ap"] < 0.25


@pytest.mark.parametrize("sampler", ["smote", "random-over"])
def test_unmarked_oversampled_rows_do_not_inflate_estimate(cli, tmp_path, sampler):
    noise = format_csv(make_blobs((300, 40), columns=8, gap=0))
    oversampled = cli("resample", "-m", sampler, "--ratio", "0.8", stdin=noise).data
    metadata = json.loads(cli("train", "-o", tmp_path / "m", "--json", stdin=oversampled).out)
    assert metadata["estimate"]["metrics"]["auc"] < 0.65


@pytest.mark.parametrize("sampler", ["smote", "smote+enn"])
def test_marked_rows_do_not_affect_positive_class(cli, tmp_path, sampler):
    content = format_csv(make_blobs(gap=1), ["good", "bad"])
    balanced = cli("resample", "-m", sampler, "--provenance", stdin=content).data
    result = cli("train", "-o", tmp_path / "m", *FAST_METHOD, "--json", stdin=balanced)
    assert json.loads(result.out)["positive"] == "bad"


def test_rows_without_id_are_synthetic_in_any_order(cli, tmp_path):
    noise = format_csv(make_blobs((300, 40), columns=8, gap=0.5), ["good", "bad"])
    header, *rows = cli("resample", "-m", "smote+enn", stdin=noise).data.splitlines(True)
    content = b"".join([header, *sorted(rows, key=lambda row: row.split(b",")[1])])
    metadata = json.loads(cli("train", "-o", tmp_path / "m", "--json", stdin=content).out)
    assert metadata["classes"]["bad"] > metadata["classes"]["good"]
    original_positive_count = sum(row.startswith(b"r") and b"bad" in row for row in rows)
    assert (metadata["positive"], sum(metadata["estimate"]["confusion"][1])) == (
        "bad",
        original_positive_count,
    )


@pytest.mark.parametrize("method", [(), (*FAST_METHOD, "--calibrate")])
def test_memory_limit_samples_majority_class_and_logs_it(cli, tmp_path, method):
    content = format_csv(make_blobs((40_000, 200)))
    result = cli("train", "-o", tmp_path / "m", *method, "--memory", "2MB", "--json", stdin=content)
    metadata = json.loads(result.out)
    assert "uniform sample" in result.err
    assert metadata["rows_used"] < 20_000 < metadata["rows"]
    scores = [
        float(line.split(",")[2])
        for line in cli("predict", tmp_path / "m", stdin=content).out.split()[1:]
    ]
    assert sum(scores) == pytest.approx(200, rel=0.2)


def test_inspect_shows_training_metadata_and_tree_rules(cli, samples, tmp_path):
    cli("train", samples / "diabetes.arff", "-m", "c45", "--seed", "5", "-o", tmp_path / "m")
    output = cli("inspect", tmp_path / "m").out
    for fragment in (
        "c45 on 768 rows",
        "seed 5",
        "diabetes.arff",
        "tested_positive 268",
        "plas <= 127",
    ):
        assert fragment in output


def test_markup_and_escape_codes_are_not_interpreted(cli, tmp_path):
    content = format_csv(make_blobs(), ["[/bold]", "\x1b[2Jyes"]).replace(b"x2", b"weight [kg]")
    train_result = cli("train", "-o", tmp_path / "m", *FAST_METHOD, "--estimate", stdin=content)
    output = cli("inspect", tmp_path / "m").out
    assert "weight [kg]" in output and "[/bold]" in output
    assert "\x1b" not in output + train_result.err


@pytest.mark.parametrize(
    "invalid_flags",
    [
        ("-m", "nonsense"),
        ("--require", "ap"),
        ("--require", "luck=1"),
        ("--memory", "lots"),
        ("--cost", "x"),
        ("-j", "0"),
        ("--delimiter", "ab"),
    ],
)
def test_usage_error_exits_with_status_2(cli, samples, tmp_path, invalid_flags):
    result = cli("train", samples / "credit.csv", "-o", tmp_path / "m", *invalid_flags)
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert "Traceback" not in result.err


def test_debug_adds_traceback(cli, tmp_path):
    arguments = "train", tmp_path / "absent.csv", "-o", tmp_path / "m"
    assert cli(*arguments).err.count("\n") == 1
    assert "Traceback" in cli(*arguments, "--debug").err


def test_failed_json_write_preserves_existing_model(command, samples, tmp_path):
    (model_path := tmp_path / "model").write_bytes(b"old")
    with open("/dev/full", "wb") as full_device:
        argv = [*command, "train", samples / "credit.csv", "-o", model_path, "--json", *FAST_METHOD]
        result = subprocess.run(argv, stdout=full_device, stderr=subprocess.PIPE)
    assert (result.returncode, model_path.read_bytes()) == (1, b"old")
    assert b"No space left" in result.stderr
