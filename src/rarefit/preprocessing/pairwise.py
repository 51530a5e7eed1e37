"""Differences, ratios and sums of two columns, and features of one that trees cannot derive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarefit.arrays import Floats, Ints, are_in_range
from rarefit.errors import check_stored_model
from rarefit.preprocessing.transformer import Transformer

DIFFERENCE, RATIO, SUM = OPERATIONS = range(3)
ROUNDNESS, CATEGORY_RANK = 3, 4  # operations on the left input alone
_ROUND_UNITS = 10.0 ** np.arange(1, 6)  # in hundredths


@dataclass(frozen=True, eq=False)
class PairwiseFeatures(Transformer):
    """Output `i` applies `operations[i]` to the inputs `left_indices[i]` and `right_indices[i]`.

    RATIO is `left / (|left| + |right|)`, which is bounded and increases with `left / right`.
    ROUNDNESS counts the trailing zeros of `left` in hundredths: 0 for 19.99, and 3 for 20.
    CATEGORY_RANK is a category's code as a number. Categories are sorted, so those with a common
    prefix, such as the postcodes of one region, have adjacent ranks.
    """

    left_indices: Ints
    right_indices: Ints
    operations: Ints

    @property
    def width(self) -> int:
        return len(self.operations)

    def transform(self, raw: Floats) -> Floats:
        """Return the features. One is NaN if either operand is missing, or for a RATIO of zeros."""
        # Halving the operands prevents overflow.
        left, right = raw[:, self.left_indices] / 2, raw[:, self.right_indices] / 2
        out = left + np.where(self.operations == SUM, 1, -1) * right
        with np.errstate(invalid="ignore"):
            out = np.where(self.operations == RATIO, left / (np.abs(left) + np.abs(right)), out)
        for index in self._unary_indices:
            values = raw[:, self.left_indices[index]]
            if self.operations[index] == ROUNDNESS:
                out[:, index] = _count_trailing_zeros(values)
            else:
                out[:, index] = np.where(values < 0, np.nan, values)  # unseen: the rank is unknown
        return out

    @cached_property
    def _unary_indices(self) -> list[int]:
        return list(np.flatnonzero(self.operations >= ROUNDNESS).tolist())

    def take(self, indices: Ints | slice) -> PairwiseFeatures:
        """Return a transformer with only the output columns `indices`."""
        return PairwiseFeatures(
            self.left_indices[indices], self.right_indices[indices], self.operations[indices]
        )

    def validate(self, cardinalities: Ints) -> None:
        left, right = self.left_indices, self.right_indices
        check_stored_model(
            left.shape == right.shape == self.operations.shape == (self.width,),
            f"PairwiseFeatures has arrays of shapes {left.shape}, {right.shape} and "
            f"{self.operations.shape}; expected vectors of equal length",
        )
        check_stored_model(
            are_in_range(np.append(left, right), len(cardinalities)),
            f"PairwiseFeatures has an index outside its {len(cardinalities)} input columns",
        )


def _count_trailing_zeros(values: Floats) -> Floats:
    """Return the ROUNDNESS of `values`, or NaN for a missing one."""
    with np.errstate(over="ignore", invalid="ignore"):
        is_multiple = np.rint(values * 100)[:, None] % _ROUND_UNITS == 0
    return np.where(np.isnan(values), np.nan, is_multiple.sum(axis=1))
