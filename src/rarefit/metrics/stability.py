"""Measures of how far a batch has shifted from a reference sample, allowing for sampling noise."""

import math

import numpy as np

from rarefit.arrays import Floats

Z_SCORE = 3.09  # the 99.9th percentile of the standard normal distribution


def compute_psi(reference_counts: Floats, batch_counts: Floats, smoothing: float) -> Floats:
    """Return the population stability index (PSI) of each pair of histograms, less its noise.

    Both arrays have shape (histograms, bins), and one total for all of their histograms.
    `smoothing` is a pseudocount, in rows.
    """
    reference_size, batch_size = reference_counts[0].sum(), batch_counts[0].sum()
    # Smoothing toward the pooled distribution keeps the logarithm finite for an empty bin.
    pooled = (reference_counts / reference_size + batch_counts / batch_size) / 2
    expected = (reference_counts + smoothing * pooled) / (reference_size + smoothing)
    actual = (batch_counts + smoothing * pooled) / (batch_size + smoothing)
    ratio = np.divide(actual, expected, out=np.ones_like(actual), where=pooled > 0)
    psi = ((actual - expected) * np.log(ratio)).sum(axis=1)

    # Without drift, PSI is a scaled chi-square variable. Subtract its 99.9th percentile, by the
    # Wilson-Hilferty approximation.
    degrees_of_freedom = np.maximum(np.count_nonzero(pooled, axis=1) - 1, 1)
    variance = 2 / (9 * degrees_of_freedom)
    quantile = degrees_of_freedom * (1 - variance + Z_SCORE * np.sqrt(variance)) ** 3
    return np.maximum(psi - quantile * (1 / reference_size + 1 / batch_size), 0)


def compute_rate_drift(
    reference_rate: float, reference_size: float, batch_count: int, batch_size: int
) -> float:
    """Return (r - 1) ln r, where r >= 1 is the factor between the two rates, or 0 if it is noise.

    This is one bin's term of the PSI, relative to the lower rate, so that it does not vanish for a
    rare class: 0.2 for a factor of 1.5, and 0.69 for 2. Noise is what a G-test with a continuity
    correction does not reject at Z_SCORE.
    """
    if not batch_size:
        return 0.0
    excess_count = batch_count - reference_rate * batch_size
    corrected_count = batch_count - np.clip(excess_count, -0.5, 0.5)
    counts, sizes = np.array(
        [[reference_rate * reference_size, corrected_count], [reference_size, batch_size]]
    )
    observed = np.array([counts, sizes - counts])
    expected = np.outer(observed.sum(axis=1), sizes) / sizes.sum()
    is_filled = observed > 0
    if 2 * observed[is_filled] @ np.log(observed[is_filled] / expected[is_filled]) < Z_SCORE**2:
        return 0.0
    lower_rate, upper_rate = sorted(np.maximum([counts[0], batch_count], 0.5) / sizes)
    ratio = float(upper_rate / lower_rate)
    return (ratio - 1) * math.log(ratio)
