"""Random subsets with a fixed number of rows from each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Ints
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.seeds import draw_integer


@dataclass(frozen=True, eq=False)
class StratifiedPartitioner:
    """Draws independent subsets, each with `sizes[i]` of the row indices in `strata[i]`."""

    strata: tuple[Ints, ...]
    sizes: tuple[int, ...]
    replace: bool = False

    @classmethod
    def from_minority_size(cls, dataset: Dataset, *, replace: bool = False) -> Self:
        """Undersample every class to the size of the minority class."""
        strata = tuple(
            np.flatnonzero(dataset.y == label) for label in np.flatnonzero(dataset.class_counts)
        )
        return cls(strata, (dataset.minority_count,) * len(strata), replace)

    @classmethod
    def from_bootstrap(cls, dataset: Dataset) -> Self:
        """Draw `len(dataset)` rows with replacement, regardless of class."""
        return cls((np.arange(len(dataset)),), (len(dataset),), replace=True)

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def is_random(self) -> bool:
        """Whether two subsets can differ."""
        return self.replace or self.size < sum(map(len, self.strata))

    def draw_subsets(self, seeds: Sequence[int]) -> Ints:
        """Return row indices with shape (seeds, size), ordered by stratum within a subset."""
        subsets = np.empty((len(seeds), self.size), np.int64)
        rng_states = np.array(seeds, np.uint64)
        start = 0
        for stratum, size in zip(self.strata, self.sizes, strict=True):
            if size == len(stratum) and not self.replace:
                subsets[:, start : start + size] = stratum
            else:
                is_drawn = np.zeros(len(stratum), bool)
                _draw_from_stratum(
                    stratum, size, self.replace, rng_states, is_drawn, subsets, start
                )
            start += size
        return subsets


@no_alloc_kernel
def _draw_from_stratum(
    stratum: Ints,
    size: int,
    replace: bool,
    rng_states: Array,
    is_drawn: Bools,
    subsets: Ints,
    start: int,
) -> None:
    """Fill `size` columns of `subsets` from `start`, by Floyd's algorithm unless `replace`.

    `rng_states` has one state per subset. `is_drawn` is a scratch mask over `stratum`, all False
    before and after the call.
    """
    for member in range(len(subsets)):
        rng_state, sample = rng_states[member:], subsets[member, start:]
        for i in range(size):
            if replace:
                sample[i] = draw_integer(rng_state, len(stratum))
                continue
            upper_index = len(stratum) - size + i
            candidate = draw_integer(rng_state, upper_index + 1)
            sample[i] = upper_index if is_drawn[candidate] else candidate
            is_drawn[sample[i]] = True
        for i in range(size):
            is_drawn[sample[i]] = False
            sample[i] = stratum[sample[i]]
