import math
from dataclasses import replace

import numpy as np
import pytest
from imblearn.ensemble import EasyEnsembleClassifier, RUSBoostClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from synthetic_datasets import make_blobs, make_mixed_dataset

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.trees import TreeEnsemblePredictor
from rarefit.engine.predictors.vote_margin import VoteMarginPredictor, average_margins
from rarefit.preprocessing.dataset import Dataset

BOOSTERS = "adaboost", "rusboost", "smoteboost", "rareboost", "gmboost", "niboost"
STUMP = DecisionTreeClassifier(max_depth=1)
# The only stump has tn = 6, tp = 3, fp = 2 and fn = 1.
WORKED_EXAMPLE = Dataset.from_arrays(
    np.repeat([[0.0], [1.0]], [7, 5], axis=0), np.repeat([0, 1, 0, 1], [6, 1, 2, 3])
)


def fit_method(method, dataset):
    return parse_method(method).fit(dataset, 0).predictor


def record_training_sets(method, dataset):
    """Return the dataset that each member of `method` is trained on."""
    spec, subsets = parse_method(method), []

    def record_and_fit(subset, seed, **options):
        subsets.append(replace(subset, weights=subset.weights.copy()))
        return spec.learner.fit(subset, seed)

    replace(spec, learner=replace(spec.learner, function=record_and_fit, fits_batches=False)).fit(
        dataset, 0
    )
    return subsets


@pytest.mark.parametrize("is_weighted", [False, True])
def test_adaboost_matches_scikit_learn(is_weighted):
    dataset = make_blobs((300, 80), gap=1)
    dataset = dataset.scale_weights(np.linspace(1, 9, len(dataset))) if is_weighted else dataset
    reference = AdaBoostClassifier(STUMP, n_estimators=20).fit(
        dataset.x.raw, dataset.y, dataset.weights
    )
    expected = reference.decision_function(dataset.x.raw) * reference.estimator_weights_.sum() / 4
    assert fit_method("adaboost,rounds=20,depth=1", dataset).predict_margins(
        dataset.x
    ) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "odds"),
    [("adaboost", (3, 3)), ("gmboost", (3, 3)), ("rareboost", (6.5 / 1.5, 3.5 / 2.5))],
)
def test_first_round_matches_worked_example(method, odds):
    margins = fit_method(f"{method},rounds=1", WORKED_EXAMPLE).predict_margins(WORKED_EXAMPLE.x)
    assert margins[[0, -1]] == pytest.approx([-math.log(odds[0]) / 2, math.log(odds[1]) / 2])


def test_gmboost_clips_zero_error_to_half_a_row():
    dataset = WORKED_EXAMPLE.take(np.arange(12) != 6)
    error = math.sqrt(0.5 / 3 * 2 / 8)
    margin = fit_method("gmboost,rounds=1", dataset).predict_margins(dataset.x)[-1]
    assert margin == pytest.approx(math.log((1 - error) / error) / 2)


def test_rareboost_weights_positive_and_negative_votes_separately():
    weights = record_training_sets("rareboost,rounds=2", WORKED_EXAMPLE)[1].weights[[0, 6, 7, 9]]
    assert (weights[1] / weights[0], weights[2] / weights[3]) == pytest.approx((6.5 / 1.5, 1.4))


def test_rareboost_continues_after_all_negative_member():
    dataset = make_blobs((2000, 20), gap=1)
    one_round, ten_rounds = (
        fit_method(f"rareboost,depth=1,leaf=99,rounds={n}", dataset) for n in (1, 10)
    )
    assert np.ptp(one_round.predict_margins(dataset.x)) == 0
    assert roc_auc_score(dataset.y, ten_rounds.predict_margins(dataset.x)) > 0.8


@pytest.mark.parametrize(
    ("method", "counts"),
    [("rusboost", [40, 40]), ("smoteboost", [200, 140]), ("niboost", [200, 200])],
)
def test_each_round_draws_new_rows(method, counts):
    first, second = record_training_sets(f"{method},rounds=2", make_blobs(gap=1))
    assert first.class_counts.tolist() == second.class_counts.tolist() == counts
    assert not np.array_equal(first.x.raw, second.x.raw)
    assert first.weights == pytest.approx(1) and np.ptp(second.weights) > 0
    if method != "rusboost":
        assert second.weights[240:] == pytest.approx(1)
        assert second.weights[:240].mean() == pytest.approx(1)


@pytest.mark.parametrize("method", BOOSTERS)
def test_perfect_round_stops_boosting(method):
    dataset = make_blobs(gap=30)
    model = fit_method(method, dataset)
    assert len(model.vote.roots) == 1
    assert np.array_equal(model.predict_margins(dataset.x) > 0, dataset.y)


@pytest.mark.parametrize("method", BOOSTERS)
def test_falls_back_to_one_model_if_all_rounds_are_discarded(method, caplog):
    dataset = Dataset.from_arrays(np.ones((20, 1)), np.arange(20) % 2)
    predictor = fit_method(f"{method},synthetic=1" if method == "smoteboost" else method, dataset)
    assert predictor.predict_proba(dataset.x) == pytest.approx(0.5)
    assert "No round of boosting" in caplog.text


@pytest.mark.parametrize("learner", ["cart", "c45", "nb", "lda"])
def test_average_margins_equals_mean_of_models(learner):
    dataset = make_mixed_dataset(gap=1)
    models = [fit_method(f"rusboost:{learner},rounds={rounds}", dataset) for rounds in (2, 5)]
    averaged = average_margins(models)
    assert isinstance(averaged, VoteMarginPredictor)
    assert isinstance(averaged.vote, TreeEnsemblePredictor) == (learner == "cart")
    expected = np.mean([model.predict_margins(dataset.x) for model in models], axis=0)
    assert averaged.predict_margins(dataset.x) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("rusboost", RUSBoostClassifier(STUMP, random_state=0)),
        ("easy-ensemble", EasyEnsembleClassifier(10, AdaBoostClassifier(STUMP, n_estimators=10))),
    ],
)
def test_auc_matches_imbalanced_learn(method, reference):
    dataset, test = make_blobs((1500, 150), gap=1.5), make_blobs((3000, 600), gap=1.5, seed=1)
    reference_scores = (
        reference.set_params(random_state=0).fit(dataset.x.raw, dataset.y).predict_proba(test.x.raw)
    )
    scores = fit_method(f"{method},depth=1", dataset).predict_proba(
        dataset.x.with_values(test.x.raw)
    )
    assert (
        roc_auc_score(test.y, scores[:, 1]) > roc_auc_score(test.y, reference_scores[:, 1]) - 0.01
    )


@pytest.mark.parametrize("minority_class", [0, 1])
def test_cascade_keeps_hardest_majority_rows(minority_class):
    dataset = make_blobs((2700, 100), gap=2)
    dataset = replace(dataset, y=dataset.y if minority_class else 1 - dataset.y)
    stages = record_training_sets("balance-cascade,rounds=1", dataset)
    assert [stage.class_counts.tolist() for stage in stages] == [[100, 100]] * 4
    majority_means = [stage.x.raw[stage.y != minority_class, 1].mean() for stage in stages]
    assert majority_means[0] < 0.3 < 1 < majority_means[-1]


@pytest.mark.parametrize("method", [*BOOSTERS, "easy-ensemble", "balance-cascade"])
@pytest.mark.parametrize("counts", [(30, 1), (1, 30), (1, 1), (30, 0)])
def test_tiny_classes_and_zero_weights(method, counts):
    dataset = make_mixed_dataset(counts)
    for variant in dataset, dataset.scale_weights((np.arange(len(dataset)) % 8 == 1) * 1.0):
        assert fit_method(method, variant).predict_proba(dataset.x).sum(axis=1) == pytest.approx(1)
