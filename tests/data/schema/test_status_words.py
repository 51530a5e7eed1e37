"""A date column with status words stays a date, and the words are a categorical feature."""

import numpy as np
import pandas as pd
import pytest

from rarefit import Classifier, load
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.errors import DataError
from rarefit.io.frames.conversion import frame_to_table
from rarefit.preprocessing.dates import fit_date_features

DATES = pd.date_range("2024-01-01", periods=100).strftime("%m/%d/%y").tolist()
CELLS = [*DATES, *["Not Captured"] * 100, *["N/A - From RDC"] * 100]


@pytest.fixture(scope="module")
def schema(infer_from_columns):
    return infer_from_columns({"sent": CELLS})[1]


def encode_cells(schema, cells):
    table = frame_to_table(pd.DataFrame({"sent": cells}))
    return ColumnMapping(schema, table).encode_features(table)


def test_statuses_are_missing_dates_and_categories(schema):
    (field,) = schema.features
    assert (field.kind, field.date_order) == ("date", "mdy")
    raw = encode_cells(schema, ["01/02/24", "N/A - From RDC", "not captured", "", "Unseen"])
    np.testing.assert_array_equal(raw[:, 0], [19724, *[np.nan] * 4])
    transformer = fit_date_features(raw, [field], None)
    status_field = transformer.get_output_fields([field])[-1]
    assert status_field.categories == ("(a date)", "N/A - From RDC", "Not Captured")
    np.testing.assert_array_equal(transformer.transform(raw)[:, -1], [0, 1, 2, np.nan, np.nan])


def test_invalid_date_among_statuses_is_an_error(schema):
    with pytest.raises(DataError, match=r'"02/30/24" .* is not a date'):
        encode_cells(schema, ["Not Captured", "02/30/24"])


def test_saved_model_learns_from_statuses(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sent": rng.permutation(CELLS), "z": rng.normal(size=300)})
    labels = rng.random(300) < np.where(rows["sent"] == "Not Captured", 0.7, 0.03)
    Classifier("logistic").fit(rows, labels).save(tmp_path / "m.joblib")
    new_rows = pd.DataFrame({"sent": ["Not Captured", "N/A - From RDC"], "z": 0.0})
    risky, safe = load(tmp_path / "m.joblib").predict_proba(new_rows)[:, 1]
    assert risky > 0.5 > 0.2 > safe


def test_status_that_marks_the_outcome_is_a_leak():
    rows = pd.DataFrame({"sent": CELLS, "z": np.random.default_rng(0).normal(size=300)})
    with pytest.raises(DataError, match='target leakage in "sent"'):
        Classifier().fit(rows, rows["sent"] == "Not Captured")
