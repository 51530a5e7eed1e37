"""Random event logs, and a brute-force definition of the history statistics in integer time."""

import math
import statistics
from dataclasses import replace

import numpy as np

from rarefit.data.schema.history_spec import ALL_ROWS, LABEL_STATISTICS, STATISTICS, Aggregate
from rarefit.preprocessing.history.events import EventLog

KEY_STATISTICS = "distinct_count", "familiarity", "category_count"


def make_log(rng, row_count, tick_count=30, card_count=4):
    """Return unsorted rows with whole times, many ties, and missing values in every column."""

    def add_missing(values):
        return np.where(rng.random(row_count) < 0.1, np.nan, values)

    amounts = rng.lognormal(size=row_count) * rng.choice([-1, 0, 1, 1, 1], row_count)
    return EventLog(
        add_missing(rng.integers(tick_count, size=row_count)),
        {
            "card": add_missing(rng.integers(card_count, size=row_count)),
            "shop": add_missing(rng.integers(3, size=row_count)),
        },
        {"amount": add_missing(amounts)},
        add_missing(rng.random(row_count) < 0.3),
    )


def make_aggregates(windows=(1, 7, math.inf)):
    return [
        Aggregate(
            statistic,
            entity,
            window,
            column,
            swapped_key=swapped_key,
            recent_window=3.0,
            category_key=1.0,
            prior_rate=0.2,
            prior_weight=0.0 if entity == ALL_ROWS else 3.0,
        )
        for statistic in STATISTICS
        for column in _list_columns(statistic)
        for entity, swapped_key in [("card", ""), ("card", "shop"), (ALL_ROWS, "")]
        for window in windows
    ]


def _list_columns(statistic):
    if statistic in LABEL_STATISTICS:
        return ["", "shop"] if statistic == "positive_rate" else [""]
    return ["shop" if statistic in KEY_STATISTICS else "amount"]


def select_rows(log, rows):
    return log.map_arrays(lambda values: values[rows])


def convert_times(log, origin, ticks_per_unit):
    return replace(log, times=(log.times + origin) / ticks_per_unit)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32), strict=True)


def compute_expected(aggregates, events, queries, label_delay):
    events, queries = _list_records(events), _list_records(queries)
    features = [
        [_compute_feature(aggregate, events, query, label_delay) for aggregate in aggregates]
        for query in queries
    ]
    return np.array(features, float).reshape(len(queries), len(aggregates))


def _list_records(log):
    """Return a dict for each row, with None for a missing value."""
    columns = {"time": log.times, "label": log.labels, **log.keys, **log.values}
    columns[ALL_ROWS] = np.zeros(len(log))
    return [
        {
            name: None if math.isnan(value) else value
            for name, value in zip(columns, row, strict=True)
        }
        for row in np.column_stack(list(columns.values())).tolist()
    ]


def _compute_feature(aggregate, events, query, label_delay):
    if other := aggregate.swapped_key:
        query = query | {aggregate.entity: query[other], other: query[aggregate.entity]}
    now, key, column = query["time"], query[aggregate.entity], aggregate.column
    if now is None or key is None:
        return None
    delay = label_delay if aggregate.statistic in LABEL_STATISTICS else 0
    events = [
        event
        for event in events
        if event[aggregate.entity] == key
        and event["time"] is not None
        and event["time"] < now
        and delay <= now - event["time"] <= delay + aggregate.window
    ]
    if column and aggregate.statistic in LABEL_STATISTICS:
        if query[column] is None:
            return None
        events = [event for event in events if event[column] == query[column]]
    ages = [now - event["time"] for event in events]
    values = [event[column] for event in events if event[column] is not None]
    positive_ages = [now - event["time"] for event in events if event["label"] == 1]
    mean = statistics.fmean(values) if values else None
    match aggregate.statistic:
        case "count":
            return len(events)
        case "recency":
            return min(ages, default=None)
        case "age":
            return max(ages, default=None)
        case "sum":
            return math.fsum(values)
        case "mean":
            return mean
        case "std":
            return statistics.stdev(values) if len(values) > 1 else None
        case "max":
            return max(values, default=None)
        case "last":
            latest = [event[column] for event in events if now - event["time"] == min(ages)]
            latest = [value for value in latest if value is not None]
            return statistics.fmean(latest) if latest else None
        case "mean_ratio":
            return query[column] / mean if mean and query[column] is not None else None
        case "distinct_count":
            return len(set(values))
        case "familiarity":
            is_defined = events and query[column] is not None
            return values.count(query[column]) / len(events) if is_defined else None
        case "category_count":
            return values.count(aggregate.category_key)
        case "recent_mean_ratio" | "recent_max_ratio":
            statistic, window = aggregate.statistic.split("_")[1], aggregate.recent_window
            recent = replace(aggregate, statistic=statistic, window=window, swapped_key="")
            value = _compute_feature(recent, events, query, label_delay)
            mean = statistics.fmean(values) if values else None
            return value / mean if mean and value is not None else None
        case "positive_count":
            return len(positive_ages)
        case "positive_rate":
            weight = sum(event["label"] is not None for event in events) + aggregate.prior_weight
            prior_count = aggregate.prior_weight * aggregate.prior_rate
            return (len(positive_ages) + prior_count) / weight if weight else None
        case "positive_recency":
            return min(positive_ages, default=None)
    raise AssertionError(f"no oracle for {aggregate.statistic}")
