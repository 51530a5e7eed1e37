from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from rarefit.engine.learners.knn import KNN
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import PredictorShape, merge_predictors
from rarefit.errors import BundleError, DataError
from rarefit.preprocessing.dataset import Dataset


def make_problem(class_count=2, row_count=600, has_ties=False):
    """Return a training set and test features. With `has_ties`, the values are integers."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 3))
    y = rng.integers(1, class_count, row_count) * (x[:, 0] + rng.normal(size=row_count) > 2)
    train = Dataset.from_arrays(x.round() if has_ties else x, y)
    return train, train.x.with_values(rng.normal(size=(200, 3)).round(0 if has_ties else 9))


@pytest.mark.parametrize(("class_count", "k"), [(2, 1), (2, 5), (4, 3)])
def test_scores_equal_sklearn(class_count, k):
    train, x_test = make_problem(class_count)
    expected = KNeighborsClassifier(k).fit(train.x.scaled, train.y).predict_proba(x_test.scaled)
    assert np.allclose(KNN.with_options(neighbours=k).fit(train, 0).predict_proba(x_test), expected)


def test_votes_use_row_weights():
    x, weights = np.array([[0.0], [1], [9]]), np.array([1.0, 3, 5])
    dataset = Dataset.from_arrays(x, [0, 1, 0], weights=weights)
    for k, expected in (2, [0.25, 0.75]), (9, [6 / 9, 3 / 9]):
        scores = KNN.with_options(neighbours=k).fit(dataset, 0).predict_proba(dataset.x)
        assert np.allclose(scores[0], expected)
    with pytest.raises(DataError, match="neighbours=1 cannot use row weights"):
        KNN.fit(dataset, 0)


@pytest.mark.parametrize("use_hard_votes", [False, True])
@pytest.mark.parametrize(("class_count", "k"), [(2, 1), (3, 4)])
def test_merged_predictor_equals_mean_of_members_with_tied_distances(
    class_count, k, use_hard_votes
):
    train, x_test = make_problem(class_count, has_ties=True)
    learner = KNN.with_options(neighbours=k)
    tie_order = train.classes_by_rarity if use_hard_votes else None
    subsets = np.sort(np.random.default_rng(1).integers(len(train), size=(30, 40)))
    members = [learner.fit(train.take(rows), 0) for rows in subsets]
    if use_hard_votes:
        members = [member.to_hard_voter(tie_order) for member in members]
    expected = np.mean([member.predict_proba(x_test) for member in members], axis=0)
    batches = [
        learner.fit_subsets(train, batch, [0] * 15, tie_order) for batch in np.split(subsets, 2)
    ]
    assert np.allclose(merge_predictors(members).predict_proba(x_test), expected)
    assert np.allclose(merge_predictors(batches).predict_proba(x_test), expected)


def test_rdpvr_stores_each_row_once():
    train, _ = make_problem()
    predictor = parse_method("rdpvr:knn").fit(train, 0).predictor
    assert (predictor.member_count, len(predictor.points)) == (400, len(train))


def test_validation_rejects_corrupt_fields():
    train, _ = make_problem()
    predictor, shape = KNN.fit(train, 0), PredictorShape(train.x.cardinalities, 3, 2)
    predictor.validate(shape)
    for corrupt_fields in (
        {"member_indices": predictor.member_indices + 1},
        {"labels": predictor.labels + 1},
        {"member_offsets": predictor.member_offsets[::-1]},
        {"points": predictor.points * np.nan},
        {"member_count": 2},
        {"k": 0},
    ):
        with pytest.raises(BundleError):
            replace(predictor, **corrupt_fields).validate(shape)
