"""Invariants of every sampler, including on edge-case datasets."""

import numpy as np
import pytest

from rarefit.engine.methods.registry import FAMILIES
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers.base import RATIO
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config
from rarefit.runtime.seeds import derive_seed

pytestmark = pytest.mark.slow

OVERSAMPLERS, UNDERSAMPLERS = list(FAMILIES["Oversamplers"]), list(FAMILIES["Undersamplers"])
ALL_METHODS = [
    *OVERSAMPLERS,
    *UNDERSAMPLERS,
    "anneal,steps=20",
    "hybrid-svm",
    "smote+enn",
    "random-under+smote",
]
EXACT_RATIO_SAMPLERS = [
    name
    for name in OVERSAMPLERS + UNDERSAMPLERS
    if RATIO in parse_method(name).samplers[0].options
    and name != "instance-hardness"  # which keeps all tied rows
]


def make_dataset(class_counts, cardinalities=(0, 0, 3, 0), is_weighted=False):
    """Return a dataset in which 15% of the values are missing."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_counts)), class_counts))
    x = rng.normal(size=(len(y), len(cardinalities))) + y[:, None]
    for column, cardinality in enumerate(cardinalities):
        if cardinality:
            x[:, column] = rng.integers(cardinality, size=len(y))
    x[rng.random(x.shape) < 0.15] = np.nan
    weights = rng.integers(1, 4, len(y)).astype(float) if is_weighted else None
    return Dataset.from_arrays(x, y, cardinalities, len(class_counts), weights)


EDGE_CASES = {
    "mixed features": make_dataset([60, 12]),
    "only numeric features": make_dataset([60, 12], (0, 0)),
    "only categorical features": make_dataset([60, 12], (2, 3, 70)),
    "sample weights": make_dataset([60, 12], (0, 0), is_weighted=True),
    "multiclass with an empty class": make_dataset([7, 0, 50, 20, 3]),
    "three positives": make_dataset([40, 3]),
    "two positives": make_dataset([3, 2]),
    "one positive": make_dataset([20, 1]),
    "balanced classes": make_dataset([15, 15]),
    "identical rows": Dataset.from_arrays(np.ones((30, 2)), np.arange(30) < 8),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGE_CASES)
@pytest.mark.parametrize("method", ALL_METHODS)
def test_plan_satisfies_invariants(build_plan, method, case):
    dataset = EDGE_CASES[case]
    if method.startswith(("anneal", "instance-hardness")) and case == "one positive":
        with pytest.raises(DataError, match="two rows of each class"):
            build_plan(method, dataset)
        return
    original, counts = dataset.x.raw.copy(), dataset.class_counts
    plan = build_plan(method, dataset)
    resampled = plan.apply_to_dataset(dataset)
    assert np.array_equal(dataset.x.raw, original, equal_nan=True)
    assert np.array_equal(resampled.class_counts > 0, counts > 0)
    assert (np.diff(plan.kept_indices) > 0).all()

    raw, source_rows = resampled.x.raw, original[plan.row_indices]
    is_categorical = dataset.x.cardinalities > 0
    assert np.array_equal(np.isnan(raw), np.isnan(source_rows))
    assert np.array_equal(raw[:, is_categorical], source_rows[:, is_categorical], equal_nan=True)
    assert not (raw < np.fmin.reduce(original) - 1e-9).any()
    assert not (raw > np.fmax.reduce(original) + 1e-9).any()
    if dataset.weights is not None:
        assert np.array_equal(resampled.weights, dataset.weights[plan.row_indices])

    if method in OVERSAMPLERS and method != "smotefuna":
        assert set(resampled.class_counts[counts > 0]) == {counts.max()}
    if method in UNDERSAMPLERS:
        assert (resampled.class_counts <= counts).all()
        may_shrink = case == "identical rows" or method in ("one-sided-selection", "condensed-nn")
        assert resampled.minority_count == dataset.minority_count or may_shrink


@pytest.mark.parametrize("method", ALL_METHODS)
def test_result_is_independent_of_thread_count(build_plan, dataset, method):
    results = []
    for thread_count in 1, 3:
        with use_parallel_config(ParallelConfig(thread_count)):
            results.append(build_plan(method, dataset, 7).apply_to_dataset(dataset).x.raw)
    assert np.array_equal(*results)


@pytest.mark.parametrize("name", EXACT_RATIO_SAMPLERS)
def test_ratio_sets_minority_rows_per_majority_row(build_plan, dataset, name):
    counts = build_plan(f"{name},ratio=0.25", dataset).apply_to_dataset(dataset).class_counts
    assert counts.tolist() == ([356, 89] if name in OVERSAMPLERS else [176, 44])


@pytest.mark.parametrize(
    "method", ["smote+enn", "smote+random-over,smote.ratio=0.5", "kmeans-under+smote+tomek"]
)
def test_composed_plan_equals_sequential_plans(build_plan, dataset, method):
    spec, expected = parse_method(method), dataset
    for step, sampler in enumerate(spec.samplers):
        seed = derive_seed(0, step)
        step_plan = sampler.build_plan(expected, spec.learner, seed, dataset.class_counts)
        expected = step_plan.apply_to_dataset(expected)
    plan = build_plan(method, dataset)
    assert np.array_equal(plan.apply_to_dataset(dataset).x.raw, expected.x.raw)
    assert np.array_equal(dataset.y[plan.row_indices], expected.y)
    original_rows = {row.tobytes() for row in dataset.x.raw}
    duplicates = expected.x.raw[len(plan.kept_indices) :][~plan.is_synthetic]
    assert all(row.tobytes() in original_rows for row in duplicates)
