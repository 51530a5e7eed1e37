"""Measure how `rarefit train` scales on long texts, many classes and sparse ARFF.

Usage: python benchmarks/auto_growth.py [WORD]...

Each kind of input comes in sizes a factor of ten apart. With WORD arguments, only inputs whose
names contain one of them run. Times are CPU seconds on one thread, and assume a warm JIT cache.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_header, print_row


def write_text_table(row_count, text_length, path):
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnop")
    vocabulary = ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(20_000)]
    corpus = " ".join(rng.choice(vocabulary, 400_000))
    with path.open("w") as stream:
        stream.write("x,note,class\n")
        for index, start in enumerate(rng.integers(len(corpus) - text_length, size=row_count)):
            is_positive = index % 5 == 0
            note = "refund now " * is_positive + corpus[start : start + text_length]
            stream.write(f"{rng.normal():.3f},{note},{int(is_positive)}\n")


def write_multiclass_table(class_count, row_count, path):
    rng, y = np.random.default_rng(0), np.arange(row_count) % class_count
    x = rng.normal(size=(class_count, 20))[y] + rng.normal(size=(row_count, 20))
    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    frame.assign(**{"class": [f"c{code}" for code in y]}).to_csv(path, index=False)


def write_sparse_arff(row_count, column_count, path):
    """Write up to 20 nonzeros per row. Most positive rows have one in the first 30 columns."""
    rng = np.random.default_rng(0)
    lines = ["@relation words", *(f"@attribute w{index} numeric" for index in range(column_count))]
    lines += ["@attribute class {no,yes}", "@data"]
    for is_positive in rng.random(row_count) < 0.08:
        signal_index = rng.integers(30 if is_positive and rng.random() < 0.7 else column_count)
        indices = sorted({signal_index, *rng.integers(column_count, size=19)})
        cells = [f"{index} 1" for index in indices] + [f"{column_count} yes"] * int(is_positive)
        lines.append("{" + ",".join(cells) + "}")
    path.write_text("\n".join(lines) + "\n")


INPUT_WRITERS = {
    "sparse ARFF, 1,500 by 8,000": partial(write_sparse_arff, 1500, 8000),
    "sparse ARFF, 15,000 by 8,000": partial(write_sparse_arff, 15_000, 8000),
    "400 texts of 100 kB": partial(write_text_table, 400, 100_000),
    "400 texts of 1 MB": partial(write_text_table, 400, 1_000_000),
    "2,200 texts of 1 MB": partial(write_text_table, 2200, 1_000_000),
    "220,000 texts of 10 kB": partial(write_text_table, 220_000, 10_000),
    "12 classes, 1,200 rows": partial(write_multiclass_table, 12, 1200),
    "120 classes, 12,000 rows": partial(write_multiclass_table, 120, 12_000),
    "100 classes, 6,000 rows": partial(write_multiclass_table, 100, 6000),
    "1,000 classes, 6,000 rows": partial(write_multiclass_table, 1000, 6000),
}


def benchmark_training(name, directory):
    table_path, model_path = directory / "table.csv", directory / "model.joblib"
    INPUT_WRITERS[name](table_path)
    model_path.unlink(missing_ok=True)
    command = [sys.executable, "-m", "rarefit", "train", table_path, "-qj1", "-o", model_path]
    _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    print_row(
        name,
        f"{table_path.stat().st_size / 1e6:,.1f}",
        f"{usage.ru_utime + usage.ru_stime:.1f}",
        f"{usage.ru_maxrss / 1e3:,.0f}",
        f"{model_path.stat().st_size / 1e6:.1f}" if model_path.exists() else "failed",
    )


def main():
    print_header("Input", "File, MB", "Time, s", "Peak memory, MB", "Model, MB")
    with tempfile.TemporaryDirectory() as directory:
        for name in INPUT_WRITERS:
            if any(word in name for word in sys.argv[1:] or [""]):
                benchmark_training(name, Path(directory))


if __name__ == "__main__":
    main()
