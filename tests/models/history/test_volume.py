"""A sampled history, or one with other keys, against a training log of 20 rows a day."""

import math
from dataclasses import replace

import pandas as pd
import pytest

from rarefit.errors import GateError

from .test_features import COUNT, compute_features, make_log, make_schema
from .test_features import COVERAGE as BASE_COVERAGE

COVERAGE = replace(BASE_COVERAGE, end_time=80, period_row_counts=(100,) * 16)
SCHEMA = make_schema(COUNT, coverage=COVERAGE)


@pytest.mark.parametrize(("day", "card_count"), [(81, 10), (200, 5)])
def test_sampled_history_is_a_gate_error(day, card_count):
    with pytest.raises(GateError, match="where the training table's rate gives"):
        compute_features(SCHEMA, make_log([day], 40), make_log(range(day), card_count))


@pytest.mark.parametrize(
    ("history_count", "input_count", "has_warning"),
    [
        (20, 20, False),
        (60, 60, False),
        (15, 60, False),
        (10, 10, False),
        (10, 40, True),
        (2, 2, True),
    ],
)
def test_later_change_of_volume_does_not_stop(history_count, input_count, has_warning, caplog):
    history = pd.concat([make_log(range(81), 20), make_log(range(81, 200), history_count)])
    assert compute_features(SCHEMA, make_log([200], input_count), history)[0] == [20]
    assert ("rate gives" in caplog.text) == has_warning


def test_low_volume_period_does_not_stop_a_model_with_short_windows(caplog):
    schema = make_schema(replace(COUNT, window=10), coverage=COVERAGE)
    history = pd.concat([make_log(range(190), 20), make_log(range(190, 200), 2)])
    assert compute_features(schema, make_log([200], 40), history)[0] == [10]
    assert not caplog.text


def test_history_of_the_scored_entities_only_gets_a_warning(caplog):
    assert compute_features(SCHEMA, make_log([81], 2), make_log(range(81), 2)) == [[20]] * 2
    assert "has 30 rows from 65 to 80, where the training table's rate gives 300" in caplog.text


@pytest.mark.parametrize(
    ("intervals", "key_count", "is_fault"),
    [((1, 2), 30, True), ((1, 2), 10, False), ((1, 50), 30, False), ((math.inf,) * 2, 500, False)],
)
def test_history_without_any_key_stops_if_training_knew_many(intervals, key_count, is_fault):
    schema = make_schema(
        COUNT, coverage=replace(BASE_COVERAGE, known_key_intervals=(("card", intervals),))
    )
    rows, history = make_log([81], key_count), make_log(range(81)).assign(card=9999)
    if is_fault:
        with pytest.raises(GateError, match='none of the 30 values of "card" has a recent row'):
            compute_features(schema, rows, history)
    else:
        assert compute_features(schema, rows, history) == [[0]] * key_count
