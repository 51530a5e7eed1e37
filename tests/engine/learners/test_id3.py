import numpy as np
import pytest

from rarefit.engine.learners.id3 import ID3
from rarefit.preprocessing.dataset import Dataset

# The weather table of Quinlan (1986). A row's digits: outlook, temperature, humidity, wind, class.
WEATHER_ROWS = "00000 00010 10001 21001 22101 22110 12111 01000 02101 21101 01111 11011 10101 21010"


def test_tree_equals_the_example_in_the_paper():
    table = np.array([list(map(int, row)) for row in WEATHER_ROWS.split()])
    dataset = Dataset.from_arrays(table[:, :4], table[:, 4], [3, 3, 2, 2])
    tree = ID3.fit(dataset, 0)
    assert tree.split_features.tolist() == [0, 2, -1, 3, -1, -1, -1, -1]
    assert np.array_equal(tree.predict_proba(dataset.x)[:, 1], dataset.y)


def test_numeric_columns_get_equal_frequency_bins():
    train = Dataset.from_arrays(np.arange(100.0)[:, None] ** 2, np.arange(100) // 25 % 2)
    x_test = train.x.with_values(np.array([[-5], [600], [1e9]]))
    tree = ID3.with_options(bins=4).fit(train, 0)
    assert tree.upper_bounds[1:].tolist() == [24**2, 49**2, 74**2, np.inf]
    assert tree.predict_proba(x_test)[:, 1].tolist() == [0, 1, 1]


@pytest.mark.parametrize("frequent_value", [0, 1])
def test_rare_value_gets_a_separate_bin(frequent_value):
    y = np.arange(100) < 3
    dataset = Dataset.from_arrays(np.where(y, 1 - frequent_value, frequent_value)[:, None], y)
    assert np.array_equal(ID3.fit(dataset, 0).predict_proba(dataset.x)[:, 1], y)


@pytest.mark.parametrize("cardinality", [0, 2])
def test_missing_value_gets_a_separate_branch(cardinality):
    x, y = np.tile([0, 1, np.nan], 10)[:, None], np.tile([0, 0, 1], 10)
    dataset = Dataset.from_arrays(x, y, [cardinality])
    assert np.array_equal(ID3.fit(dataset, 0).predict_proba(dataset.x)[:, 1], y)


def test_unseen_category_gets_class_frequencies_of_non_missing_rows():
    x, y = np.tile([0, 0, 0, 2, np.nan], 5)[:, None], np.tile([0, 0, 0, 1, 1], 5)
    train = Dataset.from_arrays(x, y, [3])
    x_test = train.x.with_values(np.array([[1], [-1]]))
    assert ID3.fit(train, 0).predict_proba(x_test)[:, 1].tolist() == [0.25, 0.25]
