"""Random oversampling (Ling and Li 1998) and random undersampling (Kubat and Matwin 1997).

Both need only the class sizes, and draw for a fixed-size block of rows at a time. So a streamed
file gives the same rows as a table in memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.samplers.base import RATIO, Sampler, count_rows_to_add, count_rows_to_keep
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices
from rarefit.runtime.seeds import derive_seed

_BLOCK_SIZE = 8192  # rows of one class


class StreamingDraw:
    """Draws how many times each row occurs in the output, for rows that arrive in batches."""

    def __init__(self, class_counts: Ints, target_counts: Ints, seed: int) -> None:
        self._generators = {
            label: _iter_repeat_counts(
                int(class_counts[label]), int(target_counts[label]), derive_seed(seed, label)
            )
            for label in np.flatnonzero(class_counts != target_counts).tolist()
        }
        # Per class: the counts that are drawn but not yet assigned to a row.
        self._buffers = dict.fromkeys(self._generators, np.empty(0, np.int64))

    def draw_counts(self, y: Ints) -> Ints:
        """Return the repeat counts for the next batch, whose labels are `y`. 0 drops a row."""
        repeat_counts = np.ones(len(y), np.int64)
        for label, generator in self._generators.items():
            rows, blocks = np.flatnonzero(y == label), [self._buffers[label]]
            buffered_count = len(blocks[0])
            while buffered_count < len(rows):
                blocks.append(next(generator))
                buffered_count += len(blocks[-1])
            drawn = np.concatenate(blocks)
            repeat_counts[rows], self._buffers[label] = drawn[: len(rows)], drawn[len(rows) :]
        return repeat_counts


def _iter_repeat_counts(row_count: int, target_count: int, seed: int) -> Iterator[Ints]:
    """Yield blocks of repeat counts for a class's `row_count` rows, summing to `target_count`.

    Undersampling draws without replacement. Oversampling keeps every row, and draws the additional
    rows with replacement.
    """
    rng, is_oversampling = np.random.default_rng(seed), target_count >= row_count
    remaining_draws = target_count - row_count if is_oversampling else target_count
    for block in make_slices(row_count, _BLOCK_SIZE):
        size = block.stop - block.start
        if is_oversampling:
            block_draws = rng.binomial(remaining_draws, size / (row_count - block.start))
            repeat_counts = 1 + rng.multinomial(block_draws, np.full(size, 1 / size))
        else:
            block_draws = rng.hypergeometric(size, row_count - block.stop, remaining_draws)
            repeat_counts = np.zeros(size, np.int64)
            repeat_counts[rng.choice(size, block_draws, replace=False, shuffle=False)] = 1
        remaining_draws -= block_draws
        yield repeat_counts


@dataclass(frozen=True, kw_only=True)
class RandomSampler(Sampler):
    """`function(class_counts, ratio)` returns the class sizes after resampling."""

    function: Callable[..., Ints]  # type: ignore[assignment]
    uses_distances = False

    def get_class_sizes(self, class_counts: Ints) -> Ints:
        """Return the class sizes after resampling."""
        return self.function(class_counts, **self.settings)

    def start_draw(self, class_counts: Ints, seed: int) -> StreamingDraw:
        return StreamingDraw(class_counts, self.get_class_sizes(class_counts), seed)

    def build_plan(
        self, dataset: Dataset, learner: Learner, seed: int, original_counts: Ints | None = None
    ) -> SamplingPlan:
        repeat_counts = self.start_draw(dataset.class_counts, seed).draw_counts(dataset.y)
        repeated_rows = np.flatnonzero(repeat_counts > 1)
        duplicates = SamplingPlan.from_added(repeated_rows.repeat(repeat_counts[repeated_rows] - 1))
        return replace(duplicates, kept_indices=np.flatnonzero(repeat_counts > 0))


RANDOM_OVER = RandomSampler(
    name="random-over",
    summary="Duplicates minority rows, drawn at random with replacement.",
    use_case="When no row may be synthetic or dropped. It streams files of any size.",
    citation="Ling and Li 1998",
    options=(RATIO,),
    function=lambda class_counts, ratio: class_counts + count_rows_to_add(class_counts, ratio),
)

RANDOM_UNDER = RandomSampler(
    name="random-under",
    summary="Keeps a random sample of the majority, drawn without replacement.",
    use_case="To shrink a large table quickly. It streams files of any size.",
    citation="Kubat and Matwin 1997",
    options=(RATIO,),
    function=count_rows_to_keep,
)
