"""Assign rows to stratified folds, to a holdout set, or to periods of time."""

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints

# This many of a class's largest groups are assigned greedily; the rest are assigned in bulk.
_GREEDY_GROUP_COUNT = 200
_MIN_GROUPS_PER_ROW = 0.75  # from which groups are so small that rows can be stratified directly


def assign_stratified_folds(
    y: Ints, fold_count: int, seed: int, groups: Ints | None = None
) -> Ints:
    """Return each row's fold, from 0, spreading each class evenly and keeping each group whole.

    There are fewer than `fold_count` folds, but at least two, if a class has too few rows or
    groups to be in each. Without `groups`, the folds equal those of scikit-learn's shuffled
    StratifiedKFold. If most groups have one row, each group gets the fold of its first row.
    """
    fold_count = limit_fold_count(y, fold_count, groups)
    rng = np.random.RandomState(seed % 2**32)
    if groups is not None:
        _, first_indices, codes = np.unique(groups, return_index=True, return_inverse=True)
        if len(first_indices) >= _MIN_GROUPS_PER_ROW * len(y):
            fold_indices = assign_stratified_folds(y, fold_count, seed)[first_indices[codes]]
            pair_codes, pair_count = y * fold_count + fold_indices, (y.max() + 1) * fold_count
            counts = np.bincount(pair_codes, None, pair_count).reshape(-1, fold_count)
            if (counts.min(axis=1) >= counts.mean(axis=1) / 2).all():
                return fold_indices
        return _partition_groups(y, groups, np.ones(fold_count), rng)
    fold_indices = np.empty(len(y), np.int64)
    assigned_count = 0
    for rows in sorted(_split_by_class(y), key=lambda rows: rows[0]):
        round_robin = np.arange(assigned_count, assigned_count + len(rows)) % fold_count
        fold_sizes = np.bincount(round_robin, minlength=fold_count)
        fold_indices[rows] = rng.permutation(np.arange(fold_count).repeat(fold_sizes))
        assigned_count += len(rows)
    return fold_indices


def limit_fold_count(y: Ints, fold_count: int, groups: Ints | None = None) -> int:
    """Return the number of folds that `assign_stratified_folds` makes."""
    group_counts = count_class_groups(y, groups)
    # A class with a single row or group cannot be on both sides of any split, so it sets no limit.
    splittable_counts = group_counts[group_counts > 1]
    return min(fold_count, int(splittable_counts.min())) if len(splittable_counts) > 1 else 2


def count_class_groups(y: Ints, groups: Ints | None = None) -> Ints:
    """Count, for each class, the groups that have a row in it; without `groups`, its rows."""
    if groups is None:
        return np.bincount(y)
    class_count = int(y.max()) + 1
    pair_codes = np.sort(_compact_codes(groups) * class_count + y)
    return np.bincount(pair_codes[np.diff(pair_codes, prepend=-1) > 0] % class_count)


def select_holdout(y: Ints, share: float, seed: int, groups: Ints | None = None) -> Bools:
    """Mask about `share` of each class. A class with two rows or groups is on both sides."""
    rng = np.random.RandomState(seed % 2**32)
    if groups is not None:
        return _partition_groups(y, groups, np.array([1 - share, share]), rng) == 1
    is_holdout = np.zeros(len(y), bool)
    for rows in _split_by_class(y):
        holdout_count = min(max(1, round(share * len(rows))), len(rows) - 1)
        is_holdout[rng.permutation(rows)[:holdout_count]] = True
    return is_holdout


def assign_time_folds(times: Array, y: Ints, period_count: int) -> Ints:
    """Return each row's period, from 0 for the earliest. Rows with equal times share a period.

    Periods have equal numbers of rows. If that leaves one with a single class, they have equal
    numbers of minority rows instead, and there may be fewer than `period_count`.
    """
    is_minority = y != np.bincount(y).argmax()
    periods = assign_quantile_periods(times, times, period_count)
    while period_count > 1 and not _have_both_classes(periods, is_minority):
        periods = assign_quantile_periods(times, times[is_minority], period_count)
        period_count -= 1
    return periods if _have_both_classes(periods, is_minority) else np.zeros(len(y), np.int64)


def assign_quantile_periods(times: Array, reference_times: Array, period_count: int) -> Ints:
    """Cut `times` into up to `period_count` periods with equal shares of `reference_times`."""
    return _cut_at_quantiles(times, reference_times, np.arange(1, period_count) / period_count)


def select_latest_rows(times: Array, share: float) -> Bools:
    """Mask about the latest `share` of the rows. Rows with equal times stay together."""
    return _cut_at_quantiles(times, times, np.array([1 - share])) == 1


def _cut_at_quantiles(times: Array, reference_times: Array, quantiles: Floats) -> Ints:
    """Return each row's period, where periods end at these `quantiles` of `reference_times`."""
    if not len(reference_times):
        return np.zeros(len(times), np.int64)
    ranks = np.maximum(np.round(quantiles * len(reference_times)).astype(np.int64) - 1, 0)
    end_times = np.unique(np.sort(reference_times)[ranks])
    if len(end_times) and end_times[-1] == times.max() > times.min():
        # Move the last boundary back, or the final period would be empty.
        end_times = np.unique(np.append(end_times[:-1], times[times < end_times[-1]].max()))
    return np.searchsorted(end_times, times).astype(np.int64)


def _have_both_classes(periods: Ints, is_minority: Bools) -> bool:
    """Return whether every period has both minority and majority rows."""
    minority_counts, row_counts = np.bincount(periods, is_minority), np.bincount(periods)
    return bool(((minority_counts > 0) & (minority_counts < row_counts)).all())


def _split_by_class(y: Ints) -> list[Ints]:
    """Return the row indices of each non-empty class."""
    order = np.argsort(y.astype(np.min_scalar_type(y.max())), kind="stable")
    return [rows for rows in np.split(order, np.bincount(y).cumsum()[:-1]) if len(rows)]


def _compact_codes(groups: Ints) -> Ints:
    """Return the same grouping, in codes that are small enough to index an array."""
    if groups.min() >= 0 and groups.max() < 4 * len(groups):
        return groups.astype(np.int64)
    return np.unique(groups, return_inverse=True)[1]


def _partition_groups(y: Ints, groups: Ints, shares: Floats, rng: np.random.RandomState) -> Ints:
    """Return each row's partition, where partition i should get `shares[i]` of every class.

    Classes are processed rarest first. Each unassigned group goes to the partition with the
    fewest rows of that class for its share. Large groups go roughly first, so that small ones can
    restore the balance.
    """
    groups = _compact_codes(groups)
    group_sizes = np.bincount(groups)
    partitions = np.full(len(group_sizes), -1)  # of each group; -1 until it is assigned
    for rows in sorted(_split_by_class(y), key=len):
        class_sizes = np.bincount(groups[rows], minlength=len(group_sizes))
        class_loads, total_loads = (
            np.bincount(partitions + 1, sizes, len(shares) + 1)[1:]
            for sizes in (class_sizes, group_sizes)
        )
        pending = rng.permutation(np.flatnonzero((class_sizes > 0) & (partitions < 0)))
        jittered_sizes = class_sizes[pending] * rng.uniform(1, 2, len(pending))
        greedy_count = min(len(pending), max(_GREEDY_GROUP_COUNT, 4 * len(shares)))
        if not greedy_count:
            continue
        largest = np.argpartition(-jittered_sizes, greedy_count - 1)[:greedy_count]
        for group in pending[largest[np.argsort(-jittered_sizes[largest])]]:
            partition = np.lexsort((total_loads / shares, class_loads / shares))[0]
            partitions[group] = partition
            class_loads[partition] += class_sizes[group]
            total_loads[partition] += group_sizes[group]
        if len(remaining := np.delete(pending, largest)):
            deficits = np.maximum(len(rows) * shares / shares.sum() - class_loads, 0).cumsum()
            cumulative_sizes = class_sizes[remaining].cumsum()
            boundaries = deficits[:-1] * cumulative_sizes[-1] / deficits[-1]
            midpoints = cumulative_sizes - class_sizes[remaining] / 2
            partitions[remaining] = np.searchsorted(boundaries, midpoints)
    return partitions[groups]
