"""An RBF SVM whose decision function uses only some rows as centers, so it fits in linear time.

1. Draw the centers at random, equally from both classes, and drop the redundant ones.
2. Project every row onto their span in the kernel's feature space (Williams and Seeger 2001).
3. Fit a linear SVM to the projections by dual coordinate descent (Hsieh et al. 2008).

Unlike libsvm's, its bias is penalized, as the weight of a constant feature.
"""

import numpy as np

from rarefit.arrays import Array, Floats, Ints
from rarefit.engine.predictors.margin import KernelPredictor
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.blas import limit_blas_threads
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.parallel import make_slices, thread_map
from rarefit.runtime.simd import (
    LANES,
    allocate_aligned,
    broadcast_scalar,
    load_vector,
    multiply_add,
    reduce_sum,
)

_MIN_RESIDUAL = 1e-3  # a center's squared distance from the span of the others; float32 needs it
_BLOCK_ROWS = 512
_PANEL_COLUMNS = 192
_MAX_EPOCHS = 1000
_TOLERANCE = 0.1  # of the projected gradient, as in liblinear


def fit_reduced_svm(
    dataset: Dataset, seed: int, *, c: float, gamma: float, center_count: int
) -> KernelPredictor:
    from scipy.linalg import lapack

    rng, points = np.random.default_rng(seed), dataset.x.scaled
    priorities = rng.exponential(size=len(dataset)) * dataset.class_counts[dataset.y]
    centers = points[np.argsort(priorities)[:center_count]]
    with limit_blas_threads():
        gram = _compute_kernel(centers, centers, gamma)
        factor, pivots, rank, _ = lapack.dpstrf(gram, tol=_MIN_RESIDUAL, lower=True)
        centers = centers[pivots[:rank] - 1]
        inverse = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=True)[0])
        projection = inverse.T.astype(np.float32)
        features = allocate_aligned(len(points), (rank // LANES + 1) * LANES)
        features[:, rank] = 1

        def project_rows(rows: slice) -> None:
            kernel = _compute_kernel(points[rows], centers, gamma, np.float32)
            for panel in make_slices(rank, _PANEL_COLUMNS):  # skips most zeros below the diagonal
                features[rows, panel] = kernel[:, : panel.stop] @ projection[: panel.stop, panel]

        thread_map(project_rows, make_slices(len(points), _BLOCK_ROWS))
        weights = _fit_linear_svm(features, 2.0 * dataset.y - 1, c * dataset.sample_weight, rng)
        coefficients = weights[:rank] @ inverse
    bias, member_indices = weights[None, rank : rank + 1], np.zeros(rank, np.int64)
    return KernelPredictor(bias, gamma, centers, np.arange(rank), member_indices, coefficients)


def _compute_kernel(
    points: Floats, centers: Floats, gamma: float, dtype: type[np.floating] = np.float64
) -> Array:
    exponents = points @ (2 * gamma * centers.T)
    exponents -= gamma * np.einsum("ij,ij->i", points, points)[:, None]
    exponents -= gamma * np.einsum("ij,ij->i", centers, centers)
    # The lower limit keeps products from becoming subnormal, which is slow.
    return np.exp(exponents.astype(dtype, copy=False).clip(-30, 0))


def _fit_linear_svm(
    features: Array, signs: Floats, limits: Floats, rng: np.random.Generator
) -> Floats:
    """Return the weights that minimize the hinge loss, in which each row has its `limits` as C."""
    weights, duals = np.zeros(features.shape[1], np.float32), np.zeros(len(features))
    squared_norms = np.einsum("ij,ij->i", features, features).astype(np.float64)
    is_active = np.ones(len(features), np.bool_)
    for _ in range(_MAX_EPOCHS):
        rows = rng.permutation(np.flatnonzero(is_active))
        arrays = features, squared_norms, signs, limits, duals, weights
        if _run_epoch(rows, *arrays, is_active) < _TOLERANCE:
            if len(rows) == len(features):
                break
            is_active[:] = True
    return weights.astype(np.float64)


@no_alloc_kernel
def _run_epoch(
    rows: Ints,
    features: Array,
    squared_norms: Floats,
    signs: Floats,
    limits: Floats,
    duals: Floats,
    weights: Array,
    is_active: Array,
) -> float:
    """Update the dual variable of each of `rows`. Return the largest projected gradient.

    A row that its gradient holds firmly at a bound becomes inactive.
    """
    max_violation = 0.0
    for row in rows:
        products, offset = broadcast_scalar(np.float32(0)), row * len(weights)
        for index in range(0, len(weights), LANES):
            row_vector = load_vector(features, offset + index)
            products = multiply_add(products, row_vector, load_vector(weights, index))
        gradient = signs[row] * reduce_sum(products) - 1
        dual = min(max(duals[row] - gradient / squared_norms[row], 0.0), limits[row])
        if dual == duals[row]:
            is_active[row] = abs(gradient) < 3 * _TOLERANCE
            continue
        max_violation = max(max_violation, abs(gradient))
        step, duals[row] = np.float32(signs[row] * (dual - duals[row])), dual
        for index in range(len(weights)):
            weights[index] += step * features[row, index]
    return max_violation
