"""Select the features that explain a pilot's residuals.

A candidate is an arithmetic combination of two numbers, the roundness of one, a category's rank in
sorted order, or a value relative to a category's group.
"""

from collections.abc import Iterable
from itertools import combinations, permutations, product

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.subsample import predict_pilot_scores
from rarefit.engine.predictors.boosted_trees import assign_bins
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.group_deviations import GroupDeviations, scale_values
from rarefit.preprocessing.pairwise import CATEGORY_RANK, OPERATIONS, ROUNDNESS, PairwiseFeatures
from rarefit.runtime.parallel import make_slices

_BATCH_COLUMNS = 16  # candidates that are computed at once, to bound memory


def select_column_pairs(dataset: Dataset, seed: int) -> tuple[PairwiseFeatures | None, Ints]:
    """Return the significant arithmetic features, and the column pairs for `GroupDeviations`.

    There are none if `dataset` is multiclass, too short or too wide.
    """
    is_eligible = (
        dataset.n_classes == 2
        and len(dataset) >= hp.PAIR_MIN_ROWS
        and len(dataset.x.cardinalities) <= hp.PAIR_MAX_TABLE_WIDTH
    )
    if not is_eligible:
        return None, np.empty((0, 2), np.int64)
    operands = _select_operands(dataset)
    code_features = np.flatnonzero(dataset.x.cardinalities >= hp.PAIR_MIN_RANKED_CATEGORIES)
    triples = [(*pair, operation) for pair in combinations(operands, 2) for operation in OPERATIONS]
    triples += [(operand, operand, ROUNDNESS) for operand in operands]
    triples += [(feature, feature, CATEGORY_RANK) for feature in code_features.tolist()]
    arithmetic = PairwiseFeatures(*np.array(triples, np.int64).reshape(-1, 3).T.copy())
    group_pairs = _list_group_pairs(dataset, operands)
    if not (triples or len(group_pairs)):
        return None, group_pairs
    row_indices, scores = predict_pilot_scores(dataset, seed)
    raw = dataset.x.raw[row_indices]
    bins = [
        _bin_by_quantile(arithmetic.take(batch).transform(raw))
        for batch in make_slices(arithmetic.width, _BATCH_COLUMNS)
    ]
    if len(group_pairs):
        deviations = GroupDeviations.fit(raw, dataset.x.cardinalities, group_pairs)
        bins.append(_bin_by_quantile(deviations.transform(raw)))
    selected = _select_candidates(np.vstack(bins), dataset.y[row_indices], scores)
    is_arithmetic = selected < arithmetic.width
    return (
        arithmetic.take(selected[is_arithmetic]) if is_arithmetic.any() else None,
        group_pairs[selected[~is_arithmetic] - arithmetic.width],
    )


def _select_candidates(bins: Array, y: Ints, scores: Floats) -> Ints:
    """Greedily select the rows of `bins` that best explain the residuals of `scores`."""
    residuals, hessians = y - scores, scores * (1 - scores)
    remaining, selected = np.arange(len(bins)), list[int]()
    while len(selected) < hp.PAIR_MAX_FEATURES and len(remaining):
        z_scores = np.array([_compute_z_score(bins[i], residuals, hessians) for i in remaining])
        if z_scores.max() < hp.PAIR_MIN_Z_SCORE:
            break
        ranked = remaining[np.argsort(-z_scores, kind="stable")[: hp.PAIR_SHORTLIST_SIZE]]
        selected.append(ranked[0])
        best_bins, remaining = bins[ranked[0]], ranked[1:]
        # Take a Newton step per bin, so that a redundant candidate is not selected next.
        bin_hessians = np.bincount(best_bins, hessians) + hp.PAIR_L2_PENALTY
        steps = np.bincount(best_bins, residuals) / bin_hessians
        residuals = residuals - hessians * steps[best_bins]
    return np.array(selected, np.int64)


def _list_group_pairs(dataset: Dataset, operands: list[int]) -> Ints:
    """Return the (value, group) pairs of features in which the group explains most of the value."""
    cardinalities = dataset.x.cardinalities
    features = np.argsort(-cardinalities, kind="stable")[: hp.GROUP_MAX_FEATURES]
    features = features[cardinalities[features] >= hp.GROUP_MIN_CATEGORIES]
    sample = dataset.x.raw[:: len(dataset) // hp.GROUP_SAMPLE_ROWS + 1]

    def select_pairs(candidates: Iterable[tuple[int, int]], min_fraction: float) -> Ints:
        pairs = np.array(list(candidates), np.int64).reshape(-1, 2)
        fractions = np.array([_compute_explained_fraction(sample, cardinalities, p) for p in pairs])
        order = np.argsort(-fractions, kind="stable")[: hp.GROUP_MAX_CANDIDATES]
        return pairs[order[fractions[order] >= min_fraction]]

    return np.vstack(
        [
            select_pairs(product(operands, features), hp.GROUP_MIN_EXPLAINED_VARIANCE),
            select_pairs(permutations(features, 2), hp.GROUP_MIN_EXPLAINED_MISMATCHES),
        ]
    )


def _compute_explained_fraction(sample: Floats, cardinalities: Ints, pair: Ints) -> float:
    """Return the fraction of a value's variation that its group explains, or 0 if that is all."""
    deviations = GroupDeviations.fit(sample, cardinalities, pair[None])
    residuals = deviations.transform(sample)[:, 0]
    if not (is_present := ~np.isnan(residuals)).any():
        return 0.0
    values, residuals = sample[is_present, pair[0]], residuals[is_present]
    if cardinalities[pair[0]]:
        mode_share = np.unique(values, return_counts=True)[1].max() / len(values)
        remaining, total = residuals.mean(), 1 - mode_share
    else:
        remaining, total = residuals.var(), scale_values(values, deviations.scales).var()
    unexplained = remaining / max(total, 1e-12)
    return float(is_present.mean() * (1 - unexplained) * (unexplained > 1e-9))


def _select_operands(dataset: Dataset) -> list[int]:
    """Return the numeric features of mostly one sign that have the most distinct values."""
    sample = np.sort(dataset.x.raw[:: len(dataset) // hp.PAIR_SAMPLE_ROWS], axis=0)
    distinct_counts: Ints = np.count_nonzero(sample[1:] > sample[:-1], axis=0) + 1
    sign_fractions = (sample < 0).mean(axis=0), (sample > 0).mean(axis=0)
    is_signed = np.minimum(*sign_fractions) > hp.PAIR_MAX_OPPOSITE_SIGN_FRACTION
    distinct_counts[(dataset.x.cardinalities > 0) | is_signed] = 0
    distinct_counts[list(dataset.text_columns)] = 0
    features = np.argsort(-distinct_counts, kind="stable")[: hp.PAIR_MAX_OPERANDS]
    return sorted(features[distinct_counts[features] >= hp.PAIR_MIN_DISTINCT_VALUES].tolist())


def _bin_by_quantile(x: Floats) -> Array:
    """Return equal-frequency bin indices with shape (columns, rows). NaN goes to bin 0."""
    sample = np.sort(np.nan_to_num(x[:: len(x) // hp.PAIR_SAMPLE_ROWS + 1], nan=-np.inf), axis=0)
    bin_edges = sample[np.arange(1, hp.PAIR_BINS + 1) * len(sample) // hp.PAIR_BINS - 1].T.copy()
    bin_edges[:, -1] = np.inf
    return assign_bins(np.ascontiguousarray(x), bin_edges)


def _compute_z_score(bins: Array, residuals: Floats, hessians: Floats) -> float:
    """Return the standardized chi-square statistic of the per-bin residual sums."""
    bin_residuals, bin_hessians = np.bincount(bins, residuals), np.bincount(bins, hessians)
    chi_square = (bin_residuals**2 / (bin_hessians + hp.PAIR_L2_PENALTY)).sum()
    degrees_of_freedom = np.count_nonzero(bin_hessians > hp.PAIR_L2_PENALTY)
    return float((chi_square - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom + 1))
