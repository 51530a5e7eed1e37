from functools import cache

import numpy as np
import pytest

from rarefit.engine.methods.auto.fold_ensemble import fit_fold_ensemble
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.preprocessing.dataset import Dataset


@cache
def fit_blend(class_count):
    """Return a blend of two folds with different features, and rows with unusual values."""
    rng = np.random.default_rng(0)
    raw = np.column_stack([rng.normal(size=(150, 2)), rng.integers([3, 20], size=(150, 2))])
    y = np.digitize(raw[:, 0] + rng.normal(size=150), np.arange(class_count - 1))
    raw[:20, 1:3] = np.nan
    dataset = Dataset.from_arrays(raw, y, [0, 0, 3, 20])
    indices = np.arange(150)
    folds = tuple(
        fit_fold_ensemble(dataset, (train, test, 0), effort=0.1).build_ensemble(3)
        for train, test in [(indices[:100], indices[100:]), (indices[50:], indices[:50])]
    )
    assert folds[0].transformer.width != folds[1].transformer.width
    weights = rng.random(len(folds[0].members))
    unusual_rows = [[1e308, -1e308, -1, -1], [np.nan] * 4]
    x = dataset.x.with_values(np.vstack([unusual_rows, raw]))
    return BlendPredictor(folds, weights, np.zeros(len(folds[0].members[0].bias))), x


@pytest.fixture
def build_blend():
    return fit_blend
