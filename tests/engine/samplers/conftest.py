import numpy as np
import pytest

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers.base import chain_samplers
from rarefit.preprocessing.dataset import Dataset


@pytest.fixture
def build_plan():
    """A function that returns the SamplingPlan of a method, written as for --method."""

    def build_method_plan(method, dataset, seed=0):
        spec = parse_method(method)
        return chain_samplers(spec.samplers, dataset, spec.learner, seed)

    return build_method_plan


@pytest.fixture
def dataset():
    """Two overlapping classes, with 356 negatives and 44 positives.

    The features are standardized, so that reference libraries compute the same distances.
    """
    rng = np.random.default_rng(0)
    y = (rng.permutation(400) < 44).astype(int)
    x = rng.normal(size=(400, 3)) + 1.2 * y[:, None]
    return Dataset.from_arrays((x - x.mean(0)) / x.std(0), y)
