import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score, specificity_score
from scipy import stats
from sklearn import metrics as sk

from rarefit.metrics.classification import (
    compute_confusion_matrix,
    compute_metrics,
    compute_score_metrics,
)
from rarefit.metrics.names import METRICS


def make_predictions(class_count, is_weighted):
    """Return imbalanced labels, scores with ties, predicted labels and weights."""
    rng = np.random.default_rng(class_count)
    y = np.minimum(rng.geometric(0.6, 400) - 1, class_count - 1)
    votes = rng.integers(1, 6, (400, class_count)) + 2 * np.eye(class_count)[y]
    scores = votes / votes.sum(axis=1, keepdims=True)
    return y, scores, scores.argmax(axis=1), rng.integers(0, 4, 400) / 2 if is_weighted else None


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("class_count", [2, 4])
def test_metrics_equal_scikit_learn_and_imbalanced_learn(class_count, is_weighted):
    y, scores, predicted, weights = make_predictions(class_count, is_weighted)
    is_binary = class_count == 2
    weighted = {"sample_weight": weights}
    averaged = {"average": "binary" if is_binary else "macro", **weighted}
    y_true, y_score = (y, scores[:, 1]) if is_binary else (np.eye(class_count)[y], scores)
    labels = [1] if is_binary else range(class_count)
    expected = {
        "ap": sk.average_precision_score(y_true, y_score, **weighted),
        "auc": sk.roc_auc_score(y_true, y_score, **weighted),
        "f1": sk.f1_score(y, predicted, **averaged),
        "macro_f1": sk.f1_score(y, predicted, average="macro", **weighted),
        "gmean": geometric_mean_score(y, predicted, **weighted),
        "precision": sk.precision_score(y, predicted, **averaged),
        "recall": sk.recall_score(y, predicted, **averaged),
        "specificity": np.mean(
            [sk.recall_score(y != label, predicted != label, **weighted) for label in labels]
        ),
        "accuracy": sk.accuracy_score(y, predicted, **weighted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, **weighted),
        "mcc": sk.matthews_corrcoef(y, predicted, **weighted),
        "brier": sk.brier_score_loss(y, y_score, **weighted),
    }
    metrics = compute_metrics(y, scores, predicted, weights)
    assert list(metrics) == list(METRICS)
    assert metrics == pytest.approx(expected)
    assert np.allclose(
        compute_confusion_matrix(y, predicted, class_count, weights),
        sk.confusion_matrix(y, predicted, **weighted),
    )
    if not is_weighted:
        assert metrics["specificity"] == pytest.approx(specificity_score(y, predicted, **averaged))


def test_no_predicted_positives_gives_zero():
    metrics = compute_metrics(np.array([0, 0, 1]), np.tile([1.0, 0.0], (3, 1)), np.zeros(3, int))
    assert [metrics[name] for name in ("f1", "precision", "mcc", "gmean")] == [0, 0, 0, 0]
    assert (metrics["auc"], metrics["ap"]) == (0.5, pytest.approx(1 / 3))


@pytest.mark.filterwarnings("error")
def test_metric_that_needs_an_absent_class_is_nan():
    metrics = compute_metrics(np.zeros(3, int), np.tile([0.8, 0.2], (3, 1)), np.zeros(3, int))
    undefined = {name for name, value in metrics.items() if np.isnan(value)}
    assert undefined == {"ap", "auc", "recall", "gmean", "balanced_accuracy"}
    empty = np.zeros(0, int)
    assert np.isnan(list(compute_metrics(empty, np.zeros((0, 2)), empty).values())).all()


def test_absent_class_is_excluded_from_macro_averages():
    y = np.array([0, 0, 2])
    assert compute_metrics(y, np.eye(3)[y], y) == dict.fromkeys(METRICS, 1.0) | {"brier": 0.0}


def test_weighted_gini_and_ks_equal_scipy_on_repeated_rows():
    rng = np.random.default_rng(0)
    y, repeats = rng.integers(2, size=300), rng.integers(1, 4, 300)
    scores = ((rng.random(300) + 0.3 * y) / 1.3).round(2)
    actual = compute_score_metrics(y, np.column_stack([1 - scores, scores]), repeats.astype(float))
    y, scores = y.repeat(repeats), scores.repeat(repeats)
    assert actual["ks"] == pytest.approx(stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic)
    assert actual["gini"] == pytest.approx(stats.somersd(y, scores).statistic)
