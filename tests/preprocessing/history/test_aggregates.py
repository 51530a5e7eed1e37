import math
from dataclasses import replace

import numpy as np
import pytest
from history_oracle import (
    assert_identical,
    compute_expected,
    convert_times,
    make_aggregates,
    make_log,
    select_rows,
)

from rarefit.data.schema.history_spec import Aggregate
from rarefit.preprocessing.history import aggregates as aggregates_module
from rarefit.preprocessing.history import partition
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.events import EventLog
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config

AGGREGATES = make_aggregates()
DURATION_STATISTICS = "recency", "age", "positive_recency"


def make_card_log(times, amounts):
    times = np.array(times, float)
    return EventLog(times, {"card": np.ones(len(times))}, {"amount": np.array(amounts, float)})


def assert_point_in_time(label_delay):
    """Assert that features are unchanged without later rows and without immature labels."""
    log = make_log(np.random.default_rng(0), 80, tick_count=12)
    features = compute_aggregates(AGGREGATES, log, log, label_delay)
    for time in range(12):
        labels = np.where(log.times <= time - label_delay, log.labels, np.nan)
        events = select_rows(replace(log, labels=labels), log.times < time)
        queries = replace(select_rows(log, log.times == time), labels=None)
        expected = compute_aggregates(AGGREGATES, events, queries, label_delay)
        assert_identical(features[log.times == time], expected)


@pytest.mark.parametrize("seed", range(12))
def test_features_equal_oracle(seed, monkeypatch):
    monkeypatch.setattr(aggregates_module, "_PARTITION_ROWS", 16)
    rng = np.random.default_rng(seed)
    events = make_log(rng, rng.integers(20, 90), tick_count=rng.choice([3, 15, 40]))
    queries = events if seed % 2 else make_log(rng, 20, tick_count=45, card_count=6)
    label_delay = (0, 1, 4)[seed % 3]
    features = compute_aggregates(AGGREGATES, events, queries, label_delay)
    assert features.dtype == np.float32
    expected = compute_expected(AGGREGATES, events, queries, label_delay)
    np.testing.assert_allclose(features, expected, rtol=1e-6)


def test_sparse_queries_equal_oracle():
    rng = np.random.default_rng(0)
    events, queries = make_log(rng, 900, 40, card_count=2), make_log(rng, 5, 40, card_count=2)
    expected = compute_expected(AGGREGATES, events, queries, 2)
    np.testing.assert_allclose(compute_aggregates(AGGREGATES, events, queries, 2), expected, 1e-6)


@pytest.mark.parametrize(
    ("origin", "ticks_per_unit"),
    [
        pytest.param(1_700_000_000, 86_400, id="seconds as days"),
        pytest.param(1_700_000_000_000, 86_400_000, id="milliseconds as days"),
        pytest.param(16_384 * 24 - 15, 24, id="hours across a power of two"),
        pytest.param(-15, 24, id="hours across 1970"),
        pytest.param(-40_000_000, 1440, id="minutes before 1970"),
        pytest.param(1_700_000_000_000_000, 1, id="microsecond counter"),
        pytest.param(2**53 - 100, 1, id="largest exact counter"),
        pytest.param(0, 10, id="tenths"),
        pytest.param(0, 1e12, id="small fractions"),
    ],
)
def test_window_boundaries_are_exact(origin, ticks_per_unit):
    log = make_log(np.random.default_rng(1), 150)
    expected = compute_aggregates(AGGREGATES, log, log, 3)
    aggregates = [
        replace(
            item,
            window=item.window / ticks_per_unit,
            recent_window=item.recent_window / ticks_per_unit,
        )
        for item in AGGREGATES
    ]
    log = convert_times(log, origin, ticks_per_unit)
    features = compute_aggregates(aggregates, log, log, 3 / ticks_per_unit)
    is_duration = np.array([item.statistic in DURATION_STATISTICS for item in aggregates])
    np.testing.assert_allclose(features[:, ~is_duration], expected[:, ~is_duration], rtol=1e-6)
    durations = features[:, is_duration] * ticks_per_unit
    np.testing.assert_allclose(durations, expected[:, is_duration], rtol=1e-3)
    for statistic in "count", "positive_rate":  # a single query gives the tightest time filter
        aggregate = Aggregate(statistic, "card", 7 / ticks_per_unit, prior_weight=1)
        expected = compute_aggregates([aggregate], log, log, 3 / ticks_per_unit)
        for row in range(0, 150, 6):
            query = select_rows(log, [row])
            actual = compute_aggregates([aggregate], log, query, 3 / ticks_per_unit)
            assert_identical(actual[0], expected[row])


def test_times_that_differ_by_rounding_are_tied():
    log = make_card_log([20_000.1, np.nextafter(20_000.1, np.inf)], [1, 2])
    assert compute_aggregates([Aggregate("count", "card")], log, log, 0).tolist() == [[0], [0]]


@pytest.mark.parametrize("label_delay", [0, 3])
def test_cutting_log_leaves_features_unchanged(label_delay):
    assert_point_in_time(label_delay)


def test_point_in_time_check_detects_leak_of_tied_rows(monkeypatch):
    monkeypatch.setattr(partition, "_compute_tolerance", lambda times: -0.25)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_point_in_time(0)


def test_point_in_time_check_detects_leak_of_immature_labels(monkeypatch):
    find_stops = partition._Partition._find_label_stops
    monkeypatch.setattr(
        partition._Partition, "_find_label_stops", lambda self, delay: find_stops(self, delay - 1)
    )
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_point_in_time(3)


def make_ill_conditioned_log(rng):
    """Return a log whose sums, even in float32, depend on the order of addition."""
    log = make_log(rng, 600, tick_count=60)
    amounts = log.values["amount"] + rng.choice([-1e15, 0, 1e15], len(log))
    return replace(log, values={"amount": amounts})


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("windows", [(1, 7), (7, math.inf)])  # finite windows are split by time
def test_features_ignore_row_order_partitions_and_threads(jobs, windows, monkeypatch):
    aggregates = make_aggregates(windows)
    rng = np.random.default_rng(jobs)
    log = make_ill_conditioned_log(rng)
    expected = compute_aggregates(aggregates, log, log, 2)
    monkeypatch.setattr(aggregates_module, "_PARTITION_ROWS", 16)
    for order in rng.permutation(len(log)), np.argsort(log.times):
        reordered = select_rows(log, order)
        with use_parallel_config(ParallelConfig(jobs=jobs)):
            features = compute_aggregates(aggregates, reordered, reordered, 2)
        assert_identical(features, expected[order])


def test_features_ignore_other_queries_and_rows_before_window():
    log = make_ill_conditioned_log(np.random.default_rng(0))
    aggregates = make_aggregates(windows=(1, 7))
    expected = compute_aggregates(aggregates, log, log, 2)
    for time in range(10, 60, 3):
        events, rows = select_rows(log, log.times >= time - 9), log.times == time
        features = compute_aggregates(aggregates, events, select_rows(log, rows), 2)
        assert_identical(features, expected[rows])


def test_std_is_accurate_for_large_offset_and_zero_for_constant():
    aggregates = [Aggregate("std", "card", 3, "amount")]
    log = make_card_log(range(8), [1e9 + 1, 1e9 + 2, 1e9 + 3, 0.1, 0.1, 0.1, 0.1, 0.1])
    assert compute_aggregates(aggregates, log, log, 0)[[3, 6, 7], 0].tolist() == [1, 0, 0]


def test_infinities_are_missing_and_overflow_is_clipped():
    log = make_card_log([0, 1, 2, 3, np.inf], [np.inf, 2, 1e300, 1, 1])
    features = compute_aggregates([Aggregate("sum", "card", column="amount")], log, log, 0)
    np.testing.assert_array_equal(features[:, 0], [0, 0, 2, np.finfo(np.float32).max, np.nan])


def test_negative_zero_is_same_key_as_zero():
    log = EventLog(np.arange(2.0), {"card": np.array([0.0, -0.0])}, {})
    assert compute_aggregates([Aggregate("count", "card")], log, log, 0).tolist() == [[0], [1]]


@pytest.mark.parametrize(("event_count", "query_count"), [(0, 0), (0, 5), (5, 0), (1, 1)])
def test_empty_logs_equal_oracle(event_count, query_count):
    rng = np.random.default_rng(0)
    events, queries = make_log(rng, event_count), make_log(rng, query_count)
    expected = compute_expected(AGGREGATES, events, queries, 1)
    np.testing.assert_allclose(compute_aggregates(AGGREGATES, events, queries, 1), expected, 1e-6)


@pytest.mark.parametrize(
    ("aggregate", "label_delay", "message"),
    [
        (Aggregate("median", "card"), 0, "statistic is 'median'"),
        (Aggregate("count", "card", -1), 0, "window is -1"),
        (Aggregate("count", "card", math.nan), 0, "window is nan"),
        (Aggregate("count", "card"), -1, "label_delay is -1"),
        (Aggregate("positive_count", "card"), 0, "requires labels"),
    ],
)
def test_invalid_arguments_raise(aggregate, label_delay, message):
    log = make_card_log([0], [1])
    with pytest.raises(ValueError, match=message):
        compute_aggregates([aggregate], log, log, label_delay)


def test_column_of_wrong_length_raises():
    log = make_card_log([0, 1], [1])
    with pytest.raises(ValueError, match="'amount' has 1 rows; expected 2"):
        compute_aggregates([Aggregate("sum", "card", column="amount")], log, log, 0)
