"""Refit the intercept of a calibrator that was fitted on walk-forward scores.

Each walk-forward model learns the class rates of its own, shorter training window. Calibrating
their scores corrects that error, which the final model does not share, so the intercept does not
transfer. The slope is kept, and the intercept is refitted on cross-validated scores.
"""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Floats
from rarefit.models.postprocessing.calibration import Calibrator
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.cross_validation import OutOfFoldPredictions

_ITERATION_COUNT = 20
_MAX_ROW_COUNT = 50_000
_DRIFT_Z_SCORE = 2.0


def correct_priors(
    calibrator: Calibrator, walk_forward: OutOfFoldPredictions, dataset: Dataset, oof_scores: Floats
) -> tuple[Calibrator, Calibrator]:
    """Return the calibrators for the final model and for the `walk_forward` scores.

    `oof_scores` are cross-validated scores for every row of `dataset`. Both results have the same
    mean on the validation rows: the class rates that all of `dataset` predicts for them or, if
    the rates have drifted, the observed ones.
    """
    assert walk_forward.row_indices is not None
    weights, class_count = dataset.sample_weight, dataset.n_classes
    overall_rates = np.bincount(dataset.y, weights, class_count) / weights.sum()
    overall_calibrator = _match_rates(calibrator, oof_scores, weights, overall_rates)

    test_y, test_weights = walk_forward.y, walk_forward.sample_weight
    test_scores = oof_scores[walk_forward.row_indices]
    expected = np.average(overall_calibrator(test_scores), axis=0, weights=test_weights)
    observed = np.bincount(test_y, test_weights, class_count) / test_weights.sum()
    # The relative standard error of a subset's class rate, given that of all rows.
    counts = np.maximum(np.bincount(test_y, minlength=class_count), 1)
    errors = np.sqrt((1 - len(test_y) / len(dataset)) / counts)
    has_drifted = (np.abs(observed - expected) > _DRIFT_Z_SCORE * errors * expected).any()
    target_rates = observed if has_drifted else expected
    return (
        _match_rates(calibrator, test_scores, test_weights, target_rates),
        _match_rates(calibrator, walk_forward.scores, test_weights, target_rates),
    )


def _match_rates(
    calibrator: Calibrator, scores: Floats, weights: Floats, rates: Floats
) -> Calibrator:
    """Shift the bias until the weighted mean of the calibrated `scores` equals `rates`."""
    stride = len(scores) // _MAX_ROW_COUNT + 1
    for _ in range(_ITERATION_COUNT):
        means = np.average(calibrator(scores[::stride]), axis=0, weights=weights[::stride])
        shifts = np.log(np.where(rates > 0, rates / np.maximum(means, 1e-12), 1))
        calibrator = replace(calibrator, bias=calibrator.bias + shifts - shifts[0])
    return calibrator
