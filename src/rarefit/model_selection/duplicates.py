"""Detect rows that repeat a record, as opposed to rows that are equal by chance."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import no_alloc_kernel

_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio
_MIN_REDUNDANT_COUNT = 10
_HASH_SAMPLE_SIZE = 100_000
_FREQUENCY_SAMPLE_SIZE, _SCREENING_SAMPLE_SIZE = 5000, 300
_MAX_EXPORT_COUNT = 6  # a column with more distinct values does not identify the export
_MIN_REEXPORTED_SHARE = 0.25  # of the rows
_MAX_CHANCE_MATCHES = 0.05  # the expected rows equal to a duplicate, if columns were independent
# From this share and count of groups with conflicting labels, the equal rows are coincidences.
_MAX_CONFLICT_SHARE, _MAX_CONFLICT_COUNT = 0.15, 3
# Shares of distinct rows: at most the first in an oversampled class, and at least the second in
# the class that it was balanced against.
_OVERSAMPLED_DISTINCT_SHARE, _REFERENCE_DISTINCT_SHARE = 0.7, 0.9


@dataclass(frozen=True, eq=False)
class Duplicates:
    is_redundant: Bools  # rows that were added in bulk, by a repeated export or by oversampling
    group_codes: Ints | None  # equal for the other duplicates of a record; None if there are none


def hash_rows(raw: Floats, *extra_columns: Array | None) -> Array:
    """Return a 64-bit hash of each row of `raw` and its values in `extra_columns`.

    Models store these, so the arithmetic is part of the file format.
    """
    hashes = np.zeros(len(raw), np.uint64)
    for matrix in raw, *(column[:, None] for column in extra_columns if column is not None):
        matrix = np.require(matrix, np.float64, ["C", "W"])
        _update_hashes(matrix, matrix.view(np.uint64), hashes)
    return hashes


def group_duplicates(hashes: Array) -> tuple[Ints, Ints]:
    """Return a code that equal `hashes` share, and for each the number of equal ones before it."""
    order = np.argsort(hashes, kind="stable")
    starts_group = np.append(True, hashes[order][1:] != hashes[order][:-1])[: len(order)]
    codes, occurrences = np.empty((2, len(order)), np.int64)
    codes[order] = starts_group.cumsum() - 1
    occurrences[order] = np.arange(len(order)) - np.flatnonzero(starts_group)[codes[order]]
    return codes, occurrences


def estimate_duplicate_share(hashes: Array) -> float:
    """Return the share of `hashes` that equal an earlier one, from a sample if they are many."""
    # Sampling by value keeps equal hashes together.
    step = max(1, len(hashes) // _HASH_SAMPLE_SIZE)
    sample = np.sort(hashes[hashes <= np.iinfo(np.uint64).max // step])
    return np.count_nonzero(sample[1:] == sample[:-1]) / max(1, len(sample))


def find_duplicates(dataset: Dataset) -> Duplicates:
    """Find the redundant rows of `dataset`, and the groups of its other duplicates."""
    hashes = hash_rows(dataset.x.raw, dataset.times)
    if np.diff(np.sort(hashes)).all():
        return Duplicates(np.zeros(len(dataset), np.bool_), _group_reexported_rows(dataset))
    codes, occurrences = group_duplicates(hashes + dataset.y.astype(np.uint64))
    is_redundant = _select_redundant_rows(dataset, codes, occurrences)
    return Duplicates(is_redundant, _group_repeated_records(dataset, hashes, is_redundant))


def _group_reexported_rows(dataset: Dataset) -> Ints | None:
    """Group rows that differ only in columns with few values, such as the date of each export."""
    sample = np.sort(dataset.x.raw[:: len(dataset) // _SCREENING_SAMPLE_SIZE + 1], axis=0)
    has_many_values = (np.diff(sample, axis=0) > 0).sum(axis=0) >= _MAX_EXPORT_COUNT
    if has_many_values.all() or has_many_values.sum() < 2:
        return None
    projected = Dataset.from_arrays(dataset.x.raw[:, has_many_values], dataset.y)
    hashes = hash_rows(projected.x.raw)
    max_distinct_count = (1 - _MIN_REEXPORTED_SHARE) * len(dataset)
    if np.count_nonzero(np.diff(np.sort(hashes))) > max_distinct_count:
        return None
    codes = _group_repeated_records(projected, hashes, np.zeros(len(dataset), np.bool_))
    return codes if codes is not None and codes.max() <= max_distinct_count else None


def _group_repeated_records(dataset: Dataset, hashes: Array, is_redundant: Bools) -> Ints | None:
    """Group the equal rows that chance does not explain. Every other row gets its own code."""
    codes, occurrences = group_duplicates(hashes)
    group_sizes = np.bincount(codes, ~is_redundant)
    first_indices = np.flatnonzero((occurrences == 0) & (group_sizes[codes] > 1))
    is_repeated = np.zeros(len(group_sizes), np.bool_)
    chance_matches = _estimate_chance_matches(dataset, first_indices)
    is_repeated[codes[first_indices]] = chance_matches < _MAX_CHANCE_MATCHES
    # Duplicates agree on the label. Chance matches disagree about as often as any two rows do.
    is_minority = dataset.y != dataset.class_counts.argmax()
    minority_counts = np.bincount(codes, ~is_redundant & is_minority)[is_repeated]
    has_conflict = (minority_counts > 0) & (minority_counts < group_sizes[is_repeated])
    limit = max(_MAX_CONFLICT_COUNT, _MAX_CONFLICT_SHARE * np.count_nonzero(minority_counts))
    if not is_repeated.any() or np.count_nonzero(has_conflict) >= limit:
        return None
    group_codes = np.where(is_repeated[codes], codes, len(group_sizes) + np.arange(len(dataset)))
    return np.unique(group_codes, return_inverse=True)[1]


def _select_redundant_rows(dataset: Dataset, codes: Ints, occurrences: Ints) -> Bools:
    """Mask the later exports of a table that has several, and the repeats of oversampled classes.

    `codes` and `occurrences` are from `group_duplicates`, on the features and the label.
    """
    group_sizes = np.bincount(codes)
    has_enough_groups = len(group_sizes) >= 2 * _MIN_REDUNDANT_COUNT
    export_count = np.gcd.reduce(group_sizes) if has_enough_groups else 1
    is_reexported = occurrences >= group_sizes[codes] // export_count
    row_counts, distinct_counts = (
        np.bincount(dataset.y[mask], minlength=dataset.n_classes)
        for mask in (~is_reexported, occurrences == 0)
    )
    reference_class = distinct_counts.argmax()
    reference_count = distinct_counts[reference_class]
    max_distinct_counts = _OVERSAMPLED_DISTINCT_SHARE * np.minimum(row_counts, reference_count)
    is_oversampled = distinct_counts <= max_distinct_counts
    is_oversampled &= row_counts - distinct_counts >= _MIN_REDUNDANT_COUNT
    if dataset.n_classes > 2:
        # One of many classes may be repetitive by nature, but oversampling equalizes class sizes.
        is_oversampled &= (row_counts[:, None] == row_counts).sum(axis=1) > 1
    # If the reference class has duplicates too, they are a property of the data.
    is_oversampled &= reference_count >= _REFERENCE_DISTINCT_SHARE * row_counts[reference_class]
    return is_reexported | (is_oversampled[dataset.y] & (occurrences > 0))


def _estimate_chance_matches(dataset: Dataset, row_indices: Ints) -> Floats:
    """Return how many rows would equal each of `row_indices` if the columns were independent."""
    sample = np.random.default_rng(0).permutation(len(dataset))[:_FREQUENCY_SAMPLE_SIZE]
    log_counts = np.full(len(row_indices), np.log(len(dataset)))
    for column in *dataset.x.raw.T, *([] if dataset.times is None else [dataset.times]):
        sorted_sample, values = np.sort(column[sample]), column[row_indices]
        ends = np.searchsorted(sorted_sample, values, "right")
        match_counts = ends - np.searchsorted(sorted_sample, values)
        log_counts += np.log(np.maximum(match_counts, 1) / len(sample))
    return np.exp(log_counts)


@no_alloc_kernel
def _update_hashes(values: Floats, bits: Array, hashes: Array) -> None:
    """Mix each row of `values`, whose uint64 view is `bits`, into `hashes`.

    All NaNs hash alike, and so do 0 and -0.
    """
    for row in range(len(values)):
        state = hashes[row]
        for column in range(values.shape[1]):
            value = values[row, column]
            state ^= np.uint64(1) if value != value else bits[row, column] * np.uint64(value != 0)
            state ^= state >> np.uint64(32)
            state = (state + np.uint64(1)) * np.uint64(_HASH_MULTIPLIER)
        hashes[row] = state ^ (state >> np.uint64(29))
