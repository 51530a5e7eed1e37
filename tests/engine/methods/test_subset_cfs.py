from dataclasses import replace

import numpy as np
import pytest
from synthetic_datasets import make_blobs, make_mixed_dataset

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.predictors.base import PredictorShape, VotingPredictor
from rarefit.errors import BundleError


@pytest.mark.parametrize("learner", ["c45", "cart", "nb"])
def test_members_use_only_selected_features(learner):
    dataset = make_mixed_dataset((430, 80), gap=3)
    result = parse_method(f"subset-cfs:{learner}").fit(dataset, 0)
    assert (
        isinstance(result.predictor, VotingPredictor)
        and result.member_count == len(result.predictor.members) == 5
    )
    assert result.selection_rates[[1, 5]].tolist() == [1, 0]
    result.predictor.validate(PredictorShape(dataset.x.cardinalities, dataset.x.encoder.width, 2))
    scores = result.predictor.predict_proba(dataset.x)
    assert scores == pytest.approx(
        np.mean([member.predict_proba(dataset.x) for member in result.predictor.members], 0)
    )
    assert (scores.argmax(axis=1) == dataset.y).mean() > 0.85
    masked = dataset.x.with_values(np.where(result.selection_rates > 0, dataset.x.raw, 1.0))
    assert np.array_equal(result.predictor.predict_proba(masked), scores)


def test_single_subset_gives_voting_predictor():
    assert len(parse_method("subset-cfs").fit(make_blobs((50, 40)), 0).predictor.members) == 1


def test_default_subset_count_is_capped():
    dataset = make_blobs((2400, 2), columns=2)
    assert parse_method("subset-cfs").fit(dataset, 0).member_count == 1000
    assert parse_method("subset-cfs,subsets=1001").fit(dataset, 0).member_count == 1001


def test_corrupt_feature_indices_fail_validation():
    dataset = make_mixed_dataset()
    member = parse_method("subset-cfs:cart").fit(dataset, 0).predictor.members[0]
    for features in (
        member.feature_indices + 6,
        member.feature_indices[1:],
        np.full_like(member.feature_indices, 4),
    ):
        with pytest.raises(BundleError):
            replace(member, feature_indices=features).validate(
                PredictorShape(dataset.x.cardinalities, dataset.x.encoder.width, 2)
            )
