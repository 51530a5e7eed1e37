"""Detect a column that identifies an entity with several rows: a customer, patient or machine.

A name such as `customer` or `patient_nbr` is enough, and so is an id that repeats. Any other
column needs evidence: rows with equal values must share their label far more often than rows with
adjacent values do. That is not so for an ordinary category, or a measurement that predicts well.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.keys import normalize_keys
from rarefit.data.schema.column_names import is_entity_name, score_id_name
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.table import Table
from rarefit.preprocessing.dataset import Dataset

_MIN_SAMPLE_SIZE = 20_000
_MIN_DISTINCT_COUNT, _MIN_NAMED_DISTINCT_COUNT = 50, 10  # the second with an entity's name or role
_MIN_REPEAT_SHARE = 0.03  # of the rows, that are not the first of their entity
_MAX_VALUE_SHARE = 0.1  # of the rows; a more frequent value is a category, or means "unknown"
# The label agreement that a column needs with other evidence, and that suffices without it.
_MIN_AGREEMENT, _SUFFICIENT_AGREEMENT = 0.5, 0.9
_MIN_AGREEMENT_Z_SCORE = 4
_MIN_ATTRIBUTE_COUNT = 2  # numeric columns that are constant within each entity
# An attribute is equal in more than the first share of the pairs of rows with equal values, and
# in less than the second share of the pairs with adjacent values.
_MIN_WITHIN_MATCH_RATE, _MAX_BETWEEN_MATCH_RATE = 0.7, 0.2
_ATTRIBUTE_SAMPLE_SIZE = 500
_MAX_COLUMN_COUNT = 200


@dataclass(frozen=True, eq=False)
class _RowTriplets:
    """Anchor rows, each with a row of the same value in a column and one of an adjacent value."""

    anchors: Ints
    equal_rows: Ints
    adjacent_rows: Ints

    def measure_label_agreement(self, y: Ints) -> float:
        """Return the relative fall in label mismatches from adjacent to equal values.

        It is 0 if that fall is not significant.
        """
        within = np.count_nonzero(y[self.anchors] != y[self.equal_rows])
        between = np.count_nonzero(y[self.anchors] != y[self.adjacent_rows])
        is_significant = between - within > _MIN_AGREEMENT_Z_SCORE * np.sqrt(between + within)
        return 1 - within / between if is_significant else 0.0

    def count_attributes(self, dataset: Dataset) -> int:
        """Count the numeric columns that are constant for one value, and differ between values."""
        numeric_indices = np.flatnonzero(dataset.x.cardinalities == 0)[:_MAX_COLUMN_COUNT]
        stride = len(self.anchors) // _ATTRIBUTE_SAMPLE_SIZE + 1
        anchors, equal, adjacent = (
            dataset.x.raw[np.ix_(rows[::stride], numeric_indices)]
            for rows in (self.anchors, self.equal_rows, self.adjacent_rows)
        )
        is_constant = (anchors == equal).mean(0) > _MIN_WITHIN_MATCH_RATE
        is_distinctive = (anchors == adjacent).mean(0) < _MAX_BETWEEN_MATCH_RATE
        return int((is_constant & is_distinctive).sum())


def find_entity_column(
    table: Table, schema: Schema, row_indices: Ints, dataset: Dataset, is_distinct: Bools
) -> tuple[str, Ints] | None:
    """Return the entity column's name and each row's entity code, or None.

    `row_indices` are the table indices of the rows of `dataset`. Only rows in `is_distinct`
    count as evidence, which excludes duplicates and synthetic rows.
    """
    sample, candidates = _sample_rows(dataset, is_distinct), []
    for field, values in _iter_candidates(table, schema, row_indices, dataset):
        names_entity = field.is_personal or is_entity_name(field.name)
        is_named = names_entity or field.role == "id"
        min_distinct_count = _MIN_NAMED_DISTINCT_COUNT if is_named else _MIN_DISTINCT_COUNT
        if not (triplets := _build_triplets(values, sample, min_distinct_count)):
            continue
        agreement = triplets.measure_label_agreement(dataset.y)
        if is_named and (agreement or _has_identifier_values(field, values[is_distinct])):
            candidates.append(((1, agreement, names_entity), field.name, values))
        elif agreement >= _MIN_AGREEMENT and _are_integer_codes(values[sample]):
            counts_itself = field.kind == "numeric" and field.role == "feature"
            attribute_count = triplets.count_attributes(dataset) - counts_itself
            if (
                agreement >= _SUFFICIENT_AGREEMENT
                or attribute_count >= _MIN_ATTRIBUTE_COUNT
                or score_id_name(field.name)
            ):
                candidates.append(((0, agreement, False), field.name, values))
    for _priority, name, values in sorted(candidates, key=lambda entry: entry[0], reverse=True):
        codes = encode_groups(values, max_share=_MAX_VALUE_SHARE)
        entity_count = np.count_nonzero(np.bincount(codes[is_distinct]))
        if entity_count <= (1 - _MIN_REPEAT_SHARE) * is_distinct.sum():
            return name, codes
    return None


def encode_groups(values: Floats, max_share: float = 1.0) -> Ints:
    """Return consecutive group codes from 0.

    A row gets a group of its own if its value is missing or, in a column of many values, occurs
    in more than `max_share` of the rows.
    """
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_too_frequent = (sizes > max_share * len(values)) & (len(sizes) >= _MIN_DISTINCT_COUNT)
    is_singleton = np.isnan(values) | is_too_frequent[codes]
    codes[is_singleton] = len(sizes) + np.arange(np.count_nonzero(is_singleton))
    return np.unique(codes, return_inverse=True)[1]


def encode_keys(table: Table, column_index: int, row_indices: Ints) -> Floats:
    """Return a number per row that is equal for equal keys in a column, and NaN if missing."""
    column = table.columns[column_index]
    numbers = column.parse_plain_numbers()
    if numbers is not None and not (np.abs(numbers) >= 2**53).any():  # exact in float64
        return numbers[row_indices]
    distinct = column.get_distinct()
    codes = arrow_arrays.dictionary_encode(normalize_keys(distinct.values))[1]
    return distinct.map_values(codes, np.nan)[row_indices]


def _iter_candidates(
    table: Table, schema: Schema, row_indices: Ints, dataset: Dataset
) -> Iterator[tuple[Field, Floats]]:
    for index, field in enumerate(schema.columns):
        if field.role == "id" or (field.role == "ignored" and _has_identifier_name(field)):
            yield field, encode_keys(table, index, row_indices)
    for index, field in enumerate(schema.features):
        if field.kind in ("numeric", "categorical") and (
            index < _MAX_COLUMN_COUNT or _has_identifier_name(field)
        ):
            yield field, dataset.x.raw[:, index]


def _has_identifier_name(field: Field) -> bool:
    return field.is_personal or is_entity_name(field.name) or bool(score_id_name(field.name))


def _sample_rows(dataset: Dataset, mask: Bools) -> Ints:
    """Return shuffled row indices from `mask`, of which up to half are minority rows."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(mask))
    is_minority = dataset.y[rows] != dataset.class_counts.argmax()
    size = max(_MIN_SAMPLE_SIZE, int(40 * len(rows) ** 0.5))  # grows so that repeats still occur
    minority_rows = rows[is_minority]
    by_priority = [minority_rows[: size // 2], rows[~is_minority], minority_rows[size // 2 :]]
    return rng.permutation(np.concatenate(by_priority)[:size])


def _build_triplets(values: Floats, sample: Ints, min_distinct_count: int) -> _RowTriplets | None:
    """Return None unless `values[sample]` has many distinct values, of which some repeat."""
    sample = sample[~np.isnan(values[sample])]
    sampled_values = values[sample]
    sizes = np.unique(sampled_values, return_counts=True)[1]
    if not min_distinct_count <= len(sizes) < len(sample):
        return None
    has_many_values = len(sizes) >= _MIN_DISTINCT_COUNT
    max_share = _MAX_VALUE_SHARE if has_many_values else 2.5 / len(sizes)
    is_eligible = sizes <= max_share * len(sample)
    if sizes[is_eligible].sum() < len(sample) / 3 or not (has_many_values or is_eligible.all()):
        return None
    sorted_rows = sample[np.argsort(sampled_values)][is_eligible.repeat(sizes)]
    sizes = sizes[is_eligible]
    # Every row but the last of its value is an anchor, which the next row equals.
    anchors = np.delete(np.arange(len(sorted_rows)), sizes.cumsum() - 1)
    if not len(anchors):
        return None
    adjacent = (anchors + sizes.repeat(sizes)[anchors]) % len(sorted_rows)
    return _RowTriplets(sorted_rows[anchors], sorted_rows[anchors + 1], sorted_rows[adjacent])


def _are_integer_codes(values: Floats) -> bool:
    """Return whether `values` are integers with a large effective number of distinct values.

    That number is the inverse Simpson index, and may be 20% under _MIN_DISTINCT_COUNT by chance.
    """
    distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    sizes = sizes[sizes <= _MAX_VALUE_SHARE * len(values)]
    is_diverse = sizes.sum() ** 2 >= 0.8 * _MIN_DISTINCT_COUNT * (sizes @ sizes)
    return bool((distinct % 1 == 0).all() and is_diverse)


def _has_identifier_values(field: Field, values: Floats) -> bool:
    """Return False for a `loan` column that holds amounts, or a `device` with a few types."""
    if field.role != "feature" or field.is_personal or score_id_name(field.name):
        return True
    if field.categories:
        categories = field.categories[:_MIN_DISTINCT_COUNT]
        have_digits = all(any(map(str.isdigit, category)) for category in categories)
        return have_digits or len(field.categories) >= _MIN_DISTINCT_COUNT
    distinct = np.unique(values[~np.isnan(values)])
    return bool((distinct % 1 == 0).all() and np.ptp(distinct) < 4 * len(distinct))
