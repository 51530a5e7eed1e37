"""Scaling of heavy-tailed columns, whose outliers would otherwise dominate a mean or a slope."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints, are_in_range
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.numeric import apply_asinh
from rarefit.preprocessing.transformer import Transformer
from rarefit.runtime.parallel import make_slices

_MIN_KURTOSIS = 10  # a Gaussian has 3, and an exponential 9
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class HeavyTailScaler(Transformer):
    """Replaces the columns `input_indices` by `asinh((value - median) / scale)`."""

    input_indices: Ints
    median: Floats
    scale: Floats  # the median of the nonzero absolute deviations
    clip_limit: float = 1e100

    @classmethod
    def fit(cls, x: FeatureMatrix) -> Self:
        """Select the numeric columns that have high kurtosis and more than two values."""
        fourth_power_sums = np.zeros(x.encoder.width)
        for rows in make_slices(len(x), _BLOCK_CELLS // max(x.encoder.width, 1) + 1):
            squares = np.square(x.take(rows).scaled)
            fourth_power_sums += np.einsum("ij,ij->j", squares, squares)
        is_heavy_tailed = fourth_power_sums > _MIN_KURTOSIS * len(x)
        candidates = x.encoder.transformer.source_indices[is_heavy_tailed]
        parameters = []
        for column in candidates[x.cardinalities[candidates] == 0]:
            values = x.raw[:, column]
            median = np.nanmedian(values)
            deviations = np.abs(values - median)
            deviations = deviations[deviations > 0]
            if deviations.min() < deviations.max():
                parameters.append((column, median, np.median(deviations)))
        input_indices, medians, scales = np.array(parameters, float).reshape(-1, 3).T.copy()
        return cls(input_indices.astype(np.int64), medians, scales)

    def transform(self, raw: Floats) -> Floats:
        out = raw.copy()
        out[:, self.input_indices] = apply_asinh(
            raw[:, self.input_indices], self.median, self.scale, self.clip_limit
        )
        return out

    def validate(self, cardinalities: Ints) -> None:
        indices = self.input_indices
        check_stored_model(
            indices.shape == self.median.shape == self.scale.shape == (indices.size,),
            f"HeavyTailScaler has arrays of shapes {indices.shape}, {self.median.shape} and "
            f"{self.scale.shape}; expected vectors of equal length",
        )
        check_stored_model(
            are_in_range(indices, len(cardinalities)) and not cardinalities[indices].any(),
            "HeavyTailScaler.input_indices has an index that is not a numeric column",
        )
