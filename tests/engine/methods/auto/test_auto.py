from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.auto import hyperparameters, subsample
from rarefit.engine.methods.auto.fold_ensemble import fit_fold_ensemble
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import PredictorShape
from rarefit.errors import BundleError, DataError
from rarefit.metrics.curves import compute_curve
from rarefit.preprocessing.dataset import Dataset

pytestmark = pytest.mark.slow


def make_dataset(row_count, column_count=4, seed=0, offset=3.0):
    """Return a dataset and each row's true positive probability."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    probabilities = 1 / (1 + np.exp(offset - 1.5 * (x[:, 0] + x[:, 1]) - x[:, 2] * x[:, 3]))
    return Dataset.from_arrays(x, rng.random(row_count) < probabilities), probabilities


def fit_method(dataset, method="auto,rounds=1", seed=0):
    return parse_method(method).fit(dataset, seed)


def compute_ap(y, scores):
    return compute_curve(y, scores[:, 1]).ap


def test_scores_match_true_probabilities_and_oof_ap_matches_test_ap():
    train, _ = make_dataset(2500)
    test, probabilities = make_dataset(8000, seed=1)
    result = fit_method(train)
    scores = result.predictor.predict_proba(test.x)
    assert np.abs(scores[:, 1] - probabilities).mean() < 0.03
    assert compute_ap(train.y, result.oof_scores) == pytest.approx(
        compute_ap(test.y, scores), abs=0.06
    )


def test_oof_ap_is_base_rate_on_noise():
    average_precisions = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = np.column_stack([rng.normal(size=(500, 5)), rng.integers(150, size=500)])
        dataset = Dataset.from_arrays(x, np.arange(500) < 50, [0] * 5 + [150])
        average_precisions.append(compute_ap(dataset.y, fit_method(dataset).oof_scores))
    assert np.mean(average_precisions) < 0.13


def test_fold_ensemble_is_independent_of_validation_labels():
    dataset, _ = make_dataset(400)
    dataset = Dataset.from_arrays(
        np.c_[dataset.x.raw, np.arange(400) % 40], dataset.y, [0, 0, 0, 0, 40]
    )
    relabeled = replace(dataset, y=np.append(dataset.y[:300], np.roll(dataset.y[300:], 1)))
    task = np.arange(300), np.arange(300, 400), 0
    margins, relabeled_margins = (
        fit_fold_ensemble(variant, task).build_ensemble(2).predict_margins(dataset.x.raw)
        for variant in (dataset, relabeled)
    )
    assert np.array_equal(margins, relabeled_margins)


def test_rounds_stop_when_loss_converges():
    noise = Dataset.from_arrays(np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) < 60)
    assert len(fit_method(noise, "auto").predictor.fold_ensembles) == 12
    assert len(fit_method(noise, "auto,rounds=3").predictor.fold_ensembles) == 18


def test_high_cardinality_feature_is_learned():
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=9000)
    dataset = Dataset.from_arrays(
        codes[:, None], rng.random(9000) < np.where(codes % 10, 0.02, 0.8), [1000]
    )
    scores = fit_method(dataset).predictor.predict_proba(
        dataset.x.with_values(np.array([[10.0], [11], [-1], [np.nan]]))
    )[:, 1]
    assert scores[0] > 0.4 > scores[1:].max()


@pytest.mark.parametrize("width", [400, 1200])
def test_wide_table_keeps_informative_features(width):
    dataset, _ = make_dataset(1500, width, offset=1.5)
    dataset = Dataset.from_arrays(dataset.x.raw[:, ::-1], dataset.y)
    features = set(
        subsample.build_subsample(dataset, np.arange(1500), 0).transformer.source_indices
    )
    assert len(features) == 100
    assert features >= {width - 2, width - 1}


def test_long_table_keeps_hard_negatives_and_class_totals(monkeypatch):
    monkeypatch.setattr(hyperparameters, "SUBSAMPLE_MIN_ROWS", 2000)
    dataset, probabilities = make_dataset(30_000, offset=8)
    sample = subsample.build_subsample(dataset, np.arange(len(dataset)), 0)
    assert len(sample.y) < 2500
    assert sample.class_counts[1] == dataset.class_counts[1]
    assert np.bincount(sample.y, sample.weights) == pytest.approx(dataset.class_counts, rel=0.1)
    hard_negatives = sample.transformer.transform(
        dataset.x.raw[(probabilities > 0.1) & (dataset.y == 0)]
    )
    assert np.isin(hard_negatives[:, 0], sample.x[:, 0]).mean() > 0.5


def test_multiclass_with_tiny_and_empty_classes():
    y = np.repeat([0, 1, 2, 4], [200, 60, 30, 2])
    x = np.random.default_rng(0).normal(size=(len(y), 2)) + 5 * np.c_[y, y % 2]
    result = fit_method(Dataset.from_arrays(x, y))
    assert len(result.predictor.fold_ensembles) == 6
    assert (result.oof_scores.argmax(1) == y).mean() > 0.97


@pytest.mark.parametrize(
    "x",
    [
        np.ones((12, 2)),
        np.full((12, 1), np.nan),
        np.tile([[-1.7e308], [1.7e308], [5e-324], [0]], (3, 1)),
        np.arange(12)[:, None] * 1e-310,
    ],
    ids=["constant", "missing", "huge", "tiny"],
)
@pytest.mark.parametrize("positives", [1, 3])
def test_degenerate_tables_give_finite_scores(x, positives):
    dataset = Dataset.from_arrays(x, np.arange(12) < positives)
    result = fit_method(dataset)
    result.predictor.validate(PredictorShape(dataset.x.cardinalities, dataset.x.encoder.width, 2))
    extreme_rows = dataset.x.with_values(np.tile([[1.7e308], [np.nan], [0]], x.shape[1]))
    assert np.isfinite(
        np.append(result.predictor.predict_proba(extreme_rows), result.oof_scores)
    ).all()


def test_zero_weight_rows_are_ignored():
    dataset, _ = make_dataset(400, offset=1)
    x, y = np.tile(dataset.x.raw, (2, 1)), np.append(dataset.y, 1 - dataset.y)
    result = fit_method(Dataset.from_arrays(x, y, weights=np.repeat([1.0, 0.0], 400)))
    assert compute_ap(dataset.y, result.predictor.predict_proba(dataset.x)) > 0.75


def test_single_group_raises_data_error():
    dataset = replace(make_dataset(100, offset=1)[0], groups=np.zeros(100, np.int64))
    with pytest.raises(DataError, match="too few rows or groups"):
        fit_method(dataset)


def test_corrupt_members_fail_validation():
    dataset, _ = make_dataset(200, offset=1)
    ensemble = fit_fold_ensemble(dataset, (np.arange(150), np.arange(150, 200), 0)).build_ensemble(
        1
    )
    shape = PredictorShape(dataset.x.cardinalities, 4, 2)
    boosted, forest, mlp, *_ = ensemble.members
    ensemble.validate(shape)
    for member in [
        replace(boosted, split_features=boosted.split_features + 4),
        replace(boosted, leaf_values=boosted.leaf_values[:, :5]),
        replace(boosted, bin_edges=boosted.bin_edges[:, :5]),
        replace(forest, split_features=forest.split_features + 4),
        replace(forest, children=np.zeros_like(forest.children)),
        replace(forest, leaf_values=forest.leaf_values[:3]),
        replace(mlp, input_weights=mlp.input_weights[1:]),
        replace(mlp, hidden_weights=mlp.hidden_weights[1:]),
    ]:
        with pytest.raises(BundleError):
            replace(ensemble, members=(member,)).validate(shape)
    with pytest.raises(BundleError):
        replace(ensemble, transformer=replace(ensemble.transformer, width=3)).validate(shape)
