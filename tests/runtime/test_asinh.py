import numpy as np

from rarefit.runtime.asinh import scale_asinh_columns


def test_asinh_matches_numpy_at_every_magnitude():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** np.append(rng.integers(-99, 99, 1500), [0] * 1500)
    parameters = np.array([[0], [1], [0], [1], [1e100]])
    actual = scale_asinh_columns(values[:, None], np.arange(1), parameters)[:, 0]
    np.testing.assert_array_max_ulp(actual, np.arcsinh(values), 4)


def test_missing_value_is_the_median_and_argument_is_clipped():
    raw = np.array([[0, np.nan], [0, 7], [0, -np.inf]])
    median, spread, shift, scale, limit = parameters = np.array([[3.0], [2], [1], [5], [10]])
    expected = np.arcsinh([[0], (7 - median) / spread, -limit]) * scale - shift
    np.testing.assert_allclose(scale_asinh_columns(raw, np.array([1]), parameters), expected)
