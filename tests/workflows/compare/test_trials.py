"""No information from a split's test rows may leak into training."""

import numpy as np
import pytest
from synthetic_datasets import make_training_set

from rarefit.engine.methods.registry import METHOD_MODULES, get_component
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers.base import resample_dataset
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.workflows.compare.results import Problem, TrialResult
from rarefit.workflows.compare.splits import SplitConfig, make_random_splits
from rarefit.workflows.compare.trials import Trial, TrialConfig, TrialContext, run_trial

pytestmark = pytest.mark.slow

# With 60 positives and 240 negatives, random scores have an AUC of 0.5 and a std of 0.042.
CHANCE_LEVEL = pytest.approx(0.5, abs=0.14)
ENSEMBLE_SIZE_OPTIONS = {"subsets", "rounds", "trees", "members"}


def make_noise_dataset():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(300, 7)), rng.integers(0, 4, 300)])
    features[rng.random(features.shape) < 0.02] = np.nan
    return Dataset.from_arrays(features, rng.permutation(300) < 60, [0] * 7 + [4])


def limit_ensemble_size(method):
    names = [option.name for option in get_component(method).options]
    size = 2 if method == "auto" else 10  # a round of auto is a whole cross-validation
    return ",".join(
        [method, *(f"{name}={size}" for name in names if name in ENSEMBLE_SIZE_OPTIONS)]
    )


def run_folds(method, dataset, folds=(0, 1), config=None):
    """Return the two-fold problem of `dataset`, and the result of `method` on each of `folds`."""
    splits, protocol = make_random_splits("noise", dataset, SplitConfig(folds=2), 0)
    problem = Problem("noise", make_training_set(dataset), dataset, splits, protocol)
    context = TrialContext((problem,), (parse_method(method),), config or TrialConfig())
    results = [run_trial(context, Trial(0, 0, fold, keep_scores=True)) for fold in folds]
    assert all(isinstance(result, TrialResult) for result in results), results
    return problem, results


@pytest.mark.parametrize("method", METHOD_MODULES)
def test_every_method_scores_at_chance_level_on_noise(method):
    _, results = run_folds(limit_ensemble_size(method), make_noise_dataset())
    for metric in "auc", "balanced_accuracy":
        assert np.mean([result.metrics[metric] for result in results]) == CHANCE_LEVEL


def test_resampling_before_the_split_departs_from_chance_level():
    spec = parse_method("smote")
    dataset = resample_dataset(spec.samplers, make_noise_dataset(), spec.learner, 0)
    _, results = run_folds("forest", dataset)
    assert np.mean([result.metrics["auc"] for result in results]) != CHANCE_LEVEL


@pytest.mark.parametrize("method", ["smote:knn", "logistic", "auto"])
def test_scores_are_independent_of_other_test_rows(method):
    dataset = make_noise_dataset()
    problem, (expected,) = run_folds(method, dataset, [0])
    features = dataset.x.raw.copy()
    features[np.flatnonzero(problem.splits[0].test)[20:], :3] += 1000
    shifted_dataset = Dataset.from_arrays(features, dataset.y, dataset.x.cardinalities)
    _, (actual,) = run_folds(method, shifted_dataset, [0])
    assert np.array_equal(actual.scores[:20], expected.scores[:20])
    assert np.array_equal(actual.predicted[:20], expected.predicted[:20])


def test_inner_splits_respect_groups():
    # A group's rows are identical and its class is unrelated to them, so only leakage can make
    # the calibrated scores vary.
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 6
    dataset = Dataset.from_arrays(rng.normal(size=(200, 3))[groups], groups % 4 == 0, groups=groups)
    config = TrialConfig(threshold_config=ThresholdConfig(calibrate=True))
    _, (result,) = run_folds("knn", dataset, [0], config)
    assert np.ptp(result.scores[:, 1]) < 0.3
