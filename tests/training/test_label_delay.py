"""The label delay: the validation gap, and the exclusion of immature rows."""

import json

import numpy as np
import pandas as pd
import pytest

from rarefit.engine.probabilities import to_two_class_scores
from rarefit.errors import DataError, UsageError
from rarefit.model_selection.splits import make_validation_splits
from rarefit.models.postprocessing.calibration import Calibrator
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.preparation import describe_validation
from rarefit.training.prior_correction import correct_priors
from rarefit.workflows.compare.splits import SplitConfig, make_time_splits

ROW_COUNT, RATE = 8000, 0.1
DAYS = np.sort(np.random.default_rng(1).uniform(0, 360, ROW_COUNT))
DATES = pd.Timestamp("2025-01-01") + pd.to_timedelta((DAYS * 86400).astype(int), "s")
IS_PENDING = DAYS + np.random.default_rng(2).gamma(2, 20, ROW_COUNT) > 360


def make_frame(rate=RATE):
    rng = np.random.default_rng(0)
    label = (rng.random(ROW_COUNT) < rate).astype(int)
    return pd.DataFrame({"placed": DATES, "x": rng.normal(label).round(3), "label": label})


def mask_labels(frame, is_missing):
    return frame.assign(label=frame.label.astype(str).mask(is_missing, ""))


@pytest.mark.parametrize(
    ("times", "delay", "expected_gap"),
    [
        ({"placed": DATES}, "720h", 30),
        ({"placed": 45_000 + DAYS}, "30d", 30),
        ({"order_date": DATES.strftime("%Y%m%d")}, "4w", 28),
        ({"step": (24 * DAYS).astype(int)}, "720", 720),
    ],
)
def test_every_time_split_has_the_gap(prepare_frame, times, delay, expected_gap):
    training_set = prepare_frame(
        make_frame().drop(columns="placed").assign(**times), label_delay=delay
    )
    dataset = training_set.dataset
    assert len(dataset) == ROW_COUNT and f"a label delay of {delay}" in describe_validation(
        training_set
    )
    folds, _ = make_time_splits("table", dataset, SplitConfig())
    holdout, _ = make_time_splits("table", dataset, SplitConfig(holdout=0.2))
    splits = [*make_validation_splits(dataset), *folds, *holdout]
    assert len(splits) == 3 + 5 + 1
    for split in splits:
        gap = dataset.times[split.test].min() - dataset.times[split.train].max()
        assert gap == pytest.approx(1.02 * expected_gap, rel=0.021)


@pytest.mark.parametrize("delay", [None, "20d", "100d"])
@pytest.mark.parametrize(
    "pending_label", ["negative", "missing if negative", "missing if positive"]
)
def test_immature_labels_do_not_bias_the_rate(prepare_frame, pending_label, delay):
    complete = make_frame()
    if pending_label == "negative":
        frame = complete.assign(label=complete.label * ~IS_PENDING)
    else:
        frame = mask_labels(
            complete, IS_PENDING & (complete.label == ("positive" in pending_label))
        )
    training_set = prepare_frame(frame, label_delay=delay)
    expected_rate = complete.label[: training_set.row_indices.max() + 1].mean()
    assert training_set.dataset.y.mean() == pytest.approx(expected_rate, rel=0.025)
    assert len(training_set.dataset) > ROW_COUNT / 2 and training_set.dataset.label_delay > 15
    assert prepare_frame(frame, label_delay="0").immature_row_count == 0


@pytest.mark.parametrize(
    "rate",
    [
        np.where(DAYS > 280, RATE / 2, RATE),
        0.16 - DAYS / 3000,
        0.05 * np.exp(np.random.default_rng(3).normal(0, 1, 36))[DAYS.astype(int) // 10],
        np.interp(DAYS, [150, 200], [0.4, 0.04]),
    ],
    ids=["step", "trend", "fluctuating", "lasting fall to a tenth"],
)
def test_real_change_of_rate_keeps_all_rows(prepare_frame, rate):
    training_set = prepare_frame(make_frame(rate))
    assert len(training_set.dataset) == ROW_COUNT and "a label delay of 0" in describe_validation(
        training_set
    )


@pytest.mark.parametrize("is_missing", [DAYS > 300, IS_PENDING], ids=["all", "at random"])
def test_unbiased_recent_labels_are_used(prepare_frame, is_missing):
    assert (
        prepare_frame(mask_labels(make_frame(), is_missing), label_delay="30d").immature_row_count
        == 0
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label_delay": "soon"}, UsageError, "takes a duration"),
        ({"label_delay": "7"}, UsageError, "needs a unit"),
        ({"label_delay": "7d", "time": "none"}, DataError, "needs a time column"),
        ({"label_delay": "7d", "time": "x"}, DataError, "unit is unknown"),
        ({"label_delay": "400d"}, DataError, "with a gap of 400d"),
    ],
)
def test_unusable_delay_is_an_error(prepare_frame, options, error, message):
    with pytest.raises(error, match=message):
        prepare_frame(make_frame()[::8], **options)


def test_commands_report_the_delay(cli, write_file, tmp_path):
    frame = make_frame()
    path = write_file(frame.assign(label=frame.label * (DAYS < 330)).to_csv(index=False))
    options = path, "-t", "label", "-m", "nb"
    result = cli("train", *options, "--estimate", "--json", "-q", "-o", tmp_path / "model.joblib")
    summary = json.loads(result.out)
    assert "--label-delay" in result.err and summary["estimate"]["label_delay"] in ("30d", "31d")
    assert summary["immature_rows"] == pytest.approx(np.sum(DAYS >= 330), rel=0.25)
    assert "label delay of 30d" in cli("compare", *options, "--label-delay", "30d", "--json").out
    model_options = path, "-m", tmp_path / "model.joblib", "--label-delay", "30d"
    assert "look incomplete" in cli("compare", *model_options).err
    assert "--label-delay 30d" in cli("inspect", *options[:3], "--label-delay", "30d").out


def test_final_model_does_not_inherit_the_intercept_error_of_walk_forward_models():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(1, 9, ROW_COUNT)
    y, rows = (rng.random(ROW_COUNT) < probabilities).astype(int), np.arange(4000, ROW_COUNT)
    biased_scores = to_two_class_scores(probabilities[rows] / 2)
    predictions = OutOfFoldPredictions(biased_scores, y[rows], row_indices=rows)
    scores = to_two_class_scores(probabilities)
    dataset = Dataset.from_arrays(np.zeros((ROW_COUNT, 1)), y)
    calibrator = Calibrator.fit(biased_scores, predictions.y)
    final, walk_forward = correct_priors(calibrator, predictions, dataset, scores)
    assert final(scores)[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)
    assert walk_forward(biased_scores)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)
