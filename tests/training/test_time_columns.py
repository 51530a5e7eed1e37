"""Detection of the time column, and of the features that move with it."""

import numpy as np
import pandas as pd
import pytest

ROW_COUNT = 2400
DAYS = np.sort(np.random.default_rng(1).uniform(0, 360, ROW_COUNT))
DATES = pd.Timestamp("2025-01-01") + pd.to_timedelta((DAYS * 86400).astype(int), "s")
COUNTER = (4e6 + 9000 * DAYS + np.random.default_rng(2).normal(0, 9000, ROW_COUNT)).astype(int)
RECEIPTS = 70_000 + np.random.default_rng(3).integers(1, 9, ROW_COUNT).cumsum()
PERIODIC_LOG_ODDS = 1.2 * np.sin(DAYS / 20)


def make_frame(log_odds=0.0, **columns):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT).round(4)
    label = rng.random(ROW_COUNT) < 1 / (1 + np.exp(2.8 - x - log_odds))
    return pd.DataFrame({**columns, "x": x, "label": label.astype(int)})


@pytest.mark.parametrize(
    "values",
    [COUNTER, -COUNTER, DAYS // 120, [f"T{day // 90:.0f}" for day in DAYS]],
    ids=["jittered", "falling", "three steps", "term code"],
)
def test_time_proxy_is_excluded_unless_requested(prepare_frame, values):
    frame = make_frame(placed=DATES, proxy=values).sample(frac=1, random_state=0)
    training_set = prepare_frame(frame)
    assert training_set.time_proxies == ("proxy",) and training_set.schema.feature_names == (
        "placed",
        "x",
    )
    for options in {"feature": ("proxy",)}, {"time": "none"}:
        assert "proxy" in prepare_frame(frame, **options).schema.feature_names


def test_weak_trend_flag_and_late_column_are_kept(prepare_frame):
    rng = np.random.default_rng(4)
    frame = make_frame(
        placed=DATES,
        price=(DAYS / 360 + rng.normal(0, 0.5, ROW_COUNT)).round(3),
        migrated=(DAYS > 180).astype(int),
        channel=np.where(DAYS > 250, rng.choice(["web", "app"], ROW_COUNT), ""),
    )
    training_set = prepare_frame(frame)
    assert training_set.time_proxies == training_set.turnover_columns == ()


@pytest.mark.parametrize(
    ("name", "values", "is_shuffled"),
    [
        ("stan", COUNTER, False),
        ("auth_seq", COUNTER, True),
        ("receipt_no", RECEIPTS, False),
        ("serial_number", RECEIPTS, False),
        ("receipt", [f"R-{number}" for number in RECEIPTS], False),
        ("booked", 45_000 + DAYS.astype(int), True),
        ("v7", 45_000 + DAYS.round(3), False),
    ],
)
def test_counter_orders_undated_rows(prepare_frame, name, values, is_shuffled):
    frame = make_frame(PERIODIC_LOG_ODDS, **{name: values})
    order = np.random.default_rng(0).permutation(ROW_COUNT) if is_shuffled else slice(None)
    training_set = prepare_frame(frame.iloc[order])
    assert training_set.time_column == name and training_set.schema.feature_names == ("x",)
    assert np.corrcoef(training_set.dataset.times, DAYS[order])[0, 1] > 0.99


def test_ids_order_rows_only_if_the_rate_varies(prepare_frame):
    ids = [f"A{number}" for number in range(5000, 5000 + ROW_COUNT)]
    assert prepare_frame(make_frame(order_id=ids)).time_column is None
    assert prepare_frame(make_frame(PERIODIC_LOG_ODDS, order_id=ids)).time_column == "order_id"
    assert prepare_frame(make_frame(PERIODIC_LOG_ODDS, id=range(ROW_COUNT))).time_column is None


@pytest.mark.parametrize(
    ("name", "values", "log_odds"),
    [
        ("platelets", np.sort(np.random.default_rng(5).normal(3e5, 5e4, ROW_COUNT)), 0),
        ("salary", 30_000 + 50 * DAYS, 0),
        ("rpm", 30 * DAYS, 0),
        ("viscosity", 1e6 + 9000 * DAYS, DAYS / 60 - 4),
    ],
)
def test_sorted_measurement_stays_a_feature(prepare_frame, name, values, log_odds):
    training_set = prepare_frame(make_frame(log_odds, **{name: values.astype(int)}))
    assert training_set.time_column is None and name in training_set.schema.feature_names


def test_date_that_is_constant_per_customer_is_not_the_time_column(prepare_frame):
    keys = np.arange(ROW_COUNT) // 6
    dates, ids = DATES[keys * 6].date, [f"K{key * 7919 % 10007}" for key in keys]
    training_set = prepare_frame(make_frame(customer=ids, start_date=dates))
    assert training_set.time_column is None and training_set.entity_column == "customer"
    assert (
        prepare_frame(make_frame(customer=ids, start_date=dates, seen=DATES)).time_column == "seen"
    )
    assert prepare_frame(make_frame(order_id=ids, placed=dates)).time_column == "placed"


@pytest.mark.parametrize(
    ("columns", "new_term"),
    [
        ({"placed": DATES, "term": np.where(DAYS < 180, "spring", "fall")}, "winter"),
        ({"term": np.where(DAYS < 180, "2025B", "2025J")}, "2026B"),
    ],
)
def test_new_period_code_is_not_drift(cli, write_file, tmp_path, columns, new_term):
    frame, model_path = make_frame(1.0 * (DAYS < 180), **columns), tmp_path / "model.joblib"
    cli("train", write_file(frame.to_csv(index=False)), "-t", "label", "-m", "nb", "-o", model_path)
    batch = write_file(frame.assign(term=new_term).to_csv(index=False))
    assert cli("predict", model_path, batch, "--max-drift", "0.25", "--quiet").err == ""
