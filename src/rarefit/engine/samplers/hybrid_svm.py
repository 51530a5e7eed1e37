"""Hybrid sampling for an SVM (Wang 2014).

1. Fit an SVM, and keep the fraction `keep` of the negatives that are nearest to its hyperplane.
2. Split the positives and the remaining negatives at random into `parts` parts.
3. Balance the first part with SMOTE. It is the initial training set.
4. For each later part, fit an SVM to the training set, and take the fraction `select` of the part's
   negatives that are nearest to its hyperplane. Balance the part with SMOTE, and add it.

The paper's final SVM is the learner, which the caller fits to the result.

Departures:
- The paper gives no parameter values, and does not say whether the training set accumulates over
  the parts. Here it does.
- Only the first SVM has balanced class weights. Without them it may ignore the minority.
- Where `svm` is approximate, those of step 4, which only select rows, have fewer centers.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rarefit.arrays import Ints
from rarefit.engine.components import ONE_VS_REST, Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.svm import SVM, fit_svm, is_fitted_exactly
from rarefit.engine.samplers.base import Sampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import K, build_smote_pairing
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import report_progress
from rarefit.runtime.seeds import derive_seed

_MIN_RELATIVE_WEIGHT = 1e-9  # an SVM cannot be fitted if a class has zero total weight in a part
_PART_CENTER_FRACTION = 0.25  # an approximate SVM's time is quadratic in its centers
_PROGRESS_LABEL = "Fitting SVMs"


def sample_hybrid_svm(
    dataset: Dataset, learner: Learner, seed: int, **options: Any
) -> SamplingPlan:
    """Sample each smaller class against the largest, which keeps the union of its selected rows."""
    svm_options = (learner if learner.name == SVM.name else SVM).settings
    counts = dataset.class_counts
    *minority_labels, majority_label = (
        label for label in dataset.classes_by_rarity if counts[label]
    )
    keep_mask = (dataset.y != majority_label) | (not minority_labels)
    additions = []
    for label in minority_labels:
        rows = np.flatnonzero(np.isin(dataset.y, (label, majority_label)))
        binary = dataset.take(rows).binarize_labels(label)
        if dataset.weights is not None:
            min_weight = _MIN_RELATIVE_WEIGHT * dataset.weights.max()
            binary = replace(binary, weights=np.maximum(dataset.weights[rows], min_weight))
        plan = _sample_binary(binary, svm_options, derive_seed(seed, int(label)), **options)
        keep_mask[rows[plan.kept_indices]] = True
        additions.append(replace(plan, source_indices=rows[plan.source_indices]))
    return SamplingPlan.from_parts(np.flatnonzero(keep_mask), additions)


def _sample_binary(
    dataset: Dataset,
    svm_options: dict[str, Any],
    seed: int,
    *,
    parts: int,
    keep: float,
    select: float,
    k: int,
) -> SamplingPlan:
    rng, pairs = np.random.default_rng(seed), build_smote_pairing(dataset, 1, k)
    positives, negatives = pairs.seeds, np.flatnonzero(dataset.y == 0)
    part_count = min(parts, len(positives))

    def select_near_hyperplane(
        training: Dataset, rows: Ints, fraction: float, min_count: int, center_fraction: float = 1
    ) -> Ints:
        """Return the `fraction` of `rows` nearest the hyperplane of an SVM fitted to `training`."""
        count = max(min_count, math.ceil(fraction * len(rows)))
        if count >= len(rows):
            return rows
        center_count = svm_options["centers"]
        if not is_fitted_exactly(len(training), svm_options["kernel"], center_count):
            center_count = math.ceil(center_fraction * center_count)
        svm = fit_svm(training, seed, **svm_options | {"centers": center_count})
        margins = svm.predict_margins(dataset.x.scaled[rows]).ravel()
        return rows[np.argsort(np.abs(margins), kind="stable")[:count]]

    report_progress(_PROGRESS_LABEL, 0, part_count)
    negatives = select_near_hyperplane(dataset.balance_weights(), negatives, keep, len(positives))
    positive_parts = np.array_split(rng.permutation(positives), part_count)
    negative_parts = np.array_split(rng.permutation(negatives), part_count)
    plan = SamplingPlan.from_kept(np.empty(0, np.int64))
    for part, (minority, majority) in enumerate(zip(positive_parts, negative_parts, strict=True)):
        if part:
            majority = select_near_hyperplane(
                plan.apply_to_dataset(dataset),
                majority,
                select,
                len(minority),
                _PART_CENTER_FRACTION,
            )
        part_pairs = replace(pairs, weights=np.isin(positives, minority).astype(np.float64))
        synthetic_count = max(0, len(majority) - len(minority))
        synthetic = part_pairs.draw_rows(dataset, synthetic_count, derive_seed(seed, part))
        kept_indices = np.sort(np.concatenate([plan.kept_indices, minority, majority]))
        plan = SamplingPlan.from_parts(kept_indices, [plan, synthetic])
        report_progress(_PROGRESS_LABEL, part + 1, part_count)
    return plan


def _estimate_seconds(workload: Workload, *, parts: int, keep: float, **_: float) -> float:
    first_fit = replace(workload, minority_count=workload.row_count // 4)
    kept_count = round(keep * workload.row_count)
    later_fit = replace(workload, row_count=kept_count, minority_count=kept_count // 4)
    return SVM.estimate_seconds(first_fit) + parts / 3 * SVM.estimate_seconds(later_fit)


HYBRID_SVM = Sampler(
    name="hybrid-svm",
    summary="Drops the negatives furthest from an SVM's hyperplane, then builds a balanced set "
    "part by part, from SMOTE rows and the negatives nearest the latest hyperplane. With more "
    "than two classes, resample pairs each smaller class with the largest.",
    use_case="To give an SVM a smaller, balanced training set that preserves the class boundary.",
    citation="Wang 2014",
    options=(
        Hyperparameter("parts", 5, "Number of parts into which the rows are split.", 1, 1000),
        Hyperparameter("keep", 0.5, "Fraction of the negatives kept after the first SVM.", 0, 1),
        Hyperparameter(
            "select", 0.5, "Fraction of the negatives selected from each later part.", 0, 1
        ),
        K,
    ),
    multiclass=ONE_VS_REST,
    learner="svm",
    function=sample_hybrid_svm,
    cost_model=_estimate_seconds,
    faster_alternative="auto",
    balances_classes=True,
)
