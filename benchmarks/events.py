"""Run `rarefit train` and `rarefit predict` on the event logs, and compare with recorded peers.

Usage: python benchmarks/events.py DATA [--auto] [--holdout] [--shuffle] [--table NAME]...

  --auto     pass --entity auto in place of the entities in suite.csv
  --holdout  test on the last 30% of each training file; use this to choose settings
  --shuffle  shuffle the labels, after which AP and the estimate should equal the base rate

The test file is scored with the training file as --history. Times are the CPU seconds of the
whole `train` process on one thread. CatBoost's are of its fit alone, without the features.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from timing import format_metrics, print_header, print_row

HOLDOUT_SHARE = 0.3


def run_command(*arguments):
    """Run rarefit, and return its CPU seconds and its standard output."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "rarefit", *map(str, arguments), "--jobs", "1", "--quiet"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime, result.stdout


def read_cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def prepare_files(entry, options, output_directory):
    """Return the paths of the training file and the test file, rewritten if `options` need it."""
    paths = [options.data / "events" / f"{entry.name}-{part}.csv.gz" for part in ("train", "test")]
    if not (options.holdout or options.shuffle):
        return paths
    frames, rng = list(map(read_cells, paths)), np.random.default_rng(0)
    if options.holdout:
        frame, times = frames[0], frames[0][entry.time]
        ranks = times.rank(method="max") if times.nunique() > 1 else rng.permutation(len(frame))
        is_test = ranks > (1 - HOLDOUT_SHARE) * len(frame)
        frames = [frame[~is_test].copy(), frame[is_test].copy()]
    paths = [output_directory / "train.csv", output_directory / "test.csv"]
    for frame, path in zip(frames, paths, strict=True):
        if options.shuffle:
            frame[entry.target] = rng.permutation(frame[entry.target])
        frame.to_csv(path, index=False)
    return paths


def evaluate_table(entry, options, output_directory):
    """Return the test AP, the test base rate, the model's JSON summary and its CPU seconds."""
    train_path, test_path = prepare_files(entry, options, output_directory)
    model_path, scores_path = output_directory / "model.joblib", output_directory / "scores.csv"
    train_options = ["--target", entry.target, "--positive", entry.positive, "--time", entry.time]
    for entity in ["auto"] if options.auto else entry.entities.split("|"):
        train_options += ["--entity", entity]
    if entry.label_delay:
        train_options += ["--label-delay", entry.label_delay]
    sources = ["--history", train_path]
    if entry.related_time:
        related = ["--related", options.data / "events" / f"{entry.name}-related.csv.gz"]
        train_options += [*related, "--related-time", entry.related_time]
        sources += related
    seconds, summary = run_command("train", train_path, *train_options, "-o", model_path, "--json")
    run_command("predict", model_path, test_path, *sources, "-o", scores_path)
    y = read_cells(test_path)[entry.target] == entry.positive
    ap = average_precision_score(y, pd.read_csv(scores_path)["score"])
    return ap, y.mean(), json.loads(summary), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", action="append")
    for flag in "--auto", "--holdout", "--shuffle":
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    all_peers = pd.read_csv(options.data / "events" / "peers.csv").set_index(["table", "peer"])
    all_metrics = []
    print_header(
        "Table", "AP", "Best peer", "Estimate", "Base rate", "Features", "Train, s", "CatBoost"
    )
    for entry in read_cells(options.data / "events" / "suite.csv").itertuples():
        if options.table and entry.name not in options.table:
            continue
        with tempfile.TemporaryDirectory() as directory:
            ap, base_rate, summary, seconds = evaluate_table(entry, options, Path(directory))
        peers = all_peers.loc[entry.name]
        peer_ap = np.nan if options.holdout or options.shuffle else peers.ap.max()
        all_metrics.append([ap, peer_ap, summary["estimate"]["metrics"]["ap"], base_rate])
        print_row(
            entry.name,
            *format_metrics(all_metrics[-1]),
            len((summary["history_features"] or {}).get("features", ())),
            f"{seconds:.1f}",
            peers.fit_cpu_s["catboost"],
        )
    print_row("Mean", *format_metrics(np.mean(all_metrics, axis=0)), "", "", "")


if __name__ == "__main__":
    main()
