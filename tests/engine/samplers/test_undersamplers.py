import numpy as np
import pytest
from imblearn.under_sampling import EditedNearestNeighbours, NearMiss, TomekLinks
from sklearn.svm import SVC

from rarefit.engine.samplers import neighborhood
from rarefit.engine.samplers.obu import compute_fuzzy_memberships
from rarefit.engine.samplers.random import StreamingDraw
from rarefit.preprocessing.dataset import Dataset

REFERENCES = {
    "tomek": TomekLinks(),
    "enn": EditedNearestNeighbours(),
    "enn,k=5": EditedNearestNeighbours(n_neighbors=5),
    "near-miss": NearMiss(),
    "near-miss,version=2": NearMiss(version=2),
    "near-miss,version=3": NearMiss(version=3),
}


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("method", REFERENCES)
def test_kept_rows_equal_imblearn(build_plan, dataset, method, class_count):
    x, y, reference = dataset.x.raw, dataset.y.copy(), REFERENCES[method]
    if class_count == 3:
        y[(y == 0) & (x[:, 0] < -0.5)] = 2
    reference.fit_resample(x, y)
    kept_indices = build_plan(method, Dataset.from_arrays(x, y)).kept_indices
    assert kept_indices.tolist() == sorted(reference.sample_indices_)
    assert len(kept_indices) < 400


def test_enn_with_majority_vote_equals_imblearn(build_plan, dataset):
    reference = EditedNearestNeighbours(kind_sel="mode")
    reference.fit_resample(dataset.x.raw, dataset.y)
    kept_indices = build_plan("enn,agree=most", dataset).kept_indices
    assert kept_indices.tolist() == sorted(reference.sample_indices_)


@pytest.mark.parametrize(
    ("name", "reference_class"), [("enn", EditedNearestNeighbours), ("tomek", TomekLinks)]
)
def test_both_classes_are_cleaned_after_smote(build_plan, dataset, name, reference_class):
    oversampled = build_plan("smote", dataset).apply_to_dataset(dataset)
    reference = reference_class(sampling_strategy="all")
    _, expected_y = reference.fit_resample(oversampled.x.raw, oversampled.y)
    counts = build_plan(f"smote+{name}", dataset).apply_to_dataset(dataset).class_counts
    assert counts.tolist() == np.bincount(expected_y).tolist()
    assert (counts < 356).all()


def test_duplicate_with_another_label_is_a_tomek_link(build_plan):
    dataset = Dataset.from_arrays(np.array([[0.0, 0, 5, 6, 7]]).T, [0, 1, 0, 0, 0])
    assert build_plan("tomek", dataset).kept_indices.tolist() == [1, 2, 3, 4]


def test_cleaner_keeps_furthest_negatives_instead_of_emptying_the_class(build_plan, caplog):
    dataset = Dataset.from_arrays(np.arange(8.0)[:, None], [0, 0, 0, 1, 1, 0, 0, 0])
    assert build_plan("nb-basic,k=7", dataset).kept_indices.tolist() == [0, 3, 4, 7]
    assert "would leave 0 of a class's 6 rows" in caplog.text


@pytest.mark.parametrize("rule", ["basic", "tomek", "comm", "rec"])
def test_neighborhood_rule_matches_adjacency_matrix(build_plan, dataset, rule, monkeypatch):
    monkeypatch.setattr(neighborhood, "_BLOCK_ENTRIES", 500)
    x, is_positive = dataset.x.raw, dataset.y == 1
    k = int(400**0.5 + (356 / 44) ** 0.5)
    adjacency = ((x[:, None] - x) ** 2).sum(2).argsort(1).argsort(1) <= k
    np.fill_diagonal(adjacency, False)
    is_common = ~is_positive & (adjacency[is_positive].sum(0) >= 2)
    is_selected = {
        "basic": adjacency[:, is_positive].any(1),
        "tomek": (adjacency & adjacency.T)[:, is_positive].any(1),
        "comm": is_common,
        "rec": is_common | (adjacency[is_common].sum(0) >= 2),
    }[rule]
    expected = np.flatnonzero(is_positive | ~is_selected)
    assert np.array_equal(build_plan(f"nb-{rule}", dataset).kept_indices, expected)


def test_obu_removes_negatives_in_the_positive_cluster(build_plan):
    x = np.random.default_rng(0).normal(size=(100, 2)) + 20 * (np.arange(100) < 40)[:, None]
    for seed in range(4):
        plan = build_plan("obu", Dataset.from_arrays(x, np.arange(100) < 10), seed)
        assert plan.kept_indices.tolist() == [*range(10), *range(40, 100)]


def test_fuzzy_memberships_are_a_fixed_point(dataset):
    x = dataset.x.scaled
    membership = compute_fuzzy_memberships(x, 0)
    centers = (np.average(x, 0, weights**2) for weights in (membership, 1 - membership))
    to_first, to_second = (((x - center) ** 2).sum(1) for center in centers)
    assert np.allclose(membership, to_second / (to_first + to_second), atol=1e-3)
    assert np.ptp(membership) > 0.5


def test_kmeans_under_gives_unscaled_means_or_nearest_rows(build_plan):
    x = np.array([[1.0, 2, 6, 1001, 1002, 1006, 500, 501]]).T
    y = np.arange(8) > 5
    plan = build_plan("kmeans-under", Dataset.from_arrays(x, y))
    assert plan.kept_indices.tolist() == [6, 7]
    assert np.allclose(np.sort(plan.values[:, 0]), [3, 1003])
    with_category = Dataset.from_arrays(np.hstack([x, 0 * x]), y, [0, 1])
    assert build_plan("kmeans-under", with_category).kept_indices.tolist() == [1, 4, 6, 7]


@pytest.mark.parametrize("target_counts", [[300, 300], [30_000, 30_000]])
def test_streaming_draw_is_exact_uniform_and_independent_of_batching(target_counts):
    y = (np.arange(30_300) % 101 == 0).astype(int)
    class_counts = np.bincount(y)
    repeat_counts = StreamingDraw(class_counts, np.array(target_counts), 3).draw_counts(y)
    draw = StreamingDraw(class_counts, np.array(target_counts), 3)
    batched_counts = np.concatenate([draw.draw_counts(batch) for batch in np.split(y, 30)])
    assert np.array_equal(repeat_counts, batched_counts)
    assert np.bincount(y, repeat_counts).tolist() == target_counts
    assert np.ptp(repeat_counts.reshape(3, -1).sum(1)) < 0.08 * repeat_counts.sum()


def test_hybrid_svm_balances_with_negatives_nearest_the_hyperplane(build_plan, dataset):
    x, y = dataset.x.raw, dataset.y
    distances = np.abs(SVC(gamma=1 / 3, class_weight="balanced").fit(x, y).decision_function(x))
    nearest_negatives = set(np.flatnonzero(y == 0)[distances[y == 0].argsort()[:178]])
    positives = set(np.flatnonzero(y))
    one_part, five_parts = (build_plan(f"hybrid-svm,parts={parts}", dataset) for parts in (1, 5))
    assert set(one_part.kept_indices) == nearest_negatives | positives
    assert positives < set(five_parts.kept_indices) < set(one_part.kept_indices)
    assert five_parts.apply_to_dataset(dataset).class_counts.tolist() == [36 + 4 * 18] * 2
