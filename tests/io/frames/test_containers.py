from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import rarefit
from rarefit.data.parsers.zones import unpack_local_days
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.time_units import MILLISECONDS_PER_DAY
from rarefit.io.frames.conversion import frame_to_table

LABELS = ["yes", "no", "no", "no"] * 10
NUMBERS = [n * 7 % 23 for n in range(39)]
COLUMNS = {
    "customer_id": [2**60 + 3 * n for n in range(40)],
    "visits": [*NUMBERS, None],
    "share": [*(n / 8 for n in NUMBERS), None],
    "price": [*(Decimal(n) / 4 for n in NUMBERS), None],
    "town": [*("uvw"[n % 3] for n in NUMBERS), None],
    "fee": [*(f"${n}.50" for n in NUMBERS), None],
    "member": [*(n > 9 for n in NUMBERS), None],
    "day": [*(date(2024, 1, 1 + n) for n in NUMBERS), None],
    "moment": [*(datetime(2024, 1, 1, n, 30) for n in NUMBERS), None],
    "clock": [*(time(n, 15) for n in NUMBERS), None],
    "wait": [*(timedelta(hours=n) for n in NUMBERS), None],
}
FRAME_BUILDERS = {
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "table": pa.table,
    "batch": pa.record_batch,
}


def encode_table(table, schema=None):
    """Return the schema, inferred by default, and the feature matrix of `table`."""
    schema = schema or infer_schema(table, classes=["no", "yes"])
    return schema, ColumnMapping(schema, table).encode_features(table)


@pytest.mark.parametrize("frame_type", FRAME_BUILDERS)
def test_frame_equals_csv_in_any_column_order(read_content, frame_type):
    text_columns = COLUMNS | {"wait": [*(f"0 days {n}:00:00" for n in NUMBERS), None]}
    lines = [text_columns, *zip(*text_columns.values(), strict=True)]
    text = "".join(",".join(map(str, line)).replace("None", "") + "\n" for line in lines)
    schema, expected = encode_table(read_content(text))
    assert expected[1, -1] == 7 * 3600 and schema.id_names == ("customer_id",)
    np.testing.assert_array_equal(
        encode_table(frame_to_table(FRAME_BUILDERS[frame_type](COLUMNS)))[1], expected
    )
    reversed_frame = FRAME_BUILDERS[frame_type](dict(reversed(COLUMNS.items())))
    np.testing.assert_array_equal(encode_table(frame_to_table(reversed_frame), schema)[1], expected)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_duration_is_encoded_in_seconds(unit):
    durations = pd.to_timedelta(["-90s", "27h", None, "3s"]).as_unit(unit)
    _, matrix = encode_table(frame_to_table(pd.DataFrame({"wait": durations})))
    np.testing.assert_array_equal(matrix[:, 0], [-90, 97200, np.nan, 3])


def test_arrow_backed_timestamp_keeps_its_instant_and_local_time():
    noon = pd.Series(pd.to_datetime(["1970-01-02 12:00", None])).dt.tz_localize("Etc/GMT+6")
    frame = pd.DataFrame({"timestamp": noon.astype(pd.ArrowDtype(pa.timestamp("us", "Etc/GMT+6")))})
    packed = encode_table(frame_to_table(frame))[1][:, 0]
    np.testing.assert_array_equal(
        np.rint(packed * MILLISECONDS_PER_DAY) / MILLISECONDS_PER_DAY, [1.75, np.nan]
    )
    np.testing.assert_array_equal(unpack_local_days(packed), [1.5, np.nan])


def test_polars_resampling_equals_pandas_and_keeps_dtypes():
    original = pl.DataFrame(COLUMNS).with_columns(
        pl.col("town").cast(pl.Enum(["w", "v", "u", "unused"])),
        pl.col("visits").cast(pl.Int8),
        plan=pl.Series(["1", "2"] * 20, dtype=pl.Categorical),
    )
    x, y = rarefit.Resampler().fit_resample(original, pl.Series("churn", LABELS))
    assert x[:40].equals(original) and x.schema == original.schema and len(x) == 60
    assert (y.name, y[40:].to_list()) == ("churn", ["yes"] * 20)
    assert x["customer_id"].null_count() == 20 and set(x["wait"]) == set(original["wait"])
    expected, _ = rarefit.Resampler().fit_resample(original.to_pandas(), LABELS)
    for name in "share", "price", "visits":
        np.testing.assert_array_equal(x[name].cast(float), expected[name].astype(float))


@pytest.mark.parametrize("frame_type", ["arrow-backed", "lazy", "table"])
def test_resampling_preserves_original_rows(frame_type):
    x, _ = rarefit.Resampler().fit_resample(FRAME_BUILDERS[frame_type](COLUMNS), LABELS)
    assert len(x) == 60 and pa.table(x).slice(0, 40).to_pydict() == COLUMNS


@pytest.mark.parametrize("sparse_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_resampling_equals_dense_and_stays_sparse(sparse_type):
    dense = np.random.default_rng(0).poisson(0.5, (40, 6)).astype(np.float32)
    x, _ = rarefit.Resampler().fit_resample(sparse_type(dense), LABELS)
    assert type(x) is sparse_type and x.dtype == np.float32
    np.testing.assert_array_equal(x.toarray(), rarefit.Resampler().fit_resample(dense, LABELS)[0])


def test_sparse_matrix_exceeding_memory_raises():
    with pytest.raises(rarefit.RarefitError, match="as a dense array"):
        frame_to_table(sparse.coo_array((10**7, 10**7)))
