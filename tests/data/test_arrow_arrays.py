import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefit.data import arrow_arrays

CHUNKED = pa.chunked_array([arrow_arrays.from_strings(chunk) for chunk in ("ab", "", "cde", "f")])


@given(st.lists(st.integers(0, 5)), st.booleans())
def test_take_rows_across_chunks_equals_indexing(rows, is_sorted):
    rows = sorted(rows) if is_sorted else rows
    expected = ["abcdef"[row] for row in rows]
    assert arrow_arrays.take_rows(CHUNKED, np.array(rows, int)).to_pylist() == expected


def test_take_rows_raises_for_an_out_of_range_index():
    with pytest.raises(IndexError):
        arrow_arrays.take_rows(CHUNKED, np.array([0, 6]))
