"""Weka as a test oracle: synthetic data sets, and the results of J48, REPTree and CFS on them.

`python tests/weka_oracle.py` records the results in weka_answers.json, which the tests read.
It needs the `weka` command, from the Debian package of that name; the tests do not.
"""

import json
import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from rarefit.preprocessing.dataset import Dataset

RESULTS_PATH = Path(__file__).with_name("weka_answers.json")
J48 = "weka.classifiers.trees.J48"
REPTREE = "weka.classifiers.trees.REPTree"

# Keyword arguments of make_train_test, by data set name.
DATASET_PARAMETERS = {
    "numbers": {"rows": 1500, "numbers": 8},
    "categories": {"rows": 1500, "categories": 10},
    "mixed": {"rows": 2000, "numbers": 5, "categories": 6},
    "missing values": {"rows": 1500, "numbers": 5, "categories": 6, "missing_rate": 0.15},
    "four classes": {
        "rows": 2000,
        "numbers": 6,
        "categories": 4,
        "missing_rate": 0.05,
        "classes": 4,
    },
    "ties": {"rows": 1500, "numbers": 8, "decimals": 0},
    "tiny": {"rows": 60, "numbers": 4, "categories": 4, "missing_rate": 0.1},
    "wide": {"rows": 300, "numbers": 60, "categories": 20, "missing_rate": 0.02},
}
# The Weka class and flags that are equivalent to each rarefit method.
WEKA_TREE_COMMANDS = {
    "c45": (J48,),
    "c45,prune=false": (J48, "-U"),
    "c45,raising=false": (J48, "-S"),
    "c45,leaf=5,confidence=0.1": (J48, "-M", "5", "-C", "0.1"),
    "reptree,prune=false,depth=4": (REPTREE, "-P", "-L", "4"),
}


def make_train_test(
    rows, numbers=0, categories=0, missing_rate=0.0, classes=2, decimals=3, test_rows=300
):
    """Return a training and a test Dataset with correlated columns and 20% in the last class.

    `numbers` and `categories` are the counts of numeric and categorical columns.
    """
    rng = np.random.RandomState(rows + numbers)
    column_count = numbers + categories
    x = rng.normal(size=(rows + test_rows, column_count))
    x[:, 1::3] += x[:, : column_count - 1 : 3]
    signal = x[:, :4].sum(axis=1) + x[:, -3:].sum(axis=1) + x[:, 0] * x[:, -1]
    signal += rng.logistic(size=len(x))
    y = np.searchsorted(np.quantile(signal, np.linspace(0, 0.8, classes)[1:]), signal)
    cardinalities = [0] * numbers + [2 + 3 * index % 7 for index in range(categories)]
    for index, cardinality in enumerate(cardinalities):
        if cardinality:
            x[:, index] = ((x[:, index] + 2) * cardinality // 4).clip(0, cardinality - 1)
        else:
            x[:, index] = x[:, index].round(decimals)
    x[rng.uniform(size=x.shape) < missing_rate] = np.nan
    dataset = Dataset.from_arrays(x + 0.0, y, cardinalities, classes)  # + 0.0 normalizes -0.0
    return dataset.take_unfitted(np.arange(rows)), dataset.take_unfitted(np.arange(rows, len(x)))


def write_arff(dataset, path):
    with open(path, "w") as file:
        print("@relation generated", file=file)
        for index, cardinality in enumerate([*dataset.x.cardinalities, dataset.n_classes]):
            nominal_type = "{" + ",".join(map(str, range(cardinality))) + "}"
            print(f"@attribute a{index} {nominal_type if cardinality else 'numeric'}", file=file)
        print("@data", file=file)
        for row in np.column_stack([dataset.x.raw, dataset.y]).tolist():
            cells = ("?" if math.isnan(value) else f"{value:.15g}" for value in row)
            print(",".join(cells), file=file)
    return str(path)


def run_weka(class_name, *arguments):
    argv = ["weka", "-m", "3g", "-c", class_name, "--", *arguments]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def parse_fit_seconds(output):
    return float(re.search(r"Time taken to build model: ([\d.]+)", output)[1])


def run_weka_tree(train, test, class_name=J48, *flags):
    """Return the tree's node count, its predicted classes for `test`, and its fit seconds."""
    with tempfile.TemporaryDirectory() as directory:
        model_path = f"{directory}/model"
        train_path = write_arff(train, f"{directory}/train.arff")
        test_path = write_arff(test, f"{directory}/test.arff")
        fit_output = run_weka(class_name, "-t", train_path, "-no-cv", "-d", model_path, *flags)
        predict_output = run_weka(class_name, "-l", model_path, "-T", test_path, "-p", "0")
    predicted = [int(number) - 1 for number in re.findall(r"\d+:\S+ +(\d+):", predict_output)]
    node_count = int(re.search(r"Size of the tree :\s*(\d+)", fit_output)[1])
    return node_count, predicted, parse_fit_seconds(fit_output)


def run_weka_cfs(train):
    """Return the zero-based indices of the selected features, their merit, and the fit seconds."""
    with tempfile.TemporaryDirectory() as directory:
        output = run_weka(
            "weka.classifiers.meta.AttributeSelectedClassifier",
            *("-t", write_arff(train, f"{directory}/train.arff"), "-no-cv"),
            *("-W", "weka.classifiers.rules.ZeroR"),
        )
    attribute_numbers = re.search(r"Selected attributes: ([\d,]+)", output)[1].split(",")
    merit = float(re.search(r"Merit of best subset found: +([\d.]+)", output)[1])
    return [int(number) - 1 for number in attribute_numbers], merit, parse_fit_seconds(output)


def count_leaves_and_nodes(tree, cardinalities):
    """Count the leaves and nodes of a rarefit tree as Weka does, with a branch per category."""
    split_cardinalities = cardinalities[tree.split_features[tree.branch_counts > 0]]
    node_count = 1 + int(np.where(split_cardinalities, split_cardinalities, 2).sum())
    return node_count - len(split_cardinalities), node_count


def record_results():
    results = {}
    for name, parameters in DATASET_PARAMETERS.items():
        train, test = make_train_test(**parameters)
        feature_indices, merit, _ = run_weka_cfs(train)
        results[f"{name}: cfs"] = [feature_indices, merit]
        for method, command in WEKA_TREE_COMMANDS.items():
            node_count, predicted, _ = run_weka_tree(train, test, *command)
            results[f"{name}: {method}"] = [node_count, "".join(map(str, predicted))]
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
    RESULTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_results()
