"""Equivalent spellings of units, null tokens and labels are encoded identically."""

from dataclasses import replace

import numpy as np
import pytest

from rarefit.data import arrow_arrays
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.data.table.dialect import Dialect
from rarefit.data.table.table import Table
from rarefit.errors import DataError

INTEGERS = np.arange(1, 100)
PERCENTAGES = [f"{value}%" for value in INTEGERS]
MONTHS = ["36 months", "60 months"] * 20


def build_table(cells):
    return Table.from_cells(
        "t.csv", ["rate"], [arrow_arrays.from_strings(map(str, cells))], Dialect()
    )


def fit_schema(cells, **options):
    return infer_schema(build_table(cells), ColumnOptions(**options), classes="ny", quiet=True)


def encode_blocks(schema, *blocks):
    mapping = ColumnMapping(schema, build_table(blocks[0]))
    return np.concatenate([mapping.encode_features(build_table(block)).ravel() for block in blocks])


@pytest.mark.parametrize(
    ("training_cells", "scoring_cells", "expected"),
    [
        (PERCENTAGES, INTEGERS / 100, INTEGERS),
        (PERCENTAGES, INTEGERS, INTEGERS),
        (PERCENTAGES, [12.5], [12.5]),
        (PERCENTAGES, ["0.5%", 0], [0.5, 0]),
        (PERCENTAGES, ["5%", *INTEGERS / 100], [5, *INTEGERS]),
        (INTEGERS / 100, PERCENTAGES, INTEGERS / 100),
        (INTEGERS / 100, ["12.5%", 0.3], [0.125, 0.3]),
        (INTEGERS, PERCENTAGES, INTEGERS),
        (INTEGERS, ["0.5%"], [0.5]),
        (INTEGERS / 100, [f"{value / 100}%" for value in INTEGERS], INTEGERS / 100),
        (MONTHS, [36, 36, 60] * 10, [36, 36, 60] * 10),
        ([36, 60] * 20, ["36 months"], [36]),
        (INTEGERS, ["$5,000"], [5000]),
    ],
)
def test_unit_in_only_one_table_gives_the_training_scale(training_cells, scoring_cells, expected):
    np.testing.assert_array_equal(
        encode_blocks(fit_schema(training_cells), scoring_cells), expected
    )


@pytest.mark.parametrize(
    ("training_cells", "scoring_cells"),
    [
        (PERCENTAGES, [0.25]),
        (INTEGERS / 100, ["0.5%"]),
        (MONTHS, [3]),
        (MONTHS, [3, 5] * 20),
        ([3, 5] * 20, MONTHS),
        (INTEGERS, [f"{value * 1000} g" for value in INTEGERS]),
        (INTEGERS, [f"{value // 60}h {value % 60}m" for value in INTEGERS]),
        ([f"${value}" for value in INTEGERS], INTEGERS * 100),
    ],
)
def test_uncertain_scale_is_an_error(training_cells, scoring_cells):
    with pytest.raises(DataError, match=r'column "rate" .* another scale'):
        encode_blocks(fit_schema(training_cells), scoring_cells)


def test_scale_of_the_first_block_applies_to_later_blocks():
    schema = fit_schema(PERCENTAGES)
    assert encode_blocks(schema, INTEGERS / 100, [0.25])[-1] == 25
    assert encode_blocks(schema, [0], INTEGERS, [0.25])[-1] == 0.25
    for blocks in (INTEGERS, INTEGERS / 100), (INTEGERS / 100, [45]):
        with pytest.raises(DataError, match="earlier rows"):
            encode_blocks(schema, *blocks)


def test_training_column_of_percentages_and_fractions_is_an_error():
    assert fit_schema([*PERCENTAGES, 0, 45]).features[0].unit == "%"
    with pytest.raises(DataError, match="may be a fraction"):
        fit_schema([*PERCENTAGES, *INTEGERS / 100])


@pytest.mark.parametrize("token", ["NULL", "\\N", "null", "NaN"])
@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["a", "b"], {}),
        (["a", "b"], {"categorical": ("rate",)}),
        (["1.5", "2"], {}),
        (["2024-01-31", "2024-02-01"], {}),
        (["red green", "blue"], {"text": ("rate",)}),
    ],
)
def test_null_token_equals_an_empty_cell(token, cells, options):
    schema = fit_schema([*cells, token] * 3, **options)
    assert schema == fit_schema([*cells, ""] * 3, **options)
    schema = replace(schema, columns=(replace(schema.columns[0], role="feature"),))
    assert np.isnan(encode_blocks(schema, [token, "", cells[0]])).tolist() == [True, True, False]


def test_field_of_format_2_keeps_null_as_a_category():
    schema = fit_schema(["a", "b"] * 3)
    field = replace(schema.columns[0], categories=("NULL", "a"), null_is_missing=False)
    assert encode_blocks(replace(schema, columns=(field,)), ["NULL", "\\N"]).tolist() == [0, -1]


def encode_labels(cells, **options):
    table = build_table(cells)
    schema = infer_schema(table, ColumnOptions("rate", **options), require_target=False, quiet=True)
    return ColumnMapping(schema, table, is_training_table=True).encode_labels(table).tolist()


@pytest.mark.parametrize("cells", ["True True 1 False 0 0 0", "1 yes Y no N 0.0 0"])
def test_spellings_of_a_boolean_are_one_label(cells):
    assert encode_labels(cells.split(), positive="1") == [1, 1, 1, 0, 0, 0, 0]


def test_labels_that_differ_in_trailing_zeros_need_categorical():
    cells = ["1", "1.0", "4.1", "4.10"]
    with pytest.raises(DataError, match=r'(?s)"4.1" and "4.10".*--categorical'):
        encode_labels(cells)
    assert encode_labels(cells, categorical=("rate",)) == [0, 0, 1, 2]
