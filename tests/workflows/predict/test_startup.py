"""Reading begins before the model is loaded, and a plain run imports little."""

import subprocess
import sys

import pytest
from synthetic_payments import make_payments

import rarefit
from rarefit.io import layout
from rarefit.workflows.predict import startup


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    """A model, and a file of rows for it."""
    directory, frame = tmp_path_factory.mktemp("startup"), make_payments(400, 1)
    rows = frame.drop(columns="fraud")
    rarefit.Classifier("logistic").fit(rows, frame["fraud"]).save(directory / "model")
    rows.to_csv(directory / "rows.csv", index=False)
    return directory / "model", directory / "rows.csv"


@pytest.mark.parametrize("max_cells", [0, 10**9])
@pytest.mark.parametrize(("last_line", "expected_status"), [("", 0), ("too,short\n", 1)])
def test_reading_ahead_changes_no_result(
    cli, input_paths, tmp_path, monkeypatch, last_line, expected_status, max_cells
):
    (path := tmp_path / "rows.csv").write_text(input_paths[1].read_text() + last_line)
    monkeypatch.setattr(layout, "compute_block_size", lambda _: 2000)
    expected = cli("predict", input_paths[0], path, "--jobs=2")
    monkeypatch.setattr(startup, "_MIN_READ_AHEAD_BYTES", 0)
    monkeypatch.setattr(startup, "_MAX_READ_AHEAD_CELLS", max_cells)
    actual = cli("predict", input_paths[0], path, "--jobs=2")
    assert (actual.status, actual.out, actual.err) == (expected_status, expected.out, expected.err)


def test_slow_imports_are_deferred_or_avoided(input_paths):
    script = (
        "import sys, rarefit.workflows.predict.startup; from rarefit.cli.main import run_command\n"
        "print('numba' in sys.modules, run_command(sys.argv[1:]))\n"
        "print({'joblib', 'pydantic'} & set(sys.modules))"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "predict",
        *input_paths,
        "-o",
        input_paths[1].with_name("out.csv"),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "False 0\nset()\n", result.stderr
