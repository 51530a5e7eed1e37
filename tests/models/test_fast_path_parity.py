"""Whatever the fast path accepts, the table reader accepts with the same values."""

from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.io.frames.conversion import frame_to_table
from rarefit.models.fast_path import encode_fast_path

TIMES = pd.date_range("2024-01-01 03:00", periods=40, freq="1531min")
DATES = [
    *(
        day + time + zone
        for day in ("2024-02-29", "2023-02-29", "1969-12-31", "2024-W05-3", "20240229")
        for time in ("", " 00:00", "T18", "T18:38", "_18:38", " 18:38:08.123", "T183808", " 24:00")
        for zone in ("", "Z", "+00:00", "+09:00")
    ),
    *[datetime(2024, 5, 1, 2, 3, 4, 56789), datetime(2024, 5, 1), TIMES[0], "2024-03-04"] * 8,
    *[datetime(2024, 5, 1, 2, tzinfo=UTC), TIMES[0].tz_localize("Europe/London")] * 8,
    *[date(2024, 5, 1), TIMES[0] + pd.Timedelta(1), 1714528984, None, "NULL"],
]
NUMBERS = [0, 0.25, 1, 3, 36, 45.5, 6000, np.nan]
CATEGORIES = ["a", " B", "c", "NULL", " \\N", "NA", "", "?", None, 7]
RANGES = [
    *["<25", " 55 to 64", "5 days", "1 yr 6 mo", "0.3 weeks", "< 1 year", "2 kg", "700", "0", 3],
    *["none", "None", "unknown", "other", "1,5", "1,000+", "1e400", "", None, 700.5],
]
COLUMNS = {
    "naive": (TIMES, DATES),
    "dates": (TIMES.date, DATES),
    "utc": (TIMES.tz_localize("UTC"), DATES),
    "named zone": (TIMES.tz_localize("Asia/Tokyo"), DATES),
    "offset": ([f"{time}+09:00" for time in TIMES], DATES),
    "unix": (TIMES.as_unit("ms").astype("int64"), DATES),
    "percent": ([f"{value}%" for value in range(1, 90)] * 2, NUMBERS),
    "months": (["36 months", "60 months"] * 9, NUMBERS),
    "currency": (["$36", "$60"] * 9, NUMBERS),
    "ranges": (["<25", "25-34", "35-44", "45+", "unknown"] * 9, RANGES),
    "mixed units": (["3 weeks", "1 year", "2 years", "10+ years"] * 9, RANGES),
    "date statuses": ([*map(str, TIMES), "Pending"], [*DATES, "Pending", "Lost"]),
    "categories": (["a", "b", None] * 9, CATEGORIES),
}
FORMAT_2 = {"zones": (), "timezone": "", "midnight_share": 0.0, "magnitudes": ()}


@pytest.mark.parametrize(
    "field_overrides", [{}, FORMAT_2 | {"null_is_missing": False}], ids=["3", "2"]
)
@pytest.mark.parametrize("name", COLUMNS)
def test_fast_path_equals_table_reader(name, field_overrides):
    training_cells, cells = COLUMNS[name]
    schema = infer_schema(
        frame_to_table(pd.DataFrame({"x": training_cells})), classes="ny", quiet=True
    )
    schema = replace(schema, columns=(replace(schema.columns[0], **field_overrides),))
    rng, accepted_cells = np.random.default_rng(0), []
    batches = [[cell] for cell in dict.fromkeys(cells)]
    for batch in batches:
        rows = pd.DataFrame({"x": batch})
        if (result := encode_fast_path(schema, rows)) is None:
            continue
        table = frame_to_table(rows)
        np.testing.assert_array_equal(
            result.raw, ColumnMapping(schema, table).encode_features(table), str(batch)
        )
        if len(batch) == 1:
            accepted_cells += batch
            batches.append([accepted_cells[i] for i in rng.integers(len(accepted_cells), size=3)])
            batches += [batch * size for size in (30, 5000) if cells is NUMBERS]
    assert accepted_cells or (name in ("named zone", "offset") and not field_overrides)
