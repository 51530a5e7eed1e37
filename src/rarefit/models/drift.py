"""Histograms of the training features, for measuring the drift of new data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints, are_in_range
from rarefit.errors import check_stored_model
from rarefit.metrics.stability import Z_SCORE, compute_psi
from rarefit.models.score_reference import ScoreReference
from rarefit.preprocessing.dataset import Dataset

# Bin 2k holds the values just below edge k, and bin 2k + 1 those equal to it. The last two bins
# hold the values above all edges, and missing values.
_EDGE_COUNT = 10
_BIN_COUNT = 2 * _EDGE_COUNT + 2
_MISSING_BIN = _BIN_COUNT - 1
# The edges of a categorical feature are its most frequent codes, so two even bins are reused.
_OTHER_BIN = 0  # the remaining known categories
_UNSEEN_BIN = 2  # categories that training never saw

_TYPICAL_VALUE_COUNT = 4
_MIN_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class DriftReference:
    """The training distribution. Each array but `open_ended_indices` has one row per feature."""

    cardinalities: Ints
    bin_edges: Floats  # sorted quantiles, or the most frequent category codes
    bin_counts: Floats  # the training rows in each bin
    typical_values: Floats  # evenly spaced quantiles of the non-missing values
    open_ended_indices: Ints  # features that always have new values; only their missing rate drifts
    unseen_rates: Floats | None  # the expected fraction of new rows with an unseen category
    smoothing: float = 3  # the pseudocount of the population stability index, in rows
    scores: ScoreReference | None = None  # None if no rows were held out

    @classmethod
    def from_rows(
        cls,
        raw: Floats,
        cardinalities: Ints,
        open_ended_indices: Ints,
        unseen_rates: Floats | None = None,
    ) -> Self:
        bin_edges = np.zeros((len(cardinalities), _EDGE_COUNT))
        typical_values = np.full((len(cardinalities), _TYPICAL_VALUE_COUNT), np.nan)
        for feature, column in enumerate(raw.T):
            values = np.sort(column[~np.isnan(column)])
            if not len(values):
                continue
            if cardinalities[feature]:
                codes, counts = np.unique(values, return_counts=True)
                by_frequency = np.argsort(-counts, kind="stable")
                bin_edges[feature] = np.sort(np.resize(codes[by_frequency], _EDGE_COUNT))
                values = codes[by_frequency].repeat(counts[by_frequency])
            else:
                bin_edges[feature] = _take_quantiles(values, _EDGE_COUNT)
            typical_values[feature] = _take_quantiles(values, _TYPICAL_VALUE_COUNT)
        bin_counts = _count_bins(raw, cardinalities, bin_edges)
        return cls(
            cardinalities, bin_edges, bin_counts, typical_values, open_ended_indices, unseen_rates
        )

    @property
    def background_values(self) -> Floats:
        """`typical_values`, with NaN in proportion to each feature's training missing rate."""
        size = _TYPICAL_VALUE_COUNT
        missing_counts = np.rint(self.compute_missing_rates()[0] * size).astype(np.int64)
        value_counts = size - missing_counts[:, None]
        indices = ((np.arange(size) + 0.5) * size / np.maximum(value_counts, 1)).astype(np.int64)
        values = np.take_along_axis(self.typical_values, np.minimum(indices, size - 1), 1)
        return np.where(np.arange(size) < value_counts, values, np.nan)

    @property
    def has_fixed_categories(self) -> Bools:
        """A mask of the categorical features in which new categories are unexpected."""
        is_open_ended = np.isin(np.arange(len(self.cardinalities)), self.open_ended_indices)
        return (self.cardinalities > 0) & ~is_open_ended

    def count_bins(self, raw: Floats) -> Floats:
        """Return the histograms of `raw`, with shape (features, bins). They add across batches."""
        return _count_bins(raw, self.cardinalities, self.bin_edges)

    def compute_missing_rates(self, batch_counts: Floats | None = None) -> Floats:
        """Return the rates of missing values and of unseen categories, with shape (2, features).

        Without `batch_counts`, return the rates that are expected from training.
        """
        counts = self._compute_expected_counts() if batch_counts is None else batch_counts
        unseen_counts = counts[:, _UNSEEN_BIN] * self.has_fixed_categories
        return np.array([counts[:, _MISSING_BIN], unseen_counts]) / max(counts[0].sum(), 1)

    def compute_drift(self, batch_counts: Floats) -> Floats:
        """Return each feature's population stability index (PSI), less its sampling noise.

        By convention, under 0.1 is no change and over 0.25 a large one. PSI is insensitive to a
        rate that goes from 0.2 to 0.4, so the result is at least twice the change in the missing
        rate, or twice the increase in the rate of unseen categories, again less sampling noise.
        """
        training_size, batch_size = self.bin_counts[0].sum(), batch_counts[0].sum()
        if not batch_size:
            return np.zeros(len(batch_counts))
        expected, actual = self.compute_missing_rates(), self.compute_missing_rates(batch_counts)
        mean = (expected + actual) / 2
        noise = Z_SCORE * np.sqrt(mean * (1 - mean) * (1 / training_size + 1 / batch_size))
        rate_changes = np.array([abs(actual[0] - expected[0]), actual[1] - expected[1]]) - noise
        return np.maximum(self._compute_psi(batch_counts), 2 * rate_changes.max(axis=0))

    def validate(self, feature_count: int) -> None:
        for name, array, expected_shape in (
            ("cardinalities", self.cardinalities, (feature_count,)),
            ("bin_edges", self.bin_edges, (feature_count, _EDGE_COUNT)),
            ("bin_counts", self.bin_counts, (feature_count, _BIN_COUNT)),
            ("typical_values", self.typical_values, (feature_count, _TYPICAL_VALUE_COUNT)),
            ("unseen_rates", self.unseen_rates, (feature_count,)),
        ):
            if array is not None:
                check_stored_model(
                    array.shape == expected_shape,
                    f"DriftReference.{name} has shape {array.shape}; expected {expected_shape}",
                )
        check_stored_model(
            are_in_range(self.open_ended_indices, feature_count),
            f"DriftReference.open_ended_indices has an index outside its {feature_count} features",
        )
        if self.scores:
            self.scores.validate()

    def _compute_expected_counts(self) -> Floats:
        """Return `bin_counts` with the expected number of rows moved from "other" to "unseen"."""
        counts, is_categorical = self.bin_counts.copy(), self.cardinalities > 0
        unseen_rates = 1.0 if self.unseen_rates is None else self.unseen_rates[is_categorical]
        counts[is_categorical, _UNSEEN_BIN] = np.minimum(
            unseen_rates * counts[0].sum(), counts[is_categorical, _OTHER_BIN]
        )
        counts[is_categorical, _OTHER_BIN] -= counts[is_categorical, _UNSEEN_BIN]
        return counts

    def _compute_psi(self, batch_counts: Floats) -> Floats:
        training_counts, batch_counts = self._compute_expected_counts(), batch_counts.copy()
        if self.unseen_rates is None:  # format 1 does not separate unseen and rare categories
            is_categorical = self.cardinalities > 0
            batch_counts[is_categorical, _UNSEEN_BIN] += batch_counts[is_categorical, _OTHER_BIN]
            batch_counts[is_categorical, _OTHER_BIN] = 0
        open_ended = self.open_ended_indices
        for counts in training_counts, batch_counts:  # merge their non-missing bins
            counts[open_ended, 0] = counts[open_ended, :_MISSING_BIN].sum(axis=1)
            counts[open_ended, 1:_MISSING_BIN] = 0
        return compute_psi(training_counts, batch_counts, self.smoothing)


def estimate_unseen_rates(raw: Floats, cardinalities: Ints) -> Floats:
    """Estimate, for each feature, the probability that a new row has an unseen category.

    This is the Good-Turing estimate (Good 1953): the fraction of rows whose category occurs once.
    """
    rates = np.zeros(len(cardinalities))
    for feature in np.flatnonzero(cardinalities):
        codes = raw[:, feature]
        rates[feature] = (np.bincount(codes[codes >= 0].astype(np.int64)) == 1).sum() / len(raw)
    return rates


def count_missing(raw: Floats, cardinalities: Ints) -> Floats:
    """Count missing values and unseen categories. The result has shape (2, features)."""
    counts, is_categorical = np.zeros((2, len(cardinalities))), cardinalities > 0
    counts[0] = np.isnan(raw).sum(axis=0)
    counts[1, is_categorical] = (raw[:, is_categorical] < 0).sum(axis=0)
    return counts


def sample_reference_rows(dataset: Dataset, class_counts: Ints | None, seed: int) -> Floats:
    """Sample a bounded number of rows, in the proportions of `class_counts` if it is passed."""
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // len(dataset.x.cardinalities))
    rng = np.random.default_rng(seed)
    if class_counts is None:
        return dataset.x.raw[rng.permutation(len(dataset))[:size]]
    class_weights = class_counts / np.maximum(dataset.class_counts, 1)
    probabilities = class_weights[dataset.y] * size / class_counts.sum()
    return dataset.x.raw[rng.random(len(dataset)) < probabilities]


def _take_quantiles(sorted_values: Floats, count: int) -> Floats:
    """Return the middle value of each of `count` equal slices."""
    return sorted_values[((np.arange(count) + 0.5) * len(sorted_values) / count).astype(int)]


def _count_bins(raw: Floats, cardinalities: Ints, bin_edges: Floats) -> Floats:
    counts = np.empty((len(cardinalities), _BIN_COUNT))
    for feature, edges in enumerate(bin_edges):
        column = np.ascontiguousarray(raw[:, feature])
        edge_indices = (column[None] > edges[:, None]).sum(axis=0, dtype=np.int16)
        is_on_edge = column == edges[np.minimum(edge_indices, _EDGE_COUNT - 1)]
        if cardinalities[feature]:
            fallback_bins = np.where(column < 0, _UNSEEN_BIN, _OTHER_BIN)
            bins = np.where(is_on_edge, 2 * edge_indices + 1, fallback_bins)
        else:  # a number gets a separate bin only if it is frequent enough to be several edges
            is_repeated_edge = np.append(edges[1:] == edges[:-1], [False, False])
            bins = 2 * edge_indices + (is_on_edge & is_repeated_edge[edge_indices])
        bins = np.where(np.isnan(column), _MISSING_BIN, bins)
        counts[feature] = np.bincount(bins, minlength=_BIN_COUNT)
    return counts
