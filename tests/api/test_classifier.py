import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic_datasets import make_blobs
from threadpoolctl import threadpool_info, threadpool_limits

import rarefit
from rarefit.training import trainer

FAST_METHOD = "rdpvr,subsets=25"


def get_expected_failures(estimator):
    threshold_reason = "a tuned threshold does not always pick the highest score"
    failures = {
        f"check_sample_weight_equivalence_on_{layout}_data": "a weighted row is drawn as one row"
        for layout in ("dense", "sparse")
    }
    return failures | (
        {"check_classifiers_train": threshold_reason} if estimator.method == "auto" else {}
    )


@parametrize_with_checks(
    [rarefit.Classifier(), rarefit.Classifier("rdpvr")],
    expected_failed_checks=get_expected_failures,
)
@pytest.mark.slow
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", [FAST_METHOD, "auto"])
def test_scores_equal_command_line(method, cli, samples, tmp_path):
    cli("train", samples / "credit.csv", "-m", method, "-o", tmp_path / "model")
    cli("predict", tmp_path / "model", samples / "credit.csv", "-o", tmp_path / "out.csv")
    predictions, frame = pd.read_csv(tmp_path / "out.csv"), rarefit.read(samples / "credit.csv")
    rows = frame.iloc[:, :-1]
    classifier = rarefit.Classifier(method).fit(rows, frame.iloc[:, -1])
    assert classifier.classes_.tolist() == ["bad", "good"]
    assert classifier.predict_proba(rows)[:, 0] == pytest.approx(predictions.score, abs=1e-6)
    assert classifier.predict(rows).tolist() == predictions.prediction.tolist()
    reordered = pd.read_csv(samples / "credit.csv").iloc[:, ::-1]
    assert rarefit.load(tmp_path / "model").predict_proba(reordered)[:, 1] == pytest.approx(
        predictions.score, abs=1e-6
    )


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, np.asarray, lambda frame: frame.to_numpy().tolist()]
)
def test_string_columns_and_missing_values(convert):
    y = np.arange(90) % 5 == 0
    frame = pd.DataFrame(
        {"plan": np.where(y, "None", "gold"), "age": np.arange(90.0) % 7}, dtype=object
    )
    frame.loc[1::10, "age"], frame.loc[2::10, "plan"] = np.nan, None
    assert cross_val_score(rarefit.Classifier(FAST_METHOD), convert(frame), y, cv=3).tolist() == [
        1,
        1,
        1,
    ]


def test_min_recall_applies_to_the_positive_class():
    dataset = make_blobs((400, 100), gap=1)
    for positive in 0, 1:
        classifier = rarefit.Classifier("logistic", positive=positive, min_recall=0.95).fit(
            dataset.x.raw, dataset.y
        )
        assert np.mean(classifier.predict(dataset.x.raw)[dataset.y == positive] == positive) > 0.93


def test_array_is_matched_by_position_after_fitting_a_frame():
    dataset = make_blobs()
    frame = pd.DataFrame(dataset.x.raw, columns=list("abcd")).assign(
        id=[f"r{n}" for n in range(240)]
    )
    classifier = rarefit.Classifier(FAST_METHOD).fit(frame, dataset.y)
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(
            classifier.predict_proba(frame.to_numpy()), classifier.predict_proba(frame)
        )


@pytest.mark.parametrize("sampling", [["smote", "--provenance"], ["random-over"]])
def test_calibration_on_resampled_rows_equals_command_line(cli, samples, tmp_path, sampling):
    resampled_path, model = tmp_path / "resampled.csv", tmp_path / "model"
    cli("resample", samples / "diabetes.arff", "-m", *sampling, "-o", resampled_path)
    cli(
        "train",
        resampled_path,
        "-m",
        FAST_METHOD,
        "--calibrate",
        "--positive",
        "tested_positive",
        "-o",
        model,
    )
    rows = rarefit.read(resampled_path)
    classifier = rarefit.Classifier(FAST_METHOD, calibrate=True).fit(rows, rows.pop("class"))
    assert classifier.predict_proba(rows) == pytest.approx(rarefit.load(model).predict_proba(rows))


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b"), ("uint8", "u")])
def test_predictions_keep_the_label_dtype(dtype, kind):
    dataset = make_blobs()
    classifier = rarefit.Classifier("nb").fit(dataset.x.raw, pd.Series(dataset.y).astype(dtype))
    assert classifier.predict(dataset.x.raw).dtype.kind == kind


@pytest.mark.parametrize(
    "parameters", [{"method": None}, {"n_jobs": "2"}, {"cost": (10, 1)}, {"min_recall": "80%"}]
)
def test_parameter_of_wrong_type_is_named(parameters):
    dataset = make_blobs()
    with pytest.raises(rarefit.RarefitError, match=f"{next(iter(parameters))} must be"):
        rarefit.Classifier(**parameters).fit(dataset.x.raw, dataset.y)


def test_too_many_classes_are_rejected():
    with pytest.raises(rarefit.RarefitError, match="1,001 classes"):
        rarefit.Classifier("nb").fit(np.zeros((1001, 2)), np.arange(1001))


def test_failed_fit_leaves_estimator_unfitted():
    dataset = make_blobs()
    classifier = rarefit.Classifier("cart").fit(dataset.x.raw, dataset.y)
    with pytest.raises(rarefit.RarefitError, match="one class"):
        classifier.fit(dataset.x.raw[:, :1], 0 * dataset.y)
    with pytest.raises(NotFittedError):
        classifier.predict(dataset.x.raw[:, :1])


def test_threaded_fit_preserves_warning_filters():
    dataset, model = make_blobs(), rarefit.Classifier("rdpvr:lda,subsets=200", n_jobs=4)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(dataset.x.raw, dataset.y)
        warnings.warn("not suppressed", stacklevel=1)
    assert [str(warning.message) for warning in caught] == ["not suppressed"]


def test_read_accepts_numeric_missing_token_and_rejects_streams(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1,x\n-999,y\n")
    for missing in -999, [-999], "-999":
        assert rarefit.read(path, missing=missing)["a"].isna().tolist() == [False, True]
    with path.open() as stream, pytest.raises(rarefit.RarefitError, match="not an open one"):
        rarefit.read(stream)


def test_blas_threads_are_limited_during_fit_and_restored(monkeypatch):
    def get_min_blas_threads():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    threads_during_fit, x = [], np.arange(20.0)[:, None]
    monkeypatch.setattr(
        trainer, "warn_if_slow", lambda *_: threads_during_fit.append(get_min_blas_threads())
    )
    with threadpool_limits(2, "blas"):
        rarefit.Classifier("max-f1").fit(x, x[:, 0] > 14)
        assert (threads_during_fit, get_min_blas_threads()) == ([1], 2)


def test_classifier_pickled_by_release_0_2_0_keeps_its_predictions():
    """That release wrote the classifier, its input and its outputs. Never regenerate the file."""
    path = Path(__file__).parent / "released" / "classifier-0.2.0.pickle"
    classifier, columns, expected_scores, expected_labels = pickle.loads(path.read_bytes())
    frame = pd.DataFrame(columns)
    np.testing.assert_allclose(classifier.predict_proba(frame), expected_scores, atol=1e-12)
    assert classifier.predict(frame).tolist() == expected_labels
    assert classifier.get_params()["allow_blank"] is None
