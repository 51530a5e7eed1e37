"""Synthetic rows that resemble future ones, for the teacher to label in distillation.

Based on MUNGE (Bucila et al. 2006): a row copies some values from a neighbor. Unlike in MUNGE,
values are not interpolated, which would shrink their variance.
"""

from collections.abc import Callable

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.preprocessing.categorical import UNSEEN_CODE, count_categories, to_slot_indices
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix

# Coordinates are clipped and scaled to small integers, whose sums are exact in any BLAS.
_MAX_COORDINATE, _GRID_STEPS_PER_UNIT = 4, 16


def generate_synthetic_rows(
    raw: Floats,
    scale_rows: Callable[[Floats], Array],
    neighbor_fraction: float,
    rng: np.random.Generator,
) -> Floats:
    """Generate one synthetic row per row of `raw`, which must be in random order.

    `scale_rows` maps raw rows to coordinates for the neighbor search. `neighbor_fraction` of the
    rows copy from a neighbor, and the others from a random row.
    """
    neighbor_count = round(neighbor_fraction * len(raw))
    donor_indices = np.append(
        _find_approximate_neighbors(scale_rows(raw[:neighbor_count])),
        rng.integers(len(raw), size=len(raw) - neighbor_count),
    )
    swap_probabilities = rng.uniform(*hp.MUNGE_SWAP_PROBABILITY_RANGE, (len(raw), 1))
    synthetic = np.where(rng.random(raw.shape) < swap_probabilities, raw[donor_indices], raw)
    return synthetic[rng.permutation(len(raw))]


def compute_time_ranks(dataset: Dataset) -> Floats | None:
    """Return the fraction of rows that precede each row, or None without a time column."""
    if dataset.times is None:
        return None
    return np.searchsorted(np.sort(dataset.times), dataset.times) / len(dataset)


def mask_later_categories(
    rows: Floats, cutoffs: Floats | float, x: FeatureMatrix, time_ranks: Floats
) -> None:
    """Mark as unseen each category in `rows` that does not occur in `x` before that row's cutoff.

    A model that was trained at the cutoff would not know it. `cutoffs` are time ranks.
    """
    for feature in np.flatnonzero(x.cardinalities):
        first_ranks = np.ones(x.cardinalities[feature] + 2)
        np.minimum.at(first_ranks, to_slot_indices(x.raw[:, feature]), time_ranks)
        codes = rows[:, feature]
        codes[(first_ranks[to_slot_indices(codes)] >= cutoffs) & ~np.isnan(codes)] = UNSEEN_CODE


def mask_categories(synthetic: Floats, x: FeatureMatrix, rng: np.random.Generator) -> None:
    """Replace some category codes in `synthetic` with -1, the code of an unseen category.

    A new row has an unseen category about as often as a row of `x` has a singleton category (Good
    1953), so half of the singletons are masked. A few rows also have a random feature masked, to
    cover features without singletons.
    """
    features = np.flatnonzero(x.cardinalities)
    if not len(features):
        return
    is_selected = rng.random(len(synthetic)) < hp.MUNGE_MASKED_FRACTION
    selected_features = np.where(is_selected, rng.choice(features, len(synthetic)), -1)
    is_even = np.arange(len(synthetic)) % 2 == 0
    for feature in features:
        codes = synthetic[:, feature]
        is_masked = selected_features == feature
        is_singleton = count_categories(x.raw[:, feature], x.cardinalities[feature]) == 1
        if is_singleton.any():
            is_masked |= is_even & np.append([False, False], is_singleton)[to_slot_indices(codes)]
        codes[is_masked & ~np.isnan(codes)] = UNSEEN_CODE


def insert_rare_states(rows: Floats, x: FeatureMatrix, rng: np.random.Generator) -> None:
    """Give one random feature an unusual value in RARE_STATE_FRACTION of `rows`.

    A state that is rare in `x` can be common later, as when a mostly empty column starts to be
    filled. So a category becomes any code with equal probability, or else missing or unseen.
    """
    row_indices = np.flatnonzero(rng.random(len(rows)) < hp.RARE_STATE_FRACTION)
    row_features = rng.integers(len(x.cardinalities), size=len(row_indices))
    sample, limits = x.raw[:: len(x) // len(rows) + 1], compute_input_limits(x)
    for feature, cardinality in enumerate(x.cardinalities.tolist()):
        selected = row_indices[row_features == feature]
        if cardinality:
            codes = rng.integers(cardinality, size=len(selected))
            kinds = rng.integers(3, size=len(selected))
            rows[selected, feature] = np.choose(kinds, [codes, np.nan, UNSEEN_CODE])
        else:
            rows[selected, feature] = _draw_rare_numbers(
                rows[selected, feature], sample[:, feature], limits[:, feature], rng
            )


def compute_input_limits(x: FeatureMatrix) -> Floats:
    """Return the limits (2, features) to which a student clips numbers: their range, widened.

    Beyond them the teacher is nearly constant, but a student's network would extrapolate.
    """
    low, high = np.fmin.reduce(x.raw, axis=0), np.fmax.reduce(x.raw, axis=0)
    margin = hp.INPUT_RANGE_MARGIN * high - hp.INPUT_RANGE_MARGIN * low
    with np.errstate(over="ignore"):
        return np.nan_to_num([low - margin, high + margin])


def _draw_rare_numbers(
    values: Floats, column: Floats, limits: Floats, rng: np.random.Generator
) -> Floats:
    """Return `values` with some replaced by outliers, which are uniform between `limits`.

    The others change between missing and present, if `column` has both.
    """
    present = column[~np.isnan(column)]
    if 0 < len(present) < len(column):
        values = np.where(np.isnan(values), rng.choice(present, len(values)), np.nan)
    fractions = rng.random(len(values))
    outliers = limits[0] * (1 - fractions) + limits[1] * fractions
    return np.where(rng.random(len(values)) < hp.OUTLIER_FRACTION, outliers, values)


def _find_approximate_neighbors(points: Array) -> Ints:
    """Return the index of each point's nearest distinct point within its block of rows."""
    points = np.clip(points, -_MAX_COORDINATE, _MAX_COORDINATE)
    points = np.rint(points * _GRID_STEPS_PER_UNIT).astype(np.float32)
    block_size = hp.MUNGE_BLOCK_ROWS
    block_count = -(-len(points) // block_size)
    blocks = np.resize(points, (block_count, block_size, points.shape[1]))
    distances = -2 * (blocks @ blocks.transpose(0, 2, 1))
    squared_norms = distances.diagonal(axis1=1, axis2=2) / -2
    distances += squared_norms[:, :, None] + squared_norms[:, None, :]
    distances[distances <= 0] = np.inf
    neighbor_indices = distances.argmin(axis=2) + np.arange(block_count)[:, None] * block_size
    return neighbor_indices.ravel()[: len(points)] % len(points)
