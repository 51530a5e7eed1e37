import numpy as np
import pytest
from synthetic_datasets import make_blobs

from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.runtime.seeds import derive_seed


def test_subset_is_balanced_and_has_no_duplicates():
    dataset = make_blobs((200, 15, 40))
    for subset in StratifiedPartitioner.from_minority_size(dataset).draw_subsets(range(20)):
        assert np.bincount(dataset.y[subset]).tolist() == [15, 15, 15]
        assert len(set(subset)) == 45


def test_majority_rows_are_equally_likely():
    dataset = make_blobs((50, 10))
    subsets = StratifiedPartitioner.from_minority_size(dataset).draw_subsets(
        [derive_seed(0, member) for member in range(20_000)]
    )
    frequencies = np.bincount(subsets.ravel())[dataset.y == 0] / 20_000
    assert frequencies == pytest.approx(0.2, abs=0.012)


def test_subset_depends_only_on_its_seed():
    partitioner = StratifiedPartitioner.from_minority_size(make_blobs())
    assert (
        partitioner.draw_subsets([4, 5, 6])[2].tolist() == partitioner.draw_subsets([6])[0].tolist()
    )


def test_bootstrap_omits_about_a_third_of_rows():
    subset = StratifiedPartitioner.from_bootstrap(make_blobs((4000, 1000))).draw_subsets([1])[0]
    assert len(set(subset)) / 5000 == pytest.approx(1 - np.exp(-1), abs=0.02)
