"""Measure the alert rate under `--capacity`, and the cost under a cost column, on test rows.

Usage: python benchmarks/decisions.py DATA [--rows N] [--method METHOD]

Each table in DATA/field is split at random into at most --rows training rows and the test rows.
"""

import argparse
from pathlib import Path

import numpy as np
from timing import print_header, print_row

import rarefit
from rarefit.data.schema.options import ColumnOptions
from rarefit.metrics.curves import compute_curve
from rarefit.workflows.compare.sources import resolve_sources

CAPACITIES = 0.01, 0.02, 0.1
# Per table: the column used as the false negative cost, and a constant false positive cost.
COSTS = {
    "Telco-Customer-Churn.csv": ("MonthlyCharges", 30),
    "UCI_Credit_Card.csv.gz": ("LIMIT_BAL", 30_000),
    "jm1.arff.gz": ("loc", 10),
}


def split_table(source, max_training_rows):
    """Return x_train, y_train, x_test and y_test. The minority class is positive."""
    table = rarefit.read(source.path).sample(frac=1, random_state=0)
    target = source.columns.target or table.columns[-1]
    y = table[target] == table[target].value_counts().idxmin()
    x = table.drop(columns=[target, *source.columns.ignore])
    train_size = min(max_training_rows, len(x) // 2)
    return x[:train_size], y[:train_size], x[train_size:], y[train_size:].to_numpy()


def compute_cost_ratio(model, x, y, cost_column, false_positive_cost):
    """Return the model's total error cost divided by that of the best single threshold on `x`."""
    error_costs = np.where(y, x[cost_column].to_numpy(float), false_positive_cost)
    curve = compute_curve(y, model.positive_score(x), error_costs)
    oracle_cost = (curve.positives - curve.tp + curve.fp).min()
    return error_costs[model.predict(x) != y].sum() / oracle_cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    capacity_headings = [f"Alerts at {capacity:.0%}" for capacity in CAPACITIES]
    print_header("Table", "Test rows", *capacity_headings, "Cost")
    for source in resolve_sources([str(options.data / "field")], [], ColumnOptions()):
        x_train, y_train, x_test, y_test = split_table(source, options.rows)
        alert_rates, cost_cell = [], ""
        for capacity in CAPACITIES:
            model = rarefit.Classifier(options.method, capacity=capacity).fit(x_train, y_train)
            alert_rates.append(f"{model.predict(x_test).mean():.2%}")
        if costs := COSTS.get(source.name):
            model = rarefit.Classifier(options.method, cost="{}:{}".format(*costs))
            ratio = compute_cost_ratio(model.fit(x_train, y_train), x_test, y_test, *costs)
            cost_cell = f"{ratio:.2f} of the best single threshold's"
        print_row(source.name, f"{len(x_test):,}", *alert_rates, cost_cell)


if __name__ == "__main__":
    main()
