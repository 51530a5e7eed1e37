"""Align out-of-fold scores with the final model's, so that a threshold means the same on both.

Rows that are tied under the final model get different scores from different fold models, which
may also have another scale. A threshold that is tuned on their scores can then flag none of the
rows that were estimated, or several times as many. Quantile mapping corrects that: the rows keep
their out-of-fold order, and take the distribution of the final model's scores, ties included.

That distribution is measured on training rows, where overfitting distorts it. So the mapping is
applied only on evidence that overfitting cannot produce.
"""

import math
from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools, Floats
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.metrics.intervals import compute_effective_weight
from rarefit.models.pipeline import InferencePipeline
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.training.cross_validation import OutOfFoldPredictions, PredictionsByPopulation
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.thresholds import MIN_TIE_SIZE, tune_threshold

_MAX_RECALL_SHORTFALL = 0.25  # relative; it caps the tolerance when there are few positives
_MIN_CAPACITY_RATIO = 0.85  # of the alert rate on training rows to the estimated one


def align_scores(
    predictions_by_population: PredictionsByPopulation,
    pipeline: InferencePipeline,
    x: FeatureMatrix,
    config: ThresholdConfig,
) -> PredictionsByPopulation:
    """Quantile-map the predictions under which `pipeline` would not decide as estimated.

    Their `row_indices` index `x`. Scores of more than two classes are returned unchanged. So are
    those of a pipeline with entity effects, which include each training row's own label.
    """
    if len(pipeline.decision.tie_order) != 2 or pipeline.entity_effects:
        return predictions_by_population
    aligned = dict(predictions_by_population)
    for population, predictions in predictions_by_population.items():
        final_scores = pipeline.predict_proba(x.raw[predictions.row_indices], x.texts)
        if _splits_ties(predictions, final_scores) or _contradicts_estimate(
            predictions, final_scores, pipeline, config
        ):
            mapped_scores = _map_quantiles(predictions, final_scores[:, 1])
            aligned[population] = replace(predictions, scores=to_two_class_scores(mapped_scores))
    return aligned


def _splits_ties(predictions: OutOfFoldPredictions, final_scores: Floats) -> bool:
    """Return whether the fold models divide a few large groups that the final model ties."""
    distinct_count = len(np.unique(final_scores[:, 1]))
    if distinct_count * MIN_TIE_SIZE > len(predictions.y):
        return False
    return 2 * distinct_count <= len(np.unique(predictions.scores[:, 1]))


def _contradicts_estimate(
    predictions: OutOfFoldPredictions,
    final_scores: Floats,
    pipeline: InferencePipeline,
    config: ThresholdConfig,
) -> bool:
    """Return whether the final model does worse on its training rows than estimated for new rows.

    Overfitting raises recall and lowers the false positive rate. A change in the other direction
    of more than one standard error means that the threshold does not transfer.
    """
    weights, is_positive = predictions.sample_weight, predictions.y == 1
    if config.has_row_costs or is_positive.all() or not is_positive.any():
        return False
    rule = tune_threshold(predictions, config, pipeline.decision.tie_order, strict=False)
    oof_alerts, final_alerts = rule(predictions.scores), rule(final_scores)
    alert_rate = float(np.average(oof_alerts, weights=weights))
    # Below the base rate, overfitting adds more true alerts than it removes false ones.
    if (
        config.capacity_fraction
        and alert_rate <= np.average(is_positive, weights=weights)
        and np.average(final_alerts, weights=weights) < _MIN_CAPACITY_RATIO * alert_rate
    ):
        return True

    def measure_rates(mask: Bools) -> tuple[float, float, float]:
        """Return the out-of-fold and final alert rates in `mask`, and its effective row count."""
        row_weights = weights[mask]
        return (
            float(np.average(oof_alerts[mask], weights=row_weights)),
            float(np.average(final_alerts[mask], weights=row_weights)),
            row_weights.sum() / compute_effective_weight(row_weights),
        )

    recall, final_recall, row_count = measure_rates(is_positive)
    recall = max(recall, alert_rate)
    tolerance = min(math.sqrt(recall * (1 - recall) / row_count), _MAX_RECALL_SHORTFALL * recall)
    if final_recall < recall - tolerance - 1e-12:
        return True
    fpr, final_fpr, row_count = measure_rates(~is_positive)
    return final_fpr > fpr + math.sqrt((fpr * (1 - fpr) + 1 / row_count) / row_count)


def _map_quantiles(predictions: OutOfFoldPredictions, target_scores: Floats) -> Floats:
    """Give each row the quantile of `target_scores` at its weighted out-of-fold midrank."""
    weights = predictions.sample_weight
    tie_codes = np.unique(predictions.scores[:, 1], return_inverse=True)[1]
    tie_weights = np.bincount(tie_codes, weights)
    midranks = tie_weights.cumsum() - tie_weights / 2
    order = np.argsort(target_scores)
    indices = np.searchsorted(weights[order].cumsum(), midranks)
    return target_scores[order[np.minimum(indices, len(order) - 1)]][tie_codes]
