"""A predictor that was fitted to a subset of the features."""

from dataclasses import dataclass, replace

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.engine.predictors.multiway_tree import MultiwayTreePredictor
from rarefit.engine.predictors.validation import require_indices, require_ndim
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import Encoder


@dataclass(frozen=True, eq=False)
class FeatureSubsetPredictor(Predictor):
    """Passes only the selected raw features to `member`."""

    merge_priority = MergePriority.FEATURE_SUBSET

    member: Predictor
    feature_indices: Ints  # (selected features,): columns of the raw matrix
    encoder: Encoder  # fitted to the selected features only

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        raw = x.raw[:, self.feature_indices]
        return self.member.predict_proba(
            FeatureMatrix(raw, self.encoder.cardinalities, self.encoder)
        )

    def validate(self, shape: PredictorShape) -> None:
        name = "FeatureSubsetPredictor.feature_indices"
        require_ndim(name, self.feature_indices, 1)
        require_indices(name, self.feature_indices, len(shape.cardinalities))
        cardinalities = shape.cardinalities[self.feature_indices]
        self.encoder.validate(cardinalities)
        self.member.validate(PredictorShape(cardinalities, self.encoder.width, shape.class_count))


def expand_to_all_features(
    member: Predictor, feature_indices: Ints, training_x: FeatureMatrix
) -> Predictor:
    """Adapt `member` to input that has all the features.

    `member` was fitted to `training_x`, which has only the features in `feature_indices`.
    """
    if isinstance(member, MultiwayTreePredictor):  # reads raw features, so reindexing is enough
        split_features = np.where(member.branch_counts, feature_indices[member.split_features], -1)
        return replace(member, split_features=split_features)
    return FeatureSubsetPredictor(member, feature_indices, training_x.encoder)
