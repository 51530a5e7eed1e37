import time
from dataclasses import replace

import numpy as np
import pytest

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers.anneal import select_validation_rows
from rarefit.errors import DataError
from rarefit.metrics.classification import compute_confusion_matrix, compute_confusion_metrics
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.seeds import derive_seed


@pytest.mark.parametrize("learner", ["knn", "lda", "svm", "nb"])
def test_search_improves_validation_f1_and_excludes_validation_rows(build_plan, dataset, learner):
    is_validation = select_validation_rows(dataset, derive_seed(derive_seed(0, 0), 0))
    validation, f1_by_steps = dataset.take(is_validation), {}
    for steps in 0, 300:
        method = f"anneal:{learner},steps={steps},judge=validation"
        plan = build_plan(method, dataset)
        assert not is_validation[plan.kept_indices].any()
        assert set(np.flatnonzero(~is_validation & (dataset.y == 1))) <= set(plan.kept_indices)
        predictor = parse_method(method).learner.fit(plan.apply_to_dataset(dataset), 0)
        predicted = predictor.predict_proba(validation.x).argmax(1)
        matrix = compute_confusion_matrix(validation.y, predicted, 2)
        f1_by_steps[steps] = compute_confusion_metrics(matrix)["f1"]
    assert f1_by_steps[300] > f1_by_steps[0]


@pytest.mark.parametrize(("learner", "expected"), [("lda", "all"), ("knn", "validation")])
def test_only_linear_learners_are_evaluated_on_all_rows(build_plan, dataset, learner, expected):
    kept_indices = {
        rows: build_plan(f"anneal:{learner},steps=100,judge={rows}", dataset).kept_indices.tolist()
        for rows in ("auto", "all", "validation")
    }
    assert kept_indices["auto"] == kept_indices[expected]
    assert kept_indices["all"] != kept_indices["validation"]


def test_initial_subset_shrinks_while_f1_is_zero(build_plan):
    rng = np.random.default_rng(0)
    y = np.arange(3000) < 45
    dataset = Dataset.from_arrays(rng.normal(size=(3000, 2)) + 0.4 * y[:, None], y)
    assert len(build_plan("anneal:lda,steps=0", dataset).kept_indices) < 400


def test_validation_split_keeps_groups_together(dataset):
    groups = np.arange(400) // 8
    is_validation = select_validation_rows(replace(dataset, groups=groups), 0)
    assert not set(groups[is_validation]) & set(groups[~is_validation])
    with pytest.raises(DataError, match="two groups"):
        select_validation_rows(replace(dataset, groups=np.where(dataset.y, 0, groups)), 0)


def test_time_limit_stops_the_search(build_plan, dataset, monkeypatch, caplog):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    with caplog.at_level("INFO"):
        build_plan("anneal:lda,steps=1000000000,seconds=30", dataset)
    assert next(clock) < 100
    assert "time limit of 30 seconds" in caplog.text
