"""Pickling of a fitted `Classifier`, whose `Model` replaces the training result."""

from dataclasses import dataclass, fields
from typing import Any

from rarefit.models.model import Model


@dataclass(frozen=True)
class _PlainPickle:
    """Pickles `model` field by field. `Model` pickles as a model file, which has no estimators."""

    model: Model

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self.model, field.name) for field in fields(Model))


def prepare_for_pickling(model: Model, has_estimator: bool) -> object:
    """Return an object that unpickles as `model`, which may hold scikit-learn estimators."""
    return _PlainPickle(model) if has_estimator else model
