"""Measure the CPU time of explanations and the report, and whether an injected cause ranks first.

Usage: python benchmarks/explaining.py DATA [--rows N]

The peer for explanations is the SHAP values of default CatBoost, fitted to the same rows.
"""

import argparse
import time
from importlib import import_module
from pathlib import Path

import numpy as np
from timing import measure_cpu_time, print_header, print_row

import rarefit
from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.spec import parse_method
from rarefit.training.config import TrainingConfig
from rarefit.training.loading import load_labeled_table
from rarefit.training.preparation import prepare_training_set
from rarefit.training.trainer import train_model

# Per file: the target column and the columns to drop.
TABLES = {
    "field/Telco-Customer-Churn.csv": ("Churn", ["customerID"]),
    "field/UCI_Credit_Card.csv.gz": ("Default", ["ID"]),
    "field/bank-full.csv.gz": ("y", []),
    "records/cars-train.csv.gz": ("IsBadBuy", ["RefId", "PurchDate"]),
}
BATCH_SIZES = 1000, 20_000


def load_with_injected_flag(path, target, dropped_columns):
    """Return `x` and `y`, with a new column `flag` that makes 1% of the rows positive."""
    table = rarefit.read(path).sample(frac=1, random_state=0)
    flag = np.random.default_rng(0).random(len(table)) < 0.01
    y = flag | (table[target] == table[target].value_counts().idxmin()).to_numpy()
    return table.drop(columns=[target, *dropped_columns]).assign(flag=flag.astype(int)), y


def build_catboost_pool(x, y=None):
    categorical = list(x.select_dtypes(exclude="number"))
    strings = {name: x[name].astype(object).fillna("").astype(str) for name in categorical}
    return import_module("catboost").Pool(x.assign(**strings), y, cat_features=categorical)


def compute_shap_values(catboost_model, x):
    return catboost_model.get_feature_importance(build_catboost_pool(x), type="ShapValues")


def benchmark_explanations(data_directory, max_training_rows):
    batch_headings = [f"{size:,} rows: reasons, SHAP" for size in BATCH_SIZES]
    print_header("Table", "Training rows", "Flag ranked first", *batch_headings)
    for name, (target, dropped_columns) in TABLES.items():
        x, y = load_with_injected_flag(data_directory / name, target, dropped_columns)
        train_size = min(max_training_rows, len(x) // 2)
        x_train, y_train, x_test = x[:train_size], y[:train_size], x[train_size:]
        model = rarefit.Classifier(feature="flag").fit(x_train, y_train)
        peer = import_module("catboost").CatBoostClassifier(verbose=0, allow_writing_files=False)
        peer.fit(build_catboost_pool(x_train, y_train))
        top_reasons = model.explain(x_test[x_test["flag"] == 1], raising=True)["reason_1"]
        timings = []
        for size in BATCH_SIZES:
            batch = x_test.sample(size, replace=size > len(x_test), random_state=0)
            seconds, _ = measure_cpu_time(model.explain, batch)
            peer_seconds, _ = measure_cpu_time(compute_shap_values, peer, batch)
            timings.append(f"{seconds:.2f} s, {peer_seconds:.2f} s")
        hit_count = top_reasons.str.startswith("flag = 1").sum()
        print_row(
            Path(name).name, f"{train_size:,}", f"{hit_count} of {len(top_reasons)}", *timings
        )


def benchmark_report(data_directory):
    """Time the rendering of the report, including its imports and excluding training."""
    columns = ColumnOptions(target="IsBadBuy")
    labeled = load_labeled_table(data_directory / "records/cars-train.csv.gz", columns=columns)
    config = TrainingConfig(parse_method("auto"))
    training_set = prepare_training_set(labeled, columns)
    result = train_model(training_set, config)
    assert result.model.metadata.estimate  # lazy, so compute it before the timer starts
    start = time.process_time()
    from rarefit.workflows.reports.model_provenance import Provenance
    from rarefit.workflows.reports.model_report import render_model_report

    render_model_report(result, training_set, labeled, columns, Provenance(["rarefit"]))
    print(f"The report adds {time.process_time() - start:.1f} s on records/cars.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=10_000, help="maximum number of training rows")
    options = parser.parse_args()
    benchmark_report(options.data)
    benchmark_explanations(options.data, options.rows)


if __name__ == "__main__":
    main()
