from dataclasses import replace

import numpy as np
import pytest
from synthetic_datasets import make_blobs

from rarefit.engine.learners.svm import fit_svm


@pytest.mark.parametrize("positive_weight", [1, 5])
def test_margins_are_close_to_libsvm(positive_weight):
    train, test = make_blobs((800, 200), 2, gap=1.5), make_blobs((200, 200), 2, gap=1.5, seed=1)
    train = replace(train, weights=np.where(train.y == 1, positive_weight, 1.0))
    points = train.x.with_values(test.x.raw).scaled
    reduced, exact = (
        fit_svm(train, 0, kernel="rbf", c=1.0, gamma="auto", centers=count) for count in (150, 200)
    )
    assert len(reduced.support_vectors) <= 150 < len(exact.support_vectors)
    errors = reduced.predict_margins(points) - exact.predict_margins(points)
    assert np.abs(errors).mean() < 0.05
