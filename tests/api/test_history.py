"""`history=` and `related=` in Python."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rarefit
from rarefit.errors import GateError


@pytest.fixture(scope="module")
def frames(samples):
    """The training rows, the next week's rows and a lookup table."""
    return [pd.read_csv(samples / f"{name}.csv") for name in ("cards", "week", "terminals")]


@pytest.fixture(scope="module")
def classifier(frames):
    """A classifier whose labels had no name, so that its history has them in `target`."""
    log, _, terminals = frames
    classifier = rarefit.Classifier("nb", entity=["card", "terminal"], label_delay="7d")
    labels = (log["fraud"] == "yes").to_numpy()
    return classifier.fit(log.drop(columns="fraud"), labels, related={"terminals": terminals})


@pytest.fixture(scope="module")
def keywords(frames):
    log, _, terminals = frames
    return {"history": log.assign(target=log["fraud"] == "yes"), "related": terminals}


def test_every_scoring_method_equals_the_command_line(
    classifier, frames, keywords, cli, samples, tmp_path
):
    week, history_path = frames[1], tmp_path / "history.csv"
    classifier.save(tmp_path / "model")
    keywords["history"].to_csv(history_path, index=False)
    options = "--history", history_path, "--related", samples / "terminals.csv", "--explain"
    result = cli("predict", tmp_path / "model", samples / "week.csv", *options)
    expected = pd.read_csv(io.BytesIO(result.data), keep_default_na=False)
    model = rarefit.load(tmp_path / "model")
    paths = {"history": [history_path, keywords["history"]], "related": samples / "terminals.csv"}
    for scores in (
        classifier.positive_score(week, **keywords),
        pickle.loads(pickle.dumps(classifier)).predict_proba(week, **paths)[:, 1],
        model.positive_score(pl.from_pandas(week), **paths),
        model.to_sklearn(**keywords).predict_proba(week)[:, 1],
    ):
        np.testing.assert_allclose(scores, expected["score"], atol=1e-6)
    assert classifier.score(week, expected["prediction"], **keywords) == 1
    assert model.score(week, expected["prediction"], **keywords) == 1
    reasons = classifier.explain(week, **keywords)["reason_1"]
    assert reasons.tolist() == expected["reason_1"].tolist()


def test_error_names_the_keyword(classifier, frames):
    with pytest.raises(GateError, match=r"Pass history=\.\.\. with"):
        classifier.predict(frames[1])


def test_importances_of_derived_features_count_for_their_entities(classifier):
    importances = pd.Series(classifier.feature_importances_, classifier.feature_names_in_)
    assert importances.sum() == pytest.approx(1)
    assert importances[["card", "terminal"]].sum() > 0.5


def test_history_for_a_model_without_one_is_a_warning(frames, caplog):
    log, week, _ = frames
    classifier = rarefit.Classifier("nb").fit(log[["amount"]], log["fraud"])
    assert (classifier.predict(week, history=log) == classifier.predict(week)).all()
    assert "the history is not used" in caplog.text


@pytest.mark.parametrize("has_times_of_day", [True, False])
def test_row_with_an_amount_revised_since_the_history_counts_once(frames, has_times_of_day):
    log, week, _ = frames
    if has_times_of_day:  # the time and the card identify a row
        log, week = (frame.drop(columns="payment_id") for frame in (log, week))
    else:  # only the payment id does
        log, week = (frame.assign(time=frame["time"].str[:10]) for frame in (log, week))
    classifier = rarefit.Classifier("nb", entity=["card", "terminal"], label_delay="7d")
    classifier.fit(log.drop(columns="fraud"), log["fraud"])
    history = pd.concat([log, week])
    revised = week.assign(amount=week["amount"].mask(week.index < 200, 1.0))
    expected = classifier.positive_score(week, history=history)[200:]
    assert classifier.positive_score(revised, history=history)[200:].tolist() == expected.tolist()


def test_contributions_of_history_features_are_summed_by_entity(classifier, frames, keywords):
    rows = frames[1][:30]
    summed = classifier.compute_contributions(rows, **keywords)
    split = classifier.compute_contributions(rows, split_derived=True, **keywords)
    assert summed.columns.tolist() == classifier.feature_names_in_.tolist()
    assert split.shape[1] > summed.shape[1] and summed["terminal"].any()
    np.testing.assert_allclose(summed.sum(axis=1), split.sum(axis=1), atol=1e-12)
