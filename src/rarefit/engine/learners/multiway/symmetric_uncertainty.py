"""Symmetric uncertainty, 2 I(X; Y) / (H(X) + H(Y)): the correlation measure of CFS."""

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.learners.multiway.discretization import DiscretizedData
from rarefit.engine.learners.multiway.entropy import EPSILON, compute_xlogx
from rarefit.runtime.jit import jit_subroutine


@jit_subroutine
def compute_symmetric_uncertainty(
    discretized: DiscretizedData, first_column: int, second_column: int
) -> float:
    """Return the symmetric uncertainty of two columns. As in Weka, two features get 1, not 0."""
    height, width = discretized.bin_counts[first_column], discretized.bin_counts[second_column]
    uncertainty = 0.0
    if height > 1 and width > 1 and first_column != second_column:
        table, stride, weights = discretized.table_buffer, width + 2, discretized.weights
        table[: (height + 2) * stride] = 0.0
        row_bins, column_bins = discretized.bins[first_column], discretized.bins[second_column]
        for i in range(len(weights)):
            table[np.uint64(row_bins[i] * stride + column_bins[i])] += weights[i]
        uncertainty = _compute_table_uncertainty(table, height, width)
    are_features = max(first_column, second_column) < len(discretized.bin_counts) - 1
    return 1.0 if uncertainty < EPSILON and are_features else uncertainty


@jit_subroutine
def _compute_table_uncertainty(table: Floats, height: int, width: int) -> float:
    """Return the symmetric uncertainty of a flat contingency table, which is overwritten.

    `table` is (height + 2) x (width + 2). The extra rows and columns hold the missing values, then
    zeros that receive the totals. Weight with one variable missing is distributed by that
    variable's frequencies, and weight with both missing by the joint frequencies.
    """
    stride = width + 2
    missing_row, column_totals = table[height * stride :], table[(height + 1) * stride :]
    complete_weight = 0.0
    for row in range(height + 1):
        cells = table[row * stride :]
        for column in range(width + 1):
            cells[width + 1] += cells[column]
            column_totals[column] += cells[column]
            complete_weight += cells[column] if row < height and column < width else 0.0
        column_totals[width + 1] += cells[width + 1]
    if not complete_weight:
        return 0.0
    total_weight = column_totals[width + 1]
    both_missing_factor = 1 + missing_row[width] / complete_weight
    known_row_weight = total_weight - missing_row[width + 1]
    known_column_weight = total_weight - column_totals[width]
    # These entropies are multiplied by `total_weight`.
    joint_entropy = row_entropy = column_entropy = compute_xlogx(total_weight)
    for row in range(height):
        cells, row_weight = table[row * stride :], 0.0
        row_frequency = cells[width + 1] / known_row_weight
        missing_ratio = cells[width] / known_column_weight
        for column in range(width):
            cells[column] *= both_missing_factor
            cells[column] += (
                row_frequency * missing_row[column] + missing_ratio * column_totals[column]
            )
            joint_entropy -= compute_xlogx(cells[column])
            row_weight += cells[column]
        row_entropy -= compute_xlogx(row_weight)
    for column in range(width):
        column_entropy -= compute_xlogx(table[column : height * stride : stride].sum())
    if min(row_entropy, column_entropy) < EPSILON * total_weight:
        return 0.0
    return 2 * (row_entropy + column_entropy - joint_entropy) / (row_entropy + column_entropy)
