from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.auto.fold_ensemble import FOREST_INDEX
from rarefit.engine.predictors.base import PredictorShape
from rarefit.engine.predictors.blend import BlendPredictor, FoldEnsemble
from rarefit.engine.predictors.oblique_forest import ObliqueForest, merge_oblique_trees
from rarefit.engine.predictors.quantized.blend import QuantizedBlendPredictor
from rarefit.errors import BundleError


def convert_blend(blend, exit_fold_counts=(), exit_margins=()):
    return QuantizedBlendPredictor(
        blend.fold_ensembles,
        blend.weights,
        blend.bias,
        exit_fold_counts=np.array(exit_fold_counts, np.int64),
        exit_margins=np.array(exit_margins, np.float64),
    )


def predict_in_batches(predictor, x, batch_size):
    batches = np.split(x.raw, range(batch_size, len(x), batch_size))
    return np.vstack([predictor.predict_margins(x.with_values(raw)) for raw in batches])


def assert_margins_match_blend(blend, x):
    """A row within a rounding error of a split may differ more."""
    quantized = convert_blend(blend)
    margins = quantized.predict_margins(x)
    assert np.quantile(abs(margins - blend.predict_margins(x)), 0.85) < 0.002
    for batch_size in 1, 15, 17:
        assert np.array_equal(predict_in_batches(quantized, x, batch_size), margins)
    long_x = x.with_values(np.tile(x.raw, (12, 1)))
    assert np.array_equal(quantized.predict_margins(long_x), np.tile(margins, (12, 1)))


@pytest.mark.parametrize("member_indices", [[0, 1, 2, 3, 4], [0], [1], [2], [3, 4]])
def test_margins_match_exact_blend_for_any_batch_size(build_blend, member_indices):
    blend, x = build_blend(2)
    folds = tuple(fold.select_members(member_indices) for fold in blend.fold_ensembles)
    assert_margins_match_blend(BlendPredictor(folds, blend.weights[member_indices], blend.bias), x)


def test_rows_descend_below_the_vectorized_nodes_of_a_large_tree(build_blend):
    blend, x = build_blend(2)
    rng, node_count = np.random.default_rng(0), 511
    children = np.arange(1, 2 * node_count + 1).reshape(-1, 2)
    children = np.where(children < node_count, children, ~(children - node_count))
    tree = ObliqueForest(
        np.array([0]),
        rng.integers(2, size=(node_count, 4), dtype=np.uint32),
        rng.normal(size=(node_count, 5)).astype(np.float32),
        children.astype(np.int32),
        rng.random((node_count + 1, 1), np.float32),
        np.zeros(1),
    )
    arrays = {name: getattr(tree, name)[:0] for name in ("split_features", "weights", "children")}
    leaf = replace(tree, roots=np.array([~0]), leaf_values=np.float32([[0.25]]), **arrays)
    forest = merge_oblique_trees([tree, leaf, tree, tree], tree.bias)
    folds = (FoldEnsemble(blend.fold_ensembles[0].transformer, (forest,)),)
    assert_margins_match_blend(BlendPredictor(folds, np.ones(1), np.zeros(1)), x)


def test_row_below_the_exit_margin_gets_only_the_first_folds(build_blend):
    blend, x = build_blend(2)
    first_margins = convert_blend(blend.get_approximation()).predict_margins(x)
    exit_margin = np.mean(first_margins)
    expected = np.where(
        first_margins < exit_margin, first_margins, convert_blend(blend).predict_margins(x)
    )
    predictor = convert_blend(blend, [1], [exit_margin])
    assert predictor.predict_margins(x) == pytest.approx(expected, abs=0.001)
    assert np.array_equal(predict_in_batches(predictor, x, 1), predictor.predict_margins(x))


def test_validation_rejects_unsafe_fields(build_blend):
    blend, x = build_blend(2)
    shape, (first, second) = PredictorShape(x.cardinalities, 0, 2), blend.fold_ensembles
    convert_blend(blend, [1], [0]).validate(shape)
    members = list(second.members)
    forest = members[FOREST_INDEX]
    members[FOREST_INDEX] = replace(forest, roots=forest.roots.repeat(2))
    invalid_predictors = [convert_blend(blend, [0], [0]), convert_blend(blend, [1], [])] + [
        convert_blend(replace(blend, fold_ensembles=(first, replace(second, members=members))))
        for members in (tuple(members), second.members[::-1])
    ]
    for predictor in invalid_predictors:
        with pytest.raises(BundleError, match="QuantizedBlendPredictor"):
            predictor.validate(shape)
