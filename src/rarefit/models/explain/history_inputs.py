"""The history and related tables that a model needs for scoring, as text and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

from rarefit.data.schema.history_spec import LABEL_STATISTICS, OWN_TABLE, Aggregate
from rarefit.data.schema.schema import EventSource, Schema
from rarefit.messages import format_list, quote_value
from rarefit.models.explain.history_reasons import format_elapsed_time
from rarefit.models.history.sources import get_aggregates


def describe_history_inputs(schema: Schema) -> list[tuple[str, str]]:
    """Return each flag that scoring needs, with a sentence on what its table must contain."""
    if (history := schema.history) is None:
        return []
    inputs = []
    if aggregates := get_aggregates(schema, OWN_TABLE):
        text = _describe_rows(schema, aggregates)
        if _uses_labels(aggregates):
            text += f", with the labels in {quote_value(schema.target or 'the target')}"
            if history.label_delay:
                delay = format_elapsed_time(history.label_delay, history.is_in_days)
                text += f" for rows older than {delay}"
        inputs.append(("--history", f"{text}."))
    for index, source in enumerate(history.related):
        text = f"{source.name}, joined on {format_list(source.join_columns)}"
        if aggregates := get_aggregates(schema, index):
            rows = _describe_rows(schema, aggregates)
            text += f": {rows[0].lower()}{rows[1:]}"
        match_rate = source.coverage.match_rate
        inputs.append(("--related", f"{text}. In training, {match_rate:.0%} of rows had a match."))
    return inputs


def build_history_json(schema: Schema) -> dict[str, Any] | None:
    """Return the `history_features` of a model's JSON, or None if it has none."""
    if (history := schema.history) is None:
        return None
    own_aggregates = get_aggregates(schema, OWN_TABLE)
    features = []
    for field in schema.derived_features:
        aggregate = field.aggregate
        source_index = aggregate.source_index if aggregate else field.lookup_index
        source = history.get_source(source_index)
        features.append(
            {
                "name": field.name,
                "statistic": aggregate.statistic if aggregate else "lookup",
                "entity": (aggregate.entity or None) if aggregate else source.join_columns[0],
                "column": (aggregate.column or None) if aggregate else field.lookup_column,
                "window": aggregate.window if aggregate and aggregate.window < math.inf else None,
                "related": None if source_index == OWN_TABLE else source.name,
            }
        )
    return {
        "entities": list(history.entities),
        "needs_history": bool(own_aggregates),
        "needs_labels": _uses_labels(own_aggregates),
        "related": [_build_related_json(source) for source in history.related],
        "features": features,
    }


def _build_related_json(source: EventSource) -> dict[str, Any]:
    return {
        "name": source.name,
        "keys": list(source.join_columns),
        "time": source.time_column or None,
        "match_rate": source.coverage.match_rate,
    }


def _uses_labels(aggregates: Sequence[Aggregate]) -> bool:
    return any(aggregate.statistic in LABEL_STATISTICS for aggregate in aggregates)


def _describe_rows(schema: Schema, aggregates: Sequence[Aggregate]) -> str:
    """Describe the earlier rows that `aggregates` read."""
    history = schema.history
    assert history is not None
    lookback = max(
        aggregate.window + history.label_delay * (aggregate.statistic in LABEL_STATISTICS)
        for aggregate in aggregates
    )
    if math.isinf(lookback):
        return "All earlier rows"
    return f"The rows of the previous {format_elapsed_time(lookback, history.is_in_days)}"
