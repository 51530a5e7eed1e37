"""Fit the input features of `auto`'s members: scaling, one-hot encoding and target encoding."""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.target_encoding import TargetStatistics
from rarefit.preprocessing.categorical import (
    OneHotEncoder,
    build_indicators,
    build_lookup_encoder,
    count_categories,
    find_imputed_category,
)
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.numeric import AsinhScaler, apply_asinh
from rarefit.preprocessing.transformer import ColumnTransformer


def fit_member_features(
    dataset: Dataset,
    features: Ints,
    train_indices: Ints,
    sample_indices: Ints,
    seed: int,
    min_category_fraction: float = 0,
) -> tuple[ColumnTransformer, Floats]:
    """Fit a transformer for `features`, and return it with its output for `sample_indices`.

    `sample_indices` is a subset of `train_indices`. A high-cardinality feature is target-encoded
    and count-encoded on all of `train_indices`. The returned encodings exclude each row's own group
    and fold, to prevent target leakage. A category of such a feature also gets an indicator if it
    has at least `min_category_fraction` of the rows.
    """
    rng, cardinalities = np.random.default_rng(seed), dataset.x.cardinalities[features]
    raw = dataset.x.raw[np.ix_(sample_indices, features)]
    numeric_features, scaling = _fit_asinh_scaling(raw, np.flatnonzero(cardinalities == 0), rng)
    missing_counts = np.isnan(raw).sum(0)
    incomplete_features = np.flatnonzero(
        (missing_counts >= hp.INDICATOR_MIN_ROWS) & (missing_counts < len(raw))
    )
    target_encoded_features = features[cardinalities > hp.MAX_INDICATORS]
    indicators, width = _fit_indicators(
        raw, cardinalities, incomplete_features, min_category_fraction, len(numeric_features)
    )
    if not (width or len(target_encoded_features)):
        # Members need at least one column, even an uninformative one.
        indicators, width = (build_indicators([(0, np.nan, 0)], hp.INDICATOR_VALUE),), 1
    scaler = AsinhScaler(numeric_features, np.arange(len(numeric_features)), scaling)
    classes = dataset.classes_by_rarity[-hp.TARGET_ENCODING_MAX_CLASSES - 1 : -1]
    columns_per_feature = len(classes) + 1
    total_width = width + len(target_encoded_features) * columns_per_feature
    transformer = ColumnTransformer((scaler, *indicators), total_width)
    x = transformer.transform(raw)
    transformer = transformer.remap_inputs(features)
    if not len(target_encoded_features):
        return transformer, x

    statistics = TargetStatistics.from_dataset(dataset, train_indices, classes, rng)
    is_class = dataset.y[sample_indices, None] == classes
    encodings = [
        statistics.encode_feature(
            dataset.x.raw[:, feature], dataset.x.cardinalities[feature], sample_indices, is_class
        )
        for feature in target_encoded_features
    ]
    x[:, width:] = np.hstack([oof_values for _, oof_values in encodings])
    target_encoder = build_lookup_encoder(
        target_encoded_features.repeat(columns_per_feature),
        np.arange(width, total_width),
        [column for table, _ in encodings for column in table.T],
    )
    return replace(transformer, transformers=(*transformer.transformers, target_encoder)), x


def _fit_asinh_scaling(
    raw: Floats, features: Ints, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return the non-constant `features`, and their (median, spread, offset, scale)."""
    is_varying = np.fmax.reduce(raw, axis=0) > np.fmin.reduce(raw, axis=0)
    features = features[is_varying[features]]
    row_indices = rng.permutation(len(raw))[: hp.SCALER_SAMPLE_ROWS]
    sample = np.sort(raw[np.ix_(row_indices, features)], axis=0)
    non_missing_counts = np.count_nonzero(~np.isnan(sample), axis=0)
    quartile_indices = (non_missing_counts * np.array([[0.25], [0.5], [0.75]])).astype(np.int64)
    lower_quartile, median, upper_quartile = np.take_along_axis(sample, quartile_indices, axis=0)
    half_range = upper_quartile / 2 - lower_quartile / 2  # halved first, to avoid overflow
    for index in np.flatnonzero(~(half_range > 0)):
        # The IQR is 0 or undefined, so use the median of the nonzero absolute deviations.
        values = raw[:, features[index]]
        values = values[~np.isnan(values)]
        median[index] = np.quantile(values, 0.5, method="lower")
        half_deviations = np.abs(values[values != median[index]] / 2 - median[index] / 2)
        half_range[index] = np.quantile(half_deviations, 0.5, method="lower")
    spread = np.clip(half_range, 1e-300, 1e300) * 2 * hp.SCALER_LINEAR_IQRS
    transformed = apply_asinh(sample, median, spread)
    scale = 1 / np.maximum(transformed.std(0), hp.SCALER_MIN_STD)
    return features, np.stack([median, spread, transformed.mean(0) * scale, scale])


def _fit_indicators(
    raw: Floats,
    cardinalities: Ints,
    incomplete_features: Ints,
    min_category_fraction: float,
    first_column: int,
) -> tuple[tuple[OneHotEncoder, ...], int]:
    """Return encoders for missing values and frequent categories, and the next free column."""
    # An entry is (input feature, value, output column).
    missing_entries = [
        (feature, np.nan, column)
        for column, feature in enumerate(incomplete_features.tolist(), first_column)
    ]
    entries: list[tuple[int, float, int]] = []
    width = first_column + len(missing_entries)
    min_rows = min(hp.INDICATOR_MIN_ROWS, len(raw) // hp.INDICATOR_SMALL_TABLE_DIVISOR + 1)
    for feature in np.flatnonzero(cardinalities).tolist():
        counts = count_categories(raw[:, feature], cardinalities[feature])
        fraction = min_category_fraction if cardinalities[feature] > hp.MAX_INDICATORS else 0
        codes = _select_categories(counts, max(fraction * len(raw), min_rows))
        columns = {code: column for column, code in enumerate(codes.tolist(), width)}
        entries += [(feature, code, column) for code, column in columns.items()]
        if np.count_nonzero(counts) == 2 and len(codes):
            # Otherwise an unseen category would be encoded as the more frequent of the two.
            entries += [(feature, code, width) for code in (-1, *np.flatnonzero(counts == 0))]
        if feature in incomplete_features:
            imputed_code = find_imputed_category(counts, codes)
            if imputed_code is not None:
                entries.append((feature, np.nan, columns[imputed_code]))
        width += len(codes)
    missing_encoder = build_indicators(missing_entries, hp.INDICATOR_VALUE)
    return (missing_encoder, build_indicators(entries, hp.INDICATOR_VALUE)), width


def _select_categories(counts: Ints, min_rows: float) -> Ints:
    """Return the category codes that get an indicator. Of two, only the rarer needs one."""
    codes = np.argsort(-counts, kind="stable")[: hp.MAX_INDICATORS]
    if np.count_nonzero(counts) <= 2:
        codes = codes[1:2]
    return codes[counts[codes] >= min_rows]
