import numpy as np
import pytest
from scipy import stats

from rarefit.metrics import significance


def test_corrected_t_test_inflates_variance_by_test_train_ratio():
    differences = np.array([0.02, 0.05, 0.01, 0.04, 0.03])
    uncorrected = stats.ttest_1samp(differences, 0)
    assert significance.run_corrected_t_test(differences, 0) == pytest.approx(tuple(uncorrected))
    # sqrt((1/5 + 1/4) / (1/5)) = 1.5
    t, p = significance.run_corrected_t_test(differences, 0.25)
    assert (t, p) == pytest.approx((uncorrected.statistic / 1.5, 2 * stats.t.sf(t, 4)))


def test_p_value_is_one_for_zero_differences_and_zero_for_constant_ones():
    assert significance.run_corrected_t_test(np.zeros(5), 0.25)[1] == 1
    assert significance.run_corrected_t_test(np.full(5, 1e-16), 0.25)[1] == 1
    assert significance.run_corrected_t_test(np.full(4, 0.25), 0.25)[1] == 0
    assert significance.run_wilcoxon_test(np.zeros(9))[1] == 1


def test_jackknife_of_a_mean_equals_one_sample_t_test():
    values = np.random.default_rng(0).normal(0.3, 1, 20)
    replicates = (values.sum() - values) / 19
    result = significance.run_jackknife_t_test(values.mean(), replicates)
    assert result == pytest.approx(tuple(stats.ttest_1samp(values, 0)))


def test_wilcoxon_test_and_win_counts_treat_rounding_error_as_a_tie():
    differences = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.0, 1e-17])
    assert significance.run_wilcoxon_test(differences) == pytest.approx((0, 1 / 32))
    assert significance.count_wins_ties_losses(np.append(differences, -1)) == (6, 2, 1)


def test_holm_correction_matches_worked_example():
    adjusted = significance.apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_ranks_and_friedman_test_equal_scipy_with_ties():
    values = np.random.default_rng(0).integers(0, 4, (12, 5)) + np.arange(5) // 2 / 1.0
    ranks = significance.rank_descending(values)
    assert np.array_equal(ranks, stats.rankdata(-values, axis=1))
    expected = tuple(stats.friedmanchisquare(*values.T))
    assert significance.run_friedman_test(ranks) == pytest.approx(expected)


def test_critical_difference_for_four_methods_on_fourteen_tables():
    assert significance.compute_critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)
