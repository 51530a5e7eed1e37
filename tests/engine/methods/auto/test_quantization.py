import numpy as np
import pytest

from rarefit.engine.methods.auto.quantization import choose_exit_margins
from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.blend import BlendPredictor
from rarefit.engine.predictors.quantized.blend import QuantizedBlendPredictor
from rarefit.preprocessing.dataset import Dataset


@pytest.mark.parametrize(
    ("gap", "expected_type"), [(0, QuantizedBlendPredictor), (1e6, BlendPredictor)]
)
def test_blend_stays_exact_if_its_splits_are_finer_than_the_grid(gap, expected_type):
    values = np.random.default_rng(0).random(200)
    x = (values + gap * (np.arange(200) % 2))[:, None]
    result = parse_method("auto,rounds=1").fit(Dataset.from_arrays(x, values > 0.7), 0)
    assert type(result.predictor) is expected_type


def test_exit_margins_rise_with_tolerance_and_never_exceed_even_odds():
    oof_margins, counts = np.random.default_rng(0).normal(-2, 1.5, 500), np.array([2, 6])
    strict, default, lax = (
        choose_exit_margins(oof_margins, counts, 12, tolerance) for tolerance in (1e-5, 1e-3, 1)
    )
    assert (strict < default).all() and default[0] < default[1] <= 0
    assert lax.tolist() == [0, 0]
