"""The engine's input: a feature matrix with three views, class codes and per-row metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from rarefit.arrays import Array, Floats, Ints, as_kernel_input
from rarefit.data.table.text_store import NO_TEXTS, TextStore
from rarefit.preprocessing.encoder import Encoder

# The fields of Dataset, besides `x`, that have one element per row.
_ROW_FIELDS = "y", "weights", "groups", "times", "duplicate_groups", "entities", "entity_keys"


class FeatureMatrix:
    """Feature rows in three read-only views, of which the last two are computed on first use.

    - `raw`: numbers unchanged, categories as codes (-1 if unseen), free text as keys into
      `texts`, and NaN for a missing value.
    - `imputed`: no missing values, and one-hot categories.
    - `scaled`: `imputed`, standardized.

    `cardinalities` has each column's number of categories, or 0 for a numeric column. If
    `encoder` is None, one is fitted to these rows.
    """

    def __init__(
        self,
        raw: Array,
        cardinalities: Sequence[int] | Ints,
        encoder: Encoder | None = None,
        texts: TextStore = NO_TEXTS,
    ):
        self.raw = as_kernel_input(raw)
        self.cardinalities: Ints = np.asarray(cardinalities, np.int64)
        self.texts = texts
        self._encoder = encoder
        self._imputed: Floats | None = None
        self._scaled: Floats | None = None

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def encoder(self) -> Encoder:
        if self._encoder is None:
            self._encoder = Encoder.fit(self.raw, self.cardinalities)
        return self._encoder

    @property
    def imputed(self) -> Floats:
        if self._imputed is None:
            self._imputed = self.encoder.impute_features(self.raw)
        return self._imputed

    @property
    def scaled(self) -> Floats:
        if self._scaled is None:
            self._scaled = self.encoder.standardize_features(self.imputed)
        return self._scaled

    def with_values(self, raw: Floats) -> FeatureMatrix:
        """Return a matrix of the rows `raw` that shares this one's encoder and texts."""
        return FeatureMatrix(raw, self.cardinalities, self.encoder, self.texts)

    def take(self, rows: Array | slice) -> FeatureMatrix:
        return self.with_values(self.raw[rows])


class SplitStrategy(Enum):
    """How a dataset's rows are held out. Every strategy keeps duplicates on one side."""

    STRATIFIED = auto()  # independent rows, shuffled within each class
    GROUPED = auto()  # whole groups, shuffled
    TEMPORAL = auto()  # periods of time
    TEMPORAL_GROUPED = auto()  # periods of time, with no group on both sides


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labeled rows. With two classes, class 1 is the positive one."""

    x: FeatureMatrix
    y: Ints
    n_classes: int
    weights: Floats | None = None
    groups: Ints | None = None  # rows with the same code stay on one side of any split
    times: Floats | None = None  # if set, validation is walk-forward
    duplicate_groups: Ints | None = None  # equal for duplicates, which `groups` never separates
    groups_are_duplicates: bool = False  # whether `groups` joins nothing but duplicates
    entities: Ints | None = None  # detected entity codes, which `drop_times` merges into `groups`
    entity_keys: Floats | None = None  # file-independent entity identifiers, for entity effects
    text_columns: tuple[int, ...] = ()  # columns of `x.raw` with text keys; set before fitting
    label_delay: float = 0.0  # from a row's time until its label is known, in units of `times`
    warmup_end: float = -np.inf  # with a label delay, each validation split trains past this time

    @classmethod
    def from_arrays(
        cls,
        raw: Array,
        y: Array,
        cardinalities: Sequence[int] | None = None,
        n_classes: int | None = None,
        weights: Floats | None = None,
        groups: Ints | None = None,
    ) -> Self:
        """Build a dataset from plain arrays. Without `cardinalities`, all columns are numeric."""
        x = FeatureMatrix(raw, [0] * raw.shape[1] if cardinalities is None else cardinalities)
        labels = np.require(y, np.int64, ["C", "W"])
        return cls(x, labels, n_classes or max(2, int(labels.max()) + 1), weights, groups)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def has_entity_groups(self) -> bool:
        """Whether `groups` joins distinct records, such as those of one customer."""
        return self.groups is not None and not self.groups_are_duplicates

    @property
    def split_strategy(self) -> SplitStrategy:
        if self.times is None:
            return SplitStrategy.GROUPED if self.has_entity_groups else SplitStrategy.STRATIFIED
        return SplitStrategy.TEMPORAL_GROUPED if self.has_entity_groups else SplitStrategy.TEMPORAL

    @property
    def class_counts(self) -> Ints:
        """The number of rows in each class."""
        return np.bincount(self.y, minlength=self.n_classes)

    @property
    def sample_weight(self) -> Floats:
        """`weights`, or ones if the rows are unweighted."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def minority_count(self) -> int:
        """The number of rows in the smallest non-empty class."""
        counts = self.class_counts
        return int(counts[counts > 0].min())

    @property
    def classes_by_rarity(self) -> Ints:
        """The classes, smallest first, for tie-breaking. At equal size the higher code is first."""
        return self.n_classes - 1 - np.argsort(self.class_counts[::-1], kind="stable")

    @property
    def normalized_weights(self) -> Floats:
        """Weights scaled so that the nonzero ones outside the majority class have a mean of 1."""
        weights = self.sample_weight
        minority_weights = weights[(self.y != self.class_counts.argmax()) & (weights > 0)]
        return weights / (minority_weights.mean() if len(minority_weights) else 1)

    def take(self, rows: Array) -> Self:
        """Select `rows` and keep the fitted encoder, as for an ensemble member's subset."""
        return self.take_with_features(rows, self.x.take(rows))

    def take_unfitted(self, rows: Array) -> Self:
        """Select `rows` and discard the encoder, so that no other row leaks into a split."""
        x = FeatureMatrix(self.x.raw[rows], self.x.cardinalities, texts=self.x.texts)
        return self.take_with_features(rows, x)

    def take_with_features(self, rows: Array, x: FeatureMatrix) -> Self:
        """Return the features `x` with the labels, weights, groups and times of `rows`."""
        arrays = {
            name: array[rows] for name in _ROW_FIELDS if (array := getattr(self, name)) is not None
        }
        return replace(self, x=x, **arrays)

    def select_columns(self, indices: Ints) -> Self:
        """Keep the features at `indices`, and discard the encoder."""
        raw, cardinalities = self.x.raw[:, indices], self.x.cardinalities[indices]
        return replace(self, x=FeatureMatrix(raw, cardinalities, texts=self.x.texts))

    def drop_zero_weights(self) -> Self:
        """Drop the rows of weight 0, unless that is all of them."""
        if self.weights is None or self.weights.all() or not self.weights.any():
            return self
        return self.take(self.weights > 0)

    def binarize_labels(self, positive: int) -> Self:
        """Relabel the rows as class `positive` against the rest."""
        return replace(self, y=(self.y == positive).astype(np.int64), n_classes=2)

    def scale_weights(self, factors: Floats) -> Self:
        """Multiply each row's weight by its element of `factors`."""
        return replace(self, weights=factors if self.weights is None else self.weights * factors)

    def reweight_to_counts(self, counts: Ints | None) -> Self:
        """Weight a sample up to the class sizes `counts`. None means that it is not a sample."""
        if counts is None:
            return self
        return self.scale_weights((counts / np.maximum(self.class_counts, 1))[self.y])

    def balance_weights(self) -> Self:
        """Give every class the same total weight, and preserve the overall total."""
        totals = np.bincount(self.y, self.weights, self.n_classes)
        mean_total = totals.sum() / np.count_nonzero(totals)
        return self.scale_weights(mean_total / np.where(totals > 0, totals, 1)[self.y])


def concatenate_datasets(first: Dataset, second: Dataset) -> Dataset:
    """Append the rows of `second`, which has the same columns, to those of `first`.

    The two share no group in the result. Times, entities and duplicate groups are dropped.
    """
    weights = groups = entity_keys = None
    if first.weights is not None or second.weights is not None:
        weights = np.append(first.sample_weight, second.sample_weight)
    if first.groups is not None:
        second_groups = np.arange(len(second)) if second.groups is None else second.groups
        groups = np.append(first.groups, first.groups.max() + 1 + second_groups)
    if first.entity_keys is not None and second.entity_keys is not None:
        entity_keys = np.append(first.entity_keys, second.entity_keys)
    raw = np.concatenate([first.x.raw, second.x.raw])
    x = FeatureMatrix(raw, first.x.cardinalities, texts=first.x.texts | second.x.texts)
    y = np.append(first.y, second.y)
    return Dataset(x, y, first.n_classes, weights, groups, entity_keys=entity_keys)
