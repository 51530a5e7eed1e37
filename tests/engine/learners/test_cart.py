from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier
from synthetic_datasets import make_blobs

from rarefit.engine.learners.cart.learner import CART, fit_cart_trees
from rarefit.engine.predictors.trees import LEAF
from rarefit.preprocessing.dataset import Dataset


def round_features(dataset):
    """Round to values that are exact in float32, which scikit-learn's trees use."""
    return Dataset.from_arrays(np.round(dataset.x.raw * 64) / 64, dataset.y)


def compute_split_impurity(x, y, weights, column, threshold):
    impurity = 0.0
    for side_mask in x[:, column] <= threshold, x[:, column] > threshold:
        class_totals = np.bincount(y[side_mask], weights[side_mask])
        impurity += class_totals.sum() - (class_totals**2).sum() / class_totals.sum()
    return impurity


def compare_trees(tree, oracle, x, y, weights):
    """Assert that the trees differ only below tied splits, and return the count of equal splits."""
    equal_split_count, stack = 0, [(0, 0, np.arange(len(y)))]
    while stack:
        node, oracle_node, rows = stack.pop()
        # With weights, rounding makes scikit-learn split some nodes that are already pure.
        is_leaf = oracle.children_left[oracle_node] < 0 or len(set(y[rows])) == 1
        assert (tree.split_features[node] == LEAF) == is_leaf
        if is_leaf:
            expected_values = oracle.value[oracle_node, 0][-tree.leaf_values.shape[1] :]
            assert tree.leaf_values[tree.children[node]] == pytest.approx(expected_values)
            continue
        column, threshold = tree.split_features[node], tree.thresholds[node]
        oracle_split = oracle.feature[oracle_node], oracle.threshold[oracle_node]
        if (column, threshold) != oracle_split:
            node_data = x[rows], y[rows], weights[rows]
            impurity = compute_split_impurity(*node_data, column, threshold)
            oracle_impurity = compute_split_impurity(*node_data, *oracle_split)
            assert impurity == pytest.approx(oracle_impurity, abs=1e-9)
            continue
        equal_split_count += 1
        goes_left, left_child = x[rows, column] <= threshold, tree.children[node]
        stack.append((left_child, oracle.children_left[oracle_node], rows[goes_left]))
        stack.append((left_child + 1, oracle.children_right[oracle_node], rows[~goes_left]))
    return equal_split_count


@pytest.mark.parametrize("class_counts", [(1500, 700), (500, 400, 300)])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"depth": 5}, {"leaf": 7}])
def test_tree_equals_sklearn_except_at_tied_splits(class_counts, is_weighted, options):
    dataset = round_features(make_blobs(class_counts, 8, gap=1.0))
    x, y = dataset.x.raw, dataset.y
    x[:, 2::2] = x[:, 2::2] > 0.3  # two-valued columns use the indicator kernels
    if is_weighted:
        dataset = replace(dataset, weights=np.random.default_rng(1).uniform(0.2, 3, len(y)))
    tree = CART.with_options(**options).fit(dataset, 0)
    oracle = DecisionTreeClassifier(
        max_depth=options.get("depth"), min_samples_leaf=options.get("leaf", 1)
    ).fit(x, y, dataset.sample_weight)
    assert compare_trees(tree, oracle.tree_, x, y, dataset.sample_weight) > 15


def test_scores_on_new_rows_equal_sklearn():
    train = round_features(make_blobs((3000, 1000), gap=1.0))
    x_test = round_features(make_blobs((9000, 3000), seed=5)).x.raw
    oracle = DecisionTreeClassifier(max_depth=4).fit(train.x.raw, train.y)
    scores = CART.with_options(depth=4).fit(train, 0).predict_proba(train.x.with_values(x_test))
    assert scores == pytest.approx(oracle.predict_proba(x_test))


@pytest.mark.parametrize(
    "values",
    [
        (1700000001, 1700000031),
        (1e39, 2e39),
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(-1.0, -2), -1.0),
        (-1.7e308, 1.7e308),
        (0.0, 5e-324),
    ],
)
def test_split_separates_adjacent_and_extreme_floats(values):
    y = np.array([1, 0, 0, 1, 0, 1, 1, 0])
    dataset = Dataset.from_arrays(np.column_stack([np.ones(8), np.array(values, float)[y]]), y)
    tree = CART.fit(dataset, 0)
    assert len(tree.split_features) == 3
    assert tree.predict_proba(dataset.x)[:, 1].tolist() == y.tolist()


def test_repeated_row_index_counts_once_per_occurrence():
    dataset = Dataset.from_arrays(np.array([[0.0], [0.0], [1.0]]), np.array([0, 1, 0]))
    tree = fit_cart_trees(dataset, np.array([[0, 1, 1, 1, 2]]), [0], None)
    assert tree.predict_proba(dataset.x)[:, 1].tolist() == [0.75, 0.75, 0.0]


def test_batch_equals_mean_of_separately_fitted_trees():
    dataset = make_blobs((5000, 100))
    subsets = np.array([np.random.default_rng(seed).permutation(5100)[:300] for seed in range(4)])
    trees = [CART.fit(dataset.take(rows), seed) for seed, rows in enumerate(subsets)]
    expected = np.mean([tree.predict_proba(dataset.x) for tree in trees], axis=0)
    ensemble = fit_cart_trees(dataset, subsets, range(4), None)
    assert ensemble.predict_proba(dataset.x) == pytest.approx(expected)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(-2, 2), st.integers(0, 3), st.integers(0, 2)), min_size=2, max_size=80
    ),
    st.sampled_from([2, 3]),
)
def test_unpruned_tree_predicts_class_frequencies_of_duplicate_rows(rows, class_count):
    table = np.array(rows)
    dataset = Dataset.from_arrays(table[:, :2], table[:, 2] % class_count, n_classes=class_count)
    scores = CART.fit(dataset, 0).predict_proba(dataset.x)
    for row, row_scores in zip(dataset.x.raw, scores, strict=True):
        labels = dataset.y[(dataset.x.raw == row).all(axis=1)]
        assert row_scores == pytest.approx(np.bincount(labels, minlength=class_count) / len(labels))
