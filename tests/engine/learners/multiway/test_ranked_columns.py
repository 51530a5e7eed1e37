import numpy as np
import pytest

from rarefit.engine.learners.multiway.ranked_columns import (
    CODE_SHIFT,
    MISSING_CODE,
    allocate_sort_buffer,
    rank_columns,
    sort_keys,
)
from rarefit.preprocessing.dataset import FeatureMatrix


@pytest.mark.parametrize("key_count", [0, 1, 40, 41, 700, 5000])
@pytest.mark.parametrize("code_range", [1, 3, 2048, 2**30])
def test_sort_keys_equals_numpy_sort(key_count, code_range):
    codes = 7 + np.random.default_rng(0).integers(code_range, size=key_count)
    keys = codes << CODE_SHIFT | np.arange(key_count)
    sort_buffer = allocate_sort_buffer(key_count)
    sort_buffer[:key_count] = keys
    start = sort_keys(sort_buffer, key_count)
    assert np.array_equal(sort_buffer[start : start + key_count], np.sort(keys))


def test_numbers_become_dense_ranks_and_categories_keep_their_codes():
    x = np.array([[5.5, 2], [np.nan, np.nan], [-1, -1], [5.5, 0], [0.0, 2], [-0.0, 1]])
    columns = rank_columns(FeatureMatrix(x, [0, 3]))
    assert columns.codes.tolist() == [
        [2, MISSING_CODE, 0, 2, 1, 1],
        [2, MISSING_CODE, MISSING_CODE, 0, 2, 1],
    ]
    assert columns.values[0, :3].tolist() == [-1, 0, 5.5]
