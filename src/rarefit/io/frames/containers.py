"""Conversion of other libraries' data frames to pandas, and sparse matrices to arrays, and back."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.exceptions import NarwhalsError
from scipy import sparse

from rarefit.data.table.dialect import validate_names
from rarefit.errors import DataError
from rarefit.io.memory import get_available_memory

FRAME_SOURCE = "the data frame"
_FLOAT64_BYTES = 8


def check_column_names(names: Sequence[str]) -> tuple[str, ...]:
    """Return `names` with empty ones filled in, or raise `DataError` for a duplicate."""
    return validate_names(names, FRAME_SOURCE, "Rename or drop one of them.")


def unwrap_container(rows: Any) -> Any:
    """Convert any data frame to pandas, and a sparse matrix to an array. Return others as is."""
    if isinstance(rows, pd.DataFrame | np.ndarray):
        return rows
    if sparse.issparse(rows):
        return _densify_matrix(rows)
    if isinstance(rows, pa.Table | pa.RecordBatch):
        return _convert_to_pandas(pa.table(rows))
    try:
        frame = nw.from_native(rows, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        return _convert_to_pandas(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else rows
    except (NarwhalsError, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(f"{FRAME_SOURCE} cannot be converted to Arrow: {error}") from error


def restore_container(rows: Any, original: Any) -> Any:
    """Convert `rows`, derived from `unwrap_container(original)`, to its container and dtypes."""
    if sparse.issparse(original):
        return type(original)(rows)
    frame = nw.from_native(original, pass_through=True)
    if isinstance(original, pd.DataFrame) or not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return rows
    template = frame.head(0).lazy().collect()
    table = pa.Table.from_pandas(rows, preserve_index=False).cast(template.to_arrow().schema)
    return nw.from_arrow(table, backend=nw.get_native_namespace(template)).to_native()


def take_labels(labels: Any, row_indices: Any) -> Any:
    """Select rows of a series or a data frame, keeping its type. Return None for anything else."""
    if isinstance(labels, pd.Series | pd.DataFrame):
        return labels.take(row_indices).reset_index(drop=True)
    wrapped = nw.from_native(labels, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.Series | nw.DataFrame):
        return wrapped[row_indices].to_native()
    return None


def _convert_to_pandas(table: Any) -> Any:
    """Keep the columns Arrow-backed, so that a long id in a column with nulls stays exact."""

    def get_dtype(arrow_type: Any) -> Any:
        return None if pa.types.is_dictionary(arrow_type) else pd.ArrowDtype(arrow_type)

    check_column_names(table.column_names)
    return table.to_pandas(types_mapper=get_dtype, ignore_metadata=True)


def _densify_matrix(matrix: Any) -> Any:
    dense_bytes = _FLOAT64_BYTES * np.prod(matrix.shape, dtype=float)
    available_bytes = get_available_memory()
    if 2 * dense_bytes > available_bytes:
        raise DataError(
            f"the sparse matrix takes {dense_bytes / 1e9:.1f} GB as a dense array, "
            f"and there is {available_bytes / 1e9:.1f} GB of memory for that and a working copy.",
            "Pass fewer rows or columns at a time, or reduce the columns with TruncatedSVD.",
        )
    return matrix.toarray()
