"""Inference of the date order and the century."""

from datetime import date, timedelta

import numpy as np
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.errors import DataError

DATES_IN_2024 = [date(2024, 1, 3) + timedelta(5 * i) for i in range(30)]


def make_yearly_dates(first_year, last_year):
    return [date(year, year % 12 + 1, year % 27 + 1) for year in range(first_year, last_year + 1)]


def to_epoch_days(dates):
    return [(day - date(1970, 1, 1)).days for day in dates]


def format_dates(dates, pattern):
    return [day.strftime(pattern) for day in dates]


@pytest.mark.parametrize(
    ("dates", "pattern"),
    [
        (make_yearly_dates(1931, 1993), "%d-%b-%y"),
        (make_yearly_dates(1925, 1965), "%d/%m/%y"),
        (make_yearly_dates(1921, 1998), "%m/%d/%y"),
        (make_yearly_dates(1946, 2019), "%y-%m-%d"),
        (make_yearly_dates(2018, 2054), "%d.%m.%y"),
        (make_yearly_dates(2001, 2023), "%d/%m/%y"),
        (DATES_IN_2024, "%y-%m-%d"),
        (DATES_IN_2024, "%y/%m/%d"),
        (DATES_IN_2024, "%d-%m-%y"),
        (DATES_IN_2024, "%-d.%-m.%y"),
        ([date(year, 6, 1) for year in range(1961, 2009)], "%b-%y"),
        ([date(2024, month, 1) for month in range(1, 13)], "%b-%y"),
    ],
)
def test_two_digit_years_get_the_century_with_the_shortest_span(
    infer_from_columns, read_content, dates, pattern
):
    table, schema = infer_from_columns({"x": format_dates(dates, pattern)})
    matrix = ColumnMapping(schema, table, is_training_table=True).encode_features(table)
    assert matrix[:, 0].tolist() == to_epoch_days(dates)
    for day in dates[0], dates[-1]:
        batch = read_content(f"x,z\n{day.strftime(pattern)},1\n", header=True)
        assert ColumnMapping(schema, batch).encode_features(batch).tolist() == [
            to_epoch_days([day])
        ]


def test_century_from_full_years_applies_to_two_digit_years(infer_from_columns, read_content):
    _, schema = infer_from_columns({"x": format_dates(make_yearly_dates(1930, 1990), "%Y-%m-%d")})
    batch = read_content("x,z\n16-Mar-39,1\n", header=True)
    assert ColumnMapping(schema, batch).encode_features(batch).tolist() == [
        to_epoch_days([date(1939, 3, 16)])
    ]


def test_ambiguous_year_position_is_an_error(infer_from_columns):
    cells = format_dates(make_yearly_dates(2001, 2023), "%y-%m-%d")
    with pytest.raises(DataError, match=r'(?s)the year first.*--date-order "ymd"'):
        infer_from_columns({"x": cells})
    _, schema = infer_from_columns({"x": cells}, ",", {"date_order": "ymd"})
    assert schema.columns[0].date_order == "ymd"


def test_one_typo_does_not_change_the_year_position(infer_from_columns):
    with pytest.raises(DataError, match=r'"31-02-24" .* is not a date'):
        infer_from_columns({"x": [*format_dates(DATES_IN_2024, "%d-%m-%y"), "31-02-24"]})


def test_one_invalid_date_does_not_change_a_batch_order(infer_from_columns, read_content):
    _, schema = infer_from_columns({"x": format_dates(DATES_IN_2024, "%d/%m/%Y")})
    batch = read_content("x,z\n02/03/2024,1\n01/13/2024,1\n")
    with pytest.raises(DataError, match=r'(?s)"01/13/2024" .* order dmy.*--date-order'):
        ColumnMapping(schema, batch).encode_features(batch)


def test_file_in_another_order_is_parsed_with_a_warning(infer_from_columns, read_content, info_log):
    _, schema = infer_from_columns({"x": format_dates(DATES_IN_2024, "%d/%m/%Y")})
    batch = read_content("x,z\n" + "".join(format_dates(DATES_IN_2024, "%m/%d/%Y,1\n")))
    np.testing.assert_array_equal(
        ColumnMapping(schema, batch).encode_features(batch)[:, 0], to_epoch_days(DATES_IN_2024)
    )
    assert "read as mdy, though training had dmy" in info_log.text


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("app", ["1.2.10", "2.1.12", "1.4.11"]),
        ("os", ["10.15.10", "11.2.14", "1.0.0"]),
        ("version", ["2024.1.10", "2023.12.1"]),
        ("api_version", ["1.1", "1.10", "1.2"]),
        ("x", ["Jan-01", "Mar-15", "Dec-31"]),
    ],
)
def test_versions_and_dates_without_a_year_are_categorical(infer_from_columns, name, cells):
    assert set(infer_from_columns({name: cells * 5})[1].features[0].categories) == set(cells)
