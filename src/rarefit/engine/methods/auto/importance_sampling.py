"""Row sampling that favors the rows that are hard to classify."""

import numpy as np

from rarefit.arrays import Floats, Ints


def draw_weighted_subset(
    strata: list[Ints], sizes: Ints, sampling_weights: Floats, rng: np.random.Generator
) -> Ints:
    """Draw `sizes[i]` row indices from `strata[i]` by weight, without replacement.

    This takes the smallest exponential keys (Efraimidis and Spirakis 2006). The result keeps each
    stratum's order, because the order of `np.argpartition` depends on the CPU.
    """
    keys = rng.standard_exponential(len(sampling_weights)) / sampling_weights
    return np.concatenate(
        [
            stratum[np.sort(np.argpartition(keys[stratum], size - 1)[:size])]
            for stratum, size in zip(strata, sizes, strict=True)
            if size
        ]
    )


def subsample_classes(
    y: Ints, class_row_limit: int, rng: np.random.Generator, hardness: Floats | None = None
) -> tuple[Ints, Floats]:
    """Sample up to about `class_row_limit` rows per class.

    Return their indices and inverse-probability weights. With `hardness`, half of a large class's
    sample is drawn in proportion to it, and half uniformly.
    """
    class_sizes = np.bincount(y)[y]
    probabilities = class_row_limit / class_sizes
    if hardness is not None:
        probabilities *= (1 + hardness * class_sizes / np.bincount(y, hardness + 1e-12)[y]) / 2
    probabilities = np.where(class_sizes > class_row_limit, np.minimum(probabilities, 1), 1)
    row_indices = np.flatnonzero(rng.random(len(y)) < probabilities)
    return row_indices, 1 / probabilities[row_indices]
