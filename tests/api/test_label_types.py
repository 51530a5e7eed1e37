import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.data.schema.label_types import infer_label_type, parse_labels
from rarefit.data.table.dialect import Attribute

X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)).round(3), columns=["a", "b"])
CODES = (X.a + X.pop("b") > 1.2).to_numpy(int)


def assert_labels(model, expected):
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, expected))
    assert model.predict(X).dtype == model.classes_.dtype


@pytest.mark.parametrize("dtype", [None, object, "category"])
@pytest.mark.parametrize(
    "labels", [(False, True), (True, False), (0.0, 1.0), (0, 1), ("0", "1"), ("False", "True")]
)
def test_python_labels_keep_their_type(tmp_path, labels, dtype):
    y = pd.Series([labels[code] for code in CODES], dtype=dtype)
    rarefit.Classifier("nb").fit(X, y).save(tmp_path / "model")
    assert_labels(rarefit.load(tmp_path / "model"), labels)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("labels", [(False, True), (0.0, 1.0), (0, 1)])
def test_file_labels_keep_their_type(cli, tmp_path, labels, suffix):
    frame, path = X.assign(label=np.array(labels)[CODES]), tmp_path / f"table.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    cli("train", path, "-m", "nb", "-o", tmp_path / "model")
    model = rarefit.load(tmp_path / "model")
    assert_labels(model, labels)
    assert np.mean(model.predict(X) == rarefit.read(path).label) > 0.6


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("FALSE", "TRUE"), [False, True]),
        (("0,5", "1,5"), [0.5, 1.5]),
        (("4.1", "4.10"), ["4.1", "4.10"]),
        (("01", "02"), ["01", "02"]),
        (("not 1.5", "1.5"), ["not 1.5", "1.5"]),
    ],
)
def test_text_is_converted_only_without_loss(classes, expected):
    label_type = infer_label_type(classes, Attribute("unknown"))
    assert parse_labels(classes, label_type).tolist() == expected


@pytest.mark.parametrize("classes", [("False", "True"), ("0.0", "1.0")])
def test_labels_of_older_formats_stay_text(classes):
    assert parse_labels(classes, "").tolist() == list(classes)
