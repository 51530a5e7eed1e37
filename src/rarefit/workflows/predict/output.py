"""Formatting of scored rows as the columns that `predict` writes."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from rarefit.arrays import Floats
from rarefit.data.arrow_arrays import StringArray, from_strings
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.table import arrow_types
from rarefit.data.table.dialect import Dialect
from rarefit.io.cell_formatting import format_cells
from rarefit.io.formats import FORMATS, Format
from rarefit.io.output_columns import FLOAT, INTEGER, TEXT, OutputColumn, build_label_column
from rarefit.models.explain.reasons import REASON_COLUMNS, Explainer
from rarefit.models.model import Model
from rarefit.models.postprocessing.rounding import SCORE_DECIMALS
from rarefit.models.row_batch import Predictions
from rarefit.workflows.predict.stream import ScoredBatch


class PredictionFormatter:
    """Formats the row number or ids, the `keep` columns, the prediction, scores and reasons."""

    def __init__(
        self,
        model: Model,
        mapping: ColumnMapping,
        dialect: Dialect,
        keep: Sequence[str],
        output_format: str,
        *,
        add_row_numbers: bool,
        explainer: Explainer | None,
        reserved_names: Collection[str] = (),
    ) -> None:
        self._reserved_names = reserved_names  # which a copied column must not have
        self._model, self._mapping, self._explainer = model, mapping, explainer
        self._has_row_numbers = add_row_numbers and all(
            dialect.get_attribute(index).arrow_type == pa.null()
            for index in mapping.passthrough_indices
        )
        self.copied_indices = list(
            dict.fromkeys([*mapping.passthrough_indices, *map(mapping.resolve_index, keep)])
        )
        # Numeric features that the input has as text are parsed, if the output format has types.
        self._parsed_fields = {
            index: field
            for index, field in zip(mapping.feature_indices, model.schema.features, strict=True)
            if output_format != Format.CSV
            and field.kind == "numeric"
            and not field.has_ranges
            and index in self.copied_indices
            and not _has_numeric_type(dialect, index)
        }
        self.output_columns = self._build_output_columns(dialect, output_format)

    def format_batch(self, batch: ScoredBatch) -> list[StringArray]:
        """Return the cells of each of `output_columns`."""
        classes = self._model.schema.classes
        scores = list_written_scores(self._model, batch.scores, batch.costs)
        columns = [format_cells(batch.row_numbers)] if self._has_row_numbers else []
        columns += [self._copy_column(batch, index) for index in self.copied_indices]
        columns.append(format_cells(batch.predicted, classes))
        columns += [format_cells(values, decimal_places=SCORE_DECIMALS) for values in scores]
        if self._explainer:
            predictions = Predictions(batch.scores, batch.predicted)
            reasons = self._explainer.explain_table(
                self._mapping, batch.table, batch.raw, predictions
            )
            columns += map(from_strings, reasons)
        return columns

    def _build_output_columns(self, dialect: Dialect, output_format: str) -> list[OutputColumn]:
        classes = self._model.schema.classes
        score_names = ["score"] if len(classes) == 2 else [f"score_{label}" for label in classes]
        if self._model.pipeline.decision.costs:
            score_names.append("threshold")
        reason_names = REASON_COLUMNS if self._explainer else ()
        row_number_names = ["row"] if self._has_row_numbers else []
        reserved_names = {*row_number_names, "prediction", *score_names, *reason_names}
        reserved_names.update(self._reserved_names)

        columns = [OutputColumn(name, INTEGER) for name in row_number_names]
        for index in self.copied_indices:
            name = self._mapping.get_column_name(index)
            name = f"input_{name}" if name in reserved_names else name
            columns.append(OutputColumn(name, self._choose_type(index, dialect, output_format)))
        columns.append(build_label_column("prediction", classes))
        columns += [OutputColumn(name, FLOAT) for name in score_names]
        return columns + [OutputColumn(name, is_generated=True) for name in reason_names]

    def _choose_type(
        self, index: int, dialect: Dialect, output_format: str
    ) -> arrow_types.DataType:
        """Return the output type of the copied column `index`."""
        if index in self._parsed_fields:
            return FLOAT
        input_type = dialect.get_attribute(index).arrow_type
        is_passthrough = index in self._mapping.passthrough_indices
        if input_type == pa.null() and output_format == Format.JSONL:  # later rows may have values
            fields = (field for field in self._model.schema.columns if field.kind == "numeric")
            names = (field.name for field in fields if self._mapping.has_column(field.name))
            return FLOAT if index in map(self._mapping.get_index, names) else TEXT
        if input_type in (None, pa.null()) or (output_format == Format.ARFF and is_passthrough):
            return TEXT
        # Unless the input's types are fixed, an integer column may have fractions in later rows.
        is_type_fixed = FORMATS[dialect.format].has_fixed_types or is_passthrough
        return FLOAT if input_type == INTEGER and not is_type_fixed else input_type

    def _copy_column(self, batch: ScoredBatch, index: int) -> StringArray:
        if index in self._parsed_fields:
            values = self._mapping.encode_column(batch.table, self._parsed_fields[index])
            return arrow_types.format_numbers(values)
        return batch.table.get_cells(index)


def list_written_scores(model: Model, scores: Floats, row_costs: Floats | None) -> list[Floats]:
    """Return the score columns of the output and, with per-row costs, the thresholds."""
    columns = list(scores.T[1:] if scores.shape[1] == 2 else scores.T)
    if (costs := model.pipeline.decision.costs) and row_costs is not None:
        columns.append(costs.compute_thresholds(row_costs))
    return columns


def _has_numeric_type(dialect: Dialect, index: int) -> bool:
    arrow_type = dialect.get_attribute(index).arrow_type
    return arrow_type is not None and arrow_types.is_number(arrow_type)
