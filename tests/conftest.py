"""Fixtures that run the command line and locate the data sets."""

import compileall
import gc
import io
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["table_fixtures"]

ROOT = Path(__file__).parent.parent
PROCESS_TIMEOUT_SECONDS = 200

# As in the command line. Idle OpenMP and BLAS threads spin, and starve the other test workers.
for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ.setdefault(variable, "1")
gc.set_threshold(200_000)  # likewise: importing and compiling make many objects and little garbage

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart(session):
    """Compile the package once, or under PYTHONDONTWRITEBYTECODE every subprocess would."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(find_spec("rarefit").origin).parent, quiet=2)


@dataclass
class CommandResult:
    """A command's exit status, its stdout as bytes (`data`) and text (`out`), and its stderr."""

    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()


@pytest.fixture
def cli(monkeypatch, capfdbinary, tmp_path_factory):
    """Run the command line in this process: `cli("train", path, stdin=b"...")`."""
    from rarefit.cli.main import run_command

    def run_in_process(*arguments, stdin=b""):
        stdin_path = tmp_path_factory.mktemp("stdin") / "bytes"
        stdin_path.write_bytes(stdin)
        capfdbinary.readouterr()  # discard earlier output
        with io.TextIOWrapper(stdin_path.open("rb")) as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            status = run_command([str(argument) for argument in arguments])
        stdout, stderr = capfdbinary.readouterr()
        return CommandResult(status, stdout, stderr.decode())

    return run_in_process


@pytest.fixture(scope="session")
def command():
    """The argv prefix that runs rarefit, for `subprocess.Popen`."""
    return [sys.executable, "-m", "rarefit"]


@pytest.fixture(scope="session")
def process(command):
    """Run the command line in a subprocess. Keywords are passed to `subprocess.run`."""

    def run_subprocess(*arguments, stdin=b"", **keywords):
        argv = [*command, *map(str, arguments)]
        completed = subprocess.run(
            argv, input=stdin, capture_output=True, timeout=PROCESS_TIMEOUT_SECONDS, **keywords
        )
        return CommandResult(completed.returncode, completed.stdout, completed.stderr.decode())

    return run_subprocess


@pytest.fixture(scope="session")
def samples():
    """The directory of the sample tables."""
    return ROOT / "sample_data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of the public data sets, which is outside the repository."""
    directory = Path(os.environ.get("RAREFIT_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the public data sets were not found; set RAREFIT_DATA to their directory")
    return directory


@pytest.fixture
def rng():
    import numpy as np  # not at the top, which precedes the thread limits

    return np.random.default_rng(0)
