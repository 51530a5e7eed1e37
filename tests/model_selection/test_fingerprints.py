import numpy as np
import pytest

from rarefit.model_selection.duplicates import hash_rows
from rarefit.model_selection.fingerprints import Fingerprints


def match_test_rows(train_x, train_y, test_x, test_y):
    """Return which test rows equal a training row, and whether their number exceeds chance."""
    fingerprints = Fingerprints.from_hashes(hash_rows(train_x, train_y), train_y, 2)
    _, is_match = fingerprints.match_rows(test_x, test_y)
    return is_match, fingerprints.exceeds_chance(fingerprints.count_matches(test_x, test_y))


def test_match_requires_equal_label_and_missing_values():
    train_x, train_y = np.array([[1, np.nan], [2, 3], [4, 5]]), np.array([0, 0, 1])
    test_x = np.array([[1, np.nan], [2, 3], [4, 5], [1, 0], [4, 5]])
    is_match, exceeds_chance = match_test_rows(train_x, train_y, test_x, np.array([0, 1, 1, 0, -1]))
    assert is_match.tolist() == [True, False, True, False, False] and not exceeds_chance


@pytest.mark.parametrize("cardinality", [2, 5, 12, 30, 1000])
@pytest.mark.parametrize("test_count", [30, 400, 5000])
def test_independent_rows_do_not_exceed_chance_at_any_cardinality(cardinality, test_count):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.integers(cardinality, size=(500 + test_count, 3)).astype(float)
        y = (rng.random(len(x)) < 0.1).astype(int)
        _, exceeds_chance = match_test_rows(x[:500], y[:500], x[500:], y[500:])
        assert not exceeds_chance


def test_overlap_in_the_minority_class_alone_is_detected():
    x, y = np.random.default_rng(0).normal(size=(4000, 3)), np.arange(4000) % 100 // 99
    x[2099:3000:100] = x[99:1000:100]
    is_match, exceeds_chance = match_test_rows(x[:2000], y[:2000], x[2000:], y[2000:])
    assert is_match.sum() == 10 and exceeds_chance
