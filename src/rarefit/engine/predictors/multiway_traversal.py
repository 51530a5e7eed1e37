"""Compiled traversal of a MultiwayTreePredictor.

Rows first descend together, as far as each follows a single path. A row that stops at a missing
value is then distributed over the children in fractions.

`nodes` is an array of NODE_DTYPE. `negative_is_missing` says, per feature, whether a negative value
counts as missing. In the kernels, `+ 0` widens an index to int64, and an unsigned index skips
numba's check for negative indices.
"""

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.runtime.jit import jit_kernel, jit_subroutine

NODE_DTYPE = np.dtype(
    [(name, np.float64) for name in ("lower_bound", "upper_bound", "fraction")]
    + [(name, np.int32) for name in ("feature", "first_child", "child_count")],
    align=True,
)


@jit_subroutine
def _find_child(nodes: Array, parent: int, value: float) -> int:
    """Binary-search an internal node's children for `value`. Return `parent` if none matches."""
    node = nodes[np.uint64(parent)]
    child, count = node.first_child + 0, node.child_count + 0
    while count > 1:
        half = count >> 1
        child += half * (value > nodes[np.uint64(child + half - 1)].upper_bound)
        count -= half
    candidate = nodes[np.uint64(child)]
    return child if (value > candidate.lower_bound) & (value <= candidate.upper_bound) else parent


@jit_subroutine
def _descend_rows(nodes: Array, raw: Floats, row_nodes: Array, active_rows: Array) -> None:
    """Write to `row_nodes` the deepest node that each row reaches along a single path.

    All rows advance one level per pass. `active_rows` is a scratch buffer of the same length.
    """
    for i in range(len(raw)):
        row_nodes[i], active_rows[i] = 0, i
    active_count = len(raw) if nodes[0].child_count else 0
    while active_count:
        next_count = 0
        for i in range(active_count):
            row = active_rows[np.uint64(next_count)] = active_rows[i]
            parent = row_nodes[row]
            value = raw[row, np.uint32(nodes[parent].feature)]
            row_nodes[row] = _find_child(nodes, parent + 0, value)
            next_count += (row_nodes[row] != parent) & (nodes[row_nodes[row]].child_count > 0)
        active_count = next_count


@jit_subroutine
def _distribute_row(
    nodes: Array,
    row_values: Floats,
    negative_is_missing: Bools,
    start_node: int,
    end_nodes: Ints,
    fractions: Floats,
) -> int:
    """List the nodes where one row ends, and its fraction at each. Return their number.

    The results fill `end_nodes` and `fractions` from the front. The back of the same arrays is a
    stack of unvisited nodes, which grows downward from `top`.
    """
    end_count, top = 0, len(end_nodes) - 1
    end_nodes[top], fractions[top] = start_node, 1.0
    while top < len(end_nodes):
        index, fraction, top_after_pop = end_nodes[top], fractions[top], top + 1
        node, top = nodes[index], top_after_pop
        if node.child_count:
            value = row_values[node.feature]
            if value != value or negative_is_missing[node.feature] & (value < 0):
                for child in range(node.first_child, node.first_child + node.child_count):
                    if nodes[child].fraction > 0:
                        top -= 1
                        end_nodes[top], fractions[top] = child, fraction * nodes[child].fraction
            else:  # the matching child replaces the popped entry, and keeps its fraction
                end_nodes[top - 1] = _find_child(nodes, index, value)
                top -= end_nodes[top - 1] != index
        if top == top_after_pop:  # nothing was pushed
            end_nodes[end_count], fractions[end_count] = index, fraction
            end_count += 1
    return end_count


@jit_kernel
def accumulate_tree_proba(
    nodes: Array,
    node_proba: Floats,
    node_outputs: Floats,
    tie_order: Ints,
    raw: Floats,
    negative_is_missing: Bools,
    weight: float,
    out: Floats,
) -> None:
    """Add `weight` times the probabilities to `out`, or hard votes if `tie_order` is not empty.

    A row that reaches a leaf along a single path takes the precomputed `node_outputs`. Any other
    row takes the mean of `node_proba` over its end nodes. Both have shape (nodes, classes).
    """
    end_nodes, fractions = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    row_nodes, proba = np.empty(len(raw), np.uint32), np.empty(out.shape[1])
    _descend_rows(nodes, raw, row_nodes, np.empty(len(raw), np.uint32))
    for label in range(len(proba)):
        for row in range(len(raw)):
            node = row_nodes[row]
            out[row, label] += weight * node_outputs[node, label] * (nodes[node].child_count == 0)
    for row in range(len(raw)):
        if not nodes[row_nodes[row]].child_count:
            continue
        end_count = _distribute_row(
            nodes, raw[row], negative_is_missing, row_nodes[row] + 0, end_nodes, fractions
        )
        for label in range(len(proba)):
            proba[label] = 0.0
            for i in range(end_count):
                proba[label] += fractions[i] * node_proba[end_nodes[i], label]
        if len(tie_order):
            winner = tie_order[0]
            for i in range(1, len(tie_order)):
                winner = tie_order[i] if proba[tie_order[i]] > proba[winner] else winner
            out[row, winner] += weight
        else:
            for label in range(len(proba)):
                out[row, label] += weight * proba[label]


@jit_kernel
def accumulate_class_counts(
    nodes: Array, raw: Floats, negative_is_missing: Bools, y: Ints, weights: Floats, out: Floats
) -> None:
    """Fill the zeroed `out` (nodes, classes) with the weight of the rows that reach each node."""
    end_nodes, fractions = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    row_nodes = np.empty(len(raw), np.uint32)
    _descend_rows(nodes, raw, row_nodes, np.empty(len(raw), np.uint32))
    for row in range(len(raw)):
        end_count = _distribute_row(
            nodes, raw[row], negative_is_missing, row_nodes[row] + 0, end_nodes, fractions
        )
        for i in range(end_count):
            out[end_nodes[i], y[row]] += fractions[i] * weights[row]
    for parent in range(len(nodes) - 1, -1, -1):
        first_child = nodes[parent].first_child
        for child in range(first_child, first_child + nodes[parent].child_count):
            for label in range(out.shape[1]):
                out[parent, label] += out[child, label]
