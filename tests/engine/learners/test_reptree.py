"""REPTree's randomized pruning. test_c45.py compares its unpruned trees with Weka's."""

import numpy as np
import pytest
from synthetic_datasets import make_blobs, make_mixed_dataset

from rarefit.engine.learners.reptree import REPTREE
from rarefit.preprocessing.dataset import Dataset


def test_pruning_reduces_size_and_improves_accuracy():
    train, test = make_blobs((2000, 1000), gap=1.5), make_blobs((2000, 1000), gap=1.5, seed=1)
    pruned, unpruned = (REPTREE.with_options(prune=prune).fit(train, 0) for prune in (True, False))
    pruned_accuracy, unpruned_accuracy = (
        (tree.predict_proba(test.x).argmax(axis=1) == test.y).mean() for tree in (pruned, unpruned)
    )
    assert 1 < len(pruned.split_features) < len(unpruned.split_features) / 2
    assert pruned_accuracy > unpruned_accuracy + 0.02


def test_class_weights_include_held_out_rows():
    dataset = make_mixed_dataset()
    tree = REPTREE.fit(dataset, 0)
    leaf_weights = tree.class_counts[tree.branch_counts == 0]
    assert tree.class_counts[0] == pytest.approx(dataset.class_counts)
    assert leaf_weights.sum(axis=0) == pytest.approx(dataset.class_counts)


def test_value_at_midpoint_takes_upper_branch():
    train = Dataset.from_arrays(np.repeat([[3.0], [5.0]], 9, axis=0), np.repeat([0, 1], 9))
    scores = REPTREE.fit(train, 0).predict_proba(train.x.with_values(np.array([[3.999], [4.0]])))
    assert scores[:, 1].tolist() == [0, 1]
