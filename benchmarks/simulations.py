"""Simulate interval coverage, threshold constraints and the type I error rate of `compare`.

    python benchmarks/simulations.py [intervals|periods|demands|verdicts] [METHOD] [RUNS]

  intervals  how often a confidence interval covers the actual metric
  periods    the same for the next period of a drifting table, and how often retraining is advised
  demands    how often a minimum precision or recall holds on new rows
  verdicts   how often `compare` finds a significant difference between equivalent methods

A model's actual metrics are computed on a very large sample from the same distribution.
"""

import logging
import sys
from dataclasses import dataclass, replace

import numpy as np
from timing import print_header, print_row

from rarefit.data.schema.schema import Schema
from rarefit.engine.methods.spec import parse_method
from rarefit.errors import GateError
from rarefit.metrics.classification import compute_metrics, compute_score_metrics
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.config import TrainingConfig
from rarefit.training.threshold_config import ThresholdConfig
from rarefit.training.trainer import train_model
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.compare.leaderboard import rank_on_table
from rarefit.workflows.compare.results import MethodResult, Problem, TrialResult
from rarefit.workflows.compare.splits import SplitConfig, make_random_splits

SCHEMA = Schema.from_numeric_columns("abc", "01")
METRICS = "ap", "precision", "recall", "f1", "auc"
TEST_NEGATIVE_COUNT, TEST_POSITIVE_COUNT = 40_000, 8000


@dataclass(frozen=True)
class Scenario:
    """Two Gaussian classes in three dimensions."""

    negative_count: int
    positive_count: int
    separation: float  # between the class means on the first feature, in standard deviations
    group_size: int = 1  # the rows of a group are correlated
    day_count: int = 0  # each day has a random separation; 0 means no time column
    downsampling_factor: int = 1  # the dataset has one in this many of the negatives


@dataclass(frozen=True)
class Drift:
    """How a table changes from one period to the next."""

    rate_step: float = 0  # the standard deviation of a random walk of the base rate's logit
    separation_deviation: float = 0  # the standard deviation of each period's class separation
    rotation: float = 0  # of the direction that separates the classes, in radians per period


DRIFT_SCENARIOS = {
    "stationary": Drift(),
    "moving base rate": Drift(rate_step=0.3),
    "periods that differ": Drift(separation_deviation=0.2),
    "concept drift": Drift(rotation=0.2),
}
COVERAGE_SCENARIOS = {
    "50 positives": Scenario(1000, 50, 2),
    "300 positives": Scenario(6000, 300, 2),
    "in groups of 5": Scenario(6000, 300, 2, group_size=5),
    "over 24 days": Scenario(6000, 600, 2, day_count=24),
    "1 in 12 sampled": Scenario(72_000, 300, 2.8, downsampling_factor=12),
    "1 in 50 sampled": Scenario(300_000, 300, 3, downsampling_factor=50),
}
CONSTRAINT_SCENARIOS = {
    "60 positives": Scenario(1000, 60, 2.5),
    "300 positives": Scenario(6000, 300, 2.2),
    "in groups of 5": Scenario(6000, 300, 2.5, group_size=5),
    "1 in 12 sampled": Scenario(72_000, 300, 3.3, downsampling_factor=12),
}


def sample_dataset(rng, scenario):
    group_size, separation = scenario.group_size, scenario.separation
    negative_count = scenario.negative_count // scenario.downsampling_factor
    y = np.repeat([0, 1], [negative_count // group_size, scenario.positive_count // group_size])
    x = rng.normal(size=(len(y), 3)).repeat(group_size, axis=0)
    y, groups, times = y.repeat(group_size), None, None
    if group_size > 1:
        x = 0.9 * x + 0.436 * rng.normal(size=x.shape)  # the variance stays 1
        groups = np.arange(len(y)) // group_size
    if scenario.day_count:
        days = rng.integers(scenario.day_count, size=len(y))
        separation = rng.normal(separation, 0.4, scenario.day_count)[days]
        times = days.astype(float)
    x[:, 0] += separation * y
    return replace(Dataset.from_arrays(x, y, groups=groups), times=times)


def train_and_evaluate(method, seed, threshold_config, scenario):
    """Return the model's Estimate and its actual metrics."""
    rng, separation = np.random.default_rng(seed), scenario.separation
    training_set = TrainingSet.from_dataset(sample_dataset(rng, scenario), SCHEMA)
    class_counts = training_set.class_counts * [scenario.downsampling_factor, 1]
    config = TrainingConfig(parse_method(method), seed, threshold_config, compute_estimate=True)
    model = train_model(replace(training_set, class_counts=class_counts), config).model
    test_scenario = Scenario(
        TEST_NEGATIVE_COUNT, TEST_POSITIVE_COUNT, separation, day_count=scenario.day_count * 20
    )
    test = sample_dataset(rng, test_scenario)
    # Importance sampling: shift half of the negatives to the positive mean, where false positives
    # occur, and divide the negatives' weights by the density ratio.
    shift = np.where(test.y, 0, rng.integers(2, size=len(test)) * separation)
    x = test.x.raw + shift[:, None] * [1, 0, 0]
    density_ratio = (1 + np.exp(separation * x[:, 0] - separation**2 / 2)) / 2
    sample_weight = np.where(
        test.y,
        scenario.positive_count / TEST_POSITIVE_COUNT,
        scenario.negative_count / TEST_NEGATIVE_COUNT / density_ratio,
    )
    scores = model.pipeline.predict_proba(x)
    metrics = compute_metrics(test.y, scores, model.pipeline.predict_classes(scores), sample_weight)
    return model.metadata.estimate, metrics


def simulate_coverage(method, run_count):
    coverage_headings = [f"{metric} coverage" for metric in METRICS]
    print_header("Rows", *coverage_headings, "AP estimated", "AP actual", "Width")
    config = ThresholdConfig(optimize="f1")
    for name, scenario in COVERAGE_SCENARIOS.items():
        runs = [train_and_evaluate(method, seed, config, scenario) for seed in range(run_count)]
        bounds = np.array([[estimate.intervals[key] for key in METRICS] for estimate, _ in runs])
        actual = np.array([[metrics[key] for key in METRICS] for _, metrics in runs])
        coverage = ((bounds[..., 0] <= actual) & (actual <= bounds[..., 1])).mean(axis=0)
        estimated_ap = np.mean([estimate.metrics["ap"] for estimate, _ in runs])
        ap_summary = estimated_ap, actual[:, 0].mean(), np.diff(bounds[:, 0]).mean()
        print_row(name, *map("{:.0%}".format, coverage), *map("{:.3f}".format, ap_summary))


def sample_periods(rng, drift):
    """Return nine periods of 1,000 rows, with about 5% positives."""
    times = np.sort(rng.uniform(0, 9, 9000))
    periods = times.astype(int)
    logits = -3 + rng.normal(0, drift.rate_step, 9).cumsum()[periods]
    y = rng.random(len(times)) < 1 / (1 + np.exp(-logits))
    separation = rng.normal(1.7, drift.separation_deviation, 9)[periods] * y
    x, angles = rng.normal(size=(len(y), 3)), drift.rotation * times
    x[:, :2] += separation[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return replace(Dataset.from_arrays(x, y), times=times)


def simulate_next_period(method, run_count):
    """Train on six periods, and evaluate on the next three."""
    names = "ap", "auc", "lift"
    print_header("Table", *(f"{name} coverage" for name in names), "AP width", "Retraining advised")
    for title, drift in DRIFT_SCENARIOS.items():
        runs = []
        for seed in range(run_count):
            dataset = sample_periods(np.random.default_rng(seed), drift)
            train, test = (dataset.take(mask) for mask in (dataset.times < 6, dataset.times >= 6))
            config = TrainingConfig(parse_method(method), seed, compute_estimate=True)
            model = train_model(TrainingSet.from_dataset(train, SCHEMA), config).model
            actual = compute_score_metrics(test.y, model.pipeline.predict_proba(test.x.raw))
            actual["lift"] = actual["ap"] / test.y.mean()
            intervals, decay = model.metadata.estimate.intervals, model.metadata.estimate.decay
            is_covered = [
                intervals[name][0] <= actual[name] <= intervals[name][1] for name in names
            ]
            runs.append([*is_covered, np.ptp(intervals["ap"]), decay is not None])
        *coverage, width, advice_rate = np.mean(runs, axis=0)
        print_row(title, *map("{:.0%}".format, coverage), f"{width:.3f}", f"{advice_rate:.0%}")


def simulate_constraints(method, run_count):
    print_header("Constraint", "Rows", "Rejected", "Satisfied, of the rest", "Mean")
    for metric, minimum in ("precision", 0.7), ("recall", 0.8):
        config = ThresholdConfig(**{f"min_{metric}": minimum})
        for name, scenario in CONSTRAINT_SCENARIOS.items():
            actual = []
            for seed in range(run_count):
                try:
                    _, metrics = train_and_evaluate(method, seed, config, scenario)
                except GateError:
                    continue
                actual.append(metrics[metric])
            cells = f"{np.mean(np.array(actual) >= minimum):.0%}", f"{np.mean(actual):.3f}"
            print_row(f"{metric} {minimum}", name, run_count - len(actual), *cells)


def generate_noisy_trials(problem, rng):
    """Yield a TrialResult per split, whose log odds are the first feature plus Gaussian noise."""
    for split in problem.splits:
        x, y = problem.dataset.x.raw[split.test, 0], problem.dataset.y[split.test]
        score = 1 / (1 + np.exp(2 - x - rng.normal(0, 0.5, len(x))))
        scores, predicted = np.column_stack([1 - score, score]), (score > 0.5).astype(int)
        yield TrialResult(compute_metrics(y, scores, predicted), 0, scores, predicted)


def simulate_type_i_errors(_method, run_count):
    """Rank nine methods that add independent noise to the same score, so that none is better."""
    print_header("Splits", "Runs with a significant difference")
    for name, config in ("5 folds", SplitConfig()), ("a holdout", SplitConfig(holdout=0.3)):
        error_count = 0
        for seed in range(run_count):
            rng = np.random.default_rng(seed)
            dataset = sample_dataset(rng, Scenario(900, 100, 2))
            splits, protocol = make_random_splits("", dataset, config, seed)
            training_set = TrainingSet.from_dataset(dataset, SCHEMA)
            problem = Problem("", training_set, dataset, splits, protocol)
            results = [
                MethodResult(problem, str(index), list(generate_noisy_trials(problem, rng)))
                for index in range(9)
            ]
            tests = rank_on_table(results, "ap").pairwise_tests
            error_count += any(test.is_significant for test in tests.values())
        print_row(name, f"{error_count / run_count:.1%}")


SIMULATIONS = {
    "intervals": simulate_coverage,
    "periods": simulate_next_period,
    "demands": simulate_constraints,
    "verdicts": simulate_type_i_errors,
}


def main():
    logging.disable(logging.WARNING)
    arguments, defaults = sys.argv[1:], ["", "none:logistic", "200"]
    selected_name, method, run_count = arguments + defaults[len(arguments) :]
    for name, simulate in SIMULATIONS.items():
        if selected_name in ("", name):
            simulate(method, int(run_count))


if __name__ == "__main__":
    main()
