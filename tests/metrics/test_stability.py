import math

import numpy as np
import pytest

from rarefit.metrics.stability import compute_rate_drift


def test_rate_drift_is_symmetric_in_the_factor():
    for count in 1000, 4000:
        assert compute_rate_drift(0.02, 1e6, count, 100_000) == pytest.approx(math.log(2))


@pytest.mark.parametrize(("rate", "size"), [(0.002, 2000), (0.02, 200), (0.02, 5000), (0.3, 20)])
def test_sampling_noise_is_rarely_rate_drift(rate, size):
    rng = np.random.default_rng(0)
    samples = zip(rng.binomial(3000, rate, 1000), rng.binomial(size, rate, 1000), strict=True)
    drifts = [compute_rate_drift(first / 3000, 3000, second, size) for first, second in samples]
    assert np.count_nonzero(drifts) <= 4
