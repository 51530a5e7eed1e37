"""Adapt `auto` to dated rows, by how pilots of the earlier rows perform on the latest ones.

Recent rows always get more weight. Two departures from the defaults each need significant evidence,
because a single validation period is noisy:

- A period-specific feature, such as the week number in one year of rows, lets a model memorize each
  period's base rate. It is masked unless it helps to rank the latest rows.
- The weights decay faster if that predicts the latest rows better, as it does after concept drift.
"""

from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.subsample import fit_weighted_pilot, sample_rows
from rarefit.engine.optimization import blend_margins
from rarefit.engine.voters.blend import compute_row_losses, fit_blend
from rarefit.model_selection.folds import assign_quantile_periods, select_latest_rows
from rarefit.model_selection.splits import make_walk_forward_splits
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix


@dataclass(frozen=True)
class DriftAdaptation:
    """Recency weights and masked features. The default changes nothing."""

    half_life: float | None = None  # of the weights, as a fraction of the training rows
    masked_features: tuple[int, ...] = ()

    def transform(self, dataset: Dataset, train_indices: Ints) -> Dataset:
        """Scale the weights by recency among `train_indices`, and set masked features to NaN.

        No member reads a feature that is missing in all of its training rows.
        """
        if self.masked_features:
            raw = dataset.x.raw.copy()
            raw[:, self.masked_features] = np.nan
            x = FeatureMatrix(raw, dataset.x.cardinalities, texts=dataset.x.texts)
            dataset = replace(dataset, x=x)
        if self.half_life is None or dataset.times is None:
            return dataset
        train_times = np.sort(dataset.times[train_indices])
        ranks = sum(np.searchsorted(train_times, dataset.times, side) for side in ("left", "right"))
        factors = np.exp2(ranks / (2 * len(train_times) * self.half_life))
        return dataset.scale_weights(factors / factors[train_indices].mean())


def select_drift_adaptation(dataset: Dataset, seed: int) -> DriftAdaptation:
    """Choose the half-life and the masked features. An undated or short dataset gets no test."""
    if dataset.times is None:
        return DriftAdaptation()
    adaptation = DriftAdaptation(hp.RECENCY_HALF_LIFE)
    is_latest = select_latest_rows(dataset.times, hp.DRIFT_VALIDATION_FRACTION)
    splits = make_walk_forward_splits(dataset, is_latest.astype(np.int64))
    width = len(dataset.x.cardinalities) - len(dataset.text_columns)
    if not (splits and 0 < width <= hp.DRIFT_MAX_TABLE_WIDTH):
        return adaptation
    train_indices = np.flatnonzero(splits[0].train & (dataset.sample_weight > 0))
    test_indices, weights = sample_rows(
        dataset, np.flatnonzero(splits[0].test), hp.DRIFT_VALIDATION_CLASS_ROWS, seed
    )
    raw, y = dataset.x.raw[test_indices], dataset.y[test_indices]
    if len(y) - np.bincount(y).max() < hp.DRIFT_MIN_MINORITY_ROWS:
        return adaptation

    test_times = dataset.times[test_indices]
    blocks = assign_quantile_periods(test_times, test_times, hp.DRIFT_VALIDATION_BLOCKS)
    if blocks.max() < hp.DRIFT_VALIDATION_BLOCKS // 2:
        blocks = np.arange(len(y))

    def is_significantly_lower(
        losses: Floats, baseline_losses: Floats, min_gain: float = 0
    ) -> bool:
        """Test by blocks of time, since the errors of neighboring rows are correlated."""
        gains = np.bincount(blocks, baseline_losses - losses)
        noise = hp.DRIFT_MIN_Z_SCORE * np.linalg.norm(gains - gains.mean())
        return bool(gains.sum() > max(noise, min_gain * baseline_losses.sum()))

    pilot = fit_weighted_pilot(adaptation.transform(dataset, train_indices), train_indices, seed)
    losses, masked_features = _compute_losses(pilot(raw), y, weights), []
    permutation = np.random.default_rng(seed).permutation(len(raw))
    for feature in find_period_specific_features(dataset):
        permuted = raw.copy()
        permuted[:, feature] = raw[permutation, feature]
        if not is_significantly_lower(losses, _compute_losses(pilot(permuted), y, weights)):
            masked_features.append(feature)
    if len(masked_features) < raw.shape[1]:
        adaptation = replace(adaptation, masked_features=tuple(masked_features))

    short = DriftAdaptation(hp.RECENCY_SHORT_HALF_LIFE)
    short_pilot = fit_weighted_pilot(short.transform(dataset, train_indices), train_indices, seed)
    short_losses = _compute_losses(short_pilot(raw), y, weights)
    if is_significantly_lower(short_losses, losses, hp.RECENCY_MIN_RELATIVE_GAIN):
        adaptation = replace(adaptation, half_life=short.half_life)
    return adaptation


def find_period_specific_features(dataset: Dataset) -> list[int]:
    """Return the features for which rows with similar values are mostly in the same period.

    Text and target-encoded features are exempt, since cross-fitting by period discounts them.
    """
    assert dataset.times is not None
    rows = slice(None, None, len(dataset) // hp.DRIFT_SAMPLE_ROWS + 1)
    times, cardinalities = dataset.times[rows], dataset.x.cardinalities
    periods = assign_quantile_periods(times, times, hp.DRIFT_PERIOD_COUNT)
    chance_agreement = _compute_period_agreement(np.zeros_like(periods), periods)
    limit = chance_agreement + hp.DRIFT_MAX_PERIOD_AGREEMENT * (1 - chance_agreement)
    features = []
    for feature in np.flatnonzero(cardinalities <= hp.MAX_INDICATORS).tolist():
        values = dataset.x.raw[rows, feature]
        # NaN sorts last, so it gets a bin of its own.
        edges = np.sort(values)[:: len(values) // hp.DRIFT_BINS + 1]
        bins = np.searchsorted(np.unique(values if cardinalities[feature] else edges), values)
        if feature not in dataset.text_columns and _compute_period_agreement(bins, periods) > limit:
            features.append(feature)
    return features


def _compute_period_agreement(bins: Ints, periods: Ints) -> float:
    """Return the probability that another row of a row's bin is in the same period."""
    counts = np.zeros((bins.max() + 1, periods.max() + 1))
    np.add.at(counts, (bins, periods), 1)
    other_row_counts = np.maximum(counts.sum(axis=1, keepdims=True) - 1, 1)
    return float((counts * (counts - 1) / other_row_counts).sum() / len(bins))


def _compute_losses(margins: Floats, y: Ints, weights: Floats) -> Floats:
    """Return each row's weighted log loss after recalibration, so that only the ranking counts."""
    slope, bias = fit_blend(margins[None], y, weights, np.ones(1))
    return compute_row_losses(blend_margins(margins[None], slope, bias), y, weights)
