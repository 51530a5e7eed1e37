"""A k-d tree (Friedman, Bentley and Finkel 1977), for points of low intrinsic dimension.

Departures:
- A node is split at the mean of its highest-variance column, which suits skewed and 0/1 columns
  better than the median does.
- A node stores its lowest point index, so that ties go to the lower index without a visit to every
  tied point.

benchmarks/neighbors.py compares it with scipy.spatial.KDTree.
"""

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.neighbors.heap import compute_distance, is_closer, push_candidate
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

_MAX_LEAF_SIZE = 24
_VARIANCE_SAMPLE_SIZE = 48
_MAX_MEAN_SPLIT_DEPTH = 100  # deeper nodes are split in half, which bounds the depth
_STACK_SIZE = 2 * _MAX_MEAN_SPLIT_DEPTH
_NODE_VISIT_COST = 4  # in distance computations
# Columns of the node table. A node owns the range _START to _END of the reordered points. Its right
# child follows its left child, and a leaf's _LEFT_CHILD is 0.
_START, _END, _LEFT_CHILD, _DEPTH, _MIN_INDEX = range(5)


class KdTree:
    """A tree on a copy of `points`. Row i of the copy is the original row `order[i]`."""

    def __init__(self, points: Floats) -> None:
        self.order = np.arange(len(points))
        nodes = np.zeros((2 * len(points), 5), np.int64)
        node_count = _build_nodes(points, self.order, np.empty_like(self.order), nodes)
        self.nodes = nodes[:node_count].copy()
        self.points = points[self.order]
        self.boxes = np.empty((node_count, 2, points.shape[1]))
        _compute_boxes(self.points, self.order, self.nodes, self.boxes)

    def find_neighbors(
        self, queries: Floats, excluded: Ints, indices: Ints, distances: Floats, manhattan: bool
    ) -> int:
        """Fill the heaps `indices` and `distances`, and return the cost in distance computations.

        Query q ignores the point `excluded[q]`.
        """
        tree = self.points, self.order, self.nodes, self.boxes
        stack = np.empty(_STACK_SIZE, np.int64), np.empty(_STACK_SIZE)
        return _search_tree(*tree, queries, excluded, indices, distances, manhattan, *stack)


@no_alloc_kernel
def _choose_split(points: Floats, order: Ints, start: int, end: int) -> tuple[int, float]:
    """Return the highest-variance column in a sample of `order[start:end]`, and its mean."""
    stride = (end - start) // _VARIANCE_SAMPLE_SIZE + 1
    best_scatter, best_column, mean = -1.0, 0, 0.0
    for column in range(points.shape[1]):
        origin = points[order[start], column]  # subtracted to avoid cancellation
        total = square_sum = count = 0.0
        for i in range(start, end, stride):
            value = points[order[i], column] - origin
            total, square_sum, count = total + value, square_sum + value * value, count + 1
        scatter = square_sum - total * total / count
        if scatter > best_scatter:
            best_scatter, best_column, mean = scatter, column, origin + total / count
    return best_column, mean


@no_alloc_kernel
def _build_nodes(points: Floats, order: Ints, right_points: Ints, nodes: Ints) -> int:
    """Fill `nodes` breadth-first, partition `order` to match, and return the node count.

    `right_points` is scratch space.
    """
    nodes[0, _END] = len(order)
    node, node_count = 0, 1
    while node < node_count:
        start, end = nodes[node, _START], nodes[node, _END]
        if end - start > _MAX_LEAF_SIZE:
            column, threshold = _choose_split(points, order, start, end)
            middle, right_count = start, 0
            for i in range(start, end):
                point = order[i]
                order[middle] = right_points[right_count] = point  # branchless: write both
                goes_left = points[point, column] <= threshold
                middle, right_count = middle + goes_left, right_count + 1 - goes_left
            for i in range(right_count):
                order[middle + i] = right_points[i]
            if middle in (start, end) or nodes[node, _DEPTH] > _MAX_MEAN_SPLIT_DEPTH:
                middle = (start + end) // 2
            left, right = node_count, node_count + 1
            nodes[node, _LEFT_CHILD] = left
            nodes[left, _START], nodes[left, _END] = start, middle
            nodes[right, _START], nodes[right, _END] = middle, end
            nodes[left, _DEPTH] = nodes[right, _DEPTH] = nodes[node, _DEPTH] + 1
            node_count += 2
        node += 1
    return node_count


@no_alloc_kernel
def _compute_boxes(points: Floats, order: Ints, nodes: Ints, boxes: Floats) -> None:
    """Fill each node's _MIN_INDEX and bounding box, from the reordered `points`.

    `boxes` is nodes x 2 x columns: the minima, then the maxima.
    """
    for node in range(len(nodes) - 1, -1, -1):
        start, end, left = nodes[node, _START], nodes[node, _END], nodes[node, _LEFT_CHILD]
        for column in range(points.shape[1]):
            low = high = points[start, column]
            if left:
                low = min(boxes[left, 0, column], boxes[left + 1, 0, column])
                high = max(boxes[left, 1, column], boxes[left + 1, 1, column])
            else:
                for i in range(start, end):
                    low, high = min(low, points[i, column]), max(high, points[i, column])
            boxes[node, 0, column], boxes[node, 1, column] = low, high
        min_index = order[start]
        for i in range(start, end):
            min_index = min(min_index, order[i])
        nodes[node, _MIN_INDEX] = min_index


@jit_subroutine
def _compute_box_distance(
    queries: Floats, query: int, boxes: Floats, node: int, manhattan: bool
) -> float:
    """Return a lower bound on the distance to the points of `node`. It holds despite rounding."""
    distance = 0.0
    for column in range(boxes.shape[2]):
        value = queries[query, column]
        difference = abs(value - min(max(value, boxes[node, 0, column]), boxes[node, 1, column]))
        distance += difference if manhattan else difference * difference
    return distance


@no_alloc_kernel
def _search_tree(
    points: Floats,
    order: Ints,
    nodes: Ints,
    boxes: Floats,
    queries: Floats,
    excluded: Ints,
    indices: Ints,
    distances: Floats,
    manhattan: bool,
    node_stack: Ints,
    bound_stack: Floats,
) -> int:
    """Search depth-first, nearer child first, and return the cost in distance computations.

    The stacks hold the pending nodes and the lower bounds on their distances.
    """
    cost = 0
    for query in range(len(queries)):
        node_stack[0], bound_stack[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node, bound = node_stack[top], bound_stack[top]
            min_index = nodes[node, _MIN_INDEX]
            if not is_closer(bound, min_index, distances[query, 0], indices[query, 0]):
                continue
            left = nodes[node, _LEFT_CHILD]
            if left:
                left_bound = _compute_box_distance(queries, query, boxes, left, manhattan)
                right_bound = _compute_box_distance(queries, query, boxes, left + 1, manhattan)
                node_stack[top] = left + (left_bound <= right_bound)
                bound_stack[top] = max(left_bound, right_bound)
                node_stack[top + 1] = left + (left_bound > right_bound)
                bound_stack[top + 1] = min(left_bound, right_bound)
                top += 2
                cost += _NODE_VISIT_COST
                continue
            cost += nodes[node, _END] - nodes[node, _START]
            for i in range(nodes[node, _START], nodes[node, _END]):
                distance, point = compute_distance(queries, query, points, i, manhattan), order[i]
                is_candidate = is_closer(distance, point, distances[query, 0], indices[query, 0])
                if is_candidate and point != excluded[query]:
                    push_candidate(indices, distances, query, indices.shape[1], point, distance)
    return cost
