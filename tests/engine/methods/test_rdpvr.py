import re

import numpy as np
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn.metrics import roc_auc_score
from synthetic_datasets import format_csv, make_blobs

from rarefit.engine.methods.spec import parse_method
from rarefit.training.fitting import fit_pipeline


@pytest.mark.parametrize("learner", ["cart", "svm", "nb", "knn"])
def test_score_is_vote_fraction_and_ties_go_to_minority(learner):
    dataset = make_blobs((600, 20), gap=1)
    predictor = fit_pipeline(parse_method(f"rdpvr:{learner},subsets=4"), dataset, 0).pipeline
    scores = predictor.predict_proba(dataset.x.raw)
    assert set(scores[:, 1]) == {0, 0.25, 0.5, 0.75, 1}
    assert (predictor.predict_classes(scores) == (scores[:, 1] >= 0.5)).all()


def test_mean_vote_averages_probabilities():
    dataset = make_blobs((600, 20), gap=1)
    predictor = parse_method("rdpvr:nb,subsets=4,vote=mean").fit(dataset, 0).predictor
    assert len(set(predictor.predict_proba(dataset.x)[:, 1])) > 500


def test_auc_matches_balanced_bagging():
    dataset, test = make_blobs((2000, 100), gap=1.5), make_blobs((4000, 400), gap=1.5, seed=1)
    reference = BalancedBaggingClassifier(n_estimators=150, bootstrap=False, random_state=0)
    reference_scores = reference.fit(dataset.x.raw, dataset.y).predict_proba(test.x.raw)[:, 1]
    predictor = parse_method("rdpvr,subsets=150").fit(dataset, 0).predictor
    scores = predictor.predict_proba(dataset.x.with_values(test.x.raw))[:, 1]
    assert roc_auc_score(test.y, scores) == pytest.approx(
        roc_auc_score(test.y, reference_scores), abs=0.01
    )


def test_balanced_classes_get_one_member():
    assert parse_method("rdpvr").fit(make_blobs((50, 50)), 0).member_count == 1


def test_auto_subsets_converge_sooner_on_easy_data_without_changing_scores():
    hard, easy = make_blobs((2000, 60), gap=1), make_blobs((2000, 60), gap=12)
    converged = parse_method("rdpvr,subsets=auto").fit(hard, 0)
    assert (
        parse_method("rdpvr,subsets=auto").fit(easy, 0).member_count < converged.member_count < 1000
    )
    full = parse_method("rdpvr,subsets=2000").fit(hard, 0)
    differences = converged.predictor.predict_proba(hard.x) - full.predictor.predict_proba(hard.x)
    assert np.abs(differences).mean() < 0.03


@pytest.mark.parametrize("method", ["rdpvr", "rdpvr,subsets=auto", "bagging,members=400"])
def test_memory_error_suggests_sufficient_budget(cli, tmp_path, method):
    csv_text = format_csv(make_blobs((1100, 1000), gap=0.5))
    arguments = "train", "-m", method, "-o", tmp_path / "m", "--memory"
    result = cli(*arguments, "2MB", stdin=csv_text)
    assert result.status == 1 and "the --memory budget of 2 MB" in result.err
    assert not (tmp_path / "m").exists()
    if "auto" not in method:  # subsets=auto cannot predict its final member count
        suggested_megabytes = re.search(r"Pass --memory (\d+)MB", result.err)[1]
        assert cli(*arguments, f"{suggested_megabytes}MB", stdin=csv_text).status == 0
        assert 2 * (tmp_path / "m").stat().st_size < int(suggested_megabytes) * 1e6
