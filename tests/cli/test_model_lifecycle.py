"""The manual's scripts that score, evaluate and retrain a model, run verbatim."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

pytestmark = pytest.mark.slow

PAGE_PATH = Path(__file__).parents[2] / "docs" / "unattended.md"
SECTION_HEADING = "## A model in production"


def test_workflow_scores_evaluates_and_promotes_only_better_model(samples, tmp_path):
    section = PAGE_PATH.read_text("utf-8").split(SECTION_HEADING)[1]
    shell_functions, monthly_script = re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)[:2]
    (tmp_path / "sample_data").symlink_to(samples)
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_script(script):
        argv = ["bash", "-eo", "pipefail", "-c", shell_functions + script]
        environment = os.environ | {"PATH": search_path}
        return subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)

    def read_log(name):
        return json.loads((tmp_path / "logs" / f"{name}.json").read_text())

    result = run_script(monthly_script)
    assert result.returncode == 0, result.stderr
    outcomes = pd.read_csv(samples / "week-outcomes.csv")
    scored_outcomes = outcomes.merge(
        pd.read_csv(tmp_path / "scores" / "2026-03-07.csv"), on="payment_id"
    )
    (evaluation,) = read_log("check")["results"]
    assert evaluation["matched"] == len(outcomes)
    expected = average_precision_score(scored_outcomes["fraud"] == "yes", scored_outcomes["score"])
    assert evaluation["metrics"]["ap"] == pytest.approx(expected)
    live_model_bytes = (tmp_path / "live.joblib").read_bytes()
    assert read_log("renew")["save_best"]["written"]
    assert live_model_bytes == (tmp_path / "new.joblib").read_bytes()

    # A challenger that was trained on the test rows must not be promoted.
    result = run_script("renew history/ sample_data/week-outcomes.csv")
    assert result.returncode == 0, result.stderr
    assert read_log("renew")["save_best"]["written"] is False
    assert (tmp_path / "live.joblib").read_bytes() == live_model_bytes

    def write_batch(day_offset, **columns):
        times = pd.to_datetime(outcomes["time"]) + pd.Timedelta(days=day_offset)
        batch = outcomes.drop(columns="fraud").assign(time=times, **columns)
        batch.to_csv(tmp_path / "batch.csv", index=False)

    write_batch(7, amount="")
    assert run_script("score batch.csv 2026-03-14").returncode == 3
    assert not (tmp_path / "scores" / "2026-03-14.csv").exists()
    assert read_log("2026-03-14-drift")["blank"]["amount"]["batch"] == 1

    write_batch(14)  # the history lacks the week before it
    result = run_script("score batch.csv 2026-03-21")
    assert result.returncode == 3 and "stale" in result.stderr
    assert not (tmp_path / "scores" / "2026-03-21.csv").exists()
