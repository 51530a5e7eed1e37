"""Compare `auto` with peers' recorded metrics on the business records and the TabArena tables.

Usage: python benchmarks/records.py DATA records|arena|text [--splits N] [--table NAME]...

  records  average precision on each test file, given only the target and the positive class,
           and time="none" if the test file is a random sample
  arena    AUC on TabArena's splits, also given the categorical columns
  text     fit time against scikit-learn's TF-IDF with logistic regression

Times are CPU seconds on one thread, from a data frame to a fitted model.
"""

import argparse
import logging
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score
from threadpoolctl import threadpool_limits
from timing import format_metrics, measure_cpu_time, print_header, print_row

import rarefit

# Each heading, and the peer's name in arena/published.csv.
PUBLISHED_PEERS = {
    "CatBoost or LightGBM": "Better of CatBoost and LightGBM (default)",
    "TabICLv2": "TabICLv2 (default)",
    "AutoGluon, first split": "AutoGluon 1.5 (extreme 4h) [r0 fold 0 only]",
}
TEXT_COLUMNS = {"spam": "message", "reviews": "Review Text"}
ARENA_FOLD_COUNT = 3


def read_suite(directory, table_names):
    """Return the rows of suite.csv as named tuples, filtered by `table_names` unless it is None."""
    suite = pd.read_csv(directory / "suite.csv", dtype=str).fillna("")
    suite["name"] = suite.iloc[:, 0].str.removesuffix(".csv.gz")
    return [entry for entry in suite.itertuples() if not table_names or entry.name in table_names]


def load_xy(path, entry):
    """Return the feature frame, and labels that are 1 for the suite entry's positive class."""
    frame = rarefit.read(path)
    return frame.drop(columns=entry.target), (frame[entry.target].astype(str) == entry.positive) * 1


def load_split(directory, entry):
    """Return x_train, y_train, x_test and y_test."""
    train = load_xy(directory / f"{entry.name}-train.csv.gz", entry)
    return *train, *load_xy(directory / f"{entry.name}-test.csv.gz", entry)


def fit_classifier(x, y, **parameters):
    return rarefit.Classifier(n_jobs=1, positive=1, **parameters).fit(x, y)


def get_predictor_kind(classifier):
    """Return "cascade" for a student with a teacher, or else the predictor's short class name."""
    predictor = classifier._fitted.pipeline.predictor
    predictor = getattr(predictor, "member", predictor)
    if getattr(predictor, "teacher", None):
        return "cascade"
    return (
        type(predictor)
        .__name__.removesuffix("Predictor")
        .replace("Blend", " blend")
        .lower()
        .strip()
    )


def benchmark_records(options):
    directory, all_metrics = options.data / "records", []
    all_peers = pd.read_csv(directory / "peers.csv").set_index(["table", "peer"])
    metric_headings = "AP", "Best peer", "CatBoost", "Estimate"
    print_header("Table", *metric_headings, "Fit, s", "CatBoost", "Predictor", "File, MB")
    for entry in read_suite(directory, options.table):
        x_train, y_train, x_test, y_test = load_split(directory, entry)
        time_column = "none" if entry.split == "random" else None
        seconds, model = measure_cpu_time(fit_classifier, x_train, y_train, time=time_column)
        ap = average_precision_score(y_test, model.positive_score(x_test))
        peers = all_peers.loc[entry.name]
        metrics = [ap, peers.ap.max(), peers.ap["catboost"], model.estimate_["metrics"]["ap"]]
        all_metrics.append(metrics)
        print_row(
            entry.name, *format_metrics(metrics), f"{seconds:.1f}", peers.fit_cpu_s["catboost"],
            get_predictor_kind(model), f"{len(pickle.dumps(model)) / 1e6:.1f}",
        )  # fmt: skip
    print_row("Mean", *format_metrics(np.mean(all_metrics, axis=0)), "", "", "", "")


def benchmark_arena(options):
    directory, all_metrics = options.data / "arena", []
    published = pd.read_csv(directory / "published.csv", index_col=[0, 1]).iloc[:, 0]
    print_header("Table", "AUC", "First split", *PUBLISHED_PEERS, "Fit, s", "Predictor")
    for entry in read_suite(directory, options.table):
        x, y = load_xy(directory / entry.file, entry)
        fold_indices = pd.read_csv(directory / "folds" / entry.file)  # (rows, repeats)
        categorical = entry.categorical.split("|") if entry.categorical else None
        aucs, fit_times, predictor_kinds = [], [], set()
        for split_index in range(options.splits):
            repeat, fold = divmod(split_index, ARENA_FOLD_COUNT)
            is_test = fold_indices.iloc[:, repeat] == fold
            seconds, model = measure_cpu_time(
                fit_classifier, x[~is_test], y[~is_test], categorical=categorical
            )
            aucs.append(roc_auc_score(y[is_test], model.positive_score(x[is_test])))
            fit_times.append(seconds)
            predictor_kinds.add(get_predictor_kind(model))
        peer_aucs = [published[entry.name, peer] for peer in PUBLISHED_PEERS.values()]
        all_metrics.append([np.mean(aucs), aucs[0], *peer_aucs])
        kinds_cell = ", ".join(sorted(predictor_kinds))
        print_row(
            entry.name, *format_metrics(all_metrics[-1]), f"{np.mean(fit_times):.1f}", kinds_cell
        )
    print_row("Mean", *format_metrics(np.mean(all_metrics, axis=0)), "", "")


def build_tfidf_pipeline():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    word_ngrams = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    char_ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    return make_pipeline(
        make_union(word_ngrams, char_ngrams), LogisticRegression(C=10, max_iter=1000)
    )


def benchmark_text(options):
    directory = options.data / "records"
    print_header("Text", "AP", "TF-IDF", "Fit, s", "TF-IDF", "Ratio")
    for entry in read_suite(directory, options.table):
        if not (column := TEXT_COLUMNS.get(entry.name)):
            continue
        x_train, y_train, x_test, y_test = load_split(directory, entry)
        x_train, x_test = x_train[[column]].fillna(""), x_test[[column]].fillna("")
        peer = build_tfidf_pipeline()
        fit_classifier(x_train[:500], y_train[:500])  # JIT warm-up
        seconds, model = measure_cpu_time(fit_classifier, x_train, y_train)
        peer_seconds, _ = measure_cpu_time(peer.fit, x_train[column], y_train)
        ap = average_precision_score(y_test, model.positive_score(x_test))
        peer_ap = average_precision_score(y_test, peer.predict_proba(x_test[column])[:, 1])
        timings = f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}x"
        print_row(entry.name, *format_metrics([ap, peer_ap]), *timings)


MODES = {"records": benchmark_records, "arena": benchmark_arena, "text": benchmark_text}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--splits", type=int, default=9, help="run only the first SPLITS splits")
    parser.add_argument("--table", action="append", help="default: all")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with threadpool_limits(1):
        MODES[options.mode](options)


if __name__ == "__main__":
    main()
