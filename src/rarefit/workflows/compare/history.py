"""The history and related tables of a comparison, for fitted methods and for saved models."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from rarefit.data.schema.history_spec import LABEL_STATISTICS, OWN_TABLE
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import UsageError
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table
from rarefit.io.source_files import is_pipe
from rarefit.models.history.features import append_history_features
from rarefit.models.history.sources import HistoryInputs, get_aggregates
from rarefit.workflows.compare.splits import SplitConfig

logger = logging.getLogger(__name__)


def check_history_usage(
    history_paths: Sequence[str],
    columns: ColumnOptions,
    split_config: SplitConfig | None,
    has_saved_models: bool,
) -> None:
    """Raise UsageError if --history would have no effect. `split_config` is None without a fit."""
    fits_history = split_config is not None and bool(columns.entities)
    if not history_paths or (fits_history and split_config and split_config.test_path):
        return
    if not has_saved_models:
        raise UsageError(
            "--history is for saved models, and for --test with --entity.",
            "Methods take their history from DATA, so omit it, or add those rows to DATA.",
        )
    if fits_history:
        logger.warning("Only the saved models use --history; methods take theirs from DATA.")


def buffer_history_pipes(paths: Sequence[str], options: ReadOptions) -> list[str | Table]:
    """Read each pipe in `paths` into a table, since every saved model reads the history again."""
    options = options.drop_layout()
    return [read_table(path, options) if is_pipe(path) else path for path in paths]


def append_derived_columns(schema: Schema, table: Table, inputs: HistoryInputs) -> Table:
    """Call `append_history_features` without the `inputs` that only other candidates need."""
    if schema.history is None:
        return table
    inputs = replace(
        inputs,
        history=inputs.history if get_aggregates(schema, OWN_TABLE) else (),
        related=inputs.related if schema.history.related else (),
    )
    return append_history_features(schema, table, inputs)


def check_random_splits(schema: Schema, table_name: str) -> None:
    """Raise UsageError if a feature uses earlier labels, which random folds would mix."""
    aggregates = get_aggregates(schema, OWN_TABLE)
    if any(aggregate.statistic in LABEL_STATISTICS for aggregate in aggregates):
        raise UsageError(
            f"{table_name} would be split at random, so features from earlier labels would carry "
            "test labels into the training rows.",
            "Omit --label-delay to use no labels, or split by time: omit --repeats.",
        )
