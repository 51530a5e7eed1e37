"""Tests that --monotone constrains the final score."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from synthetic_payments import make_payments, write_csv

import rarefit

pytestmark = pytest.mark.slow


def make_loans(row_count, seed):
    """Risk falls with income. For renters only, it rises with debt except for one dip."""
    rng = np.random.default_rng(seed)
    debt, income, age = rng.normal(size=(3, row_count))
    is_renter = rng.random(row_count) < 0.5
    debt_effect = 2 * debt - 3 * (abs(debt - 1) < 0.2)
    logits = -3 + is_renter * debt_effect - income + 0.7 * np.sin(2 * age)
    frame = pd.DataFrame({"debt": debt, "income": income, "age": age})
    frame.loc[rng.random(row_count) < 0.05, "debt"] = np.nan
    frame["home"] = np.where(is_renter, "rent", "own")
    frame["date"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(row_count) // 10, "D")
    return frame, rng.random(row_count) < 1 / (1 + np.exp(-logits))


def sweep_feature(model, rows, column):
    """Score each row as `column` sweeps far beyond its training range; shape (rows, values)."""
    values = np.concatenate([[-1e9, -50], np.linspace(-3, 3, 60), [50, 1e9]])
    grid = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, len(rows))})
    return model.positive_score(grid).reshape(len(rows), -1)


@pytest.mark.parametrize("time", ["date", "none"])
def test_scores_are_monotone_and_rank_as_well_as_scikit_learn(tmp_path, time):
    (rows, labels), (test_rows, test_labels) = make_loans(3000, 0), make_loans(6000, 1)
    directions = {"debt": "up", "income": "down"}
    unconstrained = rarefit.Classifier("auto,rounds=1", time=time).fit(rows, labels)
    rarefit.Classifier("auto,rounds=1", time=time, monotone=directions).fit(rows, labels).save(
        tmp_path / "m"
    )
    constrained = rarefit.load(tmp_path / "m")
    assert np.diff(sweep_feature(unconstrained, test_rows[:100], "debt")).min() < -1e-3
    assert np.diff(sweep_feature(constrained, test_rows[:100], "debt")).min() >= -1e-12
    assert np.diff(sweep_feature(constrained, test_rows[:100], "income")).max() <= 1e-12
    reference = HistGradientBoostingClassifier(monotonic_cst={"debt": 1, "income": -1}, max_depth=3)
    train_x, test_x = (pd.get_dummies(frame.drop(columns="date")) for frame in (rows, test_rows))
    average_precision = average_precision_score(test_labels, constrained.positive_score(test_rows))
    reference_scores = reference.fit(train_x, labels).predict_proba(test_x)[:, 1]
    assert average_precision > average_precision_score(test_labels, reference_scores) - 0.01
    test_auc = roc_auc_score(test_labels, constrained.positive_score(test_rows))
    assert constrained.estimate_["metrics"]["auc"] == pytest.approx(test_auc, abs=0.04)


def test_constraint_holds_against_the_trend_with_one_feature():
    rows, labels = make_loans(600, 0)
    model = rarefit.Classifier("auto,rounds=1", monotone="income=up").fit(rows[["income"]], labels)
    assert np.diff(sweep_feature(model, rows[["income"]][:5], "income")).min() >= -1e-12


def test_compare_saves_monotone_model(cli, tmp_path):
    table, model = write_csv(make_payments(600, 0), tmp_path / "t.csv"), tmp_path / "m"
    options = "--holdout", 0.3, "-m", "auto,rounds=1", "--monotone", "NOISE=down"
    assert cli("compare", table, *options, "--save-best", model).status == 0
    assert json.loads(cli("inspect", model, "--json").out)["monotone"] == {"noise": "down"}
    assert np.diff(sweep_feature(rarefit.load(model), make_payments(20, 1), "noise")).max() <= 1e-12


@pytest.mark.parametrize("command", ["train", "compare"])
@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("signal=up -m rdpvr", 2, "rdpvr cannot guarantee"),
        ("signal=up -m smote+auto", 2, "cannot guarantee"),
        ("signal", 2, "COL=up or COL=down"),
        ("signal=up --monotone signal=down", 2, "both up and down"),
        ("signal=up --ignore signal", 2, "is not a feature"),
        ("region=up", 1, "a column of numbers"),
        ("sginal=up", 1, 'Did you mean "signal"?'),
    ],
)
def test_invalid_constraints_are_rejected(cli, tmp_path, command, options, status, message):
    table = write_csv(make_payments(300, 0), tmp_path / "t.csv")
    result = cli(command, table, "-o", tmp_path / "m", "--monotone", *options.split())
    assert result.status == status and message in result.err
