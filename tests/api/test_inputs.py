import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

import rarefit

RNG = np.random.default_rng(0)
COLUMNS = {
    "signal": RNG.normal(size=200).round(2).tolist(),
    "noise": RNG.normal(size=200).round(2).tolist(),
    "town": RNG.choice(["Leeds", "York"], 200).tolist(),
}
Y = np.where(np.array(COLUMNS["signal"]) > 1, "yes", "no").tolist()
FRAME_TYPES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def model(request, tmp_path_factory):
    classifier = rarefit.Classifier("none:logistic").fit(pd.DataFrame(COLUMNS), Y)
    classifier.save(path := tmp_path_factory.mktemp("model") / "model.joblib")
    return classifier if request.param == "fitted" else rarefit.load(path)


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
def test_columns_are_matched_by_name(model, make_frame):
    expected = model.predict_proba(pd.DataFrame(COLUMNS))
    reordered = {"extra": Y} | {name: COLUMNS[name] for name in ("noise", "signal", "town")}
    np.testing.assert_array_equal(model.predict_proba(make_frame(reordered)), expected)
    reordered["sginal"] = reordered.pop("signal")
    with pytest.raises(rarefit.RarefitError, match=r'lacks 1 column .* Did you mean "sginal"'):
        model.predict(make_frame(reordered))


@pytest.mark.parametrize("make_frame", FRAME_TYPES[1:])
def test_frame_types_give_the_same_model(model, make_frame):
    classifier = rarefit.Classifier("none:logistic").fit(make_frame(COLUMNS), pl.Series("late", Y))
    assert classifier.feature_names_in_.tolist() == list(COLUMNS)
    rows = pd.DataFrame(COLUMNS)
    np.testing.assert_array_equal(classifier.predict_proba(rows), model.predict_proba(rows))


def test_polars_frame_can_be_cross_validated():
    estimator = rarefit.Classifier("none:logistic")
    assert cross_val_score(estimator, pl.DataFrame(COLUMNS), Y, scoring="roc_auc").min() > 0.95


def test_unseen_categories_are_counted_in_a_warning(model, info_log):
    model.predict(pd.DataFrame(COLUMNS))
    assert "never saw" not in info_log.text
    model.predict(pd.DataFrame(COLUMNS | {"town": ["Hull"] * 3 + COLUMNS["town"][3:]}))
    assert '3 rows had a category in "town" that training never saw' in info_log.text


def test_sparse_matrix_equals_dense_array(tmp_path):
    dense = RNG.poisson(0.5, (200, 5))
    expected = rarefit.Classifier("none:logistic").fit(dense, Y).predict_proba(dense)
    classifier = rarefit.Classifier("none:logistic").fit(sparse.csr_array(dense), Y)
    classifier.save(tmp_path / "model.joblib")
    for estimator in classifier, rarefit.load(tmp_path / "model.joblib"):
        np.testing.assert_array_equal(estimator.predict_proba(sparse.coo_matrix(dense)), expected)
