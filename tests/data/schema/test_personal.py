"""Detection and hashing of personal identifiers."""

import numpy as np
import pandas as pd
import pytest

from rarefit.data.schema.hashed_categories import HashedCategories, hash_categories, hash_category
from rarefit.data.schema.inference import infer_schema
from rarefit.data.schema.options import ColumnOptions
from rarefit.io.frames.conversion import frame_to_table

RNG = np.random.default_rng(0)
PERSON_IDS = RNG.integers(60, size=400)
LONG_NUMBERS = RNG.integers(3 * 10**9, 9 * 10**9, 60)[PERSON_IDS]
GIVEN_NAMES = ["Anna", "Peter", "Maria", "Ngozi", "Wei", "Sven", "Laura", "Tariq", "John", "Ines"]
WORDS = [
    first + second for first in ("ash", "elm", "oak", "fir", "yew") for second in "abcdefghijkl"
]


def format_values(template):
    return [template.format(index, 1000 + 37 * index) for index in PERSON_IDS]


def append_luhn_digit(digits):
    products = [int(digit) * (2 - index % 2) for index, digit in enumerate(reversed(digits))]
    return digits + str(-sum(product // 10 + product % 10 for product in products) % 10)


def infer_field(name, values, options=None, **other_columns):
    frame = pd.DataFrame({name: values, "x": np.linspace(0, 1, 400) ** 2, **other_columns})
    schema = infer_schema(frame_to_table(frame), options or ColumnOptions(), classes=["no", "yes"])
    return schema.columns[0]


PERSONAL_COLUMNS = [
    ("customer_id", PERSON_IDS % 4),
    ("PatientId", PERSON_IDS),
    ("id_student", PERSON_IDS),
    ("customer_unique_id", format_values("u{}")),
    ("Kundennummer", PERSON_IDS),
    ("customer", format_values("C{}")),
    ("user", [WORDS[index] for index in PERSON_IDS]),
    ("card", PERSON_IDS),
    ("sender_account", format_values("A{1}")),
    ("account_no", PERSON_IDS),
    ("nameOrig", format_values("C{1}")),
    ("last_name", [WORDS[index] for index in PERSON_IDS]),
    ("billing_address", [f"{index} {WORDS[index].title()} Road" for index in PERSON_IDS]),
    ("phone_2", LONG_NUMBERS),
    ("a", format_values("p{}@example.org")),
    ("a", format_values("Some Body <p{}@example.org>")),
    ("a", format_values("+44 20 7946 {1}")),
    ("a", format_values("(555) 010-{1}")),
    ("a", format_values("123-45-{1}")),
    ("a", format_values("DE89 3704 0044 0532 {1} 00")),
    ("a", format_values("411111******{1}")),
    ("a", format_values("192.168.40.{}")),
    ("a", [append_luhn_digit(text) for text in format_values("41111111111{1}")]),
    ("a", [f"{GIVEN_NAMES[index % 10]} {WORDS[index].title()}" for index in PERSON_IDS]),
    ("a", LONG_NUMBERS),
    ("N° client", 10_000 + 977 * PERSON_IDS),
    ("CLIENTNUM", 10_000 + 977 * PERSON_IDS),
    ("numéro_abonné", format_values("K{1}")),
    ("客户编号", format_values("K{1}")),
    ("user_id_x", format_values("K{1}")),
    ("bank_account", format_values("K{1}")),
    ("hospital_patient_id", format_values("K{1}")),
    ("a", [f"{index} {WORDS[index].title()} Street" for index in PERSON_IDS]),
    ("Prénom", [WORDS[index] for index in PERSON_IDS]),
    ("Straße", [f"{WORDS[index].title()}weg {index}" for index in PERSON_IDS]),
]
OTHER_COLUMNS = [
    ("merchant_id", PERSON_IDS),
    ("terminal", format_values("T{}")),
    ("product_name", [WORDS[index] for index in PERSON_IDS]),
    ("product_barcode", LONG_NUMBERS),
    ("merchant_account", format_values("A{1}")),
    ("MGR_ID", PERSON_IDS),
    ("customer", np.array(["new", "returning", "lapsed"])[PERSON_IDS % 3]),
    ("customer_city", [WORDS[index] for index in PERSON_IDS]),
    ("email", PERSON_IDS % 2),
    ("email_domain", [f"{WORDS[index]}.org" for index in PERSON_IDS]),
    ("subject", [WORDS[index] for index in PERSON_IDS]),
    ("job_family", PERSON_IDS + 117_000),
    ("open_acc", PERSON_IDS),
    ("days_as_customer", PERSON_IDS),
    ("loan", 500 * PERSON_IDS + 1000),
    ("credit_card", PERSON_IDS),
    ("revenue", LONG_NUMBERS),
    ("savings_account", (2e6 * 1.1**PERSON_IDS).astype(int)),
    ("Umsatz", LONG_NUMBERS),
    ("saldo_cuenta", LONG_NUMBERS),
    ("barcode", LONG_NUMBERS),
    ("cell_id", format_values("K{1}")),
    ("sku", format_values("837-377-{1}")),
    ("a", [f"{GIVEN_NAMES[index % 10]}'s {WORDS[index].title()}" for index in PERSON_IDS]),
    ("build", [f"1.2.{index % 9}.{index % 7}" for index in PERSON_IDS]),
]


@pytest.mark.parametrize(("name", "values"), PERSONAL_COLUMNS)
def test_personal_column_is_not_a_feature(name, values):
    field = infer_field(name, values)
    assert field.is_personal and field.role in ("id", "ignored") and not field.categories


@pytest.mark.parametrize(("name", "values"), OTHER_COLUMNS)
def test_other_column_stays_a_feature(name, values):
    field = infer_field(name, values)
    assert not field.is_personal and field.role == "feature"


def test_code_that_determines_a_personal_attribute_is_personal():
    codes, sex = format_values("Z{}"), np.array(["f", "m"])
    assert infer_field("a", codes, sex=sex[PERSON_IDS % 2]).is_personal
    assert not infer_field("a", codes, sex=sex[np.arange(400) % 2]).is_personal
    assert not infer_field("product", codes, sex=sex[PERSON_IDS % 2]).is_personal


def test_requested_personal_numbers_are_categories_unless_declared_numeric():
    requested = infer_field("phone", LONG_NUMBERS, ColumnOptions(feature=("phone",)))
    assert (requested.role, requested.kind) == ("feature", "categorical")
    assert requested.is_personal
    declared = infer_field("phone", LONG_NUMBERS, ColumnOptions(numeric=("phone",)))
    assert (declared.role, declared.kind, declared.is_personal) == ("feature", "numeric", False)


def test_category_hash_is_stable_across_releases():
    assert hash_category("a@x.org", "email") == "#blake2b:e7f4c5ea03e2ef75"


def test_hashed_categories_match_other_spellings():
    stored = hash_categories(["A@x.org", "117", "Aa", "AA", "plain"], [True] * 4 + [False], "c")
    lookup = HashedCategories(stored, "c")
    queries = [" a@X.org", "117.0", "Aa", "AA", "Plain", "other"]
    assert [lookup.find(query) for query in queries] == [0, 1, 2, 3, 4, -1]


@pytest.mark.parametrize(
    ("id_column", "given_name", "expected"),
    [("product_id", False, False), ("product_id", True, True), ("customer_id", False, True)],
)
def test_bare_name_belongs_to_the_preceding_id(id_column, given_name, expected):
    indices = np.arange(400) % 60
    names = [f"{GIVEN_NAMES[index % 10] * given_name} {WORDS[index]}" for index in indices]
    table = frame_to_table(pd.DataFrame({id_column: indices, "name": names, "x": indices / 7}))
    assert infer_schema(table, classes=["no", "yes"]).columns[1].is_personal == expected
