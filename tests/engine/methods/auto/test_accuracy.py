"""Regression tests of `auto`'s accuracy, on datasets with known true probabilities."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import rarefit

pytestmark = pytest.mark.slow

TRAIN_ROWS, TEST_ROWS = 3000, 30_000


def compute_linear_logit(x, code):
    return x.sum(axis=1) - 4.5


def compute_nonlinear_logit(x, code):
    return 1.5 * x[:, 0] * x[:, 1] + 2 * np.sin(2 * x[:, 2]) - 4


def compute_step_logit(x, code):
    return 4.0 * ((x[:, 0] > 0.8) & (x[:, 1] < 0)) + 4.0 * (np.abs(x[:, 2]) < 0.1) - 4.5 + x[:, 3]


def compute_categorical_logit(x, code):
    return 2.5 * np.sin(code**2) + x[:, 0] - 4


def compute_relative_ap(compute_logit, method="auto", seed=0):
    """Return the test average precision of `method`, divided by that of the true logits."""
    rng = np.random.default_rng(0)
    x, code = (
        rng.normal(size=(TRAIN_ROWS + TEST_ROWS, 8)),
        rng.integers(80, size=TRAIN_ROWS + TEST_ROWS),
    )
    logits = compute_logit(x, code)
    labels = rng.logistic(size=len(x)) < logits
    frame = pd.DataFrame(np.exp(x / 2)).add_prefix("x").assign(shop=[f"s{value}" for value in code])
    model = rarefit.Classifier(method, random_state=seed).fit(
        frame[:TRAIN_ROWS], labels[:TRAIN_ROWS]
    )
    scores, test_labels = model.predict_proba(frame[TRAIN_ROWS:])[:, 1], labels[TRAIN_ROWS:]
    return average_precision_score(test_labels, scores) / average_precision_score(
        test_labels, logits[TRAIN_ROWS:]
    )


# Each minimum is about 0.015 below the worst of five seeds. Raise it when auto gets better.
@pytest.mark.parametrize(
    ("compute_logit", "min_ratio"),
    [
        (compute_linear_logit, 0.935),
        (compute_nonlinear_logit, 0.84),
        (compute_step_logit, 0.865),
        (compute_categorical_logit, 0.77),
    ],
)
def test_average_precision_is_close_to_bayes_optimal(compute_logit, min_ratio):
    assert compute_relative_ap(compute_logit) > min_ratio
