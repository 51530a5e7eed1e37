"""Time `rarefit compare` and the same experiment scripted with imbalanced-learn, end to end.

Usage: python benchmarks/compare.py DATA
       python benchmarks/compare.py growth    each default method's time on 3,000 and 30,000 rows

The experiment is RDPVR with 400 trees and 5 folds on the 33 tables in DATA/rdpvr, on two cores. The
setup favors the script: pre-encoded arrays, all folds in one process pool, and one scoring pass.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import make_dataset, measure_cpu_time, measure_wall_time, print_header, print_row

from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.spec import parse_method
from rarefit.io.options import ReadOptions
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.blas import limit_blas_threads
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.compare.method_selection import DEFAULT_METHODS
from rarefit.workflows.compare.sources import resolve_sources

TARGET_SPEEDUP = 15
GROWTH_ROW_COUNTS = 3000, 30_000
METRIC_HEADINGS = {"ap": "Mean average precision", "macro_f1": "Mean macro F1"}

PEER_SCRIPT = """
import sys
import numpy as np
from imblearn.ensemble import BalancedBaggingClassifier
from joblib import Parallel, delayed
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold

def evaluate_fold(x, y, train, test):
    model = BalancedBaggingClassifier(n_estimators=400, bootstrap=False, random_state=0)
    score = model.fit(x[train], y[train]).predict_proba(x[test])[:, 1]
    return average_precision_score(y[test], score), f1_score(y[test], score >= 0.5, average="macro")

tables = [(archive["x"], archive["y"]) for archive in map(np.load, sys.argv[1:])]
folds = StratifiedKFold(5, shuffle=True, random_state=0)
jobs = (delayed(evaluate_fold)(x, y, *split) for x, y in tables for split in folds.split(x, y))
print(*np.mean(Parallel(n_jobs=2)(jobs), axis=0))
"""


def run_python(*arguments):
    """Run the interpreter with `arguments`, and return its stdout."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def benchmark_growth():
    """Print the CPU seconds in which each default method fits and scores one of five folds."""

    def run_trial(method, row_count):
        x, y = make_dataset(row_count, 20, row_count // 20)
        train = Dataset.from_arrays(x[row_count // 5 :], y[row_count // 5 :])
        with use_parallel_config(ParallelConfig(jobs=1)), limit_blas_threads():
            predictor = parse_method(method).fit(train, 0).predictor
            predictor.predict_proba(train.x.with_values(x[: row_count // 5]))

    seconds = {}
    for method in DEFAULT_METHODS:
        run_trial(method, GROWTH_ROW_COUNTS[0])  # imports, and loads compiled code
        seconds[method] = [measure_cpu_time(run_trial, method, n)[0] for n in GROWTH_ROW_COUNTS]
    seconds["All"] = np.sum(list(seconds.values()), axis=0)
    print_header("Method", *(f"{count:,} rows" for count in GROWTH_ROW_COUNTS), "Ratio")
    for method, (small, large) in seconds.items():
        print_row(method, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.0f}x")


def main(data_directory):
    suite = Path(data_directory, "rdpvr", "suite.csv")
    command = "-m", "rarefit", "compare", "--suite", suite, "-m", "rdpvr", "-j", 2, "-q", "--json"
    run_python(*command)  # JIT warm-up
    seconds, stdout = measure_wall_time(lambda: run_python(*command), repeats=3, budget_seconds=20)
    results = json.loads(stdout)["results"]

    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for index, source in enumerate(resolve_sources([], [str(suite)], ColumnOptions())):
            dataset = load_labeled_table(source.path, ReadOptions(), source.columns).dataset
            paths.append(Path(directory, f"{index}.npz"))
            np.savez(paths[-1], x=dataset.x.imputed, y=dataset.y)
        peer_seconds, peer_stdout = measure_wall_time(
            lambda: run_python("-c", PEER_SCRIPT, *paths), repeats=1
        )

    print_header("33 tables, 5 folds, 400 trees", "rarefit", "imbalanced-learn", "Ratio", "Target")
    ratios = f"{peer_seconds / seconds:.1f}x", f"{TARGET_SPEEDUP}x"
    print_row("End to end", f"{seconds:.1f} s", f"{peer_seconds:.1f} s", *ratios)
    for metric, peer_mean in zip(METRIC_HEADINGS, peer_stdout.split(), strict=True):
        mean = np.mean([result["metrics"][metric] for result in results])
        print_row(METRIC_HEADINGS[metric], f"{mean:.3f}", f"{float(peer_mean):.3f}", "", "")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "growth":
        benchmark_growth()
    else:
        main(sys.argv[1])
