"""Learners against their scikit-learn equivalents, and the contract that they share."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from synthetic_datasets import make_blobs, make_mixed_dataset

from rarefit.engine.methods.registry import get_component
from rarefit.engine.predictors.base import VotingPredictor, merge_predictors
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset

ORACLES = {
    "nb": GaussianNB(),
    "lda": LinearDiscriminantAnalysis(solver="lsqr"),
    "logistic": LogisticRegression(max_iter=1000),
}


@pytest.mark.parametrize("class_counts", [(200, 40), (100, 60, 30)])
@pytest.mark.parametrize("name", ORACLES)
def test_probabilities_equal_sklearn(name, class_counts):
    train = make_blobs(class_counts)
    x_test = train.x.with_values(make_blobs(class_counts, seed=1).x.raw)
    expected = ORACLES[name].fit(train.x.scaled, train.y).predict_proba(x_test.scaled)
    scores = get_component(name).fit(train, 0).predict_proba(x_test)
    assert scores == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svm_score_is_sigmoid_of_decision_function(kernel):
    train = make_mixed_dataset((900, 400), gap=1)
    x_test = train.x.with_values(make_mixed_dataset((1500, 100), seed=1).x.raw)
    oracle = SVC(kernel=kernel, gamma=1 / len(train.x.cardinalities)).fit(train.x.scaled, train.y)
    scores = get_component("svm").with_options(kernel=kernel).fit(train, 0).predict_proba(x_test)
    assert scores[:, 1] == pytest.approx(expit(oracle.decision_function(x_test.scaled)))


def test_forest_auc_is_close_to_sklearn():
    train, test = make_blobs((800, 200), 9, gap=1.5), make_blobs((2000, 500), 9, gap=1.5, seed=1)
    oracle = RandomForestClassifier(random_state=0).fit(train.x.raw, train.y)
    expected_auc = roc_auc_score(test.y, oracle.predict_proba(test.x.raw)[:, 1])
    scores = get_component("forest").fit(train, 0).predict_proba(train.x.with_values(test.x.raw))
    assert roc_auc_score(test.y, scores[:, 1]) == pytest.approx(expected_auc, abs=0.015)


@pytest.mark.parametrize("use_hard_votes", [False, True])
@pytest.mark.parametrize("name", ["svm", "nb", "logistic", "cart", "knn"])
def test_merged_predictor_equals_vote_of_its_members(name, use_hard_votes):
    dataset = make_mixed_dataset()
    members = [
        get_component(name).fit(dataset.take(np.arange(start, start + 120)), 0)
        for start in range(0, 100, 20)
    ]
    if use_hard_votes:
        members = [member.to_hard_voter(dataset.classes_by_rarity) for member in members]
    merged = merge_predictors([merge_predictors(members[:2]), merge_predictors(members[2:])])
    expected = VotingPredictor(tuple(members), np.ones(5)).predict_proba(dataset.x)
    assert not isinstance(merged, VotingPredictor)
    assert merged.predict_proba(dataset.x) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["nb", "lda", "logistic", "svm", "cart"])
def test_class_without_rows_scores_zero(name):
    binary = make_blobs((60, 30), gap=6)
    dataset = Dataset.from_arrays(binary.x.raw, binary.y * 2, n_classes=3)
    scores = get_component(name).fit(dataset, 0).predict_proba(dataset.x)
    assert not scores[:, 1].any()
    assert (scores.argmax(axis=1) == dataset.y).mean() > 0.97


def test_learner_without_weight_support_rejects_weights():
    with pytest.raises(DataError, match="lda cannot use row weights"):
        get_component("lda").fit(make_blobs().balance_weights(), 0)
