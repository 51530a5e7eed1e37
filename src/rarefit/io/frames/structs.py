"""Struct and dict columns of a pandas frame, flattened as Parquet and JSON Lines files are."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rarefit.data import arrow_arrays


def flatten_structs(frame: Any, known_names: Collection[str] = ()) -> Any:
    """Replace each struct or dict column by one column per field, named like `address.city`.

    `known_names` are a model's columns. One of them is never flattened, and one that is nested in
    a dict column is missing in the rows whose dict lacks it.
    """
    dtypes = frame.dtypes.tolist()
    indices = [index for index, dtype in enumerate(dtypes) if _may_be_struct(dtype)]
    names = list(map(str, frame.columns))
    fields_by_index = {
        index: fields
        for index in indices
        if (fields := _split_column(names[index], frame.iloc[:, index], known_names))
    }
    if not fields_by_index:
        return frame
    columns: list[tuple[str, Any]] = []
    for index, name in enumerate(names):
        if index in fields_by_index:
            columns += _flatten_fields(fields_by_index[index], known_names)
        else:
            columns.append((name, frame.iloc[:, index]))
    flat = pd.concat([series.reset_index(drop=True) for _, series in columns], axis=1)
    return flat.set_axis([name for name, _ in columns], axis=1).set_axis(frame.index)


def restore_structs(flat: Any, original: Any, source_indices: Any) -> Any:
    """Invert `flatten_structs(original)` for `flat`, whose rows derive from `source_indices`."""
    leaves = (series for _, series in flat.items())

    def restore_column(series: Any) -> Any:
        fields = _split_column("", series, ())
        if not fields:
            return next(leaves)
        keys = [name.removeprefix(".") for name, _ in fields]
        children = [restore_column(child) for _, child in fields]
        is_null = series.isna().to_numpy()[source_indices]
        if series.dtype == object:
            cells = (child.astype(object).where(child.notna(), None) for child in children)
            records = [dict(zip(keys, row, strict=True)) for row in zip(*cells, strict=True)]
            return pd.Series(records, dtype=object).where(~is_null, None)
        arrays = [arrow_arrays.combine_chunks(pa.array(child)) for child in children]
        struct = pa.StructArray.from_arrays(arrays, keys, mask=pa.array(is_null))
        return _to_series(struct).astype(series.dtype)

    columns = [restore_column(series) for _, series in original.items()]
    return pd.concat(columns, axis=1).set_axis(original.columns, axis=1)


def _flatten_fields(
    fields: list[tuple[str, Any]], known_names: Collection[str]
) -> Iterator[tuple[str, Any]]:
    for name, series in fields:
        children = _split_column(name, series, known_names)
        yield from _flatten_fields(children, known_names) if children else [(name, series)]


def _may_be_struct(dtype: Any) -> bool:
    if isinstance(dtype, pd.ArrowDtype):
        return bool(pa.types.is_struct(dtype.pyarrow_dtype) or dtype.pyarrow_dtype == pa.null())
    return isinstance(dtype, np.dtype) and dtype.kind == "O"


def _split_column(name: str, series: Any, known_names: Collection[str]) -> list[tuple[str, Any]]:
    """Return the name and values of each direct field, or [] if `series` is not a struct."""
    if name in known_names or not _may_be_struct(series.dtype):
        return []
    if series.dtype != object and series.dtype.pyarrow_dtype != pa.null():
        array = arrow_arrays.combine_chunks(pa.array(series))
        fields = zip(array.type, array.flatten(), strict=True)
        return [(f"{name}.{field.name}", _to_series(child)) for field, child in fields]
    cells = series.to_numpy(object)
    if not all(isinstance(cell, dict) or pd.isna(cell) is True for cell in cells):
        return []
    records = [cell if isinstance(cell, dict) else {} for cell in cells]
    keys = {str(key): key for record in records for key in record}
    for known_name in known_names:
        path = known_name.removeprefix(f"{name}.")
        if path != known_name and path not in keys:
            keys.setdefault(key := path.partition(".")[0], key)
    return [
        (f"{name}.{text}", _build_series([record.get(key) for record in records]))
        for text, key in keys.items()
    ]


def _to_series(array: Any) -> Any:
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


def _build_series(values: list[Any]) -> Any:
    """Infer a dtype. Integers get a nullable one, because float64 would round long ids."""
    series = pd.Series(values, dtype=object)
    inferred_type = pd.api.types.infer_dtype(series)
    if inferred_type == "integer":
        return series.convert_dtypes()
    return series.infer_objects() if inferred_type in ("floating", "string") else series
