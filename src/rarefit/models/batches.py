"""A Python caller's rows as a `RowBatch`, read and checked as `rarefit predict` does a file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.parsers.text import resolve_column_index
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Schema
from rarefit.data.table.table import Table
from rarefit.errors import DataError
from rarefit.io.frames.conversion import (
    frame_to_table,
    has_default_names,
    has_integer_names,
    is_float32,
    widen_float32,
)
from rarefit.messages import format_list
from rarefit.models import monitoring
from rarefit.models.drift import DriftReference, count_missing
from rarefit.models.fast_path import encode_fast_path
from rarefit.models.history.sources import HistoryInputs, check_inputs
from rarefit.models.pipeline import InferencePipeline
from rarefit.models.postprocessing.costs import MisclassificationCosts
from rarefit.models.row_batch import RowBatch

type ColumnNames = str | int | Sequence[str | int] | None

_FLOAT32_SIGNIFICAND_BITS = 24


class EncodedTable(NamedTuple):
    table: Table  # with the derived features
    mapping: ColumnMapping
    batch: RowBatch


def parse_column_names(names: ColumnNames) -> tuple[str, ...]:
    """Return one or several column references as the command line would receive them."""
    return () if names is None else tuple(map(str, np.atleast_1d(np.asarray(names, object))))


def build_history_inputs(
    schema: Schema, history: Any, related: Any, allow_blank: ColumnNames
) -> HistoryInputs | None:
    """Convert and check the arguments of a scoring method. Return None if the model needs none."""
    if schema.history is None and history is None and related is None:
        return None
    from rarefit.models.history.arguments import convert_related_tables, name_tables

    inputs = HistoryInputs(
        history=[
            rows if isinstance(rows, str) else replace(convert_to_table(schema, rows), source=name)
            for name, rows in name_tables(history, "history")
        ],
        related=convert_related_tables(related, schema.missing_tokens),
        exempt_columns=resolve_column_names(schema, allow_blank),
    )
    if schema.history is None:
        check_inputs(schema, inputs)  # warns that they are not used
        return None
    return inputs


def read_batch(
    schema: Schema,
    rows: Any,
    costs: MisclassificationCosts | None = None,
    inputs: HistoryInputs | None = None,
) -> RowBatch:
    """Read a data frame like a file, and an array like a file without a header.

    Per-row costs are read only if `costs` is passed. `inputs` is from `build_history_inputs`.
    """
    if costs is None and schema.history is None and (batch := encode_fast_path(schema, rows)):
        if schema.float32_as_decimal:
            return RowBatch(_widen_features(schema, rows, batch.raw), batch.texts)
        return batch
    return encode_table(schema, rows, costs, inputs).batch


def encode_table(
    schema: Schema,
    rows: Any,
    costs: MisclassificationCosts | None = None,
    inputs: HistoryInputs | None = None,
) -> EncodedTable:
    """Like `read_batch`, without the fast path, so that the cells are available too."""
    table = build_scoring_table(schema, rows, inputs)
    mapping = ColumnMapping(schema, table)
    batch = RowBatch.from_table(mapping, table, costs)
    mapping.log_warnings()
    return EncodedTable(table, mapping, batch)


def build_scoring_table(schema: Schema, rows: Any, inputs: HistoryInputs | None) -> Table:
    """Convert `rows` to a table, and append the derived features of `schema`."""
    table = convert_to_table(schema, rows)
    if schema.history is None:
        return table
    from rarefit.models.history.features import append_history_features

    return append_history_features(schema, table, inputs or HistoryInputs())


def attach_labels(schema: Schema, rows: Any, labels: Any) -> Any:
    """Add `labels` to a data frame as its target column, if history features use that column."""
    if not (target := schema.history and schema.history.own.schema.target):
        return rows
    import pandas as pd

    from rarefit.io.frames.containers import unwrap_container

    rows, labels = unwrap_container(rows), np.ravel(labels)
    if not isinstance(rows, pd.DataFrame) or has_integer_names(rows) or len(labels) != len(rows):
        return rows
    return rows if target in rows.columns else rows.assign(**{target: labels})


def convert_to_table(schema: Schema, rows: Any) -> Table:
    """Convert `rows` to a table whose column names can be matched with those of `schema`."""
    import pandas as pd

    from rarefit.io.frames.containers import unwrap_container

    schema = schema.input_schema
    rows, names = unwrap_container(rows), dict.fromkeys(field.name for field in schema.columns)
    if isinstance(rows, pd.DataFrame):
        rows = resolve_integer_names(schema, rows)
        # A Parquet file stores a named index as a column, and pandas moves it back to the index.
        index_names = [
            name for name in rows.index.names if name in names and name not in rows.columns
        ]
        if index_names and not has_default_names(rows):
            rows = rows.reset_index(index_names)
    return frame_to_table(
        rows, schema.missing_tokens, names, float32_as_decimal=schema.float32_as_decimal
    )


def resolve_integer_names(schema: Schema, frame: Any) -> Any:
    """Replace integer column names by the names in `schema` that they refer to.

    pandas' default names, 0 to n - 1, are left to be matched by position unless the training
    columns had such names too. If the training columns had no names, `k` is the one at index `k`.
    """
    if not has_integer_names(frame):
        return frame
    schema = schema.input_schema
    schema_names = [field.name for field in schema.columns]
    required_names = {field.name for field in schema.required_features}
    frame_names = list(map(str, frame.columns))
    if has_default_names(frame):
        present_names = set(frame_names)
        is_reordered = any(
            name in present_names and name != str(index)
            for index, name in enumerate(get_input_names(schema))
        )
        matches_by_name = is_reordered or present_names >= required_names
        return frame.set_axis(frame_names, axis=1) if matches_by_name else frame
    if not schema.header or all(name == f"x{index}" for index, name in enumerate(schema_names)):
        names_by_index = {str(index): name for index, name in enumerate(schema_names)}
        frame_names = [names_by_index.get(name, name) for name in frame_names]
        absent_names = required_names - set(frame_names)
        absent_indices = [index for index, name in names_by_index.items() if name in absent_names]
        if absent_indices:
            raise DataError(
                "the training columns had no names, so an integer column name is an index from 0, "
                f"and the data frame lacks {format_list(absent_indices)}.",
                "To match its columns by position, pass frame.to_numpy().",
            )
    return frame.set_axis(frame_names, axis=1)


def get_input_names(schema: Schema) -> list[str]:
    """Return the names of the training table's columns, except the target."""
    return [field.name for field in schema.input_columns if field.role != "target"]


def check_batch(
    schema: Schema,
    pipeline: InferencePipeline,
    batch: RowBatch,
    allow_blank: ColumnNames,
    get_statistics: Callable[[], tuple[DriftReference, Floats]],
) -> None:
    """Run the command line's checks for missing columns and unknown entities on `batch`.

    `get_statistics` returns the drift reference and the feature importances. It is called only if
    some column is mostly missing, since a `Classifier` computes them on first use.
    """
    raw, row_count = batch.raw, len(batch.raw)
    exempt_columns = resolve_column_names(schema, allow_blank)
    missing_cost_counts = (0, 0) if batch.costs is None else np.isnan(batch.costs).sum(axis=0)
    has_missing_costs = any(missing_cost_counts)
    if row_count < monitoring.MIN_CHECKED_ROWS and not has_missing_costs:
        return
    if (entity_effects := pipeline.entity_effects) and batch.has_entity_key:
        _, is_known = entity_effects.find_entities(raw)
        monitoring.check_entity_coverage(schema, entity_effects, int(is_known.sum()), row_count)
    if not (has_missing_costs or any(schema.cardinalities) or np.isnan(raw.min())):
        return
    missing_counts = count_missing(raw, np.array(schema.cardinalities))
    if has_missing_costs or 2 * missing_counts.sum(axis=0).max() >= row_count:
        reference, importances = get_statistics()
        monitoring.check_missing_columns(
            schema,
            reference,
            importances,
            missing_counts,
            row_count,
            exempt_columns,
            pipeline.decision.costs,
            missing_cost_counts,
        )


def _widen_features(schema: Schema, rows: Any, raw: Floats) -> Floats:
    """Apply `widen_float32` to the features in `raw` that were float32 in `rows`."""
    if isinstance(rows, np.ndarray):
        return widen_float32(raw) if is_float32(rows.dtype) else raw
    # Listing a frame's dtypes takes a fifth as long as scoring one row, so rule it out first.
    if len(raw) == 1 and not any(map(_is_float32_fraction, raw[0].tolist())):
        return raw
    dtypes = zip(rows.columns.tolist(), rows.dtypes.tolist(), strict=True)
    names = {name for name, dtype in dtypes if is_float32(dtype)}
    mask = np.array([field.kind == "numeric" and field.name in names for field in schema.features])
    if mask.any():
        raw = raw.copy()  # it may be a view of the frame
        raw[:, mask] = widen_float32(raw[:, mask])
    return raw


def _is_float32_fraction(value: float) -> bool:
    """Return whether `value` is not an integer and fits in the significand of a float32."""
    if value.is_integer():
        return False
    return (math.frexp(value)[0] * 2**_FLOAT32_SIGNIFICAND_BITS).is_integer()


def resolve_column_names(schema: Schema, references: ColumnNames) -> set[str]:
    """Resolve names, and positions that count from 1 among the non-target training columns."""
    if references is None:
        return set()
    names = get_input_names(schema)
    # With history, the target and the derived features are checked too.
    other_names = {field.name for field in schema.columns} if schema.history else set()
    return {
        reference
        if reference in other_names
        else names[resolve_column_index(reference, names, "the model, for allow_blank")]
        for reference in parse_column_names(references)
    }
