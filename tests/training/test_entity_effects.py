"""Entity effects: a machine's training rows shift the scores of its later rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import rarefit
from rarefit.data import arrow_arrays
from rarefit.data.schema.column_mapping import encode_entity_keys
from rarefit.data.schema.schema import ENTITY_KEY, Field
from rarefit.data.table.column import Column

pytestmark = pytest.mark.slow

FAST_METHOD = "auto,rounds=1"
MACHINE_COUNT = 500


def make_events(seed, first_day, row_count=2400, risk_deviation=2.0):
    """Return dated rows of machines, each with a constant log-odds risk that no feature shows."""
    rng = np.random.default_rng(seed)
    risks = np.random.default_rng(99).normal(0, risk_deviation, MACHINE_COUNT)
    machines = rng.integers(MACHINE_COUNT, size=row_count)
    amounts = rng.normal(size=row_count).round(3)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(first_day + np.arange(row_count) // 20, "D")
    is_late = rng.logistic(size=row_count) < risks[machines] + amounts - 2.5
    ids = [f"K{machine * 7919:08d}" for machine in machines]
    return pd.DataFrame({"machine_id": ids, "day": days, "amount": amounts, "late": is_late * 1})


def fit_classifier(frame, **options):
    return rarefit.Classifier(FAST_METHOD, **options).fit(frame.drop(columns="late"), frame.late)


def compute_ap(model, frame):
    return average_precision_score(frame.late, model.positive_score(frame.drop(columns="late")))


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("entity_effects") / "model.joblib"
    fit_classifier(make_events(0, 0)).save(path)
    return path


def test_effects_improve_later_rows_and_are_not_overestimated(model_path):
    model, test = rarefit.load(model_path), make_events(1, 120, 6000)
    baseline = fit_classifier(make_events(0, 0), ids="machine_id")
    assert compute_ap(model, test) > compute_ap(baseline, test) + 0.15
    assert -0.03 < compute_ap(model, test) - model.estimate_["metrics"]["ap"] < 0.12


def test_unseen_missing_and_absent_keys_get_the_same_score(model_path, caplog):
    model, test = rarefit.load(model_path), make_events(1, 120, 300)
    unseen_scores = model.positive_score(test.assign(machine_id="unseen"))
    assert not np.allclose(unseen_scores, model.positive_score(test))
    assert np.array_equal(unseen_scores, model.positive_score(test.assign(machine_id=None)))
    assert np.array_equal(unseen_scores, model.positive_score(test.drop(columns="machine_id")))
    assert 'Without "machine_id"' in caplog.text


def test_file_and_single_row_scores_equal_batch_and_explain_the_entity(model_path, cli, tmp_path):
    model, test = rarefit.load(model_path), make_events(1, 120, 3000)
    test_path, output_path = tmp_path / "test.csv", tmp_path / "scores.csv"
    test.to_csv(test_path, index=False)
    options = "--explain", "--max-drift", "0.2", "-o", output_path
    assert cli("predict", model_path, test_path, *options).status == 0
    output, scores = pd.read_csv(output_path), model.positive_score(test)
    assert output.score.to_numpy() == pytest.approx(scores, abs=1e-6)
    assert [model.positive_score(test[i : i + 1])[0] for i in range(5)] == list(scores[:5])
    top_rows = output.nlargest(20, "score")
    assert (top_rows.reason_1.str.split(" ").str[2] == top_rows.machine_id).sum() > 10


def test_training_rows_are_recognized_without_their_keys(model_path, cli, tmp_path):
    make_events(0, 0).drop(columns="machine_id").to_csv(path := tmp_path / "train.csv", index=False)
    result = cli("predict", model_path, path, "--metrics", tmp_path / "metrics.json")
    assert "so the metrics overestimate it" in result.err


def test_model_stores_no_raw_key():
    train = make_events(0, 0)
    train["machine_id"] = train.machine_id.str[1:].astype(int) + 10**9
    model = fit_classifier(train)._model
    assert model.schema.entity_key_column == "machine_id"
    stored = np.append(model.drift_reference.bin_edges, model.drift_reference.typical_values)
    assert not np.isin(stored, train.machine_id).any()
    test = make_events(1, 120, 40).assign(machine_id=train.machine_id[:40])
    test_with_text_keys = test.astype({"machine_id": str})
    assert np.array_equal(model.positive_score(test), model.positive_score(test_with_text_keys))


def test_entity_level_label_disables_effects():
    train = make_events(0, 0)
    train["late"] = train.groupby("machine_id").late.transform("first")
    assert fit_classifier(train)._model.pipeline.entity_effects is None


@pytest.mark.parametrize("is_numeric_code", [False, True])
def test_keys_are_invariant_to_spreadsheet_formatting(is_numeric_code):
    long_id = "123456789012345678"
    cells = ["0042", "42", "42.0", "42,0", "K7", " k7"]
    cells += [long_id, f"0{long_id}", f"{long_id[:-1]}9", "NA", ""]
    field = Field("id", ENTITY_KEY, "id", is_numeric_code=is_numeric_code)
    keys = encode_entity_keys(Column(arrow_arrays.from_strings(cells)), field)
    assert keys[:4].tolist() == [42] * 4
    assert keys[4] == keys[5] != keys[6] == keys[7] != keys[8]
    assert np.isnan(keys[9:]).all()


def test_batch_of_unseen_entities_gets_a_warning(model_path, cli, tmp_path):
    test = make_events(1, 120, 400)
    for ids, expects_warning in (test.machine_id, False), ("X" + test.machine_id, True), ("", True):
        test.assign(machine_id=ids).to_csv(path := tmp_path / "test.csv", index=False)
        result = cli("predict", model_path, path)
        assert result.status == 0
        assert ('have a "machine_id" that the model knows' in result.err) == expects_warning


@pytest.mark.parametrize(
    ("risk_deviation", "options"),
    [(0.0, {}), (2.0, {"ignore": "machine_id"}), (2.0, {"group": "machine_id", "time": "none"})],
    ids=["no entity risk", "ignored", "new groups"],
)
def test_effects_are_not_fitted(risk_deviation, options):
    classifier = fit_classifier(make_events(0, 0, risk_deviation=risk_deviation), **options)
    assert classifier._model.pipeline.entity_effects is None


def test_undated_estimate_is_for_new_entities_unless_grouping_is_disabled():
    train, test = make_events(0, 0).drop(columns="day"), make_events(1, 0, 6000).drop(columns="day")
    grouped, ungrouped = fit_classifier(train), fit_classifier(train, group="none")
    unseen_test = test.assign(machine_id=test.machine_id + "x")
    for estimated_metrics, actual_ap in (
        (grouped.estimate_["metrics"], compute_ap(grouped, unseen_test)),
        (grouped.estimate_["entities"]["known"], compute_ap(grouped, test)),
        (ungrouped.estimate_["metrics"], compute_ap(ungrouped, test)),
    ):
        assert estimated_metrics["ap"] == pytest.approx(actual_ap, abs=0.06)
    assert compute_ap(ungrouped, test) > compute_ap(ungrouped, unseen_test) + 0.15


def test_compare_evaluates_the_model_that_train_would_save(model_path, cli, tmp_path):
    train_path, test_path = tmp_path / "train.csv", tmp_path / "test.csv"
    test = make_events(1, 120, 1500)
    make_events(0, 0).to_csv(train_path, index=False)
    test.to_csv(test_path, index=False)
    options = "--test", test_path, "-t", "late", "-m", FAST_METHOD, "--json"
    metrics = json.loads(cli("compare", train_path, *options).out)["results"][0]["metrics"]
    assert metrics["ap"] == pytest.approx(compute_ap(rarefit.load(model_path), test), abs=0.03)
