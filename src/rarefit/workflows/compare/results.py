"""The input and the results of a comparison. A trial is one method on one split of one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rarefit.arrays import Floats, Ints
from rarefit.metrics.names import METRICS
from rarefit.model_selection.splits import Split
from rarefit.models.metadata import Estimate
from rarefit.preprocessing.dataset import Dataset
from rarefit.runtime.parallel import thread_map
from rarefit.training.auxiliary_columns import AuxiliaryColumns
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.estimate import compute_estimate
from rarefit.training.segments import evaluate_segments
from rarefit.training.training_set import TrainingSet
from rarefit.workflows.compare.candidates import METHOD_KIND

# The values of "status" in the JSON output and in the table of folds.
FAILED = "failed"
TIMED_OUT = "timed out"
SKIPPED = "left out"

_NUMBER_PATTERN = re.compile(r"\d[\d,.]*")


@dataclass(frozen=True, eq=False)
class Problem:
    """A table and the splits on which every method is tested."""

    name: str
    training_set: TrainingSet  # without synthetic rows
    dataset: Dataset  # the rows that `splits` index: those of `training_set`, then any of --test
    splits: list[Split]
    protocol: str  # a description of the splits that can follow "tested on"
    # The costs and segments of the rows from `test_offset` on.
    auxiliary: AuxiliaryColumns = field(default_factory=AuxiliaryColumns)
    test_offset: int = 0  # the index in `dataset` of the first row of --test, or 0
    # For each split, the result of `select_history_features`; empty until that has been called.
    feature_indices: Sequence[Ints] = ()

    @property
    def target(self) -> str:
        return self.training_set.schema.target or ""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.training_set.schema.classes

    @property
    def class_counts(self) -> list[int]:
        """The size of each class, excluding the rows of --test."""
        return self.training_set.dataset.class_counts.tolist()

    def get_auxiliary_columns(self, rows: Ints) -> AuxiliaryColumns:
        """Return the costs and segments of `rows`, which index `dataset`."""
        return self.auxiliary.take(rows - self.test_offset)

    def select_history_features(self) -> Self:
        """Select on each split's training rows, once for all methods."""
        if not self.training_set.has_history_candidates:
            return self

        def select_for_split(split: Split) -> Ints:
            return self.training_set.split_rows(split.train, split.test)[
                0
            ].select_history_features()[1]

        indices = thread_map(select_for_split, self.splits, "Selecting history features")
        return replace(self, feature_indices=indices)

    def split_data(self, split_index: int) -> tuple[TrainingSet, Dataset]:
        """Return the training rows and the test rows of a split, with its history features."""
        split = self.splits[split_index]
        if len(self.dataset) > len(self.training_set.dataset):
            return self.training_set, self.dataset.take_unfitted(split.test)
        train, test = self.training_set.split_rows(split.train, split.test)
        if not train.has_history_candidates:
            return train, test
        train, indices = train.select_history_features(self.feature_indices[split_index])
        return train, test.select_columns(indices)


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A finished trial. `scores` and `predicted` cover the test rows, or are None if discarded."""

    metrics: dict[str, float]
    fit_seconds: float  # NaN for a saved model or a score file
    scores: Floats | None
    predicted: Ints | None
    # The mean of the members' individual metrics, for a method whose paper reports that.
    member_metrics: dict[str, float] | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrialFailure:
    """The reason why a method has no result."""

    status: str  # FAILED, TIMED_OUT or SKIPPED
    reason: str

    @property
    def display_status(self) -> str:
        return "skipped" if self.status == SKIPPED else self.status


type TrialOutcome = TrialResult | TrialFailure


@dataclass(frozen=True, eq=False)
class SplitPredictions:
    """The labels, weights and predictions of one split's test rows."""

    split: Split
    y: Ints
    weights: Floats
    scores: Floats  # (rows, classes)
    predicted: Ints

    @property
    def class_count(self) -> int:
        return self.scores.shape[1]


@dataclass(frozen=True, eq=False)
class SplitMetrics:
    """The value of every metric on each split."""

    metrics_by_split: list[dict[str, float]]

    def get_values(self, metric: str) -> Floats:
        return np.array([metrics[metric] for metrics in self.metrics_by_split])

    @cached_property
    def mean(self) -> dict[str, float]:
        return {metric: float(self.get_values(metric).mean()) for metric in METRICS}

    @cached_property
    def std(self) -> dict[str, float] | None:
        """Sample standard deviations, or None if there is only one split."""
        if len(self.metrics_by_split) < 2:
            return None
        return {metric: float(self.get_values(metric).std(ddof=1)) for metric in METRICS}


@dataclass(frozen=True, eq=False)
class MethodResult:
    """The result of one method, saved model or score file on one table."""

    problem: Problem
    method: str
    trials: list[TrialResult] = field(default_factory=list)  # one per split; empty on `failure`
    failure: TrialFailure | None = None
    kind: str = METHOD_KIND
    row_counts: dict[str, int] = field(default_factory=dict)  # see CandidatePredictions

    @cached_property
    def metrics(self) -> SplitMetrics:
        return SplitMetrics([trial.metrics for trial in self.trials])

    @cached_property
    def member_metrics(self) -> SplitMetrics | None:
        metrics_by_split = [trial.member_metrics for trial in self.trials if trial.member_metrics]
        return SplitMetrics(metrics_by_split) if metrics_by_split else None

    @property
    def fit_seconds(self) -> float:
        """The median fit time, which is robust to the import time in the first fit."""
        return float(np.median([trial.fit_seconds for trial in self.trials]))

    @property
    def warnings(self) -> list[str]:
        """The warnings of all splits, without repeats that differ only in their numbers."""
        warning_by_template: dict[str, str] = {}
        for trial in self.trials:
            for warning in trial.warnings:
                warning_by_template.setdefault(_NUMBER_PATTERN.sub("", warning), warning)
        return list(warning_by_template.values())

    @cached_property
    def pooled_estimate(self) -> Estimate:
        """The metrics, costs and segments over all test rows of the first repeat."""
        folds = [fold for fold in self.get_predictions() if fold.split.repeat == 1]
        rows = np.concatenate([np.flatnonzero(fold.split.test) for fold in folds])
        y = np.concatenate([fold.y for fold in folds])
        weights = np.concatenate([fold.weights for fold in folds])
        scores = np.concatenate([fold.scores for fold in folds])
        predicted = np.concatenate([fold.predicted for fold in folds])
        groups, auxiliary = self.problem.dataset.groups, self.problem.get_auxiliary_columns(rows)
        pooled = OutOfFoldPredictions(scores, y, weights, None if groups is None else groups[rows])
        cost = auxiliary.compute_costs(y, predicted, weights)
        segments = evaluate_segments(auxiliary.segmentations, pooled, predicted)
        return replace(compute_estimate(pooled, predicted), cost=cost, segments=segments)

    @property
    def has_details(self) -> bool:
        """Whether `pooled_estimate` is reported: for a candidate, or with --by or --cost."""
        auxiliary = self.problem.auxiliary
        return not self.failure and bool(
            self.kind != METHOD_KIND or auxiliary.segmentations or auxiliary.cost_spec
        )

    def get_predictions(self) -> Iterator[SplitPredictions]:
        """Yield the predictions of each split whose scores were not discarded."""
        y, sample_weight = self.problem.dataset.y, self.problem.dataset.sample_weight
        for split, trial in zip(self.problem.splits, self.trials, strict=False):
            if trial.scores is not None and trial.predicted is not None:
                yield SplitPredictions(
                    split, y[split.test], sample_weight[split.test], trial.scores, trial.predicted
                )
