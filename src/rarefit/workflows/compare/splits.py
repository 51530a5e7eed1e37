"""The train/test splits that all compared methods share."""

import logging
import os
from dataclasses import dataclass

import numpy as np

from rarefit.errors import DataError, UsageError
from rarefit.messages import format_count
from rarefit.model_selection.folds import (
    assign_stratified_folds,
    count_class_groups,
    select_holdout,
    select_latest_rows,
)
from rarefit.model_selection.splits import (
    Split,
    assign_periods,
    filter_usable_splits,
    make_walk_forward_splits,
    split_by_fold,
)
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

_DEFAULT_FOLD_COUNT = 5


@dataclass(frozen=True)
class SplitConfig:
    """The values of --folds, --repeats, --holdout and --test."""

    folds: int | None = None
    repeats: int = 1
    holdout: float | None = None
    test_path: str | None = None

    def validate(self, data_path: str, has_explicit_time: bool) -> None:
        """Raise UsageError if the options conflict with each other, with DATA or with --time."""
        values = {"--folds": self.folds, "--holdout": self.holdout, "--test": self.test_path}
        flags = [flag for flag, value in values.items() if value is not None]
        if len(flags) > 1:
            raise UsageError(f"{flags[0]} and {flags[1]} are two ways to split.", "Choose one.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UsageError("--holdout is a fraction of the rows, between 0 and 1, such as 0.25.")
        if self.test_path == "":
            raise UsageError("--test needs the name of a file.")
        if self.test_path and os.path.realpath(self.test_path) == os.path.realpath(data_path):
            raise UsageError(
                f"{self.test_path} is both DATA and --test, so every test row would be trained on.",
                "Omit --test to cross-validate, or pass --holdout 0.25.",
            )
        if self.test_path and has_explicit_time:
            raise UsageError("--time and --test are two ways to split.", "Choose one.")
        if self.repeats > 1 and (self.test_path or has_explicit_time):
            flag = "--test" if self.test_path else "--time"
            raise UsageError(f"{flag} always splits in the same way.", "Omit --repeats.")


def make_random_splits(
    table_name: str, dataset: Dataset, config: SplitConfig, seed: int
) -> tuple[list[Split], str]:
    """Return repeated stratified folds or holdouts, and their description."""
    y, groups = dataset.y, dataset.groups
    unit = "row" if groups is None else "group"
    _check_class_sizes(table_name, dataset, unit)
    requested_fold_count = config.folds or _DEFAULT_FOLD_COUNT
    all_splits = []
    for repeat in range(1, config.repeats + 1):
        repeat_seed = seed if repeat == 1 else derive_seed(seed, repeat)
        if config.holdout:
            is_test = select_holdout(y, config.holdout, repeat_seed, groups)
            all_splits.append(Split(~is_test, is_test, repeat))
        else:
            folds = assign_stratified_folds(y, requested_fold_count, repeat_seed, groups)
            all_splits += split_by_fold(folds, repeat)
    splits = filter_usable_splits(dataset, all_splits)
    require_splits(table_name, splits)
    if skipped_count := len(all_splits) - len(splits):
        message = "%s: skipped %d of %d splits, as the training or test rows had only one class."
        logger.warning(message, table_name, skipped_count, len(all_splits))
    if config.holdout:
        description = f"a stratified {100 * config.holdout:.3g}% holdout"
    else:
        fold_count = all_splits[-1].fold
        description = f"{fold_count} stratified folds"
        if fold_count < requested_fold_count:
            message = "%s: using %d folds, not %d, as a class has too few %ss."
            logger.warning(message, table_name, fold_count, requested_fold_count, unit)
    if config.repeats > 1:
        description += f", repeated {config.repeats} times"
    return splits, description


def _check_class_sizes(table_name: str, dataset: Dataset, unit: str) -> None:
    """Require two classes with at least two rows or groups each, and warn about smaller ones."""
    unit_counts = count_class_groups(dataset.y, dataset.groups)
    if (unit_counts > 1).sum() < 2:
        raise DataError(
            f"{table_name} has a class with only one {unit}, so it cannot be in both the training "
            "and the test rows.",
            f"At least two {unit}s of each class are needed.",
        )
    if singleton_count := int((unit_counts == 1).sum()):
        classes = format_count(singleton_count, "class", "classes")
        message = "%s has %s with only one %s, which no method can predict."
        logger.warning(message, table_name, classes, unit)


def make_time_splits(
    table_name: str, dataset: Dataset, config: SplitConfig
) -> tuple[list[Split], str]:
    """Return walk-forward splits, which may be none, and their description."""
    times = dataset.times
    assert times is not None
    if config.holdout:
        periods = select_latest_rows(times, config.holdout).astype(np.int64)
        splits = make_walk_forward_splits(dataset, periods)
        return splits, f"the latest {sum(split.test.mean() for split in splits):.0%} of the rows"
    requested_count = config.folds or _DEFAULT_FOLD_COUNT
    # No label is known yet for rows within one label delay of the start, so none can be tested.
    is_testable = times >= times.min() + dataset.label_delay
    periods = assign_periods(dataset, is_testable, requested_count + 1)
    splits = make_walk_forward_splits(dataset, periods)
    if 0 < len(splits) < requested_count:
        message = "%s: testing on %d periods, not %d, so that each has both classes."
        logger.warning(message, table_name, len(splits), requested_count)
    description = f"{len(splits)} later periods" if len(splits) > 1 else "a later period"
    return splits, f"{description} (walk-forward validation)"


def require_splits(table_name: str, splits: list[Split]) -> None:
    """Raise DataError if `splits` is empty."""
    if not splits:
        raise DataError(
            f"{table_name} cannot be split in this way with more than one class on each side.",
            "The training and the test rows both need the rare class: check --group, --time, "
            "--label-delay, --holdout or --test.",
        )
