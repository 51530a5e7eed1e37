"""Feature hashing: rows as sets of hashed tokens, with no vocabulary (Weinberger et al. 2009).

Models store weights by bucket, so the hash function is part of the file format.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats, Ints, are_in_range
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.parallel import make_slices

MIN_HASH_BITS, MAX_HASH_BITS = 6, 22
_BLOCK_ROWS = 1024


class TokenBags(NamedTuple):
    """A binary matrix in CSR form: row `i` has `buckets[offsets[i]:offsets[i + 1]]`."""

    buckets: NDArray[np.uint32]
    offsets: Ints

    def sum_values(self, bucket_values: Array) -> Floats:
        """Return, for each row, the sum of `bucket_values` over its buckets."""
        out = np.empty(len(self.offsets) - 1)
        _sum_values(self.buckets, self.offsets, bucket_values.astype(np.float32), out)
        return out

    def compute_norms(self, idf: Array) -> Floats:
        """Return the L2 norm of each row's IDF-weighted vector, with a minimum of 1."""
        return np.sqrt(np.maximum(self.sum_values(np.square(idf, dtype=np.float32)), 1))


@dataclass(frozen=True, eq=False)
class FeatureHasher(ABC):
    """Tokenizes the columns `input_indices`, and hashes the tokens to `2**hash_bits` buckets."""

    input_indices: Ints
    hash_bits: int

    @abstractmethod
    def hash_rows(self, x: FeatureMatrix) -> TokenBags: ...

    def compute_idf(self, bucket_row_counts: Ints, row_count: int) -> Floats:
        """Return each bucket's smoothed inverse document frequency."""
        return np.log((row_count + 2) / (bucket_row_counts + 2)) + 1

    def is_valid(self) -> bool:
        """Check the subclass's fields, which compiled code uses without bounds checks."""
        return True

    def validate(self, cardinalities: Ints) -> None:
        name, indices = type(self).__name__, self.input_indices
        check_stored_model(
            MIN_HASH_BITS <= self.hash_bits <= MAX_HASH_BITS,
            f"{name}.hash_bits is {self.hash_bits}; expected {MIN_HASH_BITS} to {MAX_HASH_BITS}",
        )
        check_stored_model(self.is_valid(), f"{name} has inconsistent parameters")
        check_stored_model(
            indices.ndim == 1 and indices.size and are_in_range(indices, len(cardinalities)),
            f"{name}.input_indices is not a non-empty vector of indices below {len(cardinalities)}",
        )


@dataclass(frozen=True, eq=False)
class HashedLinearModel:
    """A linear model over L2-normalized, IDF-weighted hashed tokens.

    Each weight is quantized to one byte, which holds its signed square root.
    """

    compress_on_save: ClassVar[bool] = True
    hasher: FeatureHasher
    table: NDArray[np.int8]  # (buckets, 1 + outputs): the IDF, then a weight for each output
    weight_scales: Floats  # for each output, the value of a quantized weight of 1

    def predict_margins(self, x: FeatureMatrix) -> Floats:
        """Return margins of shape (rows, outputs)."""
        out = np.empty((len(x), len(self.weight_scales)))
        for rows in make_slices(len(x), _BLOCK_ROWS):
            block = FeatureMatrix(x.raw[rows], x.cardinalities, texts=x.texts)
            _sum_weights(*self.hasher.hash_rows(block), self.table, out[rows])
        return out * self.weight_scales

    def validate(self, cardinalities: Ints) -> None:
        self.hasher.validate(cardinalities)
        check_stored_model(
            self.weight_scales.ndim == 1 and np.isfinite(self.weight_scales).all(),
            "HashedLinearModel.weight_scales is not a vector of finite values",
        )
        expected_shape = 1 << self.hasher.hash_bits, 1 + len(self.weight_scales)
        check_stored_model(
            self.table.shape == expected_shape,
            f"HashedLinearModel.table has shape {self.table.shape}; expected {expected_shape}",
        )


@jit_subroutine
def mix_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    """Update the running hash `state` with `value`. Only the high bits are well mixed."""
    return ((state ^ (state >> np.uint64(29))) + value) * np.uint64(0x9E3779B97F4A7C15)


@no_alloc_kernel
def _sum_values(buckets: Array, offsets: Ints, bucket_values: Array, out: Floats) -> None:
    for row in range(len(out)):
        total = 0.0
        for bucket in buckets[offsets[row] : offsets[row + 1]]:
            total += bucket_values[bucket]
        out[row] = total


@no_alloc_kernel
def _sum_weights(buckets: Array, offsets: Ints, table: Array, out: Floats) -> None:
    """Write each row's normalized sum of quantized weights to `out`, of shape (rows, outputs).

    Each pass computes two outputs, `j` and `k`, because fetching the table rows dominates the time.
    """
    last_output = out.shape[1] - 1
    for j in range(0, last_output + 1, 2):
        k = min(j + 1, last_output)
        for row in range(len(out)):
            sum_j = sum_k = squared_norm = np.int64(0)
            for bucket in buckets[offsets[row] : offsets[row + 1]]:
                idf = np.int64(table[bucket, 0])
                root_j, root_k = np.int64(table[bucket, j + 1]), np.int64(table[bucket, k + 1])
                squared_norm += idf * idf
                sum_j += root_j * abs(root_j)
                sum_k += root_k * abs(root_k)
            norm = np.sqrt(squared_norm or 1)
            out[row, j], out[row, k] = sum_j / norm, sum_k / norm
