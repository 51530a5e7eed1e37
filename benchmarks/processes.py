"""Measure the time and peak memory of subprocesses, and write their CSV inputs."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.csv

RAREFIT_COMMAND = [sys.executable, "-m", "rarefit"]

# A child inherits its parent's peak RSS, so a small intermediate process takes the measurements.
_MONITOR_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
timeout = float(sys.argv[1])
try:
    status = subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL, timeout=timeout or None)
except subprocess.TimeoutExpired:
    sys.exit(f"over {timeout:g} s")
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""
_RSS_UNITS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3


def measure_process(command, directory, timeout=0, stdin=subprocess.DEVNULL, use_cpu_time=False):
    """Run `command` in `directory`, and return its wall or CPU seconds and its peak RSS in MB.

    `timeout` is in seconds, and 0 disables it. A failure raises RuntimeError with its message.
    """
    with tempfile.TemporaryFile("w+") as stderr:
        monitor = [sys.executable, "-c", _MONITOR_SCRIPT, str(timeout), *map(os.fspath, command)]
        process = subprocess.run(
            monitor, cwd=directory, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr
        )
        if process.returncode:
            stderr.seek(0)
            lines = stderr.read().splitlines()
            error_lines = (line for line in lines if line.startswith("error"))
            raise RuntimeError(next(error_lines, lines[-1]))
    wall_seconds, cpu_seconds, peak_rss = map(float, process.stdout.split())
    return cpu_seconds if use_cpu_time else wall_seconds, peak_rss / _RSS_UNITS_PER_MB


def write_csv(file, x, y, category_codes=None, include_header=True):
    """Write `x` to four decimals, then an optional categorical column, then the class labels."""
    columns = {f"x{index}": column for index, column in enumerate(np.round(x, 4).T)}
    if category_codes is not None:
        columns["shop"] = np.char.add("s", category_codes.astype(str))
    labels = np.array(["no", "yes"] if y.max() < 2 else [f"c{code}" for code in range(y.max() + 1)])
    options = pyarrow.csv.WriteOptions(include_header=include_header, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns | {"class": labels[y]}), file, options)
