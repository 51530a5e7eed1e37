"""Compare RDPVR over CART with imbalanced-learn's BalancedBaggingClassifier, the same ensemble.

Usage: python benchmarks/rdpvr.py
"""

import numpy as np
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn.metrics import roc_auc_score
from timing import compute_geometric_mean, make_dataset, measure_wall_time, print_header, print_row

import rarefit

# (rows, columns, positives, trees). In the case with 45 columns, 40 are binary.
CASES = [
    (1_000, 50, 100, 400),
    (1_500, 8, 50, 400),
    (5_000, 12, 500, 400),
    (7_000, 45, 1_000, 200),
    (20_000, 20, 618, 400),
    (60_000, 50, 1_200, 100),
    (200_000, 30, 5_944, 40),
    (300_000, 30, 500, 100),
]


def build_peer_models(tree_count):
    parameters = {"n_estimators": tree_count, "bootstrap": False, "random_state": 0}
    return [BalancedBaggingClassifier(**parameters, n_jobs=n_jobs) for n_jobs in (1, 2)]


def measure_models(models, x_train, y_train, x_test, y_test):
    """Return the minimum fit and predict seconds over `models`, and the first model's AUC."""

    def measure_model(model):
        fit_seconds, _ = measure_wall_time(lambda: model.fit(x_train, y_train))
        predict_seconds, scores = measure_wall_time(lambda: model.predict_proba(x_test))
        return fit_seconds, predict_seconds, roc_auc_score(y_test, scores[:, 1])

    fit_times, predict_times, aucs = zip(*map(measure_model, models), strict=True)
    return min(fit_times), min(predict_times), aucs[0]


def benchmark_case(row_count, column_count, positive_count, tree_count):
    """Print one result row, and return the fit and predict speedups."""
    x, y = make_dataset(2 * row_count, column_count, 2 * positive_count, seed=row_count)
    if column_count == 45:
        x[:, 5:] = x[:, 5:] > 0.5
    split = x[:row_count], y[:row_count], x[row_count:], y[row_count:]
    model, peers = (
        rarefit.Classifier(f"rdpvr:cart,subsets={tree_count}"),
        build_peer_models(tree_count),
    )
    fit_seconds, predict_seconds, auc = measure_models([model], *split)
    peer_fit_seconds, peer_predict_seconds, peer_auc = measure_models(peers, *split)
    fit_speedup = peer_fit_seconds / fit_seconds
    predict_speedup = peer_predict_seconds / predict_seconds
    print_row(
        f"{row_count:,} x {column_count}", f"{y[:row_count].sum():,}", tree_count,
        f"{fit_seconds:.3f}", f"{peer_fit_seconds:.2f}", f"{fit_speedup:.0f}x",
        f"{predict_seconds:.3f}", f"{peer_predict_seconds:.2f}", f"{predict_speedup:.1f}x",
        f"{auc:.3f}", f"{peer_auc:.3f}",
    )  # fmt: skip
    return fit_speedup, predict_speedup


def main():
    # Exclude JIT compilation and the startup of the peer's worker processes from the timings.
    x, y = make_dataset(500, 8, 50)
    for model in rarefit.Classifier("rdpvr"), *build_peer_models(8):
        model.fit(x, y).predict_proba(x)

    print_header("Rows x columns", "Positives", "Trees", "Fit, s", "Peer, s", "Ratio",
                 "Score, s", "Peer, s", "Ratio", "AUC", "Peer AUC")  # fmt: skip
    fit_speedups, predict_speedups = np.transpose([benchmark_case(*case) for case in CASES])
    print(
        f"\nFit: {compute_geometric_mean(fit_speedups):.1f}x (target 25x), "
        f"at least {fit_speedups.min():.1f}x (target 10x)."
    )
    print(f"Score: {compute_geometric_mean(predict_speedups):.1f}x (target 8x).")


if __name__ == "__main__":
    main()
