import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.schema import Field, Schema
from rarefit.io.frames.conversion import frame_to_table
from rarefit.models.batches import read_batch
from rarefit.models.fast_path import encode_fast_path

FIELDS = (
    Field("id", "text", "id"),
    Field("size", "numeric", "feature"),
    Field("plan", "categorical", "feature", ("basic", "gold"), has_missing=True),
    Field("shop", "categorical", "feature", ("7", "12"), is_numeric_code=True),
    Field("day", "date", "feature"),
    Field("note", "text", "feature"),
)
SCHEMA = Schema(FIELDS, ("a", "b"), "b")
ROWS = pd.DataFrame(
    {
        "note": [" cafe\u0301 au lait ", None, "?"],
        "plan": ["gold", None, "basic"],
        "size": [1.5, np.nan, -3],
        "shop": [12, 7, 12],
        "day": ["2024-02-29", "2024-03-01T18:38:08Z", "1969-12-31 23:00:00"],
    }
)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        ROWS.assign(plan=["GOLD ", "silver", "NA"], shop=[7, 8, 12]),
        ROWS.assign(shop=[12.0, 7.0, 7.0], plan=ROWS.plan.astype("category")),
        ROWS.assign(day=pd.to_datetime(["2024-01-31 06:00"] * 3)),
    ],
)
def test_fast_path_equals_table_reader(rows):
    batch = encode_fast_path(SCHEMA, rows)
    table = frame_to_table(rows)
    np.testing.assert_array_equal(batch.raw, ColumnMapping(SCHEMA, table).encode_features(table))
    assert batch.texts[batch.raw[:, 4]].to_pylist() == ["caf\xe9 au lait", "", ""]


@pytest.mark.parametrize(
    "change",
    [
        {"plan": " ? "},
        {"shop": "NA"},
        {"size": "1,5"},
        {"size": np.inf},
        {"size": True},
        {"shop": np.nan},
        {"day": "01/02/2024"},
        {"day": pd.NaT},
        {"day": "2024-03-01T18:38:08+02:00"},
        {"note": 3},
    ],
    ids=str,
)
def test_ambiguous_cell_falls_back_to_table_reader(change):
    assert encode_fast_path(SCHEMA, ROWS.assign(**change)) is None


def test_large_numeric_frame_is_matched_by_name_or_falls_back():
    fields = tuple(Field(name, "numeric", "feature") for name in "ab")
    schema, rng = Schema(fields, ("n", "y"), "y"), np.random.default_rng(0)
    rows = pd.DataFrame({"b": rng.normal(size=3000), "note": "x", "a": np.arange(3000)})
    rows.loc[5, "b"] = np.nan
    table = frame_to_table(rows)
    np.testing.assert_array_equal(
        encode_fast_path(schema, rows).raw, ColumnMapping(schema, table).encode_features(table)
    )
    for invalid_rows in rows.assign(b=np.inf), rows.assign(a="1"), rows.drop(columns="a"):
        assert encode_fast_path(schema, invalid_rows) is None


def test_unseen_category_logs_a_warning(caplog):
    encode_fast_path(SCHEMA, ROWS.assign(shop=[7, 8, 9]))
    assert caplog.messages == ['2 rows had a category in "shop" that training never saw.']


def test_array_matches_by_position_and_frame_needs_every_name():
    schema, rows = Schema(FIELDS[:2], ("a", "b"), "b"), np.array([[9.0, 1.5]])
    assert encode_fast_path(schema, rows).raw.tolist() == [[1.5]]
    assert encode_fast_path(schema, rows[:, :1]) is None
    assert encode_fast_path(SCHEMA, ROWS.drop(columns="shop")) is None


@pytest.mark.parametrize("count", [1, 3000])
def test_training_missing_tokens_apply_to_frames(count):
    fields = Field("a", "numeric", "feature"), Field("b", "categorical", "feature", ("u", "v"))
    schema = Schema(fields, ("n", "y"), "y", missing_tokens=("-999", "none"))
    rows = pd.DataFrame({"a": [-999.0, 2.0] * count, "b": ["v", "none"] * count})
    np.testing.assert_array_equal(read_batch(schema, rows).raw[:2], [[np.nan, 1], [2, np.nan]])
    assert rows.a[0] == -999
