"""Reduce the useful history features to the fewest, and shortest, that validate about as well."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.runtime.parallel import thread_map
from rarefit.training.history_selection.splits import SplitSample

_FEATURE_COUNTS = 12, 24, 48  # to try; the ranking is too noisy for fewer
# The shares of the history features' reduction in log loss that each simplification may lose.
_MAX_PREFIX_COST, _MAX_BOUNDING_COST = 0.01, 0.05


def prune_features(
    samples: Sequence[SplitSample],
    ranked: list[int],
    lookups: list[int],
    bounded_indices: Mapping[int, int],
) -> list[int]:
    """Return a prefix of `ranked`, with bounded windows unless those clearly raise the loss.

    All indices are of derived features. Every fit also has the `lookups`. `bounded_indices` maps
    each feature to its variant with a bounded window, which may be the feature itself.
    """

    def measure_loss(indices: list[int]) -> float:
        losses = thread_map(partial(_compute_losses, [*lookups, *indices]), samples)
        return float(np.concatenate(losses).mean())

    counts = sorted({min(count, len(ranked)) for count in _FEATURE_COUNTS})
    if len(counts) == 1 and all(bounded_indices[index] == index for index in ranked):
        return ranked
    losses = {count: measure_loss(ranked[:count]) for count in counts}
    min_loss = min(losses.values())
    get_total_reduction = cache(lambda: measure_loss([]) - min_loss)

    def is_tolerable(increase: float, max_share: float) -> bool:
        return increase <= 0 or increase <= max_share * get_total_reduction()

    count = next(n for n in counts if is_tolerable(losses[n] - min_loss, _MAX_PREFIX_COST))
    selected, bounded = ranked[:count], [bounded_indices[index] for index in ranked[:count]]
    increase = 0 if bounded == selected else measure_loss(bounded) - losses[count]
    return bounded if is_tolerable(increase, _MAX_BOUNDING_COST) else selected


def _compute_losses(derived_indices: list[int], sample: SplitSample) -> Floats:
    fit = sample.fit_booster(derived_indices)
    return fit.compute_losses(fit.predict_log_proba(fit.test_bins))
