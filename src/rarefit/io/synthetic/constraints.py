"""Projection of interpolated rows onto the values that real rows can have.

A point between two real rows may have two active columns of a one-hot group, a loan term of 47
months where all are 36 or 60, or a value halfway between 12 and the sentinel 999 for "never".
"""

import re

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.io.synthetic.precision import count_decimal_places, round_values
from rarefit.runtime.seeds import derive_seed

_SAMPLE_ROWS = 512
# A discrete column has at most this many distinct values, with this many rows each on average.
_MAX_DISCRETE_VALUES, _MIN_ROWS_PER_VALUE = 12, 5
_MAX_SENTINELS = 3  # at one end of a column, as in 97, 98 and 99
_SENTINEL_GAP_RATIO = 3  # the gap before a sentinel, relative to the widest other gap


def enforce_constraints(
    values: Floats, real_values: Floats, source_indices: Ints, is_numeric: Bools, seed: int
) -> Ints:
    """Adjust the synthetic `values` in place, and return each column's decimal places.

    Synthetic row i derives from row `source_indices[i]` of `real_values`. Both matrices have one
    column per feature, and `is_numeric` masks the columns that were interpolated.
    """
    rng = np.random.default_rng(derive_seed(seed, 0))
    binary_columns = {}  # each one's real values as packed bits, by column index
    for index in np.flatnonzero(is_numeric & _may_be_discrete(real_values)).tolist():
        real = np.ascontiguousarray(real_values[:, index])
        distinct, counts = np.unique(real[~np.isnan(real)], return_counts=True)
        synthetic = values[:, index]
        if len(distinct) == 2:
            binary_columns[index] = np.packbits(real == distinct[1])
        elif len(distinct) > 2:
            low, high = _find_non_sentinel_range(distinct, counts)
            if (low, high) != (distinct[0], distinct[-1]):
                source = real[source_indices]
                is_outside = np.minimum(synthetic, source) < low
                is_outside |= np.maximum(synthetic, source) > high
                synthetic[is_outside] = source[is_outside]
        max_distinct = min(_MAX_DISCRETE_VALUES, counts.sum() / _MIN_ROWS_PER_VALUE)
        # Consecutive integers are left to `round_values`.
        if 1 < len(distinct) <= max_distinct and (
            (np.diff(distinct) != 1).any() or distinct[0] % 1
        ):
            synthetic[:] = _round_stochastically(synthetic, distinct, rng)
    for index in _find_one_hot_columns(binary_columns):
        values[:, index] = real_values[source_indices, index]
    decimal_places = count_decimal_places(real_values)
    round_values(values, decimal_places, seed)
    return decimal_places


def _may_be_discrete(real_values: Floats) -> Bools:
    """Mask the columns worth sorting: those with few values, or an integer minimum or maximum."""
    sample = np.sort(real_values[:: len(real_values) // _SAMPLE_ROWS + 1], axis=0)
    has_few_values = (np.diff(sample, axis=0) > 0).sum(axis=0) < _MAX_DISCRETE_VALUES
    minima, maxima = np.fmin.reduce(real_values), np.fmax.reduce(real_values)
    return has_few_values | (minima % 1 == 0) | (maxima % 1 == 0)


def _find_non_sentinel_range(distinct: Floats, counts: Ints) -> tuple[float, float]:
    """Return the minimum and maximum of the sorted `distinct` values, excluding sentinels."""
    end = len(distinct) - _count_trailing_sentinels(distinct, counts)
    distinct, counts = distinct[:end], counts[:end]
    start = _count_trailing_sentinels(distinct[::-1], counts[::-1])
    # A few repeated negative integers, such as -1 or -9, are sentinels even without a gap.
    negative_count = int((distinct < 0).sum())
    if 0 < negative_count <= min(_MAX_SENTINELS, len(distinct) // 4):
        are_integers = not (distinct[:negative_count] % 1).any()
        if are_integers and (counts[:negative_count] > 1).all():
            start = max(start, negative_count)
    return distinct[start], distinct[-1]


def _count_trailing_sentinels(distinct: Floats, counts: Ints) -> int:
    """Count the last values that are integers, far from the rest, and repeated or all nines."""
    gaps = np.abs(np.diff(distinct))
    for count in range(min(_MAX_SENTINELS, len(distinct) - 2), 0, -1):
        is_all_nines = re.fullmatch(r"9{2,}", f"{abs(distinct[-1]):.0f}") is not None
        is_repeated = counts[-count:].sum() > count
        if (distinct[-count:] % 1).any() or not (is_all_nines or is_repeated):
            continue
        gap_ratio = 1 if is_all_nines and is_repeated else _SENTINEL_GAP_RATIO
        if gaps[-count] > gap_ratio * gaps[:-count].max():
            return count
    return 0


def _round_stochastically(values: Floats, distinct: Floats, rng: np.random.Generator) -> Floats:
    """Round each value to its neighbor above or below in `distinct`, preserving the mean."""
    positions = np.interp(values, distinct, np.arange(len(distinct))) + rng.random(len(values))
    indices = np.minimum(np.nan_to_num(positions).astype(np.int64), len(distinct) - 1)
    return np.where(np.isnan(values), np.nan, distinct[indices])


def _find_one_hot_columns(binary_columns: dict[int, Array]) -> list[int]:
    """Return the indices of the columns that are mutually exclusive with some other column."""
    if len(binary_columns) < 2:
        return []
    bits = np.array(list(binary_columns.values()))
    # The columns of a group are usually adjacent, which avoids comparing every pair.
    excludes_next = ~(bits[1:] & bits[:-1]).any(axis=1)
    is_one_hot = np.append(excludes_next, False) | np.append(False, excludes_next)
    for i in np.flatnonzero(~is_one_hot):
        is_one_hot[i] = not (bits & bits[i]).any(axis=1).all()
    return np.array(list(binary_columns))[is_one_hot].tolist()
