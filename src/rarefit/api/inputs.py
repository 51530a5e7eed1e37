"""Validation and conversion of the arrays, data frames and parameters that estimators receive."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from rarefit.arrays import Array, Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Field, Schema
from rarefit.data.table.column import Column
from rarefit.data.table.dialect import MAX_CLASSES, Attribute
from rarefit.errors import DataError, RarefitError, UsageError
from rarefit.io.frames.containers import unwrap_container
from rarefit.io.frames.conversion import (
    frame_to_table,
    has_default_names,
    has_integer_names,
    is_float32,
    normalize_frame,
    widen_float32,
)
from rarefit.model_selection.entity_detection import encode_groups, encode_keys
from rarefit.models.batches import read_batch, resolve_integer_names
from rarefit.models.fast_path import encode_fast_path
from rarefit.models.history.sources import HistoryInputs
from rarefit.models.postprocessing.costs import MisclassificationCosts
from rarefit.models.row_batch import RowBatch
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.history.encoding import append_columns
from rarefit.training.loading import encode_labeled_table
from rarefit.training.training_set import LabeledTable

_DEFAULT_COLUMN_OPTIONS = ColumnOptions()
_NUMERIC_INFERRED_DTYPES = "boolean", "integer", "floating"
_OPTIONAL_FRACTION = Real | None, "a number from 0 to 1, or None"
# For each constructor parameter: its allowed types, and their description in an error.
_PARAMETER_TYPES: dict[str, tuple[Any, str]] = {
    "method": (str, 'a string, such as "smote+enn"'),
    "n_jobs": (Integral | None, "an integer or None"),
    "cost": (str | None, 'a string, such as "10:1", or None'),
    "capacity": (str | Real | None, 'a fraction, such as "2%" or 0.02, or None'),
    "label_delay": (
        str | Real | timedelta | np.timedelta64 | None,
        'a duration, such as "7d", a timedelta, a number or None',
    ),
    "min_recall": _OPTIONAL_FRACTION,
    "min_precision": _OPTIONAL_FRACTION,
}


@contextmanager
def wrap_validation_errors() -> Iterator[None]:
    """Raise the errors of scikit-learn's input validation as `DataError`, with their messages."""
    try:
        yield
    except RarefitError:
        raise
    except (ValueError, TypeError) as error:
        raise DataError(str(error)) from error


def validate_parameters(estimator: Any) -> None:
    """Reject constructor arguments of the wrong type. Their values are checked where used."""
    for name, (allowed_types, description) in _PARAMETER_TYPES.items():
        if name in vars(estimator):
            value = getattr(estimator, name)
            if not isinstance(value, allowed_types):
                raise UsageError(f"{name} must be {description}, not {value!r}.")


def validate_fit_input(
    estimator: Any,
    rows: Any,
    class_indices: Ints,
    classes: Sequence[str],
    groups: Any = None,
    column_options: ColumnOptions = _DEFAULT_COLUMN_OPTIONS,
    needs_table: bool = False,
    *,
    float32_as_decimal: bool = False,
) -> LabeledTable:
    """Validate and encode the training rows, and set `estimator.n_features_in_`.

    A numeric array skips schema inference, and all its columns are features, unless
    `column_options` or `needs_table` is set. `float32_as_decimal` applies to data frames only.
    """
    rows = _validate_rows(estimator, unwrap_container(rows), reset=True)
    group_codes = None if groups is None else _factorize_groups(groups)
    if any(len(array) != len(rows) for array in (class_indices, group_codes) if array is not None):
        raise DataError(f"X has {len(rows):,} rows, and y and any groups must have as many.")
    if _is_float_array(rows) and column_options == _DEFAULT_COLUMN_OPTIONS and not needs_table:
        names = [f"x{index}" for index in range(rows.shape[1])]
        schema = Schema.from_numeric_columns(names, classes)
        dataset = Dataset.from_arrays(rows, class_indices, schema.cardinalities)
        labeled = LabeledTable.from_dataset(dataset, schema)
    else:
        table = frame_to_table(rows, float32_as_decimal=float32_as_decimal)
        schema = infer_schema(table, column_options, classes=classes)
        labeled = encode_labeled_table(table, schema, class_indices, None, column_options.weight)
    float32_as_decimal &= isinstance(rows, pd.DataFrame)
    labeled = replace(
        labeled, schema=replace(labeled.schema, float32_as_decimal=float32_as_decimal)
    )
    if group_codes is None:
        return labeled
    return replace(labeled, dataset=replace(labeled.dataset, groups=encode_groups(group_codes)))


def append_label_column(labeled: LabeledTable, classes: Array, class_indices: Ints) -> LabeledTable:
    """Make the labels the table's last column, so that a history can have them under its name."""
    schema, table = labeled.schema, labeled.table
    assert table is not None
    if (name := schema.target) is None:
        name = "target"
        while name in table.names:
            name += "_"
        field = Field(name, "categorical", "target", schema.classes)
        schema = replace(schema, columns=(*schema.columns, field))
    cells = arrow_arrays.take_rows(arrow_arrays.from_strings(map(str, classes)), class_indices)
    table = append_columns(table, [name], [(Column(cells), Attribute("unknown"))])
    return replace(labeled, schema=schema, table=table)


@wrap_validation_errors()
def validate_sample_weight(sample_weight: Any, row_count: int) -> Floats:
    weights = check_array(sample_weight, dtype=np.float64, ensure_2d=False, copy=True)
    if weights.shape != (row_count,) or (weights < 0).any() or not weights.any():
        raise DataError(
            f"sample_weight needs {row_count:,} numbers, with no weight negative and not all zero."
        )
    return weights


def validate_predict_input(
    estimator: Any,
    rows: Any,
    schema: Schema,
    costs: MisclassificationCosts | None,
    history_inputs: HistoryInputs | None = None,
) -> RowBatch:
    """Validate and encode rows to score. The last two arguments are those of `read_batch`."""
    if schema.history:
        return read_batch(schema, to_named_frame(estimator, rows, schema), costs, history_inputs)
    is_positional = type(rows) is np.ndarray and not hasattr(estimator, "feature_names_in_")
    has_training_layout = is_positional and rows.shape[1:] == (estimator.n_features_in_,)
    if isinstance(rows, np.ndarray) and schema.float32_as_decimal and is_float32(rows.dtype):
        rows = widen_float32(rows)
    if has_training_layout and not costs and (batch := encode_fast_path(schema, rows)):
        return batch
    return read_batch(schema, _match_columns(estimator, rows, schema, allow_array=not costs), costs)


def to_named_frame(estimator: Any, rows: Any, schema: Schema) -> Any:
    """Return `rows` as a data frame with the training data's column names."""
    return _match_columns(estimator, rows, schema, allow_array=False)


@wrap_validation_errors()
def to_label_array(y: Any, *, warn: bool = False) -> Array:
    """Return `y` as a vector. Nullable integers and booleans keep their type, not float's."""
    if isinstance(y, pd.Series) and not y.hasnans:
        is_categorical = isinstance(y.dtype, pd.CategoricalDtype)
        y = y.to_numpy() if is_categorical or y.dtype.kind in "biu" else y
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=warn)
    if labels.dtype == object and infer_dtype(labels, skipna=False) in _NUMERIC_INFERRED_DTYPES:
        return np.array(labels.tolist())
    return labels


@wrap_validation_errors()
def encode_labels(labels: Array) -> tuple[Ints, Array]:
    """Return each label's index into the sorted classes, and those classes."""
    if labels.dtype.kind in "iu" and labels.size and (labels.min(), labels.max()) == (0, 1):
        return labels.astype(np.int64, copy=False), np.arange(2, dtype=labels.dtype)
    class_indices, classes = pd.factorize(labels, sort=True)
    if (class_indices < 0).any():
        raise DataError("Input y contains NaN or None.", "Drop the rows that have no label.")
    if len(classes) > MAX_CLASSES:
        raise DataError(f"y has {len(classes):,} classes; the maximum is {MAX_CLASSES:,}.")
    return class_indices, classes


def format_label_delay(label_delay: Any) -> str | None:
    """Return `label_delay` as the text that `--label-delay` takes."""
    if isinstance(label_delay, np.timedelta64):
        label_delay = pd.Timedelta(label_delay)
    if isinstance(label_delay, timedelta):
        return f"{math.ceil(label_delay.total_seconds())}s"
    return None if label_delay is None else str(label_delay)


@wrap_validation_errors()
def resolve_seed(random_state: Any) -> int:
    """Return `random_state` if it is an integer seed; otherwise draw a seed from it."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state < 2**32:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


@wrap_validation_errors()
def _factorize_groups(groups: Any) -> Floats:
    """Return a code for each group, and NaN for none. As with `--group`, 117 is also "117.0"."""
    codes, uniques = pd.factorize(column_or_1d(groups))
    if uniques.dtype.kind not in "OU":
        return np.where(codes < 0, np.nan, codes)
    table = frame_to_table(pd.DataFrame({"groups": list(map(str, uniques))}))
    return np.append(encode_keys(table, 0, np.arange(len(uniques))), np.nan)[codes]


def _match_columns(estimator: Any, rows: Any, schema: Schema, *, allow_array: bool) -> Any:
    """Match columns by name if `rows` and the training data both have names, else by position.

    Return a data frame or, with `allow_array`, a float array that needs no names.
    """
    rows = unwrap_container(rows)
    if isinstance(rows, pd.DataFrame):
        if has_integer_names(rows):
            rows = resolve_integer_names(schema, rows)
            if not has_default_names(rows):
                return rows
        elif hasattr(estimator, "feature_names_in_"):
            return rows
    rows = _validate_rows(estimator, rows, reset=False)
    fields = [field for field in schema.input_columns if field.role != "target"]
    is_all_numeric = all((field.kind, field.role) == ("numeric", "feature") for field in fields)
    if allow_array and is_all_numeric and _is_float_array(rows):
        return rows
    return pd.DataFrame(rows).set_axis([field.name for field in fields], axis=1)


@wrap_validation_errors()
def _validate_rows(estimator: Any, rows: Any, *, reset: bool) -> Any:
    """Return `rows` as a data frame or a matrix. `reset` is that of `validate_data`."""
    if isinstance(rows, pd.DataFrame):
        rows = normalize_frame(rows)
    elif not _is_valid_float_matrix(rows):
        if isinstance(rows, list | tuple) and np.asarray(rows).dtype.kind in "US":
            rows = np.array(rows, object)  # keeps None and NaN from becoming strings
        rows = check_array(rows, dtype=None, ensure_all_finite=False, estimator=estimator)
        if rows.dtype.kind in "biuf":
            rows = check_array(rows, dtype=np.float64, ensure_all_finite="allow-nan")
    validate_data(estimator, rows, reset=reset, skip_check_array=True)
    return rows


def _is_valid_float_matrix(rows: Any) -> bool:
    """Return whether the slower `check_array` would accept `rows` unchanged."""
    is_matrix = type(rows) is np.ndarray and rows.dtype == np.float64 and rows.ndim == 2
    return is_matrix and rows.size > 0 and not np.isinf(rows).any()


def _is_float_array(rows: Any) -> bool:
    return isinstance(rows, np.ndarray) and rows.dtype.kind == "f"
