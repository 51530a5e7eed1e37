"""The output of `predict` as a candidate, joined by id to labels that arrived later."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.parsers.text import TextLookup
from rarefit.data.schema.column_errors import describe_invalid_cells
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.errors import DataError
from rarefit.io.options import ReadOptions
from rarefit.io.reader import read_table
from rarefit.messages import format_count, format_list, quote_value
from rarefit.models.history.sources import HistoryInputs
from rarefit.workflows.compare.candidates import SCORES_KIND, CandidatePredictions
from rarefit.workflows.compare.join import join_rows, select_key_columns

logger = logging.getLogger(__name__)

_PREDICTION_COLUMN, _SCORE_COLUMN = "prediction", "score"


@dataclass(frozen=True, eq=False)
class ScoresFile:
    """Implements `Candidate`."""

    name: str
    table: Table

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Read `path` with default options, since the command's read options describe DATA."""
        return cls(path, read_table(path, ReadOptions()))

    def suggest_options(self, table: Table, column_options: ColumnOptions) -> ColumnOptions:
        """Default the positive class to the predicted class with the higher mean score."""
        index = self._find_column(_PREDICTION_COLUMN)
        if column_options.positive is not None or index < 0 or self._find_column(_SCORE_COLUMN) < 0:
            return column_options
        distinct = self.table.columns[index].get_distinct()
        if len(distinct) != 2 or (distinct.codes < 0).any():
            return column_options
        score_sums = np.bincount(distinct.codes, self._parse_scores(_SCORE_COLUMN))
        mean_scores = score_sums / distinct.counts
        return replace(column_options, positive=distinct.to_list()[mean_scores.argmax()])

    def get_predictions(
        self,
        table: Table,
        schema: Schema,
        labels: Ints,
        column_options: ColumnOptions,
        history_inputs: HistoryInputs,
    ) -> CandidatePredictions:
        if len(schema.classes) == 2:
            scores = to_two_class_scores(self._parse_scores(_SCORE_COLUMN))
        else:
            names = [f"{_SCORE_COLUMN}_{label}" for label in schema.classes]
            scores = np.column_stack([self._parse_scores(name) for name in names])
        predicted = self._parse_predictions(
            ColumnMapping(schema, table, is_training_table=True), scores
        )
        key_columns = select_key_columns(table, schema, self.table, column_options)
        key_names = format_list(table.names[index] for index, _ in key_columns)
        matches = join_rows(table, self.table, key_columns, labels >= 0)
        matched_count = int((matches >= 0).sum())
        if not matched_count:
            raise DataError(
                f"no {key_names} of a labeled row in {table.source} is in {self.name}.",
                "Check that both cover the same rows. --id names the join column.",
            )
        unscored_count = int((labels >= 0).sum()) - matched_count
        unlabeled_count = len(self.table) - matched_count
        self._log_join(key_names, matched_count, unscored_count, unlabeled_count)
        return CandidatePredictions(
            name=self.name,
            kind=SCORES_KIND,
            scores=scores[matches],
            predicted=predicted[matches],
            is_eligible=matches >= 0,
            ineligible_reason=f"it matches {format_count(matched_count, 'row')}",
            row_counts={
                "matched": matched_count,
                "unmatched_labels": unscored_count,
                "unmatched_scores": unlabeled_count,
            },
        )

    def _log_join(
        self, key_names: str, matched_count: int, unscored_count: int, unlabeled_count: int
    ) -> None:
        joined, unmatched = f"{format_count(matched_count, 'row')} by {key_names}", []
        if unscored_count:
            unmatched.append(f"{format_count(unscored_count, 'row')} with a label and no score")
        if unlabeled_count:
            unmatched.append(f"{format_count(unlabeled_count, 'row')} in {self.name} with no label")
        if unmatched:
            logger.warning("Joined %s. Did not match: %s.", joined, ", and ".join(unmatched))
        else:
            logger.info("Joined all %s.", joined)

    def _find_column(self, name: str) -> int:
        """Return the index of the column `name`, or -1."""
        return TextLookup(self.table.names).find(name)

    def _parse_scores(self, name: str) -> Floats:
        table, index = self.table, self._find_column(name)
        if index < 0:
            raise DataError(
                f"{self.name} has no column named {quote_value(name)}.",
                f"--scores takes the output of predict. This file has {format_list(table.names)}.",
            )
        # A score is at most 1, so a comma cannot be a thousands separator.
        decimal_mark = "," if arrow_arrays.contains_any(table.get_cells(index), ",") else "."
        scores = table.columns[index].parse_numbers(decimal_mark).values
        invalid_rows = np.flatnonzero(~((scores >= 0) & (scores <= 1)))
        if len(invalid_rows):
            raise DataError(
                describe_invalid_cells(table, index, invalid_rows, "a score from 0 to 1")
            )
        return scores

    def _parse_predictions(self, mapping: ColumnMapping, scores: Floats) -> Ints:
        """Return the recorded class codes or, if the file has none, the argmax of `scores`."""
        index = self._find_column(_PREDICTION_COLUMN)
        if index < 0:
            logger.info("%s has no predictions, so the highest-scoring class is used.", self.name)
            return scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1)  # the last class wins ties
        distinct = self.table.columns[index].get_distinct()
        codes = [mapping.encode_label(text) for text in distinct.to_list()]
        predicted = distinct.map_values([-1 if code is None else code for code in codes], -1)
        invalid_rows = np.flatnonzero(predicted < 0)
        if len(invalid_rows):
            expected = f"one of {format_list(mapping.schema.classes)}"
            raise DataError(
                describe_invalid_cells(self.table, index, invalid_rows, expected),
                "If DATA's labels are in another column, pass --target; see also --positive.",
            )
        return predicted
