"""Parquet's typed arrays must give the same events as their text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.column_mapping import encode_entity_keys
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import EventSource
from rarefit.io.reader import read_table
from rarefit.models.history.scanning import scan_events
from rarefit.models.history.sources import RowSource
from rarefit.preprocessing.history.encoding import encode_events

TIMES = pd.Series(pd.date_range("2024-03-20", periods=60, freq="30123456789us"))  # across DST


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.dt.floor("s").dt.as_unit("ns"),
        TIMES.dt.as_unit("ns") + pd.Timedelta(1, "ns"),
        TIMES.dt.date,
        TIMES.dt.floor("D"),
        TIMES.dt.tz_localize("UTC"),
        TIMES.dt.floor("ms").dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"),
    ],
)
def test_parquet_events_equal_csv_events(times, tmp_path):
    frame = pd.DataFrame({"time": times.mask(times.index == 7), "card": range(60)})
    frame["shop"] = ["A", " a", "007", "7", None, "b"] * 9 + list("bcdefA")
    frame["label"] = [0, 0, 1] * 20
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_parquet(tmp_path / "log.parquet", row_group_size=25)
    table = read_table(tmp_path / "log.csv")
    schema = infer_schema(table, ColumnOptions(target="label", feature=("time",)))
    fields = [
        replace(field, role="id") if field.name in ("card", "shop") else field
        for field in schema.columns
    ]
    source = EventSource("log", replace(schema, columns=tuple(fields)), "time", ("card", "shop"))
    expected = encode_events(table, source, is_training_table=True)
    row_source = RowSource("log", str(tmp_path / "log.parquet"))
    actual = scan_events(row_source, source, None, 1, 1).events
    np.testing.assert_array_equal(actual.times, expected.times)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    for index in 1, 2:
        keys = encode_entity_keys(table.columns[index], fields[index].to_entity_key())
        np.testing.assert_array_equal(actual.keys[table.names[index]], keys)
        np.testing.assert_array_equal(expected.keys[table.names[index]], keys)
