"""Intervals for the next period, and the decay of a model with its age."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rarefit.data.schema.history_spec import Aggregate
from rarefit.data.schema.schema import Schema
from rarefit.engine.methods.spec import parse_method
from rarefit.metrics.classification import compute_score_metrics
from rarefit.metrics.intervals import compute_auc_influence, estimate_variance
from rarefit.model_selection.splits import make_validation_splits
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.config import TrainingConfig
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.estimate import compute_estimate
from rarefit.training.next_period import Timeline, estimate_next_period
from rarefit.training.trainer import train_model
from rarefit.training.training_set import TrainingSet
from rarefit.training.warmup import postpone_validation

SCHEMA = Schema.from_numeric_columns("ab", "01")


def make_log(seed, rates=(0.1,) * 6, rotation=0.0):
    """Return ten days and 1,000 rows per rate. The signal turns by `rotation` radians a day."""
    rng = np.random.default_rng(seed)
    times = np.arange(1000 * len(rates)) / 100
    y = rng.random(len(times)) < np.repeat(rates, 1000)
    directions = np.column_stack([np.cos(rotation * times), np.sin(rotation * times)])
    x = rng.normal(size=(len(y), 2)) + 1.7 * directions * y[:, None]
    return replace(Dataset.from_arrays(x, y), times=times)


def train_logistic(dataset):
    training_set = replace(TrainingSet.from_dataset(dataset, SCHEMA), time_unit_seconds=86_400)
    config = TrainingConfig(parse_method("none:logistic"), compute_estimate=True)
    return train_model(training_set, config)


def test_intervals_cover_the_next_periods_when_the_base_rate_moves():
    is_covered = []
    for seed in range(60):
        rates = 0.08 * np.exp(np.random.default_rng(seed).normal(0, 0.25, 9).cumsum())
        log = make_log(seed, rates)
        model, test = train_logistic(log.take(log.times < 60)).model, log.take(log.times >= 60)
        actual = compute_score_metrics(test.y, model.pipeline.predict_proba(test.x.raw))
        actual["lift"] = actual["ap"] / test.y.mean()
        intervals = model.estimate_["intervals"]
        is_covered.append(
            [intervals[key][0] <= actual[key] <= intervals[key][1] for key in ("ap", "auc", "lift")]
        )
    assert np.mean(is_covered, axis=0).min() >= 0.8


def test_an_earlier_change_of_base_rate_widens_ap_but_not_auc():
    steady, moving = (
        train_logistic(make_log(0, rates)).model.estimate_["intervals"]
        for rates in ([0.1] * 6, [0.3, 0.01, 0.3, 0.1, 0.1, 0.1])
    )
    assert np.ptp(moving["ap"]) > 1.3 * np.ptp(steady["ap"])
    assert np.ptp(moving["auc"]) == pytest.approx(np.ptp(steady["auc"]), rel=0.1)


@pytest.mark.parametrize(
    ("is_recurring", "min_ratio", "max_ratio"), [(True, 1, 3), (False, 20, 200)]
)
def test_entity_effects_add_variance_only_if_the_entities_change(
    is_recurring, min_ratio, max_ratio
):
    rng, fold_indices = np.random.default_rng(0), np.arange(6000) // 2000
    groups = rng.integers(20, size=6000) + (0 if is_recurring else 20 * fold_indices)
    influence = rng.normal(size=60)[groups] + rng.normal(size=6000)
    estimate = estimate_variance(influence - influence.mean(), groups, None, fold_indices)
    assert min_ratio <= estimate.design_effect < max_ratio


def test_independent_rows_have_only_sampling_error():
    result = train_logistic(replace(make_log(0), times=None))
    expected = compute_estimate(result.fitted.validation_predictions, result.predicted).intervals
    for name, bounds in expected.items():
        assert result.model.estimate_["intervals"][name] == pytest.approx(bounds)


def test_retraining_is_advised_only_if_the_model_decays():
    decay = train_logistic(make_log(0, rotation=0.03)).model.metadata.estimate.decay
    assert decay.age == "20d" and decay.ap_loss > 0.2
    assert f"Retrain about every {decay.retraining_interval}:" in decay.format_advice("day")
    assert 5 <= int(decay.retraining_interval.removesuffix("d")) <= 10
    falling_rate = make_log(0, [0.2, 0.2, 0.2, 0.2, 0.1, 0.04])
    for log in make_log(0), falling_rate:
        assert train_logistic(log).model.estimate_["decay"] is None


def test_rows_that_validation_lacked_raise_only_the_upper_bound():
    result = train_logistic(replace(make_log(0), label_delay=20.0))
    dataset, predictions = result.timeline.dataset, result.fitted.validation_predictions
    better_scores = make_log(0).x.raw[:, [0, 0]] + dataset.y[:, None]
    before, after = (
        estimate_next_period(predictions, result.predicted, "", timeline).intervals["ap"]
        for timeline in (Timeline(dataset), Timeline(dataset, oof_scores=better_scores))
    )
    assert after[0] == before[0] and after[1] > before[1] + 0.05


@pytest.mark.parametrize(("delay", "is_postponed"), [(20.0, True), (29.0, False)])
def test_every_split_trains_on_rows_that_have_label_history(delay, is_postponed):
    first, *others = SCHEMA.columns
    label_rate = replace(first, aggregate=Aggregate("positive_rate", "card"))
    schema = replace(SCHEMA, columns=(label_rate, *others))
    log = replace(make_log(0), label_delay=delay)
    dataset = postpone_validation(TrainingSet.from_dataset(log, schema)).dataset
    first_split = make_validation_splits(dataset)[0]
    assert (log.times[first_split.train].max() > delay) == is_postponed
    assert log.times[first_split.test].min() - log.times[first_split.train].max() >= delay - 1e-3


def test_perfect_scores_have_finite_intervals():
    log = make_log(0)
    scores = np.column_stack([1 - log.y, log.y]).astype(float)
    predictions = OutOfFoldPredictions(
        scores, log.y, None, None, log.times, np.arange(len(log)), (log.times // 20).astype(int)
    )
    estimate = estimate_next_period(predictions, log.y, "", Timeline(log))
    low, high = estimate.intervals["ap"]
    assert 0.95 < low < high == pytest.approx(1)
    assert estimate.intervals["lift"][0] < 1 / log.y.mean() < estimate.intervals["lift"][1] < 15


def test_auc_influence_is_the_derivative_with_respect_to_a_log_weight():
    rng = np.random.default_rng(0)
    y, scores, weights = rng.random(40) < 0.3, rng.integers(6, size=40) / 6, rng.uniform(1, 2, 40)
    auc = roc_auc_score(y, scores, sample_weight=weights)
    expected = [
        (roc_auc_score(y, scores, sample_weight=weights * (1 + step)) - auc) / 1e-6
        for step in 1e-6 * np.eye(40)[:10]
    ]
    assert compute_auc_influence(y, scores, weights)[:10] == pytest.approx(expected, abs=1e-6)
