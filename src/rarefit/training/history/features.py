"""Append the candidate history features to a TrainingSet."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from rarefit.arrays import Floats
from rarefit.data.schema.history_names import format_aggregate_name
from rarefit.data.schema.history_spec import Aggregate
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.schema.schema import Field, HistorySpec
from rarefit.data.table.table import Table
from rarefit.errors import DataError, OptionRef, UsageError
from rarefit.messages import format_list, quote_value
from rarefit.model_selection.splits import make_validation_splits
from rarefit.model_selection.time_detection import TimeColumn
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.encoding import EventEncoder, concat_events
from rarefit.preprocessing.history.events import EventLog
from rarefit.training import row_structure
from rarefit.training.history.candidates import generate_own_aggregates, generate_related_aggregates
from rarefit.training.history.related import RelatedTable, encode_lookup_columns, join_related_table
from rarefit.training.history.screening import screen_candidates
from rarefit.training.history.sources import (
    SourceEvents,
    build_event_source,
    find_identity_columns,
    measure_own_coverage,
)
from rarefit.training.history_selection.horizon import bound_aggregates, compute_horizon
from rarefit.training.label_delay import convert_to_event_time
from rarefit.training.leakage import find_leaks
from rarefit.training.training_set import LabeledTable, TrainingSet

logger = logging.getLogger(__name__)

_MAX_VALUE_COLUMNS, _MAX_CATEGORY_COLUMNS = 8, 12
_PROBE_ROW_COUNT = 5000
_MAX_WARMUP_SHARE = 0.5
_MIN_HORIZON_ROWS = 30  # of the median row's entity, so that older rows change its means little

type _Candidate = tuple[Field, Floats]  # with its value for each training row


def add_history_candidates(
    training_set: TrainingSet,
    labeled: LabeledTable,
    columns: ColumnOptions,
    entities: Sequence[str],
    related_tables: Sequence[Table],
) -> TrainingSet:
    """Compute every candidate for `training_set`, which was prepared from `labeled`.

    All rows of the input count as events, including those that `training_set` excludes.
    """
    time = _select_event_time(labeled, columns, bool(related_tables))
    is_in_days = time is None or time.unit_seconds is not None
    is_binary = labeled.schema.target is not None and labeled.dataset.n_classes == 2
    has_labels = bool(time and columns.label_delay is not None and is_binary)
    delay = convert_to_event_time(columns.label_delay, time) if time and has_labels else 0.0
    own, table_events = _encode_own_events(training_set, labeled, time, entities, has_labels, delay)
    queries = table_events.map_arrays(lambda array: array[training_set.row_indices])
    join_table = partial(join_related_table, target=labeled.schema.target, is_in_days=is_in_days)
    time_names = _assign_time_names(related_tables, columns.related_time)
    related = [
        join_table(table, own, entities, time_name=time_name)
        for table, time_name in zip(related_tables, time_names, strict=True)
    ]
    spec = HistorySpec(
        own.source, tuple(item.source for item in related), tuple(entities), delay, is_in_days
    )
    candidates: list[_Candidate] = []
    for index, item in enumerate(related):
        if item.source.is_lookup:
            candidates += encode_lookup_columns(item, index, queries)
        else:
            aggregates = generate_related_aggregates(item, index, own.events, is_in_days)
            candidates += _compute_candidates(aggregates, item, queries, spec)
    if time is not None:
        aggregates = dict.fromkeys(generate_own_aggregates(own.events, entities, is_in_days), "")
        own_candidates = _compute_candidates(aggregates, own, queries, spec)
        candidates += own_candidates + _compute_bounded_variants(own_candidates, own, queries, spec)
    if not candidates:
        raise DataError(
            f"no history feature can be computed: no value of {format_list(entities)} has an "
            "earlier row.",
            t"Check {OptionRef('entity')} and {OptionRef('time')}, or pass a table of events "
            t"with {OptionRef('related')}.",
        )
    training_set = _append_features(training_set, candidates, spec)
    _check_lookup_leakage(training_set)
    if delay:
        _log_label_warmup(training_set, own.source.coverage.start_time + delay, queries.times)
    return training_set


def _select_event_time(
    labeled: LabeledTable, columns: ColumnOptions, has_related_tables: bool
) -> TimeColumn | None:
    """Return the time column. Only a table with related tables may have none."""
    time = row_structure.select_time_column(labeled, columns)
    if time is None and not has_related_tables:
        raise DataError(
            t"{OptionRef('entity')} needs a time column, and {labeled.source} has none in use.",
            t"Name one with {OptionRef('time')}.",
        )
    is_detected_id = time and columns.time is None and time.name in labeled.schema.id_names
    return None if is_detected_id and has_related_tables else time  # no related table shares it


def _assign_time_names(tables: Sequence[Table], time_name: str | None) -> list[str | None]:
    """Return --related-time for each table that has that column, and None for the others."""
    if not any(time_name in table.names for table in tables):
        return [time_name] * len(tables)  # a position, another spelling, or an error
    return [time_name if time_name in table.names else None for table in tables]


def _encode_own_events(
    training_set: TrainingSet,
    labeled: LabeledTable,
    time: TimeColumn | None,
    entities: Sequence[str],
    has_labels: bool,
    label_delay: float,
) -> tuple[SourceEvents, EventLog]:
    """Return the events of the whole input, and those of `labeled.table`, which may be a sample."""
    table, schema = labeled.table, training_set.schema
    assert table is not None
    raw = training_set.dataset.x.raw[:_PROBE_ROW_COUNT]
    features = [field for field in schema.features if field.name not in entities]
    distinct_counts = {
        field.name: len(np.unique(raw[:, index]))
        for index, field in enumerate(schema.features)
        if field.kind == "numeric" and not field.is_binary and field in features
    }
    distinct_counts.pop(time.name if time else "", None)
    numbers = sorted(distinct_counts, key=lambda name: -distinct_counts[name])[:_MAX_VALUE_COLUMNS]
    categories = [field.name for field in features if field.categories][:_MAX_CATEGORY_COLUMNS]
    source = build_event_source(
        table, schema, time, [*entities, *categories], numbers, has_labels=has_labels
    )
    encoder = EventEncoder(source, table, is_training_table=True)
    events = table_events = encoder.encode(table)
    if labeled.stream_input is not None:
        events = concat_events(list(map(encoder.encode, labeled.stream_input())))
    coverage = replace(
        measure_own_coverage(events, entities, label_delay),
        identity_columns=find_identity_columns(events, table, schema),
    )
    source = replace(source, coverage=coverage)
    return SourceEvents(source, events), table_events


def _compute_candidates(
    categories_by_aggregate: dict[Aggregate, str],
    origin: SourceEvents,
    queries: EventLog,
    spec: HistorySpec,
) -> list[_Candidate]:
    """Return the aggregates that pass `screen_candidates`."""
    aggregates = list(categories_by_aggregate)
    if not aggregates:
        return []
    matrix = compute_aggregates(aggregates, origin.events, queries, spec.label_delay)
    related_name = origin.source.name if isinstance(origin, RelatedTable) else ""
    candidates = []
    for index in screen_candidates(aggregates, matrix, queries.times):
        aggregate = aggregates[index]
        field = _build_field(aggregate, spec, related_name, categories_by_aggregate[aggregate])
        candidates.append((field, matrix[:, index]))
    return candidates


def _compute_bounded_variants(
    candidates: Sequence[_Candidate], own: SourceEvents, queries: EventLog, spec: HistorySpec
) -> list[_Candidate]:
    """Return the variants that selection may substitute for the unbounded `candidates`.

    An entity with few rows gets none. Validation, whose rows have less history than scored ones,
    would understate the value of its older rows.
    """
    horizon = compute_horizon(spec)
    is_late = queries.times >= spec.own.coverage.start_time + horizon
    late_queries = queries.map_arrays(lambda array: array[is_late])

    @cache
    def has_many_rows(entity: str, swapped_key: str) -> bool:
        aggregate = Aggregate("count", entity, horizon, swapped_key=swapped_key)
        counts = compute_aggregates([aggregate], own.events, late_queries, 0.0)
        return bool((counts >= _MIN_HORIZON_ROWS).sum() > (counts < _MIN_HORIZON_ROWS).sum())

    unbounded = [
        item
        for field, _ in candidates
        if (item := field.aggregate) and math.isinf(item.window)
        if has_many_rows(item.entity, item.swapped_key)
    ]
    variants = bound_aggregates(unbounded, horizon)
    matrix = compute_aggregates(variants, own.events, queries, spec.label_delay)
    return [(_build_field(item, spec), matrix[:, index]) for index, item in enumerate(variants)]


def _build_field(
    aggregate: Aggregate, spec: HistorySpec, related_name: str = "", category: str = ""
) -> Field:
    name = format_aggregate_name(aggregate, spec.is_in_days, related_name, category)
    return Field(name, "numeric", "feature", aggregate=aggregate)


def _append_features(
    training_set: TrainingSet, candidates: Sequence[_Candidate], spec: HistorySpec
) -> TrainingSet:
    fields, values = zip(*candidates, strict=True)
    schema, dataset = training_set.schema, training_set.dataset
    schema = replace(schema, columns=(*schema.columns, *fields), history=spec)
    names = [field.name for field in schema.columns]
    if duplicates := [name for name in names[-len(fields) :] if names.count(name) > 1]:
        raise UsageError(
            f"two columns would be named {quote_value(duplicates[0])}.",
            "Rename the column, or give the related tables different file names.",
        )
    x = FeatureMatrix(
        np.column_stack([dataset.x.raw, *values]), schema.cardinalities, texts=dataset.x.texts
    )
    return replace(
        training_set, schema=schema, dataset=replace(dataset, x=x), has_history_candidates=True
    )


def _check_lookup_leakage(training_set: TrainingSet) -> None:
    """Check the columns of lookup tables which, unlike aggregates, may postdate the label."""
    schema = training_set.schema
    trusted = {field.name for field in schema.features if not field.lookup_column}
    if len(trusted) == len(schema.features):
        return
    leaks = find_leaks(training_set.drop_synthetic_rows().reweighted_dataset, schema, trusted)
    if names := [name for leak in leaks for name in leak.columns]:
        raise DataError(
            f"target leakage in {format_list(names)}. "
            + " ".join(leak.observation for leak in leaks),
            "Remove the column from the related table.",
        )


def _log_label_warmup(training_set: TrainingSet, first_label_time: float, times: Floats) -> None:
    """Log if a validation split trains mostly on rows for which no label was known yet."""
    splits = make_validation_splits(training_set.dataset)
    if splits and np.mean(times[splits[0].train] < first_label_time) > _MAX_WARMUP_SHARE:
        logger.info(
            "The table spans few label delays, so validation can learn little from known labels, "
            "and the estimate may be too low."
        )
