"""The partial dependence of the score on one column (Friedman 2001)."""

from collections.abc import Callable

import numpy as np

from rarefit.arrays import Floats

_QUANTILES = 0.002, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.998  # a rare class is often in a tail
_MAX_GRID_SIZE = 7
_MIN_MISSING_RATE = 0.01  # from which the grid includes NaN


def build_grid(column: Floats, is_categorical: bool) -> Floats:
    """Return the most frequent categories or some quantiles, then NaN if values are missing."""
    values = column[~np.isnan(column)]
    grid, counts = np.unique(values, return_counts=True)
    if len(grid) > _MAX_GRID_SIZE and is_categorical:
        grid = np.sort(grid[np.argsort(-counts, kind="stable")[:_MAX_GRID_SIZE]])
    elif len(grid) > _MAX_GRID_SIZE:
        grid = np.unique(np.quantile(values, _QUANTILES, method="lower"))
        if len(grid) == 1:  # a nearly constant column: add quantiles of its other values
            other_quantiles = np.quantile(values[values != grid], [0.1, 0.9], method="lower")
            grid = np.unique([*grid, *other_quantiles])
    has_missing = len(values) <= (1 - _MIN_MISSING_RATE) * len(column)
    return np.append(grid, [np.nan] if has_missing else [])


def compute_partial_dependence(
    score_function: Callable[[Floats], Floats], raw: Floats, column_index: int, grid: Floats
) -> Floats:
    """Return the mean score of `raw` with column `column_index` set to each value of `grid`."""
    perturbed = np.tile(raw, (len(grid), 1))
    perturbed[:, column_index] = grid.repeat(len(raw))
    return score_function(perturbed).reshape(len(grid), len(raw)).mean(axis=1)
