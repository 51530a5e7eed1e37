import io

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.errors import DataError
from rarefit.io.frames.conversion import frame_to_table, table_to_frame

CSV_TEXT = """\
,id,size,grade,member,region,day,class
0,007,1.5,1,TRUE,NA,2024-01-05,no
1,008,,2,false,EU,2024-01-06 12:00,no
2,009,3,,false,EU,,yes
3,010,4,X,TRUE,NA,2024-01-08,no
"""


@pytest.mark.parametrize("row_count", [3, 4])
def test_pandas_frame_equals_csv_file(read_content, row_count):
    table = read_content(CSV_TEXT)
    schema = infer_schema(table)
    expected = ColumnMapping(schema, table).encode_features(table)[:row_count]
    frame = pd.read_csv(io.StringIO(CSV_TEXT), nrows=row_count)
    frame_with_dates = frame.assign(day=pd.to_datetime(frame.day, format="ISO8601"))
    for variant in (
        frame,
        frame_with_dates,
        frame_with_dates.convert_dtypes(),
        frame.astype(object),
        table_to_frame(table)[:row_count],
    ):
        frame_table = frame_to_table(variant)
        np.testing.assert_array_equal(
            ColumnMapping(schema, frame_table).encode_features(frame_table), expected
        )


def test_table_to_frame_preserves_id_and_category_text(read_content):
    frame = table_to_frame(read_content(CSV_TEXT))
    assert frame.id.tolist() == ["007", "008", "009", "010"]
    assert frame.region.tolist() == ["NA", "EU", "EU", "NA"]
    assert frame["size"].dtype == float and frame.grade.isna().tolist()[2]
    assert frame.day[1] == pd.Timestamp("2024-01-06 12:00") and pd.isna(frame.day[2])


def test_frame_dtypes_are_preserved():
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([3, 1, None], [3, 2, 1]),
            "exact": [0.1 + 0.2, 1e-300, 1700000001],
            "mixed": [1, "a", None],
        }
    )
    original, table = frame.copy(), frame_to_table(frame)
    schema = infer_schema(table, classes=["no", "yes"])
    assert schema.cardinalities == (3, 0, 2)
    expected = [[0, 0.1 + 0.2, 0], [2, 1e-300, 1], [np.nan, 1700000001, np.nan]]
    np.testing.assert_array_equal(ColumnMapping(schema, table).encode_features(table), expected)
    pd.testing.assert_frame_equal(frame, original)


def test_infinity_raises_with_row_number():
    with pytest.raises(DataError, match=r"row 2: .* not a finite number"):
        infer_schema(frame_to_table(pd.DataFrame({"x": [1, np.inf]})), classes=["a", "b"])
