import numpy as np
import pytest

from rarefit.engine.methods.auto.importance_sampling import draw_weighted_subset, subsample_classes


def test_rows_are_drawn_in_proportion_to_weight():
    rng, strata = np.random.default_rng(0), [np.arange(3), np.arange(3, 5)]
    sampling_weights = np.array([1.0, 3, 6, 1, 9])
    draws = [
        draw_weighted_subset(strata, np.array([1, 2]), sampling_weights, rng) for _ in range(3000)
    ]
    assert np.bincount(np.concatenate(draws)) / 3000 == pytest.approx(
        [0.1, 0.3, 0.6, 1, 1], abs=0.03
    )


def test_subsample_keeps_minority_and_hard_rows_and_weights_restore_totals():
    y = np.repeat([0, 1], [50_000, 100])
    row_indices, weights = subsample_classes(
        y, 4000, np.random.default_rng(0), (np.arange(len(y)) < 200) * 1.0
    )
    assert {*range(200), *range(50_000, 50_100)} <= set(row_indices)
    assert len(row_indices) < 4200
    assert np.bincount(y[row_indices], weights) == pytest.approx([50_000, 100], rel=0.06)


def test_subset_keeps_stratum_order():
    row_indices = draw_weighted_subset(
        [np.arange(900)], np.array([400]), np.ones(900), np.random.default_rng(0)
    )
    assert len(row_indices) == 400 and (np.diff(row_indices) > 0).all()
