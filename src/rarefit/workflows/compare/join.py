"""A one-to-one join of a labeled table (left) and a score file (right) on their id columns."""

import re

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.data.parsers.text import TextLookup, strip_separators
from rarefit.data.schema.explicit_roles import resolve_column_indices
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.messages import format_count, format_list

type KeyColumns = list[tuple[int, int]]  # each key's column index in the left and right tables

_PREDICT_OUTPUT_NAME = re.compile(r"row|prediction|threshold|score(_.*)?|reason_\d", re.IGNORECASE)
_PADDED_INTEGER = re.compile(r"0*(\d+?)(?:\.0+)?")


def select_key_columns(
    left: Table, left_schema: Schema, right: Table, column_options: ColumnOptions
) -> KeyColumns:
    """Return the --id columns, else the id columns in both tables, else the only common column."""
    lookup = TextLookup([strip_separators(name) for name in right.names])
    right_indices = [lookup.find(strip_separators(name)) for name in left.names]
    if explicit_indices := resolve_column_indices(left, column_options.ids):
        for index in explicit_indices:
            if right_indices[index] < 0:
                right_indices[index] = right.resolve_index(left.names[index])
        return [(index, right_indices[index]) for index in explicit_indices]
    common_indices = [
        index
        for index, field in enumerate(left_schema.columns)
        if right_indices[index] >= 0
        and field.role != "target"
        and not _PREDICT_OUTPUT_NAME.fullmatch(field.name)
    ]
    id_indices = [
        index for index in common_indices if left.names[index] in left_schema.passthrough_names
    ]
    if id_indices or len(common_indices) == 1:
        return [(index, right_indices[index]) for index in id_indices or common_indices]
    if common_indices:
        names = format_list(left.names[index] for index in common_indices)
        raise DataError(
            f"{left.source} and {right.source} share {names}, and none is clearly an id.",
            "Name the join column with --id; repeat it for a composite key.",
        )
    raise DataError(
        f"{left.source} and {right.source} have no id in common to join on.",
        "Both need a column of the same name. predict --keep copies one into the scores.",
    )


def join_rows(left: Table, right: Table, key_columns: KeyColumns, is_labeled: Bools) -> Ints:
    """Return the matching row of `right` for each row of `left`; -1 if unlabeled or unmatched.

    Rows are first matched on all `key_columns`, with a missing id equal to a missing id. The
    remaining rows then match on any one id that is unique in both tables, if no other id differs.
    """
    left_count = len(left)
    # Shape (key columns, left rows + right rows), with -1 for a missing id.
    id_codes = np.array(
        [
            _encode_ids(left.select_column(left_index), right.select_column(right_index))
            for left_index, right_index in key_columns
        ]
    )
    id_codes[:, :left_count][:, ~is_labeled] = -1
    keys = np.zeros(id_codes.shape[1], np.int64)  # one code per combination of ids
    for codes in id_codes:
        keys = np.unique(keys * (codes.max() + 2) + codes + 1, return_inverse=True)[1]
    _check_keys_unique(left, right, key_columns, np.where((id_codes >= 0).all(axis=0), keys, -1))
    matches = _match_unique_codes(np.where((id_codes >= 0).any(axis=0), keys, -1), left_count)
    if len(key_columns) == 1:
        return matches
    for codes in id_codes:
        candidates = _match_unique_codes(codes, left_count)
        left_codes, right_codes = id_codes[:, :left_count], id_codes[:, left_count + candidates]
        is_compatible = (left_codes == right_codes) | (left_codes < 0) | (right_codes < 0)
        is_unmatched = (matches < 0) & ~np.isin(candidates, matches[matches >= 0])
        matches = np.where(is_compatible.all(axis=0) & is_unmatched, candidates, matches)
    return matches


def _check_keys_unique(left: Table, right: Table, key_columns: KeyColumns, keys: Ints) -> None:
    """Raise DataError if a key that both tables have is repeated in either.

    `keys` holds the left rows' keys, then the right rows'. A key of -1 is ignored.
    """
    keys_by_side = np.split(keys + 1, [len(left)])
    counts = np.array([np.bincount(side, minlength=keys.max() + 2) for side in keys_by_side])
    counts[:, 0] = 0
    for side, table in enumerate((left, right)):
        is_repeated = (counts[side] > 1) & (counts[1 - side] > 0)
        if is_repeated.any():
            column_indices = [pair[side] for pair in key_columns]
            raise _build_ambiguity_error(table, column_indices, keys_by_side[side], is_repeated)


def _match_unique_codes(codes: Ints, left_count: int) -> Ints:
    """Match the first `left_count` `codes` to the rest, where a code occurs once on each side.

    Return indices into the rest, with -1 for no match. A code of -1 matches nothing.
    """
    left_codes, right_codes = np.split(codes + 1, [left_count])
    code_count = codes.max() + 2
    right_rows = np.full(code_count, -1)
    right_rows[right_codes] = np.arange(len(right_codes))
    is_unique = np.bincount(left_codes, minlength=code_count) == 1
    is_unique &= np.bincount(right_codes, minlength=code_count) == 1
    is_unique[0] = False
    return np.where(is_unique, right_rows, -1)[left_codes]


def _encode_ids(*tables: Table) -> Ints:
    """Encode the concatenated single-column `tables` with shared codes; a missing id is -1.

    A spreadsheet saves 007 as 7 and pandas as 7.0, so such spellings are one id, unless a table
    contains more than one spelling of an id.
    """
    columns = [table.columns[0].get_distinct() for table in tables]
    original_ids = [column.to_list() for column in columns]
    normalized_ids = [list(map(_normalize_id, ids)) for ids in original_ids]
    has_collisions = any(len(set(ids)) < len(ids) for ids in normalized_ids)
    ids_by_table = original_ids if has_collisions else normalized_ids
    code_by_id: dict[str, int] = {}
    codes = [
        column.map_values([code_by_id.setdefault(text, len(code_by_id)) for text in ids], -1)
        for column, ids in zip(columns, ids_by_table, strict=True)
    ]
    return np.concatenate(codes)


def _normalize_id(text: str) -> str:
    match = _PADDED_INTEGER.fullmatch(text)
    return match[1] if match else text


def _build_ambiguity_error(
    table: Table, column_indices: list[int], keys: Ints, is_repeated: Bools
) -> DataError:
    """Describe the first repeated key. `keys` is indexed by row, and `is_repeated` by key."""
    first_row, second_row = np.flatnonzero(keys == keys[is_repeated[keys].argmax()])[:2]
    ids = format_list(table.get_row(first_row)[index].strip() for index in column_indices)
    first_location = table.describe_row(first_row).removeprefix(table.source).strip()
    other_count = int(is_repeated.sum()) - 1
    others = f" Likewise {format_count(other_count, 'more id')}." if other_count else ""
    return DataError(
        f"the join is ambiguous: {table.describe_row(second_row)} repeats the id {ids} of "
        f"{first_location}.{others}",
        "Keep one row for each id or, for a composite key, pass --id for each of its columns.",
    )
