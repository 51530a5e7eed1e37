"""Train a two-layer residual MLP with Adam (Kingma and Ba 2015), dropout and weight decay.

An input's weight decay grows as the norm of its weights shrinks, which drives irrelevant inputs to
zero. Minority classes are oversampled, and the output bias then corrects the class prior.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.predictors.mlp import (
    INT64_ONE,
    MLP,
    clip_inputs,
    compute_dot,
    multiply_matrices,
)
from rarefit.engine.voters.blend import compute_prior_margins, count_outputs
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.seeds import draw_integer
from rarefit.runtime.simd import (
    LANES,
    allocate_aligned,
    broadcast_scalar,
    load_vector,
    multiply_add,
    store_vector,
)

_MIN_LOGIT = -30.0  # relative to the largest; keeps exp() from giving slow subnormal numbers


class Regularization(NamedTuple):
    weight_decay: float
    dropout: float
    input_noise: Floats  # (inputs,): standard deviation of additive Gaussian noise


class TrainingExamples(NamedTuple):
    inputs: Array  # (rows, inputs), float32
    targets: Floats  # (rows, outputs): class probabilities; the positive one if there is one output
    sample_weight: Floats
    order: Ints  # row indices in training order, with repeats


class _Workspace(NamedTuple):
    """Training buffers, all float32 except `outputs`."""

    gradient: Array  # same layout as the parameters
    first_moment: Array  # Adam's running mean of the gradient
    second_moment: Array  # Adam's running mean of its square
    weight_decay: Array  # one per row of the parameters
    dropout_factors: Array  # pregenerated; each batch reads from a random offset
    noise: Array  # standard normal, pregenerated likewise
    noise_scales: Array  # (inputs,)
    batch_inputs: Array  # flattened (batch, inputs + 1); the last column is 1, for the bias
    activations: Array  # (5, batch * units): layer 1, layer 2, their sum, its gradient, zeros
    transposed_weights: Array  # of the second layer; empty if there is none
    outputs: Floats  # (outputs,): one row's logits, then their exponentials


def fit_mlp(
    x: Floats,
    y: Ints,
    class_count: int,
    sample_weight: Floats,
    seed: int,
    *,
    hidden_units: int,
    sample_count: int,
    input_scales: Floats,
    is_categorical: Bools,
) -> MLP:
    """Train on about `sample_count` samples, drawn from each class by the root of its size.

    `input_scales` multiplies the columns of `x` during training, so that weight decay affects
    important ones less. Columns marked in `is_categorical` get input noise.
    """
    rng = np.random.default_rng(seed)
    class_counts = np.bincount(y, minlength=class_count)
    class_totals = np.bincount(y, sample_weight, class_count)
    root_counts = np.sqrt(class_counts)
    class_samples = np.ceil(root_counts / root_counts.sum() * sample_count).astype(np.int64)
    class_orders = [
        np.resize(rng.permutation(np.flatnonzero(y == label)), class_samples[label])
        for label in np.flatnonzero(class_counts)
    ]
    order = rng.permutation(np.concatenate(class_orders))

    within_class_weights = sample_weight * class_counts[y] / class_totals[y]
    inputs = clip_inputs(x, hp.MLP_INPUT_LIMIT) * input_scales.astype(np.float32)
    targets = (y[:, None] == np.arange(class_count)[-count_outputs(class_count) :]) * 1.0
    examples = TrainingExamples(inputs, targets, within_class_weights, order)
    # The minority rows determine the effective sample size, so the prior is scaled to them.
    minority_fraction = 1 - class_samples.max() / class_samples.sum()
    minority_count = max(1, len(y) - class_counts.max())
    regularization = Regularization(
        weight_decay=hp.MLP_PRIOR_PRECISION * minority_fraction / minority_count,
        dropout=hp.MLP_DROPOUT,
        input_noise=np.where(is_categorical, hp.MLP_CATEGORICAL_NOISE, 0.0),
    )
    mlp = train_mlp(examples, count_outputs(class_count), hidden_units, regularization, rng)
    mlp.input_weights[:-1] *= input_scales[:, None]
    bias = mlp.bias + compute_prior_margins(class_totals) - compute_prior_margins(class_samples)
    return replace(mlp, bias=bias)


def train_mlp(
    examples: TrainingExamples,
    output_count: int,
    hidden_units: int,
    regularization: Regularization,
    rng: np.random.Generator,
    *,
    has_second_layer: bool = True,
    learning_rate: float = hp.MLP_LEARNING_RATE,
) -> MLP:
    """Initialize a network, and train it in one pass over `examples.order`."""
    width, batch_size = examples.inputs.shape[1], hp.MLP_BATCH_SIZE
    # All parameters share one matrix with `hidden_units` columns. Its rows are the input weights,
    # the hidden bias, the second layer, the output weights, and the output biases (in column 0).
    section_starts = np.cumsum([width + 1, hidden_units * has_second_layer, output_count])
    parameters, gradient, first_moment, second_moment = (
        allocate_aligned(section_starts[-1] + output_count, hidden_units) for _ in range(4)
    )
    rng.standard_normal(dtype=np.float32, out=parameters)
    parameters[:width] /= width**0.5
    parameters[width] *= hp.MLP_BIAS_INIT_STD
    parameters[width + 1 :] *= hp.MLP_WEIGHT_INIT_SCALE / hidden_units**0.5
    uniforms = rng.random(hp.MLP_RANDOM_OFFSETS + batch_size * hidden_units, np.float32)
    workspace = _Workspace(
        gradient,
        first_moment,
        second_moment,
        weight_decay=np.full(len(parameters), regularization.weight_decay, np.float32),
        dropout_factors=(uniforms >= regularization.dropout)
        / np.float32(1 - regularization.dropout),
        noise=rng.standard_normal(hp.MLP_RANDOM_OFFSETS + batch_size * width, np.float32),
        noise_scales=regularization.input_noise.astype(np.float32),
        batch_inputs=np.ones(batch_size * (width + 1), np.float32),
        activations=allocate_aligned(5, batch_size * hidden_units),
        transposed_weights=allocate_aligned(hidden_units * has_second_layer, hidden_units),
        outputs=np.empty(output_count),
    )
    rng_state = rng.integers(2**32, size=1, dtype=np.uint64)
    step_count = len(examples.order) // batch_size
    learning_rates = _compute_learning_rates(learning_rate, step_count)
    for steps in np.array_split(np.arange(step_count), hp.MLP_DECAY_UPDATES):
        _train_batches(*examples, steps, learning_rates, rng_state, parameters, workspace)
        squared_norms = np.square(parameters[:width], dtype=np.float64).sum(axis=1)
        relative_norms, offset = (
            np.sqrt(squared_norms / squared_norms.mean()),
            hp.MLP_DECAY_NORM_OFFSET,
        )
        workspace.weight_decay[:width] = (
            regularization.weight_decay * (1 + offset) / (relative_norms + offset)
        )
    input_weights, hidden_weights, output_weights, bias_rows = np.split(parameters, section_starts)
    bias = bias_rows[:, 0].astype(np.float64)
    return MLP(input_weights, hidden_weights, output_weights, bias, hp.MLP_INPUT_LIMIT)


def _compute_learning_rates(initial_rate: float, step_count: int) -> Array:
    """Return a linearly decaying schedule that includes Adam's bias correction."""
    t = np.arange(1, step_count + 1)
    rates = initial_rate * (1 - (t - 1) / step_count)
    rates = rates * np.sqrt(1 - hp.MLP_ADAM_BETA2**t) / (1 - hp.MLP_ADAM_BETA1**t)
    return rates.astype(np.float32)


@no_alloc_kernel
def _train_batches(
    inputs: Array,
    targets: Floats,
    sample_weight: Floats,
    order: Ints,
    steps: Ints,
    learning_rates: Array,
    rng_state: Array,
    parameters: Array,
    workspace: _Workspace,
) -> None:
    """Run a forward pass, a backward pass and an Adam update for each batch index in `steps`."""
    width, units, zero = inputs.shape[1], parameters.shape[1], np.float32(0)
    batch_size, stride = hp.MLP_BATCH_SIZE * INT64_ONE, width + 1
    batch, gradient = workspace.batch_inputs, workspace.gradient
    hidden_weights, transposed = parameters[stride:], workspace.transposed_weights
    layer1, layer2 = workspace.activations[0], workspace.activations[1]
    residual_sum, delta = workspace.activations[2], workspace.activations[3]
    zeros, has_second_layer = workspace.activations[4][:units], len(transposed)
    for step in steps:
        rows = order[step * batch_size :]
        noise = workspace.noise[draw_integer(rng_state, hp.MLP_RANDOM_OFFSETS) :]
        for i in range(batch_size):
            source, destination, row_noise = (
                inputs[rows[i]],
                batch[i * stride :],
                noise[i * width :],
            )
            for j in range(width):
                destination[j] = source[j] + row_noise[j] * workspace.noise_scales[j]

        multiply_matrices(
            batch, (batch_size, stride, stride, INT64_ONE), parameters[0], zeros, layer1
        )
        dropout = workspace.dropout_factors[draw_integer(rng_state, hp.MLP_RANDOM_OFFSETS) :]
        for i in range(len(layer1)):
            layer1[i] = max(layer1[i], zero) * dropout[i]
        layer_shape = batch_size, units, units, INT64_ONE
        if has_second_layer:
            multiply_matrices(layer1, layer_shape, hidden_weights[0], zeros, layer2)
            for i in range(len(layer1)):
                residual_sum[i] = layer1[i] + max(layer2[i], zero)

        for i in range(batch_size):
            target, weight = targets[rows[i]], sample_weight[rows[i]] / batch_size
            hidden = (residual_sum if has_second_layer else layer1)[i * units :]
            _backpropagate_output(hidden, target, weight, parameters, workspace, delta[i * units :])
        # Reuse the buffer for the gradient through the second layer. Without one, it stays 0.
        branch_delta = residual_sum
        if has_second_layer:
            for i in range(len(layer1)):
                layer2[i] = delta[i] * np.float32(layer2[i] > 0)
            multiply_matrices(
                layer1, (units, batch_size, INT64_ONE, units), layer2, zeros, gradient[stride]
            )
            for i in range(units):
                for j in range(units):
                    transposed[i, j] = hidden_weights[j, i]
            multiply_matrices(layer2, layer_shape, transposed[0], zeros, branch_delta)
        for i in range(len(layer1)):
            delta[i] = (delta[i] + branch_delta[i]) * dropout[i] * np.float32(layer1[i] > 0)
        multiply_matrices(batch, (stride, batch_size, INT64_ONE, stride), delta, zeros, gradient[0])
        _apply_adam_update(learning_rates[step], parameters, workspace)


@jit_subroutine
def _backpropagate_output(
    hidden: Array,
    target: Floats,
    weight: float,
    parameters: Array,
    workspace: _Workspace,
    delta: Array,
) -> None:
    """Accumulate one row's output-layer gradient, and write the gradient at `hidden` to `delta`."""
    gradient, outputs, units = workspace.gradient, workspace.outputs, parameters.shape[1]
    output_count = len(outputs)
    weights_start = len(parameters) - 2 * output_count
    bias_start = weights_start + output_count
    # A single output is a softmax against an implicit logit of 0.
    max_logit = 0.0 if output_count == 1 else -np.inf
    for k in range(output_count):
        outputs[k] = (
            compute_dot(hidden, parameters[weights_start + k]) + parameters[bias_start + k, 0]
        )
        max_logit = max(max_logit, outputs[k])
    normalizer = np.exp(-max_logit) if output_count == 1 else 0.0
    for k in range(output_count):
        outputs[k] = np.exp(max(outputs[k] - max_logit, _MIN_LOGIT))
        normalizer += outputs[k]
    for i in range(0, units, LANES):
        store_vector(delta, i, broadcast_scalar(0))
    for k in range(output_count):
        error = outputs[k] / normalizer - target[k]
        if output_count > 1 and abs(error) < hp.MLP_MIN_OUTPUT_ERROR:
            continue
        gradient[bias_start + k, 0] += weight * error
        errors, offset = broadcast_scalar(weight * error), (weights_start + k) * units
        for i in range(0, units, LANES):
            total = multiply_add(load_vector(gradient, offset + i), errors, load_vector(hidden, i))
            store_vector(gradient, offset + i, total)
            total = multiply_add(load_vector(delta, i), errors, load_vector(parameters, offset + i))
            store_vector(delta, i, total)


@jit_subroutine
def _apply_adam_update(learning_rate: np.float32, parameters: Array, workspace: _Workspace) -> None:
    """Update `parameters` and zero the gradient. The tiny constants avoid slow subnormal floats."""
    beta1, complement1 = np.float32(hp.MLP_ADAM_BETA1), np.float32(1 - hp.MLP_ADAM_BETA1)
    beta2, complement2 = np.float32(hp.MLP_ADAM_BETA2), np.float32(1 - hp.MLP_ADAM_BETA2)
    epsilon, min_weight = np.float32(hp.MLP_ADAM_EPSILON), np.float32(1e-9)
    for i in range(len(parameters)):
        weights, gradient, decay = parameters[i], workspace.gradient[i], workspace.weight_decay[i]
        first_moment, second_moment = workspace.first_moment[i], workspace.second_moment[i]
        for j in range(len(weights)):
            g = gradient[j] + decay * weights[j] + np.float32(1e-12)
            m = beta1 * first_moment[j] + complement1 * g
            v = beta2 * second_moment[j] + complement2 * g * g + np.float32(1e-30)
            weight = weights[j] - learning_rate * m / (np.sqrt(v) + epsilon)
            weights[j] = weight if abs(weight) > min_weight else min_weight
            first_moment[j], second_moment[j], gradient[j] = m, v, 0
