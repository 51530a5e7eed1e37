import json

import numpy as np
import pytest
from synthetic_datasets import make_mixed_dataset
from weka_oracle import DATASET_PARAMETERS, RESULTS_PATH, make_train_test

from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.learners.multiway.cfs import select_features
from rarefit.io.options import ReadOptions
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.loading import load_labeled_table

WEKA_RESULTS = json.loads(RESULTS_PATH.read_text())


def run_cfs(dataset, first_index=0):
    """Return the selected feature indices, counted from `first_index`, and the rounded merit."""
    is_selected, merit = select_features(dataset)
    return [(np.flatnonzero(is_selected) + first_index).tolist(), round(merit, 3)]


def load_dataset(path):
    return load_labeled_table(path, ReadOptions(), ColumnOptions()).dataset


@pytest.mark.parametrize("table", DATASET_PARAMETERS)
def test_selection_equals_weka_on_synthetic_tables(table):
    train, _ = make_train_test(**DATASET_PARAMETERS[table])
    assert run_cfs(train) == WEKA_RESULTS[f"{table}: cfs"]


def test_selection_equals_weka_on_diabetes(samples):
    assert run_cfs(load_dataset(samples / "diabetes.arff"), 1) == [[2, 6, 7, 8], 0.164]


@pytest.mark.parametrize(
    ("name", "expected_columns", "expected_merit"),
    [
        ("vote", [3, 4, 10, 11], 0.729),
        ("labor", [2, 3, 5, 11, 12, 13, 14], 0.363),
        ("breast-cancer", [3, 4, 5, 6, 9], 0.097),
        ("credit-g", [1, 2, 3], 0.076),
    ],
)
def test_selection_equals_weka_on_public_tables(
    shared_data, name, expected_columns, expected_merit
):
    dataset = load_dataset(shared_data / "weka" / f"{name}.arff")
    assert run_cfs(dataset, 1) == [expected_columns, expected_merit]


def test_all_features_are_selected_when_none_has_merit():
    x = np.column_stack([np.arange(8.0), np.full(8, np.nan), np.ones(8)])
    assert run_cfs(Dataset.from_arrays(x, np.arange(8) % 2, [0, 0, 2])) == [[0, 1, 2], 0]


def test_integer_weights_equal_repeated_rows():
    dataset = make_mixed_dataset((200, 100), gap=1)
    repeat_counts = np.where(dataset.x.raw[:, 0] > 0, 3, 1)
    expected = run_cfs(dataset.take(np.repeat(np.arange(len(dataset)), repeat_counts)))
    assert run_cfs(dataset.scale_weights(repeat_counts * 1.0)) == expected != run_cfs(dataset)


def test_high_cardinality_features_are_supported():
    rng, y = np.random.default_rng(0), np.arange(5000) % 2
    x = np.column_stack([rng.integers(10**6, size=(5000, 2)), 999_998 + y])
    selected_indices, merit = run_cfs(Dataset.from_arrays(x, y, [10**6] * 3))
    assert 2 in selected_indices
    assert merit == 1
