"""Permutation importance of the input columns, measured as the change in a model's scores."""

from collections.abc import Callable

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.runtime.parallel import make_slices

type ScoreFunction = Callable[[Floats], Floats]  # from a raw matrix to (rows, classes) scores

_BLOCK_CELLS = 4_000_000
_SAMPLE_CELLS = 8192  # each cell of the sample costs one scored row
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 16, 256


def sample_balanced_rows(raw: Floats, y: Ints, seed: int) -> Floats:
    """Draw a small sample with replacement, with equally many rows from each class."""
    rng, labels = np.random.default_rng(seed), np.flatnonzero(np.bincount(y))
    sample_size = min(max(_SAMPLE_CELLS // raw.shape[1], _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    rows_per_class = max(1, sample_size // len(labels))
    row_indices = [rng.choice(np.flatnonzero(y == label), rows_per_class) for label in labels]
    return raw[np.concatenate(row_indices)]


def compute_permutation_importance(
    predict_proba: ScoreFunction, sample: Floats, seed: int
) -> Floats:
    """Return each feature's absolute change in scores when permuted, normalized to sum to 1."""
    permuted, baseline = np.random.default_rng(seed).permutation(sample), predict_proba(sample)
    changed_rows, changed_columns = np.nonzero(sample != permuted)
    total_changes = np.zeros(sample.shape[1])
    for block in make_slices(len(changed_rows), _BLOCK_CELLS // sample.shape[1] + 1):
        rows, columns = changed_rows[block], changed_columns[block]
        perturbed = sample[rows]
        perturbed[np.arange(len(rows)), columns] = permuted[rows, columns]
        changes = np.abs(predict_proba(perturbed) - baseline[rows]).sum(axis=1)
        np.add.at(total_changes, columns, changes)
    return total_changes / (total_changes.sum() or 1)
