import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from rarefit.runtime import jit
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config

pytestmark = pytest.mark.slow

KERNELS = """
from constants import STEP
from rarefit.runtime.jit import no_alloc_kernel

@no_alloc_kernel
def add_step(value):
    return value + STEP

@no_alloc_kernel
def double_sum(value):
    return 2 * add_step(value)
"""


def test_changed_constant_or_version_recompiles(tmp_path):
    def run_kernel(step, version):
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        script = (
            f"import logging, rarefit.version; rarefit.version.__version__ = '{version}'; "
            "logging.basicConfig(level='INFO'); import kernels; print(kernels.double_sum(1))"
        )
        process = subprocess.run(
            [sys.executable, "-B", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"RAREFIT_CACHE": str(tmp_path / "cache")},
            capture_output=True,
            check=True,
        )
        return int(process.stdout), b"Compiling" in process.stderr

    (tmp_path / "kernels.py").write_text(KERNELS)
    results = [
        run_kernel(1, "1.0"),
        run_kernel(1, "1.0"),
        run_kernel(5, "1.0"),
        run_kernel(5, "2.0"),
    ]
    assert results == [(4, True), (4, False), (12, True), (12, True)]


def test_precompile_process_starts_only_on_cache_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("RAREFIT_CACHE", str(tmp_path))
    commands = []
    monkeypatch.setattr(
        subprocess, "Popen", lambda command, **_: commands.append(command) or Mock()
    )

    def double_value(value):
        return 2 * value

    for jobs, function, process_count in (
        (1, double_value, 0),
        (2, double_value, 0),
        (2, lambda value: 3 * value, 1),
    ):
        with (
            use_parallel_config(ParallelConfig(jobs)),
            jit.precompile_in_background("later.kernels"),
        ):
            assert jit.no_alloc_kernel(function)(0) == 0
        assert [command[-1] for command in commands] == ["later.kernels"] * process_count


def test_jit_warmup_script_succeeds():
    assert (
        subprocess.run([sys.executable, "-m", "rarefit.engine.methods.auto.jit_warmup"]).returncode
        == 0
    )
