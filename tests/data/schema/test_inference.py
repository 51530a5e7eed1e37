"""Inference of column roles, the target and its classes."""

import pytest

from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.label_typos import find_likely_typos
from rarefit.data.schema.options import ColumnOptions
from rarefit.errors import DataError, UsageError

X = [i * 37 % 11 + 0.5 for i in range(60)]
UNIQUE_INTEGERS = [i * 7919 % 10007 for i in range(60)]


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("name", [f"k{n}" for n in UNIQUE_INTEGERS], "id"),
        ("n", range(1, 61), "id"),
        ("n", [i * 7 % 60 for i in range(60)], "id"),
        ("n", [i for i in range(90) if i % 3], "id"),
        ("n", [*range(50), *[3] * 10], "id"),
        ("", UNIQUE_INTEGERS, "id"),
        ("...1", UNIQUE_INTEGERS, "id"),
        ("AccountID", [9007199254740993 + n for n in UNIQUE_INTEGERS], "id"),
        ("order no", UNIQUE_INTEGERS, "id"),
        ("patient_id", UNIQUE_INTEGERS[:20] * 3, "id"),
        ("ticket", UNIQUE_INTEGERS[:40] + [""] * 20, "id"),
        ("name", [f"k{n}" for n in UNIQUE_INTEGERS[:40]] + [""] * 20, "id"),
        ("invoice", [n if n % 5 else f"C{n}" for n in UNIQUE_INTEGERS], "id"),
        ("income", UNIQUE_INTEGERS, "feature"),
        ("paid", UNIQUE_INTEGERS, "feature"),
        ("num_visits", UNIQUE_INTEGERS, "feature"),
        ("stamp", range(1700000001, 1700000001 + 60 * 30, 30), "feature"),
        ("type_id", [1, 2, 3] * 20, "feature"),
        ("town", [f"t{n}" for n in UNIQUE_INTEGERS[:20]] * 3, "feature"),
        ("note", [f"the caller said it was {n}" for n in UNIQUE_INTEGERS], "text"),
        ("备注", [f"客户来电说订单一直没有收到请尽快处理{n}" for n in UNIQUE_INTEGERS], "text"),
        ("title", [f"Great dress{n}" for n in UNIQUE_INTEGERS], "text"),
        ("x1", [f"the caller said it was {n}" for n in UNIQUE_INTEGERS[:30]] * 2, "text"),
        ("invoice_number", UNIQUE_INTEGERS, "id"),
        ("customer_id", [n + 0.5 for n in UNIQUE_INTEGERS[:20]] * 3, "id"),
        ("nothing", [""] * 60, "ignored"),
        ("_source_row", UNIQUE_INTEGERS, "ignored"),
    ],
)
def test_inferred_role(infer_from_columns, name, cells, role):
    assert infer_from_columns({name: list(cells), "x": X})[1].columns[0].role == role


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("salinity", [20003 + i * 5 // 3 for i in range(60)], "numeric"),
        ("year", range(1950, 2010), "numeric"),
        ("reynolds_number", UNIQUE_INTEGERS, "numeric"),
        ("sales_rank", [i * 7 % 60 + 1 for i in range(60)], "numeric"),
        ("call", [f"{i}:30:00" for i in range(60)], "numeric"),
        ("MGR_ID", UNIQUE_INTEGERS[:12] * 5, "categorical"),
    ],
)
def test_id_like_column_is_a_passthrough_feature(infer_from_columns, name, cells, kind):
    schema = infer_from_columns({name: list(cells), "x": X})[1]
    assert (schema.features[0].name, schema.features[0].kind) == (name, kind)
    assert (schema.id_names, schema.passthrough_names) == ((), (name,))


CLUSTERED_CODES = [117900 + i**2 % 47 * 19 // 2 for i in range(600)]


@pytest.mark.parametrize(
    ("name", "cells", "is_code"),
    [
        ("branch_code", [9020, 1004, 5577] * 200, True),
        ("VNZIP1", [33619, 20166, 75236] * 200, True),
        ("role", CLUSTERED_CODES, True),
        ("salary", CLUSTERED_CODES, False),
        ("pascals", [101300 + i**2 % 601 % 60 for i in range(600)], False),
        ("residents", [int(10007 * 1.1 ** (i % 40)) for i in range(600)], False),
        ("when", [20240101 + i % 5 * 100 + i % 7 * 4 for i in range(600)], False),
        ("lines_of_code", [90, 12, 55] * 200, False),
        ("has_id", [0, 1, 1] * 200, False),
    ],
)
def test_codes_are_categorical_unless_declared_numeric(infer_from_columns, name, cells, is_code):
    assert infer_from_columns({name: cells})[1].cardinalities == (len(set(cells)) * is_code,)
    assert infer_from_columns({name: cells}, numeric=(name,))[1].cardinalities == (0,)


@pytest.mark.parametrize(
    ("option", "name", "cells", "kind", "role"),
    [
        ("feature", "n", range(60), "numeric", "feature"),
        ("feature", "customer_id", UNIQUE_INTEGERS[:20] * 3, "categorical", "feature"),
        ("feature", "name", [f"k{n}" for n in UNIQUE_INTEGERS], "categorical", "feature"),
        ("numeric", "id", range(60), "numeric", "feature"),
        ("numeric", "zip", ["08123", "10115"] * 30, "numeric", "feature"),
        ("numeric", "dose", ["5", "none given", "trace"] * 20, "numeric", "feature"),
        ("text", "name", [f"k{n}" for n in UNIQUE_INTEGERS], "text", "text"),
        ("text", "n", [*X[:59], "oops"], "text", "text"),
    ],
)
def test_options_override_inference(infer_from_columns, option, name, cells, kind, role):
    field = infer_from_columns({name: list(cells), "x": X}, **{option: (name,)})[1].columns[0]
    assert (field.kind, field.role) == (kind, role)


@pytest.mark.parametrize(
    "options",
    [
        {"feature": ("x",), "ignore": ("x",)},
        {"numeric": ("x",), "text": ("1",)},
        {"numeric": ("class",)},
        {"feature": ("class",)},
    ],
)
def test_conflicting_options_are_a_usage_error(infer_from_columns, options):
    with pytest.raises(UsageError, match="cannot be"):
        infer_from_columns({"x": X, "z": X}, **options)


def test_id_is_detected_despite_duplicate_rows(infer_from_columns):
    rows = [*range(30), *[2, 5, 8] * 10]
    columns = {"name": [f"k{UNIQUE_INTEGERS[i]}" for i in rows], "x": [X[i] for i in rows]}
    labels = ["yes" if i in (2, 5, 8) else "no" for i in rows]
    assert infer_from_columns(columns | {"class": labels})[1].id_names == ("name",)


@pytest.mark.parametrize("duplicate_count", [0, 30])
def test_row_numbers_of_a_shuffled_subset_are_an_id(infer_from_columns, duplicate_count):
    numbers = [i * 7919 % 401 for i in range(300)]
    numbers += numbers[2:3] * duplicate_count
    other_columns = {"x": [n % 11 + 0.5 for n in numbers], "class": ["ab"[n < 40] for n in numbers]}
    assert infer_from_columns({"V1": numbers} | other_columns)[1].id_names == ("V1",)
    assert infer_from_columns({"": numbers, "X": numbers} | other_columns)[1].id_names == (
        "column_1",
        "X",
    )
    assert (
        infer_from_columns({"z": other_columns["x"], "rank": numbers} | other_columns)[1].id_names
        == ()
    )
    assert infer_from_columns({"age": [n % 90 for n in numbers]} | other_columns)[1].id_names == ()


def test_id_like_column_is_a_feature_if_there_is_no_other(infer_from_columns):
    assert infer_from_columns({"x": list(range(30))})[1].get_names_by_role("feature") == ("x",)
    assert infer_from_columns({"x": list("abcadeafg")})[1].get_names_by_role("feature") == ("x",)


def test_columns_resolve_by_case_insensitive_name_or_position(infer_from_columns, info_log):
    columns = dict.fromkeys("abcde", X)
    _, schema = infer_from_columns(
        columns, ids=("A",), ignore=("2,c",), group="4", categorical=("e",)
    )
    assert (
        " ".join(field.role for field in schema.columns)
        == "id ignored ignored group feature target"
    )
    assert schema.cardinalities == (11,)
    for fragment in ('Target "class"; positive class "yes" (20 of 60', 'features: "a"', '"b", "c"'):
        assert fragment in info_log.text


def test_invalid_column_references_are_errors(infer_from_columns):
    with pytest.raises(DataError, match=r'no column named "clas".*Did you mean "class"'):
        infer_from_columns({"x": X}, target="clas")
    with pytest.raises(DataError, match="from 1 to 2"):
        infer_from_columns({"x": X}, target="3")
    with pytest.raises(UsageError, match="is the target"):
        infer_from_columns({"x": X}, target="class", ignore=("2",))


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("Label,x,last\na,1,p\nb,2,q\nb,3,q\n", "Label"),
        ("x,y,last\n1,0.5,p\n2,1.5,q\n3,2.5,q\n", "last"),
        ("class,label\na,p\nb,q\nb,q\n", "label"),
        ("x,last\n1,3\n2,7\n3,7\n", "last"),
        ("x,class\n1,1\n2,2\n3,3\n4,3\n", "class"),
        ("x,last,_origin,_source_row\n1,p,original,1\n2,q,original,2\n3,q,copy,2\n", "last"),
    ],
)
def test_default_target(read_content, text, target):
    assert infer_schema(read_content(text)).target == target


def test_ambiguous_target_error_lists_candidates(read_content):
    table = read_content(
        "sick,age,pulse\n" + "".join(f"{n % 2},{n}.5,{n}\n" for n in UNIQUE_INTEGERS)
    )
    with pytest.raises(DataError, match=r'--target\. Likely ones: "sick"\.'):
        infer_schema(table)
    assert infer_schema(table, require_target=False).target is None
    with pytest.raises(DataError, match="has continuous values"):
        infer_schema(table, ColumnOptions(target="age"))


@pytest.mark.parametrize(
    ("labels", "positive", "classes"),
    [
        (["1", "1.0", "1", "0", "NA", ""], None, ("1", "0")),
        (["Yes", "yes", " Yes", "no", "NO", "no", "no"], None, ("no", "Yes")),
        (["TRUE", "FALSE", "FALSE", "NA"], None, ("FALSE", "TRUE")),
        (["yes", "no", "no", "None"], None, ("no", "yes")),
        (["fraud", "ok", "ok", "NULL", "\\N", "#N/A", "nan"], None, ("ok", "fraud")),
        (["NULL", "signal", "NULL"], None, ("NULL", "signal")),
        (["mild", "None", "severe"], None, ("None", "mild", "severe")),
        (["0.000e+00", "1.000e+00"], "1", ("0.000e+00", "1.000e+00")),
        (["+1", "-1"], None, ("-1", "+1")),
        (["TRUE", "wrong"], None, ("wrong", "TRUE")),
        (["a", "b", "b"], "B", ("a", "b")),
        (["10", "9", "2"], None, ("2", "9", "10")),
        (["a", "b", "c"], "b", ("not b", "b")),
    ],
)
def test_class_order_and_positive_class(infer_from_columns, labels, positive, classes):
    _, schema = infer_from_columns({"x": X[: len(labels)], "class": labels}, positive=positive)
    assert schema.classes == classes
    assert schema.positive == (classes[1] if len(classes) == 2 else None)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"], {}, "--positive"),
        (["a", "a"], {}, 'only the label "a"'),
        (["fraud", "ok", "ok"], {"positive": "frad"}, 'Did you mean "fraud"'),
        ([f"c{i}" for i in range(1001)], {"target": "class"}, "more than 1,000"),
    ],
)
def test_invalid_classes_are_errors(infer_from_columns, labels, options, message):
    with pytest.raises(DataError, match=message):
        infer_from_columns({"x": [1.5] * len(labels), "class": labels}, **options)


def test_na_label_is_a_class_with_a_warning(infer_from_columns, info_log):
    _, schema = infer_from_columns({"x": X[:3], "class": ["EU", "NA", "APAC"]})
    assert schema.classes == ("APAC", "EU", "NA")
    assert 'If it means no label, pass --missing "NA"' in info_log.text


def test_allow_tie_accepts_equal_class_counts(read_content):
    assert infer_schema(read_content("x,class\n1,a\n2,b\n"), allow_tie=True).classes == ("a", "b")


def test_typos_are_distinguished_from_similar_labels():
    assert find_likely_typos({">50K": 9, ">50K.": 8, "<=50K": 30}) == [(">50K.", ">50K")]
    assert find_likely_typos({"fraud": 40, "fruad": 1, "ok": 99}) == [("fruad", "fraud")]
    assert find_likely_typos({"No": 90, "Yes": 9, "Y": 2}) == [("Y", "Yes")]
    assert not find_likely_typos({"T": 90, "N": 9, "F": 2, "A": 5})
    assert not find_likely_typos({"-1": 99, "1": 2, "type1": 99, "type2": 2, "imS": 2, "im": 77})
    assert not find_likely_typos(
        {"A": 99, "A-": 2, "A+": 2, "cat": 99, "car": 3, "<30": 5, ">30": 99}
    )
