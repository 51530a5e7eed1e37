"""The estimate that `train` reports matches the saved model's metrics on new rows."""

import json

import numpy as np
import pytest
import traps

pytestmark = pytest.mark.slow

FAST_OPTIONS = "-m", "rdpvr,subsets=30", "--estimate"


@pytest.fixture
def train_and_evaluate(cli, tmp_path):
    """Return the JSON of `train`, the JSON of `predict --metrics`, and the stderr of both."""

    def run_commands(train, test, *flags, resample=False):
        train_path, model_path = tmp_path / "train.csv", tmp_path / "model"
        train.to_csv(train_path, index=False)
        if resample:
            train_path.write_bytes(cli("resample", "--provenance", train_path, "-t", "bad").data)
        training = cli("train", train_path, "-t", "bad", "-o", model_path, "--json", *flags)
        assert training.status == 0, training.err
        metrics_path = tmp_path / "metrics.json"
        outputs = "-o", tmp_path / "scores", "--metrics", metrics_path
        scoring = cli("predict", model_path, "-", *outputs, stdin=test.to_csv().encode())
        evaluation = json.loads(metrics_path.read_text())
        return json.loads(training.out), evaluation, training.err + scoring.err

    return run_commands


def make_rng(seed=1):
    return np.random.default_rng(seed)


@pytest.mark.parametrize(
    ("make_frames", "expected_protocol"),
    [
        (traps.make_depot_outages, 'by "shipped"'),
        (traps.make_machine_readings, 'each "unit_no" together'),
        (traps.make_overlapping_exports, "duplicates"),
    ],
)
def test_estimated_ap_and_recall_hold(train_and_evaluate, make_frames, expected_protocol):
    train, test = make_frames(make_rng())
    summary, actual, stderr = train_and_evaluate(train, test, *FAST_OPTIONS, "--min-recall", 0.8)
    low, high = summary["estimate"]["intervals"]["ap"]
    assert low < actual["metrics"]["ap"] < high < 0.45
    assert actual["metrics"]["recall"] > 0.75
    assert expected_protocol in summary["estimate"]["protocol"] and expected_protocol in stderr


def test_new_and_known_entities_are_reported_and_the_lower_ap_is_used(train_and_evaluate):
    frames = traps.make_machine_readings(make_rng(), 900)
    summary, _, stderr = train_and_evaluate(*frames, *FAST_OPTIONS)
    new, known = (summary["estimate"]["entities"][name] for name in ("new", "known"))
    assert summary["estimate"]["metrics"]["ap"] == new["ap"] < known["ap"] - 0.3
    assert "For a known one" in stderr
    ungrouped_summary, _, _ = train_and_evaluate(*frames, *FAST_OPTIONS, "--group", "none")
    assert ungrouped_summary["estimate"]["metrics"]["ap"] > 0.7


def test_later_dates_are_not_drift(train_and_evaluate, cli, tmp_path):
    train, test = traps.make_depot_outages(make_rng(), 3000)
    train_and_evaluate(train, test, "-m", "nb")
    result = cli("predict", tmp_path / "model", "--max-drift", 0.25, stdin=test.to_csv().encode())
    assert result.status == 0


def test_estimate_of_a_resampled_file_matches_its_model(train_and_evaluate):
    train, test = traps.make_iid_rows(make_rng(), 3000), traps.make_iid_rows(make_rng(2), 10_000)
    flags = "-m", "none:logistic", "--estimate"
    summary, actual, _ = train_and_evaluate(train, test, *flags, resample=True)
    actual_recall = actual["metrics"]["recall"]
    assert actual_recall > 0.6
    assert summary["estimate"]["metrics"]["recall"] == pytest.approx(actual_recall, abs=0.08)


@pytest.mark.parametrize("method", ["weighted:logistic", "none:logistic", "smote:lda", "max-f1"])
def test_memory_sampling_preserves_recall(train_and_evaluate, method):
    train, test = (traps.make_iid_rows(make_rng(seed), 30_000, 0.02) for seed in (1, 2))
    _, unsampled, _ = train_and_evaluate(train, test, "-m", method)
    summary, sampled, _ = train_and_evaluate(train, test, "-m", method, "--memory", "800kB")
    assert summary["rows_used"] < 10_000
    assert sampled["metrics"]["recall"] == pytest.approx(unsampled["metrics"]["recall"], abs=0.1)


def test_training_rows_are_recognized(train_and_evaluate):
    train, test = traps.make_iid_rows(make_rng(), 1000), traps.make_iid_rows(make_rng(2), 1000)
    summary, actual, stderr = train_and_evaluate(train, train, *FAST_OPTIONS)
    assert actual["trained_on"] == 1000 and actual["estimate"] == summary["estimate"]
    assert f"On held-out rows it had ap {summary['estimate']['metrics']['ap']:.3f}" in stderr
    assert train_and_evaluate(train, test, *FAST_OPTIONS)[1]["trained_on"] == 0


def test_new_entities_are_not_drift(train_and_evaluate, cli, tmp_path):
    train, test = (
        frame.assign(unit_no="U" + frame.unit_no.astype(str))
        for frame in traps.make_machine_readings(make_rng(), 900)
    )
    train_and_evaluate(train, test, *FAST_OPTIONS)
    result = cli("predict", tmp_path / "model", "--max-drift", 0.25, stdin=test.to_csv().encode())
    assert result.status == 0 and "warning" not in result.err


def test_two_features_that_determine_the_label_get_a_warning(train_and_evaluate):
    frame = traps.make_iid_rows(make_rng(), 1500)
    frame["owed"] = make_rng(2).uniform(100, 200, 1500).round(2)
    frame["paid"] = frame["owed"] - 30 * frame.bad
    options = "-m", "lda", "--estimate"
    assert 'relies mostly on "paid"' in train_and_evaluate(frame, frame, *options)[2]
    options += "--feature", "owed", "--feature", "paid"
    assert "relies mostly" not in train_and_evaluate(frame, frame, *options)[2]
