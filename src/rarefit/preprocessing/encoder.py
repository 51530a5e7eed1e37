"""The default preprocessing for learners: imputation, one-hot encoding and standardization."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rarefit.arrays import Bools, Floats, Ints
from rarefit.errors import check_stored_model
from rarefit.preprocessing.categorical import (
    build_indicators,
    build_lookup_encoder,
    count_categories,
    find_imputed_category,
)
from rarefit.preprocessing.numeric import Imputer
from rarefit.preprocessing.transformer import ColumnTransformer, ColumnwiseTransformer, Transformer
from rarefit.runtime.jit import no_alloc_kernel

# A feature with more categories gets indicators for the most frequent, and one frequency column.
MAX_ONE_HOT_COLUMNS = 48
_MEDIAN_SAMPLE_ROWS = 1001


@dataclass(frozen=True, eq=False)
class Encoder(Transformer):
    """`transform` imputes and then standardizes. Tree learners use only the first step."""

    cardinalities: Ints
    transformer: ColumnTransformer
    center: Floats  # subtracted from each output column
    scale: Floats  # multiplies each output column; 0 for a constant column
    clip_limit: float = 1e12  # keeps an outlier in new data from overflowing a squared distance

    @classmethod
    def fit(cls, raw: Floats, cardinalities: Ints) -> Self:
        is_categorical = cardinalities > 0
        center, scale, non_missing_counts = np.empty((3, len(cardinalities)))
        _count_non_missing(raw, non_missing_counts)
        medians = _compute_medians(raw, non_missing_counts, is_categorical)
        _compute_center_and_scale(raw, medians, center, scale)
        center[is_categorical], scale[is_categorical] = 0.0, 1.0

        has_missing_indicator = is_categorical & (non_missing_counts < len(raw))
        widths = np.clip(cardinalities, 1, MAX_ONE_HOT_COLUMNS + 1) + has_missing_indicator
        offsets = np.cumsum(widths) - widths
        numeric = np.flatnonzero(~is_categorical)
        transformers = (
            Imputer(numeric, offsets[numeric], medians[numeric]),
            *_fit_categorical_encoders(raw, cardinalities, offsets, has_missing_indicator),
        )
        transformer = ColumnTransformer(transformers, int(widths.sum()))
        return cls(cardinalities, transformer, center.repeat(widths), scale.repeat(widths))

    @property
    def width(self) -> int:
        return self.transformer.width

    def transform(self, raw: Floats) -> Floats:
        return self.standardize_features(self.impute_features(raw))

    def impute_features(self, raw: Floats) -> Floats:
        """Impute and one-hot encode, without scaling. Return `raw` itself if nothing changes."""
        if not self.cardinalities.any() and not (raw.size and np.isnan(raw.max())):
            return raw
        return self.transformer.transform(raw)

    def standardize_features(self, imputed: Floats) -> Floats:
        """Standardize the numeric columns of the result of `impute_features`."""
        out = imputed - self.center
        out *= self.scale
        return np.clip(out, -self.clip_limit, self.clip_limit, out=out)

    def validate(self, cardinalities: Ints) -> None:
        check_stored_model(
            np.array_equal(self.cardinalities, cardinalities),
            "Encoder.cardinalities differs from the schema's category counts",
        )
        check_stored_model(
            cardinalities.any() or self.width == len(cardinalities),
            f"Encoder.width is {self.width}; expected {len(cardinalities)}",
        )
        check_stored_model(
            self.center.shape == self.scale.shape == (self.width,),
            f"Encoder.center and scale have shapes {self.center.shape} and {self.scale.shape}; "
            f"expected ({self.width},)",
        )
        self.transformer.validate(cardinalities)
        fill_values = self.impute_features(np.full((1, len(cardinalities)), np.nan))[0]
        check_stored_model(
            np.isfinite([fill_values, self.center, self.scale]).all(),
            "Encoder has a fill value, center or scale that is not finite",
        )


def _compute_medians(raw: Floats, non_missing_counts: Floats, is_categorical: Bools) -> Floats:
    """Return each numeric column's median, which is exact if the column has missing values.

    A complete column needs its median only to impute future rows, so a sample suffices.
    """
    medians = np.zeros(len(is_categorical))
    if len(raw):
        sample = np.sort(raw[:: len(raw) // _MEDIAN_SAMPLE_ROWS + 1], axis=0)
        medians = sample[(len(sample) - 1) // 2] / 2 + sample[len(sample) // 2] / 2
    for feature in np.flatnonzero((non_missing_counts < len(raw)) & ~is_categorical):
        values = raw[:, feature]
        values = values[~np.isnan(values)]
        medians[feature] = np.median(values) if len(values) else 0.0
    return medians


def _fit_categorical_encoders(
    raw: Floats, cardinalities: Ints, offsets: Ints, has_missing: Bools
) -> tuple[ColumnwiseTransformer, ...]:
    """Fit the encoders of the categorical features, whose output columns start at `offsets`.

    An unseen category sets no indicator and has frequency 0. A feature that `has_missing` values
    ends with an indicator for them. In any other feature, a missing value counts as the mode.
    """
    if not cardinalities.any():
        return ()
    category_entries: list[tuple[int, float, int]] = []
    missing_entries, frequency_tables = [], []
    for feature in np.flatnonzero(cardinalities).tolist():
        counts = count_categories(raw[:, feature], cardinalities[feature])
        offset = int(offsets[feature])
        one_hot_codes = np.sort(np.argsort(-counts, kind="stable")[:MAX_ONE_HOT_COLUMNS])
        category_entries += [
            (feature, code, offset + index) for index, code in enumerate(one_hot_codes.tolist())
        ]
        if has_missing[feature]:
            imputed_code = find_imputed_category(counts, one_hot_codes)
            missing_column = offset + min(len(counts), MAX_ONE_HOT_COLUMNS + 1)
            missing_entries.append((feature, np.nan, missing_column))
        else:
            imputed_code = int(counts.argmax())
        if imputed_code is not None:
            imputed_column = offset + int(np.searchsorted(one_hot_codes, imputed_code))
            category_entries.append((feature, np.nan, imputed_column))
        if len(counts) > MAX_ONE_HOT_COLUMNS:
            frequency_tables.append(np.append([counts.max(), 0], counts) / max(len(raw), 1))
    high_cardinality = np.flatnonzero(cardinalities > MAX_ONE_HOT_COLUMNS)
    frequency_columns = offsets[high_cardinality] + MAX_ONE_HOT_COLUMNS
    return (
        build_indicators(category_entries, 1.0),
        build_lookup_encoder(high_cardinality, frequency_columns, frequency_tables),
        build_indicators(missing_entries, 1.0),
    )


@no_alloc_kernel
def _count_non_missing(raw: Floats, counts: Floats) -> None:
    for feature in range(len(counts)):
        counts[feature] = 0.0
    for row in range(len(raw)):
        for feature in range(len(counts)):
            counts[feature] += raw[row, feature] == raw[row, feature]


@no_alloc_kernel
def _compute_center_and_scale(raw: Floats, medians: Floats, center: Floats, scale: Floats) -> None:
    """Write each imputed column's mean to `center`, and 1 / its standard deviation to `scale`.

    The sums are taken about the median, for numerical stability.
    """
    row_count, feature_count = raw.shape
    for feature in range(feature_count):
        center[feature] = scale[feature] = 0.0
    for row in range(row_count):
        for feature in range(feature_count):
            deviation = raw[row, feature] - medians[feature]
            deviation = deviation if deviation == deviation else 0.0
            center[feature] += deviation
            scale[feature] += deviation * deviation
    for feature in range(feature_count):
        mean = center[feature] / row_count if row_count else 0.0
        variance = scale[feature] / row_count - mean * mean
        center[feature] = medians[feature] + mean if abs(mean) < np.inf else 0.0
        scale[feature] = variance**-0.5 if variance > 0 else 0.0
