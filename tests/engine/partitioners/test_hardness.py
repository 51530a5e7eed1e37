import numpy as np
import pytest

from rarefit.engine.partitioners.hardness import draw_by_hardness

# Three of five bins have rows; their hardness is 0, 0.5 and 1 after two members.
HARDNESS_SUMS = np.repeat([0.0, 1.0, 2.0], [9000, 30, 5])


@pytest.mark.parametrize(("pace_factor", "expected"), [(0.5, [55, 27, 18]), (1e16, [34, 33, 33])])
def test_bins_get_quotas_and_largest_gets_remainder(pace_factor, expected):
    sample = draw_by_hardness(HARDNESS_SUMS, 2, pace_factor, 5, 100, 0)
    assert np.bincount(HARDNESS_SUMS[sample].astype(int)).tolist() == expected


def test_draws_within_bin_are_uniform():
    sample = np.concatenate(
        [draw_by_hardness(HARDNESS_SUMS, 2, 9.0, 5, 300, seed) for seed in range(60)]
    )
    assert np.bincount(sample[sample < 9000] // 1000) == pytest.approx([700] * 9, rel=0.15)
    assert np.bincount(sample[sample >= 9030] - 9030) == pytest.approx([1130] * 5, rel=0.15)


@pytest.mark.parametrize(
    ("hardness_sums", "member_count"),
    [(np.zeros(50), 0), (np.full(50, 0.3), 2), (np.arange(50) * 5e-324, 1)],
)
def test_equal_hardness_draws_without_replacement(hardness_sums, member_count):
    assert len(set(draw_by_hardness(hardness_sums, member_count, 0.0, 5, 40, 0))) == 40
