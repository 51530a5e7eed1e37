"""The decision rule, which converts scores to predicted classes."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints, is_permutation
from rarefit.engine.voters.votes import argmax_with_tie_break
from rarefit.errors import check_stored_model
from rarefit.models.postprocessing.costs import MisclassificationCosts


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Applies `costs` if set, else `threshold` if set, else the argmax of the weighted scores."""

    tie_order: Ints  # class indices, in the order in which they win ties
    threshold: float | None = None  # binary only: predict positive at this score or above
    class_weights: Floats | None = None  # a multiplier for each class's score
    costs: MisclassificationCosts | None = None  # binary only: yields a threshold per row

    def __call__(self, scores: Floats, row_costs: Floats | None = None) -> Ints:
        """Return each row's class index. `row_costs` is required if `costs` is set."""
        if self.costs is not None:
            assert row_costs is not None
            thresholds = self.costs.compute_thresholds(row_costs)
            return ((scores[:, 1] >= thresholds) & (thresholds < 1)).astype(np.int64)
        if self.threshold is not None:
            return (scores[:, 1] >= self.threshold).astype(np.int64)
        if self.class_weights is not None:
            scores = scores * self.class_weights
        return argmax_with_tie_break(scores, self.tie_order)

    def validate(self, class_count: int) -> None:
        check_stored_model(
            class_count > 1 and is_permutation(self.tie_order, class_count),
            f"DecisionRule.tie_order is not a permutation of {class_count} classes",
        )
        check_stored_model(
            self.threshold is None or class_count == 2,
            f"DecisionRule.threshold needs 2 classes, not {class_count}",
        )
        if self.class_weights is not None:
            shape = self.class_weights.shape
            check_stored_model(
                shape == (class_count,),
                f"DecisionRule.class_weights has shape {shape}; expected ({class_count},)",
            )
