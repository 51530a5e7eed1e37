"""Compare the metrics and intervals that `train` estimates with the model's metrics on later rows.

    python benchmarks/estimates.py [DIRECTORY ...] [--cut SHARE]... [--only NAME]... [--seeds N]
                                   [--dated] [-- TRAIN OPTIONS]

Runs on each NAME-train and NAME-test pair that a directory's suite.csv lists or, without a
directory, on the synthetic tables of traps.py.

  --cut SHARE  train on this earliest share of a dated training file, and test on half as many rows
               after it; use this to choose settings. 1, the default, uses the test file.
  --dated      skip the tables whose test file is a random sample
"""

import argparse
import io
import json
import sys
import tempfile
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_header, print_row
from traps import SCENARIOS

from rarefit.cli.main import run_command

METRICS = "ap", "auc", "lift", "precision", "recall"
ROW_ORDER = "rows"  # in suite.csv, a test file that holds the last rows


@dataclass(frozen=True)
class Case:
    name: str
    train_path: Path
    test_path: Path
    train_flags: tuple[str, ...]
    predict_flags: tuple[str, ...] = ()
    time_column: str = ""  # by which the test file is later; empty if it is a random sample
    uses_history: bool = False


def read_cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_frames(frames, output_directory):
    paths = output_directory / "train.csv", output_directory / "test.csv"
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False)
    return paths


def iter_suite_cases(directory):
    for entry in read_cells(directory / "suite.csv").to_dict("records"):
        name = entry["name"]
        train_path, test_path, related_path = (
            directory / f"{name}-{part}.csv.gz" for part in ("train", "test", "related")
        )
        flags = [f"--{option}={entry[option]}" for option in ("target", "positive")]
        related = (f"--related={related_path}",) if entry.get("related_time") else ()
        time_column = entry.get("split") or entry["time"]
        if time_column == "random":
            time_column, flags = "", [*flags, "--time=none"]
        elif "entities" in entry:
            flags += [f"--entity={entity}" for entity in entry["entities"].split("|")]
            options = "time", "label_delay", "related_time"
            flags += [f"--{key.replace('_', '-')}={entry[key]}" for key in options if entry[key]]
            if pd.read_csv(train_path, usecols=[time_column], dtype=str).nunique().item() == 1:
                time_column = ""
        flags = (*flags, *related)
        yield Case(name, train_path, test_path, flags, related, time_column, "entities" in entry)


def cut_case(case, share, output_directory):
    """Return `case` on a walk-forward cut of its training file; None if a side would be empty."""
    frame = read_cells(case.train_path)
    if case.time_column == ROW_ORDER:
        ranks = frame.index.to_series().rank(pct=True)
    else:
        ranks = pd.to_datetime(frame[case.time_column], format="mixed").rank(pct=True)
    frames = frame[ranks <= share], frame[(ranks > share) & (ranks <= 1.5 * share)]
    if not all(map(len, frames)):
        return None
    train_path, test_path = write_frames(frames, output_directory)
    return replace(case, train_path=train_path, test_path=test_path)


def iter_cases(options, seed, output_directory):
    """Yield each Case and its cut. A case's files are valid until the next one is yielded."""
    for name, make_frames in () if options.directories else SCENARIOS.items():
        if not options.only or name in options.only:
            paths = write_frames(make_frames(np.random.default_rng(seed)), output_directory)
            yield Case(name, *paths, ("--target=bad",)), "synthetic"
    for case in (case for path in options.directories for case in iter_suite_cases(path)):
        if options.only and case.name not in options.only:
            continue
        for share in options.cut or [1]:
            if share == 1 and (case.time_column or not options.dated):
                yield case, "test file" if case.time_column else "random test file"
            elif case.time_column and (cut := cut_case(case, share, output_directory)):
                yield cut, f"cut at {share:g}"


def run_trial(case, flags, output_directory):
    """Return the estimate and the actual metrics, or None if a command fails."""
    model_path, metrics_path = output_directory / "model", output_directory / "metrics"
    stdout = io.TextIOWrapper(io.BytesIO())
    train = ["train", case.train_path, "-o", model_path, "--json", *case.train_flags, *flags]
    predict = ["predict", model_path, case.test_path, "-o", output_directory / "scores"]
    predict += ["--metrics", metrics_path, *case.predict_flags]
    predict += ["--history", case.train_path] * case.uses_history
    with redirect_stdout(stdout):
        if any(run_command([*map(str, command), "-q"]) for command in (train, predict)):
            return None
    evaluation = json.loads(metrics_path.read_text())
    class_counts, actual = np.sum(evaluation["confusion"], axis=1), evaluation["metrics"]
    actual["lift"] = actual["ap"] * class_counts.sum() / class_counts[1]
    return evaluation["estimate"], actual


def report_trial(name, cut, estimate, actual):
    """Print a row. Return whether each interval covers its metric, then the width of AP's."""
    is_covered, cells = [], []
    for metric in METRICS:
        low, high = estimate["intervals"][metric]
        is_covered.append(low <= actual[metric] <= high)
        cells.append(
            f"{estimate['metrics'][metric]:.3f} ({low:.2f} to {high:.2f}), "
            f"{actual[metric]:.3f}{'' if is_covered[-1] else ' missed'}"
        )
    print_row(name, cut, *cells, (estimate["decay"] or {}).get("retrain_every", ""))
    return [*is_covered, np.ptp(estimate["intervals"]["ap"])]


def main():
    arguments = sys.argv[1:]
    separator_index = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", nargs="*", type=Path)
    parser.add_argument("--cut", type=float, action="append")
    parser.add_argument("--only", action="append")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--dated", action="store_true")
    options = parser.parse_args(arguments[:separator_index])
    print_header("Table", "Rows", *(f"{name}: estimate, actual" for name in METRICS), "Retrain")
    results_by_cut = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(options.seeds):
            flags = f"--seed={seed}", *arguments[separator_index + 1 :]
            for case, cut in iter_cases(options, seed, Path(directory)):
                if trial := run_trial(case, flags, Path(directory)):
                    results_by_cut[cut].append(report_trial(case.name, cut, *trial))
                else:
                    print_row(case.name, cut, "failed")
    print_header("Rows", *(f"{name} covered" for name in METRICS), "Mean width of AP's interval")
    for cut, results in results_by_cut.items():
        *counts, total_width = np.sum(results, axis=0)
        cells = [f"{count:.0f} of {len(results)}" for count in counts]
        print_row(cut, *cells, f"{total_width / len(results):.3f}")


if __name__ == "__main__":
    main()
