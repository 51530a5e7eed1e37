"""Exclude the rows that would bias a comparison, from DATA and from the file of --test."""

import logging
from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.keys import normalize_keys
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.provenance import find_synthetic_rows_by_id, select_original_rows
from rarefit.data.table.column import Column
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.messages import format_count
from rarefit.model_selection.duplicates import hash_rows
from rarefit.model_selection.fingerprints import Fingerprints
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.loading import build_dataset
from rarefit.training.training_set import LabeledTable, TrainingSet

logger = logging.getLogger(__name__)

_RESAMPLED_REASON = "that resample marked as duplicated or synthetic"
_MISSING_ID_REASON = "with no id, as resample writes synthetic rows"
_TRAINED_ON_REASON = "that are also training rows, which would overestimate every method"


def warn_about_synthetic_rows(labeled_table: LabeledTable, table: Table) -> None:
    """Log how many rows of `table` came from `resample`, and so will not be used."""
    is_marked = ~select_original_rows(table)
    _warn_about_skipped_rows(table, is_marked, _RESAMPLED_REASON)
    is_unmarked = ~labeled_table.is_original & ~is_marked[labeled_table.row_indices]
    _warn_about_skipped_rows(table, is_unmarked, _MISSING_ID_REASON)


def build_test_dataset(
    training_set: TrainingSet, training_table: Table, table: Table
) -> tuple[Dataset, Ints]:
    """Encode the usable rows of the test `table`, and return them with their row indices.

    A row is skipped if it is unlabeled, comes from `resample`, belongs to a training group, or
    repeats a training row.
    """
    schema = training_set.schema
    mapping = ColumnMapping(schema, table)
    labels, features = mapping.encode_labels(table), mapping.encode_features(table)
    labeled_rows, has_no_id = np.flatnonzero(labels >= 0), np.zeros(len(table), bool)
    has_no_id[labeled_rows] = find_synthetic_rows_by_id(
        table, mapping.id_indices, labeled_rows, labels[labeled_rows]
    )
    masks_by_reason = {
        "with no label": labels < 0,
        _RESAMPLED_REASON: ~select_original_rows(table),
        _MISSING_ID_REASON: has_no_id,
    }
    group_index = None
    if schema.group:
        group_index = mapping.resolve_index(schema.group)
        training_groups = training_table.columns[training_table.resolve_index(schema.group)]
        reason = f'whose "{schema.group}" is also among the training rows'
        masks_by_reason[reason] = _select_known_keys(table.columns[group_index], training_groups)
    masks_by_reason[_TRAINED_ON_REASON] = _select_training_rows(training_set, features, labels)
    is_usable = np.ones(len(table), bool)
    for reason, mask in masks_by_reason.items():
        _warn_about_skipped_rows(table, mask & is_usable, reason)
        is_usable &= ~mask
    rows = np.flatnonzero(is_usable)
    if not len(rows):
        raise DataError(
            f"{table.source} has no rows to test on.",
            "It needs labeled rows that were not trained on. Without --test, DATA is split.",
        )
    dataset = build_dataset(
        table,
        schema,
        features,
        labels,
        rows,
        weight_column=training_set.weight_column,
        group_index=group_index,
        texts=mapping.get_texts(table),
    )
    if training_set.dataset.entity_keys is not None:
        dataset = replace(dataset, entity_keys=_encode_entity_keys(training_set, table)[rows])
    return dataset, rows


def _select_known_keys(column: Column, reference: Column) -> Bools:
    """Return a mask of the cells in `column` whose key also occurs in `reference`."""
    known_keys = arrow_arrays.combine_chunks(normalize_keys(reference.get_distinct().values))
    distinct = column.get_distinct()
    return distinct.map_values(
        arrow_arrays.is_in(normalize_keys(distinct.values), known_keys), False
    )


def _select_training_rows(training_set: TrainingSet, features: Floats, labels: Ints) -> Bools:
    """Return a mask of the test rows that equal a training row, unless chance explains them."""
    dataset, is_first = training_set.dataset, training_set.is_first_occurrence
    fingerprints = Fingerprints.from_hashes(
        hash_rows(dataset.x.raw, dataset.y)[is_first], dataset.y[is_first], dataset.n_classes
    )
    if training_set.redundant_row_count or fingerprints.exceeds_chance(
        fingerprints.count_matches(features, labels)
    ):
        return fingerprints.match_rows(features, labels)[1]
    return np.zeros(len(labels), bool)


def _encode_entity_keys(training_set: TrainingSet, table: Table) -> Floats:
    """Encode the entity column of `table` in the same way as that of `training_set`."""
    schema = replace(training_set.schema, entity_key_column=training_set.entity_key_column)
    return ColumnMapping(schema, table).encode_column(table, schema.features[-1])


def _warn_about_skipped_rows(table: Table, mask: Bools, reason: str) -> None:
    if count := int(mask.sum()):
        logger.warning("%s: skipped %s %s.", table.source, format_count(count, "row"), reason)
