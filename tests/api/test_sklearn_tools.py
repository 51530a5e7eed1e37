"""Each tool gives a loaded model the result of the `Classifier` it came from, or rejects it."""

import pickle

import imblearn.pipeline
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rarefit

X = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 3)), columns=["a", "b", "c"])
IS_POSITIVE = (X.a + X.pop("c") / 2 > 1).to_numpy()


def make_scoring_tool(name, wrap=lambda estimator: estimator):
    return lambda model, y: get_scorer(name)(wrap(model), X, y)


def wrap_in_imblearn(model):
    return imblearn.pipeline.make_pipeline(FunctionTransformer(), model)


def fit_and_score(estimator, y):
    return estimator.fit(X, y).predict_proba(X)


TOOLS = {
    "auc": make_scoring_tool("roc_auc"),
    "accuracy": make_scoring_tool("accuracy"),
    "pipeline": make_scoring_tool("neg_log_loss", make_pipeline),
    "imblearn_auc": make_scoring_tool("roc_auc", wrap_in_imblearn),
    "imblearn_log_loss": make_scoring_tool("neg_log_loss", wrap_in_imblearn),
    "frozen": make_scoring_tool("roc_auc", FrozenEstimator),
    "cross_val_score": lambda model, y: cross_val_score(model, X, y, cv=2, scoring="roc_auc"),
    "cross_val_predict": lambda model, y: cross_val_predict(
        wrap_in_imblearn(model), X, y, cv=2, method="predict_proba"
    ),
    "importance": lambda model, y: (
        permutation_importance(
            model, X, y, scoring="roc_auc", n_repeats=1, random_state=0
        ).importances
    ),
    "dependence": lambda model, y: partial_dependence(model, X, ["a"], grid_resolution=2).average,
    "calibration": lambda model, y: fit_and_score(
        CalibratedClassifierCV(FrozenEstimator(model), method="isotonic", cv=2), y
    ),
    "voting": lambda model, y: fit_and_score(VotingClassifier([("m", model)], voting="soft"), y),
    "fixed_threshold": lambda model, y: (
        FixedThresholdClassifier(model, threshold=0.3).fit(X, y).predict(X) == y
    ),
    "tuned_threshold": lambda model, y: (
        TunedThresholdClassifierCV(model, cv="prefit", refit=False, thresholds=4)
        .fit(X, y)
        .best_threshold_
    ),
}


@pytest.fixture(scope="module", params=[("ok", "fraud"), (1, 0), (False, True)], ids=str)
def trained(request, tmp_path_factory):
    y = np.array(request.param)[IS_POSITIVE.astype(int)]
    classifier = rarefit.Classifier("none:logistic", n_jobs=1).fit(X, y)
    classifier.save(path := tmp_path_factory.mktemp("model") / "model.joblib")
    return classifier, rarefit.load(path), y


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_tool_is_correct_or_names_to_sklearn(trained, tool):
    classifier, model, y = trained
    expected = tool(FrozenEstimator(classifier), y)
    np.testing.assert_allclose(tool(model.to_sklearn(), y), expected)
    if model.classes_.tolist() == classifier.classes_.tolist():
        np.testing.assert_allclose(tool(model, y), expected)
    else:
        with pytest.raises(ValueError, match=r"to_sklearn\(\)"):
            tool(model, y)


def test_positive_class_is_second(trained):
    _, model, y = trained
    assert model.classes_[1] == y[IS_POSITIVE][0]
    assert roc_auc_score(IS_POSITIVE, model.predict_proba(X)[:, 1]) > 0.9


def test_adapter_survives_pickling(trained):
    classifier, model, _ = trained
    adapter = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert adapter.get_params()["allow_blank"] is None and "rarefit model" in repr(adapter)
    np.testing.assert_array_equal(adapter.predict_proba(X), classifier.predict_proba(X))


def test_accuracy_matches_labels_of_another_type(trained):
    classifier, model, y = trained
    assert model.score(X, y.astype(str)) == classifier.score(X, y) > 0.8
    with pytest.raises(rarefit.RarefitError, match="does not know"):
        model.score(X, np.full(len(X), "other"))
