"""A trained model as a scikit-learn classifier: what `Model.to_sklearn` returns."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from rarefit.arrays import Array, Floats
from rarefit.models.batches import ColumnNames


class FrozenClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Wraps a `Model` to have sorted `classes_`, as scikit-learn requires. It is never refitted."""

    # `model` is annotated as Any because `Model` imports this module.
    def __init__(
        self, model: Any, allow_blank: ColumnNames = None, history: Any = None, related: Any = None
    ) -> None:
        self.model = model
        self.allow_blank = allow_blank
        self.history = history
        self.related = related

    @property
    def classes_(self) -> Array:
        return np.sort(self.model.classes_)

    @property
    def feature_names_in_(self) -> Array:
        return self.model.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    @property
    def feature_importances_(self) -> Floats:
        return self.model.feature_importances_

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Do nothing, like scikit-learn's `FrozenEstimator`."""
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return a column of scores for each of `classes_`."""
        scores = self.model.predict_proba(X, **self._get_keywords())
        return scores[:, np.argsort(self.model.classes_)]

    def predict(self, X: Any) -> Array:
        return self.model.predict(X, **self._get_keywords())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self.model.score(X, y, sample_weight, **self._get_keywords())

    def _get_keywords(self) -> dict[str, Any]:
        return {"history": self.history, "related": self.related, "allow_blank": self.allow_blank}

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.model, self.allow_blank, self.history, self.related)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
