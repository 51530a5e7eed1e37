"""The `Sampler` component, chains of samplers, and target class sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rarefit.arrays import Ints
from rarefit.engine.components import PER_MINORITY_CLASS, Component, Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed

RATIO = Hyperparameter("ratio", 1.0, "Minority rows per majority row after resampling.", 0.0001, 1)


@dataclass(frozen=True, kw_only=True)
class Sampler(Component):
    """A resampling method. `function(dataset, learner, seed, **options)` returns its plan."""

    function: Callable[..., SamplingPlan]
    multiclass: str = PER_MINORITY_CLASS
    learner: str | None = "cart"
    uses_distances: ClassVar[bool] = True

    def build_plan(
        self, dataset: Dataset, learner: Learner, seed: int, original_counts: Ints | None = None
    ) -> SamplingPlan:
        """Decide which rows to keep and add.

        `original_counts` has the class sizes before any earlier sampler in the chain.
        """
        return self.function(dataset, learner, seed, **self.settings)


def chain_samplers(
    samplers: Sequence[Sampler],
    dataset: Dataset,
    learner: Learner,
    seed: int,
    original_counts: Ints | None = None,
) -> SamplingPlan:
    """Return one plan that is equivalent to applying `samplers` in order.

    If `dataset` is already oversampled, `original_counts` has its class sizes before that.
    """
    if not dataset.x.raw.shape[1] and any(sampler.uses_distances for sampler in samplers):
        raise DataError(
            "the only features are free text, on which a sampler cannot compute distances.",
            "Use random-over or random-under, which need no distances.",
        )
    if original_counts is None:
        original_counts = dataset.class_counts
    plan = SamplingPlan.from_kept(np.arange(len(dataset)))
    for step, sampler in enumerate(samplers):
        step_seed = derive_seed(seed, step)
        step_plan = sampler.build_plan(
            plan.apply_to_dataset(dataset), learner, step_seed, original_counts
        )
        plan = plan.append_plan(step_plan) if step else step_plan
    return plan


def resample_dataset(
    samplers: Sequence[Sampler], dataset: Dataset, learner: Learner, seed: int
) -> Dataset:
    """Apply `samplers` to `dataset` in order."""
    return chain_samplers(samplers, dataset, learner, seed).apply_to_dataset(dataset)


def count_rows_to_add(class_counts: Ints, ratio: float) -> Ints:
    """Return the rows that each non-empty class needs to reach `ratio` times the largest class."""
    target_count = round(ratio * class_counts.max())
    return np.where(class_counts > 0, np.maximum(target_count - class_counts, 0), 0)


def count_rows_to_keep(class_counts: Ints, ratio: float) -> Ints:
    """Return the class sizes, capped at the rarest non-empty class's size divided by `ratio`."""
    return np.minimum(class_counts, round(class_counts[class_counts > 0].min() / ratio))
