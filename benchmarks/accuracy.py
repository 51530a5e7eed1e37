"""Compare `auto` with its peers on public tables, through the engine that `rarefit train` uses.

Usage: python benchmarks/accuracy.py DATA [MODE] [--suite NAME]... [--seed N] [--folds N]

DATA contains peers.csv and one directory per suite, whose suite.csv lists its tables. Modes:
  recorded    accuracy against the nine peers' metrics in peers.csv (the default)
  catboost    accuracy and fit time against default CatBoost, run on the same folds
  multiclass  macro F1 against a balanced random forest
  ablation    average precision with each kind of member removed

Times are CPU seconds on one thread.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold
from timing import format_metrics, measure_cpu_time, print_header, print_row

from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.auto import method as auto
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.optimization import blend_margins
from rarefit.engine.voters.blend import fit_blend
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config
from rarefit.training.fitting import fit_pipeline
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.compare.sources import resolve_sources

# Per suite: the minimum average precision, the minimum F1, and the goal for average precision.
TARGETS = {"rdpvr": (0.701, 0.650, 0.710), "field": (0.600, 0.588, 0.602)}
MULTICLASS_FILES = ["cmc.arff", "ecoli.arff", "letter.arff.gz"]
LARGE_TABLE_ROWS = 20_000
# The indices of the blend members that each ablation removes.
ABLATIONS = {
    "All members": [],
    "No boosted trees": [0],
    "No forest": [1],
    "No network": [2],
    "No additive models": [3, 4],
}


def load_suite(directory):
    """Yield the file name and the Dataset of each table."""
    for source in resolve_sources([str(directory)], [], ColumnOptions()):
        dataset = load_labeled_table(source.path, columns=source.columns).dataset
        yield Path(source.path).name, dataset


def iter_splits(dataset, options):
    """Yield (train, x_test, y_test) for five stratified folds; only two for a large table."""
    splitter = StratifiedKFold(5, shuffle=True, random_state=options.seed)
    folds = list(splitter.split(dataset.y, dataset.y))
    fold_count = min(options.folds, 2 if len(dataset) > LARGE_TABLE_ROWS else 5)
    for train_indices, test_indices in folds[:fold_count]:
        train = dataset.take_unfitted(train_indices)
        yield train, dataset.x.raw[test_indices], dataset.y[test_indices]


def evaluate_suite(suite, options, evaluate_split):
    """Return a (tables, metrics) frame of the means of `evaluate_split` over the folds."""
    means = {}
    for name, dataset in load_suite(options.data / suite):
        fold_metrics = [evaluate_split(*split) for split in iter_splits(dataset, options)]
        means[name] = pd.DataFrame(fold_metrics).mean()
    return pd.DataFrame(means).T


def compute_metrics(y, scores, predicted, fit_seconds):
    return {
        "ap": average_precision_score(y, scores),
        "f1": f1_score(y, predicted),
        "brier": np.mean((scores - y) ** 2),
        "seconds": fit_seconds,
    }


def evaluate_rarefit(train, x_test, y_test, method="auto"):
    seconds, pipeline = measure_cpu_time(
        lambda: fit_pipeline(parse_method(method), train, 0).pipeline
    )
    scores = pipeline.predict_proba(x_test)
    return compute_metrics(y_test, scores[:, 1], pipeline.predict_classes(scores), seconds)


def evaluate_catboost(train, x_test, y_test):
    """Evaluate default CatBoost, with its native handling of missing values and categories."""
    from catboost import CatBoostClassifier

    categorical_indices = np.flatnonzero(train.x.cardinalities).tolist()

    def build_frame(x):
        codes = {j: np.nan_to_num(x[:, j], nan=-2).astype(int) for j in categorical_indices}
        return pd.DataFrame(dict(enumerate(x.T)) | codes)

    model = CatBoostClassifier(verbose=False, allow_writing_files=False, thread_count=1)
    seconds, _ = measure_cpu_time(
        model.fit, build_frame(train.x.raw), train.y, cat_features=categorical_indices
    )
    scores = model.predict_proba(build_frame(x_test))[:, 1]
    return compute_metrics(y_test, scores, scores >= 0.5, seconds)


def compare_with_recorded_peers(options):
    all_peers = pd.read_csv(options.data / "peers.csv")
    for suite in options.suite:
        metrics = evaluate_suite(suite, options, partial(evaluate_rarefit, method=options.method))
        peers = all_peers[all_peers.suite == suite]
        catboost = peers[peers.peer == "catboost"].set_index("table")
        columns = [metrics.ap, catboost.ap, peers.groupby("table").ap.max()]
        columns += [metrics.f1, catboost.f1_tuned, metrics.brier, catboost.brier]
        comparison = pd.concat(columns, axis=1)
        print_header(suite, "AP", "CatBoost", "Best peer", "F1", "CatBoost", "Brier", "CatBoost")
        for name, values in comparison.iterrows():
            print_row(name, *format_metrics(values))
        print_row("Mean", *format_metrics(comparison.mean()))
        min_ap, min_f1, goal_ap = TARGETS[suite]
        print_row("Target", f"{min_ap} (goal {goal_ap})", "", "", min_f1, "", "CatBoost's", "")
        print()


def compare_with_catboost(options):
    metric_names = "AP", "F1", "Brier", "Fit, s"
    headings = [heading for name in metric_names for heading in (name, "CatBoost")]
    print_header("Suite", *headings, "Ratio")
    for suite in options.suite:
        _, first_dataset = next(load_suite(options.data / suite))
        evaluate_rarefit(*next(iter_splits(first_dataset, options)))  # JIT warm-up
        metrics = evaluate_suite(suite, options, evaluate_rarefit).mean()
        peer_metrics = evaluate_suite(suite, options, evaluate_catboost).mean()
        interleaved = np.column_stack([metrics, peer_metrics]).ravel()
        speedup = peer_metrics.seconds / metrics.seconds
        print_row(suite, *format_metrics(interleaved), f"{speedup:.1f}x (target 2x)")


def compare_multiclass(options):
    from imblearn.ensemble import BalancedRandomForestClassifier

    def evaluate_split(train, x_test, y_test):
        pipeline = fit_pipeline(parse_method("auto"), train, 0).pipeline
        forest = BalancedRandomForestClassifier(random_state=0).fit(train.x.imputed, train.y)
        predictions = (
            pipeline.predict_classes(pipeline.predict_proba(x_test)),
            forest.predict(train.x.with_values(x_test).imputed),
        )
        return [f1_score(y_test, predicted, average="macro") for predicted in predictions]

    print_header("Table", "Classes", "Macro F1", "Balanced random forest")
    for name in MULTICLASS_FILES:
        dataset = load_labeled_table(options.data / "weka" / name).dataset
        means = np.mean([evaluate_split(*split) for split in iter_splits(dataset, options)], axis=0)
        print_row(name, dataset.n_classes, *format_metrics(means))


def evaluate_ablations(train, x_test, y_test):
    """Return the AP of each ablation. All of them blend the models of one k-fold round."""
    result, x = auto.fit_round(train, None, 0), train.x.with_values(x_test)
    prior_weights = result.get_prior_weights(train)
    linear_margins = [model.predict_margins(x) for model in result.stacked.linear_models]
    extras = [transformer.transform(x.raw) for transformer, _ in result.stacked.extra_features]
    stacked_x = np.hstack([x_test, *linear_margins, *extras])
    ensemble_margins = np.mean(
        [ensemble.predict_margins(stacked_x) for ensemble in result.fold_ensembles], axis=0
    )
    test_margins = np.array([*ensemble_margins, *(margins[:, :1] for margins in linear_margins)])

    def compute_ap(removed_members):
        members = np.delete(np.arange(len(prior_weights)), removed_members)
        sample_weight = np.ones(len(train))
        blend = fit_blend(result.margins[members], train.y, sample_weight, prior_weights[members])
        return average_precision_score(y_test, blend_margins(test_margins[members], *blend)[:, 0])

    return {name: compute_ap(removed_members) for name, removed_members in ABLATIONS.items()}


def run_ablation(options):
    means = [evaluate_suite(suite, options, evaluate_ablations).mean() for suite in options.suite]
    print_header("AP", *options.suite)
    for name, values in pd.concat(means, axis=1).iterrows():
        print_row(name, *format_metrics(values))


MODES = {
    "recorded": compare_with_recorded_peers,
    "catboost": compare_with_catboost,
    "multiclass": compare_multiclass,
    "ablation": run_ablation,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("mode", nargs="?", choices=MODES, default="recorded")
    parser.add_argument("--suite", action="append", help="default: rdpvr and field")
    parser.add_argument("--seed", type=int, default=0, help="seed of the fold assignment")
    parser.add_argument("--folds", type=int, default=5, help="run only the first FOLDS folds")
    parser.add_argument("--method", default="auto", help="for `recorded`, as in auto,distil=no")
    options = parser.parse_args()
    options.suite = options.suite or list(TARGETS)
    with use_parallel_config(ParallelConfig(1)):
        MODES[options.mode](options)


if __name__ == "__main__":
    main()
