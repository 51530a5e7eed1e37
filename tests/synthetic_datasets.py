"""Seeded synthetic data sets."""

import numpy as np

from rarefit.data.schema.schema import Field, Schema
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.training_set import TrainingSet


def make_blobs(counts=(200, 40), columns=4, gap=2.0, seed=0):
    """Return shuffled Gaussian classes with `counts` rows each.

    Class 0 is centered on the origin, and class k is shifted by `gap` along axis `k % columns`.
    """
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    x = rng.normal(size=(len(y), columns))
    x[np.arange(len(y)), y % columns] += gap * (y > 0)
    return Dataset.from_arrays(x, y)


def make_mixed_dataset(counts=(200, 40), gap=2.5, seed=0):
    """Return 3 blob columns, an informative and a random categorical column, and a constant.

    4% of the cells are missing.
    """
    blobs = make_blobs(counts, 3, gap, seed)
    rng = np.random.default_rng(seed + 1000)
    row_count = len(blobs)
    follows_label = rng.random(row_count) < 0.7
    informative = np.where(follows_label, blobs.y % 3, rng.integers(3, size=row_count))
    uninformative = rng.integers(4, size=row_count)
    raw = np.column_stack([blobs.x.raw, informative, uninformative, np.ones(row_count)])
    raw[rng.random(raw.shape) < 0.04] = np.nan
    return Dataset.from_arrays(raw, blobs.y, [0, 0, 0, 3, 4, 0])


def format_csv(dataset, labels=("no", "yes", "maybe")):
    """Return a numeric `dataset` as CSV bytes, with the columns id, x1, x2, ... and class."""
    feature_names = [f"x{number}" for number in range(1, dataset.x.raw.shape[1] + 1)]
    lines = [",".join(["id", *feature_names, "class"])]
    for index, (values, class_index) in enumerate(zip(dataset.x.raw, dataset.y, strict=True)):
        cells = [f"{value:.4f}" for value in values]
        lines.append(",".join([f"r{index:05}", *cells, labels[class_index]]))
    return "\n".join(lines).encode() + b"\n"


def make_training_set(dataset):
    """Wrap `dataset` in a TrainingSet whose features are named x0, x1, ..."""
    fields = tuple(
        Field(
            f"x{index}",
            "categorical" if cardinality else "numeric",
            "feature",
            tuple("abcd"[:cardinality]),
        )
        for index, cardinality in enumerate(dataset.x.cardinalities)
    )
    classes = ("no", "yes", "maybe")[: dataset.n_classes]
    schema = Schema(fields, classes, "yes" if dataset.n_classes == 2 else None)
    return TrainingSet.from_dataset(dataset, schema, "synthetic.csv")
