"""L2-regularized logistic regression (Cox 1958), fitted by scikit-learn on standardized columns.

Every category gets a coefficient, whatever the cardinality of its column.
"""

import numpy as np

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import SQUASH_OPTION, Learner
from rarefit.engine.learners.linear import convert_linear_estimator
from rarefit.engine.predictors.margin import CategoricalLinearPredictor, LinearPredictor
from rarefit.preprocessing.categorical import compute_slot_offsets, compute_slots
from rarefit.preprocessing.dataset import Dataset
from rarefit.preprocessing.encoder import MAX_ONE_HOT_COLUMNS


def fit_logistic_regression(dataset: Dataset, seed: int, *, c: float, **_: bool) -> LinearPredictor:
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    x = dataset.x
    high_cardinality = np.flatnonzero(x.cardinalities > MAX_ONE_HOT_COLUMNS)
    # Scaling the weights equals passing `C`, which scikit-learn 1.10 deprecates.
    estimator, sample_weight = LogisticRegression(max_iter=1000), c * dataset.sample_weight
    if not len(high_cardinality):
        estimator.fit(x.scaled, dataset.y, sample_weight)
        return convert_linear_estimator(estimator, dataset.n_classes)

    # The encoder has one-hot columns for only the most frequent categories of these features. Zero
    # those columns, and append a sparse one-hot column for every category.
    slots = compute_slots(x.raw, x.cardinalities, high_cardinality).ravel()
    one_hot = sparse.csr_matrix(
        (np.ones(len(slots)), slots, np.arange(len(x) + 1) * len(high_cardinality)),
        (len(x), compute_slot_offsets(x.cardinalities[high_cardinality])[-1]),
    )
    is_replaced = np.isin(x.encoder.transformer.source_indices, high_cardinality)
    design_matrix = sparse.hstack([sparse.csr_matrix(x.scaled * ~is_replaced), one_hot], "csr")
    estimator.fit(design_matrix, dataset.y, sample_weight)
    linear = convert_linear_estimator(estimator, dataset.n_classes)
    weights, category_weights = np.split(linear.weights, [x.encoder.width], axis=2)
    return CategoricalLinearPredictor(
        linear.bias, weights.copy(), high_cardinality, category_weights.transpose(2, 0, 1).copy()
    )


LOGISTIC = Learner(
    name="logistic",
    summary="Fits a logistic regression with an L2 (ridge) penalty.",
    use_case="When the risk changes steadily with each column, or there are very few positives.",
    citation="Cox 1958",
    options=(
        Hyperparameter("c", 1.0, "Inverse strength of the L2 penalty.", 1e-9, 1e9),
        SQUASH_OPTION,
    ),
    function=fit_logistic_regression,
    cost_model=lambda workload, **_: 0.003 + 5e-8 * workload.row_count * workload.column_count,
)
