"""The classes that a model file may hold, each under a tag that never changes.

A class may move or be renamed freely, if its entry here is updated. A change to its fields, or to
their meaning, needs a new format and a step in `migrations`. Tags date from earlier releases, so
some differ from their class's name.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any

TAGS = {
    "model": "rarefit.models.model:Model",
    "schema": "rarefit.data.schema.schema:Schema",
    "column": "rarefit.data.schema.schema:Field",
    "aggregate": "rarefit.data.schema.history_spec:Aggregate",
    "coverage": "rarefit.data.schema.history_spec:Coverage",
    "event-source": "rarefit.data.schema.schema:EventSource",
    "history-spec": "rarefit.data.schema.schema:HistorySpec",
    "record": "rarefit.models.metadata:TrainingMetadata",
    "estimate": "rarefit.models.metadata:Estimate",
    "segment": "rarefit.models.metadata:SegmentMetrics",
    "decay": "rarefit.models.metadata:Decay",
    "prices": "rarefit.models.postprocessing.costs:MisclassificationCosts",
    "profile": "rarefit.models.drift:DriftReference",
    "score-reference": "rarefit.models.score_reference:ScoreReference",
    "predictor": "rarefit.models.pipeline:InferencePipeline",
    "calibration": "rarefit.models.postprocessing.calibration:Calibrator",
    "decision": "rarefit.models.postprocessing.decision:DecisionRule",
    "history": "rarefit.models.postprocessing.entity_effects:EntityEffects",
    "encoder": "rarefit.preprocessing.encoder:Encoder",
    "features": "rarefit.preprocessing.transformer:ColumnTransformer",
    "filled": "rarefit.preprocessing.numeric:Imputer",
    "squashed": "rarefit.preprocessing.numeric:AsinhScaler",
    "calendar": "rarefit.preprocessing.dates:CalendarEncoder",
    "statuses": "rarefit.preprocessing.dates:StatusEncoder",
    "gaps": "rarefit.preprocessing.dates:DateDifference",
    "distances": "rarefit.preprocessing.locations:LocationDistance",
    "fingerprints": "rarefit.model_selection.fingerprints:Fingerprints",
    "indicators": "rarefit.preprocessing.categorical:OneHotEncoder",
    "lookups": "rarefit.preprocessing.categorical:LookupEncoder",
    "words": "rarefit.preprocessing.text:TextHasher",
    "crosses": "rarefit.preprocessing.crosses:CrossHasher",
    "frequencies": "rarefit.preprocessing.count_encoder:CountEncoder",
    "pairs": "rarefit.preprocessing.pairwise:PairwiseFeatures",
    "group-deviations": "rarefit.preprocessing.group_deviations:GroupDeviations",
    "linear-members": "rarefit.engine.predictors.blend:LinearMembers",
    "token-weights": "rarefit.preprocessing.hashing:HashedLinearModel",
    "stacked": "rarefit.engine.predictors.stacked:StackedPredictor",
    "ballot": "rarefit.engine.predictors.base:HardVoter",
    "blend": "rarefit.engine.predictors.blend:BlendPredictor",
    "boosted": "rarefit.engine.predictors.boosted_trees:BoostedTreesPredictor",
    "categorical": "rarefit.engine.predictors.margin:CategoricalLinearPredictor",
    "committee": "rarefit.engine.predictors.blend:FoldEnsemble",
    "constant": "rarefit.engine.predictors.base:ConstantPredictor",
    "exemplars": "rarefit.engine.predictors.knn:KNeighborsPredictor",
    "grove": "rarefit.engine.predictors.multiway_tree:MultiwayForestPredictor",
    "kernel": "rarefit.engine.predictors.margin:KernelPredictor",
    "linear": "rarefit.engine.predictors.margin:LinearPredictor",
    "monotone": "rarefit.engine.predictors.monotone:MonotonePredictor",
    "monotone-terms": "rarefit.engine.predictors.monotone:MonotoneTrees",
    "multiway": "rarefit.engine.predictors.multiway_tree:MultiwayTreePredictor",
    "network": "rarefit.engine.predictors.mlp:MLP",
    "oblique": "rarefit.engine.predictors.oblique_forest:ObliqueForest",
    "one-vs-rest": "rarefit.engine.predictors.base:OneVsRestPredictor",
    "perceptron": "rarefit.engine.predictors.perceptron:PerceptronPredictor",
    "quantized-blend": "rarefit.engine.predictors.quantized.blend:QuantizedBlendPredictor",
    "selection": "rarefit.engine.predictors.feature_subset:FeatureSubsetPredictor",
    "squashing": "rarefit.engine.predictors.heavy_tails:HeavyTailPredictor",
    "tails": "rarefit.preprocessing.heavy_tails:HeavyTailScaler",
    "student": "rarefit.engine.predictors.student:StudentPredictor",
    "symmetric-trees": "rarefit.engine.predictors.student:SymmetricTrees",
    "trees": "rarefit.engine.predictors.trees:TreeEnsemblePredictor",
    "vote": "rarefit.engine.predictors.base:VotingPredictor",
    "vote-margin": "rarefit.engine.predictors.vote_margin:VoteMarginPredictor",
}
_TAGS_BY_CLASS_NAME = {name: tag for tag, name in TAGS.items()}


def get_tag(value: object) -> str:
    return _TAGS_BY_CLASS_NAME[f"{type(value).__module__}:{type(value).__name__}"]


@cache
def get_class(tag: str) -> Any:
    """Import the class on demand, so that loading a model imports only the code that it uses."""
    return resolve_name(TAGS[tag])
