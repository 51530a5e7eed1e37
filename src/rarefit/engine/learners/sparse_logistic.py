"""Logistic regression on hashed bags of tokens, by stochastic dual coordinate ascent (SDCA).

The method is that of Shalev-Shwartz and Zhang (2013). Up to LANES (16) models are fitted together,
each on its own subset of the folds. Each model occupies one SIMD lane, so one pass over the tokens
updates them all.
"""

import numpy as np

from rarefit.arrays import Array, Bools, Floats, Ints
from rarefit.preprocessing.hashing import TokenBags
from rarefit.runtime.jit import no_alloc_kernel
from rarefit.runtime.simd import (
    LANES,
    allocate_aligned,
    broadcast_scalar,
    copy_aligned,
    load_vector,
    multiply_add,
    store_vector,
)

# The fraction of the SDCA step that each epoch takes. The decay replaces iterate averaging.
_STEP_SIZES = 1.0, 1.0, 0.8, 0.5, 0.25
_PRIOR_TOKEN_COUNT = 3.0  # shrinks a token's log-count ratio towards 0
_BASE_VARIANCE_FACTOR = 0.2  # added to the ratio's magnitude, so that no token is ignored


def fit_sparse_logistic(
    bags: TokenBags,
    idf: Array,
    y: Bools,
    weights: Floats,
    fold_indices: Ints,
    train_mask: Bools,
    prior_variance: float,
    seed: int,
    *,
    use_count_ratios: bool = False,
) -> tuple[Floats, Array]:
    """Return the models' mean coefficient per hash bucket, and their margins as rows x models.

    `train_mask` is folds x models, and `fold_indices` gives each row's fold. A row's feature vector
    holds the `idf` of its buckets, normalized to unit length. `prior_variance` is that of the
    Gaussian prior on the coefficients. The margins exclude the log odds of the base rate.

    With `use_count_ratios`, that variance is larger for tokens whose frequency differs between the
    classes: a milder form of the naive Bayes scaling of Wang and Manning (2012).
    """
    rng, (fold_count, model_count) = np.random.default_rng(seed), train_mask.shape
    lane_mask = np.zeros((fold_count, LANES), np.float32)
    lane_mask[:, :model_count] = train_mask
    positive_totals = np.bincount(fold_indices, weights * y, fold_count) @ lane_mask
    negative_totals = np.bincount(fold_indices, weights * ~y, fold_count) @ lane_mask
    intercepts = np.log((positive_totals + 0.5) / (negative_totals + 0.5))
    squared_idf, norms = np.square(idf, dtype=np.float32), bags.compute_norms(idf)
    variance_factors = np.ones((1, LANES), np.float32)
    if use_count_ratios:
        fold_counts = np.zeros((2, len(idf), fold_count), np.float32)
        _count_tokens(bags.buckets, bags.offsets, y, weights, fold_indices, fold_counts)
        variance_factors = _compute_variance_factors(fold_counts @ lane_mask, squared_idf)
    coefficients, scratch = allocate_aligned(len(idf), LANES), np.empty(LANES, np.float32)
    duals, margins = np.zeros((len(y), LANES), np.float32), np.empty((len(y), LANES), np.float32)

    def run_epoch(row_order: Ints, step_size: float) -> None:
        rows = bags.buckets, bags.offsets, squared_idf, norms, y, weights, fold_indices
        settings = lane_mask, intercepts, prior_variance, variance_factors, step_size
        _run_sdca_epoch(*rows, row_order, *settings, coefficients, duals, margins, scratch)

    training_rows = np.flatnonzero(lane_mask.sum(axis=1)[fold_indices] * weights)
    for step_size in _STEP_SIZES:
        run_epoch(rng.permutation(training_rows), step_size)
    run_epoch(np.arange(len(y)), 0.0)  # computes every row's margins, and updates nothing
    return coefficients[:, :model_count].mean(axis=1, dtype=np.float64), margins[:, :model_count]


def _compute_variance_factors(class_counts: Array, squared_idf: Array) -> Array:
    """Return the factors of the prior variance (buckets x lanes), which average 1 over the tokens.

    `class_counts` (classes x buckets x lanes) counts only the rows that each lane trains on. It is
    overwritten, to save memory.
    """
    token_weights = class_counts.sum(axis=0) * squared_idf[:, None]
    class_totals = class_counts.sum(axis=1, keepdims=True) + 1
    class_counts *= class_totals.sum(axis=0) / class_totals  # as if the classes had equal totals
    class_counts += _PRIOR_TOKEN_COUNT
    negative_log_counts, positive_log_counts = np.log(class_counts, out=class_counts)
    factors = copy_aligned(np.abs(positive_log_counts - negative_log_counts))
    factors += _BASE_VARIANCE_FACTOR
    factors *= (token_weights.sum(axis=0) + 1) / (np.einsum("ij,ij->j", token_weights, factors) + 1)
    return factors


@no_alloc_kernel
def _count_tokens(
    buckets: Array, offsets: Ints, y: Bools, weights: Floats, fold_indices: Ints, counts: Array
) -> None:
    """Add the weight of each row to `counts` (classes x buckets x folds) for each of its tokens."""
    for row in range(len(y)):
        for bucket in buckets[offsets[row] : offsets[row + 1]]:
            counts[int(y[row]), bucket, fold_indices[row]] += weights[row]


@no_alloc_kernel
def _run_sdca_epoch(
    buckets: Array,
    offsets: Ints,
    squared_idf: Array,
    norms: Floats,
    y: Bools,
    weights: Floats,
    fold_indices: Ints,
    row_order: Ints,
    lane_mask: Array,
    intercepts: Floats,
    prior_variance: float,
    variance_factors: Array,
    step_size: float,
    coefficients: Array,
    duals: Array,
    margins: Array,
    scratch: Array,
) -> None:
    """Update `duals` and `coefficients` once for each row in `row_order`.

    `buckets` and `offsets` are the rows' tokens in CSR layout. `lane_mask` (folds x lanes) is 1
    where a lane trains on a fold. `variance_factors` has a row per bucket, or one row for all.
    `coefficients` (buckets x lanes) includes each bucket's IDF. `duals` (rows x lanes) is the
    residual of each row that `coefficients` accounts for. `margins` (rows x lanes) receives the
    margins. `scratch` has an element per lane.
    """
    zero, factor_stride = broadcast_scalar(0), LANES * (len(variance_factors) > 1)
    for row in row_order:
        row_buckets = buckets[offsets[row] : offsets[row + 1]]
        inverse_norm, total, variance = broadcast_scalar(1 / norms[row]), zero, zero
        for bucket in row_buckets:
            total = multiply_add(total, load_vector(coefficients, bucket * LANES), inverse_norm)
            factors = load_vector(variance_factors, bucket * factor_stride)
            variance = multiply_add(variance, factors, broadcast_scalar(squared_idf[bucket]))
        store_vector(margins, row * LANES, total)
        if not step_size:
            continue
        store_vector(scratch, 0, variance)
        row_scale = prior_variance * weights[row] / norms[row]
        for lane in range(LANES):
            step = 0.0
            if lane_mask[fold_indices[row], lane]:
                sensitivity = row_scale * scratch[lane] / norms[row]  # of the margin to the dual
                primal = 1 / (1 + np.exp(-intercepts[lane] - margins[row, lane]))
                dual = y[row] - duals[row, lane]
                # The optimal probability lies between the primal and the dual one. The sigmoid is
                # steepest at the point of that interval nearest 0.5, whose slope gives a safe step.
                steepest = min(max(0.5, min(primal, dual)), max(primal, dual))
                step = step_size * (dual - primal) / (1 + sensitivity * steepest * (1 - steepest))
                duals[row, lane] += step
            scratch[lane] = step * row_scale
        steps = load_vector(scratch, 0)
        for bucket in row_buckets:
            factors = load_vector(variance_factors, bucket * factor_stride)
            variance = multiply_add(zero, factors, broadcast_scalar(squared_idf[bucket]))
            updated = multiply_add(load_vector(coefficients, bucket * LANES), steps, variance)
            store_vector(coefficients, bucket * LANES, updated)
