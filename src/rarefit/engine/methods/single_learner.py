"""Fit one learner without resampling, with or without class weights."""

from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import Method
from rarefit.engine.predictors.base import Predictor
from rarefit.preprocessing.dataset import Dataset


def fit_unweighted(dataset: Dataset, learner: Learner, seed: int) -> Predictor:
    return learner.fit(dataset, seed)


def fit_weighted(dataset: Dataset, learner: Learner, seed: int) -> Predictor:
    return learner.fit(dataset.balance_weights(), seed)


NONE = Method(
    name="none",
    summary="Fits the learner without resampling or class weights.",
    use_case="As the baseline that any resampling has to beat.",
    citation="no resampling",
    function=fit_unweighted,
)

WEIGHTED = Method(
    name="weighted",
    summary="Weights the rows so that every class counts equally, then fits the learner.",
    use_case="For the effect of oversampling without adding rows.",
    citation="King and Zeng 2001",
    function=fit_weighted,
    balances_classes=True,
)
