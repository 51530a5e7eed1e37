"""Values relative to their category's group.

Examples are a price against its product's usual one, and a shipping country against the usual one
for the billing country.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints, are_in_range
from rarefit.errors import check_stored_model
from rarefit.preprocessing.categorical import compute_slot_offsets, to_slot_indices
from rarefit.preprocessing.transformer import Transformer

_MIN_GROUP_ROWS = 5
_LINEAR_FRACTION = 0.1  # of the median magnitude; asinh is logarithmic above this
_MAX_MAGNITUDE = 1e100  # prevents overflow in the division by the scale


@dataclass(frozen=True, eq=False)
class GroupDeviations(Transformer):
    """Output `i` is input `value_indices[i]` minus its mean in the category of `group_indices[i]`.

    Numbers are asinh-scaled first, so the output is about the log of a ratio. For a categorical
    value, the output is 1 if it differs from the group's mode, and otherwise 0. It is NaN for a
    missing value, and for a group that is unseen or has under _MIN_GROUP_ROWS values.
    """

    value_indices: Ints
    group_indices: Ints
    is_categorical: Bools  # of each value input
    scales: Floats  # divide the numbers before asinh
    offsets: Ints  # output `i` uses `centers[offsets[i]:offsets[i + 1]]`, by slot
    centers: Floats  # the groups' means or modes

    @classmethod
    def fit(cls, raw: Floats, cardinalities: Ints, column_pairs: Ints) -> Self:
        """Fit an output for each row of `column_pairs`: any input, and a categorical one."""
        value_indices, group_indices = column_pairs.T.copy()
        offsets = compute_slot_offsets(cardinalities[group_indices])
        scales, centers = np.ones(len(column_pairs)), np.full(offsets[-1], np.nan)
        is_categorical = cardinalities[value_indices] > 0
        for index, (value_index, group_index) in enumerate(column_pairs):
            is_present = ~np.isnan(raw[:, value_index])
            values, codes = raw[is_present, value_index], raw[is_present, group_index]
            table, slots = centers[offsets[index] : offsets[index + 1]], to_slot_indices(codes)
            counts = np.bincount(slots, minlength=len(table))
            is_large = counts >= _MIN_GROUP_ROWS
            if is_categorical[index]:
                table[is_large] = _find_modes(values, slots, len(table))[is_large]
                continue
            if len(magnitudes := np.abs(values[values != 0])):
                scale = _LINEAR_FRACTION * np.quantile(magnitudes, 0.5, method="lower")
                scales[index] = max(scale, 1 / _MAX_MAGNITUDE)
            sums = np.bincount(slots, scale_values(values, scales[index]), len(table))
            np.divide(sums, counts, out=table, where=is_large)
        return cls(value_indices, group_indices, is_categorical, scales, offsets, centers)

    @property
    def width(self) -> int:
        return len(self.value_indices)

    def transform(self, raw: Floats) -> Floats:
        slots = to_slot_indices(raw[:, self.group_indices]) + self.offsets[:-1]
        values, centers = raw[:, self.value_indices], self.centers[slots]
        mismatches = np.minimum(np.abs(values - centers), 1)  # keeps NaN
        return np.where(
            self.is_categorical, mismatches, scale_values(values, self.scales) - centers
        )

    def validate(self, cardinalities: Ints) -> None:
        values, groups = self.value_indices, self.group_indices
        check_stored_model(
            values.shape == groups.shape == self.scales.shape == (self.width,)
            and self.is_categorical.shape == (self.width,)
            and are_in_range(np.append(values, groups), len(cardinalities))
            and cardinalities[groups].all(),
            "GroupDeviations must pair each of its inputs with a categorical input",
        )
        offsets = compute_slot_offsets(cardinalities[groups])
        check_stored_model(
            np.array_equal(self.offsets, offsets) and self.centers.shape == (offsets[-1],),
            f"GroupDeviations.centers has shape {self.centers.shape}; expected ({offsets[-1]},)",
        )


def _find_modes(codes: Floats, slots: Ints, slot_count: int) -> Floats:
    """Return the most frequent of `codes` in each slot, or NaN for a slot that has none."""
    keys = to_slot_indices(codes) * slot_count + slots
    _, row_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    row_indices = row_indices[np.argsort(-counts, kind="stable")]  # the commonest pair first
    present_slots, first_indices = np.unique(slots[row_indices], return_index=True)
    modes = np.full(slot_count, np.nan)
    modes[present_slots] = codes[row_indices[first_indices]]
    return modes


def scale_values(values: Floats, scales: Floats | float) -> Floats:
    return np.arcsinh(np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE) / scales)
