"""`compare` with history features: fitted methods, --test, saved models and --save-best."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from rarefit.data.schema.options import ColumnOptions
from rarefit.io.options import ReadOptions
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.workflows.compare.preparation import PreparationConfig, prepare_problems
from rarefit.workflows.compare.sources import TableSource, resolve_sources
from rarefit.workflows.compare.splits import SplitConfig

HISTORY_FLAGS = "--entity", "card", "--entity", "terminal", "--label-delay", "7d"
COLUMNS = ColumnOptions(entities=("card", "terminal"), label_delay="7d")


def prepare_problem(path, split_config):
    config = PreparationConfig(ReadOptions(), split_config, 0, ThresholdConfig(), (), ())
    return prepare_problems([TableSource("cards", str(path), COLUMNS)], config)[0].problem


def write_shuffled_labels(frame, is_shuffled, path):
    frame = frame.copy()
    labels = frame.loc[is_shuffled, "fraud"].to_numpy()
    frame.loc[is_shuffled, "fraud"] = np.random.default_rng(0).permutation(labels)
    frame.to_csv(path, index=False)
    return path


def assert_equal_features(problems):
    (first_train, first_test), (second_train, second_test) = (
        problem.select_history_features().split_data(-1) for problem in problems
    )
    assert first_train.schema.derived_features
    assert first_train.schema.feature_names == second_train.schema.feature_names
    assert not np.array_equal(first_test.y, second_test.y)
    np.testing.assert_array_equal(first_train.dataset.x.raw, second_train.dataset.x.raw)
    np.testing.assert_array_equal(first_test.x.raw, second_test.x.raw)


def test_labels_within_delay_change_no_feature_of_last_fold(samples, tmp_path):
    frame = pd.read_csv(samples / "cards.csv")
    path = write_shuffled_labels(frame, frame["time"] >= "2026-02-23", tmp_path / "cards.csv")
    config = SplitConfig(holdout=0.3)
    assert_equal_features([prepare_problem(file, config) for file in (samples / "cards.csv", path)])


def test_labels_of_test_file_change_no_feature(samples, tmp_path):
    frame = pd.read_csv(samples / "week-outcomes.csv")
    path = write_shuffled_labels(frame, frame.index >= 0, tmp_path / "week.csv")
    assert_equal_features(
        prepare_problem(samples / "cards.csv", SplitConfig(test_path=str(test_path)))
        for test_path in (samples / "week-outcomes.csv", path)
    )


def test_test_file_saved_model_and_predict_agree(cli, samples, tmp_path):
    cards, outcomes, model = samples / "cards.csv", samples / "week-outcomes.csv", tmp_path / "m"
    related = "--related", samples / "terminals.csv"
    result = cli(
        *("compare", cards, "--test", outcomes, "--time", "time", *HISTORY_FLAGS, *related),
        *("-m", "logistic", "--save-best", model, "--json"),
    )
    assert result.status == 0, result.err
    assert "needs --history" in result.err
    fitted_ap = json.loads(result.out)["results"][0]["metrics"]["ap"]

    result = cli("compare", outcomes, "-m", model, "--history", cards, *related, "--json")
    assert result.status == 0, result.err
    assert json.loads(result.out)["results"][0]["metrics"]["ap"] == pytest.approx(fitted_ap)

    scores_path = tmp_path / "scores.csv"
    cli("predict", model, samples / "week.csv", "--history", cards, *related, "-o", scores_path)
    is_fraud = pd.read_csv(outcomes)["fraud"] == "yes"
    expected = average_precision_score(is_fraud, pd.read_csv(scores_path)["score"])
    assert fitted_ap == pytest.approx(expected, abs=1e-3)

    result = cli("compare", outcomes, "-m", model, *related)
    assert result.status == 3 and str(model) in result.err and "--history" in result.err

    # Two models read one pipe, whose last week is missing.
    stale_history = b"".join(cards.read_bytes().splitlines(keepends=True)[:-600])
    copy_path = shutil.copy(model, tmp_path / "copy")
    arguments = "compare", outcomes, "-m", model, "-m", copy_path, "--history", "-", *related
    result = cli(*arguments, stdin=stale_history)
    assert result.status == 3 and "stale" in result.err
    assert cli(*arguments, "--allow-blank", "time,fraud", stdin=stale_history).status == 0

    result = cli("compare", cards, "-m", model, "--history", cards, *related)
    assert "Not evaluated: 4,952 rows" in result.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--entity", "card", "--label-delay", "0", "--repeats", "2"), "split at random"),
        (("--entity", "card", "--history", "earlier.csv"), "--history is for saved models"),
        (("--related", "terminals.csv"), "--related needs --entity"),
        (("--entity", "terminal", "--related", "terminals.csv", "-o", "terminals.csv"), "input"),
    ],
)
def test_invalid_options_are_rejected(cli, samples, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terminals.csv").write_bytes((samples / "terminals.csv").read_bytes())
    result = cli("compare", samples / "cards.csv", "-m", "nb", *arguments)
    assert result.status == 2 and expected in result.err


def test_parquet_dataset_is_one_table_and_suite_sets_history_options(samples, tmp_path):
    frame = pd.read_csv(samples / "week-outcomes.csv")
    frame.assign(day=frame["time"].str[:10]).to_parquet(tmp_path / "week", partition_cols=["day"])
    assert len(resolve_sources([str(tmp_path / "week")], [], COLUMNS)) == 1

    suite_path = tmp_path / "suite.csv"
    suite_path.write_text("file,entity,label_delay,related\nweek,card;terminal,1d,types.csv\n")
    (source,) = resolve_sources([], [str(suite_path)], ColumnOptions())
    assert source.columns == ColumnOptions(
        entities=("card", "terminal"), label_delay="1d", related=(str(tmp_path / "types.csv"),)
    )
