from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.drift import DriftAdaptation, select_drift_adaptation
from rarefit.engine.methods.auto.features import fit_member_features
from rarefit.engine.methods.spec import parse_method
from rarefit.metrics.curves import compute_curve
from rarefit.preprocessing.dataset import Dataset

ROW_COUNT = 3000
TIMES = np.arange(ROW_COUNT, dtype=float)
WEEKS = TIMES // 100


def make_dated(raw, margins, cardinalities=None):
    y = np.random.default_rng(1).logistic(size=len(raw)) < margins
    return replace(Dataset.from_arrays(raw, y, cardinalities), times=TIMES)


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(ROW_COUNT, 2))


def test_undated_rows_are_unchanged(x):
    dataset = replace(make_dated(x, x[:, 0]), times=None)
    assert select_drift_adaptation(dataset, 0).transform(dataset, np.arange(ROW_COUNT)) is dataset


def test_weights_double_every_half_life_and_average_one(x):
    weights = DriftAdaptation(0.25).transform(make_dated(x, 0), np.arange(2000)).weights
    assert weights[1500] / weights[1000] == pytest.approx(2)
    assert weights[:2000].mean() == pytest.approx(1)


def test_week_number_is_masked_and_changes_no_score(x):
    week_effects = np.random.default_rng(2).normal(size=30)[WEEKS.astype(int)]
    dataset = make_dated(np.column_stack([x, WEEKS]), 2 * x[:, 0] + week_effects - 2)
    assert select_drift_adaptation(dataset, 0) == DriftAdaptation(hp.RECENCY_HALF_LIFE, (2,))
    predictor = parse_method("auto,rounds=1").fit(dataset, 0).predictor
    first, last = (
        dataset.x.with_values(np.column_stack([x, 0 * WEEKS + week])) for week in (0, 29)
    )
    assert np.array_equal(predictor.predict_proba(first), predictor.predict_proba(last))


def test_period_specific_feature_is_kept_if_it_ranks_later_rows(x):
    loads = np.random.default_rng(2).permutation(15)[(TIMES // 200).astype(int)].astype(float)
    loads[-600:] = np.repeat([0.5, 13.5, 6.5], 200)
    dataset = make_dated(np.column_stack([x, loads]), 0.5 * loads - 5)
    assert select_drift_adaptation(dataset, 0).masked_features == ()


def test_concept_drift_shortens_the_half_life(x):
    dataset = make_dated(x, 2.5 * np.where(TIMES < 1900, x[:, 0], x[:, 1]) - 2)
    assert select_drift_adaptation(dataset, 0).half_life == hp.RECENCY_SHORT_HALF_LIFE
    later = make_dated(x[::-1], 2.5 * x[::-1, 1] - 2)
    scores = parse_method("auto,rounds=1").fit(dataset, 0).predictor.predict_proba(later.x)[:, 1]
    assert compute_curve(later.y, scores).ap > compute_curve(later.y, x[::-1, 1]).ap - 0.03


def test_target_encoding_ignores_the_base_rate_of_a_categorys_period():
    codes = np.random.default_rng(0).integers(10, size=ROW_COUNT) + 10 * (TIMES >= 1500)
    dataset, rows = make_dated(codes[:, None], np.where(codes < 10, -2, 1), [20]), TIMES.astype(int)

    def compute_lift_gap(dataset):
        transformer, _ = fit_member_features(dataset, np.array([0]), rows, rows, 0)
        lifts = transformer.transform(np.arange(20.0)[:, None])[:, -2]
        return lifts[10:].mean() - lifts[:10].mean()

    assert compute_lift_gap(dataset) < compute_lift_gap(replace(dataset, times=None)) / 4
