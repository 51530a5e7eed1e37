"""Candidate history features, their selection, and related tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.history_names import format_window
from rarefit.data.schema.history_spec import LABEL_STATISTICS
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import RarefitError
from rarefit.io.options import ReadOptions
from rarefit.training.history.windows import choose_windows
from rarefit.training.history_selection.pruning import prune_features
from rarefit.training.history_selection.splits import SplitSample
from rarefit.training.loading import load_labeled_table, load_related_tables
from rarefit.training.preparation import prepare_training_set

START = pd.Timestamp("2024-01-01")
OPTIONS = ColumnOptions(target="fraud", positive="1", entities=("card",))


def make_payments(row_count=3000, seed=0):
    """Return payments in which fraud is an amount far above the card's usual one."""
    rng = np.random.default_rng(seed)
    cards, is_fraud = rng.integers(60, size=row_count), rng.random(row_count) < 0.08
    usual_amounts = rng.lognormal(3, 1.5, 60)[cards]
    seconds = np.sort(rng.integers(90 * 86_400, size=row_count))
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(seconds, "s"),
            "card": [f"card-{card}x" for card in cards],
            "amount": (usual_amounts * rng.lognormal(1.0 * is_fraud, 0.3)).round(2),
            "fraud": is_fraud.astype(int),
        }
    )


def make_snapshot():
    """Return customers at one cutoff date, and purchases on both sides of it."""
    rng = np.random.default_rng(0)
    activity = rng.gamma(2, 3, 600)
    buyers = np.repeat(np.arange(600), rng.poisson(activity))
    days = pd.to_timedelta(rng.integers(-200, 60, len(buyers)), "D")
    customers = pd.DataFrame(
        {
            "customer_id": np.arange(600),
            "signup_date": START - pd.to_timedelta(rng.integers(200, 900, 600), "D"),
            "as_of": START,
            "churned": (rng.random(600) < np.exp(-activity / 2.5)).astype(int),
        }
    )
    return customers, pd.DataFrame({"customer_id": buyers, "date": START + days})


@pytest.fixture
def prepare(tmp_path):
    def prepare_frame(frame, columns=OPTIONS, related=None, memory=None):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        if related is not None:
            related.to_csv(tmp_path / "other.csv", index=False)
            columns = replace(columns, related=(str(tmp_path / "other.csv"),))
        labeled = load_labeled_table(tmp_path / "rows.csv", columns=columns, memory=memory)
        tables = load_related_tables(columns, ReadOptions())
        return prepare_training_set(labeled, columns, related=tables)

    return prepare_frame


def to_frame(training_set):
    names, rows = training_set.schema.feature_names, training_set.row_indices
    return pd.DataFrame(training_set.dataset.x.raw, rows, names)


def list_aggregates(training_set):
    return [field.aggregate for field in training_set.schema.derived_features]


def test_selection_ranks_the_informative_feature_first(prepare):
    selected, _ = prepare(make_payments()).select_history_features()
    assert selected.schema.derived_features[0].name.startswith("card: amount over its mean")


def test_selection_keeps_few_features_with_bounded_windows(prepare):
    selected, _ = prepare(
        make_payments(5000), replace(OPTIONS, label_delay="1d")
    ).select_history_features()
    windows = [aggregate.window for aggregate in list_aggregates(selected)]
    assert len(windows) <= 12
    assert max(windows) == 45  # half of the 90 days


def test_entity_with_few_rows_gets_window_of_twice_the_training_period(prepare):
    schema = prepare(make_payments(1500)).select_history_features()[0].schema
    index = schema.feature_names.index("card: amount over its mean in the last 180 days")
    assert schema.history.is_nonstationary(schema.features[index].aggregate)
    assert max(field.aggregate.window for field in schema.derived_features) == 180


@pytest.mark.parametrize(("noise", "expected"), [(0, [1]), (1, [0])])
def test_bounded_variant_replaces_a_feature_only_if_it_is_as_good(noise, expected):
    rng = np.random.default_rng(0)
    values, errors = rng.normal(size=(2, 2000))
    x, y = np.column_stack([values, values + noise * errors]), (values > 1).astype(np.int64)
    sample = SplitSample(x, y, training_count=1000, derived_count=2, class_count=2, seed=0)
    assert prune_features([sample], [0], [], {0: 1}) == expected


def test_elapsed_times_have_the_unit_of_the_log(prepare):
    frame = make_payments()
    frame["time"] = START + pd.to_timedelta(frame.index // 20, "s")
    recencies = to_frame(prepare(frame))["card: seconds since the previous row"]
    assert recencies.min() == pytest.approx(1, rel=1e-4)


def test_fractional_keys_are_compared_as_text(prepare):
    frame = make_payments()
    expected = to_frame(prepare(frame))
    frame["card"] = frame.card.map(lambda card: f"1.{card[5:-1]}")  # 1.1 and 1.10 among them
    pd.testing.assert_frame_equal(to_frame(prepare(frame)), expected)


def test_coverage_has_row_counts_and_intervals_of_known_keys(prepare):
    coverage = prepare(make_payments()).schema.history.own.coverage
    assert sum(coverage.period_row_counts) == 2999  # the last period lacks its end
    ((entity, (short, long)),) = coverage.known_key_intervals
    assert entity == "card"
    assert 0 < short < long < 2  # a card has a row every 1.8 days


def test_entity_is_neither_a_feature_nor_a_key_of_entity_effects(prepare):
    frame = make_payments().rename(columns={"card": "seller_id"})
    frame["fraud"] |= frame.seller_id.isin(frame.seller_id.unique()[:10]) & (frame.index % 10 > 0)
    assert prepare(frame, replace(OPTIONS, entities=())).entity_key_column == "seller_id"
    training_set = prepare(frame, replace(OPTIONS, entities=("seller_id",)))
    assert training_set.entity_key_column is None
    assert "card-1x" not in repr(training_set.schema)


def test_shuffled_labels_keep_no_history(prepare):
    frame = make_payments()
    frame["fraud"] = np.random.default_rng(1).permutation(frame.fraud)
    selected, _ = prepare(frame, replace(OPTIONS, label_delay="1d")).select_history_features()
    assert selected.schema.history is None


def test_split_selects_without_the_test_labels(prepare):
    training_set = prepare(make_payments())
    is_test = np.arange(len(training_set.dataset)) >= 2000
    y = np.where(is_test, 1 - training_set.dataset.y, training_set.dataset.y)
    flipped = replace(training_set, dataset=replace(training_set.dataset, y=y))
    first, second = (
        rows.split_rows(~is_test, is_test)[0].select_history_features()[0].schema
        for rows in (training_set, flipped)
    )
    assert first == second
    assert len(first.features) < len(training_set.schema.features)


@pytest.mark.parametrize("label_delay", [None, "0", "7d"])
def test_label_features_need_an_explicit_delay(prepare, label_delay):
    aggregates = list_aggregates(
        prepare(make_payments(), replace(OPTIONS, label_delay=label_delay))
    )
    assert any(item.statistic in LABEL_STATISTICS for item in aggregates) == bool(label_delay)


def test_features_that_grow_with_the_calendar_are_no_candidates(prepare):
    names = prepare(make_payments()).schema.feature_names
    assert "card: rows in the last 30 days" in names
    assert not {"card: rows so far", "card: days since the first row"} & set(names)


def test_sampling_changes_no_aggregate(prepare):
    frame, columns = make_payments(), replace(OPTIONS, label_delay="1d")
    full, sample = to_frame(prepare(frame, columns)), prepare(frame, columns, memory=2_000_000)
    assert sample.is_sampled
    sample = to_frame(sample).set_index("time")
    names = sample.columns.intersection(full.columns)
    assert len(names) > 15
    pd.testing.assert_frame_equal(sample[names], full.set_index("time").loc[sample.index, names])


def test_unlabeled_rows_count_as_history(prepare):
    frame = make_payments()
    partly_labeled = frame.assign(fraud=frame.fraud.astype("Int64").mask(frame.index % 3 == 0))
    name = "card: days since the previous row"
    actual = to_frame(prepare(partly_labeled))[name]
    pd.testing.assert_series_equal(actual, to_frame(prepare(frame))[name].loc[actual.index])


@pytest.mark.parametrize(("prefix", "has_swapped_keys"), [("card", True), ("shop", False)])
def test_keys_are_swapped_only_if_they_share_ids(prepare, prefix, has_swapped_keys):
    frame = make_payments()
    frame["payee"] = np.roll(frame.card.str.replace("card", prefix), 7)
    aggregates = list_aggregates(prepare(frame, replace(OPTIONS, entities=("card", "payee"))))
    assert any(item.swapped_key for item in aggregates) == has_swapped_keys


@pytest.mark.parametrize(
    ("interval", "span", "expected"),
    [
        (5 / 86_400, 0.1, ["10 seconds", "minute", "10 minutes", "hour"]),
        (200, 2000, ["year", "3 years"]),
    ],
)
def test_windows_follow_the_intervals_between_events(interval, span, expected):
    windows = choose_windows(np.full(10, float(interval)), span, True)
    assert [format_window(window, True) for window in windows] == expected


def test_snapshot_aggregates_only_the_events_before_its_cutoff(prepare):
    customers, purchases = make_snapshot()
    columns = ColumnOptions(target="churned", entities=("auto",))
    training_set = prepare(customers, columns, purchases)
    expected = np.bincount(purchases.customer_id[purchases.date < START], minlength=600)
    assert to_frame(training_set)["other per customer_id: rows so far"].tolist() == list(expected)
    match_rate = training_set.schema.history.related[0].coverage.match_rate
    assert match_rate == purchases.customer_id.nunique() / 600 < 1


def test_lookup_is_joined_and_unmatched_keys_are_counted(prepare, caplog):
    frame = make_payments()
    limits = pd.DataFrame({"card": frame.card.unique()[:20], "limit": np.arange(20) % 7 * 2.5})
    selected, _ = prepare(frame, related=limits).select_history_features()
    expected = frame.merge(limits, how="left").limit
    np.testing.assert_array_equal(to_frame(selected)["other: limit"], expected)
    assert f"{expected.isna().sum():,} of 3,000 rows" in caplog.text


@pytest.mark.parametrize(
    ("changes", "related", "message"),
    [
        ({}, {"card": ["a", "b"], "limit": [1, 2]}, 'no "card" of the training rows'),
        ({}, {"account": ["a", "b"], "limit": [1, 2]}, "has none of the entity columns"),
        ({}, {"card": ["card-1x"] * 2, "limit": [1, 2]}, "no time column was detected"),
        ({"entities": ()}, {"card": ["a", "b"], "limit": [1, 2]}, "needs --entity"),
        ({"entities": ("fraud",)}, None, "is the target column"),
        ({"time": "none"}, None, "needs a time column"),
    ],
)
def test_invalid_history_options_name_the_cause(prepare, changes, related, message):
    with pytest.raises(RarefitError, match=message):
        prepare(make_payments(500), replace(OPTIONS, **changes), related and pd.DataFrame(related))


@pytest.mark.parametrize("time_format", ["step", "unix", "yyyymmdd"])
def test_train_and_predict_with_a_numeric_time(cli, tmp_path, time_format):
    frame, path, model_path = make_payments(), tmp_path / "rows.csv", tmp_path / "model.joblib"
    frame["time"] = {
        "step": frame.index,
        "unix": frame.time.astype("datetime64[s]").astype(int),
        "yyyymmdd": frame.time.dt.strftime("%Y%m%d"),
    }[time_format]
    frame.rename(columns={"card": "shop"}).to_csv(path, index=False)
    options = "--time", "time", "--entity", "shop", "-m", "boosting,trees=20", "-o", model_path
    result = cli("train", "-", *options, "--memory", "2MB", stdin=path.read_bytes())
    assert "shop: amount over its mean" in result.err
    assert b"card-1x" not in model_path.read_bytes()
    assert cli("predict", model_path, path, "--history", path).status == 0


def test_train_suggests_the_entity_option(cli, tmp_path):
    make_payments(600).to_csv(tmp_path / "rows.csv", index=False)
    result = cli("train", tmp_path / "rows.csv", "-m", "cart", "-o", tmp_path / "model.joblib")
    assert "model.joblib --entity card" in result.err


def test_category_gets_recent_positive_rates(prepare):
    frame = make_payments()
    frame["region"] = np.random.default_rng(1).choice(list("ABCDEFGH"), len(frame))
    schema = prepare(frame, replace(OPTIONS, label_delay="1d")).schema
    assert {"region", "region: known positive rate in the last 7 days"} <= set(schema.feature_names)


def test_placeholder_time_is_no_gap_in_the_coverage(prepare):
    frame = make_payments()
    frame.loc[0, "time"] = pd.Timestamp("1970-01-01")
    assert prepare(frame).schema.history.own.coverage.max_gap < 1


def test_uninformative_entity_is_dropped(prepare):
    frame = make_payments()
    frame["device"] = [f"D{code}" for code in np.random.default_rng(1).integers(200, size=3000)]
    training_set = prepare(frame, replace(OPTIONS, entities=("card", "device")))
    selected, _ = training_set.select_history_features()
    assert {aggregate.entity for aggregate in list_aggregates(selected)} == {"card"}
