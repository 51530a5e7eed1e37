"""Distances between locations, such as a customer's address and a merchant's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rarefit.arrays import Bools, Floats, Ints, are_in_range
from rarefit.data.schema.column_names import split_words
from rarefit.data.schema.schema import Field
from rarefit.preprocessing.numeric import build_passthrough
from rarefit.preprocessing.transformer import ColumnTransformer, ColumnwiseTransformer

_LATITUDE_WORDS = frozenset({"lat", "latitude"})
_LONGITUDE_WORDS = frozenset({"lon", "lng", "long", "longitude"})
_MAX_DEGREES = 90, 360  # some sources count longitude from 0 to 360
_MIN_VALID_FRACTION = 0.9  # of the points that have both coordinates
_MAX_LOCATIONS = 4
_EARTH_DIAMETER_KM = 12_742


@dataclass(frozen=True, eq=False)
class LocationDistance(ColumnwiseTransformer):
    """Computes great-circle distances in kilometers. They are NaN for an invalid coordinate."""

    # (outputs, 4): the inputs with the start's latitude and longitude, then with the end's.
    coordinate_indices: Ints

    def transform_into(self, raw: Floats, out: Floats) -> None:
        start, end = (
            np.radians(_mask_invalid(raw[:, indices]))
            for indices in np.split(self.coordinate_indices, 2, axis=1)
        )
        terms = np.sin((end - start) / 2) ** 2
        haversine = terms[..., 0] + np.cos(start[..., 0]) * np.cos(end[..., 0]) * terms[..., 1]
        half_angle = np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))
        out[:, self.output_indices] = _EARTH_DIAMETER_KM * half_angle

    def is_valid(self, cardinalities: Ints) -> bool:
        has_four_inputs = self.coordinate_indices.shape == (len(self.output_indices), 4)
        return has_four_inputs and are_in_range(self.coordinate_indices, len(cardinalities))

    def select_outputs(self, input_index: int) -> Bools:
        return np.any(self.coordinate_indices == input_index, axis=1)

    def get_output_field(self, index: int, input_fields: Sequence[Field]) -> Field:
        names = [input_fields[input_index].name for input_index in self.coordinate_indices[index]]
        name = "distance from {} and {} to {} and {}".format(*names)
        return Field(name, "numeric", "feature", unit="km")


def append_distances(
    transformer: ColumnTransformer | None, raw: Floats, fields: Sequence[Field]
) -> ColumnTransformer | None:
    """Extend `transformer`, for which None is the identity, by a column per pair of locations."""
    pairs = list(combinations(_find_locations(raw, fields), 2))
    if not pairs:
        return transformer
    if transformer is None:
        transformer = ColumnTransformer((build_passthrough(np.arange(len(fields))),), len(fields))
    coordinate_indices, width = np.reshape(pairs, (-1, 4)), transformer.width + len(pairs)
    distances = LocationDistance(
        coordinate_indices[:, 0].copy(), np.arange(transformer.width, width), coordinate_indices
    )
    return ColumnTransformer((*transformer.transformers, distances), width)


def _find_locations(raw: Floats, fields: Sequence[Field]) -> list[tuple[int, int]]:
    """Pair the numeric inputs whose names differ only as `pickup_lat` and `pickup_lng` do."""

    def index_by_other_words(axis_words: frozenset[str]) -> dict[tuple[str, ...], int]:
        return {
            tuple(word for word in words if word not in axis_words): index
            for index, field in enumerate(fields)
            if field.kind == "numeric"
            and not field.aggregate
            and not axis_words.isdisjoint(words := split_words(field.name))
        }

    def has_valid_points(location: tuple[int, int]) -> bool:
        points = raw[:, location]
        valid_count = np.count_nonzero(~np.isnan(_mask_invalid(points)[:, 0]))
        return bool(valid_count > _MIN_VALID_FRACTION * (~np.isnan(points).any(axis=1)).sum())

    latitudes, longitudes = map(index_by_other_words, (_LATITUDE_WORDS, _LONGITUDE_WORDS))
    locations = [(index, longitudes[key]) for key, index in latitudes.items() if key in longitudes]
    return list(filter(has_valid_points, locations))[:_MAX_LOCATIONS]


def _mask_invalid(points: Floats) -> Floats:
    """Return `points` (..., 2) with NaN for both coordinates if one is missing or too large."""
    return np.where((np.abs(points) <= _MAX_DEGREES).all(axis=-1, keepdims=True), points, np.nan)
