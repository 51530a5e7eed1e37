"""A broken input fails the run, and the drift report is still written."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic_payments import make_payments

import rarefit
from rarefit.engine.methods.spec import MethodSpec
from rarefit.io import reader
from rarefit.workflows.predict import workflow


def make_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=row_count).round(3)
    return pd.DataFrame(
        {
            "size": size,
            "partial": np.where(
                rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count).round(3)
            ),
            "sparse": np.where(
                rng.random(row_count) < 0.8, np.nan, rng.normal(size=row_count).round(3)
            ),
            "fixed": 1.5,
            "town": [f"town {code}" for code in rng.integers(60, size=row_count)],
            "class": np.where(size + rng.normal(size=row_count) / 2 > 1.3, "yes", "no"),
        }
    )


@pytest.fixture
def predict(cli, tmp_path):
    table = make_frame(2000, 0).to_csv(index=False).encode()
    assert cli("train", "-m", "logistic", "-o", tmp_path / "model", stdin=table).status == 0

    def run_predict(batch, *options):
        rows = batch.to_csv(index=False).encode()
        outcome = cli(
            "predict", tmp_path / "model", "--drift", tmp_path / "d", *options, stdin=rows
        )
        return outcome, json.loads((tmp_path / "d").read_text())

    return run_predict


@pytest.mark.parametrize(
    ("column", "cells", "state"),
    [
        ("size", np.nan, "missing"),
        ("town", "Ys", "unknown"),
        ("town", ["Ys", ""] * 100, "missing or"),
    ],
)
def test_empty_column_fails_the_run_unless_allowed(predict, tmp_path, column, cells, state):
    (output := tmp_path / "out.csv").write_text("old")
    batch = make_frame(200, 1).assign(**{column: cells})
    outcome, report = predict(batch, "-o", output)
    assert (outcome.status, output.read_text()) == (3, "old")
    assert f'"{column}" is {state}' in outcome.err and f'--allow-blank "{column}"' in outcome.err
    assert next(iter(report["drift"])) == column
    assert predict(batch, "--allow-blank", column.upper(), "--max-drift", 0.25)[0].status == 0
    assert predict(batch, "--allow-blank", "partial")[0].status == 3
    assert predict(batch[:199])[0].status == 0


def test_sparse_or_unused_training_columns_may_be_missing(predict):
    outcome, _ = predict(make_frame(300, 1).assign(sparse=np.nan, fixed=np.nan), "--quiet")
    assert (outcome.status, outcome.err) == (0, "")


def test_mostly_missing_column_logs_a_warning(predict):
    batch = make_frame(300, 1)
    batch.loc[30:, "size"] = np.nan
    outcome, _ = predict(batch, "--quiet")
    assert outcome.status == 0 and '"size" is missing in 90% of the rows, against 0%' in outcome.err


def test_doubled_missing_rate_is_drift(predict):
    batch = make_frame(2000, 1)
    assert predict(batch, "--max-drift", 0.05)[0].status == 0
    batch.loc[::4, "partial"] = np.nan
    outcome, report = predict(batch, "--max-drift", 0.25)
    training_rate, batch_rate = (
        make_frame(2000, 0)["partial"].isna().mean(),
        batch["partial"].isna().mean(),
    )
    assert (outcome.status, report["rows"]) == (3, 2000)
    assert report["blank"]["partial"] == pytest.approx(
        {"training": training_rate, "batch": batch_rate}
    )
    standard_error = np.sqrt(
        (training_rate + batch_rate) / 2 * (1 - (training_rate + batch_rate) / 2) * 2 / 2000
    )
    assert report["drift"]["partial"] == pytest.approx(
        2 * (batch_rate - training_rate - 3.09 * standard_error)
    )


def test_renaming_a_few_of_many_categories_is_drift(predict):
    rarest = make_frame(2000, 0)["town"].value_counts().index[-5:]
    batch = make_frame(2000, 1).replace({name: name.replace("town", "city") for name in rarest})
    outcome, report = predict(batch, "--max-drift", 0.25)
    assert outcome.status == 3 and "1 column drifted" in outcome.err
    assert report["unknown"]["town"]["batch"] == batch["town"].str.contains("city").mean()


@pytest.fixture(scope="module")
def payments():
    """Training rows and labels, a batch like them, and one that is twice as often risky."""
    rows, batch = make_payments(3000, 0), make_payments(3000, 1).drop(columns="fraud")
    return rows, rows.pop("fraud"), batch, batch.assign(signal=batch["signal"] + 0.38)


def test_doubled_alert_rate_warns_and_fails_the_gate(cli, payments, tmp_path, caplog):
    rows, labels, batch, risky_batch = payments
    classifier = rarefit.Classifier("logistic", capacity="5%").fit(rows, labels)
    classifier.save(model := tmp_path / "model")

    def run_predict(batch, *options):
        return cli("predict", model, "-q", *options, stdin=batch.to_csv(index=False).encode())

    result = run_predict(batch, "--max-drift", 0.05)
    assert (result.status, result.err) == (0, "")
    assert "but the model's capacity is 5%" in run_predict(risky_batch).err
    assert not run_predict(risky_batch[:60]).err + run_predict(risky_batch, "--threshold", 0.1).err

    result = run_predict(risky_batch, "--max-drift", 0.25, "--drift", tmp_path / "drift")
    assert result.status == 3 and "error: the predicted positive rate drifted" in result.err
    report = json.loads((tmp_path / "drift").read_text())
    assert report["positive_rate"]["training"] == pytest.approx(0.05, abs=0.001)
    assert report["positive_rate"]["batch"] == result.out.count(",yes,") / len(batch)
    caplog.clear()
    assert report == classifier.compute_drift(risky_batch)
    for predictor in classifier, rarefit.load(model):
        predictor.predict(batch)
        predictor.predict(risky_batch)
    assert caplog.text.count("capacity is 5%") == 2

    assert run_predict(batch, "--threshold", 0.1, "--drift", tmp_path / "drift").status == 0
    rates = json.loads((tmp_path / "drift").read_text())["positive_rate"]
    assert rates["training"] == pytest.approx(rates["batch"], rel=0.15) and rates["batch"] > 0.15


def test_pipe_warns_about_capacity_before_its_end(cli, payments, tmp_path, monkeypatch):
    rows, labels, batch, risky_batch = payments
    rarefit.Classifier("logistic", capacity="10%").fit(rows, labels).save(tmp_path / "model")

    def stream_small_blocks(*arguments, **options):
        for table in reader.stream_table(*arguments, **options):
            yield from map(table.take, np.array_split(np.arange(len(table)), len(table) // 150 + 1))

    monkeypatch.setattr(workflow, "stream_table", stream_small_blocks)
    risky_batch = risky_batch.assign(signal=risky_batch["signal"] + 0.2)
    stream = pd.concat([batch, risky_batch, batch, batch]).to_csv(index=False).encode()
    result = cli("predict", tmp_path / "model", "-q", stdin=stream)
    assert result.err.count("warning") == result.err.count("of the last") == 1


def test_score_reference_refits_few_members(payments, monkeypatch):
    rows, labels, batch, _ = payments
    classifier, member_counts, fit = (
        rarefit.Classifier("rdpvr").fit(rows, labels),
        [],
        MethodSpec.fit,
    )

    def record_fit(*arguments):
        result = fit(*arguments)
        member_counts.append(result.member_count)
        return result

    monkeypatch.setattr(MethodSpec, "fit", record_fit)
    assert classifier.compute_drift(batch)["score_drift"] < 0.05
    assert member_counts == [41, 41]


@pytest.mark.parametrize("method", ["forest,trees=20", "rdpvr,subsets=20", "cart,depth=3"])
def test_only_shifted_scores_drift_although_the_model_overfits(payments, method):
    rows, labels, batch, _ = payments
    classifier = rarefit.Classifier(method).fit(rows, labels)
    for clean_batch in batch, batch[:100], rows:
        report = classifier.compute_drift(clean_batch)
        assert report["score_drift"] < 0.05 and report["positive_rate"]["drift"] < 0.1
    assert classifier.compute_drift(batch.assign(signal=batch["signal"] + 1))["score_drift"] > 0.25


def test_model_without_score_reference_reports_null_and_warns(cli, tmp_path):
    directory = Path(__file__).parents[2] / "models" / "released"
    options = "--drift", tmp_path / "drift", "--max-drift", 1
    result = cli("predict", directory / "2-student.joblib", directory / "new.csv", *options)
    assert result.status == 0 and "the drift of its scores is not checked" in result.err
    report = json.loads((tmp_path / "drift").read_text())
    assert report["score_drift"] is None and 0 < report["positive_rate"]["training"] < 1
