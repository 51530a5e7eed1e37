"""A saved model as a candidate, evaluated unchanged on the rows that it was not trained on."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError, GateError
from rarefit.messages import format_count, format_list, quote_value
from rarefit.models import bundle
from rarefit.models.history.sources import HistoryInputs
from rarefit.models.model import Model, load
from rarefit.models.row_batch import RowBatch
from rarefit.training.auxiliary_columns import find_weight_column
from rarefit.workflows.compare.candidates import MODEL_KIND, CandidatePredictions
from rarefit.workflows.compare.history import append_derived_columns

logger = logging.getLogger(__name__)

# From this duplicate rate in the training rows, an equal row may be a different observation.
_HIGH_DUPLICATE_RATE = 0.01


def is_model_path(argument: str) -> bool:
    """Return whether the `argument` of -m is a model file rather than a method name."""
    if argument.lower().removesuffix(".gz").endswith(".joblib") or os.sep in argument:
        return True
    return os.path.isfile(argument) and bundle.is_pickle(argument)


@dataclass(frozen=True, eq=False)
class SavedModel:
    """Implements `Candidate`."""

    name: str
    model: Model

    @classmethod
    def from_path(cls, path: str) -> Self:
        return cls(path, load(path))

    def suggest_options(self, table: Table, column_options: ColumnOptions) -> ColumnOptions:
        """Default the target, the weight column and the positive class to the model's."""
        mapping = self.map_columns(table)
        target, weight = column_options.target, column_options.weight
        if target is None and mapping.target_index is not None:
            target = table.names[mapping.target_index]
        if weight is None and (index := find_weight_column(self.model, mapping, table)) is not None:
            weight = table.names[index]
            logger.info("Rows are weighted by %s, as in %s.", quote_value(weight), self.name)
        positive = column_options.positive or self.model.schema.positive
        return replace(column_options, target=target, weight=weight, positive=positive)

    def map_columns(self, table: Table) -> ColumnMapping:
        try:
            return ColumnMapping(self.model.schema.input_schema, table)
        except DataError as error:
            raise DataError(f"{self.name}: {error.message}", error.hint) from error

    def get_predictions(
        self,
        table: Table,
        schema: Schema,
        labels: Ints,
        column_options: ColumnOptions,
        history_inputs: HistoryInputs,
    ) -> CandidatePredictions:
        mapping, pipeline = self.map_columns(table), self.model.pipeline
        if self.model.schema.history:
            table = self._append_history_features(table, column_options, history_inputs)
            mapping = ColumnMapping(self.model.schema, table)
        model_codes = self._map_class_codes(mapping, schema)
        batch = RowBatch.from_table(mapping, table, pipeline.decision.costs)
        mapping.log_warnings()
        scores, predicted = pipeline.predict_batch(batch)
        is_trained_on, is_unchecked = self._find_training_rows(
            batch.raw[:, : len(self.model.schema.input_schema.required_features)],
            np.where(labels < 0, -1, model_codes[labels]),
        )
        trained_count, unchecked_count = int(is_trained_on.sum()), int(is_unchecked.sum())
        trained_rows = format_count(trained_count, "row")
        if trained_count:
            message = f"Not evaluated: {trained_rows} that {self.name} was trained on"
            if unchecked_count:
                message += f", and {unchecked_count:,} more that it may have been"
            logger.warning("%s.", message)
        return CandidatePredictions(
            name=self.name,
            kind=MODEL_KIND,
            scores=scores[:, model_codes],
            predicted=np.argsort(model_codes)[predicted],
            is_eligible=~is_trained_on & ~is_unchecked,
            ineligible_reason=f"it was trained on {trained_rows} of this table",
            row_counts={"trained_on": trained_count, "unchecked": unchecked_count},
        )

    def _append_history_features(
        self, table: Table, column_options: ColumnOptions, history_inputs: HistoryInputs
    ) -> Table:
        if column_options.target is not None and self.map_columns(table).target_index is None:
            target_index = table.resolve_index(column_options.target)
            history_inputs = replace(history_inputs, target_index=target_index)
        try:
            return append_derived_columns(self.model.schema, table, history_inputs)
        except GateError as error:
            raise GateError(f"{self.name}: {error.message}", error.hint) from error

    def _map_class_codes(self, mapping: ColumnMapping, schema: Schema) -> Ints:
        """Return the model's class code for each class of the table's `schema`."""
        codes = [mapping.encode_label(label) for label in schema.classes]
        model_classes = mapping.schema.classes
        if len(codes) != len(model_classes) or set(codes) != set(range(len(model_classes))):
            raise DataError(
                f"{self.name} has the classes {format_list(model_classes)}, not "
                f"{format_list(schema.classes)}.",
                "Only models of the same classes can be compared; see --target and --positive.",
            )
        return np.array(codes)

    def _find_training_rows(self, features: Floats, labels: Ints) -> tuple[Bools, Bools]:
        """Return masks of the rows that the model was trained on, and that it may have been.

        The second mask is empty unless more rows match the fingerprints than chance explains.
        """
        fingerprints, no_rows = self.model.metadata.fingerprints, np.zeros(len(features), np.bool_)
        if fingerprints is None:
            logger.warning(
                "%s is too old to identify its training rows. If any are in this table, its "
                "metrics are overestimated.",
                self.name,
            )
            return no_rows, no_rows
        is_checked, is_match = fingerprints.match_rows(features, labels)
        if fingerprints.exceeds_chance(fingerprints.count_matches(features, labels)):
            is_unchecked = ~is_checked if fingerprints.coverage == 1 else ~is_match
            return is_match, is_unchecked & (labels >= 0)
        duplicate_limit = _HIGH_DUPLICATE_RATE * fingerprints.class_counts.sum()
        has_few_duplicates = fingerprints.duplicate_counts.sum() < duplicate_limit
        return is_match if has_few_duplicates else no_rows, no_rows
