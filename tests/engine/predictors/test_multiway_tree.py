from dataclasses import replace

import numpy as np
import pytest
from synthetic_datasets import make_mixed_dataset

from rarefit.engine.learners.c45 import C45
from rarefit.engine.learners.id3 import ID3
from rarefit.engine.predictors.base import (
    HardVoter,
    PredictorShape,
    VotingPredictor,
    merge_predictors,
)
from rarefit.engine.predictors.multiway_tree import MultiwayForestPredictor
from rarefit.errors import BundleError

DATASET = make_mixed_dataset((150, 60, 40), gap=1)
SHAPE = PredictorShape(DATASET.x.cardinalities, DATASET.x.encoder.width, 3)


def predict_row_recursively(tree, row, node=0):
    """Compute one row's probabilities with a reference implementation."""
    children = range(tree.first_child[node], tree.first_child[node] + tree.branch_counts[node])
    feature = tree.split_features[node]
    value = row[feature]
    is_unseen = DATASET.x.cardinalities[feature] and value < 0
    if np.isnan(value) or (is_unseen and tree.unseen_is_missing):
        terms = [
            tree.branch_fractions[child] * predict_row_recursively(tree, row, child)
            for child in children
            if tree.branch_fractions[child]
        ]
    else:
        terms = [
            predict_row_recursively(tree, row, child)
            for child in children
            if tree.lower_bounds[child] < value <= tree.upper_bounds[child]
        ]
    return sum(terms) if terms else tree.class_counts[node] / tree.class_counts[node].sum()


def make_edge_case_rows():
    """Return rows with unseen categories, missing values and extremes, then the training rows."""
    raw = make_mixed_dataset((100, 60, 40), seed=1).x.raw
    raw[::7, 3:5], raw[0], raw[1, :3], raw[2, :3] = -1, np.nan, 1e300, -1e300
    return DATASET.x.with_values(np.vstack([raw, DATASET.x.raw]))


@pytest.mark.parametrize("learner", [C45.with_options(prune=False), ID3])
def test_predict_proba_equals_recursive_reference(learner):
    tree, x = learner.fit(DATASET, 0), make_edge_case_rows()
    expected = np.array([predict_row_recursively(tree, row) for row in x.raw])
    assert tree.predict_proba(x) == pytest.approx(expected)


@pytest.mark.parametrize("hard_voting", [False, True])
def test_merged_forest_equals_voting_predictor(hard_voting):
    trees = [C45.fit(DATASET.take(np.arange(start, start + 150)), 0) for start in (0, 50, 100)]
    tie_order, x = np.array([2, 0, 1]), make_edge_case_rows()
    members = [tree.to_hard_voter(tie_order) if hard_voting else tree for tree in trees]
    forest = merge_predictors([merge_predictors(members)] * 2)
    reference = VotingPredictor(
        tuple(HardVoter(tree, tie_order) if hard_voting else tree for tree in trees), np.ones(3)
    )
    assert isinstance(forest, MultiwayForestPredictor)
    assert forest.predict_proba(x) == pytest.approx(reference.predict_proba(x))


@pytest.mark.parametrize(
    ("field", "corrupt_array"),
    [
        ("branch_counts", lambda counts: counts[::-1].copy()),
        ("branch_counts", lambda counts: counts + 1),
        ("split_features", lambda features: features + 6),
        ("split_features", lambda features: -features - 1),
        ("upper_bounds", lambda bounds: bounds[:-1]),
        ("class_counts", lambda weights: weights[:, :2]),
        ("class_counts", lambda weights: weights * np.nan),
        ("branch_fractions", lambda fractions: fractions * 1e300),
        ("tie_order", lambda _: np.array([0, 1, 3])),
    ],
)
def test_validate_rejects_corrupt_field(field, corrupt_array):
    tree = C45.fit(DATASET, 0)
    tree.validate(SHAPE)
    with pytest.raises(BundleError, match="MultiwayTreePredictor"):
        replace(tree, **{field: corrupt_array(getattr(tree, field))}).validate(SHAPE)


def test_any_tree_that_passes_validation_predicts_probabilities():
    tree, x, rng = C45.fit(DATASET, 0), make_edge_case_rows(), np.random.default_rng(0)
    node_count = len(tree.lower_bounds)
    for _ in range(30):
        lower, upper = rng.choice([np.nan, -np.inf, np.inf, -1e300, -1, 0, 0.5, 1], (2, node_count))
        fractions = rng.choice([0, 0.5, 1], node_count)
        fuzzed = replace(tree, lower_bounds=lower, upper_bounds=upper, branch_fractions=fractions)
        fuzzed.validate(SHAPE)
        assert fuzzed.predict_proba(x).sum(axis=1) == pytest.approx(1)
