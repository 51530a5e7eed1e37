import numpy as np
import pytest
from imblearn.under_sampling import CondensedNearestNeighbour
from scipy.spatial.distance import cdist
from synthetic_datasets import make_blobs

from rarefit.engine.samplers import condensed_nn
from rarefit.runtime.seeds import derive_seed


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(condensed_nn, "_BLOCK_ROWS", 32)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_kept_rows_equal_imblearn_if_the_majority_comes_first(build_plan, k):
    dataset = make_blobs((100, 12), 3, gap=1)
    dataset = dataset.take(np.argsort(dataset.y, kind="stable"))
    reference = CondensedNearestNeighbour(n_neighbors=k, random_state=derive_seed(0, 0))
    reference.fit_resample(dataset.x.scaled, dataset.y)
    kept_indices = build_plan(f"condensed-nn,k={k}", dataset).kept_indices
    assert kept_indices.tolist() == sorted(reference.sample_indices_)


def test_kept_rows_classify_every_row_correctly(build_plan, dataset):
    kept_indices = build_plan("condensed-nn", dataset).kept_indices
    nearest = cdist(dataset.x.scaled, dataset.x.scaled[kept_indices]).argmin(axis=1)
    np.testing.assert_array_equal(dataset.y[kept_indices][nearest], dataset.y)
    assert len(kept_indices) < len(dataset) / 2
