import numpy as np

from rarefit.engine.probabilities import to_two_class_scores
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.thresholds import tune_threshold


def test_calibrated_scores_stabilize_a_threshold_with_few_positives():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.3, 3, 300)
    scores = to_two_class_scores(probabilities)
    samples = [
        OutOfFoldPredictions(scores, (rng.random(300) < probabilities) * 1) for _ in range(40)
    ]

    def compute_expected_f1(calibrate):
        config = ThresholdConfig(optimize="f1", calibrate=calibrate)
        rules = [tune_threshold(sample, config, np.arange(2)) for sample in samples]
        predicted = np.array([rule(scores) for rule in rules])
        return np.mean(2 * predicted @ probabilities / (predicted.sum(1) + probabilities.sum()))

    assert compute_expected_f1(calibrate=True) > compute_expected_f1(calibrate=False) + 0.01
