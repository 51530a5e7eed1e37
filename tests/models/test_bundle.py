import gc
import hashlib
import pickle
import re
import struct
import tempfile
from dataclasses import replace

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rarefit
from rarefit.engine.methods.spec import parse_method
from rarefit.errors import BundleError
from rarefit.models import bundle
from rarefit.models.persistence.migrations import FORMAT_VERSION
from rarefit.models.persistence.serialization import serialize_model
from rarefit.models.persistence.tags import TAGS, get_class
from rarefit.training.config import TrainingConfig
from rarefit.training.loading import load_labeled_table
from rarefit.training.trainer import train_model
from rarefit.training.training_set import TrainingSet

HEADER_BYTES = 44  # magic number, format version and checksum


@pytest.fixture(scope="module")
def model(samples):
    labeled = load_labeled_table(samples / "credit.csv")
    training_set = TrainingSet.from_dataset(labeled.dataset, labeled.schema)
    return train_model(training_set, TrainingConfig(parse_method("rdpvr,subsets=3,depth=3"))).model


class PickledCall:
    """Pickles as a call of any function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def load_bytes(content):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return rarefit.load(file.name)


def build_bundle(serialized, version=FORMAT_VERSION):
    """Return a model file with a valid checksum and arbitrary contents."""
    header = b"rarefit\0" + struct.pack("<I", version) + hashlib.sha256(serialized).digest()
    return pickle.dumps(PickledCall(bundle.restore, header + serialized), 4)


def test_joblib_and_rarefit_load_each_others_files(model, samples, tmp_path):
    frame = rarefit.read(samples / "credit.csv")
    model.save(tmp_path / "saved")
    joblib.dump(model, tmp_path / "dumped")
    for loaded in joblib.load(tmp_path / "saved"), rarefit.load(tmp_path / "dumped"):
        assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
        assert set(loaded.predict(frame)) == {"good", "bad"}


@pytest.mark.parametrize("compress", [None, 1, 3, 9, "gzip", "bz2", "xz", "lzma"])
def test_compressed_model_loads_and_truncated_one_is_rejected(model, cli, tmp_path, compress):
    path = tmp_path / ("model.bin" if compress else "model.joblib.gz")
    if compress:
        joblib.dump(model, path, compress=compress)
    else:
        model.save(path)
    assert bundle.build_payload(rarefit.load(path)) == bundle.build_payload(model)
    assert "rdpvr" in cli("inspect", path).out
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(BundleError, match=r"damaged|not a rarefit model"):
        rarefit.load(path)


def test_restore_releases_payload_buffer(model):
    content = bytearray(bundle.build_payload(model))
    gc.disable()
    try:
        restored = bundle.restore(content)
        content.clear()  # raises BufferError if a view of it remains
    finally:
        gc.enable()
    assert restored.schema == model.schema


def test_loading_executes_no_code(model, tmp_path):
    marker_path = tmp_path / "executed"
    malicious_call = PickledCall(open, str(marker_path), "w")
    for content in (
        malicious_call,
        PickledCall(bundle.restore, malicious_call),
        PickledCall(bundle.restore, bundle.build_payload(model), malicious_call),
    ):
        with pytest.raises(BundleError):
            load_bytes(pickle.dumps(content, 4))
    assert not marker_path.exists()


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda content: b"", "not a rarefit model"),
        (lambda content: b"a,b\n1,2\n", "not a rarefit model"),
        (lambda content: pickle.dumps({"forest": 1}), "not a rarefit model"),
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:], "checksum"),
        (lambda content: build_bundle(b"", FORMAT_VERSION + 1), "newer rarefit"),
        (lambda content: build_bundle(b"nonsense"), "not a model"),
    ],
)
def test_invalid_file_gives_one_line_error(model, cli, samples, tmp_path, corrupt, message):
    (path := tmp_path / "model.joblib").write_bytes(corrupt(pickle.dumps(model, 4)))
    for outcome in cli("predict", path, samples / "credit.csv"), cli("inspect", path):
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
        assert message in outcome.err


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("split_features", 10**6),
        ("split_features", -2),
        ("children", 0),
        ("children", 10**6),
        ("roots", -1),
    ],
)
def test_out_of_range_tree_index_is_rejected(model, field, value):
    indices = getattr(model.pipeline.predictor, field).copy()
    indices[0] = value
    predictor = replace(model.pipeline.predictor, **{field: indices})
    with pytest.raises(BundleError, match="is damaged: TreeEnsemblePredictor"):
        load_bytes(
            pickle.dumps(replace(model, pipeline=replace(model.pipeline, predictor=predictor)), 4)
        )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"numeric"', '"complex"'),
        ('["good","bad"]', "[]"),
        ('["good","bad"]', "[1,2]"),
        ('"positive":"bad"', '"positive":"good"'),
        ('"name":"risk"', '"name":["risk"]'),
        ('"name":"risk"', '"name":"\\ud800"'),
        ('"columns"', '"kolumns"'),
        (',"smoothing":3', ""),  # a missing field never gets the dataclass's default
    ],
)
def test_corrupt_manifest_is_rejected(model, old, new):
    _, manifest, *arrays = serialize_model(model)

    def load_with_manifest(text):
        return load_bytes(build_bundle(struct.pack("<Q", len(text)) + text + b"".join(arrays)))

    assert load_with_manifest(manifest).schema == model.schema
    with pytest.raises(BundleError):
        load_with_manifest(manifest.replace(old.encode(), new.encode()))


def test_file_names_only_the_restore_module(model):
    assert pickle.dumps(model, 4).count(b"rarefit.") == 1
    assert not re.search(rb'"class":"[^"]*[.A-Z]', bundle.build_payload(model))


def test_every_tag_names_a_distinct_class():
    assert len({get_class(tag) for tag in TAGS}) == len(TAGS)


def test_wrong_or_unknown_tag_is_rejected(model):
    serialized = bundle.build_payload(model)[HEADER_BYTES:]
    for tag in b'"grove"', b'"Table"', b'"model"':
        with pytest.raises(BundleError):
            load_bytes(build_bundle(serialized.replace(b'"trees"', tag)))


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=2))
def test_mutated_payload_loads_or_raises_bundle_error(model, position, patch):
    serialized = bytearray(bundle.build_payload(model)[HEADER_BYTES:])
    offset = int(position * len(serialized))
    serialized[offset : offset + len(patch)] = patch
    try:
        pipeline = load_bytes(build_bundle(bytes(serialized))).pipeline
    except BundleError as error:
        assert "damaged" in error.message
    else:
        assert pipeline.predict_proba(np.zeros((3, len(model.schema.cardinalities)))).shape == (
            3,
            2,
        )
