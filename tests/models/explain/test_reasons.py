import io
import re

import numpy as np
import pandas as pd
import pytest
from synthetic_datasets import make_blobs
from synthetic_payments import make_payments, write_csv

import rarefit
from rarefit.models.explain.occlusion import OcclusionSearch

pytestmark = pytest.mark.slow


def make_flagged_rows(row_count, seed, on_value, off_value):
    """Return 40 weak features and a flag that is set in 1/80 of the rows, all of them positive."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 40)).round(3)).add_prefix("v")
    flag = rng.random(row_count) < 1 / 80
    labels = flag | (table.sum(axis=1) + rng.normal(size=row_count) > 9)
    return table.assign(flag=np.where(flag, on_value, off_value)), labels, flag


@pytest.mark.parametrize(
    ("method", "on_value", "off_value"),
    [("auto,rounds=1", 1, 0), ("logistic", "Y", "N"), ("auto,rounds=1", "Y", "")],
)
def test_rare_flag_is_the_first_reason_of_its_rows(method, on_value, off_value):
    model = rarefit.Classifier(method, feature="flag").fit(
        *make_flagged_rows(3000, 0, on_value, off_value)[:2]
    )
    rows, _, flag = make_flagged_rows(8000, 1, on_value, off_value)
    first_reasons = model.explain(rows[flag], raising=True)["reason_1"]
    assert first_reasons.index.equals(rows[flag].index)
    assert first_reasons.str.startswith(f"flag = {on_value} (+").mean() >= 0.9


def test_occlusion_search_approximates_exhaustive_search():
    rng = np.random.default_rng(0)
    slopes = 0.8 ** np.arange(50)
    raw = rng.normal(size=(300, 50))
    raw[:, 45], slopes[45] = np.arange(300) < 30, 5
    background_values = np.quantile(raw, [1 / 8, 3 / 8, 5 / 8, 7 / 8], axis=0).T
    scored_row_counts = []
    search = OcclusionSearch(
        lambda rows, _: scored_row_counts.append(len(rows)) or rows @ slopes,
        raw,
        raw @ slopes,
        background_values,
    )
    features, effects = search.find_top_effects(np.arange(50), 3)
    exact_effects = (raw - background_values.mean(axis=1)) * slopes
    assert np.allclose(effects[:, 0], np.take_along_axis(exact_effects, features, 1)[:, 0])
    assert (features[:30, 0] == 45).all() and (
        features[:, 0] == exact_effects.argmax(axis=1)
    ).mean() > 0.95
    assert sum(scored_row_counts) < 40 * len(raw)


def test_top_reasons_raise_the_score_and_match_python(cli, tmp_path):
    training_rows, new_rows, model = (
        make_payments(2000, 0),
        make_payments(300, 1),
        tmp_path / "model",
    )
    cli(
        "train",
        write_csv(training_rows, tmp_path / "old.csv"),
        "-m",
        "logistic",
        "--calibrate",
        "-o",
        model,
    )
    command = "predict", model, write_csv(new_rows, tmp_path / "new.csv"), "--explain"
    top, all_rows = (
        pd.read_csv(io.StringIO(cli(*command, *options).out), keep_default_na=False)
        for options in (("--top", 40), ())
    )
    assert (top["prediction"] == "no").sum() > 20
    assert top["reason_1"].str.fullmatch(r"signal = [\d.]+ \(\+[\d.]+\)").all()
    assert not all_rows[all_rows["prediction"] == "no"]["reason_1"].str.contains(r"\(\+").any()
    loaded = rarefit.load(model)
    string_rows = new_rows.astype(str)
    assert (
        loaded.explain(string_rows).values.tolist()
        == all_rows.filter(like="reason").values.tolist()
    )
    row = new_rows[new_rows["payment_id"] == top["payment_id"][0]]
    background_values = np.sort(training_rows["signal"])[[250, 750, 1250, 1750]]
    background_score = np.mean(
        [loaded.positive_score(row.assign(signal=value)) for value in background_values]
    )
    effect = float(re.search(r"\((.*)\)", top["reason_1"][0])[1])
    assert effect == pytest.approx(loaded.positive_score(row)[0] - background_score, abs=0.005)
    assert loaded.explain(new_rows[:0]).shape == (0, 3)


def test_multiclass_reasons_for_an_array():
    dataset = make_blobs((200, 60, 60), gap=4)
    model = rarefit.Classifier("logistic").fit(dataset.x.raw, dataset.y)
    first_reasons, predicted = (
        model.explain(dataset.x.raw)["reason_1"],
        model.predict(dataset.x.raw),
    )
    assert all(
        first_reasons[predicted == k].str.startswith(f"x{k} = ").mean() > 0.9 for k in (1, 2)
    )


def test_text_reason_names_the_influential_word():
    rng = np.random.default_rng(0)
    sentence = "the parcel came on monday and we said thanks to a driver who rang twice"
    neutral_words = sentence.split()
    labels = rng.random(900) < 0.15
    notes = [
        " ".join(rng.permutation([*rng.choice(neutral_words, 11), "Refund," if y else "table"]))
        for y in labels
    ]
    rows = pd.DataFrame({"size": rng.normal(size=900), "note": notes})
    model = rarefit.Classifier("logistic").fit(rows[:600], labels[:600])
    first_reasons = model.explain(rows[600:])["reason_1"]
    assert first_reasons[labels[600:]].str.startswith('note has "refund"').mean() >= 0.9
    assert model.explain(rows[:2].assign(note=["", "!!!"])).shape == (2, 3)
