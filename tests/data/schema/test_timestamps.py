"""Time zones, times of day and Unix times, in training and in scoring."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rarefit.data import arrow_arrays
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.type_inference import infer_column_types, parse_column
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.errors import DataError, UsageError
from rarefit.io.formats import FORMATS
from rarefit.io.frames.conversion import frame_to_table, table_to_frame
from rarefit.io.options import ReadOptions
from rarefit.preprocessing.dates import fit_date_features

TIMES = pd.Timestamp("2025-01-01 00:07") + pd.to_timedelta(np.arange(200) * 1531, "min")
SECONDS = TIMES.as_unit("s").astype("int64").to_numpy()


def build_table(cells, name="placed", format="csv", timezone=None):
    dialect = Dialect(format=format, timezone=timezone, traits=FORMATS[format].traits)
    return Table.from_cells("t.csv", [name], [arrow_arrays.from_strings(map(str, cells))], dialect)


def format_times(suffix="", times=TIMES):
    return [f"{time}{suffix}" for time in times]


def fit_schema(table):
    return infer_schema(table, classes=("no", "yes"), quiet=True)


def compute_features(training, scoring):
    """Return the calendar features and gaps of `scoring`, for a model fitted to `training`."""
    schema = fit_schema(training)
    training_matrix = ColumnMapping(schema, training, is_training_table=True).encode_features(
        training
    )
    transformer = fit_date_features(training_matrix, schema.features, "")
    names = [field.name for field in transformer.get_output_fields(schema.features)]
    scoring_matrix = ColumnMapping(schema, scoring).encode_features(scoring)
    return dict(zip(names, transformer.transform(scoring_matrix).T, strict=True))


def assert_local_time(training, scoring, expected=TIMES):
    weekday, hour = compute_features(training, scoring).values()
    np.testing.assert_array_equal(weekday, expected.day_of_week)
    np.testing.assert_allclose(hour, expected.hour + expected.minute / 60, atol=1e-4)


@pytest.mark.parametrize("suffix", ["", "Z", "+09:00", "-03:30", " IST", " AEST", " CST", " XYZT"])
def test_hour_and_weekday_are_local(suffix):
    table = build_table(format_times(suffix))
    assert_local_time(table, table)
    assert_local_time(table, table.take(np.array([7])), TIMES[7:8])


def test_zoned_frame_equals_its_text_and_converts_utc_across_daylight_saving():
    times = TIMES.tz_localize("UTC").tz_convert("America/New_York")
    training = frame_to_table(pd.DataFrame({"placed": times}))
    for cells in times, times.tz_convert("UTC"), SECONDS * 1000:
        assert_local_time(training, build_table(cells), times)
    assert_local_time(build_table(times), training, times)


def test_gaps_and_order_use_instants():
    rows = pd.DataFrame({"left": format_times(" AEST"), "arrived": format_times("+05:45")})
    table = frame_to_table(rows)
    gaps = compute_features(table, table)["days from left to arrived"]
    np.testing.assert_allclose(gaps * 24, 4.25, atol=1e-6)
    field = fit_schema(table).features[0]
    np.testing.assert_array_equal(
        parse_column(table, 0, "date", field.parse_format).values, (SECONDS - 36_000) / 86400
    )


@pytest.mark.parametrize(
    ("training_zone", "scoring_zone"),
    [
        ("", "+09:00"),
        ("", "Z"),
        ("", " IST"),
        ("Z", ""),
        ("Z", " IST"),
        ("Z", " CST"),
        ("+09:00", ""),
        ("+01:00", "Z"),
        (" IST", "Z"),
    ],
)
def test_unknown_local_time_is_an_error_in_any_block(training_zone, scoring_zone):
    training = build_table(format_times(training_zone))
    mapping = ColumnMapping(fit_schema(training), training)
    mapping.encode_features(training)
    block = build_table([*format_times(training_zone)[:2], *format_times(scoring_zone)[:1]])
    with pytest.raises(DataError, match=r'(?s)line 3: .* column "placed".*--timezone'):
        mapping.encode_features(block)
    assert list(mapping.find_invalid_rows(block)) == [2]


@pytest.mark.parametrize(
    ("training_zone", "scoring_zone", "hours", "timezone"),
    [
        ("Z", "+09:00", 9, None),
        ("Z", " AEST", 10, None),
        ("+09:00", "Z", -9, None),
        ("+01:00", "+02:00", 0, None),
        (" CDT", " CST", 0, None),
        ("", "+09:00", 0, "Asia/Tokyo"),
        ("", "Z", -9, "Asia/Tokyo"),
        ("", " IST", 0, "Asia/Kolkata"),
        ("Z", "", 0, "UTC"),
        ("Z", " IST", 5.5, "Asia/Kolkata"),
        ("Z", " CST", 8, "Asia/Shanghai"),
        ("+09:00", "", 0, "+09:00"),
        ("+09:00", "", -9, "UTC"),
        ("-03:00", "Z", 3, "America/Sao_Paulo"),
    ],
)
def test_known_conversion_gives_the_training_hours(training_zone, scoring_zone, hours, timezone):
    cells = format_times(scoring_zone, TIMES + pd.Timedelta(hours=hours))
    assert_local_time(
        build_table(format_times(training_zone)), build_table(cells, timezone=timezone)
    )


@pytest.mark.parametrize("suffix", ["", " IST"])
def test_training_column_with_incomparable_zones_needs_a_timezone(suffix):
    cells = [*format_times(suffix)[:100], *format_times("Z", TIMES - pd.Timedelta("330min"))[100:]]
    with pytest.raises(DataError, match="--timezone"):
        fit_schema(build_table(cells))
    table = build_table(cells, timezone="Asia/Kolkata")
    assert_local_time(table, build_table(cells))
    instants = parse_column(table, 0, "date", fit_schema(table).features[0].parse_format).values
    np.testing.assert_array_equal(instants, (SECONDS - 19_800) / 86400)


def test_unknown_timezone_is_a_usage_error():
    with pytest.raises(UsageError, match="Mars"):
        ReadOptions(timezone="Mars")


@pytest.mark.parametrize(
    "scoring",
    [
        build_table(["2025-06-11"]),
        build_table(["2025-06-11 10:00", "11 Jun 2025"]),
        build_table(TIMES.normalize()),
        build_table(["2025-06-11 00:00:00"] * 200),
        frame_to_table(pd.DataFrame({"placed": TIMES.normalize()})),
    ],
)
def test_missing_time_of_day_is_an_error(scoring):
    with pytest.raises(DataError, match="training had times of day"):
        compute_features(build_table(TIMES), scoring)


def test_timestamps_at_midnight_are_valid():
    midnight = pd.DatetimeIndex(["2025-06-11"])
    assert_local_time(
        build_table(TIMES), frame_to_table(pd.DataFrame({"placed": midnight})), midnight
    )
    sensors = pd.date_range("2025-01-01", periods=500, freq="h").repeat(20)
    assert_local_time(build_table(sensors), build_table(midnight.repeat(60)), midnight.repeat(60))


@pytest.mark.parametrize("suffix", ["", "+09:00", " IST"])
def test_model_of_dates_ignores_times_of_day(suffix):
    training, scoring = build_table(TIMES.date), build_table(format_times(suffix))
    mapping = ColumnMapping(fit_schema(training), training)
    np.testing.assert_array_equal(
        mapping.encode_features(scoring), mapping.encode_features(training)
    )
    with pytest.raises(DataError, match="--timezone"):
        mapping.encode_features(build_table(["2025-06-10T15:00Z"]))


@pytest.mark.parametrize("cells", [*map(format_times, ["", "Z", "+09:00", " IST"]), SECONDS])
def test_frame_of_a_table_keeps_its_zones(cells):
    table = build_table(cells)
    assert_local_time(table, frame_to_table(table_to_frame(table)))


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("name", ["created_at", "placed"])
def test_unix_times_are_dates(ticks_per_second, name):
    table = build_table(SECONDS * ticks_per_second, name)
    assert_local_time(table, build_table(SECONDS, name))
    assert_local_time(table, build_table(format_times("Z"), name))
    pandas_export = build_table(SECONDS * ticks_per_second, name, format="jsonl")
    assert_local_time(build_table(TIMES, name), pandas_export)
    assert_local_time(pandas_export, build_table(TIMES, name))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("revenue", SECONDS),
        ("receipt_no", SECONDS),
        ("phone", SECONDS),
        ("response_time_ns", SECONDS),
        ("x", np.linspace(1.1e9, 2e9, 200).astype(int)),
        ("time", TIMES.strftime("%Y%m%d%H")),
    ],
)
def test_other_large_numbers_are_not_dates(name, cells):
    assert infer_column_types(build_table(cells, name))[0].kind == "numeric"


@pytest.mark.parametrize("cell", [45_000, 20250611, 2025061114, "soon", 1_749_652_440])
def test_other_number_among_unix_milliseconds_is_an_error(cell):
    training = build_table(SECONDS * 1000)
    block = build_table([*SECONDS[:3] * 1000, cell])
    assert list(ColumnMapping(fit_schema(training), block).find_invalid_rows(block)) == [3]


def test_dates_of_birth_from_pandas_json_equal_their_text():
    dates = pd.date_range("1950-01-01", periods=200, freq="90D")
    text = build_table(dates.date, "born")
    export = build_table(dates.as_unit("ms").astype("int64"), "born", format="jsonl")
    for training in text, export:
        mapping = ColumnMapping(fit_schema(training), training)
        np.testing.assert_array_equal(
            mapping.encode_features(export), mapping.encode_features(text)
        )


def test_field_of_format_2_keeps_its_values():
    schema = fit_schema(build_table(TIMES))
    schema = replace(schema, columns=(replace(schema.columns[0], zones=()),))
    suffixes = "", " AEST", " IST", "+06:00", " CST"
    table = build_table(f"1970-01-02 00:00{suffix}" for suffix in suffixes)
    matrix = ColumnMapping(schema, table).encode_features(table)
    assert matrix.ravel().tolist() == [1, 1, 1, 0.75, 1.25]


@pytest.mark.parametrize(("scheduled_share", "has_minute"), [(0, False), (0.1, True), (1, False)])
def test_minute_is_a_feature_if_some_times_are_on_the_hour(scheduled_share, has_minute):
    rng = np.random.default_rng(0)
    minutes = rng.integers(60, size=3000) * (rng.random(3000) >= scheduled_share)
    times = np.datetime64("2024-03-01T00:00") + 60 * np.arange(3000) + minutes
    table = build_table(times)
    features = compute_features(table, table)
    assert ("minute of placed" in features) == has_minute
    assert np.array_equal(features.get("minute of placed", minutes), minutes)
