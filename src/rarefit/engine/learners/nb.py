"""Naive Bayes (John and Langley 1995): Gaussian numeric features, and categorical frequencies.

A Gaussian log-likelihood is linear in x and x², so the result is a linear predictor on both.

Departures:
- Each class's variance has a floor. Otherwise a column that is constant in one class by chance
  would dominate all the other columns.
- Laplace smoothing is proportional to the class sizes (see `_compute_log_frequencies`).
"""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import SQUASH_OPTION, Learner
from rarefit.engine.learners.linear import ABSENT_CLASS_BIAS
from rarefit.engine.predictors.margin import CategoricalLinearPredictor, LinearPredictor
from rarefit.preprocessing.categorical import compute_slot_offsets, compute_slots
from rarefit.preprocessing.dataset import Dataset


def fit_naive_bayes(
    dataset: Dataset, seed: int, *, smoothing: float, floor: float, **_: bool
) -> LinearPredictor:
    x, y, width = dataset.x.scaled, dataset.y, dataset.x.encoder.width
    weights = dataset.sample_weight / dataset.sample_weight.mean()
    class_totals = np.bincount(y, weights, dataset.n_classes)
    present_labels = np.flatnonzero(class_totals)

    means, variances = np.zeros((2, dataset.n_classes, width))
    for label in present_labels:
        class_rows, row_fractions = x[y == label], weights[y == label] / class_totals[label]
        means[label] = row_fractions @ class_rows
        class_rows -= means[label]
        variances[label] = row_fractions @ np.square(class_rows, out=class_rows)
    min_variances = floor * variances.max(axis=0)

    # A column that is constant in training is ignored, whatever its values at prediction time.
    is_numeric = dataset.x.cardinalities[dataset.x.encoder.transformer.source_indices] == 0
    is_used = (x.min(axis=0) < x.max(axis=0)) & is_numeric
    coefficients = np.zeros((dataset.n_classes, 2 * width))  # of x, then of x²
    bias = np.full(dataset.n_classes, ABSENT_CLASS_BIAS)
    for label in present_labels:
        mean, variance = means[label], np.maximum(variances[label], min_variances) + smoothing
        coefficients[label] = np.concatenate([mean / variance * is_used, -0.5 / variance * is_used])
        log_normalizers = 0.5 * (np.log(variance) + mean**2 / variance)
        bias[label] = np.log(class_totals[label]) - log_normalizers @ is_used
    gaussian_terms = _convert_to_margins(bias)[None], _convert_to_margins(coefficients)[None]

    categorical_indices = np.flatnonzero(dataset.x.cardinalities)
    if not len(categorical_indices):
        return LinearPredictor(*gaussian_terms)
    log_frequencies = _compute_log_frequencies(dataset, weights, categorical_indices)
    category_weights = _convert_to_margins(log_frequencies).T[:, None].copy()
    return CategoricalLinearPredictor(*gaussian_terms, categorical_indices, category_weights)


def _compute_log_frequencies(dataset: Dataset, weights: Floats, feature_indices: Ints) -> Floats:
    """Return log P(category | class) up to a constant, as classes x slots.

    A feature has one slot for its missing values, then one per category.

    Laplace smoothing adds one pseudo-count per class. Here the pseudo-counts are divided in
    proportion to the class sizes, because otherwise every rare category would be evidence for the
    minority class. A category's pseudo-counts use the sizes among non-missing rows, so that a rare
    or unseen category does not inherit part of the risk of a missing value.
    """
    x, class_count = dataset.x, dataset.n_classes
    slot_offsets = compute_slot_offsets(x.cardinalities[feature_indices])
    slot_count, missing_slots = slot_offsets[-1], slot_offsets[:-1]
    slots = compute_slots(x.raw, x.cardinalities, feature_indices)
    flat_indices = (dataset.y[:, None] * slot_count + slots).ravel()
    counts = np.bincount(
        flat_indices, weights.repeat(len(feature_indices)), class_count * slot_count
    ).reshape(class_count, slot_count)

    class_totals = np.bincount(dataset.y, weights, class_count)[:, None]
    missing_counts = counts[:, missing_slots]
    observed_rate = np.maximum(1 - missing_counts.sum(axis=0) / class_totals.sum(), 1e-9)
    observed_counts = np.maximum(class_totals - missing_counts, 0)
    class_observed_rates = (observed_counts + observed_rate) / (class_totals + 1)
    prior = np.repeat(class_observed_rates / observed_rate, np.diff(slot_offsets), axis=1)
    prior[:, missing_slots] = 1.0
    return np.log(counts / np.maximum(class_totals, 1e-300) + prior * class_count / len(dataset))


def _convert_to_margins(class_terms: Floats) -> Floats:
    """Reduce two classes' terms (axis 0) to their difference. Leave more classes unchanged."""
    return class_terms[1:] - class_terms[0] if len(class_terms) == 2 else class_terms


NB = Learner(
    name="nb",
    summary="Naive Bayes: treats the columns as independent within each class, with Gaussians for "
    "numeric columns and frequencies for categorical ones.",
    use_case="As a fast baseline.",
    citation="John and Langley 1995",
    options=(
        Hyperparameter("smoothing", 1e-9, "Added to every standardized variance.", 1e-12, 1e3),
        Hyperparameter(
            "floor", 0.01, "Minimum variance of a class, as a fraction of the largest.", 0, 1
        ),
        SQUASH_OPTION,
    ),
    function=fit_naive_bayes,
    cost_model=lambda workload, **_: 1e-4 + 2e-8 * workload.row_count * workload.column_count,
)
