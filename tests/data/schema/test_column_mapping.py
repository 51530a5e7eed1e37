"""Mapping of a new file's columns and cells to a training schema."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError
from rarefit.io.options import ReadOptions
from rarefit.io.reader import stream_table

TRAINING_CSV = "id,size,grade,class\n7,1.5,1,no\n8,2.5,2,no\n9,3.5,X,yes\n"


@pytest.fixture(scope="module")
def map_content(read_content, write_file):
    """A function that returns the mapping of `text` to the `training` schema, and its table."""

    def build_mapping(text, training=TRAINING_CSV, positive=None, **options):
        schema = infer_schema(read_content(training), ColumnOptions(positive=positive))
        (table,) = stream_table(write_file(text), ReadOptions(**options), schema)
        return ColumnMapping(schema, table), table

    return build_mapping


@pytest.mark.parametrize(
    "text",
    [
        "size,grade\n1.25,2\n",
        " GRADE ,extra,Size\n2.0,x,1.25\n",
        "New rows\nsize;grade\n1,25;2\n",
        "size,grade\n(kg),\n1.25,2\n",
        "Si_ze,gra de\n1.25,2\n",
        "5,1.25,2,no\n",
        "5,1.25,2\n",
        "5;1,25;2;\n",
        "@relation r\n@attribute grade {X,2,1}\n@attribute size real\n@data\n2,1.25\n",
    ],
)
def test_new_file_is_matched_and_encoded_by_the_schema(map_content, text):
    mapping, table = map_content(text)
    matrix = mapping.encode_features(table)
    assert matrix.tolist() == [[1.25, 1]] and matrix.flags.c_contiguous


def test_unseen_categories_are_counted_and_missing_values_are_not(map_content):
    mapping, table = map_content("size,grade\n1,Z\nNA,\n3,Z\n")
    np.testing.assert_array_equal(
        mapping.encode_features(table), [[1, -1], [np.nan, np.nan], [3, -1]]
    )
    assert mapping.unseen_counts == {"grade": 2}


def test_headerless_columns_take_schema_names(map_content):
    mapping, _ = map_content("5,1.25,2\n")
    assert (mapping.id_indices, mapping.get_column_name(0)) == ([0], "id")
    assert (mapping.resolve_index("grade"), mapping.resolve_index("2")) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,sise,grade\n1,2,X\n", 'lacks 1 column .*: "size". Did you mean "sise"'),
        ("a,b,c\n1,2,X\n", 'lacks 2 columns that the model needs: "size", "grade"'),
        ("1.25,2\n", "it needs 4 or 3"),
        ("size,grade\n1,X\nbig,X\n", 'line 3: "big" in column "size" is not a finite number'),
        ("size;grade\n1,234;X\n", "--decimal"),
    ],
)
def test_mismatched_file_is_an_error(map_content, text, message):
    with pytest.raises(DataError, match=message):
        mapping, table = map_content(text)
        mapping.encode_features(table)


def test_training_formats_are_the_default(map_content):
    training = "size;day;class\n1,5;31.01.1970;a\n2,5;01.02.1970;b\n3000;01.03.1970;b\n"
    for text in "size;day\n1.234;01.02.1970\n", "size,day\n1234.0,1970-02-01\n":
        mapping, table = map_content(text, training)
        assert mapping.encode_features(table).tolist() == [[1234, 31]]


def test_integer_training_file_does_not_determine_the_decimal_mark(map_content):
    mapping, table = map_content("size\t\n1.234\t\n", "size\tclass\n1234\ta\n2\tb\n3\tb\n")
    with pytest.raises(DataError, match="--decimal"):
        mapping.encode_features(table)


def test_invalid_first_row_is_not_skipped_as_a_units_row(map_content):
    training = "a,b,grade,class\n1,2,P,no\n2,3,P,no\n3,4,X,yes\n"
    mapping, table = map_content("a,b,grade\nunknown,unknown,X\n", training)
    with pytest.raises(DataError, match="line 2"):
        mapping.encode_features(table)


def test_short_file_has_no_total_row_or_header_detected(map_content):
    _, table = map_content("loss,x\nTotal,5\n", "loss,x,class\nTotal,1,a\nPart,2,b\nPart,3,b\n")
    assert len(table) == 1
    _, table = map_content("oops,red\n2,blue\n", "1,red,a\n2,red,b\n3,blue,b\n")
    assert len(table) == 2


def test_label_encoding(map_content):
    mapping, table = map_content("size,grade,class\n1,1,YES\n1,1,\n1,1,no\n")
    assert mapping.encode_labels(table).tolist() == [1, -1, 0]
    mapping, table = map_content("size,grade,class\n1,1,no\n1,1,yes.\n")
    assert mapping.encode_features(table).shape == (2, 2)
    with pytest.raises(
        DataError, match=r'line 3: .* label "yes\." in column "class"\. Did you mean "yes"'
    ):
        mapping.encode_labels(table)


def test_one_vs_rest_label_encoding(map_content):
    text = "x,class\n1.5,a\n2,b\n3,c\n"
    mapping, table = map_content(text, text, positive="b")
    assert mapping.encode_labels(table).tolist() == [0, 1, 0]


def test_reading_and_writing_import_neither_pandas_nor_numba(samples):
    script = """
import io, sys
import numpy as np
from rarefit.data.schema.column_mapping import ColumnMapping
from rarefit.data.schema.inference import infer_schema
from rarefit.io.cell_formatting import format_cells
from rarefit.io.reader import read_table
from rarefit.io.text_writer import create_text_writer
for path in sys.argv[1:]:
    table = read_table(path)
    schema = infer_schema(table)
    ColumnMapping(schema, table).encode_features(table)
    for format in "csv", "arff":
        writer = create_text_writer(io.BytesIO(), table, schema, format, {"n": None})
        writer.write(table.take([2, 0]), [format_cells(np.array([0.5, np.nan]), None, 2)])
print([name for name in ("pandas", "numba") if name in sys.modules])
"""
    paths = [samples / "payments.csv", samples / "glass.arff"]
    assert subprocess.check_output([sys.executable, "-c", script, *paths]) == b"[]\n"


@pytest.mark.parametrize(
    ("training_values", "scoring_values"),
    [(("FALSE", "TRUE"), ("0", "1.0")), (("0", "1"), ("false", "TRUE")), (("N", "Y"), ("no", "1"))],
)
def test_true_and_1_are_the_same_value(map_content, training_values, scoring_values):
    training = "x,class\n{0},{0}\n{0},{0}\n{1},{1}\n".format(*training_values)
    mapping, table = map_content("x,class\n{0},{0}\n{1},{1}\n".format(*scoring_values), training)
    assert mapping.encode_features(table).tolist() == [[0], [1]] and not mapping.unseen_counts
    assert mapping.encode_labels(table).tolist() == [0, 1]


def test_boolean_in_a_continuous_column_is_an_error(map_content):
    mapping, table = map_content("size,grade\nTRUE,X\n")
    with pytest.raises(DataError, match='"TRUE" in column "size"'):
        mapping.encode_features(table)


UNITS_CSV = "fee,term,rate,class\n$5,36 months,9%,a\n$6,60 months,8%,b\n$7,36 months,7%,b\n"


@pytest.mark.parametrize(
    "text",
    [
        'fee,term,rate\n"$1,200",24 months,12.5%\n',
        "fee,term,rate\n1200,24,12.5\n",
        "fee;term;rate\n1.200,00 USD;2 years;12,5 %\n",
        "$1200,24 months,12.5%\n",
    ],
)
def test_units_are_optional_in_new_files(map_content, text):
    mapping, table = map_content(text, UNITS_CSV)
    assert mapping.encode_features(table).tolist() == [[1200, 24, 12.5]]


def test_another_currency_and_a_possible_fraction_are_errors(map_content):
    mapping, table = map_content("fee,term,rate\n€5,24,0.125\n", UNITS_CSV)
    with pytest.raises(DataError, match=r'(?s)"€5" .* is not a number in "\$".*"0.125" .* scale'):
        mapping.encode_features(table)


def test_unitless_feature_accepts_currency_amounts(map_content):
    mapping, table = map_content("size,grade\n$1.25,2\n")
    assert mapping.encode_features(table).tolist() == [[1.25, 1]]


def test_codes_match_in_any_spelling_and_na_is_missing(map_content):
    training = "branch_code,class\n510,a\n408.0,b\n408,b\nNULL,b\n"
    mapping, table = map_content("branch_code,z\n510.0,1\n408,1\nNA,1\n7,1\n", training)
    np.testing.assert_array_equal(mapping.encode_features(table)[:, 0], [1, 0, np.nan, -1])


def test_text_keys_resolve_to_their_cells(map_content):
    rows = "".join(f"the caller said it was {i},{i % 3}.5,{'abb'[i % 3]}\n" for i in range(12))
    mapping, table = map_content("x,Note\n1, call me back \n2,?\n", f"note,x,class\n{rows}")
    (field,) = mapping.schema.text_fields
    schema = replace(mapping.schema, columns=(replace(field, role="feature"),))
    mapping = ColumnMapping(schema, table)
    keys = mapping.encode_features(table)[:, 0]
    assert mapping.get_texts(table)[keys].to_pylist() == ["call me back", ""]
