"""`compute_contributions` gives the numbers behind the reasons."""

import re

import numpy as np
import pytest
from synthetic_datasets import make_blobs
from synthetic_payments import make_payments

import rarefit


def parse_reasons(reasons):
    """Yield the row label, the column name and the effect of each reason."""
    for (row, _), reason in reasons.stack().items():
        if match := re.fullmatch(r"(\w+) .* \((.+)\)", reason):
            yield row, match[1], float(match[2])


def test_contribution_is_the_mean_change_from_typical_values(tmp_path):
    rows = make_payments(400, 0).set_axis(range(800, 0, -2))
    labels = rows.pop("fraud").map({"yes": "fraud", "no": "genuine"})
    classifier = rarefit.Classifier("logistic").fit(rows, labels)
    classifier.save(tmp_path / "model")
    model = rarefit.load(tmp_path / "model")
    contributions = classifier.compute_contributions(rows)
    assert contributions.equals(model.compute_contributions(rows))
    assert contributions.index.equals(rows.index) and contributions.columns.equals(rows.columns)
    assert not contributions["payment_id"].any()
    typical_values = np.sort(rows["signal"])[[50, 150, 250, 350]]
    scores = [model.positive_score(rows.assign(signal=value)) for value in typical_values]
    expected = model.positive_score(rows) - np.mean(scores, axis=0)
    np.testing.assert_allclose(contributions["signal"], expected, atol=1e-12)
    reasons = list(parse_reasons(model.explain(rows[:50])))
    assert len(reasons) > 50
    for row, name, effect in reasons:
        assert contributions.loc[row, name] == pytest.approx(effect, rel=0.05)
    assert model.compute_contributions(rows[:0]).shape == (0, 5)


def test_multiclass_contributions_of_an_array_equal_the_reasons():
    blobs = make_blobs((60, 30, 20))
    classifier = rarefit.Classifier("logistic").fit(blobs.x.raw, blobs.y)
    contributions = classifier.compute_contributions(blobs.x.raw)
    reasons = list(parse_reasons(classifier.explain(blobs.x.raw)))
    assert len(reasons) > 110
    for row, name, effect in reasons:
        assert contributions.loc[row, name] == pytest.approx(effect, rel=0.05)
