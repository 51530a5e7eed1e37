"""Target leakage stops training, whatever share of the positives it covers."""

import json

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.errors import DataError

ROW_COUNT = 3000
RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, ROW_COUNT)).round(3)
Y = RNG.random(ROW_COUNT) < 1 / (1 + np.exp(3.2 - X))
UNIFORM_DRAWS = RNG.random(ROW_COUNT)
AMOUNTS = RNG.integers(5, 500, ROW_COUNT)
DATES = (np.datetime64("2024-01-01") + AMOUNTS).astype(str)
NOTES = np.array([f"the bank opened case {amount} with us last week" for amount in AMOUNTS])
STATUSES = RNG.choice(["open", "paid", "sent"], ROW_COUNT)
COLUMN_FACTORIES = {
    "amount": lambda is_marked: np.where(is_marked, AMOUNTS, 0),
    "sparse amount": lambda is_marked: np.where(is_marked, AMOUNTS, np.nan),
    "flag": lambda is_marked: is_marked.astype(int),
    "date": lambda is_marked: np.where(is_marked, DATES, None),
    "text": lambda is_marked: np.where(is_marked, NOTES, None),
    "category": lambda is_marked: np.where(is_marked, "chargeback", STATUSES),
    "two categories": lambda is_marked: np.where(
        is_marked, np.where(Z > 0, "lost", "void"), STATUSES
    ),
    "cleared": lambda is_marked: np.where(is_marked, np.nan, AMOUNTS),
    "zeroed": lambda is_marked: np.where(is_marked, 0, AMOUNTS),
}


def fit_with_column(values, **options):
    frame = pd.DataFrame({"x": X, "z": Z, "extra": values})
    return rarefit.Classifier("nb", **options).fit(frame, Y)


@pytest.mark.parametrize("share", [0.5, 0.12])
@pytest.mark.parametrize("kind", COLUMN_FACTORIES)
def test_partial_leak_raises(kind, share):
    with pytest.raises(DataError, match='target leakage in "extra"'):
        fit_with_column(COLUMN_FACTORIES[kind](Y & (share > UNIFORM_DRAWS)))


@pytest.mark.parametrize("kind", COLUMN_FACTORIES)
def test_strong_feature_that_also_marks_negatives_is_accepted(kind):
    fit_with_column(COLUMN_FACTORIES[kind](np.where(Y, 0.5, 0.015) > UNIFORM_DRAWS))


def test_ordinal_scale_with_an_all_positive_top_value_is_accepted():
    fit_with_column(np.clip(np.round(Z + 4.2 * Y * UNIFORM_DRAWS**0.3), 0, 5))


def test_duplicates_of_two_rows_are_no_evidence():
    frame = pd.DataFrame({"x": X, "flag": np.isin(np.arange(ROW_COUNT), np.flatnonzero(Y)[:2])})
    indices = np.append(np.arange(ROW_COUNT), np.flatnonzero(frame["flag"]).repeat(15))
    rarefit.Classifier("nb").fit(frame.iloc[indices], Y[indices])


def test_separating_column_of_an_array_is_a_warning(caplog):
    rarefit.Classifier("nb").fit(np.column_stack([X, Z + 9 * Y]), Y)
    assert '"x1" alone predicts the target' in caplog.text
    with pytest.raises(DataError, match="target leakage"):
        rarefit.Classifier("nb").fit(np.column_stack([X, AMOUNTS * Y * (UNIFORM_DRAWS < 0.3)]), Y)


@pytest.mark.parametrize(
    ("columns", "kinds"),
    [
        ({"extra": AMOUNTS * Y * (UNIFORM_DRAWS < 0.3)}, {"leak"}),
        ({"extra": Z + 9 * Y}, {"leak"}),
        ({"extra": Z + 9 * Y, "other": UNIFORM_DRAWS + Y}, {"strong_predictor"}),
    ],
)
def test_train_stops_exactly_when_inspect_reports_a_leak(cli, tmp_path, columns, kinds):
    path = tmp_path / "orders.csv"
    pd.DataFrame({"x": X, **columns, "label": Y}).round(3).to_csv(path, index=False)
    findings = json.loads(cli("inspect", path, "--json").out)["findings"]
    assert {finding["kind"] for finding in findings} & {"leak", "strong_predictor"} == kinds
    arguments = "train", path, "-m", "nb", "-o", tmp_path / "model.joblib"
    assert cli(*arguments).status == ("leak" in kinds)
    assert cli(*arguments, "--feature", "extra").status == 0
