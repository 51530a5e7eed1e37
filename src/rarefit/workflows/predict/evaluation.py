"""Evaluation of a model on a labeled stream, for `predict --metrics`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rarefit.arrays import Floats
from rarefit.data import arrow_arrays
from rarefit.data.arrow_arrays import StringArray
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.provenance import select_original_rows
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.engine.probabilities import to_two_class_scores
from rarefit.errors import DataError
from rarefit.messages import format_count, quote_value
from rarefit.metrics.classification import compute_confusion_matrix, compute_metrics
from rarefit.models.model import Model
from rarefit.models.postprocessing.costs import describe_costs
from rarefit.models.postprocessing.rounding import SCORE_DECIMALS
from rarefit.training.auxiliary_columns import find_weight_column, multiply_weights
from rarefit.training.cross_validation import OutOfFoldPredictions
from rarefit.training.segments import (
    Segmentation,
    build_segmentation,
    describe_weak_segments,
    evaluate_segments,
)
from rarefit.workflows.predict.stream import ScoredBatch

logger = logging.getLogger(__name__)

_SCORE_STEPS = 10**SCORE_DECIMALS
_MAX_BUFFERED_ROWS = 2_500_000  # beyond which binary results are aggregated
_ACTUAL, _PREDICTED, _WEIGHT, _FIRST_SCORE = range(4)  # the columns of a results matrix


class StreamEvaluator:
    """Accumulates predictions, skipping unlabeled rows and those that `resample` generated."""

    def __init__(
        self, model: Model, mapping: ColumnMapping, segment_columns: Sequence[str] = ()
    ) -> None:
        self._model, self._mapping, self._classes = model, mapping, mapping.schema.classes
        self._row_count, self._is_weighted = 0, False
        self._results: list[Floats] = []  # a results matrix for each batch
        self._match_counts = np.zeros((2, len(self._classes)), np.int64)  # see `count_matches`
        self._segment_cells: dict[int, list[StringArray]] = {
            mapping.resolve_index(name): [] for name in segment_columns
        }
        self._dialect = Dialect()
        self._total_costs: Counter[str] = Counter()

    def observe_batches(self, batches: Iterable[ScoredBatch]) -> Iterator[ScoredBatch]:
        """Record each batch, and yield it unchanged."""
        for batch in batches:
            self._record_batch(batch)
            yield batch

    def compute_results(self) -> dict[str, Any]:
        """Log a summary, and return the JSON document of `--metrics`."""
        if not self._row_count:
            raise DataError("no row has a label, so there are no metrics.")
        results = np.concatenate(self._results)
        weights, scores = results[:, _WEIGHT], results[:, _FIRST_SCORE:]
        if not weights.any():
            raise DataError("every labeled row has a weight of 0, so there are no metrics.")
        y, predicted = results[:, [_ACTUAL, _PREDICTED]].T.astype(np.int64)
        metrics = compute_metrics(y, scores, predicted, weights)
        weighting = ""
        if self._is_weighted:
            weighting = f", weighted by {quote_value(self._model.metadata.weight_column or '')}"
        rows = format_count(self._row_count, "row")
        logger.info("On %s with labels%s: %s.", rows, weighting, _format_metrics(metrics))
        segments = evaluate_segments(
            self._build_segmentations(), OutOfFoldPredictions(scores, y, weights), predicted
        )
        if self._total_costs:
            logger.info("%s", describe_costs(self._total_costs))
        if weak_segments := describe_weak_segments(segments):
            logger.info("%s", weak_segments)
        confusion = compute_confusion_matrix(y, predicted, len(self._classes), weights)
        return {
            "rows": self._row_count,
            "positive": self._mapping.schema.positive,
            "metrics": metrics,
            "labels": self._classes,
            "confusion": confusion.tolist(),
            "cost": dict(self._total_costs),
            "segments": [segment.to_json() for segment in segments],
            "trained_on": self._check_training_overlap(),
            "estimate": self._model.estimate_,
        }

    def _record_batch(self, batch: ScoredBatch) -> None:
        model, table = self._model, batch.table
        labels = self._mapping.encode_labels(table)
        labels = np.where(select_original_rows(table), labels, -1)
        labeled_rows = np.flatnonzero(labels >= 0)
        self._dialect = table.dialect
        weight_index = find_weight_column(model, self._mapping, table)
        if weight_index is not None and len(labeled_rows):
            table = multiply_weights(table, weight_index, labeled_rows)
            self._is_weighted = True
        weights = np.ones(len(table)) if table.weights is None else table.weights
        results = np.column_stack([labels, batch.predicted, weights, batch.scores])
        self._results.append(results[labeled_rows])
        self._row_count += len(labeled_rows)
        for index, cells in self._segment_cells.items():
            cells.append(table.columns[index].take(labeled_rows).cells)
        if costs := model.pipeline.decision.costs:
            labeled_weights = weights * (labels >= 0)
            self._total_costs.update(
                costs.compute_total_costs(batch.costs, labels, batch.predicted, labeled_weights)
            )
        if fingerprints := model.metadata.fingerprints:
            features = batch.raw[:, : len(model.schema.input_schema.required_features)]
            self._match_counts += fingerprints.count_matches(features, labels)
        can_aggregate = len(self._classes) == 2 and not self._segment_cells
        if can_aggregate and sum(map(len, self._results)) > _MAX_BUFFERED_ROWS:
            self._results = [_aggregate_results(self._results)]

    def _build_segmentations(self) -> list[Segmentation]:
        segmentations = []
        for index, parts in self._segment_cells.items():
            cells = pa.chunked_array(
                [chunk for part in parts for chunk in arrow_arrays.get_chunks(part)]
            )
            dialect = replace(self._dialect, attributes=(self._dialect.get_attribute(index),))
            table = Table.from_cells("", [self._mapping.get_column_name(index)], [cells], dialect)
            segmentations.append(
                build_segmentation(table, self._mapping.schema, show_personal=True)
            )
        return segmentations

    def _check_training_overlap(self) -> int:
        """Warn of rows that were in the training data, and return their number.

        Return 0 unless more fingerprints match than would by chance.
        """
        fingerprints, estimate = self._model.metadata.fingerprints, self._model.metadata.estimate
        if not (fingerprints and fingerprints.exceeds_chance(self._match_counts)):
            return 0
        checked_count, matched_count = self._match_counts.sum(axis=1)
        extrapolated = self._row_count * matched_count / checked_count / fingerprints.coverage
        overlap_count = min(round(extrapolated), self._row_count)
        is_approximate = checked_count < self._row_count or fingerprints.coverage < 1
        quantity = f"about {overlap_count:,}" if is_approximate else f"{overlap_count:,}"
        logger.warning(
            "The model was trained on %s of these %s, so the metrics overestimate it. %s",
            "all" if matched_count == checked_count else quantity,
            format_count(self._row_count, "row"),
            f"On held-out rows it had {_format_metrics(estimate.metrics)}."
            if estimate
            else "Evaluate it on other rows, or train with --estimate.",
        )
        return overlap_count


def _format_metrics(metrics: dict[str, float]) -> str:
    parts = (f"{name} {metrics[name]:.3f}" for name in ("ap", "precision", "recall", "f1"))
    return ", ".join(parts).replace("nan", "undefined")


def _aggregate_results(matrices: list[Floats]) -> Floats:
    """Sum the weights of binary rows with equal label, prediction and rounded score.

    This bounds the memory. Each key packs the three as `score << 2 | actual << 1 | predicted`.
    """
    weights = np.zeros(4 * (_SCORE_STEPS + 1))
    for results in matrices:
        rounded_scores = np.rint(results[:, _FIRST_SCORE + 1] * _SCORE_STEPS)
        keys = rounded_scores * 4 + results[:, _ACTUAL] * 2 + results[:, _PREDICTED]
        np.add.at(weights, keys.astype(np.int64), results[:, _WEIGHT])
    keys = np.flatnonzero(weights)
    scores = to_two_class_scores((keys >> 2) / _SCORE_STEPS)
    return np.column_stack([keys >> 1 & 1, keys & 1, weights[keys], scores])
