from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from rarefit.engine.learners.sparse_logistic import fit_sparse_logistic
from rarefit.engine.methods.auto.linear import get_oof_linear_margins, select_stacking_features
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.stacked import StackedPredictor
from rarefit.metrics.curves import compute_curve
from rarefit.preprocessing.count_encoder import CountEncoder
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.hashing import TokenBags

pytestmark = pytest.mark.slow


def make_crossed_dataset(row_count, seed, sizes, cardinalities=None):
    """Return categorical rows whose label depends on the cross of all features but the last."""
    rng = np.random.default_rng(seed)
    x = rng.integers([*sizes, 9], size=(row_count, len(sizes) + 1))
    is_high_risk = np.random.default_rng(99).random(sizes) < 0.12
    y = rng.random(row_count) < np.where(is_high_risk[tuple(x[:, :-1].T)], 0.8, 0.02)
    return Dataset.from_arrays(x, y, cardinalities or [*sizes, 9])


@pytest.mark.parametrize(
    ("sizes", "cardinalities"),
    [([25, 25], None), ([9, 9, 9], None), ([25, 25], [0, 0, 0])],
    ids=["pairs", "triples", "integers"],
)
def test_feature_cross_is_learned(sizes, cardinalities):
    predictor = (
        parse_method("auto,rounds=1")
        .fit(make_crossed_dataset(3500, 0, sizes, cardinalities), 0)
        .predictor
    )
    test = make_crossed_dataset(3000, 1, sizes, cardinalities)
    assert compute_curve(test.y, predictor.predict_proba(test.x)[:, 1]).ap > 0.58


def test_shuffled_labels_give_base_rate_and_no_crosses():
    dataset = make_crossed_dataset(3000, 0, [300, 40, 20])
    result = parse_method("auto,rounds=1").fit(replace(dataset, y=np.roll(dataset.y, 1)), 0)
    assert (
        compute_curve(np.roll(dataset.y, 1), result.oof_scores[:, 1]).ap < dataset.y.mean() + 0.02
    )
    assert not isinstance(result.predictor, StackedPredictor)


def test_margins_are_independent_of_own_and_held_out_fold():
    dataset, fold_indices = make_crossed_dataset(3600, 0, [25, 25]), np.arange(3600) % 6
    flipped = replace(dataset, y=np.where(fold_indices == 2, 1 - dataset.y, dataset.y))
    spec, stacked = select_stacking_features(dataset, fold_indices, 0)
    flipped_stacked = spec.fit_cross_validated(flipped, fold_indices, 0)
    assert spec.count_encoded_columns
    assert np.array_equal(
        stacked.append_features(dataset, 2).x.raw, flipped_stacked.append_features(flipped, 2).x.raw
    )
    margins = get_oof_linear_margins(stacked, 2)
    flipped_margins = get_oof_linear_margins(flipped_stacked, 2)
    assert np.array_equal(margins[:, fold_indices == 2], flipped_margins[:, fold_indices == 2])
    assert not np.allclose(margins[:, fold_indices == 3], flipped_margins[:, fold_indices == 3])


def test_new_margins_are_distributed_like_oof_margins():
    dataset, test = make_crossed_dataset(4000, 0, [30, 30]), make_crossed_dataset(4000, 1, [30, 30])
    stacked = select_stacking_features(dataset, np.arange(4000) % 6, 0)[1]
    test_columns = np.hstack([model.predict_margins(test.x) for model in stacked.linear_models]).T
    for oof_column, test_column in zip(stacked.get_oof_margins(), test_columns, strict=True):
        assert abs(test_column.mean() - oof_column.mean()) < 0.1 * oof_column.std()
        assert test_column.std() == pytest.approx(oof_column.std(), rel=0.1)


def test_count_encoding_excludes_own_row():
    x = Dataset.from_arrays(np.array([[0, 0]] * 3 + [[0, 1]] + [[1, 1]] * 60), np.arange(64) % 2).x
    encoder, oof_values = CountEncoder.fit_transform(
        x, [0, 1], np.arange(64) % 2, np.ones(2, bool), True
    )
    new_values = encoder.transform(np.array([[0.0, 0], [0, 1], [1, 0]]))
    # The pair's count plus 1, then that divided by each feature's count plus 1.
    expected = [[3, 3 / 4, 1], [1, 1 / 4, 1 / 61]]
    assert np.exp(oof_values[2:4]) == pytest.approx(np.array(expected), rel=0.07)
    expected = [[4, 4 / 5, 1], [2, 2 / 5, 2 / 62], [1, 1 / 61, 1 / 4]]
    assert np.exp(new_values) == pytest.approx(np.array(expected), rel=0.07)


def test_count_encoding_excludes_own_group():
    x = Dataset.from_arrays(np.repeat([[0, 0], [1, 1]], 30, axis=0), np.arange(60) % 2).x
    oof_values = CountEncoder.fit_transform(
        x, [0, 1], np.arange(60) // 30, np.ones(2, bool), False
    )[1]
    assert not oof_values.any()


def test_sparse_logistic_matches_scikit_learn():
    rng = np.random.default_rng(0)
    buckets = np.arange(4) * 30 + rng.integers(30, size=(900, 4))
    y = rng.random(900) < 1 / (1 + np.exp(-rng.normal(size=120)[buckets].sum(axis=1)))
    bags, fold_indices = (
        TokenBags(buckets.astype(np.uint32).ravel(), np.arange(901) * 4),
        np.arange(900) // 600,
    )
    weights, training_mask = rng.uniform(0.5, 1.5, 900), np.array([[True], [False]])
    margins = fit_sparse_logistic(
        bags, np.ones(120), y, weights, fold_indices, training_mask, 2.0, 0
    )[1][600:, 0]
    x = np.eye(120)[buckets].sum(axis=1) / 2
    expected = (
        LogisticRegression(C=2).fit(x[:600], y[:600], weights[:600]).decision_function(x[600:])
    )
    assert np.std(margins - expected) < 0.05 * np.std(expected)


def test_count_ratios_improve_margins_and_ignore_held_out_labels():
    rng = np.random.default_rng(0)
    buckets = np.arange(20) * 50 + rng.integers(50, size=(2000, 20))
    y = (buckets[:, 0] < 5) ^ (rng.random(2000) < 0.05)  # 5 of 1,000 tokens are informative
    bags = TokenBags(buckets.astype(np.uint32).ravel(), np.arange(2001) * 20)
    fold_indices, training_mask = np.arange(2000) // 1000, np.array([[True], [False]])

    def fit_margins(labels, use_count_ratios):
        problem = bags, np.ones(1000), labels, np.ones(2000), fold_indices, training_mask
        return fit_sparse_logistic(*problem, 8.0, 0, use_count_ratios=use_count_ratios)[1][1000:, 0]

    margins, plain_margins = fit_margins(y, True), fit_margins(y, False)
    signal = buckets[1000:, 0] < 5
    assert np.corrcoef(margins, signal)[0, 1] > np.corrcoef(plain_margins, signal)[0, 1] + 0.02
    assert np.array_equal(fit_margins(y ^ (fold_indices == 1), True), margins)


def test_surrogate_reuses_selected_crosses():
    dataset = make_crossed_dataset(3500, 0, [25, 25], [0, 0, 0])
    result, test_indices = parse_method("auto,rounds=1").fit(dataset, 0), np.arange(2000, 3500)
    assert (
        compute_curve(
            dataset.y[test_indices],
            result.surrogate(dataset, (np.arange(2000), test_indices, 0))[:, 1],
        ).ap
        > 0.5
    )
    assert np.isfinite(result.surrogate(dataset, (np.arange(60), test_indices[:20], 0))).all()
