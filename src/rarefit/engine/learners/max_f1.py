"""Direct optimization of F1 (Zhou et al. 2023), reconstructed from an outline.

The paper specifies neither the model nor the loss. This implementation:
1. fits a linear model, or a network with one hidden layer, by class-balanced cross-entropy;
2. continues from that solution on the soft F1 loss of Pastor-Pellicer et al. (2013).

Step 1 provides the starting point because the soft F1 loss is not convex.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import ONE_VS_REST, Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.predictors.margin import LinearPredictor, MarginPredictor
from rarefit.engine.predictors.perceptron import PerceptronPredictor, compute_hidden_layer
from rarefit.engine.probabilities import sigmoid
from rarefit.preprocessing.dataset import Dataset

# Maps the rows' margins to the loss and its gradient with respect to each margin.
LossFunction = Callable[[Floats], tuple[float, Floats]]


def fit_max_f1(
    dataset: Dataset, seed: int, *, hidden: int, penalty: float, iterations: int
) -> MarginPredictor:
    from scipy.optimize import minimize

    network = _Network(dataset.x.scaled, hidden, penalty)
    y, weights = dataset.y, dataset.sample_weight
    balanced_weights = weights / np.bincount(y, weights)[y]
    parameters = network.initialize_parameters(seed)
    for loss_function in (
        partial(compute_cross_entropy, y, balanced_weights),
        partial(compute_soft_f1_loss, y, weights),
    ):
        parameters = minimize(
            network.compute_objective,
            parameters,
            args=(loss_function,),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": iterations},
        ).x
    return network.build_predictor(parameters)


def compute_cross_entropy(y: Ints, weights: Floats, margins: Floats) -> tuple[float, Floats]:
    """Return the weighted mean log loss, and its gradient with respect to `margins`."""
    normalized_weights = weights / weights.sum()
    loss = normalized_weights @ (np.logaddexp(0, margins) - y * margins)
    return float(loss), normalized_weights * (sigmoid(margins) - y)


def compute_soft_f1_loss(y: Ints, weights: Floats, margins: Floats) -> tuple[float, Floats]:
    """Return 1 - F1 with probabilities in place of predicted labels, and its gradient."""
    probabilities = sigmoid(margins)
    denominator = weights @ (probabilities + y)
    f1 = 2 * (weights @ (probabilities * y)) / denominator
    gradient = weights * (f1 - 2 * y) / denominator * probabilities * (1 - probabilities)
    return float(1 - f1), gradient


@dataclass(frozen=True)
class _Network:
    """A network with one tanh layer on the inputs `x`, or a linear model if `hidden_count` is 0.

    Its flat parameter vector holds the input weights, output weights, hidden biases and output
    bias, in that order. Only the weights are penalized.
    """

    x: Floats
    hidden_count: int
    l2_penalty: float

    def initialize_parameters(self, seed: int) -> Floats:
        width, hidden_count, rng = self.x.shape[1], self.hidden_count, np.random.default_rng(seed)
        input_weights = rng.normal(size=width * hidden_count) / np.sqrt(width)
        output_weights = (
            rng.normal(size=hidden_count) / hidden_count if hidden_count else np.zeros(width)
        )
        return np.concatenate([input_weights, output_weights, np.zeros(hidden_count + 1)])

    def compute_objective(
        self, parameters: Floats, loss_function: LossFunction
    ) -> tuple[float, Floats]:
        """Return the penalized loss and its gradient with respect to `parameters`."""
        input_weights, output_weights, hidden_bias, bias = self._split_parameters(parameters)
        activations = self.x
        if self.hidden_count:
            activations = compute_hidden_layer(self.x, input_weights, hidden_bias)
        loss, margin_gradient = loss_function(activations @ output_weights + bias)

        gradient = np.empty(len(parameters))
        input_gradient, output_gradient, hidden_bias_gradient, bias_gradient = (
            self._split_parameters(gradient)
        )
        output_gradient[:] = margin_gradient @ activations + self.l2_penalty * output_weights
        bias_gradient[:] = margin_gradient.sum()
        if self.hidden_count:
            deltas = (1 - activations * activations) * output_weights * margin_gradient[:, None]
            input_gradient[:] = self.x.T @ deltas + self.l2_penalty * input_weights
            hidden_bias_gradient[:] = deltas.sum(0)
        squared_norm = np.vdot(input_weights, input_weights) + output_weights @ output_weights
        return loss + self.l2_penalty / 2 * float(squared_norm), gradient

    def build_predictor(self, parameters: Floats) -> MarginPredictor:
        input_weights, output_weights, hidden_bias, bias = (
            view.copy() for view in self._split_parameters(parameters)
        )
        if not self.hidden_count:
            return LinearPredictor(bias[None], output_weights[None, None])
        return PerceptronPredictor(bias[None], input_weights, hidden_bias, output_weights[:, None])

    def _split_parameters(self, parameters: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return views of the four parts of `parameters`."""
        width = self.x.shape[1]
        output_start, bias_start = width * self.hidden_count, -self.hidden_count - 1
        return (
            parameters[:output_start].reshape(width, self.hidden_count),
            parameters[output_start:bias_start],
            parameters[bias_start:-1],
            parameters[-1:],
        )


def _estimate_seconds(workload: Workload, *, hidden: int, iterations: int, **_: object) -> float:
    row_seconds = 5e-8 + 2e-8 * hidden + 1e-9 * workload.column_count
    iteration_seconds = 1e-4 + workload.row_count * row_seconds
    return iteration_seconds * (2 * iterations if hidden else min(iterations, 80))


MAX_F1 = Learner(
    name="max-f1",
    summary="Trains a linear model, or a network with one hidden layer, directly on a "
    "differentiable F1 loss and without resampling. A reconstruction from an outline.",
    use_case="When F1 is the metric and the model should be simple. Its scores are not "
    "probabilities.",
    citation="Zhou et al. 2023; Pastor-Pellicer et al. 2013",
    options=(
        Hyperparameter("hidden", 0, "Number of hidden tanh units; 0 for a linear model.", 0, 1000),
        Hyperparameter("penalty", 0.001, "Strength of the L2 penalty.", 0, 1e6),
        Hyperparameter(
            "iterations", 200, "Maximum L-BFGS iterations in each of its two fits.", 1, 100_000
        ),
    ),
    multiclass=ONE_VS_REST,
    function=fit_max_f1,
    cost_model=_estimate_seconds,
    optimized_metric="f1",
)
