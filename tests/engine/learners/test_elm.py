import numpy as np
import pytest
from sklearn.linear_model import Ridge
from synthetic_datasets import make_blobs

from rarefit.engine.learners.elm import ELM
from rarefit.engine.probabilities import sigmoid


@pytest.mark.parametrize("golden", [False, True])
@pytest.mark.parametrize("class_counts", [(2500, 40), (200, 40, 20)])
def test_elm_equals_class_weighted_ridge_regression_on_sigmoid_units(class_counts, golden):
    dataset = make_blobs(class_counts)
    x, y = dataset.x.scaled, dataset.y
    elm = ELM.with_options(hidden=30, golden=golden).fit(dataset, 0)
    activations = sigmoid(2 * (x @ elm.input_weights + elm.hidden_bias))
    targets = np.where(y[:, None] == np.arange(len(class_counts)), 1, -1)
    weights = np.where(golden & (y == 0), 0.618, 1) / dataset.class_counts[y]
    oracle = Ridge(1 / 1024, fit_intercept=False).fit(activations, targets, weights)
    outputs = oracle.predict(activations)
    margins = elm.predict_margins(x)[:, 0]
    assert margins == pytest.approx(2 * outputs[:, -margins.shape[1] :], abs=1e-6)
    assert np.array_equal(elm.predict_proba(dataset.x).argmax(axis=1), outputs.argmax(axis=1))
