"""Regularized logistic regression on margins by Newton's method, for blending and calibration.

Margins have one column of log odds for two classes, and otherwise one column of logits per class.
"""

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.probabilities import sigmoid, softmax, to_two_class_scores

_MAX_ITERATIONS = 50
_MAX_STEP_HALVINGS = 20
_TOLERANCE = 1e-4  # on the squared Newton decrement
_MAX_EXACT_HESSIAN_CLASSES = 200


def margins_to_proba(margins: Floats) -> Floats:
    """Convert (rows, outputs) margins to (rows, classes) probabilities."""
    if margins.shape[1] == 1:
        return to_two_class_scores(sigmoid(margins[:, 0]))
    return softmax(margins)


def blend_margins(margins: Floats, member_weights: Floats, bias: Floats) -> Floats:
    """Reduce (members, rows, outputs) margins to their weighted sum plus `bias`."""
    return (member_weights[:, None, None] * margins).sum(0) + bias


def fit_logistic(
    margins: Floats,
    targets: Floats,
    sample_weight: Floats,
    prior: Floats,
    penalty: Floats,
    min_weight: float,
) -> tuple[float, Floats]:
    """Minimize the penalized cross-entropy of `blend_margins`; return the loss and parameters.

    The parameters are a weight per member, at least `min_weight`, then a bias per output. `prior`
    is their prior mean and `penalty` their precision matrix. `targets` holds soft labels with shape
    (rows, classes).
    """
    member_count, _, output_count = margins.shape
    lower_bounds = np.append(np.full(member_count, min_weight), np.full(output_count, -np.inf))

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        """Return the penalized loss and the (rows, outputs) probabilities."""
        blended = blend_margins(margins, parameters[:member_count], parameters[member_count:])
        scores, deviation = margins_to_proba(blended), parameters - prior
        log_loss = -sample_weight @ (targets * np.log(np.maximum(scores, 1e-15))).sum(axis=1)
        return float(log_loss + deviation @ penalty @ deviation / 2), scores[:, -output_count:]

    parameters = prior
    loss, scores = compute_loss(parameters)
    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = _compute_derivatives(
            margins, scores, targets[:, -output_count:], sample_weight
        )
        gradient += penalty @ (parameters - prior)
        # A parameter stays at its bound while the gradient pushes against the bound.
        is_free, step = (parameters > lower_bounds) | (gradient < 0), np.zeros(len(parameters))
        free_hessian = (hessian + penalty)[np.ix_(is_free, is_free)]
        step[is_free] = np.linalg.solve(free_hessian, gradient[is_free])
        if step @ gradient < _TOLERANCE:
            break
        for halvings in range(_MAX_STEP_HALVINGS):
            trial = np.maximum(parameters - step / 2**halvings, lower_bounds)
            trial_loss, trial_scores = compute_loss(trial)
            if trial_loss < loss:
                parameters, loss, scores = trial, trial_loss, trial_scores
                break
        else:
            break
    return loss, parameters


def _compute_derivatives(
    margins: Floats, scores: Floats, targets: Floats, sample_weight: Floats
) -> tuple[Floats, Floats]:
    """Return the gradient and Hessian of the cross-entropy.

    The Hessian is the covariance of the inputs under `scores`: second moments minus products of
    means. Subscripts: m and n are members, r rows, o outputs, a and b parameters.
    """
    weights = sample_weight[:, None]
    errors, weighted_scores = (scores - targets) * weights, scores * weights
    gradient = np.append(np.einsum("mro,ro->m", margins, errors), errors.sum(0))
    means = np.hstack([np.einsum("mro,ro->rm", margins, scores), scores])
    weighted_margins = margins * weighted_scores
    member_block = np.einsum("mro,nro->mn", weighted_margins, margins)
    cross_block, bias_block = weighted_margins.sum(1), np.diag(weighted_scores.sum(0))
    hessian = np.block([[member_block, cross_block], [cross_block.T, bias_block]])
    if scores.shape[1] <= _MAX_EXACT_HESSIAN_CLASSES:
        return gradient, hessian - np.einsum("ra,rb->ab", means * weights, means)
    # The exact bias block costs O(classes ** 2) per row. Twice its diagonal is an upper bound.
    members, biases = slice(len(margins)), slice(len(margins), None)
    hessian[members] -= np.einsum("ra,rb->ab", means[:, members] * weights, means)
    hessian[biases, members] = hessian[members, biases].T
    hessian[biases, biases] = np.diag(2 * (weighted_scores * (1 - scores)).sum(0))
    return gradient, hessian
