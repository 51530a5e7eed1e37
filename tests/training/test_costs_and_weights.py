"""Alert capacity, per-row misclassification costs, and sample weights."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from synthetic_payments import make_payments, write_csv

import rarefit
from rarefit.errors import UsageError
from rarefit.training.threshold_config import ThresholdConfig

pytestmark = pytest.mark.slow

TRAIN, TEST = make_payments(4000, 0), make_payments(8000, 1)


@pytest.fixture
def train_and_predict(cli, tmp_path):
    """Return the JSON of `train`, and the output of `predict` as a data frame."""

    def run_commands(*options, train=TRAIN, test=TEST):
        model_path, train_path = tmp_path / "model.joblib", write_csv(train, tmp_path / "train.csv")
        training = cli("train", train_path, "-m", "logistic", "-o", model_path, "--json", *options)
        assert training.status == 0, training.err
        scoring = cli("predict", model_path, write_csv(test, tmp_path / "test.csv"))
        assert scoring.status == 0, scoring.err
        return json.loads(training.out), pd.read_csv(io.StringIO(scoring.out))

    return run_commands


def compute_total_cost(is_alert):
    """Return the cost on TEST, where a false negative costs its amount and a false positive 5."""
    is_fraud = TEST["fraud"] == "yes"
    return TEST["amount"][is_fraud & ~is_alert].sum() + 5 * (is_alert & ~is_fraud).sum()


@pytest.mark.parametrize(("method", "capacity"), [("logistic", "2%"), ("auto,rounds=1", "0.05")])
def test_capacity_is_met_on_new_rows(train_and_predict, method, capacity):
    _, output = train_and_predict("-m", method, "--capacity", capacity)
    expected_rate = ThresholdConfig(capacity=capacity).capacity_fraction
    assert (output["prediction"] == "yes").mean() == pytest.approx(expected_rate, rel=0.25)


def test_tied_scores_that_miss_the_capacity_fail_the_run(cli, tmp_path):
    train_path, model_path = write_csv(TRAIN, tmp_path / "train.csv"), tmp_path / "model.joblib"
    result = cli("train", train_path, "-m", "cart", "--capacity", "1%", "-o", model_path, "--quiet")
    assert result.status == 3 and "a capacity of 1%" in result.err and not model_path.exists()


@pytest.mark.parametrize("options", [(), ("--ignore", "amount")])
def test_cost_column_beats_every_fixed_threshold(train_and_predict, tmp_path, options):
    summary, output = train_and_predict("--cost", "amount:5", *options)
    assert summary["threshold"] is None and summary["calibrated"]
    assert np.allclose(output["threshold"], 5 / (TEST["amount"] + 5), atol=1e-6)
    is_alert = output["prediction"] == "yes"
    assert (is_alert == (output["score"] >= output["threshold"])).mean() > 0.999
    thresholds = output["score"].quantile(np.linspace(0, 1, 200))
    fixed_costs = [compute_total_cost(output["score"] >= threshold) for threshold in thresholds]
    assert compute_total_cost(is_alert) < 0.8 * min(fixed_costs)
    is_fraud, estimated_costs = TRAIN["fraud"] == "yes", summary["estimate"]["cost"]
    assert estimated_costs["no_alarms"] == pytest.approx(TRAIN["amount"][is_fraud].sum())
    assert estimated_costs["all_alarms"] == 5 * (~is_fraud).sum()
    assert (rarefit.load(tmp_path / "model.joblib").predict(TEST) == output["prediction"]).all()


def test_metrics_include_cost_and_threshold_overrides_it(train_and_predict, cli, tmp_path):
    _, output = train_and_predict("--cost", "amount:5")
    paths = tmp_path / "model.joblib", tmp_path / "test.csv"
    metrics = json.loads(cli("predict", *paths, "--metrics", "-", "-o", "/dev/null").out)
    expected_cost = compute_total_cost(output["prediction"] == "yes")
    assert metrics["cost"]["model"] == pytest.approx(expected_cost)
    output = pd.read_csv(io.StringIO(cli("predict", *paths, "--threshold", 0.3).out))
    assert ((output["prediction"] == "yes") == (output["score"] >= 0.3)).all()


def test_missing_and_non_positive_costs(train_and_predict, cli, tmp_path):
    test = TEST[:300].assign(amount=[np.nan, -5, 0] * 100)
    _, output = train_and_predict("--cost", "10:amount", "--ignore", "amount", test=test)
    median = TRAIN["amount"].median()
    expected_thresholds = [median / (median + 10), 0, 0]
    assert output["threshold"][:3].tolist() == pytest.approx(expected_thresholds, abs=1e-6)
    for batch, status in (test.assign(amount=np.nan), 3), (test.drop(columns="amount"), 1):
        result = cli("predict", tmp_path / "model.joblib", write_csv(batch, tmp_path / "test.csv"))
        assert result.status == status and '"amount"' in result.err


def test_weights_correct_for_an_undersampled_class(train_and_predict):
    sample = TRAIN[(TRAIN["fraud"] == "yes") | (TRAIN.index % 4 == 0)]
    train = sample.assign(row_weight=np.where(sample["fraud"] == "yes", 1, 4))
    options = "--weight", "row_weight", "--calibrate", "--estimate"
    summary, output = train_and_predict(*options, train=train)
    is_fraud = TEST["fraud"] == "yes"
    assert output["score"].mean() == pytest.approx(is_fraud.mean(), rel=0.15)
    assert np.sum(summary["estimate"]["confusion"]) == train["row_weight"].sum()
    test_ap = average_precision_score(is_fraud, output["score"])
    assert summary["estimate"]["metrics"]["ap"] == pytest.approx(test_ap, abs=0.07)
    x, y = train.drop(columns="fraud"), train["fraud"]
    column_model = rarefit.Classifier("logistic", calibrate=True, weight="row_weight").fit(x, y)
    array_model = rarefit.Classifier("logistic", calibrate=True)
    array_model.fit(x.drop(columns="row_weight"), y, sample_weight=train["row_weight"])
    for model in column_model, array_model:
        assert np.allclose(model.positive_score(TEST), output["score"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--capacity", "2"), 2, "such as 2%"),
        (("--capacity", "2%", "--optimize", "f1"), 2, "each choose the threshold"),
        (("--cost", "amount:5", "--min-recall", "0.5"), 2, "each choose the threshold"),
        (("--cost", "amont:5"), 1, 'Did you mean "amount"?'),
        (("--cost", "region:5"), 1, "a column of numbers"),
        (("--weight", "signal"), 1, 'in column "signal" is not a weight'),
        (("--weight", "region"), 1, "line 2"),
    ],
)
def test_invalid_options_are_explained(cli, tmp_path, options, status, message):
    train_path = write_csv(TRAIN[:300], tmp_path / "train.csv")
    result = cli("train", train_path, "-m", "nb", "-o", tmp_path / "model.joblib", *options)
    assert result.status == status and message in result.err


def test_costs_are_numbers_or_column_names():
    assert ThresholdConfig(cost="net: EUR:5").costs == ("net: EUR", 5)
    assert ThresholdConfig(cost="5:net: EUR").costs == (5, "net: EUR")
    for cost in "10", "1:2:3", "0:1", ":1", "1,5:1", "nan:1", "amount":
        with pytest.raises(UsageError):
            ThresholdConfig(cost=cost)


def test_classifier_reads_cost_column_from_frames_and_arrays():
    columns, y = ["signal", "amount"], TRAIN["fraud"]
    frame_model = rarefit.Classifier("logistic", cost="amount:5").fit(TRAIN[columns], y)
    array_model = rarefit.Classifier("logistic", cost="column_2:5")
    array_model.fit(TRAIN[columns].to_numpy(), y)
    scores = frame_model.positive_score(TEST)
    expected = scores * TEST["amount"] >= (1 - scores) * 5
    assert ((frame_model.predict(TEST) == "yes") == expected).all()
    assert (array_model.predict(TEST[columns].to_numpy()) == frame_model.predict(TEST)).all()
