"""Detect test rows that were also trained on, as opposed to rows that are equal by chance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.model_selection.duplicates import hash_rows

# An excess of matches that is too small to matter: this many rows, or this share of a class.
_TOLERATED_COUNT, _TOLERATED_SHARE = 2, 0.05
_MIN_Z_SCORE = 3
_MAX_STORED_KEYS = 100_000


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A 32-bit hash, or key, of each training row. Of a large table, only the lowest are kept."""

    keys: NDArray[np.uint32]  # sorted
    max_key: int  # the highest key that can be checked
    class_counts: Ints  # per class, the rows that have a key in `keys`
    duplicate_counts: Ints  # per class, how many of those equal another row
    includes_label: bool = True  # whether a row's hash covers its label
    coverage: float = 1.0  # the share of the input's rows that were hashed

    @classmethod
    def from_hashes(
        cls, hashes: Array, y: Ints, class_count: int, max_key_count: int | None = None
    ) -> Self:
        """Build fingerprints from `hash_rows(raw, y)`, with one row per duplicated record."""
        keys, max_key = _truncate_hashes(hashes), 2**32 - 1
        if max_key_count and len(keys) > max_key_count:
            max_key = int(np.partition(keys, max_key_count - 1)[max_key_count - 1])
            keys, y = keys[keys <= max_key], y[keys <= max_key]
        keys, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        duplicate_counts = np.bincount(y[sizes[codes] > 1], minlength=class_count)
        return cls(keys, max_key, np.bincount(y, minlength=class_count), duplicate_counts)

    @classmethod
    def from_features(cls, hashes: Array, y: Ints, sampling_rates: Floats, seed: int) -> Self:
        """Build fingerprints that are safe to store, from `hash_rows(raw)`.

        `sampling_rates` has the share of each class's input rows that were trained on. Every class
        is subsampled to the lowest rate, or else the presence of a row would reveal its class.
        """
        coverage = float(sampling_rates[np.unique(y)].min())
        is_sampled = np.random.default_rng(seed).random(len(y)) < coverage / sampling_rates[y]
        fingerprints = cls.from_hashes(
            hashes[is_sampled], y[is_sampled], len(sampling_rates), _MAX_STORED_KEYS
        )
        return replace(fingerprints, includes_label=False, coverage=coverage)

    def match_rows(self, raw: Floats, y: Ints) -> tuple[Bools, Bools]:
        """Mask the labeled rows that can be checked, and those that equal a training row."""
        keys = _truncate_hashes(hash_rows(raw, y if self.includes_label else None))
        nearest_keys = self.keys.take(np.searchsorted(self.keys, keys), mode="clip")
        return (keys <= self.max_key) & (y >= 0), (nearest_keys == keys) & (y >= 0)

    def count_matches(self, raw: Floats, y: Ints) -> Ints:
        """Count the checked and the matched rows, in shape (2, classes). Batches can be summed."""
        class_count = len(self.class_counts)
        return np.array(
            [np.bincount(y[mask], None, class_count) for mask in self.match_rows(raw, y)]
        )

    def exceeds_chance(self, match_counts: Ints) -> bool:
        """Return whether `count_matches` found more matches than chance explains.

        A new row equals a training row about as often as a training row equals another
        (Good 1953).
        """
        checked_counts = np.maximum(match_counts[0], 1)
        training_counts = np.maximum(self.class_counts, 1)
        # Add-one smoothing, since a small class may have no duplicate by chance.
        chance_rates = (self.duplicate_counts + 1) / (training_counts + 1)
        variances = chance_rates * (1 - chance_rates) * (1 / checked_counts + 2 / training_counts)
        tolerances = np.maximum(_TOLERATED_COUNT / checked_counts, _TOLERATED_SHARE * self.coverage)
        max_rates = chance_rates + _MIN_Z_SCORE * np.sqrt(variances) + tolerances
        return bool((match_counts[1] / checked_counts > max_rates).any())

    def is_valid(self, class_count: int) -> bool:
        """Return whether fields that were loaded from a file have consistent shapes and ranges."""
        return (
            self.keys.ndim == 1
            and len(self.keys) > 0
            and self.class_counts.shape == self.duplicate_counts.shape == (class_count,)
            and 0 < self.coverage <= 1
        )


def _truncate_hashes(hashes: Array) -> NDArray[np.uint32]:
    return (hashes >> np.uint64(32)).astype(np.uint32)
