"""GMBoost (Kim, Kang and Kim 2015), reconstructed from published summaries.

It is AdaBoost with two changes: the classes start with equal total weight, and a member's error is
the geometric mean of its false negative and false positive rates. Each rate is at least half a row,
since a rate of 0 would make the mean 0.
"""

import math

from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.boosting import Alphas, BoostingLoop, BoostingMethod, WeightedConfusion
from rarefit.engine.predictors.base import Predictor
from rarefit.preprocessing.dataset import Dataset


def fit_gmboost(dataset: Dataset, learner: Learner, seed: int, *, rounds: int) -> Predictor:
    negative_count, positive_count = dataset.class_counts.clip(1)

    def compute_alphas(confusion: WeightedConfusion) -> Alphas:
        if confusion.fn_rate + confusion.fp_rate >= 1:
            return Alphas()
        fn_rate = max(confusion.fn_rate, 0.5 / positive_count)
        fp_rate = max(confusion.fp_rate, 0.5 / negative_count)
        return Alphas.from_error(math.sqrt(fn_rate * fp_rate))

    return BoostingLoop(compute_alphas).fit(dataset.balance_weights(), learner, seed, rounds)


GMBOOST = BoostingMethod(
    name="gmboost",
    summary="AdaBoost that weights a member by the geometric mean of its error rates on the two "
    "classes. Reconstructed from published summaries.",
    use_case="When G-mean is the metric, and you want boosting without resampling.",
    citation="Kim, Kang and Kim 2015",
    function=fit_gmboost,
)
