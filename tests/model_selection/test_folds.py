import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

from rarefit.model_selection.folds import (
    assign_stratified_folds,
    assign_time_folds,
    select_holdout,
    select_latest_rows,
)


@pytest.mark.parametrize(("class_count", "fold_count", "seed"), [(2, 5, 0), (2, 10, 7), (6, 3, 1)])
def test_folds_equal_scikit_learn(class_count, fold_count, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(class_count, 503, p=rng.dirichlet([9] * class_count))
    fold_indices = assign_stratified_folds(y, fold_count, seed)
    expected_splits = StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(y, y)
    for fold, (_, test) in enumerate(expected_splits):
        assert np.array_equal(np.flatnonzero(fold_indices == fold), test)


def test_too_few_positives_give_fewer_folds():
    y = np.repeat([0, 1], [50, 3])
    assert sorted(assign_stratified_folds(y, 5, 0)[y == 1]) == [0, 1, 2]


def test_too_few_positive_groups_give_fewer_folds():
    y = np.repeat([0, 1], [60, 12])
    assert assign_stratified_folds(y, 5, 0, np.arange(72) // 6).max() == 1


def test_single_row_class_does_not_reduce_the_fold_count():
    assert assign_stratified_folds(np.repeat([0, 1, 2], [20, 10, 1]), 5, 0).max() == 4


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 12)), min_size=4, max_size=60))
def test_groups_stay_whole_and_the_rarer_class_is_in_every_fold(rows):
    y, groups = np.array([(0, 20), (0, 21), (1, 22), (1, 23), *rows]).T
    fold_indices = assign_stratified_folds(y, 4, 0, groups)
    assert all(len(set(fold_indices[groups == group])) == 1 for group in groups)
    assert set(fold_indices[y == np.bincount(y).argmin()]) == set(range(fold_indices.max() + 1))


def test_many_uneven_groups_are_spread_evenly_and_differently_by_each_seed():
    rng = np.random.default_rng(0)
    groups = (rng.random(100_000) ** 2 * 20_000).astype(int)
    y = (rng.random(len(groups)) < 0.02).astype(int)
    fold_indices = assign_stratified_folds(y, 5, 0, groups)
    for label in (0, 1):
        assert np.allclose(
            np.bincount(fold_indices[y == label]) / (y == label).sum(), 0.2, atol=0.01
        )
    assert (fold_indices != assign_stratified_folds(y, 5, 1, groups)).mean() > 0.5


def test_holdout_takes_its_share_of_each_class():
    y = np.repeat([0, 1], [400, 20])
    assert list(np.bincount(y[select_holdout(y, 0.25, 0)])) == [100, 5]
    assert list(np.bincount(y[select_holdout(y, 0.001, 0)])) == [1, 1]
    groups = np.arange(420) // 2
    is_holdout = select_holdout(y, 0.2, 0, groups)
    assert list(np.bincount(y[is_holdout])) == [80, 4]
    assert not set(groups[is_holdout]) & set(groups[~is_holdout])


def test_periods_are_equal_ordered_and_keep_equal_times_together():
    times = np.random.default_rng(0).permutation(np.arange(120) // 4)
    periods = assign_time_folds(times, np.arange(120) % 2, 3)
    assert np.array_equal(periods, times // 10)


def test_periods_use_minority_quantiles_when_positives_come_late():
    y = np.zeros(100, int)
    y[[80, 85, 90]] = 1
    assert list(assign_time_folds(np.arange(100), y, 6)[y == 1]) == [0, 1, 2]


def test_latest_rows_are_held_out_even_when_most_have_the_last_time():
    assert list(np.flatnonzero(select_latest_rows(np.arange(10), 0.3))) == [7, 8, 9]
    assert list(select_latest_rows(np.array([1, 2, 2, 2]), 0.25)) == [False, True, True, True]


def test_few_duplicates_do_not_change_the_folds_of_other_rows():
    y, groups = np.arange(200) % 5 // 4, np.append(np.arange(190), np.arange(10))
    ungrouped, grouped = assign_stratified_folds(y, 5, 0), assign_stratified_folds(y, 5, 0, groups)
    assert (grouped[:190] == ungrouped[:190]).all() and (grouped[190:] == grouped[:10]).all()
