"""Reproduce a paper's experiment through `rarefit compare`, and print the results as Markdown.

    python benchmarks/papers.py PAPER DATA [OPTION...]

PAPER is hassanat, rao, wang, desuky or zhou. DATA is the directory of public tables. Options, such
as `--resume FILE` or `-j 1`, are passed to `rarefit compare`.
"""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_header, print_row

from rarefit.metrics.significance import (
    apply_holm_correction,
    count_wins_ties_losses,
    run_wilcoxon_test,
)
from rarefit.workflows.compare.summary import format_p_value

# Imbalanced tables that are small enough for the slowest method, with their positive classes.
SMALL_TABLES = {
    "weka/cmc.arff": "2",
    "weka/ecoli.arff": "imU",
    "weka/haberman.arff": "2",
    "weka/hepatitis.arff": "DIE",
    "weka/ionosphere.arff": "b",
    "rdpvr/abalone9-18.dat": "positive",
    "rdpvr/pima.dat": "positive",
    "rdpvr/vehicle1.dat": "positive",
    "rdpvr/yeast3.dat": "positive",
    "rdpvr/yeast4.dat": "positive",
}
# The options that make two of rarefit's learners match the textbook versions in the papers.
TEXTBOOK_OPTIONS = {"nb": ",squash=false,floor=0", "logistic": ",squash=false"}
METRIC_HEADINGS = {"macro_f1": "Macro F1", "f1": "F1", "gmean": "G-mean", "auc": "AUC", "ap": "AP"}
# A table is an outlier if the published macro F1 of RDPVR over CART is higher by at least this.
OUTLIER_GAP = 0.2


class ExperimentRunner:
    """Runs rarefit commands, appending `compare_flags` to each `compare`."""

    def __init__(self, data_directory, temporary_directory, compare_flags):
        self.data_directory = Path(data_directory).resolve()
        self.temporary_directory = Path(temporary_directory)
        self.compare_flags = compare_flags

    def run_command(self, *arguments):
        command = [sys.executable, "-m", "rarefit", *map(str, arguments), "-q"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def compare_methods(self, source, methods, *flags):
        """Return nested dicts indexed as `results[method][table][metric]`."""
        methods_by_spec = {
            method + TEXTBOOK_OPTIONS.get(method.split(":")[-1], ""): method for method in methods
        }
        method_flags = [argument for spec in methods_by_spec for argument in ("-m", spec)]
        stdout = self.run_command(
            "compare", source, *method_flags, "--json", *flags, *self.compare_flags
        )
        results = {method: {} for method in methods}
        for result in json.loads(stdout)["results"]:
            method, table = methods_by_spec[result["method"]], result["dataset"]
            if result["status"] != "ok":
                sys.exit(f"{method} has no result on {table}: {result['reason']}")
            results[method][table] = result["metrics"]
            if member_metrics := result.get("mean_over_members"):
                results.setdefault(f"{method}, mean over members", {})[table] = member_metrics
        return results

    def write_suite(self, positive_classes):
        """Write a suite.csv from a mapping of file to positive class, and return its directory."""
        rows = [(self.data_directory / name, label) for name, label in positive_classes.items()]
        with open(self.temporary_directory / "suite.csv", "w", newline="") as stream:
            csv.writer(stream).writerows([("file", "positive"), *rows])
        return self.temporary_directory


def get_metric_values(metrics_by_table, metric):
    return np.array([metrics[metric] for metrics in metrics_by_table.values()])


def format_means(metrics_by_table, metrics):
    return [f"{get_metric_values(metrics_by_table, metric).mean():.3f}" for metric in metrics]


def format_method(method):
    name, separator, qualifier = method.partition(", ")
    return f"`{name}`{separator}{qualifier}"


def strip_extensions(file_name):
    return file_name.split(".")[0]


def print_means(results, paper_method, baselines, metrics):
    """Print the means over tables, and the wins, ties and losses of `paper_method`.

    Those are counted on `metrics[0]`, and have Holm-adjusted Wilcoxon p-values.
    """
    paper_values = get_metric_values(results[paper_method], metrics[0])
    all_differences = [
        paper_values - get_metric_values(results[baseline], metrics[0]) for baseline in baselines
    ]
    p_values = np.array([run_wilcoxon_test(differences)[1] for differences in all_differences])
    outcomes = [
        f"{'-'.join(map(str, count_wins_ties_losses(differences)))} ({format_p_value(p)})"
        for differences, p in zip(all_differences, apply_holm_correction(p_values), strict=True)
    ]
    headings = [METRIC_HEADINGS.get(metric, metric.capitalize()) for metric in metrics]
    print_header("Method", *headings, f"Wins-ties-losses of `{paper_method}`")
    for method, outcome in zip([paper_method, *baselines], ["", *outcomes], strict=True):
        print_row(format_method(method), *format_means(results[method], metrics), outcome)
    print()


def print_metric_by_table(results, methods, metric):
    print_header("Table", *map(format_method, methods))
    for table in results[methods[0]]:
        cells = [f"{results[method][table][metric]:.3f}" for method in methods]
        print_row(strip_extensions(table), *cells)
    print()


def print_published_comparison(results, rdpvr_methods, published_path):
    """Print the measured and the published macro F1 of RDPVR for each table and learner."""
    with open(published_path, newline="") as stream:
        pairs_by_table = {
            row["file"]: [
                (results[method][row["file"]]["macro_f1"], float(row[f"rdpvr_{learner}"]))
                for learner, method in rdpvr_methods.items()
            ]
            for row in csv.DictReader(stream)
        }
    print_header("Table", *(f"`{learner}`: measured / published" for learner in rdpvr_methods))
    for table, pairs in pairs_by_table.items():
        cells = [f"{measured:.2f} / {published:.2f}" for measured, published in pairs]
        print_row(strip_extensions(table), *cells)
    all_tables = list(pairs_by_table.values())
    inliers = [pairs for pairs in all_tables if pairs[0][1] - pairs[0][0] < OUTLIER_GAP]
    for title, tables in ("All", all_tables), ("Without the outliers", inliers):
        means = np.mean(tables, axis=0)
        cells = [f"{measured:.3f} / {published:.3f}" for measured, published in means]
        print_row(f"**{title} ({len(tables)})**", *cells)
    print()


def reproduce_hassanat(runner):
    directory = runner.data_directory / "rdpvr"
    rdpvr_methods = {learner: f"rdpvr:{learner}" for learner in ("cart", "nb", "knn", "svm")}
    samplers = "smote", "svm-smote", "adasyn", "borderline-smote", "smotefuna", "none"
    baselines = {
        learner: [f"{sampler}:{learner}" for sampler in samplers] for learner in rdpvr_methods
    }
    sweep = {count: f"rdpvr:cart,subsets={count}" for count in (1, 5, 10, 25, 50, 100, 200)}
    methods = [*rdpvr_methods.values(), "easy-ensemble", *sweep.values()]
    methods += [method for learner in baselines for method in baselines[learner]]
    results = runner.compare_methods(directory, methods)

    metrics = ["macro_f1", "f1", "gmean", "ap"]
    for learner, method in rdpvr_methods.items():
        print_means(results, method, ["easy-ensemble", *baselines[learner]], metrics)

    print_header("Subsets", "Macro F1", "F1", "AP")
    for subset_count, method in (sweep | {400: rdpvr_methods["cart"]}).items():
        print_row(subset_count, *format_means(results[method], ("macro_f1", "f1", "ap")))
    print()

    print_published_comparison(results, rdpvr_methods, directory / "published.csv")

    # Oversampling before the split leaks test rows into the training folds.
    name = "yeast4.dat"
    resampled_path = runner.temporary_directory / name
    runner.run_command("resample", directory / name, "-m", "smotefuna", "-o", resampled_path)
    # SMOTEFUNA makes "Erl" look like target leakage, which would stop compare without --feature.
    flags = "--positive", "positive", "--feature", "Erl"
    leaky_results = runner.compare_methods(resampled_path, ["cart"], *flags)
    print_header("SMOTEFUNA and CART on yeast4", "Macro F1", "F1")
    for title, table_metrics in [
        ("Before the split", leaky_results["cart"][name]),
        ("In each fold", results["smotefuna:cart"][name]),
    ]:
        print_row(title, *(f"{table_metrics[metric]:.3f}" for metric in ("macro_f1", "f1")))


def reproduce_rao(runner):
    methods = ["subset-cfs", "c45", "cart", "reptree", "smote:c45"]
    directory = runner.data_directory / "weka"
    results = runner.compare_methods(directory, methods, "--folds", 10, "--repeats", 10)
    methods.insert(1, "subset-cfs, mean over members")
    metrics = ["auc", "f1", "precision", "recall", "specificity"]
    print_means(results, methods[0], methods[1:], metrics)
    print_metric_by_table(results, methods, "auc")


def reproduce_wang(runner):
    baselines = ["svm", "weighted:svm", "random-under:svm", "smote:svm", "easy-ensemble"]
    methods = ["hybrid-svm", *baselines]
    results = runner.compare_methods(runner.write_suite(SMALL_TABLES), methods, "--folds", 10)
    print_means(results, methods[0], baselines, ["f1", "gmean", "auc"])
    print_metric_by_table(results, methods, "f1")


def reproduce_desuky(runner):
    suite = runner.write_suite(SMALL_TABLES)
    samplers = "anneal", "none", "random-under", "kmeans-under", "obu", "nb-tomek", "smote"
    for learner in "cart", "svm,kernel=linear", "knn", "lda":
        methods = [f"{sampler}:{learner}" for sampler in samplers]
        results = runner.compare_methods(suite, methods, "--holdout", 0.25, "--repeats", 5)
        print_means(results, methods[0], methods[1:], ["f1", "gmean", "auc"])


def reproduce_zhou(runner):
    suite = runner.write_suite(SMALL_TABLES)
    for methods in (
        ["niboost", "adaboost", "rareboost", "gmboost", "smoteboost", "weighted:elm"],
        ["nksmote:c45", "smote:c45", "c45", "id3"],
        ["max-f1", "logistic", "weighted:logistic"],
    ):
        results = runner.compare_methods(suite, methods, "--folds", 10)
        print_means(results, methods[0], methods[1:], ["f1", "gmean", "recall", "auc"])


PAPERS = {
    "hassanat": reproduce_hassanat,
    "rao": reproduce_rao,
    "wang": reproduce_wang,
    "desuky": reproduce_desuky,
    "zhou": reproduce_zhou,
}


def main():
    if len(sys.argv) < 3 or sys.argv[1] not in PAPERS:
        sys.exit(__doc__)
    paper, data_directory, *compare_flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as temporary_directory:
        PAPERS[paper](ExperimentRunner(data_directory, temporary_directory, compare_flags))


if __name__ == "__main__":
    main()
