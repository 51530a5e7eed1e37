"""The sentences that state the values of history features."""

import math

import numpy as np
import pytest

from rarefit.data.schema.history_names import format_aggregate_name
from rarefit.data.schema.history_spec import ALL_ROWS, OWN_TABLE, STATISTICS, Aggregate
from rarefit.data.schema.schema import EventSource, Field, HistorySpec, Schema
from rarefit.models.explain.history_inputs import describe_history_inputs
from rarefit.models.explain.history_reasons import describe_history_values

OWN_SOURCE = EventSource("cards", Schema(()), "time", ("card",))
RELATED_SOURCE = EventSource("logins", Schema(()), "time", ("card",), join_columns=("card",))
HISTORY = HistorySpec(OWN_SOURCE, (RELATED_SOURCE,), ("card",), label_delay=7.0)
HOUR = 1 / 24


def make_field(aggregate):
    related_name = "" if aggregate.source_index == OWN_TABLE else RELATED_SOURCE.name
    name = format_aggregate_name(aggregate, True, related_name)
    return Field(name, "numeric", "feature", aggregate=aggregate)


def describe_values(aggregate, values, history=HISTORY):
    return describe_history_values(make_field(aggregate), history, np.array(values))


@pytest.mark.parametrize(
    ("aggregate", "value", "expected"),
    [
        (Aggregate("count", "card", HOUR), 9, "card: 9 rows in the last hour"),
        (Aggregate("count", "card"), 12_345, "card: 12,345 rows so far"),
        (Aggregate("count", "card", 7, "", 0), 1, "logins per card: 1 row in the last 7 days"),
        (
            Aggregate("mean_ratio", "card", 30, "amount"),
            6.23,
            "amount is 6.2x this card's 30-day mean",
        ),
        (
            Aggregate("mean_ratio", ALL_ROWS, HOUR, "amount"),
            0.5,
            "amount is 0.5x the overall 1-hour mean",
        ),
        (Aggregate("recency", "card"), 4 / 1440, "card: 4 minutes since the previous row"),
        (Aggregate("recency", "card"), math.nan, "card: no earlier row"),
        (Aggregate("count", "payer", swapped_key="payee"), 2, "payee as payer: 2 rows so far"),
        (
            Aggregate("recent_max_ratio", "card", column="amount", recent_window=1),
            4.595,
            "card: maximum amount in the last day is 4.6x its mean so far",
        ),
        (Aggregate("age", "card"), 12.2, "card: 12 days since the first row"),
        (
            Aggregate("familiarity", "card", math.inf, "shop"),
            0,
            "card: 0% of rows so far had this shop",
        ),
        (
            Aggregate("positive_rate", "card", 1),
            0.25,
            "card: known positive rate of 25% in the last day of labels",
        ),
        (Aggregate("last", "card", math.inf, "amount"), 19.989999, "card: previous amount = 19.99"),
    ],
)
def test_sentence_states_value(aggregate, value, expected):
    assert describe_values(aggregate, [value]) == [expected]


@pytest.mark.parametrize("statistic", STATISTICS)
def test_every_statistic_describes_extreme_values_in_row_order(statistic):
    values = [3, math.nan, 0, 3e38, 1e-40, 3, math.inf]
    sentences = describe_values(Aggregate(statistic, "card", 7, "amount"), values)
    assert sentences[0] == sentences[5] != sentences[2]
    assert all("card" in sentence and "nan" not in sentence for sentence in sentences)


def test_counter_is_not_formatted_as_days():
    history = HistorySpec(OWN_SOURCE, is_in_days=False)
    assert describe_values(Aggregate("recency", "card"), [3], history) == [
        "card: 3 time units since the previous row"
    ]


def test_required_history_covers_window_and_label_delay():
    aggregates = Aggregate("count", "card", 10), Aggregate("positive_rate", "card", 7)
    fields = Field("fraud", "categorical", "target"), *map(make_field, aggregates)
    history = HistorySpec(OWN_SOURCE, label_delay=7.0)
    assert describe_history_inputs(Schema(fields, history=history)) == [
        (
            "--history",
            'The rows of the previous 14 days, with the labels in "fraud" for rows older than '
            "7 days.",
        )
    ]
