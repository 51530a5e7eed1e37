"""Hardness of the minority class, by the example types of Napierala and Stefanowski (2016).

A row is safe if four or five of its five nearest neighbors are of its class, borderline if two
or three are, rare if one is, and an outlier if none is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.neighbors.search import find_nearest
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import MAX_ONE_HOT_COLUMNS
from rarefit.workflows.inspect.sample import InspectionSample

_NEIGHBOR_COUNT = 5
_MAX_QUERY_ROWS = 500
_MAX_REFERENCE_CELLS = 5_000_000  # rows times encoded columns
_MIN_REFERENCE_ROWS = 100  # however many cells they have
# The numbers of same-class neighbors that define each example type.
_EXAMPLE_TYPES = {"safe": (4, 5), "borderline": (2, 3), "rare": (1,), "outlier": (0,)}


@dataclass(frozen=True)
class Hardness:
    label: str
    fractions: dict[str, float]  # of the query rows, by example type
    query_count: int  # rows of the class whose type was determined
    reference_count: int  # rows that were searched for neighbors

    def to_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "shares": self.fractions,
            "judged": self.query_count,
            "among": self.reference_count,
        }


def measure_hardness(sample: InspectionSample, seed: int) -> Hardness | None:
    """Measure the hardness of the positive class or, with more than two classes, of the rarest.

    Return None if there are no features, fewer than two classes, or too few rows for neighbors.
    """
    schema, class_counts = sample.schema, sample.class_counts
    if len(class_counts) < 2 or class_counts.sum() <= _NEIGHBOR_COUNT or not schema.features:
        return None
    minority_class = 1 if len(class_counts) == 2 else int(class_counts.argmin())
    rng = np.random.default_rng(seed)

    def subsample_rows(rows: Ints, count: int) -> Ints:
        return rows if count >= len(rows) else rng.choice(rows, count, replace=False)

    def get_features(rows: Ints) -> Floats:
        return np.array([values[rows] for values in sample.feature_values]).T

    # One sampling rate for all classes: a higher rate would make a class's rows look safer.
    encoded_width = np.clip(schema.cardinalities, 1, MAX_ONE_HOT_COLUMNS + 1).sum()
    max_row_count = max(_MAX_REFERENCE_CELLS / encoded_width, _MIN_REFERENCE_ROWS)
    loaded_counts = np.array([len(rows) for rows in sample.rows_by_class])
    sampling_rate = min((loaded_counts / class_counts).min(), max_row_count / class_counts.sum())
    sizes = np.ceil(sampling_rate * class_counts).astype(int)
    class_samples = list(map(subsample_rows, sample.rows_by_class, sizes, strict=True))
    # Shuffle, because distance ties go to the earlier row and files are often sorted by class.
    reference_rows = rng.permutation(np.concatenate(class_samples))
    query_rows = subsample_rows(sample.rows_by_class[minority_class], _MAX_QUERY_ROWS)

    references = FeatureMatrix(get_features(reference_rows), schema.cardinalities)
    queries = references.with_values(get_features(query_rows))
    neighbors = find_nearest(references.scaled, queries.scaled, _NEIGHBOR_COUNT + 1)
    neighbor_rows = reference_rows[neighbors.indices]
    # Drop the query row itself, or the furthest neighbor if the query is not among them.
    self_last = np.argsort(neighbor_rows == query_rows[:, None], axis=1, kind="stable")
    neighbor_rows = np.take_along_axis(neighbor_rows, self_last[:, :_NEIGHBOR_COUNT], axis=1)
    same_class_counts = (sample.y[neighbor_rows] == minority_class).sum(axis=1)
    fractions = {
        example_type: float(np.isin(same_class_counts, counts).mean())
        for example_type, counts in _EXAMPLE_TYPES.items()
    }
    return Hardness(schema.classes[minority_class], fractions, len(query_rows), len(reference_rows))
