"""The tables that `compare` writes: metrics by fold (-o) and predictions (--predictions)."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from rarefit.data.arrow_arrays import StringArray
from rarefit.data.table.arrow_types import DataType
from rarefit.io.cell_formatting import format_cells
from rarefit.io.formats import Format
from rarefit.io.output_columns import FLOAT, INTEGER, TEXT, OutputColumn, build_label_column
from rarefit.io.sinks import open_sink
from rarefit.metrics.names import METRICS
from rarefit.workflows.compare.experiment import Comparison
from rarefit.workflows.compare.preparation import PreparedProblem
from rarefit.workflows.compare.results import MethodResult

_KEY_COLUMNS = OutputColumn("dataset", is_generated=True), OutputColumn("method", is_generated=True)


def write_folds(comparison: Comparison, stream: BinaryIO, output_format: str) -> None:
    """Write a row per table, method and split, or a single row for a method that failed."""
    columns = [
        *_KEY_COLUMNS,
        OutputColumn("status"),
        *(OutputColumn(name, INTEGER) for name in ("repeat", "fold", "train_rows", "test_rows")),
        *(OutputColumn(name, FLOAT) for name in (*METRICS, "fit_seconds")),
    ]
    rows = []
    for result in comparison.results:
        keys = [result.problem.name, result.method]
        if result.failure:
            row = [*keys, result.failure.status]
            rows.append(row + [""] * (len(columns) - len(row)))
        for split, trial in zip(result.problem.splits, result.trials, strict=False):
            integers = split.repeat, split.fold, int(split.train.sum()), int(split.test.sum())
            values = (*integers, *(trial.metrics[name] for name in METRICS))
            cells = ["" if np.isnan(value) else str(value) for value in values]
            seconds = "" if np.isnan(trial.fit_seconds) else f"{trial.fit_seconds:.4f}"
            rows.append([*keys, "ok", *cells, seconds])
    with open_sink(stream, output_format, columns) as write_cells:
        write_cells([format_cells(column) for column in zip(*rows, strict=True)])


def write_predictions(
    comparison: Comparison,
    prepared_problems: Sequence[PreparedProblem],
    stream: BinaryIO,
    output_format: str,
) -> None:
    """Write a row per out-of-fold prediction, with every table's id and score columns."""
    id_names: dict[str, None] = {}  # dicts as ordered sets
    score_names: dict[str, int] = {}
    labels: dict[str, None] = {}
    for prepared in prepared_problems:
        id_names |= dict.fromkeys(prepared.id_table.names if prepared.id_table else ())
        score_names |= _get_score_columns(prepared.problem.labels)
        labels |= dict.fromkeys(prepared.problem.labels)
    leading_columns = [
        *_KEY_COLUMNS,
        *(OutputColumn(name, INTEGER) for name in ("repeat", "fold", "row")),
    ]
    trailing_columns = [
        *(build_label_column(name, tuple(labels)) for name in ("actual", "prediction")),
        *(OutputColumn(name, FLOAT) for name in score_names),
    ]
    reserved_names = {column.name for column in leading_columns + trailing_columns}
    id_columns = [
        OutputColumn(
            f"{name}_id" if name in reserved_names else name,
            _find_id_type(name, prepared_problems, output_format),
        )
        for name in id_names
    ]
    columns = [*leading_columns, *id_columns, *trailing_columns]
    with open_sink(stream, output_format, columns) as write_cells:
        for prepared, results in zip(prepared_problems, comparison.results_by_table, strict=True):
            for result in results:
                for cells in _format_splits(result, prepared, list(id_names), list(score_names)):
                    write_cells(cells)


def _find_id_type(
    name: str, prepared_problems: Sequence[PreparedProblem], output_format: str
) -> DataType:
    """Return the stored type of the id column `name` if all tables agree on one, else text."""
    types = {
        table.dialect.get_attribute(table.names.index(name)).arrow_type
        for prepared in prepared_problems
        if (table := prepared.id_table) and name in table.names
    }
    return TEXT if len(types) > 1 or None in types or output_format == Format.ARFF else types.pop()


def _format_splits(
    result: MethodResult, prepared: PreparedProblem, id_names: list[str], score_names: list[str]
) -> Iterator[list[StringArray]]:
    """Yield the output columns of each split. Columns that this table lacks are empty."""
    problem = prepared.problem
    score_columns = _get_score_columns(problem.labels)
    for predictions in result.get_predictions():
        split = predictions.split
        rows = np.flatnonzero(split.test[problem.test_offset :])
        constants = problem.name, result.method, str(split.repeat), str(split.fold), ""
        *key_cells, empty_cells = (
            format_cells(np.zeros(len(rows), int), [text]) for text in constants
        )
        score_cells = {
            name: format_cells(predictions.scores[:, code].copy())
            for name, code in score_columns.items()
        }
        id_cells = {}
        if prepared.id_table:
            ids = prepared.id_table.take(rows)
            id_cells = {name: ids.get_cells(index) for index, name in enumerate(ids.names)}
        yield [
            *key_cells,
            format_cells(prepared.row_indices[rows] + 1),
            *(id_cells.get(name, empty_cells) for name in id_names),
            format_cells(predictions.y, problem.labels),
            format_cells(predictions.predicted, problem.labels),
            *(score_cells.get(name, empty_cells) for name in score_names),
        ]


def _get_score_columns(labels: Sequence[str]) -> dict[str, int]:
    """Return the class code of each score column, by column name."""
    if len(labels) == 2:
        return {"score": 1}
    return {f"score_{label}": code for code, label in enumerate(labels)}
