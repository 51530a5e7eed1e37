"""The weight of each member type in `auto`'s blend, fitted to out-of-fold margins."""

from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.methods.auto import hyperparameters as hp
from rarefit.engine.methods.auto.fold_ensemble import FOREST_INDEX, MEMBER_NAMES
from rarefit.engine.methods.auto.linear import build_linear_members
from rarefit.engine.methods.stacking import StackedFeatures
from rarefit.engine.optimization import blend_margins
from rarefit.engine.predictors.blend import BlendPredictor, FoldEnsemble
from rarefit.engine.voters.blend import fit_blend
from rarefit.preprocessing.dataset import Dataset


@dataclass(frozen=True, eq=False)
class BlendWeights:
    """A linear combination of the members' margins."""

    weights: Floats  # (members,); 0 for a dropped member
    bias: Floats  # (outputs,)

    def combine_margins(self, margins: Floats) -> Floats:
        """Reduce (members, rows, outputs) to (rows, outputs)."""
        return blend_margins(margins, self.weights, self.bias)

    @property
    def active_indices(self) -> Ints:
        return np.flatnonzero(self.weights)

    def get_named_weights(self, ensemble_size: int) -> dict[str, float]:
        """Return the nonzero weights by member name. Those of the linear members are summed."""
        weights = dict(zip(MEMBER_NAMES, self.weights[:ensemble_size].tolist(), strict=False))
        weights["Linear models of text and crosses"] = float(self.weights[ensemble_size:].sum())
        return {name: weight for name, weight in weights.items() if weight}

    def build_predictor(
        self, fold_ensembles: list[FoldEnsemble], stacked: StackedFeatures, dataset: Dataset
    ) -> BlendPredictor:
        """Build the blend of the members whose weight is not 0."""
        ensemble_size = len(fold_ensembles[0].members)
        member_indices = self.active_indices[self.active_indices < ensemble_size]
        return BlendPredictor(
            tuple(ensemble.select_members(member_indices) for ensemble in fold_ensembles),
            self.weights[member_indices],
            self.bias,
            build_linear_members(stacked, dataset, self.weights[ensemble_size:]),
        )


@dataclass(frozen=True, eq=False)
class OutOfFoldMargins:
    """The training set of the blend weights."""

    margins: Floats  # (members, rows, outputs)
    y: Ints
    sample_weight: Floats
    prior_weights: Floats  # (members,), as `fit_blend` takes them
    ensemble_size: int  # the leading members that form a fold ensemble; the rest are linear

    def fit_weights(self, *, use_forest: bool = True) -> BlendWeights:
        """Fit the weights, drop the small ones, and recalibrate the remaining blend.

        The fold ensemble always keeps its highest-weighted member.
        """
        is_forest = np.arange(len(self.prior_weights)) == FOREST_INDEX
        is_included = use_forest | ~is_forest
        weights = np.zeros(len(self.prior_weights))
        weights[is_included], bias = fit_blend(
            self.margins[is_included], self.y, self.sample_weight, self.prior_weights[is_included]
        )
        min_fractions = np.where(is_forest, hp.BLEND_MIN_FOREST_WEIGHT, hp.BLEND_MIN_WEIGHT)
        pruned = np.where(weights >= min_fractions * weights.sum(), weights, 0)
        best_index = weights[: self.ensemble_size].argmax()
        pruned[best_index] = weights[best_index]
        if (pruned != weights).any():
            pruned_margins = blend_margins(self.margins, pruned, 0 * bias)[None]
            scale, bias = fit_blend(pruned_margins, self.y, self.sample_weight, np.ones(1))
            pruned *= scale
        pruned[best_index] = max(pruned[best_index], 1e-6)
        return BlendWeights(pruned, bias)
