"""Convert the folds' trees to tables of int16 nodes, which `traversal` reads.

A node refers to a child with one int16: a leaf by its value, which is at least 0, and a node by
`~index`, counted from the root of its tree. A tree's nodes are in preorder.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rarefit.arrays import Array, Ints
from rarefit.engine.predictors.oblique_forest import FEATURES_PER_SPLIT, ObliqueForest
from rarefit.engine.predictors.packed.feature_tables import compute_starts
from rarefit.engine.predictors.quantized.features import MAX_INT16, STEPS_PER_UNIT, floor_thresholds
from rarefit.engine.predictors.quantized.heap_trees import NO_SPLIT, HeapTrees
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

# The columns of a node. An axis-parallel split ends after its first feature.
CHILDREN = 0  # left and right
BUFFER = 2  # the scratch row for the node's results, or -1 if the node is not vectorized
# The children's buffers. A leaf or a child that is not vectorized has its reference as the result
# for every row. That is written to buffer 0 for a left child, and to buffer 1 for a right one.
CHILD_BUFFERS = 3
THRESHOLD = 5
FEATURES = 6
WEIGHTS = FEATURES + FEATURES_PER_SPLIT
OBLIQUE_COLUMN_COUNT = WEIGHTS + FEATURES_PER_SPLIT

ROOT_BUFFER = 2
PRODUCT_SHIFT = 16  # a weight times a feature is shifted right by this many bits
_MAX_WEIGHT_SUM = 65_000  # of a node's absolute weights, so that its projection is an int16
# Testing a node for all rows pays if a few percent of them reach it. So an oblique node is
# vectorized if its subtree has over this fraction of the tree's nodes. Other nodes always are.
_MIN_VECTORIZED_FRACTION = 0.01


class Trees(NamedTuple):
    """Quantized trees, in any order of nodes."""

    roots: Ints  # in `roots` and `children`, ~n refers to node n, and other numbers are leaf values
    splits: Array  # (nodes, columns), int16: the columns of each node from THRESHOLD
    children: Ints  # (nodes, 2)


NO_TREES = Trees(np.empty(0, np.int64), np.empty((0, 2), np.int16), np.empty((0, 2), np.int64))


class TreeTable(NamedTuple):
    """Kernels take this as a plain tuple, which they receive much faster than a named one."""

    fold_starts: Ints  # (folds + 1,): each fold's range of trees
    tree_starts: Ints  # (trees + 1,): each tree's range of nodes
    nodes: Array  # (nodes, columns), int16

    @classmethod
    def from_folds(cls, folds: Sequence[Trees]) -> Self:
        """Concatenate the folds' trees. No two nodes may share a child."""
        fold_starts = compute_starts([len(trees.roots) for trees in folds])
        tree_starts = np.zeros(fold_starts[-1] + 1, np.int64)
        capacity = sum(len(trees.roots) + len(trees.splits) for trees in folds)
        nodes = np.zeros((capacity, THRESHOLD + folds[0].splits.shape[1]), np.int16)
        for trees, first_tree in zip(folds, fold_starts, strict=False):
            stack = np.empty((len(trees.splits) + 2, 3), np.int64)
            _append_trees(*trees, stack, tree_starts[first_tree:], nodes)
        return cls(fold_starts, tree_starts, nodes[: tree_starts[-1]].copy())


def quantize_forest(forest: ObliqueForest) -> Trees:
    """Return trees whose leaf values are probabilities times MAX_INT16."""
    weights, thresholds = np.hsplit(forest.weights.astype(np.float64), [FEATURES_PER_SPLIT])
    norms = np.maximum(
        abs(weights).max(axis=1) / MAX_INT16, abs(weights).sum(axis=1) / _MAX_WEIGHT_SUM
    )
    norms = np.maximum(norms, 1e-30)[:, None]
    thresholds = thresholds / norms * (STEPS_PER_UNIT / 2**PRODUCT_SHIFT)
    thresholds -= np.count_nonzero(weights, axis=1, keepdims=True) / 2  # each shift rounds down
    splits = np.hstack(
        [floor_thresholds(thresholds), forest.split_features, np.rint(weights / norms)]
    )
    leaf_values = np.rint(forest.leaf_values[:, 0] * MAX_INT16).astype(np.int64)

    def encode_references(references: Array) -> Ints:
        return np.where(references < 0, leaf_values[np.maximum(~references, 0)], ~references)

    roots, children = encode_references(forest.roots), encode_references(forest.children)
    return Trees(roots, splits.astype(np.int16), children)


def convert_heap_trees(heaps: HeapTrees, fold: int) -> Trees:
    """Return a fold's trees without the nodes that have no split."""
    trees = slice(*heaps.fold_starts[fold : fold + 2])
    splits, leaf_values = heaps.splits[trees], heaps.leaf_values[trees]
    # By heap index, in which the leaves follow the nodes.
    references = np.hstack([~np.arange(leaf_values.size).reshape(leaf_values.shape), leaf_values])
    for node in range(splits.shape[1] - 1, 0, -1):
        is_skipped = splits[:, node, 0] == NO_SPLIT
        np.copyto(references[:, node], references[:, 2 * node], where=is_skipped)
    return Trees(references[:, 1].copy(), splits.reshape(-1, 2), references.reshape(-1, 2))


@no_alloc_kernel
def _append_trees(
    roots: Ints, splits: Array, children: Ints, stack: Ints, tree_starts: Ints, out: Array
) -> None:
    """Write each tree to `out` from node `tree_starts[0]`, and its end to `tree_starts`.

    An entry of `stack` is a pending node: its index, its parent in `out`, and its side.
    """
    for tree, root in enumerate(roots):
        nodes, node_count = out[tree_starts[tree] :], 0
        stack[0, 0], stack[0, 1], stack_size = ~root, -1, 1
        if root >= 0:  # a single leaf, which becomes both children of a root
            nodes[0, CHILDREN] = nodes[0, CHILDREN + 1] = root
            node_count, stack_size = 1, 0
        while stack_size:
            stack_size -= 1
            source, parent = stack[stack_size, 0], stack[stack_size, 1]
            if parent >= 0:
                nodes[parent, CHILDREN + stack[stack_size, 2]] = ~node_count
            for column in range(splits.shape[1]):
                nodes[node_count, THRESHOLD + column] = splits[source, column]
            for side in 1, 0:
                child = nodes[node_count, CHILDREN + side] = children[source, side]
                if child < 0:
                    stack[stack_size, 0], stack[stack_size, 1] = ~child, node_count
                    stack[stack_size, 2] = side
                    stack_size += 1
            node_count += 1
        _assign_buffers(nodes[:node_count])
        tree_starts[tree + 1] = tree_starts[tree] + node_count


@jit_subroutine
def _assign_buffers(nodes: Array) -> None:
    """Choose the vectorized nodes of one tree, and a buffer for the results of each.

    Nodes are evaluated in reverse, so a right subtree comes before the left one. A node therefore
    shares its buffer with its children, but a left child must not overwrite the right one's.
    """
    for node in range(len(nodes) - 1, -1, -1):  # first, each subtree's size
        nodes[node, BUFFER] = 1
        for child in nodes[node, CHILDREN:BUFFER]:
            if child < 0:
                nodes[node, BUFFER] += nodes[~child, BUFFER]
    is_oblique = nodes.shape[1] == OBLIQUE_COLUMN_COUNT
    min_size = _MIN_VECTORIZED_FRACTION * len(nodes) if is_oblique else 0
    nodes[0, BUFFER] = ROOT_BUFFER
    for node in range(len(nodes)):
        buffer = nodes[node, BUFFER]
        for side in 1, 0:
            child = nodes[node, CHILDREN + side]
            nodes[node, CHILD_BUFFERS + side] = side
            if child < 0 and nodes[~child, BUFFER] > min_size:
                nodes[~child, BUFFER] = nodes[node, CHILD_BUFFERS + side] = buffer
                buffer += 1
            elif child < 0:
                nodes[~child, BUFFER] = -1
