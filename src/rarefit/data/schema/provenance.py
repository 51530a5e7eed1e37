"""Detection of oversampled rows in a table, which would leak validation rows into training."""

from collections.abc import Sequence

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.data.table.dialect import ORIGIN
from rarefit.data.table.table import Table

_MIN_SYNTHETIC_COUNT = 10


def select_original_rows(table: Table) -> Bools:
    """Return a mask that is False for rows that `resample` marked as duplicated or synthetic."""
    if ORIGIN not in table.names:
        return np.ones(len(table), np.bool_)
    distinct = table.columns[table.names.index(ORIGIN)].get_distinct()
    return distinct.map_values(
        [text not in ("copy", "synthetic") for text in distinct.to_list()], True
    )


def find_synthetic_rows_by_id(
    table: Table, id_indices: Sequence[int], rows: Ints, y: Ints
) -> Bools:
    """Return which of the labeled `rows`, with class codes `y`, `resample` synthesized.

    Synthetic rows have a missing value in the first id column, and none is in the majority class.
    They come last or, if the file was reordered, are at least as many as the minority rows that
    have an id.
    """
    no_rows = np.zeros(len(rows), bool)
    if not id_indices:
        return no_rows
    lacks_id = table.columns[id_indices[0]].get_missing_mask()[rows]
    if not _MIN_SYNTHETIC_COUNT <= lacks_id.sum() < len(lacks_id):
        return no_rows
    class_counts = np.bincount(y[~lacks_id])
    are_last = lacks_id[lacks_id.argmax() :].all()
    outnumber_minority = lacks_id.sum() >= class_counts.sum() - class_counts.max()
    if (are_last or outnumber_minority) and (y[lacks_id] != class_counts.argmax()).all():
        return lacks_id
    return no_rows
