"""Conversion of date columns to pandas values that keep their time zone."""

from typing import Any

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.parsers.zones import (
    DATE_ONLY,
    NAIVE,
    UNIX,
    UTC,
    add_hours,
    get_offset,
    get_offsets_at_local_time,
)
from rarefit.data.table.table import Table
from rarefit.io.format_conversion import convert_to_datetime64


def to_pandas_dates(table: Table, index: int, days: Floats) -> Any:
    """Convert column `index`, parsed as `days` since 1970. Unix times stay numbers.

    Return None if no pandas dtype can hold the column's time zones.
    """
    column, attribute = table.columns[index], table.dialect.get_attribute(index)
    labels = column.get_zones(attribute.pattern).find_used_labels()
    if UNIX in labels:
        numbers = column.parse_numbers().values
        return numbers if (numbers % 1 != 0).any() else numbers.astype(np.int64)
    if labels <= {DATE_ONLY, NAIVE}:
        return convert_to_datetime64(days)
    label, *other_labels = labels
    timezone = getattr(attribute.arrow_type, "tz", None)
    if not (timezone or other_labels) and (label == UTC or label[0] in "+-"):
        timezone = "UTC" if label == UTC else label
    return _convert_from_utc(days, timezone) if timezone else None


def localize_dates(table: Table, index: int, days: Floats) -> Any:
    """Convert column `index` to `table.dialect.timezone`, in which naive timestamps are read."""
    timezone = table.dialect.timezone or "UTC"
    zones = table.columns[index].get_zones(table.dialect.get_attribute(index).pattern)
    if (labels := zones.find_used_labels()) <= {DATE_ONLY}:
        return to_pandas_dates(table, index, days)
    is_naive = zones.select_cells([label for label in labels if get_offset(label, labels) is None])
    local_days = add_hours(days, zones.get_offsets())
    utc_days = np.where(
        is_naive, add_hours(local_days, -get_offsets_at_local_time(local_days, timezone)), days
    )
    return _convert_from_utc(utc_days, timezone)


def _convert_from_utc(days: Floats, timezone: str) -> Any:
    import pandas as pd

    return pd.Series(convert_to_datetime64(days)).dt.tz_localize("UTC").dt.tz_convert(timezone)
