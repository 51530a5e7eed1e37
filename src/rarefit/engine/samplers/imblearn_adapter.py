"""Five undersamplers that delegate to imbalanced-learn, on standardized features.

They ignore sample weights and groups. imbalanced-learn takes seconds to import, so it is imported
only when one of them runs. Each `_run_*` function returns a mask of the rows to remove.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rarefit.arrays import Bools, Ints
from rarefit.engine.components import Workload
from rarefit.engine.samplers.base import RATIO, count_rows_to_keep
from rarefit.engine.samplers.cleaner_base import (
    Cleaner,
    iter_minority_splits,
    select_removable_rows,
)
from rarefit.engine.samplers.cleaners import AGREE, NEIGHBORS
from rarefit.engine.samplers.condensed_nn import CONDENSING_NEIGHBORS
from rarefit.engine.samplers.cost_models import estimate_pairwise_seconds
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.blas import get_thread_pools

_MAX_HARDNESS_FOLDS = 5
_IMPORT_SECONDS = 2
_SKLEARN_SLOWDOWN = 4  # of scikit-learn's neighbor search, relative to rarefit's


def _run_imblearn(
    class_name: str, dataset: Dataset, targets: Ints | dict[int, int], **parameters: Any
) -> Bools:
    """Run `imblearn.under_sampling.<class_name>` with `parameters`.

    `targets` lists the labels to undersample, or maps each to its number of rows afterward.
    """
    from imblearn import under_sampling

    labels, y = np.unique(dataset.y, return_inverse=True)
    codes = {label: code for code, label in enumerate(labels.tolist())}
    strategy = (
        {codes[label]: count for label, count in targets.items()}
        if isinstance(targets, dict)
        else [codes[label] for label in targets]
    )
    # Among classes of equal size, imbalanced-learn takes the first to occur as the minority, so
    # the rows of the target classes are moved last.
    is_tied = np.count_nonzero(dataset.class_counts == dataset.minority_count) > 1
    order = np.argsort(is_tied & np.isin(dataset.y, list(targets)), kind="stable")
    sampler = getattr(under_sampling, class_name)(sampling_strategy=strategy, **parameters)
    try:
        # With several threads, ties between equidistant neighbors are nondeterministic.
        with get_thread_pools("openmp").limit(limits=1):
            sampler.fit_resample(dataset.x.scaled[order], y[order])
    except ValueError as error:
        raise DataError(
            f"imbalanced-learn's {class_name} failed on {len(dataset):,} rows: {error}",
            "If there are few rows, lower k or use random-under.",
        ) from error
    return np.bincount(order[sampler.sample_indices_], minlength=len(dataset)) == 0


def _run_editing(
    class_name: str, dataset: Dataset, original_counts: Ints, seed: int, *, k: int, agree: str
) -> Bools:
    targets = np.unique(dataset.y[select_removable_rows(dataset, original_counts)])
    kind_sel = "all" if agree == "all" else "mode"
    return _run_imblearn(class_name, dataset, targets, n_neighbors=k, kind_sel=kind_sel)


def _run_one_sided_selection(
    dataset: Dataset, original_counts: Ints, seed: int, *, k: int
) -> Bools:
    # The initial subset, which includes the minority class, needs at least k rows.
    seed_count = max(1, k - dataset.minority_count)
    targets = _list_majority_labels(dataset, original_counts)
    return _run_imblearn(
        "OneSidedSelection",
        dataset,
        targets,
        n_neighbors=k,
        n_seeds_S=seed_count,
        random_state=seed,
    )


def _run_cleaning_rule(dataset: Dataset, original_counts: Ints, seed: int, *, k: int) -> Bools:
    targets = _list_majority_labels(dataset, original_counts)
    return _run_imblearn("NeighbourhoodCleaningRule", dataset, targets, n_neighbors=k)


def _run_instance_hardness(
    dataset: Dataset, original_counts: Ints, seed: int, *, ratio: float
) -> Bools:
    if dataset.minority_count < 2:
        raise DataError(
            "instance-hardness needs two rows of each class for cross-validation.",
            "Use random-under instead.",
        )
    target_counts = count_rows_to_keep(dataset.class_counts, ratio)
    labels = _list_majority_labels(dataset, original_counts).tolist()
    targets = {label: int(target_counts[label]) for label in labels}
    fold_count = min(_MAX_HARDNESS_FOLDS, dataset.minority_count)
    return _run_imblearn(
        "InstanceHardnessThreshold", dataset, targets, cv=fold_count, random_state=seed
    )


def _list_majority_labels(dataset: Dataset, original_counts: Ints) -> Ints:
    """Return the labels in `dataset`, except the one that was rarest at the start of the chain."""
    _, is_majority = next(iter_minority_splits(dataset, original_counts))
    return np.unique(dataset.y[is_majority])


def _build_search_cost_model(search_count: int) -> Callable[..., float]:
    """Return a cost model for the import plus `search_count` searches from every row."""
    return lambda workload, **_: (
        _IMPORT_SECONDS + _SKLEARN_SLOWDOWN * search_count * estimate_pairwise_seconds(workload)
    )


def _estimate_hardness_seconds(workload: Workload, **_: object) -> float:
    """Estimate the import and the cross-validation of a random forest."""
    row_count = workload.row_count
    return 3 + 2e-5 * row_count * workload.column_count**0.5 * math.log2(row_count + 1)


ONE_SIDED_SELECTION = Cleaner(
    name="one-sided-selection",
    summary="Keeps one majority row and those that are misclassified by it and the minority, then "
    "removes the majority rows in Tomek links. Uses imbalanced-learn.",
    use_case="To drop majority rows far from the class boundary. The number varies with the seed.",
    citation="Kubat and Matwin 1997",
    options=(CONDENSING_NEIGHBORS,),
    function=_run_one_sided_selection,
    cost_model=_build_search_cost_model(1),
    is_condensing=True,
)

NEIGHBOURHOOD_CLEANING = Cleaner(
    name="neighbourhood-cleaning",
    summary="Removes each majority row that its neighbors misclassify, and the majority neighbors "
    "of each misclassified minority row. Uses imbalanced-learn.",
    use_case="To remove the overlap around the minority. It does not balance.",
    citation="Laurikkala 2001",
    options=(NEIGHBORS,),
    function=_run_cleaning_rule,
    cost_model=_build_search_cost_model(1),
)

REPEATED_ENN = Cleaner(
    name="repeated-enn",
    summary="Repeats enn until it removes no more rows. Uses imbalanced-learn.",
    use_case="When enn leaves too much overlap. It does not balance.",
    citation="Tomek 1976",
    options=(NEIGHBORS, AGREE),
    function=partial(_run_editing, "RepeatedEditedNearestNeighbours"),
    cost_model=_build_search_cost_model(6),
)

ALL_KNN = Cleaner(
    name="all-knn",
    summary="Applies enn with one neighbor, then two, and so on up to k. Uses imbalanced-learn.",
    use_case="To remove more rows than enn and fewer than repeated-enn. It does not balance.",
    citation="Tomek 1976",
    options=(NEIGHBORS, AGREE),
    function=partial(_run_editing, "AllKNN"),
    cost_model=_build_search_cost_model(3),
)

INSTANCE_HARDNESS = Cleaner(
    name="instance-hardness",
    summary="Keeps the majority rows that a cross-validated random forest classifies most "
    "confidently. Tied rows are all kept, so it can miss the ratio. Uses imbalanced-learn.",
    use_case="For high recall, by removing the majority rows that resemble the minority.",
    citation="Smith, Martinez and Giraud-Carrier 2014",
    options=(RATIO,),
    function=_run_instance_hardness,
    cost_model=_estimate_hardness_seconds,
)
