"""A predictor with derived input features: linear models' margins, counts and pairwise features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from rarefit.arrays import Floats, Ints
from rarefit.data import arrow_arrays
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.engine.predictors.validation import require_indices, require_ndim
from rarefit.preprocessing.count_encoder import CountEncoder
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import Encoder
from rarefit.preprocessing.group_deviations import GroupDeviations
from rarefit.preprocessing.hashing import HashedLinearModel
from rarefit.preprocessing.pairwise import PairwiseFeatures


@dataclass(frozen=True, eq=False)
class StackedPredictor(Predictor):
    """Appends derived features to the input, and passes the result to `member`.

    The member's columns are the raw features, with each text replaced by its log length; then the
    margins of `linear_models`; then the outputs of `transformers`.
    """

    text_columns: Ints  # the free-text features, as columns of the raw matrix
    linear_models: tuple[HashedLinearModel, ...]
    transformers: tuple[CountEncoder | PairwiseFeatures | GroupDeviations, ...]
    encoder: Encoder  # fitted to the member's columns
    member: Predictor

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        raw = np.hstack(
            [
                replace_text_with_length(x, self.text_columns),
                *(model.predict_margins(x) for model in self.linear_models),
                *(transformer.transform(x.raw) for transformer in self.transformers),
            ]
        )
        return self.member.predict_proba(
            FeatureMatrix(raw, self.encoder.cardinalities, self.encoder)
        )

    @property
    def uses_encoder(self) -> bool:
        return self.member.uses_encoder

    def warm_up(self, cardinalities: Ints) -> None:
        self.member.warm_up(self.encoder.cardinalities)

    def get_approximation(self) -> Predictor:
        member = self.member.get_approximation()
        return self if member is self.member else replace(self, member=member)

    def validate(self, shape: PredictorShape) -> None:
        name = "StackedPredictor.text_columns"
        require_ndim(name, self.text_columns, 1)
        require_indices(name, self.text_columns, len(shape.cardinalities))
        derived_count = 0
        for model in self.linear_models:
            model.validate(shape.cardinalities)
            derived_count += len(model.weight_scales)
        for transformer in self.transformers:
            transformer.validate(shape.cardinalities)
            derived_count += transformer.width
        self.encoder.validate(np.append(shape.cardinalities, np.zeros(derived_count, np.int64)))
        self.member.validate(
            PredictorShape(self.encoder.cardinalities, self.encoder.width, shape.class_count)
        )


def replace_text_with_length(x: FeatureMatrix, text_columns: Sequence[int] | Ints) -> Floats:
    """Return `x.raw` with each key into `x.texts` replaced by log(1 + the text's characters)."""
    raw = x.raw.copy() if len(text_columns) else x.raw
    for column in text_columns:
        lengths = pc.utf8_length(x.texts[raw[:, column]])
        raw[:, column] = np.log1p(arrow_arrays.to_numpy(lengths, np.int32))
    return raw
