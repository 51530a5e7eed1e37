"""Selection of the ids that are learned from as codes: those of things that have several rows."""

from collections.abc import Collection, Sequence

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.schema.column_names import is_entity_name
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.id_detection import has_missing_tail, repeats_only_in_duplicates
from rarefit.data.schema.personal_names import is_thing_name
from rarefit.data.table.table import Table

# Of the rows with an id, those that are not its first.
_MIN_REPEAT_COUNT, _MIN_REPEAT_SHARE = 20, 0.1
MAX_LABEL_AGREEMENT = 0.9  # between a minority row and the other rows of its entity


def select_code_ids(
    table: Table,
    column_types: Sequence[ColumnType],
    id_indices: Collection[int],
    personal_indices: Collection[int],
    target_index: int | None,
) -> list[int]:
    """Return those of the detected `id_indices` that become categorical features.

    The id of the table's only entity, such as `machine_id`, does not: entity effects are as
    accurate, and they apply to one column.
    """
    repeating_indices = [
        index for index in {*id_indices, *personal_indices} if _has_repeats(table, index)
    ]
    return [
        index
        for index in sorted(repeating_indices)
        if index not in personal_indices
        and column_types[index].error is None
        and is_thing_name(table.names[index])
        and (len(repeating_indices) > 1 or not is_entity_name(table.names[index]))
        and not _determines_label(table, index, target_index)
    ]


def _has_repeats(table: Table, column_index: int) -> bool:
    """Return whether ids recur in distinct records, and no synthetic rows lack theirs."""
    column = table.columns[column_index]
    distinct = column.get_distinct()
    row_count = int(distinct.counts.sum())
    return (
        row_count - len(distinct) >= max(_MIN_REPEAT_COUNT, _MIN_REPEAT_SHARE * row_count)
        and not repeats_only_in_duplicates(table, column)
        and not has_missing_tail(np.where(distinct.codes < 0, np.nan, 0))
    )


def _determines_label(table: Table, column_index: int, target_index: int | None) -> bool:
    """Return whether the label describes the entity, as "ever failed" does, and not the row.

    As a feature, the id would then leak the label from the entity's other rows.
    """
    if target_index is None:
        return False
    keys: Ints = table.columns[column_index].get_distinct().codes
    labels: Ints = table.columns[target_index].get_distinct().codes
    is_present = (keys >= 0) & (labels >= 0)
    keys, labels = keys[is_present].astype(np.int64), labels[is_present]
    if not len(keys):
        return False
    _, pair_codes, pair_counts = np.unique(
        keys * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
    )
    other_counts = np.bincount(keys)[keys] - 1
    is_compared = (labels != np.bincount(labels).argmax()) & (other_counts > 0)
    agreements = (pair_counts[pair_codes] - 1)[is_compared] / other_counts[is_compared]
    return bool(agreements.sum() > MAX_LABEL_AGREEMENT * len(agreements))
