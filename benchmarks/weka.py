"""Compare C4.5 and CFS with Weka's J48 and CfsSubsetEval with BestFirst.

Weka's times are its reported model build times, which exclude JVM startup and file reading.
rarefit's times exclude JIT compilation. Requires the `weka` command.

Usage: python benchmarks/weka.py
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing import measure_wall_time, print_header, print_row

from rarefit.engine.learners.c45 import C45
from rarefit.engine.learners.multiway.cfs import select_features

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from weka_oracle import count_leaves_and_nodes, make_train_test, run_weka_cfs, run_weka_tree

# Keyword arguments of make_train_test, by table name.
TABLES = {
    "2,000 x 20 mixed": {"rows": 2_000, "numbers": 10, "categories": 10},
    "100,000 x 20 numeric": {"rows": 100_000, "numbers": 20},
    "100,000 x 20 categorical": {"rows": 100_000, "categories": 20},
    "100,000 x 20 mixed, 5% missing": {
        "rows": 100_000,
        "numbers": 10,
        "categories": 10,
        "missing_rate": 0.05,
    },
}
WIDE_TABLES = {"5,000 x 1,000 numeric": {"rows": 5_000, "numbers": 1_000}}


def format_timings(seconds, weka_seconds):
    """Return the cells for both times, the speedup and the target speedup."""
    return f"{seconds:.3f}", f"{weka_seconds:.2f}", f"{weka_seconds / seconds:.1f}x", "5x"


def benchmark_c45():
    print_header("C4.5 on", "Fit, s", "J48, s", "Ratio", "Target", "Nodes", "J48's", "Same class")
    for name, parameters in TABLES.items():
        train, test = make_train_test(**parameters, test_rows=10_000)
        seconds, tree = measure_wall_time(partial(C45.fit, train, 0))
        _, node_count = count_leaves_and_nodes(tree, train.x.cardinalities)
        weka_node_count, weka_predicted, weka_seconds = run_weka_tree(train, test)
        agreement = np.mean(tree.predict_proba(test.x).argmax(axis=1) == weka_predicted)
        timings = format_timings(seconds, weka_seconds)
        print_row(name, *timings, node_count, weka_node_count, f"{agreement:.2%}")


def benchmark_cfs():
    print_header("CFS on", "Select, s", "Weka, s", "Ratio", "Target", "Same columns")
    for name, parameters in (TABLES | WIDE_TABLES).items():
        train, _ = make_train_test(**parameters)
        seconds, (feature_mask, _) = measure_wall_time(partial(select_features, train))
        expected_indices, _, weka_seconds = run_weka_cfs(train)
        is_equal = np.flatnonzero(feature_mask).tolist() == expected_indices
        print_row(name, *format_timings(seconds, weka_seconds), "yes" if is_equal else "no")


def main():
    warmup_dataset, _ = make_train_test(200, 4, 4)
    C45.fit(warmup_dataset, 0)
    select_features(warmup_dataset)
    benchmark_c45()
    print()
    benchmark_cfs()


if __name__ == "__main__":
    main()
