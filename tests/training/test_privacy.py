"""A model, its report and its description hold no personal identifier."""

import json

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.model_selection.duplicates import hash_rows
from rarefit.model_selection.fingerprints import Fingerprints


@pytest.fixture(scope="module")
def contacts():
    """Each person has a constant risk that only the identifiers show."""
    rng = np.random.default_rng(0)
    person, x = rng.integers(80, size=900), rng.normal(size=900).round(3)
    label = rng.logistic(size=900) < x + 3 * rng.normal(size=80)[person] - 3
    city = np.where(
        person < 2, "typo@example.org", [f"town {chr(97 + n % 25)}" for n in range(900)]
    )
    columns = {
        "email": [f"person{index}@example.org" for index in person],
        "phone": rng.integers(3 * 10**9, 9 * 10**9, 80)[person],
        "patient_id": 7_310_001 + person,
    }
    return pd.DataFrame(columns | {"city": city, "x": x, "label": label * 1})


def train_with_report(cli, directory, frame, *options):
    """Return the model, the log, and all that `train` and `inspect` wrote about the model."""
    model_path, report_path = directory / "m.joblib", directory / "report.html"
    frame.to_csv(data_path := directory / "data.csv", index=False)
    options = "-o", model_path, "--report", report_path, "--json", *options
    training = cli("train", data_path, *options)
    assert training.status == 0, training.err
    inspection = cli("inspect", model_path)
    outputs = model_path.read_bytes(), report_path.read_bytes(), training.data, inspection.data
    return rarefit.load(model_path), training, b"".join(outputs)


def assert_no_identifiers(content, frame):
    assert b"example.org" not in content
    for number in {*frame.phone, *frame.patient_id}:
        assert str(number).encode() not in content
        assert np.float64(number).tobytes() not in content


@pytest.mark.parametrize("method", ["auto,rounds=1", "rdpvr:knn,subsets=3", "c45"])
def test_default_model_ignores_identifiers_and_groups_by_them(cli, tmp_path, contacts, method):
    options = "-m", method, "--by", "email", "--by", "phone", "--by", "city"
    model, training, content = train_with_report(cli, tmp_path, contacts, *options)
    assert_no_identifiers(content, contacts)
    description = json.loads(training.out)
    assert description["personal"] == ["email", "phone", "patient_id"]
    assert description["group"] in description["personal"]
    assert '"email", "phone", "patient_id"' in training.err
    anonymous = contacts[["city", "x"]]
    assert np.array_equal(model.positive_score(contacts), model.positive_score(anonymous))


@pytest.mark.parametrize("column", ["email", "phone", "patient_id"])
def test_requested_identifier_is_learned_from_and_hashed(cli, tmp_path, contacts, column):
    model, _, content = train_with_report(cli, tmp_path, contacts, "-m", "c45", "--feature", column)
    assert_no_identifiers(content, contacts)
    scores = pd.Series(model.positive_score(contacts.assign(x=0.0, city="town a")))
    rates = contacts.groupby(column).label.transform("mean")
    assert scores.corr(rates) > 0.7


def test_fingerprints_do_not_depend_on_labels(contacts, tmp_path):
    rows = contacts[["x"]].assign(z=np.linspace(0, 1, 900)[::-1] * contacts.x)
    keys = []
    for labels in contacts.label, contacts.label[::-1].to_numpy():
        rarefit.Classifier("nb").fit(rows, labels).save(tmp_path / "m.joblib")
        keys.append(rarefit.load(tmp_path / "m.joblib").metadata.fingerprints.keys)
    assert np.array_equal(*keys)


def test_fingerprints_of_a_sample_cover_each_class_equally():
    raw, y = np.random.default_rng(0).normal(size=(22_000, 2)), np.arange(22_000) % 11 // 10
    is_sampled = (y == 1) | (np.arange(len(y)) % 10 == 0)
    rates = np.array([0.1, 1.0])
    fingerprints = Fingerprints.from_features(hash_rows(raw[is_sampled]), y[is_sampled], rates, 0)
    match_counts = fingerprints.count_matches(raw, y)
    assert match_counts[1] / match_counts[0] == pytest.approx([0.1, 0.1], abs=0.02)
    assert fingerprints.exceeds_chance(match_counts)
    assert not fingerprints.exceeds_chance(fingerprints.count_matches(raw + 1, y))


def test_group_spelled_two_ways_is_one_group(cli, tmp_path, contacts):
    clean = contacts[["x", "label"]].assign(machine=contacts.patient_id % 100)
    spellings = [f"{machine}{'.0' * (row % 2)}" for row, machine in enumerate(clean.machine)]
    estimates = []
    for machines in clean.machine, spellings:
        clean.assign(machine=machines).to_csv(tmp_path / "data.csv", index=False)
        options = "-t", "label", "-m", "nb", "--group", "machine", "--by", "machine", "--json"
        result = cli("train", tmp_path / "data.csv", "-o", tmp_path / "m.joblib", *options)
        estimates.append(json.loads(result.out)["estimate"])
    assert estimates[0]["metrics"] == estimates[1]["metrics"]
    assert len({len(estimate["segments"]) for estimate in estimates}) == 1
