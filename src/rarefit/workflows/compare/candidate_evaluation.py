"""Evaluate saved models and score files on the same test rows as each other and as any methods."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.explicit_roles import is_disabled
from rarefit.data.schema.inference import infer_columns
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.provenance import select_original_rows
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError, UsageError
from rarefit.messages import quote_value
from rarefit.metrics.classification import compute_metrics
from rarefit.training.loading import build_dataset
from rarefit.training.training_set import LabeledTable
from rarefit.workflows.compare.candidates import Candidate, CandidatePredictions
from rarefit.workflows.compare.results import (
    SKIPPED,
    MethodResult,
    Problem,
    TrialFailure,
    TrialResult,
)
from rarefit.workflows.compare.saved_model import SavedModel


def build_evaluation_table(
    table: Table, column_options: ColumnOptions, candidates: Sequence[Candidate]
) -> LabeledTable:
    """Encode the labels, weights and groups of `table`, but no features: nothing is fitted on it.

    The first saved model in `candidates`, if any, determines the classes and the default groups.
    """
    saved_model = next((item for item in candidates if isinstance(item, SavedModel)), None)
    if saved_model:
        schema, labels = _encode_labels_for_model(table, column_options, saved_model)
    else:
        schema = infer_columns(table, column_options, require_target=True).schema
        labels = ColumnMapping(schema, table, is_training_table=True).encode_labels(table)
    rows = np.flatnonzero((labels >= 0) & select_original_rows(table))
    if len(np.unique(labels[rows])) < 2:
        raise DataError(
            f"{table.source} needs labeled rows of at least two classes to evaluate on."
        )
    group_column = schema.group
    if saved_model and column_options.group is None:
        group_column = saved_model.model.schema.group or saved_model.model.metadata.entity_column
    group_index = None
    if group_column in table.names and not is_disabled(table, column_options.group):
        group_index = table.names.index(group_column)
    dataset = build_dataset(
        table,
        schema,
        np.empty((len(table), 0)),
        labels,
        rows,
        weight_column=column_options.weight,
        group_index=group_index,
    )
    return LabeledTable(
        source=table.source,
        schema=schema,
        dataset=dataset,
        table=table,
        row_indices=rows,
        is_original=np.ones(len(rows), np.bool_),
        class_counts=dataset.class_counts,
    )


def _encode_labels_for_model(
    table: Table, column_options: ColumnOptions, saved_model: SavedModel
) -> tuple[Schema, Ints]:
    """Return the schema and class codes of `table`, with the classes of `saved_model`."""
    mapping, model_schema = saved_model.map_columns(table), saved_model.model.schema
    positive = column_options.positive
    if positive is not None and (not model_schema.positive or mapping.encode_label(positive) != 1):
        raise UsageError(f"{saved_model.name} was not trained to find {quote_value(positive)}.")
    if column_options.target is None:
        raise DataError(
            f"{table.source} has no column {quote_value(model_schema.target or 'of labels')}.",
            "Name the column of actual classes with --target.",
        )
    target_index = mapping.target_index = table.resolve_index(column_options.target)
    schema = infer_columns(table, column_options, classes=model_schema.classes).schema
    fields = list(schema.columns)
    fields[target_index] = replace(fields[target_index], categories=model_schema.labels)
    return replace(schema, columns=tuple(fields)), mapping.encode_labels(table)


def restrict_to_common_rows(
    problem: Problem, all_predictions: Sequence[CandidatePredictions], table_rows: Ints
) -> Problem:
    """Restrict the test rows of `problem` to those that are eligible for every candidate.

    `table_rows` holds the table index of each row from `problem.test_offset` on. A candidate whose
    eligible rows have fewer than two classes restricts nothing, and is skipped instead.
    """
    y, is_common = problem.dataset.y, np.ones(len(problem.dataset), np.bool_)
    for predictions in all_predictions:
        if _can_evaluate(problem, predictions, table_rows):
            is_common[problem.test_offset :] &= predictions.is_eligible[table_rows]
    splits = [replace(split, test=split.test & is_common) for split in problem.splits]
    splits = [split for split in splits if len(np.unique(y[split.test])) > 1]
    if not splits:
        raise DataError(
            f"{problem.name} has no rows of two classes on which all of these can be evaluated.",
            "It needs labeled rows that no model was trained on, and that every file has scored.",
        )
    protocol = problem.protocol
    if excluded_count := int((~is_common).sum()):
        protocol += f", excluding {excluded_count:,} that were trained on or not scored"
    return replace(problem, splits=splits, protocol=protocol)


def evaluate_candidate(
    problem: Problem, predictions: CandidatePredictions, table_rows: Ints
) -> MethodResult:
    """Compute the metrics on each split of a `problem` from `restrict_to_common_rows`."""
    result = MethodResult(
        problem, predictions.name, kind=predictions.kind, row_counts=predictions.row_counts
    )
    if not _can_evaluate(problem, predictions, table_rows):
        reason = (
            f"{predictions.ineligible_reason}, which leaves fewer than two classes to evaluate on."
        )
        return replace(result, failure=TrialFailure(SKIPPED, reason))
    dataset, trials = problem.dataset, []
    for split in problem.splits:
        test_rows = table_rows[split.test[problem.test_offset :]]
        scores, predicted = predictions.scores[test_rows], predictions.predicted[test_rows]
        weights = None if dataset.weights is None else dataset.weights[split.test]
        metrics = compute_metrics(dataset.y[split.test], scores, predicted, weights)
        trials.append(TrialResult(metrics, math.nan, scores, predicted))
    return replace(result, trials=trials)


def _can_evaluate(problem: Problem, predictions: CandidatePredictions, table_rows: Ints) -> bool:
    """Return whether the candidate's eligible rows have at least two classes."""
    y = problem.dataset.y[problem.test_offset :]
    return len(np.unique(y[predictions.is_eligible[table_rows]])) > 1
