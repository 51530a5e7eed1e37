"""The result of a sampler: the original rows to keep, and the rows to append."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices, thread_map

_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    """Describes a resampled dataset as the kept rows followed by the added rows.

    An added row is either synthetic or a duplicate of its source. In both cases it has the source's
    label, categories and missing values.
    """

    kept_indices: Ints  # (kept rows,): ascending indices into the input
    source_indices: Ints  # (added rows,): indices into the input
    is_synthetic: Bools  # (added rows,): False for a duplicate
    values: Floats  # (synthetic rows, raw features)

    @classmethod
    def from_kept(cls, kept_indices: Ints) -> SamplingPlan:
        """Build a plan that adds no rows."""
        return cls(kept_indices, np.empty(0, np.int64), np.empty(0, np.bool_), np.empty((0, 0)))

    @classmethod
    def from_added(cls, source_indices: Ints, values: Floats | None = None) -> SamplingPlan:
        """Build a plan that keeps no rows. It adds `values`, or duplicates if `values` is None."""
        is_synthetic = np.full(len(source_indices), values is not None)
        values = np.empty((0, 0)) if values is None else values
        return cls(np.empty(0, np.int64), source_indices, is_synthetic, values)

    @classmethod
    def from_parts(cls, kept_indices: Ints, additions: Sequence[SamplingPlan]) -> SamplingPlan:
        """Build a plan that keeps `kept_indices`, and has the added rows of all `additions`."""
        plans = [cls.from_kept(kept_indices), *additions]
        source_indices = np.concatenate([plan.source_indices for plan in plans])
        is_synthetic = np.concatenate([plan.is_synthetic for plan in plans])
        blocks = [plan.values for plan in plans if len(plan.values)] or [np.empty((0, 0))]
        values = np.vstack(blocks) if len(blocks) > 1 else blocks[0]
        return cls(kept_indices, source_indices, is_synthetic, values)

    @property
    def row_indices(self) -> Ints:
        """For each output row, its own or its source's index in the input."""
        return np.concatenate([self.kept_indices, self.source_indices])

    def apply_to_dataset(self, dataset: Dataset) -> Dataset:
        """Return the resampled dataset. An added row has its source's weight, group and text."""
        if not len(self.source_indices) and len(self.kept_indices) == len(dataset):
            return dataset
        raw, row_indices = self.build_matrix(dataset.x.raw), self.row_indices
        for column in dataset.text_columns:  # these hold keys, which must not be interpolated
            raw[:, column] = dataset.x.raw[row_indices, column]
        return dataset.take_with_features(row_indices, dataset.x.with_values(raw))

    def build_matrix(self, raw: Floats) -> Floats:
        """Return the resampled raw features in a new array."""
        kept_count = len(self.kept_indices)
        matrix = np.empty((kept_count + len(self.source_indices), raw.shape[1]))
        kept_rows, added_rows = matrix[:kept_count], matrix[kept_count:]
        _copy_rows(raw, self.kept_indices, kept_rows)
        has_duplicates = len(self.values) < len(added_rows)
        if has_duplicates:
            _copy_rows(raw, self.source_indices, added_rows)
        if len(self.values):
            added_rows[self.is_synthetic if has_duplicates else ...] = self.values
        return matrix

    def append_plan(self, second: SamplingPlan) -> SamplingPlan:
        """Return one plan equal to this plan followed by `second`, which indexes its output."""
        row_indices, kept_count = self.row_indices, len(self.kept_indices)
        all_values = SamplingPlan.from_parts(self.kept_indices, [self, second]).values

        # For each of this plan's output rows: its index in `all_values`, or -1 if not synthetic.
        value_indices = np.full(len(row_indices), -1)
        value_indices[kept_count:][self.is_synthetic] = np.arange(len(self.values))

        # The added rows are those of this plan that `second` keeps, then those that it adds.
        is_original = second.kept_indices < kept_count
        surviving = second.kept_indices[~is_original]
        added = np.concatenate([surviving, second.source_indices])
        value_indices = value_indices[added]
        second_synthetic = len(surviving) + np.flatnonzero(second.is_synthetic)
        value_indices[second_synthetic] = len(self.values) + np.arange(len(second_synthetic))

        is_synthetic = value_indices >= 0
        return SamplingPlan(
            row_indices[second.kept_indices[is_original]],
            row_indices[added],
            is_synthetic,
            all_values[value_indices[is_synthetic]],
        )


def _copy_rows(raw: Floats, row_indices: Ints, out: Floats) -> None:
    def copy_block(block: slice) -> None:
        # With the default mode="raise", NumPy copies through a temporary buffer.
        raw.take(row_indices[block], axis=0, out=out[block], mode="clip")

    thread_map(copy_block, make_slices(len(row_indices), _BLOCK_CELLS // raw.shape[1] + 1))
