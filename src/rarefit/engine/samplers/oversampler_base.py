"""The base class of samplers that add synthetic rows to each minority class in turn."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.samplers.base import Sampler, count_rows_to_add
from rarefit.engine.samplers.cost_models import estimate_full_search_seconds
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.errors import DataError
from rarefit.io.memory import get_available_memory
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

_BYTES_PER_CELL = 16  # a float64 in the plan, and another in the resampled matrix
_MAX_UNCHECKED_BYTES = 1 << 24  # smaller allocations skip the query of available memory


@dataclass(frozen=True, kw_only=True)
class Oversampler(Sampler):
    """`function(dataset, label, count, seed, **options)` generates `count` rows of class `label`.

    It is called only for a class with two or more rows. The options must include `ratio`, which
    determines `count` and is not passed on.
    """

    function: Callable[..., SamplingPlan]
    cost_model: Callable[..., float] = estimate_full_search_seconds
    faster_alternative: str | None = "random-over"

    def build_plan(
        self, dataset: Dataset, learner: Learner, seed: int, original_counts: Ints | None = None
    ) -> SamplingPlan:
        options, class_counts = self.settings, dataset.class_counts
        counts_to_add = count_rows_to_add(class_counts, options.pop("ratio"))
        self._check_memory(int(counts_to_add.sum()), len(dataset.x.cardinalities))
        additions = []
        for label, count in enumerate(counts_to_add.tolist()):
            if count and class_counts[label] == 1:
                logger.warning("%s duplicates the only row of a class.", self.name)
                source_indices = np.flatnonzero(dataset.y == label).repeat(count)
                additions.append(SamplingPlan.from_added(source_indices))
            elif count:
                class_seed = derive_seed(seed, label)
                additions.append(self.function(dataset, label, count, class_seed, **options))
        return SamplingPlan.from_parts(np.arange(len(dataset)), additions)

    def _check_memory(self, row_count: int, feature_count: int) -> None:
        """Raise DataError unless `row_count` new rows, with labels and indices, fit in memory."""
        required_bytes = _BYTES_PER_CELL * row_count * (feature_count + 2)
        if required_bytes > _MAX_UNCHECKED_BYTES and required_bytes > get_available_memory():
            raise DataError(
                f"{self.name} would add {row_count:,} rows, which need {required_bytes / 1e9:.0f} "
                f"GB of memory; {get_available_memory() / 1e9:.0f} GB is available.",
                "Lower the ratio, or use random-under.",
            )


def apportion_counts(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Draw `count` sorted indices into `weights` by systematic sampling.

    Each index occurs in proportion to its weight, rounded up or down.
    """
    cumulative = np.cumsum(weights)
    ends = np.minimum((cumulative / cumulative[-1] * count + rng.random()).astype(np.int64), count)
    return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))


def build_synthetic_rows(dataset: Dataset, source_indices: Ints, values: Floats) -> Floats:
    """Return `values` with the categories and missing values of the rows at `source_indices`."""
    source_rows = dataset.x.raw[source_indices]
    return np.where((dataset.x.cardinalities > 0) | np.isnan(source_rows), source_rows, values)
