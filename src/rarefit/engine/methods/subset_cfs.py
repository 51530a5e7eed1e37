"""Balanced subsets, feature selection on each, then C4.5 (Rao et al.).

1. Draw balanced subsets, as many as the imbalance ratio.
2. On each, select features by correlation-based feature selection (CFS, Hall 1999).
3. Fit one member to the selected features.

Departures: the paper averages the members' metrics and never combines their predictions; this
averages their probabilities. The default subset count is capped, since every member adds prediction
time.
"""

import logging
from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools
from rarefit.engine.components import Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.multiway.cfs import select_features
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.ensemble import Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.base import Predictor
from rarefit.engine.predictors.feature_subset import expand_to_all_features
from rarefit.engine.predictors.multiway_tree import build_weighted_vote
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix
from rarefit.runtime.parallel import map_distributed
from rarefit.runtime.seeds import derive_seed

logger = logging.getLogger(__name__)

_MAX_SUBSETS = 1000


def fit_subset_cfs(
    dataset: Dataset, learner: Learner, seed: int, *, subsets: int | str
) -> FitResult:
    if isinstance(subsets, str):
        subsets = int(dataset.class_counts.max()) // dataset.minority_count
        if subsets > _MAX_SUBSETS:
            logger.info(
                "Using %d subsets; subsets=%d would follow the paper.", _MAX_SUBSETS, subsets
            )
            subsets = _MAX_SUBSETS
    ensemble = Ensemble(dataset, learner, StratifiedPartitioner.from_minority_size(dataset), seed)
    results = map_distributed(_fit_member, ensemble, range(subsets), "Fitting members")
    members, feature_masks = zip(*results, strict=True)
    predictor = build_weighted_vote(members, np.ones(subsets))
    return FitResult(
        predictor, selection_rates=np.mean(feature_masks, axis=0), member_count=subsets
    )


def _fit_member(ensemble: Ensemble, index: int) -> tuple[Predictor, Bools]:
    subset = ensemble.dataset.take(ensemble.draw_subset(index))
    feature_mask, _ = select_features(subset)
    x = FeatureMatrix(subset.x.raw[:, feature_mask], subset.x.cardinalities[feature_mask])
    member = ensemble.learner.fit(replace(subset, x=x), derive_seed(ensemble.seed, index, 1))
    return expand_to_all_features(member, np.flatnonzero(feature_mask), x), feature_mask


def _estimate_seconds(workload: Workload, *, subsets: int | str, **_: object) -> float:
    if isinstance(subsets, str):
        subsets = min(workload.row_count // max(workload.minority_count, 1), _MAX_SUBSETS)
    selection_seconds = 3e-4 + 2e-7 * workload.minority_count * workload.column_count
    fit_seconds = workload.estimate_fit_seconds(2 * workload.minority_count) / 2
    return subsets * (selection_seconds + fit_seconds)


SUBSET_CFS = Method(
    name="subset-cfs",
    summary="Draws balanced subsets, selects columns on each by correlation (CFS, as in Weka), "
    "fits a member to those columns, and averages the members' probabilities.",
    use_case="When many columns are redundant or irrelevant. inspect then shows how often each was "
    "selected.",
    citation="Rao et al.; Hall 1999",
    options=(
        Hyperparameter(
            "subsets",
            "auto",
            f"Number of members; auto is the imbalance ratio, up to {_MAX_SUBSETS:,}.",
            1,
            100_000,
        ),
    ),
    learner="c45",
    function=fit_subset_cfs,
    cost_model=_estimate_seconds,
    balances_classes=True,
)
