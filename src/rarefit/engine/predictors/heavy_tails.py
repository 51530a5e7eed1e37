"""A predictor that was fitted with its heavy-tailed features on a logarithmic scale."""

from dataclasses import dataclass, replace

from rarefit.arrays import Floats
from rarefit.engine.predictors.base import MergePriority, Predictor, PredictorShape
from rarefit.preprocessing.dataset import FeatureMatrix
from rarefit.preprocessing.encoder import Encoder
from rarefit.preprocessing.heavy_tails import HeavyTailScaler


@dataclass(frozen=True, eq=False)
class HeavyTailPredictor(Predictor):
    """Applies `scaler` to the raw features before passing them to `member`."""

    merge_priority = MergePriority.HEAVY_TAIL

    member: Predictor
    scaler: HeavyTailScaler
    encoder: Encoder  # fitted to the output of `scaler`

    def predict_proba(self, x: FeatureMatrix) -> Floats:
        transformed = FeatureMatrix(self.scaler.transform(x.raw), x.cardinalities, self.encoder)
        return self.member.predict_proba(transformed)

    def validate(self, shape: PredictorShape) -> None:
        self.scaler.validate(shape.cardinalities)
        self.encoder.validate(shape.cardinalities)
        self.member.validate(replace(shape, width=self.encoder.width))
