"""Compare the samplers with imbalanced-learn and scikit-learn.

python benchmarks/samplers.py         speed; pass `memory` or `anneal` to run only that part
python benchmarks/samplers.py DATA    the F1 gain of anneal on the tables in DATA/rdpvr
"""

import logging
import math
import sys
import warnings
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from imblearn import over_sampling as over
from imblearn import under_sampling as under
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from timing import make_dataset, measure_wall_time, print_header, print_row

from rarefit import Resampler
from rarefit.data.schema.options import ColumnOptions
from rarefit.engine.methods.spec import parse_method
from rarefit.io.options import ReadOptions
from rarefit.metrics.classification import compute_confusion_matrix, compute_confusion_metrics
from rarefit.model_selection.folds import select_holdout
from rarefit.training.loading import load_labeled_table
from rarefit.workflows.compare.sources import resolve_sources

# Shapes are (rows, columns, positives).
SMALL, MEDIUM, LARGE = (2000, 8, 100), (20_000, 20, 600), (200_000, 20, 4000)
# (method, peer, target speedup, shapes)
SAMPLER_CASES = [
    ("smote", over.SMOTE(random_state=0), 2, (SMALL, LARGE)),
    ("borderline-smote", over.BorderlineSMOTE(random_state=0), 2, (SMALL, LARGE)),
    ("adasyn", over.ADASYN(random_state=0), 2, (SMALL, LARGE)),
    ("svm-smote", over.SVMSMOTE(random_state=0), 2, (SMALL, MEDIUM)),
    ("random-over", over.RandomOverSampler(random_state=0), 2, (SMALL, LARGE)),
    ("random-under", under.RandomUnderSampler(random_state=0), 2, (SMALL, LARGE)),
    ("tomek", under.TomekLinks(), 2, (SMALL, MEDIUM)),
    ("enn", under.EditedNearestNeighbours(), 2, (SMALL, MEDIUM)),
    ("condensed-nn", under.CondensedNearestNeighbour(random_state=0), 2, (SMALL,)),
    ("near-miss", under.NearMiss(), 2, (SMALL, LARGE)),
    ("kmeans-under", under.ClusterCentroids(random_state=0), 1, (SMALL, MEDIUM)),
]
# (learner, peer, target speedup, annealing steps on MEDIUM)
ANNEAL_CASES = [
    ("cart", DecisionTreeClassifier(random_state=0), 10, 40),
    ("knn", KNeighborsClassifier(1), 10, 40),
    ("svm", SVC(kernel="linear"), 1, 10),
    ("lda", LinearDiscriminantAnalysis(solver="lsqr"), 1, 100),
]
# Per learner, the row count from which a table is skipped as too slow.
ROW_LIMITS = {"knn": math.inf, "lda": math.inf, "cart": math.inf, "svm": 1000}
SEED_COUNT = 20
# The options of anneal for no search, the plain schedule and the default schedule.
SCHEDULES = ",steps=0", ",flips=1,temperature=0.1,judge=validation", ""


def print_timing(name, shape, seconds, peer_seconds, target_speedup):
    print_row(
        name, f"{shape[0]:,} x {shape[1]}", f"{seconds:.3g} s", f"{peer_seconds:.3g} s",
        f"{peer_seconds / seconds:.1f}x", f"{target_speedup}x",
    )  # fmt: skip


def measure_sampler(sampler, x, y, repeats):
    sampler.fit_resample(*make_dataset(*SMALL))  # warm-up
    return measure_wall_time(lambda: sampler.fit_resample(x, y), repeats, budget_seconds=1)[0]


def benchmark_samplers():
    for name, peer, target_speedup, shapes in SAMPLER_CASES:
        for shape in shapes:
            x, y = make_dataset(*shape)
            seconds = measure_sampler(Resampler(name), x, y, repeats=20)
            peer_seconds = measure_sampler(peer, x, y, repeats=20)
            print_timing(name, shape, seconds, peer_seconds, target_speedup)


def anneal_with_refitting(model, x, y, step_count):
    """Run the same search as anneal, refitting the scikit-learn `model` at every step."""
    rng, is_validation = np.random.default_rng(0), select_holdout(y, 1 / 3, 0)
    x_train, y_train = x[~is_validation], y[~is_validation]
    x_validation, y_validation = x[is_validation], y[is_validation]
    is_selected = (y_train == 1) | (rng.random(len(y_train)) < 0.5)
    negative_indices = np.flatnonzero(y_train == 0)

    def compute_validation_f1():
        predicted = model.fit(x_train[is_selected], y_train[is_selected]).predict(x_validation)
        return 2 * (predicted & y_validation).sum() / (predicted.sum() + y_validation.sum())

    current_f1 = compute_validation_f1()
    for temperature in np.geomspace(0.1, 1e-4, step_count):
        flipped_index = rng.choice(negative_indices)
        is_selected[flipped_index] ^= True
        candidate_f1 = compute_validation_f1()
        if rng.random() < math.exp(min(0, candidate_f1 - current_f1) / temperature):
            current_f1 = candidate_f1
        else:
            is_selected[flipped_index] ^= True


def benchmark_anneal():
    for name, peer, target_speedup, medium_step_count in ANNEAL_CASES:
        for shape, step_count in (SMALL, 300), (MEDIUM, medium_step_count):
            x, y = make_dataset(*shape)
            sampler = Resampler(f"anneal:{name},steps={step_count},flips=1,judge=validation")
            seconds = measure_sampler(sampler, x, y, repeats=5)
            run_peer = partial(anneal_with_refitting, peer, x, y, step_count)
            peer_seconds, _ = measure_wall_time(run_peer, budget_seconds=1)
            label = f"anneal:{name}, {step_count} steps"
            print_timing(label, shape, seconds, peer_seconds, target_speedup)


def compute_holdout_f1(method, dataset, seed):
    is_test = select_holdout(dataset.y, 0.3, seed)
    train = dataset.take_unfitted(~is_test)
    predictor = parse_method(method).fit(train, seed).predictor
    scores = predictor.predict_proba(train.x.with_values(dataset.x.raw[is_test]))
    confusion_matrix = compute_confusion_matrix(dataset.y[is_test], scores[:, 1] >= 0.5, 2)
    return compute_confusion_metrics(confusion_matrix)["f1"]


def benchmark_anneal_gain(data_directory):
    """Print each schedule's mean F1 gain over the same random start, on a 30% holdout."""
    suite_path = Path(data_directory, "rdpvr", "suite.csv")
    datasets = [
        load_labeled_table(source.path, ReadOptions(), source.columns).dataset
        for source in resolve_sources([], [str(suite_path)], ColumnOptions())
    ]
    print_header("Learner", "Runs", "Random start", "Gain, plain schedule", "Gain, default")
    for name, row_limit in ROW_LIMITS.items():
        runs = [
            (dataset, seed)
            for dataset in datasets
            if len(dataset) < row_limit
            for seed in range(SEED_COUNT)
        ]
        jobs = [(f"anneal:{name}{schedule}", *run) for schedule in SCHEDULES for run in runs]
        with Pool() as pool:
            f1_scores = np.reshape(pool.starmap(compute_holdout_f1, jobs, 1), (len(SCHEDULES), -1))
        gains = f1_scores[1:] - f1_scores[0]
        standard_errors = gains.std(axis=1, ddof=1) / math.sqrt(len(runs))
        cells = map("{:+.3f} ± {:.3f}".format, gains.mean(axis=1), standard_errors, strict=True)
        print_row(name, len(runs), f"{f1_scores[0].mean():.3f}", *cells)


MODES = {"memory": benchmark_samplers, "anneal": benchmark_anneal}


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if sys.argv[1:] and sys.argv[1] not in MODES:
        benchmark_anneal_gain(sys.argv[1])
    else:
        print_header("Sampler", "Table", "rarefit", "Peer", "Ratio", "Target")
        for mode in sys.argv[1:] or MODES:
            MODES[mode]()


if __name__ == "__main__":
    main()
