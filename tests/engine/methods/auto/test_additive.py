import numpy as np
import pytest

from rarefit.engine.methods.auto.additive import fit_additive_models
from rarefit.engine.predictors.base import PredictorShape


def make_rows(row_count, seed, compute_margin):
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.normal(size=(row_count, 38)), rng.random(row_count) < 0.2, np.zeros(row_count)]
    )
    return x, compute_margin(x), (rng.logistic(size=row_count) < compute_margin(x)) * 1


def compute_relative_errors(compute_margin):
    x, _, y = make_rows(3000, 0, compute_margin)
    test_x, expected, _ = make_rows(3000, 1, compute_margin)
    models = fit_additive_models(x, y, np.ones(3000), 0)
    for model in models:
        model.validate(PredictorShape(np.zeros(40, int), 40, 2))
    return [
        np.std(model.predict_margins(test_x)[:, 0] - expected) / np.std(expected)
        for model in models
    ]


def test_sparse_model_is_better_with_few_strong_features():
    sparse, dense = compute_relative_errors(
        lambda x: 1.5 * abs(x[:, 0]) + (x[:, 1] > 0.5) + 2 * x[:, 38] - 4
    )
    assert sparse < 0.3
    assert sparse < 0.7 * dense


def test_dense_model_is_better_with_many_weak_features():
    sparse, dense = compute_relative_errors(lambda x: 0.1 * x[:, :38].sum(axis=1) - 2)
    assert dense < min(sparse, 0.75)


def test_predictions_match_weighted_class_rate():
    x, _, y = make_rows(2000, 0, lambda x: x[:, 0] - 1)
    weights = np.where(y, 1.0, 4.0)
    for model in fit_additive_models(x, y, weights, 0):
        probabilities = 1 / (1 + np.exp(-model.predict_margins(x)[:, 0]))
        assert weights @ probabilities == pytest.approx(y.sum(), rel=0.02)
