"""Keep the history features that lower the validation loss.

A small booster is fitted on each validation split. A group of features is then shuffled among the
held-out rows, and the rise in their log loss is tested. The groups are nested: a source, an entity
within it, and a family within that, such as the entity's positive rates. The features of the groups
that pass are ranked by split gain, and then pruned.

The held-out rows are also those of the model's estimate. They decide only these few tests, and
uninformative labels fail the test of the source, so the estimate is not inflated.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.history_spec import LABEL_STATISTICS, OWN_TABLE, Aggregate
from rarefit.data.schema.schema import Schema
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import thread_map
from rarefit.training.history_selection.horizon import bound_aggregates, compute_horizon
from rarefit.training.history_selection.pruning import prune_features
from rarefit.training.history_selection.splits import SplitSample, make_selection_splits

# A source is useful if its features reach the first together, or an entity or a family the second.
_MIN_SOURCE_Z_SCORE, _MIN_SUBGROUP_Z_SCORE = 2.5, 3.5
# Within a useful source these are low, because correlated features mask each other.
_MIN_ENTITY_Z_SCORE, _MIN_FAMILY_Z_SCORE = 0.0, -1.0
_MIN_ENTITY_COVARIANCE_Z_SCORE = 2.0
_GAIN_SHARE = 0.99  # of the useful families' gain, that the kept features account for

type _GroupKey = tuple[int | str, ...]


@dataclass(frozen=True, eq=False)
class _SplitResult:
    gain_shares: Floats  # per derived feature
    loss_increases: Floats  # (groups, test rows)
    # Likewise, of the covariance of predictions and labels. Shuffling can raise the loss by merely
    # spreading the predictions, but this has a mean of 0 if the labels are uninformative.
    covariance_drops: Floats


def select_features(dataset: Dataset, schema: Schema) -> Ints:
    """Return the indices of the input and lookup features, then of the useful aggregates.

    The aggregates are in descending order of gain.
    """
    assert schema.history is not None
    fields, input_count = schema.derived_features, len(schema.input_schema.features)
    horizon = compute_horizon(schema.history)
    index_by_aggregate = {field.aggregate: index for index, field in enumerate(fields)}
    lookups = [index for index, field in enumerate(fields) if not field.aggregate]
    aggregates = {  # without the bounded variants
        index: aggregate
        for aggregate, index in index_by_aggregate.items()
        if aggregate and (aggregate.source_index, aggregate.window) != (OWN_TABLE, horizon)
    }
    selected = list(aggregates)
    # Without a split, there are too few rows to reject any.
    if aggregates and (splits := make_selection_splits(dataset)):
        samples = thread_map(partial(SplitSample.from_split, dataset, schema), splits)
        ranked, useful = _rank_features(samples, aggregates, lookups)
        variants = bound_aggregates(aggregates.values(), horizon)
        bounded_indices = {
            index: index_by_aggregate.get(variant, index)
            for index, variant in zip(aggregates, variants, strict=True)
        }
        selected = prune_features(samples, useful, lookups, bounded_indices)
        if not (input_count or lookups or selected):  # a model needs a feature
            selected = ranked[:1]
    return np.append(np.arange(input_count), input_count + np.array(lookups + selected, np.int64))


def _rank_features(
    samples: Sequence[SplitSample], aggregates: dict[int, Aggregate], lookups: list[int]
) -> tuple[list[int], list[int]]:
    """Return the indices of all `aggregates` and of the useful ones, by descending gain."""
    groups = {
        key: indices
        for get_key in (_get_source_key, _get_entity_key, _get_family_key)
        for key, indices in _group_indices(aggregates, get_key).items()
    }
    columns = sorted([*aggregates, *lookups])
    results = thread_map(partial(_evaluate_split, columns, list(groups.values())), samples)
    gains = np.mean([result.gain_shares for result in results], axis=0)
    z_scores = _compute_z_scores(groups, [result.loss_increases for result in results])
    covariance_z_scores = _compute_z_scores(groups, [result.covariance_drops for result in results])
    useful_sources = {
        key[:1]
        for key in groups
        if min(z_scores[key], covariance_z_scores[key])
        >= (_MIN_SOURCE_Z_SCORE if len(key) == 1 else _MIN_SUBGROUP_Z_SCORE)
    }

    def is_useful(aggregate: Aggregate) -> bool:
        return bool(
            _get_source_key(aggregate) in useful_sources
            and z_scores[_get_entity_key(aggregate)] > _MIN_ENTITY_Z_SCORE
            and covariance_z_scores[_get_entity_key(aggregate)] > _MIN_ENTITY_COVARIANCE_Z_SCORE
            and z_scores[_get_family_key(aggregate)] > _MIN_FAMILY_Z_SCORE
        )

    ranked = sorted(aggregates, key=lambda index: -gains[index])
    selected = [index for index in ranked if is_useful(aggregates[index])]
    count = int(np.searchsorted(gains[selected].cumsum(), _GAIN_SHARE * gains[selected].sum())) + 1
    return ranked, selected[:count]


def _compute_z_scores(keys: Iterable[_GroupKey], samples: list[Floats]) -> dict[_GroupKey, float]:
    """Return the z-score of each group's mean. Each of `samples` has the shape (groups, rows)."""
    values = np.hstack(samples)
    standard_errors = values.std(axis=1) / np.sqrt(values.shape[1]) + 1e-12
    return dict(zip(keys, values.mean(axis=1) / standard_errors, strict=True))


def _get_source_key(aggregate: Aggregate) -> _GroupKey:
    return (aggregate.source_index,)


def _get_entity_key(aggregate: Aggregate) -> _GroupKey:
    return aggregate.source_index, aggregate.entity, aggregate.swapped_key


def _get_family_key(aggregate: Aggregate) -> _GroupKey:
    return *_get_entity_key(aggregate), aggregate.statistic in LABEL_STATISTICS, aggregate.column


def _group_indices(
    aggregates: dict[int, Aggregate], get_key: Callable[[Aggregate], _GroupKey]
) -> dict[_GroupKey, list[int]]:
    groups: dict[_GroupKey, list[int]] = {}
    for index, aggregate in aggregates.items():
        groups.setdefault(get_key(aggregate), []).append(index)
    return groups


def _evaluate_split(
    columns: list[int], groups: Sequence[list[int]], sample: SplitSample
) -> _SplitResult:
    """Fit on the derived features at the ascending `columns`, and shuffle each of `groups`."""
    fit, rng = sample.fit_booster(columns), np.random.default_rng(sample.seed)
    bins, residuals = fit.test_bins, fit.indicators - fit.indicators.mean(axis=0)

    def evaluate_shuffled(group: list[int]) -> Floats:
        """Return each row's log loss, and its term of the covariance."""
        shuffled_bins, positions = bins.copy(), np.searchsorted(columns, group)
        shuffled_bins[positions] = bins[positions][:, rng.permutation(bins.shape[1])]
        log_probabilities = fit.predict_log_proba(shuffled_bins)
        covariances = np.einsum("ij,ij->i", residuals, log_probabilities)
        return np.array([fit.compute_losses(log_probabilities), covariances])

    baseline = evaluate_shuffled([])
    changes = np.array([evaluate_shuffled(group) - baseline for group in groups])
    gains = np.zeros(sample.derived_count)
    gains[columns] = np.maximum(fit.feature_gains[: len(columns)], 0)
    return _SplitResult(gains / max(gains.sum(), 1e-12), changes[:, 0], -changes[:, 1])
