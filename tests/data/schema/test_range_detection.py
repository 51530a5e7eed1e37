"""Ranges, bounds and durations in mixed units are numbers that keep their order."""

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.errors import DataError
from rarefit.io.frames.conversion import frame_to_table

ASCENDING_CELLS = [
    "0 years|5 days|3 weeks|1 month|11 months|1 year|1 yr 6 mo|2 years|2y 3m",
    "< 1 year|1 year|2 years|10 years|10+ years|over 10 years",
    "45 min|1h 30m|2 hours|3 days|1 month",
    "3m|6m|1y|1y 6m|2y",
    "none|1 to 7|8 to 15|15 to 30|more than 30",
    "1 vehicle|2 vehicles|3 to 4|more than 8",
    "0|1|2|3-4|5+",
    "[0-10)|[10-20)|[20-30)|[70-80)|>200",
    "(-inf, -2.5]|(-2.5, 0.0]|(0.0, 10.0]|(10.0, inf]",
    "<0|0<=X<200|>=200",
    "0-35|35-55|55<=",
    "under 18|18-24|25-34|35-64|65 and over",
    "Less than $10K|$10k-$20k|$20-40k|$40,000 - $59,999|$120K +",
    "<500|500-1k|1-5k|5k+",
    "0-10%|Oct-20|20-30%|90-100%",
    "0-4|09-May|14-Oct|15-19|20-24",
    "<0.01|0.01|0.02|0.5|7.25|>100",
    "<0,5|0,5-1,5|1,5-2,5|2,5+",
]


def encode_cells(schema, cells):
    table = frame_to_table(pd.DataFrame({"x": cells}))
    return ColumnMapping(schema, table).encode_features(table)[:, 0]


@pytest.fixture(scope="module")
def infer_schema_of(infer_from_columns):
    def infer_test_schema(cells, name="x"):
        return infer_from_columns({name: [f'"{cell}"' for cell in cells] * 8})[1]

    return infer_test_schema


@pytest.mark.parametrize("cells", ASCENDING_CELLS)
def test_order_is_kept(infer_schema_of, cells):
    schema = infer_schema_of(cells.split("|"))
    assert schema.features[0].has_ranges
    assert (np.diff(encode_cells(schema, cells.split("|"))) > 0).all()


def test_unseen_cells_are_in_the_training_unit(infer_schema_of):
    schema = infer_schema_of(["1 year", "2 years", "3 years", "5 months", "3 weeks", "unknown"])
    cells = ["18 months", "2 to 4 years", "1461 days", "never", "Unknown", "None", "refused"]
    np.testing.assert_array_equal(encode_cells(schema, cells), [1.5, 3, 4, 0, *[np.nan] * 3])
    with pytest.raises(DataError, match=r'"5 kg" .* is not a number or a range in "year"'):
        encode_cells(schema, ["5 kg"])
    with pytest.raises(DataError, match="has no unit"):
        encode_cells(schema, ["700"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", "10-20|10-35|15-40|30-31"),  # overlapping
        ("x", "10-20|35-40|62-70|85-99"),  # not adjoining
        ("part_no", "10-20|20-30|30-40"),
        ("x", "02134-5678|10001-2345|94105-1234"),
        ("x", "2020-11|2020-12|2021-01"),
        ("x", "01-2020|02-2020|03-2020"),
        ("x", "2019-2020|2020-2021|2021-2022"),
        ("x", "0-1|1-2|2-1|3-0"),  # scores
        ("x", "[1, 5]|[2, 3]|[4, 9]"),  # lists
        ("x", "2 kg|3 weeks|5+ km"),
        ("x", "30m|2h|1y|2y"),
        ("x", "None|>7|>8|Norm"),
        ("x", "red|green|blue|1-2|3-4|5-6"),
    ],
)
def test_codes_are_not_ranges(infer_schema_of, name, cells):
    assert not infer_schema_of(cells.split("|"), name).columns[0].has_ranges


@pytest.mark.parametrize("extension", ["csv", "parquet", "arff"])
def test_resample_writes_cells_of_the_input(cli, tmp_path, extension):
    ages = ["3 weeks", "1 year", "2 years", "10+ years", "unknown"]
    rows = [f"{ages[i % 5]},{i * 37 % 101}.5,{int(i % 7 == 0)}" for i in range(100)]
    source, output = tmp_path / "in.csv", tmp_path / f"out.{extension}"
    source.write_text("\n".join(["age,z,class", *rows]))
    assert cli("resample", source, "-m", "smote", "-o", output).status == 0
    frame = rarefit.read(output)
    assert len(frame) > 100 and set(frame["age"]) == set(ages)
