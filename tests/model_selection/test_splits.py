from dataclasses import replace

import numpy as np

from rarefit.model_selection.splits import add_duplicate_groups, drop_entity_groups, drop_times
from rarefit.preprocessing.dataset import Dataset, SplitStrategy, concatenate_datasets

DATASET = Dataset.from_arrays(np.zeros((6, 1)), np.arange(6) % 2)
DUPLICATES, ENTITIES = np.array([0, 1, 1, 2, 3, 4]), np.array([0, 0, 1, 1, 2, 2])


def test_duplicate_groups_do_not_change_the_split_strategy():
    dataset = add_duplicate_groups(DATASET, DUPLICATES)
    assert dataset.groups.tolist() == DUPLICATES.tolist()
    assert dataset.take(np.arange(4)).split_strategy is SplitStrategy.STRATIFIED
    assert replace(dataset, times=np.arange(6.0)).split_strategy is SplitStrategy.TEMPORAL


def test_entities_become_groups_when_times_are_dropped():
    dated = replace(DATASET, times=np.arange(6.0), entities=ENTITIES)
    shuffled = drop_times(add_duplicate_groups(dated, DUPLICATES))
    assert shuffled.split_strategy is SplitStrategy.GROUPED
    assert shuffled.groups.tolist() == [0, 0, 0, 0, 2, 2]
    assert drop_entity_groups(shuffled).split_strategy is SplitStrategy.STRATIFIED


def test_explicit_groups_stay_entity_groups():
    dataset = replace(DATASET, times=np.arange(6.0), groups=ENTITIES)
    strategy = add_duplicate_groups(dataset, DUPLICATES).split_strategy
    assert strategy is SplitStrategy.TEMPORAL_GROUPED


def test_concatenated_datasets_share_no_group():
    grouped = replace(DATASET, groups=ENTITIES)
    combined = concatenate_datasets(grouped, grouped.scale_weights(np.full(6, 2.0)))
    assert combined.groups.tolist() == [*ENTITIES, *ENTITIES + 3]
    assert combined.weights.tolist() == [1] * 6 + [2] * 6
