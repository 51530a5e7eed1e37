import numpy as np
import pytest

from rarefit.engine.methods.auto.oblique import fit_oblique_tree
from rarefit.engine.predictors.oblique_forest import merge_oblique_trees


def fit_tree(x, y, seed=0):
    return fit_oblique_tree(
        x, y, 2, seed, candidate_features=np.arange(x.shape[1]), trial_count=4, min_leaf_size=1
    )


def test_diagonal_boundary_needs_few_splits():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = (x.sum(1) > 0).astype(np.int64)
    tree = fit_tree(x, y)
    assert np.array_equal(tree.predict_proba(x)[:, 0], y)
    assert len(tree.split_features) < 25


def test_identical_rows_share_a_leaf():
    x, y = np.repeat([[0.0], [1]], 4, axis=0), np.repeat([0, 1], [5, 3])
    assert fit_tree(x, y).predict_proba(x)[[0, -1], 0] == pytest.approx([0, 0.75])


def test_forest_averages_trees_including_single_leaves():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    trees = [fit_tree(x[:300], y[:300]), fit_tree(x * 0, y), fit_tree(x[300:], y[300:])]
    expected = np.mean([tree.predict_proba(x) for tree in trees], axis=0)
    assert merge_oblique_trees(trees, np.zeros(1)).predict_proba(x) == pytest.approx(expected)
