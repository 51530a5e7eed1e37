"""The contract of the `Transformer` protocol, for every implementation."""

import numpy as np
import pytest

from rarefit.errors import BundleError
from rarefit.preprocessing.count_encoder import CountEncoder
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import Encoder
from rarefit.preprocessing.heavy_tails import HeavyTailScaler
from rarefit.preprocessing.pairwise import RATIO, PairwiseFeatures

ROW_COUNT = 200
CARDINALITIES = np.array([3, 4, 0, 0])
FIT_FUNCTIONS = {
    "Encoder": lambda x: Encoder.fit(x.raw, x.cardinalities),
    "ColumnTransformer": lambda x: x.encoder.transformer,
    "HeavyTailScaler": HeavyTailScaler.fit,
    "PairwiseFeatures": lambda x: PairwiseFeatures(np.array([2]), np.array([3]), np.array([RATIO])),
    "CountEncoder": lambda x: CountEncoder.fit_transform(
        x, [0, 1], np.arange(len(x)) % 2, np.ones(2, bool), True
    )[0],
}


@pytest.fixture
def x():
    rng = np.random.default_rng(0)
    categories = rng.integers(CARDINALITIES[:2], size=(ROW_COUNT, 2))
    raw = np.column_stack([categories, rng.standard_cauchy((ROW_COUNT, 2))])
    raw[::17] = np.nan
    return FeatureMatrix(raw, CARDINALITIES)


@pytest.fixture(params=FIT_FUNCTIONS)
def transformer(request, x):
    return FIT_FUNCTIONS[request.param](x)


def test_transform_is_row_wise_and_preserves_its_input(transformer, x):
    original = x.raw.copy()
    features = transformer.transform(x.raw)
    assert len(features) == ROW_COUNT
    np.testing.assert_array_equal(transformer.transform(x.raw[5:9]), features[5:9])
    np.testing.assert_array_equal(x.raw, original)


def test_validate_rejects_too_few_input_columns(transformer):
    transformer.validate(CARDINALITIES)
    with pytest.raises(BundleError):
        transformer.validate(CARDINALITIES[:1])
