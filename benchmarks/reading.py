"""Measure read times: ARFF against CSV, and `inspect` against a pandas script.

Usage: python benchmarks/reading.py [--rows N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import RAREFIT_COMMAND
from timing import make_dataset, measure_wall_time, print_header, print_row

from rarefit.io.cell_formatting import format_cells
from rarefit.io.csv.writer import format_csv_header, format_csv_lines
from rarefit.io.text_writer import create_text_writer
from rarefit.training.loading import load_labeled_table

PEER_SCRIPT = "import sys, pandas, imblearn, joblib; pandas.read_csv(sys.argv[1], engine='pyarrow')"


def write_csv_and_arff(csv_path, row_count, column_count, categorical_count):
    """Write one table to `csv_path` and to the same path with the suffix .arff.

    The last `categorical_count` features are strings with spaces. The first has 10,000 categories.
    """
    x, y = make_dataset(row_count, column_count, row_count // 50)
    numeric_count = column_count - categorical_count
    columns = [format_cells(values, None, 4) for values in x.T[:numeric_count]]
    for index, values in enumerate(x.T[numeric_count:]):
        cardinality = 5 if index else 10_000
        codes = (np.abs(values) * 1e6).astype(int) % cardinality
        columns.append(format_cells(codes, [f"kind {code}" for code in range(cardinality)]))
    columns.append(format_cells(y, ["no", "yes"]))
    names = [*(f"x{index}" for index in range(column_count)), "class"]
    csv_path.write_bytes(format_csv_header(names) + format_csv_lines(columns))
    labeled = load_labeled_table(csv_path)
    with csv_path.with_suffix(".arff").open("wb") as stream:
        create_text_writer(stream, labeled.table, labeled.schema, "arff").write(labeled.table)


def measure_load_time(path):
    seconds, _ = measure_wall_time(
        lambda: len(load_labeled_table(path).dataset), budget_seconds=4, repeats=3
    )
    return seconds


def measure_command_time(command):
    seconds, _ = measure_wall_time(
        lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
        repeats=3,
        budget_seconds=10,
    )
    return seconds


def print_comparison(name, seconds, baseline_seconds, max_ratio):
    ratio = seconds / baseline_seconds
    print_row(
        name, f"{seconds:.2f}", f"{baseline_seconds:.2f}", f"{ratio:.2f}", f"at most {max_ratio}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    row_count = parser.parse_args().rows
    shapes = {
        "20 numeric columns": (row_count, 20, 0),
        "12 numeric and 8 categorical columns": (row_count, 20, 8),
        "1,000 numeric columns": (row_count // 50, 1000, 0),
    }
    with tempfile.TemporaryDirectory() as directory:
        paths = {}
        for index, (name, shape) in enumerate(shapes.items()):
            path = paths[f"{shape[0]:,} rows, {name}"] = Path(directory, f"table{index}.csv")
            write_csv_and_arff(path, *shape)
        print_header("File to matrix", "ARFF, s", "CSV, s", "Ratio", "Target")
        for name, path in paths.items():
            arff_seconds = measure_load_time(path.with_suffix(".arff"))
            print_comparison(name, arff_seconds, measure_load_time(path), max_ratio=1.5)

        print()
        print_header("End to end", "inspect, s", "pandas import and read, s", "Ratio", "Target")
        for name, path in paths.items():
            seconds = measure_command_time([*RAREFIT_COMMAND, "inspect", path])
            peer_seconds = measure_command_time([sys.executable, "-c", PEER_SCRIPT, path])
            print_comparison(name, seconds, peer_seconds, max_ratio=2)


if __name__ == "__main__":
    main()
