"""Compare the parse time of currency, percentage and unit columns with that of plain numbers.

Usage: python benchmarks/columns.py [--rows N]
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
from timing import measure_cpu_time, print_header, print_row

from rarefit.training.loading import load_labeled_table

COLUMN_COUNT = 5
REPEATS = 5
FORMATTERS = {
    "1234.50": lambda value: f"{value:.2f}",
    "$1234.50": lambda value: f"{'-' * (value < 0)}${abs(value):.2f}",
    "$1,234.50": lambda value: f"{'-' * (value < 0)}${abs(value):,.2f}",
    "($1,234.50)": lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f} ",
    "1.234,50 €": lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
    "1234.50%": lambda value: f"{value:.2f}%",
    "1234.50 kg": lambda value: f"{value:.2f} kg",
}


def write_table(path, values, formatter):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*(f"amount_{index}" for index in range(COLUMN_COUNT)), "class"])
        for index, row in enumerate(values.tolist()):
            writer.writerow([*map(formatter, row), "no" if index % 50 else "yes"])
    return path


def load_matrix(path):
    return load_labeled_table(path).dataset.x.raw


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=500_000)
    shape = parser.parse_args().rows, COLUMN_COUNT
    rng = np.random.default_rng(0)
    values = (rng.lognormal(7, 1.5, shape) * rng.choice([1, -1], shape, p=[0.9, 0.1])).round(2)
    durations = {name: [] for name in FORMATTERS}
    with tempfile.TemporaryDirectory() as directory:
        paths = {
            name: write_table(Path(directory, f"{index}.csv"), values, formatter)
            for index, (name, formatter) in enumerate(FORMATTERS.items())
        }
        for _ in range(REPEATS):
            for name, path in paths.items():
                seconds, matrix = measure_cpu_time(load_matrix, path)
                durations[name].append(seconds)
                np.testing.assert_array_equal(matrix, values)
    print_header("Cell format", "File to matrix, CPU s", "Ratio to plain numbers", "Target")
    baseline_seconds = min(durations["1234.50"])
    for name in FORMATTERS:
        seconds = min(durations[name])
        print_row(f"`{name}`", f"{seconds:.2f}", f"{seconds / baseline_seconds:.1f}", "at most 3")


if __name__ == "__main__":
    main()
