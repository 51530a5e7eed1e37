"""The hashed tokens of the training rows, computed once for all linear models fitted to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.hashing import FeatureHasher, HashedLinearModel, TokenBags
from rarefit.runtime.parallel import make_slices, thread_map

_BLOCK_ROWS = 2048
_BLOCK_TOKENS = 1 << 21
_INT8_MAX = 127
_MAX_QUANTIZED_IDF = _INT8_MAX - 1  # rounding up may add 1


@dataclass(frozen=True, eq=False)
class TokenCorpus:
    """A sparse binary matrix of rows by hash buckets, with int8 IDF weights."""

    hasher: FeatureHasher
    prior_variance: float  # of the prior on a row's margin
    has_count_feature: bool  # whether `compute_count_feature` supplies an additional output
    bags: TokenBags  # its buckets are indices into `used_buckets`
    used_buckets: Ints  # the buckets that occur in at least one row
    idf: Array  # for every bucket; applies to new rows
    training_idf: Array  # for `used_buckets`; excludes the training row's own occurrence

    @classmethod
    def from_matrix(
        cls,
        hasher: FeatureHasher,
        prior_variance: float,
        x: FeatureMatrix,
        *,
        has_count_feature: bool = False,
    ) -> Self:

        def hash_block(rows: slice) -> TokenBags:
            bags = hasher.hash_rows(FeatureMatrix(x.raw[rows], x.cardinalities, texts=x.texts))
            return TokenBags(bags.buckets.copy(), bags.offsets)  # frees the oversized buffer

        blocks = thread_map(hash_block, make_slices(len(x), _BLOCK_ROWS))
        offsets = np.concatenate([[0], *(np.diff(block.offsets) for block in blocks)]).cumsum()
        buckets = np.concatenate([block.buckets for block in blocks])
        row_counts = _count_buckets(buckets, 1 << hasher.hash_bits)
        used_buckets = np.flatnonzero(row_counts)
        compact_indices = (np.cumsum(row_counts > 0) - 1).astype(np.uint32)
        for tokens in make_slices(len(buckets), _BLOCK_TOKENS):
            buckets[tokens] = compact_indices.take(buckets[tokens])
        leave_one_out_counts = np.maximum(row_counts - 1, 0)
        idfs = np.array(
            [hasher.compute_idf(counts, len(x)) for counts in (row_counts, leave_one_out_counts)]
        )
        idf, training_idf = np.ceil(idfs * (_MAX_QUANTIZED_IDF / idfs.max())).astype(np.int8)
        return cls(
            hasher,
            prior_variance,
            has_count_feature,
            TokenBags(buckets, offsets),
            used_buckets,
            idf,
            training_idf[used_buckets],
        )

    def get_factory(self) -> Callable[[FeatureMatrix], TokenCorpus]:
        """Return a constructor with this corpus's settings and no reference to its rows."""
        return partial(
            TokenCorpus.from_matrix,
            self.hasher,
            self.prior_variance,
            has_count_feature=self.has_count_feature,
        )

    def compute_count_feature(
        self, fold_indices: Ints, is_training_fold: Bools, are_rows_independent: bool
    ) -> tuple[Floats, Floats]:
        """Return each used bucket's log count, and each row's normalized out-of-fold sum of them.

        The log counts are the weights with which a linear model computes the feature for new rows.
        """
        total_counts, counts_by_fold = count_out_of_fold(
            self.bags, len(self.used_buckets), fold_indices, is_training_fold, are_rows_independent
        )
        sums = np.empty(len(fold_indices))
        for fold, counts in enumerate(counts_by_fold):
            in_fold = fold_indices == fold
            sums[in_fold] = self.bags.sum_values(np.log1p(counts))[in_fold]
        return np.log1p(total_counts), sums / self.bags.compute_norms(self.training_idf)

    def quantize_weights(self, weights: Floats) -> HashedLinearModel:
        """Build an int8 model from `weights` of shape (used buckets, outputs)."""
        scales = np.maximum(np.abs(weights).max(axis=0, initial=0), 1e-30) / _INT8_MAX**2
        signed_roots = np.sign(weights) * np.sqrt(np.abs(weights) / scales)
        table = np.zeros((len(self.idf), 1 + len(scales)), np.int8)
        table[:, 0] = self.idf
        table[self.used_buckets, 1:] = np.rint(signed_roots)
        return HashedLinearModel(self.hasher, table, scales)


def count_out_of_fold(
    bags: TokenBags,
    bucket_count: int,
    fold_indices: Ints,
    is_training_fold: Bools,
    are_rows_independent: bool,
) -> tuple[Ints, Iterator[Array]]:
    """Return each bucket's count in the training folds, and the counts to use for each fold's rows.

    If `are_rows_independent`, a training row excludes only itself. Otherwise it excludes its whole
    fold, because a new row's group or period will be absent from the counts too.
    """
    token_folds = fold_indices.astype(np.uint8).repeat(np.diff(bags.offsets))
    total_counts = _count_buckets(bags.buckets[is_training_fold[token_folds]], bucket_count)

    def compute_fold_counts(fold: int) -> Array:
        if not is_training_fold[fold]:
            return total_counts
        if are_rows_independent:
            return np.maximum(total_counts - 1, 0)
        counts = total_counts - _count_buckets(bags.buckets[token_folds == fold], bucket_count)
        return counts * (total_counts.sum() / max(counts.sum(), 1))

    return total_counts, map(compute_fold_counts, range(len(is_training_fold)))


def _count_buckets(buckets: Array, bucket_count: int) -> Ints:
    counts = np.zeros(bucket_count, np.int64)
    for tokens in make_slices(len(buckets), _BLOCK_TOKENS):
        counts += np.bincount(buckets[tokens], minlength=bucket_count)
    return counts
