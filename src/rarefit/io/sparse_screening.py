"""Screening of the columns of a sparse table whose dense matrix would exceed the memory budget.

The columns with the most entries are kept, a choice that does not depend on the labels. So are
those whose association with the label is significant after a Bonferroni correction. A column of
noise almost never is, so screening does not inflate the validation estimate.
"""

from collections.abc import Collection

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.data.table.sparse import SparseColumn
from rarefit.data.table.table import Table

MIN_SPARSE_COLUMNS = 1000  # kept under any budget; beyond that, rows are sampled
_SIGNIFICANCE_LEVEL = 0.05  # for all columns together


def find_screenable_columns(table: Table) -> dict[int, SparseColumn]:
    """Return the sparse columns of numbers or categories, by index."""
    return {
        index: column
        for index, column in enumerate(table.columns)
        if isinstance(column, SparseColumn)
        and table.dialect.get_attribute(index).kind in ("numeric", "nominal")
    }


def screen_columns(
    table: Table, target_index: int, max_count: int, protected_indices: Collection[int]
) -> list[int]:
    """Return the indices of the columns to exclude, so that at most `max_count` sparse ones remain.

    The target and `protected_indices` are never excluded, and do not count.
    """
    columns = {
        index: column
        for index, column in find_screenable_columns(table).items()
        if index != target_index and index not in protected_indices
    }
    if len(columns) <= max_count:
        return []
    labels = table.columns[target_index].get_distinct(keep_nulls=True)
    is_minority = (labels.codes >= 0) & (labels.codes != np.argmax([*labels.counts, 0]))
    entry_rows = [column.entry_rows for column in columns.values()]
    entry_counts = np.array([len(rows) for rows in entry_rows], np.float64)
    minority_counts = np.array([is_minority[rows].sum() for rows in entry_rows], np.float64)
    is_significant = _test_association(minority_counts, entry_counts, float(is_minority.mean()))
    ranking = np.lexsort((-entry_counts, ~is_significant))
    return sorted(np.array(list(columns))[ranking[max_count:]].tolist())


def _test_association(minority_counts: Floats, entry_counts: Floats, base_rate: float) -> Bools:
    """Test each column's minority rate against `base_rate`, with the binomial Chernoff bound."""
    log_ratios = np.zeros(len(entry_counts))
    for counts, rate in (
        (minority_counts, base_rate),
        (entry_counts - minority_counts, 1 - base_rate),
    ):
        expected_counts = np.maximum(entry_counts * rate, 1e-300)
        log_ratios += counts * (np.log(np.maximum(counts, 1)) - np.log(expected_counts))
    return log_ratios > np.log(len(entry_counts) / _SIGNIFICANCE_LEVEL)
