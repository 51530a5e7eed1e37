import numpy as np
from sklearn.calibration import calibration_curve

from rarefit.metrics.curves import compute_curve, compute_reliability_curve


def test_curve_counts_rows_at_or_above_each_threshold():
    curve = compute_curve(np.array([1, 0, 1, 0]), np.array([0.9, 0.5, 0.5, 0.1]))
    assert curve.thresholds.tolist() == [0.9, 0.5, 0.1]
    assert curve.tp.tolist() == [1, 2, 2]
    assert curve.fp.tolist() == [0, 1, 2]


def test_reliability_curve_equals_scikit_learn_calibration_curve():
    rng = np.random.default_rng(0)
    scores = rng.random(500)
    y = rng.random(500) < scores
    mean_scores, positive_rates, _ = compute_reliability_curve(y, scores)
    assert np.allclose((positive_rates, mean_scores), calibration_curve(y, scores, n_bins=10))
