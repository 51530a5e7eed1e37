"""Measure time and peak memory on extreme table shapes, at a base size and at ten times that size.

Usage: python benchmarks/survey.py commands [SHAPE...]   every command, on each shape
       python benchmarks/survey.py methods [NAME...]     every method, by command line and Python
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from processes import RAREFIT_COMMAND, measure_process, write_csv
from timing import make_dataset, measure_wall_time, print_header, print_row

import rarefit
from rarefit.engine.methods.registry import METHOD_MODULES

TIMEOUT_SECONDS = 120  # per command


def make_multiclass_dataset(row_count):
    x, _ = make_dataset(row_count, 16, 1)
    rng = np.random.default_rng(1)
    return x, (x @ rng.normal(size=(16, 26)) + np.linspace(4, 0, 26)).argmax(axis=1)


def make_high_cardinality_dataset(row_count):
    category_codes = np.random.default_rng(1).integers(10_000, size=row_count)
    return *make_dataset(row_count, 10, row_count // 50), category_codes


# Per shape: the base row count, and a function from a row count to the arrays for `write_csv`.
SHAPES = {
    "long": (100_000, lambda row_count: make_dataset(row_count, 20, row_count // 100)),
    "1000-columns": (2_000, lambda row_count: make_dataset(row_count, 1000, row_count // 20)),
    "10000-categories": (30_000, make_high_cardinality_dataset),
    "26-classes": (10_000, make_multiclass_dataset),
    "1-in-10000": (100_000, lambda row_count: make_dataset(row_count, 10, row_count // 10_000)),
}
COMMANDS = [
    "inspect data.csv",
    "resample data.csv -m smote -o out.csv",
    "resample data.csv -m random-under -o out.arff",
    "train data.csv -m rdpvr -o model",
    "predict model data.csv -o out.csv",
    "train data.csv -m auto -o model",
    "predict model data.csv -o out.csv",
    "compare data.csv -m smote:nb -m balanced-forest --folds 2",
]


def measure_command(arguments, directory):
    """Return two table cells: seconds and peak MB, or the error message and an empty cell."""
    command = [*RAREFIT_COMMAND, *arguments.split()]
    try:
        seconds, peak_mb = measure_process(command, directory, TIMEOUT_SECONDS)
    except RuntimeError as error:
        return error, ""
    return f"{seconds:.1f}", f"{peak_mb:.0f}"


def benchmark_commands(shape_names, small_directory, large_directory):
    print_header("Shape", "Rows", "Command", "Seconds", "MB", "At 10x, s", "MB")
    for name in shape_names or SHAPES:
        row_count, make_arrays = SHAPES[name]
        write_csv(small_directory / "data.csv", *make_arrays(row_count))
        write_csv(large_directory / "data.csv", *make_arrays(10 * row_count))
        for arguments in COMMANDS:
            label = arguments.replace(" data.csv", "").split(" -o")[0]
            small_cells = measure_command(arguments, small_directory)
            large_cells = measure_command(arguments, large_directory)
            print_row(name, f"{row_count:,}", f"`{label}`", *small_cells, *large_cells)


def benchmark_methods(method_names, small_directory, large_directory):
    print_header(
        "Method", "train, 2,000 rows", "20,000 rows", "MB", "Python, 2,000", "20,000",
        "Scoring 20,000",
    )  # fmt: skip
    small_dataset, large_dataset = (
        make_dataset(row_count, 20, row_count // 20, seed=3) for row_count in (2_000, 20_000)
    )
    write_csv(small_directory / "data.csv", *small_dataset)
    write_csv(large_directory / "data.csv", *large_dataset)
    for name in method_names or METHOD_MODULES:
        model = rarefit.Classifier(name).fit(*small_dataset)  # JIT warm-up
        calls = [
            partial(model.fit, *small_dataset),
            partial(model.fit, *large_dataset),
            partial(model.predict, large_dataset[0]),
        ]
        durations = [measure_wall_time(call, repeats=2, budget_seconds=0.5)[0] for call in calls]
        arguments = f"train data.csv -m {name} -o model"
        print_row(
            f"`{name}`",
            measure_command(arguments, small_directory)[0],
            *measure_command(arguments, large_directory),
            *(f"{seconds:.3f}" for seconds in durations),
        )


MODES = {"commands": benchmark_commands, "methods": benchmark_methods}


def main():
    with (
        tempfile.TemporaryDirectory() as small_directory,
        tempfile.TemporaryDirectory() as large_directory,
    ):
        MODES[sys.argv[1]](sys.argv[2:], Path(small_directory), Path(large_directory))


if __name__ == "__main__":
    main()
