from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from synthetic_datasets import make_blobs

from rarefit.engine.methods.spec import parse_method


@pytest.mark.parametrize("counts", [(3000, 100), (100, 3000), (3000, 100, 500)])
def test_subsets_are_balanced_and_get_harder(counts):
    dataset, spec, subsets = make_blobs(counts), parse_method("self-paced,members=20"), []

    def record_and_fit(subset, seed, **options):
        subsets.append(subset)
        return spec.learner.fit(subset, seed)

    learner = replace(spec.learner, function=record_and_fit, fits_batches=False)
    predictor = replace(spec, learner=learner).fit(dataset, 0).predictor
    assert [subset.class_counts.tolist() for subset in subsets] == [[100] * len(counts)] * 20
    majority_class = np.argmax(counts)
    first_hardness, last_hardness = (
        1 - predictor.predict_proba(subset.x)[subset.y == majority_class, majority_class].mean()
        for subset in subsets[::19]
    )
    assert last_hardness > first_hardness + 0.1


def test_average_precision_beats_random_subsets_at_extreme_imbalance():
    dataset, test = make_blobs((20_000, 100), gap=3), make_blobs((40_000, 200), gap=3, seed=1)
    self_paced_ap, random_ap = (
        average_precision_score(
            test.y, parse_method(method).fit(dataset, 0).predictor.predict_proba(test.x)[:, 1]
        )
        for method in ("self-paced", "rdpvr,subsets=50")
    )
    assert self_paced_ap > random_ap + 0.1
