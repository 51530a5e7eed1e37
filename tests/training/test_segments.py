import io
import json

import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, precision_score, recall_score
from synthetic_payments import make_payments, write_csv

import rarefit
from rarefit.training.segments import MISSING_SEGMENT

TRAIN, TEST = make_payments(3000, 0), make_payments(3000, 1)


@pytest.fixture
def training_run(cli, tmp_path):
    """The result of `train --by region --by amount --json`, and the model's path."""
    train_path, model_path = write_csv(TRAIN, tmp_path / "train.csv"), tmp_path / "model"
    options = "-m", "logistic", "--optimize", "f1", "--by", "region", "--by", "amount", "--json"
    return cli("train", train_path, "-o", model_path, *options), model_path


def test_train_reports_segments_and_flags_the_weak_one(training_run):
    result, model_path = training_run
    segments = json.loads(result.out)["estimate"]["segments"]
    regions, amount_bins = segments[:3], segments[3:]
    fraud_counts = TRAIN[TRAIN["fraud"] == "yes"]["region"].value_counts().to_dict()
    assert {region["value"]: sum(region["confusion"][1]) for region in regions} == fraud_counts
    assert [region["value"] for region in regions if region["weak"]] == ["north"]
    assert 'clearly lower than overall where "region" is "north"' in result.err
    assert len(amount_bins) == 5
    for amount_bin in amount_bins:
        low, high = map(float, amount_bin["value"].split(" to "))
        assert TRAIN["amount"].between(low, high).sum() == amount_bin["rows"]
    classifier = rarefit.Classifier("logistic", optimize="f1", by=["region", "amount"])
    classifier.fit(TRAIN.drop(columns="fraud"), TRAIN["fraud"])
    expected_segments = rarefit.load(model_path).estimate_["segments"]
    assert classifier.estimate_["segments"][:3] == expected_segments[:3]


def test_predict_matches_scikit_learn_in_each_segment(training_run, cli, tmp_path):
    _, model_path = training_run
    test = TEST.assign(shop=["a", "b", None] * 1000)
    test.loc[::7, "fraud"] = None
    test_path, metrics_path = write_csv(test, tmp_path / "test.csv"), tmp_path / "metrics.json"
    result = cli("predict", model_path, test_path, "--metrics", metrics_path, "--by", "shop")
    test = test.join(pd.read_csv(io.StringIO(result.out))[["prediction", "score"]])
    shops = test.dropna(subset="fraud").fillna(MISSING_SEGMENT).groupby("shop")
    segments = json.loads(metrics_path.read_text())["segments"]
    assert [segment["value"] for segment in segments] == ["a", "b", "(blank)"]
    for segment in segments:
        rows = shops.get_group(segment["value"])
        actual, predicted = rows["fraud"] == "yes", rows["prediction"] == "yes"
        assert segment["rows"] == len(rows)
        expected = {
            "recall": recall_score(actual, predicted),
            "precision": precision_score(actual, predicted),
            "ap": average_precision_score(actual, rows["score"]),
        }
        metrics = {name: segment["metrics"][name] for name in expected}
        assert metrics == pytest.approx(expected, 1e-3)
        binomial = binomtest(int((actual & predicted).sum()), int(actual.sum()))
        wilson = binomial.proportion_ci(0.95, "wilson")
        low, high = segment["intervals"]["recall"]
        assert (low, high) == pytest.approx(tuple(wilson), abs=0.03)
        assert low <= wilson.low + 1e-3 and high >= wilson.high - 1e-3
    assert cli("predict", model_path, test_path, "--by", "shop").status == 2


def test_infrequent_values_are_pooled(training_run, cli, tmp_path):
    _, model_path = training_run
    test_path = write_csv(TEST, tmp_path / "test.csv")
    options = "--metrics", "-", "-o", "/dev/null", "--by", "payment_id"
    segments = json.loads(cli("predict", model_path, test_path, *options).out)["segments"]
    assert (len(segments), segments[-1]["value"], segments[-1]["rows"]) == (61, "(others)", 2940)


def test_small_weighted_segment_has_positive_average_precision():
    frame = TRAIN.assign(shop=TRAIN.index % 150, count=(TRAIN["fraud"] == "no") * 9 + 1)[:450]
    classifier = rarefit.Classifier("logistic", weight="count", by="shop", categorical="shop")
    segments = classifier.fit(frame.drop(columns="fraud"), frame["fraud"]).estimate_["segments"]
    two_class_segments = [segment for segment in segments if all(map(sum, segment["confusion"]))]
    assert len(two_class_segments) > 5
    assert all((segment["metrics"]["ap"] or 0) > 0 for segment in two_class_segments)
