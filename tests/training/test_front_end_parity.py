"""`train`, `Classifier.fit` and `compare` produce the same model from the same rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import traps
from sklearn.inspection import permutation_importance
from sklearn.metrics import average_precision_score, get_scorer, log_loss, roc_auc_score

import rarefit

pytestmark = pytest.mark.slow

AUTO, RDPVR, LOGISTIC = "auto,rounds=1", "rdpvr,subsets=9", "none:logistic"


def make_visits():
    """Return dated training and test frames in which clients repeat."""
    return traps.make_client_visits(np.random.default_rng(0), 900)


def make_multiclass_frames():
    frames = traps.make_iid_rows(np.random.default_rng(0), 600, 0.3), make_visits()[1]
    return [frame.assign(bad=np.where(frame.bad, 10, (frame.heat > 1) * 7 + 2)) for frame in frames]


def assert_same_model(cli, path, test, method, flags=(), **keywords):
    model_paths = [path.with_name(name) for name in ("train", "compare", "classifier")]
    train_path, compare_path, classifier_path = model_paths
    flags = "-m", method, "-t", "bad", "--seed", 3, *flags
    assert cli("train", path, "-o", train_path, *flags).status == 0
    assert cli("compare", path, "--holdout", 0.3, "--save-best", compare_path, *flags).status == 0
    frame = rarefit.read(path)
    classifier = rarefit.Classifier(method, 3, **keywords).fit(frame.drop(columns="bad"), frame.bad)
    classifier.save(classifier_path)
    expected, *models = map(rarefit.load, model_paths)
    for model in models:
        np.testing.assert_array_equal(model.predict_proba(test), expected.predict_proba(test))
        assert (model.threshold_, model.estimate_) == (expected.threshold_, expected.estimate_)


@pytest.mark.parametrize("method", [AUTO, RDPVR, "smote:nb", LOGISTIC])
def test_parity_on_dated_rows_with_entities(cli, tmp_path, method):
    train, test = make_visits()
    train.to_csv(path := tmp_path / "train.csv", index=False)
    assert_same_model(cli, path, test, method, ["--min-recall", 0.7], min_recall=0.7)


@pytest.mark.parametrize("method", [AUTO, RDPVR])
def test_parity_on_numeric_labels(cli, tmp_path, method):
    train, test = make_multiclass_frames()
    train.to_csv(path := tmp_path / "train.csv", index=False)
    assert_same_model(cli, path, test, method)


@pytest.mark.parametrize("method", [AUTO, LOGISTIC])
def test_parity_on_resampled_file(cli, tmp_path, method):
    train, test = make_visits()
    train_path, resampled_path = tmp_path / "train.csv", tmp_path / "resampled.csv"
    train.drop(columns="client").to_csv(train_path, index=False)
    cli("resample", train_path, "-t", "bad", "-o", resampled_path, "--provenance")
    assert_same_model(cli, resampled_path, test, method)


def test_compare_evaluates_the_model_that_it_saves(cli, tmp_path):
    train, test = make_visits()
    train.to_csv(train_path := tmp_path / "train.csv", index=False)
    test.to_csv(test_path := tmp_path / "test.csv", index=False)
    model_path, predictions_path = tmp_path / "model.joblib", tmp_path / "predictions.csv"
    outputs = "--save-best", model_path, "--predictions", predictions_path
    result = cli("compare", train_path, "--test", test_path, "-t", "bad", "-m", "rdpvr", *outputs)
    assert '"visited" is a time column, but --test determines' in result.err
    expected = rarefit.load(model_path).positive_score(test)
    np.testing.assert_allclose(pd.read_csv(predictions_path).score, expected, atol=1e-6)


@pytest.mark.parametrize("labels", [("ok", "fraud"), ("no", "yes"), (1, 0)])
def test_loaded_model_works_with_scikit_learn_tools(tmp_path, labels):
    train, test = (traps.make_iid_rows(np.random.default_rng(seed), 1500) for seed in (0, 1))
    y_train, y_test = (
        pd.Series(np.array(labels)[frame.pop("bad")], name="y") for frame in (train, test)
    )
    classifier = rarefit.Classifier(LOGISTIC).fit(train, y_train)
    classifier.save(tmp_path / "model.joblib")
    model = rarefit.load(tmp_path / "model.joblib")
    assert model.classes_.tolist() == list(labels)
    is_rare, scores = y_test == labels[1], model.predict_proba(test)[:, 1]
    unpickled = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(unpickled.positive_score(test), scores)
    model = model if labels == ("no", "yes") else model.to_sklearn()
    expected_metrics = {
        "roc_auc": roc_auc_score(is_rare, scores),
        "neg_log_loss": -log_loss(is_rare, scores),
    }
    if labels == (1, 0):
        expected_metrics["average_precision"] = average_precision_score(y_test, 1 - scores)
    for name, expected in expected_metrics.items():
        assert get_scorer(name)(model, test, y_test) == pytest.approx(expected)
    importance = permutation_importance(model, test, y_test, scoring="roc_auc", n_repeats=1)
    assert importance.importances_mean.argmax() == model.feature_importances_.argmax() == 0
