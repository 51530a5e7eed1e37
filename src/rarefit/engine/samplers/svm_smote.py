"""SVM-SMOTE (Nguyen, Cooper and Kamei 2011).

1. Fit an SVM. Its minority support vectors are the seeds.
2. Drop a seed as noise if all of its m nearest neighbors are in other classes.
3. If at least half are, interpolate toward one of its k nearest minority neighbors.
4. Otherwise, extrapolate away from that neighbor.

Departures:
- Extrapolation goes at most half the distance, and is clipped to each feature's range.
- Distant negatives barely affect the minority's support vectors, so the SVM is fitted to the
  minority, its neighbors, and a sample of the other rows.
"""

from dataclasses import replace

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.components import Workload
from rarefit.engine.learners.svm import SVM, estimate_svc_seconds, fit_svc
from rarefit.engine.neighbors.search import find_neighbors
from rarefit.engine.samplers.base import RATIO
from rarefit.engine.samplers.borderline_smote import M
from rarefit.engine.samplers.cost_models import estimate_full_search_seconds
from rarefit.engine.samplers.oversampler_base import Oversampler
from rarefit.engine.samplers.plan import SamplingPlan
from rarefit.engine.samplers.smote import K, build_smote_pairing, reweight_seeds
from rarefit.preprocessing.dataset import Dataset

_EXTRAPOLATION_STEP = -0.5
_BASE_SAMPLE_SIZE = 200  # the SVM's random sample has this many rows, plus one per minority row


def sample_svm_smote(
    dataset: Dataset, label: int, count: int, seed: int, *, k: int, m: int
) -> SamplingPlan:
    """Generate `count` synthetic rows of class `label`."""
    pairs = build_smote_pairing(dataset, label, k)
    neighbors = find_neighbors(dataset.x.scaled, m, pairs.seeds).indices
    majority_fraction = (dataset.y[neighbors] != label).mean(axis=1)
    is_support = _find_support_vectors(dataset.binarize_labels(label), neighbors, seed)[pairs.seeds]
    is_seed = is_support & (majority_fraction < 1)
    pairs = reweight_seeds(
        pairs, is_seed.astype(np.float64), "svm-smote classified every row as noise"
    )
    extrapolates = is_seed & (majority_fraction < 0.5)
    max_steps = np.where(extrapolates[:, None], _EXTRAPOLATION_STEP, pairs.max_steps)
    return replace(pairs, max_steps=max_steps).draw_rows(dataset, count, seed)


def _find_support_vectors(dataset: Dataset, neighbors: Ints, seed: int) -> Bools:
    """Return a mask of the support vectors. `neighbors` (positives, m) has row indices."""
    draws = np.random.default_rng([seed, 1]).random(len(dataset)) * len(dataset)
    is_training = (dataset.y == 1) | (draws < _BASE_SAMPLE_SIZE + len(neighbors))
    is_training[neighbors] = True
    is_training[dataset.y.argmin()] = True  # the SVM needs at least one negative
    rows = np.flatnonzero(is_training)
    is_support = np.zeros(len(dataset), np.bool_)
    is_support[rows[fit_svc(dataset.take(rows), **SVM.settings).support_]] = True
    return is_support


def _estimate_seconds(workload: Workload, **_: object) -> float:
    svm_workload = replace(workload, row_count=min(workload.row_count, 6 * workload.minority_count))
    return estimate_full_search_seconds(workload) + estimate_svc_seconds(svm_workload)


SVM_SMOTE = Oversampler(
    name="svm-smote",
    summary="SMOTE from an SVM's support vectors. It interpolates where most neighbors are in "
    "other classes, and extrapolates elsewhere. Falls back to plain SMOTE if all are noise.",
    use_case="To expand the minority's region where few majority rows are nearby.",
    citation="Nguyen, Cooper and Kamei 2011",
    options=(RATIO, K, M),
    function=sample_svm_smote,
    cost_model=_estimate_seconds,
)
