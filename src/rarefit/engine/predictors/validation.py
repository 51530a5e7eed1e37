"""Checks shared by the predictors' `validate` methods.

`name` is the stored field, as in "MLP.bias". An ensemble can have thousands of members, so a
message is formatted only if its check fails.
"""

import numpy as np

from rarefit.arrays import Array, Ints, are_in_range, is_permutation
from rarefit.errors import BundleError


def require_shape(name: str, array: Array, *allowed_shapes: tuple[int, ...]) -> None:
    """Raise BundleError unless `array` has one of `allowed_shapes`."""
    if array.shape not in allowed_shapes:
        expected = " or ".join(map(str, allowed_shapes))
        raise BundleError(f"{name} has shape {array.shape}; expected {expected}")


def require_ndim(name: str, array: Array, ndim: int) -> None:
    """Raise BundleError unless `array` has `ndim` dimensions."""
    if array.ndim != ndim:
        raise BundleError(f"{name} has shape {array.shape}; expected a {ndim}-D array")


def require_indices(name: str, indices: Array, limit: int) -> None:
    """Raise BundleError unless every index is in [0, `limit`)."""
    if not are_in_range(indices, limit):
        raise BundleError(f"{name} has a value outside [0, {limit})")


def require_finite(name: str, array: Array) -> None:
    """Raise BundleError if `array` contains NaN or infinity."""
    if not np.isfinite(array).all():
        raise BundleError(f"{name} contains NaN or infinity")


def require_tie_order(name: str, tie_order: Ints | None, class_count: int) -> None:
    """Raise BundleError unless `tie_order` is None or a permutation of the class labels."""
    if tie_order is not None and not is_permutation(tie_order, class_count):
        raise BundleError(f"{name} is not a permutation of {class_count} classes")


def require_binary(name: str, class_count: int) -> None:
    """Raise BundleError unless the model has two classes. `name` is the predictor's class."""
    if class_count != 2:
        raise BundleError(f"{name} supports 2 classes, but the model has {class_count}")
