"""The four neighborhood-based undersamplers of Vuttipittayamongkol and Elyan (2020).

A row's neighborhood is its k nearest rows of any class, where by default
k = floor(sqrt(rows) + sqrt(imbalance ratio)). Each rule below returns a mask of the negatives to
remove. With more than two classes, each class in turn is positive, and all larger ones negative.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.neighbors.search import NeighborIndex
from rarefit.engine.samplers.cleaner_base import Cleaner, iter_minority_splits
from rarefit.engine.samplers.cost_models import (
    estimate_full_search_seconds,
    estimate_pairwise_seconds,
)
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import make_slices

_BLOCK_ENTRIES = 1 << 21  # rows times neighbors

type RemovalRule = Callable[[NeighborLists, Bools, Bools], Bools]


class NeighborLists:
    """Computes k-neighbor lists in blocks, because all of them would be larger than the table."""

    def __init__(self, index: NeighborIndex, k: int) -> None:
        self.index, self.k = index, k

    def iter_blocks(self, query_mask: Bools) -> Iterator[tuple[Ints, Ints]]:
        """Yield row indices (n,) and their neighbors (n, k), for the rows in `query_mask`."""
        rows = np.flatnonzero(query_mask)
        for block in make_slices(len(rows), _BLOCK_ENTRIES // self.k + 1):
            yield rows[block], self.index.find_neighbors(self.k, rows[block]).indices


def select_near_positives(lists: NeighborLists, is_positive: Bools, is_negative: Bools) -> Bools:
    """NB-Basic: select the negatives that have a positive neighbor."""
    is_selected = np.zeros_like(is_negative)
    for rows, neighbors in lists.iter_blocks(is_negative):
        is_selected[rows] = is_positive[neighbors].any(axis=1)
    return is_selected


def select_mutual_neighbors(lists: NeighborLists, is_positive: Bools, is_negative: Bools) -> Bools:
    """NB-Tomek: select the negatives that are a neighbor of one of their positive neighbors."""
    # A pair is encoded as positive_index * row_count + negative_index.
    row_count = len(is_positive)
    forward_pairs = np.concatenate(
        [
            (rows[:, None] * row_count + neighbors)[is_negative[neighbors]]
            for rows, neighbors in lists.iter_blocks(is_positive)
        ]
    )
    forward_pairs.sort()
    is_candidate = np.bincount(forward_pairs % row_count, minlength=row_count) > 0
    is_selected = np.zeros_like(is_negative)
    for rows, neighbors in lists.iter_blocks(is_candidate):
        reverse_pairs = (neighbors * row_count + rows[:, None])[is_positive[neighbors]]
        indices = np.searchsorted(forward_pairs, reverse_pairs).clip(max=len(forward_pairs) - 1)
        is_mutual = forward_pairs[indices] == reverse_pairs
        is_selected[reverse_pairs[is_mutual] % row_count] = True
    return is_selected


def select_common_neighbors(lists: NeighborLists, is_query: Bools, is_negative: Bools) -> Bools:
    """NB-Comm: select the negatives that are a neighbor of two or more query rows (positives)."""
    occurrences = np.zeros(len(is_negative), np.int64)
    for _, neighbors in lists.iter_blocks(is_query):
        occurrences += np.bincount(neighbors.ravel(), minlength=len(is_negative))
    return is_negative & (occurrences >= 2)


def select_recursive_neighbors(
    lists: NeighborLists, is_positive: Bools, is_negative: Bools
) -> Bools:
    """NB-Rec: apply NB-Comm, then apply it again with the selected rows as the queries."""
    is_selected = select_common_neighbors(lists, is_positive, is_negative)
    return is_selected | select_common_neighbors(lists, is_selected, is_negative)


def _apply_rule(
    rule: RemovalRule, dataset: Dataset, original_counts: Ints, seed: int, *, k: int | str
) -> Bools:
    index, is_removed = NeighborIndex(dataset.x.scaled), np.zeros(len(dataset), np.bool_)
    for is_positive, is_negative in iter_minority_splits(dataset, original_counts):
        imbalance_ratio = len(dataset) / np.count_nonzero(is_positive) - 1
        default_k = int(math.sqrt(len(dataset)) + math.sqrt(imbalance_ratio))
        lists = NeighborLists(index, default_k if isinstance(k, str) else k)
        is_removed |= rule(lists, is_positive, is_negative)
    return is_removed


def _estimate_seconds(workload: Workload, **_: object) -> float:
    return estimate_pairwise_seconds(workload) + 2e-7 * workload.row_count**1.5


_build_cleaner = partial(
    Cleaner,
    citation="Vuttipittayamongkol and Elyan 2020",
    options=(
        Hyperparameter(
            "k",
            "auto",
            "Number of neighbors; auto is sqrt(rows) + sqrt(imbalance ratio).",
            1,
            100_000,
        ),
    ),
    cost_model=_estimate_seconds,
)

NB_BASIC = _build_cleaner(
    name="nb-basic",
    summary="Removes each negative that has a positive among its neighbors.",
    use_case="For the highest recall. It removes all overlap, which can be most of the majority.",
    function=partial(_apply_rule, select_near_positives),
)

NB_TOMEK = _build_cleaner(
    name="nb-tomek",
    summary="Removes each negative that is a neighbor of one of its own positive neighbors.",
    use_case="To remove the overlap with fewer false positives than nb-basic.",
    function=partial(_apply_rule, select_mutual_neighbors),
)

NB_COMM = _build_cleaner(
    name="nb-comm",
    summary="Removes each negative that is a neighbor of two or more positives.",
    use_case="As the most conservative of the four: an isolated positive removes nothing.",
    function=partial(_apply_rule, select_common_neighbors),
    cost_model=estimate_full_search_seconds,
)

NB_REC = _build_cleaner(
    name="nb-rec",
    summary="Removes the same rows as nb-comm, then each negative that is a neighbor of two or "
    "more of those rows.",
    use_case="When nb-comm leaves too narrow a margin around the positives.",
    function=partial(_apply_rule, select_recursive_neighbors),
)
