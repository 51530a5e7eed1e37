"""How well each single feature separates the classes."""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.preprocessing.dataset import Dataset

NEAR_PERFECT_ACCURACY = 0.98
MAX_CATEGORIES = 50  # a column with more identifies entities, whose rows often share a label

_MIN_CLASS_SIZE = 5
_SCREENING_ROW_COUNT, _MAX_ROW_COUNT = 100, 20_000  # per class
_SCREENING_ACCURACY = 0.85
_BIN_COUNT = 64


def measure_separation(dataset: Dataset) -> Floats:
    """Return each feature's balanced accuracy as the only predictor.

    Accuracies far under NEAR_PERFECT_ACCURACY come from a small sample, and are approximate.
    """
    raw, cardinalities = dataset.x.raw, dataset.x.cardinalities
    accuracies = np.zeros(len(cardinalities))
    labels = np.flatnonzero(dataset.class_counts >= _MIN_CLASS_SIZE)
    if len(labels) < 2:
        return accuracies
    class_rows = [np.flatnonzero(dataset.y == label) for label in labels]
    candidates = np.flatnonzero(cardinalities <= max(MAX_CATEGORIES, 2 * len(labels)))
    for limit in _SCREENING_ROW_COUNT, _MAX_ROW_COUNT:
        samples = [subsample_evenly(rows, limit) for rows in class_rows]
        rows = np.concatenate(samples)
        y = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
        for index in candidates:
            accuracies[index] = _measure_column(raw[rows, index], y, bool(cardinalities[index]))
        is_promising = (accuracies >= _SCREENING_ACCURACY) | (cardinalities > 0)
        candidates = candidates[is_promising[candidates]]
    return accuracies


def subsample_evenly(rows: Ints, limit: int) -> Ints:
    """Return at most `limit` evenly spaced elements of `rows`."""
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]


def _measure_column(values: Floats, y: Ints, is_categorical: bool) -> float:
    distinct, codes = np.unique(values, return_inverse=True)
    if is_categorical:
        return _score_lookup(codes, y)
    is_binary = y[-1] == 1  # `y` is sorted
    threshold_accuracy = _score_best_threshold(codes, y, distinct) if is_binary else 0.0
    bin_count = min(_BIN_COUNT, len(y) // 8 + 2)
    if len(distinct) > bin_count:
        codes = np.where(np.isnan(values), bin_count, codes * bin_count // len(distinct))
    return max(threshold_accuracy, _score_lookup(codes, y))


def _tabulate_shares(codes: Ints, y: Ints) -> Floats:
    """Return, for each code, its share of each class's rows."""
    sizes = np.bincount(y)
    counts = np.bincount(codes * len(sizes) + y, minlength=(codes.max() + 1) * len(sizes))
    return counts.reshape(-1, len(sizes)) / sizes


def _score_lookup(codes: Ints, y: Ints) -> float:
    """Return the leave-one-out balanced accuracy of predicting each code's most frequent class."""
    shares = _tabulate_shares(codes, y)
    top_classes = shares.argmax(axis=1)
    top_shares, second_shares = np.sort(shares, axis=1)[:, :-3:-1].T
    # A code's rows count as correct only if its class still leads after one of them is removed.
    keeps_lead = top_shares - 1 / np.bincount(y)[top_classes] > second_shares + 1e-12
    return float(top_shares[keeps_lead].sum() / shares.shape[1])


def _score_best_threshold(ranks: Ints, y: Ints, distinct: Floats) -> float:
    """Return the best threshold's balanced accuracy, with missing values on the better side."""
    shares = _tabulate_shares(ranks, y)
    gaps = np.cumsum(shares[:, 1] - shares[:, 0])
    missing_gap = shares[-1, 1] - shares[-1, 0] if np.isnan(distinct[-1]) else 0.0
    return float(1 + max(np.abs(gaps).max(), np.abs(gaps[:-1] + missing_gap).max(initial=0))) / 2
