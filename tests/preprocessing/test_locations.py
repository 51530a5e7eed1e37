from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rarefit
from rarefit.data.schema.schema import Field
from rarefit.errors import BundleError
from rarefit.metrics.curves import compute_curve
from rarefit.preprocessing.locations import append_distances

PARIS, LONDON = [48.8566, 2.3522], [51.5074, -0.1278]
NAMES = "lat", "long", "shop_lat", "shop_long"


def fit_distances(names=NAMES, scale=1):
    fields = [Field(name, "numeric", "feature") for name in names]
    return append_distances(None, scale * np.array([PARIS + LONDON]), fields)


@pytest.mark.parametrize(
    ("names", "scale", "has_distance"),
    [
        (("Latitude", "Longitude", "pickup_lat", "pickupLng"), 1, True),
        (("lat", "lon", "pickup_lat", "dropoff_lng"), 1, False),
        (("x1", "y1", "x2", "y2"), 1, False),
        (NAMES, 10, False),
    ],
)
def test_locations_are_detected_by_name_and_range(names, scale, has_distance):
    assert (fit_distances(names, scale) is not None) == has_distance


def test_distance_is_in_kilometers_and_missing_for_an_invalid_coordinate():
    raw = np.array([PARIS + LONDON, PARIS * 2, [*PARIS, 0, np.nan], [*PARIS, 999, 0]])
    features = fit_distances().transform(raw)
    assert np.array_equal(features[:, :4], raw, equal_nan=True)
    assert features[:, 4] == pytest.approx([343.6, 0, np.nan, np.nan], abs=0.1, nan_ok=True)


def test_distance_depends_on_every_coordinate():
    transformer = fit_distances()
    assert all(transformer.get_output_indices(index) == [index, 4] for index in range(4))


def test_input_index_out_of_range_is_rejected():
    transformer = fit_distances()
    identity, distance = transformer.transformers
    damaged = replace(distance, coordinate_indices=np.array([[0, 1, 2, 4]]))
    with pytest.raises(BundleError, match="LocationDistance"):
        replace(transformer, transformers=(identity, damaged)).validate(np.zeros(4, int))


def test_saved_model_learns_from_the_distance(tmp_path):
    points = np.random.default_rng(0).uniform([40, -75] * 2, [41, -74] * 2, (1200, 4))
    frame = pd.DataFrame(points, columns=NAMES)
    offsets = frame.lat - frame.shop_lat, 0.76 * (frame.long - frame.shop_long)
    y = (np.hypot(*offsets) < 0.15).to_numpy(int)
    rarefit.Classifier("none:cart").fit(frame[:400], y[:400]).save(tmp_path / "model.joblib")
    scores = rarefit.load(tmp_path / "model.joblib").positive_score(frame[400:])
    assert compute_curve(y[400:], scores).ap > 0.9
