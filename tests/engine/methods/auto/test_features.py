from dataclasses import replace

import numpy as np

from rarefit.engine.methods.auto.features import fit_member_features
from rarefit.preprocessing.dataset import Dataset


def fit_features(dataset):
    row_indices = np.arange(len(dataset))
    return fit_member_features(
        dataset, np.arange(len(dataset.x.cardinalities)), row_indices, row_indices, 0
    )


def test_scaling_is_monotonic_and_missing_values_and_categories_get_indicators():
    numeric_values = np.append(np.exp(np.arange(27.0)), [np.nan] * 3)
    x = np.column_stack([np.ones(30), numeric_values, np.arange(30) % 2, np.arange(30) % 3])
    transformer, transformed = fit_features(Dataset.from_arrays(x, np.arange(30) % 2, [0, 0, 2, 3]))
    assert transformer.source_indices.tolist() == [1, 1, 2, 3, 3, 3]
    assert (np.diff(transformed[:27, 0]) > 0).all()
    assert np.abs(transformed).max() < 4
    assert np.flatnonzero(transformed[:, 1]).tolist() == [27, 28, 29]
    assert np.array_equal(transformer.transform(x), transformed)


def test_target_encoding_excludes_own_row_and_group():
    person = np.arange(600) // 3
    dataset = Dataset.from_arrays(person[:, None], person % 4 == 0, [200], groups=person)
    assert np.ptp(fit_features(dataset)[1][:, -2]) < 1e-9
    transformer, _ = fit_features(replace(dataset, groups=None))
    assert np.corrcoef(transformer.transform(dataset.x.raw)[:, -2], dataset.y)[0, 1] > 0.99


def test_uninformative_category_keeps_its_count_but_no_lift():
    rng = np.random.default_rng(0)
    names = rng.integers(300, size=(3000, 1))
    dataset = Dataset.from_arrays(names, rng.random(3000) < 0.2, [300])
    lifts, counts = fit_features(dataset)[0].transform(dataset.x.raw)[:, -2:].T
    assert not lifts.any()
    assert np.corrcoef(counts, np.bincount(names[:, 0])[names[:, 0]])[0, 1] > 0.9
