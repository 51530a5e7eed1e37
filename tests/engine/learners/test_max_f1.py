from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.metrics import f1_score
from synthetic_datasets import make_blobs

from rarefit.engine.learners.max_f1 import _Network, compute_cross_entropy, compute_soft_f1_loss
from rarefit.engine.methods.spec import parse_method
from rarefit.preprocessing.dataset import Dataset


def evaluate_f1(method, train, test):
    predictor = parse_method(method).fit(train, 0).predictor
    return f1_score(test.y, predictor.predict_proba(train.x.with_values(test.x.raw))[:, 1] > 0.5)


@pytest.mark.parametrize("hidden_count", [0, 3])
@pytest.mark.parametrize("compute_loss", [compute_cross_entropy, compute_soft_f1_loss])
def test_gradient_equals_finite_differences(compute_loss, hidden_count):
    dataset, rng = make_blobs((30, 10)), np.random.default_rng(0)
    network = _Network(dataset.x.scaled, hidden_count, 0.1)
    loss_function = partial(compute_loss, dataset.y, rng.random(40))
    parameters = rng.normal(size=len(network.initialize_parameters(0)))
    expected = approx_fprime(parameters, lambda x: network.compute_objective(x, loss_function)[0])
    _, gradient = network.compute_objective(parameters, loss_function)
    assert gradient == pytest.approx(expected, abs=1e-5)


def test_f1_exceeds_logistic_regression_with_and_without_class_weights():
    train, test = make_blobs((4000, 150), gap=1.5), make_blobs((8000, 300), gap=1.5, seed=1)
    baselines = [evaluate_f1(method, train, test) for method in ("logistic", "weighted:logistic")]
    assert evaluate_f1("max-f1", train, test) > max(baselines) + 0.05


def test_hidden_layer_learns_a_circular_boundary():
    x = np.random.default_rng(0).normal(size=(600, 2))
    dataset = Dataset.from_arrays(x, (x**2).sum(axis=1) > 4)
    assert evaluate_f1("max-f1", dataset, dataset) < 0.6
    assert evaluate_f1("max-f1,hidden=6", dataset, dataset) > 0.85
