"""The contract that every registered method, sampler and learner must meet."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_datasets import make_mixed_dataset, make_training_set

import rarefit
from rarefit.engine.methods.registry import METHOD_MODULES, get_component
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers.base import Sampler
from rarefit.errors import DataError
from rarefit.metrics.classification import compute_metrics
from rarefit.training.config import TrainingConfig
from rarefit.training.fitting import fit_pipeline
from rarefit.training.trainer import train_model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize(
        "name",
        [
            *METHOD_MODULES,
            "rdpvr:svm,subsets=20",
            "rdpvr:nb",
            "rdpvr:knn,subsets=20",
            "smote+enn:c45",
            "adaboost:c45",
        ],
    ),
]


def assert_scores(scores, row_count, class_count):
    assert scores.shape == (row_count, class_count)
    assert ((scores >= 0) & (scores <= 1)).all()
    assert scores.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("counts", [(150, 35), (100, 35, 25)])
def test_learns_with_missing_and_categorical_values_and_round_trips(name, counts, tmp_path):
    dataset, test = make_mixed_dataset(counts, gap=3.5), make_mixed_dataset(counts, gap=3.5, seed=1)
    test.x.raw[:3, 3:5] = -1  # unseen categories
    original_raw, original_y = dataset.x.raw.copy(), dataset.y.copy()
    model = train_model(make_training_set(dataset), TrainingConfig(parse_method(name))).model
    scores = model.pipeline.predict_proba(test.x.raw)
    assert_scores(scores, len(test), len(counts))
    metrics = compute_metrics(test.y, scores, model.pipeline.predict_classes(scores))
    assert metrics["auc"] > 0.7
    assert metrics["balanced_accuracy"] > 1 / len(counts) + 0.15
    assert np.array_equal(dataset.x.raw, original_raw, equal_nan=True)
    assert np.array_equal(dataset.y, original_y)
    model.save(tmp_path / "model")
    loaded = rarefit.load(tmp_path / "model").pipeline
    assert np.array_equal(loaded.predict_proba(test.x.raw), scores)
    assert np.array_equal(loaded.predict_classes(scores), model.pipeline.predict_classes(scores))


def test_trains_with_three_positives(name):
    dataset = make_mixed_dataset((40, 3))
    assert_scores(
        fit_pipeline(parse_method(name), dataset, 0).pipeline.predict_proba(dataset.x.raw), 43, 2
    )


def test_sample_weights_are_used_or_rejected(name):
    if name in METHOD_MODULES and isinstance(get_component(name), Sampler):
        name += ":nb"  # on the few remaining rows, weights may not change an unpruned tree
    dataset = make_mixed_dataset((80, 20), gap=1)
    weighted = replace(dataset, weights=np.where(np.arange(100) % 3, 1.0, 25.0))
    try:
        scores = fit_pipeline(parse_method(name), weighted, 0).pipeline.predict_proba(
            make_mixed_dataset(seed=3).x.raw
        )
    except DataError as error:
        assert "weights" in error.message
    else:
        unweighted_scores = fit_pipeline(parse_method(name), dataset, 0).pipeline.predict_proba(
            make_mixed_dataset(seed=3).x.raw
        )
        assert not np.array_equal(scores, unweighted_scores)


def test_declaration_is_complete(name):
    for component in parse_method(name).components:
        assert get_component(component.name).name == component.name
        assert (
            component.summary.endswith(".")
            and component.use_case.endswith(".")
            and component.citation
        )
        assert all(
            option.parse_value(str(option.default)) == option.default
            for option in component.options
        )
        assert (
            component.faster_alternative is None
            or parse_method(component.faster_alternative).faster_alternative is None
        )
    assert 0 < parse_method(name).estimate_seconds(make_mixed_dataset()) < 60
