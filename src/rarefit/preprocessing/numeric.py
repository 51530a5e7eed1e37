"""Imputation and scaling of numeric columns."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.preprocessing.transformer import ColumnwiseTransformer
from rarefit.runtime.jit import no_alloc_kernel

_DEFAULT_CLIP_LIMIT = 1e100


@dataclass(frozen=True, eq=False)
class Imputer(ColumnwiseTransformer):
    """Copies each input, replacing missing values by its entry in `fill_values`."""

    fill_values: Floats

    def transform_into(self, raw: Floats, out: Floats) -> None:
        _impute_columns(raw, self.input_indices, self.output_indices, self.fill_values, out)

    def is_valid(self, cardinalities: Ints) -> bool:
        return self.fill_values.shape == self.input_indices.shape


@dataclass(frozen=True, eq=False)
class AsinhScaler(ColumnwiseTransformer):
    """Standardizes after an asinh, which is linear near the median and logarithmic far from it.

    `output_indices` must be consecutive.
    """

    scaling_parameters: Floats  # (4, inputs): median and spread, then shift and scale of the asinh
    clip_limit: float = _DEFAULT_CLIP_LIMIT

    def transform_into(self, raw: Floats, out: Floats) -> None:
        median, spread, shift, scale = self.scaling_parameters
        values = apply_asinh(raw[:, self.input_indices], median, spread, self.clip_limit)
        values *= scale
        values -= shift
        out[:, self.output_indices[0] : self.output_indices[-1] + 1] = values

    def is_valid(self, cardinalities: Ints) -> bool:
        return bool(
            self.scaling_parameters.shape == (4, len(self.input_indices))
            and np.isfinite(self.scaling_parameters).all()
            and (self.scaling_parameters[1] > 0).all()
            and (np.diff(self.output_indices) == 1).all()
        )


def build_passthrough(input_indices: Ints) -> Imputer:
    """Return a transformer that copies `input_indices`, unchanged, to the first output columns."""
    column_count = len(input_indices)
    return Imputer(input_indices, np.arange(column_count), np.full(column_count, np.nan))


def apply_asinh(
    values: Floats, median: Floats, spread: Floats, clip_limit: float = _DEFAULT_CLIP_LIMIT
) -> Floats:
    """Return `asinh((values - median) / spread)`, treating missing values as the median."""
    with np.errstate(over="ignore"):
        out = (values - median) / spread
    out[np.isnan(out)] = 0.0
    return np.arcsinh(np.clip(out, -clip_limit, clip_limit, out=out), out=out)


@no_alloc_kernel
def _impute_columns(
    raw: Floats, input_indices: Ints, output_indices: Ints, fill_values: Floats, out: Floats
) -> None:
    for row in range(len(raw)):
        for i in range(len(input_indices)):
            value = raw[row, input_indices[i]]
            out[row, output_indices[i]] = value if value == value else fill_values[i]
