"""The bounded windows that replace the unbounded ones of a table's own aggregates.

With them, scoring reads only the recent part of a history, and a server's memory is bounded.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

from rarefit.data.schema.history_names import choose_time_unit, format_aggregate_name
from rarefit.data.schema.history_spec import OWN_TABLE, Aggregate
from rarefit.data.schema.schema import Field, HistorySpec

MAX_SPAN_SHARE = 0.5  # a longer window is incomplete for too many training rows
# Of the window that replaces the remaining unbounded ones after selection. It changes no feature of
# a training row, nor of a row up to one training period later.
_CAP_SPAN_SHARE = 2.0
_MIN_UNIT_COUNT = 50  # for `choose_time_unit`, which then fits at least 5 times into the horizon


def compute_horizon(spec: HistorySpec) -> float:
    """Return a round window just above MAX_SPAN_SHARE of the training period.

    Every other bounded candidate is shorter, so this window identifies the replacements.
    """
    return _round_window_up(MAX_SPAN_SHARE * spec.own.coverage.span, spec.is_in_days)


def cap_window(field: Field, spec: HistorySpec) -> Field:
    """Return `field` with a finite window and its name, if it aggregates the own table."""
    if field.aggregate is None or field.aggregate.source_index != OWN_TABLE:
        return field
    max_window = _round_window_up(_CAP_SPAN_SHARE * spec.own.coverage.span, spec.is_in_days)
    (aggregate,) = bound_aggregates([field.aggregate], max_window)
    name = format_aggregate_name(aggregate, spec.is_in_days)
    return replace(field, name=name, aggregate=aggregate)


def bound_aggregates(aggregates: Iterable[Aggregate], horizon: float) -> list[Aggregate]:
    """Return `aggregates`, with `horizon` as the window of the unbounded ones of the own table."""
    return [
        replace(item, window=min(item.window, horizon)) if item.source_index == OWN_TABLE else item
        for item in aggregates
    ]


def _round_window_up(length: float, is_in_days: bool) -> float:
    if is_in_days:
        unit = choose_time_unit(length / _MIN_UNIT_COUNT)
    else:
        unit = 10.0 ** (math.floor(math.log10(length or 1)) - 1)
    return (math.floor(length / unit) + 1) * unit
