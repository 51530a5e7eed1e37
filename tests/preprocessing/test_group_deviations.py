from dataclasses import replace

import numpy as np
import pytest

from rarefit.errors import BundleError
from rarefit.preprocessing.group_deviations import GroupDeviations

CARDINALITIES = np.array([0, 3])


def fit_deviations():
    raw = np.array([[100.0, 0]] * 5 + [[1000.0, 1]] * 6 + [[np.nan, 1], [50, 2]])
    return GroupDeviations.fit(raw, CARDINALITIES, np.array([[0, 1]]))


def test_deviation_is_about_the_log_ratio_to_the_group():
    deviations = fit_deviations().transform(np.array([[1000.0, 1], [2000, 1], [100, 0]]))
    assert deviations[:, 0] == pytest.approx([0, np.log(2), 0], abs=0.01)


def test_rare_unseen_and_missing_inputs_give_nan():
    raw = np.array([[50, 2], [50, -1], [50, np.nan], [np.nan, 0]])
    assert np.isnan(fit_deviations().transform(raw)).all()


def test_truncated_centers_are_rejected():
    deviations = fit_deviations()
    deviations.validate(CARDINALITIES)
    with pytest.raises(BundleError, match=r"centers has shape \(4,\); expected \(5,\)"):
        replace(deviations, centers=deviations.centers[:-1]).validate(CARDINALITIES)


def test_category_deviates_if_it_is_not_the_mode_of_its_group():
    raw = np.array([[2, 0]] * 4 + [[1, 0]] + [[0, 1]] * 5 + [[1, 2]], float)
    deviations = GroupDeviations.fit(raw, np.array([3, 3]), np.array([[0, 1]]))
    rows = np.array([[2, 0], [0, 0], [-1, 1], [0, 1], [np.nan, 0], [1, 2], [1, -1]])
    expected = [0, 1, 1, 0, np.nan, np.nan, np.nan]
    assert np.array_equal(deviations.transform(rows)[:, 0], expected, equal_nan=True)
