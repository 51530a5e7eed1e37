"""Train/test splits that respect time, groups and duplicates, and the loop that runs over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.model_selection import folds
from rarefit.preprocessing.dataset import Dataset, SplitStrategy
from rarefit.runtime.parallel import map_distributed, report_progress
from rarefit.runtime.seeds import derive_seed

FoldTask = tuple[Ints, Ints, int]  # training row indices, test row indices and a seed

# Walk-forward validation tests the last three of six periods; earlier ones have too little history.
_PERIOD_COUNT, _TEST_PERIOD_COUNT = 6, 3
_MIN_TRAINING_SHARE = 0.25  # of the rows that a label delay leaves usable, for the first split
_DELAY_TOLERANCE = 1 - 1e-6  # so that rounding keeps a row that is exactly one delay old
_PROGRESS_LABEL = "Fitting folds"


@dataclass(frozen=True, eq=False)
class Split:
    """Row masks for training and testing. `repeat` and `fold` count from 1."""

    train: Bools
    test: Bools
    repeat: int = 1
    fold: int = 1


def split_by_fold(fold_indices: Ints, repeat: int = 1) -> list[Split]:
    """Return one split per distinct value of `fold_indices`, which tests that fold's rows."""
    test_masks = fold_indices == np.unique(fold_indices)[:, None]
    return [Split(~test, test, repeat, fold) for fold, test in enumerate(test_masks, 1)]


def make_cv_splits(dataset: Dataset, fold_count: int, seed: int) -> list[Split]:
    """Return splits that hold out every row once.

    Under the temporal strategy the folds are periods, if there are at least three. Duplicates
    share their time, so periods keep them together.
    """
    if dataset.split_strategy is SplitStrategy.TEMPORAL:
        assert dataset.times is not None
        periods = folds.assign_time_folds(dataset.times, dataset.y, fold_count)
        if periods.max() >= 2:
            return split_by_fold(periods)
    # A tiny class is stratified with the largest, so that it does not reduce the number of folds.
    strata, group_counts = dataset.y, folds.count_class_groups(dataset.y, dataset.groups)
    if np.count_nonzero(group_counts >= fold_count) > 1:
        strata = np.where(group_counts[strata] < fold_count, group_counts.argmax(), strata)
    return split_by_fold(folds.assign_stratified_folds(strata, fold_count, seed, dataset.groups))


def assign_unstratified_folds(
    dataset: Dataset, train_indices: Ints, fold_count: int, rng: np.random.Generator
) -> Ints:
    """Return each row's fold for target encoding, where stratification would leak the labels."""
    if dataset.split_strategy is SplitStrategy.TEMPORAL:
        assert dataset.times is not None
        return folds.assign_quantile_periods(
            dataset.times, dataset.times[train_indices], fold_count
        )
    groups = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    return rng.integers(fold_count, size=len(dataset))[groups % len(dataset)]


def select_known_rows(dataset: Dataset, test: Bools) -> Bools:
    """Mask the rows whose labels are known when the earliest row of `test` is scored."""
    times = dataset.times
    assert times is not None
    start = times[test].min(initial=np.inf)
    return (times < start) & (times <= start - dataset.label_delay * _DELAY_TOLERANCE)


def make_walk_forward_splits(dataset: Dataset, periods: Ints) -> list[Split]:
    """Test each period but the first, training on rows at least `dataset.label_delay` older.

    A group that occurs in a split's training rows is excluded from its test rows.
    """
    splits = []
    for fold in range(1, periods.max() + 1):
        test = periods == fold
        train = select_known_rows(dataset, test)
        if dataset.groups is not None:
            test &= ~np.isin(dataset.groups, dataset.groups[train])
        splits.append(Split(train, test, fold=fold))
    return filter_usable_splits(dataset, splits)


def get_validation_periods(dataset: Dataset) -> Ints:
    """Return each row's period, of up to _PERIOD_COUNT. `dataset` must have times."""
    assert dataset.times is not None
    return folds.assign_time_folds(dataset.times, dataset.y, _PERIOD_COUNT)


def assign_periods(dataset: Dataset, mask: Bools, period_count: int) -> Ints:
    """Cut the rows in `mask` into up to `period_count` periods, from 0. Other rows get period 0."""
    assert dataset.times is not None
    periods = np.zeros(len(dataset), np.int64)
    if mask.any():
        periods[mask] = folds.assign_time_folds(dataset.times[mask], dataset.y[mask], period_count)
    return periods


def make_validation_splits(dataset: Dataset) -> list[Split]:
    """Return the walk-forward splits that validate a model; empty if the times allow none."""
    times, delay = dataset.times, dataset.label_delay
    if times is None:
        return []
    if delay:
        # Test the latest half of the rows, or fewer if the gap would leave too few to train on.
        sorted_times = np.sort(times[times >= min(dataset.warmup_end, times.max())])
        usable_count = np.count_nonzero(sorted_times <= sorted_times[-1] - delay)
        earliest_test_time = sorted_times[int(_MIN_TRAINING_SHARE * usable_count)] + delay
        is_test = folds.select_latest_rows(times, _TEST_PERIOD_COUNT / _PERIOD_COUNT)
        is_test &= times >= earliest_test_time
        periods = assign_periods(dataset, is_test, _TEST_PERIOD_COUNT) + is_test
        return make_walk_forward_splits(dataset, periods)
    periods = get_validation_periods(dataset)
    period_count = int(periods.max()) + 1
    first_test_period = max(period_count * (_PERIOD_COUNT - _TEST_PERIOD_COUNT) // _PERIOD_COUNT, 1)
    return make_walk_forward_splits(dataset, np.maximum(periods - first_test_period + 1, 0))


def filter_usable_splits(dataset: Dataset, splits: list[Split]) -> list[Split]:
    """Keep the splits that have more than one class of nonzero weight on each side."""

    def has_several_classes(mask: Bools) -> bool:
        weights = None if dataset.weights is None else dataset.weights[mask]
        return int(np.count_nonzero(np.bincount(dataset.y[mask], weights))) > 1

    return [
        split
        for split in splits
        if has_several_classes(split.train) and has_several_classes(split.test)
    ]


def drop_times(dataset: Dataset) -> Dataset:
    """Switch to shuffled splits, which must keep the rows of each detected entity together."""
    if dataset.entities is None:
        return replace(dataset, times=None)
    groups = _merge_groups(dataset.entities, dataset.duplicate_groups)
    return replace(dataset, times=None, groups=groups, groups_are_duplicates=False)


def drop_entity_groups(dataset: Dataset) -> Dataset:
    """Let splits divide an entity's rows, so that only duplicates stay together."""
    return replace(dataset, groups=dataset.duplicate_groups, groups_are_duplicates=True)


def add_duplicate_groups(dataset: Dataset, duplicate_groups: Ints | None) -> Dataset:
    """Make splits keep together the rows that have the same code in `duplicate_groups`."""
    dataset = replace(dataset, duplicate_groups=duplicate_groups)
    if dataset.groups is None:
        return dataset if duplicate_groups is None else drop_entity_groups(dataset)
    return replace(dataset, groups=_merge_groups(dataset.groups, duplicate_groups))


def _merge_groups(first: Ints, second: Ints | None) -> Ints:
    """Return the connected components of two groupings, by propagating the minimum code."""
    codes = first
    while second is not None:
        previous_codes = codes
        for groups in second, first:
            min_codes = np.full(groups.max() + 1, codes.max())
            np.minimum.at(min_codes, groups, codes)
            codes = min_codes[groups]
        if np.array_equal(codes, previous_codes):
            break
    return codes


def map_splits[Result](
    function: Callable[[Dataset, FoldTask], Result],
    dataset: Dataset,
    splits: Sequence[Split],
    seed: Sequence[int],
    *,
    sequential: bool = False,
) -> list[Result]:
    """Call `function` for each split, in parallel. Rows of weight 0 are not trained on.

    `sequential` is for a `function` that uses all cores itself.
    """
    has_weight = True if dataset.weights is None else dataset.weights > 0
    tasks = [
        (
            np.flatnonzero(split.train & has_weight),
            np.flatnonzero(split.test),
            derive_seed(*seed, index),
        )
        for index, split in enumerate(splits)
    ]
    if not sequential:
        return map_distributed(function, dataset, tasks, _PROGRESS_LABEL)
    results = []
    for index, task in enumerate(tasks):
        report_progress(_PROGRESS_LABEL, index, len(tasks))
        results.append(function(dataset, task))
    report_progress(_PROGRESS_LABEL, len(tasks), len(tasks))
    return results
