"""The support vector machine (Cortes and Vapnik 1995), fitted by scikit-learn's libsvm.

Departure: libsvm's time is quadratic in the rows, so many rows get the RBF SVM of `reduced_svm`.
"""

from typing import Any

import numpy as np

from rarefit.engine.components import ONE_VS_REST, Hyperparameter, Workload
from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.linear import convert_linear_estimator
from rarefit.engine.learners.reduced_svm import fit_reduced_svm
from rarefit.engine.predictors.margin import KernelPredictor, MarginPredictor
from rarefit.preprocessing.dataset import Dataset

_EXACT_ROWS_PER_CENTER = 5  # up to which libsvm is about as fast


def fit_svm(dataset: Dataset, seed: int, *, centers: int, **options: Any) -> MarginPredictor:
    if is_fitted_exactly(len(dataset), options["kernel"], centers):
        return convert_svc(fit_svc(dataset, **options))
    gamma = _resolve_gamma(dataset, options["gamma"])
    return fit_reduced_svm(dataset, seed, c=options["c"], gamma=gamma, center_count=centers)


def fit_svc(dataset: Dataset, *, kernel: str, c: float, gamma: float | str, **_: int) -> Any:
    """Return scikit-learn's exactly fitted SVC, for callers that need its support vectors."""
    from sklearn.svm import SVC

    svc = SVC(kernel=kernel, C=c, gamma=_resolve_gamma(dataset, gamma))
    return svc.fit(dataset.x.scaled, dataset.y, dataset.weights)


def is_fitted_exactly(row_count: int, kernel: str, centers: int) -> bool:
    return kernel == "linear" or row_count <= _EXACT_ROWS_PER_CENTER * centers


def _resolve_gamma(dataset: Dataset, gamma: float | str) -> float:
    return 1 / len(dataset.x.cardinalities) if isinstance(gamma, str) else gamma  # "auto"


def convert_svc(svc: Any) -> MarginPredictor:
    """Convert a fitted binary SVC to a predictor with one member."""
    if svc.kernel == "linear":
        return convert_linear_estimator(svc, 2)
    support_vectors = np.array(svc.support_vectors_)
    vector_indices = np.arange(len(support_vectors))
    member_indices = np.zeros(len(support_vectors), np.int64)
    return KernelPredictor(
        svc.intercept_[None].copy(),
        float(svc.gamma),
        support_vectors,
        vector_indices,
        member_indices,
        svc.dual_coef_[0].copy(),
    )


def estimate_svc_seconds(workload: Workload) -> float:
    support_vector_count = workload.minority_count + workload.row_count / 10
    return 0.001 + 5e-10 * workload.row_count * support_vector_count * (40 + workload.column_count)


def _estimate_seconds(workload: Workload, *, kernel: str, centers: int, **_: object) -> float:
    if is_fitted_exactly(workload.row_count, kernel, centers):
        return estimate_svc_seconds(workload)
    return 5e-11 * workload.row_count * centers * (centers + workload.column_count)


SVM = Learner(
    name="svm",
    summary="A support vector machine: the maximum-margin boundary between two classes, with an "
    "RBF or a linear kernel. The score is the sigmoid of the margin.",
    use_case="For smooth boundaries. The linear kernel is slow on tens of thousands of rows.",
    citation="Cortes and Vapnik 1995",
    options=(
        Hyperparameter("kernel", "rbf", "The kernel.", choices=("rbf", "linear")),
        Hyperparameter("c", 1.0, "Penalty for a margin violation.", 1e-9, 1e9),
        Hyperparameter(
            "gamma",
            "auto",
            "Coefficient of the RBF kernel; auto is 1 / the number of feature columns.",
            1e-12,
            1e9,
        ),
        Hyperparameter(
            "centers",
            1000,
            "With over five times this many rows, the RBF kernel is approximated from this many.",
            1,
            10**9,
        ),
    ),
    multiclass=ONE_VS_REST,
    function=fit_svm,
    cost_model=_estimate_seconds,
    faster_alternative="auto",
)
