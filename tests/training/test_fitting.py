import logging

import numpy as np
import pytest
from synthetic_datasets import make_blobs

from rarefit.engine.methods.spec import parse_method
from rarefit.errors import GateError, UsageError
from rarefit.metrics.classification import compute_metrics
from rarefit.preprocessing.dataset import Dataset
from rarefit.training.config import apply_method_defaults
from rarefit.training.estimate import compute_estimate, cross_predict_classes
from rarefit.training.fitting import fit_pipeline, warn_if_slow
from rarefit.training.threshold_config import ThresholdConfig

pytestmark = pytest.mark.slow

FAST_METHOD = "rdpvr,subsets=40"


def fit_dataset(method, dataset, seed=0, input_counts=None, **threshold_options):
    method_spec = parse_method(method)
    config = apply_method_defaults(ThresholdConfig(**threshold_options), method_spec)
    return fit_pipeline(method_spec, dataset, seed, config, input_counts)


def fit_blobs(method=FAST_METHOD, class_counts=(5700, 300), **threshold_options):
    return fit_dataset(method, make_blobs(class_counts), **threshold_options).pipeline


def evaluate_pipeline(pipeline, class_counts=(19_000, 1000), gap=2.0):
    """Return the metrics on new rows, with the mean positive score as "mean_score"."""
    test = make_blobs(class_counts, gap=gap, seed=999)
    scores = pipeline.predict_proba(test.x.raw)
    metrics = compute_metrics(test.y, scores, pipeline.predict_classes(scores))
    return metrics | {"mean_score": scores[:, 1].mean()}


def test_calibration_lowers_vote_shares_to_the_base_rate():
    uncalibrated = evaluate_pipeline(fit_blobs())
    calibrated = evaluate_pipeline(fit_blobs(calibrate=True))
    assert uncalibrated["mean_score"] > 0.15
    assert calibrated["mean_score"] == pytest.approx(0.05, abs=0.008)
    assert calibrated["brier"] < uncalibrated["brier"] / 2
    assert calibrated["auc"] == pytest.approx(uncalibrated["auc"])


@pytest.mark.parametrize("method", [FAST_METHOD, "auto"])
def test_calibration_corrects_for_a_sampled_majority(method):
    pipeline = fit_blobs(method, (1140, 300), input_counts=np.array([5700, 300]), calibrate=True)
    assert evaluate_pipeline(pipeline)["mean_score"] == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("method", [FAST_METHOD, "logistic", "auto"])
def test_min_recall_and_min_precision_hold_on_new_rows(method):
    recall = evaluate_pipeline(fit_blobs(method, min_recall=0.9))["recall"]
    assert recall == pytest.approx(0.9, abs=0.05)
    precision = evaluate_pipeline(fit_blobs(method, min_precision=0.5))["precision"]
    assert precision == pytest.approx(0.5, abs=0.1)


def test_each_objective_is_best_on_its_own_metric():
    f1_tuned = evaluate_pipeline(fit_blobs(optimize="f1"))
    gmean_tuned = evaluate_pipeline(fit_blobs(optimize="gmean"))
    assert f1_tuned["f1"] > gmean_tuned["f1"] + 0.05
    assert gmean_tuned["gmean"] > f1_tuned["gmean"] + 0.05


def test_cost_threshold_is_near_the_bayes_threshold():
    pipeline = fit_blobs("logistic", (38_000, 2000), cost="9:1", calibrate=True)
    assert pipeline.decision.threshold == pytest.approx(0.1, abs=0.04)


def test_unattainable_minimums_report_the_nearest_operating_point():
    with pytest.raises(GateError, match=r"nearest is a precision of 0\.\d+, at a recall of 0\.9"):
        fit_blobs(min_recall=0.95, min_precision=0.95)


def test_few_chance_true_positives_do_not_meet_min_precision():
    for seed in range(5):
        with pytest.raises(GateError):
            fit_dataset("logistic", make_blobs((300, 100), gap=0, seed=seed), min_precision=0.9)


@pytest.mark.parametrize(
    "options",
    [
        {"optimize": "auc"},
        {"cost": "10"},
        {"cost": "0:1"},
        {"min_recall": 90},
        {"optimize": "f1", "cost": "1:1"},
    ],
)
def test_invalid_threshold_options_raise(options):
    with pytest.raises(UsageError):
        ThresholdConfig(**options)


@pytest.mark.parametrize("method", [FAST_METHOD, "auto"])
def test_estimate_is_not_optimistic(method):
    biases, is_covered = [], []
    for seed in range(12):
        dataset = make_blobs((380, 40), gap=1.3, seed=seed)
        fitted = fit_dataset(method, dataset, seed, optimize="f1")
        predictions, tie_order = fitted.validation_predictions, dataset.classes_by_rarity
        predicted = cross_predict_classes(predictions, fitted.threshold_config, tie_order, seed)
        estimate = compute_estimate(predictions, predicted)
        actual = evaluate_pipeline(fitted.pipeline, (3800, 400), gap=1.3)
        biases.append([estimate.metrics[name] - actual[name] for name in ("ap", "f1")])
        for name, (low, high) in estimate.intervals.items():
            is_covered.append(low <= actual[name] <= high)
    assert np.mean(biases, axis=0).max() < 0.04
    assert np.mean(is_covered) > 0.75


@pytest.mark.parametrize("method", [FAST_METHOD, "auto"])
def test_groups_prevent_leakage_between_rows_of_one_person(method):
    noise, person_ids = make_blobs((120, 30), gap=0), np.arange(150).repeat(4)

    def estimate_ap(groups):
        dataset = Dataset.from_arrays(noise.x.raw[person_ids], noise.y[person_ids], groups=groups)
        fitted = fit_pipeline(parse_method(method), dataset, 0, compute_estimate=True)
        return fitted.validation_predictions.ap

    assert estimate_ap(person_ids) < 0.35 < 0.6 < estimate_ap(None)


def test_zero_weight_rows_are_not_sampled():
    weighted = make_blobs().scale_weights(np.where(np.arange(240) < 200, 1.0, 0.0))
    actual, expected = (
        fit_dataset(FAST_METHOD, dataset).pipeline.predict_proba(weighted.x.raw)
        for dataset in (weighted, weighted.take(np.arange(200)))
    )
    assert np.array_equal(actual, expected)


def test_slow_method_warning_names_a_faster_one(caplog):
    with caplog.at_level(logging.WARNING):
        warn_if_slow(parse_method("svm"), make_blobs())
        warn_if_slow(parse_method("rdpvr"), make_blobs((400_000, 40_000)))
        assert not caplog.text
        warn_if_slow(parse_method("svm,centers=1000000"), make_blobs((400_000, 40_000)))
    assert "-m auto is faster" in caplog.text
