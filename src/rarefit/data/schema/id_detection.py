"""Detection of id columns, which identify a row and have no predictive value.

Copying a column into the predictions is harmless, so `resembles_id` is a loose test. Excluding
one from training can cost accuracy, so `is_id` is a strict one.

Throughout, `row_indices` has each row's index in the file, if the table is a sample of it.
"""

from collections.abc import Collection, Sequence

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema import column_names
from rarefit.data.schema.column_names import STRONG_ID_SCORE, WEAK_ID_SCORE, score_id_name
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW
from rarefit.data.table.table import Table

# The minimum number of values from which each kind of id is recognized.
_MIN_TEXT_COUNT, _MIN_SEQUENCE_LENGTH, _MIN_UNIQUE_COUNT = 5, 10, 20
# By name score: the minimum number of distinct values of an entity id,
_MIN_ENTITY_COUNTS = {STRONG_ID_SCORE: 20, WEAK_ID_SCORE: 50}
# and the minimum number of distinct values, and their share of the rows, of any id that repeats.
_MIN_CARDINALITIES = {STRONG_ID_SCORE: (10, 0.1), WEAK_ID_SCORE: (100, 0.5), 0: (100, 0.95)}
_MIN_EXPECTED_TIES = 15  # with this Poisson mean, no ties has a probability below 1e-6
_MAX_ROW_NUMBER = 1e9
_MAX_COMPARED_ROWS = 1000


def find_id_columns(
    table: Table,
    column_types: Sequence[ColumnType],
    candidates: list[int],
    forced_features: Collection[int],
    has_other_features: bool,
    row_indices: Ints | None,
) -> tuple[list[int], list[int]]:
    """Return the column indices among `candidates` that are ids, and those that resemble ids.

    `forced_features` are never ids. `has_other_features` is whether any column outside
    `candidates` is a feature.
    """

    def filter_if_no_features_remain(indices: list[int]) -> list[int]:
        """If `indices` would leave no feature, require an id name or unique text of each."""
        if has_other_features or indices != candidates:
            return indices
        return [
            index
            for index in indices
            if score_id_name(table.names[index])
            or _is_unique_text(table.columns[index], column_types[index])
        ]

    id_like = filter_if_no_features_remain(
        [i for i in candidates if resembles_id(table, i, column_types[i], row_indices)]
    )
    ids = [
        index
        for index in candidates
        if index not in forced_features
        and (index in id_like or score_id_name(table.names[index]))
        and is_id(table, index, column_types[index], row_indices)
    ]
    return filter_if_no_features_remain(ids), id_like


def is_id(
    table: Table, column_index: int, column_type: ColumnType, row_indices: Ints | None = None
) -> bool:
    """Return whether the column is an id with enough certainty to exclude it from training."""
    column, name = table.columns[column_index], table.names[column_index]
    name_score = 0 if column_names.is_non_id_number_name(name) else _score_name(table, column_index)
    if column_type.kind == "date" or (column_type.is_unlikely_id and not name_score):
        return False
    if (
        name_score
        and column_names.is_entity_name(name)
        and len(column.get_distinct()) >= _MIN_ENTITY_COUNTS[name_score]
    ):
        return True
    if not resembles_id(table, column_index, column_type, row_indices, name_score):
        return False
    if not name_score:
        is_numeric = column_type.kind == "numeric"
        return not is_numeric or _is_row_number(table, column_index, column_type, row_indices)
    # A foreign key that many rows share is a category.
    counts = column.get_distinct().counts
    is_shared = 2 * len(counts) < counts.sum() and not repeats_only_in_duplicates(table, column)
    return not is_shared or table.is_unnamed(column_index) or column_names.is_record_name(name)


def resembles_id(
    table: Table,
    column_index: int,
    column_type: ColumnType,
    row_indices: Ints | None = None,
    name_score: int | None = None,
) -> bool:
    """Return whether the column could be an id. `name_score` overrides the score of its name."""
    column, unit = table.columns[column_index], column_type.parse_format.unit
    if name_score is None:
        name_score = _score_name(table, column_index)
    if column_type.parse_format.has_ranges:
        return False
    if column_type.kind == "numeric" and column_type.error is None and not unit:
        values = _parse_values(column, column_type)
        if (values[:200] % 1 > 0).any():
            return False
        is_present = ~np.isnan(values)
        numbers = values[is_present]
        if not len(numbers) or (numbers != np.floor(numbers)).any():
            return False
        positions = np.flatnonzero(is_present) if row_indices is None else row_indices[is_present]
        if _is_row_sequence(numbers, positions):
            return True
        if _is_leading(table, column_index) and _is_improbably_unique(table, column, numbers):
            return True
        if not name_score and not (
            has_missing_tail(values) and len(np.unique(numbers)) == len(numbers)
        ):
            return False
    elif not column_type.allows_text_id and (
        column_type.kind == "date" or (not name_score and (column_type.kind == "text" or unit))
    ):
        return False
    return _has_id_cardinality(table, column_index, column_type, name_score)


def _has_id_cardinality(
    table: Table, column_index: int, column_type: ColumnType, name_score: int
) -> bool:
    """Return whether the column has enough distinct values for an id with this `name_score`."""
    column = table.columns[column_index]
    counts = column.get_distinct().counts
    distinct_count, row_count = len(counts), int(counts.sum())
    if name_score == STRONG_ID_SCORE:
        min_count = 2
    elif table.dialect.get_attribute(column_index).kind == "nominal":
        min_count = _MIN_UNIQUE_COUNT
    else:
        min_count = _MIN_TEXT_COUNT
    if distinct_count < min_count or (column_type.error and not name_score):
        return False
    if column_type.warning and not name_score:  # numbers mixed with words must all be unique
        return distinct_count == row_count >= _MIN_UNIQUE_COUNT
    if distinct_count == row_count:
        return bool(name_score) or row_count >= _MIN_UNIQUE_COUNT or 2 * row_count >= len(table)
    # An id may repeat, as a customer's does. A higher name score allows more repetition.
    min_count, min_share = _MIN_CARDINALITIES[name_score]
    if distinct_count >= max(min_count, min_share * row_count):
        return True
    return _are_mostly_singletons(counts) and repeats_only_in_duplicates(table, column)


def _score_name(table: Table, column_index: int) -> int:
    """Return `score_id_name`, or the strong score for an unnamed first column."""
    # R's readr names such a column "...1".
    is_index = column_index == 0 and (table.is_unnamed(0) or table.names[0] == "...1")
    return STRONG_ID_SCORE if is_index else score_id_name(table.names[column_index])


def _parse_values(column: Column, column_type: ColumnType) -> Floats:
    return column.parse_numbers(column_type.parse_format.decimal or ".").values


def _is_row_number(
    table: Table, column_index: int, column_type: ColumnType, row_indices: Ints | None
) -> bool:
    """Return whether unique integers without an id name are certainly not a measurement."""
    name = table.names[column_index]
    if column_names.is_measurement_name(name):
        return False
    values = _parse_values(table.columns[column_index], column_type)
    if column_names.is_generic_name(name) or has_missing_tail(values):
        return True
    rows = np.flatnonzero(~np.isnan(values))
    numbers = values[rows]
    if np.ptp(numbers - (rows if row_indices is None else row_indices[rows])) == 0:
        return True
    # Consecutive integers followed by duplicates or, in a leading column, in any order.
    range_size = int(np.ptp(numbers)) + 1
    is_consecutive = (np.diff(numbers[:range_size]) == 1).all()
    has_valid_order = is_consecutive or _is_leading(table, column_index)
    return bool(has_valid_order and len(np.unique(numbers)) == range_size)


def has_missing_tail(values: Array) -> bool:
    """Return whether only the last values are missing, as the ids of synthetic rows are."""
    count = int(np.count_nonzero(~np.isnan(values)))
    return _MIN_UNIQUE_COUNT <= count < len(values) and bool(np.isnan(values[count:]).all())


def _is_row_sequence(numbers: Array, positions: Ints) -> bool:
    """Return whether integers number the rows: in order, shuffled, duplicated or with gaps."""
    if len(numbers) < _MIN_SEQUENCE_LENGTH:
        return False
    low, high = numbers.min(), numbers.max()
    if high - low < _MIN_SEQUENCE_LENGTH - 1 or max(-low, high) > _MAX_ROW_NUMBER:
        return False
    # The first 50 rows reject most columns without a full pass.
    if np.ptp(numbers[:50] - positions[:50]) == 0 and np.ptp(numbers - positions) == 0:
        return True
    if high - low < len(numbers):
        counts = np.bincount((numbers - low).astype(np.int64))
        if counts.all():
            if len(counts) == len(numbers):
                is_shuffled_index = low in (0, 1) and len(numbers) >= _MIN_UNIQUE_COUNT
                return bool(is_shuffled_index or (np.diff(numbers) == -1).all())
            # Consecutive integers, followed by duplicates of some of them.
            is_consecutive = (np.diff(numbers[: len(counts)]) == 1).all()
            return bool(is_consecutive and _are_mostly_singletons(counts))
    if len(numbers) < _MIN_UNIQUE_COUNT or not (np.diff(numbers[:50]) > 0).all():
        return False
    return bool(np.diff(numbers).min() == 1 and low >= 0 and high <= 1000 * len(numbers))


def _is_leading(table: Table, column_index: int) -> bool:
    """Return whether all earlier columns have id names, as is usual before row numbers."""
    return all(_score_name(table, index) for index in range(column_index))


def _is_improbably_unique(table: Table, column: Column, numbers: Array) -> bool:
    """Return whether integers are unique, although measurements in their range would often tie.

    The row numbers of a shuffled subset of a table have this property.
    """
    counts = np.unique(numbers, return_counts=True)[1]
    expected_ties = len(counts) * (len(counts) - 1) / 2 / (np.ptp(numbers) + 1)
    if expected_ties < _MIN_EXPECTED_TIES or np.abs(numbers).max() > _MAX_ROW_NUMBER:
        return False
    return _are_mostly_singletons(counts) and repeats_only_in_duplicates(table, column)


def _are_mostly_singletons(counts: Ints) -> bool:
    """Return whether at least half of the distinct values occur once."""
    return 2 * int((counts == 1).sum()) >= len(counts)


def _is_unique_text(column: Column, column_type: ColumnType) -> bool:
    is_text = column_type.allows_text_id or column_type.kind != "numeric"
    return is_text and column.get_distinct().counts.max() == 1


def repeats_only_in_duplicates(table: Table, key: Column) -> bool:
    """Return whether rows with equal values in `key` are equal in every other column."""
    codes = key.get_distinct().codes
    rows = np.flatnonzero(codes >= 0)
    _, first_positions = np.unique(codes[rows], return_index=True)
    first_rows = rows[first_positions][codes[rows]]  # for each row, the first one with its value
    is_repeat = first_rows != rows
    repeats = rows[is_repeat][:_MAX_COMPARED_ROWS]
    originals = first_rows[is_repeat][:_MAX_COMPARED_ROWS]
    return all(
        column.take(repeats).cells.equals(column.take(originals).cells)
        for name, column in zip(table.names, table.columns, strict=True)
        if name not in (ORIGIN, SOURCE_ROW)
    )
