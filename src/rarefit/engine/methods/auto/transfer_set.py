"""The rows on which a student is trained (its transfer set) and validated.

Both resemble future rows more than the training rows do: recent rows are favored, and categories
are masked as unseen about as often as new ones appeared.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.augmentation import (
    compute_time_ranks,
    generate_synthetic_rows,
    insert_rare_states,
    mask_categories,
    mask_later_categories,
)
from rarefit.engine.optimization import margins_to_proba
from rarefit.preprocessing.dataset import Dataset


@dataclass(frozen=True, eq=False)
class DistillationRows:
    """Raw rows for training and validation. No training row derives from a held-out real row."""

    train_rows: Floats  # synthetic and real rows, in random order
    synthetic_validation_rows: Floats
    held_out_indices: Ints
    held_out_rows: Floats  # those rows of the dataset, with some categories masked


def draw_distillation_rows(
    dataset: Dataset,
    oof_margins: Floats,
    synthetic_count: int,
    neighbor_fraction: float,
    scale_rows: Callable[[Floats], Array],
    rng: np.random.Generator,
) -> DistillationRows:
    """Hold out real rows, and generate `synthetic_count` training rows from the others.

    `neighbor_fraction` and `scale_rows` are passed to `generate_synthetic_rows`.
    """
    x, time_ranks = dataset.x, compute_time_ranks(dataset)
    held_out_indices = _draw_held_out_indices(dataset, time_ranks, rng)
    held_out_rows = x.raw[held_out_indices]
    weights = compute_sampling_weights(oof_margins) * dataset.sample_weight
    weights[held_out_indices] = 0
    if time_ranks is not None:
        weights *= 1 + hp.DISTILL_RECENCY_WEIGHT * time_ranks**2
    source_count = synthetic_count + hp.VALIDATION_ROWS
    source_indices = rng.choice(len(dataset), source_count, p=weights / weights.sum())
    source_rows = x.raw[source_indices]
    if time_ranks is not None:
        cutoffs = _draw_cutoffs(time_ranks[source_indices], rng)
        mask_later_categories(source_rows, cutoffs, x, time_ranks)
        mask_later_categories(held_out_rows, hp.VALIDATION_MIN_TIME_RANK, x, time_ranks)
    synthetic_rows = generate_synthetic_rows(source_rows, scale_rows, neighbor_fraction, rng)
    mask_categories(synthetic_rows, x, rng)
    mask_categories(held_out_rows, x, rng)
    insert_rare_states(synthetic_rows[:synthetic_count], x, rng)
    real_count = synthetic_count // hp.DISTILL_SYNTHETIC_PER_REAL_ROW
    real_rows = x.raw[rng.permutation(np.flatnonzero(weights))[:real_count]]
    train_rows = np.vstack([synthetic_rows[:synthetic_count], real_rows])
    return DistillationRows(
        train_rows=train_rows[rng.permutation(len(train_rows))],
        synthetic_validation_rows=synthetic_rows[synthetic_count:].copy(),
        held_out_indices=held_out_indices,
        held_out_rows=held_out_rows,
    )


def compute_sampling_weights(margins: Floats) -> Floats:
    """Return weights that favor uncertain rows of rare classes, which decide average precision."""
    probabilities = margins_to_proba(margins)
    impurity = (probabilities * (1 - probabilities)).sum(axis=1)
    minority_probability = 1 - probabilities[:, probabilities.sum(axis=0).argmax()]
    weights = np.sqrt(impurity * minority_probability + 1e-12)
    return weights / weights.mean() + hp.DISTILL_BASE_ROW_WEIGHT


def _draw_held_out_indices(
    dataset: Dataset, time_ranks: Floats | None, rng: np.random.Generator
) -> Ints:
    """Draw rows of positive weight, from the latest ones if there are `time_ranks`."""
    candidates = rng.permutation(np.flatnonzero(dataset.sample_weight))
    count = min(hp.VALIDATION_ROWS, max(int(hp.VALIDATION_FRACTION * len(candidates)), 1))
    if time_ranks is not None:
        is_early = time_ranks[candidates] < hp.VALIDATION_MIN_TIME_RANK
        candidates = candidates[np.argsort(is_early, kind="stable")]
    return candidates[:count]


def _draw_cutoffs(time_ranks: Floats, rng: np.random.Generator) -> Floats:
    """Draw for each row the time rank after which categories are unseen. It is 1 to mask none."""
    cutoffs = rng.uniform(*hp.LATER_CATEGORY_CUTOFF_RANGE, len(time_ranks)) * time_ranks
    is_masked = rng.random(len(time_ranks)) < hp.LATER_CATEGORY_FRACTION
    return np.where(is_masked, np.maximum(cutoffs, hp.LATER_CATEGORY_MIN_CUTOFF), 1.0)
