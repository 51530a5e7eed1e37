"""Read each table, split it, and evaluate the saved models and score files on it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from rarefit.arrays import Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.explicit_roles import is_disabled, resolve_column_indices
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table.table import Table
from rarefit.errors import RarefitError, UsageError
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table, stream_table
from rarefit.messages import format_count, format_list, quote_value
from rarefit.model_selection.splits import Split, drop_times, filter_usable_splits
from rarefit.models.history.sources import HistoryInputs
from rarefit.preprocessing.dataset import concatenate_datasets
from rarefit.training.label_delay import describe_label_delay
from rarefit.training.loading import build_labeled_table, load_related_tables
from rarefit.training.preparation import prepare_evaluation_set, prepare_training_set
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.compare.candidate_evaluation import (
    build_evaluation_table,
    evaluate_candidate,
    restrict_to_common_rows,
)
from rarefit.workflows.compare.candidates import Candidate
from rarefit.workflows.compare.history import (
    append_derived_columns,
    buffer_history_pipes,
    check_random_splits,
)
from rarefit.workflows.compare.leakage_filters import build_test_dataset, warn_about_synthetic_rows
from rarefit.workflows.compare.results import MethodResult, Problem
from rarefit.workflows.compare.saved_model import SavedModel
from rarefit.workflows.compare.sources import TableSource
from rarefit.workflows.compare.splits import (
    SplitConfig,
    make_random_splits,
    make_time_splits,
    require_splits,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PreparedProblem:
    """A problem, with the origin of its testable rows: those from `problem.test_offset` on."""

    problem: Problem
    training_set: TrainingSet  # as `train` would prepare it, so with any synthetic rows
    row_indices: Ints  # of the testable rows in their file
    id_table: Table | None  # the id columns of the testable rows, if there are any
    candidate_results: list[MethodResult] = field(default_factory=list)


@dataclass(frozen=True)
class PreparationConfig:
    """The settings that all tables share."""

    read_options: ReadOptions
    split_config: SplitConfig | None  # None if no method is fitted
    seed: int
    threshold_config: ThresholdConfig
    segment_columns: Sequence[str]
    candidates: Sequence[Candidate]
    history_paths: Sequence[str] = ()
    allow_blank: Sequence[str] = ()


def prepare_problems(
    sources: Sequence[TableSource], config: PreparationConfig
) -> list[PreparedProblem]:
    """Prepare every table before any fit, so that an invalid table stops the run early."""
    prepared_problems = []
    for source in sources:
        if len(sources) > 1:
            logger.info("Reading %s.", source.name)
        try:
            prepared_problems.append(_prepare_problem(source, config))
        except RarefitError as error:
            if len(sources) == 1 or source.path in error.message or source.name in error.message:
                raise
            raise type(error)(f"{source.name}: {error.message}", error.hint) from error
    return prepared_problems


def _prepare_problem(source: TableSource, config: PreparationConfig) -> PreparedProblem:
    config = replace(config, read_options=_add_model_missing_tokens(config))
    table = read_table(source.path, config.read_options, ignore=source.columns.ignore)
    column_options = _complete_column_options(table, source.columns, config.candidates)
    source = replace(source, columns=column_options)
    related = load_related_tables(column_options, config.read_options)
    exempt_indices = resolve_column_indices(table, config.allow_blank)
    history_inputs = HistoryInputs(
        history=buffer_history_pipes(config.history_paths, config.read_options),
        related=related,
        read_options=config.read_options,
        exempt_columns=[table.names[index] for index in exempt_indices],
    )
    if config.split_config is None:
        problem = _build_evaluation_problem(source, table, config)
        training_set, rows = problem.training_set, problem.training_set.row_indices
    else:
        if config.split_config.test_path:  # DATA precedes the test rows
            history_inputs = replace(history_inputs, history=[*history_inputs.history, table])
        has_saved_models = any(isinstance(item, SavedModel) for item in config.candidates)
        if has_saved_models and not column_options.entities:  # --related is only for those
            related = []
        problem, training_set, table, rows = _split_table(
            source, table, config, config.split_config, related, history_inputs
        )
    results = []
    if config.candidates:
        labels = np.full(len(table), -1)
        labels[rows] = problem.dataset.y[problem.test_offset :]
        schema = training_set.schema.input_schema
        all_predictions = [
            candidate.get_predictions(table, schema, labels, column_options, history_inputs)
            for candidate in config.candidates
        ]
        problem = restrict_to_common_rows(problem, all_predictions, rows)
        results = [evaluate_candidate(problem, item, rows) for item in all_predictions]
    id_table = _extract_id_columns(training_set, table, rows)
    return PreparedProblem(problem, training_set, rows, id_table, results)


def _add_model_missing_tokens(config: PreparationConfig) -> ReadOptions:
    """Return the read options, extended by the --missing tokens of the saved models."""
    tokens = list(config.read_options.missing)
    for candidate in config.candidates:
        if isinstance(candidate, SavedModel):
            tokens += candidate.model.schema.missing_tokens
    return replace(config.read_options, missing=tuple(tokens))


def _complete_column_options(
    table: Table, column_options: ColumnOptions, candidates: Sequence[Candidate]
) -> ColumnOptions:
    """Fill unset options from `candidates`, up to and including the first saved model."""
    for candidate in candidates:
        column_options = candidate.suggest_options(table, column_options)
        if isinstance(candidate, SavedModel):
            break
    return column_options


def _build_evaluation_problem(
    source: TableSource, table: Table, config: PreparationConfig
) -> Problem:
    """Return a problem with one split, which tests on every labeled row and trains on none."""
    labeled_table = build_evaluation_table(table, source.columns, config.candidates)
    labeled_table = labeled_table.add_auxiliary_columns(
        config.threshold_config, config.segment_columns
    )
    evaluation_set = prepare_evaluation_set(labeled_table, source.columns)
    is_test = np.ones(len(evaluation_set.dataset), np.bool_)
    return Problem(
        name=source.name,
        training_set=evaluation_set,
        dataset=evaluation_set.dataset,
        splits=[Split(~is_test, is_test)],
        protocol="all labeled rows",
        auxiliary=evaluation_set.auxiliary.take(evaluation_set.row_indices),
    )


def _split_table(
    source: TableSource,
    table: Table,
    config: PreparationConfig,
    split_config: SplitConfig,
    related: Sequence[Table],
    history_inputs: HistoryInputs,
) -> tuple[Problem, TrainingSet, Table, Ints]:
    """Return the problem, the full training set, the tested table and its testable row indices.

    The tested table is the file of --test if there is one, and otherwise `table`.
    """
    time_option = source.columns.time
    has_explicit_time = time_option is not None and not is_disabled(table, time_option)
    # With --entity, --time also orders the history, so it can accompany --test and --repeats.
    split_config.validate(source.path, has_explicit_time and not source.columns.entities)
    labeled_table = build_labeled_table(table, source.columns)
    labeled_table = labeled_table.add_auxiliary_columns(
        config.threshold_config, config.segment_columns
    )
    warn_about_synthetic_rows(labeled_table, table)
    full_set = prepare_training_set(labeled_table, source.columns, related=related)
    if split_config.test_path and full_set.has_history_candidates:
        full_set, _ = full_set.select_history_features()
    training_set = full_set.drop_synthetic_rows()
    dataset, schema = training_set.dataset, training_set.schema
    rows, auxiliary = training_set.row_indices, training_set.auxiliary

    time_name = quote_value(training_set.time_column or "")
    has_explicit_delay = bool(dataset.label_delay) and not training_set.label_delay_inferred
    if has_explicit_delay and split_config.repeats > 1:
        raise UsageError("--label-delay always splits in the same way.", "Omit --repeats.")
    if dataset.times is not None and (split_config.test_path or split_config.repeats > 1):
        flag = "--test" if split_config.test_path else "--repeats"
        logger.info("%s is a time column, but %s determines the test rows.", time_name, flag)
        dataset = drop_times(dataset)

    splits: list[Split] = []
    if split_config.test_path:
        blocks = stream_table(split_config.test_path, config.read_options, schema.input_schema)
        training_table, table = table, Table.concat(list(blocks))
        auxiliary = auxiliary.read_from_table(table, ColumnMapping(schema.input_schema, table))
        feature_table = append_derived_columns(schema, table, history_inputs)
        test_dataset, rows = build_test_dataset(training_set, training_table, feature_table)
        dataset = concatenate_datasets(training_set.dataset, test_dataset)
        is_test = np.arange(len(dataset)) >= len(training_set.dataset)
        splits = filter_usable_splits(dataset, [Split(~is_test, is_test)])
        require_splits(table.source, splits)
        protocol = f"{format_count(len(rows), 'row')} of {PurePath(table.source).name}"
    elif dataset.times is not None:
        splits, protocol = make_time_splits(source.name, dataset, split_config)
        protocol += f", by {time_name}"
        if dataset.label_delay:
            protocol += f", {describe_label_delay(training_set)}"
        if has_explicit_time or has_explicit_delay:
            require_splits(source.name, splits)
    group_column = schema.group
    if not splits:  # there is no time column, or the detected one gave no usable split
        check_random_splits(schema, source.name)
        dataset, group_column = drop_times(dataset), group_column or training_set.entity_column
        splits, protocol = make_random_splits(source.name, dataset, split_config, config.seed)
    if group_column:
        protocol += f', with no "{group_column}" on both sides'
    if schema.history:
        protocol += f", with history features of {format_list(schema.history.entities)}"
    test_offset = len(dataset) - len(rows)
    problem = Problem(
        source.name, training_set, dataset, splits, protocol, auxiliary.take(rows), test_offset
    )
    return problem, full_set, table, rows


def _extract_id_columns(training_set: TrainingSet, table: Table, rows: Ints) -> Table | None:
    """Copy the id columns of `rows`, so that the rest of `table` can be freed."""
    mapping = ColumnMapping(training_set.schema.input_schema, table, is_training_table=True)
    indices = mapping.passthrough_indices
    if not indices:
        return None
    selected_rows = table.take(rows)
    names = [mapping.get_column_name(index) for index in indices]
    cells = [selected_rows.get_cells(index) for index in indices]
    dialect = replace(table.dialect, attributes=tuple(map(table.dialect.get_attribute, indices)))
    return Table.from_cells(table.source, names, cells, dialect)
