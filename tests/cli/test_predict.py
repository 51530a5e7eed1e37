"""`rarefit predict`."""

import csv
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score
from synthetic_datasets import format_csv, make_blobs

import rarefit
from rarefit.models.pipeline import InferencePipeline
from rarefit.workflows.predict import evaluation, stream

TRAIN_CSV = format_csv(make_blobs((300, 60), gap=3))
TEST_CSV = format_csv(make_blobs((300, 60), gap=3, seed=1))


def parse_predictions(result):
    assert result.status == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


@pytest.fixture
def train_model(cli, tmp_path):
    """Train a model on CSV bytes, and return its path."""

    def run_train(content=TRAIN_CSV, *options):
        result = cli(
            "train", "-o", tmp_path / "model", "-m", "rdpvr,subsets=30", *options, stdin=content
        )
        assert result.status == 0, result.err
        return tmp_path / "model"

    return run_train


def test_output_order_is_ids_kept_columns_prediction_score(cli, train_model):
    rows = parse_predictions(
        cli("predict", train_model(), "-", "--keep", "class", "--keep", "2", stdin=TEST_CSV)
    )
    assert list(rows[0]) == ["id", "class", "x1", "prediction", "score"]
    assert [row["id"] for row in rows] == [f"r{index:05}" for index in range(360)]
    assert np.mean([row["class"] == row["prediction"] for row in rows]) > 0.85


def test_columns_match_by_name_or_by_position_without_header(cli, train_model):
    model_path, lines = train_model(), [line.split(",") for line in TEST_CSV.decode().split()]
    expected = cli("predict", model_path, stdin=TEST_CSV).out
    reordered = "\n".join(",".join(["extra", *cells[-2::-1]]) for cells in lines)
    headerless = "\n".join(",".join(cells[:-1]) for cells in lines[1:])
    for content in reordered, headerless:
        assert cli("predict", model_path, stdin=content.encode()).out == expected


def test_batch_size_limit_does_not_change_output(cli, train_model, monkeypatch):
    model_path = train_model()
    batch_sizes = []
    predict_proba = InferencePipeline.predict_proba

    def record_batch_size(pipeline, raw, *arguments):
        batch_sizes.append(len(raw))
        return predict_proba(pipeline, raw, *arguments)

    def collect_outputs():
        return [
            cli("predict", model_path, *flags, stdin=TEST_CSV).out for flags in ((), ("--top", "5"))
        ]

    expected = collect_outputs()
    monkeypatch.setattr(stream, "_MAX_SCORES_PER_BATCH", 100)
    monkeypatch.setattr(InferencePipeline, "predict_proba", record_batch_size)
    assert collect_outputs() == expected
    assert max(batch_sizes) <= 50  # two scores per row


def test_missing_column_is_named_and_empty_input_gives_header(cli, train_model):
    model_path = train_model()
    result = cli("predict", model_path, stdin=TEST_CSV.replace(b"x3", b"other"))
    assert (result.status, result.out) == (1, "")
    assert '"x3"' in result.err
    for flags in (), ("--top", "3"), ("--max-drift", "0.1"):
        result = cli("predict", model_path, *flags, stdin=TEST_CSV.split()[0])
        assert result.out == "id,prediction,score\n"


def test_row_without_values_is_scored_and_counted(cli, train_model):
    header, row, *_ = TEST_CSV.splitlines(keepends=True)
    empty_row = b"," * header.count(b",") + b"\n"
    sparse_row = b"," + row.partition(b",")[2]
    result = cli("predict", train_model(), stdin=header + sparse_row + empty_row + row + empty_row)
    assert len(parse_predictions(result)) == 4
    assert "2 rows had no value in any feature" in result.err
    assert "The first is standard input line 3." in result.err


def test_multiclass_and_one_vs_rest_output(cli, train_model):
    content = format_csv(make_blobs((100, 50, 30), gap=4), ["007", "+1", "a b"])
    model_path = train_model(content)
    rows = parse_predictions(cli("predict", model_path, stdin=content))
    assert set(rows[0]) == {"id", "prediction", "score_007", "score_+1", "score_a b"}
    assert {row["prediction"] for row in rows} == {"007", "+1", "a b"}
    assert cli("predict", model_path, "--threshold", "0.3", stdin=content).status == 2
    rows = parse_predictions(
        cli("predict", train_model(content, "--positive", "a b", "--feature", "x3"), stdin=content)
    )
    assert {row["prediction"] for row in rows} == {"a b", "not a b"}


def test_threshold_option_overrides_model_threshold(cli, train_model):
    rows = parse_predictions(cli("predict", train_model(), "--threshold", "0.9", stdin=TEST_CSV))
    assert any(0.5 < float(row["score"]) < 0.9 for row in rows)
    assert all((row["prediction"] == "yes") == (float(row["score"]) >= 0.9) for row in rows)


def test_top_equals_head_of_stable_sort_across_blocks(cli, train_model):
    model_path, content = train_model(), format_csv(make_blobs((30_000, 300), gap=1, seed=2))
    sorted_rows = sorted(
        parse_predictions(cli("predict", model_path, stdin=content)),
        key=lambda row: -float(row["score"]),
    )
    assert (
        parse_predictions(cli("predict", model_path, "--top", "700", stdin=content))
        == sorted_rows[:700]
    )


def test_top_adds_row_numbers_without_id_column(cli, train_model):
    content = b"\n".join(line.split(b",", 1)[1] for line in TRAIN_CSV.split())
    model_path = train_model(content)
    top_row = parse_predictions(cli("predict", model_path, "--top", "1", stdin=content))[0]
    all_rows = parse_predictions(cli("predict", model_path, stdin=content))
    assert all_rows[int(top_row["row"]) - 1]["score"] == top_row["score"]


def test_reasons_name_input_columns_and_escape_formulas(cli, train_model):
    model_path = train_model(TRAIN_CSV.replace(b"x2", b"=x2"))
    content = TEST_CSV.replace(b"x2", b"=x2")
    flags = "--explain", "--keep", "=x2"
    rows = parse_predictions(cli("predict", model_path, *flags, stdin=content))
    high_score_rows = [row for row in rows if float(row["score"]) > 0.9]
    assert len(high_score_rows) > 30
    assert all(row["reason_1"].startswith(f"'=x2 = {row['=x2']} (+") for row in high_score_rows)


@pytest.mark.parametrize("max_buffered_rows", [10**6, 100])
def test_metrics_equal_sklearn(cli, train_model, tmp_path, monkeypatch, max_buffered_rows):
    monkeypatch.setattr(evaluation, "_MAX_BUFFERED_ROWS", max_buffered_rows)
    flags = "--keep", "class", "--metrics", tmp_path / "m.json"
    rows = parse_predictions(cli("predict", train_model(), *flags, stdin=TEST_CSV))
    actual, predicted = ([row[name] == "yes" for row in rows] for name in ("class", "prediction"))
    metrics = json.loads((tmp_path / "m.json").read_text())["metrics"]
    assert metrics["ap"] == pytest.approx(
        average_precision_score(actual, [float(row["score"]) for row in rows])
    )
    assert metrics["f1"] == pytest.approx(f1_score(actual, predicted))


def test_unknown_label_fails_metrics_but_not_predictions(cli, train_model, tmp_path):
    model_path, content = train_model(), TEST_CSV.replace(b"yes", b"yes.")
    assert len(parse_predictions(cli("predict", model_path, stdin=content))) == 360
    result = cli("predict", model_path, "--metrics", tmp_path / "m.json", stdin=content)
    assert (result.status, (tmp_path / "m.json").exists()) == (1, False)
    assert '"yes."' in result.err


def test_drift_failure_names_column_and_preserves_output(cli, train_model, tmp_path):
    model_path, drifted = train_model(), make_blobs((300, 60), gap=3, seed=1)
    drifted.x.raw[:, 2] += 2
    (output_path := tmp_path / "out.csv").write_text("old")
    result = cli(
        "predict", model_path, "--max-drift", "0.2", "-o", output_path, stdin=format_csv(drifted)
    )
    assert (result.status, output_path.read_text()) == (3, "old")
    assert "1 column drifted" in result.err and '"x3"' in result.err
    result = cli("predict", model_path, "--max-drift", "0.2", "-o", output_path, stdin=TEST_CSV)
    assert result.status == 0


def test_unseen_category_is_scored_and_counted(cli, train_model, samples):
    content = (samples / "credit.csv").read_bytes()
    result = cli("predict", train_model(content), stdin=content.replace(b"education", b"travel", 3))
    assert len(parse_predictions(result)) == 1000
    assert '3 rows had a category in "purpose"' in result.err


def test_decimal_comma_model_never_reads_point_as_thousands_separator(cli, train_model):
    lines = [f"{i * 37 % 100 / 10 + 0.05:.2f};{int(i * 37 % 100 >= 80)}" for i in range(100)]
    model_path = train_model("\n".join(["x;class", *lines]).replace(".", ",").encode())
    for content in b'id,x\na,"1,251"\n', b"id;x\na;1.251\n", b"x\n1.251\n":
        result = cli("predict", model_path, stdin=content)
        assert (result.status, "--decimal" in result.err) == (1, True)
    for content, flags in (b"id;x\na;1,251\n", ()), (b"id;x\na;1.251\n", ("--decimal", ".")):
        rows = parse_predictions(cli("predict", model_path, *flags, stdin=content))
        assert rows[0]["prediction"] == "0"
    for cells in [1.251], [1.251, "?"], [Decimal("1.251"), None]:
        frame = pd.DataFrame({"x": cells}, dtype=object)
        assert rarefit.load(model_path).predict(frame)[0] == 0


def test_weka_csv_export_scores_equal_arff_scores(cli, tmp_path):
    categories = ["'used car'", r"'owner\'s share'", r"'over\t50\%'", "plain"]
    rows = "".join(
        f"{index % 7},{categories[index % 4]},{categories[index % 4 == 1]}\n" for index in range(80)
    )
    arff_path, csv_path, model_path = (tmp_path / name for name in ("a.arff", "a.csv", "model"))
    arff_path.write_text(
        f"@relation r\n@attribute size numeric\n@attribute 'the use' {{{','.join(categories)}}}\n"
        f"@attribute class {{{','.join(categories[:2])}}}\n@data\n{rows}"
    )
    csv_path.write_text(f"size,'the use',class\n{rows}")
    for train_path in arff_path, csv_path:
        cli("train", train_path, "-m", "nb", "-o", model_path)
        results = [cli("predict", model_path, path, "-q") for path in (arff_path, csv_path)]
        assert results[0].out == results[1].out
        assert results[0].out.count("owner") == 20
        assert results[0].err == results[1].err == ""
