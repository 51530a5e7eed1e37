"""The weighted extreme learning machine (Zong, Huang and Chen 2013).

1. Draw a random hidden layer of sigmoid units, with activations H.
2. Weight the rows (W) so that every class has the same total weight.
3. Solve the ridge regression (I / c + H'WH) beta = H'WT for targets T of +1 and -1.

The predictor stores tanh units, using sigmoid(z) = (1 + tanh(z / 2)) / 2.
"""

import numpy as np

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.predictors.perceptron import PerceptronPredictor, compute_hidden_layer
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices

_ROWS_PER_BLOCK = 2048
_GOLDEN_RATIO = 0.618  # the paper's second weighting scheme: the weight of a majority class


def fit_elm(
    dataset: Dataset, seed: int, *, hidden: int, c: float, golden: bool
) -> PerceptronPredictor:
    x, y, rng = dataset.x.scaled, dataset.y, np.random.default_rng(seed)
    input_weights = rng.uniform(-1, 1, (x.shape[1], hidden)) / np.sqrt(x.shape[1]) / 2
    hidden_bias = rng.uniform(-1, 1, hidden) / 2

    class_totals = np.bincount(y, dataset.weights, dataset.n_classes)
    is_majority = class_totals > class_totals[class_totals > 0].mean()
    class_weights = np.where(golden & is_majority, _GOLDEN_RATIO, 1.0)
    weights = class_weights[y] / class_totals[y] * dataset.sample_weight

    output_labels = np.arange(dataset.n_classes) if dataset.n_classes > 2 else np.array([1])
    gram, moments = np.eye(hidden) / c, np.zeros((hidden, len(output_labels)))
    for rows in make_slices(len(dataset), _ROWS_PER_BLOCK):
        sqrt_weights = np.sqrt(weights[rows, None])
        activations = compute_hidden_layer(x[rows], input_weights, hidden_bias)
        activations += 1
        activations *= sqrt_weights / 2
        targets = np.where(y[rows, None] == output_labels, sqrt_weights, -sqrt_weights)
        gram += activations.T @ activations
        moments += activations.T @ targets
    # The margin is twice the regression's output, which cancels the 1/2 in (1 + tanh) / 2.
    output_weights = np.asarray(np.linalg.solve(gram, moments), float)
    bias = output_weights.sum(axis=0)[None]
    return PerceptronPredictor(bias, input_weights, hidden_bias, output_weights)


ELM = Learner(
    name="elm",
    summary="A weighted extreme learning machine: a random hidden layer, and an output layer "
    "solved in closed form with balanced class weights.",
    use_case="For a smooth, non-linear boundary that fits faster than svm.",
    citation="Zong, Huang and Chen 2013",
    options=(
        Hyperparameter("hidden", 200, "Number of hidden units.", 1, 5000),
        Hyperparameter("c", 1024.0, "Inverse strength of the L2 penalty.", 1e-9, 1e9),
        Hyperparameter(
            "golden", False, "Whether classes above the mean size get weight 0.618, not 1."
        ),
    ),
    function=fit_elm,
    cost_model=lambda workload, hidden, **_: (
        workload.row_count * hidden * (1e-8 + 5e-11 * (hidden + workload.column_count))
    ),
)
