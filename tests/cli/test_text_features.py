"""Free-text features, end to end, in every command that fits a model."""

import csv
import io
import json
import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import rarefit
from rarefit.models.batches import read_batch
from rarefit.models.explain.word_effects import compute_word_effects

pytestmark = pytest.mark.slow

ENGLISH_VOCABULARY = "the parcel came on monday and we said thanks to a driver who rang twice"


def make_notes(row_count, seed, vocabulary=ENGLISH_VOCABULARY, keyword="refund", separator=" "):
    """Return a frame whose note has `keyword` in 90% of positives and 2% of negatives."""
    rng = np.random.default_rng(seed)
    y, vocabulary = rng.random(row_count) < 0.15, vocabulary.split()
    texts = []
    for has_keyword in rng.random(row_count) < np.where(y, 0.9, 0.02):
        words = list(rng.choice(vocabulary, 12))
        words[rng.integers(12)] = keyword if has_keyword else vocabulary[0][0] * len(keyword)
        texts.append(separator.join(words))
    return pd.DataFrame(
        {"size": rng.normal(size=row_count).round(2), "note": texts, "class": y * 1}
    )


@pytest.fixture
def write_files(tmp_path):
    """Write each frame as CSV. Return their paths, followed by a path for a model."""

    def write_frames(*frames):
        paths = [tmp_path / f"{index}.csv" for index in range(len(frames))]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        return *paths, tmp_path / "model.joblib"

    return write_frames


def make_tag_lists(row_count):
    rng, tags = np.random.default_rng(0), [f"R{index}" for index in range(40)]
    return [rng.choice(tags, rng.integers(1, 6), replace=False).tolist() for _ in range(row_count)]


@pytest.mark.parametrize("format_tags", [";".join, "|".join, ",".join, json.dumps])
def test_each_tag_in_a_list_is_learned_from(format_tags):
    tag_lists = make_tag_lists(900)
    x = pd.DataFrame({"rules": map(format_tags, tag_lists)})
    y = np.array(["R7" in tags for tags in tag_lists])
    classifier = rarefit.Classifier("none:logistic").fit(x[:600], y[:600])
    assert average_precision_score(y[600:], classifier.positive_score(x[600:])) > 0.8


@pytest.mark.parametrize("template", ["{word}*{number}", "https://{word}.com/p/{number}"])
def test_recurring_word_of_a_unique_value_is_learned_from(rng, template):
    words = rng.choice(ENGLISH_VOCABULARY.split(), 900)
    values = [template.format(word=word, number=index) for index, word in enumerate(words)]
    x, y = pd.DataFrame({"source": values, "size": rng.random(900)}), words == "parcel"
    classifier = rarefit.Classifier("none:logistic").fit(x[:600], y[:600])
    assert average_precision_score(y[600:], classifier.positive_score(x[600:])) > 0.8


def test_invoice_numbers_and_uuids_stay_ids(cli, write_files, rng):
    frame = make_notes(600, 0).assign(
        first=[f"INV-2026-{index}" for index in range(600)],
        second=[str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(600)],
    )
    path, _ = write_files(frame)
    columns = json.loads(cli("inspect", path, "-t", "class", "--json").out)["columns"]
    assert [column["role"] for column in columns[-2:]] == ["id", "id"]


def test_rows_that_differ_only_in_text_are_not_duplicates(cli, write_files):
    frame = make_notes(300, 0).assign(size=np.arange(300) % 3)
    path, _ = write_files(pd.concat([frame, frame[:2]]))
    output = cli("inspect", path).out
    assert "2 rows are duplicates" in output and "conflicting" not in output


def test_descriptions_with_commas_stay_categories(cli, write_files):
    forms = "tablets", "oral solution, with syringe"
    items = [f"Drug{index % 30}, {forms[index % 60 // 30]}" for index in range(600)]
    path, _ = write_files(pd.DataFrame({"item": items, "class": np.arange(600) % 7 == 0}))
    columns = json.loads(cli("inspect", path, "--json").out)["columns"]
    assert columns[0]["kind"] == "categorical"


@pytest.mark.parametrize("method", ["auto,rounds=1", "none:logistic", "smote:nb", "rdpvr"])
@pytest.mark.parametrize(
    "dropped_columns", [[], ["size"]], ids=["with numeric column", "text only"]
)
def test_saved_model_learns_informative_word(cli, write_files, method, dropped_columns):
    test_frame = make_notes(400, 1).drop(columns=dropped_columns)
    train_path, test_path, model_path = write_files(
        make_notes(500, 0).drop(columns=dropped_columns), test_frame
    )
    assert cli("train", train_path, "-m", method, "-o", model_path).status == 0
    predictions = list(
        csv.DictReader(io.StringIO(cli("predict", model_path, test_path, "--explain").out))
    )
    scores = [float(row["score"]) for row in predictions]
    assert average_precision_score(test_frame["class"], scores) > 0.7
    assert predictions[np.argmax(scores)]["reason_1"].startswith("note")
    model = rarefit.load(model_path)
    assert model.positive_score(test_frame) == pytest.approx(scores, abs=1e-6)
    assert model.positive_score(test_frame[7:8])[0] == pytest.approx(scores[7], abs=1e-6)
    assert model.feature_importances_[-1] > 0.5
    assert b"refund" not in model_path.read_bytes()


def test_compare_uses_text_in_cross_validation_and_test_file(cli, write_files):
    train_path, test_path, _ = write_files(make_notes(400, 0), make_notes(300, 1))
    for flags in [], ["--test", test_path]:
        report = json.loads(cli("compare", train_path, "-m", "none:logistic", "--json", *flags).out)
        assert report["results"][0]["metrics"]["ap"] > 0.7


@pytest.mark.parametrize(
    ("vocabulary", "keyword", "separator"),
    [
        ("我 们 今 天 收 到 了 包 裹 很 好 谢 司 机", "退款", ""),
        (
            "посылка пришла вчера и мы сказали спасибо водителю",
            "возврат",
            " ",
        ),
    ],
    ids=["Chinese", "Russian"],
)
def test_informative_word_is_learned_and_explained_in_any_script(vocabulary, keyword, separator):
    train_frame, test_frame = (
        make_notes(500, seed, vocabulary, keyword, separator) for seed in (0, 1)
    )
    model = (
        rarefit.Classifier("none:logistic").fit(train_frame[["note"]], train_frame["class"])._model
    )
    scores = model.positive_score(test_frame)
    assert average_precision_score(test_frame["class"], scores) > 0.7
    batch = read_batch(model.schema, test_frame)
    raw, texts = batch.raw, batch.texts
    ((words, effects),) = compute_word_effects(
        model.pipeline.predict_proba, raw[[scores.argmax()]], texts, 0
    )
    assert words[effects[:, 1].argmax()] == keyword


@pytest.mark.parametrize("method", ["auto,rounds=1", "rdpvr"])
def test_shuffled_labels_give_base_rate(method):
    frame = make_notes(1200, 0)
    y = np.random.default_rng(0).permutation(frame["class"])
    classifier = rarefit.Classifier(method, estimate=True).fit(frame[["note"]], y)
    assert classifier.estimate_["metrics"]["ap"] == pytest.approx(y.mean(), abs=0.035)


def test_multiclass_text_with_dates_and_missing_values():
    frame = pd.concat(
        [make_notes(250, seed, keyword=keyword) for seed, keyword in enumerate(["late", "torn"])]
    )
    y = np.select(
        [frame.note.str.contains(keyword) for keyword in ("late", "torn")], ["a", "b"], "c"
    )
    frame = frame.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(500) % 90, "D"))
    frame.loc[(y == "c") & (np.arange(500) % 9 == 0), "note"] = None
    frame = frame[["day", "size", "note"]]
    classifier = rarefit.Classifier("auto,rounds=1").fit(frame[::2], y[::2])
    assert classifier.score(frame[1::2], y[1::2]) > 0.95


def test_predict_requires_text_column_and_smote_requires_other_features(cli, write_files):
    frame = make_notes(200, 0)
    train_path, no_text_path, text_only_path, model_path = write_files(
        frame, frame[["size", "class"]], frame[["note", "class"]]
    )
    cli("train", train_path, "-m", "none:nb", "-o", model_path)
    assert (
        'lacks 1 column that the model needs: "note"'
        in cli("predict", model_path, no_text_path).err
    )
    assert "the only features are free text" in cli("resample", text_only_path, "-m", "smote").err
    for sampler, select_count in ("random-over", max), ("random-under", min):
        lines = cli("resample", text_only_path, "-m", sampler).out.splitlines()
        assert len(lines) == 1 + 2 * select_count(frame["class"].value_counts())


def test_long_text_is_truncated_and_oversized_column_is_rejected(cli, write_files, monkeypatch):
    frame = make_notes(60, 0)
    train_path, model_path = write_files(frame.assign(note=frame.note + " and so on" * 4000))
    assert cli("train", train_path, "-m", "none:nb", "-o", model_path).status == 0
    long_row = frame[:1].assign(note=frame.note[0] + " and so on" * 4000)
    score_frame = rarefit.load(model_path).positive_score
    assert score_frame(long_row) == score_frame(long_row.assign(note=long_row.note + " refund"))
    monkeypatch.setattr("rarefit.data.schema.text_detection._MAX_TEXT_BYTES", 1_000_000)
    assert (
        'To skip the column, pass --ignore "note"' in cli("train", train_path, "-o", model_path).err
    )
    assert (
        cli("train", train_path, "-m", "none:nb", "--ignore", "note", "-o", model_path).status == 0
    )


def test_text_categories_and_distillation_do_not_depend_on_thread_count():
    frame = make_notes(2200, 0).assign(shop=np.arange(2200) % 37, till=np.arange(2200) % 11)
    y = frame.pop("class") | ((frame.shop * 7 + frame.till) % 13 == 0)
    one_thread, three_threads = (
        rarefit.Classifier("auto,distil=yes", n_jobs=job_count).fit(frame, y)
        for job_count in (1, 3)
    )
    assert np.array_equal(one_thread.predict_proba(frame), three_threads.predict_proba(frame))


def test_non_breaking_space_equals_space():
    frame = make_notes(300, 0)
    model = rarefit.Classifier("none:logistic").fit(frame.drop(columns="class"), frame["class"])
    with_spaces, with_nbsp = (
        make_notes(50, 1, separator=space).drop(columns="class") for space in " \xa0"
    )
    np.testing.assert_array_equal(
        model.positive_score(with_nbsp), model.positive_score(with_spaces)
    )
