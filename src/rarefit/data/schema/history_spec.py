"""What a model stores about its history features: how to compute them, but no event or entity."""

import math
from dataclasses import dataclass

import numpy as np

from rarefit.arrays import Floats

OWN_TABLE = -1  # the `source_index` of an aggregate over earlier rows of the table itself
ALL_ROWS = ""  # the `entity` of an aggregate over the whole table

# Each is computed over the entity's events in [time - window, time), unless stated otherwise.
STATISTICS = (
    "count",  # the number of events
    "recency",  # the time since the latest event; NaN without one
    "age",  # the time since the earliest event; NaN without one
    "sum",  # of `column`
    "mean",  # of `column`; NaN without a value
    "std",  # of `column`; NaN without two values
    "max",  # of `column`; NaN without a value
    "last",  # `column` in the latest event, averaged over ties; NaN without one
    "mean_ratio",  # the row's own `column` divided by its mean; NaN if that is missing or 0
    "recent_mean_ratio",  # the mean of `column` in `recent_window`, divided by its mean
    "recent_max_ratio",  # the maximum of `column` in `recent_window`, divided by its mean
    "distinct_count",  # of the key `column`
    "familiarity",  # the share of events with the row's own value of the key `column`
    "category_count",  # the number of events whose key `column` equals `category_key`
    # These use the labeled events in [time - label_delay - window, time - label_delay].
    # An event at the row's own time never counts, even without a delay.
    # With a key `column`, only events with the row's own value of it count.
    "positive_count",
    "positive_rate",  # (positives + prior_weight * prior_rate) / (labeled events + prior_weight)
    "positive_recency",  # the time since the latest positive event; NaN without one
)
LABEL_STATISTICS = frozenset({"positive_count", "positive_rate", "positive_recency"})
PERIOD_COUNT = 16  # of `Coverage.period_row_counts`
KNOWN_KEY_SHARES = 0.05, 0.25  # of `Coverage.known_key_intervals`


@dataclass(frozen=True)
class Aggregate:
    """One point-in-time feature. It is NaN for a row whose entity key or time is missing."""

    statistic: str  # one of STATISTICS
    entity: str  # the key column, or ALL_ROWS
    window: float = math.inf  # in the unit of the time column, which is days for dates
    column: str = ""
    source_index: int = OWN_TABLE  # or an index into the related tables
    category_key: float = 0.0
    prior_rate: float = 0.0
    prior_weight: float = 0.0
    # A key column with the same ids as `entity`, as payee has with payer. If set, the row's own two
    # keys are exchanged first: the events are those whose `entity` is this row's `swapped_key`.
    swapped_key: str = ""
    recent_window: float = 0.0  # of the numerator of a recent ratio; `window` limits it
    time_unit: float = 1.0  # of an elapsed time, in the unit of `window`: 1 / 24 for hours


@dataclass(frozen=True)
class Coverage:
    """How complete a source was in training, in the unit of event times."""

    start_time: float = 0.0  # of its earliest event
    end_time: float = 0.0  # of its latest event
    # The longest interval between consecutive events or, for a related table, from its latest
    # earlier event of any entity to a training row.
    max_gap: float = 0.0
    max_label_gap: float = 0.0  # the longest interval between consecutive labeled events
    labeled_share: float = 1.0  # of the events that are at least one label delay old
    match_rate: float = 1.0  # related table: the share of training rows whose key it has
    # The key and id columns that each identify a row, together with its time.
    identity_columns: tuple[str, ...] = ()
    period_row_counts: tuple[int, ...] = ()  # between the `period_edges`; empty if unknown
    # Each entity, with the time before the last period within which KNOWN_KEY_SHARES of that
    # period's keys had a row; infinite if fewer had one at all.
    known_key_intervals: tuple[tuple[str, tuple[float, ...]], ...] = ()

    @property
    def span(self) -> float:
        return self.end_time - self.start_time

    @property
    def period_edges(self) -> Floats:
        """The bounds of equal periods from `start_time` to `end_time`, each without its end."""
        return np.linspace(self.start_time, self.end_time, PERIOD_COUNT + 1)
