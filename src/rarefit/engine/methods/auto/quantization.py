"""Convert a two-class blend to its faster, quantized form, and choose which rows exit it early."""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats, Ints, get_strided_indices
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.student_validation import compute_regret, get_output_probabilities
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.quantized.blend import QuantizedBlendPredictor, can_quantize_folds
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix


def quantize_blend(
    blend: BlendPredictor, dataset: Dataset, oof_margins: Floats, *, allow_exits: bool
) -> BlendPredictor:
    """Return a QuantizedBlendPredictor, or `blend` if that is impossible or inaccurate."""
    if dataset.n_classes > 2 or not can_quantize_folds(blend.fold_ensembles):
        return blend
    fold_count = len(blend.fold_ensembles)
    counts = np.array([n for n in hp.EXIT_FOLD_COUNTS if allow_exits and n < fold_count], np.int64)
    tolerance = min(hp.EXIT_TOLERANCE_PER_ROW * dataset.minority_count, hp.EXIT_MAX_TOLERANCE)
    quantized = QuantizedBlendPredictor(
        blend.fold_ensembles,
        blend.weights,
        blend.bias,
        blend.linear,
        exit_fold_counts=counts,
        exit_margins=choose_exit_margins(oof_margins[:, 0], counts, fold_count, tolerance),
    )
    error = _measure_rounding_error(blend, quantized, dataset, oof_margins[:, 0])
    return quantized if error <= hp.QUANTIZATION_MAX_ERROR else blend


def choose_exit_margins(
    oof_margins: Floats, exit_fold_counts: Ints, fold_count: int, tolerance: float
) -> Floats:
    """Return each stage's highest exit margin within its share of `tolerance`, and at most 0.

    `tolerance` is the allowed regret in average precision and in ROC AUC. Every fold but one has
    seen each training row, so new rows are simulated: `oof_margins` plus noise for each fold.
    """
    row_count = hp.EXIT_SIMULATED_ROWS
    true_margins = np.quantile(oof_margins, (np.arange(row_count) + 0.5) / row_count)
    noise = np.random.default_rng(0).normal(0, hp.EXIT_FOLD_DEVIATION, (fold_count, row_count))
    noise -= noise.mean(axis=0)
    scores, has_exited = true_margins, np.zeros(row_count, np.bool_)
    exit_margins = np.empty(len(exit_fold_counts))
    for stage, count in enumerate(exit_fold_counts):
        stage_margins = true_margins + noise[:count].mean(axis=0)
        low, high = 0, row_count  # a bisection on the rank of the exit margin
        while high - low > row_count // 50:
            middle = (low + high) // 2
            exits = ~has_exited & (stage_margins < true_margins[middle])
            trial_scores = np.where(exits, stage_margins, scores)
            regret = compute_regret(true_margins[:, None], trial_scores[:, None]).max()
            is_accurate = regret <= tolerance * (stage + 1) / len(exit_fold_counts)
            low, high = (middle, high) if is_accurate else (low, middle)
        exit_margins[stage] = min(true_margins[low], 0)
        exits = ~has_exited & (stage_margins < exit_margins[stage])
        scores, has_exited = np.where(exits, stage_margins, scores), has_exited | exits
    return exit_margins


def _measure_rounding_error(
    blend: BlendPredictor, quantized: BlendPredictor, dataset: Dataset, oof_margins: Floats
) -> float:
    """Return the root mean square difference of two folds' margins, weighted by uncertainty.

    It is large if trees rely on differences that are finer than the int16 grid, or beyond it.
    """
    order, count = np.argsort(-oof_margins), hp.QUANTIZATION_CHECK_ROWS
    rows = np.union1d(order[:count], order[get_strided_indices(len(order), count)])
    x = FeatureMatrix(dataset.x.raw[rows], dataset.x.cardinalities)
    expected, actual = (
        replace(predictor, fold_ensembles=blend.fold_ensembles[:2]).predict_margins(x)
        for predictor in (blend, quantized)
    )
    probabilities = get_output_probabilities(np.hstack([expected, actual]).reshape(-1, 1))
    weights = (probabilities * (1 - probabilities)).reshape(-1, 2).max(axis=1) + 1e-12
    return float(np.sqrt(np.average((actual - expected)[:, 0] ** 2, weights=weights)))
