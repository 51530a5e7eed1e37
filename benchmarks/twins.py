"""Compare each learner with its scikit-learn equivalent, by AUC on a random third of each table.

Usage: python benchmarks/twins.py DATA [--rows N] [--table NAME]...

The scikit-learn estimators get median imputation, standardization and one-hot encoding.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from records import load_xy, read_suite
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import print_header, print_row

import rarefit

PEERS = {
    "logistic": linear_model.LogisticRegression(max_iter=1000),
    "nb": GaussianNB(),
    "lda": LinearDiscriminantAnalysis(),
    "cart": tree.DecisionTreeClassifier(random_state=0),
    "forest": ensemble.RandomForestClassifier(random_state=0),
    "knn,neighbours=5": neighbors.KNeighborsClassifier(5),
    "svm": svm.SVC(),
}


def compute_auc_pairs(x, y, categorical):
    """Yield rarefit's AUC and the peer's AUC for each method in PEERS."""
    is_test, x = np.arange(len(y)) % 3 == 0, x.astype(dict.fromkeys(categorical, str))
    x_train, y_train, x_test, y_test = x[~is_test], y[~is_test], x[is_test], y[is_test]
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categorical),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    ).fit(x_train)
    for method, peer in PEERS.items():
        model = rarefit.Classifier(method, positive=1, categorical=categorical)
        scores = model.fit(x_train, y_train).positive_score(x_test)
        encoded_train, encoded_test = encoder.transform(x_train), encoder.transform(x_test)
        if method in ("nb", "lda") and not isinstance(encoded_train, np.ndarray):
            encoded_train, encoded_test = encoded_train.toarray(), encoded_test.toarray()
        peer.fit(encoded_train, y_train)
        if method == "svm":
            peer_scores = peer.decision_function(encoded_test)
        else:
            peer_scores = peer.predict_proba(encoded_test)[:, 1]
        yield roc_auc_score(y_test, scores), roc_auc_score(y_test, peer_scores)


def format_auc_pairs(pairs):
    return [f"{auc:.3f} ({peer_auc:.3f})" for auc, peer_auc in pairs]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=6000, help="maximum number of rows per table")
    parser.add_argument("--table", action="append", help="default: all")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Table", *(method.split(",")[0] for method in PEERS))
    directory, all_pairs = options.data / "arena", []
    for entry in read_suite(directory, options.table):
        x, y = load_xy(directory / entry.file, entry)
        indices = np.random.default_rng(0).permutation(len(y))[: options.rows]
        categorical = entry.categorical.split("|") if entry.categorical else []
        all_pairs.append(list(compute_auc_pairs(x.iloc[indices], y.iloc[indices], categorical)))
        print_row(entry.name, *format_auc_pairs(all_pairs[-1]))
    print_row("Mean", *format_auc_pairs(np.mean(all_pairs, axis=0)))


if __name__ == "__main__":
    main()
