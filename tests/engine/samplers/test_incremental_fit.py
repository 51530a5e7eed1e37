import numpy as np
import pytest

from rarefit.engine.methods.spec import parse_method
from rarefit.engine.samplers import incremental_fit
from rarefit.engine.voters.votes import argmax_with_tie_break
from rarefit.preprocessing.dataset import Dataset


@pytest.mark.parametrize(
    ("method", "cardinality", "class_count"),
    [
        ("knn", 0, 2),
        ("knn,neighbours=4", 3, 3),
        ("lda", 0, 2),
        ("lda", 3, 3),
        ("svm", 0, 2),
        ("svm,kernel=linear", 3, 2),
    ],
)
def test_update_predicts_the_same_as_refit(dataset, method, cardinality, class_count, monkeypatch):
    # Short neighbor lists exercise the fallback search.
    monkeypatch.setattr(incremental_fit, "_EXTRA_NEIGHBORS", 2)
    rng, learner = np.random.default_rng(0), parse_method(method).learner
    x, y = dataset.x.raw.copy(), dataset.y.copy()
    if class_count == 3:
        y[(y == 0) & (x[:, 0] < -1)] = 2
    if cardinality:
        x[:, 2] = rng.integers(cardinality, size=400)
    dataset = Dataset.from_arrays(x, y, [0, 0, cardinality])
    training, validation = dataset.take(np.arange(200)), dataset.x.take(np.arange(200, 400))
    incremental = incremental_fit.build_incremental_fit(training, validation, learner, 0)
    keep_mask = np.ones(200, bool)
    state, distinct_predictions, mismatch_count = incremental.fit(keep_mask), set(), 0
    for step in range(60):
        flipped = np.unique(rng.choice(np.flatnonzero(training.y != 1), 1 + step % 3 * 6))
        new_mask = keep_mask ^ np.isin(np.arange(200), flipped)
        new_state = incremental.update_fit(state, new_mask, flipped)
        refitted = learner.fit(training.take(np.flatnonzero(new_mask)), 0)
        expected = argmax_with_tie_break(
            refitted.predict_proba(validation), training.classes_by_rarity
        )
        mismatch_count += (new_state[0] != expected).sum()
        distinct_predictions.add(new_state[0].tobytes())
        if step % 4:  # every fourth update is rejected
            state, keep_mask = new_state, new_mask
    # libsvm stops within a tolerance, so two fits can differ on a row at the boundary.
    assert mismatch_count <= (3 if learner.name == "svm" else 0)
    assert len(distinct_predictions) > 3
