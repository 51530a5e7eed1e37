"""rarefit finds the rare class in a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rarefit.errors import RarefitError
from rarefit.version import __version__

if TYPE_CHECKING:
    from rarefit.api.classifier import Classifier
    from rarefit.api.reading import read
    from rarefit.api.resampler import Resampler
    from rarefit.models.model import load

__all__ = ["Classifier", "RarefitError", "Resampler", "__version__", "load", "read"]

# Each is imported on first use, which keeps scikit-learn and pandas out of the command line.
_MODULES = {
    "Classifier": "api.classifier",
    "Resampler": "api.resampler",
    "load": "models.model",
    "read": "api.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rarefit' has no attribute {name!r}")
    return getattr(import_module(f"rarefit.{_MODULES[name]}"), name)
