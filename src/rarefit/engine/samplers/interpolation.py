"""Synthetic rows by linear interpolation. SMOTE's variants differ only in how they pair rows."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.samplers.oversampler_base import apportion_counts
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class InterpolationPairs:
    """Seed rows, and the partner rows toward which each may interpolate.

    A synthetic row is `seed + step * (partner - seed)`. The partner is drawn uniformly, and so is
    `step`, between 0 and the pair's entry in `max_steps`.
    """

    seeds: Ints  # (seeds,): row indices
    weights: Floats  # (seeds,): proportional to the number of synthetic rows from each seed
    partners: Ints  # (seeds, partners): row indices
    max_steps: Floats  # (seeds, partners): a negative value extrapolates away from the partner

    def draw_rows(self, dataset: Dataset, count: int, seed: int) -> SamplingPlan:
        """Return a plan with `count` synthetic rows and no original rows.

        Extrapolated values are clipped to their feature's range.
        """
        rng = np.random.default_rng(seed)
        seed_indices = apportion_counts(self.weights, count, rng)
        partner_count = self.partners.shape[1]
        pair_indices = seed_indices * partner_count + rng.integers(partner_count, size=count)
        sources, partners = self.seeds[seed_indices], self.partners.ravel()[pair_indices]
        steps = rng.random(count) * self.max_steps.ravel()[pair_indices]
        raw, cardinalities = dataset.x.raw, dataset.x.cardinalities
        values = np.empty((count, len(cardinalities)))

        def fill_block(block: slice) -> None:
            _interpolate_rows(
                raw, cardinalities, sources[block], partners[block], steps[block], values[block]
            )

        thread_map(fill_block, make_slices(count, _BLOCK_CELLS // len(cardinalities) + 1))
        if (self.max_steps < 0).any():
            np.clip(values, np.fmin.reduce(raw), np.fmax.reduce(raw), out=values)
        return SamplingPlan.from_added(sources, values)

    def append_rows(self, dataset: Dataset, count: int, seed: int) -> Dataset:
        """Return `dataset` followed by `count` synthetic rows."""
        synthetic = self.draw_rows(dataset, count, seed)
        return SamplingPlan.from_parts(np.arange(len(dataset)), [synthetic]).apply_to_dataset(
            dataset
        )


@no_alloc_kernel
def _interpolate_rows(
    raw: Floats, cardinalities: Ints, sources: Ints, partners: Ints, steps: Floats, out: Floats
) -> None:
    """Write one synthetic row per source to `out`.

    A value is copied from the source if the feature is categorical, or is missing in either row.
    """
    for row in range(len(out)):
        source, partner, step = sources[row], partners[row], steps[row]
        for feature in range(len(cardinalities)):
            start = raw[source, feature]
            delta = step * raw[partner, feature] - step * start
            is_interpolated = (cardinalities[feature] == 0) & (delta == delta)
            out[row, feature] = start + delta if is_interpolated else start
