"""List the columns that can key history features: repeating ids of people and of things.

Unlike `entity_detection`, which picks one column to group validation splits by, this uses no
labels and returns every candidate.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.keys import normalize_keys
from rarefit.data.schema import column_names
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import ORIGIN, SOURCE_ROW
from rarefit.data.table.table import Table

_MAX_ROW_COUNT = 500_000
_SCREENING_ROW_COUNT = 1000
_MIN_ID_COUNT, _MIN_CATEGORY_COUNT, _MIN_UNNAMED_NUMBER_COUNT = 10, 50, 100  # distinct values
_MIN_REPEAT_SHARE = 0.03
# A more frequent value of a column with many values is a default, such as "unknown".
_MAX_VALUE_SHARE = 0.1
_MIN_NON_DEFAULT_SHARE = 1 / 3
# The share of an entity's repeated rows in which an attribute of it has the same value.
_MIN_DEPENDENCE = 0.9
_MIN_PARENT_SHARE = 0.25  # the repeat share below which a key covers too few of an attribute's rows
# The variance of adjacent values' row counts, relative to a smooth density's, that marks codes.
_MIN_DISPERSION = 3.0
_MAX_AUTOCORRELATION = 0.5  # of the log row counts of successive codes
_MAX_ROUND_SHARE = 0.35  # of multiples of 5; 0.2 is expected of codes, and more of amounts
_MAX_CANDIDATE_COUNT = 30  # limits the pairwise comparison
_MIN_MATCH_SHARE = 0.05


@dataclass(frozen=True)
class RepeatingEntity:
    """A column whose values recur. Counts are of the examined rows that have a value."""

    name: str
    distinct_count: int
    row_count: int
    is_id: bool  # False for a category of many values, such as a city
    determined_by: str | None = None  # a higher-ranked column that it is an attribute of

    @property
    def repeat_share(self) -> float:
        """The share of rows that are not the first of their value."""
        return 1 - self.distinct_count / self.row_count


@dataclass(frozen=True, eq=False)
class _Candidate:
    entity: RepeatingEntity
    codes: Ints  # per row; -1 if missing
    is_unnamed_number: bool
    score: float


def find_repeating_entities(
    table: Table,
    schema: Schema,
    exclude: Collection[str] = (),
    *,
    min_category_count: int = _MIN_CATEGORY_COUNT,
    max_row_count: int = _MAX_ROW_COUNT,
) -> list[RepeatingEntity]:
    """Return the columns of `table` that can key history features, best first.

    Ids come before categories, and attributes of a listed column come last. A column that is
    one-to-one with a higher-ranked one is omitted. Pass the time column, and any that the user
    excluded, in `exclude`. Only the first `max_row_count` rows are examined.
    """
    if len(table) > max_row_count:
        table = table.take(np.arange(max_row_count))
    columns = dict(zip(table.names, table.columns, strict=True))
    candidates = [
        candidate
        for field in schema.columns
        if field.name in columns and field.name not in exclude and _may_be_key(field)
        if (candidate := _evaluate_column(field, columns[field.name], min_category_count))
    ]
    candidates.sort(
        key=lambda entry: (not entry.entity.is_id, entry.is_unnamed_number, -entry.score)
    )
    entities = _resolve_dependencies(candidates[:_MAX_CANDIDATE_COUNT])
    return sorted(entities, key=lambda entity: (not entity.is_id, bool(entity.determined_by)))


def find_join_keys(
    table: Table, schema: Schema, related: Table, exclude: Collection[str] = ()
) -> list[str]:
    """Return the key columns that `table` shares with `related`, the most specific first.

    A key need not repeat in `table`, which may have one row for each entity.
    """
    distinct_counts = {}
    for field in schema.columns:
        if field.name in exclude or not _may_be_key(field):
            continue
        if field.name not in related.names or field.name not in table.names:
            continue
        if field.kind == "numeric" and not is_named_id(field):
            continue
        own_keys, related_keys = (
            normalize_keys(source.columns[source.names.index(field.name)].get_distinct().values)
            for source in (table, related)
        )
        min_count = 2 if is_named_id(field) else _MIN_ID_COUNT
        if len(own_keys) >= min_count and (
            arrow_arrays.is_in(own_keys, related_keys).mean() >= _MIN_MATCH_SHARE
        ):
            distinct_counts[field.name] = len(own_keys)
    return sorted(distinct_counts, key=lambda name: -distinct_counts[name])


def _may_be_key(field: Field) -> bool:
    if field.role in ("target", "text") or field.name in (ORIGIN, SOURCE_ROW):
        return False
    is_free_text = field.kind == "text" and field.role == "feature"
    return field.kind != "date" and not field.unit and not is_free_text


def is_named_id(field: Field) -> bool:
    """Return whether the role or the name of `field` marks an id."""
    if field.role in ("id", "group") or field.is_personal:
        return True
    name = field.name
    if column_names.score_id_name(name) == column_names.STRONG_ID_SCORE:
        return True
    if column_names.is_measurement_name(name) or column_names.is_non_id_number_name(name):
        return False
    return bool(column_names.split_words(name)) and (
        column_names.is_record_name(name) or bool(column_names.score_id_name(name))
    )


def _is_category_name(name: str) -> bool:
    """Return True for `zip_code_prefix` or `sent_date`, whose values resemble ids."""
    words = column_names.split_words(name)
    return column_names.is_date_name(name) or any(map(column_names.is_code_name, words))


def _evaluate_column(field: Field, column: Column, min_category_count: int) -> _Candidate | None:
    """Return None unless `column` has many values, which repeat and are not measurements."""
    is_id, is_unnamed_number = is_named_id(field), False
    is_certain = (
        field.role in ("id", "group")
        or field.is_personal
        or column_names.score_id_name(field.name) == column_names.STRONG_ID_SCORE
    )
    if field.kind == "numeric" and not is_certain:
        if not _has_integer_codes(field.name, column, is_id):
            return None
        is_id, is_unnamed_number = True, not is_id
    distinct = column.get_distinct()
    counts = distinct.counts
    row_count = int(counts.sum())
    if len(counts) < _MIN_ID_COUNT or len(counts) > (1 - _MIN_REPEAT_SHARE) * row_count:
        return None
    if field.kind != "numeric" and not is_certain:
        has_digits = arrow_arrays.match_pattern(distinct.values, r"^\S*\d\S*$").mean() > 0.9
        has_many_values = len(counts) >= _MIN_CATEGORY_COUNT
        if is_id:
            is_id = bool(has_digits or has_many_values)
        else:
            is_id = bool(has_digits and has_many_values) and not _is_category_name(field.name)
    if not is_id and len(counts) < min_category_count:
        return None
    if len(counts) >= _MIN_CATEGORY_COUNT:
        counts = counts[counts <= _MAX_VALUE_SHARE * row_count]
    repeat_count = int(counts.sum()) - len(counts)
    if (is_unnamed_number or not is_id) and counts.sum() < _MIN_NON_DEFAULT_SHARE * row_count:
        return None
    if repeat_count < _MIN_REPEAT_SHARE * row_count:
        return None
    # A good key has history for most rows, and a large inverse Simpson index.
    effective_count = float(counts.sum()) ** 2 / float(counts @ counts)
    score = repeat_count / len(column) * math.log1p(effective_count)
    entity = RepeatingEntity(field.name, len(distinct), row_count, is_id)
    return _Candidate(entity, distinct.codes, is_unnamed_number, score)


def _has_integer_codes(name: str, column: Column, has_id_name: bool) -> bool:
    """Return whether a numeric column has codes, not counts or amounts."""
    if column_names.is_measurement_name(name):
        return False
    values = column.parse_plain_numbers()
    if values is None or (values[:_SCREENING_ROW_COUNT] % 1 > 0).any():
        return False
    values = values[~np.isnan(values)]
    if not len(values) or (values % 1 > 0).any() or (values < 0).mean() > _MAX_VALUE_SHARE:
        return False
    distinct, counts = np.unique(values, return_counts=True)
    is_default = counts > _MAX_VALUE_SHARE * len(values)
    if len(distinct) >= _MIN_CATEGORY_COUNT:
        distinct, counts = distinct[~is_default], counts[~is_default]
    if len(distinct) < (_MIN_ID_COUNT if has_id_name else _MIN_UNNAMED_NUMBER_COUNT):
        return False
    is_round = distinct % 5 == 0
    if len(distinct) >= _MIN_CATEGORY_COUNT and (
        counts[is_round].sum() > _MAX_ROUND_SHARE * counts.sum()
    ):
        return False
    if has_id_name and len(distinct) >= _MIN_UNNAMED_NUMBER_COUNT:
        return True
    return _has_flat_density(distinct, counts) or _has_irregular_density(distinct, counts)


def _has_flat_density(distinct: Floats, counts: Ints) -> bool:
    """Return whether consecutive integers are about equally frequent throughout their range."""
    if np.ptp(distinct) >= 1.25 * len(distinct):
        return False
    means = [part.mean() for part in np.array_split(counts, 5)]
    return bool(max(means) < 1.5 * min(means))


def _has_irregular_density(distinct: Floats, counts: Ints) -> bool:
    """Return whether a value's row count is unrelated to that of the next integer.

    For a measurement, adjacent counts are Poisson with the same mean, and the dispersion is 1.
    """
    is_adjacent = np.diff(distinct) == 1
    next_counts = np.where(is_adjacent, counts[1:], 0)
    dispersion = (counts[:-1] - next_counts) ** 2 / (counts[:-1] + next_counts)
    # Multiples of a common step have no adjacent integers, and are a measurement too.
    steps = np.diff(distinct)
    is_lattice = steps.min() > 1 and bool((steps % steps.min() == 0).all())
    if is_lattice or dispersion.mean() < _MIN_DISPERSION:
        return False
    log_counts = np.log(counts) - np.log(counts).mean()
    return bool(log_counts[:-1] @ log_counts[1:] <= _MAX_AUTOCORRELATION * log_counts @ log_counts)


def _resolve_dependencies(candidates: Sequence[_Candidate]) -> list[RepeatingEntity]:
    """Set `determined_by`, and omit aliases and the numeric attributes of other candidates."""
    pairs = [_pair_repeated_rows(candidate.codes) for candidate in candidates]

    def is_determined(index: int, key_index: int) -> bool:
        codes, (rows, next_rows) = candidates[index].codes, pairs[key_index]
        is_present = codes[rows] >= 0
        is_equal = (codes[rows] == codes[next_rows])[is_present]
        return bool(len(is_equal) and is_equal.mean() >= _MIN_DEPENDENCE)

    entities: dict[int, RepeatingEntity] = {}
    for index, candidate in enumerate(candidates):
        parents = [other for other in entities if is_determined(index, other)]
        if any(is_determined(parent, index) for parent in parents):
            continue
        parents = [other for other in parents if entities[other].repeat_share >= _MIN_PARENT_SHARE]
        if not (parents and candidate.is_unnamed_number):
            parent_name = entities[parents[0]].name if parents else None
            entities[index] = replace(candidate.entity, determined_by=parent_name)
    return list(entities.values())


def _pair_repeated_rows(codes: Ints) -> tuple[Ints, Ints]:
    """Return the indices of random pairs of rows that have equal codes."""
    rows = np.flatnonzero(codes >= 0)
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    starts = np.flatnonzero(codes[rows[:-1]] == codes[rows[1:]])
    starts = starts[:: len(starts) // (10 * _SCREENING_ROW_COUNT) + 1]
    return rows[starts], rows[starts + 1]
