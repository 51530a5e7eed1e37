"""A log-odds offset per entity (customer, patient, machine), learned from its training rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Bools, Floats, Ints
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.errors import check_stored_model

QUANTIZATION_SCALE = 16  # effects are quantized to 1/16 of a unit of log odds
_GOLDEN_RATIO_64 = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


@dataclass(frozen=True, eq=False)
class EntityEffects:
    """A postprocessor for binary scores. The score of an unknown entity is unchanged."""

    compress_on_save: ClassVar[bool] = True
    key_index: int  # the column of the raw matrix that holds the entity key
    hashes: NDArray[np.uint32]  # the sorted hashes of the known keys
    quantized_offsets: NDArray[np.int8]  # for each hash, the offset times QUANTIZATION_SCALE
    expected_coverage: float  # the fraction of rows with a known entity that the estimate assumes

    def __call__(self, scores: Floats, raw: Floats) -> Floats:
        indices, is_known = self.find_entities(raw)
        return shift_log_odds(
            scores, self.quantized_offsets[indices] * is_known / QUANTIZATION_SCALE
        )

    def find_entities(self, raw: Floats) -> tuple[Ints, Bools]:
        """Return each row's index into `hashes`, and whether its entity is known."""
        keys = raw[:, self.key_index]
        key_hashes = hash_entity_keys(keys)
        indices = np.minimum(np.searchsorted(self.hashes, key_hashes), len(self.hashes) - 1)
        return indices, (self.hashes[indices] == key_hashes) & ~np.isnan(keys)

    def validate(self, feature_count: int) -> None:
        check_stored_model(
            0 <= self.key_index < feature_count,
            f"EntityEffects.key_index is {self.key_index}; expected 0 to {feature_count - 1}",
        )
        check_stored_model(
            self.hashes.ndim == 1
            and self.hashes.size
            and self.quantized_offsets.shape == self.hashes.shape,
            f"EntityEffects.hashes and quantized_offsets have shapes {self.hashes.shape} and "
            f"{self.quantized_offsets.shape}; expected non-empty vectors of equal length",
        )


def hash_entity_keys(keys: Floats) -> NDArray[np.uint32]:
    """Hash `keys`. Model files store the result, so this function must never change."""
    bits = (keys + 0.0).view(np.uint64)  # adding 0.0 normalizes -0.0
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * _GOLDEN_RATIO_64
    return (bits >> np.uint64(32)).astype(np.uint32)


def shift_log_odds(scores: Floats, effects: Floats) -> Floats:
    """Return binary `scores` with `effects` added to each row's log odds."""
    scaled_positive = scores[:, 1] * np.exp(effects)
    shifted = to_two_class_scores(scaled_positive / (scaled_positive + scores[:, 0]))
    return np.where(effects[:, None] == 0, scores, shifted)
