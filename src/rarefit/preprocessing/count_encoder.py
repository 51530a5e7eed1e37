"""Count encoding of category pairs: the joint count, and that count relative to each category's.

A combination that is rare given its categories, such as a resource that a department seldom
requests, is often the risky one. Labels are not used.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.errors import check_stored_model
from rarefit.preprocessing.crosses import CrossHasher, build_cross_hasher, choose_unseen_substitutes
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.token_corpus import count_out_of_fold
from rarefit.preprocessing.transformer import Transformer

_STEPS_PER_LOG_UNIT = 16  # log counts are quantized to one byte, in steps of 1/16
_MAX_HASH_BITS = 21
_FEATURES_PER_PAIR = 3


@dataclass(frozen=True, eq=False)
class CountEncoder(Transformer):
    """For each pair of inputs (a, b), outputs the logs of n(a,b), n(a,b)/n(a) and n(a,b)/n(b)."""

    compress_on_save: ClassVar[bool] = True
    hasher: CrossHasher  # its terms are the single inputs, followed by the pairs
    log_counts: NDArray[np.uint8]  # the quantized log1p count of each bucket

    @classmethod
    def fit_transform(
        cls,
        x: FeatureMatrix,
        input_indices: list[int],
        fold_indices: Ints,
        is_training_fold: Bools,
        are_rows_independent: bool,
    ) -> tuple[Self, Floats]:
        """Fit to the training folds, and return the encoder and the features of all rows of `x`.

        A row's features exclude its own count; see `count_out_of_fold`.
        """
        positions = range(len(input_indices))
        terms = [term for order in (1, 2) for term in combinations(positions, order)]
        hash_bits = min((len(x) * len(terms)).bit_length() + 1, _MAX_HASH_BITS)
        unseen_codes = choose_unseen_substitutes(x, input_indices, fold_indices)
        hasher = build_cross_hasher(input_indices, terms, hash_bits, unseen_codes)
        bags = hasher.hash_codes(x.raw)
        total_counts, counts_by_fold = count_out_of_fold(
            bags, 1 << hash_bits, fold_indices, is_training_fold, are_rows_independent
        )
        buckets = bags.buckets.reshape(len(x), -1)
        log_counts = np.zeros(buckets.shape, np.uint8)
        for fold, counts in enumerate(counts_by_fold):
            in_fold = fold_indices == fold
            log_counts[in_fold] = _quantize_log_counts(counts[buckets[in_fold]])
        encoder = cls(hasher, _quantize_log_counts(total_counts))
        return encoder, encoder._compute_features(log_counts)

    @property
    def width(self) -> int:
        pair_count = len(self.hasher.terms) - len(self.hasher.input_indices)
        return _FEATURES_PER_PAIR * pair_count

    def transform(self, raw: Floats) -> Floats:
        return self._compute_features(self.log_counts.take(self.hasher.hash_codes(raw).buckets))

    def validate(self, cardinalities: Ints) -> None:
        self.hasher.validate(cardinalities)
        bucket_count = 1 << self.hasher.hash_bits
        check_stored_model(
            self.log_counts.shape == (bucket_count,),
            f"CountEncoder.log_counts has shape {self.log_counts.shape}; "
            f"expected ({bucket_count},)",
        )
        check_stored_model(self.width > 0, "CountEncoder has no pairs of columns")

    def _compute_features(self, log_counts: Array) -> Floats:
        """Convert the quantized log count of each row and term to the output columns."""
        terms, input_count = self.hasher.terms, len(self.hasher.input_indices)
        log_counts = log_counts.reshape(-1, len(terms)).astype(np.int16)
        joint = log_counts[:, input_count:]
        left, right = terms[input_count:, :2].T
        features = np.hstack([joint, joint - log_counts[:, left], joint - log_counts[:, right]])
        return features / _STEPS_PER_LOG_UNIT


def _quantize_log_counts(counts: Array) -> NDArray[np.uint8]:
    return np.minimum(np.rint(np.log1p(counts) * _STEPS_PER_LOG_UNIT), 255).astype(np.uint8)
