import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from rarefit.engine.learners.gradient_boosting.binning import compute_bin_edges
from rarefit.engine.learners.gradient_boosting.booster import BOOSTING
from rarefit.engine.predictors.boosted_trees import assign_bins
from rarefit.preprocessing.dataset import Dataset


def make_dataset(row_count, class_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 6))
    signal = x[:, 0] * x[:, 1] + np.abs(x[:, 2]) + rng.logistic(size=row_count) / 3
    return Dataset.from_arrays(x, np.digitize(signal, [2, 0.5, -0.3][: class_count - 1]))


@pytest.mark.parametrize("class_count", [2, 4])
def test_log_loss_is_close_to_sklearn(class_count):
    train, test = make_dataset(3000, class_count, 0), make_dataset(5000, class_count, 1)
    baseline = HistGradientBoostingClassifier(max_iter=40).fit(train.x.raw, train.y)
    loss = log_loss(test.y, BOOSTING.fit(train, 0).predict_proba(test.x))
    assert loss < 1.03 * log_loss(test.y, baseline.predict_proba(test.x.raw))


@pytest.mark.parametrize("depth", [1, 7])
def test_margins_equal_reference_traversal(depth):
    dataset = make_dataset(2500, 3, 0)
    predictor = BOOSTING.with_options(trees=5, depth=depth).fit(dataset, 0)
    x, edges = dataset.x.raw, predictor.bin_edges
    rows, expected = np.arange(len(x)), np.tile(predictor.bias, (len(x), 1))
    for split_features, split_bins, leaf_values in zip(
        predictor.split_features, predictor.split_bins, predictor.leaf_values, strict=True
    ):
        nodes = np.ones(len(x), int)
        for _ in range(depth):
            columns = split_features[nodes]
            thresholds = edges[columns, np.minimum(split_bins[nodes], edges.shape[1] - 1)]
            nodes = 2 * nodes + (x[rows, columns] > thresholds)
        expected += leaf_values[nodes - 2**depth]
    assert predictor.predict_margins(x) == pytest.approx(expected)


@pytest.mark.parametrize("max_bins", [48, 64, 255])
def test_bins_equal_searchsorted_and_separate_adjacent_floats(max_bins):
    rng = np.random.default_rng(0)
    adjacent_floats = 1 + rng.integers(3, size=3000) * np.finfo(float).eps
    x = np.column_stack([rng.lognormal(size=3000), adjacent_floats, np.zeros(3000)])
    edges = compute_bin_edges(x, rng.integers(2, size=3000), max_bins)
    bins = assign_bins(x, edges)
    assert np.array_equal(bins, [*map(np.searchsorted, edges, x.T, strict=True)])
    assert 0.8 * max_bins < len(set(bins[0])) <= max_bins
    assert [len(set(column_bins)) for column_bins in bins[1:]] == [3, 1]


def test_row_weights_change_the_base_rate():
    y = np.arange(2000) % 2
    dataset = Dataset.from_arrays(np.zeros((2000, 1)), y, weights=1 + 2.0 * y)
    assert BOOSTING.fit(dataset, 0).predict_proba(dataset.x)[0, 1] == pytest.approx(0.75, abs=0.02)
