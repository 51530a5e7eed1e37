"""The saved model makes the decision that was estimated, and a run's warnings reach the user."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.errors import GateError
from rarefit.io.cell_formatting import format_cells
from rarefit.models.postprocessing.rounding import round_midpoint, widen_to_written_scores
from rarefit.training.chance import warn_if_chance_level
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.threshold_config import ThresholdConfig

RNG = np.random.default_rng(1)
CHANNELS, CARDS = RNG.integers(3, size=800), RNG.integers(2, size=800)
TIED_FRAME = pd.DataFrame(
    {"channel": np.array(list("xyz"))[CHANNELS], "card": np.array(list("pq"))[CARDS]}
)
LABELS = RNG.random(800) < np.array([[0.02, 0.12], [0.03, 0.09], [0.17, 0.32]])[CHANNELS, CARDS]


@pytest.mark.parametrize("method", ["auto,rounds=1", "logistic", "cart"])
def test_unattainable_capacity_raises(method):
    with pytest.raises(GateError, match=r"either 0% or 18\.4%"):
        rarefit.Classifier(method, capacity="5%").fit(TIED_FRAME, LABELS)


@pytest.mark.parametrize("method", ["logistic", "cart", "rdpvr,subsets=10"])
@pytest.mark.parametrize(
    "options", [{"capacity": "50%"}, {"min_recall": 0.6}, {"cost": "3:1"}, {"optimize": "f1"}, {}]
)
def test_estimated_alert_count_equals_the_saved_models(method, options):
    model = rarefit.Classifier(method, estimate=True, random_state=0, **options).fit(
        TIED_FRAME, LABELS
    )
    estimated = np.array(model.estimate_["confusion"])[:, 1].sum()
    assert estimated == pytest.approx(model.predict(TIED_FRAME).sum(), rel=0.05)


def test_written_scores_and_the_printed_threshold_work_as_thresholds(cli, tmp_path):
    data_path, model_path = tmp_path / "orders.csv", tmp_path / "model.joblib"
    TIED_FRAME.assign(label=LABELS.astype(int)).to_csv(data_path, index=False)
    summary = cli("train", data_path, "-m", "logistic", "--optimize", "f1", "-o", model_path).err
    printed_threshold = re.search(r"(?:from|threshold) (0\.\d+)", summary)[1]
    assert float(printed_threshold) == rarefit.load(model_path).threshold_
    expected = cli("predict", model_path, data_path).out
    assert cli("predict", model_path, data_path, "--threshold", printed_threshold).out == expected
    for threshold in {line.split(",")[1] for line in expected.splitlines()[1:]}:
        for line in cli(
            "predict", model_path, data_path, "--threshold", threshold
        ).out.splitlines()[1:]:
            prediction, score = line.split(",")
            assert (prediction == "1") == (score >= threshold)


@pytest.mark.parametrize("threshold", [0.007812, 0.007813, 0.023438, 0.316617, 1.0])
def test_widened_threshold_agrees_with_the_writer(threshold):
    scores = np.append(threshold + np.linspace(-9e-7, 9e-7, 20), [1 / 128, 3 / 128])
    written = np.array(format_cells(scores, decimal_places=6).to_pylist(), float)
    assert ((scores >= widen_to_written_scores(threshold)) == (written >= threshold)).all()


@pytest.mark.parametrize(
    ("lower", "upper"), [(0.1, 0.4), (0.3166168, 0.3166171), (1 - 1e-9, 1.0), (1e-40, 3e-40)]
)
def test_rounded_midpoint_separates_its_bounds(lower, upper):
    threshold = round_midpoint(lower, upper)
    assert lower < widen_to_written_scores(threshold) <= threshold <= upper


@pytest.mark.parametrize(
    "config",
    [
        ThresholdConfig(),
        ThresholdConfig(capacity="2.5%"),
        ThresholdConfig("gmean", min_recall=0.8, min_precision=0.25),
        ThresholdConfig(cost="10:1", min_precision=0.5),
        ThresholdConfig(cost="amount, net:5"),
    ],
)
def test_objective_round_trips(config):
    assert ThresholdConfig.from_objective(config.objective) == config


@pytest.mark.parametrize(
    ("shift", "share", "expects_warning"),
    [(0, 1, True), (-1, 1, True), (1, 1, False), (9, 0.1, False)],
)
def test_chance_level_warning(caplog, shift, share, expects_warning):
    rng = np.random.default_rng(0)
    y = (np.arange(1000) < 100).astype(np.int64)
    margins = rng.normal(size=1000) + shift * (np.arange(1000) < 100 * share)
    warn_if_chance_level(OutOfFoldPredictions(to_two_class_scores(1 / (1 + np.exp(-margins))), y))
    assert ("no better than chance" in caplog.text) == expects_warning


@pytest.mark.parametrize("command", ["train", "compare"])
def test_report_lists_every_warning(cli, tmp_path, command):
    data_path, report = tmp_path / "noise.csv", tmp_path / "report.html"
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "z"])
    frame.assign(label=["", *np.where(LABELS[:299], "yes", "no")]).to_csv(data_path, index=False)
    output = (
        ("-o", tmp_path / "m.joblib") if command == "train" else ("--save-best", tmp_path / "m")
    )
    options = "-m", "nb", "--optimize", "f1", "--quiet", "--report", report
    stderr = cli(command, data_path, *options, *output).err
    warnings = re.findall(r"^warning: (.*)", stderr, re.MULTILINE)
    assert "no better than chance" in stderr and "no label" in stderr
    assert all(warning in html.unescape(report.read_text()) for warning in warnings)
