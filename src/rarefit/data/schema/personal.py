"""Detection of columns that identify a person or a person's account."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from rarefit.arrays import Floats, get_strided_indices
from rarefit.data import arrow_arrays
from rarefit.data.schema import numeric_codes, personal_values
from rarefit.data.schema.column_names import score_id_name
from rarefit.data.schema.column_type import ColumnType
from rarefit.data.schema.personal_names import (
    NameEvidence,
    classify_name,
    has_number_affix,
    is_amount_name,
    is_bare_entity_name,
    is_catalog_item_name,
    is_institution_name,
    is_non_person_name,
    is_personal_attribute_name,
)
from rarefit.data.schema.schema import Field
from rarefit.data.schema.text_detection import has_many_words
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table

_MIN_DISTINCT_COUNT = 20  # with fewer values, a column such as `customer` is usually a category
_MIN_IDENTIFIER_SHARE = 0.1  # of distinct values; rarer identifiers are hashed one by one
_SAMPLE_SIZE = 300
_MIN_LONG_NUMBER = 1e8  # phone, account and national id numbers have nine digits or more
_MAX_INSTITUTION_COUNT, _MIN_INSTITUTION_ROWS = 200, 50  # distinct values, and rows for each
_MIN_PAIR_COUNT, _MAX_COMPARED_ROWS = 30, 20_000


def find_personal_columns(
    table: Table, column_types: Sequence[ColumnType], excluded: Collection[int | None] = ()
) -> set[int]:
    """Return the indices of the columns that identify people, by name or by values."""
    candidates = [
        index
        for index, column_type in enumerate(column_types)
        if index not in excluded
        and column_type.kind != "date"
        and not (column_type.parse_format.unit or column_type.parse_format.has_ranges)
    ]
    personal_indices = {
        index for index in candidates if _is_personal(table, index, column_types[index])
    }
    personal_attributes = [
        table.columns[index]
        for index, name in enumerate(table.names)
        if index in personal_indices or is_personal_attribute_name(name)
    ]
    return personal_indices | {
        index
        for index in candidates
        if personal_attributes and index not in personal_indices
        if _may_be_key(table.names[index], column_types[index])
        if any(
            _determines_attribute(table.columns[index], attribute)
            for attribute in personal_attributes
        )
    }


def may_store_entity_effects(field: Field) -> bool:
    """Return whether a model may store an entity effect for each value of an id column.

    A repeating id could identify a person, unless its name denotes something else: `terminal_id`.
    """
    return field.role == "id" and not field.is_personal and is_non_person_name(field.name)


def _is_personal(table: Table, index: int, column_type: ColumnType) -> bool:
    name, column = table.names[index], table.columns[index]
    numbers = None if column_type.kind == "text" else column.parse_plain_numbers()
    evidence = classify_name(name, is_text=column_type.kind != "numeric")
    if index and _is_name_of_thing(name, table.names[index - 1]):
        evidence = NameEvidence.NONE
    if evidence and is_institution_name(name) and _has_few_values(column):
        evidence = NameEvidence.NONE
    if numbers is not None:
        return _are_personal_numbers(name, column, numbers, evidence)
    if column_type.kind == "numeric" and column_type.parse_format.decimal == "," and not evidence:
        return False
    distinct = column.get_distinct_text()
    sample = arrow_arrays.take_rows(
        distinct.values, get_strided_indices(len(distinct), _SAMPLE_SIZE)
    )
    texts = sample.to_pylist()
    if not texts:
        return False
    if evidence == NameEvidence.STRONG and len(distinct) > 2:
        return True
    # Free text is stored as hashed tokens, and may mention an address or a name incidentally.
    if column_type.kind == "text" and has_many_words(texts) and evidence < NameEvidence.MODERATE:
        return personal_values.are_person_names(texts) and not is_non_person_name(name)
    if personal_values.match_identifiers(sample).mean() >= _MIN_IDENTIFIER_SHARE:
        # A part number can have the format of a phone or card number, but not of an email.
        return not is_catalog_item_name(name) or any("@" in text for text in texts)
    if evidence and _has_id_cardinality(column, texts, evidence):
        return column_type.kind != "numeric" or not _has_fractions(column, column_type)
    return not is_non_person_name(name) and (
        personal_values.are_ip_addresses(sample) or personal_values.are_person_names(texts)
    )


def _is_name_of_thing(column_name: str, previous_name: str) -> bool:
    """Return True for a bare `name` column that follows a thing's id, such as `product_id`."""
    return (
        column_name.strip().lower() == "name"
        and bool(score_id_name(previous_name))
        and is_non_person_name(previous_name)
        and not classify_name(previous_name, is_text=True)
    )


def _has_few_values(column: Column) -> bool:
    """Return whether the values are as few and as frequent as those of insurers are."""
    counts = column.get_distinct().counts
    return bool(len(counts) <= min(_MAX_INSTITUTION_COUNT, counts.sum() / _MIN_INSTITUTION_ROWS))


def _are_personal_numbers(
    name: str, column: Column, numbers: Floats, evidence: NameEvidence
) -> bool:
    """Return whether a column of plain `numbers` identifies people."""
    sample = numbers[get_strided_indices(len(numbers), _SAMPLE_SIZE)]
    if (sample % 1 > 0).any() or not (evidence or (sample >= _MIN_LONG_NUMBER).any()):
        return False
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if evidence == NameEvidence.STRONG or len(distinct) <= 2:
        return len(distinct) > 2
    if evidence == NameEvidence.WEAK and (
        is_amount_name(name) or (_is_skewed(distinct) and not is_bare_entity_name(name))
    ):
        return False
    if evidence:
        low, high = np.quantile(distinct, [0.1, 0.9])
        is_long = low >= 1e6 or (low >= 1000 and high < 10 * low and is_bare_entity_name(name))
        is_dense = np.ptp(distinct) < 4 * len(distinct) and distinct[0] >= 0
        is_serial_number = score_id_name(name) or (is_dense and is_bare_entity_name(name))
        is_serial_number = is_serial_number or (low >= 1000 and has_number_affix(name))
        has_many_values = len(distinct) >= _MIN_DISTINCT_COUNT
        return bool(
            (is_long and not _are_round(distinct)) or (is_serial_number and has_many_values)
        )
    if is_non_person_name(name) or len(distinct) < _MIN_DISTINCT_COUNT:
        return False
    values = column.get_distinct().values
    if personal_values.are_card_numbers(
        arrow_arrays.take_rows(values, get_strided_indices(len(values), _SAMPLE_SIZE)).to_pylist()
    ):
        return True
    # Long numbers of one length that repeat, and are neither amounts nor times.
    low, high = np.quantile(distinct, [0.05, 0.95])
    return bool(
        low >= _MIN_LONG_NUMBER
        and int(np.log10(low)) == int(np.log10(high))
        and len(distinct) <= 0.8 * np.count_nonzero(~np.isnan(numbers))
        and not _are_round(distinct)
        and not (is_amount_name(name) or numeric_codes.are_times(distinct))
    )


def _is_skewed(numbers: Floats) -> bool:
    """Return whether large numbers are skewed, as balances are; ids are near uniform."""
    low, median, high = np.quantile(numbers, [0.1, 0.5, 0.9])
    return bool(high >= 1e6 and high > 10 * low and high - median > 3 * (median - low))


def _are_round(numbers: Floats) -> bool:
    """Return whether most are multiples of 5, as prices and limits are and ids are not."""
    return bool((numbers % 5 == 0).mean() >= 0.5)


def _has_fractions(column: Column, column_type: ColumnType) -> bool:
    return bool(
        (column.parse_numbers(column_type.parse_format.decimal or ".").values % 1 > 0).any()
    )


def _has_id_cardinality(column: Column, texts: Sequence[str], evidence: NameEvidence) -> bool:
    """Return False for a category such as `customer` = new, returning or lapsed."""
    distinct = column.get_distinct_text()
    if sum(bool(re.search(r"\d{4}|^\S*\d\S*$", text)) for text in texts) >= 0.9 * len(texts):
        return len(distinct) >= (_MIN_DISTINCT_COUNT if evidence == NameEvidence.WEAK else 5)
    is_mostly_unique = len(distinct) >= max(5, distinct.counts.sum() / 2)
    has_many_values = is_mostly_unique or len(distinct) >= _MIN_DISTINCT_COUNT
    return evidence > NameEvidence.WEAK and bool(has_many_values)


def _may_be_key(name: str, column_type: ColumnType) -> bool:
    """Return whether the column could be a person's id under an unrecognized name."""
    is_code = column_type.kind == "categorical" or (
        column_type.kind == "numeric" and score_id_name(name)
    )
    return bool(is_code) and not (is_non_person_name(name) or is_personal_attribute_name(name))


def _determines_attribute(key: Column, attribute: Column) -> bool:
    """Return whether rows with equal `key` have equal `attribute`, and other rows do not.

    With such a functional dependency, `key` identifies the people that `attribute` describes.
    """
    if len(key.get_distinct()) < _MIN_DISTINCT_COUNT:
        return False
    key_codes, attribute_codes = key.get_distinct().codes, attribute.get_distinct().codes
    rows = np.flatnonzero((key_codes >= 0) & (attribute_codes >= 0))[:_MAX_COMPARED_ROWS]
    rows = rows[np.argsort(key_codes[rows], kind="stable")]
    is_same_key = np.diff(key_codes[rows]) == 0
    is_same_attribute = np.diff(attribute_codes[rows]) == 0
    if is_same_key.sum() < _MIN_PAIR_COUNT or is_same_key.all():
        return False
    within_key_agreement = is_same_attribute[is_same_key].mean()
    between_key_agreement = is_same_attribute[~is_same_key].mean()
    return bool(within_key_agreement >= 0.99 and between_key_agreement <= 0.9)
