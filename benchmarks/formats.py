"""Time `predict` from and to each format, and well-formed CSV against another rarefit version.

Usage: python benchmarks/formats.py [--rows N] [--baseline SRC] [--excel]

SRC is the src directory of the other version. Times are CPU seconds of the whole process, the
minimum of three interleaved runs. --excel only times writing predictions to Excel, beside
rustpy-xlsxwriter, which also writes in constant memory, and jetxl, which needs the whole table.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from processes import RAREFIT_COMMAND, measure_process
from timing import make_dataset, print_header, print_row

from rarefit.data.table import arrow_types
from rarefit.io.output_columns import OutputColumn
from rarefit.io.sinks import open_sink

MAX_XLSX_INPUT_ROWS = 100_000
MAX_OUTPUT_ROWS = 500_000
TRAIN_COMMAND = [*RAREFIT_COMMAND, "train", "train.csv", "-m", "cart", "-o"]
PREDICT_COMMAND = [*RAREFIT_COMMAND, "predict"]
READ_COMMAND = [sys.executable, "-c", "import rarefit; rarefit.read('rows.csv')"]


def make_table(row_count):
    """Return an Arrow table with an ID, 16 numeric columns, 4 categorical columns and a class."""
    x, y = make_dataset(row_count, 20, row_count // 50)
    columns = {"id": pa.array(np.char.add("r", np.arange(row_count).astype(str)))}
    columns |= {f"x{index}": np.round(x[:, index], 4) for index in range(16)}
    for index, cardinality in enumerate([1000, 50, 5, 5]):
        codes = (np.abs(x[:, 16 + index]) * 1e6).astype(int) % cardinality
        columns[f"c{index}"] = pa.array([f"kind {code}" for code in range(cardinality)]).take(codes)
    return pa.table(columns | {"class": pa.array(["no", "yes"]).take(y)})


def write_table(table, path):
    """Write `table` in the format of the extension of `path`."""
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    else:
        columns = [OutputColumn(field.name, field.type) for field in table.schema]
        with path.open("wb") as stream, open_sink(stream, path.suffix[1:], columns) as write_block:
            for batch in table.to_batches(50_000):
                write_block(list(map(arrow_types.format_array, batch.columns)))


def measure_commands(commands, directory):
    """Return a (commands, 2) array of the minimum CPU seconds and peak MB over three runs."""
    runs = [
        [measure_process(command, directory, use_cpu_time=True) for command in commands]
        for _ in range(3)
    ]
    return np.min(runs, axis=0)


def benchmark_formats(table, directory):
    print_header("predict from", "Rows", "CPU, s", "Peak, MB")
    row_counts = {
        "csv": [len(table), 4 * len(table)],
        "parquet": [len(table), 4 * len(table)],
        "jsonl": [len(table) // 4, len(table)],
        "xlsx": [min(len(table), MAX_XLSX_INPUT_ROWS)],
    }
    paths = {
        (format_name, row_count): directory / f"{row_count}.{format_name}"
        for format_name in row_counts
        for row_count in row_counts[format_name]
    }
    for (_, row_count), path in paths.items():
        write_table(pa.concat_tables([table] * 4)[:row_count], path)
    commands = [[*PREDICT_COMMAND, "model", path] for path in paths.values()]
    measurements = measure_commands(commands, directory)
    for (format_name, row_count), (seconds, peak_mb) in zip(paths, measurements, strict=True):
        print_row(format_name, f"{row_count:,}", f"{seconds:.2f}", f"{peak_mb:.0f}")

    print()
    print_header("predict to", "Rows", "CPU, s", "Peak, MB")
    row_count = min(len(table), MAX_OUTPUT_ROWS)
    write_table(table[:row_count], directory / "input.parquet")
    commands = [[*PREDICT_COMMAND, "model", "input.parquet", "--to", name] for name in row_counts]
    measurements = measure_commands(commands, directory)
    for format_name, (seconds, peak_mb) in zip(row_counts, measurements, strict=True):
        print_row(format_name, f"{row_count:,}", f"{seconds:.2f}", f"{peak_mb:.0f}")


def compare_with_baseline(baseline_directory, table, directory):
    baseline_prefix = ["env", f"PYTHONPATH={baseline_directory.resolve()}"]
    write_table(table, directory / "rows.csv")
    measure_process([*baseline_prefix, *TRAIN_COMMAND, "baseline_model"], directory)
    inspect_command = [*RAREFIT_COMMAND, "inspect", "rows.csv"]
    command_pairs = {
        "rarefit.read": [READ_COMMAND, [*baseline_prefix, *READ_COMMAND]],
        "inspect": [inspect_command, [*baseline_prefix, *inspect_command]],
        "predict": [
            [*PREDICT_COMMAND, "model", "rows.csv"],
            [*baseline_prefix, *PREDICT_COMMAND, "baseline_model", "rows.csv"],
        ],
    }
    print_header(f"{len(table):,} rows of CSV", "CPU, s", "Baseline, s", "Ratio")
    for name, commands in command_pairs.items():
        seconds, baseline_seconds = measure_commands(commands, directory)[:, 0]
        ratio = seconds / baseline_seconds
        print_row(name, f"{seconds:.2f}", f"{baseline_seconds:.2f}", f"{ratio:.2f}")
    print()


def compare_excel_writers(directory):
    import jetxl
    import rustpy_xlsxwriter

    table = make_table(MAX_OUTPUT_ROWS).select(["id", "class", "x0"])
    path = directory / "rows.xlsx"
    writers = {
        "rarefit": lambda: write_table(table, path),
        "rustpy-xlsxwriter": lambda: rustpy_xlsxwriter.write_worksheet(table, str(path)),
        "jetxl": lambda: jetxl.write_sheet_arrow(table, str(path)),
    }
    print_header(f"{len(table):,} rows to Excel", "Wall, s", "CPU, s", "File, MB")
    for name, write_workbook in writers.items():
        durations = []
        for _ in range(3):
            wall_start, cpu_start = time.perf_counter(), time.process_time()
            write_workbook()
            durations.append([time.perf_counter() - wall_start, time.process_time() - cpu_start])
        seconds = map("{:.2f}".format, np.min(durations, axis=0))
        print_row(name, *seconds, f"{path.stat().st_size / 1e6:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--excel", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        if options.excel:
            compare_excel_writers(directory)
            return
        table = make_table(options.rows)
        write_table(table[:20_000], directory / "train.csv")
        measure_process([*TRAIN_COMMAND, "model"], directory)
        if options.baseline:
            compare_with_baseline(options.baseline, table, directory)
        benchmark_formats(table, directory)


if __name__ == "__main__":
    main()
