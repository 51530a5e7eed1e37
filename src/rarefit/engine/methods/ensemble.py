"""Fit independent members, each to its own row subset, on threads or on a cluster."""

from dataclasses import dataclass

from rarefit.arrays import Ints
from rarefit.engine.components import Hyperparameter
from rarefit.engine.learners.base import Learner
from rarefit.engine.methods.memory_budget import MemoryBudget
from rarefit.engine.partitioners.balanced import StratifiedPartitioner
from rarefit.engine.predictors.base import Predictor, merge_predictors
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime import parallel
from rarefit.runtime.seeds import derive_seed

VOTE = Hyperparameter(
    "vote",
    "majority",
    "Count the members' predicted labels, or average their probabilities.",
    choices=("majority", "mean"),
)

# Members are fitted in batches, to bound memory and to report progress.
_ROWS_PER_BATCH = 1_000_000  # for a learner that fits a whole batch in one call
_MEMBERS_PER_BATCH = 16  # for other learners
_CLUSTER_BATCH_COUNT = 32
_PROGRESS_LABEL = "Fitting members"


@dataclass(frozen=True)
class Ensemble:
    """The inputs of an ensemble. Member i's subset and fit depend only on (`seed`, i)."""

    dataset: Dataset
    learner: Learner
    partitioner: StratifiedPartitioner
    seed: int
    vote: str = "majority"

    def draw_subsets(self, members: range) -> Ints:
        """Return the members' row indices, with shape (members, subset size)."""
        seeds = [derive_seed(self.seed, index, 0) for index in members]
        return self.partitioner.draw_subsets(seeds)

    def draw_subset(self, member_index: int) -> Ints:
        """Return one member's row indices."""
        return self.draw_subsets(range(member_index, member_index + 1))[0]

    def fit(self, members: range) -> Predictor:
        """Fit the members with these indices, and merge them into one voting predictor."""
        cluster = parallel.get_parallel_config().cluster
        batch_size = len(members) // _CLUSTER_BATCH_COUNT + 1 if cluster else self._local_batch_size
        batches = [members[span] for span in parallel.make_slices(len(members), batch_size)]
        budget = MemoryBudget(self.dataset, len(members))
        if cluster:
            predictors = parallel.map_distributed(
                Ensemble.fit, self, batches, _PROGRESS_LABEL, budget.add_members
            )
        else:
            predictors = []
            for batch in batches:
                parallel.report_progress(_PROGRESS_LABEL, batch.start - members.start, len(members))
                predictors.append(self._fit_batch(batch))
                budget.add_members(batch, predictors[-1])
            parallel.report_progress(_PROGRESS_LABEL, len(members), len(members))
        return merge_predictors(predictors, [len(batch) for batch in batches])

    @property
    def _local_batch_size(self) -> int:
        batch_size = _MEMBERS_PER_BATCH
        if self.learner.fits_batches:
            batch_size = _ROWS_PER_BATCH // self.partitioner.size
        return max(batch_size, 2 * parallel.get_thread_count())

    def _fit_batch(self, members: range) -> Predictor:
        seeds = [derive_seed(self.seed, index, 1) for index in members]
        tie_order = self.dataset.classes_by_rarity if self.vote == "majority" else None
        return self.learner.fit_subsets(self.dataset, self.draw_subsets(members), seeds, tie_order)
