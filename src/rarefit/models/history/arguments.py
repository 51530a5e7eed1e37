"""Conversion of the Python arguments `history` and `related` to paths and tables."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from rarefit.data.table.table import Table
from rarefit.errors import UsageError
from rarefit.io.frames.containers import unwrap_container
from rarefit.io.frames.conversion import frame_to_table
from rarefit.io.reader import read_table


def name_tables(argument: Any, keyword: str) -> list[tuple[str, Any]]:
    """Return the name and the value of each path or data frame in `argument`.

    It is None, one of those, a list of them, or a dict of them by name.
    """
    if isinstance(argument, Mapping):
        items = [(str(name), value) for name, value in argument.items()]
    elif isinstance(argument, list | tuple):
        suffixes = [f"_{index + 1}" if index else "" for index in range(len(argument))]
        items = [(keyword + suffix, item) for suffix, item in zip(suffixes, argument, strict=True)]
    else:
        items = [] if argument is None else [(keyword, argument)]
    tables = []
    for name, value in items:
        rows = os.fspath(value) if isinstance(value, os.PathLike) else unwrap_container(value)
        if not isinstance(rows, str | pd.DataFrame) and getattr(rows, "ndim", 0) != 2:
            raise UsageError(
                f"{keyword} takes a data frame or a path, or a list or dict of them, not "
                f"{type(value).__name__}."
            )
        tables.append((name, rows))
    return tables


def convert_related_tables(related: Any, missing_tokens: tuple[str, ...] = ()) -> list[str | Table]:
    """Return each path in `related` as is, and each data frame as a table."""
    tables: list[str | Table] = []
    for name, rows in name_tables(related, "related"):
        if isinstance(rows, str):
            tables.append(rows)
            continue
        if isinstance(rows, pd.DataFrame):  # a lookup table is often indexed by its key
            levels = [level for level in rows.index.names if level and level not in rows.columns]
            rows = rows.reset_index(levels) if levels else rows
        table = frame_to_table(rows, missing_tokens, float32_as_decimal=True)
        tables.append(replace(table, source=name))
    return tables


def read_related_tables(related: Any) -> list[Table]:
    """Return each path or data frame in `related` as a table."""
    items = convert_related_tables(related)
    return [read_table(item) if isinstance(item, str) else item for item in items]
