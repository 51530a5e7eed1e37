"""Checks of a scored stream against the training data: drift, missing columns and entities."""

import logging
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from rarefit.errors import GateError
from rarefit.messages import format_count, quote_value
from rarefit.models.drift_monitor import DriftMonitor
from rarefit.models.model import Model
from rarefit.models.monitoring import (
    MAX_NAMED_COLUMNS,
    check_entity_coverage,
    check_missing_columns,
)
from rarefit.models.rate_monitor import WindowedCapacityMonitor, format_rate
from rarefit.models.row_batch import Predictions
from rarefit.workflows.predict.stream import ScoredBatch, StreamScorer

logger = logging.getLogger(__name__)

_MIN_WINDOW_BATCHES = 10  # so that a piped file, which arrives in a few large blocks, has no window


def monitor_batches(
    batches: Iterable[ScoredBatch], monitor: DriftMonitor, tracks_drift: bool
) -> Iterator[ScoredBatch]:
    """Record each batch, and yield it unchanged. Without `tracks_drift`, record only its rate."""
    for batch in batches:
        if tracks_drift:
            monitor.add_batch(batch.raw, Predictions(batch.scores, batch.predicted))
        elif monitor.rates.capacity:
            monitor.rates.add_batch(batch.raw, batch.predicted)
        yield batch


def monitor_pipe_capacity(
    batches: Iterable[ScoredBatch], model: Model, threshold: float | None
) -> Iterator[ScoredBatch]:
    """Yield each batch unchanged, and warn about the capacity before the end of the input."""
    monitor = WindowedCapacityMonitor(
        model.schema, model.drift_reference.scores, model.metadata, threshold, _MIN_WINDOW_BATCHES
    )
    for batch in batches:
        monitor.add_predictions(batch.predicted)
        yield batch


def check_stream(model: Model, scorer: StreamScorer, exempt_columns: Collection[str]) -> None:
    """Check the entity coverage and the missing columns of the rows that `scorer` has scored."""
    schema, effects = model.schema, model.pipeline.entity_effects
    if effects and scorer.mapping.has_column(schema.features[effects.key_index].name):
        check_entity_coverage(schema, effects, scorer.known_entity_count, scorer.row_count)
    check_missing_columns(
        schema,
        model.drift_reference,
        model.metadata.feature_importances,
        scorer.missing_counts,
        scorer.row_count,
        exempt_columns,
        model.pipeline.decision.costs,
        scorer.missing_cost_counts,
    )


def check_drift(
    report: dict[str, Any], max_drift: float, exempt_columns: Collection[str] = ()
) -> None:
    """Raise GateError if a drift in `report`, from `DriftMonitor`, exceeds `max_drift`.

    The scores are not checked if one of `exempt_columns` has drifted, as that shifts them too.
    """
    drifted = {name: drift for name, drift in report["drift"].items() if drift > max_drift}
    findings = [] if drifted.keys() & exempt_columns else _describe_score_drift(report, max_drift)
    columns = [
        f"{quote_value(name)} {drift:.2f}"
        for name, drift in drifted.items()
        if name not in exempt_columns
    ]
    if columns:
        ellipsis = ", ..." if len(columns) > MAX_NAMED_COLUMNS else ""
        findings.insert(
            0,
            f"{format_count(len(columns), 'column')} drifted from the training data by more than "
            f"{max_drift:g}: {', '.join(columns[:MAX_NAMED_COLUMNS])}{ellipsis}",
        )
    if findings:
        raise GateError(
            f"{'; '.join(findings)}.", "Check the data source, or retrain on recent rows."
        )


def _describe_score_drift(report: dict[str, Any], max_drift: float) -> list[str]:
    findings, score_drift, rate = [], report["score_drift"], report["positive_rate"]
    if score_drift is None:
        logger.warning(
            "The model has no held-out scores, so the drift of its scores is not checked. "
            "Train it with --estimate."
        )
    elif score_drift > max_drift:
        findings.append(f"the scores drifted by {score_drift:.2f}")
    if rate["drift"] is not None and rate["drift"] > max_drift:
        findings.append(
            f"the predicted positive rate drifted by {rate['drift']:.2f}, from "
            f"{format_rate(rate['training'])} in training to {format_rate(rate['batch'])}"
        )
    return findings
