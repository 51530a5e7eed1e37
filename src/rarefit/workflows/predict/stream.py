"""Streaming prediction: a table scored one batch at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.table.table import Table
from rarefit.messages import format_count, quote_value
from rarefit.models.drift import count_missing
from rarefit.models.model import Model
from rarefit.models.monitoring import EmptyRowCounter
from rarefit.models.row_batch import RowBatch
from rarefit.workflows.predict.rejects import RejectWriter, find_causes_by_bisection

if TYPE_CHECKING:
    from rarefit.models.history.features import HistoryFeatures

logger = logging.getLogger(__name__)

_MAX_SCORES_PER_BATCH = 400_000  # rows times classes, so that memory does not grow with classes
_MAX_UNCOVERED_ROWS = 10

# Returns the cause by row index, given rows and the mapping of the input.
type RowValidator = Callable[[Table, ColumnMapping], dict[int, str]]


@dataclass(frozen=True, eq=False)
class ScoredBatch:
    """Input rows with their predictions. Every field has one entry per row."""

    table: Table
    row_numbers: Ints  # the 1-based position in the input, counting rejected rows
    raw: Floats
    scores: Floats
    predicted: Ints
    costs: Floats  # as in `RowBatch`, but with zero columns if the model has no per-row costs

    def take(self, rows: Array) -> Self:
        arrays: list[Array] = [self.row_numbers, self.raw, self.scores, self.predicted, self.costs]
        return type(self)(self.table.take(rows), *(array[rows] for array in arrays))

    def concat(self, other: Self) -> Self:
        return type(self)(
            Table.concat([self.table, other.table]),
            np.concatenate([self.row_numbers, other.row_numbers]),
            np.concatenate([self.raw, other.raw]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.predicted, other.predicted]),
            np.concatenate([self.costs, other.costs]),
        )


class StreamScorer:
    """Iterates over scored batches, and accumulates the counts that monitoring needs.

    The constructor reads the first rows, so that columns are matched before any output is written.
    A model with history needs `build_history`, which receives those rows and their mapping.
    All of `tables` is then read first, up to an empty table, which marks a slow pipe.
    The rows for which `find_invalid_rows` returns a cause go to `rejects`.
    """

    def __init__(
        self,
        model: Model,
        tables: Iterator[Table],
        *,
        rejects: RejectWriter | None = None,
        find_invalid_rows: RowValidator | None = None,
        build_history: Callable[[Table, ColumnMapping], HistoryFeatures] | None = None,
    ) -> None:
        self._model, self._rejects, self._find_invalid_rows = model, rejects, find_invalid_rows
        self._is_slow = False
        class_count = len(model.schema.classes)
        tables = self._filter_tables(_split_tables(tables, _MAX_SCORES_PER_BATCH // class_count))
        first_table = next(tables)
        self.mapping = self._input_mapping
        self._history = build_history(first_table, self.mapping) if build_history else None
        tables = chain(iter([first_table]), tables)  # a list's iterator releases it once exhausted
        if self._history:
            tables = self._append_history(tables, self._history)
            first_table = next(tables)
            tables = chain(iter([first_table]), tables)
            self.mapping = ColumnMapping(model.schema, first_table)
        self._tables = tables
        self._source, self.dialect = first_table.source, first_table.dialect
        self.missing_counts = np.zeros((2, len(model.schema.features)))  # see `count_missing`
        self.missing_cost_counts = np.zeros(2, np.int64)  # for each of the two costs
        self._empty_rows = EmptyRowCounter(model.schema)
        self.known_entity_count = 0  # rows whose entity has a stored effect
        self.prediction_counts = np.zeros(class_count, np.int64)

    @property
    def row_count(self) -> int:
        """The number of rows scored so far."""
        return int(self.prediction_counts.sum())

    def __iter__(self) -> Iterator[ScoredBatch]:
        for table in self._tables:
            yield self._score_table(table)
            if self._rejects:
                self._rejects.release_rows(len(table))

    def log_summary(self) -> None:
        """Finish the rejects file, and log the stream's warnings and row counts."""
        schema = self._model.schema
        if self._rejects:
            self._rejects.finish_file(self._source, self.row_count)
        for index in self._model.drift_reference.open_ended_indices:  # new categories are expected
            del self.mapping.unseen_counts[schema.features[index].name]
        self.mapping.log_warnings()
        self._empty_rows.log_warning()
        if self._history:
            self._history.log_summary()
        suffix = ""
        if schema.positive is not None:
            suffix = f"; {self.prediction_counts[1]:,} predicted {quote_value(schema.positive)}"
        logger.info("Scored %s%s.", format_count(self.row_count, "row"), suffix)

    def _filter_tables(self, tables: Iterator[Table]) -> Iterator[Table]:
        """Yield the valid rows: at least one table, and an empty one to mark a slow pipe.

        The input's mapping detects formats, so it is built from the first table with a valid row.
        """
        has_rows, valid_rows = False, None
        for table in tables:
            if valid_rows is not None and not len(table):
                self._is_slow = True
                if has_rows:
                    yield table
                continue
            if not has_rows:
                self._input_mapping = ColumnMapping(self._model.schema.input_schema, table)
            valid_rows = table
            if self._rejects and self._find_invalid_rows:
                causes = self._find_invalid_rows(table, self._input_mapping)
                valid_rows = self._rejects.reject_rows(table, causes)
            if len(valid_rows):
                has_rows = True
                yield valid_rows
        if valid_rows is not None and not has_rows:
            yield valid_rows

    def _append_history(self, tables: Iterator[Table], history: HistoryFeatures) -> Iterator[Table]:
        """Yield the tables with their derived features. Rejected rows are not history."""
        first_tables = [next(tables)]
        if not self._is_slow:
            first_tables += takewhile(len, tables)
        yield from history.append_features(first_tables, is_complete=not self._is_slow)
        del first_tables
        tables = filter(len, tables)
        if self._rejects and self._rejects.answers_every_line:
            tables = _reject_uncovered_rows(tables, history, self._rejects)
        for table in tables:
            yield from history.append_features([table], is_complete=False)

    def _score_table(self, table: Table) -> ScoredBatch:
        pipeline = self._model.pipeline
        costs = pipeline.decision.costs
        batch = RowBatch.from_table(self.mapping, table, costs)
        scores, predicted = pipeline.predict_batch(batch)
        preceding_rejects = self._rejects.count_preceding(table) if self._rejects else 0
        row_numbers = self.row_count + 1 + preceding_rejects + np.arange(len(table))
        self._update_counts(batch, predicted)
        self._empty_rows.add_batch(table, batch.raw)
        row_costs = np.empty((len(table), 0)) if batch.costs is None else batch.costs
        return ScoredBatch(table, row_numbers, batch.raw, scores, predicted, row_costs)

    def _update_counts(self, batch: RowBatch, predicted: Ints) -> None:
        reference = self._model.drift_reference
        self.prediction_counts += np.bincount(predicted, minlength=len(self.prediction_counts))
        self.missing_counts += count_missing(batch.raw, reference.cardinalities)
        if batch.costs is not None:
            self.missing_cost_counts += np.isnan(batch.costs).sum(axis=0)
        if entity_effects := self._model.pipeline.entity_effects:
            _, is_known = entity_effects.find_entities(batch.raw)
            self.known_entity_count += int(is_known.sum())


def select_top_rows(
    batches: Iterable[ScoredBatch], row_count: int, model: Model
) -> Iterator[ScoredBatch]:
    """Yield one batch of the `row_count` highest-risk rows, with ties in input order.

    The risk is the positive class's score or, if multiclass, the negated majority class's score.
    """
    class_counts = model.metadata.class_counts

    def take_top_rows(batch: ScoredBatch) -> ScoredBatch:
        if len(class_counts) == 2:
            sort_keys = -batch.scores[:, 1]
        else:
            sort_keys = batch.scores[:, np.argmax(class_counts)]
        return batch.take(np.argsort(sort_keys, kind="stable")[:row_count])

    top_rows = None
    for batch in map(take_top_rows, batches):
        top_rows = batch if top_rows is None else take_top_rows(top_rows.concat(batch))
    if top_rows is not None:
        yield top_rows


def _reject_uncovered_rows(
    tables: Iterable[Table], history: HistoryFeatures, rejects: RejectWriter
) -> Iterator[Table]:
    """Reject each row whose time the history does not cover, such as one with a wrong year.

    A long run of them means that the history is stale, so it is left to fail that gate.
    """

    def check_coverage(table: Table) -> dict[int, str]:
        history.check_coverage(table)
        return {}

    run_length = 0
    for table in tables:
        causes = find_causes_by_bisection(table, check_coverage)
        run_length = run_length + len(table) if len(causes) == len(table) else 0
        if run_length <= _MAX_UNCOVERED_ROWS:
            table = rejects.reject_rows(table, causes)
        if len(table):
            yield table


def _split_tables(tables: Iterable[Table], max_rows: int) -> Iterator[Table]:
    for table in tables:
        if len(table) <= max_rows:
            yield table
        else:
            part_count = len(table) // max_rows + 1
            yield from map(table.take, np.array_split(np.arange(len(table)), part_count))
