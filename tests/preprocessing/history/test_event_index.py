from dataclasses import replace

import numpy as np
import pytest
from history_oracle import assert_identical, convert_times, make_aggregates, make_log, select_rows

from rarefit.preprocessing.history import event_index
from rarefit.preprocessing.history.aggregates import compute_aggregates
from rarefit.preprocessing.history.event_index import EventIndex


@pytest.mark.parametrize("history_count", [0, 100])
@pytest.mark.parametrize("windows", [(1 / 24, 7 / 24), (np.inf,)])
def test_index_equals_batch_as_rows_arrive(history_count, windows, monkeypatch):
    monkeypatch.setattr(event_index, "_MIN_REBUILD_ROWS", 16)
    rng = np.random.default_rng(history_count)
    log = convert_times(make_log(rng, 300, card_count=20), 480_000, 24)
    log = log.map_arrays(lambda values: np.broadcast_to(values, values.shape))  # read-only
    aggregates, start = make_aggregates(windows), history_count
    index = EventIndex(aggregates, select_rows(log, slice(start)), 2 / 24)
    for chunk_size in [1, 1, 0, 3, 1] * 8 + [100, 1]:
        stop = start + chunk_size
        chunk = select_rows(log, slice(start, stop))
        index.add_events(chunk)
        expected = compute_aggregates(aggregates, select_rows(log, slice(stop)), chunk, 2 / 24)
        assert_identical(index.compute_aggregates(chunk), expected)
        assert len(index) == stop
        start = stop


def test_rows_added_without_labels_are_unlabeled():
    log, aggregates = make_log(np.random.default_rng(0), 60), make_aggregates()
    index = EventIndex(aggregates, select_rows(log, slice(30)), 1)
    index.add_events(replace(select_rows(log, slice(30, None)), labels=None))
    log.labels[30:] = np.nan
    assert_identical(index.compute_aggregates(log), compute_aggregates(aggregates, log, log, 1))


def test_set_labels_applies_before_and_after_buffer_grows():
    log, aggregates = make_log(np.random.default_rng(0), 60), make_aggregates()
    history = replace(select_rows(log, slice(40)), labels=np.full(40, np.nan))
    index = EventIndex(aggregates, history, 1)
    index.set_labels(np.arange(20), log.labels[:20])
    index.add_events(select_rows(log, slice(40, None)))
    index.set_labels(np.arange(20, 40), log.labels[20:40])
    assert_identical(index.compute_aggregates(log), compute_aggregates(aggregates, log, log, 1))
