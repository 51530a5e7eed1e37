"""The `Learner` declaration, and the handling of weights and classes that all learners share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Ints
from rarefit.engine.components import ONE_VS_REST, Component, Hyperparameter
from rarefit.engine.predictors.base import (
    ConstantPredictor,
    OneVsRestPredictor,
    Predictor,
    merge_predictors,
)
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import thread_map
from rarefit.runtime.seeds import derive_seed

# `MethodSpec` applies this option once for a whole ensemble, so the fit functions ignore it.
SQUASH_OPTION = Hyperparameter(
    "squash", True, "Whether heavy-tailed columns are put on a logarithmic scale."
)


@dataclass(frozen=True, kw_only=True)
class Learner(Component):
    """A base learner, whose `function(dataset, seed, **options)` fits one predictor.

    `function` receives rows of at least two classes. It must return scores for all
    `dataset.n_classes` classes, including any that have no rows.
    """

    function: Callable[..., Predictor]
    # If true, `function` fits many members in one call, and takes the arguments of `fit_subsets`.
    fits_batches: bool = False
    supports_weights: bool = True

    def fit(self, dataset: Dataset, seed: int) -> Predictor:
        """Fit one predictor on the rows of `dataset` that have a positive weight."""
        if dataset.weights is not None and not self.supports_weights:
            raise DataError(
                f"{self.name} cannot use row weights, but the data or the method supplies them.",
                "Choose a learner that supports weights, such as cart or c45, or a method that "
                "resamples, such as rdpvr.",
            )
        dataset = dataset.drop_zero_weights()
        if np.count_nonzero(dataset.class_counts) == 1:
            return ConstantPredictor(dataset.class_counts / len(dataset))
        if dataset.n_classes > 2 and self.multiclass == ONE_VS_REST:
            return fit_one_vs_rest(self.fit, dataset, seed)
        if self.fits_batches:
            return self.fit_subsets(dataset, np.arange(len(dataset))[None], [seed], None)
        return self.function(dataset, seed, **self.settings)

    def fit_subsets(
        self, dataset: Dataset, subsets: Ints, seeds: Sequence[int], tie_order: Ints | None
    ) -> Predictor:
        """Fit an ensemble. `subsets` is members x subset size, and holds row indices of `dataset`.

        With a `tie_order` of the classes the members cast hard votes. With None their scores are
        averaged.
        """
        if self.fits_batches:
            return self.function(dataset, subsets, seeds, tie_order, **self.settings)

        def fit_member(index: int) -> Predictor:
            member = self.fit(dataset.take(subsets[index]), seeds[index])
            return member if tie_order is None else member.to_hard_voter(tie_order)

        return merge_predictors(thread_map(fit_member, range(len(subsets))))


def fit_one_vs_rest(
    fit_binary: Callable[[Dataset, int], Predictor], dataset: Dataset, seed: int
) -> Predictor:
    """Fit a multiclass predictor by calling `fit_binary(dataset, seed)` once per class."""
    class_counts = dataset.class_counts

    def fit_class(label: int) -> Predictor:
        if not class_counts[label]:
            return ConstantPredictor(np.array([1.0, 0.0]))
        return fit_binary(dataset.binarize_labels(label), derive_seed(seed, label))

    members = thread_map(fit_class, range(dataset.n_classes), "Fitting one-vs-rest models")
    return OneVsRestPredictor(tuple(members))
