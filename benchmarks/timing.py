"""Synthetic datasets, a timer and Markdown table output, shared by the benchmarks."""

import time

import numpy as np


def make_dataset(row_count, column_count, positive_count, seed=0):
    """Return numeric `x` and binary `y`, with class overlap and feature interactions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    signal = x[:, :6] @ rng.uniform(0.4, 1, 6) + x[:, 0] * x[:, 1] + np.abs(x[:, 2])
    signal += rng.logistic(size=row_count) * 0.6
    y = np.zeros(row_count, np.int64)
    y[np.argsort(signal)[-positive_count:]] = 1
    return x, y


def measure_wall_time(function, repeats=5, budget_seconds=2.0):
    """Return the minimum wall time of up to `repeats` calls, and the last call's result.

    No further call starts once the calls have taken `budget_seconds` in total.
    """
    durations = []
    while len(durations) < repeats and sum(durations) < budget_seconds:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return min(durations), result


def measure_cpu_time(function, *arguments, **keywords):
    """Return the process CPU seconds of one call, and its result."""
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def format_metrics(values):
    return [f"{value:.4f}" for value in values]


def print_header(*headings):
    print_row(*headings)
    print("|" + "---|" * len(headings), flush=True)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
