"""`Classifier(estimator=...)` runs rarefit's methods over any scikit-learn classifier."""

import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeClassifier
from synthetic_datasets import make_blobs
from synthetic_payments import make_payments

from rarefit import Classifier, RarefitError

TRAIN, TEST = make_blobs((120, 30), gap=3.0), make_blobs((120, 30), gap=3.0, seed=1)
X, Y = TRAIN.x.raw, TRAIN.y


class NearestMean(ClassifierMixin, BaseEstimator):
    """Has neither scores nor sample weights."""

    def fit(self, X, y):
        self.means_ = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def predict(self, X):
        return np.linalg.norm(X[:, None] - self.means_, axis=2).argmin(axis=1)


def test_without_resampling_scores_equal_those_of_the_estimator():
    pipeline = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    weights, rows = np.arange(len(Y)) % 3 + 1.0, X.copy()
    model = Classifier("none", estimator=pipeline).fit(rows, Y, sample_weight=weights)
    expected = clone(pipeline).fit(X.copy(), Y, logisticregression__sample_weight=weights)
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(X.copy()))
    assert (rows == X).all() and not hasattr(pipeline[-1], "coef_")


@pytest.mark.parametrize("method", ["rdpvr,subsets=5,vote=mean", "smote", "adaboost,rounds=3"])
@pytest.mark.parametrize(
    "estimator", [SVC(decision_function_shape="ovo"), LinearSVC(), NearestMean()], ids=repr
)
def test_classifiers_without_probabilities_fit_two_or_more_classes(method, estimator):
    model = Classifier(method, estimator=estimator).fit(X, Y)
    assert roc_auc_score(TEST.y, model.positive_score(TEST.x.raw)) > 0.85
    blobs = make_blobs((60, 20, 20, 10), gap=5.0)
    labels = np.array(list("dbca"))[blobs.y]
    model.fit(blobs.x.raw, labels)
    np.testing.assert_allclose(model.predict_proba(blobs.x.raw).sum(axis=1), 1)
    assert model.score(blobs.x.raw, labels) > 0.9


def test_members_vote_with_their_own_threshold():
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.0)
    assert Classifier("rdpvr,subsets=3", estimator=estimator).fit(X, Y).predict(X).all()


def test_scores_depend_on_the_seed_and_not_on_the_thread_count():
    def compute_scores(seed, jobs):
        estimator = make_pipeline(StandardScaler(), ExtraTreeClassifier())
        model = Classifier("bagging,members=4", seed, jobs, estimator=estimator).fit(X, Y)
        return model.positive_score(TEST.x.raw).tolist()

    assert compute_scores(0, 1) == compute_scores(0, 2) != compute_scores(1, 1)


def test_grid_search_sets_nested_parameters():
    model = Classifier("rdpvr,subsets=3", estimator=KNeighborsClassifier())
    search = GridSearchCV(model, {"estimator__n_neighbors": [3, 30]}, scoring="f1", cv=2).fit(X, Y)
    assert search.best_estimator_.get_params()["estimator__n_neighbors"] == 3
    assert model.estimator.n_neighbors == 5


def test_tuned_model_of_a_frame_pickles_and_explains_but_cannot_be_saved(tmp_path):
    rows = make_payments(400, 0)
    rows.loc[::9, "noise"], labels = np.nan, rows.pop("fraud")
    model = Classifier("smote", estimator=LogisticRegression(), optimize="f1").fit(rows, labels)
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.predict_proba(rows) == model.predict_proba(rows)).all()
    assert restored.compute_contributions(rows).abs().mean().idxmax() == "signal"
    for classifier in model, restored.set_params(estimator=None):
        with pytest.raises(RarefitError, match="only be stored as a pickle"):
            classifier.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "estimator", "message"),
    [
        ("auto", SVC(), "auto chooses its own learners, so it takes no estimator"),
        ("rdpvr:knn", SVC(), "knn and estimator cannot both"),
        ("forest", SVC(), "forest and estimator cannot both"),
        ("rdpvr", SVC, "must be a scikit-learn classifier"),
        ("rdpvr", "svm", "must be a scikit-learn classifier"),
        ("rdpvr", LinearRegression(), "must be a scikit-learn classifier"),
        ("weighted", NearestMean(), "NearestMean cannot use row weights"),
        ("none", SVC(C=-1), "SVC failed to fit 150 rows"),
    ],
)
def test_unusable_estimator_is_an_error(method, estimator, message):
    with pytest.raises(RarefitError, match=message):
        Classifier(method, estimator=estimator).fit(X, Y)
