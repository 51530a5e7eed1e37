import numpy as np
import pytest

from rarefit.preprocessing.history.indexing import gather_rows


@pytest.mark.parametrize("row_count", [0, 10, 3000])
@pytest.mark.parametrize(("dtype", "step"), [(np.float64, 1), (np.float64, 2), (np.float32, 1)])
def test_gather_rows_equals_numpy_indexing(row_count, dtype, step):
    rng = np.random.default_rng(0)
    values = rng.random(200).astype(dtype)[::step]
    rows = rng.integers(len(values), size=row_count, dtype=np.int32)
    expected = values[rows].astype(np.float64)
    np.testing.assert_array_equal(gather_rows(values, rows), expected, strict=True)
