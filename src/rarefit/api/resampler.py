"""Any rarefit sampler, with the interface that imbalanced-learn's pipelines expect."""

from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rarefit.api.inputs import (
    encode_labels,
    resolve_seed,
    to_label_array,
    validate_fit_input,
    validate_parameters,
)
from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data.schema.schema import Schema
from rarefit.data.table.dialect import MAX_CLASSES
from rarefit.engine.methods.sampler_spec import parse_samplers
from rarefit.engine.samplers.base import chain_samplers
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.errors import DataError
from rarefit.io.frames.containers import restore_container, take_labels, unwrap_container
from rarefit.io.frames.conversion import frame_to_table
from rarefit.io.frames.structs import flatten_structs, restore_structs
from rarefit.io.synthetic.constraints import enforce_constraints
from rarefit.io.synthetic.rows import SyntheticRows
from rarefit.models.python_errors import render_options_as_keywords
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config
from rarefit.runtime.seeds import derive_seed
from rarefit.training.fitting import warn_if_slow


class Resampler(BaseEstimator):  # type: ignore[misc]
    """Resamples an array or a data frame as `rarefit resample` does a file.

    `method` is a sampler or a chain of samplers, in the syntax of `--method`. After fitting,
    `sample_indices_` has the index of the input row that each output row is or derives from, and
    `synthetic_` is a mask of the synthetic rows.
    """

    def __init__(
        self,
        method: str = "smote",
        random_state: Any = 0,
        n_jobs: int | None = None,
        *,
        ratio: float | None = None,
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.ratio = ratio

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.fit_resample(X, y, groups)
        return self

    @render_options_as_keywords({"method", "ratio"})
    def fit_resample(self, X: Any, y: Any, groups: Any = None) -> tuple[Any, Any]:
        """Return the retained rows followed by the new ones, in the input's container and dtypes.

        Rows with the same value in `groups` stay on one side of `anneal`'s validation split.
        """
        validate_parameters(self)
        rows = unwrap_container(X)
        spec, seed = parse_samplers(self.method, self.ratio), resolve_seed(self.random_state)
        labels = to_label_array(y)
        class_indices, classes = _encode_classes(labels)
        with use_parallel_config(ParallelConfig(self.n_jobs)):
            labeled = validate_fit_input(self, rows, class_indices, classes, groups)
            dataset = labeled.dataset
            warn_if_slow(spec, dataset)
            plan = chain_samplers(spec.samplers, dataset, spec.learner, seed)
            self.sample_indices_, self.synthetic_ = plan.row_indices, _build_synthetic_mask(plan)
            synthesis_seed = derive_seed(seed, len(spec.samplers))
            resampled = _apply_plan(rows, labeled.schema, dataset.x.raw, plan, synthesis_seed)
        resampled_y = take_labels(y, self.sample_indices_)
        if resampled_y is None:
            resampled_y = labels[self.sample_indices_]
        return restore_container(resampled, X), resampled_y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        tags.input_tags.sparse = True
        return tags


def _encode_classes(labels: Array) -> tuple[Ints, list[str]]:
    """Encode `labels` as for a file: sorted, except that the rarer of two classes is second."""
    class_indices, classes = encode_labels(labels)
    if len(classes) < 2:
        raise DataError(f"y must have from 2 to {MAX_CLASSES:,} classes, not {len(classes)}.")
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
        raise DataError("y is continuous, and a sampler needs classes.")
    if len(classes) == 2 and 2 * np.count_nonzero(class_indices) > len(class_indices):
        class_indices, classes = 1 - class_indices, classes[::-1]
    return class_indices, [str(label) for label in classes]


def _build_synthetic_mask(plan: SamplingPlan) -> Bools:
    """Return a mask of the synthetic rows among all output rows."""
    return np.concatenate([np.zeros(len(plan.kept_indices), bool), plan.is_synthetic])


def _apply_plan(rows: Any, schema: Schema, raw: Floats, plan: SamplingPlan, seed: int) -> Any:
    """Resample `rows`, a data frame or an array, whose encoding is `raw`."""
    has_synthetic_rows = len(plan.values) > 0
    if isinstance(rows, pd.DataFrame):
        flattened = flatten_structs(rows) if has_synthetic_rows else rows
        frame = _resample_frame(flattened, schema, raw, plan, seed)
        return frame if flattened is rows else restore_structs(frame, rows, plan.row_indices)
    if (array := np.asarray(rows)).dtype.kind not in "biuf":
        frame = pd.DataFrame(np.array(rows, object))
        return _resample_frame(frame, schema, raw, plan, seed).to_numpy(object)
    if has_synthetic_rows:
        source_indices = plan.source_indices[plan.is_synthetic]
        enforce_constraints(plan.values, raw, source_indices, np.ones(raw.shape[1], bool), seed)
    if array.dtype == np.float64:
        return plan.build_matrix(raw)
    resampled = array[plan.row_indices]
    if has_synthetic_rows:
        resampled[_build_synthetic_mask(plan)] = plan.values
    return resampled


def _resample_frame(frame: Any, schema: Schema, raw: Floats, plan: SamplingPlan, seed: int) -> Any:
    """Resample `frame` column by column, preserving its dtypes."""
    row_indices, is_synthetic = plan.row_indices, _build_synthetic_mask(plan)
    if not len(plan.values):
        return frame.take(row_indices).reset_index(drop=True)
    source_indices = plan.source_indices[plan.is_synthetic]
    synthetic_rows = SyntheticRows(
        frame_to_table(frame), schema, np.arange(len(frame)), raw, source_indices, plan.values, seed
    )
    columns = []
    for index, field in enumerate(schema.columns):
        original, indices = frame.iloc[:, index], row_indices
        is_copied_from_donor = field.name in synthetic_rows.donor_indices
        if is_copied_from_donor:
            indices = row_indices.copy()
            indices[is_synthetic] = synthetic_rows.donor_indices[field.name]
        column = original.take(indices).reset_index(drop=True)
        is_sparse = isinstance(column.dtype, pd.SparseDtype)
        column = column.sparse.to_dense() if is_sparse else column
        if field.role == "id":
            # Masking a plain integer column would make it float, which cannot hold long ids.
            column = column.convert_dtypes() if column.dtype.kind in "iu" else column
            column = column.mask(is_synthetic)
        elif field.role == "feature" and field.kind == "numeric" and not is_copied_from_donor:
            values = synthetic_rows.values[:, synthetic_rows.feature_indices[field.name]]
            has_value = ~np.isnan(values)
            if (inferred_dtype := pd.api.types.infer_dtype(original)) in ("string", "decimal"):
                cells = synthetic_rows.format_cells(index, slice(None))
                values = np.array(cells.to_pylist(), object)
                if inferred_dtype == "decimal":
                    values[has_value] = list(map(Decimal, values[has_value]))
            is_replaced = is_synthetic.copy()
            is_replaced[is_synthetic] = has_value
            array = column.array.copy()
            array[is_replaced] = pd.array(values[has_value], column.dtype)
            column = pd.Series(array, dtype=column.dtype, copy=False)
        columns.append(
            column.astype(original.dtype) if is_sparse and field.role != "id" else column
        )
    return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)
