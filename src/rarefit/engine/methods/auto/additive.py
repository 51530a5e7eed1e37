"""Bayesian generalized additive models: one piecewise-constant shape function per feature.

The prior on a shape function is a Gaussian random walk over the feature's bins. Its variance comes
from a mixture whose weights are estimated from all features, so irrelevant features stay flat when
few are relevant. The functions are backfitted to a quadratic approximation of the log loss.
"""

from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.learners.gradient_boosting.binning import compute_bin_edges
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.predictors.boosted_trees import BoostedTreesPredictor, assign_bins
from rarefit.engine.probabilities import sigmoid
from rarefit.engine.voters.blend import compute_prior_margins
from rarefit.runtime.jit import no_alloc_kernel

_MAX_BINS = 2**hp.ADDITIVE_DEPTH


class _Workspace(NamedTuple):
    """Buffers for one feature. A complex entry packs a gradient (real) and a Hessian (imag)."""

    histogram: Array  # (bins,) complex: sums over the rows in each bin
    filtered: Array  # (components, bins) complex: the forward pass of an information filter
    updates: Floats  # (bins,): the posterior mean, then the factor on each bin's odds


def fit_additive_models(
    x: Floats, y: Ints, sample_weight: Floats, seed: int
) -> list[BoostedTreesPredictor]:
    """Fit two binary models, one with the sparse prior and one with the dense prior."""
    rng = np.random.default_rng(seed)
    bin_edges = compute_bin_edges(x, y, _MAX_BINS - 1)
    bins, bin_counts = assign_bins(x, bin_edges), np.isfinite(bin_edges).sum(axis=1) + 1
    bias = compute_prior_margins(np.bincount(y, sample_weight, 2))
    models = []
    for variances in np.array(hp.ADDITIVE_SPARSE_VARIANCES), np.array(hp.ADDITIVE_DENSE_VARIANCES):
        component_count = len(variances)
        effects = np.zeros((len(bin_counts), _MAX_BINS))
        probabilities = np.full(len(y), sigmoid(bias)[0])
        mixture_weights = np.full(component_count, 1 / component_count)
        likelihoods = np.ones((len(bin_counts), component_count))
        workspace = _Workspace(
            histogram=np.empty(_MAX_BINS, complex),
            filtered=np.empty((component_count, _MAX_BINS), complex),
            updates=np.empty(_MAX_BINS),
        )
        for learning_rate in hp.ADDITIVE_LEARNING_RATES:
            feature_order = rng.permutation(np.flatnonzero(bin_counts > 1))
            prior = np.stack([variances, mixture_weights])
            _run_backfitting_pass(
                bins,
                bin_counts,
                feature_order,
                y,
                sample_weight,
                prior,
                learning_rate,
                effects,
                probabilities,
                likelihoods,
                workspace,
            )
            for _ in range(hp.ADDITIVE_EM_ITERATIONS):
                joint = likelihoods * mixture_weights
                responsibilities = joint / joint.sum(axis=1, keepdims=True)
                mixture_weights = responsibilities.sum(axis=0) + hp.ADDITIVE_PRIOR_COUNT
                mixture_weights /= mixture_weights.sum()
        models.append(_convert_to_trees(bin_edges, bin_counts, effects, bias))
    return models


def _convert_to_trees(
    bin_edges: Floats, bin_counts: Ints, effects: Floats, bias: Floats
) -> BoostedTreesPredictor:
    """Store each non-flat shape function as a complete binary tree with one leaf per bin."""
    leaf_values = (effects - effects[:, :1]) * (np.arange(_MAX_BINS) < bin_counts[:, None])
    features = np.flatnonzero(np.abs(leaf_values).max(axis=1) > hp.ADDITIVE_MIN_EFFECT)
    split_bins = [0]  # node 0 is unused
    for level in range(hp.ADDITIVE_DEPTH):
        bins_per_node = _MAX_BINS >> level
        split_bins += range(bins_per_node // 2 - 1, _MAX_BINS, bins_per_node)
    return BoostedTreesPredictor(
        bin_edges,
        features.astype(np.uint32).repeat(_MAX_BINS).reshape(-1, _MAX_BINS),
        np.tile(np.array(split_bins, np.uint8), (len(features), 1)),
        leaf_values[features, :, None].astype(np.float32),
        bias + effects[:, 0].sum(),
    )


@no_alloc_kernel
def _run_backfitting_pass(
    bins: Array,  # (features, rows)
    bin_counts: Ints,  # (features,)
    feature_order: Ints,
    y: Ints,
    sample_weight: Floats,
    prior: Floats,  # (2, components): the mixture's variances and weights
    learning_rate: float,
    effects: Floats,  # (features, bins): shape functions in log odds; updated
    probabilities: Floats,  # (rows,): the current predictions; updated
    likelihoods: Floats,  # (features, components): relative marginal likelihoods; overwritten
    workspace: _Workspace,
) -> None:
    """Move each feature's shape function toward its posterior mean, given the others."""
    histogram, filtered, updates = workspace
    for feature in feature_order:
        row_bins, bin_count = bins[feature], bin_counts[feature]
        effect, likelihood = effects[feature], likelihoods[feature]
        for i in range(bin_count):
            histogram[i], updates[i] = 1e-9j, 0.0
        for row in range(len(y)):
            p, weight = probabilities[row], sample_weight[row]
            histogram[row_bins[row]] += complex(weight * (y[row] - p), weight * p * (1 - p))

        # Filter forward over the bins, and accumulate each component's log likelihood.
        variance_scale = 1 / max(bin_count - 1, hp.ADDITIVE_MIN_INCREMENTS)
        max_log_likelihood, normalizer = -np.inf, 0.0
        for k in range(len(likelihood)):
            variance, message, likelihood[k] = prior[0, k] * variance_scale, 0j, 0.0
            for i in range(bin_count):
                message += histogram[i] + histogram[i].imag * effect[i]
                filtered[k, i] = message
                precision = message.imag + (1 / variance if i < bin_count - 1 else 0.0)
                fit_term = message.real * message.real / precision
                likelihood[k] += (fit_term - np.log(precision * variance)) / 2
                message *= 1 / (precision * variance)
            likelihood[k] += np.log(variance) / 2  # the intercept has a flat prior
            max_log_likelihood = max(max_log_likelihood, likelihood[k])
        for k in range(len(likelihood)):
            likelihood[k] = np.exp(likelihood[k] - max_log_likelihood)
            normalizer += likelihood[k] * prior[1, k]

        # Smooth backward, and average the components' means by their posterior probability.
        for k in range(len(likelihood)):
            mean = coupling = 0.0
            for i in range(bin_count - 1, -1, -1):
                state = filtered[k, i]
                mean = (mean * coupling + state.real) / (coupling + state.imag)
                coupling = 1 / (prior[0, k] * variance_scale)
                updates[i] += mean * likelihood[k] * prior[1, k] / normalizer

        for i in range(bin_count):
            step = learning_rate * (updates[i] - effect[i])
            step = max(-hp.ADDITIVE_MAX_STEP, min(hp.ADDITIVE_MAX_STEP, step))
            effect[i] += step
            updates[i] = np.exp(step)
        for row in range(len(y)):
            scaled = probabilities[row] * updates[row_bins[row]]
            probabilities[row] = scaled / (scaled + (1 - probabilities[row] + 1e-15))
