"""The validation splits on which history features are selected, and their small boosters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.data.schema.schema import Schema
from rarefit.engine.learners.gradient_boosting.booster import HistogramBooster
from rarefit.engine.methods.auto.importance_sampling import subsample_classes
from rarefit.engine.optimization import margins_to_proba
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor, assign_bins
from rarefit.model_selection.splits import (
    Split,
    drop_times,
    filter_usable_splits,
    make_cv_splits,
    make_validation_splits,
)
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.dates import fit_date_features

_FOLD_COUNT = 3  # if there is no walk-forward split
_MAX_TRAINING_ROWS, _MAX_TEST_ROWS = 8000, 4000  # per class and split
_TREE_COUNT, _TREE_DEPTH, _LEARNING_RATE = 100, 4, 0.08
_MAX_CARDINALITY = 32  # of an input feature that the booster uses
_MISSING_VALUE = -1e300  # so that a split can isolate the missing values


@dataclass(frozen=True, eq=False)
class SplitFit:
    """A booster's trees, and the test rows of its split."""

    predictor: BoostedTreesPredictor
    feature_gains: Floats
    test_bins: Array  # (columns, test rows)
    indicators: Floats  # (test rows, classes): 1 for each row's class

    def predict_log_proba(self, bins: Array) -> Floats:
        margins = np.tile(self.predictor.bias, (bins.shape[1], 1))
        self.predictor.accumulate_margins(margins, bins)
        return np.log(margins_to_proba(margins) + 1e-12)

    def compute_losses(self, log_probabilities: Floats) -> Floats:
        """Return each test row's log loss."""
        return -np.einsum("ij,ij->i", self.indicators, log_probabilities)


@dataclass(frozen=True, eq=False)
class SplitSample:
    """A sample of one split's training rows, followed by one of its test rows."""

    x: Floats  # the derived features, then the input features that trees can split as numbers
    y: Ints
    training_count: int
    derived_count: int
    class_count: int
    seed: int

    @classmethod
    def from_split(cls, dataset: Dataset, schema: Schema, split: Split) -> Self:
        rng = np.random.default_rng(split.fold)
        train_rows = _sample_rows(dataset, split.train, _MAX_TRAINING_ROWS, rng)
        rows = np.append(train_rows, _sample_rows(dataset, split.test, _MAX_TEST_ROWS, rng))
        x, derived_count = _build_matrix(dataset.x.raw[rows], schema), len(schema.derived_features)
        return cls(
            x, dataset.y[rows], len(train_rows), derived_count, dataset.n_classes, split.fold
        )

    def fit_booster(self, derived_indices: list[int]) -> SplitFit:
        """Fit on the derived features at `derived_indices`, followed by the input features."""
        columns = [*derived_indices, *range(self.derived_count, self.x.shape[1])]
        x = self.x.take(columns, axis=1) if columns else np.zeros((len(self.x), 1))
        count = self.training_count
        booster = HistogramBooster(
            x[:count],
            self.y[:count],
            self.class_count,
            np.ones(count),
            self.seed,
            depth=_TREE_DEPTH,
            rate=_LEARNING_RATE,
        )
        predictor = booster.add_trees(_TREE_COUNT)
        test_bins = assign_bins(x[count:], predictor.bin_edges)
        indicators = np.eye(self.class_count)[self.y[count:]]
        return SplitFit(predictor, booster.feature_gains, test_bins, indicators)


def make_selection_splits(dataset: Dataset) -> list[Split]:
    """Return walk-forward splits if there are any, and otherwise folds.

    They have no gap for the label delay. A gap would leave a short log with only its first rows
    to train on, for which no label is known yet.
    """
    if splits := make_validation_splits(replace(dataset, label_delay=0.0)):
        return splits
    return filter_usable_splits(dataset, make_cv_splits(drop_times(dataset), _FOLD_COUNT, 0))


def _sample_rows(dataset: Dataset, mask: Bools, class_limit: int, rng: np.random.Generator) -> Ints:
    rows = np.flatnonzero(mask & (dataset.sample_weight > 0))
    selected, _ = subsample_classes(dataset.y[rows], class_limit, rng, None)
    return rows[selected]


def _build_matrix(raw: Floats, schema: Schema) -> Floats:
    """Return the derived features, then the input features that trees can split as numbers."""
    fields = schema.input_schema.features
    is_usable = [
        field.kind != "text" and len(field.categories) <= _MAX_CARDINALITY for field in fields
    ]
    inputs = raw[:, np.flatnonzero(is_usable)]
    usable_fields = [field for field, usable in zip(fields, is_usable, strict=True) if usable]
    time_column = schema.history.own.time_column if schema.history else ""
    if transformer := fit_date_features(inputs, usable_fields, time_column or None):
        inputs = transformer.transform(np.ascontiguousarray(inputs))
    return np.nan_to_num(np.hstack([raw[:, len(fields) :], inputs]), nan=_MISSING_VALUE)
