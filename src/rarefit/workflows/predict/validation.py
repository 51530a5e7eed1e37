"""Detection of the parsed rows that `--rejects` takes, because a cell is invalid for the model."""

from functools import partial

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.table.table import Table
from rarefit.models.model import Model
from rarefit.workflows.predict.rejects import drop_rows, find_causes_by_bisection


def find_invalid_cells(model: Model, table: Table, mapping: ColumnMapping) -> dict[int, str]:
    """Return the cause, by row index, for each row with an invalid number or date."""
    costs, history = model.pipeline.decision.costs, model.schema.history
    extra_columns = list(costs.column_names) if costs else []
    if history:
        extra_columns += [history.own.time_column, *history.own.value_columns]
    return mapping.find_invalid_rows(table, extra_columns)


def find_failing_rows(model: Model, table: Table, mapping: ColumnMapping) -> dict[int, str]:
    """Like `find_invalid_cells`, but also for the cells that are otherwise an error of the file.

    These are an ambiguous decimal mark and, if history features read them, an unknown label or an
    invalid time.
    """
    return find_causes_by_bisection(table, partial(_encode_rows, model, mapping))


def _encode_rows(model: Model, mapping: ColumnMapping, table: Table) -> dict[int, str]:
    """Return the causes of `find_invalid_cells`. Raise DataError if another row fails to encode."""
    causes = find_invalid_cells(model, table, mapping)
    table = drop_rows(table, causes)
    for field in mapping.schema.features:
        if field.is_below_thousand:
            mapping.encode_column(table, field)
    if history := model.schema.history:
        if history.own.schema.target and mapping.target_index is not None:
            mapping.encode_labels(table)
        if history.own.time_format:
            from rarefit.preprocessing.history.encoding import EventEncoder

            EventEncoder(history.own, table).encode_times(table)
    return causes
