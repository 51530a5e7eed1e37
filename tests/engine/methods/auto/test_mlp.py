import numpy as np
import pytest

from rarefit.engine.methods.auto.mlp import fit_mlp
from rarefit.engine.optimization import margins_to_proba


@pytest.mark.parametrize("class_count", [2, 3])
def test_learns_concentric_rings_with_correct_class_prior(class_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    y = np.digitize(np.hypot(*x.T) + rng.normal(size=4000) / 5, [1.8, 2.4][: class_count - 1])
    options = {
        "hidden_units": 64 * (class_count - 1),
        "input_scales": np.array([1, 0.7]),
        "is_categorical": [False] * 2,
    }
    mlp = fit_mlp(x, y, class_count, np.ones(4000), 0, sample_count=48_000, **options)
    scores = margins_to_proba(mlp.predict_margins(x))
    assert (scores.argmax(1) == y).mean() > 0.9
    assert scores.mean(0) == pytest.approx(np.bincount(y) / 4000, abs=0.015)
    hidden = np.maximum(x @ mlp.input_weights[:2] + mlp.input_weights[2], 0)
    hidden += np.maximum(hidden @ mlp.hidden_weights, 0)
    assert mlp.predict_margins(x) == pytest.approx(
        hidden @ mlp.output_weights.T + mlp.bias, abs=1e-4
    )


def test_irrelevant_input_weights_decay():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20))
    y = (x[:, 0] * x[:, 1] + rng.normal(size=3000) / 4 > 0.8) * 1
    options = {
        "hidden_units": 64,
        "input_scales": np.ones(20),
        "is_categorical": np.zeros(20, bool),
    }
    mlp = fit_mlp(x, y, 2, np.ones(3000), 0, sample_count=48_000, **options)
    norms = np.linalg.norm(mlp.input_weights, axis=1)
    assert norms[2:20].max() < norms[:2].min() / 3
