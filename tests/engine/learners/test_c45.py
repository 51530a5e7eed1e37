import json
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from synthetic_datasets import make_blobs, make_mixed_dataset
from weka_oracle import (
    DATASET_PARAMETERS,
    RESULTS_PATH,
    WEKA_TREE_COMMANDS,
    count_leaves_and_nodes,
    make_train_test,
)

from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.learners.c45 import C45
from rarefit.engine.learners.multiway.pruning import estimate_pessimistic_errors
from rarefit.engine.methods.spec import parse_method
from rarefit.io.options import ReadOptions
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.loading import load_labeled_table

WEKA_RESULTS = json.loads(RESULTS_PATH.read_text())


def summarize_tree(path):
    """Fit C4.5 on a file, and return its counts of leaves, nodes and correct training rows."""
    dataset = load_labeled_table(path, ReadOptions(), ColumnOptions()).dataset
    tree = C45.fit(dataset, 0)
    correct_count = (tree.predict_proba(dataset.x).argmax(axis=1) == dataset.y).sum()
    return *count_leaves_and_nodes(tree, dataset.x.cardinalities), correct_count


@pytest.mark.parametrize("table", DATASET_PARAMETERS)
@pytest.mark.parametrize("method", WEKA_TREE_COMMANDS)
def test_size_and_predictions_equal_weka(table, method):
    train, test = make_train_test(**DATASET_PARAMETERS[table])
    tree = parse_method(method).fit(train, 0).predictor
    expected_node_count, expected_labels = WEKA_RESULTS[f"{table}: {method}"]
    assert count_leaves_and_nodes(tree, train.x.cardinalities)[1] == expected_node_count
    assert "".join(map(str, tree.predict_proba(test.x).argmax(axis=1))) == expected_labels


def test_tree_equals_j48_on_sample_tables(samples):
    assert summarize_tree(samples / "diabetes.arff") == (20, 39, 646)
    assert summarize_tree(samples / "glass.arff") == (30, 59, 206)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vote", (6, 11, 423)),
        ("labor", (3, 5, 50)),
        ("breast-cancer", (4, 6, 217)),
        ("credit-g", (103, 140, 855)),
        ("ionosphere", (18, 35, 350)),
    ],
)
def test_tree_equals_j48_on_public_tables(shared_data, name, expected):
    assert summarize_tree(shared_data / "weka" / f"{name}.arff") == expected


@pytest.mark.parametrize(
    ("weight", "errors", "added_errors"), [(6, 0, 1.2378), (14, 5, 1.7611), (2, 1.6, 0.4)]
)
def test_pessimistic_error_estimate(weight, errors, added_errors):
    confidence = 0.25, NormalDist().inv_cdf(0.75)
    estimate = estimate_pessimistic_errors(float(weight), float(errors), confidence)
    assert estimate == pytest.approx(errors + added_errors, abs=1e-4)


def test_empty_branch_missing_value_and_unseen_category_get_parent_distribution():
    x = np.repeat([[0.0], [2.0]], [30, 10], axis=0)
    train = Dataset.from_arrays(x, np.repeat([0, 1], [30, 10]), [3])
    x_test = train.x.with_values(np.array([[0], [2], [1], [np.nan], [-1]]))
    assert C45.fit(train, 0).predict_proba(x_test)[:, 1] == pytest.approx([0, 1, 0.25, 0.25, 0.25])


def test_integer_weights_equal_repeated_rows():
    dataset = make_mixed_dataset((300, 100), gap=1)
    repeat_counts = np.arange(len(dataset)) % 2 + 1
    tree = C45.fit(dataset.scale_weights(repeat_counts * 1.0), 0)
    expected_tree = C45.fit(dataset.take(np.repeat(np.arange(len(dataset)), repeat_counts)), 0)
    assert len(tree.split_features) > 10
    assert tree.predict_proba(dataset.x) == pytest.approx(expected_tree.predict_proba(dataset.x))


def test_uniform_weights_that_sum_to_one_equal_no_weights():
    dataset = make_blobs()
    weighted = replace(dataset, weights=np.full(len(dataset), 1 / len(dataset)))
    expected = C45.fit(dataset, 0).predict_proba(dataset.x)
    assert C45.fit(weighted, 0).predict_proba(dataset.x) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-9, 1e300])
def test_scores_are_invariant_to_column_scale(scale):
    dataset = make_blobs()
    scaled = Dataset.from_arrays(dataset.x.raw * scale, dataset.y)
    expected = C45.fit(dataset, 0).predict_proba(dataset.x)
    assert np.array_equal(C45.fit(scaled, 0).predict_proba(scaled.x), expected)


@pytest.mark.parametrize("method", ["c45", "id3", "reptree"])
def test_constant_and_all_missing_columns_give_the_base_rate(method):
    x = np.column_stack([np.full(20, np.nan), np.ones(20), np.full(20, np.nan), np.zeros(20)])
    dataset = Dataset.from_arrays(x, np.arange(20) < 5, [0, 0, 2, 1])
    scores = parse_method(method).fit(dataset, 0).predictor.predict_proba(dataset.x)
    assert scores[:, 1] == pytest.approx(0.25)


def test_categorical_split_is_skipped_if_it_would_copy_too_many_missing_rows():
    codes = np.arange(8000.0) % 2000

    def count_nodes(missing_count):
        x = np.where(np.arange(8000) < missing_count, np.nan, codes)[:, None]
        return len(C45.fit(Dataset.from_arrays(x, codes % 2, [2000]), 0).split_features)

    assert (count_nodes(100), count_nodes(2000)) == (2001, 1)


def test_depth_option_limits_the_tree():
    assert len(C45.with_options(depth=1).fit(make_blobs(gap=3), 0).split_features) == 3
