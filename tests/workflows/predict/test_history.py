"""`predict --history`: the point-in-time guarantee, and the other options beside it."""

import io
import json
import select
import subprocess

import pandas as pd
import pytest

import rarefit


@pytest.fixture(scope="module")
def workspace(samples, tmp_path_factory):
    """A directory with a model, its training rows, and the next week with and without labels."""
    directory = tmp_path_factory.mktemp("history")
    log = pd.read_csv(samples / "cards.csv")
    classifier = rarefit.Classifier("nb", entity=["card", "terminal"], label_delay="2d")
    classifier.fit(log.drop(columns="fraud"), log["fraud"]).save(directory / "model")
    log.to_csv(directory / "log.csv", index=False)
    week = pd.read_csv(samples / "week-outcomes.csv")
    week.to_csv(directory / "week.csv", index=False)
    week.drop(columns="fraud").to_csv(directory / "unlabeled.csv", index=False)
    return directory


@pytest.fixture
def predict(cli, workspace, monkeypatch):
    """Run `predict` on the model, and return its output with every derived feature."""
    monkeypatch.chdir(workspace)
    fields = rarefit.load("model").schema.derived_features
    keep = [f"--keep={field.name}" for field in fields]

    def run_predict(*arguments, stdin=b""):
        result = cli("predict", "model", *arguments, *keep, stdin=stdin)
        assert result.status == 0, result.err
        return pd.read_csv(io.BytesIO(result.data), index_col="payment_id")

    return run_predict


@pytest.fixture
def expected(predict):
    return predict("week.csv", "--history", "log.csv")


def test_scores_do_not_depend_on_order_later_rows_or_jobs(predict, expected, tmp_path):
    week = pd.read_csv("week.csv")
    week[:400].sample(frac=1, random_state=0).to_csv(tmp_path / "part.csv", index=False)
    actual = predict(tmp_path / "part.csv", "--history", "log.csv", "--jobs", "1")
    assert actual.sort_index().equals(expected[:400])


def test_labels_within_the_delay_do_not_affect_scores(predict, expected, tmp_path):
    week = pd.read_csv("week.csv", parse_dates=["time"])
    is_recent = week["time"] > week["time"].max() - pd.Timedelta(days=2)
    for mask, is_equal in (is_recent, True), (~is_recent, False):
        week.assign(fraud=week["fraud"].mask(mask, "yes")).to_csv(tmp_path / "w.csv", index=False)
        assert predict(tmp_path / "w.csv", "--history", "log.csv").equals(expected) == is_equal


def test_input_can_be_its_own_history(predict, expected):
    actual = predict("log.csv", "week.csv", "--history", "log.csv")
    assert actual[-len(expected) :].equals(expected)


def test_shared_rows_count_once_across_formats(predict, expected, tmp_path):
    rows = pd.concat(pd.read_csv(name, parse_dates=["time"]) for name in ("log.csv", "week.csv"))
    rows[2000:].astype({"amount": "float32"}).to_parquet(tmp_path / "all", row_group_size=500)
    actual = predict("unlabeled.csv", "--history", "log.csv", "--history", tmp_path / "all")
    assert actual.equals(expected)


def test_rejected_rows_are_not_history(predict, expected, tmp_path):
    week = pd.read_csv("week.csv")
    invalid_row = week[:1].assign(payment_id="invalid", amount="much")
    pd.concat([invalid_row, week]).to_csv(tmp_path / "w.csv", index=False)
    rejects_path = tmp_path / "rejects.csv"
    actual = predict(tmp_path / "w.csv", "--history", "log.csv", "--rejects", rejects_path)
    assert actual.equals(expected)
    assert pd.read_csv(rejects_path)["line"].tolist() == [2]


def test_top_explain_metrics_and_drift_work_with_a_renamed_target(predict, expected, tmp_path):
    pd.read_csv("week.csv").rename(columns={"fraud": "y"}).to_csv(tmp_path / "w.csv", index=False)
    reports = "--metrics", tmp_path / "metrics", "--drift", tmp_path / "drift", "--target", "y"
    actual = predict(tmp_path / "w.csv", "--history", "log.csv", "--top", 50, "--explain", *reports)
    assert actual["score"].tolist() == expected["score"].nlargest(50).tolist()
    assert actual["reason_1"].notna().any()
    assert json.loads((tmp_path / "metrics").read_text())["rows"] == len(expected)
    assert any(":" in name for name in json.loads((tmp_path / "drift").read_text())["drift"])


def test_headerless_and_empty_inputs(predict, expected, workspace):
    header, rows = (workspace / "week.csv").read_bytes().split(b"\n", 1)
    assert predict("-", "--no-header", "--history", "log.csv", stdin=rows).equals(expected)
    assert predict("-", "--history", "log.csv", stdin=header + b"\n").empty


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["week.csv"], 3, "Pass --history"),
        (["week.csv", "--history", "week.csv"], 3, "too short"),
        (["unlabeled.csv", "--history", "log.csv"], 3, 'the labels in "fraud" stop at'),
        (["unlabeled.csv", "--history", "log.csv", "--allow-blank", "fraud"], 0, "stop at"),
        (["week.csv", "--history", "log.csv", "--related", "log.csv"], 0, "none is used"),
        (["week.csv", "--history", "log.csv", "-o", "log.csv"], 2, "is an input"),
        (["-", "--history", "-"], 2, "standard input"),
    ],
)
def test_exit_status(cli, workspace, monkeypatch, arguments, status, message):
    monkeypatch.chdir(workspace)
    result = cli("predict", "model", *arguments)
    assert result.status == status and message in result.err
    assert bool(result.data) == (status == 0)


def test_slow_pipe_is_answered_row_by_row(cli, command, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    rows = (workspace / "week.csv").read_bytes().splitlines(True)
    lines = cli("predict", "model", "week.csv", "--history", "log.csv").data.splitlines(True)
    # The second history has copies of the piped rows, but not their labels.
    argv = [*command, "predict", "model", "--history", "log.csv", "--history", "unlabeled.csv"]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, bufsize=0) as child:
        for line_slice in slice(0, 2), slice(2, 3), slice(3, 300), slice(300, None):
            child.stdin.write(b"".join(rows[line_slice]))
            for line in lines[line_slice]:
                assert select.select([child.stdout], [], [], 60)[0]
                assert child.stdout.readline() == line
        child.stdin.close()
        assert child.wait(30) == 0
