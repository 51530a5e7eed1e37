"""Linear discriminant analysis (Fisher 1936), fitted by scikit-learn.

Departure: a singular within-class covariance matrix is regularized by shrinkage.
"""

import warnings

import numpy as np

from rarefit.engine.learners.base import Learner
from rarefit.engine.learners.linear import convert_linear_estimator
from rarefit.engine.predictors.margin import LinearPredictor
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset

SHRINKAGE = 0.01
_MIN_EIGENVALUE_RATIO = 1e-10  # smallest over largest, below which a matrix counts as singular


def fit_lda(dataset: Dataset, seed: int) -> LinearPredictor:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    if dataset.class_counts.max() < 2:
        raise DataError("lda needs a class with at least 2 rows to estimate the covariance.")
    shrinkage = SHRINKAGE if has_singular_covariance(dataset) else None
    if dataset.minority_count == 1:
        # `catch_warnings` is not thread-safe, so this filter is permanent and narrow.
        warnings.filterwarnings("ignore", "Only one sample available", module="sklearn.covariance")
    estimator = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage)
    return convert_linear_estimator(estimator.fit(dataset.x.scaled, dataset.y), dataset.n_classes)


def has_singular_covariance(dataset: Dataset) -> bool:
    """Return whether the within-class covariance is singular. With one-hot columns it always is."""
    x, class_counts = dataset.x.scaled, dataset.class_counts
    if dataset.x.cardinalities.any():
        return True
    class_sums = np.array([(dataset.y == label) @ x for label in np.flatnonzero(class_counts)])
    scatter = x.T @ x - class_sums.T / class_counts[class_counts > 0] @ class_sums
    eigenvalues = np.linalg.eigvalsh(scatter)
    return bool(eigenvalues[0] <= _MIN_EIGENVALUE_RATIO * eigenvalues[-1])


LDA = Learner(
    name="lda",
    summary="Models each class as a Gaussian with a shared covariance matrix, which gives a linear "
    "boundary. A singular covariance matrix is regularized by shrinkage.",
    use_case="For numeric columns and few rows.",
    citation="Fisher 1936",
    function=fit_lda,
    supports_weights=False,
    cost_model=lambda workload, **_: (
        0.002 + 1e-9 * workload.row_count * workload.column_count * (20 + workload.column_count)
    ),
)
