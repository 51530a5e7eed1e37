"""Hashed feature crosses: single categorical codes, and pairs and triples of them."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Array, Floats, Ints, are_in_range
from rarefit.preprocessing.categorical import count_categories
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.hashing import FeatureHasher, TokenBags, mix_hash
from rarefit.runtime.jit import no_alloc_kernel

MAX_CROSS_ORDER = 3
_MISSING_CODE = -(2**62)
_MAX_RARE_COUNT = 10  # a category with at most this many rows is rare
_MIN_RARE_ROWS = 100  # summed over the rare categories of one input


@dataclass(frozen=True, eq=False)
class CrossHasher(FeatureHasher):
    """Hashes each term to one bucket per row. Input values are truncated to integers."""

    terms: Ints  # (terms, 3): indices into `input_indices`, repeated in a term of lower order
    unseen_codes: Ints  # (inputs, 2): the codes substituted for -1 and for NaN; empty if none are

    def hash_rows(self, x: FeatureMatrix) -> TokenBags:
        return self.hash_codes(x.raw)

    def hash_codes(self, raw: Floats) -> TokenBags:
        """Hash a raw matrix. Unlike text hashing, this needs no `TextStore`."""
        buckets = np.empty((len(raw), len(self.terms)), np.uint32)
        input_hashes = np.empty(len(self.input_indices), np.uint64)
        unseen_codes = self.unseen_codes.reshape(-1, 2)
        _hash_crosses(
            raw, self.input_indices, unseen_codes, self.terms, self.hash_bits, input_hashes, buckets
        )
        return TokenBags(buckets.ravel(), np.arange(len(raw) + 1) * len(self.terms))

    def is_valid(self) -> bool:
        return (
            self.terms.shape[1:] == (MAX_CROSS_ORDER,)
            and are_in_range(self.terms, self.input_indices.size)
            and self.unseen_codes.shape in ((0,), (self.input_indices.size, 2))
        )


def build_cross_hasher(
    input_indices: list[int], terms: list[tuple[int, ...]], hash_bits: int, unseen_codes: Ints
) -> CrossHasher:
    """Build a hasher from `terms`, each of which has one to three indices into `input_indices`."""
    padded_terms = np.array([(term * MAX_CROSS_ORDER)[:MAX_CROSS_ORDER] for term in terms])
    return CrossHasher(np.array(input_indices), hash_bits, padded_terms, unseen_codes)


def choose_unseen_substitutes(
    x: FeatureMatrix, input_indices: list[int], fold_indices: Ints
) -> Ints:
    """For each input, choose the codes to hash in place of an unseen category and of NaN.

    The first stays -1 if enough rows have a category that is rare outside their own fold, since
    models learn from those what a count near 0 means. Otherwise they would extrapolate, often
    beyond the score of a missing value, so the rarest category that they can learn is substituted.
    NaN gets the same code in a categorical input that has no missing values.
    """
    unseen_codes = np.tile([-1, _MISSING_CODE], (len(input_indices), 1))
    fold_count = int(fold_indices.max()) + 1
    for index in np.flatnonzero(x.cardinalities[input_indices]).tolist():
        codes, cardinality = x.raw[:, input_indices[index]], x.cardinalities[input_indices[index]]
        fold_codes = np.where(codes >= 0, fold_indices * cardinality + codes, -1)
        fold_counts = count_categories(fold_codes, fold_count * cardinality)
        fold_counts = fold_counts.reshape(fold_count, cardinality)
        counts = fold_counts.sum(axis=0)
        candidates = np.flatnonzero(counts > _MAX_RARE_COUNT)
        rare_row_count = fold_counts[counts - fold_counts <= _MAX_RARE_COUNT].sum()
        if len(candidates) and rare_row_count < _MIN_RARE_ROWS:
            unseen_codes[index, 0] = candidates[counts[candidates].argmin()]
        if counts.sum() == len(x):
            unseen_codes[index, 1] = unseen_codes[index, 0]
    return unseen_codes


@no_alloc_kernel
def _hash_crosses(
    raw: Floats,
    input_indices: Ints,
    unseen_codes: Ints,
    terms: Ints,
    hash_bits: int,
    input_hashes: Array,
    buckets: Array,
) -> None:
    """Fill `buckets`, of shape (rows, terms). `input_hashes` is scratch space for one row."""
    for row in range(len(raw)):
        for i in range(len(input_indices)):
            value = raw[row, input_indices[i]]
            code = int(value) if abs(value) < 2.0**62 else _MISSING_CODE
            if i < len(unseen_codes) and code in (-1, _MISSING_CODE):
                code = unseen_codes[i, int(code == _MISSING_CODE)]
            input_hashes[i] = mix_hash(mix_hash(np.uint64(i + 1), np.uint64(0)), np.uint64(code))
        for term in range(len(terms)):
            first = input_hashes[np.uint64(terms[term, 0])]
            second = input_hashes[np.uint64(terms[term, 1])]
            third = input_hashes[np.uint64(terms[term, 2])]
            term_hash = mix_hash(mix_hash(first, second), third)
            buckets[row, term] = term_hash >> np.uint64(64 - hash_bits)
