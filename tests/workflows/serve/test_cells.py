"""Single cells are encoded as in a table."""

import pytest

from rarefit.data.schema.schema import Field, Schema
from rarefit.io.options import ReadOptions
from rarefit.workflows.serve.cells import CellEncoder
from rarefit.workflows.serve.protocol import BodyParser

TIMESTAMPS = [
    *("2026-03-29T02:30:07.25+05:30", "2026-10-25 01:30Z", "Oct 2, 26 12:05:09 p.m. EST"),
    *("2/10/2026 12:05 AM", "31 Sep 2026 1:00 pm", "2026-10-02 IST", "02-Oct-26"),
    *(1_790_000_000, "1790000000123"),
]


def encode_or_reject(encode, *arguments):
    try:
        return encode(*arguments)
    except ValueError:
        return None


@pytest.mark.parametrize(
    ("zones", "training_timezone", "timezone"),
    [
        (("naive",), "", None),
        (("naive",), "", "Asia/Tokyo"),
        (("+01:00", "+02:00"), "", None),
        (("naive",), "Europe/Paris", None),
        (("unix",), "", None),
    ],
)
def test_timestamp_is_encoded_without_a_table(zones, training_timezone, timezone, monkeypatch):
    field = Field(
        "time", "date", "feature", date_order="dmy", zones=zones, timezone=training_timezone,
        midnight_share=0.0,
    )  # fmt: skip
    body = b'{"inputs": []}'
    dialect = BodyParser(ReadOptions(timezone=timezone)).parse_json(body, None).dialect
    encoder = CellEncoder(Schema((field,), ("a", "b"), "b"), dialect)
    expected = [encode_or_reject(encoder._encode_as_table, "time", cell) for cell in TIMESTAMPS]
    monkeypatch.setattr(encoder, "_is_unambiguous", lambda *_: False)  # disables the table path
    assert [encode_or_reject(encoder.encode_cell, field, cell) for cell in TIMESTAMPS] == expected
    assert any(expected)
