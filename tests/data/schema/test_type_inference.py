"""Inference of column types, and parsing of numbers, dates and units."""

import numpy as np
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.errors import DataError

NAN = np.nan
NUMBERS = [f"{i * 37 % 101}.5" for i in range(300)]


@pytest.fixture(scope="module")
def encode_cells(infer_from_columns):
    """A function that encodes `cells`, and checks that training and scoring agree."""

    def encode_first_column(cells, delimiter=",", other_columns=None, **read_options):
        table, schema = infer_from_columns(
            {"x": cells, **(other_columns or {})}, delimiter, read_options
        )
        training_matrix = ColumnMapping(schema, table, is_training_table=True).encode_features(
            table
        )
        scoring_matrix = ColumnMapping(schema, table).encode_features(table)
        np.testing.assert_array_equal(training_matrix, scoring_matrix)
        assert schema.features[0].kind != "categorical"
        return training_matrix[:, 0]

    return encode_first_column


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1.234", " 5 ", "+2e3"], [1.234, 5, 2000]),
        (",", ['"1,234.5"', '"1,234"', "7"], [1234.5, 1234, 7]),
        (",", ['"1,234"', '"12,345"', "7"], [1234, 12345, 7]),
        (",", ['"12,5"', '"1,234"', "7"], [12.5, 1.234, 7]),
        (";", ["12,5", "1.234,5", "1.234"], [12.5, 1234.5, 1234]),
        (";", ["1 234,5", "1\u00a0000", "\u22122"], [1234.5, 1000, -2]),
        (";", ["0.123", "1.234", "1'000.5"], [0.123, 1.234, 1000.5]),
        (";", ["1.234,5-", "2e-1", "-3"], [-1234.5, 0.2, -3]),
        (",", ["(5.5)", '"1,23,456"', ".5"], [-5.5, 123456, 0.5]),
        (",", ["1700000001", "1700000031", "1e39"], [1700000001, 1700000031, 1e39]),
        (",", ["1", "", " ", "?", "NA", "N/A", "NaN", "null", "#DIV/0!"], [1] + [NAN] * 8),
        (";", ["1,5", "", "NA", "#N/A"], [1.5, NAN, NAN, NAN]),
    ],
)
def test_number_formats(encode_cells, delimiter, cells, expected):
    np.testing.assert_array_equal(encode_cells(cells, delimiter), expected)


def test_ambiguous_decimal_mark_follows_other_columns_or_is_an_error(encode_cells):
    cells = ["1.234", "2.500", "7"]
    assert encode_cells(cells, ";", {"z": ["1,5", "2", "3"]})[0] == 1234
    assert encode_cells(cells, ";", {"z": ["1.5", "2", "3"]})[0] == 1.234
    assert encode_cells(cells, ";", decimal=",")[0] == 1234
    with pytest.raises(DataError, match=r'(?s)line 2: "1\.234" in column "x".*--decimal'):
        encode_cells(cells, ";")


def test_user_missing_tokens_become_nan(encode_cells):
    encoded = encode_cells(["-999.0", "gone", "1"], missing=("-999", "gone"))
    np.testing.assert_array_equal(encoded, [NAN, NAN, 1])


def test_na_and_none_are_categories_in_text(infer_from_columns):
    _, schema = infer_from_columns(
        {"region": ["NA", "EU", "None", "?", "", " EU "], "only": ["NA", "None"] * 3}
    )
    assert [field.categories for field in schema.features] == [("EU", "NA", "None"), ("NA", "None")]


def test_composed_and_decomposed_accents_are_one_category(infer_from_columns):
    _, schema = infer_from_columns({"town": ["caf\u00e9", "cafe\u0301", "bar"]})
    assert schema.features[0].categories == ("bar", "caf\u00e9")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*NUMBERS[:19], "oops"], 'line 21: "oops" in column "x" is not a number'),
        (["oops", *NUMBERS[:297], "a", "b"], 'line 2: "oops" .* nor are 2 more'),
        (["1", "inf", "-Infinity"], 'line 3: "inf" .* not a finite number'),
        (["1", "1e999", "2"], 'line 3: "1e999"'),
    ],
)
def test_invalid_cell_is_an_error_with_hints(infer_from_columns, cells, message):
    with pytest.raises(DataError, match=message) as error:
        infer_from_columns({"x": cells})
    assert "--missing" in error.value.hint and "--categorical" in error.value.hint
    assert infer_from_columns({"x": cells}, categorical=("x",))[1].features[0].kind == "categorical"


def test_invalid_cell_in_an_ignored_column_is_not_an_error(infer_from_columns):
    _, schema = infer_from_columns({"x": [*NUMBERS[:19], "oops"], "z": NUMBERS[:20]}, ignore=("x",))
    assert schema.get_names_by_role("feature") == ("z",)


def test_many_invalid_cells_make_a_column_categorical_with_a_warning(infer_from_columns, info_log):
    _, schema = infer_from_columns({"code": [*NUMBERS[:296], "V57", "V58", "E909", "V45"]})
    assert schema.features[0].kind == "categorical"
    assert '"code" is read as categories, since 4 of its 300' in info_log.text


def test_case_variants_are_merged_for_words_but_not_codes(infer_from_columns, info_log):
    columns = {
        "town": ["New York", "new\u00a0york", "New York", "Paris", "Paris.", "Paris"],
        "gene": ["AA", "Aa", "aa", "AaBb", "aabb", "AA"],
    }
    _, schema = infer_from_columns(columns)
    assert schema.features[0].categories == ("New York", "Paris", "Paris.")
    assert schema.cardinalities[1] == 5
    assert 'is read as "New York"' in info_log.text and '"Paris." may be a typo' in info_log.text
    assert infer_from_columns(columns, categorical=("town",))[1].cardinalities[0] == 4


def test_postcodes_are_categories(infer_from_columns):
    _, schema = infer_from_columns({"zip": ["08123", "10115", "08123"]})
    assert schema.features[0].categories == ("08123", "10115")


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        ("1970-02-13", 43),
        ("1970-02-13T06:00:00", 43.25),
        ("1970-02-13 08:00:00.000+02:00", 43.25),
        ("1970-02-13T06:00Z", 43.25),
        ("1970/2/13", 43),
        ("13.02.1970", 43),
        ("13/2/70 6:00 PM", 43.75),
        ("02/13/1970", 43),
        ("13-Feb-70", 43),
        ("13FEB1970:06:00:00", 43.25),
        ("13-FEB-70 06.00.00.000000 PM", 43.75),
        ('"Friday, February 13th, 1970"', 43),
    ],
)
def test_date_formats(encode_cells, cell, days):
    milliseconds = np.rint(
        encode_cells([cell, "", cell]) * 86_400_000
    )  # lower bits pack the offset
    np.testing.assert_array_equal(milliseconds, np.rint(np.array([days, NAN, days]) * 86_400_000))


def test_times_of_day_are_ordered_and_independent_of_date_order(encode_cells):
    times = ["6:00", "18:00:00", "12:00 AM", "3:00:00 p.m.", ""]
    np.testing.assert_array_equal(encode_cells(times), [0.25, 0.75, 0, 0.625, NAN])
    assert encode_cells(times, date_order="dmy")[0] == 0.25
    other_columns = {"at": times[:4], "z": ["12/31/1999"] * 4}
    assert encode_cells(["01/01/1970", "01/02/1970"] * 2, other_columns=other_columns)[1] == 1


def test_time_among_dates_is_invalid_and_zero_date_is_missing(infer_from_columns, encode_cells):
    with pytest.raises(DataError, match=r'"00:00:00" .* is not a date'):
        infer_from_columns({"x": ["2023-02-28"] * 20 + ["00:00:00"]})
    cells = ["1970-01-02", "0000-00-00", "0000-00-00 00:00:00"]
    np.testing.assert_array_equal(encode_cells(cells), [1, NAN, NAN])


def test_ambiguous_day_and_month_is_an_error(encode_cells):
    cells = ["01/01/1970", "01/02/1970", "01/02/1970"]
    with pytest.raises(DataError, match=r'(?s)line 3: "01/02/1970".*--date-order'):
        encode_cells(cells)
    assert encode_cells(cells, date_order="dmy")[1] == 31
    assert encode_cells(cells, other_columns={"z": ["12/31/1999"] * 3})[1] == 1


def test_nonexistent_date_is_invalid(infer_from_columns):
    with pytest.raises(DataError, match=r'"2023-02-29" .* is not a date'):
        infer_from_columns({"x": ["2023-02-28"] * 20 + ["2023-02-29"]})


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ['"$1,234.50"', "-$5", "($5.00)", " $ - ", "0"], [1234.5, -5, -5, 0, 0]),
        ("\t", ["$1,234", "$12,000", "N/A"], [1234, 12000, NAN]),
        (";", ["1.234,50 €", "7 €", "2.000 €"], [1234.5, 7, 2000]),
        (",", ["12.5%", "21%", ""], [12.5, 21, NAN]),
        (",", ["36 months", "60 months", "1 year"], [36, 60, 12]),
        (",", ["1 vehicle", "2 vehicles", "0 vehicles"], [1, 2, 0]),
        (",", ["27:15:00", "0:00:30", "3:00:00"], [98100, 30, 10800]),
        (",", ["1:00:00"] * 299 + ["25:00:00"], [3600] * 299 + [90000]),
    ],
)
def test_numbers_with_units(encode_cells, delimiter, cells, expected):
    np.testing.assert_array_equal(encode_cells(cells, delimiter), expected)


def test_euro_amounts_with_three_decimals_are_ambiguous(encode_cells):
    with pytest.raises(DataError, match="--decimal"):
        encode_cells(["1.234 €", "2.500 €", "700 €"])


@pytest.mark.parametrize(
    "cells",
    [
        ["860xx", "309xx", "917xx"] * 10,
        ["4G", "5G", "3G"] * 10,
        ["$5", "€5", "£5"] * 10,
        ["1 May", "2 May", "3 May"] * 10,
    ],
)
def test_numbers_with_incompatible_suffixes_are_categorical(infer_from_columns, cells):
    field = infer_from_columns({"x": cells, "z": [1.5] * len(cells)})[1].columns[0]
    assert (field.role, set(field.categories)) == ("feature", set(cells))


def test_many_amounts_in_several_currencies_are_an_error(infer_from_columns):
    with pytest.raises(DataError, match=r'line 42: "€7" .* several currencies: "\$", "€"'):
        infer_from_columns({"x": [f"${i}" for i in range(40)] + ["€7"]})


def test_true_and_1_are_one_category(infer_from_columns):
    for cells in ["TRUE", "1", "FALSE", "TRUE", "0", "FALSE"], ["1", "0"] * 150 + ["TRUE"]:
        assert infer_from_columns({"x": cells})[1].cardinalities == (2,)
    assert infer_from_columns({"x": ["N", "F", "T", "1"] * 2})[1].cardinalities == (4,)


def test_warnings_of_one_kind_are_merged(infer_from_columns, info_log):
    city = ["New York"] * 9 + ["new york", "NEW YORK", "New  York", "New-York", "NewYork"]
    infer_from_columns(
        dict.fromkeys("abc", city) | dict.fromkeys("de", NUMBERS[:11] + ["lost"] * 3)
    )
    warnings = [record.getMessage() for record in info_log.records if record.levelname == "WARNING"]
    assert [warning.rpartition(". ")[2] for warning in warnings] == [
        'Likewise "b", "c".',
        'Likewise "e".',
    ]
    assert '"NEW YORK", "New  York" are read as "New York"' in warnings[0]
