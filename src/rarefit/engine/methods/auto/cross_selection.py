"""Unsupervised selection of the feature crosses for `auto`'s linear models."""

from itertools import combinations

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.preprocessing.crosses import CrossHasher, build_cross_hasher, choose_unseen_substitutes
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.hashing import MIN_HASH_BITS


def select_crosses(dataset: Dataset, fold_indices: Ints) -> list[CrossHasher]:
    """Return a hasher for the crosses with the highest-cardinality feature, and one for the rest.

    That feature often identifies a different entity (a product) from the others (a buyer).
    """
    features = _rank_discrete_features(dataset)
    crosses: list[tuple[int, ...]] = []  # of indices into `features`
    for order, max_features in enumerate(hp.CROSS_MAX_FEATURES_BY_ORDER, 1):
        crosses += combinations(range(min(len(features), max_features)), order)
    crosses = crosses[: hp.CROSS_MAX_TOKENS // len(dataset)]
    if not crosses:
        return []
    sample, top_features = (
        _take_strided_sample(dataset),
        features[: hp.CROSS_MAX_FEATURES_BY_ORDER[-1]],
    )
    highest_cardinality_index = np.argmax(
        [len(np.unique(sample[:, feature])) for feature in top_features]
    )
    groups = (
        [cross for cross in crosses if highest_cardinality_index in cross],
        [cross for cross in crosses if highest_cardinality_index not in cross],
    )
    unseen_codes = choose_unseen_substitutes(dataset.x, features, fold_indices)
    return [
        build_cross_hasher(
            features, group, _choose_hash_bits(len(dataset) * len(group)), unseen_codes
        )
        for group in groups
        if group
    ]


def select_count_encoded_columns(dataset: Dataset) -> list[int]:
    """Return the features whose pairs are count-encoded, or [] if there is no pair."""
    features = _rank_discrete_features(dataset)[: hp.CROSS_MAX_COUNT_ENCODED_FEATURES]
    return features if len(features) > 1 else []


def _rank_discrete_features(dataset: Dataset) -> list[int]:
    """Return categorical and code-like integer features, by descending entropy.

    A feature that maps one-to-one to a higher-ranked one is omitted.
    """
    sample, candidates = _take_strided_sample(dataset), []
    for feature, cardinality in enumerate(dataset.x.cardinalities.tolist()):
        values, codes, counts = np.unique(
            sample[:, feature], return_inverse=True, return_counts=True
        )
        is_discrete = cardinality or (
            feature not in dataset.text_columns and _is_integer_categorical(values, len(sample))
        )
        if is_discrete and len(values) > 1:
            frequencies = counts / len(sample)
            entropy = -(frequencies * np.log(frequencies)).sum()
            has_bonus = cardinality > 0 and entropy > hp.CROSS_BONUS_MIN_ENTROPY
            candidates.append((entropy + hp.CROSS_CATEGORICAL_BONUS * has_bonus, feature, codes))
    candidates.sort(key=lambda candidate: -candidate[0])
    codes_by_feature: dict[int, Array] = {}
    for _, feature, codes in candidates[: hp.CROSS_MAX_CANDIDATES]:
        if not any(_is_one_to_one(codes, other) for other in codes_by_feature.values()):
            codes_by_feature[feature] = codes
    return list(codes_by_feature)[: hp.CROSS_MAX_FEATURES_BY_ORDER[0]]


def _is_one_to_one(codes: Array, other_codes: Array) -> bool:
    size = codes.max() + 1
    return other_codes.max() + 1 == size and len(np.unique(other_codes * size + codes)) == size


def _is_integer_categorical(distinct_values: Floats, row_count: int) -> bool:
    """Check that the values are integers and repeat often."""
    is_repetitive = len(distinct_values) * hp.CROSS_MIN_ROWS_PER_VALUE <= row_count
    return is_repetitive and not (distinct_values % 1 > 0).any()


def _take_strided_sample(dataset: Dataset) -> Floats:
    return dataset.x.raw[:: len(dataset) // hp.CROSS_SAMPLE_ROWS + 1]


def _choose_hash_bits(token_count: int) -> int:
    return int(np.clip(token_count.bit_length(), MIN_HASH_BITS, hp.CROSS_MAX_HASH_BITS))
