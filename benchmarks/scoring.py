"""Compare the default model with default CatBoost, and its student with its blend.

Usage: python benchmarks/scoring.py DATA [speed|student] [--table NAME]... [--suite NAME]...

  speed    speed, size and accuracy beside CatBoost's (the default)
  student  average precision of the saved predictor and of the exact blend

In `speed`, each table is split at random into two thirds for training and one third for testing.
The two smallest synthetic tables are instead tested on about 20,000 rows, since on a few hundred,
equally good models differ by 0.01 of average precision. Small real tables have that noise.
Times are wall times, and both models use every core. A ratio above 1 favors rarefit. `predict` is
the command end to end on a CSV file, against a pandas and CatBoost script. CatBoost gets the
categorical columns. With several classes, AP is the mean over the classes.

`student` scores the test files of the suite `records`, and stratified folds of the other suites.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from accuracy import LARGE_TABLE_ROWS
from catboost import CatBoostClassifier
from processes import RAREFIT_COMMAND
from records import get_predictor_kind, load_split, read_suite
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from timing import (
    compute_geometric_mean,
    format_metrics,
    make_dataset,
    measure_wall_time,
    print_header,
    print_row,
)

import rarefit
from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.auto import compression
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.quantized.blend import QuantizedBlendPredictor
from rarefit.engine.predictors.student import StudentPredictor
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.compare.sources import resolve_sources

# (rows, columns, positives). The first two names give the training rows, and the others all rows.
SYNTHETIC_TABLES = {
    "1,500 x 20": (21_500, 20, 1720),
    "3,500 x 20": (23_500, 20, 1880),
    "50,000 x 30": (50_000, 30, 1000),
    "200,000 x 20": (200_000, 20, 2000),
}
TEST_FRACTIONS = {"1,500 x 20": 20_000 / 21_500, "3,500 x 20": 20_000 / 23_500}
# (rows, columns, class fractions)
MULTICLASS_TABLES = {"five classes": (15_000, 20, [0.6, 0.2, 0.1, 0.06, 0.04])}
# (path, name or index of the target column)
PUBLIC_TABLES = {
    "credit-g": ("arena/credit-g.csv.gz", -1),
    "kc1": ("rdpvr/kc1.arff", -1),
    "seismic": ("arena/seismic-bumps.csv.gz", -1),
    "churn": ("arena/churn.csv.gz", -1),
    "mammography": ("field/mammography.csv", -1),
    "jm1": ("arena/jm1.csv.gz", -1),
    "credit card": ("arena/credit_card_clients_default.csv.gz", -1),
    "amazon": ("records/amazon-train.csv.gz", 0),
    "bank": ("arena/bank-marketing.csv.gz", -1),
    "give me credit": ("arena/GiveMeSomeCredit.csv.gz", "FinancialDistressNextTwoYears"),
}
BATCH_SIZE = 100_000
FILE_ROWS = 200_000
SINGLE_ROW_CALLS = 200
REPEATS = 3
PEER_SCRIPT = """
import sys, pandas as pd
from catboost import CatBoostClassifier
model, rows = CatBoostClassifier().load_model(sys.argv[1]), pd.read_csv(sys.argv[2])
scores = model.predict_proba(rows)
output = pd.DataFrame(scores[:, 1:] if scores.shape[1] == 2 else scores).add_prefix("score_")
output.assign(prediction=scores.argmax(axis=1)).to_csv(sys.argv[3], index=False)
"""


def load_table(name, data_directory):
    """Return a feature frame, and class indices. Of two classes, 1 is the minority."""
    if name in SYNTHETIC_TABLES:
        x, y = make_dataset(*SYNTHETIC_TABLES[name])
        return pd.DataFrame(x.round(4)).add_prefix("x"), y
    if name in MULTICLASS_TABLES:
        row_count, column_count, fractions = MULTICLASS_TABLES[name]
        x, y = make_classification(
            row_count, column_count, n_informative=8, n_classes=len(fractions), weights=fractions,
            random_state=1,
        )  # fmt: skip
        return pd.DataFrame(x.round(4)).add_prefix("x"), y
    path, target = PUBLIC_TABLES[name]
    x = rarefit.read(data_directory / path)
    y = x.pop(target if isinstance(target, str) else x.columns[target])
    return x, (y == y.value_counts().idxmin()).to_numpy() * 1


def compute_ap(model, x, y):
    """Return the positive class's average precision or, with more classes, the mean of all."""
    scores = model.predict_proba(x)
    return average_precision_score(y, scores[:, 1] if scores.shape[1] == 2 else scores)


@contextmanager
def record_teachers():
    """Yield a dictionary that gets the teacher of each student's network fitted in the block."""
    teachers, distill_ensemble = {}, compression.distill_ensemble

    def record_teacher(teacher, *arguments):
        student, validator = distill_ensemble(teacher, *arguments)
        teachers[student.network] = teacher
        return student, validator

    with mock.patch.object(compression, "distill_ensemble", record_teacher):
        yield teachers


def compare_with_blend(classifier, teachers, x, y):
    """Return the AP of `classifier`, and that of the exact blend from which it was derived."""

    def predict_with_teacher(student, rows):
        return teachers[student.network].predict_proba(rows)

    ap = compute_ap(classifier, x, y)
    with (
        mock.patch.object(StudentPredictor, "predict_proba", predict_with_teacher),
        mock.patch.object(
            QuantizedBlendPredictor, "predict_margins", BlendPredictor.predict_margins
        ),
    ):
        return ap, compute_ap(classifier, x, y)


def measure_batch_times(models, batches):
    """Return each model's mean seconds per batch, in the fastest of REPEATS interleaved runs."""

    def predict_batches(model):
        return [model.predict_proba(batch) for batch in batches]

    durations = [
        [measure_wall_time(partial(predict_batches, model), repeats=1)[0] for model in models]
        for _ in range(REPEATS)
    ]
    return np.min(durations, axis=0) / len(batches)


def measure_command_times(x, directory, model_paths):
    """Return the seconds of `rarefit predict` and of PEER_SCRIPT on `x` tiled to FILE_ROWS."""
    input_path, output_path = directory / "rows.csv", directory / "scores.csv"
    header, *lines = x.to_csv(index=False).splitlines(keepends=True)
    input_path.write_text(header + "".join(islice(cycle(lines), FILE_ROWS)))
    commands = (
        [*RAREFIT_COMMAND, "predict", model_paths[0], input_path, "-qo", output_path],
        [sys.executable, "-c", PEER_SCRIPT, model_paths[1], input_path, output_path],
    )
    run_command = partial(subprocess.run, check=True, stderr=subprocess.DEVNULL)
    return [
        measure_wall_time(partial(run_command, command), repeats=3, budget_seconds=4)[0]
        for command in commands
    ]


def benchmark_table(name, data_directory, temporary_directory):
    """Print one result row, and return rarefit's speedup for each timing."""
    x, y = load_table(name, data_directory)
    is_test = np.random.default_rng(0).random(len(y)) < TEST_FRACTIONS.get(name, 1 / 3)
    x_train, y_train, y_test = x[~is_test], y[~is_test], y[is_test]
    positive = 1 if y.max() == 1 else None
    with record_teachers() as teachers:
        fit_seconds, classifier = measure_wall_time(
            lambda: rarefit.Classifier(positive=positive).fit(x_train, y_train), repeats=1
        )
    model_paths = temporary_directory / "model.joblib", temporary_directory / "model.cbm"
    classifier.save(model_paths[0])
    model = rarefit.load(model_paths[0])
    categorical = [field.name for field in model.schema.features if field.categories]
    # CatBoost rejects categories that are stored as floats.
    x = x.astype({column: "int64" for column in categorical if x[column].dtype.kind == "f"})
    x_train, x_test = x[~is_test], x[is_test]
    peer = CatBoostClassifier(verbose=False, allow_writing_files=False)
    peer_fit_seconds, _ = measure_wall_time(
        lambda: peer.fit(x_train, y_train, cat_features=categorical), repeats=1
    )
    peer.save_model(str(model_paths[1]))

    # Each timing is a pair: rarefit's seconds, then CatBoost's.
    models = model, peer
    batch = x_test.iloc[np.arange(BATCH_SIZE) % len(x_test)]
    per_row_times = measure_batch_times(models, [batch]) / BATCH_SIZE
    single_rows = [x_test[index : index + 1] for index in range(SINGLE_ROW_CALLS)]
    if not categorical:
        single_rows = [row.to_numpy(float) for row in single_rows]
    latencies = measure_batch_times(models, single_rows)
    command_times = measure_command_times(x_test, temporary_directory, model_paths)

    timings = (fit_seconds, peer_fit_seconds), per_row_times, latencies, command_times
    speedups = [peer_seconds / seconds for seconds, peer_seconds in timings]
    durations = [f"{fit_seconds:.1f} s", f"{per_row_times[0] * 1e6:.2f} µs"]
    durations += [f"{latencies[0] * 1e6:.0f} µs", f"{command_times[0]:.1f} s"]
    aps = (
        *compare_with_blend(classifier, teachers, x_test, y_test),
        compute_ap(peer, x_test, y_test),
    )
    print_row(
        name,
        get_predictor_kind(classifier),
        *(f"{ap:.3f}" for ap in aps),
        *map("{:.2f}x ({})".format, speedups, durations, strict=True),
        *(f"{path.stat().st_size / 1e6:.1f}" for path in model_paths),
    )
    return speedups


def benchmark_speed(options):
    timing_headings = ["Fit", "Per row in a batch", "One row", f"`predict`, {FILE_ROWS:,} rows"]
    accuracy_headings = "AP", "Blend", "CatBoost"
    print_header("Table", "Predictor", *accuracy_headings, *timing_headings, "File, MB", "CatBoost")
    x, y = make_dataset(300, 6, 60)
    for distil in "yes", "no":  # JIT warm-up
        rarefit.Classifier(f"auto,rounds=1,distil={distil}").fit(x, y).predict_proba(x[:1])
    with tempfile.TemporaryDirectory() as directory:
        speedups = [
            benchmark_table(name, options.data, Path(directory))
            for name in options.table or [*SYNTHETIC_TABLES, *MULTICLASS_TABLES, *PUBLIC_TABLES]
        ]
    means = [f"{compute_geometric_mean(column):.1f}x" for column in np.transpose(speedups)]
    print_row("Geometric mean", "", "", "", "", *means, "", "")


def iter_suite_splits(directory, options):
    """Yield each table's name, and its splits as (x_train, y_train, x_test, y_test, parameters)."""
    if directory.name == "records":
        for entry in read_suite(directory, options.table):
            parameters = {"time": "none"} if entry.split == "random" else {}
            yield entry.name, [(*load_split(directory, entry), parameters)]
        return
    for source in resolve_sources([str(directory)], [], ColumnOptions()):
        name = Path(source.path).name.partition(".")[0]
        if options.table and name not in options.table:
            continue
        dataset = load_labeled_table(source.path, columns=source.columns).dataset
        x, y = pd.DataFrame(dataset.x.raw).add_prefix("x"), dataset.y
        parameters = {"categorical": list(x.columns[dataset.x.cardinalities > 0]) or None}
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)
        folds = islice(folds, min(options.folds, 2 if len(y) > LARGE_TABLE_ROWS else 5))
        yield name, [(x.iloc[i], y[i], x.iloc[j], y[j], parameters) for i, j in folds]


def benchmark_student(options):
    print_header("Suite", "Table", "Predictor", "AP", "Blend", "Difference")
    for suite in options.suite or ["records"]:
        table_aps = []
        for name, splits in iter_suite_splits(options.data / suite, options):
            aps, kinds = [], Counter()
            for x_train, y_train, x_test, y_test, parameters in splits:
                with record_teachers() as teachers:
                    classifier = rarefit.Classifier(positive=1, **parameters).fit(x_train, y_train)
                aps.append(compare_with_blend(classifier, teachers, x_test, y_test))
                kinds[get_predictor_kind(classifier)] += 1
            table_aps.append(np.mean(aps, axis=0))
            kinds_cell = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
            print_row(suite, name, kinds_cell, *format_comparison(*table_aps[-1]))
        print_row(suite, "Mean", "", *format_comparison(*np.mean(table_aps, axis=0)))


def format_comparison(ap, blend_ap):
    return *format_metrics([ap, blend_ap]), f"{ap - blend_ap:+.4f}"


MODES = {"speed": benchmark_speed, "student": benchmark_student}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("mode", nargs="?", choices=MODES, default="speed")
    parser.add_argument("--table", action="append", help="default: all")
    parser.add_argument("--suite", action="append", choices=["records", "rdpvr", "field"])
    parser.add_argument("--folds", type=int, default=5, help="run only the first FOLDS folds")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    MODES[options.mode](options)


if __name__ == "__main__":
    main()
