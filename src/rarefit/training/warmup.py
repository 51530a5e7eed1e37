"""The warm-up: the first rows of a log, whose history features have no label yet.

A walk-forward model that is trained only on those rows cannot learn from earlier labels, and so
underestimates the final model.
"""

import math
from dataclasses import replace

from rarefit.data.schema.history_spec import LABEL_STATISTICS
from rarefit.model_selection.splits import make_validation_splits
from rarefit.training.training_set import TrainingSet

_MIN_TESTED_SHARE = 0.25  # of the minority rows that are validated if the warm-up is ignored
_MIN_TESTED_COUNT = 30


def get_warmup_end(training_set: TrainingSet) -> float:
    """Return the time at which the first label is known; -inf if no feature depends on labels."""
    dataset = training_set.dataset
    uses_labels = any(
        field.aggregate and field.aggregate.statistic in LABEL_STATISTICS
        for field in training_set.schema.features
    )
    if dataset.times is None or not (uses_labels and dataset.label_delay):
        return -math.inf
    return float(dataset.times.min()) + dataset.label_delay


def postpone_validation(training_set: TrainingSet) -> TrainingSet:
    """Start validating once rows after the warm-up can be trained on, if enough rows remain."""
    if math.isinf(warmup_end := get_warmup_end(training_set)):
        return training_set
    dataset = training_set.dataset
    postponed = replace(dataset, warmup_end=warmup_end)
    is_minority = (dataset.y != dataset.class_counts.argmax()) & training_set.is_original
    tested_count, remaining_count = (
        sum(is_minority[split.test].sum() for split in make_validation_splits(rows))
        for rows in (dataset, postponed)
    )
    if remaining_count < max(_MIN_TESTED_SHARE * tested_count, _MIN_TESTED_COUNT):
        return training_set
    return replace(training_set, dataset=postponed)
