"""Run every method on every split of every table, and collect the results."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from rarefit.runtime.files import StrPath
from rarefit.runtime.parallel import map_distributed
from rarefit.workflows.compare.candidates import METHOD_KIND
from rarefit.workflows.compare.checkpoint import compute_trial_keys, open_checkpoint
from rarefit.workflows.compare.leaderboard import Leaderboard, rank_across_tables, rank_on_table
from rarefit.workflows.compare.method_selection import MethodSelection
from rarefit.workflows.compare.results import (
    SKIPPED,
    MethodResult,
    Problem,
    TrialFailure,
    TrialOutcome,
    TrialResult,
)
from rarefit.workflows.compare.trials import Trial, TrialConfig, TrialContext, run_trial

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The results of `compare`, ranked by `metric`. Every table has one result per method."""

    results_by_table: list[list[MethodResult]]
    metric: str = "ap"
    config: TrialConfig = field(default_factory=TrialConfig)

    @property
    def results(self) -> list[MethodResult]:
        return list(chain.from_iterable(self.results_by_table))

    @property
    def problems(self) -> list[Problem]:
        return [results[0].problem for results in self.results_by_table]

    @property
    def has_fitted_methods(self) -> bool:
        """False if only saved models and score files are compared."""
        return any(result.kind == METHOD_KIND for result in self.results)

    @cached_property
    def leaderboards(self) -> list[Leaderboard]:
        return [rank_on_table(results, self.metric) for results in self.results_by_table]

    @cached_property
    def overall_leaderboard(self) -> Leaderboard:
        if len(self.results_by_table) == 1:
            return self.leaderboards[0]
        return rank_across_tables(self.results_by_table, self.metric)

    def rank_results(self, table_index: int) -> list[MethodResult]:
        """Return one table's results, with the best first and failures last."""
        results = {result.method: result for result in self.results_by_table[table_index]}
        return [results[method] for method in self.leaderboards[table_index].methods]

    def get_finished_results(self, table_index: int) -> list[MethodResult]:
        """Return one table's results without failures, with the best first."""
        return [result for result in self.rank_results(table_index) if not result.failure]


def run_experiment(
    problems: Sequence[Problem],
    selection: MethodSelection,
    config: TrialConfig,
    checkpoint_path: StrPath | None = None,
    keep_all_scores: bool = False,
) -> list[list[MethodResult]]:
    """Return the result of each selected method on each of `problems`.

    To save memory, scores after the first repeat are discarded unless `keep_all_scores` or
    `checkpoint_path` is set.
    """
    specs = selection.method_specs
    keep_all_scores = keep_all_scores or bool(checkpoint_path)
    # Split-major order: a failing method costs one fit, since its later splits are not run.
    trials = [
        Trial(table_index, method_index, split_index, keep_all_scores or split.repeat == 1)
        for table_index, problem in enumerate(problems)
        for split_index, split in enumerate(problem.splits)
        for method_index in range(len(specs))
        if (table_index, method_index) not in selection.skipped
    ]
    selected = tuple(
        problem.select_history_features() if trials else problem for problem in problems
    )
    outcomes = _run_trials(TrialContext(selected, specs, config), trials, checkpoint_path)
    split_outcomes: dict[tuple[int, int], list[TrialOutcome]] = defaultdict(list)
    for trial in trials:
        split_outcomes[trial.table_index, trial.method_index].append(outcomes[trial])
    for indices, failure in selection.skipped.items():
        split_outcomes[indices] = [failure]
    results_by_table = [
        [
            _combine_outcomes(problem, spec.text, split_outcomes[table_index, method_index])
            for method_index, spec in enumerate(specs)
        ]
        for table_index, problem in enumerate(problems)
    ]
    for result in chain.from_iterable(results_by_table):
        _log_warnings(result)
    return results_by_table


def _run_trials(
    context: TrialContext, trials: list[Trial], checkpoint_path: StrPath | None
) -> dict[Trial, TrialOutcome]:
    """Run `trials` in parallel, reusing and extending the checkpoint if there is one."""
    outcomes: dict[Trial, TrialOutcome] = {}
    with open_checkpoint(checkpoint_path) if checkpoint_path else nullcontext() as checkpoint:
        if checkpoint:
            keys, time_limit = compute_trial_keys(context, trials), context.config.time_limit
            for trial in trials:
                result = checkpoint.load_result(keys[trial])
                if result and (not time_limit or result.fit_seconds <= time_limit):
                    outcomes[trial] = result
        if outcomes:
            message = "Resuming: %d of %d fits are already in %s."
            logger.info(message, len(outcomes), len(trials), checkpoint_path)

        def record_outcome(trial: Trial, outcome: TrialOutcome) -> None:
            if checkpoint and isinstance(outcome, TrialResult):
                checkpoint.save_result(keys[trial], outcome)
            outcomes[trial] = outcome

        pending_trials = [trial for trial in trials if trial not in outcomes]
        progress_label = "Testing each method on each fold"
        map_distributed(
            run_trial, context, pending_trials, progress_label, on_result=record_outcome
        )
    return outcomes


def _combine_outcomes(problem: Problem, method: str, outcomes: list[TrialOutcome]) -> MethodResult:
    """Combine a method's `outcomes`, in split order. The first failure fails the method."""
    trial_results = []
    for outcome in outcomes:
        if isinstance(outcome, TrialFailure):
            return MethodResult(problem, method, failure=outcome)
        trial_results.append(outcome)
    return MethodResult(problem, method, trial_results)


def _log_warnings(result: MethodResult) -> None:
    subject = f"{result.method} on {result.problem.name}"
    if result.failure and result.failure.status != SKIPPED:
        logger.warning("%s %s: %s", subject, result.failure.status, result.failure.reason)
    for warning in result.warnings:
        logger.warning("%s: %s", subject, warning)
