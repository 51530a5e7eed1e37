"""Sum the leaf values of a fold's quantized trees for a block of rows.

Moving one row down one node costs about as much as testing a node for 40 rows with SIMD
instructions. So the upper nodes are tested for all rows, from the bottom up: a node's result for a
row is that of the child that the row would go to. The root's result is then a leaf value, or a
lower node from which the row descends alone. A few rows all descend from the roots.

The arithmetic is on integers, so both ways give the same sums.
"""

from typing import Any

import numpy as np

from rarefit.arrays import Array
from rarefit.engine.predictors.oblique_forest import FEATURES_PER_SPLIT
from rarefit.engine.predictors.quantized.features import MIN_VECTORIZED_ROWS
from rarefit.engine.predictors.quantized.tree_table import (
    BUFFER,
    CHILD_BUFFERS,
    CHILDREN,
    FEATURES,
    OBLIQUE_COLUMN_COUNT,
    PRODUCT_SHIFT,
    ROOT_BUFFER,
    THRESHOLD,
    WEIGHTS,
    TreeTable,
)
from rarefit.runtime.jit import inline_subroutine, jit_subroutine
from rarefit.runtime.simd import (
    LANES,
    broadcast_scalar,
    load_vector,
    multiply_high_add,
    prefetch_element,
    select_greater,
    store_vector,
)

_ROW, _ROOT, _NODE = range(3)  # the fields of a descent


@jit_subroutine
def sum_leaf_values(
    features: Array, table: TreeTable, fold: int, buffers: Array, queue: Array, out: Array
) -> None:
    """Write the sums to `out` (rows,), int32. `features` is (features, padded rows), int16.

    `buffers` (buffers, padded rows) and `queue` (3, at least rows) of descents are scratch space.
    Axis-parallel trees need at least MIN_VECTORIZED_ROWS rows.
    """
    starts = table.tree_starts[table.fold_starts[fold] : table.fold_starts[fold + 1] + 1]
    results, queue_size = buffers[ROOT_BUFFER], np.uint64(0)
    for row in range(len(out)):
        out[row], results[row] = 0, ~0
    for tree in range(len(starts) - 1):
        if len(out) >= MIN_VECTORIZED_ROWS:
            nodes = table.nodes[starts[tree] : starts[tree + 1]]
            vectorized_count = _evaluate_nodes(features, nodes, len(out), buffers)
            for row in range(len(out)):
                out[row] += max(results[row], np.int16(0))
            if vectorized_count == len(nodes):
                continue
        for row in range(len(out)):
            _write_descent(queue, queue_size, row, starts[tree], results[row])
            queue_size += np.uint64(results[row] < 0)
        if queue_size + len(out) > queue.shape[1]:
            _descend_oblique_trees(features, table.nodes, queue, queue_size, out)
            queue_size = np.uint64(0)
    _descend_oblique_trees(features, table.nodes, queue, queue_size, out)


@jit_subroutine
def _evaluate_nodes(features: Array, nodes: Array, row_count: int, buffers: Array) -> int:
    """Write each row's result at each vectorized node to that node's buffer. Return their count."""
    vectorized_count = 0
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[np.uint64(index)]
        if node[BUFFER] < 0:
            continue
        vectorized_count += 1
        for side in 0, 1:  # see `CHILD_BUFFERS`
            store_vector(buffers[side], 0, broadcast_scalar(node[CHILDREN + side]))
        left, right = _get_index(node, CHILD_BUFFERS), _get_index(node, CHILD_BUFFERS + 1)
        split = node[THRESHOLD], _get_index(node, BUFFER), left, right
        x0 = features[_get_index(node, FEATURES)]
        if len(node) < OBLIQUE_COLUMN_COUNT:
            for row in range(0, row_count, LANES):
                _select_results(load_vector(x0, row), split, row, buffers)
            continue
        # Unrolled for FEATURES_PER_SPLIT == 4, so that these stay in registers.
        x1, x2 = features[_get_index(node, FEATURES + 1)], features[_get_index(node, FEATURES + 2)]
        x3, zeros = features[_get_index(node, FEATURES + 3)], broadcast_scalar(np.int16(0))
        w0, w1 = broadcast_scalar(node[WEIGHTS]), broadcast_scalar(node[WEIGHTS + 1])
        w2, w3 = broadcast_scalar(node[WEIGHTS + 2]), broadcast_scalar(node[WEIGHTS + 3])
        for row in range(0, row_count, LANES):
            projections = multiply_high_add(zeros, load_vector(x0, row), w0)
            projections = multiply_high_add(projections, load_vector(x1, row), w1)
            projections = multiply_high_add(projections, load_vector(x2, row), w2)
            projections = multiply_high_add(projections, load_vector(x3, row), w3)
            _select_results(projections, split, row, buffers)
    return vectorized_count


@inline_subroutine
def _select_results(values: Any, split: tuple[Any, ...], row: int, buffers: Array) -> None:
    """Copy a child's result to the node's buffer, for the LANES rows from `row`.

    `split` is the node's threshold, its buffer, and those of its left and right child.
    """
    threshold, buffer, left, right = split
    # A buffer before ROOT_BUFFER has one vector for all rows. A mask is faster than a branch.
    if_left = load_vector(buffers[left], row & -np.int64(left >= ROOT_BUFFER))
    if_right = load_vector(buffers[right], row & -np.int64(right >= ROOT_BUFFER))
    results = select_greater(values, broadcast_scalar(threshold), if_right, if_left)
    store_vector(buffers[buffer], row, results)


@jit_subroutine
def _descend_oblique_trees(
    features: Array, nodes: Array, queue: Array, size: np.uint64, out: Array
) -> None:
    """Add to `out` the leaf value that each of the first `size` descents in `queue` reaches.

    All advance one level at a time without branches, so that their memory accesses overlap. A
    separate loop drops the finished ones, since a store to a computed index stalls later loads.
    """
    while size:
        for index in range(size):
            row, node = np.uint32(queue[_ROW, index]), nodes[np.uint32(queue[_NODE, index])]
            projection = 0
            for term in range(FEATURES_PER_SPLIT):
                value = features[_get_index(node, FEATURES + term), row]
                projection += value * node[WEIGHTS + term] >> PRODUCT_SHIFT
            queue[_NODE, index] = node[np.uint64(CHILDREN + (projection > node[THRESHOLD]))]
        previous_size, size = size, np.uint64(0)
        for index in range(previous_size):
            row, root, child = queue[_ROW, index], queue[_ROOT, index], queue[_NODE, index]
            out[np.uint32(row)] += max(child, 0)
            prefetch_element(nodes, (root + max(~child, 0)) * OBLIQUE_COLUMN_COUNT)
            _write_descent(queue, size, row, root, child)
            size += np.uint64(child < 0)


@inline_subroutine
def _write_descent(queue: Array, index: np.uint64, row: int, root: int, reference: int) -> None:
    queue[_ROW, index], queue[_ROOT, index], queue[_NODE, index] = row, root, root + ~reference


@inline_subroutine
def _get_index(node: Array, column: int) -> np.uint16:
    """Return `node[column]` as an unsigned index, which skips numba's check for negatives."""
    return np.uint16(node[column])
