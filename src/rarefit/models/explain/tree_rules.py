"""A single decision tree as indented rules, in terms of the input's column names and values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.predictors.base import HardVoter, Predictor, VotingPredictor
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.engine.predictors.trees import LEAF, TreeEnsemblePredictor
from rarefit.engine.probabilities import normalize_scores, to_two_class_scores
from rarefit.preprocessing.encoder import Encoder
from rarefit.runtime.parallel import make_slices

type Formatter = Callable[[float], str]
# A node's (condition, child) pairs. A child equal to the node itself is its fallback branch, for
# rows that match no other condition.
type Branches = list[tuple[str, int]]

_INDENT = "|   "
_MAX_INDENT_DEPTH = 60
_MAX_LISTED_CATEGORIES = 6
_BLOCK_ROWS = 256
_ZERO_TOLERANCE = 1e-320  # a subnormal threshold is printed as 0


def format_tree_rules(
    predictor: Predictor,
    encoder: Encoder,
    feature_names: Sequence[str],
    categories: Sequence[Sequence[str]],
    classes: Sequence[str],
    formatters: Sequence[Formatter | None] | None = None,
) -> list[str] | None:
    """Return the lines that describe `predictor`, or None unless it is a single tree.

    `categories` has each feature's category labels, and is empty for a numeric one. `formatters`
    may give a feature, such as a date, its own threshold format. Names are not escaped.
    """
    formatter = _BranchFormatter(
        encoder, feature_names, categories, formatters or [None] * len(feature_names)
    )
    tree = _unwrap_single_member(predictor)
    if isinstance(tree, MultiwayTreePredictor):
        probabilities = normalize_scores(tree.class_counts)
        row_counts = tree.class_counts.sum(axis=1)
        return _format_lines(
            0,
            lambda node: formatter.format_multiway_split(tree, node),
            lambda node, is_fallback: _format_leaf(
                probabilities[node], classes, None if is_fallback else row_counts[node]
            ),
        )
    if isinstance(tree, TreeEnsemblePredictor) and len(tree.roots) == 1:
        # In a corrupt model, nodes that share children could make the traversal endless.
        left_children = tree.children[tree.split_features != LEAF]
        if len(np.unique([left_children, left_children + 1])) != 2 * len(left_children):
            return None
        values = tree.leaf_values
        probabilities = to_two_class_scores(values[:, 0]) if values.shape[1] == 1 else values
        return _format_lines(
            int(tree.roots[0]),
            lambda node: formatter.format_binary_split(tree, node),
            lambda node, _: _format_leaf(probabilities[tree.children[node]], classes, None),
        )
    return None


def _unwrap_single_member(predictor: Predictor) -> Predictor:
    if isinstance(predictor, HardVoter):
        return _unwrap_single_member(predictor.member)
    if isinstance(predictor, VotingPredictor) and len(predictor.members) == 1:
        return _unwrap_single_member(predictor.members[0])
    return predictor


def _format_lines(
    root: int, get_branches: Callable[[int], Branches], format_leaf: Callable[[int, bool], str]
) -> list[str]:
    """Traverse depth first. `format_leaf` receives a node and whether it is a fallback branch."""
    lines, stack = [], [("always", root, -1, -1)]
    while stack:
        condition, node, parent, depth = stack.pop()
        is_fallback = node == parent
        branches = [] if is_fallback else get_branches(node)
        indent = _INDENT * min(depth, _MAX_INDENT_DEPTH)
        if depth > _MAX_INDENT_DEPTH:
            indent += f"(depth {depth}) "
        if not branches:
            lines.append(f"{indent}{condition}: {format_leaf(node, is_fallback)}")
        elif depth >= 0:
            lines.append(indent + condition)
        stack += [(text, child, node, depth + 1) for text, child in reversed(branches)]
    return lines


def _format_leaf(probabilities: Floats, classes: Sequence[str], row_count: float | None) -> str:
    predicted = len(probabilities) - 1 - int(probabilities[::-1].argmax())  # the last wins a tie
    support = ""
    if row_count is not None:
        count = f"{row_count:,.1f}".removesuffix(".0")
        support = f" of {count} {'row' if count == '1' else 'rows'}"
    return f"{classes[predicted]} ({probabilities[predicted]:.0%}{support})"


@dataclass(frozen=True)
class _BranchFormatter:
    encoder: Encoder
    feature_names: Sequence[str]
    categories: Sequence[Sequence[str]]
    formatters: Sequence[Formatter | None]

    def format_multiway_split(self, tree: MultiwayTreePredictor, node: int) -> Branches:
        if not tree.branch_counts[node]:
            return []
        feature, first_child = int(tree.split_features[node]), int(tree.first_child[node])
        name, labels = self.feature_names[feature], self.categories[feature]
        branches, covered_category_count, covered_up_to = [], 0, -math.inf
        for child in range(first_child, first_child + tree.branch_counts[node]):
            lower, upper = float(tree.lower_bounds[child]), float(tree.upper_bounds[child])
            if math.isnan(upper):
                branches.append((f"{name} is missing", child))
            elif len(labels):
                label = labels[int(np.clip(upper, 0, len(labels) - 1))]
                branches.append((f"{name} = {label}", child))
                covered_category_count += 1
            else:
                branches.append((self._format_interval(feature, lower, upper), child))
                if lower == covered_up_to:
                    covered_up_to = upper
        has_gap = covered_category_count < len(labels) if len(labels) else covered_up_to < math.inf
        if has_gap:
            branches.append((f"any other {name}", node))
        return branches

    def format_binary_split(self, tree: TreeEnsemblePredictor, node: int) -> Branches:
        column, threshold = tree.split_features[node], tree.thresholds[node]
        if column == LEAF:
            return []
        feature = int(self.encoder.transformer.source_indices[column])
        if self.encoder.cardinalities[feature]:
            conditions = self._format_category_conditions(feature, column, threshold)
        else:
            conditions = (
                self._format_interval(feature, -math.inf, threshold),
                self._format_interval(feature, threshold, math.inf),
            )
        left_child = int(tree.children[node])
        return [(conditions[0], left_child), (conditions[1], left_child + 1)]

    def _format_category_conditions(
        self, feature: int, column: int, threshold: float
    ) -> tuple[str, str]:
        """Return the left and right conditions of a split on `column`, an encoding of `feature`."""
        name, labels = self.feature_names[feature], self.categories[feature]
        goes_right = np.empty(len(labels), np.bool_)
        for codes in make_slices(len(labels), _BLOCK_ROWS):
            raw = np.zeros((codes.stop - codes.start, len(self.encoder.cardinalities)))
            raw[:, feature] = np.arange(codes.start, codes.stop)
            goes_right[codes] = self.encoder.impute_features(raw)[:, column] > threshold
        right_labels = [labels[code] for code in np.flatnonzero(goes_right).tolist()]
        if not right_labels:  # the indicator for missing values
            return f"{name} is not missing", f"{name} is missing"
        if len(right_labels) == 1:
            return f"{name} != {right_labels[0]}", f"{name} = {right_labels[0]}"
        if len(right_labels) <= _MAX_LISTED_CATEGORIES:
            label_list = ", ".join(right_labels)
            return f"{name} is none of {label_list}", f"{name} is one of {label_list}"
        description = f"among its {len(right_labels):,} most frequent values"
        return f"{name} is not {description}", f"{name} is {description}"

    def _format_interval(self, feature: int, lower: float, upper: float) -> str:
        """Format `lower < value <= upper`, omitting an infinite bound."""
        name = self.feature_names[feature]
        lower_text, is_lower_inclusive = self._format_bound(feature, lower)
        upper_text, is_upper_exclusive = self._format_bound(feature, upper)
        if upper == math.inf:
            operator = ">=" if is_lower_inclusive else ">"
            return f"{name} {operator} {lower_text}" if lower > -math.inf else f"any {name}"
        prefix = f"{lower_text} {'<=' if is_lower_inclusive else '<'} " if lower > -math.inf else ""
        return f"{prefix}{name} {'<' if is_upper_exclusive else '<='} {upper_text}"

    def _format_bound(self, feature: int, bound: float) -> tuple[str, bool]:
        """Return `bound` as text, and whether that was rounded up, so that `<=` becomes `<`."""
        text = "0" if abs(bound) < _ZERO_TOLERANCE else f"{bound:.15g}"
        formatter, rounded = self.formatters[feature], float(text)
        if formatter and math.isfinite(rounded):
            text = formatter(rounded)
        return text, rounded > bound
