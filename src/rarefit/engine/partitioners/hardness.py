"""Undersampling by hardness bins, for the self-paced ensemble (Liu et al. 2020)."""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.runtime.jit import jit_kernel
from rarefit.runtime.seeds import draw_integer

# Most rows fall in one bin, so separate accumulators avoid a serial dependency. A power of 2.
_ACCUMULATOR_COUNT = 8
_REJECTION_SAMPLING_RATIO = 8  # rows in a bin per draw, above which rejection sampling is faster


def draw_by_hardness(
    hardness_sums: Floats,
    member_count: int,
    pace_factor: float,
    bin_count: int,
    size: int,
    seed: int,
) -> Ints:
    """Draw about `size` indices into `hardness_sums`, which are sums over `member_count` members.

    Each equal-width hardness bin is sampled with replacement, in proportion to
    1 / (its mean hardness + `pace_factor`). A small `pace_factor` therefore favors easy rows.
    """
    minimum, maximum = hardness_sums.min(), hardness_sums.max()
    if not maximum - minimum > 1e-12:
        return np.random.default_rng(seed).choice(len(hardness_sums), size, replace=False)
    scale = bin_count / (maximum - minimum)
    bins, counts, sums = _build_histogram(hardness_sums, minimum, scale, bin_count)
    counts, sums = counts.sum(axis=1), sums.sum(axis=1)
    mean_hardness = np.maximum(sums / member_count / np.maximum(counts, 1), 0)
    weights = (counts > 0) / (mean_hardness + pace_factor)
    # Round each bin's quota down, and give the remainder to the largest bins.
    quotas = (size * weights / weights.sum()).astype(np.int64)
    largest_bins = np.argsort(-counts, kind="stable")[: size - quotas.sum()]
    quotas[largest_bins] += counts[largest_bins] > 0
    sample = np.empty(quotas.sum(), np.int64)
    _draw_from_bins(bins, counts, quotas, np.array([seed], np.uint64), sample)
    return sample


@jit_kernel
def _build_histogram(
    values: Floats, minimum: float, scale: float, bin_count: int
) -> tuple[Array, Ints, Floats]:
    """Return each value's bin, and partial counts and sums with shape (bins, accumulators)."""
    bins = np.empty(len(values), np.uint8)
    for row in range(len(values)):
        bins[row] = np.int32(min(bin_count - 1.0, (values[row] - minimum) * scale))
    counts = np.zeros((bin_count, _ACCUMULATOR_COUNT), np.int64)
    sums = np.zeros((bin_count, _ACCUMULATOR_COUNT))
    for row in range(len(values)):
        accumulator = row & (_ACCUMULATOR_COUNT - 1)
        counts[bins[row], accumulator] += 1
        sums[bins[row], accumulator] += values[row]
    return bins, counts, sums


@jit_kernel
def _draw_from_bins(
    bins: Array, counts: Ints, quotas: Ints, rng_state: Array, sample: Ints
) -> None:
    """Fill `sample` with `quotas[b]` uniform draws from the `counts[b]` rows of each bin b."""
    start = 0
    for b in range(len(counts)):
        if _REJECTION_SAMPLING_RATIO * quotas[b] < counts[b]:
            for i in range(start, start + quotas[b]):
                sample[i] = draw_integer(rng_state, len(bins))
                while bins[sample[i]] != b:
                    sample[i] = draw_integer(rng_state, len(bins))
        elif quotas[b]:
            # List the bin's rows without branching; the extra entry absorbs the last write.
            bin_rows, row_count = np.empty(counts[b] + 1, np.int64), np.uint64(0)
            for row in range(len(bins)):
                bin_rows[row_count] = row
                row_count += np.uint64(bins[row] == b)
            for i in range(start, start + quotas[b]):
                sample[i] = bin_rows[draw_integer(rng_state, counts[b])]
        start += quotas[b]
