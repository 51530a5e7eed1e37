"""The base class of undersamplers that remove rows by a rule, but never a whole class."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.neighbors.search import find_nearest
from rarefit.engine.samplers.base import Sampler
from rarefit.engine.samplers.cost_models import estimate_pairwise_seconds
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.preprocessing.dataset import Dataset

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Cleaner(Sampler):
    """`function(dataset, original_counts, seed, **options)` returns a mask of the rows to remove.

    `original_counts` has the class sizes at the start of the chain, because after oversampling the
    current sizes no longer identify the minority. No class shrinks below the minority's original
    size.
    """

    function: Callable[..., Bools]  # type: ignore[assignment]
    cost_model: Callable[..., float] = estimate_pairwise_seconds
    faster_alternative: str | None = "random-under"
    is_condensing: bool = False  # if it aims to keep few rows, a class may shrink to one row

    def build_plan(
        self, dataset: Dataset, learner: Learner, seed: int, original_counts: Ints | None = None
    ) -> SamplingPlan:
        counts = dataset.class_counts
        if np.count_nonzero(counts) < 2:
            return SamplingPlan.from_kept(np.arange(len(dataset)))
        if original_counts is None:
            original_counts = counts
        keep_mask = ~self.function(dataset, original_counts, seed, **self.settings)
        min_count = 1 if self.is_condensing else original_counts[original_counts > 0].min()
        min_counts = np.minimum(counts, min_count)
        kept_counts = np.bincount(dataset.y[keep_mask], minlength=len(counts))
        for label in np.flatnonzero(kept_counts < min_counts).tolist():
            logger.warning(
                "%s would leave %d of a class's %d rows, so it keeps the %d that are furthest "
                "from the other classes.",
                self.name,
                kept_counts[label],
                counts[label],
                min_counts[label],
            )
            keep_mask[dataset.y == label] = False
            keep_mask[_select_furthest_rows(dataset, label, min_counts[label])] = True
        return SamplingPlan.from_kept(np.flatnonzero(keep_mask))


def _select_furthest_rows(dataset: Dataset, label: int, count: int) -> Ints:
    """Return the indices of the `count` rows of class `label` furthest from any other class."""
    row_indices, points = np.flatnonzero(dataset.y == label), dataset.x.scaled
    distances = find_nearest(points[dataset.y != label], points[row_indices], 1).distances[:, 0]
    return row_indices[np.argsort(-distances, kind="stable")[:count]]


def select_removable_rows(dataset: Dataset, original_counts: Ints) -> Bools:
    """Return a mask of all rows but the rarest class's, or of all if that class was oversampled."""
    is_rarest, is_larger = next(iter_minority_splits(dataset, original_counts))
    was_oversampled = (dataset.class_counts > original_counts)[dataset.y]
    return is_larger | (is_rarest & was_oversampled)


def iter_minority_splits(dataset: Dataset, original_counts: Ints) -> Iterator[tuple[Bools, Bools]]:
    """Yield two masks for each class but the largest: its rows, and those of all larger classes.

    The rarest class comes first. Of two classes of equal size, the higher label counts as smaller.
    """
    size_keys = (original_counts * dataset.n_classes - np.arange(dataset.n_classes))[dataset.y]
    for key in np.unique(size_keys)[:-1]:
        yield size_keys == key, size_keys > key
