"""The kernels of histogram gradient boosting, on columns with at most 255 bins.

Trees have the heap layout of `BoostedTreesPredictor`: node 1 is the root, and the children of node
n are 2n and 2n + 1. A complex number holds a negative gradient in its real part and a Hessian in
its imaginary part, so that one instruction adds both. A binary problem has one output, and a
multiclass problem has one per class.
"""

from typing import NamedTuple

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.boosted_trees import find_leaves
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel
from rarefit.runtime.seeds import draw_integer, draw_uniform

UNSPLIT = 255  # the split bin of a node that sends every row left
_MIN_HESSIAN = 0.3  # in each child of a split
_MAX_NEWTON_STEP = 8.0
_MIN_PROBABILITY = 1e-15  # at zero, no later tree could change a row's probability
# A row's sampling rate is proportional to its weighted error plus _ERROR_OFFSET, and reaches
# _MAX_SAMPLING_RATE at _SATURATION_ERROR.
_MAX_SAMPLING_RATE = 0.8
_SATURATION_ERROR = 0.15
_ERROR_OFFSET = 0.002


class RowBuffers(NamedTuple):
    """The training rows, their current predictions, and the current tree's sample."""

    bins_by_row: Array  # rows x columns
    bins_by_column: Array  # columns x rows
    y: Ints
    weights: Floats
    probabilities: Floats  # rows x outputs
    sample_indices: Array  # 2 * rows: the sampled rows grouped by node, then scratch space
    gradients: Array  # per row, if sampled: its weighted gradient and Hessian
    importance_weights: Floats  # per row, if sampled: its weight divided by its sampling rate


class NodeBuffers(NamedTuple):
    """The state of the tree that is being grown."""

    bin_counts: Ints  # per column
    column_order: Array  # a permutation of the columns that starts with this tree's sample of them
    row_ranges: Ints  # nodes x 2: the start and stop of each node's rows in `sample_indices`
    totals: Array  # per node: the sum of `gradients` over its rows
    histograms: Array  # internal nodes x sampled columns x bins: the sums of `gradients`
    class_targets: Floats  # per output: 1 or 0, the two groups of classes that this tree separates
    feature_gains: Floats  # per column: the total gain of its splits in all trees
    leaf_indices: Array  # per row of one block
    leaf_odds: Floats  # leaves x outputs: the exponential of the leaf values
    leaf_sums: Floats  # 2 x outputs: one leaf's gradient sums and Hessian sums


class BoostingParameters(NamedTuple):
    learning_rate: float
    l2_penalty: float
    noise_strength: float  # of the noise on split gains, relative to the gain of a random split
    candidate_count: int  # the approximate number of splits to try per column


@no_alloc_kernel
def grow_trees(
    rows: RowBuffers,
    nodes: NodeBuffers,
    parameters: BoostingParameters,
    rng_state: Array,
    split_features: Array,
    split_bins: Array,
    leaf_values: Array,
) -> None:
    """Grow trees into the last three arrays, and update `rows.probabilities` after each.

    `split_features` and `split_bins` are trees x internal nodes, and start as 0 and UNSPLIT.
    `leaf_values` is trees x leaves x outputs.
    """
    column_order = nodes.column_order
    for tree in range(len(split_features)):
        tree_features, tree_bins = split_features[tree], split_bins[tree]
        for i in range(nodes.histograms.shape[1]):
            j = i + draw_integer(rng_state, len(column_order) - i)
            column_order[i], column_order[j] = column_order[j], column_order[i]
        squared_gradients = _sample_rows(rows, nodes, rng_state)
        root_hessian = nodes.totals[1].imag + parameters.l2_penalty
        noise_scale = parameters.noise_strength * squared_gradients / root_hessian
        for node in range(1, len(tree_features)):
            if node == 1 or tree_bins[node // 2] != UNSPLIT:
                if node == 1 or node % 2 == 0:
                    _build_histograms(rows, nodes, node)
                _find_split(
                    nodes, node, parameters, noise_scale, rng_state, tree_features, tree_bins
                )
            _partition_rows(rows, nodes.row_ranges, node, tree_features[node], tree_bins[node])
        _fit_leaves(rows, nodes, parameters, leaf_values[tree])
        _update_probabilities(rows, nodes, tree_features, tree_bins, leaf_values[tree])


@jit_subroutine
def _sample_rows(rows: RowBuffers, nodes: NodeBuffers, rng_state: Array) -> float:
    """Sample the root's rows and compute their gradients. Return the sum of squared gradients."""
    class_targets, probabilities, y = nodes.class_targets, rows.probabilities, rows.y
    output_count = probabilities.shape[1]
    if output_count > 1:
        for output in range(output_count):
            class_targets[output] = draw_integer(rng_state, 2)
        # Neither group of classes may be empty.
        positive = draw_integer(rng_state, output_count)
        negative = (positive + 1 + draw_integer(rng_state, output_count - 1)) % output_count
        class_targets[positive], class_targets[negative] = 1, 0
    sample_size = 0
    for row in range(len(y)):
        if output_count == 1:
            error = abs(y[row] - probabilities[row, 0])
        else:
            error = 1 - probabilities[row, y[row]]
        relative_error = (error * rows.weights[row] + _ERROR_OFFSET) / _SATURATION_ERROR
        sampling_rate = _MAX_SAMPLING_RATE * min(1.0, relative_error)
        # `importance_weights` holds the rate until the next loop converts it.
        rows.sample_indices[sample_size], rows.importance_weights[row] = row, sampling_rate
        sample_size += draw_uniform(rng_state) < sampling_rate
    total, squared_gradients = 0j, 0.0
    for row in rows.sample_indices[:sample_size]:
        probability = 0.0
        for output in range(output_count):
            probability += class_targets[output] * probabilities[row, output]
        weight = rows.importance_weights[row] = rows.weights[row] / rows.importance_weights[row]
        gradient = weight * ((y[row] if output_count == 1 else class_targets[y[row]]) - probability)
        rows.gradients[row] = complex(gradient, weight * probability * (1 - probability))
        total += rows.gradients[row]
        squared_gradients += gradient * gradient
    nodes.row_ranges[1, 0], nodes.row_ranges[1, 1], nodes.totals[1] = 0, sample_size, total
    return squared_gradients


@jit_subroutine
def _build_histograms(rows: RowBuffers, nodes: NodeBuffers, node: int) -> None:
    """Build the histograms of the root, or of the left child `node` and its sibling.

    Only the smaller sibling's rows are scanned. The other's histograms follow by subtraction.
    """
    ranges, column_order, histograms = nodes.row_ranges, nodes.column_order, nodes.histograms
    if node > 1 and ranges[node, 1] - ranges[node, 0] > ranges[node + 1, 1] - ranges[node + 1, 0]:
        node += 1
    scanned = histograms[node]
    for i in range(len(scanned)):
        for bin_index in range(nodes.bin_counts[column_order[i]]):
            scanned[i, bin_index] = 0
    for row in rows.sample_indices[ranges[node, 0] : ranges[node, 1]]:
        gradient, bins = rows.gradients[row], rows.bins_by_row[row]
        for i in range(len(scanned)):
            scanned[i, bins[column_order[i]]] += gradient
    if node > 1:
        parent, sibling = histograms[node // 2], histograms[node ^ 1]
        for i in range(len(scanned)):
            for bin_index in range(nodes.bin_counts[column_order[i]]):
                sibling[i, bin_index] = parent[i, bin_index] - scanned[i, bin_index]


@jit_subroutine
def _find_split(
    nodes: NodeBuffers,
    node: int,
    parameters: BoostingParameters,
    noise_scale: float,
    rng_state: Array,
    split_features: Array,
    split_bins: Array,
) -> None:
    """Write the split of `node`, if it has one, and the totals of its children.

    Each column offers the best of its evenly spaced candidates, and the columns are compared with
    added noise. A score is the sum of gradient² / (Hessian + penalty) over the resulting nodes.
    """
    total, l2_penalty = nodes.totals[node], parameters.l2_penalty
    if total.imag < 2 * _MIN_HESSIAN:
        return
    parent_score = total.real * total.real / (total.imag + l2_penalty)
    best_noisy_score, gain = -np.inf, 0.0
    for i in range(nodes.histograms.shape[1]):
        column = nodes.column_order[i]
        histogram, bin_count = nodes.histograms[node, i], nodes.bin_counts[column]
        stride = max(1, bin_count // parameters.candidate_count)
        next_candidate = draw_integer(rng_state, stride)
        best_score, best_bin, best_left, left = parent_score, -1, 0j, 0j
        for bin_index in range(bin_count - 1):
            left += histogram[bin_index]
            if bin_index < next_candidate:
                continue
            next_candidate += stride
            right = total - left
            score = left.real * left.real / (left.imag + l2_penalty)
            score += right.real * right.real / (right.imag + l2_penalty)
            if score > best_score and min(left.imag, right.imag) >= _MIN_HESSIAN:
                best_score, best_bin, best_left = score, bin_index, left
        noisy_score = best_score + noise_scale * (draw_uniform(rng_state) - draw_uniform(rng_state))
        if best_bin >= 0 and noisy_score > best_noisy_score:
            best_noisy_score, gain = noisy_score, best_score - parent_score
            split_features[node], split_bins[node] = column, best_bin
            nodes.totals[2 * node], nodes.totals[2 * node + 1] = best_left, total - best_left
    # A split on an uninformative column gains about `noise_scale`.
    nodes.feature_gains[split_features[node]] += max(gain - noise_scale, 0.0)


@jit_subroutine
def _partition_rows(
    rows: RowBuffers, row_ranges: Ints, node: int, column: int, split_bin: int
) -> None:
    """Stably partition the rows of `node`, and write the `row_ranges` of its children."""
    start, stop = row_ranges[node, 0], row_ranges[node, 1]
    middle = stop
    if split_bin != UNSPLIT:
        node_rows, right_rows = rows.sample_indices[start:stop], rows.sample_indices[len(rows.y) :]
        bins, left_count, right_count = rows.bins_by_column[column], np.uint64(0), np.uint64(0)
        for row in node_rows:
            goes_left = np.uint64(bins[row] <= split_bin)
            node_rows[left_count] = right_rows[right_count] = row  # branchless: write both
            left_count += goes_left
            right_count += np.uint64(1) - goes_left
        for i in range(right_count):
            node_rows[left_count + np.uint64(i)] = right_rows[i]
        middle = start + np.int64(left_count)
    row_ranges[2 * node, 0], row_ranges[2 * node, 1] = start, middle
    row_ranges[2 * node + 1, 0], row_ranges[2 * node + 1, 1] = middle, stop


@jit_subroutine
def _fit_leaves(
    rows: RowBuffers, nodes: NodeBuffers, parameters: BoostingParameters, leaf_values: Array
) -> None:
    """Fill `leaf_values` (leaves x outputs) with clipped Newton steps times the learning rate."""
    leaf_count, output_count = leaf_values.shape
    gradients, hessians = nodes.leaf_sums[0], nodes.leaf_sums[1]
    leaf_ranges = nodes.row_ranges[leaf_count:]
    for leaf in range(leaf_count):
        for output in range(output_count):
            gradients[output], hessians[output] = 0.0, parameters.l2_penalty
        leaf_rows = rows.sample_indices[leaf_ranges[leaf, 0] : leaf_ranges[leaf, 1]]
        if output_count == 1:
            total = 0j
            for row in leaf_rows:
                total += rows.gradients[row]
            gradients[0], hessians[0] = total.real, total.imag + parameters.l2_penalty
        else:
            for row in leaf_rows:
                weight, probabilities = rows.importance_weights[row], rows.probabilities[row]
                gradients[rows.y[row]] += weight
                for output in range(output_count):
                    gradients[output] -= weight * probabilities[output]
                    hessians[output] += weight * probabilities[output] * (1 - probabilities[output])
        for output in range(output_count):
            step = gradients[output] / hessians[output]
            step = max(-_MAX_NEWTON_STEP, min(_MAX_NEWTON_STEP, step))
            leaf_values[leaf, output] = parameters.learning_rate * step


@jit_subroutine
def _update_probabilities(
    rows: RowBuffers,
    nodes: NodeBuffers,
    split_features: Array,
    split_bins: Array,
    leaf_values: Array,
) -> None:
    """Add one tree to `rows.probabilities`. Multiplying odds avoids an exponential per row."""
    leaf_odds, output_count = nodes.leaf_odds, leaf_values.shape[1]
    for leaf in range(len(leaf_values)):
        for output in range(output_count):
            leaf_odds[leaf, output] = np.exp(np.float64(leaf_values[leaf, output]))
    block_size = len(nodes.leaf_indices)
    for start in range(0, len(rows.y), block_size):
        block = rows.probabilities[start : start + block_size]
        leaf_indices = nodes.leaf_indices[: len(block)]
        find_leaves(rows.bins_by_column, start, split_features, split_bins, leaf_indices)
        if output_count == 1:
            for row in range(len(leaf_indices)):
                positive = block[row, 0] * leaf_odds[leaf_indices[row], 0] + _MIN_PROBABILITY
                negative = 1 - block[row, 0] + _MIN_PROBABILITY
                block[row, 0] = positive / (positive + negative)
            continue
        for row in range(len(leaf_indices)):
            probabilities, odds, total = block[row], leaf_odds[leaf_indices[row]], 0.0
            for output in range(output_count):
                total += probabilities[output] * odds[output]
            scale = 1 / total
            for output in range(output_count):
                updated = probabilities[output] * odds[output] * scale
                probabilities[output] = max(updated, _MIN_PROBABILITY)
