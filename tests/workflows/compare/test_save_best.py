"""--save-best preserves the threshold requirements of the incumbent model."""

import json

import numpy as np
import pandas as pd
import pytest

import rarefit


def write_orders(path, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, 2000)).round(4)
    label = rng.random(2000) < 1 / (1 + np.exp(3 - 0.6 * x - 1.6 * z))
    pd.DataFrame({"x": x, "z": z + shift, "label": label.astype(int)}).to_csv(path, index=False)
    return path


@pytest.fixture
def train_model(cli, tmp_path):
    def run_train(name, *options, shift=0.0):
        table = write_orders(tmp_path / "old.csv", 0, shift)
        assert cli("train", table, "-m", "logistic", "-o", tmp_path / name, *options).status == 0
        return tmp_path / name

    return run_train


@pytest.fixture
def incumbent(train_model):
    return train_model("incumbent.joblib", "--ignore", "z", "--capacity", "5%")


def test_refitted_replacement_inherits_the_capacity(cli, tmp_path, incumbent):
    table = write_orders(tmp_path / "new.csv", 1)
    outcome = cli("compare", table, "-m", incumbent, "-m", "nb", "--save-best", incumbent, "--json")
    assert json.loads(outcome.out)["save_best"]["from"] == "nb"
    alerts = rarefit.load(incumbent).predict(pd.read_csv(write_orders(tmp_path / "next.csv", 2)))
    assert alerts.mean() == pytest.approx(0.05, rel=0.25)


@pytest.mark.parametrize(
    ("options", "shift", "rejection_reason"),
    [
        (("--optimize", "f1"), 0, "not tuned for"),
        (("--capacity", "5%"), -0.6, "the capacity is 5.0%"),
        (("--capacity", "5%"), 0, None),
    ],
)
def test_saved_replacement_must_meet_the_capacity(
    cli, tmp_path, train_model, incumbent, options, shift, rejection_reason
):
    original_bytes = incumbent.read_bytes()
    challenger = train_model("challenger.joblib", *options, shift=shift)
    table = write_orders(tmp_path / "new.csv", 1)
    outcome = cli("compare", table, "-m", incumbent, "-m", challenger, "--save-best", incumbent)
    assert outcome.status == 0
    if rejection_reason:
        assert incumbent.read_bytes() == original_bytes and rejection_reason in outcome.err
    else:
        assert incumbent.read_bytes() != original_bytes and "cannot replace" not in outcome.err
