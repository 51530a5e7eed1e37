import numpy as np
import pytest

from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError
from rarefit.training.loading import load_labeled_table
from rarefit.training.preparation import detect_row_structure

RESAMPLED_CSV = """\
day,ward,x,class,_origin,_source_row
1970-01-03,a,1.5,no,original,1
1970-01-01,,2.5,yes,original,2
1970-01-02,a,3.5,,original,3
1970-01-05,a,4.5,no,original,4
1970-01-04,,2.4,no,synthetic,2
"""


def load_with_times(path, **options):
    columns = ColumnOptions(**options)
    return detect_row_structure(
        load_labeled_table(path, columns=columns), columns, uses_validation=False
    )


def test_rows_groups_times_and_provenance(write_file, info_log):
    training_set = load_with_times(write_file(RESAMPLED_CSV), group="ward", time="day")
    dataset = training_set.dataset
    assert dataset.x.raw[:, 1].tolist() == [1.5, 2.5, 4.5, 2.4]
    assert (training_set.row_indices.tolist(), dataset.y.tolist()) == ([0, 1, 3, 4], [0, 1, 0, 0])
    assert dataset.groups.tolist() == [0, 1, 0, 2]
    assert dataset.times.tolist() == [2, 0, 4, 3]
    assert training_set.is_original.tolist() == [True, True, True, False]
    assert "Skipped 1 row with no label" in info_log.text and "line 4" in info_log.text


def test_time_column_must_order_every_row(write_file):
    with pytest.raises(DataError, match="neither dates nor numbers"):
        load_with_times(write_file(RESAMPLED_CSV), time="ward")
    with pytest.raises(DataError, match=r"line 3: .* has a missing value"):
        load_with_times(write_file(RESAMPLED_CSV.replace("1970-01-01", "")), time="day")


def test_split_encodes_test_only_categories_as_unseen(write_file):
    training_set = load_with_times(write_file("kind,class\na,0\nb,1\nc,0\nc,0\nb,0\n"))
    is_test = np.array([True, False, False, False, True])
    train, test = training_set.split_rows(~is_test, is_test)
    assert train.schema.features[0].categories == ("b", "c")
    assert test.x.raw[:, 0].tolist() == [-1, 0]


@pytest.fixture(scope="module")
def large_csv(tmp_path_factory):
    """A file of 20,000 rows, of which the last 100 are rare. `x` is the row index plus 0.5."""
    path = tmp_path_factory.mktemp("large") / "large.csv"
    labels = ["ok", "OK", "ok"] * 6600 + ["ok"] * 100 + ["rare"] * 100
    path.write_text("n,x,class\n" + "".join(f"{i},{i}.5,{y}\n" for i, y in enumerate(labels)))
    return path


def test_majority_is_sampled_uniformly_beyond_the_memory_budget(large_csv, info_log):
    labeled = load_labeled_table(large_csv, memory=500_000)
    dataset = labeled.dataset
    assert labeled.is_sampled and labeled.class_counts.tolist() == [19_900, 100]
    assert dataset.class_counts[1] == 100 and 1000 < dataset.class_counts[0] < 4000
    assert labeled.schema.id_names == ("n",) and labeled.schema.classes == ("ok", "rare")
    quartile_counts = np.bincount(dataset.x.raw[dataset.y == 0, 0].astype(int) // 4975)
    assert quartile_counts.min() > 0.8 * quartile_counts.max()
    assert "of 19,900 rows" in info_log.text


def test_sample_depends_on_seed_and_not_on_block_size(large_csv, set_block_size):
    def load_sample(seed=0):
        return load_labeled_table(large_csv, memory=500_000, seed=seed).dataset.x.raw

    expected = load_sample()
    for block_size in 3_000, 50_000:
        with set_block_size(block_size):
            np.testing.assert_array_equal(load_sample(), expected)
    assert not np.array_equal(load_sample(seed=1), expected)


def test_all_rows_are_loaded_within_the_memory_budget(large_csv):
    labeled = load_labeled_table(large_csv, memory=10**9)
    assert not labeled.is_sampled and len(labeled.dataset) == 20_000
