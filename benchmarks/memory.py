"""Measure peak memory on 20,000,000 rows, and the accuracy lost to sampling under --memory.

Usage: python benchmarks/memory.py [MILLIONS]

It needs 3 GB of temporary disk space.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import RAREFIT_COMMAND, measure_process, write_csv
from timing import make_dataset, print_header, print_row

SEED_COUNT = 6
# Each command's arguments, and the fraction of the rows that it reads.
COMMANDS = [
    ("train data.csv -m auto -o model", 1),
    ("train - -m rdpvr,subsets=100 -o model", 1),
    ("predict model tenth.csv -o /dev/null", 0.1),
    ("predict model - -o /dev/null", 1),
    ("inspect data.csv", 1),
    ("resample - -m random-under -o out.csv", 1),
]


def benchmark_peak_memory(directory, million_rows):
    x, y = make_dataset(million_rows * 100_000, 20, million_rows * 100)
    with open(directory / "data.csv", "wb") as file:
        for chunk_index in range(10):
            write_csv(file, x + chunk_index * 1e-3, y, include_header=chunk_index == 0)
    write_csv(directory / "tenth.csv", x, y)
    print_header("Command", "Rows", "Seconds", "MB")
    for arguments, row_fraction in COMMANDS:
        stdin_path = directory / "data.csv" if " - " in arguments else "/dev/null"
        command = [*RAREFIT_COMMAND, *arguments.split()]
        with subprocess.Popen(["cat", stdin_path], stdout=subprocess.PIPE) as producer:
            seconds, peak_mb = measure_process(command, directory, stdin=producer.stdout)
        print_row(
            f"`{arguments.split(' -o')[0]}`",
            f"{million_rows * 1e6 * row_fraction:,.0f}",
            f"{seconds:.0f}",
            f"{peak_mb:.0f}",
        )


def run_trial(directory, train_flags):
    """Return the number of training rows used, and the test AP, Brier score and F1."""
    train_arguments = f"train data.csv -o model --json -q {train_flags}"
    predict_arguments = "predict model test.csv -o /dev/null --metrics - -q"
    summary, evaluation = (
        json.loads(subprocess.check_output([*RAREFIT_COMMAND, *arguments.split()], cwd=directory))
        for arguments in (train_arguments, predict_arguments)
    )
    return summary["rows_used"], *(evaluation["metrics"][name] for name in ("ap", "brier", "f1"))


def benchmark_sampling_accuracy(directory):
    x, y = make_dataset(2_000_000, 20, 4_000)
    write_csv(directory / "data.csv", x[::2], y[::2])
    write_csv(directory / "test.csv", x[1::2], y[1::2])
    print_header("Method", "--memory", "Rows used", "AP", "Brier", "F1")
    for method in "auto", "rdpvr --calibrate --optimize f1":
        for memory_limit in "8GB", "100MB":
            flags = f"--memory {memory_limit} -m {method}"
            trials = [run_trial(directory, f"{flags} --seed {seed}") for seed in range(SEED_COUNT)]
            row_count, ap, brier, f1 = np.mean(trials, axis=0)
            ap_standard_error = np.std(trials, axis=0, ddof=1)[1] / SEED_COUNT**0.5
            metrics = f"{ap:.3f} ± {ap_standard_error:.3f}", f"{brier:.5f}", f"{f1:.3f}"
            print_row(f"`{method}`", memory_limit, f"{row_count:,.0f}", *metrics)


def main():
    with tempfile.TemporaryDirectory() as directory:
        benchmark_peak_memory(Path(directory), int(sys.argv[1]) if len(sys.argv) > 1 else 20)
        print()
        benchmark_sampling_accuracy(Path(directory))


if __name__ == "__main__":
    main()
