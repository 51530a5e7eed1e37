"""The inference pipeline: transformers, a predictor, postprocessors and a decision rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.data.schema.schema import ENTITY_KEY, Field
from rarefit.data.table.text_store import NO_TEXTS, TextStore
from rarefit.engine.predictors.base import Predictor, PredictorShape
from rarefit.errors import check_stored_model
from rarefit.models.postprocessing.calibration import Calibrator
from rarefit.models.postprocessing.decision import DecisionRule
from rarefit.models.postprocessing.entity_effects import EntityEffects
from rarefit.models.row_batch import Predictions, RowBatch
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import Encoder
from rarefit.preprocessing.transformer import ColumnTransformer, get_cardinalities
from rarefit.runtime.parallel import make_slices, thread_map

# A block has 1 to _MAX_BLOCK_MULTIPLE times _BASE_BLOCK_ROWS rows: the fewest that exceed
# _TARGET_BLOCK_CELLS encoded cells.
_BASE_BLOCK_ROWS = 2048
_MAX_BLOCK_MULTIPLE = 8
_TARGET_BLOCK_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class InferencePipeline:
    """The fitted steps from encoded rows to classes. `_score_block` applies them in order."""

    encoder: Encoder
    predictor: Predictor
    decision: DecisionRule
    calibration: Calibrator | None = None
    feature_transformer: ColumnTransformer | None = None  # derives date and location features
    entity_effects: EntityEffects | None = None

    def predict_batch(self, batch: RowBatch) -> Predictions:
        """Score and classify `batch`, which must have `costs` if the decision rule uses them."""
        scores = self.predict_proba(batch.raw, batch.texts)
        return Predictions(scores, self.predict_classes(scores, batch.costs))

    def predict_proba(self, raw: Floats, texts: TextStore = NO_TEXTS) -> Floats:
        """Return scores of shape (rows, classes) for the `raw` and `texts` of a `RowBatch`.

        Rows are scored in blocks, so working memory does not grow with their number.
        """
        if not len(raw):
            return np.empty((0, len(self.decision.tie_order)))
        width = self.encoder.width if self.predictor.uses_encoder else raw.shape[1]
        multiple = _TARGET_BLOCK_CELLS // (_BASE_BLOCK_ROWS * width) + 1
        max_block_rows = _BASE_BLOCK_ROWS * min(_MAX_BLOCK_MULTIPLE, multiple)
        if len(raw) <= max_block_rows:
            return self._score_block(raw, texts)
        # An even number of equal blocks balances the load, and is independent of the thread count.
        block_count = 2 * math.ceil(len(raw) / max_block_rows / 2)
        blocks = make_slices(len(raw), math.ceil(len(raw) / block_count))
        return np.concatenate(thread_map(lambda rows: self._score_block(raw[rows], texts), blocks))

    def predict_classes(self, scores: Floats, row_costs: Floats | None = None) -> Ints:
        """Return the predicted class index of each row of `scores`."""
        return self.decision(scores, row_costs)

    def get_input_fields(self, fields: Sequence[Field]) -> Sequence[Field]:
        """Return the fields that the predictor receives, given the schema's feature `fields`."""
        fields = [field for field in fields if field.kind != ENTITY_KEY]
        return (
            self.feature_transformer.get_output_fields(fields)
            if self.feature_transformer
            else fields
        )

    def _score_block(self, raw: Floats, texts: TextStore) -> Floats:
        # 1. Transformers. FeatureMatrix applies the encoder only if the predictor needs it.
        cardinalities = self.encoder.cardinalities
        if self.feature_transformer:
            features = self.feature_transformer.transform(raw)
        else:
            features = raw[:, : len(cardinalities)]  # without the entity key
        x = FeatureMatrix(features, cardinalities, self.encoder, texts)

        # 2. Predictor.
        scores = np.minimum(np.maximum(self.predictor.predict_proba(x), 0.0), 1.0)

        # 3. Postprocessors.
        if self.entity_effects:
            scores = self.entity_effects(scores, raw)
        if self.calibration:
            scores = self.calibration(scores)
        return scores

    def validate(self, fields: Sequence[Field], class_count: int) -> None:
        """Raise BundleError unless the stored steps are consistent with each other."""
        encoder = self.encoder
        if self.feature_transformer:
            self.feature_transformer.validate(get_cardinalities(fields))
        if self.entity_effects:
            check_stored_model(
                class_count == 2, f"EntityEffects needs 2 classes, not {class_count}"
            )
            self.entity_effects.validate(len(fields))
        encoder.validate(get_cardinalities(self.get_input_fields(fields)))
        self.decision.validate(class_count)
        if self.calibration:
            self.calibration.validate(class_count)
        self.predictor.validate(PredictorShape(encoder.cardinalities, encoder.width, class_count))
        with np.errstate(all="ignore"):
            scores = self.predict_proba(np.full((1, len(fields)), np.nan))
        check_stored_model(
            scores.shape == (1, class_count) and np.isfinite(scores).all(),
            f"a row of missing values does not get {class_count} finite scores",
        )
