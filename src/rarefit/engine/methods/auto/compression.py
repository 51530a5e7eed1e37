"""Choose the predictor that `auto` saves: a student, a cascade, or its blend, quantized.

In a cascade, the blend rescores the rows to which the student gives the highest margins.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.engine.components import Hyperparameter
from rarefit.engine.methods.auto import student_hyperparameters as hp
from rarefit.engine.methods.auto.blending import BlendWeights, OutOfFoldMargins
from rarefit.engine.methods.auto.distillation import distill_ensemble
from rarefit.engine.methods.auto.fold_ensemble import FOREST_INDEX
from rarefit.engine.methods.auto.hyperparameters import MAX_INDICATORS
from rarefit.engine.methods.auto.quantization import quantize_blend
from rarefit.engine.methods.auto.student_validation import compute_expected_metrics
from rarefit.engine.methods.stacking import StackedFeatures
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.preprocessing.dataset import Dataset

DISTIL_OPTION = Hyperparameter(
    "distil",
    "auto",
    "Whether to distill the blend into a small, fast model; auto tries from "
    f"{hp.DISTILL_MIN_ROWS:,} rows, and no also leaves the blend unquantized.",
    choices=("auto", "yes", "no"),
)


@dataclass(frozen=True, eq=False)
class BlendFit:
    """A fitted blend, with its training rows and their out-of-fold margins."""

    teacher: BlendPredictor  # fold ensemble i was fitted without fold i of `stacked.fold_indices`
    dataset: Dataset  # without the stacked features
    stacked: StackedFeatures
    oof: OutOfFoldMargins  # of each member
    blend: BlendWeights
    oof_margins: Floats  # (rows, outputs), of the blend
    tree_count: int  # boosted trees per fold ensemble


def compress_blend(fit: BlendFit, distil: str, seed: int) -> Predictor:
    """Return the fastest of a student, its cascades and the blend that is accurate enough."""
    if distil == "no":
        return fit.teacher
    dataset, fold_indices = fit.stacked.append_features(fit.dataset), fit.stacked.fold_indices
    quantize_teacher = partial(quantize_blend, fit.teacher, dataset, fit.oof_margins)
    if not _should_distill(fit, distil):
        return quantize_teacher(allow_exits=True)
    student, validator = distill_ensemble(
        fit.teacher, dataset, fit.oof_margins, fold_indices, fit.tree_count, seed
    )
    margins = student.predict_margins(validator.raw)
    can_cascade = dataset.n_classes == 2 and len(dataset) >= hp.LARGE_TABLE_ROWS
    min_fraction = _choose_min_cascade_fraction(dataset) if can_cascade else 0
    if validator.is_accurate(margins) and not min_fraction:
        return student
    threshold = validator.find_cascade_threshold(margins, min_fraction) if can_cascade else None
    if threshold is None:
        return quantize_teacher(allow_exits=True)
    teacher = quantize_teacher(allow_exits=False)
    return replace(student, teacher=teacher, teacher_threshold=threshold)


def _choose_min_cascade_fraction(dataset: Dataset) -> float:
    """Return the fraction of rows that the teacher must rescore, whatever validation finds.

    If a feature has many categories, later rows bring combinations that validation lacks. The
    student's bias on those is largest among the top rows, which also decide average precision.
    """
    if dataset.times is None or dataset.x.cardinalities.max() <= MAX_INDICATORS:
        return 0
    return min(float(dataset.class_counts[1]) / len(dataset), hp.DATED_CASCADE_FRACTION)


def _should_distill(fit: BlendFit, distil: str) -> bool:
    dataset = fit.dataset
    if dataset.n_classes > hp.DISTILL_MAX_CLASSES:
        return False
    if distil == "yes":
        return True
    if len(dataset) < hp.DISTILL_MIN_ROWS or len(dataset.x.cardinalities) > hp.DISTILL_MAX_FEATURES:
        return False
    minority_count = len(dataset) - dataset.class_counts.max()
    if len(dataset) < hp.LARGE_TABLE_ROWS and minority_count < hp.DISTILL_MIN_MINORITY_ROWS:
        return False
    # No student can replace a forest that is needed, and a cascade would rescore too many rows.
    has_many_positives = minority_count > hp.CASCADE_MAX_MINORITY_FRACTION * len(dataset)
    return not (dataset.n_classes == 2 and has_many_positives and _needs_forest(fit.oof, fit.blend))


def _needs_forest(oof: OutOfFoldMargins, blend: BlendWeights) -> bool:
    """Check whether the blend ranks the out-of-fold rows clearly worse without its forest."""
    if not blend.weights[FOREST_INDEX]:
        return False
    full_metrics, ablated_metrics = (
        compute_expected_metrics(
            oof.y.astype(np.float64), oof.sample_weight, weights.combine_margins(oof.margins)[:, 0]
        )
        for weights in (blend, oof.fit_weights(use_forest=False))
    )
    return bool((np.subtract(full_metrics, ablated_metrics) > hp.FOREST_ABLATION_TOLERANCE).any())
