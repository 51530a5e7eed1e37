"""Generate the candidate aggregates of a source, without regard to how they relate to the label."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.data.schema.history_spec import ALL_ROWS, Aggregate
from rarefit.data.schema.personal_values import match_identifiers
from rarefit.data.table.column import Column
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.encoding import encode_event_keys
from rarefit.preprocessing.history.events import EventLog
from rarefit.training.history.related import RelatedTable
from rarefit.training.history.sources import sort_typical_times
from rarefit.training.history.windows import choose_elapsed_unit, choose_windows
from rarefit.training.history_selection.horizon import MAX_SPAN_SHARE

_MAX_VALUE_COLUMNS, _MAX_KEY_COLUMNS = 3, 3  # per entity of the own table
_MIN_VARYING_SHARE = 0.05  # of an entity's pairs of rows; below it, a column is its attribute
_PROBE_ROW_COUNT = 200_000
_ENTITY_PRIOR_WEIGHT, _TABLE_PRIOR_WEIGHT = 2.0, 20.0  # in labeled events
_PRIOR_ROW_SHARE = 0.1
# A categorical column gets positive rates if it has this many effective values, and rows per value.
_MIN_CATEGORY_COUNT, _MIN_CATEGORY_ROWS = 3, 20
_MAX_RATE_CATEGORIES, _MAX_CATEGORY_SPAN_SHARE = 4, 0.25
_TABLE_WINDOW_SHARES = 0.01, 0.05  # of the span, for the whole table's positive rate
_MIN_SHARED_KEY_SHARE = 0.3  # of two entities' values, for them to be roles of the same ids
_MIN_SHARED_Z_SCORE = 4.0
_MAX_COUNTED_CATEGORIES, _MAX_CARDINALITY, _MIN_CATEGORY_SHARE = 4, 30, 0.01


def generate_own_aggregates(
    events: EventLog, entities: Sequence[str], is_in_days: bool
) -> Iterator[Aggregate]:
    """Yield the aggregates of earlier rows. Those of labels need `events.labels`."""
    span = float(np.ptp(sort_typical_times(events.times)))
    rate = Aggregate("positive_rate", ALL_ROWS, prior_rate=_estimate_prior_rate(events))
    recencies = [Aggregate("recency", entity) for entity in entities]
    all_intervals = compute_aggregates(recencies, events, events, 0.0)
    if np.isnan(all_intervals).all():
        return
    for index, (entity, intervals) in enumerate(zip(entities, all_intervals.T, strict=True)):
        if np.isnan(intervals).all():
            continue
        windows = choose_windows(intervals.astype(np.float64), MAX_SPAN_SHARE * span, is_in_days)
        unit = choose_elapsed_unit(intervals, is_in_days)
        aggregates = [Aggregate(name, entity, time_unit=unit) for name in ("recency", "age")]
        aggregates += _generate_activity_aggregates(events, entity, windows)
        if events.labels is not None:
            entity_rate = replace(rate, entity=entity, prior_weight=_ENTITY_PRIOR_WEIGHT)
            aggregates += [replace(entity_rate, window=window) for window in (*windows, math.inf)]
            aggregates += [Aggregate("positive_count", entity, window) for window in windows[-1:]]
            aggregates.append(Aggregate("positive_recency", entity, time_unit=unit))
            aggregates += [replace(entity_rate, column=other) for other in entities[index + 1 :]]
        yield from aggregates
        for other in entities:
            if other != entity and _have_shared_ids(events.keys[entity], events.keys[other]):
                yield from (
                    replace(aggregate, swapped_key=other)
                    for aggregate in aggregates
                    if aggregate.column in ("", other)
                )
    if events.labels is not None:
        yield from _generate_group_rates(events, entities, rate, span, is_in_days)


def _generate_group_rates(
    events: EventLog, entities: Sequence[str], rate: Aggregate, span: float, is_in_days: bool
) -> Iterator[Aggregate]:
    """Yield the positive `rate` of some categories and of the whole table, in recent windows."""
    for column in _select_rate_categories(events, entities):
        recency = compute_aggregates([Aggregate("recency", column)], events, events, 0.0)[:, 0]
        max_window = _MAX_CATEGORY_SPAN_SHARE * span
        for window in choose_windows(recency.astype(np.float64), max_window, is_in_days, 0.5):
            yield replace(rate, entity=column, window=window, prior_weight=_ENTITY_PRIOR_WEIGHT)
    for share in _TABLE_WINDOW_SHARES:
        for window in choose_windows(np.array([span]), share * span, is_in_days):
            yield replace(rate, window=window, prior_weight=_TABLE_PRIOR_WEIGHT)


def _select_rate_categories(events: EventLog, entities: Sequence[str]) -> list[str]:
    """Return the categorical columns, such as a region, that get a recent positive rate."""
    effective_counts = {}
    for column in [name for name in events.keys if name not in entities]:
        keys = events.keys[column][:_PROBE_ROW_COUNT]
        counts = np.unique(keys[~np.isnan(keys)], return_counts=True)[1]
        effective_count = int(counts.sum()) ** 2 / max(int(counts @ counts), 1)  # inverse Simpson
        if effective_count >= _MIN_CATEGORY_COUNT and len(keys) >= _MIN_CATEGORY_ROWS * len(counts):
            effective_counts[column] = effective_count
    return sorted(effective_counts, key=lambda name: -effective_counts[name])[:_MAX_RATE_CATEGORIES]


def _have_shared_ids(keys: Floats, other_keys: Floats) -> bool:
    """Return whether the same ids are frequent in both columns, as in payer and payee.

    Two unrelated columns of small integers overlap too, but their counts do not correlate.
    """
    (ids, counts), (other_ids, other_counts) = (
        np.unique(values[:_PROBE_ROW_COUNT], return_counts=True) for values in (keys, other_keys)
    )
    shared, indices, other_indices = np.intersect1d(ids, other_ids, True, return_indices=True)
    if len(shared) < max(_MIN_SHARED_KEY_SHARE * min(len(ids), len(other_ids)), 3):
        return False
    if np.median(np.abs(shared)) > 10 * max(len(ids), len(other_ids)):  # too sparse for chance
        return True
    left, right = np.log(counts[indices]), np.log(other_counts[other_indices])
    covariance = np.mean((left - left.mean()) * (right - right.mean()))
    return bool(covariance * np.sqrt(len(shared)) > _MIN_SHARED_Z_SCORE * left.std() * right.std())


def _estimate_prior_rate(events: EventLog) -> float:
    """Return the positive rate of the earliest labeled events, which no split tests."""
    if events.labels is None:
        return 0.0
    is_labeled = ~np.isnan(events.labels) & ~np.isnan(events.times)
    times = events.times[is_labeled]
    labels = events.labels[is_labeled][times <= np.quantile(times, _PRIOR_ROW_SHARE)]
    return float(2 ** np.rint(np.log2((labels.sum() + 1) / (len(labels) + 2))))


def _generate_activity_aggregates(
    events: EventLog, entity: str, windows: tuple[float, ...]
) -> Iterator[Aggregate]:
    build = partial(Aggregate, entity=entity)
    yield from (build("count", window=window) for window in (*windows, math.inf))
    pairs = _pair_rows(events.keys[entity])
    numbers = [name for name, values in events.values.items() if _has_variation(values, pairs)]
    for rank, column in enumerate(numbers[:_MAX_VALUE_COLUMNS]):
        is_amount = not (events.values[column] < 0).any()
        yield build("mean_ratio" if is_amount else "mean", column=column)
        if rank == 0:
            yield build("last", column=column)
            yield build("std", column=column)
            yield from (build("mean", window=window, column=column) for window in windows[-2:])
            yield from (build("sum", window=window, column=column) for window in windows[:2])
            yield from (build("max", window=window, column=column) for window in windows[-1:])
            if is_amount:
                yield from (build("mean_ratio", window=w, column=column) for w in windows[-1:])
                for window in windows[-2:]:
                    yield build("recent_mean_ratio", column=column, recent_window=window)
                    yield build("recent_max_ratio", column=column, recent_window=window)
    keys = [name for name, values in events.keys.items() if _has_variation(values, pairs)]
    for column in keys[:_MAX_KEY_COLUMNS]:
        yield build("familiarity", column=column)
        yield from (build("distinct_count", window=w, column=column) for w in windows[1::2])


def _pair_rows(keys: Floats) -> tuple[Ints, Ints]:
    """Return the indices of pairs of rows with equal keys."""
    order = np.argsort(keys[:_PROBE_ROW_COUNT], kind="stable")
    starts = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    return order[starts], order[starts + 1]


def _has_variation(values: Floats, pairs: tuple[Ints, Ints]) -> bool:
    left, right = values[pairs[0]], values[pairs[1]]
    return int(np.count_nonzero((left < right) | (left > right))) > _MIN_VARYING_SHARE * len(left)


def generate_related_aggregates(
    related: RelatedTable, source_index: int, rows: EventLog, is_in_days: bool
) -> dict[Aggregate, str]:
    """Return the aggregates of a table of events for `rows`, each with its category's text."""
    events, source = related.events, related.source
    aggregates: dict[Aggregate, str] = {}
    for entity in source.join_columns:
        build = partial(Aggregate, entity=entity, source_index=source_index)
        intervals = compute_aggregates([build("recency")], events, rows, 0.0)[:, 0]
        max_window = float(np.nanmedian(rows.times)) - source.coverage.start_time
        ages = compute_aggregates([build("age")], events, rows, 0.0)[:, 0]
        max_window = min(max_window, float(np.nanmax(ages, initial=0)))
        windows = choose_windows(intervals.astype(np.float64), max_window, is_in_days)
        unit = choose_elapsed_unit(intervals, is_in_days)
        plain = [build(name, time_unit=unit) for name in ("recency", "age")]
        plain += [build("count", window=window) for window in (*windows, math.inf)]
        for column in source.value_columns:
            plain += [build(name, column=column) for name in ("last", "mean", "sum", "max", "std")]
            plain += [build("sum", window=window, column=column) for window in windows[-2:]]
            plain += [build("mean", window=window, column=column) for window in windows[-1:]]
        plain += [
            build("distinct_count", column=column)
            for column in source.key_columns
            if column != entity
        ]
        aggregates |= dict.fromkeys(plain, "")
        for column, key, text in _list_common_categories(related):
            for window in *windows[-1:], math.inf:
                count = build("category_count", window=window, column=column, category_key=key)
                aggregates[count] = text
    return aggregates


def _list_common_categories(related: RelatedTable) -> Iterator[tuple[str, float, str]]:
    """Yield the column, key and text of each frequent category that identifies nobody."""
    for field in related.fields:
        if field.name not in related.source.key_columns or field.is_personal:
            continue
        cells = arrow_arrays.from_strings(field.categories)
        if len(field.categories) > _MAX_CARDINALITY or match_identifiers(cells).any():
            continue
        keys = encode_event_keys(Column(cells, (), False), field.to_entity_key())
        shares = np.array([np.mean(related.events.keys[field.name] == key) for key in keys])
        for index in np.argsort(-shares, kind="stable")[:_MAX_COUNTED_CATEGORIES]:
            if shares[index] >= _MIN_CATEGORY_SHARE:
                yield field.name, float(keys[index]), field.categories[index]
