"""The declaration of a method, and the result of fitting one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rarefit.arrays import Floats, Ints
from rarefit.engine.components import Component, Workload
from rarefit.engine.learners.base import SQUASH_OPTION, Learner
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.heavy_tails import HeavyTailPredictor
from rarefit.model_selection.splits import FoldTask
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.preprocessing.heavy_tails import HeavyTailScaler


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted predictor, with optional by-products of training."""

    predictor: Predictor
    # For each training row, scores from members that were trained without it and its group.
    oof_scores: Floats | None = None
    # Fits a cheaper approximation of the model to a fold's training rows, and scores its test rows.
    surrogate: Callable[[Dataset, FoldTask], Floats] | None = None
    # For each feature, the fraction of members that selected it.
    selection_rates: Floats | None = None
    member_count: int | None = None
    # Each training row's fold in the first cross-validation behind `oof_scores`.
    oof_fold_indices: Ints | None = None
    # The weight of each member type of a blend, by its name in the report.
    member_weights: dict[str, float] | None = None


def _estimate_single_fit_seconds(workload: Workload, **_: object) -> float:
    return workload.estimate_fit_seconds(workload.row_count)


@dataclass(frozen=True, kw_only=True)
class Method(Component):
    """A complete training procedure.

    `function(dataset, learner, seed, **settings)` returns a FitResult or a Predictor. If `learner`
    is None, the user cannot choose a learner, and `function` receives cart and ignores it.
    """

    function: Callable[..., FitResult | Predictor]
    learner: str | None = "cart"
    cost_model: Callable[..., float] = _estimate_single_fit_seconds
    # Whether calibration and threshold tuning for F1 are on by default.
    is_tuned: bool = False
    # Whether it is as accurate on a uniform sample of the majority classes as on all their rows.
    samples_majority: bool = False
    # The option for the number of members, if they are independent and identically distributed.
    member_count_option: str | None = None
    # Whether it accepts text columns. If not, it receives stacked margins in place of the text.
    reads_text: bool = False

    def fit(self, dataset: Dataset, learner: Learner, seed: int) -> FitResult:
        """Call `function`, after scaling heavy-tailed features if the learner sets `squash`."""
        if learner.settings.get(SQUASH_OPTION.name):
            scaler = HeavyTailScaler.fit(dataset.x)
            if len(scaler.input_indices):
                x = FeatureMatrix(scaler.transform(dataset.x.raw), dataset.x.cardinalities)
                scaled_fit = self.fit(
                    replace(dataset, x=x), learner.with_options(squash=False), seed
                )
                predictor = HeavyTailPredictor(scaled_fit.predictor, scaler, x.encoder)
                return replace(scaled_fit, predictor=predictor)
        result = self.function(dataset, learner, seed, **self.settings)
        return result if isinstance(result, FitResult) else FitResult(result)
