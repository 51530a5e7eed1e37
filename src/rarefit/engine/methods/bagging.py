"""Bagging (Breiman 1996): fit each member to a bootstrap sample of all rows."""

from dataclasses import replace

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.ensemble import VOTE, Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.preprocessing.dataset import Dataset


def fit_bagging(
    dataset: Dataset, learner: Learner, seed: int, *, members: int, vote: str
) -> FitResult:
    partitioner = StratifiedPartitioner.from_bootstrap(dataset)
    ensemble = Ensemble(dataset, learner, partitioner, seed, vote)
    return FitResult(ensemble.fit(range(members)), member_count=members)


BAGGING = Method(
    name="bagging",
    summary="Trains each member on a bootstrap sample of all the rows, without balancing.",
    use_case="As a baseline that shows what balancing adds to an ensemble.",
    citation="Breiman 1996",
    options=(
        Hyperparameter("members", 50, "Number of members.", 1, 100_000),
        replace(VOTE, default="mean"),
    ),
    function=fit_bagging,
    cost_model=lambda workload, members, **_: (
        members * workload.estimate_fit_seconds(workload.row_count)
    ),
)
