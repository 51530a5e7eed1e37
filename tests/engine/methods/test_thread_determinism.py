"""A seed gives the same scores with any number of threads."""

import numpy as np
import pytest
from synthetic_datasets import make_blobs, make_mixed_dataset

from rarefit.engine.methods.registry import FAMILIES, METHOD_MODULES
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import ConstantPredictor, merge_predictors
from rarefit.runtime import parallel
from rarefit.runtime.parallel import ParallelConfig, use_parallel_config

pytestmark = pytest.mark.slow

# Fewer iterations, where more would not exercise any other code.
FAST_VARIANTS = {
    "auto": "auto,rounds=1",
    "rdpvr": "rdpvr,subsets=70",
    "anneal": "anneal,steps=10",
    "hybrid-svm": "hybrid-svm,parts=2,keep=0.2",
    "forest": "forest,trees=20",
    **{name: f"{name},rounds=4" for name in METHOD_MODULES if name.endswith("boost")},
}
# imbalanced-learn runs this on one thread, and slowly.
SINGLE_THREADED = ("instance-hardness",)
METHODS = [FAST_VARIANTS.get(name, name) for name in METHOD_MODULES if name not in SINGLE_THREADED]
METHODS += [f"rdpvr:{name},subsets=20" for name in ("svm", "knn", "nb", "c45")]


def fit_and_score(method, dataset, raw, jobs):
    with use_parallel_config(ParallelConfig(jobs)):
        predictor = parse_method(method).fit(dataset, 7).predictor
        return predictor.predict_proba(dataset.x.with_values(raw))


@pytest.mark.parametrize("method", METHODS)
def test_scores_are_independent_of_thread_count(method, monkeypatch):
    def score_with_jobs(jobs):
        dataset, test = make_blobs((2700, 300), 12), make_blobs((16_000, 1000), 12, seed=1)
        return fit_and_score(method, dataset, test.x.raw, jobs)

    expected, pool_sizes, borrow_pool = score_with_jobs(1), [], parallel._borrow_pool
    monkeypatch.setattr(
        parallel, "_borrow_pool", lambda size: pool_sizes.append(size) or borrow_pool(size)
    )
    assert np.array_equal(score_with_jobs(5), expected)
    assert pool_sizes, "no thread pool was used; the dataset is too small to test threading"


@pytest.mark.parametrize("vote", ["mean", "majority"])
@pytest.mark.parametrize("learner", FAMILIES["Learners"])
def test_scores_are_independent_of_thread_count_with_single_class_members(learner, vote):
    dataset = make_mixed_dataset((60, 2))
    method = f"bagging:{learner},members=35,vote={vote}"
    method += ",trees=3" if learner in ("forest", "boosting") else ""
    first, *others = (fit_and_score(method, dataset, dataset.x.raw, jobs) for jobs in (2, 12, 32))
    assert all(np.array_equal(first, other) for other in others)


def test_merge_weights_members_of_any_type_equally():
    dataset = make_mixed_dataset()
    members = [
        parse_method("nb").fit(dataset.take(np.arange(size)), 0).predictor
        for size in (90, 150, 200)
    ]
    members.append(ConstantPredictor(np.array([1.0, 0.0])))
    merged = merge_predictors(
        [merge_predictors(members[:2]), merge_predictors(members[2:])], [2, 2]
    )
    expected = np.mean([member.predict_proba(dataset.x) for member in members], axis=0)
    assert np.allclose(merged.predict_proba(dataset.x), expected)
