import numpy as np
import pytest

from rarefit.models.drift import DriftReference

CARDINALITIES = np.array([0, 0, 3])


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [rng.normal(size=row_count), rng.random(row_count) < 0.1, rng.integers(3, size=row_count)]
    )


def fit_reference(row_count):
    return DriftReference.from_rows(make_rows(row_count, 0), CARDINALITIES, np.empty(0, np.int64))


@pytest.mark.parametrize("row_count", [1, 10, 50, 5000])
def test_same_distribution_has_no_drift_at_any_batch_size(row_count):
    reference = fit_reference(3000)
    drifts = [
        reference.compute_drift(reference.count_bins(make_rows(row_count, seed))).max()
        for seed in range(1, 101)
    ]
    assert np.mean(np.array(drifts) > 0.1) <= 0.03


@pytest.mark.parametrize(
    ("column", "change"),
    [
        (0, lambda values: values + 1),
        (0, lambda values: values * np.nan),
        (1, lambda values: 1 - values),
        (1, lambda values: values + 5),
        (2, lambda values: values * 0 - 1),
    ],
)
def test_only_the_changed_column_drifts(column, change):
    reference, batch = fit_reference(3000), make_rows(1000, 1)
    batch[:, column] = change(batch[:, column])
    drift = reference.compute_drift(reference.count_bins(batch))
    assert np.flatnonzero(drift > 0.25).tolist() == [column]


def test_bin_counts_add_across_batches():
    reference, batch = fit_reference(300), make_rows(100, 1)
    assert np.array_equal(
        reference.count_bins(batch[:37]) + reference.count_bins(batch[37:]),
        reference.count_bins(batch),
    )
