import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefit.data import arrow_arrays
from rarefit.data.parsers.units import DURATION
from rarefit.data.table.column import Column


def parse_cells(cells, decimal_mark=".", unit=""):
    return Column(arrow_arrays.from_strings(cells)).parse_numbers(decimal_mark, unit)


@pytest.mark.parametrize(
    ("decimal_mark", "unit", "expected"),
    [
        (".", "$", {"$1,234.50": 1234.5, "-$5": -5, "$-5": -5, "($5.00)": -5, "$(7.5)": -7.5}),
        (
            ".",
            "$",
            {" $ -  ": 0, "$  8": 8, "12 USD": 12, "US$3": 3, "$5-": -5, "7": 7, "$.5": 0.5},
        ),
        (".", "$", {"$1.2M": 1.2e6, "$45k": 45000, "$2 bn": 2e9, "$1.1B": 1.1e9, "$3m": 3e6}),
        (",", "€", {"1.234,50 €": 1234.5, "-3,5€": -3.5, "EUR 1 000": 1000, "5,- €": 5, "- €": 0}),
        (",", "€", {"1,2 M€": 1.2e6, "(4,00 €)": -4, "4,00- €": -4}),
        (".", "₹", {"Rs. 1,23,456": 123456, "₹12": 12}),
        (".", "%", {"12.5%": 12.5, "-3 %": -3, "(0.25%)": -0.25, "1e-2%": 0.01}),
        (".", "month", {"36 months": 36, "1 Month": 1, "6mo": 6, "2 years": 24, "3 month(s)": 3}),
        (".", "kg", {"1.5kg": 1.5, "800 g": 0.8, "2 KG": 2, "1 lb": 0.45359237}),
        (".", "°c", {"-4.5°C": -4.5, "21 °C": 21}),
        (".", "k", {"1.5K": 1500, "2M": 2e6, "300": 300}),
        (".", "", {"1,234.56789012345678901": 1234.56789012345678901, "(1,000e3)": -1e6}),
        (",", "", {"0,123": 0.123, "1.234,5e1": 12345, "1.000.000.000.000.000.000": 1e18}),
        (".", DURATION, {"27:15:00": 98100, "45:10": 2710, "-0:00:01.5": -1.5, "12": 12}),
        (".", DURATION, {"2 days 03:00:00": 183600, "-1 days +23:00:00": -3600, "1h 30m": 5400}),
        (".", DURATION, {"1 day, 0:00:05": 86405, "PT1H30M": 5400, "45 min": 2700}),
    ],
)
def test_formatted_numbers_parse_in_the_column_unit(decimal_mark, unit, expected):
    parsed = parse_cells([*expected, "", "NA"], decimal_mark, unit)
    np.testing.assert_array_equal(parsed.values, [*expected.values(), np.nan, np.nan])
    assert not len(parsed.invalid_indices)


@pytest.mark.parametrize(
    ("unit", "cells"),
    [
        ("", ["0,123", "1,2,3", "12,34.5", "$5", "5%", "(5", "5)", "--5", "1e999", "3-4", "e5"]),
        ("$", ["€5", "$5 each", "$1,23", "$", "($5", "-$5-", "$5 $6", "$\u0665"]),
        ("year", ["5-year", "5-Year", "3 weeks", "10+ years", "< 1 year", "1 to 2 years"]),
        ("g", ["4G", "860xx", "11th"]),
        (DURATION, ["1:75:00", "h", "PT", "soon"]),
    ],
)
def test_malformed_numbers_and_other_units_are_invalid(unit, cells):
    parsed = parse_cells(cells, ".", unit)
    assert parsed.invalid_indices.tolist() == list(range(len(cells)))
    assert np.isnan(parsed.values).all()


@given(st.lists(st.decimals(-(10**17), 10**17, places=3), min_size=1, max_size=20))
def test_formatted_amount_equals_correctly_rounded_float(amounts):
    cells = [f"${amount:,}" if amount >= 0 else f"(${-amount:,})" for amount in amounts]
    assert parse_cells(cells, ".", "$").values.tolist() == list(map(float, amounts))
