"""Derived features at scoring time, for schemas whose aggregates are given explicitly."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.history_spec import Aggregate, Coverage
from rarefit.data.schema.schema import EventSource, Field, HistorySpec, Schema
from rarefit.errors import DataError, GateError, UsageError
from rarefit.io.frames.conversion import frame_to_table
from rarefit.models.batches import build_history_inputs, read_batch
from rarefit.models.history.features import HistoryFeatures

DAY = Field("day", "numeric", "feature")
CARD = Field("card", "numeric", "id")
AMOUNT = Field("amount", "numeric", "feature")
TARGET = Field("fraud", "categorical", "target", ("0", "1"))
COUNT, POSITIVE_COUNT = Aggregate("count", "card", 20), Aggregate("positive_count", "card", 20)
COVERAGE = Coverage(start_time=0, end_time=50, max_gap=1, max_label_gap=1)


def make_schema(*derived, related=(), coverage=COVERAGE):
    """Return a schema with a label delay of 3 days. `derived` has aggregates or fields."""
    schema = Schema((DAY, CARD, AMOUNT, TARGET), ("0", "1"), "1")
    own_schema = replace(schema, columns=(DAY, CARD, replace(AMOUNT, role="ignored"), TARGET))
    own = EventSource("log", own_schema, "day", ("card",), coverage=coverage)
    fields = [
        item
        if isinstance(item, Field)
        else Field(f"f{index}", "numeric", "feature", aggregate=item)
        for index, item in enumerate(derived)
    ]
    spec = HistorySpec(own, related, ("card",), label_delay=3)
    return replace(schema, columns=(*schema.columns, *fields), history=spec)


def make_log(days, card_count=1):
    """Return a positive row for each day and card."""
    rows = [(day, card, 5.0, 1) for day in days for card in range(card_count)]
    return pd.DataFrame(rows, columns=["day", "card", "amount", "fraud"])


def compute_features(schema, rows, history=None, related=None, allow_blank=None):
    inputs = build_history_inputs(schema, history, related, allow_blank)
    return read_batch(schema, rows, None, inputs).raw[:, 2:].tolist()


def stream_features(schema, rows, history):
    inputs = build_history_inputs(schema, history, None, None)
    tables = [frame_to_table(rows[index : index + 1]) for index in range(len(rows))]
    features = HistoryFeatures(schema, inputs, tables[0])
    results = [next(features.append_features([table], is_complete=False)) for table in tables]
    return [list(map(float, table.get_row(0)[-2:])) for table in results]


def drop_labels(log, days):
    return log.assign(fraud=log["fraud"].mask(log["day"].isin(days)))


SCHEMA = make_schema(COUNT, POSITIVE_COUNT)
LOG, TODAY = make_log(range(100)), make_log([100])


def test_repeats_in_one_table_count_and_copies_in_another_do_not(caplog):
    repeated = make_log([90, 90, 90])
    assert compute_features(SCHEMA, TODAY, LOG) == [[20, 21]]
    assert compute_features(SCHEMA, TODAY, [LOG, LOG, TODAY]) == [[20, 21]]
    assert compute_features(SCHEMA, TODAY, [LOG, repeated]) == [[22, 23]]
    assert compute_features(SCHEMA, TODAY, [drop_labels(repeated, [90]), LOG]) == [[22, 21]]
    assert not caplog.text


def test_rows_that_differ_in_a_feature_that_is_not_aggregated_are_not_copies(caplog):
    other = make_log([90]).assign(amount=6)
    assert compute_features(SCHEMA, TODAY, [LOG, other]) == [[21, 22]]
    assert "1 row had the time and keys of a row in another table" in caplog.text
    assert compute_features(SCHEMA, TODAY, [LOG, other.drop(columns="amount")]) == [[20, 21]]


def test_revised_row_counts_once_if_the_tables_are_overlapping_exports(caplog):
    rows = make_log([96, 97, 98, 99, 100]).assign(amount=[5, 5, 5, 6, 5])
    assert compute_features(SCHEMA, rows, LOG)[-1] == [20, 21]
    assert compute_features(SCHEMA, rows[::-1], LOG)[0] == [20, 21]
    assert not caplog.text
    assert compute_features(SCHEMA, rows.assign(amount=6), LOG)[-1] == [24, 23]


def test_stream_equals_batch():
    history, rows = drop_labels(LOG, [98, 99]), make_log([98, 99, 99, 100, 101, 102, 103])
    assert stream_features(SCHEMA, rows, history) == compute_features(SCHEMA, rows, history)


@pytest.mark.parametrize("compute", [compute_features, stream_features])
def test_revised_row_counts_once_if_its_time_and_key_identify_it(compute, caplog):
    coverage = replace(COVERAGE, identity_columns=("card",))
    schema = make_schema(COUNT, POSITIVE_COUNT, coverage=coverage)
    rows = make_log([99, 100]).assign(amount=6.0)
    assert compute(schema, rows, LOG) == [[20, 21], [20, 21]]
    assert not caplog.text


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (None, "needs a history"),
        (LOG[:99], "stale: it has no rows for 2 days, from 98 to 100"),
        (LOG[90:], "too short: it starts at 90, but the row at 100 needs the rows from 77 on"),
        (LOG[:0], "too short"),
        (LOG.assign(card=None), '"card" is missing in all 100 rows read from history'),
        (LOG.drop(range(85, 98)), "no rows for 14 days, from 84 to 98"),
        (LOG.drop(columns="fraud"), 'no column "fraud" in history'),
        (drop_labels(LOG, range(100)), 'no recent label in "fraud"'),
        (drop_labels(LOG, range(95, 100)), 'the labels in "fraud" stop at 94'),
        (drop_labels(LOG, range(80, 90)), "the rows from 79 to 90 have no labels"),
    ],
)
def test_incomplete_history_is_a_gate_error(history, message):
    with pytest.raises(GateError, match=message):
        compute_features(SCHEMA, TODAY.drop(columns="fraud"), history)


@pytest.mark.parametrize(
    "history",
    [
        LOG[77:],
        LOG.drop(range(10, 70)),
        drop_labels(LOG, range(70)),
        drop_labels(LOG, [98, 99]),
        make_log(range(120)),
    ],
)
def test_rows_and_labels_outside_the_windows_are_not_required(history):
    assert compute_features(SCHEMA, TODAY, history) == [[20, 21]]


def test_duplicated_history_is_a_gate_error_only_if_training_had_no_duplicates():
    log, today = make_log(range(100), 30), make_log([100], 30)
    doubled = pd.concat([log, log])
    assert compute_features(SCHEMA, today, doubled) == [[40, 42]] * 30
    schema = make_schema(COUNT, coverage=replace(COVERAGE, identity_columns=("card",)))
    assert compute_features(schema, today, [log, log]) == [[20]] * 30
    burst = pd.concat([LOG, make_log([99] * 200)])
    assert compute_features(schema, TODAY, burst) == [[220]]
    with pytest.raises(GateError, match=r"50% of the rows .* repeat the time and keys"):
        compute_features(schema, today, doubled)


def test_gap_that_training_had_is_accepted():
    schema = make_schema(COUNT, coverage=replace(COVERAGE, max_gap=5))
    assert compute_features(schema, TODAY, LOG[:96]) == [[16]]


def test_history_need_not_start_before_training_did():
    assert compute_features(SCHEMA, make_log([5]), LOG[:5]) == [[5, 3]]


def test_unlabeled_input_stops_at_the_first_row_that_needs_its_labels():
    rows = make_log(range(100, 110)).drop(columns="fraud")
    compute_features(SCHEMA, rows[:4], LOG)
    with pytest.raises(GateError, match="stop at 99, but the row at 104 needs"):
        compute_features(SCHEMA, rows, LOG)


def test_sparse_labels_are_a_gate_error():
    log = make_log(range(100), card_count=10)
    log["fraud"] = log["fraud"].mask(log["card"] > 0)
    with pytest.raises(GateError, match=r"only 10% .* against 100% in training"):
        compute_features(SCHEMA, make_log([100], card_count=10), log)


def test_history_without_a_positive_label_is_a_gate_error():
    schema = make_schema(Aggregate("positive_rate", "card", 20, prior_rate=0.3, prior_weight=1))
    compute_features(schema, TODAY, LOG.assign(fraud=(LOG["day"] == 0).astype(int)))
    with pytest.raises(GateError, match=r"none of the history's 100 labels .* is positive"):
        compute_features(schema, TODAY, LOG.assign(fraud=0))


def test_allow_blank_turns_a_fault_into_a_warning(caplog):
    assert compute_features(make_schema(COUNT), TODAY, LOG[:90], allow_blank="day") == [[10]]
    assert "stale" in caplog.text


def test_parquet_history_with_small_row_groups_equals_frame(tmp_path):
    log = make_log(range(130), card_count=3)
    log.to_parquet(tmp_path / "log.parquet", row_group_size=20)
    rows = make_log([100, 101], card_count=2)
    actual = compute_features(SCHEMA, rows, tmp_path / "log.parquet")
    assert actual == compute_features(SCHEMA, rows, log) == [[20, 21]] * 4


def make_related_schema():
    """Return a schema with a count of the events in `visits`, and a lookup in `accounts`."""
    visit_schema = Schema((DAY, CARD))
    account_schema = Schema((CARD, Field("limit", "numeric", "ignored")))
    joins = {"key_columns": ("card",), "join_columns": ("card",), "coverage": COVERAGE}
    sources = (
        EventSource("visits", visit_schema, "day", **joins),
        EventSource("accounts", account_schema, "", **joins),
    )
    limit = Field("limit", "numeric", "feature", lookup_column="limit", lookup_index=1)
    return make_schema(replace(COUNT, source_index=0), limit, related=sources)


RELATED_SCHEMA = make_related_schema()
VISITS = make_log(range(120), card_count=2)[["day", "card"]]
ACCOUNTS = pd.DataFrame({"card": [1, 0], "limit": [200, 100]})


def test_related_tables_are_matched_by_columns_and_unmatched_keys_are_counted(caplog):
    rows = make_log([100], card_count=3)
    actual = compute_features(RELATED_SCHEMA, rows, related=[ACCOUNTS.set_index("card"), VISITS])
    np.testing.assert_array_equal(actual, [[20, 100], [20, 200], [0, np.nan]])
    assert caplog.text.count('1 of 3 rows had no "card"') == 2


def test_join_without_a_match_stops_unless_keys_are_few():
    rows = make_log([100], card_count=12)[2:]
    compute_features(RELATED_SCHEMA, rows[:1], related=[VISITS, ACCOUNTS])
    with pytest.raises(GateError, match='none of the 10 values of "card"'):
        compute_features(RELATED_SCHEMA, rows, related=[VISITS, ACCOUNTS])


@pytest.mark.parametrize(
    ("related", "error_type", "message"),
    [
        (None, GateError, 'related tables "visits", "accounts"'),
        ([VISITS], GateError, 'related table "accounts"'),
        ([VISITS[:100], ACCOUNTS], GateError, "stale"),
        ([VISITS[190:], ACCOUNTS], GateError, "too short"),
        ([VISITS, ACCOUNTS.assign(card=0)], DataError, 'repeated with another "limit"'),
        ([VISITS, VISITS, ACCOUNTS], UsageError, "both have the columns"),
        (3, UsageError, "takes a data frame or a path"),
    ],
)
def test_invalid_related_tables(related, error_type, message):
    with pytest.raises(error_type, match=message):
        compute_features(RELATED_SCHEMA, TODAY, related=related)


@pytest.mark.parametrize(
    ("days", "message"),
    [(range(50), "stale: it has no rows for 51 days, from 49"), (range(105, 130), "too short")],
)
def test_skipped_row_groups_still_count_as_coverage(days, message, tmp_path):
    log = make_log(days)
    log[:10].to_parquet(tmp_path / "part-0.parquet", row_group_size=5)
    log[10:].to_parquet(tmp_path / "part-1.parquet", row_group_size=5)
    with pytest.raises(GateError, match=message):
        compute_features(SCHEMA, TODAY, tmp_path)


def test_row_groups_outside_the_windows_are_not_read(tmp_path):
    log = LOG.assign(fraud=["invalid"] * 50 + ["1"] * 50)
    log.to_parquet(tmp_path / "log.parquet", row_group_size=10)
    assert compute_features(SCHEMA, TODAY, tmp_path / "log.parquet") == [[20, 21]]
