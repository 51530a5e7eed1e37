"""The encoding of single keys and dates, as the server uses it."""

import numpy as np
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping, encode_entity_keys
from rarefit.data.schema.schema import ENTITY_KEY, Field, Schema
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.io.typed_columns import convert_values
from rarefit.models.fast_path import encode_cell, encode_key
from rarefit.preprocessing.history.encoding import encode_event_keys

CELLS = [
    *("C017", " 12 N  Main St. ", "É", "\tx", "007", "7.0", "7,00", "1.10", "1e3", "-5", "+5"),
    *("1" * 16, "0" * 20 + "1", "", " ", "NA", "null", "?", "-", "None"),
    *(7, -7, 7.0, 1.1, 2**53 + 1, float("nan"), None, True),
]


@pytest.mark.parametrize("encode_column", [encode_entity_keys, encode_event_keys])
@pytest.mark.parametrize("is_numeric_code", [False, True])
def test_key_equals_column_encoding(encode_column, is_numeric_code):
    field = Field("card", ENTITY_KEY, "id", is_numeric_code=is_numeric_code)
    expected = [encode_column(convert_values([cell], ())[0], field)[0] for cell in CELLS]
    np.testing.assert_equal([encode_key(field, cell, encode_column) for cell in CELLS], expected)


@pytest.mark.parametrize("order", ["dmy", "mdy"])
def test_numeric_date_equals_column_encoding(order):
    field = Field("day", "date", "feature", date_order=order, century=1977)
    cells = ["5/7/2010", "05.07.76", "5-7-77", "1/2/99 9:05", "12/11/2020 23:59:58", "1.2.03"]
    cells.append("1/2-2020")
    table = Table.from_cells("rows", ["day"], [convert_values(cells, ())[0].cells], Dialect())
    expected = ColumnMapping(Schema((field,)), table).encode_column(table, field)
    assert [encode_cell(field, cell) for cell in cells] == expected.tolist()
    for cell in "13/13/2020", "1/2/2020 24:00":
        with pytest.raises(ValueError):
            encode_cell(field, cell)
