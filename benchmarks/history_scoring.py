"""Time the scoring of 10,000 rows against a Parquet history, beside reading its needed columns.

    python benchmarks/history_scoring.py [ROW_COUNT] [--text-keys] [--shuffle]

The history is the payment log of history_speed.py, with three more columns that are not needed.
The model is trained with --entity card --entity terminal --label-delay 7d on a log of the same
period, and keeps the features that it selects. It is timed as trained, and with its longest windows
unbounded, which reads as much as those of twice the training period. The baseline is
`pyarrow.parquet.read_table` on all cores.
Both run in this process, so neither includes imports.
"""

import argparse
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from history_speed import make_columns
from timing import print_header, print_row

import rarefit

SCORED_ROWS, TRAINING_ROWS = 10_000, 50_000
REPEAT_COUNT = 5


def make_log(row_count, has_text_keys):
    """Return a log in which fraud depends on the terminal and on the card's usual amount."""
    columns, rng = make_columns(row_count, is_shuffled=False), np.random.default_rng(1)
    amounts, cards, terminals = columns["amount"], columns["card"], columns["terminal"]
    fraud_rates = 0.005 + 0.3 * (terminals % 20 == 7) + 0.4 * (amounts > 100)
    columns["label"] = (rng.random(row_count) < fraud_rates).astype(np.int8)
    columns["amount"] = (amounts * (1 + cards % 10)).round(2)
    columns["time"] = columns["time"].astype("datetime64[s]").astype("datetime64[us]")
    log = pd.DataFrame(columns)
    if has_text_keys:
        for name in "card", "terminal":
            log[name] = name[0].upper() + log[name].astype(str)
    return log


def list_windows(model):
    return [field.aggregate.window for field in model.schema.derived_features]


def unbound_windows(model):
    def unbound_field(field):
        if field.aggregate is None or field.aggregate.window < max(list_windows(model)):
            return field
        return replace(field, aggregate=replace(field.aggregate, window=math.inf))

    fields = tuple(map(unbound_field, model.schema.columns))
    return replace(model, schema=replace(model.schema, columns=fields))


def measure_times(function):
    """Return the lowest wall time and the lowest CPU time, in seconds."""
    samples = []
    for _ in range(REPEAT_COUNT):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        function()
        samples.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return np.min(samples, axis=0)


def prepare_inputs(directory, arguments):
    """Return the model, the rows to score and the path of their history."""
    training_log = make_log(TRAINING_ROWS, arguments.text_keys)
    classifier = rarefit.Classifier(entity=["card", "terminal"], time="time", label_delay="7d")
    classifier.fit(training_log.drop(columns="label"), training_log["label"])
    classifier.save(directory / "model.joblib")
    log = make_log(arguments.row_count + SCORED_ROWS, arguments.text_keys)
    history, rng = log[:-SCORED_ROWS], np.random.default_rng(2)
    history = history.assign(**{f"other_{index}": rng.random(len(history)) for index in range(3)})
    if arguments.shuffle:
        history = history.sample(frac=1, random_state=0)
    history.to_parquet(directory / "history.parquet", index=False)
    rows = log[-SCORED_ROWS:].drop(columns="label").copy()
    return rarefit.load(directory / "model.joblib"), rows, directory / "history.parquet"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("row_count", nargs="?", type=int, default=10_000_000)
    parser.add_argument("--text-keys", action="store_true", help="keys are strings, not integers")
    parser.add_argument("--shuffle", action="store_true", help="the history is not sorted by time")
    with tempfile.TemporaryDirectory() as directory:
        model, rows, path = prepare_inputs(Path(directory), parser.parse_args())
        source = model.schema.history.own
        names = [source.time_column, *source.key_columns, *source.value_columns]
        names += [source.schema.target] if source.schema.target else []
        windows, unbounded_model = list_windows(model), unbound_windows(model)
        tasks = {
            f"read {len(names)} columns": lambda: pq.read_table(path, columns=names),
            f"score, {len(windows)} windows up to {max(windows):g} days": (
                lambda: model.predict_proba(rows, history=path)
            ),
            "score, unbounded windows": (lambda: unbounded_model.predict_proba(rows, history=path)),
        }
        results = {name: measure_times(function) for name, function in tasks.items()}
    print_header("Task", "Wall seconds", "Ratio", "CPU seconds", "Ratio")
    read_wall, read_cpu = next(iter(results.values()))
    for name, (wall, cpu) in results.items():
        cells = f"{wall:.2f}", f"{wall / read_wall:.1f}x", f"{cpu:.2f}", f"{cpu / read_cpu:.1f}x"
        print_row(name, *cells)


if __name__ == "__main__":
    main()
