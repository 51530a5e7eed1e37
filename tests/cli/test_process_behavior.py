"""Imports, signals, pipes, write errors and the JIT cache, tested in subprocesses."""

import os
import pty
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path
from subprocess import PIPE

import pytest
from synthetic_datasets import format_csv, make_blobs

import rarefit
from rarefit.cli.main import run_command

pytestmark = pytest.mark.slow

FAST_METHOD = "-m", "rdpvr,subsets=20"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory with data.csv, long.csv, a model, and its predictions for data.csv."""
    directory = tmp_path_factory.mktemp("workspace")
    (directory / "data.csv").write_bytes(format_csv(make_blobs(), ["nö", "já"]))
    (directory / "long.csv").write_bytes(format_csv(make_blobs((40_000, 400)), ["nö", "já"]))
    with chdir(directory):
        assert run_command(["train", "data.csv", "-q", "-o", "model", *FAST_METHOD]) == 0
        assert run_command(["predict", "model", "data.csv", "-q", "-o", "expected"]) == 0
    return directory


@pytest.fixture
def existing_output(tmp_path):
    """An output file that a failed run must not modify."""
    (path := tmp_path / "output").write_text("old")
    return path


def assert_unmodified(path):
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def wait_until(condition, timeout_seconds=100):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def get_imported_modules(*arguments, cwd):
    argv = [sys.executable, "-X", "importtime", "-m", "rarefit", *arguments]
    result = subprocess.run(argv, capture_output=True, text=True, cwd=cwd, check=True)
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_heavy_libraries_are_not_imported(workspace):
    help_modules = get_imported_modules("--help", cwd=workspace)
    assert "typer" in help_modules and not help_modules & {"numba", "numpy", "pandas", "sklearn"}
    for arguments in (
        ("predict", "model", "data.csv", "--explain"),
        ("train", "data.csv", "-o", os.devnull),
    ):
        modules = get_imported_modules(*arguments, cwd=workspace)
        assert "numba" in modules and not modules & {"pandas", "sklearn"}
    rdpvr_arguments = "train", "data.csv", "-m", "rdpvr", "-q", "-o", os.devnull
    # Warm the JIT cache, because compiling imports scipy.
    get_imported_modules(*rdpvr_arguments, cwd=workspace)
    assert not get_imported_modules(*rdpvr_arguments, cwd=workspace) & {"rich", "scipy.linalg"}


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "data.csv", *FAST_METHOD),
        ("predict", "model", "data.csv"),
        ("resample", "data.csv"),
        ("compare", "data.csv", *FAST_METHOD),
    ],
)
def test_full_disk_preserves_existing_output(process, workspace, existing_output, arguments):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    result = process(
        *arguments, "-q", "-o", existing_output, cwd=workspace, preexec_fn=limit_file_size
    )
    assert result.status == 1
    assert result.err.startswith("error: cannot write") and "Traceback" not in result.err
    assert_unmodified(existing_output)


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_signal_during_write_preserves_existing_output(
    command, workspace, existing_output, signal_number, status
):
    argv = [*command, "predict", "model", "-o", existing_output]
    with subprocess.Popen(
        argv,
        cwd=workspace,
        stdin=PIPE,
        stderr=PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        child.stdin.write((workspace / "data.csv").read_bytes())
        child.stdin.flush()
        wait_until(
            lambda: any(path.stat().st_size > 100 for path in existing_output.parent.iterdir())
        )
        child.send_signal(signal_number)
        assert (child.wait(30), child.stderr.read()) == (status, b"")
    assert existing_output.read_text() == "old"
    assert len(list(existing_output.parent.iterdir())) == 1 + (signal_number == signal.SIGKILL)


def test_signal_during_training_preserves_existing_model(command, workspace, existing_output):
    argv = [*command, "train", "long.csv", "-m", "bagging,members=100000", "-o", existing_output]
    with subprocess.Popen(argv, cwd=workspace, stderr=PIPE) as child:
        child.stderr.readline()
        time.sleep(0.3)
        child.terminate()
        assert child.wait(30) == 143
    assert_unmodified(existing_output)


def test_late_invalid_row_preserves_existing_output(cli, workspace, existing_output):
    content = (workspace / "long.csv").read_bytes() + b"r,1,2\n"
    result = cli("predict", workspace / "model", "-o", existing_output, stdin=content)
    assert result.status == 1
    assert "line 40402" in result.err.replace(",", "")
    assert_unmodified(existing_output)


def test_input_is_rejected_as_output(cli, command, workspace):
    for arguments in (
        ("train", workspace / "data.csv", "-o", workspace / "data.csv"),
        ("predict", workspace / "model", workspace / "data.csv", "-o", workspace / "model"),
    ):
        assert cli(*arguments).status == 2
    with (workspace / "data.csv").open() as redirected:
        argv = [*command, "resample", "-o", workspace / "data.csv"]
        assert subprocess.run(argv, stdin=redirected, stderr=PIPE).returncode == 2


def test_output_to_device_and_named_pipe(cli, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(workspace)
    assert cli("train", "data.csv", "-o", os.devnull, *FAST_METHOD).status == 0
    assert Path(os.devnull).is_char_device()
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        fifo_content = pool.submit(fifo.read_bytes)
        assert cli("predict", "model", "data.csv", "-o", fifo).status == 0
    assert fifo_content.result() == (workspace / "expected").read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        ("predict", "model", "long.csv", "-q"),
        ("resample", "data.csv", "-q"),
        ("inspect", "data.csv", "-q"),
        ("inspect", "model"),
        ("--help",),
    ],
)
def test_broken_pipe_is_silent_and_write_error_is_reported(command, workspace, arguments):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    broken_pipe_result = subprocess.run(
        [*command, *arguments], cwd=workspace, stdout=write_fd, stderr=PIPE
    )
    os.close(write_fd)
    assert (broken_pipe_result.returncode, broken_pipe_result.stderr) == (141, b"")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full_device:
            full_device_result = subprocess.run(
                [*command, *arguments], cwd=workspace, stdout=full_device, stderr=PIPE
            )
        assert (full_device_result.returncode, full_device_result.stderr.count(b"\n")) == (1, 1)


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "arguments", [("predict", "model", "data.csv"), ("inspect", "model", "--json")]
)
def test_partial_write_fails(command, workspace, existing_output, arguments, unbuffered):
    with existing_output.open("wb") as output:
        result = subprocess.run(
            [*command, *arguments],
            cwd=workspace,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=output,
            stderr=PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)),
        )
    assert result.returncode == 1 and b"error: " in result.stderr


def test_rows_are_scored_as_they_arrive(command, workspace):
    rows, expected = (
        (workspace / name).read_bytes().splitlines(True) for name in ("data.csv", "expected")
    )
    with subprocess.Popen(
        [*command, "predict", "model", "-q"], cwd=workspace, stdin=PIPE, stdout=PIPE, bufsize=0
    ) as child:
        for line_slice in slice(0, 2), slice(2, 3), slice(3, 4):
            child.stdin.write(b"".join(rows[line_slice]))
            for line in expected[line_slice]:
                assert select.select([child.stdout], [], [], 60)[0]
                assert child.stdout.readline() == line
        child.stdin.close()
        assert child.wait(30) == 0


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {
            "LC_ALL": "C",
            "PYTHONUTF8": "0",
            "PYTHONCOERCECLOCALE": "0",
            "HOME": "/nonexistent",
            "FORCE_COLOR": "1",
            "COLUMNS": "20",
        },
    ],
)
def test_minimal_environment(process, workspace, environment):
    assert (
        process("predict", "model", "data.csv", cwd=workspace, env=environment).data
        == (workspace / "expected").read_bytes()
    )
    output = process("inspect", "model", cwd=workspace, env=environment).out
    assert "(20 members) on 240 rows and 4 columns" in output
    assert "já" in output and "\x1b" not in output


def test_unwritable_jit_cache_falls_back_to_compiling(process, workspace, tmp_path):
    """Block each cache directory with a file, because root ignores read-only permissions."""
    shutil.copytree(
        Path(rarefit.__file__).parent,
        tmp_path / "rarefit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (tmp_path / "rarefit" / "runtime" / "__pycache__").touch()
    environment = {"PYTHONPATH": str(tmp_path), "HOME": os.devnull}
    result = process("predict", "model", "data.csv", cwd=workspace, env=environment)
    assert result.data == (workspace / "expected").read_bytes()
    assert "Compiling" in result.err


def test_concurrent_runs_share_and_repair_jit_cache(process, workspace, tmp_path):
    def run_predict(_=None):
        """Run predict, and return whether it compiled."""
        result = process(
            "predict", "model", "data.csv", cwd=workspace, env={"RAREFIT_CACHE": str(tmp_path)}
        )
        assert result.data == (workspace / "expected").read_bytes()
        return "Compiling" in result.err

    with ThreadPoolExecutor() as pool:
        assert any(list(pool.map(run_predict, range(3))))
    assert not run_predict()
    first_path, *other_paths = sorted(tmp_path.iterdir())
    first_path.write_bytes(b"")
    for path in other_paths:
        path.write_bytes(path.read_bytes().replace(b"ELF", b"ILF"))
    assert other_paths and run_predict()
    assert not run_predict()


def test_progress_goes_to_terminal_and_json_to_pipe(command, workspace):
    master_fd, slave_fd = pty.openpty()
    argv = [*command, "train", "data.csv", "-o", os.devnull, "--json", *FAST_METHOD]
    with subprocess.Popen(
        argv, cwd=workspace, stdout=PIPE, stderr=slave_fd, env={"TERM": "xterm"}
    ) as child:
        os.close(slave_fd)
        terminal_output = b""
        with suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
        assert child.stdout.read().startswith(b"{")
    os.close(master_fd)
    assert b"Fitting members" in terminal_output and b"\x1b[" in terminal_output
