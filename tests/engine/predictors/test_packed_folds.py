from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.auto.fold_ensemble import FOREST_INDEX
from rarefit.engine.predictors.blend import BlendPredictor, FoldEnsemble
from rarefit.engine.predictors.oblique_forest import merge_oblique_trees
from rarefit.engine.predictors.packed.features import MAX_DESCENT_ROWS
from rarefit.engine.predictors.packed.folds import can_pack_folds
from rarefit.preprocessing.numeric import Imputer


def assert_margins_match_members(blend, x):
    """Compare with each member's own prediction on dense features, for several batch sizes."""
    fold_margins = [
        [member.predict_margins(fold.transformer.transform(x.raw)) for member in fold.members]
        for fold in blend.fold_ensembles
    ]
    expected = np.tensordot(blend.weights, np.mean(fold_margins, axis=0), 1)
    margins = blend.predict_margins(x)
    assert margins == pytest.approx(expected, abs=1e-7)
    for batch_size in 1, 19:
        assert batch_size <= MAX_DESCENT_ROWS < len(x)
        batches = [x.with_values(raw) for raw in np.split(x.raw, len(x) // batch_size)]
        assert np.array_equal(
            np.vstack([blend.predict_margins(batch) for batch in batches]), margins
        )


@pytest.mark.parametrize("class_count", [2, 3])
def test_packed_folds_match_members_for_any_batch_size(build_blend, class_count):
    blend, x = build_blend(class_count)
    assert can_pack_folds([fold.members for fold in blend.fold_ensembles])
    assert_margins_match_members(blend, x)


def test_folds_with_different_layouts_are_scored_in_turn(build_blend):
    blend, x = build_blend(2)
    first, second = blend.fold_ensembles
    second = replace(second, members=second.members[::-1])
    assert_margins_match_members(replace(blend, fold_ensembles=(first, second)), x)


def test_transformer_without_a_sparse_form_is_applied_densely(build_blend):
    blend, x = build_blend(2)
    first, second = blend.fold_ensembles
    imputer = Imputer(np.array([3]), np.array([1]), np.zeros(1))
    parts = *second.transformer.transformers, imputer
    second = replace(second, transformer=replace(second.transformer, transformers=parts))
    assert_margins_match_members(replace(blend, fold_ensembles=(first, second)), x)


def test_additive_model_may_have_no_effects(build_blend):
    blend, x = build_blend(2)
    fold = blend.fold_ensembles[0]
    folds = (FoldEnsemble(fold.transformer, (fold.members[-1].truncate(0),)),)
    assert_margins_match_members(BlendPredictor(folds, np.ones(1), np.zeros(1)), x)


def test_forest_may_have_a_tree_without_splits(build_blend):
    blend, x = build_blend(2)
    fold = blend.fold_ensembles[0]
    forest = fold.members[FOREST_INDEX]
    arrays = {name: getattr(forest, name)[:0] for name in ("split_features", "weights", "children")}
    leaf = replace(forest, roots=np.array([~0]), leaf_values=np.float32([[0.25]]), **arrays)
    for trees in [leaf], [forest, leaf]:
        members = (merge_oblique_trees(trees, forest.bias),)
        folds = (FoldEnsemble(fold.transformer, members),)
        assert_margins_match_members(BlendPredictor(folds, np.ones(1), np.zeros(1)), x)
