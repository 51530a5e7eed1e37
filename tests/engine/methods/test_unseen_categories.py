"""An unseen category is scored as a rare one, whatever the risk of a missing value."""

import numpy as np
import pytest

from rarefit.engine.learners.c45 import C45
from rarefit.engine.methods.auto.augmentation import mask_categories
from rarefit.engine.methods.auto.features import fit_member_features
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.student import StudentPredictor
from rarefit.preprocessing.crosses import build_cross_hasher, choose_unseen_substitutes
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.preprocessing.encoder import Encoder

pytestmark = pytest.mark.slow

UNSEEN = -1
# The positive rate of rows with a known category, and of rows with a missing one.
HIGH_RISK, LOW_RISK = (0.05, 0.5), (0.4, 0.03)


def make_dataset(cardinality, rates, row_count=2400, class_count=2):
    """Return rows whose label depends only on whether feature 0 is missing."""
    rng = np.random.default_rng(0)
    draws = rng.zipf(1.3, row_count) if cardinality > 100 else rng.integers(0, 3000, row_count)
    is_missing = rng.random(row_count) < 0.25
    raw = np.column_stack(
        [np.where(is_missing, np.nan, draws % cardinality), rng.normal(size=row_count)]
    )
    is_positive = rng.random(row_count) < np.where(is_missing, rates[1], rates[0])
    y = np.where(is_positive, class_count - 1, rng.integers(0, class_count - 1, row_count))
    return Dataset.from_arrays(raw, y, [cardinality, 0])


def measure_shift(predictor, dataset, code, rates):
    """Return the mean score of `code`, on a scale from known values (0) to missing ones (1)."""
    raw = dataset.x.raw[:300].copy()
    raw[:, 0] = code
    return (predictor.predict_proba(dataset.x.with_values(raw))[:, -1].mean() - rates[0]) / (
        rates[1] - rates[0]
    )


def fit_method(method, dataset):
    return parse_method(method).fit(dataset, 0).predictor


@pytest.mark.parametrize(
    ("cardinality", "rates", "class_count"),
    [(1, HIGH_RISK, 2), (2, HIGH_RISK, 2), (30, LOW_RISK, 2), (900, HIGH_RISK, 3)],
)
def test_auto_scores_an_unseen_category_like_known_ones(cardinality, rates, class_count):
    dataset = make_dataset(cardinality, rates, class_count=class_count)
    predictor = fit_method("auto,rounds=1", dataset)
    assert abs(measure_shift(predictor, dataset, UNSEEN, rates)) < 0.1
    assert measure_shift(predictor, dataset, np.nan, rates) > 0.85


def test_student_scores_an_unseen_category_like_known_ones():
    dataset = make_dataset(900, HIGH_RISK)
    predictor = fit_method("auto,rounds=1,distil=yes", dataset)
    assert isinstance(predictor, StudentPredictor)
    assert abs(measure_shift(predictor.get_approximation(), dataset, UNSEEN, HIGH_RISK)) < 0.06


@pytest.mark.parametrize("rates", [HIGH_RISK, LOW_RISK])
@pytest.mark.parametrize("cardinality", [3, 60])
@pytest.mark.parametrize(
    "method", ["nb", "logistic", "id3,depth=1", "knn,neighbours=50", "boosting,trees=50"]
)
def test_named_learners_keep_missing_values_apart(method, cardinality, rates):
    dataset = make_dataset(cardinality, rates)
    predictor = fit_method(method, dataset)
    assert abs(measure_shift(predictor, dataset, UNSEEN, rates)) < 0.15
    assert measure_shift(predictor, dataset, np.nan, rates) > 0.8
    if cardinality == 3:
        assert all(abs(measure_shift(predictor, dataset, code, rates)) < 0.15 for code in range(3))


def test_c45_scores_an_unseen_category_like_a_known_one_without_rows():
    raw = np.repeat([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]], [60, 10, 20], axis=0)
    dataset = Dataset.from_arrays(
        np.vstack([raw, [[0.0, 1.0]] * 60]), np.repeat([0, 1, 0], [70, 20, 60]), [3, 0]
    )
    rows = dataset.x.with_values(np.array([[UNSEEN, 1], [2, 1], [np.nan, 1]]))
    unseen, absent, missing = C45.fit(dataset, 0).predict_proba(rows)[:, 1]
    assert unseen == absent != missing


def test_encoder_has_a_missing_indicator_only_if_training_has_missing_values():
    rows, cardinalities = np.array([[0], [1], [UNSEEN], [np.nan]]), np.array([2])
    complete = np.array([[0.0], [1], [1]])
    assert Encoder.fit(complete, cardinalities).impute_features(rows).tolist() == [
        [1, 0],
        [0, 1],
        [0, 0],
        [0, 1],
    ]
    encoded = Encoder.fit(np.vstack([complete, [np.nan]]), cardinalities).impute_features(rows)
    assert encoded.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 1, 1]]


def test_auto_encodes_an_unseen_category_as_the_rarer_of_two():
    dataset, rows = (
        Dataset.from_arrays((np.arange(40)[:, None] < 10) * 1, np.arange(40) % 2, [3]),
        np.arange(40),
    )
    transformer = fit_member_features(dataset, np.array([0]), rows, rows, 0)[0]
    assert transformer.transform(np.array([[0], [1], [2], [UNSEEN]])).ravel().tolist() == [
        0,
        1.5,
        1.5,
        1.5,
    ]


def test_crosses_substitute_a_category_only_where_training_has_no_rare_ones():
    index = np.arange(600)
    codes, fold_indices = np.repeat([0.0, 1, 2, 3], [300, 95, 200, 5]), index % 6
    # Columns: few categories; the same with missing values; unique; one per fold; numeric.
    raw = np.column_stack([codes, np.where(index < 50, np.nan, codes), index, fold_indices, codes])
    x, inputs = FeatureMatrix(raw, [4, 4, 600, 6, 0]), list(range(5))
    crosses = [(feature,) for feature in inputs]
    hasher = build_cross_hasher(
        inputs, crosses, 18, choose_unseen_substitutes(x, inputs, fold_indices)
    )
    rows = x.with_values(np.repeat([[1], [UNSEEN], [np.nan]], 5, axis=1))
    known, unseen, missing = hasher.hash_rows(rows).buckets.reshape(3, 5)
    assert (unseen == known).tolist() == [True, True, False, False, False]
    assert (unseen == missing).tolist() == [True, False, True, True, False]


def test_synthetic_rows_have_unseen_categories_but_keep_missing_values_and_numbers():
    index = np.arange(4000.0)
    raw = np.column_stack([index, np.where(index % 4, index % 3, np.nan), index])
    synthetic = raw.copy()
    mask_categories(synthetic, FeatureMatrix(raw, [4000, 3, 0]), np.random.default_rng(0))
    assert (synthetic == UNSEEN).mean(axis=0) == pytest.approx([0.5, 0.0075, 0], abs=0.007)
    assert np.array_equal(np.isnan(synthetic), np.isnan(raw))
