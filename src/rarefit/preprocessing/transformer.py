"""The transformer protocol, and `ColumnTransformer`, which combines column-wise transformers.

A raw matrix is float64, with shape (rows, inputs). It holds numbers unchanged, dates as days since
1970, categories as integer codes, NaN for a missing value and -1 for a category unseen in
training. `cardinalities` has each input's number of categories, or 0 if it is not categorical.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints, are_in_range, as_kernel_input
from rarefit.data.schema.schema import Field
from rarefit.errors import check_stored_model


class Transformer(Protocol):
    """A fitted, immutable mapping from a raw matrix to features.

    Unlike in scikit-learn there is no unfitted state: `fit` is a constructor, whose arguments
    depend on the class.
    """

    def transform(self, raw: Floats) -> Floats:
        """Return a matrix with one row for each row of `raw`, which is not modified."""

    def validate(self, cardinalities: Ints) -> None:
        """Raise BundleError unless the stored arrays are consistent with these inputs."""


@dataclass(frozen=True, eq=False)
class ColumnwiseTransformer(ABC):
    """A part of a `ColumnTransformer`. Subclass it to add a kind of derived column.

    It computes output column `output_indices[i]` from input column `input_indices[i]`.
    """

    input_indices: Ints
    output_indices: Ints

    @abstractmethod
    def transform_into(self, raw: Floats, out: Floats) -> None:
        """Write the `output_indices` columns of `out`, which are initially zero."""

    @abstractmethod
    def is_valid(self, cardinalities: Ints) -> bool:
        """Check the subclass's arrays, which compiled code indexes without bounds checks."""

    def select_outputs(self, input_index: int) -> Bools:
        """Return a mask over `output_indices` of the columns that depend on `input_index`."""
        return self.input_indices == input_index

    def get_output_field(self, index: int, input_fields: Sequence[Field]) -> Field:
        """Return the name and kind of column `output_indices[index]`."""
        return input_fields[self.input_indices[index]]


@dataclass(frozen=True, eq=False)
class ColumnTransformer(Transformer):
    """Applies `transformers`, which all write into one matrix of `width` columns."""

    transformers: tuple[ColumnwiseTransformer, ...]
    width: int

    def transform(self, raw: Floats) -> Floats:
        raw = as_kernel_input(raw)
        out = np.zeros((len(raw), self.width))
        for transformer in self.transformers:
            if len(transformer.output_indices):
                transformer.transform_into(raw, out)
        return out

    @cached_property
    def source_indices(self) -> Ints:
        """The input index of each output column."""
        sources = np.zeros(self.width, np.int64)
        for transformer in self.transformers:
            sources[transformer.output_indices] = transformer.input_indices
        return sources

    def get_output_indices(self, input_index: int) -> list[int]:
        """Return the columns that depend on `input_index`, starting with any unchanged copy."""
        return [
            int(column)
            for transformer in self.transformers
            for column in transformer.output_indices[transformer.select_outputs(input_index)]
        ]

    def get_output_fields(self, input_fields: Sequence[Field]) -> list[Field]:
        """Return each output column's name and kind, if the output is itself a raw matrix."""
        fields = {
            column: transformer.get_output_field(index, input_fields)
            for transformer in self.transformers
            for index, column in enumerate(transformer.output_indices.tolist())
        }
        return [fields[column] for column in range(self.width)]

    def remap_inputs(self, new_indices: Ints) -> Self:
        """Return a copy that reads input `i` from column `new_indices[i]` of a wider matrix."""
        transformers = tuple(
            replace(transformer, input_indices=new_indices[transformer.input_indices])
            for transformer in self.transformers
        )
        return replace(self, transformers=transformers)

    def validate(self, cardinalities: Ints) -> None:
        output_count = sum(transformer.output_indices.size for transformer in self.transformers)
        check_stored_model(
            0 < self.width <= output_count,
            f"ColumnTransformer.width is {self.width}; expected 1 to {output_count}",
        )
        for transformer in self.transformers:
            name = type(transformer).__name__
            inputs, outputs = transformer.input_indices, transformer.output_indices
            check_stored_model(
                inputs.ndim == 1 and inputs.shape == outputs.shape,
                f"{name}.input_indices and output_indices have shapes {inputs.shape} and "
                f"{outputs.shape}; expected vectors of equal length",
            )
            check_stored_model(
                are_in_range(inputs, len(cardinalities)) and are_in_range(outputs, self.width),
                f"{name} has an index outside its {len(cardinalities)} input columns or "
                f"{self.width} output columns",
            )
            check_stored_model(
                transformer.is_valid(cardinalities),
                f"{name} has parameters that do not match its input columns",
            )


def get_cardinalities(fields: Sequence[Field]) -> Ints:
    return np.array([len(field.categories) for field in fields], np.int64)
