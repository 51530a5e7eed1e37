"""The balanced random forest (Chen, Liaw and Breiman 2004).

Each tree is fitted to a bootstrap sample of every class, of the minority class's size, and tries
sqrt(features) features per split. The trees' probabilities are averaged.
"""

from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.base import FitResult, Method
from rarefit.engine.methods.ensemble import Ensemble
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.preprocessing.dataset import Dataset


def fit_balanced_forest(
    dataset: Dataset, learner: Learner, seed: int, *, members: int
) -> FitResult:
    partitioner = StratifiedPartitioner.from_minority_size(dataset, replace=True)
    ensemble = Ensemble(dataset, learner, partitioner, seed, vote="mean")
    return FitResult(ensemble.fit(range(members)), member_count=members)


BALANCED_FOREST = Method(
    name="balanced-forest",
    summary="A random forest whose trees each draw, with replacement, as many rows from every "
    "class as the minority class has.",
    use_case="For high recall from a well-known method.",
    citation="Chen, Liaw and Breiman 2004",
    options=(Hyperparameter("members", 100, "Number of trees.", 1, 100_000),),
    learner_options={"cart": {"columns": "sqrt"}},
    function=fit_balanced_forest,
    cost_model=lambda workload, members: (
        members * workload.estimate_fit_seconds(2 * workload.minority_count)
    ),
    balances_classes=True,
)
