"""A k-nearest-neighbors predictor for one member, or for hundreds that share training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.neighbors.search import NeighborIndex
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.engine.predictors.validation import (
    require_indices,
    require_ndim,
    require_shape,
    require_tie_order,
)
from rarefit.errors import check_stored_model
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map

_SEARCH_BLOCK_ENTRIES = 1 << 20  # queries times neighbors
_VOTE_BLOCK_ENTRIES = 1 << 17  # queries times members
_RETRY_GROWTH = 4  # factor on the neighbor count, for queries that found too few
_MAX_COORDINATE = 1e12


@dataclass(frozen=True, eq=False)
class KNeighborsPredictor(Predictor):
    """The mean over members of the weighted class fractions among each member's k nearest points.

    Each training point is stored once, with the list of members that contain it. A query scans all
    points by increasing distance until every member has k, so no distance is computed twice.
    """

    merge_priority = MergePriority.K_NEIGHBORS

    points: Floats  # (points, features), standardized; of equidistant points the first is nearer
    row_indices: Ints  # (points,): each point's row in the training set
    labels: Ints  # (points,)
    weights: Floats  # (points,): sample weights in (0, 1]
    # In CSR layout, point i belongs to member_indices[member_offsets[i] : member_offsets[i + 1]].
    member_offsets: Ints  # (points + 1,)
    member_indices: NDArray[np.int32]
    member_count: int
    class_count: int
    k: int
    tie_order: Ints | None = None  # (classes,): if set, each member casts a hard vote

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        queries, totals = x.scaled, np.zeros((len(x), self.class_count))
        # One point in `sparsity` belongs to a given member. The logarithm allows for the member
        # whose points come last, so the first search is nearly always enough.
        sparsity = self.member_count * len(self.points) / len(self.member_indices)
        neighbor_count = int(self.k * sparsity * (1 + 2.5 * np.log(self.member_count)))
        pending = np.arange(len(x))
        while len(pending):
            for block in make_slices(len(pending), _SEARCH_BLOCK_ENTRIES // neighbor_count + 1):
                rows = pending[block]
                neighbors = self._index.find_nearest(queries[rows], neighbor_count).indices
                totals[rows] = self._sum_votes(neighbors)
            if neighbor_count >= len(self.points):
                break
            pending = pending[np.isnan(totals[pending, 0])]
            neighbor_count *= _RETRY_GROWTH
        return totals / self.member_count

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.points)

    @cached_property
    def _k_per_member(self) -> Ints:
        """`k`, or the member's number of points if that is smaller."""
        return np.minimum(np.bincount(self.member_indices, minlength=self.member_count), self.k)

    def _sum_votes(self, neighbors: Ints) -> Floats:
        """Sum the members' probabilities per query, with NaN where `neighbors` has too few."""
        totals = np.zeros((len(neighbors), self.class_count))
        tie_order = np.empty(0, np.int64) if self.tie_order is None else self.tie_order
        k_per_member = self._k_per_member

        def sum_block(block: slice) -> None:
            _accumulate_votes(
                neighbors[block],
                self.labels,
                self.weights,
                self.member_offsets,
                self.member_indices,
                k_per_member,
                tie_order,
                np.empty(self.member_count, np.int64),
                np.empty((self.member_count, self.class_count)),
                totals[block],
            )

        block_size = _VOTE_BLOCK_ENTRIES // self.member_count + 1
        thread_map(sum_block, make_slices(len(neighbors), block_size))
        return totals

    def to_hard_voter(self, tie_order: Ints) -> Predictor:
        if self.member_count > 1 or self.tie_order is not None:
            return super().to_hard_voter(tie_order)
        return replace(self, tie_order=tie_order)

    @classmethod
    def merge(cls, predictors: Sequence[Self]) -> Predictor:
        if len({(predictor.k, str(predictor.tie_order)) for predictor in predictors}) > 1:
            return super().merge(predictors)
        row_indices, labels, weights, points = (
            np.concatenate([getattr(predictor, name) for predictor in predictors])
            for name in ("row_indices", "labels", "weights", "points")
        )

        # Deduplicate the points by their bytes, and sort them by training row.
        records = np.column_stack([row_indices, labels, weights, points])
        keys = records.view(f"V{records.shape[1] * records.itemsize}")[:, 0]
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(row_indices[first_indices], kind="stable")
        unique_indices, merged_point_indices = first_indices[order], np.argsort(order)[inverse]

        # Renumber the members consecutively, and rebuild the lists of each point's members.
        first_members = np.cumsum([0, *(predictor.member_count for predictor in predictors)])
        members_per_point = np.concatenate(
            [np.diff(predictor.member_offsets) for predictor in predictors]
        )
        members = np.concatenate(
            [predictor.member_indices + first_members[i] for i, predictor in enumerate(predictors)]
        )
        member_offsets, member_indices = build_member_index(
            merged_point_indices.repeat(members_per_point), members
        )
        return replace(
            predictors[0],
            points=points[unique_indices],
            row_indices=row_indices[unique_indices],
            labels=labels[unique_indices],
            weights=weights[unique_indices],
            member_offsets=member_offsets,
            member_indices=member_indices,
            member_count=int(first_members[-1]),
        )

    def validate(self, shape: PredictorShape) -> None:
        point_count = len(self.points)
        check_stored_model(point_count, "KNeighborsPredictor.points is empty")
        require_shape("KNeighborsPredictor.points", self.points, (point_count, shape.width))
        check_stored_model(
            (np.abs(self.points) <= _MAX_COORDINATE).all(),
            f"KNeighborsPredictor.points contains NaN or a magnitude above {_MAX_COORDINATE:g}",
        )
        require_shape("KNeighborsPredictor.row_indices", self.row_indices, (point_count,))
        require_shape("KNeighborsPredictor.labels", self.labels, (point_count,))
        require_shape("KNeighborsPredictor.weights", self.weights, (point_count,))
        check_stored_model(
            self.class_count == shape.class_count,
            f"KNeighborsPredictor.class_count is {self.class_count}; expected {shape.class_count}",
        )
        require_indices("KNeighborsPredictor.labels", self.labels, self.class_count)
        require_tie_order("KNeighborsPredictor.tie_order", self.tie_order, self.class_count)
        check_stored_model(
            ((self.weights > 0) & (self.weights <= 1)).all(),
            "KNeighborsPredictor.weights has a value outside (0, 1]",
        )
        check_stored_model(
            0 < self.k < 2**31, f"KNeighborsPredictor.k is {self.k}; expected 1 to 2**31 - 1"
        )
        self._validate_member_index()

    def _validate_member_index(self) -> None:
        offsets, members = self.member_offsets, self.member_indices
        require_ndim("KNeighborsPredictor.member_indices", members, 1)
        require_shape("KNeighborsPredictor.member_offsets", offsets, (len(self.points) + 1,))
        require_indices("KNeighborsPredictor.member_offsets", offsets, len(members) + 1)
        check_stored_model(
            offsets[0] == 0 and offsets[-1] == len(members) and (np.diff(offsets) > 0).all(),
            f"KNeighborsPredictor.member_offsets must increase strictly from 0 to {len(members)}",
        )
        require_indices("KNeighborsPredictor.member_indices", members, self.member_count)
        # The first condition bounds the array that the second allocates.
        check_stored_model(
            self.member_count <= len(members) and self._k_per_member.all(),
            "KNeighborsPredictor has a member without points",
        )


def build_member_index(
    point_indices: Ints, member_indices: Array
) -> tuple[Ints, NDArray[np.int32]]:
    """Convert (point, member) pairs to KNeighborsPredictor's member_offsets and member_indices."""
    offsets = np.concatenate([[0], np.bincount(point_indices).cumsum()])
    return offsets, member_indices[np.argsort(point_indices, kind="stable")].astype(np.int32)


@no_alloc_kernel
def _accumulate_votes(
    neighbors: Ints,
    labels: Ints,
    weights: Floats,
    member_offsets: Ints,
    member_indices: Array,
    k_per_member: Ints,
    tie_order: Ints,
    remaining: Ints,
    class_weights: Floats,
    out: Floats,
) -> None:
    """Add every member's probabilities to `out`, or hard votes if `tie_order` is not empty.

    `neighbors` lists each query's points, nearest first. If a list ends before every member has
    its k points, `out[query, 0]` is set to NaN. `remaining` (members,) and `class_weights`
    (members, classes) are scratch buffers.
    """
    member_count, class_count = class_weights.shape
    for query in range(len(neighbors)):
        for member in range(member_count):
            remaining[member] = k_per_member[member]
        class_weights[:], incomplete_count = 0.0, member_count
        for point in neighbors[query]:
            for member in member_indices[member_offsets[point] : member_offsets[point + 1]]:
                if remaining[member]:
                    class_weights[member, labels[point]] += weights[point]
                    remaining[member] -= 1
                    incomplete_count -= remaining[member] == 0
            if not incomplete_count:
                break
        if incomplete_count:
            out[query, 0] = np.nan
            continue
        for member in range(member_count):
            if len(tie_order):
                winner = tie_order[0]
                for label in tie_order:
                    is_better = class_weights[member, label] > class_weights[member, winner]
                    winner = label if is_better else winner
                out[query, winner] += 1.0
                continue
            total = class_weights[member].sum()
            for label in range(class_count):
                out[query, label] += class_weights[member, label] / total
