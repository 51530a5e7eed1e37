"""Saved models and score files in `compare`."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score
from synthetic_payments import make_payments, write_csv

import rarefit

pytestmark = pytest.mark.slow

TRAINING_ROWS, RECENT_ROWS = make_payments(2000, 0), make_payments(2000, 1)
IS_FRAUD = RECENT_ROWS["fraud"] == "yes"


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    # The method, the training rows and the ignored column of each model.
    specs = {
        "good": ("logistic", TRAINING_ROWS, None),
        "similar": ("logistic", TRAINING_ROWS[20:], None),
        "poor": ("logistic", TRAINING_ROWS, "signal"),
        "partly-leaked": ("cart", pd.concat([TRAINING_ROWS, RECENT_ROWS[:1200]]), None),
        "leaked": ("cart", RECENT_ROWS, None),
    }
    for name, (method, rows, ignore) in specs.items():
        classifier = rarefit.Classifier(method, ignore=ignore, optimize="f1")
        classifier.fit(rows.drop(columns="fraud"), rows["fraud"]).save(directory / f"{name}.joblib")
    return directory


@pytest.fixture
def run_compare(cli, model_directory, tmp_path, monkeypatch):
    """Run `compare` beside the models, recent.csv and scores.csv. Return its JSON and stderr."""
    shutil.copytree(model_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    write_csv(RECENT_ROWS, "recent.csv")
    assert cli("predict", "good.joblib", "recent.csv", "-o", "scores.csv").status == 0

    def run_command(arguments, status=0):
        outcome = cli("compare", *arguments.split(), "--json")
        assert outcome.status == status, outcome.err
        return json.loads(outcome.out or "{}"), outcome.err

    return run_command


def test_delayed_labels_are_joined_by_id(run_compare):
    labels = RECENT_ROWS[["payment_id", "fraud"]][300:].sample(frac=1, random_state=0)
    write_csv(pd.concat([labels, make_payments(40, 2)[["payment_id", "fraud"]]]), "labels.csv")
    output, stderr = run_compare(
        "labels.csv --scores scores.csv --predictions rows.csv --report r.html"
    )
    (result,), scores = output["results"], pd.read_csv("scores.csv")[300:]
    assert result["method"] == "scores.csv"
    counts = result["matched"], result["unmatched_labels"], result["unmatched_scores"]
    assert counts == (1700, 40, 300)
    assert "40 rows with a label and no score, and 300 rows in scores.csv" in stderr
    expected_ap = average_precision_score(IS_FRAUD[300:], scores["score"])
    expected_f1 = f1_score(IS_FRAUD[300:], scores["prediction"] == "yes")
    assert result["metrics"]["ap"] == pytest.approx(expected_ap)
    assert result["metrics"]["f1"] == pytest.approx(expected_f1)
    rows = pd.read_csv("rows.csv").merge(scores, on="payment_id")
    assert len(rows) == 1700 and np.allclose(rows["score_x"], rows["score_y"])


@pytest.mark.parametrize("path", ["scores.csv", "recent.csv"])
def test_duplicate_id_is_rejected(run_compare, path):
    table = pd.read_csv(path)
    write_csv(pd.concat([table, table[5:7]]), path)
    _, stderr = run_compare("recent.csv --scores scores.csv", status=1)
    assert f'{path} line 2002 repeats the id "P1-00005" of line 7. Likewise 1 more id.' in stderr


def test_composite_key_matches_across_number_formats(run_compare):
    scores = pd.read_csv("scores.csv")[["score"]]
    days, numbers = RECENT_ROWS.index // 50, RECENT_ROWS.index % 50
    write_csv(scores.assign(day=days, n=numbers.map("{:03}".format)), "scores.csv")
    write_csv(RECENT_ROWS[["fraud"]].assign(day=days * 1.0, n=numbers)[::-1], "labels.csv")
    assert "--id" in run_compare("labels.csv -t fraud --scores scores.csv", status=1)[1]
    output, _ = run_compare("labels.csv -t fraud --scores scores.csv --id day --id n")
    (result,) = output["results"]
    expected_ap = average_precision_score(IS_FRAUD, scores["score"])
    assert result["metrics"]["ap"] == pytest.approx(expected_ap)


def test_positive_class_comes_from_scores_when_it_is_the_majority(run_compare):
    reviewed_rows = RECENT_ROWS[IS_FRAUD | (RECENT_ROWS.index % 40 == 0)]
    write_csv(reviewed_rows[["payment_id", "fraud"]], "labels.csv")
    output, _ = run_compare("labels.csv --scores scores.csv")
    assert output["datasets"][0]["positive"] == "yes"
    assert output["results"][0]["metrics"]["auc"] > 0.7


@pytest.mark.parametrize(
    ("corrupt_scores", "expected_message"),
    [
        (lambda frame: frame.drop(columns="payment_id"), "no id in common"),
        (
            lambda frame: frame.assign(payment_id="x" + frame["payment_id"]),
            'no "payment_id" of a labeled row',
        ),
        (lambda frame: frame.drop(columns="score"), 'no column named "score"'),
        (lambda frame: frame.assign(score=frame["score"] * 100), "is not a score from 0 to 1"),
        (lambda frame: frame.assign(prediction="maybe"), 'is not one of "no", "yes"'),
    ],
)
def test_invalid_score_file_is_rejected(run_compare, corrupt_scores, expected_message):
    write_csv(corrupt_scores(pd.read_csv("scores.csv")), "scores.csv")
    assert expected_message in run_compare("recent.csv --scores scores.csv", status=1)[1]


def test_saved_models_are_evaluated_on_all_rows_with_segments_and_costs(run_compare):
    output, _ = run_compare("recent.csv -m poor.joblib -m good.joblib --by region --cost amount:5")
    assert [result["method"] for result in output["results"]] == ["poor.joblib", "good.joblib"]
    is_east = RECENT_ROWS["region"] == "east"
    for result in output["results"]:
        model = rarefit.load(result["method"])
        scores, is_alert = model.positive_score(RECENT_ROWS), model.predict(RECENT_ROWS) == "yes"
        assert result["metrics"]["ap"] == pytest.approx(average_precision_score(IS_FRAUD, scores))
        false_negative_cost = RECENT_ROWS["amount"][IS_FRAUD & ~is_alert].sum()
        false_positive_cost = 5 * (is_alert & ~IS_FRAUD).sum()
        assert result["cost"]["model"] == pytest.approx(false_negative_cost + false_positive_cost)
        expected_f1 = f1_score(IS_FRAUD[is_east], is_alert[is_east])
        assert result["segments"][0]["metrics"]["f1"] == pytest.approx(expected_f1)
    (test,) = output["tests"]
    assert (test["best"], test["test"], test["significant"]) == ("good.joblib", "jackknife_t", True)


@pytest.mark.parametrize(
    ("incumbent", "challenger", "is_replaced"),
    [
        ("poor", "good", True),
        ("good", "poor", False),
        ("good", "similar", False),
        ("similar", "good", False),
        ("good", "partly-leaked", False),
        ("poor", "leaked", False),
        ("leaked", "good", False),
    ],
)
def test_only_a_significantly_better_model_replaces_the_incumbent(
    run_compare, tmp_path, incumbent, challenger, is_replaced
):
    path, challenger_path = tmp_path / f"{incumbent}.joblib", tmp_path / f"{challenger}.joblib"
    original_mtime = path.stat().st_mtime_ns
    output, _ = run_compare(
        f"recent.csv -m {path.name} -m {challenger_path.name} --save-best ./{path.name}"
    )
    assert output["save_best"]["written"] == is_replaced
    assert (path.read_bytes() == challenger_path.read_bytes()) == is_replaced
    assert (path.stat().st_mtime_ns != original_mtime) == is_replaced


def test_training_rows_of_one_model_are_excluded_for_all(run_compare):
    output, stderr = run_compare("recent.csv -m good.joblib -m partly-leaked.joblib")
    assert "1,200 rows that partly-leaked.joblib was trained on" in stderr
    for result in output["results"]:
        scores = rarefit.load(result["method"]).positive_score(RECENT_ROWS[1200:])
        expected_ap = average_precision_score(IS_FRAUD[1200:], scores)
        assert result["metrics"]["ap"] == pytest.approx(expected_ap)
    output, _ = run_compare("recent.csv -m leaked.joblib", status=1)
    assert output["results"][0]["status"] == "left out"


def test_methods_models_and_scores_share_folds(run_compare):
    output, _ = run_compare(
        "recent.csv -m poor.joblib -m logistic -m good.joblib --scores scores.csv --by region"
        " --cost amount:5 --report r.html -o folds.csv"
    )
    results = output["results"]
    assert [result["kind"] for result in results] == ["model", "method", "model", "scores"]
    folds = pd.read_csv("folds.csv").pivot(index="fold", columns="method", values="ap")
    assert len(folds) == 5 and np.allclose(folds["good.joblib"], folds["scores.csv"], atol=1e-3)
    assert results[1]["cost"]["model"] < results[2]["cost"]["model"]
    run_compare("recent.csv -m poor.joblib -m logistic --save-best poor.joblib")
    assert rarefit.load("poor.joblib").metadata.source == "recent.csv"


def test_weights_costs_and_segments_are_read_from_the_test_file(run_compare):
    weights = RECENT_ROWS.index % 3
    write_csv(TRAINING_ROWS.assign(w=1), "training.csv")
    write_csv(RECENT_ROWS.assign(w=weights), "recent.csv")
    output, _ = run_compare(
        "training.csv -t fraud --test recent.csv -m logistic -m good.joblib --weight w"
        " --cost amount:5 --by region"
    )
    method_result, model_result = output["results"]
    scores = rarefit.load("good.joblib").positive_score(RECENT_ROWS)
    expected_ap = average_precision_score(IS_FRAUD, scores, sample_weight=weights)
    assert model_result["metrics"]["ap"] == pytest.approx(expected_ap)
    expected_cost = (RECENT_ROWS["amount"] * weights)[IS_FRAUD].sum()
    assert method_result["cost"]["no_alarms"] == pytest.approx(expected_cost)
    expected_row_count = ((RECENT_ROWS["region"] == "east") & (weights > 0)).sum()
    assert method_result["segments"][0]["rows"] == expected_row_count


@pytest.mark.parametrize(
    ("options", "status", "expected_message"),
    [
        ("-m good.joblib -m poor.joblib --save-best poor.joblib", 2, "is an input"),
        ("-m good.joblib --save-best good.joblib -o good.joblib --to csv", 2, "two outputs"),
        ("-m good.joblib --folds 3", 2, "nothing to split"),
        ("-m good.joblib --positive no", 2, 'not trained to find "no"'),
        ("-m absent.joblib", 1, "cannot read the model"),
        ("--scores scores.csv --save-best m.joblib", 2, "scores are neither"),
    ],
)
def test_invalid_options_are_rejected(run_compare, options, status, expected_message):
    assert expected_message in run_compare(f"recent.csv {options}", status)[1]


def test_boolean_labels_match_yes_no_predictions(run_compare):
    write_csv(RECENT_ROWS.assign(fraud=IS_FRAUD), "recent.csv")
    output, _ = run_compare("recent.csv -m good.joblib --scores scores.csv")
    model_result, scores_result = output["results"]
    assert model_result["confusion"] == scores_result["confusion"]
    output, _ = run_compare("recent.csv --scores scores.csv")
    assert sum(output["results"][0]["confusion"][1]) == IS_FRAUD.sum()


def test_weighted_model_is_evaluated_with_its_weight_column(run_compare, cli):
    training_rows, weighted_rows = (
        rows.assign(n=(rows["fraud"] == "no") * 0.0004 + 0.0001)
        for rows in (TRAINING_ROWS, RECENT_ROWS)
    )
    options = "-m", "logistic", "--weight", "n", "--optimize", "f1", "-o", "weighted.joblib"
    stderr = cli("train", write_csv(training_rows, "training.csv"), *options).err
    assert 'Weights, not used as a feature: "n"' in stderr
    assert "actual no" in stderr and not re.search(r"actual \w+ +0 ", stderr)  # not rounded to 0
    scores = rarefit.load("weighted.joblib").positive_score(RECENT_ROWS)
    for rows, weights in [
        (weighted_rows, weighted_rows["n"]),
        (weighted_rows.assign(n=None), None),
        (RECENT_ROWS, None),
    ]:
        expected = pytest.approx(average_precision_score(IS_FRAUD, scores, sample_weight=weights))
        output, _ = run_compare(f"{write_csv(rows, 'new.csv')} -m weighted.joblib")
        outcome = cli("predict", "weighted.joblib", "new.csv", "-o", "s.csv", "--metrics", "-")
        assert output["results"][0]["metrics"]["ap"] == expected
        assert json.loads(outcome.out)["metrics"]["ap"] == expected


def test_class_mismatch_error_names_the_second_model(run_compare):
    labels = TRAINING_ROWS["fraud"].where(TRAINING_ROWS["region"] != "north", "unsure")
    classifier = rarefit.Classifier("nb", feature="region")
    classifier.fit(TRAINING_ROWS.drop(columns="fraud"), labels).save("multiclass.joblib")
    write_csv(RECENT_ROWS.assign(fraud=labels), "multiclass.csv")
    _, stderr = run_compare("multiclass.csv -m multiclass.joblib -m good.joblib", status=1)
    assert "good.joblib has the classes" in stderr
