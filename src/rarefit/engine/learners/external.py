"""Any scikit-learn classifier as a learner, for `Classifier(estimator=...)`.

It receives `FeatureMatrix.imputed`: unscaled, with one-hot categories and no missing value.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.validation import has_fit_parameter

from rarefit.arrays import Floats, Ints
from rarefit.engine.learners.base import Learner
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.probabilities import sigmoid, softmax, to_two_class_scores
from rarefit.errors import BundleError, DataError, UsageError
from rarefit.preprocessing.dataset import Dataset, FeatureMatrix

# liblinear and libsvm draw from one global generator, so concurrent fits are not reproducible.
_GLOBAL_RNG_LOCK = Lock()


@dataclass(frozen=True, eq=False)
class EstimatorPredictor(Predictor):
    """A fitted scikit-learn classifier. It has no tag, because a model file cannot hold it."""

    estimator: Any  # fitted on the labels 0 to len(class_indices) - 1
    class_indices: Ints  # the classes that its training rows had
    class_count: int
    is_hard_voter: bool = False

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        scores = np.zeros((len(x), self.class_count))
        if len(x):
            scores[:, self.class_indices] = self._compute_scores(x.imputed.copy())
        return scores

    def to_hard_voter(self, tie_order: Ints) -> Predictor:
        """Vote with the estimator's `predict`, which may apply a threshold of its own."""
        return EstimatorPredictor(self.estimator, self.class_indices, self.class_count, True)

    def validate(self, shape: PredictorShape) -> None:
        raise BundleError("a model file cannot hold a scikit-learn estimator")

    def _compute_scores(self, features: Floats) -> Floats:
        """Return the probabilities, else the normalized margins, else the one-hot predictions."""
        estimator, class_count = self.estimator, len(self.class_indices)
        if not self.is_hard_voter and hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(features)
        if not self.is_hard_voter and hasattr(estimator, "decision_function"):
            if class_count == 2:
                return to_two_class_scores(sigmoid(np.ravel(estimator.decision_function(features))))
            if not _has_parameter(estimator, "decision_function_shape", "ovo"):
                return softmax(estimator.decision_function(features))
        return np.eye(class_count)[np.ravel(estimator.predict(features)).astype(np.int64)]


def build_estimator_learner(estimator: Any) -> Learner:
    """Return a learner that fits a clone of `estimator` for each member."""
    if isinstance(estimator, type) or not (
        hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    ):
        raise UsageError(
            "estimator must be a scikit-learn classifier, such as LogisticRegression(), "
            f"not {estimator!r}."
        )
    return Learner(
        name=type(estimator).__name__,
        summary="",
        use_case="",
        citation="",
        function=partial(_fit_estimator, clone(estimator)),
        supports_weights=_find_weight_keyword(estimator) is not None,
    )


def _fit_estimator(template: Any, dataset: Dataset, seed: int) -> Predictor:
    """Fit a clone of `template`, in which each `random_state` that is None becomes `seed`."""
    estimator = clone(template)
    seed_keys = [key for key, value in _iter_parameters(estimator, "random_state") if value is None]
    estimator.set_params(**dict.fromkeys(seed_keys, seed))
    class_indices, labels = np.unique(dataset.y, return_inverse=True)
    keywords = {}
    if dataset.weights is not None and (weight_keyword := _find_weight_keyword(estimator)):
        keywords[weight_keyword] = dataset.weights.copy()
    with (
        _select_lock(estimator),
        config_context(enable_metadata_routing=False),
        _wrap_fit_errors(estimator, dataset),
    ):
        # A copy, because a transformer with copy=False would overwrite the shared matrix.
        estimator.fit(dataset.x.imputed.copy(), labels, **keywords)
    return EstimatorPredictor(estimator, class_indices, dataset.n_classes)


def _find_weight_keyword(estimator: Any) -> str | None:
    """Return the keyword of `fit` that passes sample weights to the classifier, if it has one."""
    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
        return None  # the weights would not match the resampled rows
    name, classifier = estimator.steps[-1]
    keyword = _find_weight_keyword(classifier)
    return keyword and f"{name}__{keyword}"


def _iter_parameters(estimator: BaseEstimator, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the key and the value of each parameter called `name`, in nested estimators too."""
    parameters = estimator.get_params().items()
    return ((key, value) for key, value in parameters if key.rpartition("__")[2] == name)


def _has_parameter(estimator: BaseEstimator, name: str, expected: object) -> bool:
    return any(value == expected for _, value in _iter_parameters(estimator, name))


def _select_lock(estimator: BaseEstimator) -> AbstractContextManager[Any]:
    """Return the lock if `estimator` or a nested one uses the global random number generator."""
    uses_global_rng = (
        any(isinstance(part, LinearSVC) for part in (estimator, *estimator.get_params().values()))
        or _has_parameter(estimator, "solver", "liblinear")
        or _has_parameter(estimator, "probability", True)
    )
    return _GLOBAL_RNG_LOCK if uses_global_rng else nullcontext()


@contextmanager
def _wrap_fit_errors(estimator: BaseEstimator, dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(
            f"{type(estimator).__name__} failed to fit {len(dataset):,} rows: {error}",
            "It receives a numeric array without column names, in which categories are one-hot "
            "encoded and missing values are imputed.",
        ) from error
