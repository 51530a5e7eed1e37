import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from rarefit.engine.optimization import blend_margins, margins_to_proba
from rarefit.engine.voters.blend import _fit_slope, fit_blend


def make_margins(row_count, output_count, member_weights):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(3, row_count, output_count)) * 2
    probabilities = margins_to_proba(
        blend_margins(margins, np.array(member_weights), np.arange(output_count) - 1.0)
    )
    return (
        margins,
        (rng.random((row_count, 1)) > probabilities.cumsum(1)).sum(1),
        np.ones(row_count),
        np.ones(3),
    )


def test_large_sample_matches_logistic_regression():
    margins, y, *rest = make_margins(80_000, 1, [0.8, 0.3, 0.1])
    reference = LogisticRegression(C=1e6).fit(margins[..., 0].T, y)
    expected = np.append(reference.coef_, reference.intercept_)
    assert np.append(*fit_blend(margins, y, *rest)) == pytest.approx(expected, abs=0.005)


def test_multiclass_weights_are_non_negative():
    member_weights, bias = fit_blend(*make_margins(10_000, 3, [0.8, 0.3, -0.1]))
    assert member_weights == pytest.approx([0.8, 0.3, 0], abs=0.04)
    assert member_weights[2] == 0
    assert np.diff(bias) == pytest.approx([1, 1], abs=0.1)


def test_small_sample_stays_near_prior_weights():
    margins, y, sample_weight, prior_weights = make_margins(12, 1, [1.0, 0, 0])
    slopes = [_fit_slope(member, np.eye(2)[y], sample_weight) for member in margins]
    assert np.ptp(fit_blend(margins, y, sample_weight, prior_weights)[0] / slopes) < 0.35
    assert np.ptp(fit_blend(margins, y, sample_weight, prior_weights)[0]) < 0.5
    assert np.ptp(fit_blend(*make_margins(1200, 1, [1.0, 0, 0]))[0]) > 0.85


def test_underconfident_member_gets_equal_influence():
    margins, y, sample_weight, _ = make_margins(600, 1, [1.0, 0, 0])
    member_weights = fit_blend(
        np.stack([margins[0], margins[0] / 2]), y, sample_weight, np.ones(2)
    )[0]
    assert member_weights[1] / 2 == pytest.approx(member_weights[0], rel=0.2)


def test_approximate_hessian_gives_same_blend(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=900) * rng.integers(2, size=900)
    margins = rng.normal(size=(2, 900, 12)) + np.array([2.0, 1.0])[:, None, None] * np.eye(12)[y]
    member_weights, bias = fit_blend(margins, y, np.ones(900), np.ones(2))
    monkeypatch.setattr("rarefit.engine.optimization._MAX_EXACT_HESSIAN_CLASSES", 2)
    approximate = fit_blend(margins, y, np.ones(900), np.ones(2))
    assert approximate[0] == pytest.approx(member_weights, abs=0.01)
    assert approximate[1] - approximate[1].mean() == pytest.approx(bias - bias.mean(), abs=0.02)
