import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, BorderlineSMOTE
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from rarefit.engine.samplers import oversampler_base
from rarefit.engine.samplers.nksmote import build_nksmote_pairing
from rarefit.errors import DataError
from rarefit.preprocessing.dataset import Dataset


def find_reference_neighbors(points, queries, k):
    """Return the k nearest `points` to each of `queries`, excluding the query itself."""
    return NearestNeighbors(n_neighbors=k + 1).fit(points).kneighbors(queries)[1][:, 1:]


def recover_steps(seeds, synthetic, partners):
    """Solve `synthetic = seed + step * (partner - seed)` per row; NaN if no partner is collinear.

    `partners` has shape (rows, candidates, features).
    """
    directions = partners - seeds[:, None]
    steps = ((synthetic - seeds)[:, None] * directions).sum(2) / (directions**2).sum(2)
    residuals = np.abs(seeds[:, None] + steps[..., None] * directions - synthetic[:, None]).max(2)
    best_steps = steps[np.arange(len(synthetic)), residuals.argmin(1)]
    return np.where(residuals.min(1) < 1e-9, best_steps, np.nan)


def recover_smote_steps(dataset, source_indices, synthetic):
    """Recover the steps toward the five nearest positives of each source row."""
    positives, seeds = dataset.x.raw[dataset.y == 1], dataset.x.raw[source_indices]
    return recover_steps(seeds, synthetic, positives[find_reference_neighbors(positives, seeds, 5)])


def count_rows_per_seed(reference, dataset):
    """Count the `reference` sampler's rows per positive. Either end of a segment may count."""
    synthetic = reference.fit_resample(dataset.x.raw, dataset.y)[0][len(dataset) :]
    return np.array(
        [
            (recover_smote_steps(dataset, [row] * len(synthetic), synthetic) < 1).sum()
            for row in np.flatnonzero(dataset.y)
        ]
    )


def test_smote_interpolates_uniformly_toward_five_nearest_positives(build_plan, dataset):
    plan = build_plan("smote", dataset)
    steps = recover_smote_steps(dataset, plan.source_indices, plan.values)
    assert ((steps >= 0) & (steps < 1)).all()
    assert abs(steps.mean() - 0.5) < 0.06
    rows_per_seed = np.bincount(plan.source_indices, minlength=len(dataset))[dataset.y == 1]
    assert set(rows_per_seed) == {7, 8}


def test_borderline_seeds_equal_imblearn_danger_set(build_plan, dataset):
    reference = BorderlineSMOTE(random_state=0)
    reference.fit_resample(dataset.x.raw, dataset.y)
    seeds = set(build_plan("borderline-smote", dataset).source_indices)
    assert seeds == set(reference.in_danger_indices[1])
    assert len(seeds) < 44


def test_borderline_variant_2_steps_at_most_halfway_to_a_negative(build_plan, dataset):
    plan, x = build_plan("borderline-smote,variant=2", dataset), dataset.x.raw
    toward_negative = np.isnan(recover_smote_steps(dataset, plan.source_indices, plan.values))
    seeds, negatives = x[plan.source_indices[toward_negative]], x[dataset.y == 0]
    partners = np.tile(negatives, (len(seeds), 1, 1))
    assert toward_negative.any()
    assert (recover_steps(seeds, plan.values[toward_negative], partners) < 0.5).all()


def test_adasyn_weights_seeds_by_negative_neighbors(build_plan, dataset):
    x, y = dataset.x.raw, dataset.y
    hardness = (y[find_reference_neighbors(x, x[y == 1], 5)] == 0).sum(1)
    source_indices = build_plan("adasyn", dataset).source_indices
    rows_per_seed = np.bincount(source_indices, minlength=len(y))[y == 1]
    assert np.abs(rows_per_seed - hardness / hardness.sum() * 312).max() < 1
    assert (count_rows_per_seed(ADASYN(random_state=0), dataset) >= rows_per_seed - 1).all()


def test_svm_smote_extrapolates_from_safe_support_vectors(build_plan, dataset):
    x, y, plan = dataset.x.raw, dataset.y, build_plan("svm-smote", dataset)
    negative_counts = (y[find_reference_neighbors(x, x, 10)] == 0).sum(1)
    expected = {row for row in SVC().fit(x, y).support_ if y[row] and negative_counts[row] < 10}
    assert len(expected ^ set(plan.source_indices)) <= 2
    steps = recover_smote_steps(dataset, plan.source_indices, plan.values)
    is_safe = negative_counts[plan.source_indices] < 5
    assert (steps[~is_safe] >= 0).all()
    assert -0.5 <= np.nanmin(steps[is_safe]) <= np.nanmax(steps[is_safe]) <= 0


def test_nksmote_pairing_matches_worked_example():
    dataset = Dataset.from_arrays(np.array([[0.0, 1, 2.1, 3, 9, 10, 11]]).T, [1, 1, 1, 0, 0, 1, 0])
    pairs = build_nksmote_pairing(dataset, 1, k=2)
    assert pairs.partners.tolist()[:3] == [[1, 2], [0, 2], [3, 1]]
    assert pairs.weights.tolist() == [1, 1, 2, 0]
    assert pairs.max_steps[2].tolist() == [0.5, 1]


def test_nksmote_polynomial_neighbors_match_gram_matrix(dataset):
    x = dataset.x.scaled
    gram = (x @ x.T / 3 + 1) ** 2
    distances = gram.diagonal()[:, None] - 2 * gram + gram.diagonal()
    np.fill_diagonal(distances, np.inf)
    expected = distances[dataset.y == 1].argsort(1)[:, :5]
    assert np.array_equal(build_nksmote_pairing(dataset, 1, kernel="poly").partners, expected)


def test_smotefuna_rows_are_in_bounding_box_and_nearest_to_a_positive(build_plan, dataset):
    x, y, plan = dataset.x.raw, dataset.y, build_plan("smotefuna", dataset)
    assert len(plan.values) == 312
    assert y[np.abs(plan.values[:, None] - x).sum(2).argmin(1)].all()
    seeds, positives = x[plan.source_indices], x[y == 1]
    furthest = positives[np.abs(seeds[:, None] - positives).sum(2).argmax(1)]
    assert ((plan.values - seeds) * (plan.values - furthest) <= 0).all()


def test_smotefuna_stops_at_the_candidate_limit(build_plan, caplog):
    x = np.r_[0, 1e6, np.arange(1, 300), 1e6 - 1][:, None]
    dataset = Dataset.from_arrays(x, np.arange(302) < 2)
    assert len(build_plan("smotefuna", dataset).source_indices) < 298
    assert "generated only" in caplog.text


def test_rcsmote_skips_noise_and_prefers_borderline_seeds(build_plan, dataset):
    x, y = dataset.x.raw, dataset.y
    negative_counts = (y[find_reference_neighbors(x, x[y == 1], 3)] == 0).sum(1)
    plan = build_plan("rcsmote,ratio=0.2", dataset)
    assert len(plan.source_indices) == 27 <= 5 * (negative_counts == 2).sum()
    assert set(plan.source_indices) <= set(np.flatnonzero(y)[negative_counts == 2])
    assert (plan.values <= x[y == 1][negative_counts < 3].max(0)).all()


@pytest.mark.parametrize("method", ["svm-smote", "nksmote", "rcsmote", "borderline-smote"])
def test_variant_falls_back_to_smote_if_all_positives_are_noise(build_plan, caplog, method):
    dataset = Dataset.from_arrays(np.arange(200.0)[:, None], np.arange(200) % 25 == 12)
    assert build_plan(method, dataset).apply_to_dataset(dataset).class_counts.tolist() == [192, 192]
    assert "falls back to plain SMOTE" in caplog.text


def test_single_positive_is_duplicated(build_plan, caplog):
    plan = build_plan("smote", Dataset.from_arrays(np.arange(5.0)[:, None], [0, 0, 1, 0, 0]))
    assert plan.source_indices.tolist() == [2, 2, 2]
    assert not plan.is_synthetic.any()
    assert "duplicates the only row" in caplog.text


def test_insufficient_memory_raises_data_error(build_plan, monkeypatch):
    monkeypatch.setattr(oversampler_base, "get_available_memory", lambda: 1000)
    with pytest.raises(DataError, match="would add 499,990 rows"):
        build_plan("smote", Dataset.from_arrays(np.zeros((500_000, 1)), np.arange(500_000) < 5))


def test_apportion_counts_is_exact_and_skips_zero_weights():
    for total in range(50):
        rng = np.random.default_rng(total)
        weights = np.r_[0, rng.random(6), 0]
        counts = np.bincount(oversampler_base.apportion_counts(weights, total, rng), minlength=8)
        assert counts.sum() == total
        assert counts[0] == counts[-1] == 0
        assert np.abs(counts - weights / weights.sum() * total).max() < 1
