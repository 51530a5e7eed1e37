"""Cross-fitted target and count encoding of high-cardinality features (Micci-Barreca 2001).

A feature whose out-of-fold lift does not correlate with the label, such as a first name, keeps only
its count, since members would fit the noise in that lift.

On dated rows, two changes keep a category's encoding from standing for the time of its rows:

- Its class counts are compared with those that the class rates of its rows' periods predict.
- A training row's encoding excludes the adjacent periods as well as its own, because a new row
  will be far from most training rows too.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.model_selection.splits import assign_unstratified_folds
from rarefit.preprocessing.categorical import to_slot_indices
from rarefit.preprocessing.dataset import Dataset, SplitStrategy


@dataclass(frozen=True, eq=False)
class TargetStatistics:
    """The terms that each training row adds to the sums of its category, in any feature."""

    row_indices: Ints  # (rows,), in the dataset and ordered by fold
    fold_indices: Ints  # for every row of the dataset
    excluded_rows: list[slice]  # for each fold: the part of `row_indices` that its encodings omit
    # (2 * classes + 1, rows): a weighted indicator per class, an exposure per class, and the
    # weight. An exposure is the weight times the class rate of the period, over the overall rate.
    terms: Floats
    # Scales the out-of-fold counts. It is equal in all folds, or counts would reveal the period.
    included_fraction: float

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, train_indices: Ints, classes: Ints, rng: np.random.Generator
    ) -> Self:
        is_temporal = dataset.split_strategy is SplitStrategy.TEMPORAL
        fold_count = hp.TARGET_ENCODING_PERIODS if is_temporal else hp.TARGET_ENCODING_FOLDS
        fold_indices = assign_unstratified_folds(dataset, train_indices, fold_count, rng)
        row_indices = train_indices[np.argsort(fold_indices[train_indices], kind="stable")]
        row_folds, weights = fold_indices[row_indices], dataset.sample_weight[row_indices]
        weights = weights / weights.mean()
        indicators = weights * (dataset.y[row_indices] == classes[:, None])
        exposures, gap = np.tile(weights, (len(classes), 1)), 0
        if is_temporal:
            prior, fold_weights = hp.TARGET_ENCODING_PERIOD_PRIOR, np.bincount(row_folds, weights)
            for exposure, indicator in zip(exposures, indicators, strict=True):
                observed, expected = (
                    np.bincount(row_folds, indicator),
                    indicator.mean() * fold_weights,
                )
                exposure *= ((observed + prior) / (expected + prior))[row_folds]
            # Tied times can leave few periods, and then the gap shrinks with them.
            gap = hp.TARGET_ENCODING_GAP_PERIODS * int(np.count_nonzero(fold_weights)) // fold_count
        excluded_rows = [
            slice(*np.searchsorted(row_folds, [fold - gap, fold + gap + 1]))
            for fold in range(fold_count)
        ]
        terms = np.vstack([indicators, exposures, weights])
        return cls(row_indices, fold_indices, excluded_rows, terms, 1 - (2 * gap + 1) / fold_count)

    def encode_feature(
        self, codes: Floats, cardinality: int, sample_indices: Ints, is_class: Bools
    ) -> tuple[Floats, Floats]:
        """Return a feature's lookup table, and the out-of-fold encodings of `sample_indices`.

        Both have a log lift per class, then a log count. The table has a row per slot: missing,
        unseen, then each category. Lifts are relative to the non-missing rows and shrink toward
        them, so the class rate of missing values affects neither rare nor unseen categories.
        `is_class` has shape (sample rows, classes).
        """
        slots, prior_rows = to_slot_indices(codes), hp.TARGET_ENCODING_PRIOR_ROWS
        row_slots, class_count = slots[self.row_indices], len(self.terms) // 2

        def sum_by_slot(rows: slice) -> Floats:
            sums = [
                np.bincount(row_slots[rows], term[rows], cardinality + 2) for term in self.terms
            ]
            return np.stack(sums, axis=-1)

        sums = sum_by_slot(slice(None))
        overall_rates = sums[:, :class_count].sum(0) / len(row_slots)
        class_totals, exposure_totals = np.split(sums[1:, :-1].sum(0), 2)
        base_rates = (class_totals + prior_rows * overall_rates) / (exposure_totals + prior_rows)

        def encode_sums(sums: Floats, row_fraction: float) -> Floats:
            observed, exposures = np.split(sums[:, :-1], 2, axis=1)
            log_lift = np.log((observed + prior_rows) / (exposures * base_rates + prior_rows))
            log_count = np.log1p(sums[:, -1:] / row_fraction) / hp.TARGET_ENCODING_COUNT_SCALE - 1
            return np.hstack([hp.TARGET_ENCODING_LIFT_SCALE * log_lift, log_count])

        table = encode_sums(sums, 1.0)
        sample_slots, sample_folds = slots[sample_indices], self.fold_indices[sample_indices]
        oof_values = np.empty((len(sample_indices), class_count + 1))
        for fold, rows in enumerate(self.excluded_rows):
            in_fold = np.flatnonzero(sample_folds == fold)
            fold_slots = sample_slots[in_fold]
            oof_sums = np.maximum(sums[fold_slots] - sum_by_slot(rows)[fold_slots], 0)
            oof_values[in_fold] = encode_sums(oof_sums, self.included_fraction)
        is_present = sample_slots > 0
        z_scores = _compute_z_scores(oof_values[is_present, :-1], is_class[is_present])
        noise_columns = np.flatnonzero(z_scores < hp.TARGET_ENCODING_MIN_Z_SCORE)
        table[:, noise_columns] = oof_values[:, noise_columns] = 0
        if sums[0, -1]:
            # Give missing values the highest count, so that a low one always means a rare category.
            oof_values[sample_slots == 0, -1] = table[0, -1] = table[:, -1].max()
        # Members must not extrapolate to a count below those that they were trained on.
        np.maximum(table[:, -1], oof_values[:, -1].min(), out=table[:, -1])
        return table, oof_values


def _compute_z_scores(lifts: Floats, is_class: Bools) -> Floats:
    """Return each column's Pearson correlation times the square root of the row count."""
    if not len(lifts):
        return np.zeros(lifts.shape[1])
    covariances = ((lifts - lifts.mean(axis=0)) * is_class).mean(axis=0)
    scales = np.maximum(lifts.std(axis=0) * is_class.std(axis=0), 1e-12)
    return covariances / scales * np.sqrt(len(lifts))
