"""Detection of a table's time column, entities, duplicates and target leakage."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import traps
from sklearn import datasets

import rarefit
from rarefit.errors import DataError
from rarefit.model_selection.duplicates import hash_rows
from rarefit.model_selection.splits import make_cv_splits, make_validation_splits


@pytest.fixture
def prepare(prepare_frame):
    return partial(prepare_frame, target="bad")


def test_time_column_is_the_event_date_and_not_a_birth_date(prepare, rng):
    frame = traps.make_depot_outages(rng, 3000)[0]
    training_set = prepare(frame)
    assert training_set.time_column == "shipped"
    times = training_set.dataset.times
    for split in make_validation_splits(training_set.dataset):
        assert times[split.train].max() < times[split.test].min()
    assert prepare(frame.drop(columns="shipped")).time_column is None
    assert prepare(frame, time="none").dataset.times is None


def test_unix_time_is_the_time_column(prepare, rng):
    training_set = prepare(traps.make_prior_drift(rng, 3000)[0])
    assert training_set.time_column == "logged_at"
    assert training_set.schema.features[0].kind == "date"


def test_duration_is_not_a_time_column(prepare, rng):
    frame = traps.make_iid_rows(rng, 2000).assign(time=rng.gamma(2, 30, 2000).round())
    assert prepare(frame).time_column is None


@pytest.mark.parametrize("name", ["unit_no", "q7"])
def test_entity_is_on_one_side_of_every_split(prepare, rng, name):
    frame = traps.make_machine_readings(rng, 900)[0].rename(columns={"unit_no": name})
    training_set, entity_ids = prepare(frame), frame[name].to_numpy()
    assert training_set.entity_column == name
    for split in make_cv_splits(training_set.dataset, 5, 0):
        assert not set(entity_ids[split.train]) & set(entity_ids[split.test])
    assert prepare(frame, group="none").dataset.entities is None


def test_predictive_category_or_measurement_is_not_an_entity(prepare, rng):
    town_codes = rng.integers(80, size=4000)
    frame = traps.make_iid_rows(rng, 4000, logit_offset=rng.normal(0, 1, 80)[town_codes])
    assert prepare(frame.assign(town=[f"t{code}" for code in town_codes])).entity_column is None
    doses = (frame.bad * 30 + rng.normal(99, 9, 4000)).round()
    assert prepare(frame.assign(dose=doses)).entity_column is None


def test_walk_forward_splits_test_later_rows_of_known_entities(prepare, rng):
    dataset = prepare(traps.make_client_visits(rng, 3000)[0]).dataset
    last_split = make_validation_splits(dataset)[-1]
    assert np.isin(dataset.entities[last_split.test], dataset.entities[last_split.train]).any()


def test_duplicates_are_grouped_but_chance_matches_are_not(prepare, rng):
    dataset = prepare(traps.make_overlapping_exports(rng, 1200)[0]).dataset
    hashes = hash_rows(dataset.x.raw)
    for split in make_cv_splits(dataset, 5, 0):
        assert not set(hashes[split.train]) & set(hashes[split.test])
    assert prepare(traps.make_iid_rows(rng, 3000).round()).dataset.groups is None


def test_row_hash_is_part_of_the_file_format():
    hashes = hash_rows(np.array([[1.5, np.nan, -0.0]]), np.array([1]))
    assert hashes.tolist() == [987733664832676126]


@pytest.mark.parametrize("default", ["", 0])
def test_column_that_only_positives_fill_is_leakage(prepare, rng, default):
    frame = traps.make_iid_rows(rng, 2000)
    frame["paid"] = np.where(frame.bad, rng.integers(1, 500, 2000).astype(object), default)
    with pytest.raises(DataError, match='target leakage in "paid"') as error:
        prepare(frame)
    assert '--ignore "paid"' in error.value.hint and '--feature "paid"' in error.value.hint
    assert "paid" in prepare(frame, feature=("paid",)).schema.get_names_by_role("feature")
    assert "paid" not in prepare(frame, ignore=("paid",)).schema.get_names_by_role("feature")


def test_flags_that_jointly_cover_the_positives_are_leakage(prepare, rng):
    frame, causes = traps.make_iid_rows(rng, 3000), rng.integers(4, size=3000)
    flags = {name: frame.bad * (causes == index) for index, name in enumerate("abcd")}
    with pytest.raises(DataError, match='target leakage in "a", "b", "c", "d"'):
        prepare(frame.assign(**flags))


def test_classifier_raises_on_leakage(rng):
    frame = traps.make_target_leakage(rng)[0]
    y = frame.pop("bad")
    with pytest.raises(DataError, match='"closed_by" is filled in') as error:
        rarefit.Classifier("cart").fit(frame, y)
    assert 'feature="closed_by"' in error.value.hint
    model = rarefit.Classifier("cart", feature="closed_by").fit(frame, y)
    assert (model.predict(frame) == y).mean() > 0.95


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_scikit_learn_datasets_have_no_leakage(prepare, name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    for labels in y, y == 0:
        assert len(prepare(pd.DataFrame(x).add_prefix("x").assign(bad=labels)).dataset) == len(y)


def test_text_that_only_positives_have_is_leakage(prepare, rng):
    frame = traps.make_iid_rows(rng, 2000)
    notes = [f"the bank raised case {index} with us last week" for index in range(2000)]
    with pytest.raises(DataError, match='target leakage in "note"'):
        prepare(frame.assign(note=np.where(frame.bad, notes, "")))


def test_rows_that_differ_only_in_export_date_are_duplicates(prepare, rng):
    frame = traps.make_iid_rows(rng, 1000)
    exports = [frame.assign(date=date) for date in ("2024-01-05", "2024-02-05")]
    dataset = prepare(pd.concat(exports)).dataset
    assert dataset.times is None and (dataset.groups[:1000] == dataset.groups[1000:]).all()


def test_year_and_month_columns_form_a_time_column(prepare, rng):
    dates = traps.START_DATE + pd.to_timedelta(np.arange(2000) // 3, "D")
    frame = traps.make_iid_rows(rng, 2000).assign(
        sale_year=dates.year, sale_month=dates.month_name()
    )
    training_set = prepare(frame)
    assert training_set.time_column == "sale_year"
    assert (np.diff(training_set.dataset.times) >= 0).all()


@pytest.mark.parametrize(
    ("name", "years", "is_time"),
    [
        ("Year", 2015 + np.arange(1000) // 200, True),
        ("fiscal_year", 2020 - np.arange(1000) // 200, True),
        ("year", 2015 + np.arange(1000) % 5, False),
        ("model_year", 2015 + np.arange(1000) // 200, False),
    ],
)
def test_year_is_the_time_column_if_rows_are_sorted_by_it(prepare, rng, name, years, is_time):
    training_set = prepare(traps.make_iid_rows(rng, 1000).assign(**{name: years}))
    assert training_set.time_column == (name if is_time else None)


def test_small_validation_set_from_time_and_group_gets_a_warning(cli, write_file, rng):
    """Only ten of the customers in the second half are new."""
    customers = np.append(np.arange(1190) % 100, 100 + np.arange(10))
    frame = pd.DataFrame(
        {"step": range(1200), "customer": customers, "bad": np.arange(1200) % 5 == 0}
    )
    frame[["x", "y", "z"]] = rng.normal(size=(1200, 3))
    frame["x"] += 9 * frame["bad"]
    frame["y"] += 3.8 * frame["bad"]  # a second strong feature, so that x is not a leak
    path = write_file(frame.to_csv(index=False))
    arguments = "train", path, "-t", "bad", "-o", "/dev/null", "-m", "nb", "--estimate"
    stderr = cli(*arguments, "--time", "step", "--group", "customer").err
    assert 'only 2 rare rows of a new "customer"' in stderr and "almost perfect" not in stderr
    stderr = cli(*arguments, "--time", "step", "--group", "none", "--ignore", "customer").err
    assert "imprecise" not in stderr and "almost perfect" in stderr
