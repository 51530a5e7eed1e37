"""`logistic` and `nb` on heavy-tailed, nearly constant and high-cardinality columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

import rarefit
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import PredictorShape
from rarefit.errors import BundleError
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.heavy_tails import HeavyTailScaler


def fit_and_predict(method, train, x_test):
    return parse_method(method).fit(train, 0).predictor.predict_proba(train.x.with_values(x_test))


def make_high_cardinality_dataset(class_count=2, row_count=4000, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(200, size=(row_count, 2))
    signal = np.sin(codes**2).sum(axis=1) + rng.normal(size=row_count)
    return Dataset.from_arrays(codes, np.digitize(signal, [1, 2][: class_count - 1]), [200, 200])


def make_heavy_tailed_dataset(seed):
    """Return a dataset and its true log odds."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 3))
    log_odds = x[:, 0] - x[:, 1] - 2
    return Dataset.from_arrays(np.sinh(3 * x), rng.logistic(size=len(x)) < log_odds), log_odds


@pytest.mark.parametrize("class_count", [2, 3])
def test_logistic_fits_a_coefficient_for_every_category(class_count):
    train = make_high_cardinality_dataset(class_count)
    x_test = make_high_cardinality_dataset(seed=1).x.raw
    encoder = OneHotEncoder().fit(train.x.raw)
    oracle = LogisticRegression().fit(encoder.transform(train.x.raw), train.y)
    expected = oracle.predict_proba(encoder.transform(x_test))
    assert fit_and_predict("logistic", train, x_test) == pytest.approx(expected, abs=1e-3)


def test_nb_uses_smoothed_category_frequencies():
    train = Dataset.from_arrays(np.array([[0, 0, 0, 0, 0, 1, 0, 1]]).T, np.arange(8) >= 6, [3])
    scores = fit_and_predict("nb", train, np.array([[0], [1], [2], [-1], [np.nan]]))
    # The prior odds are 1 to 3, and smoothing adds 2/8 to each frequency. A value that is absent
    # from the training rows has a likelihood ratio of 1.
    ratios = [(1 / 2 + 1 / 4) / (5 / 6 + 1 / 4), (1 / 2 + 1 / 4) / (1 / 6 + 1 / 4), 1, 1, 1]
    assert scores[:, 1] / scores[:, 0] == pytest.approx(np.array(ratios) / 3)


def test_nb_variance_floor_limits_a_column_that_is_constant_in_one_class():
    rng, y = np.random.default_rng(0), np.arange(400) < 20
    rare_flag = (rng.random((400, 1)) < 0.02) & ~y[:, None]
    train = Dataset.from_arrays(np.c_[rng.normal(size=400) + 6 * y, rare_flag], y)
    negative_row = np.array([[2.0, 0.0]])
    assert fit_and_predict("nb", train, negative_row)[0, 1] < 0.1
    assert fit_and_predict("nb,floor=0", train, negative_row)[0, 1] > 0.1


@pytest.mark.parametrize("method", ["logistic", "nb", "rdpvr:nb,subsets=9,vote=mean"])
def test_squash_option_recovers_auc_on_heavy_tails(method):
    (train, _), (test, true_log_odds) = make_heavy_tailed_dataset(0), make_heavy_tailed_dataset(1)
    auc, unscaled_auc = (
        roc_auc_score(test.y, fit_and_predict(spec, train, test.x.raw)[:, 1])
        for spec in (method, f"{method},squash=false")
    )
    assert auc > roc_auc_score(test.y, true_log_odds) - 0.01 > unscaled_auc


def test_only_heavy_tailed_numeric_columns_are_scaled():
    rng = np.random.default_rng(0)
    rare_flag, normal = rng.random(2000) < 0.01, rng.normal(size=2000)
    x = np.c_[normal, rare_flag, np.exp(2 * normal), rare_flag * 2, np.full(2000, np.nan)]
    scaler = HeavyTailScaler.fit(Dataset.from_arrays(x, rare_flag, [0, 0, 0, 3, 0]).x)
    assert scaler.input_indices.tolist() == [2]


@pytest.mark.parametrize("method", ["logistic", "bagging:logistic,members=3", "rdpvr:nb,subsets=3"])
def test_scores_are_unchanged_after_save_and_load(method, tmp_path):
    dataset, _ = make_heavy_tailed_dataset(0)
    shop_codes = make_high_cardinality_dataset(row_count=len(dataset)).x.raw[:, 0]
    frame = pd.DataFrame(dataset.x.raw).add_prefix("x")
    frame["shop"] = [f"s{code:.0f}" for code in shop_codes]
    model = rarefit.Classifier(method).fit(frame, dataset.y)
    model.save(tmp_path / "model")
    loaded_model = rarefit.load(tmp_path / "model")
    assert np.array_equal(loaded_model.predict_proba(frame), model.predict_proba(frame))


def test_validation_rejects_category_weights_of_the_wrong_length():
    dataset = make_high_cardinality_dataset()
    predictor = parse_method("nb").fit(dataset, 0).predictor
    shape = PredictorShape(dataset.x.cardinalities, dataset.x.encoder.width, 2)
    predictor.validate(shape)
    with pytest.raises(BundleError):
        replace(predictor, category_weights=predictor.category_weights[1:]).validate(shape)
