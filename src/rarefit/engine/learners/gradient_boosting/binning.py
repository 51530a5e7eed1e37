"""Bin edges for histogram boosting, with finer bins where the minority classes lie."""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.runtime.jit import no_alloc_kernel

_SAMPLE_SIZE = 10_000
# A bin's size is a weighted mean of its fraction of the rows and its fraction of distinct values.
_ROW_WEIGHT, _DISTINCT_WEIGHT = 0.6, 0.4


def compute_bin_edges(x: Floats, y: Ints, max_bins: int) -> Floats:
    """Return each column's edges of up to `max_bins` bins, padded with inf to a power of two.

    The edges come from a sample of the rows of `x`, about half of which is class-balanced.
    """
    class_counts = np.bincount(y)
    rows_per_class = min(2 * len(y), _SAMPLE_SIZE) // len(class_counts) + 1
    class_starts = class_counts.cumsum() - class_counts
    positions = class_starts + np.arange(rows_per_class)[:, None] * class_counts // rows_per_class
    balanced_rows = np.argsort(y, kind="stable")[positions[:, class_counts > 0]]
    uniform_rows = np.arange(0, len(y), len(y) // _SAMPLE_SIZE + 1)
    sample = x[np.append(balanced_rows, uniform_rows)].T.copy()
    sample.sort(axis=1)
    edges = np.full((len(sample), 1 << max_bins.bit_length()), np.inf)
    _fill_edges(sample, max_bins, edges)
    return edges


@no_alloc_kernel
def _fill_edges(sorted_columns: Floats, max_bins: int, edges: Floats) -> None:
    """Fill `edges` (columns x edges) from `sorted_columns` (columns x rows).

    A bin ends when its size reaches 1 / max_bins. If a column has at most `max_bins` distinct
    values, each gets a bin.
    """
    for column in range(len(sorted_columns)):
        values, distinct_count = sorted_columns[column], 1
        for i in range(1, len(values)):
            distinct_count += values[i] > values[i - 1]
        edge_count, rank, edge_quantile = 0, 0, 0.0
        for i in range(1, len(values)):
            if values[i] > values[i - 1]:
                rank += 1
                quantile = _ROW_WEIGHT * i / len(values) + _DISTINCT_WEIGHT * rank / distinct_count
                if distinct_count <= max_bins or (quantile - edge_quantile) * max_bins >= 1:
                    midpoint = values[i - 1] / 2 + values[i] / 2
                    edges[column, edge_count] = midpoint if midpoint < values[i] else values[i - 1]
                    edge_count, edge_quantile = edge_count + 1, quantile
