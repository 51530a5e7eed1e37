"""A neural network with one hidden layer of tanh units."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.predictors.base import MergePriority, PredictorShape
from rarefit.engine.predictors.margin import MarginPredictor
from rarefit.engine.predictors.validation import require_ndim, require_shape


@dataclass(frozen=True, eq=False)
class PerceptronPredictor(MarginPredictor):
    """A single member whose margins are linear in the hidden layer's activations."""

    merge_priority = MergePriority.PERCEPTRON

    input_weights: Floats  # (standardized features, units)
    hidden_bias: Floats  # (units,)
    output_weights: Floats  # (units, outputs)

    def predict_margins(self, scaled: Floats) -> Floats:
        activations = compute_hidden_layer(scaled, self.input_weights, self.hidden_bias)
        return (activations @ self.output_weights)[:, None] + self.bias

    def validate(self, shape: PredictorShape) -> None:
        super().validate(shape)
        unit_count, output_count = self.hidden_bias.size, self.bias.shape[1]
        require_shape("PerceptronPredictor.bias", self.bias, (1, output_count))
        require_ndim("PerceptronPredictor.hidden_bias", self.hidden_bias, 1)
        require_shape(
            "PerceptronPredictor.input_weights", self.input_weights, (shape.width, unit_count)
        )
        require_shape(
            "PerceptronPredictor.output_weights", self.output_weights, (unit_count, output_count)
        )


def compute_hidden_layer(scaled: Floats, input_weights: Floats, hidden_bias: Floats) -> Floats:
    """Return `tanh(scaled @ input_weights + hidden_bias)`, with shape (rows, units)."""
    activations = scaled @ input_weights
    activations += hidden_bias
    return np.tanh(activations, out=activations)
