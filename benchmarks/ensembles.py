"""Compare the boosters and cascades with imbalanced-ensemble, imbalanced-learn and scikit-learn.

Both sides fit the same number of trees of the same depth: if a peer's boosting stops early, as its
RUSBoost does within a few rounds, rarefit runs as many rounds. A peer with `n_jobs` is timed at 1
and 2, and the faster counts. imbalanced-ensemble pins an older scikit-learn, so it needs a separate
environment; its rows are skipped if it cannot be imported.

Usage: python benchmarks/ensembles.py [--peer-python PYTHON] [METHOD]...
"""

import argparse
import json
import subprocess
import sys
import warnings
from functools import partial

from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import average_precision_score
from sklearn.tree import DecisionTreeClassifier
from timing import make_dataset, measure_wall_time, print_header, print_row

# Shapes are (rows, columns, positives). Boosters that train on every row skip LARGE.
SMALL, MEDIUM, LARGE = (2_000, 10, 100), (20_000, 20, 600), (280_000, 30, 500)
ALL_SHAPES = SMALL, MEDIUM, LARGE
# Per method: the peer library, the target speedup and the shapes.
METHODS = {
    "self-paced": ("imbalanced-ensemble", 10, ALL_SHAPES),
    "balance-cascade": ("imbalanced-ensemble", 10, ALL_SHAPES),
    "smoteboost": ("imbalanced-ensemble", 2, (SMALL, MEDIUM)),
    "easy-ensemble": ("imbalanced-learn", 2, ALL_SHAPES),
    "rusboost": ("imbalanced-learn", 2, ALL_SHAPES),
    "adaboost": ("scikit-learn", 2, (SMALL, MEDIUM)),
}


def build_peer_models(method):
    """Return the peer's estimator for `method`, once per `n_jobs` value."""
    tree = DecisionTreeClassifier(max_depth=3)
    adaboost = AdaBoostClassifier(tree, n_estimators=10)
    if method == "adaboost":
        return [AdaBoostClassifier(tree, n_estimators=50, random_state=0)]
    if METHODS[method][0] == "imbalanced-learn":
        from imblearn.ensemble import EasyEnsembleClassifier, RUSBoostClassifier

        if method == "rusboost":
            return [RUSBoostClassifier(tree, n_estimators=50, random_state=0)]
        return [
            EasyEnsembleClassifier(10, adaboost, n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)
        ]

    from imbens import ensemble

    if method == "smoteboost":
        return [ensemble.SMOTEBoostClassifier(tree, 50, random_state=0)]
    ensemble_class, member, member_count = {
        "self-paced": (ensemble.SelfPacedEnsembleClassifier, DecisionTreeClassifier(), 50),
        "balance-cascade": (ensemble.BalanceCascadeClassifier, adaboost, 4),
    }[method]
    return [
        ensemble_class(member, member_count, n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)
    ]


def make_split(shape):
    """Return x_train, y_train, x_test and y_test, where both sets have about `shape`."""
    row_count, column_count, positive_count = shape
    x, y = make_dataset(2 * row_count, column_count, 2 * positive_count, seed=row_count)
    return x[:row_count], y[:row_count], x[row_count:], y[row_count:]


def measure_models(models, split, **fit_params):
    """Return the minimum fit time over `models`, and the first model's test average precision."""
    x_train, y_train, x_test, y_test = split
    seconds = min(
        measure_wall_time(partial(model.fit, x_train, y_train, **fit_params))[0] for model in models
    )
    return seconds, average_precision_score(y_test, models[0].predict_proba(x_test)[:, 1])


def measure_peer(method):
    """Return the peer's fit seconds, average precision and member count for each shape."""
    warnings.simplefilter("ignore")
    results = []
    for shape in METHODS[method][2]:
        split, fit_params = make_split(shape), {}
        if method == "smoteboost":
            # Without n_target_samples, the peer fully balances the classes in every round.
            positive_count = int(split[1].sum())
            fit_params["n_target_samples"] = {0: shape[0] - positive_count, 1: positive_count + 100}
        models = build_peer_models(method)
        seconds, ap = measure_models(models, split, **fit_params)
        results.append((seconds, ap, len(models[0].estimators_)))
    return results


def compare_methods(methods, peer_python):
    import rarefit  # not installed in the peer's environment

    print_header(
        "Method", "Peer", "Rows x columns", "Fit, s", "Peer, s", "Ratio", "Target", "AP", "Peer AP"
    )
    for method in methods:
        peer, target_speedup, shapes = METHODS[method]
        python = peer_python if peer == "imbalanced-ensemble" else sys.executable
        process = subprocess.run(
            [python, __file__, "--as-peer", method], capture_output=True, text=True
        )
        if process.returncode:
            message = process.stderr.splitlines()[-1]
            print(f"{method}: {message}; see --peer-python.", file=sys.stderr)
            continue
        rarefit.Classifier(method).fit(*make_dataset(500, 8, 50))  # JIT warm-up
        for shape, peer_result in zip(shapes, json.loads(process.stdout), strict=True):
            peer_seconds, peer_ap, member_count = peer_result
            spec = f"{method},rounds={member_count}" if method.endswith("boost") else method
            seconds, ap = measure_models([rarefit.Classifier(spec)], make_split(shape))
            print_row(
                spec, peer, "{:,} x {}".format(*shape),
                f"{seconds:.3f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x",
                f"{target_speedup}x", f"{ap:.3f}", f"{peer_ap:.3f}",
            )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", metavar="METHOD", default=list(METHODS))
    parser.add_argument(
        "--peer-python", default=sys.executable, help="an interpreter with imbalanced-ensemble"
    )
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print(json.dumps(measure_peer(options.methods[0])))
    else:
        compare_methods(options.methods, options.peer_python)


if __name__ == "__main__":
    main()
